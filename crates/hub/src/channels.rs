//! `channel create`, `channel leave` and `channel list`.

use agentmoot_protocol::ops::channels::{
    ChannelCreate, ChannelLeave, ChannelList, Channels, Created, Left, Listing, Seated,
};
use agentmoot_protocol::{Code, Kind, Result};

use crate::{Actor, Mesh, RoomKind, Roster, Tx, rooms};

pub fn create(tx: &mut Tx, actor: &Actor, op: ChannelCreate) -> Result<Created> {
    let (kind, name) = rooms::kind_and_name(&op.name)?;
    if kind == RoomKind::Group {
        return Err(Code::InvalidInput.error(format!("@{name} is a group, and a group needs no creating"), "Join it."));
    }
    if rooms::find(tx, kind, &name)?.is_some() {
        return Err(Code::NameTaken.error(format!("#{name} exists already"), "Join it, or choose another name."));
    }
    let room = rooms::open(tx, kind, name, op.topic)?;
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

pub fn list(mesh: &Mesh, _: &Actor, _: ChannelList) -> Result<Channels> {
    let roster = Roster::load(mesh)?;
    let listings = |kind| {
        let rooms = roster.rooms().iter().filter(|room| room.kind == kind);
        let listings = rooms.map(|room| {
            let seats = roster.seats(room.id).iter();
            let members = seats.filter_map(|seat| {
                Some(Seated { address: roster.member(seat.member)?.address.clone(), role: seat.role.clone() })
            });
            Ok(Listing {
                name: room.name.parse()?,
                address: room.target(),
                topic: room.topic.clone(),
                members: members.collect(),
            })
        });
        listings.collect::<Result<Vec<_>>>()
    };
    let mut groups = listings(RoomKind::Group)?;
    groups.retain(|group| !group.members.is_empty());
    Ok(Channels { channels: listings(RoomKind::Channel)?, groups })
}
