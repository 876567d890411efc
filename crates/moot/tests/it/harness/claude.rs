//! A scripted stand-in for Claude Code: its MCP client, its inbox socket and its hooks.

use std::io::Read;
use std::os::unix::net::UnixListener;

use serde_json::{Value, json};

use super::agent::Launch;
use super::run::Running;
use super::{Agent, Run, wait_for};

pub struct Claude<'a> {
    pub agent: Agent<'a>,
    /// The id that its hooks report. `/clear` gives the real one a new id.
    pub session: String,
    inbox: Option<UnixListener>,
}

impl<'a> Launch<'a> {
    /// Starts it as a Claude Code session with this id.
    #[track_caller]
    pub fn claude(self, session: &str) -> Claude<'a> {
        let path = self.host.files.path().join("inbox.sock");
        let inbox = agentmoot_host::socket::listen(&path).unwrap();
        inbox.set_nonblocking(true).unwrap();
        let launch = self.env("CLAUDE_CODE_MESSAGING_SOCKET", path).env("CLAUDE_CODE_MESSAGING_TOKEN", "dummy");
        Claude { inbox: Some(inbox), ..launch.claude_without_socket(session) }
    }

    #[track_caller]
    pub fn claude_without_socket(self, session: &str) -> Claude<'a> {
        let agent = self.client("claude-code").env("CLAUDE_CODE_SESSION_ID", session).start();
        Claude { agent, session: session.into(), inbox: None }
    }
}

impl Claude<'_> {
    /// `moot` with the variables that Claude Code gives its hooks and its shell.
    pub fn moot(&self, line: &str) -> Run<'_> {
        let run = self.agent.machine.moot(line).env("CLAUDECODE", "1").env("CLAUDE_CODE_SESSION_ID", &self.session);
        run.env("CLAUDE_PID", self.agent.host.process.pid.to_string())
    }

    fn event(&self, event: &str, mut fields: Value) -> String {
        (fields["hook_event_name"], fields["session_id"]) = (event.into(), self.session.as_str().into());
        fields.to_string()
    }

    /// Runs a hook once, and returns what it printed. On a busy machine it may have given up.
    #[track_caller]
    pub fn hook(&self, event: &str, fields: Value) -> Option<Value> {
        let printed = self.moot("hook claude").stdin(self.event(event, fields)).text();
        (!printed.is_empty()).then(|| serde_json::from_str(&printed).unwrap())
    }

    /// Runs a hook until it adds context, and returns that.
    #[track_caller]
    pub fn context(&self, event: &str, fields: Value) -> String {
        let answer = wait_for(&format!("an answer to {event}"), || self.hook(event, fields.clone()));
        answer["hookSpecificOutput"]["additionalContext"].as_str().unwrap_or_else(|| panic!("{answer}")).into()
    }

    /// Runs a hook until the agent has this status.
    #[track_caller]
    pub fn hook_until(&self, status: &str, event: &str, fields: Value) {
        wait_for(&format!("{event} to leave the agent {status}"), || {
            self.hook(event, fields.clone());
            (self.moot("whoami").json()["status"] == status).then_some(())
        });
    }

    /// Starts the hook that waits in the background.
    pub fn waiter(&self) -> Running {
        self.moot("hook claude --wait").stdin(self.event("Stop", json!({}))).spawn()
    }

    /// Writes its session file, as the real one does: `idle`, `busy`, or `waiting` at a dialog.
    pub fn show(&self, status: &str) {
        let file =
            self.agent.machine.folder("home/.claude/sessions").join(format!("{}.json", self.agent.host.process.pid));
        std::fs::write(file, json!({ "status": status }).to_string()).unwrap();
    }

    /// The hook that relays a permission prompt.
    pub fn relay(&self, fields: Value) -> Run<'_> {
        self.moot("hook claude --relay").stdin(self.event("PermissionRequest", fields))
    }

    /// The prompt that the next doorbell on the inbox socket makes, if one has rung.
    pub fn rung(&self) -> Option<String> {
        let mut lines = String::new();
        self.inbox.as_ref().expect("a socket").accept().ok()?.0.read_to_string(&mut lines).unwrap();
        let lines: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(lines[0], json!({ "type": "auth", "token": "dummy" }));
        Some(lines[1]["message"]["content"].as_str().unwrap().into())
    }

    /// How many doorbells have rung since the last look. A ping follows them on their way, so none is missed.
    pub fn rung_by_now(&self) -> usize {
        self.moot("ping").arg(self.moot("whoami").json()["name"].as_str().unwrap()).text();
        std::iter::from_fn(|| self.rung()).count()
    }

    #[track_caller]
    pub fn doorbell(&self) -> String {
        wait_for("a doorbell", || self.rung())
    }

    /// Waits for a doorbell, starts the turn that it asks for, and returns what rides on the prompt.
    #[track_caller]
    pub fn wake(&self) -> String {
        self.context("UserPromptSubmit", json!({ "prompt": self.doorbell() }))
    }
}
