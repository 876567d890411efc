//! OpenAI's Responses API.
//!
//! A tool in a namespace goes by `namespace.name`, both in [`Request::tools`] and in an answer.
//! A call whose input is a string is a custom tool call, such as a script.

use serde_json::{Value, json};

use super::{Answer, Reply, Request, list, name, text, unique};

pub fn reply(body: Value, ask: impl FnOnce(Request) -> Answer) -> Reply {
    let items = list(&body["input"]);
    let spoken = |item: &Value| {
        item["role"] == "assistant" || item["type"] == "function_call" || item["type"] == "custom_tool_call"
    };
    let inline = items.iter().filter(|item| item["type"] == "additional_tools");
    let tools = inline.chain([&body]).flat_map(|holder| list(&holder["tools"])).flat_map(names).collect();
    let fresh = text(items.rsplit(spoken).next().unwrap_or_default());

    let item = match ask(Request { fresh, tools, body }) {
        Answer::Text(text) => json!({
            "type": "message", "role": "assistant", "id": unique("msg"),
            "content": [{ "type": "output_text", "text": text }],
        }),
        Answer::Tool { name, input } => call(&name, &input),
        Answer::Error(429) => return Reply::json(429, &json!({ "error": { "type": "usage_limit_reached" } })),
        Answer::Error(status) => return Reply::error(status),
    };
    let id = unique("resp");
    let usage = json!({ "input_tokens": 1, "output_tokens": 1, "total_tokens": 2 });
    Reply::events(&[
        json!({ "type": "response.created", "response": { "id": id } }),
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "id": id, "usage": usage } }),
    ])
}

fn names(tool: &Value) -> Vec<String> {
    let Some(outer) = name(tool) else { return Vec::new() };
    match tool["tools"].as_array() {
        Some(members) => members.iter().filter_map(name).map(|inner| format!("{outer}.{inner}")).collect(),
        None => vec![outer],
    }
}

fn call(name: &str, input: &Value) -> Value {
    let mut item = match input {
        Value::String(script) => json!({ "type": "custom_tool_call", "input": script }),
        _ => json!({ "type": "function_call", "arguments": input.to_string() }),
    };
    item["call_id"] = json!(unique("call"));
    item["name"] = json!(name);
    if let Some((namespace, name)) = name.split_once('.') {
        item["namespace"] = json!(namespace);
        item["name"] = json!(name);
    }
    item
}
