//! A connection to Codex's daemon: JSON-RPC in WebSocket frames, on a Unix socket.
//!
//! It never resumes a thread, which would subscribe to it and keep it loaded.

use std::collections::VecDeque;
use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use agentmoot_host::{Home, socket};
use serde_json::{Value, json};
use tungstenite::{Message, WebSocket};

/// Tool results wait behind a doorbell, so this is well under their own patience.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct AppServer {
    socket: WebSocket<UnixStream>,
    last: u64,
    /// Changes of status that came while an answer was awaited.
    changes: VecDeque<Value>,
}

impl AppServer {
    pub fn connect(folder: &Path) -> io::Result<Self> {
        Self::greet(dial(folder)?)
    }

    /// The daemon that started this process, or `None` if something else did.
    pub fn parent() -> io::Result<Option<Self>> {
        let stream = Home::of_user().ok().and_then(|home| dial(&super::folder(&home)).ok());
        let is_parent = |stream: &UnixStream| socket::peer(stream) == Some(std::os::unix::process::parent_id());
        stream.filter(is_parent).map(Self::greet).transpose()
    }

    fn greet(stream: UnixStream) -> io::Result<Self> {
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        let (socket, _) = tungstenite::client("ws://localhost/", stream).map_err(io::Error::other)?;
        let mut server = Self { socket, last: 0, changes: VecDeque::new() };
        let client = json!({ "name": "moot", "version": env!("CARGO_PKG_VERSION") });
        server.call("initialize", json!({ "clientInfo": client, "capabilities": { "experimentalApi": true } }))?;
        server.write(&json!({ "method": "initialized" }))?;
        Ok(server)
    }

    /// Sends a request without waiting for its answer.
    pub fn ask(&mut self, method: &str, params: Value) -> io::Result<()> {
        self.last += 1;
        self.write(&json!({ "id": self.last, "method": method, "params": params }))
    }

    pub fn call(&mut self, method: &str, params: Value) -> io::Result<Value> {
        self.ask(method, params)?;
        loop {
            let mut message = self.read()?;
            if message["id"] == self.last && message["method"].is_null() {
                return match message["error"]["message"].as_str() {
                    Some(error) => Err(io::Error::other(error)),
                    None => Ok(message["result"].take()),
                };
            }
        }
    }

    pub fn thread(&mut self, id: &str) -> io::Result<Value> {
        Ok(self.call("thread/read", json!({ "threadId": id }))?["thread"].take())
    }

    /// Waits for the next status of a thread. Every connection is told these unasked.
    pub fn next_status(&mut self, thread: &str) -> io::Result<Value> {
        self.socket.get_ref().set_read_timeout(None)?;
        loop {
            match self.changes.pop_front() {
                Some(mut change) if change["threadId"] == thread => return Ok(change["status"].take()),
                Some(_) => {}
                None => drop(self.read()?),
            }
        }
    }

    fn write(&mut self, message: &Value) -> io::Result<()> {
        self.socket.send(Message::text(message.to_string())).map_err(io::Error::other)
    }

    fn read(&mut self) -> io::Result<Value> {
        let frame = self.socket.read().map_err(io::Error::other)?;
        let mut message: Value = serde_json::from_slice(&frame.into_data()).unwrap_or_default();
        if message["method"] == "thread/status/changed" {
            self.changes.push_back(message["params"].take());
        }
        Ok(message)
    }
}

fn dial(folder: &Path) -> io::Result<UnixStream> {
    socket::connect(&folder.join("app-server-control/app-server-control.sock"))
}
