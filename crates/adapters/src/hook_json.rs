//! The parts of a hook's input and output that several clients have in common.

use agentmoot_protocol::hook::Start;
use serde_json::json;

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
