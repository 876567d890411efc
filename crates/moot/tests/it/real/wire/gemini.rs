//! Google's Gemini API.

use serde_json::{Value, json};

use super::{Answer, Reply, Request, list, name, text};

pub fn reply(body: Value, streamed: bool, ask: impl FnOnce(Request) -> Answer) -> Reply {
    let fresh = list(&body["contents"]).rsplit(|turn| turn["role"] == "model").next();
    let fresh = text(fresh.unwrap_or_default());
    let declared = list(&body["tools"]).iter().flat_map(|group| list(&group["functionDeclarations"]));
    let tools = declared.filter_map(name).collect();

    let part = match ask(Request { fresh, tools, body }) {
        Answer::Text(text) => json!({ "text": text }),
        Answer::Tool { name, input } => json!({ "functionCall": { "name": name, "args": input } }),
        Answer::Error(status) => return Reply::error(status),
    };
    let response = json!({
        "candidates": [{ "content": { "role": "model", "parts": [part] }, "finishReason": "STOP", "index": 0 }],
        "usageMetadata": { "promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2 },
    });
    if streamed { Reply::events(&[response]) } else { Reply::json(200, &response) }
}
