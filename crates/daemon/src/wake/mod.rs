//! Gets an agent's attention at the right moment: by doorbell, by push, or on a hook.

mod doorbell;
mod feed;
mod hooks;
mod presence;
mod reasons;

use agentmoot_hub::MemberId;
use agentmoot_protocol::catalogue::Operation;
use agentmoot_protocol::ops::mail::Inbox;
use agentmoot_protocol::wire::{Origin, Response, Ringing, Wake};
use agentmoot_protocol::{Activity, Code, Id, Result, Seq, Status, limits};

use self::doorbell::Decision;
pub use self::doorbell::Doorbell;
pub use self::feed::{Feed, Push};
pub use self::hooks::hook;
pub use self::presence::{Manual, Presence, Standing};
use crate::chores::Chore;
use crate::guards::Leave;
use crate::mail::{Filter, Step};
use crate::socket::FrontId;
use crate::state::{State, vital};

#[derive(Clone, Copy)]
enum Ringer {
    Front(FrontId),
    /// The daemon types into this session.
    Terminal(Id),
}

impl State {
    /// What a member is doing now.
    pub fn standing(&self, member: MemberId) -> Standing {
        let Some(agent) = self.agents.get(&member) else { return Standing::plain(Status::Offline, self.now) };
        let (manual, waits) = (agent.record.manual, self.is_in_inbox(member));
        // A script has no process to watch, so its word counts for as long as it is fresh.
        let has_spoken =
            agent.record.holder.is_none() && manual.is_some_and(|manual| self.now - manual.at < limits::FRESH_STATUS);
        if agent.server.is_some() || waits || has_spoken || member == self.person || self.is_bare_program(member) {
            return agent.presence.standing(manual, waits, self.now);
        }
        Standing::plain(Status::Offline, agent.record.seen_at)
    }

    /// Whether mail can start a turn of an agent's, or end its wait.
    pub fn is_wakeable(&self, member: MemberId) -> bool {
        matches!(self.wake_of(member), Some(Wake::Channel | Wake::Doorbell))
            || !self.ringers(member).is_empty()
            || self.is_in_inbox(member)
    }

    fn is_in_inbox(&self, member: MemberId) -> bool {
        self.is_waiting_in(member, &Inbox::SPEC)
    }

    /// How the agent's server said that it can be woken.
    pub fn wake_of(&self, member: MemberId) -> Option<Wake> {
        let said = match self.agents.get(&member)?.server {
            Some(server) => self.fronts.get(&server)?.wake?,
            None => self.is_bare_program(member).then_some(Wake::Typed)?,
        };
        Some(if said == Wake::Typed && self.terminal_of(member).is_none() { Wake::Off } else { said })
    }

    /// What can ring an agent's doorbell, best first: its server, then a hook that waits. Typing is only for a
    /// client that has neither.
    fn ringers(&self, member: MemberId) -> Vec<Ringer> {
        let wake = match self.wake_of(member) {
            Some(wake @ (Wake::Doorbell | Wake::Waiter)) => wake,
            Some(Wake::Hooks | Wake::Typed) => return Vec::from_iter(self.terminal_of(member).map(Ringer::Terminal)),
            Some(Wake::Channel | Wake::Off) | None => return Vec::new(),
        };
        let agent = &self.agents[&member];
        let server = agent.server.filter(|_| wake == Wake::Doorbell);
        // A waiter ends with its client, so its process id cannot have been reused.
        let is_its = |origin: &Origin| {
            agent.record.holder.as_ref().is_some_and(|holder| {
                let by_process = origin.process.is_some() && origin.process == holder.host.map(|host| host.pid);
                by_process || (origin.conversation.is_some() && origin.conversation == holder.conversation)
            })
        };
        let waiters =
            self.fronts.iter().filter(|(_, front)| front.wake.is_some() && front.origin.as_ref().is_some_and(is_its));
        server.into_iter().chain(waiters.map(|(id, _)| *id)).map(Ringer::Front).collect()
    }

    /// The agent that a front wakes. A hook that waits may be older than its agent's server.
    fn woken_by(&mut self, front: FrontId) -> Option<MemberId> {
        match &self.fronts.get(&front)?.origin {
            Some(origin) => self.agent_from(origin),
            None => self.agent_of(front).filter(|(_, agent)| agent.server == Some(front)).map(|(member, _)| member),
        }
    }

    pub fn listen(&mut self, front: FrontId, wake: Wake, pushed: Option<Seq>) {
        let Some(origin) = self.fronts.get(&front).map(|front| front.origin.clone()) else { return };
        // A client starts one more waiting hook after every turn, and one is enough.
        let same_client = |other: &Option<Origin>| {
            origin
                .as_ref()
                .zip(other.as_ref())
                .is_some_and(|(new, old)| new == old || (new.process.is_some() && new.process == old.process))
        };
        for (_, older) in self.fronts.extract_if(.., |_, other| other.wake.is_some() && same_client(&other.origin)) {
            older.outlet.send(&Response::Refused(Code::Conflict.error("a newer hook waits now", "This one can end.")));
            older.outlet.close();
        }
        let before = self.fronts.get_mut(&front).and_then(|front| front.wake.replace(wake));
        let Some(member) = self.woken_by(front) else { return };
        if let (Some(Wake::Off), Some(agent)) = (before, self.agents.get_mut(&member)) {
            agent.doorbell.unblocked();
        }
        if wake == Wake::Channel && origin.is_none() {
            vital(self.start_feed(member, front, pushed));
        }
        self.touched.insert(member);
    }

    pub fn seen(&mut self, front: FrontId, activity: Activity) {
        let now = self.now;
        if let Some((member, agent)) = self.agent_of(front) {
            agent.presence.seen(activity, now);
            self.touched.insert(member);
        }
    }

    /// Does what an agent's unread mail and status call for now.
    pub fn attend(&mut self, member: MemberId) -> Result<()> {
        let (standing, wake) = (self.standing(member), self.wake_of(member));
        self.plan_follow_up(member, standing)?;
        let Some(agent) = self.agents.get_mut(&member).filter(|_| wake.is_some_and(|wake| wake != Wake::Off)) else {
            return Ok(());
        };
        let inherited = agent.record.inherited;
        if !agent.mailbox.has(&self.mesh, Filter::waking(inherited))? {
            return Ok(());
        }
        if let Some(decay) = standing.changes_at {
            self.chores.plan(Chore::Attend(member), decay);
        }
        if agent.feed.is_some() {
            return if standing.is_suspended() { Ok(()) } else { self.catch_up(member) };
        }
        let filter = match (standing.is_suspended(), standing.busy) {
            (false, false) => Filter::waking(inherited),
            // With hooks, urgent mail rides on the next tool call and needs no bell.
            (false, true) if !agent.presence.has_hooks => Filter::urgent(inherited),
            _ => return Ok(()),
        };
        if !agent.mailbox.has(&self.mesh, filter)? {
            return Ok(());
        }
        let new = Filter { after: inherited.max(agent.doorbell.covers()), ..filter };
        let has_new = agent.mailbox.has(&self.mesh, new)?;
        // To ring again for a doorbell that started no turn is not another wake.
        let is_wake = agent.doorbell.outstanding().is_none_or(|bell| bell.heard);
        // A call that waits takes the mail, and nothing is typed into a turn.
        let is_typed = matches!(wake, Some(Wake::Hooks | Wake::Typed));
        if is_typed && (standing.busy || self.is_in_inbox(member) || self.is_typing_doorbell(member)) {
            return Ok(());
        }
        let ringers = self.ringers(member);
        let cause = if is_wake && !ringers.is_empty() {
            let Leave::For(post) = self.leave_to_wake(member, if has_new { new } else { filter })? else {
                return Ok(());
            };
            Some(post)
        } else if self.is_halted(member, filter)? {
            return Ok(());
        } else {
            None
        };
        let Some(agent) = self.agents.get_mut(&member) else { return Ok(()) };
        match agent.doorbell.decide(ringers.len(), has_new, self.head, self.now) {
            Decision::Ring { bell, ringer, retry_at } => {
                match ringers[ringer] {
                    Ringer::Front(front) => self.respond(front, &Response::Ring { bell }),
                    Ringer::Terminal(session) => self.type_doorbell(member, session, bell),
                }
                cause.inspect(|post| self.woke(member, post));
                self.chores.plan(Chore::Attend(member), retry_at);
            }
            Decision::Wait(retry_at) => self.chores.plan(Chore::Attend(member), retry_at),
            Decision::Cannot => {}
        }
        Ok(())
    }

    pub fn rang(&mut self, front: FrontId, bell: u32, outcome: Ringing) {
        let Some(member) = self.woken_by(front) else { return };
        if outcome != Ringing::Rang {
            tracing::warn!(agent = member.0.0, ?outcome, "a doorbell did not ring");
        }
        self.note_ringing(member, bell, outcome);
    }

    /// Typed text is sure to start a turn, so each further doorbell is another wake.
    pub fn typed_doorbell(&mut self, member: MemberId, bell: u32, outcome: Ringing) {
        if let Some(agent) = self.agents.get_mut(&member).filter(|_| outcome == Ringing::Rang) {
            agent.doorbell.heard();
        }
        self.note_ringing(member, bell, outcome);
    }

    /// An agent's terminal has gone quiet, perhaps at an empty prompt.
    pub fn fell_quiet(&mut self, member: MemberId) {
        if matches!(self.ringers(member)[..], [Ringer::Terminal(_)]) {
            self.agents.entry(member).and_modify(|agent| agent.doorbell.hasten());
            self.touched.insert(member);
        }
    }

    pub fn note_ringing(&mut self, member: MemberId, bell: u32, outcome: Ringing) {
        let Some(agent) = self.agents.get_mut(&member) else { return };
        if let Some(through) = agent.doorbell.rang(bell, outcome) {
            agent.mailbox.hand_over(Step::Rung, agent.record.inherited, through, self.now);
            self.chores.plan(Chore::SaveMarks, self.now + limits::MARKS_DELAY);
        }
        self.touched.insert(member);
    }
}
