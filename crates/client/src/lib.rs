//! The typed Rust API to a moot daemon. Every front uses it, and so can your programs.
//!
//! ```no_run
//! use agentmoot_client::{Client, Dial};
//! use agentmoot_protocol::ops::mail::{Inbox, Send};
//!
//! # fn main() -> agentmoot_protocol::Result<()> {
//! let mut client = Client::new(Dial::program(Some("bot".parse()?))?);
//! let sent = client.call(&Send::new("api".parse()?, "The build is green."))?;
//! println!("sent {}", sent.id);
//!
//! for message in client.call(&Inbox::default())?.messages {
//!     println!("{}: {}", message.from, message.text);
//! }
//! // Until this call, the mail would be returned again after a crash.
//! client.confirm()?;
//! # Ok(())
//! # }
//! ```
//!
//! [`Client`] makes one call at a time. [`link`] is the same connection for many at once.

mod dial;
mod link;
mod relay;

use std::time::Instant;

use agentmoot_protocol::catalogue::{Input, Operation};
use agentmoot_protocol::hook::{Facts, Hook, Reply};
use agentmoot_protocol::wire::{self, Request, Response, Ticket, Welcome};
use agentmoot_protocol::{Id, Result, Seq, Span, Timestamp, limits};

pub use self::dial::Dial;
pub use self::link::{Receiver, Sender, link, no_answer};

/// A connection that makes one call at a time. It connects on first use, and again if the daemon
/// restarts; a call that was under way then still takes effect exactly once.
pub struct Client {
    sender: Sender,
    receiver: Receiver,
    welcome: Option<Welcome>,
    lent: Vec<Seq>,
}

impl Client {
    pub fn new(dial: Dial) -> Self {
        let (sender, receiver) = link(dial);
        Self { sender, receiver, welcome: None, lent: Vec::new() }
    }

    pub fn call<O: Operation>(&mut self, op: &O) -> Result<O::Output> {
        wire::decode(&self.call_encoded(&Input::of(op)?, Id::fresh(Timestamp::now()))?)
    }

    /// Calls any operation. A change is made once for each `key`, however often it is asked for.
    pub fn call_encoded(&mut self, input: &Input, key: Id) -> Result<Vec<u8>> {
        let ticket = self.sender.call(input, key);
        self.answer(ticket, input.wait)
    }

    /// Reports a moment in an agent's life.
    pub fn hook(&mut self, hook: Hook, facts: Facts, call: Option<Id>) -> Result<Reply> {
        wire::decode(&self.ask(|ticket| Request::Hook { ticket, hook, facts, call })?)
    }

    /// Marks the mail in the answers so far as read. Call it once that mail has been put to use.
    /// After an error, such as a full disk, that mail may come again.
    pub fn confirm(&mut self) -> Result<()> {
        let mail = std::mem::take(&mut self.lent);
        if mail.is_empty() { Ok(()) } else { self.ask(|ticket| Request::Read { ticket, mail }).map(drop) }
    }

    pub fn stop_daemon(&mut self) -> Result<()> {
        self.ask(|ticket| Request::Stop { ticket }).map(drop)
    }

    /// What the daemon said of itself and of this front. It waits at most `patience`.
    pub fn welcome(&mut self, patience: Span) -> Result<&Welcome> {
        let deadline = Instant::now() + patience.into();
        loop {
            match self.welcome {
                Some(ref welcome) => return Ok(welcome),
                None => self.receive(deadline)?,
            };
        }
    }

    fn ask(&mut self, request: impl FnOnce(Ticket) -> Request) -> Result<Vec<u8>> {
        let ticket = self.sender.ask(request);
        self.answer(ticket, Span::ZERO)
    }

    fn answer(&mut self, asked: Ticket, wait: Span) -> Result<Vec<u8>> {
        self.sender.flush();
        let deadline = Instant::now() + wait.into() + limits::PATIENCE.into();
        loop {
            match self.receive(deadline).map_err(|cause| self.sender.give_up(asked, cause))? {
                Response::Done { ticket, output, lent } if ticket == asked => {
                    self.lent.extend(lent);
                    return Ok(output);
                }
                Response::Failed { ticket, error } if ticket == asked => return Err(error),
                _ => {}
            }
        }
    }

    fn receive(&mut self, deadline: Instant) -> Result<Response> {
        let response = self.receiver.next(Some(deadline))?.ok_or_else(no_answer)?;
        if let Response::Welcome(welcome) = &response {
            self.welcome = Some(welcome.clone());
        }
        Ok(response)
    }
}
