//! Notes that mail was read or dropped, and saves such marks.

use agentmoot_hub::{Event, Group, MemberId, log};
use agentmoot_protocol::wire::Ticket;
use agentmoot_protocol::{Result, Seq, Span, limits};

use super::Step;
use crate::chores::Chore;
use crate::guards;
use crate::socket::FrontId;
use crate::state::{State, vital};
use crate::writer::Effect;

impl State {
    /// Ends the unread state of `seqs` for one member.
    pub fn settle(&mut self, member: MemberId, seqs: &[Seq], step: Step) {
        if let Some(agent) = self.agents.get_mut(&member)
            && vital(agent.mailbox.settle(&self.mesh, seqs, step, self.now))
        {
            if step == Step::Read {
                agent.doorbell.answered();
            }
            self.touched.insert(member);
            self.chores.plan(Chore::SaveMarks, self.now + limits::MARKS_DELAY);
        }
    }

    /// Makes again the marks that the log's last replies and retractions led to, which a crash may
    /// have lost. An entry's marks are saved by [`limits::MARKS_DELAY`] after the commit that follows it.
    pub fn redo_marks(&mut self) -> Result<()> {
        let (mut last, mut oldest, mut events) = (None, None, Vec::new());
        for entry in log::before(&self.mesh, Seq(self.head.0 + 1)) {
            let entry = entry?;
            let is_early = *last.get_or_insert(entry.at) - entry.at >= limits::MARKS_DELAY;
            if is_early && *oldest.get_or_insert(entry.at) != entry.at {
                break;
            }
            events.push(entry.event);
        }
        for event in events.into_iter().rev() {
            match event {
                Event::Posted(post) => self.read_by_reply(&post)?,
                Event::Retracted { post } => self.drop_unread(post),
                _ => {}
            }
        }
        self.chores.plan(Chore::SaveMarks, self.now);
        Ok(())
    }

    /// A front wrote mail out. It says so again to the next daemon unless this one answers, which
    /// it does after saving. While that fails, a server is kept waiting, and any other front is told.
    pub fn confirm_read(&mut self, front: FrontId, ticket: Ticket, mail: &[Seq]) {
        if let Some((member, _)) = self.agent_of(front) {
            self.settle(member, mail, Step::Read);
            // Even if it had all been read before, pushes may have waited for the loan to end.
            self.touched.insert(member);
        }
        self.awaiting_save.push((front, ticket));
        self.chores.plan(Chore::SaveMarks, self.now);
    }
}

/// Marks are truth as soon as they are made, so memory has them first and the store follows.
pub fn save_marks(state: &mut State, group: &mut Group) -> Effect {
    let written = group.change(|tx| state.agents.values().try_for_each(|agent| agent.mailbox.save_marks(tx)));
    state.agents.values_mut().for_each(|agent| agent.mailbox.marks_written());
    let spent = guards::save(state, group);
    Box::new(move |state, committed| {
        spent(state, committed);
        let saved = committed.clone().and(written);
        match saved {
            Ok(()) => state.agents.values_mut().for_each(|agent| agent.mailbox.marks_saved()),
            Err(_) => state.chores.plan(Chore::SaveMarks, state.now + Span::seconds(1)),
        }
        for (front, ticket) in std::mem::take(&mut state.awaiting_save) {
            if saved.is_err() && state.agent_of(front).is_some_and(|(_, agent)| agent.server == Some(front)) {
                state.awaiting_save.push((front, ticket));
            } else {
                state.answer(front, ticket, saved.clone().map(|()| Vec::new()), Vec::new());
            }
        }
    })
}
