//! Rooms, which messages are posted to, and the seats that members hold in them.

use agentmoot_protocol::{Address, Code, Error, Name, Place, Result, Seq, Target, nearest};
use serde::{Deserialize, Serialize};
use strum::FromRepr;

use crate::{Event, MemberId, Mesh, RoomId, SeatId, Tx};

/// A room that several share. A member's own room needs no record.
#[derive(Clone, Debug, PartialEq)]
pub struct Room {
    pub id: RoomId,
    pub kind: RoomKind,
    /// A name, or a project's path.
    pub name: String,
    pub topic: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, FromRepr)]
#[serde(rename_all = "snake_case")]
pub enum RoomKind {
    Channel = 0,
    Group = 1,
    Project = 2,
}

crate::sql_enum!(RoomKind);

#[derive(Clone, Debug, PartialEq)]
pub struct Seat {
    pub id: SeatId,
    pub room: RoomId,
    pub member: MemberId,
    pub role: Option<String>,
    /// The entry at which the member left, or [`Seq::END`].
    pub until: Seq,
}

impl Room {
    /// How it is written in an address.
    pub fn target(&self) -> Target {
        let place = match (self.kind, self.name.parse()) {
            (RoomKind::Channel, Ok(name)) => Place::Channel(name),
            (RoomKind::Group, Ok(name)) => Place::Group(name),
            _ => Place::Everyone,
        };
        place.into()
    }
}

fn room((id, kind, name, topic): (RoomId, RoomKind, String, Option<String>)) -> Room {
    Room { id, kind, name, topic }
}

fn seats(mesh: &Mesh, sql: &'static str, params: &[&dyn crate::store::Param]) -> Result<Vec<Seat>> {
    let rows = mesh.db.all(sql, params)?.into_iter();
    Ok(rows.map(|(id, room, member, role, until)| Seat { id, room, member, role, until }).collect())
}

pub fn all(mesh: &Mesh) -> Result<Vec<Room>> {
    Ok(mesh
        .db
        .all("SELECT id, kind, name, topic FROM rooms WHERE mesh = ?1 ORDER BY kind, name", &[&mesh.id])?
        .into_iter()
        .map(room)
        .collect())
}

pub fn find(mesh: &Mesh, kind: RoomKind, name: &str) -> Result<Option<Room>> {
    let sql = "SELECT id, kind, name, topic FROM rooms WHERE mesh = ?1 AND kind = ?2 AND name = ?3";
    Ok(mesh.db.one(sql, &[&mesh.id, &kind, &name])?.map(room))
}

/// The kind and name of a channel or group, as an argument writes it.
pub fn kind_and_name(target: &Target) -> Result<(RoomKind, String)> {
    match target.clone().or_channel().place {
        Place::Channel(name) => Ok((RoomKind::Channel, name.to_string())),
        Place::Group(name) => Ok((RoomKind::Group, name.to_string())),
        other => Err(Code::InvalidInput.error(format!("{other} is not a channel or a group"), "Write #name or @name.")),
    }
}

/// The name of a channel, where a group will not do.
pub fn channel_name(place: &Place) -> Result<Name> {
    match kind_and_name(&place.clone().into())? {
        (RoomKind::Channel, name) => name.parse(),
        (_, name) => Err(Code::InvalidInput
            .error(format!("@{name} is a group, and a group needs no creating or administering"), "Join it.")),
    }
}

/// The channel or group that an argument names.
pub fn named(mesh: &Mesh, target: &Target) -> Result<Room> {
    let (kind, name) = kind_and_name(target)?;
    match find(mesh, kind, &name)? {
        Some(room) => Ok(room),
        None => Err(missing(kind, &name, all(mesh)?.iter().map(|room| room.target().place))),
    }
}

/// The error for a channel or group that does not exist.
pub fn missing(kind: RoomKind, name: &str, listed: impl Iterator<Item = Place>) -> Error {
    let named = listed.filter(|place| *place != Place::Everyone).map(|place| place.to_string());
    let guess =
        nearest(name, named, |place| &place[1..]).map(|place| format!("Did you mean {place}? ")).unwrap_or_default();
    match kind {
        RoomKind::Group => Code::NotFound
            .error(format!("no group named @{name}"), format!("{guess}A group exists once someone joins it.")),
        _ => Code::NotFound
            .error(format!("no channel named #{name}"), format!("{guess}`moot channel create {name}` makes it.")),
    }
}

pub(crate) fn open(tx: &mut Tx, kind: RoomKind, name: String, topic: Option<String>) -> Result<Room> {
    let id = RoomId(tx.append(Event::Opened { kind, name: name.clone(), topic: topic.clone() })?);
    tx.db.run(
        "INSERT INTO rooms (mesh, id, kind, name, topic) VALUES (?1, ?2, ?3, ?4, ?5)",
        &[&tx.id, &id, &kind, &name, &topic],
    )?;
    Ok(Room { id, kind, name, topic })
}

pub fn find_or_open(tx: &mut Tx, kind: RoomKind, name: &str) -> Result<Room> {
    find(tx, kind, name)?.map_or_else(|| open(tx, kind, name.into(), None), Ok)
}

/// Every seat that is still held.
pub fn held_seats(mesh: &Mesh) -> Result<Vec<Seat>> {
    seats(
        mesh,
        "SELECT id, room, member, role, until FROM seats WHERE mesh = ?1 AND until = ?2 ORDER BY id",
        &[&mesh.id, &Seq::END],
    )
}

/// Every seat that a member holds or has held.
pub fn seats_of(mesh: &Mesh, member: MemberId) -> Result<Vec<Seat>> {
    seats(mesh, "SELECT id, room, member, role, until FROM seats WHERE mesh = ?1 AND member = ?2", &[&mesh.id, &member])
}

/// The seats of a room that were held at entry `seq`.
pub fn seats_at(mesh: &Mesh, room: RoomId, seq: Seq) -> Result<Vec<Seat>> {
    let sql =
        "SELECT id, room, member, role, until FROM seats WHERE mesh = ?1 AND room = ?2 AND until >= ?3 AND id < ?3";
    seats(mesh, sql, &[&mesh.id, &room, &seq])
}

/// The seat that a member holds in a room.
pub fn seat(mesh: &Mesh, member: MemberId, room: RoomId) -> Result<Option<SeatId>> {
    mesh.db.one(
        "SELECT id FROM seats WHERE mesh = ?1 AND member = ?2 AND room = ?3 AND until = ?4",
        &[&mesh.id, &member, &room, &Seq::END],
    )
}

/// Seats a member. One that is seated already stays so, and takes the new role if one is given.
pub fn join(tx: &mut Tx, member: MemberId, room: RoomId, role: Option<String>) -> Result<SeatId> {
    let Some(seat) = seat(tx, member, room)? else {
        let seat = SeatId(tx.append(Event::Joined { member, room, role: role.clone() })?);
        return insert_seat(tx, seat, room, member, role).map(|()| seat);
    };
    if role.is_some() {
        tx.db.run("UPDATE seats SET role = ?3 WHERE mesh = ?1 AND id = ?2", &[&tx.id, &seat, &role])?;
        tx.append(Event::Recast { member, seat, role })?;
    }
    Ok(seat)
}

pub(crate) fn insert_seat(tx: &Tx, seat: SeatId, room: RoomId, member: MemberId, role: Option<String>) -> Result<()> {
    let sql = "INSERT INTO seats (mesh, id, room, member, role, until) VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
    tx.db.run(sql, &[&tx.id, &seat, &room, &member, &role, &Seq::END]).map(drop)
}

/// Ends a member's stay, if it has one. What was posted until now is still its to read.
pub fn leave(tx: &mut Tx, member: MemberId, room: RoomId) -> Result<bool> {
    let Some(seat) = seat(tx, member, room)? else { return Ok(false) };
    let until = tx.append(Event::Left { member, seat })?;
    tx.db.run("UPDATE seats SET until = ?3 WHERE mesh = ?1 AND id = ?2", &[&tx.id, &seat, &until]).map(|_| true)
}

pub fn not_joined(target: &Target) -> Error {
    Code::Forbidden.error(format!("you are not in {target}"), format!("Join it first: `moot channel join '{target}'`."))
}

pub fn not_in(member: &Address, room: &Place) -> Error {
    Code::NotFound.error(format!("\"{member}\" is not in {room}"), format!("`moot who '{room}'` shows who is."))
}
