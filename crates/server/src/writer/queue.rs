//! The way to the writer's thread.

use std::sync::{Arc, mpsc};

use agentmoot_crypto::Fingerprint;
use agentmoot_hub::Location;
use agentmoot_protocol::{Error, Result, limits};
use agentmoot_team::link::Up;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot, watch};

use super::Writer;
use super::chores::Chores;
use crate::identity::Identity;
use crate::link::Link;
use crate::rules::Rules;

pub(super) enum Job {
    Frame(Arc<Link>, Box<Up>, Receipt),
    Closed(Arc<Link>),
    Stop,
}

/// Dropped when a frame has been dealt with.
pub(super) struct Receipt {
    _room: OwnedSemaphorePermit,
    _done: Option<oneshot::Sender<()>>,
}

pub struct Queue {
    jobs: mpsc::Sender<Job>,
    /// In bytes.
    room: Arc<Semaphore>,
    /// Whether the store answers. It closes when the writer has ended.
    is_up: watch::Receiver<bool>,
}

/// Opens the store. Also returns the hub's identity, and the first mesh's root if it has an owner.
pub fn spawn(location: Location, rules: Rules) -> Result<(Queue, Identity, Option<Fingerprint>)> {
    let ((jobs, queue), (opened, outcome), (health, is_up)) = (mpsc::channel(), mpsc::channel(), watch::channel(true));
    let run = move || match Writer::open(&location, rules) {
        Ok((writer, identity)) => {
            let _ = opened.send(Ok((identity, writer.meshes[&writer.rules.first].root())));
            // `health` outlives the writer, so the store is closed before anyone hears of the end.
            writer.run(&queue, Chores::new(health.clone()));
        }
        Err(error) => drop(opened.send(Err(error))),
    };
    let spawned = std::thread::Builder::new().name("writer".into()).spawn(run);
    spawned.map_err(|cause| Error::io("start the hub's threads", cause))?;
    let (identity, root) = outcome.recv().map_err(Error::internal)??;
    Ok((Queue { jobs, room: Arc::new(Semaphore::new(limits::QUEUED_REQUESTS)), is_up }, identity, root))
}

impl Queue {
    /// Waits until there is room for a frame of so many bytes. `done` is dropped once it is dealt with.
    pub async fn send(&self, link: &Arc<Link>, frame: Up, bytes: usize, done: Option<oneshot::Sender<()>>) {
        let room = self.room.clone().acquire_many_owned((bytes + size_of::<(Job, Up)>()) as u32).await;
        let receipt = Receipt { _room: room.expect("it is never closed"), _done: done };
        let _ = self.jobs.send(Job::Frame(link.clone(), frame.into(), receipt));
    }

    pub fn close(&self, link: Arc<Link>) {
        let _ = self.jobs.send(Job::Closed(link));
    }

    pub fn is_up(&self) -> bool {
        *self.is_up.borrow()
    }

    /// Has the writer finish what it has been sent, and waits for that.
    pub async fn stop(&self) {
        let _ = self.jobs.send(Job::Stop);
        let _ = self.is_up.clone().wait_for(|_| false).await;
    }
}
