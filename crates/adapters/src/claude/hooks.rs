//! Claude Code's hook events, and what a hook may answer.

use agentmoot_protocol::hook::{Hook, Reply, doorbell_number};
use agentmoot_protocol::{Obstacle, quote};
use serde::Deserialize;
use serde_json::json;

use super::session::{self, WRAPPER};
use crate::{Event, Permission, hook_json, permission};

/// The events that moot installs a hook for.
pub const EVENTS: [&str; 9] = [
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "Notification",
    "Stop",
    "StopFailure",
];

/// What Claude Code puts before a waiting hook's output, in place of its words on a failed hook.
pub const REWAKE_PREFIX: &str = "From moot:";

/// Tools whose dialogs ask for more than a yes.
const QUESTIONS: [&str; 2] = ["AskUserQuestion", "ExitPlanMode"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    hook_event_name: String,
    session_id: Option<String>,
    /// Set in the hooks of a subagent, whose context is not the agent's.
    agent_id: Option<String>,
    source: String,
    prompt: String,
    notification_type: String,
    tool_name: String,
    error: serde_json::Value,
}

pub fn event(input: &[u8]) -> Option<Event> {
    let input: Input = serde_json::from_slice(input).ok()?;
    let prompt = input.prompt.trim();
    let on_socket =
        doorbell_number(prompt.strip_prefix(WRAPPER.0).and_then(|rest| rest.strip_suffix(WRAPPER.1)).unwrap_or(prompt));
    let by_rewake = || {
        doorbell_number(
            prompt
                .strip_prefix("<task-notification>")?
                .split_once(REWAKE_PREFIX)?
                .1
                .strip_suffix("</system-reminder>")?,
        )
    };
    // Mail on a hook would be a way round the person's refusal of outside messages.
    let carries = || session::current_bar().is_none();
    let hook = match (input.hook_event_name.as_str(), input.notification_type.as_str()) {
        ("PermissionRequest", _) | ("Notification", "permission_prompt") => Hook::Blocked(Obstacle::Dialog),
        _ if input.agent_id.is_some() => return None,
        ("SessionStart", _) => Hook::Started(hook_json::start(&input.source)),
        ("UserPromptSubmit", _) => {
            let automatic = ["<task-notification>", "<channel "].iter().any(|tag| prompt.starts_with(tag));
            Hook::Prompt {
                bell: on_socket.or_else(by_rewake),
                named: quote::framed_ids(prompt),
                carries: carries(),
                automatic,
            }
        }
        ("PreToolUse", _) => Hook::ToolStarted,
        ("PostToolUse" | "PostToolUseFailure", _) => Hook::ToolEnded { carries: carries() },
        ("Notification", "idle_prompt") => Hook::StillIdle,
        ("StopFailure", _) if input.error == "rate_limit" => Hook::Blocked(Obstacle::UsageLimit),
        ("StopFailure", _) if input.error == "authentication_failed" => Hook::Blocked(Obstacle::Login),
        ("Stop" | "StopFailure", _) => Hook::TurnEnded,
        _ => return None,
    };
    let name = input.hook_event_name;
    let answer = move |reply| match reply {
        Reply::Context(text) => Some(hook_json::context(&name, &text)),
        // A blocked prompt fires no Stop, so after a rewake it would leave no hook waiting.
        Reply::StaleBell if on_socket.is_some() => {
            let quiet = json!({ "hookEventName": name, "suppressOriginalPrompt": true });
            Some(
                json!({
                    "decision": "block",
                    "reason": "moot: that mail has been read already.",
                    "hookSpecificOutput": quiet,
                })
                .to_string(),
            )
        }
        Reply::StaleBell | Reply::Nothing => None,
    };
    Some(Event { origin: super::origin(input.session_id), hook, answer: Box::new(answer) })
}

pub fn permission(bytes: &[u8]) -> Option<Permission> {
    let input: Input = serde_json::from_slice(bytes).ok()?;
    // A subagent's dialog opens only after its hooks have ended, and a headless run waits for them too.
    let has_dialog = input.agent_id.is_none() && !super::is_headless();
    if input.hook_event_name != "PermissionRequest" || !has_dialog || QUESTIONS.contains(&input.tool_name.as_str()) {
        return None;
    }
    let answer = |ruling| {
        let decision = match permission::denial(ruling) {
            Some(message) => json!({ "behavior": "deny", "message": message }),
            None => json!({ "behavior": "allow" }),
        };
        json!({ "hookSpecificOutput": { "hookEventName": "PermissionRequest", "decision": decision } })
    };
    let (origin, prompt) = (super::origin(input.session_id), permission::prompt(bytes)?);
    Some(Permission { origin, prompt, shows_dialog: session::shows_dialog, answer })
}
