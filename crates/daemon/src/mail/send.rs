//! `send`: the sending end of the one door that every message passes.

use agentmoot_hub::{Group, MemberId, Post, posts};
use agentmoot_protocol::ops::mail::{Recipient, Send, Sent};
use agentmoot_protocol::{
    Address, Code, Error, Id, Kind, Level, Message, Place, Result, Seq, State as Reached, Target, Targets, limits, wire,
};
use agentmoot_team::{Content, Mail, PeerId, User};

use super::address::Way;
use super::held::{Draft, Held, local_post};
use super::inbox::at_level;
use super::retract::{self, Recall};
use super::store::store;
use crate::approvals::{self, Request};
use crate::calls::{Call, Progress, Step};
use crate::chores::Chore;
use crate::guards::Attempt;
use crate::state::State;
use crate::teams::{Outgoing, Survey, TeamId};

/// A message from its acceptance until its sender has been answered.
struct Sending {
    id: Id,
    /// For a team, until it is in the outbox.
    letter: Option<(TeamId, Outgoing)>,
    /// Once it is in the local log.
    stored: Option<(Seq, Post)>,
    /// Nothing can have become of it yet.
    is_new: bool,
    /// It may be waiting for approval.
    was_held: bool,
    repeated: bool,
    waits: bool,
    too_late_for: Vec<Address>,
    /// Of a team's message that this one supersedes.
    recall: Option<Recall>,
    survey: Option<Survey>,
}

pub fn send(state: &State, group: &mut Group, call: &Call, op: Send) -> Result<Step> {
    let id = op.id.as_ref().map_or(call.key, |key| state.keyed_id(call.caller.member, key));
    let mut sending = Sending {
        id,
        letter: None,
        stored: posts::find(&state.mesh, id)?,
        is_new: false,
        was_held: false,
        repeated: op.id.is_some(),
        waits: op.wait.is_some(),
        too_late_for: Vec::new(),
        recall: None,
        survey: None,
    };
    match (&sending.stored, state.flight(id)) {
        (Some((_, earlier)), _) => check_same(state, call, &op, earlier)?,
        (None, Some((team, flight))) => check_same(state, call, &op, &state.draft(team, &flight.outgoing)?)?,
        (None, None) => match state.held(id)? {
            // One that was refused has lost its words, and stays refused whatever they are now.
            Some(held) => {
                sending.was_held = true;
                (held.state == Reached::Held).then(|| check_same(state, call, &op, &held.post)).transpose()?;
            }
            None => sending.accept(state, group, call, op)?,
        },
    }
    Ok(Box::new(move |state, call| sending.advance(state, call)))
}

impl Sending {
    fn accept(&mut self, state: &State, group: &mut Group, call: &Call, op: Send) -> Result<()> {
        let Send { to, text, priority, reply_to, no_reply, expires, supersedes, wait: _, id: _ } = op;
        let (id, waits, sender) = (self.id, self.waits, state.member(call.caller.member)?);
        let question = reply_to.map(|question| state.visible(&call.caller, question)).transpose()?;
        let way = state.way(call, &to, question.as_ref().and_then(|(_, asked)| asked.message.mesh.as_ref()))?;
        state.check_way(sender, &way)?;
        state.check_not_withdrawn(id)?;
        let why_held = state.why_hold(sender.id, &way, &text)?;
        let (answers, may_repeat) = (question.as_ref().map(|(_, asked)| asked), supersedes.is_some());
        let chain =
            state.pass_guards(group, Attempt { id, sender: sender.id, way: &way, text: &text, answers, may_repeat })?;
        (self.is_new, self.repeated) = (true, false);
        let (at, expires_at, after_reading) =
            (state.now, expires.map(|span| state.now + span), state.origin_for(sender.id, &way));
        let earlier = supersedes.map(|earlier| retract::own(state, call, earlier)).transpose()?;
        let mode = state.mode_of(sender.id).filter(|_| may_reach_own(&way));
        let mail =
            Mail { text, priority, at, reply_to, no_reply, waits, expires_at, supersedes, after_reading, chain, mode };
        match (way, why_held) {
            // It was approved, and has been pruned or rejected since. One yes must not cover two messages.
            (_, Some(_)) if approvals::find(&state.mesh, id)?.is_some() => {
                let problem = format!("{id} was approved once already");
                return Err(Code::Conflict.error(problem, "To send it again, use a new key."));
            }
            (way, Some(why)) => {
                let request = Request::Message { draft: Draft::new(id, sender.id, way, mail).into(), why };
                group.change(|tx| {
                    self.take_back(state, tx, earlier).and_then(|()| state.raise(tx, id, None, sender.id, &request))
                })?;
                self.was_held = true;
            }
            (Way::Local(rooms, to), None) => {
                let mut whole = local_post(id, sender, rooms, to, mail);
                // The copy that is kept for the answer needs no text.
                let text = std::mem::take(&mut whole.message.text);
                let post = whole.clone();
                whole.message.text = text;
                let seq = group.change(|tx| {
                    self.take_back(state, tx, earlier)?;
                    store(state, tx, whole, question.as_ref(), waits)
                })?;
                self.stored = Some((seq, post));
            }
            (Way::Team(team, to), None) => {
                let outgoing =
                    Outgoing { id, sender: sender.id, is_open: team.is_open(&to), to, content: Content::Mail(mail) };
                team.check_keys(state.author(sender.id), &outgoing)?;
                if earlier.is_some() {
                    group.change(|tx| self.take_back(state, tx, earlier))?;
                }
                self.letter = Some((team.id, outgoing));
            }
        }
        Ok(())
    }

    fn take_back(&mut self, state: &State, tx: &mut agentmoot_hub::Tx, earlier: Option<retract::Own>) -> Result<()> {
        match earlier.map(|earlier| retract::take_back(state, tx, earlier)).transpose()? {
            Some(retract::Outcome::Local { too_late_for, .. }) => self.too_late_for = too_late_for,
            Some(retract::Outcome::Team(recall)) => self.recall = Some(recall),
            None => {}
        }
        Ok(())
    }

    fn advance(&mut self, state: &mut State, call: &mut Call) -> Result<Progress> {
        self.recall.iter_mut().for_each(|recall| recall.begin(state));
        if let Some((team, outgoing)) = self.letter.take() {
            state.dispatch(team, outgoing)?;
        }
        if self.was_held
            && let Some(held) = state.held(self.id)?
        {
            self.is_new = false;
            return self.report_held(state, call, held);
        }
        if let Some((team, flight)) = state.flight(self.id) {
            // The outbox is saved, or fails, within its patience, and either resumes this call.
            return Ok(match flight.is_saved {
                false => Progress::Await(self.id, state.now + limits::PATIENCE),
                true if self.waits && state.now < call.until => Progress::Await(self.id, call.until),
                true => {
                    let (post, why) = (state.draft(team, &flight.outgoing)?, state.why_queued(team));
                    let queued = |target: &Target| Recipient::one(target.clone(), Reached::Queued, Some(why.clone()));
                    self.done(state, &post, post.message.to.0.iter().map(queued).collect(), None)
                }
            });
        }
        if let Some(recall) = &mut self.recall {
            match recall.advance(state)? {
                Ok(retracted) => (self.too_late_for, self.recall) = (retracted.too_late_for, None),
                Err(waiting) => return Ok(waiting),
            }
        }
        let stored = self.stored.take().map_or_else(|| posts::find(&state.mesh, self.id), |stored| Ok(Some(stored)));
        let (seq, post) = stored?.ok_or_else(|| used(self.id))?;
        let progress = self.report(state, call, seq, &post);
        self.stored = Some((seq, post));
        progress
    }

    fn report_held(
        &mut self,
        state: &mut State,
        call: &mut Call,
        Held { post, state: reached, reason }: Held,
    ) -> Result<Progress> {
        if let (Reached::Held, Some(end)) = (reached, post.message.expires_at) {
            state.chores.plan(Chore::Expire, end);
        }
        if reached == Reached::Held && self.waits && state.now < call.until {
            return Ok(Progress::Await(self.id, call.until));
        }
        let notice = if self.waits { state.reply_to(call, self.id)? } else { None };
        let recipient = |target: &Target| Recipient::one(target.clone(), reached, Some(reason.clone()));
        Ok(self.done(state, &post, post.message.to.0.iter().map(recipient).collect(), notice))
    }

    fn report(&mut self, state: &mut State, call: &mut Call, seq: Seq, post: &Post) -> Result<Progress> {
        // A team's answer can come in the same page as its question.
        let may_be_answered = self.waits && (!self.is_new || post.origin.is_some());
        let reply = if may_be_answered { state.reply_to(call, self.id)? } else { None };
        if self.waits && reply.is_none() && state.now < call.until {
            self.is_new = false;
            return Ok(Progress::Wait);
        }
        let mut recipients = if self.is_new && reply.is_none() {
            state.arrivals(seq, post)
        } else {
            // An answer is not kept waiting for the other machines' word.
            let survey =
                self.survey.get_or_insert_with(|| if reply.is_none() { state.survey(post) } else { Survey::default() });
            if let Some(waiting) = survey.pending(state.now).filter(|_| reply.is_none()) {
                return Ok(waiting);
            }
            state.summary(seq, post, survey)?
        };
        for (recipient, room) in
            recipients.iter_mut().zip(&post.rooms).filter(|(recipient, _)| recipient.counts.is_none())
        {
            recipient.crossed = state.crossed(call, MemberId(room.0), seq)?;
        }
        Ok(self.done(state, post, recipients, reply))
    }

    fn done(&mut self, state: &State, post: &Post, recipients: Vec<Recipient>, reply: Option<Message>) -> Progress {
        let (id, repeated, timed_out) = (self.id, self.repeated, self.waits && reply.is_none());
        let is_notice = reply.as_ref().is_some_and(|reply| reply.from_kind == Kind::Notice);
        let (notice, answer) = if is_notice { (reply, None) } else { (None, reply) };
        let (mesh, too_late_for) = (post.message.mesh.clone(), std::mem::take(&mut self.too_late_for));
        let held_back = state.halt_of(post.sender).filter(|_| timed_out);
        Progress::Done(wire::encode(&Sent {
            id,
            mesh,
            recipients,
            repeated,
            answer,
            notice,
            too_late_for,
            timed_out,
            held_back,
        }))
    }
}

/// Whether another agent of the sender's own user may get it. Nobody else needs to know the sender's mode.
fn may_reach_own(way: &Way) -> bool {
    let Way::Team(team, to) = way else { return true };
    let is_own = |user: &User| team.me().is_ok_and(|(_, me)| me.id == user.id);
    to.iter().any(|place| team.roster.owner_of(PeerId(place.0)).is_none_or(is_own))
}

/// Refuses `op` unless it is a retry of the earlier post. Anything else under its id would be lost in silence.
fn check_same(state: &State, call: &Call, op: &Send, earlier: &Post) -> Result<()> {
    // A recipient that has been renamed since does not make it another message.
    let same_rooms = state
        .way(call, &op.to, earlier.message.mesh.as_ref())
        .map_or_else(|_| stands_for(&op.to, &earlier.message.to), |way| state.rooms_of(&way) == earlier.rooms);
    let same_text = earlier.message.text == op.text || earlier.message.retracted_at.is_some();
    if earlier.sender == call.caller.member && same_text && same_rooms { Ok(()) } else { Err(used(earlier.message.id)) }
}

fn used(id: Id) -> Error {
    Code::Conflict
        .error(format!("that key was already used for a different message, {id}"), "Use a new key for each message.")
}

/// Whether addresses as they were typed name the same places as these in full.
fn stands_for(typed: &Targets, full: &Targets) -> bool {
    let names = |typed: &Target, full: &Target| match (&typed.place, &full.place) {
        (Place::Member(ending), Place::Member(address)) => address.ends_with(ending),
        (typed, full) => typed == full,
    };
    typed.0.iter().all(|typed| full.0.iter().any(|full| names(typed, full)))
        && full.0.iter().all(|full| typed.0.iter().any(|typed| names(typed, full)))
}

impl State {
    /// The id that a key stands for. Two senders may use the same key, on this machine or on two.
    pub fn keyed_id(&self, sender: MemberId, key: &str) -> Id {
        Id::derived(&format!("{} {} {key}", self.teams.salt, sender.0.0))
    }

    /// The outsider whose words the sender has read since its person last spoke, unless this goes back to them.
    fn origin_for(&self, sender: MemberId, way: &Way) -> Option<Address> {
        let (team, outsider) = self.agents.get(&sender)?.has_read.last()?;
        match way {
            Way::Local(..) => Some(outsider),
            // One team is not told who is in another.
            Way::Team(to, _) if Some(to.name()) != team.as_ref() => {
                Some(Address::person(agentmoot_protocol::Name::known("outsider")))
            }
            Way::Team(to, places) => {
                let is_to_them = |place| to.roster.place(place) == Some(Place::Member(outsider.clone()));
                (!places.iter().copied().all(is_to_them)).then_some(outsider)
            }
        }
    }

    /// The first answer to a message, even if it was read before, or else an unread notice about it.
    pub fn reply_to(&mut self, call: &mut Call, question: Id) -> Result<Option<Message>> {
        let mailbox = &self.agent(call.caller.member)?.mailbox;
        let mut found = None;
        for reply in posts::replies(&self.mesh, question)? {
            let (seq, post) = reply?;
            // A person who asks in a channel without joining it still gets the answer.
            let overheard = (call.caller.kind == Kind::Person && post.sender != mailbox.member).then_some(Level::Act);
            let level = self.level(mailbox.member, seq, &post).or(overheard);
            let Some(level) = level.filter(|level| *level > Level::Mute && !post.message.is_stale(self.now)) else {
                continue;
            };
            if post.sender != self.herald {
                found = Some((seq, post, level));
                break;
            } else if mailbox.is_unread(mailbox.member.room(), post.message.priority, seq) {
                found = Some((seq, post, level));
            }
        }
        // An answer that ends a wait is a wake.
        Ok(found.filter(|(_, post, _)| self.may_wake(call.caller.member, post)).map(|(seq, post, level)| {
            call.lent.push(seq);
            self.woke(call.caller.member, &post);
            self.note_shown(call.caller.member, &post);
            at_level(post.message, level)
        }))
    }

    /// Direct mail from `other` before entry `sent` that the caller has not been shown, and is not being shown now.
    fn crossed(&self, call: &Call, other: MemberId, sent: Seq) -> Result<Vec<Id>> {
        let agent = self.agent(call.caller.member)?;
        let mut seqs = agent.mailbox.unseen_from(&self.mesh, other, agent.record.inherited)?;
        seqs.retain(|seq| {
            *seq < sent && !call.lent.contains(seq) && !agent.feed.as_ref().is_some_and(|feed| feed.is_flying(*seq))
        });
        let posts = seqs.into_iter().filter_map(|seq| posts::at(&self.mesh, seq).transpose());
        posts.map(|post| post.map(|post| post.message.id)).collect()
    }
}
