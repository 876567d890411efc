//! Keeps a permission prompt in the person's queue for as long as its dialog is open.

use std::time::Instant;

use agentmoot_protocol::prompt::{Prompt, Ruling};
use agentmoot_protocol::wire::{self, Request, Response};
use agentmoot_protocol::{Code, limits};

use crate::Client;

impl Client {
    /// Waits for the person's word on a prompt, through any number of daemons. There is none if the
    /// dialog never opens, or closes first. `is_open` is `None` when it cannot tell just now.
    pub fn relay(mut self, prompt: Prompt, is_open: impl Fn() -> Option<bool>) -> Option<Ruling> {
        // A client may keep its dialog back until its hooks have ended, or have no terminal for one.
        let deadline = Instant::now() + limits::DIALOG_OPENS.into();
        while is_open() != Some(true) {
            if Instant::now() > deadline {
                return None;
            }
            std::thread::sleep(limits::DIALOG_CHECK.into());
        }
        self.sender.ask(|ticket| Request::Relay { ticket, prompt });
        self.sender.flush();
        while is_open() != Some(false) {
            match self.receiver.next(Some(Instant::now() + limits::DIALOG_CHECK.into())) {
                Ok(Some(Response::Done { output, .. })) => return wire::decode(&output).ok()?,
                Ok(Some(Response::Failed { .. })) => return None,
                Err(error) if error.code != Code::Unavailable => return None,
                _ => {}
            }
        }
        None
    }
}
