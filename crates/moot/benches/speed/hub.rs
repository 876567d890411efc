//! The hub alone, over its wire protocol, beside NATS JetStream. Each round has a new server.

use std::time::Instant;

use futures_util::future::{join, join_all};

use crate::harness::Hub;
use crate::wire::{FLAGS, Link, Team};
use crate::{WINDOW, by_turns, heading, nats, row, runtime, text};

const ROUNDS: usize = 5;

pub fn run() {
    heading("", ["JetStream", "moot"]);
    for (what, readers, count) in
        [("messages a second, 1 reader", 1, 200_000), ("deliveries a second, 50 readers", 50, 20_000)]
    {
        let time = |side| match side {
            0 => runtime().block_on(nats::carry(readers, count)),
            _ => runtime().block_on(carry(readers, count)),
        };
        row(what, by_turns(ROUNDS, |side| (readers * count) as f64 / time(side)));
    }
}

/// The seconds until every post is stored and has reached every reader. Signing is a daemon's work, so it
/// is done before.
async fn carry(readers: usize, count: usize) -> f64 {
    let hub = Hub::with(FLAGS);
    let mut team = Team::found(&hub).await;
    let keys = team.enrol(readers).await;
    let mut posts = (0..count).map(|number| team.post(text(number))).collect::<Vec<_>>().into_iter();
    team.owner.beat().await;
    let links = join_all(keys.iter().map(|key| team.connect(key))).await;

    let began = Instant::now();
    let send = async {
        team.owner.send(posts.by_ref().take(WINDOW)).await;
        let mut stored = 0;
        while stored < count {
            let more = team.owner.posts().await;
            team.owner.send(posts.by_ref().take(more)).await;
            stored += more;
        }
    };
    let read = |mut link: Link| async move {
        let mut got = 0;
        while got < count {
            got += link.posts().await;
        }
        link
    };
    let ((), links) = join(send, join_all(links.into_iter().map(|link| tokio::spawn(read(link))))).await;
    assert!(links.iter().all(Result::is_ok));
    began.elapsed().as_secs_f64()
}
