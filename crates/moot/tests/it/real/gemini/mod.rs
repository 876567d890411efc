//! The real Gemini CLI, set up as if its user had been through the first-run dialogs.

mod install;
mod mail;
mod typed;

use std::ops::Deref;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use serde_json::json;

use super::model::{Answer, Model, Request};
use super::pane::Pane;
use super::rig::{Rig, wait_until};
use super::sandbox::{HOME, PROJECTS};

/// A user's settings, with a comment and a layout of their own.
const SETTINGS: &str = r#"{
    // No network here.
    "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false },
    "privacy": { "usageStatisticsEnabled": false },
    "security": { "auth": { "selectedType": "gemini-api-key" } },
    "model": { "name": "gemini-2.5-flash" }
}
"#;

pub struct Gemini<'rig>(&'rig Rig);

/// A running session, which is also its [`Pane`].
pub struct Session {
    pub model: Model,
    pane: Pane,
}

impl<'rig> Gemini<'rig> {
    fn install(rig: &'rig Rig) -> Self {
        rig.add_client("gemini");
        rig.add_client("node");
        fs::create_dir(format!("{HOME}/.gemini")).unwrap();
        fs::write(format!("{HOME}/.gemini/settings.json"), SETTINGS).unwrap();
        fs::write(format!("{HOME}/.gemini/trustedFolders.json"), json!({ PROJECTS: "TRUST_FOLDER" }).to_string())
            .unwrap();
        Gemini(rig)
    }

    /// Installs the client, and then moot into it.
    pub fn with_moot(rig: &'rig Rig) -> Self {
        let gemini = Self::install(rig);
        rig.moot(&["install", "gemini"]);
        gemini
    }

    /// Runs `line` with the model and the project folder of this name, until it takes input.
    #[track_caller]
    fn start(&self, name: &str, line: &[&str]) -> Session {
        let pane = self.0.open(name, &self.command(name, line));
        pane.see("Type your message");
        Session { model: self.0.model(name), pane }
    }

    pub fn command(&self, name: &str, line: &[&str]) -> Command {
        let Gemini(rig) = *self;
        let model = rig.model(name);
        model.fetch_mail_with("mcp_moot_inbox");
        let mut command = Command::new(line[0]);
        command
            .args(&line[1..])
            .current_dir(rig.project(name))
            .env("GEMINI_API_KEY", "not-a-real-key")
            .env("GOOGLE_GEMINI_BASE_URL", &model.url);
        command
    }

    /// Starts a session, and waits until moot lists it under its name.
    #[track_caller]
    pub fn online(&self, name: &str) -> Session {
        let session = self.start(name, &["gemini"]);
        self.0.wait_status(name, "idle");
        session
    }
}

impl Session {
    /// Gemini CLI takes an Enter that comes soon after a paste for a line break, and gives no sign when that is over.
    #[track_caller]
    fn say(&self, text: &str) {
        self.draft(text);
        // The input box is under this hint, and a dialog hides both.
        let is_unsent = || self.screen().rsplit_once("to accept edits").is_some_and(|(_, input)| input.contains(text));
        wait_until("the prompt to be in the input box", is_unsent);
        thread::sleep(Duration::from_millis(500));
        self.press_while("Enter", is_unsent);
    }

    /// Only a hook says that mail waits, so there is another prompt if that ran out of time.
    pub fn prompt_until_fetched(&self, text: &str) -> Request {
        let mut prompts = (1..).map(|number| format!("PROMPT-{number}-FOR-MAIL"));
        wait_until("a hook to say that mail waits", || {
            let prompt = prompts.next().unwrap();
            self.say(&prompt);
            self.model.request(&prompt).fresh.contains("mail waits")
        });
        self.model.request(text)
    }
}

impl Deref for Session {
    type Target = Pane;

    fn deref(&self) -> &Pane {
        &self.pane
    }
}

fn shell(command: &str) -> Answer {
    Answer::tool("run_shell_command", json!({ "command": command }))
}
