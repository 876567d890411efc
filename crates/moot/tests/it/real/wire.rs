//! The vendors' model APIs, one function each: read a [`Request`], ask, write the [`Answer`].

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use super::model::{Answer, Request};

pub struct Reply {
    pub status: u16,
    pub mime: &'static str,
    pub body: String,
}

pub fn reply(path: &str, body: Value, ask: impl FnOnce(Request) -> Answer) -> Reply {
    match path {
        "/v1/messages" => anthropic_messages(body, ask),
        "/v1/messages/count_tokens" => Reply::json(200, &json!({ "input_tokens": 1 })),
        _ => Reply::json(404, &json!({})),
    }
}

fn anthropic_messages(body: Value, ask: impl FnOnce(Request) -> Answer) -> Reply {
    let turns = list(&body["messages"]);
    let fresh = turns.rsplit(|turn| turn["role"] == "assistant").next();
    let tools = list(&body["tools"]).iter();
    let streamed = body["stream"] == true;
    let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
    let mut message = json!({
        "type": "message", "id": unique("msg"), "role": "assistant",
        "model": body["model"], "content": [], "usage": usage,
    });
    let request = Request {
        fresh: text(fresh.unwrap_or_default()),
        tools: tools.filter_map(|tool| Some(tool["name"].as_str()?.to_owned())).collect(),
        body,
    };

    let (stop_reason, mut block, field, empty, delta) = match ask(request) {
        Answer::Text(text) => (
            "end_turn",
            json!({ "type": "text", "text": text }),
            "text",
            json!(""),
            json!({ "type": "text_delta", "text": text }),
        ),
        Answer::Tool { name, input } => (
            "tool_use",
            json!({ "type": "tool_use", "id": unique("toolu"), "name": name, "input": input }),
            "input",
            json!({}),
            json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
        ),
        Answer::Error(status) => {
            let error = json!({ "type": "api_error", "message": "scripted failure" });
            return Reply::json(status, &json!({ "type": "error", "error": error }));
        }
    };
    if !streamed {
        message["content"] = json!([block]);
        message["stop_reason"] = json!(stop_reason);
        return Reply::json(200, &message);
    }
    block[field] = empty;
    Reply::events(&[
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ])
}

impl Reply {
    fn json(status: u16, body: &Value) -> Reply {
        Reply { status, mime: "application/json", body: body.to_string() }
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
        Value::Object(_) => text(&[value["text"].clone(), value["content"].clone()]),
        _ => String::new(),
    };
    values.iter().map(prose).collect()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Clients merge or drop what shares an id.
fn unique(prefix: &str) -> String {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    format!("{prefix}_{}", NEXT.fetch_add(1, Ordering::Relaxed))
}
