//! A scripted machine. Like a daemon, it checks the chain and builds its own roster.

use std::collections::HashMap;

use agentmoot_crypto::{Fingerprint, SecretKey, Signed, random};
use agentmoot_protocol::{Code, Id, Name, Seq, Span, Timestamp, UserRole, Visibility, limits, wire};
use agentmoot_team::link::{Cursor, Down, Entry, Note, Page, Shown, Up};
use agentmoot_team::{
    Act, Admission, Author, Content, Deed, Enrolment, Grant, Invite, MachineId, Mail, PlaceId, Record, Roster, Terms,
    UserId,
};

use crate::hub::{Hub, TEAM};
use crate::wire::Wire;

pub type Secret = [u8; 16];

/// A record, and its id.
#[derive(Clone)]
pub struct Draft(pub Id, pub Vec<u8>);

pub fn id() -> Id {
    Id::fresh(Timestamp::now())
}

fn enrolment(user: &str) -> Enrolment {
    Enrolment { user: user.parse().unwrap(), machine: format!("m-{}", id()).parse().unwrap() }
}

fn admission(secret: Option<Secret>, root: Fingerprint, key: &SecretKey) -> Option<Signed<Admission>> {
    secret.map(|secret| Signed::new(&SecretKey::from_secret(&secret), root, &Admission { machine: key.public() }))
}

pub fn founding(key: &SecretKey, mesh: &str, user: &str, terms: Terms, secret: Option<Secret>) -> Up {
    let mesh: Name = mesh.parse().unwrap();
    let (root, deed) =
        Deed { id: id(), act: Act::Found { mesh: mesh.clone(), owner: enrolment(user), terms } }.found(key);
    Up::Enter { mesh, deed, admission: admission(secret, root, key) }
}

pub fn enrolling(key: &SecretKey, root: Fingerprint, user: &str, secret: Option<Secret>) -> Up {
    let act = Act::Enrol { who: enrolment(user), admission: admission(secret, root, key) };
    Up::Enter { mesh: TEAM, deed: Signed::new(key, root, &Deed { id: id(), act }), admission: None }
}

/// The root of the mesh that a key has come into, or why it has not.
pub fn door(wire: &mut Wire) -> Result<Fingerprint, Code> {
    match wire.next() {
        Down::Door { root: Some(root), enrolled: true, .. } => Ok(root),
        Down::Refused(error) => Err(error.code),
        other => panic!("{other:?}"),
    }
}

pub fn enter(hub: &Hub, key: &SecretKey, frame: &Up) -> Result<Fingerprint, Code> {
    let mut wire = Wire::logged_in(hub, key);
    wire.send(frame);
    door(&mut wire)
}

pub struct Machine {
    pub key: SecretKey,
    pub wire: Wire,
    pub roster: Roster,
    pub cursor: Cursor,
    pub attempt: u32,
    pub entries: Vec<Entry>,
    /// Those of the letters that it was shown.
    pub texts: Vec<String>,
    pub saw_pruning: bool,
    stored: HashMap<Id, Seq>,
}

impl Machine {
    /// Ann, who founds the hub's first mesh.
    pub fn owner(hub: &Hub, terms: Terms) -> Self {
        let key = SecretKey::generate();
        let root = enter(hub, &key, &founding(&key, "team", "ann", terms, hub.link().secret)).unwrap();
        Self::following(hub, &key, root)
    }

    /// Follows from the start, and reads through the head.
    pub fn following(hub: &Hub, key: &SecretKey, root: Fingerprint) -> Self {
        let mut machine = Self {
            key: key.clone(),
            wire: Wire::logged_in(hub, key),
            roster: Roster::new(root),
            cursor: Cursor::default(),
            attempt: 0,
            entries: Vec::new(),
            texts: Vec::new(),
            saw_pruning: false,
            stored: HashMap::new(),
        };
        machine.follow();
        machine
    }

    pub fn reconnect(&mut self, hub: &Hub) {
        self.wire = Wire::logged_in(hub, &self.key);
        self.follow();
    }

    fn follow(&mut self) {
        self.wire.send(&Up::Follow { mesh: TEAM, after: self.cursor });
        let frame = self.wire.next();
        let Down::Following { head, .. } = frame else { panic!("{frame:?}") };
        self.read_through(head);
    }

    pub fn id(&self) -> MachineId {
        self.roster.signer(self.key.public()).unwrap().id
    }

    pub fn user(&self) -> UserId {
        self.roster.machines[&self.id()].user
    }

    pub fn person(&self) -> PlaceId {
        self.user().person().place()
    }

    /// Reads one frame, and returns it unless it is a page.
    #[track_caller]
    fn step(&mut self) -> Option<Down> {
        match self.wire.next() {
            Down::Page { page, .. } => self.take(page),
            other => return Some(other),
        }
        None
    }

    fn take(&mut self, Page { entries, through, pruned }: Page) {
        let size = |entry: &Entry| if let Shown::Record(record) = &entry.body { record.len() } else { 0 };
        assert!(entries.iter().rev().skip(1).map(size).sum::<usize>() <= limits::LOG_PAGE);
        for entry in entries {
            assert!(self.cursor.seq < entry.seq && entry.seq <= through.seq);
            self.cursor = self.cursor.then(entry.at, &entry.body.digest());
            assert!(pruned || self.cursor.seq == entry.seq);
            if let Shown::Record(record) = &entry.body {
                let id = self.read(&entry, wire::decode(record).unwrap());
                assert_eq!(self.stored.insert(id, entry.seq), None, "stored twice");
            }
            self.entries.push(entry);
        }
        assert!(pruned || self.cursor == through, "the chain is broken");
        (self.cursor, self.saw_pruning) = (through, self.saw_pruning || pruned);
    }

    fn read(&mut self, entry: &Entry, record: Record) -> Id {
        match record {
            Record::Deed(signed) => {
                let deed = signed.verify(self.roster.root).unwrap();
                self.roster.apply(entry.seq, entry.at, &signed, deed.clone()).unwrap();
                deed.id
            }
            Record::Letter(signed) => {
                let letter = signed.verify(self.roster.root).unwrap();
                let (id, sender) = (letter.id, self.roster.sender(signed.signer, &letter).unwrap());
                let reader = self.roster.machine_of(self.key.public()).map_or(MachineId(Seq::START), |own| own.id);
                self.texts.push(match self.roster.read(Some(reader), &self.key, sender, letter).unwrap() {
                    Content::Mail(mail) => mail.text,
                    _ => "(retraction)".into(),
                });
                id
            }
        }
    }

    /// The next frame that is not a page.
    #[track_caller]
    pub fn next(&mut self) -> Down {
        loop {
            if let Some(frame) = self.step() {
                return frame;
            }
        }
    }

    /// The same, passing over news of machines that have gone.
    #[track_caller]
    pub fn answer(&mut self) -> Down {
        std::iter::repeat_with(|| self.next()).find(|frame| !matches!(frame, Down::Gone { .. })).unwrap()
    }

    #[track_caller]
    pub fn read_through(&mut self, seq: Seq) {
        while self.cursor.seq < seq {
            let frame = self.step();
            assert!(matches!(frame, None | Some(Down::Gone { .. })), "{frame:?} came before entry {seq:?}");
        }
    }

    /// Reads all that the hub has committed. Nothing but pages may be on the way.
    #[track_caller]
    pub fn sync(&mut self) {
        self.relay(MachineId(Seq::START));
        let frame = self.answer();
        assert!(matches!(frame, Down::Absent { .. }), "{frame:?}");
    }

    pub fn note(&self, id: Id) -> Signed<Note> {
        Signed::new(&self.key, self.roster.root, &Note::Trace { id, message: id })
    }

    pub fn relay(&mut self, to: MachineId) -> Id {
        let id = id();
        self.wire.send(&Up::Relay { mesh: TEAM, to, id, note: self.note(id) });
        id
    }

    pub fn ack(&mut self) {
        self.wire.send(&Up::Ack { mesh: TEAM, through: self.cursor.seq });
    }

    pub fn deed(&self, act: Act) -> Draft {
        let id = id();
        Draft(id, wire::encode(&Record::Deed(Signed::new(&self.key, self.roster.root, &Deed { id, act }))))
    }

    pub fn write(&self, from: Author, to: PlaceId, content: &Content) -> Draft {
        let id = id();
        Draft(id, wire::encode(&Record::Letter(self.roster.write(&self.key, id, from, &[to], content).unwrap())))
    }

    pub fn letter(&self, to: PlaceId, text: &str) -> Draft {
        self.write(Author::Person, to, &Content::Mail(Mail { text: text.into(), ..Mail::default() }))
    }

    pub fn offer(&mut self, Draft(id, record): &Draft) {
        self.wire.send(&Up::Submit { mesh: TEAM, attempt: self.attempt, id: *id, record: record.clone() });
    }

    /// Where a record was stored, or the hub's other answer.
    #[track_caller]
    pub fn outcome(&mut self, id: Id) -> Result<Seq, Box<Down>> {
        while !self.stored.contains_key(&id) {
            if let Some(frame) = self.step().filter(|frame| !matches!(frame, Down::Gone { .. })) {
                return Err(frame.into());
            }
        }
        Ok(self.stored[&id])
    }

    #[track_caller]
    pub fn store(&mut self, draft: &Draft) -> Seq {
        self.offer(draft);
        self.outcome(draft.0).unwrap()
    }

    #[track_caller]
    pub fn rejection(&mut self, draft: &Draft) -> Code {
        self.offer(draft);
        match self.answer() {
            Down::Rejected { id, error, .. } if id == draft.0 => error.code,
            other => panic!("{other:?}"),
        }
    }

    #[track_caller]
    pub fn act(&mut self, act: Act) -> Seq {
        self.store(&self.deed(act))
    }

    #[track_caller]
    pub fn say(&mut self, to: PlaceId, text: &str) -> Seq {
        self.store(&self.letter(to, text))
    }

    pub fn open(&mut self, name: &str, visibility: Visibility) -> PlaceId {
        PlaceId(self.act(Act::Open { name: name.parse().unwrap(), topic: None, visibility, by: Author::Person }))
    }

    /// An invite of one use.
    pub fn invite(&mut self, grant: Grant) -> Secret {
        let secret = random();
        let (key, expires_at) = (SecretKey::from_secret(&secret).public(), Timestamp::now() + Span::days(1));
        self.act(Act::Invite(Invite { key, uses: 1, expires_at, grant }));
        secret
    }

    pub fn bring(&mut self, hub: &Hub, user: &str, grant: Grant) -> Self {
        let (key, root, secret) = (SecretKey::generate(), self.roster.root, self.invite(grant));
        enter(hub, &key, &enrolling(&key, root, user, Some(secret))).unwrap();
        self.sync();
        Self::following(hub, &key, root)
    }
}

pub const MEMBER: Grant = Grant::User { role: UserRole::Member };

/// Ann, the owner, and members, who have all read everything; and a public channel.
pub fn team<const N: usize>(hub: &Hub) -> ([Machine; N], PlaceId) {
    let mut ann = Machine::owner(hub, Terms::default());
    let channel = ann.open("general", Visibility::Public);
    let mut all: Vec<_> = ["bob", "cat", "dan"][..N - 1].iter().map(|user| ann.bring(hub, user, MEMBER)).collect();
    all.insert(0, ann);
    all.iter_mut().for_each(Machine::sync);
    (all.try_into().ok().unwrap(), channel)
}
