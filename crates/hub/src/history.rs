//! `history`: what was said in a channel or group.

use agentmoot_protocol::ops::channels::{History, Past};
use agentmoot_protocol::{Kind, Result, Seq, Target};

use crate::{Actor, Mesh, Room, RoomKind, posts, rooms};

const USUAL_LIMIT: usize = 100;
/// Posts that are looked up at a time.
const STEP: usize = 128;

pub fn history(mesh: &Mesh, actor: &Actor, op: History) -> Result<Past> {
    let room = readable(mesh, actor, &op.channel)?;
    let limit = op.limit.map_or(if op.since.is_some() { usize::MAX } else { USUAL_LIMIT }, usize::from);
    let mut before = match op.before {
        Some(id) => posts::find(mesh, id)?.ok_or_else(|| posts::unknown(id))?.0,
        None => Seq::END,
    };
    let (mut past, mut bytes) = (Past { messages: Vec::new(), more: false }, 0);
    'pages: loop {
        let seqs = posts::newest(mesh, &[room.id], before, STEP)?;
        let Some(oldest) = seqs.last() else { break };
        before = *oldest;
        for seq in seqs {
            let Some(post) = posts::at(mesh, seq)?.filter(|post| post.message.retracted_at.is_none()) else { continue };
            if op.since.is_some_and(|since| post.message.at < actor.now - since) {
                break 'pages;
            }
            bytes += actor.reader.cost(&post.message, actor.now);
            if past.messages.len() == limit || (bytes > actor.reader.page() && !past.messages.is_empty()) {
                past.more = true;
                break 'pages;
            }
            past.messages.push(post.message);
        }
    }
    past.messages.reverse();
    Ok(past)
}

/// The room that `target` names, if the actor may read it. Channels are public, and groups are not.
pub fn readable(mesh: &Mesh, actor: &Actor, target: &Target) -> Result<Room> {
    let room = rooms::named(mesh, target)?;
    if room.kind == RoomKind::Group && actor.kind == Kind::Agent && rooms::seat(mesh, actor.member, room.id)?.is_none()
    {
        return Err(rooms::not_joined(&room.target()));
    }
    Ok(room)
}
