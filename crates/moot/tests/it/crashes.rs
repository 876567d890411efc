//! `kill -9` under traffic. No accepted message is lost, order is kept, and no process gets one twice.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Agent, Machine, bodies, signal};

const KILLS: usize = 20;
/// Sends in one round, which do not wait for each other.
const BURST: usize = 40;

#[derive(Clone, Copy, PartialEq)]
enum Victim {
    Daemon,
    Sender,
    Receiver,
}

#[test]
fn pushed_mail_survives_the_daemon() {
    check(Victim::Daemon, "channel");
}

#[test]
fn pushed_mail_survives_the_senders_server() {
    check(Victim::Sender, "channel");
}

#[test]
fn pushed_mail_survives_the_receivers_server() {
    check(Victim::Receiver, "channel");
}

#[test]
fn fetched_mail_survives_the_daemon() {
    check(Victim::Daemon, "off");
}

#[test]
fn fetched_mail_survives_the_senders_server() {
    check(Victim::Sender, "off");
}

#[test]
fn fetched_mail_survives_the_receivers_server() {
    check(Victim::Receiver, "off");
}

#[test]
fn mail_that_was_answered_or_taken_back_just_before_a_crash_is_not_unread_again() {
    let machine = Machine::new();
    let mut api = machine.agent("api").start();
    let (question, daemon) = (machine.moot("--as web send api question").id(), machine.daemon().unwrap());
    let sent = api.tool("send", json!({ "to": "web", "text": "mistake" }));
    let mistake = sent.split_whitespace().nth(1).unwrap();
    api.tool("send", json!({ "to": "web", "text": "answer", "reply_to": question, "supersedes": mistake }));
    signal(daemon, Signal::KILL);
    assert_eq!(machine.moot("stats").json()["unread"], 1);
    assert!(api.inbox().is_empty());
}

fn check(victim: Victim, wake: &str) {
    let machine = Machine::bulk();
    let mut sender = machine.agent("web").with("--as web").start();
    let agent = machine.agent("api").with("--as api --wake").with(wake).start();
    let mut receiver = Receiver { agent, fetches: wake == "off", processes: vec![Vec::new()] };
    let mut accepted = Vec::new();

    for round in 0..KILLS {
        let process = match victim {
            Victim::Daemon => machine.daemon().unwrap(),
            Victim::Sender => sender.server.process,
            Victim::Receiver => receiver.agent.server.process,
        };
        let mut calls = Vec::new();
        for (index, number) in (round * BURST..).take(BURST).enumerate() {
            calls.push((number, sender.begin("send", json!({ "to": "api", "text": number.to_string() }))));
            receiver.fetch();
            // The kill falls early in one round and late in another, with half of the calls so far answered.
            if index == 1 + round * BURST / KILLS {
                for (number, call) in calls.drain(..calls.len() / 2) {
                    sender.result(call).unwrap();
                    accepted.push(number);
                }
                // Every other kill falls between mail being written out and being confirmed.
                if round % 2 == 1 {
                    receiver.read_through(accepted[accepted.len() - 1]);
                }
                signal(process, Signal::KILL);
            }
        }
        for (number, call) in calls {
            match sender.result(call) {
                Ok(_) => accepted.push(number),
                Err(error) => assert!(victim == Victim::Sender, "{number} was refused: {error}"),
            }
        }
        match victim {
            Victim::Daemon => {}
            Victim::Sender => sender.restart(),
            Victim::Receiver => receiver.restart(),
        }
    }
    let last = KILLS * BURST;
    sender.tool("send", json!({ "to": "api", "text": last.to_string() }));
    receiver.read_through(last);

    let mut newest = None;
    for numbers in &receiver.processes {
        assert!(numbers.is_sorted_by(|a, b| a < b), "repeated or out of order: {numbers:?}");
        // A new process may be given again what its predecessor had no time to confirm.
        for number in numbers.iter().filter(|number| Some(**number) > newest) {
            accepted.retain(|accepted| accepted != number);
        }
        newest = newest.max(numbers.last().copied());
    }
    assert!(accepted.is_empty(), "lost or late: {accepted:?}");
    machine.moot("doctor").text();
}

struct Receiver<'a> {
    agent: Agent<'a>,
    /// It calls `inbox`, and gets no pushes.
    fetches: bool,
    /// The numbers that each of its servers wrote out, in order.
    processes: Vec<Vec<usize>>,
}

impl Receiver<'_> {
    fn fetch(&mut self) {
        if self.fetches {
            self.agent.begin("inbox", json!({}));
        }
    }

    /// Notes the mail in the server's next line, if it has one more.
    fn read(&mut self) -> Option<()> {
        let line: Value = self.agent.server.take(|_| true)?;
        let text = line["params"]["content"].as_str().or(line["result"]["content"][0]["text"].as_str());
        let numbers = bodies(text.unwrap_or_default()).into_iter().map(|body| body.parse::<usize>().unwrap());
        self.processes.last_mut()?.extend(numbers);
        Some(())
    }

    fn restart(&mut self) {
        while self.read().is_some() {}
        self.agent.restart();
        self.processes.push(Vec::new());
    }

    fn read_through(&mut self, last: usize) {
        while !self.processes.last().unwrap().contains(&last) {
            self.fetch();
            self.read().expect("the server lives");
        }
    }
}
