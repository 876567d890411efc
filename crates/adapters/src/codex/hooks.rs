//! Codex's hook events, and what a hook may answer.

use agentmoot_protocol::Obstacle;
use agentmoot_protocol::hook::{Hook, Reply, Start, doorbell_number};
use serde::Deserialize;
use serde_json::json;

use crate::{Event, hook_json};

/// The events that moot installs a hook for.
pub const EVENTS: [&str; 7] =
    ["SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse", "Stop", "Interrupt"];

#[derive(Deserialize)]
struct Input {
    hook_event_name: String,
    session_id: String,
    /// Set in the hooks of a subagent, whose context is not the agent's.
    agent_id: Option<String>,
    prompt: Option<String>,
}

pub fn event(input: &[u8]) -> Option<Event> {
    let input: Input = serde_json::from_slice(input).ok()?;
    let hook = match input.hook_event_name.as_str() {
        _ if input.agent_id.is_some() => return None,
        "SessionStart" => Hook::Started(Start::Late),
        "UserPromptSubmit" => Hook::Prompt {
            bell: input.prompt.as_deref().and_then(doorbell_number),
            named: Vec::new(),
            carries: true,
            automatic: false,
        },
        "PreToolUse" => Hook::ToolStarted,
        "PermissionRequest" => Hook::Blocked(Obstacle::Dialog),
        "PostToolUse" => Hook::ToolEnded { carries: true },
        "Stop" | "Interrupt" => Hook::TurnEnded,
        _ => return None,
    };
    let name = input.hook_event_name;
    let answer = move |reply| match reply {
        // It arrives apart from the person's words, and whole up to 10,000 bytes.
        Reply::Context(text) => Some(hook_json::context(&name, &text)),
        Reply::StaleBell => {
            Some(json!({ "decision": "block", "reason": "moot: that mail has been read already." }).to_string())
        }
        Reply::Nothing => None,
    };
    Some(Event { origin: super::origin(input.session_id), hook, answer: Box::new(answer) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subagents_hook_says_nothing_of_its_root() {
        let mut input = json!({ "hook_event_name": "PostToolUse", "session_id": "root" });
        assert_eq!(event(input.to_string().as_bytes()).unwrap().hook, Hook::ToolEnded { carries: true });
        input["agent_id"] = json!("child");
        assert!(event(input.to_string().as_bytes()).is_none());
    }
}
