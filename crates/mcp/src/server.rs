//! The conversation with the client: the handshake, the tool list and tool calls.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use agentmoot_client::Dial;
use agentmoot_host::{Home, Process, Program};
use agentmoot_protocol::ops::daemon::WakeChoice;
use agentmoot_protocol::wire::{Role, Wake};
use agentmoot_protocol::{Name, Result, limits};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::guide;
use crate::line::Line;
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
    let mut server = Server { tools: Tools::new(&options.toolsets)?, options, line: None, output: Output::default() };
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
            server.line.iter().for_each(|line| line.flush());
            server.output.flush();
        }
    }
    server.line.iter().for_each(|line| line.finish());
    Ok(())
}

struct Server {
    options: Options,
    tools: Tools,
    line: Option<Arc<Line>>,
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
                if let (Ok(Cancelled { request_id }), Some(line)) = (serde_json::from_str(params), &self.line) {
                    line.cancel(&request_id);
                }
            }
            (Some(_), None) => {}
        }
    }

    /// The line to the daemon. The first to need it names the client.
    fn line(&mut self, client: &str) -> &Line {
        let Options { home, program, name, .. } = &self.options;
        self.line.get_or_insert_with(|| {
            let known = agentmoot_adapters::ALL
                .into_iter()
                .find_map(|adapter| Some((adapter.name(), adapter.session(client)?)));
            let (client, session) = known.map_or((client, None), |(name, session)| (name, Some(session)));
            let origin = session.as_ref().map(|session| session.origin());
            let role = Role::Server {
                name: name.clone(),
                project: agentmoot_host::current_project(),
                client: client.into(),
                origin,
            };
            Line::open(Dial { home: home.clone(), role, starter: Some(program.clone()) }, session)
        })
    }

    fn initialize(&mut self, id: &RawValue, hello: Initialize) {
        let greeting = self.line(&hello.client_info.name).greeting(GREETING);
        let mut capabilities = json!({ "tools": {} });
        if self.options.wake == WakeChoice::Channel {
            capabilities["experimental"]["claude/channel"] = json!({});
        }
        let can_be_woken = matches!(self.wake(), Wake::Doorbell | Wake::Channel | Wake::Hooks);
        let result = json!({
            "protocolVersion": REVISIONS.into_iter().find(|known| *known == hello.protocol_version).unwrap_or(REVISIONS[0]),
            "capabilities": capabilities,
            "serverInfo": { "name": "moot", "version": self.options.program.build.version },
            "instructions": guide::instructions(&greeting, can_be_woken),
        });
        self.output.result(id, result);
    }

    fn wake(&mut self) -> Wake {
        match self.options.wake {
            WakeChoice::Auto => self.line("").natural_wake(),
            WakeChoice::Channel => Wake::Channel,
            WakeChoice::Off => Wake::Off,
        }
    }

    fn listen(&mut self) {
        // No push may overtake the answer to `initialize`.
        self.output.flush();
        let wake = self.wake();
        self.line("").listen(wake);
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
        match self.tools.action(&call.name, call.arguments.map_or("{}", RawValue::get)) {
            Some(Ok(Action::Call(entry, input))) => self.line("").call(id, entry, input),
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
