//! `trace`: how far a message has come towards each recipient, by the marks and the log alone.

use std::collections::BTreeMap;

use agentmoot_hub::{MemberId, Post, Seat, members, posts, rooms};
use agentmoot_protocol::ops::mail::{self, Journey, Progress, Recipient, Trace};
use agentmoot_protocol::{Place, Priority, Result, Seq, State as Reached, Timestamp};

use super::lane::{Step, saved_time};
use super::send::keyed_id;
use crate::calls::Call;
use crate::state::State;

pub fn trace(state: &mut State, call: &mut Call, op: &Trace) -> Result<Journey> {
    let by_key = state.visible(&call.caller, keyed_id(call.caller.member, &op.id));
    let (seq, post) = by_key.or_else(|_| state.visible(&call.caller, op.id.parse()?))?;
    let recipients = state.progress(seq, &post)?.into_iter().map(|(_, progress)| progress).collect();
    let message = post.message;
    Ok(Journey { id: message.id, from: message.from, to: message.to, at: message.at, recipients })
}

impl State {
    /// Every recipient of a post, once, with the seats that it came through.
    pub fn progress(&self, seq: Seq, post: &Post) -> Result<Vec<(Vec<Seat>, Progress)>> {
        let mut seats = BTreeMap::<MemberId, Vec<Seat>>::new();
        for room in &post.rooms {
            for seat in rooms::seats_at(&self.mesh, *room, seq)?.into_iter().filter(|seat| seat.member != post.sender) {
                seats.entry(seat.member).or_default().push(seat);
            }
        }
        let mut answers = BTreeMap::new();
        for reply in posts::replies(&self.mesh, post.message.id)? {
            let (_, reply) = reply?;
            if reply.message.retracted_at.is_none() {
                answers.entry(reply.sender).or_insert((reply.message.id, reply.message.at));
            }
        }
        let one = |(member, seats): (MemberId, Vec<Seat>)| {
            let answer = answers.get(&member).copied();
            let mut steps = self.steps(seq, post, member, &seats)?;
            if let Some((_, at)) = answer {
                steps.retain(|step| step.state < Reached::Answered);
                steps.push(mail::Step { state: Reached::Answered, at });
            }
            let state = steps[steps.len() - 1].state;
            let reason = match state {
                Reached::Arrived => self.why_waiting(member, seq, post),
                Reached::Pushed => Some(self.why_unconfirmed(member)),
                Reached::Refused if post.message.retracted_at.is_some() => Some("its sender took it back".into()),
                Reached::Refused => Some("the agent was removed before it read this".into()),
                Reached::Expired => Some("it was not read in the time that its sender set".into()),
                _ => None,
            };
            let address = members::get(&self.mesh, member)?.address;
            Ok((seats, Progress { address, state, reason, steps, answer: answer.map(|(id, _)| id) }))
        };
        seats.into_iter().map(one).collect()
    }

    /// When a post first took a step for any of one member's seats, if it did.
    pub fn time_of(&self, step: Step, seats: &[Seat], priority: Priority, seq: Seq) -> Result<Option<Timestamp>> {
        let mut times = Vec::new();
        for seat in seats {
            let lane = self.agents.get(&seat.member).and_then(|agent| agent.mailbox.lane(seat.room, priority, seq));
            times.extend(saved_time(&self.mesh, seat.id, priority, step, seq)?);
            times.extend(lane.and_then(|lane| lane.unsaved_time(step, seq)));
        }
        Ok(times.into_iter().min())
    }

    fn steps(&self, seq: Seq, post: &Post, member: MemberId, seats: &[Seat]) -> Result<Vec<mail::Step>> {
        let (message, agent) = (&post.message, self.agents.get(&member));
        let time = |step| self.time_of(step, seats, message.priority, seq);
        let is_lent = agent.is_some_and(|agent| agent.mailbox.is_lent(seq));
        let end = match (time(Step::Dropped)?, time(Step::Read)?.or(time(Step::Cleared)?)) {
            (None, Some(at)) => Some((Reached::Read, at)),
            (None, None) if agent.is_none() => {
                members::removed_at(&self.mesh, member)?.map(|at| (Reached::Refused, at))
            }
            (None, None) if is_lent || !message.is_stale(self.now) => None,
            _ => match (message.retracted_at, message.expires_at) {
                (Some(at), expiry) if expiry.is_none_or(|expiry| at < expiry) => Some((Reached::Refused, at)),
                (_, expiry) => expiry.map(|at| (Reached::Expired, at)),
            },
        };
        // A later push can sweep over a post that had already come to its end.
        let pushed = time(Step::Rung)?
            .into_iter()
            .chain(time(Step::Pushed)?)
            .min()
            .filter(|pushed| end.is_none_or(|(_, ended)| *pushed <= ended));
        let steps = [
            Some((Reached::Stored, message.at)),
            Some((Reached::Arrived, message.at)),
            pushed.map(|at| (Reached::Pushed, at)),
            end,
        ];
        Ok(steps.into_iter().flatten().map(|(state, at)| mail::Step { state, at }).collect())
    }

    /// The same, by destination: a line for each member that was named, and counts for the rest.
    pub fn summary(&self, seq: Seq, post: &Post) -> Result<Vec<Recipient>> {
        let all = self.progress(seq, post)?;
        let recipients = post.rooms.iter().zip(&post.message.to.0).map(|(room, address)| {
            let mut here = all
                .iter()
                .filter(|(seats, _)| seats.iter().any(|seat| seat.room == *room))
                .map(|(_, progress)| progress);
            if matches!(address.place, Place::Member(_))
                && let Some(one) = here.next()
            {
                return Recipient::one(address.clone(), one.state, one.reason.clone());
            }
            let mut counts = BTreeMap::new();
            here.for_each(|progress| *counts.entry(progress.state).or_default() += 1);
            Recipient::counted(address.clone(), counts)
        });
        Ok(recipients.collect())
    }
}
