//! Deeds at random, by members and strangers alike.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

const KEYS: [&str; 7] = ["owner", "admin", "ann", "bob", "eve", "kim", "spare"];

/// One of the items, by any number.
fn pick<T>(items: impl IntoIterator<Item = T>, number: u8) -> Option<T> {
    let mut items = Vec::from_iter(items);
    (!items.is_empty()).then(|| items.swap_remove(usize::from(number) % items.len()))
}

/// A deed that `by` might make, from what the roster holds now.
fn act(roster: &Roster, by: &str, kind: u8, [a, b, c]: [u8; 3]) -> Option<Act> {
    let (name, other) = (Name::known(pick(["one", "two", "three"], a)?), pick(KEYS, b)?);
    let visibility = pick([Visibility::Public, Visibility::Private, Visibility::Private], b)?;
    let handle = Id::derived(&(c % 2).to_string());
    let who = if c < 128 { Author::Person } else { Author::Agent(handle) };
    let (room, user) = (pick(roster.rooms.values(), a), *pick(roster.users.keys(), c)?);
    Some(match kind {
        0 => {
            let user = |role| Grant::User { role };
            let grant =
                pick([Grant::Machine, user(UserRole::Member), user(UserRole::Admin), user(UserRole::Owner)], a)?;
            Act::Invite(Invite {
                key: key(&format!("link {}", b % 3)).public(),
                uses: 2,
                expires_at: Timestamp(2000),
                grant,
            })
        }
        1 => {
            let secret = key(&format!("link {}", b % 3));
            let admission =
                (c > 64).then(|| Signed::new(&secret, roster.root, &Admission { machine: key(by).public() }));
            Act::Enrol { who: Enrolment { user: Name::known(pick(KEYS, a)?), machine: name }, admission }
        }
        2 => Act::AddMachine { name, key: key(other).public() },
        3 if b < 64 => Act::RemoveUser(user),
        3 if b < 128 => Act::RemoveMachine(*pick(roster.machines.keys(), a)?),
        3 if b < 192 => Act::Revoke(*pick(roster.invites.keys(), a)?),
        3 => Act::Agree(Terms { open: a < 128, admins: [(Name::known(other), key(other).public())].into() }),
        4 if b < 64 => Act::Retire { handle },
        4 => Act::Agent { handle, name, hidden: false },
        5 => Act::Open { name, topic: None, visibility, by: who },
        6 if b < 32 => Act::Join { who, room: Joining::Group(name), role: None },
        6 | 7 => Act::Join { who, room: Joining::Channel(room?.id), role: None },
        8 => Act::Leave { who, room: room?.id },
        _ => {
            let (Room { id, revision, .. }, mut charter) = (room?, room?.charter.clone());
            match kind {
                9 | 10 => charter.readers = &charter.readers ^ &[user].into(),
                11 if b < 128 => charter.banned = &charter.banned ^ &[user].into(),
                11 => charter.invites = &charter.invites ^ &[*pick(roster.invites.keys(), c)?].into(),
                12 => charter.visibility = visibility,
                _ if b < 64 => charter.deleted = true,
                _ => charter.name = Name::known(pick(["one", "two", "three"], c)?),
            }
            Act::Amend { channel: *id, after: *revision, version: roster.version, charter }
        }
    })
}

fn is_distinct<T: Ord>(items: impl Iterator<Item = T>) -> bool {
    let mut seen = BTreeSet::new();
    items.into_iter().all(|item| seen.insert(item))
}

fn check_invariants(roster: &Roster) {
    let machines = || roster.present_users().flat_map(|user| &user.machines).map(|id| &roster.machines[id]);
    let rooms = || roster.rooms.values().filter(|room| !room.charter.deleted);
    assert_eq!(roster.users.values().filter(|user| user.role == UserRole::Owner).count(), 1);
    assert!(is_distinct(roster.present_users().map(|user| &user.name)));
    assert!(is_distinct(machines().map(|machine| (machine.user, &machine.name))));
    assert!(machines().all(|machine| roster.machine_of(machine.key).is_some_and(|found| found.id == machine.id)));
    assert!(is_distinct(roster.present_agents().map(|agent| &agent.address)));
    assert!(roster.present_agents().all(|agent| machines().any(|machine| machine.id == agent.machine)));
    assert!(roster.invites.values().all(|offer| offer.used <= offer.invite.uses));
    assert!(is_distinct(rooms().map(|room| (room.is_group, &room.charter.name))));
    for (room, peer) in rooms().flat_map(|room| room.charter.seats.keys().map(move |peer| (room, *peer))) {
        assert!(!roster.machines_of(peer).is_empty() && room.charter.admits(roster.owner_of(peer).unwrap()));
    }
}

/// The roster of a daemon, which holds each deed that it is shown to the rooms that it knows.
fn follow(mesh: &Mesh, machine: &Machine) -> Result<Roster> {
    let (user, mut roster) = (mesh.roster.user_of(machine), Roster::new(mesh.roster.root));
    for (seq, signed, _) in mesh.log.iter().filter(|(.., audience)| audience.includes(user, machine.id)) {
        let (deed, me) = (signed.unverified()?, roster.machine_of(machine.key));
        me.map_or(Ok(()), |me| roster.check_against_rooms_of(roster.user_of(me), &deed.act))?;
        roster.apply(*seq, NOW, signed, deed)?;
    }
    Ok(roster)
}

/// All that a deed can change.
fn contents(roster: &Roster) -> String {
    let Roster { version, terms, users, machines, agents, rooms, invites, .. } = roster;
    format!("{version:?} {terms:?} {users:?} {machines:?} {agents:?} {rooms:?} {invites:?}")
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(ProptestConfig::default().cases / 4))]

    #[test]
    fn any_deeds_leave_the_roster_sound_and_every_daemon_in_agreement_with_the_hub(
        steps in vec((prop_oneof![0..4usize, 0..KEYS.len()], 0..14u8, any::<[u8; 3]>()), 1..120),
    ) {
        let mut mesh = Mesh::new();
        for (by, kind, choices) in steps {
            let Some(act) = act(&mesh.roster, KEYS[by], kind, choices) else { continue };
            let before = contents(&mesh.roster);
            match mesh.act(KEYS[by], act) {
                Ok(_) => check_invariants(&mesh.roster),
                Err(_) => prop_assert_eq!(contents(&mesh.roster), before),
            }
        }
        for name in KEYS.into_iter().filter(|name| mesh.roster.machine_of(key(name).public()).is_some()) {
            let (view, user) = (follow(&mesh, mesh.machine(name))?, mesh.roster.user_of(mesh.machine(name)));
            let rooms = |roster: &Roster| format!("{:?}", Vec::from_iter(roster.rooms_known_to(user)));
            prop_assert_eq!((view.version, rooms(&view)), (mesh.roster.version, rooms(&mesh.roster)), "{}", name);
        }
    }
}
