//! Calls to the daemon that never block the screen. Each names what to do with its answer.

use std::collections::HashMap;
use std::sync::mpsc;

use agentmoot_client::{Dial, Sender, link};
use agentmoot_host::Program;
use agentmoot_protocol::catalogue::{Input, Operation};
use agentmoot_protocol::ops::mail::MessageGet;
use agentmoot_protocol::render::Reader;
use agentmoot_protocol::wire::{self, Request, Response, Role, Ticket};
use agentmoot_protocol::{Error, Id, Result, Seq, Timestamp};

use super::Event;
use super::app::App;

/// A call that waits makes a link start a daemon. So reads, of which some always wait, have a link that cannot:
/// they would undo `moot daemon stop`. The other starts one after a crash, and when the person acts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Line {
    Reads,
    Acts,
}

type Then = Box<dyn FnOnce(&mut App, Result<Vec<u8>>, Vec<Seq>)>;

pub struct Daemon {
    reads: Sender,
    acts: Sender,
    awaited: HashMap<(Line, Ticket), (&'static str, Then)>,
    /// Why there is no connection.
    pub trouble: Option<Error>,
}

impl Daemon {
    pub fn connect(mut dial: Dial, starter: Program, events: &mpsc::Sender<Event>) -> Self {
        if let Role::Command { reader, .. } = &mut dial.role {
            // Only a program gets whole texts from a search.
            *reader = Reader::Program;
        }
        let open = |line, dial| {
            let ((sender, mut receiver), events) = (link(dial), events.clone());
            std::thread::spawn(move || {
                while let Some(response) = receiver.next(None).transpose()
                    && events.send(Event::Daemon(line, Box::new(response))).is_ok()
                {}
            });
            sender
        };
        let acts = open(Line::Acts, Dial { starter: Some(starter), ..dial.clone() });
        Self { reads: open(Line::Reads, dial), acts, awaited: HashMap::new(), trouble: None }
    }

    pub fn flush(&self) {
        self.reads.flush();
        self.acts.flush();
    }

    pub fn is_reading<O: Operation>(&self) -> bool {
        self.awaited.iter().any(|((line, _), (name, _))| *line == Line::Reads && *name == O::SPEC.name)
    }

    /// Whether something that the person asked for has yet to be answered.
    pub fn is_acting(&self) -> bool {
        !self.acts.is_settled()
    }

    pub fn stop_reading<O: Operation>(&mut self) {
        let is_it =
            |(line, _): &(Line, Ticket), (name, _): &mut (&str, Then)| *line == Line::Reads && *name == O::SPEC.name;
        self.awaited.extract_if(is_it).for_each(|((_, ticket), _)| self.reads.cancel(ticket));
    }

    fn call(&mut self, line: Line, input: &Input, then: Then) {
        let sender = if line == Line::Reads { &self.reads } else { &self.acts };
        self.awaited.insert((line, sender.call(input, Id::fresh(Timestamp::now()))), (input.spec.name, then));
    }

    /// Fetching a message lends it, and confirming the loan makes it read. If that fails it stays unread.
    pub fn mark_read(&mut self, id: Id) {
        let Ok(input) = Input::of(&MessageGet { id, offset: 0 }) else { return };
        let confirm = |app: &mut App, _, mail| _ = app.daemon.reads.ask(|ticket| Request::Read { ticket, mail });
        self.call(Line::Reads, &input, Box::new(confirm));
    }
}

impl App {
    /// It replaces any earlier read of the same operation, so no answer is ever to an old question.
    pub fn read<O: Operation>(&mut self, op: &O, then: impl FnOnce(&mut App, O::Output) + 'static) {
        self.daemon.stop_reading::<O>();
        self.call(Line::Reads, op, |app, outcome| match outcome {
            Ok(output) => then(app, output),
            Err(error) => app.complain(&error),
        });
    }

    /// Goes on reading a stream.
    pub fn follow<O: Operation + Clone>(&mut self, op: O, each: fn(&mut App, O::Output)) {
        self.read(&op.clone(), move |app, output| {
            op.then(&output).into_iter().for_each(|next| app.follow(next, each));
            each(app, output);
        });
    }

    pub fn act<O: Operation>(&mut self, op: &O, then: impl FnOnce(&mut App, Result<O::Output>) + 'static) {
        self.call(Line::Acts, op, then);
    }

    pub fn call<O: Operation>(&mut self, line: Line, op: &O, then: impl FnOnce(&mut App, Result<O::Output>) + 'static) {
        let input = match Input::of(op) {
            Ok(input) => input,
            Err(error) => return then(self, Err(error)),
        };
        let decode =
            |app: &mut App, output: Result<Vec<u8>>, _| then(app, output.and_then(|bytes| wire::decode(&bytes)));
        self.daemon.call(line, &input, Box::new(decode));
    }

    pub fn hear(&mut self, line: Line, response: Result<Response>) {
        let (ticket, outcome, lent) = match (response, line) {
            (Ok(Response::Done { ticket, output, lent }), _) => (ticket, Ok(output), lent),
            (Ok(Response::Failed { ticket, error }), _) => (ticket, Err(error), Vec::new()),
            (Ok(Response::Welcome(_)), Line::Reads) => {
                self.daemon.trouble = None;
                return self.connected();
            }
            (Err(error), Line::Reads) => return self.daemon.trouble = Some(error),
            (Err(error), Line::Acts) => return self.give_up(&error),
            (Ok(_), _) => return,
        };
        if let Some((_, then)) = self.daemon.awaited.remove(&(line, ticket)) {
            then(self, outcome, lent);
        }
    }

    /// No daemon can be started. What the person asked for must not happen hours later, when one can.
    fn give_up(&mut self, cause: &Error) {
        let acts: Vec<_> = self.daemon.awaited.extract_if(|(line, _), _| *line == Line::Acts).collect();
        for ((_, ticket), (_, then)) in acts {
            let error = self.daemon.acts.give_up(ticket, cause.clone());
            then(self, Err(error), Vec::new());
        }
    }
}
