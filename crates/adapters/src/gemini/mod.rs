//! Gemini CLI. Only typing can start a turn in it, which the daemon does in a session. Elsewhere its next
//! hook says that mail waits. Either way the model fetches it with `inbox`.

mod hooks;
mod install;
mod trust;

use std::os::unix::process::parent_id;
use std::path::PathBuf;
use std::process::Command;

use agentmoot_protocol::ops::setup::Check;
use agentmoot_protocol::wire::{Origin, Ringing, Wake};
use agentmoot_protocol::{Code, Result, quote};

use crate::setup::{has_file, has_files};
use crate::{Adapter, Event, Grammar, Part, Session, Setup, variable};

pub struct Gemini;

impl Adapter for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn title(&self) -> &'static str {
        "Gemini CLI"
    }

    fn is_configured(&self, setup: &Setup) -> bool {
        has_files(&folder(setup))
    }

    fn parts(&self, setup: &Setup) -> Vec<Part> {
        install::parts(setup)
    }

    fn checks(&self, setup: &Setup) -> Vec<Check> {
        vec![Check::of("gemini folder trust", trust::check(&folder(setup))).mild()]
    }

    /// No flag or variable that a user may set adds a server or a hook for one run.
    fn launch(&self, setup: &Setup) -> Result<Command> {
        if self.parts(setup).iter().all(|part| part.optional || part.is_installed()) {
            return Ok(Command::new("gemini"));
        }
        Err(Code::NotFound.error(
            "Gemini CLI takes moot only from its settings, and moot is not in them",
            "Run `moot install gemini`, and try again.",
        ))
    }

    fn grammar(&self) -> Grammar {
        Grammar {
            prompt: Some("--prompt-interactive="),
            resume: "--resume",
            once: "-p --prompt -i --prompt-interactive -r --resume --session-id --session-file",
            switches: "-d --debug -s --sandbox -y --yolo --skip-trust --screen-reader --raw-output \
                --accept-raw-output-risk",
            lists: "",
            has_bare_prompt: true,
        }
    }

    fn has_saved(&self, setup: &Setup, conversation: &str) -> bool {
        has_file(&folder(setup).join("tmp"), 2, &format!("-{}.json", quote::start(conversation, 8)))
    }

    fn session(&self, client: &str) -> Option<Box<dyn Session>> {
        (client == "gemini-cli-mcp-client").then(|| Box::new(Unwakeable) as _)
    }

    /// Its commands are told neither process nor conversation, so their ancestors must show the agent.
    fn inside(&self) -> Option<Origin> {
        variable("GEMINI_CLI").map(|_| Origin::default())
    }

    fn event(&self, input: &[u8]) -> Option<Event> {
        hooks::event(input)
    }
}

struct Unwakeable;

impl Session for Unwakeable {
    fn origin(&self) -> Option<Origin> {
        Some(origin(None))
    }

    fn wake(&self) -> Wake {
        Wake::Hooks
    }

    fn ring(&self, _doorbell: &str) -> Ringing {
        Ringing::Failed("Gemini CLI has no doorbell".into())
    }
}

/// The server and the hooks are children of one process: bash replaces itself with a hook's command.
fn origin(conversation: Option<String>) -> Origin {
    Origin { process: Some(parent_id()), conversation }
}

/// Where Gemini CLI keeps its settings.
fn folder(setup: &Setup) -> PathBuf {
    variable("GEMINI_CLI_HOME").map_or_else(|| setup.user_home.clone(), PathBuf::from).join(".gemini")
}
