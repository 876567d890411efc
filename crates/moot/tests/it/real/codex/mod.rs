//! The real Codex, set up as if its user had been through the first-run dialogs.

mod identity;
mod install;
mod wake;

use std::fs;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use super::model::{Answer, Model, Request};
use super::pane::Pane;
use super::rig::{Rig, wait_until};
use super::sandbox::HOME;

/// The one project, and so the name of its first agent.
const PROJECT: &str = "api";
const REVIEW: &str = "Trust all and continue";

pub struct Codex<'rig> {
    rig: &'rig Rig,
    /// Sessions share their daemon's settings, and so one model.
    pub model: Model,
}

fn config_file() -> String {
    format!("{HOME}/.codex/config.toml")
}

/// A call of one of moot's tools.
fn tool(name: &str, input: Value) -> Answer {
    Answer::tool(&format!("mcp__moot.{name}"), input)
}

/// A command that opens a dialog, and runs outside Codex's sandbox if that is approved.
fn escalated(command: &str) -> Answer {
    let input = json!({ "cmd": command, "sandbox_permissions": "require_escalated", "justification": "WHY-1" });
    Answer::tool("exec_command", input)
}

impl<'rig> Codex<'rig> {
    pub fn install(rig: &'rig Rig) -> Self {
        rig.add_client("codex");
        let model = rig.model("codex");
        model.fetch_mail_with("mcp__moot.inbox");
        // A retry would get past a scripted error, whose rule fires once.
        let config = format!(
            "# The user's own.\nmodel = 'scripted'\nmodel_provider = 'scripted'\ncheck_for_update_on_startup = false\n\n\
             [model_providers.scripted]\nname = 'scripted'\nbase_url = '{}/v1'\nenv_key = 'DUMMY_KEY'\n\
             wire_api = 'responses'\nrequest_max_retries = 0\nstream_max_retries = 0\n\n\
             [projects.'{}']\ntrust_level = 'trusted' # by hand\n",
            model.url,
            rig.project(PROJECT).display()
        );
        fs::create_dir(format!("{HOME}/.codex")).unwrap();
        fs::write(config_file(), config).unwrap();
        Self { rig, model }
    }

    /// Installs the client, and then moot into it.
    pub fn with_moot(rig: &'rig Rig) -> Self {
        let codex = Self::install(rig);
        rig.moot(&["install", "codex"]);
        codex
    }

    /// Must come before the first session, which starts Codex's daemon.
    fn keep_closed_threads_for(&self, seconds: u32) {
        let config = fs::read_to_string(config_file()).unwrap();
        fs::write(config_file(), format!("thread_unload_delay_secs = {seconds}\n{config}")).unwrap();
    }

    pub fn command(&self, line: &[&str]) -> Command {
        let mut command = Command::new(line[0]);
        command.args(&line[1..]).current_dir(self.rig.project(PROJECT)).env("DUMMY_KEY", "not-a-real-key");
        command
    }

    /// Takes a step towards trusting new hooks, if their dialog is open.
    pub fn review_hooks(pane: &Pane) {
        let screen = pane.screen();
        if screen.contains(REVIEW) {
            let is_chosen = screen.lines().any(|line| line.contains('›') && line.contains(REVIEW));
            pane.keys(&[if is_chosen { "Enter" } else { "2" }]);
            // A dialog ignores keys for its first moments, and gives no sign when that is over.
            std::thread::sleep(Duration::from_millis(500));
        }
    }

    /// Runs a command line in a new terminal, trusts any new hooks, and waits until moot lists `agent`.
    #[track_caller]
    pub fn start(&self, agent: &str, line: &[&str]) -> Pane {
        let pane = self.rig.open(agent, &self.command(line));
        wait_until(&format!("{agent} to start"), || {
            assert!(!pane.has_exited(), "{agent} exited at start-up");
            Self::review_hooks(&pane);
            pane.screen().contains("scripted default")
                && self.rig.agents().get(agent).is_some_and(|status| status != "offline")
        });
        pane
    }

    /// Submits a prompt, and waits until the turn is over.
    #[track_caller]
    fn turn(&self, pane: &Pane, prompt: &str) -> Request {
        let done = format!("DONE-{prompt}");
        self.model.on(prompt, Answer::text(&done));
        pane.draft(prompt);
        pane.press_while("Enter", || !pane.screen().contains(&done));
        self.rig.wait_status(&pane.name, "idle");
        self.model.request(prompt)
    }
}

/// Waits for the dialog of an [`escalated`] command and closes it: `y` approves, `Escape` refuses.
#[track_caller]
fn answer_dialog(pane: &Pane, key: &str) {
    pane.see("WHY-1");
    pane.press_while(key, || pane.screen().contains("WHY-1"));
}

/// The id of the thread that made a request.
fn thread(request: &Request) -> &str {
    request.body["prompt_cache_key"].as_str().unwrap()
}
