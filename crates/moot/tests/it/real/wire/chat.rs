//! OpenAI's Chat Completions API, streamed.

use serde_json::{Value, json};

use super::{Answer, Reply, Request, list, name, text, unique};

pub fn reply(body: Value, ask: impl FnOnce(Request) -> Answer) -> Reply {
    let fresh = list(&body["messages"]).rsplit(|turn| turn["role"] == "assistant").next();
    let fresh = text(fresh.unwrap_or_default());
    let tools = list(&body["tools"]).iter().filter_map(|tool| name(&tool["function"])).collect();
    let (id, model) = (unique("chat"), body["model"].clone());

    let (delta, finish_reason) = match ask(Request { fresh, tools, body }) {
        Answer::Text(text) => (json!({ "role": "assistant", "content": text }), "stop"),
        Answer::Tool { name, input } => {
            let function = json!({ "name": name, "arguments": input.to_string() });
            let call = json!({ "index": 0, "id": unique("call"), "type": "function", "function": function });
            (json!({ "role": "assistant", "tool_calls": [call] }), "tool_calls")
        }
        Answer::Error(status) => return Reply::error(status),
    };
    let chunk = |choice: Value| json!({ "id": id, "object": "chat.completion.chunk", "created": 1, "model": model, "choices": [choice] });
    let mut reply = Reply::events(&[
        chunk(json!({ "index": 0, "delta": delta })),
        chunk(json!({ "index": 0, "delta": {}, "finish_reason": finish_reason })),
    ]);
    reply.body += "data: [DONE]\n\n";
    reply
}
