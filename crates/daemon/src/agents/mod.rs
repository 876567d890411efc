//! Agents: durable mailboxes that processes come to and go from.

mod brief;
mod claim;
mod greet;
mod manage;
mod peers;

use agentmoot_host::Process;
use agentmoot_hub::{MemberId, Mesh, Tx};
use agentmoot_protocol::{Result, Seq, Timestamp, wire};
use serde::{Deserialize, Serialize};

pub use self::greet::{close, greet, note_conversation};
pub use self::manage::{remove, rename};
pub use self::peers::{peers, whoami};
use crate::mail::Mailbox;
use crate::socket::FrontId;
use crate::wake::{Doorbell, Feed, Presence};

pub struct Agent {
    pub record: Record,
    pub mailbox: Mailbox,
    /// Its MCP server, while that is connected.
    pub server: Option<FrontId>,
    pub presence: Presence,
    pub doorbell: Doorbell,
    /// Set while its server takes mail as pushes.
    pub feed: Option<Feed>,
}

/// What is stored of an agent on its own machine.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// moot chose the name, so another conversation in the project may inherit it.
    pub automatic: bool,
    /// The last to hold the mailbox, which may be long gone.
    pub holder: Option<Holder>,
    /// Mail up to this entry was for an earlier conversation, and wakes nobody.
    pub inherited: Seq,
    pub seen_at: Timestamp,
}

/// The processes behind an agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    pub client: String,
    pub server: Process,
    /// The client's process. What descends from it is an agent, and not the person.
    pub host: Option<Process>,
    /// The host runs this agent and no other, so the name is its own even between two servers.
    pub sole: bool,
    pub conversation: Option<String>,
}

impl Agent {
    pub fn load(mesh: &Mesh, member: MemberId, now: Timestamp) -> Result<Self> {
        let mut agent = Self {
            record: Record::default(),
            mailbox: Mailbox::new(member),
            server: None,
            presence: Presence::new(now),
            doorbell: Doorbell::new(now),
            feed: None,
        };
        agent.reload(mesh).map(|()| agent)
    }

    pub fn reload(&mut self, mesh: &Mesh) -> Result<()> {
        let stored: Option<Vec<u8>> =
            mesh.db.one("SELECT record FROM mailboxes WHERE member = ?1", &[&self.mailbox.member])?;
        self.record = stored.map(|bytes| wire::decode(&bytes)).transpose()?.unwrap_or_default();
        self.mailbox.reload(mesh)
    }
}

impl Record {
    pub fn save(&self, tx: &Tx, member: MemberId) -> Result<()> {
        let sql =
            "INSERT INTO mailboxes (member, record) VALUES (?1, ?2) ON CONFLICT (member) DO UPDATE SET record = ?2";
        tx.db.run(sql, &[&member, &wire::encode(self)]).map(drop)
    }
}

impl Holder {
    /// Whether it still has a right to the mailbox.
    pub fn is_live(&self, is_alive: impl Fn(Process) -> bool) -> bool {
        is_alive(self.server) || (self.sole && self.host.is_some_and(is_alive))
    }
}
