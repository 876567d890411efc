use std::collections::{BTreeMap, HashMap};

use agentmoot_protocol::wire::Project;
use agentmoot_protocol::{Address, Code, Name, Place, Result, nearest};

use crate::{Member, MemberId, Mesh, Room, RoomId, RoomKind, Seat, members, rooms};

/// Who and what is in a mesh at one moment. Addresses are resolved against it, with no I/O.
#[derive(Default)]
pub struct Roster {
    members: BTreeMap<MemberId, Member>,
    named: HashMap<Name, Vec<MemberId>>,
    rooms: Vec<Room>,
    seats: BTreeMap<RoomId, Vec<Seat>>,
}

impl Roster {
    pub fn load(mesh: &Mesh) -> Result<Self> {
        let mut roster = Self { rooms: rooms::all(mesh)?, ..Self::default() };
        for member in members::all(mesh)? {
            roster.named.entry(member.address.name().clone()).or_default().push(member.id);
            roster.members.insert(member.id, member);
        }
        for seat in rooms::held_seats(mesh)? {
            roster.seats.entry(seat.room).or_default().push(seat);
        }
        Ok(roster)
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.values()
    }

    pub fn member(&self, id: MemberId) -> Option<&Member> {
        self.members.get(&id)
    }

    /// The members whose address ends in this name.
    pub fn named(&self, name: &Name) -> impl Iterator<Item = &Member> {
        self.named.get(name).into_iter().flatten().map(|id| &self.members[id])
    }

    /// Channels, then groups, then projects, each by name.
    pub fn rooms(&self) -> &[Room] {
        &self.rooms
    }

    pub fn seats(&self, room: RoomId) -> &[Seat] {
        self.seats.get(&room).map_or(&[], Vec::as_slice)
    }

    /// The one member whose address ends so. `describe` says more of a member that is suggested.
    pub fn resolve_member(&self, ending: &Address, describe: impl Fn(&Member) -> String) -> Result<&Member> {
        let mut matches = self.named(ending.name()).filter(|member| member.address.ends_with(ending));
        match (matches.next(), matches.next()) {
            (Some(member), None) => Ok(member),
            (Some(one), Some(other)) => Err(Code::Ambiguous.error(
                format!("\"{ending}\" could be {} or {}", one.address, other.address),
                "Give more of the address.",
            )),
            (None, _) => {
                let typed = ending.name().as_str();
                let room = self
                    .rooms
                    .iter()
                    .find(|room| room.name == typed)
                    .map(|room| format!("Did you mean {}?", room.target()));
                let close = nearest(typed, self.members(), |member| member.address.name().as_str());
                let member =
                    close.map(|member| format!("Did you mean \"{}\" ({})?", member.address.name(), describe(member)));
                let hint = room.or(member).unwrap_or_else(|| "`peers` lists who is here.".into());
                Err(Code::NotFound.error(format!("no agent named \"{ending}\""), hint))
            }
        }
    }

    /// The room of a channel, a group or a project.
    pub fn room(&self, kind: RoomKind, name: &str) -> Option<&Room> {
        let found = self.rooms.binary_search_by(|room| (room.kind as u8, room.name.as_str()).cmp(&(kind as u8, name)));
        found.ok().map(|index| &self.rooms[index])
    }

    fn resolve_room(&self, kind: RoomKind, name: &str) -> Result<&Room> {
        self.room(kind, name)
            .ok_or_else(|| rooms::missing(kind, name, self.rooms.iter().map(|room| room.target().place)))
    }

    /// The room that a place stands for, and that place in full, as seen from `project`.
    pub fn resolve(
        &self,
        place: &Place,
        project: &Project,
        describe: impl Fn(&Member) -> String,
    ) -> Result<(RoomId, Place)> {
        let room = match place {
            Place::Member(ending) => {
                let member = self.resolve_member(ending, describe)?;
                return Ok((member.id.room(), Place::Member(member.address.clone())));
            }
            Place::Channel(name) => self.resolve_room(RoomKind::Channel, name.as_str())?,
            Place::Group(name) => self.resolve_room(RoomKind::Group, name.as_str())?,
            Place::Everyone => self.room(RoomKind::Project, &project.0).ok_or_else(|| {
                Code::NotFound
                    .error(format!("no agent is in the project {}", project.0), "`peers` shows each agent's project.")
            })?,
        };
        Ok((room.id, place.clone()))
    }
}
