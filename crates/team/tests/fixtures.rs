//! The exact bytes of every frame and record, which other clients can test against too.
//!
//! A change to `fixtures.txt` is a change to the protocol. `MOOT_FIXTURES=write` writes the file anew.

use agentmoot_crypto::{Fingerprint, Purpose, SecretKey, Signed};
use agentmoot_protocol::ops::agents::{Membership, Peer};
use agentmoot_protocol::ops::mail::{Progress, Step};
use agentmoot_protocol::wire::{self, Wake};
use agentmoot_protocol::{Code, Id, Kind, Name, Priority, Seq, Span, State, Status, Timestamp, UserRole, Visibility};
use agentmoot_team::link::*;
use agentmoot_team::*;
use data_encoding::HEXLOWER;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::Bytes;

const SCOPE: Fingerprint = Fingerprint([2; 20]);
const AT: Timestamp = Timestamp(1_800_000_000_000);
const ID: Id = Id::LEAST;
const SEQ: Seq = Seq(7);
const MESH: Name = Name::known("team");
const NAME: Name = Name::known("ann");

fn key() -> SecretKey {
    SecretKey::from_secret(&[1; 16])
}

fn signed<T: Purpose>(value: T) -> Signed<T> {
    Signed::new(&key(), SCOPE, &value)
}

/// A line for each of `values`, which must be every variant of their enum, in order.
fn lines<T: Serialize + DeserializeOwned, const N: usize>(kind: &str, values: [T; N]) -> String {
    // Serde lists the variants when it meets one that it does not know.
    let complaint = wire::decode::<T>(&wire::encode(&"?")).err().unwrap().message;
    let variants: Vec<_> = complaint.split('`').skip(3).step_by(2).collect();
    assert_eq!(variants.len(), N, "each of {variants:?} needs a fixture");
    let line = |(variant, value): (&str, T)| {
        let bytes = wire::encode(&value);
        assert!(bytes[2..].starts_with(variant.as_bytes()), "{kind}.{variant} is out of order");
        assert_eq!(wire::encode(&wire::decode::<T>(&bytes).unwrap()), bytes, "{kind}.{variant} does not read back");
        format!("{kind}.{variant} {}\n", HEXLOWER.encode(&bytes))
    };
    variants.into_iter().zip(values).map(line).collect()
}

fn terms() -> Terms {
    Terms { open: true, admins: [(NAME, key().public())].into() }
}

fn admission() -> Option<Signed<Admission>> {
    Some(signed(Admission { machine: key().public() }))
}

fn acts() -> [Act; 14] {
    let (who, label) = (Enrolment { user: NAME, machine: Name::known("laptop") }, Some("lead".to_owned()));
    let charter = Charter {
        origin: SCOPE,
        name: NAME,
        topic: label.clone(),
        visibility: Visibility::Private,
        creator: UserId(Seq(1)),
        readers: [UserId(Seq(2))].into(),
        invites: [InviteId(Seq(3))].into(),
        banned: [UserId(Seq(4))].into(),
        seats: [(PeerId(Seq(5)), label.clone())].into(),
        deleted: false,
    };
    let grant = Grant::User { role: UserRole::Member };
    [
        Act::Found { mesh: MESH, owner: who.clone(), terms: terms() },
        Act::Agree(terms()),
        Act::Invite(Invite { key: key().public(), uses: 1, expires_at: AT, grant }),
        Act::Revoke(InviteId(SEQ)),
        Act::Enrol { who, admission: admission() },
        Act::AddMachine { name: NAME, key: key().public() },
        Act::RemoveMachine(MachineId(SEQ)),
        Act::RemoveUser(UserId(SEQ)),
        Act::Agent { handle: ID, name: NAME, hidden: false },
        Act::Retire { handle: ID },
        Act::Open { name: NAME, topic: None, visibility: Visibility::Public, by: Author::Person },
        Act::Amend { channel: PlaceId(SEQ), after: SEQ, version: SCOPE, charter },
        Act::Join { who: Author::Agent(ID), room: Joining::Channel(PlaceId(SEQ)), role: label },
        Act::Leave { who: Author::Person, room: PlaceId(SEQ) },
    ]
}

fn records() -> String {
    let mail = Mail {
        text: "héllo".into(),
        priority: Priority::Now,
        at: AT,
        reply_to: Some(ID),
        no_reply: true,
        waits: true,
        expires_at: Some(AT),
        supersedes: Some(ID),
        after_reading: Some("bob/desk/api".parse().unwrap()),
        chain: vec![agentmoot_protocol::Relay(7), agentmoot_protocol::Relay(4_000_000_000)],
        mode: Some(agentmoot_protocol::Mode::Checked),
    };
    let news = [
        News::Expired { message: ID, missed_by: vec![NAME], direct: true },
        News::Removed { agent: NAME, messages: vec![ID], count: 1, last: ID },
        News::Unanswered { message: ID, agent: NAME, status: Status::Offline, unread: true },
        News::NeedsPerson { message: ID, user: NAME },
        News::Unaccepted { message: ID, user: NAME },
        News::Unreadable { message: ID, user: NAME },
    ];
    let sealed = Body::Sealed { readers: vec![MachineId(SEQ)], content: sealed() };
    let plain = Mail { text: "hi".into(), at: AT, ..Mail::default() };
    let letter = Letter { id: ID, from: Author::Moot, to: vec![PlaceId(SEQ)], version: SCOPE, body: sealed.clone() };
    let founding = Deed { id: ID, act: acts()[0].clone() }.found(&key()).1;
    [
        lines("record", [Record::Deed(founding), Record::Letter(signed(letter))]),
        lines("act", acts()),
        lines("body", [Body::Open(plain), sealed, Body::Retraction(ID)]),
        lines("content", [Content::Mail(mail), Content::News(news[0].clone()), Content::Retraction(ID)]),
        lines("news", news),
    ]
    .concat()
}

fn notes() -> String {
    let address: agentmoot_protocol::Address = "ann/laptop/api".parse().unwrap();
    let peer = Peer {
        mesh: None,
        posture: None,
        address: address.clone(),
        name: Name::known("api"),
        kind: Kind::Agent,
        status: Status::Idle,
        since: AT,
        unsure: false,
        blocked_on: None,
        held_back: Some(agentmoot_protocol::Halt::Loop),
        wakeable: true,
        wake: Wake::Doorbell,
        client: Some("claude".into()),
        model: None,
        project: None,
        branch: None,
        session: None,
        title: None,
        summary: None,
        capabilities: vec!["rust".into()],
        hidden: false,
        channels: vec![Membership { address: "#build".parse().unwrap(), role: None }],
        unread: 1,
        sent: 2,
        received: 3,
    };
    let steps = vec![Step { state: State::Read, at: AT }];
    let recipients =
        vec![Progress { address, state: State::Read, reason: None, steps, answer: Some(ID), too_late: false }];
    lines(
        "note",
        [
            Note::Agents(vec![peer]),
            Note::Trace { id: ID, message: ID },
            Note::Traced { id: ID, recipients },
            Note::Sealed { id: ID, content: sealed() },
        ],
    )
}

/// Sealing is random, so only the shape of its result is fixed.
fn sealed() -> agentmoot_crypto::Sealed {
    let parts = std::collections::BTreeMap::from([("wraps", Bytes::new(&[3; 80])), ("text", Bytes::new(&[4; 17]))]);
    wire::decode(&wire::encode(&parts)).unwrap()
}

fn frames() -> String {
    let (challenge, versions) =
        (Challenge { nonce: [5; 32], via: SCOPE.to_string() }, Versions { oldest: 1, newest: 1 });
    let (note, machine) = (signed(Note::Trace { id: ID, message: ID }), MachineId(SEQ));
    let error = Code::Stale.error("what failed", "The next step.");
    let bodies = [Shown::Record(vec![6; 3]), Shown::Digest([7; 32])];
    let through = bodies.iter().fold(Cursor::default(), |cursor, body| cursor.then(AT, &body.digest()));
    let entries = bodies.into_iter().zip(1..).map(|(body, seq)| Entry { seq: Seq(seq), at: AT, body }).collect();
    let up = [
        Up::Hello { versions, challenge: challenge.clone() },
        Up::Login(signed(Answer(challenge.clone()))),
        Up::Knock { mesh: MESH },
        Up::Enter { mesh: MESH, deed: signed(Deed { id: ID, act: acts()[4].clone() }), admission: admission() },
        Up::Follow { mesh: MESH, after: through },
        Up::Submit { mesh: MESH, attempt: 1, id: ID, record: vec![6; 3] },
        Up::Ack { mesh: MESH, through: SEQ },
        Up::Announce { mesh: MESH, note: note.clone() },
        Up::Relay { mesh: MESH, to: machine, id: ID, note: note.clone() },
    ];
    let down = [
        Down::Welcome { versions, challenge: challenge.clone(), proof: signed(Proof(challenge)) },
        Down::Refused(error.clone()),
        Down::Door { root: Some(SCOPE), enrolled: true, terms: terms() },
        Down::Following { mesh: MESH, head: SEQ, terms: Terms::default() },
        Down::Page { mesh: MESH, page: Page { entries, through, pruned: false } },
        Down::Ended { mesh: MESH, error: error.clone() },
        Down::Repeated { mesh: MESH, id: ID, seq: SEQ },
        Down::Rejected { mesh: MESH, id: ID, error: error.clone() },
        Down::Again { mesh: MESH, attempt: 1, id: ID, head: SEQ, pause: Span::seconds(1), error },
        Down::Note { mesh: MESH, note },
        Down::Gone { mesh: MESH, machine },
        Down::Absent { mesh: MESH, machine, id: ID, has: SEQ },
    ];
    lines("up", up) + &lines("down", down)
}

#[test]
fn every_frame_and_record_has_its_known_bytes() {
    let (path, made) = (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures.txt"), frames() + &records() + &notes());
    if std::env::var_os("MOOT_FIXTURES").is_some_and(|order| order == "write") {
        std::fs::write(path, &made).unwrap();
    }
    let known = std::fs::read_to_string(path).unwrap();
    made.lines().zip(known.lines()).for_each(|(made, known)| assert_eq!(made, known));
    assert_eq!(made.len(), known.len());
}
