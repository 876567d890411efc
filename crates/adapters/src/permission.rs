//! Permission prompts, in the JSON that Claude Code's hook and moot's own plugin both give.

use agentmoot_protocol::Id;
use agentmoot_protocol::ops::approvals::Verdict;
use agentmoot_protocol::prompt::{Prompt, Ruling, Via};
use agentmoot_protocol::wire::Origin;
use serde::Deserialize;
use serde_json::Value;

/// A prompt whose dialog stays open while its hook waits.
pub struct Permission {
    pub origin: Origin,
    pub prompt: Prompt,
    /// As [`crate::Session::shows_dialog`], for the client with this process id.
    pub shows_dialog: fn(u32) -> Option<bool>,
    /// Puts the person's answer in the client's words.
    pub answer: fn(Ruling) -> Value,
}

#[derive(Deserialize)]
struct ToolCall {
    tool_name: String,
    tool_input: Value,
    cwd: Option<String>,
    /// What the permission would cover, where the client says so apart from the input.
    #[serde(default)]
    covers: Vec<String>,
}

impl ToolCall {
    fn id(mut self) -> Id {
        self.tool_input.sort_all_objects();
        Id::derived(&format!("{} {}", self.tool_name, self.tool_input))
    }
}

/// Stands for the tool call that a hook's input is about, alike before and after the call.
pub fn tool_call(input: &[u8]) -> Option<Id> {
    serde_json::from_slice(input).ok().map(ToolCall::id)
}

pub fn prompt(input: &[u8]) -> Option<Prompt> {
    let call: ToolCall = serde_json::from_slice(input).ok()?;
    let mut lines = fields(&call.tool_input);
    lines.extend(call.covers.iter().map(|covered| format!("(for {covered:?})")));
    lines.extend(call.cwd.iter().map(|folder| format!("(in {})", folder.escape_debug())));
    let tool = call.tool_name.clone();
    Some(Prompt::new(&tool, &lines.join("\n"), Via::Hook { call: call.id() }))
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

/// What the model is told of a denial. `None` is an approval.
pub fn denial(Ruling { verdict, reason }: Ruling) -> Option<String> {
    let reason = reason.map_or(".".into(), |reason| format!(": {reason}"));
    (verdict == Verdict::Denied).then(|| format!("Your person denied this{reason}"))
}
