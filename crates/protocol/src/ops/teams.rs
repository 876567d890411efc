//! Joining and leaving teams, and how each mesh fares.

use std::path::PathBuf;

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::catalogue::{Effect, Entry, Operation, Site, Spec};
use crate::render::{Page, Render, count};
use crate::{Address, Error, Level, Name, Seq, Span, Target, Timestamp, UserRole, quote};

pub(super) const ALL: &[Entry] = &[
    Entry::of::<Join>(),
    Entry::of::<Register>(),
    Entry::of::<StatusOfMeshes>(),
    Entry::of::<MeshCreate>(),
    Entry::of::<MeshList>(),
    Entry::of::<MeshUse>(),
    Entry::of::<MeshLeave>(),
    Entry::of::<MeshAgree>(),
    Entry::of::<Key>(),
];

/// Enrolling, and then reading the mesh's log up to its end.
const ENROLLING: Span = Span::seconds(60);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Join {
    /// The link that you were given; - reads standard input
    pub invite: String,
    /// Your name in the team; without it, your account's
    #[arg(long)]
    pub user: Option<Name>,
    /// This machine's name in the team; without it, its host name
    #[arg(long)]
    pub machine: Option<Name>,
    /// What your agents may do about mail from the team's other people
    #[arg(long, value_enum, value_name = "LEVEL")]
    pub perm: Option<Level>,
}

impl Operation for Join {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "join",
        "Join a team by its invite, and bind this project to it",
        "join LINK --user sam --perm converse",
    )
    .changes(Effect::Host);
    type Output = Bound;

    fn text(&mut self) -> Option<&mut String> {
        Some(&mut self.invite)
    }

    fn wait(&self) -> Span {
        ENROLLING
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Register {
    /// The address that `moot serve` prints
    pub address: String,
    /// Your name in the team; without it, your account's
    #[arg(long)]
    pub user: Option<Name>,
    /// This machine's name in the team; without it, its host name
    #[arg(long)]
    pub machine: Option<Name>,
}

impl Operation for Register {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "register",
        "Enrol with no invite, where a hub is open or names your key; binds no project",
        "register ADDRESS --user sam",
    )
    .changes(Effect::Host);
    type Output = Bound;

    fn wait(&self) -> Span {
        ENROLLING
    }
}

/// Where this machine stands in a team, and what of it the team sees.
#[derive(Debug, Serialize, Deserialize)]
pub struct Bound {
    pub mesh: Name,
    pub hub: String,
    pub user: Name,
    pub machine: Name,
    pub role: UserRole,
    /// The project that was bound.
    pub project: Option<String>,
    /// The agents that the team sees.
    pub agents: Vec<Address>,
    /// Of other people's mail, unless something more specific is set.
    pub level: Level,
    /// The private channels that this user may read.
    pub channels: Vec<Target>,
    pub entry: Admittance,
}

/// Who may enrol with no invite.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Admittance {
    pub open: bool,
    /// Each as `USER=KEY`.
    pub admins: Vec<String>,
}

impl Admittance {
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let admins = self.admins.iter().map(|admin| format!("{admin} may enrol as an admin"));
        self.open.then(|| "anyone who reaches the hub may enrol".into()).into_iter().chain(admins)
    }

    /// What the owner of a mesh is told of terms that its hub proposes.
    fn proposal(&self, mesh: &str) -> impl Iterator<Item = String> {
        let admins: String = self.admins.iter().map(|admin| format!(" --admin {admin}")).collect();
        let command = format!("moot mesh agree --mesh {mesh}{}{admins}", if self.open { " --open" } else { "" });
        let lines = self.lines().map(|line| format!("the hub proposes that {line} with no invite"));
        lines.chain([format!("to agree: `{command}`")])
    }
}

impl Render for Bound {
    fn render(&self, page: &mut Page) {
        let Self { mesh, hub, user, machine, role, level, .. } = self;
        page.line(format_args!("You are {user}/{machine} in {mesh} at {hub}, as {role}."));
        match &self.project {
            Some(project) => {
                page.line(format_args!("Bound {}: its workspace is now the team's.", quote::printable(project)));
                page.line(
                    "The team sees this project's agents (name, status, client, profile, folder name and branch) and \
                     can write to them. It sees nothing else of this machine.",
                );
            }
            None => page.line(format_args!("`moot mesh use {mesh}` in a project puts its agents in the team.")),
        }
        for (what, list) in [("Its agents so far", join(&self.agents)), ("You may read", join(&self.channels))] {
            if !list.is_empty() {
                page.line(format_args!("{what}: {list}."));
            }
        }
        self.entry.lines().for_each(|line| page.line(format_args!("With no invite, {line}.")));
        page.line(format_args!("Mail from other people is at level {level}: {}.", level.meaning()));
        if *level < Level::Converse {
            page.aside(format_args!("`moot perm set converse --mesh {mesh}` lets your agents answer them."));
        }
    }
}

/// With commas between them.
pub fn join(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct MeshCreate {
    /// Its name on the hub
    pub name: Name,
}

impl Operation for MeshCreate {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "mesh.create",
        "Make another mesh, which you own, on the hub of a team that you administer",
        "mesh create research",
    )
    .for_admins()
    .changes(Effect::Host);
    type Output = Bound;

    fn wait(&self) -> Span {
        ENROLLING
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct MeshUse {
    /// A team that this machine is in; local takes the project out of every team
    pub name: Name,
    /// Take the project out of this team instead
    #[arg(long)]
    #[serde(default)]
    pub off: bool,
}

impl Operation for MeshUse {
    const SPEC: Spec =
        Spec::new(Site::Daemon, "mesh.use", "Bind this project to a team, which then sees its agents", "mesh use team")
            .changes(Effect::Mesh);
    type Output = Binding;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Binding {
    pub project: String,
    /// The teams that it is bound to now.
    pub meshes: Vec<Name>,
}

impl Render for Binding {
    fn render(&self, page: &mut Page) {
        let project = quote::printable(&self.project);
        match join(&self.meshes).as_str() {
            "" => page.line(format_args!("{project} is in no team")),
            meshes => {
                page.line(format_args!("{project} is bound to {meshes}: its agents and workspace are the team's"))
            }
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct MeshLeave {
    /// A team that this machine is in
    pub name: Name,
    /// Only forget it here, with any queued mail, and do not tell its hub
    #[arg(long)]
    #[serde(default)]
    pub force: bool,
}

impl Operation for MeshLeave {
    const SPEC: Spec =
        Spec::new(Site::Daemon, "mesh.leave", "Take this machine out of a team; its history stays", "mesh leave team")
            .changes(Effect::Mesh)
            .destructive();
    type Output = Departed;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Departed {
    pub mesh: Name,
    /// The hub was not told, so the machine is listed there until someone removes it.
    pub still_listed: bool,
}

impl Render for Departed {
    fn render(&self, page: &mut Page) {
        page.line(format_args!("left {}", self.mesh));
        if self.still_listed {
            page.aside("The team lists this machine until someone runs `moot machine remove`.");
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct MeshAgree {
    /// Anyone who reaches the hub may enrol
    #[arg(long)]
    #[serde(default)]
    pub open: bool,
    /// This key may enrol as an admin of this name; may be repeated
    #[arg(long, value_name = "USER=KEY")]
    #[serde(default)]
    pub admin: Vec<String>,
}

impl Operation for MeshAgree {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "mesh.agree",
        "As owner, sign who may enrol with no invite; with no flag, nobody may",
        "mesh agree --open",
    )
    .for_admins()
    .changes(Effect::Mesh);
    type Output = Admittance;
}

impl Render for Admittance {
    fn render(&self, page: &mut Page) {
        if *self == Self::default() {
            page.line("The mesh is by invite only.");
        }
        self.lines().for_each(|line| page.line(format_args!("With no invite, {line}.")));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct MeshList {}

impl Operation for MeshList {
    const SPEC: Spec =
        Spec::new(Site::Daemon, "mesh.list", "List your meshes, and the projects bound to each", "mesh list")
            .for_agents();
    type Output = Meshes;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct StatusOfMeshes {}

impl Operation for StatusOfMeshes {
    const SPEC: Spec =
        Spec::new(Site::Daemon, "status", "Try each team's hub, and show what is queued or wrong", "status")
            .for_agents();
    type Output = Meshes;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Meshes {
    /// `local` first.
    pub meshes: Vec<MeshStatus>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct MeshStatus {
    pub name: String,
    pub state: LinkState,
    pub hub: Option<String>,
    pub user: Option<Name>,
    pub machine: Option<Name>,
    pub role: Option<UserRole>,
    pub projects: Vec<String>,
    /// Messages in the outbox.
    pub queued: usize,
    /// The last entry of its log that this machine has.
    pub entry: Seq,
    /// To the hub and back, as `status` has just measured it.
    pub round_trip_ms: Option<f64>,
    pub problem: Option<Error>,
    /// What failed verification in the last week, newest first.
    pub alarms: Vec<Alarm>,
    /// Users whose changed keys wait for `verify --accept`.
    pub unaccepted: Vec<Name>,
    /// What the hub's operator asks the owner to agree to.
    pub proposed: Option<Admittance>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum LinkState {
    #[default]
    Connected,
    /// It is connecting, or reading what it has missed.
    Connecting,
    /// The hub is out of reach or silent. Mail queues.
    Offline,
    /// It will not pass by itself.
    Failed,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Alarm {
    pub at: Timestamp,
    pub problem: String,
}

impl Render for Meshes {
    fn render(&self, page: &mut Page) {
        for mesh in &self.meshes {
            let Some(hub) = &mesh.hub else {
                page.line(format_args!("{}: this machine", mesh.name));
                continue;
            };
            let time = mesh.round_trip_ms.map(|ms| format!(", {ms:.1} ms")).unwrap_or_default();
            page.line(format_args!("{}: {}{time}, at {hub}", mesh.name, mesh.state));
            let who = mesh.user.iter().zip(&mesh.machine).zip(mesh.role);
            let lines = who
                .map(|((user, machine), role)| format!("you are {user}/{machine}, {role}"))
                .chain(mesh.projects.iter().map(|project| format!("bound: {project}")))
                .chain((mesh.queued > 0).then(|| format!("{} queued", count(mesh.queued, "message"))))
                .chain(mesh.problem.iter().map(Error::to_string))
                .chain(mesh.alarms.iter().map(|alarm| format!("{}: {}", alarm.at.local("%F %T"), alarm.problem)))
                .chain(mesh.unaccepted.iter().map(|user| format!("{user} has a new key: `moot verify {user}`")))
                .chain(mesh.proposed.iter().flat_map(|terms| terms.proposal(&mesh.name)));
            lines.for_each(|line| page.line(format_args!("  {}", quote::label(&line))));
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Key {
    /// Write the key and its teams to a new file, under a passphrase from the terminal or standard input
    #[arg(long, value_name = "FILE")]
    pub backup: Option<PathBuf>,
    /// Take the key and its teams from such a file, in place of a machine that is lost
    #[arg(long, value_name = "FILE", conflicts_with = "backup")]
    pub restore: Option<PathBuf>,
}

impl Operation for Key {
    const SPEC: Spec = Spec::new(
        Site::Front,
        "key",
        "Show this machine's public key, back it up or restore it",
        "key --backup moot.key",
    )
    .changes(Effect::Host);
    type Output = KeyShown;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct KeyShown {
    pub key: String,
    /// What was done, a line for each step.
    pub done: Vec<String>,
}

impl Render for KeyShown {
    fn render(&self, page: &mut Page) {
        page.line(&self.key);
        self.done.iter().for_each(|line| page.aside(quote::printable(line)));
    }
}
