//! `cargo bench` runs every part, and `cargo bench --bench speed -- PART...` those that it names.
//! `docs/performance.md` has the method and the figures.

mod footprint;
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/it/harness/mod.rs"]
mod harness;
mod hub;
mod nats;
mod operations;
mod retention;
mod sessions;
mod traffic;
mod wire;

use std::time::Instant;

const PARTS: [(&str, fn()); 7] = [
    ("traffic", traffic::run),
    ("hub", hub::run),
    ("links", footprint::links),
    ("idle", footprint::idle),
    ("retention", retention::run),
    ("sessions", sessions::run),
    ("operations", operations::run),
];

/// The bytes in a message.
const SIZE: usize = 256;
/// Messages that a sender has under way.
const WINDOW: usize = 256;

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let names = PARTS.map(|(name, _)| name);
    assert!(wanted.iter().all(|word| names.contains(&word.as_str())), "the parts are {names:?}");
    for (name, run) in PARTS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| word == name)) {
        println!("\n## {name}");
        run();
    }
}

fn seconds(action: impl FnOnce()) -> f64 {
    let began = Instant::now();
    action();
    began.elapsed().as_secs_f64()
}

fn median(figures: impl IntoIterator<Item = f64>) -> f64 {
    let mut figures: Vec<_> = figures.into_iter().collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// Measures two things by turns, so that both meet the same noise, and returns the median of each.
fn by_turns(rounds: usize, mut measure: impl FnMut(usize) -> f64) -> [f64; 2] {
    let rounds: Vec<_> = (0..rounds).map(|_| [measure(0), measure(1)]).collect();
    [0, 1].map(|side| median(rounds.iter().map(|round| round[side])))
}

fn heading(what: &str, [first, second]: [&str; 2]) {
    println!("{what:44}{first:>14}{second:>14}{:>8}", "ratio");
}

fn row(what: &str, [first, second]: [f64; 2]) {
    let digits = if first < 1000.0 { 2 } else { 0 };
    println!("{what:44}{first:14.digits$}{second:14.digits$}{:8.2}", second / first);
}

fn text(number: usize) -> String {
    format!("{number:x<SIZE$}")
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}
