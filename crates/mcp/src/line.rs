//! One agent's line to the daemon: its calls on the way there, and all that comes back.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use agentmoot_adapters::Session;
use agentmoot_client::{Dial, Receiver, Sender, link, no_answer};
use agentmoot_protocol::catalogue::{Effect, Entry, Input};
use agentmoot_protocol::hook::doorbell;
use agentmoot_protocol::render::{Page, Reader};
use agentmoot_protocol::wire::{Request, Response, Ringing, Ticket, Wake, Welcome};
use agentmoot_protocol::{Activity, Error, Id, Result, Seq, Span, Timestamp, limits};
use serde_json::value::RawValue;

use crate::push;
use crate::rpc::{Output, RequestId};

/// Pushes that follow each other closely are confirmed together, this often.
const CONFIRM_EVERY: Duration = Duration::from_millis(10);

pub struct Line {
    sender: Sender,
    session: Option<Arc<dyn Session>>,
    state: Mutex<State>,
    /// Signals the first word from the daemon.
    greeted: Condvar,
    timekeeper: OnceLock<Thread>,
}

#[derive(Default)]
struct State {
    pending: BTreeMap<Ticket, Pending>,
    greeting: Option<Result<Welcome>>,
    /// The one that `pushed` is a place in. Resuming another conversation changes it.
    mailbox: Option<Seq>,
    // What the daemon is told again on each new connection.
    wake: Option<Wake>,
    pushed: Option<Seq>,
    seen: Option<Activity>,
}

struct Pending {
    id: RequestId,
    entry: &'static Entry,
    waits: bool,
    deadline: Instant,
}

impl Line {
    pub fn open(dial: Dial, session: Option<Arc<dyn Session>>) -> Arc<Self> {
        let (sender, receiver) = link(dial);
        let line = Arc::new(Self {
            sender,
            session,
            state: Mutex::default(),
            greeted: Condvar::new(),
            timekeeper: OnceLock::new(),
        });
        line.spawn(|line| line.pump(receiver));
        line.timekeeper.get_or_init(|| line.spawn(Self::keep_time));
        if line.session.is_some() {
            line.spawn(|line| line.session.iter().for_each(|session| session.watch(&|activity| line.see(activity))));
        }
        line
    }

    fn spawn(self: &Arc<Self>, work: impl FnOnce(&Self) + Send + 'static) -> Thread {
        let line = self.clone();
        thread::spawn(move || work(&line)).thread().clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The daemon's welcome, or why there is none after `patience`.
    pub fn greeting(&self, patience: Duration) -> Result<Welcome> {
        let waited = self.greeted.wait_timeout_while(self.state(), patience, |state| state.greeting.is_none());
        waited.unwrap_or_else(PoisonError::into_inner).0.greeting.clone().unwrap_or_else(|| Err(no_answer()))
    }

    /// From now on the agent may be woken.
    pub fn listen(&self, wake: Wake) {
        let mut state = self.state();
        if state.wake.replace(wake).is_none() {
            self.sender.tell(&Request::Listen { wake, pushed: state.pushed });
        }
    }

    fn see(&self, activity: Activity) {
        if self.state().seen.replace(activity) == Some(Activity::Gone) && activity != Activity::Gone {
            // Any request with an answer makes a new connection.
            self.sender.ask(|ticket| Request::Read { ticket, mail: Vec::new() });
        }
        self.sender.tell(&Request::Seen { activity });
        self.flush();
    }

    pub fn call(&self, id: RequestId, entry: &'static Entry, mut input: Input) {
        input.wait = input.wait.min(limits::MCP_WAIT);
        let deadline = Instant::now() + input.wait.into() + limits::PATIENCE.into();
        let mut state = self.state();
        let ticket = self.sender.call(&input, Id::fresh(Timestamp::now()));
        state.pending.insert(ticket, Pending { id, entry, waits: input.wait > Span::ZERO, deadline });
        self.timekeeper.get().inspect(|timekeeper| timekeeper.unpark());
    }

    /// A cancelled call gets no answer, and reads nothing.
    pub fn cancel(&self, id: &RawValue) {
        self.withdraw(|call| call.id.get() == id.get());
    }

    fn withdraw(&self, which: impl Fn(&Pending) -> bool) {
        self.state().pending.extract_if(.., |_, call| which(call)).for_each(|(ticket, _)| self.sender.cancel(ticket));
    }

    pub fn flush(&self) {
        self.sender.flush();
    }

    /// The client has said its last. What it asked for is still done, but no more mail is awaited.
    pub fn finish(&self) {
        self.withdraw(|call| call.waits && call.entry.spec.effect == Effect::Read);
        self.flush();
        let began = Instant::now();
        while !(self.state().pending.is_empty() && self.sender.is_settled())
            && began.elapsed() < Duration::from_millis(1500)
        {
            thread::sleep(Duration::from_millis(1));
        }
        thread::sleep(2 * CONFIRM_EVERY);
    }

    /// Fails the calls that a hung daemon leaves unanswered. With none under way, it sleeps.
    fn keep_time(&self) {
        loop {
            if self.state().pending.is_empty() {
                thread::park();
            }
            thread::sleep(Duration::from_millis(500));
            let mut output = Output::default();
            self.fail(&mut output, &no_answer(), |call| call.deadline <= Instant::now());
            output.flush();
            self.flush();
        }
    }

    fn fail(&self, output: &mut Output, cause: &Error, which: impl Fn(&Pending) -> bool) {
        for (ticket, call) in self.state().pending.extract_if(.., |_, call| which(call)) {
            output.tool_result(&call.id, Err(self.sender.give_up(ticket, cause.clone())));
        }
    }

    /// Writes out whatever the daemon has said, and only then confirms it.
    fn pump(&self, mut receiver: Receiver) {
        let (mut output, mut confirmed_at, mut unconfirmed) = (Output::default(), None::<Instant>, None);
        loop {
            let due = confirmed_at.map(|last| last + CONFIRM_EVERY);
            let (mut next, mut read) = (receiver.next(due.filter(|_| unconfirmed.is_some())), Vec::new());
            let now = Timestamp::now();
            while let Some(response) = next.transpose() {
                match response {
                    Ok(Response::Push { seq, message }) => {
                        push::mail(&mut output, &message, now);
                        unconfirmed = Some(seq);
                    }
                    Ok(response) => self.receive(response, &mut output, &mut read, now),
                    Err(error) => {
                        self.fail(&mut output, &error, |_| true);
                        self.greet(Err(error));
                    }
                }
                next = receiver.buffered();
            }
            output.flush();
            if !read.is_empty() {
                self.sender.ask(|ticket| Request::Read { ticket, mail: read });
            }
            if let Some(through) = unconfirmed {
                self.state().pushed = Some(through);
                if due.is_none_or(|due| due <= Instant::now()) {
                    self.sender.tell(&Request::Pushed { through });
                    (confirmed_at, unconfirmed) = (Some(Instant::now()), None);
                }
            }
            self.flush();
        }
    }

    fn receive(&self, response: Response, output: &mut Output, read: &mut Vec<Seq>, now: Timestamp) {
        let mut answer = |ticket, outcome: Result<(Vec<u8>, Vec<Seq>)>| {
            let Some(call) = self.state().pending.remove(&ticket) else { return };
            let rendered = outcome.and_then(|(encoded, lent)| {
                let mut page = Page::new(Reader::Model, now);
                (call.entry.render)(&encoded, &mut page)?;
                read.extend(lent);
                Ok(page.finish())
            });
            output.tool_result(&call.id, rendered);
        };
        match response {
            Response::Done { ticket, output, lent } => answer(ticket, Ok((output, lent))),
            Response::Failed { ticket, error } => answer(ticket, Err(error)),
            Response::Note(text) => {
                // The next daemon must not take this for a new process, and say it again.
                self.state().pushed.get_or_insert(Seq::START);
                push::note(output, &text);
            }
            Response::Ring { bell } => {
                let outcome = self
                    .session
                    .as_ref()
                    .map_or(Ringing::Failed("this client has none".into()), |session| session.ring(&doorbell(bell)));
                self.sender.tell(&Request::Rang { bell, outcome });
            }
            Response::Welcome(welcome) => self.greet(Ok(welcome)),
            Response::Push { .. } | Response::Ping { .. } | Response::Refused(_) | Response::Bye => {}
        }
    }

    fn greet(&self, greeting: Result<Welcome>) {
        let mut state = self.state();
        match &greeting {
            Ok(welcome) => {
                if std::mem::replace(&mut state.mailbox, welcome.mailbox) != welcome.mailbox {
                    state.pushed = None;
                }
                state.seen.inspect(|activity| self.sender.tell(&Request::Seen { activity: *activity }));
                state.wake.inspect(|wake| self.sender.tell(&Request::Listen { wake: *wake, pushed: state.pushed }));
            }
            Err(error) if !matches!(&state.greeting, Some(Err(last)) if last == error) => {
                drop(writeln!(io::stderr(), "moot: {error}"))
            }
            Err(_) => {}
        }
        state.greeting = Some(greeting);
        self.greeted.notify_all();
    }
}
