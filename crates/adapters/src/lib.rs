//! Each coding agent that moot knows, behind one small trait: how to install into it, how to tell
//! its agents apart, what its hooks say, and how to ring its doorbell.
//!
//! The daemon decides when to ring. An adapter knows how, and runs in the client's own process tree.

mod claude;
mod codex;
mod command_line;
mod gemini;
mod hook_json;
mod json_file;
mod opencode;
mod permission;
mod setup;

use agentmoot_protocol::hook::{Hook, Reply};
use agentmoot_protocol::ops::setup::Check;
use agentmoot_protocol::terminal::SPAWNED_BY;
use agentmoot_protocol::wire::{Conversations, Origin, Ringing, Wake};
use agentmoot_protocol::{Activity, Code, Result};

pub use self::claude::skill_files;
pub use self::command_line::Grammar;
pub use self::hook_json::facts;
pub use self::permission::{Permission, tool_call};
pub use self::setup::{Intent, Part, SIGNATURE, Setup, apply};

pub const ALL: [&dyn Adapter; 4] = [&claude::Claude, &codex::Codex, &gemini::Gemini, &opencode::OpenCode];

/// The variables by which clients mark what they start as one agent's.
pub const MARKS: &[&str] = &[
    "AI_AGENT",
    "CLAUDECODE",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CLAUDE_CODE_MESSAGING_TOKEN",
    "CLAUDE_CODE_SESSION_ATTENDED",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_PID",
    "CLAUDE_PROJECT_DIR",
    "CODEX_SESSION_ID",
    "CODEX_THREAD_ID",
    "GEMINI_CLI",
    "OPENCODE_PID",
    "OPENCODE_SESSION_ID",
];

/// A tool that is in no list and does nothing. A call of it shows a server whose it is.
pub const IDENTIFY: &str = "_identify";

pub trait Adapter: Sync {
    /// Its name on moot's command line, which is also the name of its binary.
    fn name(&self) -> &'static str;

    fn title(&self) -> &'static str;

    /// Whether it has left settings in the user's home.
    fn is_configured(&self, setup: &Setup) -> bool;

    /// Everything that `install` puts in its files.
    fn parts(&self, setup: &Setup) -> Vec<Part>;

    /// What the person has to do in the client after `install`.
    fn advice(&self, _setup: &Setup) -> Option<String> {
        None
    }

    /// What `doctor` should know beyond whether those parts are in place.
    fn checks(&self, setup: &Setup) -> Vec<Check>;

    /// How to start the client wired up, whether or not moot is installed in it.
    fn launch(&self, setup: &Setup) -> Result<std::process::Command>;

    fn grammar(&self) -> Grammar;

    /// Whether it can go on with this conversation. One that has had no turn is not always saved.
    fn has_saved(&self, setup: &Setup, conversation: &str) -> bool;

    /// The agent that this MCP server belongs to, if `client` is this adapter's name in MCP.
    fn session(&self, client: &str) -> Option<Box<dyn Session>>;

    /// The agent that this command runs inside, if its environment shows one of this client's.
    fn inside(&self) -> Option<Origin>;

    /// Reads a hook's standard input. `None` is for an event that moot has no use for.
    fn event(&self, input: &[u8]) -> Option<Event>;

    /// Reads the input of a hook that can answer a permission prompt, if it may wait to do so here.
    fn permission(&self, _input: &[u8]) -> Option<Permission> {
        None
    }

    /// How a hook that waits in the background wakes this client, if one can here.
    fn waiter(&self) -> Option<Box<dyn Session>> {
        None
    }

    /// The agent of the plugin that started this process, and that talks on its standard streams.
    fn bridge(&self) -> Option<Box<dyn Session>> {
        None
    }
}

/// One running agent, as seen from a process that its client started.
pub trait Session: Send + Sync {
    /// `None` for an MCP server that holds no mailbox: several agents share it, or it has yet to
    /// learn its own, from [`Self::discover`] or [`Self::caller`].
    fn origin(&self) -> Option<Origin>;

    /// Tries to learn the origin, after the handshake and while tool calls are served.
    fn discover(&self) {}

    /// The experimental MCP capabilities that the server must declare to this client.
    fn capabilities(&self) -> Option<serde_json::Value> {
        None
    }

    /// The conversation that a tool call is made for, where its `_meta` says so.
    fn caller(&self, _meta: &serde_json::Value) -> Option<String> {
        None
    }

    /// What a bridge knows of its agent's conversations, as of its last report.
    fn conversations(&self) -> Conversations {
        Conversations::default()
    }

    fn wake(&self) -> Wake;

    /// Starts a turn with this fixed text.
    fn ring(&self, doorbell: &str) -> Ringing;

    /// Reports what the client itself shows of the agent, for as long as it can.
    fn watch(&self, _report: &dyn Fn(Activity)) {}

    /// Whether the client has a dialog open, if that can be told just now.
    fn shows_dialog(&self) -> Option<bool> {
        None
    }
}

/// A hook's event in moot's words.
pub struct Event {
    pub origin: Origin,
    pub hook: Hook,
    /// Puts moot's reply in the client's words, if there is anything to print.
    pub answer: Box<dyn FnOnce(Reply) -> Option<String>>,
}

pub fn named(name: &str) -> Result<&'static dyn Adapter> {
    let is_meant = |adapter: &&dyn Adapter| {
        [adapter.name(), &adapter.title().replace(' ', "-")].iter().any(|known| known.eq_ignore_ascii_case(name))
    };
    ALL.into_iter().find(is_meant).ok_or_else(|| {
        Code::NotFound.error(
            format!("moot knows no client named {name:?}"),
            format!("It knows: {}.", ALL.map(Adapter::name).join(", ")),
        )
    })
}

/// The agent that this command runs inside, by the variables of any client.
pub fn inside() -> Option<Origin> {
    ALL.into_iter().find_map(Adapter::inside).or_else(|| variable(SPAWNED_BY).map(|_| Origin::default()))
}

/// A variable that is set and not empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
