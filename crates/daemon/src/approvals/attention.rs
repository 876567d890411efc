//! Tells the person, on each of their desktops, that something waits for them. It says how many and
//! where, and never anybody's words.

use std::cell::Cell;
use std::collections::BTreeSet;

use agentmoot_protocol::render::count;
use agentmoot_protocol::{Address, Id, Span, Timestamp, limits};

use super::Word;
use crate::chores::Chore;
use crate::state::State;
use crate::teams::Team;
use crate::writer::{Effect, then};

/// What is answered this soon, by someone who was looking anyway, needs no notification.
const GRACE: Span = Span::seconds(1);
/// The least time between two notifications of this machine's approvals.
const APART: Span = Span::seconds(10);

#[derive(Default)]
pub struct Attention {
    is_called: Cell<bool>,
    told: BTreeSet<Id>,
    quiet_until: Timestamp,
    has_changed: Cell<bool>,
    /// Counts the changes of the queue, here and on the person's other machines.
    pub(super) changes: u64,
}

pub(super) fn waiting(approvals: usize, on: Option<&Address>) -> String {
    let place = on.map(|machine| format!(" on {machine}")).unwrap_or_default();
    format!("Waiting for you{place}: {}. Run moot approvals.", count(approvals, "approval"))
}

pub fn notify() -> Effect {
    then(|state| {
        let Ok(pending) = state.waiting_here() else { return };
        let ids: BTreeSet<_> = pending.iter().map(|pending| pending.id).collect();
        if !ids.is_subset(&std::mem::replace(&mut state.attention.told, ids.clone())) {
            state.attention.quiet_until = state.now + APART;
            state.tell_desktop(&waiting(ids.len(), None));
            let _ = state.ask_siblings(&Word::Waiting(ids.len()));
        }
    })
}

impl State {
    /// Something may have begun to wait. The queue is looked at only later, so a change that fails does no harm.
    pub fn call_for_attention(&self) {
        self.attention.is_called.set(true);
    }

    /// Something may have entered or left the queue.
    pub(super) fn queue_changed(&self) {
        self.attention.has_changed.set(true);
    }

    /// It differs whenever `approvals` may answer otherwise, as it may when a machine comes or goes.
    pub fn approvals_revision(&self) -> Id {
        let online: Vec<_> = self.teams.all.values().map(Team::online_machines).collect();
        Id::derived(&format!("{:?} {} {online:?}", self.started, self.attention.changes))
    }

    /// At the end of a round.
    pub fn plan_attention(&mut self) {
        if self.attention.has_changed.take() {
            self.attention.changes += 1;
            self.chores.plan(Chore::QueueChanged, self.now + limits::OVERVIEW_PAUSE);
        }
        if self.attention.is_called.take() {
            self.chores.plan(Chore::Notify, self.attention.quiet_until.max(self.now + GRACE));
        }
    }

    pub fn tell_desktop(&self, body: &str) {
        let program = match self.settings.notify.command.as_str() {
            "off" => return,
            "auto" => None,
            program => Some(program),
        };
        // A server has no desktop, and that is no fault.
        if let Err(error) = agentmoot_host::desktop::notify(&self.home, program, body)
            && program.is_some()
        {
            tracing::warn!(%error, "notify.command did not run");
        }
    }
}
