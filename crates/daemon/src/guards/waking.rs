//! The guards at the receiving end. Every way of waking asks here first, and says afterwards that it woke.

use agentmoot_hub::{MemberId, Post, posts};
use agentmoot_protocol::ops::wakes::Spending;
use agentmoot_protocol::{Halt, Kind, Result, limits};

use super::budgets::{Budgets, Overrun};
use crate::chores::Chore;
use crate::mail::Filter;
use crate::state::State;

/// Whether waiting mail may wake an agent.
pub enum Leave {
    NoMail,
    Halted,
    /// The wake is put down to this post: the person's if one waits, and else the oldest.
    For(Box<Post>),
}

impl State {
    /// [`Self::may_wake`] for the unread mail that a filter admits. All of it may go with the person's,
    /// since mail keeps its order.
    pub fn leave_to_wake(&mut self, member: MemberId, filter: Filter) -> Result<Leave> {
        let mailbox = &self.agent(member)?.mailbox;
        let Some(oldest) = mailbox.unread(&self.mesh, filter, 1)?.pop() else { return Ok(Leave::NoMail) };
        let persons = if Budgets::are_on(&self.settings.wakes) { mailbox.persons(&self.mesh, filter)? } else { None };
        Ok(match posts::at(&self.mesh, persons.unwrap_or(oldest))? {
            Some(post) if self.may_wake(member, &post) => Leave::For(post.into()),
            Some(_) => Leave::Halted,
            None => Leave::NoMail,
        })
    }

    /// Whether a post may wake a member. If that would overrun a budget, this trips it.
    pub fn may_wake(&mut self, member: MemberId, post: &Post) -> bool {
        let may = self.why_not_wake(member, post).is_none();
        if !may && let Some(overrun) = self.overrun(member).filter(|_| self.halt_of(member).is_none()) {
            self.trip(member, overrun);
        }
        may
    }

    /// What would keep a post from waking a member.
    pub fn why_not_wake(&self, member: MemberId, post: &Post) -> Option<Halt> {
        match self.halt_of(member) {
            halt if post.message.from_kind == Kind::Person => halt.filter(|halt| *halt == Halt::Paused),
            halt => halt.or_else(|| self.overrun(member).map(Overrun::halt)),
        }
    }

    fn overrun(&self, member: MemberId) -> Option<Overrun> {
        self.guards.budgets.check(&self.settings.wakes, member, self.now).filter(|_| member != self.person)
    }

    /// Whether mail must wait even though its wake has been counted already.
    pub fn is_halted(&self, member: MemberId, filter: Filter) -> Result<bool> {
        match self.halt_of(member) {
            None => Ok(false),
            Some(Halt::Paused) => Ok(true),
            Some(_) => Ok(self.agent(member)?.mailbox.persons(&self.mesh, filter)?.is_none()),
        }
    }

    /// Counts a wake.
    pub fn woke(&mut self, member: MemberId, post: &Post) {
        self.charge(member, post, Spending { wakes: 1, ..Spending::default() });
        let kind = post.message.from_kind;
        if Budgets::are_on(&self.settings.wakes)
            && kind != Kind::Person
            && member != self.person
            && let Some(agent) = self.agents.get_mut(&member)
        {
            let is_exchange = kind == Kind::Agent && std::mem::take(&mut agent.has_written);
            self.guards.budgets.spend(member, is_exchange.then_some(post.sender), self.now);
            self.budgets_changed();
        }
    }

    /// The person has prompted an agent, or written to it.
    pub fn attended(&mut self, member: MemberId) {
        if self.settings.wakes.loop_exchanges.is_on() && self.guards.budgets.attended(member) {
            self.budgets_changed();
        }
    }

    pub(super) fn budgets_changed(&mut self) {
        self.guards.are_budgets_saved = false;
        self.chores.plan(Chore::SaveMarks, self.now + limits::MARKS_DELAY);
    }
}
