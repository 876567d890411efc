//! Claude Code's permission prompts, as its `PermissionRequest` hook tells of them.

use agentmoot_protocol::ops::approvals::Verdict;
use agentmoot_protocol::prompt::{Prompt, Ruling, Via};
use serde::Deserialize;
use serde_json::{Value, json};

use super::session::shows_dialog;
use crate::Permission;

/// Their dialogs ask for more than a yes, and stay open after a hook's.
const QUESTIONS: [&str; 2] = ["AskUserQuestion", "ExitPlanMode"];

#[derive(Deserialize)]
struct Input {
    hook_event_name: String,
    session_id: Option<String>,
    agent_id: Option<String>,
    cwd: Option<String>,
    tool_name: String,
    tool_input: Value,
}

pub fn permission(bytes: &[u8]) -> Option<Permission> {
    let input: Input = serde_json::from_slice(bytes).ok()?;
    // A subagent's dialog opens only after its hooks have ended, and a headless run waits for them too.
    let has_dialog = input.agent_id.is_none() && !super::is_headless();
    if input.hook_event_name != "PermissionRequest" || !has_dialog || QUESTIONS.contains(&input.tool_name.as_str()) {
        return None;
    }
    let folder = input.cwd.map(|folder| format!("(in {})", folder.escape_debug()));
    let text = fields(&input.tool_input).into_iter().chain(folder).collect::<Vec<_>>().join("\n");
    let prompt = Prompt::new(&input.tool_name, &text, Via::Hook { call: crate::tool_call(bytes)? });
    Some(Permission { origin: super::origin(input.session_id), prompt, shows_dialog, answer })
}

/// A field a line. The further lines of a text are indented, so that none passes for another field.
fn fields(input: &Value) -> Vec<String> {
    let Some(fields) = input.as_object() else { return vec![input.to_string()] };
    let line = |(name, value): (&String, &Value)| match value.as_str() {
        Some(text) => format!("{}: {}", name.escape_debug(), text.replace('\n', "\n    ")),
        None => format!("{}: {value}", name.escape_debug()),
    };
    fields.iter().map(line).collect()
}

fn answer(Ruling { verdict, reason }: Ruling) -> String {
    let decision = match (verdict, reason) {
        (Verdict::Approved, _) => json!({ "behavior": "allow" }),
        (Verdict::Denied, None) => json!({ "behavior": "deny", "message": "Your person denied this." }),
        (Verdict::Denied, Some(reason)) => {
            json!({ "behavior": "deny", "message": format!("Your person denied this: {reason}") })
        }
    };
    json!({ "hookSpecificOutput": { "hookEventName": "PermissionRequest", "decision": decision } }).to_string()
}
