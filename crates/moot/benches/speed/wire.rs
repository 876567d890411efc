//! Scripted machines that speak a hub's protocol, with no daemon behind them.

use agentmoot_crypto::{SecretKey, Signed};
use agentmoot_daemon::Connection;
use agentmoot_protocol::{Id, Timestamp, Visibility, wire};
use agentmoot_team::link::{Cursor, Down, Page, Shown, Up};
use agentmoot_team::{Act, Admission, Author, Content, Deed, Enrolment, Invitation, Mail, PlaceId, Record, Roster};
use futures_util::{SinkExt, StreamExt};
use tokio_tungstenite::tungstenite::Message;

use crate::harness::Hub;

pub const FLAGS: &str = "--guard-preset bulk --open-registration";

/// A mesh with one public channel, as its owner sees it.
pub struct Team {
    invitation: Invitation,
    key: SecretKey,
    roster: Roster,
    channel: PlaceId,
    pub owner: Link,
}

pub struct Link {
    connection: Connection,
    pub cursor: Cursor,
}

fn id() -> Id {
    Id::fresh(Timestamp::now())
}

fn enrolment(user: &str) -> Enrolment {
    Enrolment { user: user.parse().unwrap(), machine: "box".parse().unwrap() }
}

impl Team {
    pub async fn found(hub: &Hub) -> Self {
        let (invitation, key): (Invitation, _) = (hub.invite().parse().unwrap(), SecretKey::generate());
        let (mesh, mut owner) = (invitation.mesh.clone(), Link::open(&invitation, &key).await);
        let door = owner.connection.ask(&Up::Knock { mesh: mesh.clone() }).await.unwrap();
        let Down::Door { terms, .. } = door else { panic!("{door:?}") };
        let act = Act::Found { mesh: mesh.clone(), owner: enrolment("owner"), terms };
        let (root, deed) = Deed { id: id(), act }.found(&key);
        let secret = SecretKey::from_secret(&invitation.secret.unwrap());
        let admission = Some(Signed::new(&secret, root, &Admission { machine: key.public() }));
        owner.connection.ask(&Up::Enter { mesh: mesh.clone(), deed, admission }).await.unwrap();
        owner.follow(&invitation, Cursor::default()).await;

        let mut team = Self { invitation, key, roster: Roster::new(root), channel: PlaceId::EVERYONE, owner };
        let (name, visibility) = ("build".parse().unwrap(), Visibility::Public);
        let deed = Deed { id: id(), act: Act::Open { name, topic: None, visibility, by: Author::Person } };
        let frame = team.offer(deed.id, &Record::Deed(Signed::new(&team.key, root, &deed)));
        team.owner.send([frame]).await;
        team.learn(2).await;
        team.channel = PlaceId(team.owner.cursor.seq);
        team
    }

    /// Reads so many deeds.
    async fn learn(&mut self, count: usize) {
        let goal = self.owner.cursor.seq.0 + count as i64;
        while self.owner.cursor.seq.0 < goal {
            for entry in self.owner.page().await.entries {
                let Shown::Record(record) = &entry.body else { panic!("{entry:?}") };
                let Record::Deed(signed) = wire::decode(record).unwrap() else { panic!("{entry:?}") };
                self.roster.apply(entry.seq, entry.at, &signed, signed.unverified().unwrap()).unwrap();
            }
        }
    }

    /// Enrols so many users, and returns the key of each one's machine.
    pub async fn enrol(&mut self, count: usize) -> Vec<SecretKey> {
        let keys: Vec<_> = (0..count).map(|_| SecretKey::generate()).collect();
        for key in &keys {
            let act = Act::Enrol { who: enrolment(&format!("user{}", self.roster.users.len())), admission: None };
            let deed = Signed::new(key, self.roster.root, &Deed { id: id(), act });
            let frame = Up::Enter { mesh: self.invitation.mesh.clone(), deed, admission: None };
            Link::open(&self.invitation, key).await.connection.ask(&frame).await.unwrap();
            self.learn(1).await;
            self.owner.beat().await;
        }
        keys
    }

    /// A link that follows from where the owner has read to.
    pub async fn connect(&self, key: &SecretKey) -> Link {
        let mut link = Link::open(&self.invitation, key).await;
        link.follow(&self.invitation, self.owner.cursor).await;
        link
    }

    /// A signed post to the channel.
    pub fn post(&self, text: String) -> Message {
        let (id, mail) = (id(), Content::Mail(Mail { text, ..Mail::default() }));
        let letter = self.roster.write(&self.key, id, Author::Person, &[self.channel], &mail).unwrap();
        self.offer(id, &Record::Letter(letter))
    }

    fn offer(&self, id: Id, record: &Record) -> Message {
        message(&Up::Submit { mesh: self.invitation.mesh.clone(), attempt: 0, id, record: wire::encode(record) })
    }
}

fn message(frame: &Up) -> Message {
    Message::binary(wire::encode(frame))
}

impl Link {
    async fn open(invitation: &Invitation, key: &SecretKey) -> Self {
        let connection = Connection::open(&invitation.hub, key, std::convert::identity).await.unwrap();
        Self { connection, cursor: Cursor::default() }
    }

    async fn follow(&mut self, invitation: &Invitation, after: Cursor) {
        let answer = self.connection.ask(&Up::Follow { mesh: invitation.mesh.clone(), after }).await.unwrap();
        assert!(matches!(answer, Down::Following { .. }), "{answer:?}");
        self.cursor = after;
    }

    pub async fn send(&mut self, frames: impl IntoIterator<Item = Message>) {
        for frame in frames {
            self.connection.socket.feed(frame).await.unwrap();
        }
        self.connection.socket.flush().await.unwrap();
    }

    /// Keeps the hub from taking it for dead.
    pub async fn beat(&mut self) {
        self.send([Message::Ping(Default::default())]).await;
    }

    /// The next page, which must go on from the last with no gap.
    pub async fn page(&mut self) -> Page {
        loop {
            let Message::Binary(bytes) = self.connection.socket.next().await.unwrap().unwrap() else { continue };
            match wire::decode(&bytes).unwrap() {
                Down::Page { page, .. } => {
                    assert_eq!(self.cursor.seq.0 + page.entries.len() as i64, page.through.seq.0);
                    self.cursor = page.through;
                    return page;
                }
                Down::Gone { .. } => {}
                other => panic!("{other:?}"),
            }
        }
    }

    /// Reads a page of posts, and returns how many it has.
    pub async fn posts(&mut self) -> usize {
        let entries = self.page().await.entries;
        assert!(entries.iter().all(|entry| matches!(entry.body, Shown::Record(_))));
        entries.len()
    }
}
