//! Mail from one agent's MCP server to another's push, on one machine and through a hub. It fails if a
//! message is lost, repeated or out of order.

use serde_json::json;

use crate::harness::{Agent, Hub, Machine, catch_up_all};
use crate::{WINDOW, by_turns, heading, median, row, seconds, text};

const CROWD: usize = 30;
const ROUNDS: usize = 5;

pub fn run() {
    let (alone, hub) = (Machine::bulk(), Hub::with("--guard-preset bulk"));
    let alice = hub.found("alice");
    let bob = alice.invite("bob", "");
    for machine in [&alice, &bob] {
        machine.moot("config set guard.preset bulk").text();
        machine.moot("perm set converse").text();
    }
    let mut stages = [Stage::set(&alone, &alone), Stage::set(&alice, &bob)];
    let mut compare = |what, measure: fn(&mut Stage) -> f64| {
        row(what, by_turns(ROUNDS, |side| measure(&mut stages[side])));
    };
    heading("through MCP", ["one machine", "two and a hub"]);
    compare("channel latency, ms", |stage| stage.latency("#pair"));
    compare("direct latency, ms", |stage| stage.latency("reader0"));
    compare("channel messages a second", |stage| stage.stream("#pair", 1, 40));
    compare("deliveries a second, 30 readers", |stage| stage.stream("#crowd", CROWD, 8));
    compare("direct messages a second, 30 senders", |stage| stage.converge());
}

struct Stage<'a> {
    sender: Agent<'a>,
    readers: Vec<Agent<'a>>,
}

impl<'a> Stage<'a> {
    fn set(near: &'a Machine, far: &'a Machine) -> Self {
        let start = |machine: &'a Machine, name: &str| {
            machine.agent("home").with(&format!("--as {name} --wake channel")).start()
        };
        let mut sender = start(near, "sender");
        let mut readers: Vec<_> = (0..CROWD).map(|number| start(far, &format!("reader{number}"))).collect();
        for (channel, count) in [("#pair", 1), ("#crowd", CROWD)] {
            near.moot("channel create").arg(channel).text();
            far.catch_up();
            for agent in readers[..count].iter_mut().chain([&mut sender]) {
                agent.tool("join", json!({ "channel": channel }));
            }
        }
        catch_up_all(&[near, far]);
        Self { sender, readers }
    }

    fn latency(&mut self, to: &str) -> f64 {
        median((0..201).map(|number| {
            let mut call = 0;
            let time = seconds(|| {
                call = send(&mut self.sender, to, number);
                assert_eq!(self.readers[0].pushed(), [text(number)]);
            });
            self.sender.result(call).unwrap();
            time * 1e3
        }))
    }

    fn stream(&mut self, to: &str, readers: usize, windows: usize) -> f64 {
        let count = windows * WINDOW;
        let time = seconds(|| {
            let mut calls = std::collections::VecDeque::new();
            for number in 0..count {
                calls.push_back(send(&mut self.sender, to, number));
                if calls.len() == WINDOW {
                    self.sender.result(calls.pop_front().unwrap()).unwrap();
                }
            }
            calls.into_iter().for_each(|call| drop(self.sender.result(call).unwrap()));
            let all: Vec<_> = (0..count).map(text).collect();
            self.readers[..readers].iter_mut().for_each(|reader| assert_eq!(receive(reader, count), all));
        });
        (count * readers) as f64 / time
    }

    /// The crowd writes to one agent, each waiting for its answer before it sends again.
    fn converge(&mut self) -> f64 {
        const EACH: usize = 100;
        let time = seconds(|| {
            let mut calls: Vec<_> = self.readers.iter_mut().map(|agent| send(agent, "sender", 0)).collect();
            for number in 1..=EACH {
                for (agent, call) in self.readers.iter_mut().zip(&mut calls) {
                    agent.result(*call).unwrap();
                    if number < EACH {
                        *call = send(agent, "sender", number);
                    }
                }
            }
            assert_eq!(receive(&mut self.sender, EACH * CROWD).len(), EACH * CROWD);
        });
        (EACH * CROWD) as f64 / time
    }
}

fn send(agent: &mut Agent, to: &str, number: usize) -> u64 {
    agent.begin("send", json!({ "to": to, "text": text(number), "priority": "next" }))
}

fn receive(agent: &mut Agent, count: usize) -> Vec<String> {
    let mut texts = Vec::new();
    while texts.len() < count {
        texts.extend(agent.pushed());
    }
    texts
}
