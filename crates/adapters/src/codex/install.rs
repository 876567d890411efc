//! What moot puts in Codex's files, or on its command line.

use std::process::Command;

use agentmoot_host::file;
use agentmoot_protocol::ops::setup::Check;
use agentmoot_protocol::{Code, Result};
use serde_json::{Value, json};

use super::app_server::AppServer;
use super::config::{self, Entry};
use super::folder;
use super::hooks::EVENTS;
use crate::{Part, Setup, json_file};

const REVIEW: &str =
    "When Codex says that hooks need review, trust moot's. Until then a woken agent has to call inbox for its mail.";
/// Nothing shows that a thread has left the screen, and the setting is for all of Codex, so it is the person's to make.
const LINGERING: &str = "After /new, Codex keeps the old thread out of sight for a minute, and mail can still wake it. \
                         `thread_unload_delay_secs = 0` at the top of its config.toml ends that.";
/// The most that Codex allows for every event.
const HOOK_SECONDS: u32 = 3;
const HOOK: &str = "hook codex";

pub fn parts(setup: &Setup) -> [Part; 2] {
    let folder = folder(&setup.user_home);
    let handler = json!({ "type": "command", "command": setup.shell_command(HOOK), "timeout": HOOK_SECONDS });
    let hooks = EVENTS.map(|event| json_file::hooks(event, Vec::from_iter(setup.hooks.then(|| handler.clone()))));
    [
        Entry::new(setup).part(folder.join(config::FILE)),
        json_file::part(folder.join("hooks.json"), "hooks", hooks.into()).optional(),
    ]
}

pub fn advice(setup: &Setup) -> Option<String> {
    let lingers = !config::unload_delay(&folder(&setup.user_home)).is_zero();
    let advice: Vec<_> = setup.hooks.then_some(REVIEW).into_iter().chain(lingers.then_some(LINGERING)).collect();
    (!advice.is_empty()).then(|| advice.join("\n"))
}

/// The session runs without Codex's daemon, whose threads do not descend from their terminal and
/// would get nothing from this command.
pub fn launch(setup: &Setup) -> Command {
    let [entry, hooks] = parts(setup);
    // A thread that `/new` leaves behind should give up its name soon, and not after a minute.
    let mut settings = vec![format!("{}=0", config::UNLOAD_DELAY)];
    if !entry.is_installed() {
        settings.push(Entry::new(setup).setting());
    }
    if setup.hooks && !hooks.is_installed() {
        let command = toml_edit::Value::from(setup.shell_command(HOOK));
        let handler = format!("{{type=\"command\",command={command},timeout={HOOK_SECONDS}}}");
        settings.extend(EVENTS.map(|event| format!("hooks.{event}=[{{hooks=[{handler}]}}]")));
    }
    let mut command = Command::new("codex");
    command.arg("--no-daemon").args(settings.iter().flat_map(|setting| ["-c", setting]));
    command
}

pub fn checks(setup: &Setup) -> Vec<Check> {
    let [entry, hooks] = parts(setup);
    let is_disabled = file::read(&entry.path).ok().flatten().is_some_and(|text| config::is_disabled(&text));
    let disabled = is_disabled.then(|| {
        let problem = format!("it is switched off in {}", entry.path.display());
        Check::of(
            "codex MCP server",
            Err(Code::Forbidden.error(problem, "Take `enabled = false` out of moot's entry.")),
        )
    });
    let trusted = hooks.is_installed().then(|| Check::of("codex hook review", review(setup)).mild());
    disabled.into_iter().chain(trusted).collect()
}

/// Only Codex can tell whether the person has trusted the hooks as they are now.
fn review(setup: &Setup) -> Result<String> {
    let listed = AppServer::connect(&folder(&setup.user_home))
        .and_then(|mut daemon| daemon.call("hooks/list", json!({ "cwds": [setup.user_home] })));
    let Ok(listed) = listed else { return Ok("not checked, as Codex's daemon is not running".into()) };
    let command = setup.shell_command(HOOK);
    let runs =
        |hook: &&Value| hook["command"] == *command && hook["enabled"] == true && hook["trustStatus"] == "trusted";
    match listed["data"][0]["hooks"].as_array().into_iter().flatten().filter(runs).count() {
        running if running >= EVENTS.len() => Ok("trusted".into()),
        running => Err(Code::Forbidden.error(
            format!("Codex runs {running} of moot's {} hooks", EVENTS.len()),
            "Type /hooks in Codex, and trust them.",
        )),
    }
}
