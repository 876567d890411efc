//! The parts of a hook's input and output that several clients have in common.

use agentmoot_protocol::Mode;
use agentmoot_protocol::hook::{Facts, Start};
use serde::Deserialize;
use serde_json::{Value, json};

/// The model and the permission mode that a hook's input names. The clients that name them do so alike.
pub fn facts(input: &[u8]) -> Facts {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Named {
        model: Value,
        permission_mode: Value,
        /// Set for a subagent, whose mode is not the agent's.
        agent_id: Value,
    }
    let named: Named = serde_json::from_slice(input).unwrap_or_default();
    let mode = match named.permission_mode.as_str().filter(|_| named.agent_id.is_null()) {
        Some("plan") => Some(Mode::ReadOnly),
        Some("default" | "auto" | "acceptEdits" | "dontAsk") => Some(Mode::Checked),
        Some("bypassPermissions") => Some(Mode::Unchecked),
        _ => None,
    };
    Facts { model: named.model.as_str().map(Into::into), mode }
}

/// Reads the `source` of a `SessionStart`.
pub fn start(source: &str) -> Start {
    match source {
        "resume" => Start::Resumed,
        "clear" => Start::Cleared,
        "compact" => Start::Compacted,
        _ => Start::Fresh,
    }
}

/// The output that adds `text` to the model's context.
pub fn context(event: &str, text: &str) -> String {
    json!({ "hookSpecificOutput": { "hookEventName": event, "additionalContext": text } }).to_string()
}
