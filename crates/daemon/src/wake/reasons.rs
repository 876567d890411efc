//! Says in a few words why a message has come no further.

use agentmoot_hub::{MemberId, Post};
use agentmoot_protocol::wire::{Ringing, Wake};
use agentmoot_protocol::{Halt, Level, Priority, Seq, Status, quote};

use crate::state::State;

impl State {
    /// Why a post that has arrived has not been pushed, or `None` if it is on its way.
    pub fn why_waiting(&self, member: MemberId, seq: Seq, post: &Post) -> Option<String> {
        let (agent, standing, priority) = (self.agents.get(&member)?, self.standing(member), post.message.priority);
        // What is on its way has been counted already, and so has mail that a doorbell has yet to announce.
        let is_counted = agent.feed.as_ref().is_some_and(|feed| feed.is_flying(seq))
            || (agent.doorbell.outstanding().is_some_and(|bell| !bell.heard) && self.halt_of(member).is_none());
        let halt = self.why_not_wake(member, post).filter(|_| !is_counted).map(Halt::reason);
        let reason = match (standing.status, self.wake_of(member)) {
            _ if self.level(member, seq, post) == Some(Level::Mute) => "muted",
            _ if agent.mailbox.is_lent(seq) => return None,
            _ if self.is_in_inbox(member) => return halt,
            _ if member == self.person => "waits for `moot inbox`",
            (Status::Offline, _) if halt.is_some() && priority != Priority::Low => return halt,
            (Status::Offline, _) => "offline; it waits in the mailbox",
            _ if seq <= agent.record.inherited => "sent to an earlier conversation with this name; read by inbox only",
            _ if priority == Priority::Low => "low priority; read by inbox only",
            _ if !agent.mailbox.lanes_of(seq, post).any(|lane| lane.may_wake(seq)) => {
                match agent.mailbox.lanes_of(seq, post).any(|lane| lane.terms.mentions) {
                    true => "not mentioned; read by inbox only",
                    false => "sent before it listened there; read by inbox only",
                }
            }
            _ if halt.is_some() => return halt,
            (_, None | Some(Wake::Off)) => "cannot be woken; read by inbox only",
            (Status::Dnd, _) => "do not disturb; it waits until that is lifted",
            (Status::Blocked, _) => {
                return standing.obstacle.map(|obstacle| format!("blocked on {obstacle}; it waits until that is over"));
            }
            (_, Some(Wake::Channel)) => return None,
            _ if standing.busy && priority == Priority::Now => "busy; delivered after its next tool call",
            // Its next waiting hook starts when this turn ends.
            (_, Some(Wake::Waiter)) if standing.busy => "busy; delivered when its turn ends",
            _ if !self.is_wakeable(member) => "cannot be woken; delivered at its next hook",
            _ if standing.busy => "busy; delivered when its turn ends",
            _ if self.is_typing_doorbell(member) => "a doorbell is being typed, if its prompt is empty",
            _ => return self.bell_trouble(member),
        };
        Some(reason.into())
    }

    /// Why a post that was pushed does not count as read.
    pub fn why_unconfirmed(&self, member: MemberId) -> String {
        match (self.standing(member).status, self.bell_trouble(member)) {
            (Status::Offline, _) => "no proof of reading, and now offline; it waits in the mailbox".into(),
            (_, Some(trouble)) => trouble,
            (_, None) => "no proof of reading yet; it stays in inbox".into(),
        }
    }

    fn bell_trouble(&self, member: MemberId) -> Option<String> {
        let bell = self.agents.get(&member)?.doorbell.outstanding()?;
        let again = (bell.retry_at - self.now).rough();
        Some(match bell.outcome.as_ref()? {
            Ringing::Barred(why) => format!("not woken: {}", quote::label(why)),
            Ringing::Failed(why) if matches!(self.wake_of(member), Some(Wake::Hooks | Wake::Typed)) => {
                format!("no doorbell was entered: {}; it waits for an idle, empty prompt", quote::label(why))
            }
            Ringing::Failed(why) => format!("the doorbell failed: {}; next try in {again}", quote::label(why)),
            Ringing::Rang if bell.heard => format!("woken, but has not called inbox; next doorbell in {again}"),
            Ringing::Rang => format!("no answer to the doorbell yet; next try in {again}"),
        })
    }
}
