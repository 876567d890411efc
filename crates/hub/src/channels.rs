//! Making, changing and leaving the channels of a mesh that has one user.

use agentmoot_protocol::ops::channels::{ChannelCreate, ChannelLeave, Created, Left};
use agentmoot_protocol::ops::moderation::{Amended, ChannelDelete, ChannelRename, Kick};
use agentmoot_protocol::{Code, Kind, Name, Place, Result, Target, Visibility};

use crate::{Actor, Event, Mesh, Room, RoomKind, Tx, members, rooms};

pub fn create(tx: &mut Tx, actor: &Actor, op: ChannelCreate) -> Result<Created> {
    if op.visibility != Visibility::Public {
        return Err(Code::InvalidInput.error(
            format!("local has one user, so no channel of it is {}", op.visibility),
            "Use an @group, or make the channel in a team.",
        ));
    }
    let name = free_name(tx, &op.name)?;
    let room = rooms::open(tx, RoomKind::Channel, name.to_string(), op.topic)?;
    let joined = actor.kind == Kind::Agent;
    if joined {
        rooms::join(tx, actor.member, room.id, None)?;
    }
    Ok(Created { channel: room.target(), joined })
}

pub fn leave(tx: &mut Tx, actor: &Actor, op: ChannelLeave) -> Result<Left> {
    let room = rooms::named(tx, &op.channel)?;
    if !rooms::leave(tx, actor.member, room.id)? {
        return Err(Code::NotFound
            .error(format!("you are not in {}", room.target()), "`moot whoami` lists your channels and groups."));
    }
    Ok(Left { channel: room.target() })
}

pub fn rename(tx: &mut Tx, _: &Actor, op: ChannelRename) -> Result<Amended> {
    let (room, name) = (channel(tx, &op.channel)?, free_name(tx, &op.name)?);
    tx.append(Event::Retitled { room: room.id, name: name.to_string() })?;
    tx.db.run("UPDATE rooms SET name = ?3 WHERE mesh = ?1 AND id = ?2", &[&tx.id, &room.id, &name])?;
    Ok(Amended { channel: Place::Channel(name).into(), change: format!("renamed from {}", room.target()) })
}

pub fn delete(tx: &mut Tx, _: &Actor, op: ChannelDelete) -> Result<Amended> {
    let room = channel(tx, &op.channel)?;
    for seat in rooms::held_seats(tx)?.into_iter().filter(|seat| seat.room == room.id) {
        rooms::leave(tx, seat.member, room.id)?;
    }
    tx.append(Event::Closed { room: room.id })?;
    tx.db.run("DELETE FROM rooms WHERE mesh = ?1 AND id = ?2", &[&tx.id, &room.id])?;
    Ok(Amended { channel: room.target(), change: "deleted".into() })
}

pub fn kick(tx: &mut Tx, _: &Actor, op: Kick) -> Result<Amended> {
    let room = channel(tx, &op.channel)?;
    match members::all(tx)?.into_iter().find(|member| member.address.ends_with(&op.member)) {
        Some(member) if rooms::leave(tx, member.id, room.id)? => {
            Ok(Amended { channel: room.target(), change: format!("took out {}", member.address) })
        }
        _ => Err(rooms::not_in(&op.member, &room.target().place)),
    }
}

fn channel(mesh: &Mesh, target: &Target) -> Result<Room> {
    rooms::channel_name(&target.place).and_then(|_| rooms::named(mesh, target))
}

fn free_name(mesh: &Mesh, target: &Target) -> Result<Name> {
    let name = rooms::channel_name(&target.place)?;
    match rooms::find(mesh, RoomKind::Channel, name.as_str())? {
        Some(_) => Err(Code::NameTaken.error(format!("#{name} exists already"), "Join it, or choose another name.")),
        None => Ok(name),
    }
}
