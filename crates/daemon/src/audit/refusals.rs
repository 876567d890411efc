//! Refusals in the audit trail. The first of a kind is noted at once and its repeats as one count, so
//! that an agent in a loop cannot fill the disk.

use std::collections::HashMap;

use agentmoot_hub::Group;
use agentmoot_protocol::catalogue::{Effect as Changes, Spec};
use agentmoot_protocol::ops::audit::{AuditKind, Note};
use agentmoot_protocol::{Code, Error, Span, Timestamp};

use crate::approvals::credentials;
use crate::chores::Chore;
use crate::socket::FrontId;
use crate::state::State;
use crate::writer::Effect;

/// Repeats are counted for so long, and then noted.
const WINDOW: Span = Span::seconds(60);

/// By who was refused what, and how: until when they are counted, and the latest with their count.
#[derive(Default)]
pub struct Repeats(HashMap<Refusal, (Timestamp, Option<Note>)>);

type Refusal = (String, &'static str, Code);

impl State {
    /// A read that finds nothing is no attempt at anything, and what is held has been noted as that.
    pub fn audit_refusal(&mut self, front: FrontId, spec: &'static Spec, error: &Error) {
        if (spec.effect == Changes::Read && error.code != Code::Forbidden) || error.code == Code::Held {
            return;
        }
        let member = self.caller(front).ok().map(|caller| caller.member);
        let actor = member.map_or_else(|| "(an unknown agent)".into(), |member| self.actor_at(front, member));
        let note = Note::new(AuditKind::Refused, actor, spec.name, credentials::mask(&error.message));
        let key = (note.actor.clone(), spec.name, error.code);
        if let Some((_, latest)) = self.audit.repeats.0.get_mut(&key) {
            *latest = Some(Note { count: latest.as_ref().map_or(1, |latest| latest.count.saturating_add(1)), ..note });
        } else {
            self.audit.repeats.0.insert(key, (self.now + WINDOW, None));
            self.audit_soon(note);
        }
    }
}

/// Writes the notes that wait, and the counts whose window has closed, or with `all` every count.
pub fn flush(state: &mut State, group: &mut Group, all: bool) -> Effect {
    let (now, audit) = (state.now, &mut state.audit);
    let mut notes = std::mem::take(&mut audit.waiting);
    audit.repeats.0.retain(|_, (until, latest)| {
        notes.extend(latest.take_if(|_| all || *until <= now));
        *until > now
    });
    let next = audit.repeats.0.values().map(|(until, _)| *until).min();
    let written = if notes.is_empty() { Ok(()) } else { group.change(|tx| state.audit_all(tx, notes.iter().cloned())) };
    Box::new(move |state, committed| {
        next.into_iter().for_each(|next| state.chores.plan(Chore::Audit, next));
        if committed.clone().and(written).is_err() {
            state.audit.waiting.splice(..0, notes);
            state.chores.plan(Chore::Audit, state.now + Span::seconds(1));
        }
    })
}
