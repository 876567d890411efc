//! `demo`: two scripted agents talk through real MCP servers and a daemon in a scratch folder.

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use agentmoot_client::{Client, Dial};
use agentmoot_host::{Home, Program};
use agentmoot_protocol::ops::history::Tail;
use agentmoot_protocol::ops::mail::Trace;
use agentmoot_protocol::ops::setup::{Demo, Exchange};
use agentmoot_protocol::ops::status::Ping;
use agentmoot_protocol::render::Reader;
use agentmoot_protocol::wire::Role;
use agentmoot_protocol::{Error, Result, limits};
use serde_json::{Value, json};

use super::Context;

pub fn demo(_: &Context, _: Demo) -> Result<Exchange> {
    let failed = |cause| Error::io("run the demo", cause);
    let (moot, scratch) = (Program::current()?.path, tempfile::tempdir().map_err(failed)?);
    let start = |arguments: &[&str]| Scripted::start(&moot, scratch.path(), arguments).map_err(failed);

    let mut daemon = start(&["daemon", "run", "--json"])?;
    daemon.until(|_| true).map_err(failed)?;
    // The person connects first: once this process hosts agents, it counts as one.
    let role = Role::Command {
        name: None,
        project: agentmoot_host::project_of(scratch.path()),
        reader: Reader::Program,
        inside: None,
    };
    let mut person = Client::new(Dial { home: Home::at(scratch.path()), role, starter: None });
    person.welcome(limits::PATIENCE)?;

    let mut web = start(&["mcp", "--as", "web"])?;
    let mut api = start(&["mcp", "--as", "api", "--wake", "channel"])?;
    let question = ask(&mut web, &mut api).map_err(failed)?;
    // A model would think first. A script could answer before the push has been confirmed.
    person.call(&Ping { agent: "api".parse()? })?;
    answer(&mut web, &mut api, &question).map_err(failed)?;
    Ok(Exchange {
        messages: person.call(&Tail { channel: None, after: None })?.messages,
        trace: person.call(&Trace { id: question })?,
    })
}

/// Returns the id of the question.
fn ask(web: &mut Scripted, api: &mut Scripted) -> io::Result<String> {
    web.shake_hands()?;
    api.shake_hands()?;
    web.send(json!({ "to": "api", "text": "Which port do you use?", "wait": 10 }))?;
    let push = api.until(|line| line["method"] == "notifications/claude/channel")?;
    Ok(push["params"]["meta"]["msg_id"].as_str().unwrap_or_default().into())
}

fn answer(web: &mut Scripted, api: &mut Scripted, question: &str) -> io::Result<()> {
    api.send(json!({ "to": "web", "text": "8080, and /health is the readiness check.", "reply_to": question }))?;
    let result = web.until(|line| line["id"] == "send")?.to_string();
    if result.contains("8080") { Ok(()) } else { Err(io::Error::other(format!("web got {result}"))) }
}

/// A moot process that is driven by lines of JSON, and ends when this is dropped.
struct Scripted {
    process: Child,
    output: io::Lines<BufReader<ChildStdout>>,
}

impl Scripted {
    fn start(moot: &Path, home: &Path, arguments: &[&str]) -> io::Result<Self> {
        let mut command = Command::new(moot);
        command.args(arguments).env_clear().env("MOOT_HOME", home).current_dir(home);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(process.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?).lines();
        Ok(Self { process, output })
    }

    fn say(&mut self, mut message: Value) -> io::Result<()> {
        message["jsonrpc"] = "2.0".into();
        self.process.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(format!("{message}\n").as_bytes())
    }

    fn until(&mut self, wanted: impl Fn(&Value) -> bool) -> io::Result<Value> {
        loop {
            let line: Value = serde_json::from_str(&self.output.next().ok_or(io::ErrorKind::UnexpectedEof)??)?;
            if line.get("error").is_some() || line["result"]["isError"] == true {
                return Err(io::Error::other(line.to_string()));
            }
            if wanted(&line) {
                return Ok(line);
            }
        }
    }

    fn shake_hands(&mut self) -> io::Result<()> {
        let hello = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": { "name": "demo", "version": "1" },
        });
        self.say(json!({ "id": "hello", "method": "initialize", "params": hello }))?;
        self.until(|line| line["id"] == "hello")?;
        self.say(json!({ "method": "notifications/initialized" }))
    }

    fn send(&mut self, arguments: Value) -> io::Result<()> {
        self.say(json!({ "id": "send", "method": "tools/call", "params": { "name": "send", "arguments": arguments } }))
    }
}

impl Drop for Scripted {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
