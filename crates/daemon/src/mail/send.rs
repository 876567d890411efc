//! `send`: the one door that every message passes.

use std::collections::BTreeMap;

use agentmoot_hub::{Group, Member, MemberId, Post, RoomId, Tx, posts};
use agentmoot_protocol::ops::mail::{Recipient, Send, Sent};
use agentmoot_protocol::wire::{self, Project};
use agentmoot_protocol::{
    Code, Id, Kind, Level, Message, Place, Priority, Result, Seq, State as Reached, Status, Target, Targets,
};

use super::inbox::at_level;
use crate::calls::{Call, Progress, Step};
use crate::state::State;

pub fn send(state: &State, group: &mut Group, call: &Call, op: Send) -> Result<Step> {
    let sender = state.roster.member(call.caller.member).ok_or_else(|| posts::unknown(call.key))?;
    let (id, keyed, waits) =
        (op.id.as_ref().map_or(call.key, |key| keyed_id(sender.id, key)), op.id.is_some(), op.wait.is_some());
    let (seq, post, earlier) = match posts::find(&state.mesh, id)? {
        Some((seq, post)) => (seq, same_as(state, sender, call, &op, post)?, true),
        None => {
            let (rooms, to) = resolve(state, sender, call, &op.to)?;
            op.reply_to.map(|question| state.visible(&call.caller, question)).transpose()?;
            let Send { text, priority, reply_to, no_reply, expires, .. } = op;
            let expires_at = expires.map(|span| state.now + span);
            let message =
                Message { reply_to, no_reply, expires_at, ..message(state, id, sender, to, priority, String::new()) };
            let post = Post { sender: sender.id, rooms, message };
            let mut whole = post.clone();
            whole.message.text = text;
            (group.change(|tx| store(tx, whole))?, post, false)
        }
    };
    let mut first = true;
    Ok(Box::new(move |state, call| {
        let is_new = std::mem::take(&mut first) && !earlier;
        let answer = if waits && !is_new { state.answer_to(call, id)? } else { None };
        if waits && answer.is_none() && state.now < call.until {
            return Ok(Progress::Wait);
        }
        let recipients = if is_new { arrivals(state, seq, &post) } else { state.summary(seq, &post)? };
        Ok(Progress::Done(wire::encode(&Sent {
            id,
            recipients,
            repeated: earlier && keyed,
            timed_out: waits && answer.is_none(),
            answer,
        })))
    }))
}

/// Tells a member something in moot's own name. A member that has been removed is told nothing.
pub fn notice(state: &State, tx: &mut Tx, member: MemberId, priority: Priority, text: String) -> Result<()> {
    let Some((herald, to)) = state.roster.member(state.herald).zip(state.roster.member(member)) else { return Ok(()) };
    let to = Targets(vec![Place::Member(to.address.clone()).into()]);
    let message = Message { no_reply: true, ..message(state, Id::fresh(tx.now), herald, to, priority, text) };
    store(tx, Post { sender: herald.id, rooms: vec![member.room()], message }).map(drop)
}

/// The id that a key stands for. Two senders may use the same key.
pub fn keyed_id(sender: MemberId, key: &str) -> Id {
    Id::derived(&format!("{} {key}", sender.0.0))
}

fn message(state: &State, id: Id, from: &Member, to: Targets, priority: Priority, text: String) -> Message {
    let (from, from_kind) = (from.address.clone(), from.kind);
    Message {
        id,
        from,
        from_kind,
        to,
        text,
        priority,
        at: state.now,
        reply_to: None,
        no_reply: false,
        expires_at: None,
        level: None,
    }
}

fn store(tx: &mut Tx, post: Post) -> Result<Seq> {
    let expires_at = post.message.expires_at;
    let seq = posts::post(tx, post)?;
    if let Some(end) = expires_at {
        tx.db.run("INSERT INTO deadlines (at, seq) VALUES (?1, ?2)", &[&end, &seq])?;
    }
    Ok(seq)
}

/// The earlier post, if `op` is a retry of it. Anything else under its id would be lost in silence.
fn same_as(state: &State, sender: &Member, call: &Call, op: &Send, earlier: Post) -> Result<Post> {
    // A recipient that has been renamed since does not make it another message.
    let same_rooms = resolve(state, sender, call, &op.to)
        .map_or_else(|_| stands_for(&op.to, &earlier.message.to), |(rooms, _)| rooms == earlier.rooms);
    if earlier.sender == sender.id && earlier.message.text == op.text && same_rooms {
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
        if let Some(level) = state.agent(sender.id)?.mailbox.level(room).filter(|level| *level < Level::Converse) {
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
            return Recipient { address, state: Reached::Arrived, reason, counts: None };
        }
        let is_offline = |member| {
            state.agents.get(&member).is_some_and(|agent| agent.server.is_none())
                && member != state.person
                && state.standing(member).status == Status::Offline
        };
        let (all, offline) =
            members.fold((0, 0), |(all, offline), member| (all + 1, offline + usize::from(is_offline(member))));
        let counts = BTreeMap::from_iter((all > 0).then_some((Reached::Arrived, all)));
        let counted = Recipient::counted(address, counts);
        Recipient { reason: counted.reason.or((offline > 0).then(|| format!("{offline} offline"))), ..counted }
    };
    post.rooms.iter().zip(&post.message.to.0).map(recipient).collect()
}

impl State {
    /// The first reply to a message that was sent to the caller, even if it was read before.
    fn answer_to(&self, call: &mut Call, question: Id) -> Result<Option<Message>> {
        let mailbox = &self.agent(call.caller.member)?.mailbox;
        for reply in posts::replies(&self.mesh, question)? {
            let (seq, post) = reply?;
            // A person who asks in a channel without joining it still gets the answer.
            let level = mailbox
                .reach(seq, &post)
                .or((call.caller.kind == Kind::Person && post.sender != mailbox.member).then_some(Level::Act));
            if let Some(level) = level.filter(|_| !post.message.is_stale(self.now)) {
                call.lent.push(seq);
                return Ok(Some(at_level(post.message, level)));
            }
        }
        Ok(None)
    }
}
