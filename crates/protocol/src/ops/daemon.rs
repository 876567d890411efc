//! The daemon's life, and the entry points that clients run.

use clap::{Args, ValueEnum};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Silence;
use super::setup::Changes;
use crate::catalogue::{Effect, Entry, Operation, Site, Spec};
use crate::render::{Page, Render};

pub(super) const ALL: &[Entry] = &[
    Entry::of::<DaemonRun>(),
    Entry::of::<DaemonStatus>(),
    Entry::of::<DaemonStop>(),
    Entry::of::<DaemonInstall>(),
    Entry::of::<DaemonUninstall>(),
    Entry::of::<Mcp>(),
    Entry::of::<Hook>(),
];

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct DaemonRun {
    /// Leave the terminal's session, as a daemon that starts on first use does
    #[arg(long, hide = true)]
    pub detach: bool,
}

impl Operation for DaemonRun {
    const SPEC: Spec = Spec::new(
        Site::Front,
        "daemon.run",
        "Run the daemon in the foreground; otherwise it starts on first use",
        "daemon run",
    )
    .for_agents()
    .changes(Effect::Host)
    .contained();
    type Output = Silence;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct DaemonStatus {}

impl Operation for DaemonStatus {
    const SPEC: Spec =
        Spec::new(Site::Front, "daemon.status", "Show the running daemon, and never start one", "daemon status")
            .for_agents();
    type Output = Running;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Running {
    pub pid: u32,
    pub version: String,
    /// The folder with its store and log.
    pub home: String,
}

impl Render for Running {
    fn render(&self, page: &mut Page) {
        page.line(format_args!("moot {} is running as process {}, in {}", self.version, self.pid, self.home));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct DaemonStop {}

impl Operation for DaemonStop {
    const SPEC: Spec =
        Spec::new(Site::Front, "daemon.stop", "Stop the daemon; the next use starts it again", "daemon stop")
            .changes(Effect::Host);
    type Output = Stopped;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Stopped {
    /// The daemon that was running, if one was.
    pub pid: Option<u32>,
    pub version: Option<String>,
}

impl Render for Stopped {
    fn render(&self, page: &mut Page) {
        match self.pid {
            Some(pid) => page.line(format_args!("stopped the daemon, process {pid}")),
            None => page.line("no daemon was running"),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, Args)]
pub struct DaemonInstall {
    /// The service manager, if not this system's usual one
    #[arg(long, value_enum)]
    pub manager: Option<Manager>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Manager {
    Systemd,
    Launchd,
}

impl Operation for DaemonInstall {
    const SPEC: Spec = Spec::new(
        Site::Front,
        "daemon.install",
        "Start the daemon at login, as a systemd or launchd user unit",
        "daemon install",
    )
    .changes(Effect::Host);
    type Output = Changes;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct DaemonUninstall {}

impl Operation for DaemonUninstall {
    const SPEC: Spec = Spec::new(
        Site::Front,
        "daemon.uninstall",
        "Remove that unit; the daemon then starts on first use only",
        "daemon uninstall",
    )
    .changes(Effect::Host)
    .destructive();
    type Output = Changes;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Mcp {
    /// How the agent is told of mail
    #[arg(long, value_enum, default_value_t)]
    pub wake: WakeChoice,
    /// Families of operations to list as tools of their own, or all; admin lets the agent administer channels
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    pub toolsets: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum WakeChoice {
    /// The best way that the client has
    #[default]
    Auto,
    /// Push mail as notifications/claude/channel
    Channel,
    /// Only by inbox
    Off,
}

impl Operation for Mcp {
    const SPEC: Spec = Spec::new(
        Site::Front,
        "mcp",
        "Serve one agent as an MCP server on standard input and output",
        "mcp --as reviewer",
    )
    .for_agents()
    .changes(Effect::Mesh);
    type Output = Silence;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Hook {
    /// The client whose event is on standard input
    pub client: String,
    /// Wait in the background until there is mail, and then wake the agent
    #[arg(long)]
    pub wait: bool,
    /// Hold the agent's mailbox for a plugin, which talks in JSON lines
    #[arg(long, conflicts_with = "wait")]
    #[serde(default)]
    pub bridge: bool,
    /// Put a permission prompt in approvals, and wait for the verdict while its dialog is open
    #[arg(long, conflicts_with_all = ["wait", "bridge"])]
    #[serde(default)]
    pub relay: bool,
}

impl Operation for Hook {
    const SPEC: Spec =
        Spec::new(Site::Front, "hook", "Handle an event of a coding agent; install sets this up", "hook claude")
            .for_agents()
            .changes(Effect::Mesh);
    type Output = Silence;
}
