//! The link to one hub: it connects, logs in, keeps frames moving, and connects again. What the frames
//! mean is for [`crate::teams`], on the writer's thread.

mod backoff;
mod dial;
mod pages;

use std::sync::Arc;
use std::time::{Duration, Instant};

use agentmoot_crypto::SecretKey;
use agentmoot_protocol::{Code, Error, Result, limits, wire};
use agentmoot_team::HubAddress;
use agentmoot_team::link::{Down, Up};
use futures_util::{SinkExt, StreamExt};
use tokio::sync::{Notify, mpsc};
use tokio::task::AbortHandle;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};
use tokio_tungstenite::tungstenite::Message;

use self::backoff::{Backoff, Retry};
pub use self::dial::{Connection, Voice};
pub use self::pages::{Item, Run};
use crate::jobs::{Job, Jobs};

/// Tells a link's news from that of one which it has replaced.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LinkId(pub u64);

impl LinkId {
    /// Links count from 1.
    const NONE: Self = Self(0);
}

pub enum News {
    /// Logged in. What is sent here goes out on this connection or not at all.
    Up(mpsc::UnboundedSender<Up>),
    Down {
        error: Error,
        lasting: bool,
    },
    Run(Run),
    Frame(Down),
}

/// It ends when it is dropped.
pub struct Link {
    pub id: LinkId,
    pub address: HubAddress,
    pub line: Line,
    nudge: Arc<Notify>,
    task: AbortHandle,
}

pub enum Line {
    Connecting,
    Up(mpsc::UnboundedSender<Up>),
    Down { error: Error, lasting: bool },
}

impl Link {
    pub fn spawn(id: LinkId, address: HubAddress, key: SecretKey, jobs: &Jobs, delay: Duration) -> Self {
        let nudge = Arc::new(Notify::new());
        let task = jobs.spawn(keep_up(id, address.clone(), key, jobs.clone(), nudge.clone(), delay));
        Self { id, address, line: Line::Connecting, nudge, task }
    }

    pub fn send(&self, frame: Up) {
        if let Line::Up(frames) = &self.line {
            // The news that the connection has ended is on its way.
            let _ = frames.send(frame);
        }
    }

    /// Hangs up for good, and has no more news. Only a new link tries again.
    pub fn give_up(&mut self, error: Error) {
        self.task.abort();
        (self.id, self.line) = (LinkId::NONE, Line::Down { error, lasting: true });
    }

    /// Someone needs the hub, so a link that is down tries again now, even after a lasting error.
    pub fn nudge(&self) {
        self.nudge.notify_waiters();
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn keep_up(id: LinkId, address: HubAddress, key: SecretKey, jobs: Jobs, nudge: Arc<Notify>, delay: Duration) {
    sleep(delay).await;
    let mut backoff = Backoff::default();
    loop {
        let opened = Connection::open(&address, &key, Error::foreign).await;
        let began = Instant::now();
        let error = match opened {
            Ok(connection) => carry(id, connection, &jobs).await,
            Err(error) => error,
        };
        let Retry { pause, lasting } = backoff.after(error.code, began.elapsed());
        let nudged = nudge.notified();
        jobs.send(vec![Job::Link(id, News::Down { error, lasting })], 0).await;
        // The spread keeps a company's machines from all coming back at once.
        let pause = pause.mul_f64(0.5 + fastrand::f64() / 2.0);
        let least = pause.min(Duration::from_millis(500));
        sleep(least).await;
        tokio::select! { () = nudged => {}, () = sleep(pause - least), if !lasting => {} }
    }
}

/// Moves frames both ways, and returns why that ended.
async fn carry(id: LinkId, connection: Connection, jobs: &Jobs) -> Error {
    let Connection { socket, url, voice } = connection;
    let ((mut sink, mut stream), (frames, mut outgoing)) = (socket.split(), mpsc::unbounded_channel());
    let chains = pages::Chains::default();
    jobs.send(vec![Job::Link(id, News::Up(frames))], 0).await;
    let write = async {
        let (mut beat, mut batch) = (interval(limits::HEARTBEAT.into()), Vec::new());
        beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = beat.tick() => sink.feed(Message::Ping(Default::default())).await?,
                1.. = outgoing.recv_many(&mut batch, limits::GROUP) => {}
            }
            for frame in batch.drain(..) {
                if let Up::Follow { mesh, after } = &frame {
                    chains.start(mesh.clone(), *after);
                }
                sink.feed(Message::binary(wire::encode(&frame))).await?;
            }
            sink.flush().await?;
        }
    };
    let read = async {
        loop {
            let message = timeout(limits::DEAD_LINK.into(), stream.next()).await.map_err(|_| silent(&url))?;
            let Some((frame, bytes)) = dial::frame(&url, voice, message)? else { continue };
            let news = match frame {
                Down::Page { mesh, page } => chains.check(mesh, page),
                frame => vec![News::Frame(frame)],
            };
            jobs.send(news.into_iter().map(|news| Job::Link(id, news)).collect(), bytes).await;
        }
    };
    // The hub's last words may say why a write failed, so the reader has the last word.
    let write = async {
        let _: Result<(), tokio_tungstenite::tungstenite::Error> = write.await;
        std::future::pending().await
    };
    let Err::<std::convert::Infallible, _>(error) = tokio::select! { ended = read => ended, never = write => never };
    error
}

pub fn silent(url: &str) -> Error {
    Code::Timeout.error(format!("the hub at {url} does not answer"), "Mail queues until it does.")
}
