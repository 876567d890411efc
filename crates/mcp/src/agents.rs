//! The agents that one server acts for. Usually that is one, whose mailbox the server holds. A client
//! that shares its servers names the conversation in each call instead.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use agentmoot_adapters::Session;
use agentmoot_client::Dial;
use agentmoot_protocol::ops::daemon::WakeChoice;
use agentmoot_protocol::wire::{Origin, Role, Wake, Welcome};
use agentmoot_protocol::{Code, Result};
use serde_json::Value;

use crate::Options;
use crate::line::Line;

pub struct Agents {
    pub wake: Wake,
    dial: Dial,
    session: Option<Arc<dyn Session>>,
    own: Option<Arc<Line>>,
    /// Agents whose mailboxes another process holds, by conversation.
    guests: BTreeMap<String, Arc<Line>>,
}

impl Agents {
    pub fn new(options: &Options, client: &str) -> Self {
        let known =
            agentmoot_adapters::ALL.into_iter().find_map(|adapter| Some((adapter.name(), adapter.session(client)?)));
        let (client, session) =
            known.map_or((client, None), |(name, session)| (name, Some(Arc::<dyn Session>::from(session))));
        let origin = session.as_ref().and_then(|session| session.origin());
        let holds_mailbox = session.is_none() || origin.is_some();
        let role = Role::Server {
            name: options.name.clone(),
            project: agentmoot_host::current_project(),
            client: client.into(),
            origin,
        };
        let dial = Dial { home: options.home.clone(), role, starter: Some(options.program.clone()) };
        let wake = match options.wake {
            WakeChoice::Auto => session.as_ref().map_or(Wake::Off, |session| session.wake()),
            WakeChoice::Channel => Wake::Channel,
            WakeChoice::Off => Wake::Off,
        };
        let own = holds_mailbox.then(|| Line::open(dial.clone(), session.clone()));
        Self { wake, dial, session, own, guests: BTreeMap::new() }
    }

    pub fn lines(&self) -> impl Iterator<Item = &Line> {
        self.own.iter().chain(self.guests.values()).map(Arc::as_ref)
    }

    pub fn greeting(&self, patience: Duration) -> Option<Result<Welcome>> {
        self.own.as_ref().map(|line| line.greeting(patience))
    }

    pub fn listen(&self) {
        self.own.iter().for_each(|line| line.listen(self.wake));
    }

    /// The line of the agent that makes a tool call with this `_meta`.
    pub fn line_for(&mut self, meta: &Value) -> Result<&Line> {
        if let Some(own) = &self.own {
            return Ok(own);
        }
        let conversation = self.session.as_ref().and_then(|session| session.caller(meta));
        let conversation = conversation.ok_or_else(|| {
            Code::Forbidden.error("the client did not say which agent calls", "Ask your person to run `moot doctor`.")
        })?;
        let role = Role::Hook(Origin { process: None, conversation: Some(conversation.clone()) });
        Ok(self.guests.entry(conversation).or_insert_with(|| Line::open(Dial { role, ..self.dial.clone() }, None)))
    }
}
