//! The real Claude Code, set up as if its user had been through the first-run dialogs.

mod identity;
mod prompts;
mod wake;

use std::fs;
use std::ops::Deref;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::model::{Answer, Model, Request};
use super::pane::Pane;
use super::rig::{Rig, wait_for, wait_until};
use super::sandbox::{HOME, RUNTIME};

/// Claude Code remembers an approved key by its last 20 characters, which is all of this one.
const DUMMY_KEY: &str = "not-a-real-key-00000";

pub struct Claude<'rig>(&'rig Rig);

/// A session that is yet to start.
#[must_use]
pub struct Launch<'rig> {
    rig: &'rig Rig,
    name: String,
    command: Command,
}

/// A running session, which is also its [`Pane`].
pub struct Session {
    pub model: Model,
    pane: Pane,
}

/// A call of moot's `send` tool.
pub fn send(input: Value) -> Answer {
    Answer::tool("mcp__moot__send", input)
}

fn bash(command: &str) -> Answer {
    Answer::tool("Bash", json!({ "command": command }))
}

impl<'rig> Claude<'rig> {
    /// Writes `~/.claude.json` afresh, so it comes before `moot install`, as it would for a user.
    pub fn install(rig: &'rig Rig) -> Self {
        rig.add_client("claude");
        let state = json!({
            "hasCompletedOnboarding": true,
            "customApiKeyResponses": { "approved": [DUMMY_KEY] },
        });
        fs::write(format!("{HOME}/.claude.json"), state.to_string()).unwrap();
        Claude(rig)
    }

    /// Installs the client, and then moot into it.
    pub fn with_moot(rig: &'rig Rig) -> Self {
        let claude = Self::install(rig);
        rig.moot(&["install", "claude"]);
        claude
    }

    /// A session with the model and, unless changed, the project folder of this name.
    pub fn session(&self, name: &str) -> Launch<'rig> {
        let Claude(rig) = *self;
        rig.model(name).fetch_mail_with("mcp__moot__inbox");
        let mut command = Command::new("claude");
        command
            // The default mode has a model judge each tool call. This one shows a dialog.
            .args(["--permission-mode", "manual"])
            .current_dir(rig.project(name))
            .env("ANTHROPIC_API_KEY", DUMMY_KEY)
            .env("ANTHROPIC_BASE_URL", rig.model(name).url)
            // A retry would get past a scripted error, whose rule fires once.
            .env("CLAUDE_CODE_MAX_RETRIES", "0")
            .env("DISABLE_AUTOUPDATER", "1");
        let name = name.to_owned();
        Launch { rig, name, command }
    }

    /// Leaves sessions with hooks but no inbox socket, by taking the names of the socket's folders.
    /// Comes before the first session.
    pub fn without_inbox_socket(self) -> Self {
        fs::write(format!("{RUNTIME}/cc-socks"), "").unwrap();
        fs::write("/tmp/cc-socks-0", "").unwrap();
        self
    }
}

impl Launch<'_> {
    pub fn project(mut self, name: &str) -> Self {
        self.command.current_dir(self.rig.project(name));
        self
    }

    pub fn args(mut self, args: &[&str]) -> Self {
        self.command.args(args);
        self
    }

    /// Starts it by `moot claude`, with these options of moot's. Comes last.
    pub fn by_launcher(mut self, options: &[&str]) -> Self {
        let mut launcher = Command::new("moot");
        launcher.arg("claude").args(options).arg("--").args(self.command.get_args());
        launcher.envs(self.command.get_envs().filter_map(|(key, value)| Some((key, value?))));
        launcher.current_dir(self.command.get_current_dir().unwrap());
        self.command = launcher;
        self
    }

    /// Returns once the session takes input. Its MCP servers may still be starting.
    #[track_caller]
    pub fn start(self) -> Session {
        trust(self.command.get_current_dir().unwrap());
        let session = Session { model: self.rig.model(&self.name), pane: self.rig.open(&self.name, &self.command) };
        wait_until(&format!("{} to start", self.name), || {
            assert!(!session.has_exited(), "{} exited at start-up", self.name);
            session.status().is_some() && session.screen().contains('❯')
        });
        session
    }

    /// Starts the session, and waits until moot lists it under its name.
    #[track_caller]
    pub fn online(self) -> Session {
        let rig = self.rig;
        let session = self.start();
        rig.wait_status(&session.name, "idle");
        session
    }

    /// The bare command, in a folder that it trusts.
    pub fn trusted(self) -> Command {
        trust(self.command.get_current_dir().unwrap());
        self.command
    }

    /// The bare command, to run without a terminal, as for `-p`.
    pub fn into_command(self) -> Command {
        self.command
    }
}

impl Session {
    /// Claude Code's own word for its state: `idle`, `busy` or `waiting`.
    pub fn status(&self) -> Option<String> {
        self.registered("status")
    }

    /// The current conversation's id, as `--resume` takes it.
    #[track_caller]
    pub fn conversation(&self) -> String {
        wait_for("a conversation id", || self.registered("sessionId"))
    }

    /// Just after [`Pane::say`] a session is still idle, so wait for its model request first.
    #[track_caller]
    pub fn wait_idle(&self) {
        let what = format!("{} to be idle", self.name);
        wait_until(&what, || self.status().as_deref() == Some("idle"));
    }

    /// Submits a prompt, and waits until the turn is over.
    #[track_caller]
    pub fn turn(&self, prompt: &str) -> Request {
        self.say(prompt);
        let request = self.model.request(prompt);
        self.wait_idle();
        request
    }

    /// Waits for a permission dialog and closes it: `Enter` approves, `Escape` refuses.
    #[track_caller]
    pub fn answer_dialog(&self, key: &str) {
        let open = || self.status().as_deref() == Some("waiting");
        wait_until(&format!("{} to open a dialog", self.name), open);
        // A dialog ignores keys for its first moments.
        self.press_while(key, open);
    }

    #[track_caller]
    pub fn exit(self) {
        self.say("/exit");
        wait_until(&format!("{} to exit", self.name), || self.has_exited());
    }

    fn registered(&self, field: &str) -> Option<String> {
        let file = fs::read(format!("{HOME}/.claude/sessions/{}.json", self.pid)).ok()?;
        let record: Value = serde_json::from_slice(&file).ok()?;
        Some(record[field].as_str()?.to_owned())
    }
}

impl Deref for Session {
    type Target = Pane;

    fn deref(&self) -> &Pane {
        &self.pane
    }
}

/// Answers the trust dialog in advance. Trusting the parent folder would not cover a git checkout.
fn trust(project: &Path) {
    // Running sessions rewrite the file too, under this lock.
    let [file, lock, draft] = ["", ".lock", ".draft"].map(|end| format!("{HOME}/.claude.json{end}"));
    let read = || serde_json::from_slice::<Value>(&fs::read(&file).unwrap()).unwrap();
    let project = project.to_str().unwrap();
    // A session that has exited may have left the lock behind, so it is taken only if need be.
    if read()["projects"][project]["hasTrustDialogAccepted"] == true {
        return;
    }
    wait_until(&lock, || fs::create_dir(&lock).is_ok());
    let mut state = read();
    state["projects"][project]["hasTrustDialogAccepted"] = json!(true);
    fs::write(&draft, state.to_string()).unwrap();
    fs::rename(draft, file).unwrap();
    fs::remove_dir(lock).unwrap();
}
