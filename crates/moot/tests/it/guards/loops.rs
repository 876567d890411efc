//! Two agents that answer each other for ever.

use insta::assert_snapshot;
use rustix::process::Signal;
use serde_json::json;

use super::team;
use crate::harness::{Agent, Clock, Hub, Machine, column, signal, wait_for, wait_until};

/// Two agents that take mail as pushes, and answer each number with the next.
struct Echo<'a> {
    machines: [&'a Machine; 2],
    agents: [Agent<'a>; 2],
    /// The last number that was sent, and its message.
    last: (usize, String),
}

const NAMES: [&str; 2] = ["ping", "pong"];

impl<'a> Echo<'a> {
    fn start(machines: [&'a Machine; 2]) -> Self {
        let launch = |side: usize| machines[side].agent("home").with(&format!("--as {} --wake channel", NAMES[side]));
        let mut echo = Self { machines, agents: [0, 1].map(|side| launch(side).start()), last: (0, String::new()) };
        echo.send(0);
        echo
    }

    fn send(&mut self, number: usize) {
        let to = NAMES[(number + 1) % 2];
        let sent = self.agents[number % 2].tool("send", json!({ "to": to, "text": number.to_string() }));
        self.last = (number, sent.split_whitespace().nth(1).unwrap().into());
    }

    /// Goes on until mail is held back, and returns the reason.
    fn run(&mut self, between: impl Fn()) -> String {
        while self.last.0 < 1000 {
            let (number, id) = &self.last;
            let state = wait_for("a push or a halt", || {
                Some(self.machines[number % 2].state(id))
                    .filter(|state| state.starts_with("pushed") || state.contains("resume"))
            });
            if !state.starts_with("pushed") {
                return state;
            }
            between();
            self.answer();
        }
        panic!("nothing stopped them")
    }

    fn answer(&mut self) {
        let number = self.last.0;
        assert_eq!(self.agents[(number + 1) % 2].pushed(), [number.to_string()]);
        self.send(number + 1);
    }
}

/// The notices that the person has had, once there is one.
fn told(machine: &Machine) -> Vec<String> {
    column(&machine.moot("inbox --wait 50").json()["messages"], "text").into_iter().map(Into::into).collect()
}

#[test]
fn two_echo_agents_stop_by_themselves_and_resume_with_nothing_lost() {
    let machine = Machine::new();
    let mut echo = Echo::start([&machine, &machine]);
    assert_snapshot!(echo.run(|| ()), @"arrived: the loop breaker has tripped; it waits for `moot wakes resume`");
    assert_eq!(echo.last.0, 61);
    assert_snapshot!(told(&machine).join("\n"), @"[user]/[machine]/ping and [user]/[machine]/pong keep answering each other with no word from you (wakes.loop_exchanges is 30 in 10m). Only your own mail wakes [user]/[machine]/ping now; other mail waits. `moot cost` shows who wrote, and `moot wakes resume` goes on.");
    assert_eq!(machine.moot("peers").text().matches("held back: the loop breaker has tripped").count(), 1);
    assert!(machine.moot("statusline").text().contains(" · 1 held back (moot wakes resume)"));

    signal(machine.daemon().unwrap(), Signal::KILL);
    machine.await_status("ping", "idle");
    assert!(machine.state(&echo.last.1).contains("the loop breaker has tripped"));
    assert_eq!(machine.moot("inbox").json()["messages"], json!([]));
    machine.moot("wakes resume").text();
    (0..10).for_each(|_| echo.answer());
    machine.moot("wakes pause pong").text();
    let trail = machine.moot("audit list --kind wakes").json();
    assert_snapshot!(["target", "detail"].map(|key| column(&trail["entries"], key).join(", ")).join("\n"), @r"
    [user]/[machine]/ping, every agent, [user]/[machine]/pong
    stopped: the loop breaker has tripped, resumed, paused
    ");
}

#[test]
fn two_echo_agents_on_two_machines_stop_by_themselves_and_resume_with_nothing_lost() {
    let hub = Hub::start();
    let [alice, bob] = team(&hub, [&["ping"], &["pong"]]);
    let mut echo = Echo::start([&alice, &bob]);
    assert!(echo.run(|| ()).contains("the loop breaker has tripped"));
    assert_snapshot!(told(&alice).join("\n"), @"[user]/[machine]/ping and bob/box/pong keep answering each other with no word from you (wakes.loop_exchanges is 30 in 10m). Only your own mail wakes [user]/[machine]/ping now; other mail waits. `moot cost` shows who wrote, and `moot wakes resume` goes on.");
    let is_shown = || bob.moot("peers").text().contains("held back: the loop breaker has tripped");
    wait_until("the other machine to show it", is_shown);
    alice.moot("wakes resume").text();
    echo.answer();
    // Each machine has counted for itself.
    assert!(echo.run(|| ()).contains("the loop breaker has tripped"));
    told(&bob);
    bob.moot("wakes resume").text();
    (0..10).for_each(|_| echo.answer());
}

#[test]
fn two_agents_that_answer_every_90_seconds_with_new_words_are_stopped_within_the_day() {
    let machine = Machine::new();
    let clock = Clock::start(&machine);
    let mut echo = Echo::start([&machine, &machine]);
    for _ in 0..395 {
        clock.advance(90);
        echo.answer();
    }
    assert_snapshot!(echo.run(|| clock.advance(90)), @"arrived: over the machine's daily wake budget; it waits for `moot wakes resume`");
    assert_eq!(echo.last.0, 400);
    assert_snapshot!(told(&machine).join("\n"), @"The agents here have used their wakes for the day (wakes.daily is 400). Only your own mail wakes them now; other mail waits. `moot cost` shows who wrote, and `moot wakes resume` goes on.");
    clock.advance(2 * 86_400);
    assert!(machine.state(&echo.last.1).contains("daily wake budget"));
    machine.moot("wakes resume").text();
    echo.answer();
}

#[test]
fn two_scripts_that_wait_for_each_other_are_stopped() {
    let machine = Machine::new();
    machine.mailboxes(&["ping", "pong"]);
    let stopped = (0..100).find_map(|number| {
        let (from, to) = (NAMES[number % 2], NAMES[(number + 1) % 2]);
        machine.moot(&format!("--as {from} send {to} {number}")).text();
        let mail = machine.moot(&format!("--as {to} inbox --wait 50ms")).text();
        mail.contains("held back").then_some((number, mail))
    });
    let (number, mail) = stopped.unwrap();
    assert_snapshot!(mail, @"Your mail is held back: the loop breaker has tripped. End your turn; your person can resume.");
    let waiting = machine.moot("--as ping inbox --wait 50 --json").spawn();
    machine.await_status("ping", "idle");
    machine.moot("wakes resume ping").text();
    assert!(waiting.finish().success().contains(&format!("\"text\":\"{number}\"")));
}
