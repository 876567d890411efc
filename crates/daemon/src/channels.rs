//! `channel join`. The seat is the hub's; its terms are this machine's, and never leave it.

use agentmoot_hub::{RoomKind, Tx, rooms};
use agentmoot_protocol::Result;
use agentmoot_protocol::ops::channels::{ChannelJoin, Joined};

use crate::calls::Call;
use crate::state::State;

pub fn join(state: &State, tx: &mut Tx, call: &Call, op: ChannelJoin) -> Result<Joined> {
    let member = call.caller.member;
    let room = match rooms::kind_and_name(&op.channel)? {
        (RoomKind::Group, name) => rooms::find_or_open(tx, RoomKind::Group, &name)?,
        _ => rooms::named(tx, &op.channel)?,
    };
    let seat = rooms::join(tx, member, room.id, op.role)?;
    let held = state.agent(member)?.mailbox.terms(room.id).unwrap_or_default();
    let (level, mentions) = (op.level.unwrap_or(held.level), op.mentions.unwrap_or(held.mentions));
    // What could not wake when it came never does.
    let since = held.wakes_after().min(tx.head());
    let sql = "INSERT INTO terms (seat, level, mentions, since) VALUES (?1, ?2, ?3, ?4)
               ON CONFLICT (seat) DO UPDATE SET level = ?2, mentions = ?3, since = ?4";
    tx.db.run(sql, &[&seat, &level, &mentions, &since])?;
    let others = state.roster.seats(room.id).iter().filter(|seat| seat.member != member).count();
    Ok(Joined { channel: room.target(), level, mentions, members: others + 1, topic: room.topic })
}
