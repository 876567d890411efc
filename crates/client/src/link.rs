//! A connection to the daemon that outlives the daemon.
//!
//! The [`Sender`] keeps every request until it is answered. The [`Receiver`] does the connecting,
//! on whichever thread reads, and after each new connection says the kept requests again.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use agentmoot_protocol::catalogue::{Effect, Input, Operation};
use agentmoot_protocol::ops::mail::Send;
use agentmoot_protocol::wire::{self, Call, Frames, Request, Response, Ticket};
use agentmoot_protocol::{Code, Error, Id, Result, Timestamp, limits};

use crate::Dial;

/// The longest pause between two attempts to connect.
const LONGEST_PAUSE: Duration = Duration::from_millis(400);
/// A connection that lasted this long starts the pauses afresh.
const STABLE: Duration = Duration::from_secs(1);

pub fn link(dial: Dial) -> (Sender, Receiver) {
    let sender = Sender(Arc::default());
    let receiver =
        Receiver { sender: sender.clone(), dial, connection: None, mood: Mood::Eager, pause: Duration::ZERO };
    (sender, receiver)
}

/// The error for a daemon that is there but says nothing.
pub fn no_answer() -> Error {
    Code::Timeout.error("the daemon did not answer in time", "Run `moot doctor`.")
}

#[derive(Clone)]
pub struct Sender(Arc<Shared>);

#[derive(Default)]
struct Shared {
    outgoing: Mutex<Outgoing>,
    /// Tells a receiver with no connection that one is needed.
    needed: Condvar,
}

#[derive(Default)]
struct Outgoing {
    stream: Option<Arc<UnixStream>>,
    unwritten: Vec<u8>,
    unanswered: BTreeMap<Ticket, Kept>,
    last: Ticket,
}

struct Kept {
    request: Request,
    /// A daemon may have had it.
    sent: bool,
    /// So may an earlier daemon than this one.
    repeated: bool,
    /// The moment from which a call's `wait` counts.
    since: Timestamp,
}

impl Kept {
    /// The request for a new connection. A call waits no longer for having been repeated.
    fn again(&mut self, now: Timestamp) -> &Request {
        if let Request::Call(call) = &mut self.request {
            call.wait = self.since + call.wait - now;
        }
        (self.repeated, self.sent, self.since) = (self.sent, true, now);
        &self.request
    }
}

impl Outgoing {
    fn queue(&mut self, request: &Request) {
        if self.stream.is_some() {
            wire::write_frame(&mut self.unwritten, request);
        }
    }

    fn flush(&mut self) {
        // The receiver sees the end of a broken connection, and mends it.
        if let Some(mut stream) = self.stream.as_deref()
            && stream.write_all(&self.unwritten).is_err()
        {
            let _ = stream.shutdown(Shutdown::Write);
            self.stream = None;
        }
        self.unwritten.clear();
        self.unwritten.shrink_to(64 * 1024);
    }
}

impl Sender {
    fn outgoing(&self) -> MutexGuard<'_, Outgoing> {
        self.0.outgoing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Queues a request that has an answer, until the next [`Self::flush`].
    pub fn ask(&self, request: impl FnOnce(Ticket) -> Request) -> Ticket {
        let mut outgoing = self.outgoing();
        outgoing.last.0 += 1;
        let (ticket, sent) = (outgoing.last, outgoing.stream.is_some());
        let request = request(ticket);
        outgoing.queue(&request);
        outgoing.unanswered.insert(ticket, Kept { request, sent, repeated: false, since: Timestamp::now() });
        if !sent {
            self.0.needed.notify_one();
        }
        ticket
    }

    pub fn call(&self, input: &Input, key: Id) -> Ticket {
        self.ask(|ticket| {
            Request::Call(Call {
                ticket,
                op: input.spec.name.into(),
                key,
                input: input.bytes.clone(),
                wait: input.wait,
                mesh: input.mesh.clone(),
            })
        })
    }

    /// Queues a request that has no answer. It is dropped if there is no connection.
    pub fn tell(&self, request: &Request) {
        self.outgoing().queue(request);
    }

    pub fn flush(&self) {
        self.outgoing().flush();
    }

    /// Whether every request has been answered.
    pub fn is_settled(&self) -> bool {
        self.outgoing().unanswered.is_empty()
    }

    /// Withdraws a request. If it has been answered, the mail in the answer is unread again.
    pub fn cancel(&self, ticket: Ticket) {
        let mut outgoing = self.outgoing();
        outgoing.unanswered.remove(&ticket);
        outgoing.queue(&Request::Cancel { ticket });
    }

    /// Withdraws a request that `cause` kept from being answered, and says what is known of it.
    pub fn give_up(&self, ticket: Ticket, cause: Error) -> Error {
        let kept = self.outgoing().unanswered.remove(&ticket);
        self.cancel(ticket);
        match kept {
            Some(Kept { request: Request::Call(call), sent: true, .. }) => in_doubt(&call, cause),
            _ => cause,
        }
    }
}

/// The error for a call that some daemon may have carried out all the same.
fn in_doubt(call: &Call, cause: Error) -> Error {
    let is_change = agentmoot_protocol::catalogue::entry(&call.op).is_ok_and(|entry| entry.spec.effect != Effect::Read);
    if !is_change || !matches!(cause.code, Code::Timeout | Code::Unavailable | Code::Io | Code::DiskFull | Code::Store)
    {
        return cause;
    }
    let check = match wire::decode::<Send>(&call.input).ok().filter(|_| call.op == Send::SPEC.name) {
        Some(Send { id: None, .. }) => {
            format!(" Before sending again, see whether `moot trace {}` finds it.", call.key)
        }
        _ => String::new(),
    };
    cause
        .code
        .error(format!("{}, so it is not known whether `{}` took effect", cause.message, call.op), cause.hint + &check)
}

pub struct Receiver {
    sender: Sender,
    dial: Dial,
    connection: Option<Connection>,
    mood: Mood,
    pause: Duration,
}

struct Connection {
    stream: Arc<UnixStream>,
    frames: Frames,
    began: Instant,
    welcomed: bool,
    has_timeout: bool,
}

/// What the receiver does about a connection that no request is waiting for.
#[derive(Clone, Copy, PartialEq)]
enum Mood {
    /// It connects, and starts a daemon if need be.
    Eager,
    /// The daemon was stopped or cannot start. It connects if someone else starts one.
    Watchful,
    /// It was refused, and would be again.
    Refused,
}

impl Receiver {
    /// The next response, or `None` at the deadline. An error is a failure to connect or a refusal;
    /// the next call tries again.
    pub fn next(&mut self, deadline: Option<Instant>) -> Result<Option<Response>> {
        loop {
            if let Some(response) = self.buffered()? {
                return Ok(Some(response));
            }
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            match &mut self.connection {
                _ if left == Some(Duration::ZERO) => return Ok(None),
                None => self.connect(left)?,
                Some(connection) => {
                    if !connection.fill(left) {
                        self.hang_up(self.mood);
                    }
                }
            }
        }
    }

    /// The next response, if it is here already.
    pub fn buffered(&mut self) -> Result<Option<Response>> {
        let Some(connection) = &mut self.connection else { return Ok(None) };
        match connection.frames.take().and_then(|frame| frame.map(wire::decode).transpose()) {
            Ok(Some(Response::Refused(error))) | Err(error) => {
                // A full disk can pass, and an idle agent makes no call that would try again.
                self.hang_up(if matches!(error.code, Code::DiskFull | Code::Store) {
                    Mood::Watchful
                } else {
                    Mood::Refused
                });
                Err(error)
            }
            Ok(Some(Response::Ping { ping })) => {
                self.sender.tell(&Request::Pong { ping });
                self.sender.flush();
                self.buffered()
            }
            Ok(Some(Response::Bye)) => {
                // A daemon that says it before a welcome is making way for this front's binary.
                let mood = if connection.welcomed { Mood::Watchful } else { Mood::Eager };
                self.hang_up(mood);
                Ok(None)
            }
            Ok(Some(Response::Failed { ticket, error })) => {
                connection.welcomed = true;
                let error = match self.sender.outgoing().unanswered.remove(&ticket) {
                    Some(Kept { request: Request::Call(call), repeated: true, .. }) => in_doubt(&call, error),
                    _ => error,
                };
                Ok(Some(Response::Failed { ticket, error }))
            }
            Ok(response) => {
                connection.welcomed |= response.is_some();
                if let Some(Response::Done { ticket, .. }) = &response {
                    self.sender.outgoing().unanswered.remove(ticket);
                }
                Ok(response)
            }
        }
    }

    fn hang_up(&mut self, mood: Mood) {
        if let Some(connection) = self.connection.take() {
            // This also frees a sender that is stuck in a write.
            let _ = connection.stream.shutdown(Shutdown::Both);
            self.pause = if connection.began.elapsed() < STABLE { self.pause } else { Duration::ZERO };
        }
        self.mood = mood;
        self.sender.outgoing().stream = None;
    }

    fn connect(&mut self, left: Option<Duration>) -> Result<()> {
        let outgoing = self.sender.outgoing();
        let is_refused = self.mood == Mood::Refused && outgoing.unanswered.is_empty();
        let pause = if is_refused { Duration::MAX } else { self.pause }.min(left.unwrap_or(Duration::MAX));
        let (outgoing, _) = self.sender.0.needed.wait_timeout(outgoing, pause).unwrap_or_else(PoisonError::into_inner);
        let is_needed = !outgoing.unanswered.is_empty();
        drop(outgoing);
        if self.mood == Mood::Refused && !is_needed {
            return Ok(());
        }
        self.pause = (2 * self.pause).clamp(Duration::from_millis(1), LONGEST_PAUSE);
        let stream = match self.dial.connect(is_needed || self.mood == Mood::Eager) {
            Err(_) if !is_needed && self.mood == Mood::Watchful => return Ok(()),
            connected => Arc::new(connected.inspect_err(|_| self.mood = Mood::Watchful)?),
        };
        let _ = stream.set_write_timeout(Some(limits::PATIENCE.into()));
        self.mood = Mood::Eager;
        self.connection = Some(Connection {
            stream: stream.clone(),
            frames: Frames::new(limits::RESPONSE),
            began: Instant::now(),
            welcomed: false,
            has_timeout: false,
        });

        let outgoing = &mut *self.sender.outgoing();
        outgoing.stream = Some(stream);
        outgoing.unwritten.clear();
        outgoing.queue(&Request::Hello(Box::new(self.dial.hello())));
        // What was read comes first, so that no repeated call returns it again.
        let mut kept: Vec<_> = outgoing.unanswered.values_mut().collect();
        kept.sort_by_key(|kept| !matches!(kept.request, Request::Read { .. }));
        for kept in kept {
            wire::write_frame(&mut outgoing.unwritten, kept.again(Timestamp::now()));
        }
        outgoing.flush();
        Ok(())
    }
}

impl Connection {
    /// Reads once, for at most `left`. Returns whether the connection still stands.
    fn fill(&mut self, left: Option<Duration>) -> bool {
        if std::mem::replace(&mut self.has_timeout, left.is_some()) || left.is_some() {
            let _ = self.stream.set_read_timeout(left);
        }
        match (&*self.stream).read(self.frames.room()) {
            Ok(bytes) => {
                self.frames.filled(bytes);
                bytes > 0
            }
            Err(cause) => matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted),
        }
    }
}
