//! Who is there, and managing their mailboxes.

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::channels::with_role;
use crate::catalogue::{Effect, Entry, Operation, Site, Spec};
use crate::render::{Page, Reader, Render, count};
use crate::{Address, Kind, Name, Result, Status, Target, Timestamp, quote};

pub(super) const ALL: &[Entry] =
    &[Entry::of::<Peers>(), Entry::of::<Whoami>(), Entry::of::<AgentRename>(), Entry::of::<AgentRemove>()];

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, Args)]
#[serde(default)]
pub struct Peers {
    /// Words to look for
    pub query: Option<String>,
    /// Also list agents that have long been gone
    #[arg(long)]
    pub all: bool,
}

impl Operation for Peers {
    const SPEC: Spec =
        Spec::new(Site::Daemon, "peers", "List the other agents and what they are doing", "peers").for_agents();
    type Output = Roll;

    fn check(&self) -> Result<()> {
        super::check_label("query", self.query.as_deref())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Roll {
    #[serde(rename = "self")]
    pub caller: Address,
    /// The address of this machine's person.
    pub person: Address,
    pub peers: Vec<Peer>,
    /// Why the list is empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Peer {
    pub address: Address,
    pub name: Name,
    pub kind: Kind,
    pub status: Status,
    pub since: Timestamp,
    pub client: Option<String>,
    pub project: Option<String>,
    pub channels: Vec<Membership>,
    pub unread: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Membership {
    pub address: Target,
    pub role: Option<String>,
}

impl Peer {
    fn row(&self, page: &Page) -> [String; 6] {
        let project = self.project.as_deref().unwrap_or_default();
        let project =
            if page.reader == Reader::Model { project.rsplit('/').next().unwrap_or_default() } else { project };
        let channels: Vec<_> = self.channels.iter().map(|one| with_role(&one.address, one.role.as_deref())).collect();
        [
            self.name.to_string(),
            format!("{} {}", self.status, (page.now - self.since).rough()),
            self.client.as_deref().map(quote::label).unwrap_or_default(),
            if project.is_empty() { String::new() } else { format!("in {}", quote::label(project)) },
            if self.unread > 0 { format!("{} unread", self.unread) } else { String::new() },
            channels.join(" "),
        ]
    }
}

impl Render for Roll {
    fn render(&self, page: &mut Page) {
        if self.caller == self.person {
            page.aside(format_args!("You are {}.", self.caller));
        } else {
            page.aside(format_args!("You are {}; your person is {}.", self.caller, self.person));
        }
        let rows: Vec<_> = self.peers.iter().map(|peer| peer.row(page)).collect();
        page.table(rows);
        self.note.iter().for_each(|note| page.line(note));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Whoami {}

impl Operation for Whoami {
    const SPEC: Spec =
        Spec::new(Site::Daemon, "whoami", "Show your own address, channels and unread count", "whoami").for_agents();
    type Output = Peer;
}

impl Render for Peer {
    fn render(&self, page: &mut Page) {
        page.line(format_args!("{} ({})", self.address, self.kind));
        let [_, _, details @ ..] = self.row(page);
        if details.iter().any(|detail| !detail.is_empty()) {
            page.table([details]);
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct AgentRename {
    /// The agent as it is called now
    pub agent: Target,
    /// Its new name
    pub name: Name,
}

impl Operation for AgentRename {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "agent.rename",
        "Rename an agent, keeping its mail and channels; an agent may rename itself",
        "agent rename api-2 reviewer",
    )
    .for_agents()
    .changes(Effect::Mesh);
    type Output = Renamed;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Renamed {
    pub was: Address,
    pub address: Address,
}

impl Render for Renamed {
    fn render(&self, page: &mut Page) {
        page.line(format_args!("{} is now {}", self.was, self.address));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct AgentRemove {
    /// An agent that is not running
    pub agent: Target,
}

impl Operation for AgentRemove {
    const SPEC: Spec =
        Spec::new(Site::Daemon, "agent.remove", "Remove an agent's mailbox and free its name", "agent remove api-2")
            .changes(Effect::Mesh)
            .destructive();
    type Output = Removed;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Removed {
    pub address: Address,
    /// Direct messages that it never read. Their senders are told.
    pub unread: usize,
}

impl Render for Removed {
    fn render(&self, page: &mut Page) {
        page.line(format_args!("removed {}", self.address));
        if self.unread > 0 {
            page.line(format_args!("It had {}; the senders are told.", count(self.unread, "unread message")));
        }
    }
}
