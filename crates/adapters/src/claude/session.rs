//! The two ways to ring Claude Code.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentmoot_host::{Home, file, socket};
use agentmoot_protocol::wire::{Origin, Ringing, Wake};
use agentmoot_protocol::{Activity, Obstacle};
use serde_json::json;

use crate::{Session, json_file, variable};

pub const SOCKET: &str = "CLAUDE_CODE_MESSAGING_SOCKET";
/// Around a doorbell, these make Claude Code show one line instead of a paragraph.
pub const WRAPPER: (&str, &str) = ("<cross-session-message from-name=\"moot\">", "</cross-session-message>");

/// The session's inbox socket. A session that bypasses permissions takes messages only from its own
/// children, which is why the MCP server writes to it, and not the daemon.
pub struct Inbox;

impl Session for Inbox {
    fn origin(&self) -> Option<Origin> {
        Some(Origin {
            process: Some(std::os::unix::process::parent_id()),
            conversation: variable("CLAUDE_CODE_SESSION_ID"),
        })
    }

    fn wake(&self) -> Wake {
        if variable(SOCKET).is_some() { Wake::Doorbell } else { Wake::Waiter }
    }

    fn ring(&self, doorbell: &str) -> Ringing {
        unless_barred(|| {
            let auth = json!({ "type": "auth", "token": variable("CLAUDE_CODE_MESSAGING_TOKEN").unwrap_or_default() });
            let message = json!({
                "type": "user",
                "message": { "role": "user", "content": format!("{}\n{doorbell}\n{}", WRAPPER.0, WRAPPER.1) },
            });
            let mut inbox = socket::connect(Path::new(&variable(SOCKET).unwrap_or_default()))?;
            inbox.set_write_timeout(Some(Duration::from_secs(1)))?;
            inbox.write_all(format!("{auth}\n{message}\n").as_bytes())
        })
    }

    /// No hook fires when the person interrupts a turn or answers a dialog, but this file shows it.
    fn watch(&self, report: &dyn Fn(Activity)) {
        let Some(path) = session_file(std::os::unix::process::parent_id()) else { return };
        let _ = file::watch(&path, || match setting(&path, "status").as_deref() {
            Some("idle") => report(Activity::Idle),
            Some("busy") => report(Activity::Working),
            Some("waiting") => report(Activity::Blocked(Obstacle::Dialog)),
            _ => {}
        });
    }

    fn shows_dialog(&self) -> Option<bool> {
        shows_dialog(std::os::unix::process::parent_id())
    }
}

fn session_file(client: u32) -> Option<PathBuf> {
    Some(super::folder(&Home::of_user().ok()?).join(format!("sessions/{client}.json")))
}

pub fn shows_dialog(client: u32) -> Option<bool> {
    setting(&session_file(client)?, "status").map(|status| status == "waiting")
}

/// An `asyncRewake` hook: what it prints before it exits with 2 starts a turn.
pub struct Rewake;

impl Session for Rewake {
    fn origin(&self) -> Option<Origin> {
        Some(super::origin(variable("CLAUDE_CODE_SESSION_ID")))
    }

    fn wake(&self) -> Wake {
        Wake::Doorbell
    }

    fn ring(&self, doorbell: &str) -> Ringing {
        unless_barred(|| io::stderr().write_all(doorbell.as_bytes()))
    }
}

fn unless_barred(ring: impl FnOnce() -> io::Result<()>) -> Ringing {
    match current_bar() {
        Some(bar) => Ringing::Barred(bar),
        None => ring().map_or_else(|cause| Ringing::Failed(cause.to_string()), |()| Ringing::Rang),
    }
}

pub fn current_bar() -> Option<String> {
    bar(&Home::of_user().ok()?)
}

/// The setting by which the person has told Claude Code to take no messages from outside, if any.
/// The socket is there either way, so only the files tell.
pub fn bar(user_home: &Path) -> Option<String> {
    let project = PathBuf::from(variable("CLAUDE_PROJECT_DIR").unwrap_or(".".into())).join(".claude");
    let files = [
        "/etc/claude-code/managed-settings.json".into(),
        super::folder(user_home).join("settings.json"),
        project.join("settings.json"),
        project.join("settings.local.json"),
    ];
    files.iter().find_map(|path| {
        let choice = setting(path, "crossSessionInbound").filter(|choice| choice != "accept")?;
        Some(format!(
            "crossSessionInbound is {:?} in {}",
            agentmoot_protocol::quote::start(&choice, 16),
            path.display()
        ))
    })
}

fn setting(path: &Path, key: &str) -> Option<String> {
    json_file::read(path)[key].as_str().map(Into::into)
}
