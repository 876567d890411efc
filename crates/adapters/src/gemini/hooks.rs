//! Gemini CLI's hook events.
//!
//! No mail rides on them. At a prompt, their context becomes part of the person's message. After a
//! tool, it may go to a subagent, which the input does not show. And its angle brackets are escaped,
//! which would make a defused tag look like a real one.

use agentmoot_protocol::Obstacle;
use agentmoot_protocol::hook::{Hook, Reply, doorbell_number};
use serde::Deserialize;

use crate::{Event, hook_json};

/// The events that moot installs a hook for. `BeforeTool` is left out: no hook follows an
/// interrupted tool, so the agent would count as working until its next prompt.
pub const EVENTS: [&str; 5] = ["SessionStart", "BeforeAgent", "Notification", "AfterTool", "AfterAgent"];

const NOT_FOR_SUBAGENTS: &str = " If you are a subagent, leave that to the main agent.";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    hook_event_name: String,
    session_id: Option<String>,
    source: String,
    prompt: String,
    notification_type: String,
}

pub fn event(input: &[u8]) -> Option<Event> {
    let input: Input = serde_json::from_slice(input).ok()?;
    let hook = match input.hook_event_name.as_str() {
        "SessionStart" => Hook::Started(hook_json::start(&input.source)),
        "BeforeAgent" => {
            Hook::Prompt { bell: doorbell_number(&input.prompt), named: Vec::new(), carries: false, automatic: false }
        }
        "Notification" if input.notification_type == "ToolPermission" => Hook::Blocked(Obstacle::Dialog),
        "AfterTool" => Hook::ToolEnded { carries: false },
        "AfterAgent" => Hook::TurnEnded,
        _ => return None,
    };
    let caveat = if matches!(hook, Hook::ToolEnded { .. }) { NOT_FOR_SUBAGENTS } else { "" };
    let answer = move |reply| match reply {
        Reply::Context(text) => Some(hook_json::context(&input.hook_event_name, &(text + caveat))),
        Reply::StaleBell | Reply::Nothing => None,
    };
    Some(Event { origin: super::origin(input.session_id), hook, answer: Box::new(answer) })
}
