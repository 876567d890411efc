//! Codex. Each thread has an MCP server of its own, but their parent is usually a daemon that all
//! terminals share, so only the thread's id tells agents apart. The server rings by starting a turn,
//! and the mail rides on the prompt hook that this fires.

mod app_server;
mod config;
mod embedded;
mod hooks;
mod install;
mod session;
mod terminal;

use std::path::{Path, PathBuf};
use std::process::Command;

use agentmoot_protocol::Result;
use agentmoot_protocol::ops::setup::Check;
use agentmoot_protocol::wire::Origin;

use crate::setup::{has_file, has_files};
use crate::{Adapter, Event, Grammar, Part, Session, Setup, variable};

pub struct Codex;

impl Adapter for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn title(&self) -> &'static str {
        "Codex"
    }

    fn is_configured(&self, setup: &Setup) -> bool {
        has_files(&folder(&setup.user_home))
    }

    fn parts(&self, setup: &Setup) -> Vec<Part> {
        install::parts(setup).into()
    }

    fn advice(&self, setup: &Setup) -> Option<String> {
        install::advice(setup)
    }

    fn checks(&self, setup: &Setup) -> Vec<Check> {
        install::checks(setup)
    }

    fn launch(&self, setup: &Setup) -> Result<Command> {
        Ok(install::launch(setup))
    }

    fn grammar(&self) -> Grammar {
        Grammar {
            prompt: Some(""),
            resume: "resume",
            once: "--last --all -i --image",
            switches: "--last --all --worktree --approve-for-me --dangerously-bypass-approvals-and-sandbox --yolo \
                --dangerously-bypass-hook-trust --no-alt-screen --no-daemon --oss --search --strict-config",
            lists: "-i --image",
            has_bare_prompt: true,
        }
    }

    fn has_saved(&self, setup: &Setup, conversation: &str) -> bool {
        has_file(&folder(&setup.user_home).join("sessions"), 3, conversation)
    }

    fn session(&self, client: &str) -> Option<Box<dyn Session>> {
        (client == "codex-mcp-client").then(|| Box::<session::Thread>::default() as _)
    }

    fn inside(&self) -> Option<Origin> {
        // In a subagent's commands only the first names the root thread.
        variable("CODEX_SESSION_ID").or_else(|| variable("CODEX_THREAD_ID")).map(origin)
    }

    fn event(&self, input: &[u8]) -> Option<Event> {
        hooks::event(input)
    }
}

/// No process of Codex's is sure to run one thread only.
fn origin(thread: String) -> Origin {
    Origin { process: None, conversation: Some(thread) }
}

/// Where Codex keeps its settings and its daemon's socket.
fn folder(user_home: &Path) -> PathBuf {
    variable("CODEX_HOME").map_or_else(|| user_home.join(".codex"), PathBuf::from)
}
