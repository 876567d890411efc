//! Takes a message back from those who have not had it.

use agentmoot_hub::{Group, Post, Seat, Tx, posts};
use agentmoot_protocol::ops::mail::{MessageRetract, Progress as Way, Retracted};
use agentmoot_protocol::{Address, Code, Id, Result, Seq, State as Reached, limits, wire};
use agentmoot_team::Content;

use super::Step;
use crate::approvals::{self, Approval, Request};
use crate::calls::{self, Call, Progress};
use crate::routes;
use crate::state::State;
use crate::teams::{Outgoing, Survey, Team, TeamId};

/// A message of the caller's.
pub enum Own<'a> {
    Local(Seq, Box<Post>),
    Held(Box<Approval>),
    /// It is in a team's log, or on its way there.
    Team(&'a Team, Outgoing),
}

pub enum Outcome {
    Local { is_retracted: bool, too_late_for: Vec<Address> },
    Team(Recall),
}

pub fn retract(state: &State, group: &mut Group, call: &Call, op: MessageRetract) -> Result<calls::Step> {
    let id = op.id;
    let earlier = own(state, call, id)?;
    if matches!(earlier, Own::Team(..))
        && let Outcome::Team(mut recall) = group.change(|tx| take_back(state, tx, own(state, call, id)?))?
    {
        return Ok(Box::new(move |state, _| {
            recall.begin(state);
            Ok(recall.advance(state)?.map_or_else(|waiting| waiting, |output| Progress::Done(wire::encode(&output))))
        }));
    }
    routes::change_once(state, group, call, &wire::encode(&op), |tx| match take_back(state, tx, earlier)? {
        Outcome::Local { is_retracted: true, too_late_for } => {
            Ok(Retracted { id, too_late_for, unknown_for: Vec::new() })
        }
        _ => Err(Code::Conflict.error(format!("every recipient has had {id} already"), "Send a correction instead.")),
    })
}

/// For a team's message, this comes with the letter that retracts it.
pub fn own<'a>(state: &'a State, call: &Call, id: Id) -> Result<Own<'a>> {
    let sender = call.caller.member;
    // Another member who could guess its id could take that first.
    let retraction = Outgoing {
        id: Id::derived(&format!("{} retract {id}", state.teams.salt)),
        sender,
        to: Vec::new(),
        content: Content::Retraction(id),
        is_open: false,
    };
    if let Some((team, _)) = state.flight(id).filter(|(_, flight)| flight.outgoing.sender == sender) {
        return Ok(Own::Team(team, retraction));
    }
    let is_held =
        |one: &Approval| one.member == sender && one.end.is_none() && matches!(one.request, Request::Message { .. });
    if let Some(approval) = approvals::find(&state.mesh, id)?.filter(is_held) {
        return Ok(Own::Held(approval.into()));
    }
    let (seq, post) = state.visible(&call.caller, id)?;
    if post.sender != sender {
        return Err(Code::Forbidden
            .error(format!("{id} was sent by {}", post.message.from), "Only its sender can take a message back."));
    }
    let Some(origin) = &post.origin else { return Ok(Own::Local(seq, post.into())) };
    let team = state.teams.of(origin)?;
    team.check_standing().map(|()| Own::Team(team, retraction))
}

/// Retracts a message, unless it is a local one and that would spare nobody.
pub fn take_back(state: &State, tx: &mut Tx, earlier: Own) -> Result<Outcome> {
    let (seq, post) = match earlier {
        Own::Local(seq, post) => (seq, *post),
        Own::Held(approval) => {
            state.call_off(tx, *approval, "its sender took it back")?;
            return Ok(Outcome::Local { is_retracted: true, too_late_for: Vec::new() });
        }
        Own::Team(team, retraction) => {
            let Content::Retraction(message) = retraction.content else { unreachable!("`own` made it") };
            state.withdraw(tx, message)?;
            state.queue(tx, team, &retraction)?;
            let (letter, until) = (retraction.id, state.now + limits::HUB_PATIENCE);
            return Ok(Outcome::Team(Recall { team: team.id, message, letter, until, has_begun: false, survey: None }));
        }
    };
    let recipients = state.progress(seq, &post)?;
    let too_late_for = state.too_late_here(seq, &post)?;
    let is_retracted = recipients.is_empty() || too_late_for.len() < recipients.len();
    if is_retracted && post.message.retracted_at.is_none() {
        posts::retract(tx, seq, post)?;
    }
    Ok(Outcome::Local { is_retracted, too_late_for })
}

/// The retraction of a team's message, from when it is queued until it is known for whom it came too late.
pub struct Recall {
    team: TeamId,
    message: Id,
    letter: Id,
    until: agentmoot_protocol::Timestamp,
    has_begun: bool,
    survey: Option<Survey>,
}

impl Recall {
    /// A message that is still in the outbox goes no further.
    pub fn begin(&mut self, state: &mut State) {
        if !std::mem::replace(&mut self.has_begun, true) {
            state.withdrawn(self.team, self.message);
        }
    }

    /// The outcome, or what the call must wait for.
    pub fn advance(&mut self, state: &mut State) -> Result<Result<Retracted, Progress>> {
        let is_queued = state.flight(self.letter).is_some();
        if is_queued && state.now < self.until && state.teams.trouble(state.teams.get(self.team)?).is_none() {
            return Ok(Err(Progress::Await(self.letter, self.until)));
        }
        let mut retracted = Retracted { id: self.message, too_late_for: Vec::new(), unknown_for: Vec::new() };
        let Some((seq, post)) = posts::find(&state.mesh, self.message)? else { return Ok(Ok(retracted)) };
        let survey = self.survey.get_or_insert_with(|| if is_queued { Survey::default() } else { state.survey(&post) });
        if let Some(waiting) = survey.pending(state.now) {
            return Ok(Err(waiting));
        }
        retracted.too_late_for = state.too_late_here(seq, &post)?;
        for way in state.progress_elsewhere(&post, survey)?.into_values() {
            match way.state {
                _ if way.too_late => retracted.too_late_for.push(way.address),
                Reached::Read | Reached::Answered => retracted.too_late_for.push(way.address),
                Reached::Refused | Reached::Expired => {}
                _ => retracted.unknown_for.push(way.address),
            }
        }
        Ok(Ok(retracted))
    }
}

impl State {
    fn too_late_here(&self, seq: Seq, post: &Post) -> Result<Vec<Address>> {
        let mut too_late_for = Vec::new();
        for (seats, way) in self.progress(seq, post)? {
            too_late_for.extend(self.has_had(seq, post, &seats, &way)?.then_some(way.address));
        }
        Ok(too_late_for)
    }

    /// Whether a post's words have reached a recipient, or are on their way.
    pub fn has_had(&self, seq: Seq, post: &Post, seats: &[Seat], way: &Way) -> Result<bool> {
        // The steps leave out a push that only swept over a post which had come to its end.
        let was_pushed = way.steps.iter().any(|step| step.state == Reached::Pushed)
            && self.time_of(Step::Pushed, seats, post.message.priority, seq)?.is_some();
        let is_on_its_way = self.agents.get(&seats[0].member).is_some_and(|agent| {
            agent.mailbox.is_lent(seq) || agent.feed.as_ref().is_some_and(|feed| feed.is_flying(seq))
        });
        Ok(matches!(way.state, Reached::Read | Reached::Answered) || was_pushed || is_on_its_way)
    }

    /// Drops a retracted post from every mailbox in which it is unread.
    pub fn drop_unread(&mut self, seq: Seq) {
        let holders = self.agents.iter().filter(|(_, agent)| !agent.mailbox.is_lent(seq));
        let members: Vec<_> = holders.map(|(member, _)| *member).collect();
        members.into_iter().for_each(|member| self.settle(member, &[seq], Step::Dropped));
    }
}
