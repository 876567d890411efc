//! Claude Code. Its MCP server rings on the session's inbox socket, and the mail rides on the prompt
//! hook that the doorbell fires. A hook that waits in the background is the second way.

mod hooks;
mod install;
mod session;

use std::path::{Path, PathBuf};
use std::process::Command;

use agentmoot_protocol::Result;
use agentmoot_protocol::ops::setup::Check;
use agentmoot_protocol::wire::Origin;

pub use self::install::skill_files;
use self::session::{Inbox, Rewake};
use crate::setup::has_file;
use crate::{Adapter, Event, Grammar, Part, Permission, Session, Setup, variable};

pub struct Claude;

impl Adapter for Claude {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn title(&self) -> &'static str {
        "Claude Code"
    }

    fn is_configured(&self, setup: &Setup) -> bool {
        folder(&setup.user_home).exists() || install::state_file(setup).exists()
    }

    fn parts(&self, setup: &Setup) -> Vec<Part> {
        install::parts(setup)
    }

    fn checks(&self, setup: &Setup) -> Vec<Check> {
        install::checks(setup)
    }

    fn launch(&self, setup: &Setup) -> Result<Command> {
        install::launch(setup)
    }

    fn grammar(&self) -> Grammar {
        Grammar {
            prompt: Some(""),
            resume: "--resume",
            once: "-p --print -c --continue -r --resume --session-id --fork-session --from-pr --teleport",
            switches: "-c --continue --fork-session --allow-dangerously-skip-permissions \
                --dangerously-skip-permissions --ax-screen-reader --bare --brief --chrome --no-chrome \
                --disable-slash-commands --exclude-dynamic-system-prompt-sections --ide --restricted \
                --safe-mode --strict-mcp-config --verbose",
            lists: "--add-dir --allowedTools --allowed-tools --betas --disallowedTools --disallowed-tools --file \
                --mcp-config --tools",
            has_bare_prompt: true,
        }
    }

    fn has_saved(&self, setup: &Setup, conversation: &str) -> bool {
        has_file(&folder(&setup.user_home).join("projects"), 1, &format!("{conversation}.jsonl"))
    }

    fn session(&self, client: &str) -> Option<Box<dyn Session>> {
        // Behind a proxy the name is another's. A command of Claude's has `CLAUDE_PID`; its servers do not.
        let is_its_server = variable("CLAUDE_CODE_SESSION_ID").or(variable(session::SOCKET)).is_some()
            && variable("CLAUDE_PID").is_none();
        (client == "claude-code" || is_its_server).then(|| Box::new(Inbox) as _)
    }

    fn inside(&self) -> Option<Origin> {
        variable("CLAUDECODE").map(|_| origin(variable("CLAUDE_CODE_SESSION_ID")))
    }

    fn event(&self, input: &[u8]) -> Option<Event> {
        hooks::event(input)
    }

    fn permission(&self, input: &[u8]) -> Option<Permission> {
        hooks::permission(input)
    }

    fn waiter(&self) -> Option<Box<dyn Session>> {
        (!is_headless()).then(|| Box::new(Rewake) as _)
    }
}

/// `claude -p` neither starts, goes on nor ends while a hook waits.
fn is_headless() -> bool {
    variable("CLAUDE_CODE_SESSION_ATTENDED").is_some_and(|attended| attended == "0")
        || variable("CLAUDE_CODE_ENTRYPOINT").is_some_and(|entry| entry.starts_with("sdk"))
}

/// The agent that runs this hook or command.
fn origin(conversation: Option<String>) -> Origin {
    Origin { process: variable("CLAUDE_PID").and_then(|pid| pid.parse().ok()), conversation }
}

/// Where Claude Code keeps its settings.
fn folder(user_home: &Path) -> PathBuf {
    variable("CLAUDE_CONFIG_DIR").map_or_else(|| user_home.join(".claude"), PathBuf::from)
}
