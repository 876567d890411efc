//! What agents are doing, and how the mesh fares.

use std::collections::BTreeMap;

use clap::{Args, ValueEnum};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::catalogue::{Effect, Entry, Operation, Site, Spec};
use crate::render::{self, Page, Render, count};
use crate::{Address, Name, Seq, Span, Status, Target, Timestamp};

pub(super) const ALL: &[Entry] = &[
    Entry::of::<PresenceSet>(),
    Entry::of::<PresenceWatch>(),
    Entry::of::<Ping>(),
    Entry::of::<Info>(),
    Entry::of::<Stats>(),
    Entry::of::<Statusline>(),
];

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct PresenceSet {
    /// dnd (do not disturb) holds back every wake until another is set
    #[arg(value_enum)]
    pub status: Choice,
    /// For a person: the agent to set it for
    #[arg(long)]
    pub agent: Option<Target>,
}

/// A status that can be set by hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ValueEnum, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Choice {
    Idle,
    Working,
    Dnd,
}

impl Operation for PresenceSet {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "presence.set",
        "Set your status, or ask not to be disturbed",
        "presence set dnd --agent api",
    )
    .for_agents()
    .changes(Effect::Mesh);
    type Output = Present;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Present {
    pub address: Address,
    pub chosen: Choice,
    /// What others see, since a fresh word from the client outranks a choice.
    pub status: Status,
}

impl Render for Present {
    fn render(&self, page: &mut Page) {
        let Self { address, chosen, status } = self;
        match chosen.to_string() == status.to_string() {
            true => page.line(format_args!("{address} is {status}")),
            false => page.line(format_args!(
                "{address} is set to {chosen}, but its client says {status}, which counts for more"
            )),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct PresenceWatch {
    /// The agent to wait for
    pub agent: Target,
}

impl Operation for PresenceWatch {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "presence.watch",
        "Be told, once, when a busy agent has finished and is idle",
        "presence watch api",
    )
    .for_agents()
    .changes(Effect::Mesh);
    type Output = Watching;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Watching {
    pub address: Address,
    pub status: Status,
    /// A notice will come. If not, the agent is idle or offline already.
    pub watching: bool,
}

impl Render for Watching {
    fn render(&self, page: &mut Page) {
        match self.watching {
            true => page.line(format_args!("You will get mail when {} is idle.", self.address)),
            false => page.line(format_args!("{} is {} already.", self.address, self.status)),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Ping {
    /// A running agent
    pub agent: Target,
}

impl Operation for Ping {
    const SPEC: Spec =
        Spec::new(Site::Daemon, "ping", "Time the way to an agent and back, without waking it", "ping api")
            .for_agents();
    type Output = Pong;

    fn wait(&self) -> Span {
        Span::seconds(2)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Pong {
    pub address: Address,
    pub status: Status,
    pub wakeable: bool,
    /// From the daemon to the agent's MCP server, and back.
    pub round_trip_ms: f64,
}

impl Render for Pong {
    fn render(&self, page: &mut Page) {
        let wake = if self.wakeable { "can" } else { "cannot" };
        page.line(format_args!("{}: {:.2} ms; {}, and {wake} be woken", self.address, self.round_trip_ms, self.status));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Info {}

impl Operation for Info {
    const SPEC: Spec =
        Spec::new(Site::Daemon, "info", "Show the mesh: its person, and how many agents and channels it has", "info")
            .for_agents();
    type Output = MeshInfo;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MeshInfo {
    pub mesh: Name,
    pub person: Address,
    pub version: String,
    pub started_at: Timestamp,
    /// How many have each status.
    pub agents: BTreeMap<Status, usize>,
    pub channels: usize,
    pub groups: usize,
    pub log_entries: Seq,
}

/// "2 working, 1 idle", or nothing.
pub(super) fn by_status(agents: &BTreeMap<Status, usize>) -> String {
    agents.iter().map(|(status, agents)| format!("{agents} {status}")).collect::<Vec<_>>().join(", ")
}

impl Render for MeshInfo {
    fn render(&self, page: &mut Page) {
        let rows = [
            ("mesh", self.mesh.to_string()),
            ("person", self.person.to_string()),
            ("daemon", format!("{}, up {}", self.version, (page.now - self.started_at).rough())),
            ("agents", if self.agents.is_empty() { "none".into() } else { by_status(&self.agents) }),
            ("rooms", format!("{}, {}", count(self.channels, "channel"), count(self.groups, "group"))),
            ("log", format!("at entry {}", self.log_entries.0)),
        ];
        page.table(rows.map(|(what, value)| [what.into(), value]));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Stats {}

impl Operation for Stats {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "stats",
        "Count the messages that each member has sent, received and not read",
        "stats",
    )
    .for_agents();
    type Output = Traffic;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Traffic {
    pub mesh: Name,
    pub sent: usize,
    pub received: usize,
    pub unread: usize,
    /// The busiest first.
    pub members: Vec<Tally>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Tally {
    pub address: Address,
    pub sent: usize,
    pub received: usize,
    pub unread: usize,
}

impl Render for Traffic {
    fn render(&self, page: &mut Page) {
        let row = |who: &dyn ToString, sent, received, unread| {
            [who.to_string(), format!("{sent} sent"), format!("{received} received"), render::unread(unread)]
        };
        let members = self.members.iter().map(|one| row(one.address.name(), one.sent, one.received, one.unread));
        page.table(members.chain([row(&"in all", self.sent, self.received, self.unread)]));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Statusline {}

impl Operation for Statusline {
    const SPEC: Spec = Spec::new(
        Site::Front,
        "statusline",
        "Print one line for a client's status bar; it never fails or waits",
        "statusline",
    )
    .for_agents();
    type Output = Glance;
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Glance {
    /// `None` if moot is not running, or does not know this agent.
    pub name: Option<Name>,
    pub dnd: bool,
    /// How many of this machine's agents mail does not wake until the person resumes that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_back: Option<std::num::NonZeroUsize>,
    pub unread: usize,
    /// How many of the others that are running have each status.
    pub peers: BTreeMap<Status, usize>,
}

impl Render for Glance {
    fn render(&self, page: &mut Page) {
        let Some(name) = &self.name else { return page.line("moot: not connected") };
        let parts = [
            Some(format!("moot: {name}")),
            self.dnd.then(|| "dnd".into()),
            self.held_back.map(|agents| format!("{agents} held back (moot wakes resume)")),
            (self.unread > 0).then(|| render::unread(self.unread)),
            (!self.peers.is_empty()).then(|| format!("peers {}", by_status(&self.peers))),
        ];
        page.line(parts.into_iter().flatten().collect::<Vec<_>>().join(" · "));
    }
}
