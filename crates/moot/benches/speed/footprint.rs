//! What it costs to stay connected.

use std::fs;
use std::time::{Duration, Instant};

use agentmoot_protocol::limits;

use crate::harness::{Hub, Machine};
use crate::wire::{FLAGS, Link, Team};
use crate::{runtime, text};

/// The whole of a hub's memory, shared out among 10,000 machines of one mesh that have each had a post.
pub fn links() {
    const MACHINES: usize = 10_000;
    agentmoot_host::allow_many_files();
    let hub = Hub::with(FLAGS);
    runtime().block_on(async {
        let mut team = Team::found(&hub).await;
        let (mut links, mut beaten) = (Vec::<Link>::new(), Instant::now());
        for key in team.enrol(MACHINES).await {
            links.push(team.connect(&key).await);
            if beaten.elapsed() > Duration::from(limits::HEARTBEAT) {
                beaten = Instant::now();
                for link in links.iter_mut().chain([&mut team.owner]) {
                    link.beat().await;
                }
            }
        }
        let (post, began) = (team.post(text(0)), Instant::now());
        team.owner.send([post]).await;
        for link in &mut links {
            assert_eq!(link.posts().await, 1);
        }
        println!("one post reaches {MACHINES} machines in {} ms", began.elapsed().as_millis());
        let pid = hub.process.as_ref().unwrap().pid().as_raw_pid();
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let resident = status.split_once("VmRSS:").and_then(|(_, rest)| number(rest)).unwrap();
        println!("the hub's resident memory is {:.1} KB a machine", resident * 1.024 / MACHINES as f64);
    });
}

/// The daemon's share of a core while 100 agents do nothing.
pub fn idle() {
    const SPELL: Duration = Duration::from_secs(30);
    let machine = Machine::new();
    let _agents: Vec<_> = (0..100).map(|_| machine.agent("idle").with("--wake channel").start()).collect();
    let threads = format!("/proc/{}/task", machine.daemon().unwrap().pid);
    let nanoseconds = || -> f64 {
        let stats = fs::read_dir(&threads).unwrap().map(|thread| thread.unwrap().path().join("schedstat"));
        stats.map(|path| number(&fs::read_to_string(path).unwrap()).unwrap()).sum()
    };
    let before = nanoseconds();
    std::thread::sleep(SPELL);
    let share = (nanoseconds() - before) / SPELL.as_nanos() as f64;
    println!("with 100 idle agents the daemon uses {:.4}% of a core", share * 100.0);
}

/// The one that a text begins with.
fn number(text: &str) -> Option<f64> {
    text.split_whitespace().next()?.parse().ok()
}
