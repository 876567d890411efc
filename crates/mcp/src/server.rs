//! The conversation with the client: the handshake, the tool list and tool calls.

use std::borrow::Cow;
use std::time::Duration;

use agentmoot_host::{Home, Process, Program};
use agentmoot_protocol::ops::daemon::WakeChoice;
use agentmoot_protocol::{Name, Result, limits};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::agents::Agents;
use crate::guide;
use crate::line::Line;
use crate::permission::{self, Relays};
use crate::rpc::{self, Incoming, Lines, Output, RequestId};
use crate::tools::{Action, Tools};

/// Newest first. Claude Code takes channel pushes only from a server that stops at these.
const REVISIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
/// How long the handshake waits to learn the agent's name. It goes on without one.
const GREETING: Duration = Duration::from_secs(2);

pub struct Options {
    pub home: Home,
    pub program: Program,
    pub name: Option<Name>,
    pub wake: WakeChoice,
    pub toolsets: Vec<String>,
}

/// Serves until the client closes its input. If the client dies first, the process exits.
pub fn serve(options: Options) -> Result<()> {
    let tools = Tools::new(&options.toolsets)?;
    let mut server = Server { tools, options, agents: None, relays: Relays::default(), output: Output::default() };
    if let Some(client) = Process::parent() {
        std::thread::spawn(move || {
            client.await_exit();
            std::process::exit(0)
        });
    }
    let mut lines = Lines::new();
    while let Some(line) = lines.read() {
        server.receive(line);
        if !lines.has_more() {
            server.lines().for_each(Line::flush);
            server.output.flush();
        }
    }
    server.lines().for_each(Line::finish);
    Ok(())
}

struct Server {
    options: Options,
    tools: Tools,
    agents: Option<Agents>,
    relays: Relays,
    output: Output,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Initialize {
    protocol_version: String,
    client_info: ClientInfo,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClientInfo {
    name: String,
}

#[derive(Deserialize)]
struct ToolCall<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
    #[serde(default, rename = "_meta")]
    meta: serde_json::Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cancelled {
    request_id: RequestId,
}

impl Server {
    fn receive(&mut self, line: &[u8]) {
        let Incoming { id, method, params } = match serde_json::from_slice(line) {
            Ok(incoming) if line.trim_ascii_start().starts_with(b"{") => incoming,
            _ if line.trim_ascii().is_empty() => return,
            _ if line.len() == limits::JSON_INPUT => {
                return self.output.error(
                    None,
                    rpc::INVALID_REQUEST,
                    "the line is over the limit of 8 MiB. Send less at a time.".into(),
                );
            }
            Err(cause) if !cause.is_data() => {
                return self.output.error(
                    None,
                    rpc::PARSE_ERROR,
                    format!("the line is not JSON in UTF-8 ({cause}). Send one JSON-RPC message a line."),
                );
            }
            _ => {
                return self.output.error(
                    None,
                    rpc::INVALID_REQUEST,
                    "that is not a JSON-RPC request. Send one object a line, with a method.".into(),
                );
            }
        };
        let params = params.map_or("{}", RawValue::get);
        match (method.as_deref(), id) {
            (Some("tools/call"), Some(id)) => self.call(id, params),
            (Some("initialize"), Some(id)) => self.initialize(&id, serde_json::from_str(params).unwrap_or_default()),
            (Some("tools/list"), Some(id)) => self.output.result(&id, json!({ "tools": self.tools.list() })),
            (Some("ping"), Some(id)) => self.output.result(&id, json!({})),
            // This also answers `server/discover`, after which a client falls back to `initialize`.
            (Some(other), Some(id)) => self.output.error(
                Some(&id),
                rpc::METHOD_NOT_FOUND,
                format!("moot has no method {other:?}. It offers tools only."),
            ),
            (None, id) => self.output.error(
                id.as_deref(),
                rpc::INVALID_REQUEST,
                "the request has no method. Send one object a line, with a method.".into(),
            ),
            (Some("notifications/initialized"), None) => self.listen(),
            (Some("notifications/cancelled"), None) => {
                if let Ok(Cancelled { request_id }) = serde_json::from_str(params) {
                    self.lines().for_each(|line| line.cancel(&request_id));
                }
            }
            (Some(permission::REQUEST), None) if self.options.wake == WakeChoice::Channel => {
                if let Some(session) = self.agents("").session() {
                    self.relays.start(&self.options.home, session, params);
                }
            }
            (Some(_), None) => {}
        }
    }

    /// A client that calls a tool before `initialize` is served as one that moot does not know.
    fn agents(&mut self, client: &str) -> &mut Agents {
        self.agents.get_or_insert_with(|| Agents::new(&self.options, client))
    }

    fn lines(&self) -> impl Iterator<Item = &Line> {
        self.agents.iter().flat_map(Agents::lines)
    }

    fn initialize(&mut self, id: &RawValue, hello: Initialize) {
        let agents = self.agents(&hello.client_info.name);
        let (greeting, wake) = (agents.greeting(GREETING), agents.wake);
        let mut capabilities = json!({ "tools": {} });
        if let Some(experimental) = agents.capabilities() {
            capabilities["experimental"] = experimental;
        }
        if self.options.wake == WakeChoice::Channel {
            capabilities["experimental"]["claude/channel"] = json!({});
            capabilities["experimental"][permission::CAPABILITY] = json!({});
        }
        let revision = REVISIONS.into_iter().find(|known| *known == hello.protocol_version).unwrap_or(REVISIONS[0]);
        let result = json!({
            "protocolVersion": revision,
            "capabilities": capabilities,
            "serverInfo": { "name": "moot", "version": self.options.program.build.version },
            "instructions": guide::instructions(greeting, wake),
        });
        self.output.result(id, result);
    }

    fn listen(&mut self) {
        // No push may overtake the answer to `initialize`.
        self.output.flush();
        self.agents("").listen();
    }

    fn call(&mut self, id: RequestId, params: &str) {
        let call: ToolCall = match serde_json::from_str(params) {
            Ok(call) => call,
            Err(cause) => {
                return self.output.error(
                    Some(&id),
                    rpc::INVALID_PARAMS,
                    format!("{cause}. Give the tool's name and its arguments."),
                );
            }
        };
        if call.name == agentmoot_adapters::IDENTIFY {
            let noted = self.agents("").line_for(&call.meta).map(|_| String::new());
            return self.output.tool_result(&id, noted);
        }
        match self.tools.action(&call.name, call.arguments.map_or("{}", RawValue::get)) {
            Some(Ok(Action::Call(entry, input))) => match self.agents("").line_for(&call.meta) {
                Ok(line) => line.call(id, entry, input),
                Err(error) => self.output.tool_result(&id, Err(error)),
            },
            Some(Ok(Action::Say(text))) => self.output.tool_result(&id, Ok(text)),
            Some(Err(error)) => self.output.tool_result(&id, Err(error)),
            None => self.output.error(
                Some(&id),
                rpc::INVALID_PARAMS,
                format!("no tool named {:?}. Use find, and then call.", call.name),
            ),
        }
    }
}
