//! The real OpenCode, in either version, with one model for all its terminals.

mod tests;

use std::fs;
use std::process::Command;

use serde_json::json;

use super::model::{Answer, Model};
use super::pane::Pane;
use super::rig::Rig;
use super::sandbox::{BIN, HOME};

#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    One,
    Two,
}

pub struct OpenCode<'rig> {
    pub rig: &'rig Rig,
    pub model: Model,
    version: Version,
}

impl<'rig> OpenCode<'rig> {
    /// Writes the user's own settings, so it comes before `moot install`. Every tool asks first.
    pub fn install(rig: &'rig Rig, version: Version) -> Self {
        let pinned = if version == Version::One { "opencode1" } else { "opencode2" };
        rig.add_client(pinned);
        fs::rename(format!("{BIN}/{pinned}"), format!("{BIN}/opencode")).unwrap();
        let model = rig.model("opencode");
        let options = json!({ "baseURL": format!("{}/v1", model.url), "apiKey": "not-a-real-key" });
        let settings = json!({
            "$schema": "https://opencode.ai/config.json",
            "model": "mock/m",
            "provider": { "mock": { "npm": "@ai-sdk/openai-compatible", "options": options, "models": { "m": {} } } },
            "permission": { "*": "ask", "task": "allow", "subagent": "allow" },
        });
        fs::create_dir_all(format!("{HOME}/.config/opencode")).unwrap();
        fs::write(Self::settings(), format!("// The user's own.\n{settings:#}\n")).unwrap();
        Self { rig, model, version }
    }

    pub fn settings() -> String {
        format!("{HOME}/.config/opencode/opencode.jsonc")
    }

    /// Runs a command line that starts OpenCode, in the project `api`.
    pub fn open(&self, terminal: &str, line: &[&str]) -> Pane {
        let pane = self.rig.open(terminal, &self.command(line));
        pane.see("m mock");
        pane
    }

    pub fn command(&self, line: &[&str]) -> Command {
        let mut command = Command::new(line[0]);
        command.args(&line[1..]).current_dir(self.rig.project("api")).envs([
            ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
            ("OPENCODE_DISABLE_DEFAULT_PLUGINS", "1"),
            ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
            // Version 1 tries to fetch its plugin kit before it loads any plugin.
            ("npm_config_fetch_retries", "0"),
            ("npm_config_offline", "true"),
        ]);
        command
    }

    pub fn next_mode(&self, pane: &Pane) {
        pane.keys(&[if self.version == Version::One { "Tab" } else { "BTab" }]);
    }

    pub fn shell(&self, command: &str) -> Answer {
        let tool = if self.version == Version::One { "bash" } else { "shell" };
        Answer::tool(tool, json!({ "command": command, "description": "A test" }))
    }

    pub fn subagent(&self, prompt: &str) -> Answer {
        match self.version {
            Version::One => {
                Answer::tool("task", json!({ "subagent_type": "general", "description": "Help", "prompt": prompt }))
            }
            Version::Two => {
                Answer::tool("subagent", json!({ "agent": "general", "description": "Help", "prompt": prompt }))
            }
        }
    }
}
