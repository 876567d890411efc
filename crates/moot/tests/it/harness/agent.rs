//! A scripted MCP client in front of a real `moot mcp`.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::Command;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};

use agentmoot_host::Process;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::host::Host;
use super::wait::PATIENCE;
use super::{Machine, signal};

/// An agent that has not started yet.
#[must_use]
pub struct Launch<'a> {
    pub(super) machine: &'a Machine,
    command: Command,
    client: String,
    pub(super) host: Host,
}

impl<'a> Launch<'a> {
    pub(super) fn new(machine: &'a Machine, project: &str) -> Self {
        let mut command = machine.command(&machine.program);
        command.arg("mcp").current_dir(machine.folder(project));
        Self { machine, command, client: "scripted".into(), host: Host::start(machine) }
    }

    /// More words for `moot mcp`, such as `--as api --wake channel`.
    pub fn with(mut self, words: &str) -> Self {
        self.command.args(words.split_whitespace());
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// The name in `clientInfo`.
    pub fn client(self, name: &str) -> Self {
        Self { client: name.into(), ..self }
    }

    /// Starts the server, and says nothing to it.
    pub fn spawn(self) -> Agent<'a> {
        let Self { machine, command, client, host } = self;
        let server = Server::start(&host, &command);
        Agent { machine, command, client, server, host, requests: 0, instructions: String::new() }
    }

    /// Starts the server and shakes hands. When this returns, the daemon knows how to wake the agent.
    #[track_caller]
    pub fn start(self) -> Agent<'a> {
        let mut agent = self.spawn();
        agent.shake_hands();
        agent
    }
}

/// Dropping it kills its server and its client.
pub struct Agent<'a> {
    pub machine: &'a Machine,
    command: Command,
    client: String,
    pub server: Server,
    pub host: Host,
    requests: u64,
    /// From the last handshake.
    pub instructions: String,
}

pub struct Server {
    pub process: Process,
    input: File,
    output: Receiver<Value>,
    /// What arrived while something else was awaited.
    unclaimed: VecDeque<Value>,
}

impl Server {
    fn start(host: &Host, command: &Command) -> Self {
        let ((process, input, lines), (sender, output)) = (host.serve(command), mpsc::channel());
        std::thread::spawn(move || {
            // A line that is not JSON reaches the test as a string.
            let parse = |line: String| serde_json::from_str(&line).unwrap_or(Value::String(line));
            BufReader::new(lines).lines().map_while(Result::ok).try_for_each(|line| sender.send(parse(line)))
        });
        Self { process, input, output, unclaimed: VecDeque::new() }
    }

    /// Writes a line. A server that has died ignores it.
    pub fn write(&mut self, line: impl AsRef<[u8]>) {
        let _ = self.input.write_all(&[line.as_ref(), b"\n"].concat());
    }

    /// Takes the first message that is `wanted`, or `None` once the server has ended without one.
    #[track_caller]
    pub fn take(&mut self, wanted: impl Fn(&Value) -> bool) -> Option<Value> {
        if let Some(index) = self.unclaimed.iter().position(&wanted) {
            return self.unclaimed.remove(index);
        }
        loop {
            match self.output.recv_timeout(PATIENCE) {
                Ok(message) if wanted(&message) => return Some(message),
                Ok(message) => self.unclaimed.push_back(message),
                Err(RecvTimeoutError::Disconnected) => return None,
                Err(RecvTimeoutError::Timeout) => panic!("the server said only {:#?}", self.unclaimed),
            }
        }
    }

    /// Takes all that came before the last awaited message and was not asked for.
    pub fn unclaimed(&mut self) -> Vec<Value> {
        self.unclaimed.drain(..).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        signal(self.process, Signal::KILL);
    }
}

impl Agent<'_> {
    /// Sends a request without waiting, and returns its id.
    pub fn ask(&mut self, method: &str, params: Value) -> u64 {
        self.requests += 1;
        self.server
            .write(json!({ "jsonrpc": "2.0", "id": self.requests, "method": method, "params": params }).to_string());
        self.requests
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.server.write(json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string());
    }

    /// The whole response to a request.
    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.ask(method, params);
        self.server.take(|message| message["id"] == id).expect("the server lives")
    }

    /// The first half of the handshake, and its result.
    #[track_caller]
    pub fn initialize(&mut self) -> Value {
        let hello =
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": self.client } });
        let result = self.request("initialize", hello)["result"].take();
        self.instructions = result["instructions"].as_str().expect("instructions").into();
        result
    }

    #[track_caller]
    fn shake_hands(&mut self) {
        self.initialize();
        self.notify("notifications/initialized", json!({}));
        // Twice: a server whose daemon was slow to greet it says how to wake it only after the first.
        (0..2).for_each(|_| drop(self.try_tool("call", json!({ "op": "whoami" }))));
    }

    /// Kills the server, and starts another under the same client.
    #[track_caller]
    pub fn restart(&mut self) {
        signal(self.server.process, Signal::KILL);
        self.server = Server::start(&self.host, &self.command);
        self.shake_hands();
    }

    /// Calls a tool without waiting, and returns the request's id.
    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.ask("tools/call", json!({ "name": tool, "arguments": arguments }))
    }

    /// The text of a tool's result, or of its error.
    #[track_caller]
    pub fn result(&mut self, id: u64) -> Result<String, String> {
        let response = self.server.take(|message| message["id"] == id).ok_or("the server has ended")?;
        let text = response["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{response}")).into();
        if response["result"]["isError"] == true { Err(text) } else { Ok(text) }
    }

    #[track_caller]
    pub fn try_tool(&mut self, tool: &str, arguments: Value) -> Result<String, String> {
        let id = self.begin(tool, arguments);
        self.result(id)
    }

    #[track_caller]
    pub fn tool(&mut self, tool: &str, arguments: Value) -> String {
        self.try_tool(tool, arguments).unwrap()
    }

    /// Any operation, through the `call` tool.
    #[track_caller]
    pub fn call(&mut self, op: &str, arguments: Value) -> Result<String, String> {
        self.try_tool("call", json!({ "op": op, "args": arguments }))
    }

    /// Its own name, as `whoami` has it.
    #[track_caller]
    pub fn name(&mut self) -> String {
        let me = self.call("whoami", json!({})).unwrap();
        me.split(' ').next().unwrap().rsplit('/').next().unwrap().into()
    }

    /// The texts of the mail that `inbox` hands over now.
    #[track_caller]
    pub fn inbox(&mut self) -> Vec<String> {
        super::bodies(&self.tool("inbox", json!({})))
    }

    /// The parameters of the next channel push.
    #[track_caller]
    pub fn push(&mut self) -> Value {
        let push = self.server.take(|message| message["method"] == "notifications/claude/channel");
        push.expect("the server lives")["params"].take()
    }

    /// The texts of the mail in the next channel push.
    #[track_caller]
    pub fn pushed(&mut self) -> Vec<String> {
        super::bodies(self.push()["content"].as_str().unwrap())
    }
}
