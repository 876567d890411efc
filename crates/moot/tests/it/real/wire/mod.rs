//! The vendors' model APIs, one file each: read a [`Request`], ask, write the [`Answer`].

mod anthropic;
mod chat;
mod gemini;
mod responses;

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use super::model::{Answer, Request};

/// The fields in which one API or another nests prose.
const PROSE: [&str; 7] = ["text", "content", "parts", "functionResponse", "response", "output", "error"];

pub struct Reply {
    pub status: u16,
    pub mime: &'static str,
    pub body: String,
}

pub fn reply(path: &str, body: Value, ask: impl FnOnce(Request) -> Answer) -> Reply {
    match path.rsplit(['/', ':']).next().unwrap_or_default() {
        "messages" => anthropic::reply(body, ask),
        "responses" => responses::reply(body, ask),
        "completions" => chat::reply(body, ask),
        "generateContent" => gemini::reply(body, false, ask),
        "streamGenerateContent" => gemini::reply(body, true, ask),
        "count_tokens" | "countTokens" => Reply::json(200, &json!({ "input_tokens": 1, "totalTokens": 1 })),
        _ => Reply::json(404, &json!({})),
    }
}

impl Reply {
    fn json(status: u16, body: &Value) -> Reply {
        Reply { status, mime: "application/json", body: body.to_string() }
    }

    fn error(status: u16) -> Reply {
        let error = json!({ "type": "api_error", "code": status, "message": "scripted failure" });
        Reply::json(status, &json!({ "type": "error", "error": error }))
    }

    /// Server-sent events, each named after its `type` if it has one.
    fn events(events: &[Value]) -> Reply {
        let frame = |event: &Value| match event["type"].as_str() {
            Some(name) => format!("event: {name}\ndata: {event}\n\n"),
            None => format!("data: {event}\n\n"),
        };
        Reply { status: 200, mime: "text/event-stream", body: events.iter().map(frame).collect() }
    }
}

/// The prose in messages or content blocks, a line for each, free of JSON's escapes.
fn text(values: &[Value]) -> String {
    let prose = |value: &Value| match value {
        Value::String(line) => format!("{line}\n"),
        Value::Array(blocks) => text(blocks),
        Value::Object(_) => text(&PROSE.map(|key| value[key].clone())),
        _ => String::new(),
    };
    values.iter().map(prose).collect()
}

fn name(tool: &Value) -> Option<String> {
    tool["name"].as_str().map(str::to_owned)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Clients merge or drop what shares an id.
fn unique(prefix: &str) -> String {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    format!("{prefix}_{}", NEXT.fetch_add(1, Ordering::Relaxed))
}
