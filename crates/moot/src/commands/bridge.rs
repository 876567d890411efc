//! `hook --bridge`: holds an agent's mailbox for a plugin inside its client, for as long as the plugin
//! runs. It passes on what the client shows, and rings.

use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};

use agentmoot_adapters::{Adapter, Session};
use agentmoot_client::{Dial, Sender, link};
use agentmoot_host::{Home, Program};
use agentmoot_protocol::hook::doorbell;
use agentmoot_protocol::wire::{Conversations, Request, Response, Role, Wake};
use agentmoot_protocol::{Activity, Code, Result};

use super::Context;
use super::hook::exit_after;

pub fn bridge(context: &Context, adapter: &dyn Adapter) -> Result<ExitCode> {
    let unused =
        || Code::InvalidInput.error(format!("no plugin of {} reported", adapter.title()), "Leave --bridge to plugins.");
    let session = adapter.bridge().ok_or_else(unused)?;
    let role = Role::Server {
        name: context.name.clone(),
        project: agentmoot_host::current_project(),
        client: adapter.name().into(),
        origin: session.origin(),
        administers: false,
    };
    let (sender, mut receiver) = link(Dial { home: Home::from_env()?, role, starter: Some(Program::current()?) });
    let bridge = Arc::new(Bridge { session, sender, told: Mutex::default() });
    let watcher = bridge.clone();
    exit_after(move || watcher.session.watch(&|activity| watcher.tell(Some(activity))));
    loop {
        match receiver.next(None) {
            Ok(Some(Response::Welcome(_))) => bridge.tell(None),
            Ok(Some(Response::Ring { bell })) => {
                let outcome = bridge.session.ring(&doorbell(bell));
                bridge.sender.tell(&Request::Rang { bell, outcome });
                bridge.sender.flush();
            }
            Err(error) if error.code != Code::Unavailable => return Err(error),
            _ => {}
        }
    }
}

struct Bridge {
    session: Box<dyn Session>,
    sender: Sender,
    told: Mutex<Option<Status>>,
}

#[derive(PartialEq)]
struct Status {
    conversations: Conversations,
    activity: Activity,
    wake: Wake,
}

impl Bridge {
    /// Tells the daemon of a change, or with `None` tells a new connection everything again.
    fn tell(&self, news: Option<Activity>) {
        let mut told = self.told.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(activity) = news.or(told.as_ref().map(|told| told.activity)) else { return };
        let now = Status { conversations: self.session.conversations(), activity, wake: self.session.wake() };
        if news.is_none() || told.as_ref() != Some(&now) {
            self.sender.tell(&Request::Shows(now.conversations.clone()));
            self.sender.tell(&Request::Seen { activity });
            self.sender.tell(&Request::Listen { wake: now.wake, pushed: None });
            self.sender.flush();
        }
        *told = Some(now);
    }
}
