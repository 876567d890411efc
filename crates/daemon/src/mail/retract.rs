//! Takes a message back from those who have not had it.

use agentmoot_hub::{Seat, Tx, posts};
use agentmoot_protocol::ops::mail::{MessageRetract, Retracted};
use agentmoot_protocol::{Address, Code, Id, Result, Seq, State as Reached};

use super::Step;
use crate::calls::Call;
use crate::state::State;

pub struct Outcome {
    pub is_retracted: bool,
    pub too_late_for: Vec<Address>,
}

pub fn retract(state: &State, tx: &mut Tx, call: &Call, MessageRetract { id }: MessageRetract) -> Result<Retracted> {
    match take_back(state, tx, call, id)? {
        Outcome { is_retracted: true, too_late_for } => Ok(Retracted { id, too_late_for }),
        _ => Err(Code::Conflict.error(format!("every recipient has had {id} already"), "Send a correction instead.")),
    }
}

/// Retracts a message of the caller's, unless that would spare nobody.
pub fn take_back(state: &State, tx: &mut Tx, call: &Call, id: Id) -> Result<Outcome> {
    let (seq, post) = state.visible(&call.caller, id)?;
    if post.sender != call.caller.member {
        return Err(Code::Forbidden
            .error(format!("{id} was sent by {}", post.message.from), "Only its sender can take a message back."));
    }
    let recipients = state.progress(seq, &post)?;
    let mut too_late_for = Vec::new();
    for (seats, progress) in &recipients {
        // The steps leave out a push that only swept over a post which had come to its end.
        let was_pushed = progress.steps.iter().any(|step| step.state == Reached::Pushed)
            && state.time_of(Step::Pushed, seats, post.message.priority, seq)?.is_some();
        if matches!(progress.state, Reached::Read | Reached::Answered)
            || was_pushed
            || state.is_on_its_way(&seats[0], seq)
        {
            too_late_for.push(progress.address.clone());
        }
    }
    let is_retracted = recipients.is_empty() || too_late_for.len() < recipients.len();
    if is_retracted && post.message.retracted_at.is_none() {
        posts::retract(tx, seq, post)?;
    }
    Ok(Outcome { is_retracted, too_late_for })
}

impl State {
    fn is_on_its_way(&self, seat: &Seat, seq: Seq) -> bool {
        let agent = self.agents.get(&seat.member);
        agent.is_some_and(|agent| {
            agent.mailbox.is_lent(seq) || agent.feed.as_ref().is_some_and(|feed| feed.is_flying(seq))
        })
    }

    /// Drops a retracted post from every mailbox in which it is unread.
    pub fn drop_unread(&mut self, seq: Seq) {
        let holders = self.agents.iter().filter(|(_, agent)| !agent.mailbox.is_lent(seq));
        let members: Vec<_> = holders.map(|(member, _)| *member).collect();
        members.into_iter().for_each(|member| self.settle(member, &[seq], Step::Dropped));
    }
}
