//! JSON-RPC 2.0, one message a line.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read, StdinLock, Write};

use agentmoot_protocol::limits;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;
pub const METHOD_NOT_FOUND: i32 = -32601;
pub const INVALID_PARAMS: i32 = -32602;

/// A request's id, exactly as the client wrote it.
pub type RequestId = Box<RawValue>;

#[derive(Deserialize)]
pub struct Incoming<'a> {
    pub id: Option<RequestId>,
    /// Missing in a response.
    #[serde(borrow)]
    pub method: Option<Cow<'a, str>>,
    #[serde(borrow)]
    pub params: Option<&'a RawValue>,
}

/// The client's lines.
pub struct Lines {
    input: BufReader<StdinLock<'static>>,
    line: Vec<u8>,
}

impl Lines {
    pub fn new() -> Self {
        Self { input: BufReader::with_capacity(64 * 1024, io::stdin().lock()), line: Vec::new() }
    }

    /// The next line, or `None` at the end. One past the limit is cut short, and so fails to parse.
    pub fn read(&mut self) -> Option<&[u8]> {
        self.line.clear();
        self.line.shrink_to(64 * 1024);
        let read = (&mut self.input).take(limits::JSON_INPUT as u64).read_until(b'\n', &mut self.line).ok()?;
        if read == limits::JSON_INPUT && !self.line.ends_with(b"\n") {
            self.input.skip_until(b'\n').ok()?;
        }
        (read > 0).then_some(&self.line)
    }

    /// Whether the next line can be had without waiting.
    pub fn has_more(&self) -> bool {
        self.input.buffer().contains(&b'\n')
    }
}

/// Lines for the client, written together.
#[derive(Default)]
pub struct Output(Vec<u8>);

#[derive(Serialize)]
struct Envelope<T> {
    jsonrpc: &'static str,
    #[serde(flatten)]
    body: T,
}

impl Output {
    fn add(&mut self, body: impl Serialize) {
        serde_json::to_writer(&mut self.0, &Envelope { jsonrpc: "2.0", body }).expect("a message is a struct");
        self.0.push(b'\n');
    }

    pub fn result(&mut self, id: &RawValue, result: impl Serialize) {
        #[derive(Serialize)]
        struct Success<'a, T> {
            id: &'a RawValue,
            result: T,
        }
        self.add(Success { id, result });
    }

    /// The result of a tool call. A failure is a result too, so that the model reads it.
    pub fn tool_result(&mut self, id: &RawValue, outcome: agentmoot_protocol::Result<String>) {
        #[derive(Serialize)]
        #[serde(tag = "type", rename = "text")]
        struct Text<'a> {
            text: &'a str,
        }
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct ToolResult<'a> {
            content: [Text<'a>; 1],
            is_error: bool,
        }
        let is_error = outcome.is_err();
        let text = outcome.unwrap_or_else(|error| error.to_string());
        self.result(id, ToolResult { content: [Text { text: text.trim_end() }], is_error });
    }

    pub fn error(&mut self, id: Option<&RawValue>, code: i32, message: String) {
        #[derive(Serialize)]
        struct Failure<'a> {
            id: Option<&'a RawValue>,
            error: serde_json::Value,
        }
        self.add(Failure { id, error: serde_json::json!({ "code": code, "message": message }) });
    }

    pub fn notification(&mut self, method: &str, params: impl Serialize) {
        #[derive(Serialize)]
        struct Notification<'a, T> {
            method: &'a str,
            params: T,
        }
        self.add(Notification { method, params });
    }

    /// Writes what was added. A client that has stopped reading has gone, and its server goes too.
    pub fn flush(&mut self) {
        if !self.0.is_empty() && io::stdout().lock().write_all(&self.0).is_err() {
            std::process::exit(0);
        }
        self.0.clear();
        self.0.shrink_to(64 * 1024);
    }
}
