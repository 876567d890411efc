//! Puts a post in the log, together with all that this machine must remember about it.

use agentmoot_hub::{MemberId, Post, RoomKind, Tx, posts};
use agentmoot_protocol::{Id, Level, Message, Name, Place, Priority, Result, Seq, Targets};

use super::questions;
use crate::state::State;

/// `answers` is the post that it replies to, and `waits` whether its sender waits for a reply.
pub fn store(state: &State, tx: &mut Tx, post: Post, answers: Option<&(Seq, Post)>, waits: bool) -> Result<Seq> {
    let seq = Seq(tx.head().0 + 1);
    if let Some(end) = post.message.expires_at {
        tx.db.run("INSERT INTO deadlines (at, seq) VALUES (?1, ?2)", &[&end, &seq])?;
    }
    note_mentions(state, tx, seq, &post, answers.map(|(_, question)| question.sender))?;
    questions::note(state, tx, seq, &post, answers, waits)?;
    posts::post(tx, post)
}

/// Tells a member something in moot's own name, perhaps `about` one of its messages.
pub fn notice(
    state: &State,
    tx: &mut Tx,
    member: MemberId,
    priority: Priority,
    about: Option<Id>,
    text: String,
) -> Result<()> {
    // A member that has been removed is told nothing.
    let Some((herald, to)) = state.roster.member(state.herald).zip(state.roster.member(member)) else { return Ok(()) };
    let to = Targets(vec![Place::Member(to.address.clone()).into()]);
    let blank = Message::blank(Id::fresh(tx.now), herald.address.clone(), herald.kind, to, tx.now);
    let message = Message { text, priority, reply_to: about, no_reply: true, ..blank };
    store(state, tx, Post { sender: herald.id, rooms: vec![member.room()], message }, None, false).map(drop)
}

/// Marks the post for each reader that only a mention wakes, if it names that reader or one of its
/// groups, or if it answers that reader.
fn note_mentions(state: &State, tx: &Tx, seq: Seq, post: &Post, answered: Option<MemberId>) -> Result<()> {
    let mentions = std::cell::LazyCell::new(|| post.message.mentions().collect::<std::collections::BTreeSet<Name>>());
    let is_named = |member: MemberId, name: &Name| {
        let is_group = state
            .roster
            .room(RoomKind::Group, name.as_str())
            .is_some_and(|group| state.roster.seats(group.id).iter().any(|seat| seat.member == member));
        is_group || state.roster.named(name).any(|named| named.id == member)
    };
    for seat in post.rooms.iter().flat_map(|room| state.roster.seats(*room)) {
        let lane =
            state.agents.get(&seat.member).and_then(|agent| agent.mailbox.lane(seat.room, post.message.priority, seq));
        if let Some(lane) = lane.filter(|lane| lane.terms.mentions && lane.terms.level != Level::Mute)
            && (answered == Some(seat.member) || mentions.iter().any(|name| is_named(seat.member, name)))
        {
            lane.store_mention(tx, seq, tx.now)?;
        }
    }
    Ok(())
}
