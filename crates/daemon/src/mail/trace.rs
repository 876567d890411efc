//! `trace`: how far a message has come towards each recipient, by the marks and the log, and for those
//! on other machines by what their machines say.

use std::collections::{BTreeMap, BTreeSet};

use agentmoot_hub::{Group, MemberId, Post, Seat, log, members, posts, rooms};
use agentmoot_protocol::ops::mail::{self, Journey, Progress, Trace};
use agentmoot_protocol::{Address, Id, Message, Name, Place, Priority, Result, Seq, State as Reached, Timestamp, wire};

use super::held::Held;
use super::lane::{Step, saved_time};
use crate::calls::{self, Call};
use crate::state::State;
use crate::teams::Survey;

pub fn trace(state: &State, _: &mut Group, call: &Call, op: Trace) -> Result<calls::Step> {
    let ids = [Ok(state.keyed_id(call.caller.member, &op.id)), op.id.parse()];
    let mut survey = None;
    Ok(Box::new(move |state, call| {
        let known = || ids.iter().flatten().copied();
        let Some((seq, post)) = known().find_map(|id| state.visible(&call.caller, id).ok()) else {
            let undelivered = known().find_map(|id| {
                state.journey_in_outbox(call, id).transpose().or_else(|| state.journey_held(call, id).transpose())
            });
            let unknown = || Err(ids[1].clone().map_or_else(|error| error, posts::unknown));
            return undelivered.unwrap_or_else(unknown).map(|journey| calls::Progress::Done(wire::encode(&journey)));
        };
        let survey = survey.get_or_insert_with(|| state.survey(&post));
        if let Some(waiting) = survey.pending(state.now) {
            return Ok(waiting);
        }
        let here = state.progress(seq, &post)?.into_iter().map(|(_, progress)| progress);
        let recipients = here.chain(state.progress_elsewhere(&post, survey)?.into_values()).collect();
        Ok(calls::Progress::Done(wire::encode(&journey(post.message, recipients))))
    }))
}

fn journey(message: Message, recipients: Vec<Progress>) -> Journey {
    Journey { id: message.id, from: message.from, to: message.to, at: message.at, recipients }
}

/// A recipient's first reply ends its way.
fn answered(mut way: Progress, answer: Option<&(Id, Timestamp)>) -> Progress {
    let Some((id, at)) = answer.copied() else { return way };
    way.steps.retain(|step| step.state < Reached::Answered);
    way.steps.push(mail::Step { state: Reached::Answered, at });
    Progress { state: Reached::Answered, reason: None, answer: Some(id), ..way }
}

impl State {
    /// A message that no hub has stored. It stands alike for all that it is addressed to.
    fn journey_in_outbox(&self, call: &Call, id: Id) -> Result<Option<Journey>> {
        let Some((team, outgoing, refusal)) = self.undelivered(id)? else { return Ok(None) };
        let Some(post) = self
            .draft(team, &outgoing)
            .ok()
            .filter(|post| call.caller.member == self.person || post.sender == call.caller.member)
        else {
            return Ok(None);
        };
        let (state, reason) =
            refusal.map_or_else(|| (Reached::Queued, self.why_queued(team)), |why| (Reached::Refused, why));
        let peers: BTreeSet<_> = outgoing.to.iter().flat_map(|place| team.roster.recipients(*place)).collect();
        let others = peers.into_iter().filter(|peer| Some(*peer) != self.peer_in(team, post.sender));
        let steps = vec![mail::Step { state: Reached::Queued, at: post.message.at }];
        let way = |address| Progress {
            address,
            state,
            reason: Some(reason.clone()),
            steps: steps.clone(),
            answer: None,
            too_late: false,
        };
        let mut recipients: Vec<_> = others.filter_map(|peer| team.roster.address_of(peer)).map(way).collect();
        if recipients.is_empty() {
            // Or it would look like a stored post to an empty channel.
            recipients.push(way(Address::person(team.name().clone())));
        }
        Ok(Some(journey(post.message, recipients)))
    }

    /// A message that its sender's person has not let go. Each destination is one recipient.
    fn journey_held(&self, call: &Call, id: Id) -> Result<Option<Journey>> {
        let may_see = |held: &Held| call.caller.member == self.person || held.post.sender == call.caller.member;
        let Some(Held { post, state, reason }) = self.held(id)?.filter(may_see) else { return Ok(None) };
        let steps = vec![mail::Step { state: Reached::Held, at: post.message.at }];
        let addresses = post.message.to.0.iter().map(|target| match &target.place {
            Place::Member(address) => address.clone(),
            Place::Channel(name) | Place::Group(name) => Address::person(name.clone()),
            Place::Everyone => Address::person(Name::known("everyone")),
        });
        let way = |address| Progress {
            address,
            state,
            reason: Some(reason.clone()),
            steps: steps.clone(),
            answer: None,
            too_late: false,
        };
        let recipients = addresses.map(way).collect();
        Ok(Some(journey(post.message, recipients)))
    }

    /// The first reply of each who has answered a post.
    fn answers(&self, post: &Post) -> Result<BTreeMap<MemberId, (Id, Timestamp)>> {
        let mut answers = BTreeMap::new();
        for reply in posts::replies(&self.mesh, post.message.id)? {
            let (_, reply) = reply?;
            if reply.message.retracted_at.is_none() {
                answers.entry(reply.sender).or_insert((reply.message.id, reply.message.at));
            }
        }
        Ok(answers)
    }

    /// Every recipient of a post on another machine, as far as `survey` has heard.
    pub fn progress_elsewhere(&self, post: &Post, survey: &Survey) -> Result<BTreeMap<MemberId, Progress>> {
        let Some(origin) = &post.origin else { return Ok(BTreeMap::new()) };
        let (answers, recipients) = (self.answers(post)?, origin.elsewhere.iter().flatten());
        Ok(recipients
            .filter_map(|one| Some((*one, answered(survey.way(self, post, *one)?, answers.get(one)))))
            .collect())
    }

    /// Every recipient of a post on this machine, once, with the seats that it came through.
    pub fn progress(&self, seq: Seq, post: &Post) -> Result<Vec<(Vec<Seat>, Progress)>> {
        let mut seats = BTreeMap::<MemberId, Vec<Seat>>::new();
        for room in &post.rooms {
            for seat in rooms::seats_at(&self.mesh, *room, seq)?.into_iter().filter(|seat| seat.member != post.sender) {
                seats.entry(seat.member).or_default().push(seat);
            }
        }
        let answers = self.answers(post)?;
        let arrived = match post.origin {
            Some(_) => {
                log::after(&self.mesh, Seq(seq.0 - 1)).next().transpose()?.map_or(post.message.at, |entry| entry.at)
            }
            None => post.message.at,
        };
        let one = |(member, seats): (MemberId, Vec<Seat>)| {
            let steps = self.steps(seq, post, arrived, member, &seats)?;
            let state = steps[steps.len() - 1].state;
            let reason = match state {
                Reached::Arrived => self.why_waiting(member, seq, post),
                Reached::Pushed => Some(self.why_unconfirmed(member)),
                Reached::Refused if post.message.retracted_at.is_some() => Some("its sender took it back".into()),
                Reached::Refused => Some("the agent was removed before it read this".into()),
                Reached::Expired => Some("it was not read in the time that its sender set".into()),
                _ => None,
            };
            let team = post.origin.as_ref().and_then(|origin| self.teams.of(origin).ok());
            let shared = team.and_then(|team| team.roster.address_of(self.peer_in(team, member)?));
            let address = shared.map_or_else(|| members::get(&self.mesh, member).map(|member| member.address), Ok)?;
            let way = Progress { address, state, reason, steps, answer: None, too_late: false };
            Ok((seats, answered(way, answers.get(&member))))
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

    fn steps(
        &self,
        seq: Seq,
        post: &Post,
        arrived: Timestamp,
        member: MemberId,
        seats: &[Seat],
    ) -> Result<Vec<mail::Step>> {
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
            Some((Reached::Arrived, arrived)),
            pushed.map(|at| (Reached::Pushed, at)),
            end,
        ];
        Ok(steps.into_iter().flatten().map(|(state, at)| mail::Step { state, at }).collect())
    }
}
