//! Hooks and everyday operations through the CLI, MCP and the client crate, on a fresh store and on one
//! of ten million posts by turns, and the machine's floor.

use std::fs::File;
use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use agentmoot_client::{Client, Dial};
use agentmoot_host::Home;
use agentmoot_protocol::catalogue::Input;
use agentmoot_protocol::ops::mail::{Inbox, Send};
use agentmoot_protocol::render::Reader;
use agentmoot_protocol::wire::{Response, Role};
use agentmoot_protocol::{Id, Timestamp};
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Agent, Claude, Machine, signal};
use crate::{WINDOW, by_turns, heading, median, row, seconds, text};

const AGENTS: usize = 30;
/// Posts to a channel that all agents but one have joined, and that none reads.
const BACKLOG: usize = 10_000_000;
const RUNS: usize = 101;

pub fn run() {
    let machines = [Machine::bulk(), Machine::bulk()];
    let [fresh, large] = &machines;
    let mut file = File::create(fresh.folder("floor").join("file")).unwrap();
    alone("floor: append and fsync", RUNS, || file.write_all(&[0; 256]).and_then(|()| file.sync_all()).unwrap());
    alone("floor: start a process", RUNS, || assert!(fresh.command("/bin/true").status().unwrap().success()));

    let mut stages = machines.each_ref().map(Stage::set);
    let (rate, slowest) = fill(large, BACKLOG);
    println!("client crate: {rate:.0} posts a second; the slowest {WINDOW} took {} ms", slowest.as_millis());
    heading("milliseconds", ["fresh", "ten million"]);
    let mut compare = |what: &str, action: &dyn Fn(&mut Stage)| {
        row(what, by_turns(RUNS, |side| seconds(|| action(&mut stages[side])) * 1e3));
    };
    let hook = json!({ "hook_event_name": "PostToolUse", "session_id": "one" }).to_string();
    compare("hook", &|stage| moot(stage.machine, "hook claude", &hook));
    for line in ["send #build hello", "inbox", "peers", "history build", "trace ID", "ping api", "stats", "statusline"]
    {
        compare(&format!("moot {line}"), &|stage| moot(stage.machine, &line.replace("ID", &stage.id), ""));
    }
    for (tool, arguments) in [
        ("send", json!({ "to": "crowd", "text": "hello" })),
        ("inbox", json!({})),
        ("peers", json!({})),
        ("find", json!({ "query": "who read my message" })),
        ("call", json!({ "op": "history", "args": { "channel": "build" } })),
    ] {
        let name = arguments["op"].as_str().unwrap_or(tool);
        compare(&format!("MCP {name}"), &|stage| drop(stage.api.agent.tool(tool, arguments.clone())));
    }
    compare("client crate: send", &|stage| drop(stage.client.call(&post(0)).unwrap()));
    compare("client crate: inbox", &|stage| drop(stage.client.call(&Inbox::default()).unwrap()));
    alone("MCP inbox, a full page of the backlog", RUNS, || drop(stages[1].crowd[1].tool("inbox", json!({}))));

    signal(fresh.daemon().unwrap(), Signal::STOP);
    alone("hook, daemon frozen", 11, || moot(fresh, "hook claude", &hook));
    signal(fresh.daemon().unwrap(), Signal::CONT);
    machines.iter().for_each(|machine| moot(machine, "daemon stop", ""));
    alone("hook, daemon down", RUNS, || moot(fresh, "hook claude", &hook));
    drop(stages);
    let restart = |machine| ["info", "daemon stop"].iter().for_each(|line| moot(machine, line, ""));
    row("start the daemon and stop it", by_turns(21, |side| seconds(|| restart(&machines[side])) * 1e3));
}

struct Stage<'a> {
    machine: &'a Machine,
    api: Claude<'a>,
    crowd: Vec<Agent<'a>>,
    client: Client,
    /// The store's first message.
    id: String,
}

impl<'a> Stage<'a> {
    fn set(machine: &'a Machine) -> Self {
        let api = machine.agent("api").claude("one");
        let mut crowd: Vec<_> = (1..AGENTS).map(|_| machine.agent("crowd").start()).collect();
        machine.moot("channel create build").text();
        crowd.iter_mut().for_each(|agent| drop(agent.tool("join", json!({ "channel": "#build" }))));
        let id = machine.moot("send api hello --priority low").id();
        Self { machine, api, crowd, client: Client::new(dial(machine)), id }
    }
}

pub fn dial(machine: &Machine) -> Dial {
    let project = agentmoot_host::current_project();
    let role = Role::Command { name: None, project, reader: Reader::Program, inside: None };
    Dial { home: Home::at(&machine.moot_home), role, starter: None }
}

pub fn post(number: usize) -> Send {
    Send::new("#build".parse().unwrap(), text(number))
}

/// Returns the posts a second, and the longest wait for a window of them.
pub fn fill(machine: &Machine, count: usize) -> (f64, Duration) {
    let (sender, mut receiver) = agentmoot_client::link(dial(machine));
    let (began, mut slowest) = (Instant::now(), Duration::ZERO);
    for first in (0..count).step_by(WINDOW) {
        let (window, sent) = (first..count.min(first + WINDOW), Instant::now());
        for number in window.clone() {
            sender.call(&Input::of(&post(number)).unwrap(), Id::fresh(Timestamp::now()));
        }
        sender.flush();
        let answers = std::iter::from_fn(|| receiver.next(None).unwrap());
        for answer in answers.filter(|answer| !matches!(answer, Response::Welcome(_))).take(window.len()) {
            assert!(matches!(answer, Response::Done { .. }), "{answer:?}");
        }
        slowest = slowest.max(sent.elapsed());
    }
    (count as f64 / began.elapsed().as_secs_f64(), slowest)
}

/// Runs moot as the harness does, but with no polling between its end and the clock.
fn moot(machine: &Machine, line: &str, input: &str) {
    let mut command = machine.command(&machine.program);
    let mut child = command.args(line.split(' ')).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    assert!(child.wait_with_output().unwrap().status.success(), "{line}");
}

fn alone(what: &str, runs: usize, mut action: impl FnMut()) {
    println!("{what:44}{:14.2}", median((0..runs).map(|_| seconds(&mut action) * 1e3)));
}
