//! `channel join`. The seat is the hub's; the level is this machine's, and never leaves it.

use agentmoot_hub::{RoomKind, Tx, rooms};
use agentmoot_protocol::ops::channels::{ChannelJoin, Joined};
use agentmoot_protocol::{Level, Result};

use crate::calls::Call;
use crate::state::State;

pub fn join(state: &State, tx: &mut Tx, call: &Call, op: ChannelJoin) -> Result<Joined> {
    let member = call.caller.member;
    let room = match rooms::kind_and_name(&op.channel)? {
        (RoomKind::Group, name) => rooms::find_or_open(tx, RoomKind::Group, &name)?,
        _ => rooms::named(tx, &op.channel)?,
    };
    let seat = rooms::join(tx, member, room.id, op.role)?;
    let level = op.level.or(state.agent(member)?.mailbox.level(room.id)).unwrap_or(Level::Act);
    let sql = "INSERT INTO levels (seat, level) VALUES (?1, ?2) ON CONFLICT (seat) DO UPDATE SET level = ?2";
    tx.db.run(sql, &[&seat, &level])?;
    let others = state.roster.seats(room.id).iter().filter(|seat| seat.member != member).count();
    Ok(Joined { channel: room.target(), level, members: others + 1, topic: room.topic })
}
