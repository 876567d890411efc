//! What the writer is asked to do, and the queue in which that waits.
//!
//! Sockets and links are tasks that run on the writer's own thread, while it waits for work. Waking
//! another thread would cost more than they do, and what arrives during a commit shares the next one.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use agentmoot_hub::Group;
use agentmoot_protocol::limits;
use agentmoot_protocol::wire::Request;
use tokio::runtime::{EnterGuard, Handle, Runtime};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::{AbortHandle, yield_now};
use tokio::time::timeout;

use crate::link::{LinkId, News};
use crate::socket::{FrontId, Newcomer};
use crate::state::State;
use crate::teams::enrol::Entered;
use crate::writer::Effect;

/// They come in the order that it happened on each connection.
pub enum Job {
    Opened(Box<Newcomer>),
    Request(FrontId, Request),
    Closed(FrontId),
    Link(LinkId, News),
    Entered(Box<Entered>),
    /// From a thread that has done slow work for the writer.
    Posted(Box<Errand>),
    Stop,
}

type Errand = dyn FnOnce(&State, &mut Group) -> Effect + Send;

/// The jobs of one read travel together, so that a burst shares a commit.
struct Batch {
    jobs: Vec<Job>,
    /// Their share of [`limits::QUEUED_REQUESTS`].
    _room: Option<OwnedSemaphorePermit>,
}

impl Job {
    /// Whether what it writes may be lost to a power cut, since a hub would send it again.
    pub fn is_hasty(&self) -> bool {
        matches!(self, Self::Link(_, News::Run(run)) if !run.has_deeds)
    }
}

/// The way to the writer, for tasks and other threads.
#[derive(Clone)]
pub struct Jobs {
    queue: mpsc::UnboundedSender<Batch>,
    room: Arc<Semaphore>,
    runtime: Handle,
}

impl Jobs {
    /// Waits while the writer is too far behind. `None` if it has ended.
    pub async fn send(&self, jobs: Vec<Job>, bytes: usize) -> Option<()> {
        let share = self.room.clone().acquire_many_owned(bytes as u32).await.ok();
        self.queue.send(Batch { jobs, _room: share }).ok()
    }

    /// The same for a plain thread, but never the writer's own.
    pub fn post(&self, bytes: usize, job: impl FnOnce(&State, &mut Group) -> Effect + Send + 'static) {
        self.runtime.block_on(self.send(vec![Job::Posted(Box::new(job))], bytes.min(limits::QUEUED_REQUESTS)));
    }

    /// For the writer's own thread, which cannot wait, and so must bound these itself.
    pub fn push(&self, job: Job) {
        let _ = self.queue.send(Batch { jobs: vec![job], _room: None });
    }

    /// Lets sockets and signals be registered.
    pub fn enter(&self) -> EnterGuard<'_> {
        self.runtime.enter()
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        self.runtime.spawn(task).abort_handle()
    }
}

/// The writer's end.
pub struct Queue {
    batches: mpsc::UnboundedReceiver<Batch>,
    runtime: Runtime,
}

impl Queue {
    pub fn open() -> io::Result<(Self, Jobs)> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let ((queue, batches), room) = (mpsc::unbounded_channel(), Arc::new(Semaphore::new(limits::QUEUED_REQUESTS)));
        let jobs = Jobs { queue, room, runtime: runtime.handle().clone() };
        Ok((Self { batches, runtime }, jobs))
    }

    /// Runs the tasks until there are jobs, or `limit` has passed. They get a turn even if jobs wait already.
    pub fn wait(&mut self, limit: Option<Duration>) -> Option<Vec<Job>> {
        let batch = self.runtime.block_on(async {
            if !self.batches.is_empty() || limit == Some(Duration::ZERO) {
                yield_now().await;
                return self.batches.try_recv().ok();
            }
            match limit {
                Some(limit) => timeout(limit, self.batches.recv()).await.ok()?,
                None => self.batches.recv().await,
            }
        });
        batch.map(|batch| batch.jobs)
    }

    /// Jobs that are here already.
    pub fn ready(&mut self) -> Option<Vec<Job>> {
        self.batches.try_recv().ok().map(|batch| batch.jobs)
    }

    /// Ends the tasks, without waiting for a name lookup.
    pub fn close(self) {
        self.runtime.shutdown_background();
    }
}
