//! A hundred sessions: a listing, what they cost while idle, how soon a death shows, and what one that
//! prints without pause does to the rest.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use agentmoot_client::Client;
use agentmoot_host::Process;
use agentmoot_protocol::ops::mail::Send;
use agentmoot_protocol::ops::sessions::{SessionView, SessionWatch, Sessions, Type};
use agentmoot_protocol::terminal::{SessionActivity, SessionStatus};
use rustix::process::Signal;

use crate::harness::{Machine, signal, wait_until};
use crate::{median, seconds};

const SESSIONS: usize = 100;
const RUNS: usize = 41;
const SPELL: Duration = Duration::from_secs(30);

pub fn run() {
    let machine = Machine::bulk();
    machine.mailboxes(&["reader"]);
    let spawns = (0..SESSIONS).map(|number| seconds(|| moot(&machine, &format!("spawn --name s{number} -- cat"))));
    println!("`moot spawn` takes {:.1} ms", median(spawns) * 1e3);
    let mut client = Client::new(machine.dial(None));
    wait_until("all to be idle", || {
        client.call(&Sessions {}).unwrap().sessions.iter().all(|session| session.activity == SessionActivity::Idle)
    });
    println!("idle, the daemon, tmux and their children use {:.2}% of a core", share(&machine));

    println!("{:44}{:>14}{:>14}", "milliseconds", "median", "slowest");
    measure(&machine, &mut client, "");
    machine.moot("spawn --name flood -- yes 'a line without end'").text();
    measure(&machine, &mut client, ", beside a flood");
    let viewer = machine.moot("session view flood --json").spawn();
    measure(&machine, &mut client, ", flood viewed");
    drop(viewer);
}

fn measure(machine: &Machine, client: &mut Client, circumstance: &str) {
    let report = |what: &str, runs: usize, time: &mut dyn FnMut() -> f64| {
        let figures: Vec<_> = (0..runs).map(|_| time() * 1e3).collect();
        let slowest = figures.iter().copied().fold(0.0, f64::max);
        println!("{:44}{:14.2}{slowest:14.2}", format!("{what}{circumstance}"), median(figures));
    };
    report("moot sessions", RUNS, &mut || seconds(|| moot(machine, "sessions")));
    report("moot capture", RUNS, &mut || seconds(|| moot(machine, "capture s1")));
    let send = Send::new("reader".parse().unwrap(), "hello");
    report("send", RUNS, &mut || seconds(|| drop(client.call(&send).unwrap())));
    report("a key to its echo", RUNS, &mut || echo(client));
    report("a death to its event", 11, &mut || death(machine, client));
}

fn moot(machine: &Machine, line: &str) {
    assert!(machine.command(&machine.program).args(line.split(' ')).stdout(Stdio::null()).status().unwrap().success());
}

fn echo(client: &mut Client) -> f64 {
    let mut view = SessionView { session: "s0".parse().unwrap(), viewport: None, after: None };
    view.after = Some(client.call(&view).unwrap().cursor);
    // As long as a person takes between two keys.
    std::thread::sleep(Duration::from_millis(100));
    seconds(|| {
        client.call(&Type { session: view.session.clone(), text: "x".into(), keys: Vec::new() }).unwrap();
        client.call(&view).unwrap();
    })
}

fn death(machine: &Machine, client: &mut Client) -> f64 {
    machine.spawn("doomed", "echo $$ ready; exec cat");
    let pid = machine.await_output("doomed", "ready").split(' ').next().unwrap().parse().unwrap();
    let taken = seconds(|| {
        signal(Process::find(pid).unwrap(), Signal::KILL);
        let mut changes = client.call(&SessionWatch::default()).unwrap();
        while changes.sessions.iter().all(|session| session.status != SessionStatus::Dead) {
            changes = client.call(&SessionWatch { after: Some(changes.cursor) }).unwrap();
        }
    });
    moot(machine, "kill doomed");
    taken
}

/// In percent, which is ticks a second.
fn share(machine: &Machine) -> f64 {
    let processes = [machine.daemon().unwrap(), machine.tmux().unwrap()];
    let ticks = || -> f64 {
        let stats = processes.map(|process| fs::read_to_string(format!("/proc/{}/stat", process.pid)).unwrap());
        // utime, stime, cutime and cstime.
        let times = stats.iter().flat_map(|stat| stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(4));
        times.map(|time| time.parse::<f64>().unwrap()).sum()
    };
    let before = ticks();
    std::thread::sleep(SPELL);
    (ticks() - before) / SPELL.as_secs_f64()
}
