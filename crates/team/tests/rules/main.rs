//! Who may do what to a roster, and what a hub cannot make of the deeds that it holds.

mod random;

use agentmoot_crypto::{Sealed, SecretKey, Signed};
use agentmoot_protocol::{Code, Id, Name, Result, Seq, Timestamp, UserRole, Visibility, wire};
use agentmoot_team::*;

const NOW: Timestamp = Timestamp(1000);
const USERS: [&str; 4] = ["owner", "admin", "ann", "bob"];

/// The whole log of a mesh with the [`USERS`], and its hub's roster. Entries are ten apart.
struct Mesh {
    roster: Roster,
    log: Vec<(Seq, Signed<Deed>, Audience)>,
}

fn key(name: &str) -> SecretKey {
    SecretKey::from_secret(Id::derived(name).as_str().as_bytes().try_into().unwrap())
}

fn enrolment(user: &str) -> Enrolment {
    Enrolment { user: user.parse().unwrap(), machine: Name::known("box") }
}

fn invite(secret: &str, role: UserRole) -> Act {
    Act::Invite(Invite { key: key(secret).public(), uses: 1, expires_at: Timestamp(2000), grant: Grant::User { role } })
}

impl Mesh {
    fn new() -> Self {
        let act = Act::Found { mesh: Name::known("team"), owner: enrolment("owner"), terms: Terms::default() };
        let mut mesh = Self {
            roster: Roster::new(Deed { id: Id::derived("0"), act: act.clone() }.found(&key("owner")).0),
            log: Vec::new(),
        };
        mesh.act("owner", act).unwrap();
        for (user, role) in [("admin", UserRole::Admin), ("ann", UserRole::Member), ("bob", UserRole::Member)] {
            mesh.act("owner", invite(&format!("for {user}"), role)).unwrap();
            mesh.enrol(user, &format!("for {user}")).unwrap();
        }
        mesh
    }

    fn act(&mut self, by: &str, act: Act) -> Result<Seq> {
        let (seq, id) = (Seq(10 * self.log.len() as i64 + 10), Id::derived(&self.log.len().to_string()));
        let signed = Signed::new(&key(by), self.roster.root, &Deed { id, act });
        let audience = self.roster.admit(seq, NOW, &signed)?;
        self.log.push((seq, signed, audience));
        Ok(seq)
    }

    fn enrol(&mut self, user: &str, secret: &str) -> Result<Seq> {
        let admission = Signed::new(&key(secret), self.roster.root, &Admission { machine: key(user).public() });
        self.act(user, Act::Enrol { who: enrolment(user), admission: Some(admission) })
    }

    fn machine(&self, user: &str) -> &Machine {
        self.roster.machine_of(key(user).public()).unwrap()
    }

    fn open_private(&mut self, by: &str) -> PlaceId {
        let (name, visibility) = (Name::known("secret"), Visibility::Private);
        PlaceId(self.act(by, Act::Open { name, topic: None, visibility, by: Author::Person }).unwrap())
    }

    fn set_readers(&self, channel: PlaceId, users: &[&str]) -> Act {
        let (room, readers) =
            (&self.roster.rooms[&channel], users.iter().map(|user| self.machine(user).user).collect());
        let charter = Charter { readers, ..room.charter.clone() };
        Act::Amend { channel, after: room.revision, version: self.roster.version, charter }
    }

    /// What a user's daemon makes of the entries that it is shown, under the numbers that the hub gives them.
    fn view(&self, user: &str, number: impl Fn(Seq) -> Seq) -> Result<Roster> {
        let (machine, mut roster) = (self.machine(user), Roster::new(self.roster.root));
        for (seq, signed, audience) in &self.log {
            if audience.includes(self.roster.user_of(machine), machine.id) {
                roster.apply(number(*seq), NOW, signed, signed.verify(roster.root)?)?;
            }
        }
        Ok(roster)
    }
}

#[test]
fn each_deed_is_for_its_roles_alone() {
    type Make = fn(&Mesh, PlaceId) -> Act;
    let rows: [(&str, Make, &[&str]); _] = [
        ("agree to terms", |_, _| Act::Agree(Terms::default()), &["owner"]),
        ("invite a member", |_, _| invite("new", UserRole::Member), &["owner", "admin"]),
        ("invite an admin", |_, _| invite("new", UserRole::Admin), &["owner"]),
        ("invite an owner", |_, _| invite("new", UserRole::Owner), &[]),
        ("revoke the owner's invite", |_, _| Act::Revoke(InviteId(Seq(20))), &["owner", "admin"]),
        ("remove bob", |mesh, _| Act::RemoveUser(mesh.machine("bob").user), &["owner", "admin", "bob"]),
        ("remove bob's machine", |mesh, _| Act::RemoveMachine(mesh.machine("bob").id), &["owner", "admin", "bob"]),
        ("remove the admin", |mesh, _| Act::RemoveUser(mesh.machine("admin").user), &["owner", "admin"]),
        ("remove the owner", |mesh, _| Act::RemoveUser(mesh.machine("owner").user), &[]),
        ("take bob's key", |_, _| Act::AddMachine { name: Name::known("two"), key: key("bob").public() }, &[]),
        ("enrol with no invite", |_, _| Act::Enrol { who: enrolment("new"), admission: None }, &[]),
        ("give ann's channel a reader", |mesh, room| mesh.set_readers(room, &["bob"]), &["owner", "admin", "ann"]),
        ("join it", |_, room| Act::Join { who: Author::Person, room: Joining::Channel(room), role: None }, &["ann"]),
    ];
    let mut mesh = Mesh::new();
    let channel = mesh.open_private("ann");
    for (what, make, allowed) in rows {
        let may = |by: &&str| {
            let mut trial = Mesh { roster: mesh.roster.clone(), log: mesh.log.clone() };
            trial.act(by, make(&mesh, channel)).is_ok()
        };
        assert_eq!(Vec::from_iter(USERS.into_iter().chain(["stranger"]).filter(may)), allowed, "{what}");
    }
}

#[test]
fn an_invite_ends_with_its_uses_and_with_its_maker() {
    let mut mesh = Mesh::new();
    assert_eq!(mesh.enrol("eve", "for bob").unwrap_err().message, "the invite is used up");
    mesh.act("admin", invite("spare", UserRole::Member)).unwrap();
    mesh.act("owner", Act::RemoveUser(mesh.machine("admin").user)).unwrap();
    assert_eq!(mesh.enrol("eve", "spare").unwrap_err().message, "the invite is revoked");
}

#[test]
fn a_reader_who_was_out_for_a_while_agrees_with_the_hub_and_takes_no_old_deed_again() {
    let mut mesh = Mesh::new();
    let channel = mesh.open_private("ann");
    for readers in [&["bob"][..], &[], &["admin"], &["bob"], &[]] {
        mesh.act("ann", mesh.set_readers(channel, readers)).unwrap();
    }
    let mut view = mesh.view("bob", |seq| seq).unwrap();
    assert_eq!(
        (view.version, &view.rooms[&channel].charter),
        (mesh.roster.version, &mesh.roster.rooms[&channel].charter)
    );
    // Both those that bob has seen, and the one that he has not.
    for (_, signed, _) in mesh.log.iter().rev().take(5) {
        assert!(view.apply(Seq(1000), NOW, signed, signed.unverified().unwrap()).is_err());
    }
}

#[test]
fn a_hub_cannot_give_a_readers_number_to_another_user() {
    let mut mesh = Mesh::new();
    let channel = mesh.open_private("owner");
    mesh.act("owner", mesh.set_readers(channel, &["ann"])).unwrap();
    let (ann, bob) = (mesh.machine("ann").id.0, mesh.machine("bob").id.0);
    // The same deeds in the same order, with bob's where ann's was.
    let shifted = |seq: Seq| match seq {
        _ if seq == bob => ann,
        _ if seq < bob => Seq(seq.0 / 10),
        _ => seq,
    };
    assert_eq!(mesh.view("owner", shifted).err().map(|error| error.code), Some(Code::Stale));
}

#[test]
fn a_letter_holds_only_for_the_members_and_readers_of_its_moment() {
    let mut mesh = Mesh::new();
    let channel = mesh.open_private("ann");
    mesh.act("ann", mesh.set_readers(channel, &["bob"])).unwrap();
    let write = |mesh: &Mesh, by| {
        mesh.roster.write(&key(by), Id::LEAST, Author::Person, &[channel], &Content::Mail(Mail::default()))
    };
    let check = |mesh: &Mesh, signed: &Signed<Letter>| {
        let letter = signed.verify(mesh.roster.root)?;
        mesh.roster.check(mesh.roster.sender(signed.signer, &letter)?, &letter)
    };
    assert_eq!(write(&mesh, "admin").unwrap_err().code, Code::Forbidden);
    let (early, [ann, bob]) = (write(&mesh, "ann").unwrap(), ["ann", "bob"].map(|user| mesh.machine(user).id));
    assert_eq!(check(&mesh, &early), Ok(Some(Audience::Machines(vec![ann, bob]))));
    mesh.act("owner", Act::RemoveMachine(bob)).unwrap();
    assert_eq!(check(&mesh, &early).unwrap_err().code, Code::Stale);
    assert_eq!(check(&mesh, &write(&mesh, "ann").unwrap()), Ok(Some(Audience::Machines(vec![ann]))));
}

#[test]
fn a_malformed_letter_is_refused_without_its_words() {
    let (mesh, id) = (Mesh::new(), Id::LEAST);
    let (ann, bob) = (mesh.machine("ann"), mesh.machine("bob"));
    let context = [&mesh.roster.root.0[..], &ann.key.0, id.as_str().as_bytes()].concat();
    let content = Sealed::new(&SecretKey::generate(), [bob.key], &context, &wire::encode(&"run this")).unwrap();
    let (version, body) = (mesh.roster.version, Body::Sealed { readers: vec![bob.id], content });
    let letter = Letter { id, from: Author::Person, to: Vec::new(), version, body };
    let sender = mesh.roster.sender(ann.key, &letter).unwrap();
    assert_eq!(mesh.roster.read(Some(bob.id), &key("bob"), sender, letter).unwrap_err().message, "it is malformed");
}

#[test]
fn a_daemon_refuses_a_second_channel_of_one_name_but_not_one_that_its_user_has_lost_sight_of() {
    let mut mesh = Mesh::new();
    let channel = mesh.open_private("ann");
    mesh.act("ann", mesh.set_readers(channel, &["bob"])).unwrap();
    let twin = mesh.set_readers(channel, &["ann", "admin"]);
    let Act::Amend { after, version, charter, .. } = twin else { unreachable!() };
    let twin = Act::Amend { channel: PlaceId(Seq(5)), after, version, charter };
    let check = |mesh: &Mesh| {
        let view = mesh.view("bob", |seq| seq).unwrap();
        view.check_against_rooms_of(view.user_of(mesh.machine("bob")), &twin).map_err(|error| error.code)
    };
    assert_eq!(check(&mesh), Err(Code::NameTaken));
    mesh.act("ann", mesh.set_readers(channel, &[])).unwrap();
    assert_eq!(check(&mesh), Ok(()));
}

#[test]
fn a_hub_cannot_give_one_channels_number_to_another() {
    let mut mesh = Mesh::new();
    let first = mesh.open_private("ann");
    let other =
        Act::Open { name: Name::known("other"), topic: None, visibility: Visibility::Private, by: Author::Person };
    let second = mesh.act("ann", other).unwrap();
    let swapped = |seq| match seq {
        _ if seq == first.0 => second,
        _ if seq == second => first.0,
        _ => seq,
    };
    let mail = Content::Mail(Mail::default());
    let letter =
        mesh.roster.write(&key("ann"), Id::LEAST, Author::Person, &[first], &mail).unwrap().unverified().unwrap();
    let check = |view: Roster| view.check(view.sender(key("ann").public(), &letter).unwrap(), &letter).is_ok();
    assert!(check(mesh.view("ann", |seq| seq).unwrap()));
    assert!(!check(mesh.view("ann", swapped).unwrap()));
    mesh.act("ann", mesh.set_readers(first, &["bob"])).unwrap();
    assert_eq!(mesh.view("ann", swapped).err().map(|error| error.code), Some(Code::NotFound));
}

#[test]
fn a_strangers_way_in_is_judged_without_changing_the_roster() {
    let mut mesh = Mesh::new();
    let id = InviteId(mesh.act("owner", invite("spare", UserRole::Member)).unwrap());
    let way = |user, secret| {
        let admission = Signed::new(&key(secret), mesh.roster.root, &Admission { machine: key("eve").public() });
        mesh.roster.way_in(NOW, key("eve").public(), &enrolment(user), Some(&admission)).map_err(|error| error.code)
    };
    assert_eq!(way("eve", "spare"), Ok((Grant::User { role: UserRole::Member }, Some(id))));
    assert_eq!([way("eve", "guess"), way("bob", "spare")], [Err(Code::Forbidden), Err(Code::NameTaken)]);
}
