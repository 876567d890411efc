//! Whether the store stops growing when old posts are dropped, and what that costs a send.

use std::fs;
use std::time::{Duration, Instant};

use agentmoot_client::Client;

use crate::harness::Machine;
use crate::operations::{dial, fill, post};
use crate::seconds;

const BURST: usize = 200_000;
/// Long enough for a burst to age, and then to be dropped.
const LULL: Duration = Duration::from_secs(15);

pub fn run() {
    let machine = Machine::bulk();
    for line in
        ["config set history.keep 5s", "config set audit.keep 5s", "channel create build", "daemon stop", "info"]
    {
        machine.moot(line).text();
    }
    let mut client = Client::new(dial(&machine));
    println!("{:>10}{:>14}{:>24}{:>8}{:>8}", "posts", "files, MB", "a send, ms: median", "p99", "worst");
    for bursts in 1..=5 {
        fill(&machine, BURST);
        let (began, mut times) = (Instant::now(), Vec::new());
        while began.elapsed() < LULL {
            times.push(seconds(|| drop(client.call(&post(0)).unwrap())) * 1e3);
            std::thread::sleep(Duration::from_millis(3));
        }
        times.sort_by(f64::total_cmp);
        let [median, p99, worst] = [50, 99, 100].map(|percent| times[(times.len() - 1) * percent / 100]);
        let files = fs::read_dir(&machine.moot_home).unwrap().map(|file| file.unwrap().metadata().unwrap().len());
        println!("{:10}{:14}{median:24.2}{p99:8.2}{worst:8.2}", bursts * BURST, files.sum::<u64>() / 1_000_000);
    }
}
