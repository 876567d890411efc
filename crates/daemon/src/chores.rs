//! What the daemon does at a time rather than on a request. With none due, it sleeps.

use std::collections::BTreeMap;

use agentmoot_hub::{Group, MemberId};
use agentmoot_protocol::Timestamp;

use crate::state::State;
use crate::writer::{Effect, then};
use crate::{agents, approvals, audit, guards, mail, retention, routes, teams};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Chore {
    SaveMarks,
    SaveAnswers,
    Expire,
    Prune,
    NoteDeaths,
    SweepPrompts,
    /// Store the guards that have tripped, and tell the person.
    TellTrips,
    /// Write the notes that wait for the audit trail.
    Audit,
    /// The same, with every count of refusals so far.
    AuditAll,
    PruneAudit,
    /// Tell the desktops that something waits for approval.
    Notify,
    /// Tell the person's other machines that the queue of approvals has changed.
    QueueChanged,
    /// Have a round, at whose end the overview is looked at.
    Overview,
    /// Save the letters that a hub has not taken in time.
    Spill,
    /// Tell the hubs how far their logs are on this disk.
    Acknowledge,
    /// Tell the teams what the agents are doing.
    Announce,
    /// Refuse the letters that could not be made. Like any round, it ends by sending what waits.
    Transmit,
    /// Go on with the calls that have awaited something for too long.
    Overdue,
    /// See to the viewers that ask no more and the questions to other machines, as any round does at its end.
    Viewers,
    /// Store which agent and conversation this session would be resumed as.
    SaveResident(agentmoot_protocol::Id),
    /// Decide again whether this agent's doorbell should ring.
    Attend(MemberId),
    /// Tell those who wait for this agent that it is idle or gone.
    FollowUp(MemberId),
}

#[derive(Default)]
pub struct Chores {
    planned: BTreeMap<Chore, Timestamp>,
    pub pruning: retention::Pass,
    pub answers: Vec<routes::Answer>,
}

impl Chores {
    /// Has a chore done no later than `at`.
    pub fn plan(&mut self, chore: Chore, at: Timestamp) {
        self.planned.entry(chore).and_modify(|planned| *planned = at.min(*planned)).or_insert(at);
    }

    /// A chore that runs early plans itself again.
    pub fn timers(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.planned.values_mut()
    }

    pub fn next(&self) -> Option<Timestamp> {
        self.planned.values().min().copied()
    }
}

pub fn prepare(state: &mut State, group: &mut Group) -> Vec<Effect> {
    let now = state.now;
    let due: Vec<_> = state.chores.planned.extract_if(.., |_, at| *at <= now).collect();
    let effects = due.into_iter().map(|(chore, _)| match chore {
        Chore::SaveMarks => mail::save_marks(state, group),
        Chore::SaveAnswers => routes::save_answers(state, group),
        Chore::Expire => mail::expire(state, group),
        Chore::Prune => retention::prune(state, group),
        Chore::NoteDeaths => agents::note_deaths(state, group),
        Chore::SweepPrompts => approvals::prompts::sweep(state, group),
        Chore::Audit => audit::flush(state, group, false),
        Chore::AuditAll => audit::flush(state, group, true),
        Chore::PruneAudit => audit::prune(state, group),
        Chore::TellTrips => guards::tell_trips(state, group),
        Chore::Notify => approvals::notify(),
        Chore::QueueChanged => then(|state| drop(state.ask_siblings(&approvals::Word::Changed))),
        Chore::Overview => then(|_| {}),
        Chore::Spill => teams::spill(state, group),
        Chore::Acknowledge => teams::acknowledge(state, group),
        Chore::Announce => teams::announce(),
        Chore::Transmit => teams::refuse_unsendable(state, group),
        Chore::Overdue => then(State::resume_overdue),
        Chore::Viewers => then(|_| {}),
        Chore::SaveResident(id) => crate::sessions::save_resident(state, group, id),
        Chore::FollowUp(member) => mail::follow_up(state, group, member),
        Chore::Attend(member) => then(move |state| state.touched.extend([member])),
    });
    effects.collect()
}
