//! The agents that one server acts for. Usually that is one, whose mailbox the server holds, though
//! it may learn which only after the handshake. A server that is shared, or is a subagent's, holds
//! none, and its client names the conversation in each call.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use agentmoot_adapters::Session;
use agentmoot_client::{Client, Dial};
use agentmoot_protocol::ops::daemon::WakeChoice;
use agentmoot_protocol::wire::{Origin, Role, Wake, Welcome};
use agentmoot_protocol::{Code, Result, limits};
use serde_json::Value;

use crate::Options;
use crate::line::Line;

pub struct Agents {
    pub wake: Wake,
    own: Arc<Own>,
    /// The client has finished its handshake.
    is_ready: bool,
    /// Agents whose mailboxes another process holds, by conversation.
    guests: BTreeMap<String, Arc<Line>>,
}

/// The agent whose mailbox this server holds, or may come to.
struct Own {
    dial: Dial,
    session: Option<Arc<dyn Session>>,
    line: OnceLock<Arc<Line>>,
}

impl Own {
    /// Opens the line, once it is known whose it is.
    fn line(&self) -> Option<&Line> {
        if let Some(line) = self.line.get() {
            return Some(line);
        }
        let origin = match &self.session {
            Some(session) => Some(session.origin()?),
            None => None,
        };
        Some(self.line.get_or_init(|| {
            let mut dial = self.dial.clone();
            if let Role::Server { origin: unknown, .. } = &mut dial.role {
                *unknown = origin;
            }
            Line::open(dial, self.session.clone())
        }))
    }
}

impl Agents {
    pub fn new(options: &Options, client: &str) -> Self {
        let known =
            agentmoot_adapters::ALL.into_iter().find_map(|adapter| Some((adapter.name(), adapter.session(client)?)));
        let (client, session) =
            known.map_or((client, None), |(name, session)| (name, Some(Arc::<dyn Session>::from(session))));
        let role = Role::Server {
            name: options.name.clone(),
            project: agentmoot_host::current_project(),
            client: client.into(),
            origin: None,
            administers: options.toolsets.iter().any(|set| set == crate::tools::ADMIN),
        };
        let dial = Dial { home: options.home.clone(), role, starter: Some(options.program.clone()) };
        let wake = match options.wake {
            WakeChoice::Auto => session.as_ref().map_or(Wake::Typed, |session| session.wake()),
            WakeChoice::Channel => Wake::Channel,
            WakeChoice::Off => Wake::Off,
        };
        Self {
            wake,
            own: Arc::new(Own { dial, session, line: OnceLock::new() }),
            is_ready: false,
            guests: BTreeMap::new(),
        }
    }

    pub fn lines(&self) -> impl Iterator<Item = &Line> {
        self.own.line.get().into_iter().chain(self.guests.values()).map(Arc::as_ref)
    }

    pub fn greeting(&self, patience: Duration) -> Option<Result<Welcome>> {
        self.own.line().map(|line| line.greeting(patience))
    }

    pub fn session(&self) -> Option<Arc<dyn Session>> {
        self.own.session.clone()
    }

    pub fn capabilities(&self) -> Option<Value> {
        self.own.session.as_ref()?.capabilities()
    }

    pub fn listen(&mut self) {
        self.is_ready = true;
        if let Some(line) = self.own.line() {
            return line.listen(self.wake);
        }
        let (own, wake) = (self.own.clone(), self.wake);
        std::thread::spawn(move || {
            own.session.iter().for_each(|session| session.discover());
            if let Some(line) = own.line() {
                line.listen(wake);
                line.flush();
            } else {
                let _ = Client::new(Dial { role: Role::Shared, ..own.dial.clone() }).welcome(limits::PATIENCE);
            }
        });
    }

    /// The line of the agent that makes a tool call with this `_meta`.
    pub fn line_for(&mut self, meta: &Value) -> Result<&Line> {
        let conversation = self.own.session.as_ref().and_then(|session| session.caller(meta));
        if let Some(own) = self.own.line() {
            // This very call may have shown whose the server is.
            if self.is_ready {
                own.listen(self.wake);
            }
            return Ok(own);
        }
        let conversation = conversation.ok_or_else(|| {
            Code::Forbidden.error("the client did not say which agent calls", "Ask your person to run `moot doctor`.")
        })?;
        let role = Role::Hook(Origin { process: None, conversation: Some(conversation.clone()) });
        Ok(self.guests.entry(conversation).or_insert_with(|| Line::open(Dial { role, ..self.own.dial.clone() }, None)))
    }
}
