//! Agents: durable mailboxes that processes come to and go from.

mod brief;
mod claim;
mod greet;
mod has_read;
mod hold;
mod manage;
mod peers;
mod ping;
mod shared;
mod shown;

use agentmoot_host::Process;
use agentmoot_hub::{MemberId, Mesh, Tx};
use agentmoot_protocol::ops::agents::Profile;
use agentmoot_protocol::ops::approvals::Posture;
use agentmoot_protocol::{Id, Mode, Result, Seq, Timestamp, wire};
use serde::{Deserialize, Serialize};

pub use self::greet::{close, greet, leave, note_deaths};
pub use self::has_read::HasRead;
pub use self::hold::{Reservation, note_conversation, reserve};
pub use self::manage::{remove, rename, set_presence, set_profile};
pub use self::peers::{peers, whoami};
pub use self::ping::ping;
pub use self::shown::shows;
use crate::guards::Heard;
use crate::mail::Mailbox;
use crate::socket::FrontId;
use crate::wake::{Doorbell, Feed, Manual, Presence};

pub struct Agent {
    pub record: Record,
    pub mailbox: Mailbox,
    /// Its MCP server, while that is connected.
    pub server: Option<FrontId>,
    /// Conversations that speak for it besides its holder's, by the word of that server.
    pub other_conversations: Vec<String>,
    pub presence: Presence,
    pub doorbell: Doorbell,
    /// Set while its server takes mail as pushes.
    pub feed: Option<Feed>,
    pub has_read: HasRead,
    /// The mail that it acts on, unless its person has spoken since.
    pub heard: Option<Heard>,
    /// It has written to others than its person since another agent last woke it.
    pub has_written: bool,
    /// The mail that last rode on a tool's hook. To be reminded of it is no new wake.
    pub rode: Option<Id>,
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
    /// No daemon has seen its holder go.
    pub online: bool,
    pub profile: Profile,
    pub manual: Option<Manual>,
    /// The last that its client's hooks reported.
    pub mode: Option<Mode>,
    pub posture: Posture,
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
    /// Where it works, which may be a worktree of its project.
    pub folder: Option<String>,
    /// The process that `moot claude` or its like became. The mailbox is kept for what it starts.
    pub launcher: Option<Process>,
    /// It gave the mailbox up, though its processes may still run.
    #[serde(default)]
    pub has_left: bool,
}

impl Agent {
    pub fn load(mesh: &Mesh, member: MemberId, now: Timestamp) -> Result<Self> {
        let mut agent = Self {
            record: Record::default(),
            mailbox: Mailbox::load(mesh, member)?,
            server: None,
            other_conversations: Vec::new(),
            presence: Presence::new(now),
            doorbell: Doorbell::new(now),
            feed: None,
            has_read: HasRead::default(),
            heard: None,
            has_written: false,
            rode: None,
        };
        agent.reload(mesh).map(|()| agent)
    }

    pub fn reload(&mut self, mesh: &Mesh) -> Result<()> {
        self.record = Record::load(mesh, self.mailbox.member)?;
        self.mailbox.reload(mesh)
    }
}

impl Record {
    pub fn load(mesh: &Mesh, member: MemberId) -> Result<Self> {
        let stored: Option<Vec<u8>> = mesh.db.one("SELECT record FROM mailboxes WHERE member = ?1", &[&member])?;
        stored.map_or_else(|| Ok(Self::default()), |bytes| wire::decode(&bytes))
    }

    pub fn save(&self, tx: &Tx, member: MemberId) -> Result<()> {
        let sql =
            "INSERT INTO mailboxes (member, record) VALUES (?1, ?2) ON CONFLICT (member) DO UPDATE SET record = ?2";
        tx.db.run(sql, &[&member, &wire::encode(self)]).map(drop)
    }
}

impl Holder {
    /// Whether it is the next server of the same one-agent client.
    pub fn succeeds(&self, old: &Self, is_alive: impl Fn(Process) -> bool) -> bool {
        old.sole && self.sole && old.host == self.host && !is_alive(old.server)
    }

    /// Whether it still has a right to the mailbox.
    pub fn is_live(&self, is_alive: impl Fn(Process) -> bool) -> bool {
        let processes = [Some(self.server), self.host.filter(|_| self.sole), self.launcher];
        !self.has_left && processes.into_iter().flatten().any(is_alive)
    }
}
