//! The daemon's Unix socket: frames in, frames out, and nothing of what they mean.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use agentmoot_host::Process;
use agentmoot_protocol::limits;
use agentmoot_protocol::wire::{self, Frames, Hello, Request, Response};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

use crate::jobs::{Job, Jobs};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FrontId(u64);

impl FrontId {
    /// Marks one that has no socket, and stands for a front on another machine.
    const VISITING: u64 = 1 << 63;

    pub fn of_visit(visit: usize, seat: u32) -> Self {
        Self(Self::VISITING | (visit as u64) << 32 | u64::from(seat))
    }

    pub fn visit(self) -> Option<usize> {
        self.0.checked_sub(Self::VISITING).map(|rest| (rest >> 32) as usize)
    }

    /// What tells it from this machine's other fronts, for a machine that it visits.
    pub fn seat(self) -> u32 {
        self.0 as u32
    }
}

/// A front that has said hello.
pub struct Newcomer {
    pub front: FrontId,
    pub outlet: Arc<Outlet>,
    /// The process at the other end, then its ancestors.
    pub lineage: Vec<Process>,
    pub hello: Hello,
}

/// Serves the socket, and turns the signals that ask for an end into jobs.
pub fn listen(listener: std::os::unix::net::UnixListener, jobs: &Jobs) -> io::Result<()> {
    let _context = jobs.enter();
    listener.set_nonblocking(true)?;
    jobs.spawn(accept(UnixListener::from_std(listener)?, jobs.clone()));
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // Once this is handled, a limit on file size fails a write like a full disk, and kills nothing.
    drop(signal(SignalKind::from_raw(agentmoot_host::FILE_TOO_LARGE))?);
    let stopper = jobs.clone();
    jobs.spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        stopper.send(vec![Job::Stop], 0).await;
    });
    Ok(())
}

async fn accept(listener: UnixListener, jobs: Jobs) {
    for front in (0..).map(FrontId) {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(serve(front, stream, jobs.clone()))),
            Err(cause) => {
                tracing::warn!(%cause, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    }
}

async fn serve(front: FrontId, stream: UnixStream, jobs: Jobs) -> Option<()> {
    let peer = stream.peer_cred().ok().filter(|peer| peer.uid() == agentmoot_host::user_id())?;
    let lineage = peer.pid().map(|pid| Process::lineage(pid.cast_unsigned())).unwrap_or_default();
    // Other threads can write directly only once the runtime has seen the socket writable.
    stream.writable().await.ok()?;
    let outlet = Arc::new(Outlet { stream, unsent: Mutex::default(), stuck: Notify::new() });
    tokio::select! {
        _ = read(front, lineage, &outlet, &jobs) => {}
        () = outlet.drain() => {}
    }
    jobs.send(vec![Job::Closed(front)], 0).await
}

async fn read(front: FrontId, lineage: Vec<Process>, outlet: &Arc<Outlet>, jobs: &Jobs) -> Option<()> {
    let (mut frames, mut lineage) = (Frames::new(limits::REQUEST), Some(lineage));
    loop {
        outlet.stream.readable().await.ok()?;
        match outlet.stream.try_read(frames.room()) {
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => continue,
            read => frames.filled(read.ok().filter(|bytes| *bytes > 0)?),
        }
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while let Some(frame) = frames.take().transpose() {
            match frame.inspect(|frame| bytes += frame.len()).and_then(wire::decode) {
                Ok(Request::Hello(hello)) => {
                    let newcomer = Newcomer { front, outlet: outlet.clone(), lineage: lineage.take()?, hello: *hello };
                    batch.push(Job::Opened(Box::new(newcomer)));
                }
                Ok(request) => batch.push(Job::Request(front, request)),
                Err(error) => {
                    outlet.send(&Response::Refused(error));
                    outlet.flush();
                    return None;
                }
            }
        }
        if bytes > 0 {
            jobs.send(batch, bytes).await?;
        }
        tokio::task::coop::consume_budget().await;
    }
}

/// The way to one front. Any thread can write to it, and none ever waits for the front.
pub struct Outlet {
    stream: UnixStream,
    unsent: Mutex<Unsent>,
    stuck: Notify,
}

#[derive(Default)]
struct Unsent {
    bytes: Vec<u8>,
    closed: bool,
}

impl Outlet {
    fn unsent(&self) -> MutexGuard<'_, Unsent> {
        self.unsent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Queues a response until the next [`Self::flush`].
    pub fn send(&self, response: &Response) {
        self.queue(|bytes| wire::write_frame(bytes, response));
    }

    /// Queues a frame that was encoded once for many fronts.
    pub fn send_frame(&self, frame: &[u8]) {
        self.queue(|bytes| bytes.extend_from_slice(frame));
    }

    /// A front that was cut off has half a frame, which nothing may follow.
    fn queue(&self, write: impl FnOnce(&mut Vec<u8>)) {
        let mut unsent = self.unsent();
        if !unsent.closed {
            write(&mut unsent.bytes);
        }
    }

    /// Writes what the socket takes now, and leaves the rest to the connection's task.
    pub fn flush(&self) {
        let mut unsent = self.unsent();
        while !unsent.bytes.is_empty() {
            match self.stream.try_write(&unsent.bytes) {
                Ok(written) => drop(unsent.bytes.drain(..written)),
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => break,
                // The front has gone, but what it sent before is still to be read.
                Err(_) => unsent.bytes.clear(),
            }
        }
        if unsent.bytes.len() > limits::UNSENT {
            tracing::warn!("cut off a front that does not read");
            *unsent = Unsent { bytes: Vec::new(), closed: true };
        }
        if unsent.bytes.is_empty() {
            unsent.bytes.shrink_to(64 * 1024);
        }
        if unsent.closed || !unsent.bytes.is_empty() {
            self.stuck.notify_one();
        }
    }

    /// Ends the connection, once what is queued has been written.
    pub fn close(&self) {
        self.unsent().closed = true;
        self.flush();
    }

    /// Writes on as the socket has room, and returns when the outlet is closed.
    async fn drain(&self) {
        loop {
            self.stuck.notified().await;
            let ended = |unsent: MutexGuard<Unsent>| unsent.closed && unsent.bytes.is_empty();
            if ended(self.unsent()) || self.stream.writable().await.is_err() {
                return;
            }
            self.flush();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_frame_follows_one_that_was_cut_off() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        let _context = runtime.enter();
        let (stream, _front) = UnixStream::pair().unwrap();
        let outlet = Outlet { stream, unsent: Mutex::default(), stuck: Notify::new() };
        outlet.send_frame(&vec![0; 2 * limits::UNSENT]);
        outlet.flush();
        outlet.send(&Response::Bye);
        assert!(outlet.unsent().closed && outlet.unsent().bytes.is_empty());
    }
}
