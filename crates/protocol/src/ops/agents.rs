//! Who is there, and managing their mailboxes.

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::channels::with_role;
use crate::catalogue::{Effect, Entry, Operation, Site, Spec};
use crate::render::{self, Page, Reader, Render, count};
use crate::wire::Wake;
use crate::{Address, Halt, Kind, Name, Obstacle, Result, Status, Target, Timestamp, quote};

pub(super) const ALL: &[Entry] = &[
    Entry::of::<Peers>(),
    Entry::of::<Whoami>(),
    Entry::of::<ProfileSet>(),
    Entry::of::<AgentRename>(),
    Entry::of::<AgentRemove>(),
];

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, Args)]
#[serde(default)]
pub struct Peers {
    /// Words for the skill, role or project that you need
    pub query: Option<String>,
    /// Also list agents that have long been gone, and for a person hidden ones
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
    /// The other people of its teams.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub people: Vec<Target>,
    /// Why the list is empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peer {
    /// For an agent on another machine: the team that it is reached through.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mesh: Option<Name>,
    pub address: Address,
    pub name: Name,
    pub kind: Kind,
    pub status: Status,
    pub since: Timestamp,
    /// The status is a guess, or rests on an old report.
    pub unsure: bool,
    pub blocked_on: Option<Obstacle>,
    /// Whether mail can start a turn of its, and else how mail reaches it.
    pub wakeable: bool,
    pub wake: Wake,
    /// What keeps mail from waking it until its person resumes that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_back: Option<Halt>,
    pub client: Option<String>,
    pub model: Option<String>,
    pub project: Option<String>,
    pub branch: Option<String>,
    /// The name of the session that it runs in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<Name>,
    pub title: Option<String>,
    pub summary: Option<String>,
    pub capabilities: Vec<String>,
    pub hidden: bool,
    /// Unless it is `allow`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub posture: Option<super::approvals::Posture>,
    pub channels: Vec<Membership>,
    /// Counted up to 1,000.
    pub unread: usize,
    pub sent: usize,
    pub received: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    pub address: Target,
    pub role: Option<String>,
}

impl Peer {
    /// One of which nothing is known but its address.
    pub fn offline(address: Address, kind: Kind, since: Timestamp) -> Self {
        Self {
            mesh: None,
            name: address.name().clone(),
            address,
            kind,
            status: Status::Offline,
            since,
            unsure: false,
            blocked_on: None,
            wakeable: false,
            wake: Wake::Off,
            held_back: None,
            client: None,
            model: None,
            project: None,
            branch: None,
            session: None,
            title: None,
            summary: None,
            capabilities: Vec::new(),
            hidden: false,
            posture: None,
            channels: Vec::new(),
            unread: 0,
            sent: 0,
            received: 0,
        }
    }

    fn row(&self, page: &Page) -> [String; 7] {
        let obstacle = self.blocked_on.map(|obstacle| format!(" on {obstacle}")).unwrap_or_default();
        let wake = match self.wake {
            _ if self.status == Status::Offline => "",
            _ if self.wakeable => "wakeable",
            Wake::Hooks | Wake::Waiter => "no wake: mail at its next hook",
            _ => "no wake: reads inbox",
        };
        let project = self.project.as_deref().map(|path| {
            let folder = if page.reader == Reader::Model { path.rsplit('/').next().unwrap_or_default() } else { path };
            format!("in {folder}{}", self.branch.as_ref().map(|branch| format!(" ({branch})")).unwrap_or_default())
        });
        let words =
            [&self.title, &self.summary].into_iter().flatten().map(|words| format!("{:?}", quote::label(words)));
        let can =
            (!self.capabilities.is_empty()).then(|| format!("can {:?}", quote::label(&self.capabilities.join(", "))));
        let channels = self.channels.iter().map(|one| with_role(&one.address, one.role.as_deref()));
        let about: Vec<_> = self
            .hidden
            .then(|| "hidden".into())
            .into_iter()
            .chain(self.session.as_ref().map(|session| format!("session {session}")))
            .chain(self.posture.map(|posture| format!("posture {posture}")))
            .chain(channels)
            .chain(words)
            .chain(can)
            .collect();
        [
            self.mesh.as_ref().map_or_else(|| self.name.to_string(), |mesh| format!("{mesh}:{}", self.address)),
            format!(
                "{}{}{obstacle} {}",
                self.status,
                if self.unsure { "?" } else { "" },
                (page.now - self.since).rough()
            ),
            self.client.as_deref().map_or(if self.project.is_some() { "script" } else { "" }.into(), quote::label),
            self.held_back.map_or(wake.into(), |halt| format!("held back: {halt}")),
            quote::label(&project.unwrap_or_default()),
            if self.unread > 0 { render::unread(self.unread) } else { String::new() },
            about.join(" "),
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
        if !self.people.is_empty() {
            page.line(format_args!("People: {}", super::teams::join(&self.people)));
        }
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
        let [_, status, client, wake, project, unread, about] = self.row(page);
        let cells = if self.kind == Kind::Agent {
            vec![status, client, wake, project, unread, about]
        } else {
            vec![unread, about]
        };
        cells.iter().filter(|cell| !cell.is_empty()).for_each(|cell| page.line(format_args!("  {cell}")));
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, Args)]
#[serde(default)]
pub struct ProfileSet {
    /// Your role, in a few words; empty clears it
    #[arg(long)]
    pub title: Option<String>,
    /// What you are working on now
    #[arg(long)]
    pub summary: Option<String>,
    /// What you are good at, for others to find you by
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    pub capabilities: Option<Vec<String>>,
    /// The model behind you, where your client does not say
    #[arg(long)]
    pub model: Option<String>,
    /// Stay out of peers and *, and still get direct mail
    #[arg(long, num_args = 0..=1, default_missing_value = "true", value_name = "BOOL")]
    pub hidden: Option<bool>,
    /// For a person: the agent to describe
    #[arg(long)]
    pub agent: Option<Target>,
}

impl Operation for ProfileSet {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "profile.set",
        "Describe yourself, so that others find you in peers; or hide",
        "profile set --agent api --summary \"Moving auth to OAuth\"",
    )
    .for_agents()
    .changes(Effect::Mesh);
    type Output = Profile;

    fn check(&self) -> Result<()> {
        let capabilities = self.capabilities.as_ref().map(|all| all.join(","));
        let labels = [
            ("title", &self.title),
            ("summary", &self.summary),
            ("model", &self.model),
            ("list of capabilities", &capabilities),
        ];
        labels.into_iter().try_for_each(|(what, label)| super::check_label(what, label.as_deref()))
    }
}

/// What an agent says of itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    pub title: Option<String>,
    pub summary: Option<String>,
    pub capabilities: Vec<String>,
    pub model: Option<String>,
    pub hidden: bool,
}

impl Render for Profile {
    fn render(&self, page: &mut Page) {
        page.line(if self.hidden { "profile saved; hidden from peers and *" } else { "profile saved" });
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
