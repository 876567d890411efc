//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::{Answer, Reply, Request, list, name, text, unique};

pub fn reply(body: Value, ask: impl FnOnce(Request) -> Answer) -> Reply {
    let turns = list(&body["messages"]);
    let fresh = turns.rsplit(|turn| turn["role"] == "assistant").next();
    let streamed = body["stream"] == true;
    let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
    let mut message = json!({
        "type": "message", "id": unique("msg"), "role": "assistant",
        "model": body["model"], "content": [], "usage": usage,
    });
    let request = Request {
        fresh: text(fresh.unwrap_or_default()),
        tools: list(&body["tools"]).iter().filter_map(name).collect(),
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
        Answer::Error(status) => return Reply::error(status),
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
