//! Puts a post in the log, together with all that this machine must remember about it.

use agentmoot_hub::{MemberId, Post, RoomKind, Tx, posts};
use agentmoot_protocol::{Id, Level, Message, Name, Place, Priority, Result, Seq, Targets};
use agentmoot_team::{Content, News, PeerId, PlaceId};

use super::questions;
use crate::state::State;
use crate::teams::Outgoing;

/// `answers` is the post that it replies to, and `waits` whether its sender waits for a reply.
pub fn store(state: &State, tx: &mut Tx, post: Post, answers: Option<&(Seq, Post)>, waits: bool) -> Result<Seq> {
    let seq = Seq(tx.head().0 + 1);
    if let Some(end) = post.message.expires_at {
        tx.db.run("INSERT INTO deadlines (at, seq) VALUES (?1, ?2)", &[&end, &seq])?;
    }
    note_mentions(state, tx, seq, &post, answers.map(|(_, question)| question.sender))?;
    questions::note(state, tx, seq, &post, answers, waits)?;
    let thread = answers.and_then(|(_, question)| question.thread).or(post.message.reply_to);
    posts::post(tx, Post { thread, ..post })
}

/// Tells a local member something in moot's own name, perhaps `about` one of its messages. With an `id`,
/// it is told only once.
pub fn notice(
    state: &State,
    tx: &mut Tx,
    member: MemberId,
    priority: Priority,
    about: Option<Id>,
    text: String,
    id: Option<Id>,
) -> Result<()> {
    // A member that has been removed is told nothing.
    let Some((herald, to)) = state.roster.member(state.herald).zip(state.roster.member(member)) else { return Ok(()) };
    if id.map(|id| posts::find(tx, id)).transpose()?.flatten().is_some() {
        return Ok(());
    }
    let to = Targets(vec![Place::Member(to.address.clone()).into()]);
    let blank =
        Message::blank(id.unwrap_or_else(|| Id::fresh(tx.now)), herald.address.clone(), herald.kind, to, tx.now);
    let message = Message { text, priority, reply_to: about, no_reply: true, ..blank };
    store(state, tx, Post::new(herald.id, vec![member.room()], message), None, false).map(drop)
}

/// Gives a local sender news of its message.
pub fn report(state: &State, tx: &mut Tx, sender: MemberId, news: &News, id: Option<Id>) -> Result<()> {
    let (priority, about) =
        if news.is_pressing() { (Priority::Next, Some(news.message())) } else { (Priority::Low, None) };
    notice(state, tx, sender, priority, about, news.to_string(), id)
}

/// Gives a sender news of its message, on whichever machine it is.
pub fn tell(state: &State, tx: &mut Tx, sender: MemberId, news: &News) -> Result<()> {
    let Some((team, peer)) = state.teams.unpack(sender.0) else { return report(state, tx, sender, news, None) };
    if !team.may_tell(PeerId(peer)) {
        return Ok(());
    }
    let (id, content) = (Id::fresh(tx.now), Content::News(news.clone()));
    state.queue(tx, team, &Outgoing { id, sender: state.herald, to: vec![PlaceId(peer)], content, is_open: false })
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
        let in_team_group = state.teams.all.values().any(|team| {
            let group = team.room(&Place::Group(name.clone())).zip(state.peer_in(team, member));
            group.is_some_and(|(group, peer)| group.charter.seats.contains_key(&peer))
        });
        is_group || in_team_group || state.roster.named(name).any(|named| named.id == member)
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
