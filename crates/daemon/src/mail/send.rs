//! `send`: the one door that every message passes.

use std::collections::BTreeMap;

use agentmoot_hub::{Group, Member, MemberId, Post, RoomId, posts};
use agentmoot_protocol::ops::mail::{Recipient, Send, Sent};
use agentmoot_protocol::wire::{self, Project};
use agentmoot_protocol::{
    Address, Code, Id, Kind, Level, Message, Place, Result, Seq, State as Reached, Status, Target, Targets,
};

use super::inbox::at_level;
use super::retract;
use super::store::store;
use crate::calls::{Call, Progress, Step};
use crate::state::State;

/// A message that is in the log, until its sender has been answered.
struct Accepted {
    seq: Seq,
    post: Post,
    /// It was stored in this very round.
    is_new: bool,
    repeated: bool,
    waits: bool,
    too_late_for: Vec<Address>,
}

pub fn send(state: &State, group: &mut Group, call: &Call, op: Send) -> Result<Step> {
    let sender = state.member(call.caller.member)?;
    let id = op.id.as_ref().map_or(call.key, |key| keyed_id(sender.id, key));
    let mut accepted = match posts::find(&state.mesh, id)? {
        None => accept(state, group, call, id, op)?,
        Some((seq, earlier)) => {
            let (repeated, waits, post) =
                (op.id.is_some(), op.wait.is_some(), same_as(state, sender, call, &op, earlier)?);
            Accepted { seq, post, is_new: false, repeated, waits, too_late_for: Vec::new() }
        }
    };
    Ok(Box::new(move |state, call| {
        Ok(accepted.report(state, call)?.map_or(Progress::Wait, |sent| Progress::Done(wire::encode(&sent))))
    }))
}

fn accept(state: &State, group: &mut Group, call: &Call, id: Id, op: Send) -> Result<Accepted> {
    let Send { to, text, priority, reply_to, wait, no_reply, expires, supersedes, id: _ } = op;
    let sender = state.member(call.caller.member)?;
    let (rooms, to) = resolve(state, sender, call, &to)?;
    let question = reply_to.map(|question| state.visible(&call.caller, question)).transpose()?;
    let blank = Message::blank(id, sender.address.clone(), sender.kind, to, state.now);
    let message =
        Message { priority, reply_to, no_reply, supersedes, expires_at: expires.map(|span| state.now + span), ..blank };
    let post = Post { sender: sender.id, rooms, message };
    let mut whole = post.clone();
    whole.message.text = text;
    group.change(|tx| {
        let too_late_for = supersedes.map(|earlier| retract::take_back(state, tx, call, earlier)).transpose()?;
        let seq = store(state, tx, whole, question.as_ref(), wait.is_some())?;
        let too_late_for = too_late_for.map(|outcome| outcome.too_late_for).unwrap_or_default();
        Ok(Accepted { seq, post, is_new: true, repeated: false, waits: wait.is_some(), too_late_for })
    })
}

impl Accepted {
    /// What to tell the sender, or `None` while it waits for an answer.
    fn report(&mut self, state: &State, call: &mut Call) -> Result<Option<Sent>> {
        let (id, is_new) = (self.post.message.id, std::mem::take(&mut self.is_new));
        let reply = if self.waits && !is_new { state.reply_to(call, id)? } else { None };
        if self.waits && reply.is_none() && state.now < call.until {
            return Ok(None);
        }
        let mut recipients =
            if is_new { arrivals(state, self.seq, &self.post) } else { state.summary(self.seq, &self.post)? };
        for (recipient, room) in
            recipients.iter_mut().zip(&self.post.rooms).filter(|(recipient, _)| recipient.counts.is_none())
        {
            recipient.crossed = state.crossed(call, MemberId(room.0), self.seq)?;
        }
        let timed_out = self.waits && reply.is_none();
        let (notice, answer) = if reply.as_ref().is_some_and(|reply| reply.from_kind == Kind::Notice) {
            (reply, None)
        } else {
            (None, reply)
        };
        let too_late_for = std::mem::take(&mut self.too_late_for);
        Ok(Some(Sent { id, recipients, repeated: self.repeated, answer, notice, too_late_for, timed_out }))
    }
}

/// The id that a key stands for. Two senders may use the same key.
pub fn keyed_id(sender: MemberId, key: &str) -> Id {
    Id::derived(&format!("{} {key}", sender.0.0))
}

/// The earlier post, if `op` is a retry of it. Anything else under its id would be lost in silence.
fn same_as(state: &State, sender: &Member, call: &Call, op: &Send, earlier: Post) -> Result<Post> {
    // A recipient that has been renamed since does not make it another message.
    let same_rooms = resolve(state, sender, call, &op.to)
        .map_or_else(|_| stands_for(&op.to, &earlier.message.to), |(rooms, _)| rooms == earlier.rooms);
    let same_text = earlier.message.text == op.text || earlier.message.retracted_at.is_some();
    if earlier.sender == sender.id && same_text && same_rooms {
        return Ok(earlier);
    }
    Err(Code::Conflict.error(
        format!("that key was already used for a different message, {}", earlier.message.id),
        "Use a new key for each message.",
    ))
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

/// The rooms that `to` names, each once, and their addresses in full.
fn resolve(state: &State, sender: &Member, call: &Call, to: &Targets) -> Result<(Vec<RoomId>, Targets)> {
    let nowhere = Project(String::new());
    let project = sender.project.as_ref().or(call.caller.project.as_ref()).unwrap_or(&nowhere);
    let (mut rooms, mut targets) = (Vec::new(), Vec::new());
    for target in &to.0 {
        let (room, place) = state.roster.resolve(target.local()?, project, |member| state.describe(member))?;
        if room == sender.id.room() || room == state.herald.room() {
            let who = if room == sender.id.room() { "your own address" } else { "moot itself, which reads no mail" };
            return Err(Code::InvalidInput.error(format!("{place} is {who}"), "`peers` lists the others."));
        }
        if matches!(place, Place::Group(_) | Place::Everyone)
            && state.roster.seats(room).iter().all(|seat| seat.member == sender.id)
        {
            return Err(Code::NotFound
                .error(format!("nobody else is in {place}"), "`peers` shows each agent's project and groups."));
        }
        if let Some(level) = state
            .agent(sender.id)?
            .mailbox
            .terms(room)
            .map(|terms| terms.level)
            .filter(|level| *level < Level::Converse)
        {
            return Err(Code::Forbidden.error(
                format!("you joined {place} at level {level}, which does not post"),
                "Join it again at converse or act.",
            ));
        }
        if !rooms.contains(&room) {
            rooms.push(room);
            targets.push(place.into());
        }
    }
    Ok((rooms, Targets(targets)))
}

/// Where a post stands in the moment after its commit: it has arrived, and come no further.
fn arrivals(state: &State, seq: Seq, post: &Post) -> Vec<Recipient> {
    let recipient = |(room, address): (&RoomId, &Target)| {
        let address = address.clone();
        let mut members =
            state.roster.seats(*room).iter().map(|seat| seat.member).filter(|member| *member != post.sender);
        if matches!(address.place, Place::Member(_)) {
            let reason = members.next().and_then(|member| state.why_waiting(member, seq, post));
            return Recipient::one(address, Reached::Arrived, reason);
        }
        let is_offline = |member| state.standing(member).status == Status::Offline;
        let (all, offline) =
            members.fold((0, 0), |(all, offline), member| (all + 1, offline + usize::from(is_offline(member))));
        let counts = BTreeMap::from_iter((all > 0).then_some((Reached::Arrived, all)));
        let counted = Recipient::counted(address, counts);
        Recipient { reason: counted.reason.or((offline > 0).then(|| format!("{offline} offline"))), ..counted }
    };
    post.rooms.iter().zip(&post.message.to.0).map(recipient).collect()
}

impl State {
    /// The first answer to a message, even if it was read before, or else an unread notice about it.
    fn reply_to(&self, call: &mut Call, question: Id) -> Result<Option<Message>> {
        let mailbox = &self.agent(call.caller.member)?.mailbox;
        let mut found = None;
        for reply in posts::replies(&self.mesh, question)? {
            let (seq, post) = reply?;
            // A person who asks in a channel without joining it still gets the answer.
            let overheard = (call.caller.kind == Kind::Person && post.sender != mailbox.member).then_some(Level::Act);
            let Some(level) = mailbox.reach(seq, &post).or(overheard).filter(|_| !post.message.is_stale(self.now))
            else {
                continue;
            };
            if post.sender != self.herald {
                found = Some((seq, at_level(post.message, level)));
                break;
            } else if mailbox.is_unread(mailbox.member.room(), post.message.priority, seq) {
                found = Some((seq, post.message));
            }
        }
        Ok(found.inspect(|(seq, _)| call.lent.push(*seq)).map(|(_, message)| message))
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
