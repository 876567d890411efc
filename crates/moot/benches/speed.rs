//! Times hooks and everyday operations through the CLI and MCP, beside the machine's floor, first on
//! a fresh store and then on a large one. `cargo bench` runs it.

#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/it/harness/mod.rs"]
mod harness;

use std::fs::File;
use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};

use self::harness::{Agent, Machine, signal};

const AGENTS: usize = 30;
/// Posts to a channel that every agent has joined, and that none reads.
const BACKLOG: usize = 1_000_000;
const RUNS: usize = 101;

fn main() {
    let machine = Machine::bulk();
    let (bench, mut api, mut web) = (Bench(&machine), machine.agent("api").claude("one"), machine.agent("web").start());
    let mut crowd: Vec<_> = (2..AGENTS).map(|_| machine.agent("crowd").start()).collect();
    machine.moot("channel create build").text();
    for agent in crowd.iter_mut().chain([&mut web]) {
        agent.tool("join", json!({ "channel": "#build" }));
    }
    let hook = json!({ "hook_event_name": "PostToolUse", "session_id": "one" }).to_string();

    println!("{:44}{:>10}{:>10}", "milliseconds", "median", "worst");
    let mut file = File::create(machine.folder("floor").join("file")).unwrap();
    report("floor: append and fsync", RUNS, || file.write_all(&[0; 256]).and_then(|()| file.sync_all()).unwrap());
    report("floor: start a process", RUNS, || assert!(machine.command("/bin/true").status().unwrap().success()));

    for size in ["fresh", "large"] {
        if size == "large" {
            fill(&mut web);
        }
        let id = machine.moot("send api hello --priority low").id();
        report(&format!("{size}: hook"), RUNS, || bench.run("hook claude", &hook));
        let lines =
            ["send #build hello", "inbox", "peers", "history build", "trace ID", "ping api", "stats", "statusline"];
        for line in lines {
            report(&format!("{size}: moot {line}"), RUNS, || bench.run(&line.replace("ID", &id), ""));
        }
        let calls = [
            ("send", json!({ "to": "web", "text": "hello" })),
            ("inbox", json!({})),
            ("peers", json!({})),
            ("find", json!({ "query": "who read my message" })),
            ("call", json!({ "op": "history", "args": { "channel": "build" } })),
        ];
        for (tool, arguments) in calls {
            let name = arguments["op"].as_str().unwrap_or(tool);
            report(&format!("{size}: MCP {name}"), RUNS, || drop(api.agent.tool(tool, arguments.clone())));
        }
    }
    report("large: MCP inbox, a full page", RUNS, || drop(crowd[0].tool("inbox", json!({}))));

    signal(machine.daemon().unwrap(), Signal::STOP);
    report("hook, daemon frozen", 11, || bench.run("hook claude", &hook));
    signal(machine.daemon().unwrap(), Signal::CONT);
    machine.moot("daemon stop").text();
    report("hook, daemon down", RUNS, || bench.run("hook claude", &hook));
    drop((api, web, crowd));
    report("large: start the daemon and stop it", 11, || {
        ["info", "daemon stop"].iter().for_each(|line| bench.run(line, ""))
    });
}

struct Bench<'a>(&'a Machine);

impl Bench<'_> {
    /// Runs moot as the harness does, but with no polling between its end and the clock.
    fn run(&self, line: &str, input: &str) {
        let mut command = self.0.command(&self.0.program);
        let mut child = command.args(line.split(' ')).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        assert!(child.wait_with_output().unwrap().status.success(), "{line}");
    }
}

fn fill(sender: &mut Agent) {
    const WINDOW: usize = 250;
    let post: Value = json!({ "to": "#build", "text": "x".repeat(256) });
    for _ in 0..BACKLOG / WINDOW {
        let calls: Vec<_> = (0..WINDOW).map(|_| sender.begin("send", post.clone())).collect();
        calls.into_iter().for_each(|call| drop(sender.result(call).unwrap()));
    }
}

fn report(what: &str, runs: usize, mut action: impl FnMut()) {
    let once = |_| {
        let began = Instant::now();
        action();
        began.elapsed()
    };
    let mut times: Vec<_> = (0..runs).map(once).collect();
    times.sort();
    let millis = |time: Duration| time.as_secs_f64() * 1e3;
    println!("{what:44}{:10.2}{:10.2}", millis(times[runs / 2]), millis(times[runs - 1]));
}
