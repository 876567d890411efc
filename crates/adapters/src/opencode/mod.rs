//! OpenCode 1 and 2. One terminal is one agent: a plugin in it starts `moot hook opencode --bridge`,
//! which holds the mailbox and rings. The MCP server, which OpenCode 2 shares between terminals, only
//! acts for whichever agent calls.
//!
//! A doorbell arrives as the person's message, so no mail rides on it: the model calls `inbox`.

mod install;
mod terminal;

use std::os::unix::process::parent_id;
use std::process::Command;

use agentmoot_protocol::Result;
use agentmoot_protocol::ops::setup::Check;
use agentmoot_protocol::wire::{Origin, Ringing, Wake};
use serde_json::{Value, json};

use self::terminal::Terminal;
use crate::setup::has_files;
use crate::{Adapter, Event, Grammar, Part, Permission, Session, Setup, permission, variable};

pub struct OpenCode;

impl Adapter for OpenCode {
    fn name(&self) -> &'static str {
        "opencode"
    }

    fn title(&self) -> &'static str {
        "OpenCode"
    }

    fn is_configured(&self, setup: &Setup) -> bool {
        has_files(&install::folder(setup))
    }

    fn parts(&self, setup: &Setup) -> Vec<Part> {
        install::parts(setup)
    }

    fn advice(&self, setup: &Setup) -> Option<String> {
        install::rules(setup).err().map(|error| format!("In OpenCode, {}. {}", error.message, error.hint))
    }

    fn checks(&self, setup: &Setup) -> Vec<Check> {
        install::checks(setup)
    }

    fn launch(&self, setup: &Setup) -> Result<Command> {
        install::launch(setup)
    }

    fn grammar(&self) -> Grammar {
        Grammar {
            // OpenCode 2 can submit `--prompt` before it has read its settings, and so to a model of its own choice.
            prompt: None,
            resume: "--session",
            once: "-c --continue -s --session --fork --prompt",
            switches: "-c --continue --fork --auto --mini --pure --standalone --print-logs",
            lists: "",
            has_bare_prompt: false,
        }
    }

    /// It has no session before the first prompt.
    fn has_saved(&self, _: &Setup, _: &str) -> bool {
        true
    }

    fn session(&self, client: &str) -> Option<Box<dyn Session>> {
        (client == "opencode").then(|| Box::new(SharedServer) as _)
    }

    fn inside(&self) -> Option<Origin> {
        // OpenCode 2 names the session, and OpenCode 1 the process.
        let conversation = variable("OPENCODE_SESSION_ID");
        let process = variable("OPENCODE_PID").filter(|_| conversation.is_none()).and_then(|pid| pid.parse().ok());
        (conversation.is_some() || process.is_some()).then_some(Origin { process, conversation })
    }

    fn event(&self, _: &[u8]) -> Option<Event> {
        None
    }

    fn permission(&self, input: &[u8]) -> Option<Permission> {
        Some(Permission {
            origin: Origin { process: Some(parent_id()), conversation: None },
            prompt: permission::prompt(input)?,
            // The plugin ends this process when the dialog closes.
            shows_dialog: |_| Some(true),
            answer: |ruling| match permission::denial(ruling) {
                Some(message) => json!({ "decision": "reject", "message": message }),
                None => json!({ "decision": "once" }),
            },
        })
    }

    fn bridge(&self) -> Option<Box<dyn Session>> {
        Some(Box::new(Terminal::attach()?))
    }
}

struct SharedServer;

impl Session for SharedServer {
    fn origin(&self) -> Option<Origin> {
        None
    }

    fn caller(&self, meta: &Value) -> Option<String> {
        Some(meta["ai.opencode/sessionID"].as_str().map_or_else(whole_process, Into::into))
    }

    fn wake(&self) -> Wake {
        Wake::Doorbell
    }

    fn ring(&self, _: &str) -> Ringing {
        Ringing::Failed("only OpenCode's terminal can ring".into())
    }
}

/// OpenCode 1 names no session in a call. But its MCP server and its bridge have the same parent,
/// so this stands for all the conversations in it.
fn whole_process() -> String {
    format!("opencode-process-{}", parent_id())
}
