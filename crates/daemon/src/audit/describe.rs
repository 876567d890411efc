//! The notes for entries of the local log, and for a team's deeds.

use agentmoot_crypto::PublicKey;
use agentmoot_hub::{Entry, Event, MemberId, RoomId, members, posts, rooms};
use agentmoot_protocol::ops::audit::{AuditKind, Note};
use agentmoot_protocol::{Address, Result};
use agentmoot_team::link::Cursor;
use agentmoot_team::{Act, Charter, Grant, Joining, MachineId, PlaceId, Roster, UserId};

use crate::state::State;
use crate::teams::TeamId;

pub fn succession(former: Cursor) -> Note {
    let detail = format!("it follows another store's, which had come to entry {}", former.seq.0);
    Note::new(AuditKind::Alarm, "moot", "the audit trail", detail)
}

/// It runs inside the entry's transaction, so the store has what memory does not have yet.
pub fn entry(state: &State, entry: &Entry) -> Result<Option<Note>> {
    let mesh = &state.mesh;
    let name = |member: &MemberId| members::get(mesh, *member).map(|member| member.address);
    let shared = |room: RoomId| {
        // A team's seats are noted from its deeds, and a project's follow from its agents.
        let all = if TeamId::unpack(room.0).is_some() { Vec::new() } else { rooms::all(mesh)? };
        let named = all.iter().chain(state.roster.rooms()).find(|one| one.id == room);
        Ok(named.filter(|room| room.kind != rooms::RoomKind::Project).map(rooms::Room::target))
    };
    let member = |actor: &dyn ToString, target: &dyn ToString, detail: &str| {
        Note::new(AuditKind::Member, actor.to_string(), target.to_string(), detail)
    };
    Ok(match &entry.event {
        Event::Posted(post) => {
            let message = &post.message;
            let detail = format!("{} bytes", message.text.len());
            Some(
                Note::new(AuditKind::Delivered, &message.from, &message.to, detail)
                    .about(message.id)
                    .within(message.mesh.as_ref()),
            )
        }
        Event::Retracted { post } => posts::at(mesh, *post)?.map(|post| post.message).map(|message| {
            Note::new(AuditKind::Retracted, &message.from, &message.to, "erased")
                .about(message.id)
                .within(message.mesh.as_ref())
        }),
        Event::Added { address, .. } => Some(member(address, address, "added")),
        Event::Renamed { member: id, address } => Some(member(&state.actor(*id), address, "renamed to this")),
        Event::Moved { member: id, project } => Some(member(&name(id)?, &project.0, "moved to this project")),
        Event::Removed { member: id } => Some(member(&state.actor(state.person), &name(id)?, "removed")),
        Event::Opened { .. } => shared(RoomId(entry.seq))?.map(|room| member(&"moot", &room, "created")),
        Event::Retitled { room, name } => {
            let old = state.roster.rooms().iter().find(|old| old.id == *room);
            old.map(|old| member(&"moot", &old.target(), &format!("renamed to #{name}")))
        }
        Event::Closed { room } => shared(*room)?.map(|room| member(&"moot", &room, "deleted")),
        Event::Joined { member: id, room, .. } => {
            shared(*room)?.zip(name(id).ok()).map(|(room, who)| member(&who, &room, "joined"))
        }
        Event::Left { member: id, seat } => {
            let room =
                rooms::seats_of(mesh, *id)?.into_iter().find(|one| one.id == *seat).map(|seat| shared(seat.room));
            room.transpose()?.flatten().zip(name(id).ok()).map(|(room, who)| member(&who, &room, "is in it no more"))
        }
        Event::Recast { .. } => None,
    })
}

/// The note for a deed, by the roster before it.
pub fn deed(roster: &Roster, signer: PublicKey, act: &Act) -> Note {
    let user = |id: &UserId| roster.users.get(id).map(|user| user.name.to_string()).unwrap_or_default();
    let machine = |id: &MachineId| {
        roster.machines.get(id).map(|machine| format!("{}/{}", user(&machine.user), machine.name)).unwrap_or_default()
    };
    let by = roster.machine_of(signer);
    let author =
        |who| by.and_then(|by| roster.address_of(roster.peer_of(by, who).ok()?)).as_ref().map(Address::to_string);
    let place = |id: &PlaceId| roster.place(*id).map(|place| place.to_string()).unwrap_or_default();
    let mut actor = by.map(|by| machine(&by.id));
    let (target, detail) = match act {
        Act::Found { owner: who, .. } | Act::Enrol { who, .. } => {
            actor = Some(format!("{}/{}", who.user, who.machine));
            let how = match act {
                Act::Enrol { admission: Some(_), .. } => "enrolled by an invite",
                Act::Enrol { .. } => "enrolled with no invite",
                _ => "founded the mesh",
            };
            (signer.to_string(), how.into())
        }
        Act::Agree(terms) => {
            let admins = terms.admins.keys().map(|name| format!(", admin {name}")).collect::<String>();
            ("enrolment".into(), format!("{}{admins}", if terms.open { "open" } else { "by invite" }))
        }
        Act::Invite(invite) => {
            let grant = if let Grant::User { role } = invite.grant { role.to_string() } else { "machine".into() };
            ("an invite".into(), format!("made for {} as {grant}", invite.uses))
        }
        Act::Revoke(id) => (
            "an invite".into(),
            format!("revoked {}", roster.invites.get(id).map(|offer| offer.name.to_string()).unwrap_or_default()),
        ),
        Act::AddMachine { name, key } => (key.to_string(), format!("added as {name}")),
        Act::RemoveMachine(id) => (machine(id), "removed".into()),
        Act::RemoveUser(id) => (user(id), "removed".into()),
        Act::Agent { name, hidden, .. } => {
            (name.to_string(), if *hidden { "is a hidden agent" } else { "is an agent" }.into())
        }
        Act::Retire { handle } => {
            (author(agentmoot_team::Author::Agent(*handle)).unwrap_or_default(), "removed".into())
        }
        Act::Open { name, visibility, by, .. } => {
            actor = author(*by);
            (format!("#{name}"), format!("created, {visibility}"))
        }
        Act::Amend { channel, charter, .. } => {
            let old = roster.rooms.get(channel).map(|room| &room.charter);
            (format!("#{}", old.unwrap_or(charter).name), amendment(roster, old, charter))
        }
        Act::Join { who, room, .. } => {
            actor = author(*who);
            (
                match room {
                    Joining::Channel(id) => place(id),
                    Joining::Group(name) => format!("@{name}"),
                },
                "joined".into(),
            )
        }
        Act::Leave { who, room } => {
            actor = author(*who);
            (place(room), "left".into())
        }
    };
    Note::new(AuditKind::Member, actor.unwrap_or_default(), target, detail)
}

fn amendment(roster: &Roster, old: Option<&Charter>, new: &Charter) -> String {
    let Some(old) = old else { return format!("is {}, and known here from now on", new.visibility) };
    let users = roster.present_users().filter(|_| !new.deleted).filter_map(|user| {
        let change =
            match (old.banned.contains(&user.id), new.banned.contains(&user.id), old.admits(user), new.admits(user)) {
                (false, true, ..) => "banned",
                (true, false, ..) => "unbanned",
                (.., false, true) => "admitted",
                (.., true, false) => "shut out",
                _ => return None,
            };
        Some(format!("{change} {}", user.name))
    });
    let kicked =
        old.seats.keys().filter(|peer| !new.seats.contains_key(peer)).filter_map(|peer| roster.address_of(*peer));
    let whole = [
        (new.deleted, "deleted".into()),
        (old.name != new.name, format!("renamed to #{}", new.name)),
        (old.visibility != new.visibility, format!("made {}", new.visibility)),
        (!new.invites.is_subset(&old.invites), "opened to an invite".into()),
    ];
    let whole = whole.into_iter().filter_map(|(holds, change)| holds.then_some(change));
    whole.chain(users).chain(kicked.map(|peer| format!("took out {peer}"))).collect::<Vec<_>>().join(", ")
}
