//! The sessions of other machines, and their visits to this one's.
//!
//! A person's call travels, sealed, to the machine that runs the session, which serves it as it would a
//! front's if its own person has granted that.
//!
//! 1. The asking machine knocks, and is given a pass: random, short-lived, and the end of any before it.
//! 2. Each request names the pass and its turn, and is taken only in that turn. So a hub can play none
//!    twice, late or out of order, and none after a restart, which forgets the pass.
//! 3. The answer comes in parts, each when it is asked for, so mail never queues behind a long one.
//!
//! [`calls`], [`fleet`] and [`line`] ask; [`visits`] answers.

pub mod calls;
pub mod fleet;
pub mod grants;
mod line;
mod machines;
mod visits;

use std::collections::{BTreeMap, HashMap};

use agentmoot_hub::{Group, Mesh};
use agentmoot_protocol::ops::audit::Note;
use agentmoot_protocol::{Error, Id, Result, Span, Timestamp, limits};
use serde::{Deserialize, Serialize};

pub use self::machines::Remote;
pub use self::visits::Visitor;
use crate::state::State;
use crate::teams::Whisper;
use crate::writer::{Effect, then};

/// What machines say to each other about sessions. An answer has the id of what it answers.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Word {
    Knock,
    Pass(Id),
    Ask {
        pass: Id,
        turn: u64,
        request: Request,
    },
    /// Asks for the part of an answer that starts at this byte.
    More(usize),
    /// Nobody waits for the answer any longer.
    Cancel,
    Part {
        from: usize,
        of: usize,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    Failed(Error),
    /// The request's pass does not hold. Unless it is `untaken`, it may be a copy of one that was served.
    Void {
        untaken: bool,
    },
    /// Whether the sender lets the reader watch its sessions.
    Shows(bool),
}

/// A call, as it travels.
#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    op: String,
    key: Id,
    #[serde(with = "serde_bytes")]
    input: Vec<u8>,
    wait: Span,
    /// Tells the viewers on one machine apart.
    seat: u32,
}

pub struct Far {
    grants: Vec<grants::Row>,
    lines: BTreeMap<Remote, line::Line>,
    fleet: fleet::Fleet,
    visits: visits::Visits,
    /// When each thing that is done again and again was last noted in the audit trail.
    noted: HashMap<[String; 3], Timestamp>,
}

impl Far {
    /// It has no grants until [`State::reload_teams`].
    pub fn load(mesh: &Mesh) -> Result<Self> {
        Ok(Self {
            grants: Vec::new(),
            lines: BTreeMap::new(),
            fleet: fleet::Fleet::load(mesh)?,
            visits: visits::Visits::default(),
            noted: HashMap::new(),
        })
    }

    pub fn timers(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.lines.values_mut().flat_map(line::Line::timers).chain(self.fleet.timers()).chain(self.noted.values_mut())
    }
}

/// What this machine does about another's word.
pub fn hear(state: &State, group: &mut Group, from: Remote, id: Id, word: Word) -> Effect {
    match word {
        Word::Shows(shows) => fleet::hear_offer(state, group, from, shows),
        Word::Knock => then(move |state| state.give_pass(from, id)),
        Word::Ask { pass, turn, request } => then(move |state| state.take_request(from, id, pass, turn, request)),
        Word::More(start) => then(move |state| state.send_more(from, id, start)),
        Word::Cancel => then(move |state| state.cancel_request(from, id)),
        Word::Pass(_) | Word::Part { .. } | Word::Failed(_) | Word::Void { .. } => {
            then(move |state| state.hear_answer(from, id, word))
        }
    }
}

impl State {
    /// At the end of a round.
    pub fn settle_far(&mut self) {
        self.end_revoked();
        self.drop_unfetched();
        self.give_up_overdue();
        self.follow_fleets();
        self.send_questions();
    }

    fn tell_far(&self, to: Remote, id: Id, word: Word) {
        let said = self.whisper(to.team, to.machine, id, &Whisper::Sessions(word));
        let _ = said.inspect_err(|error| tracing::warn!(%error, "cannot write to another machine"));
    }

    /// For what a viewer does at every key or frame.
    fn audit_now_and_then(&mut self, note: Note) {
        let key = [&note.actor, &note.target, &note.detail].map(String::clone);
        self.far.noted.retain(|_, at| self.now - *at < limits::NOTED_FOR);
        if !self.far.noted.contains_key(&key) {
            self.far.noted.insert(key, self.now);
            self.audit_soon(note);
        }
    }
}
