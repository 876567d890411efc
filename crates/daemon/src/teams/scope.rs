//! Which mesh a call means.

use agentmoot_hub::{RoomId, RoomKind, rooms};
use agentmoot_protocol::wire::Project;
use agentmoot_protocol::{Code, Error, Kind, LOCAL, Name, Place, Result, Target, Visibility};
use agentmoot_team::Room;

use super::Team;
use crate::calls::Call;
use crate::state::State;

/// The meshes in which an address is looked for.
pub struct Meshes<'a> {
    pub local: bool,
    /// The team that was named, or else those that the project is bound to.
    pub near: Vec<&'a Team>,
    /// The person's other teams. An agent has none.
    pub far: Vec<&'a Team>,
}

impl<'a> Meshes<'a> {
    pub fn teams(&self) -> impl Iterator<Item = &'a Team> {
        self.near.iter().chain(&self.far).copied()
    }
}

/// The one of `found`, if there is any. `what` is there in each.
pub fn only<T>(what: impl std::fmt::Display, mut found: Vec<(&Team, T)>) -> Result<Option<(&Team, T)>> {
    if found.len() < 2 {
        return Ok(found.pop());
    }
    let names: Vec<_> = found.iter().map(|(team, _)| team.name().as_str()).collect();
    Err(Code::Ambiguous.error(
        format!("{what} could be in {}", names.join(" or ")),
        format!("Say which with --mesh, or start the address with \"{}:\".", names[0]),
    ))
}

fn one_of<'a>(teams: &[&'a Team]) -> Result<Option<&'a Team>> {
    Ok(only("this", teams.iter().map(|team| (*team, ())).collect())?.map(|(team, ())| team))
}

impl Team {
    /// The channel or group of this name, if this machine's user may know of it.
    pub fn room(&self, place: &Place) -> Option<&Room> {
        let rooms = self.roster.rooms_known_to(self.roster.user_of(self.me.as_ref()?));
        let rooms = rooms.filter(|room| matches!((place, room.is_group), (Place::Channel(name), false) | (Place::Group(name), true) if *name == room.charter.name));
        // Should a hub show two of one name, what is meant for the private one must not go to the other.
        rooms.min_by_key(|room| room.is_commons())
    }
}

impl State {
    /// An agent's own project, or the one that a person's command runs in.
    pub fn project_of<'a>(&'a self, call: &'a Call) -> Option<&'a Project> {
        self.roster.member(call.caller.member)?.project.as_ref().or(call.caller.project.as_ref())
    }

    /// `named` is the mesh that an address starts with, which counts for more than the call's.
    pub fn meshes(&self, call: &Call, named: Option<&Name>) -> Result<Meshes<'_>> {
        let project = self.project_of(call);
        let is_bound = |team: &&Team| project.is_some_and(|project| team.membership.projects.contains(project));
        let (near, mut far): (Vec<_>, Vec<_>) = self.teams.all.values().partition(is_bound);
        far.retain(|_| call.caller.kind == Kind::Person);
        let all = Meshes { local: true, near, far };
        match named.or(call.mesh.as_ref()) {
            None => Ok(all),
            Some(name) if *name == LOCAL => Ok(Meshes { local: true, near: Vec::new(), far: Vec::new() }),
            Some(name) => match all.teams().find(|team| team.name() == name) {
                Some(team) => Ok(Meshes { local: false, near: vec![team], far: Vec::new() }),
                None => {
                    let names = all.teams().map(|team| format!(", {}", team.name())).collect::<String>();
                    Err(Code::NotFound
                        .error(format!("no mesh named \"{name}\""), format!("Your meshes: local{names}.")))
                }
            },
        }
    }

    /// For what only a team has: the one that was named, else the project's, else the person's only one.
    pub fn team_for(&self, call: &Call, named: Option<&Name>) -> Result<&Team> {
        let meshes = self.meshes(call, named)?;
        one_of(if meshes.near.is_empty() { &meshes.far } else { &meshes.near })?.ok_or_else(no_team)
    }

    /// Where a new channel or group goes: `None` for `local`.
    pub fn home_for(&self, call: &Call, target: &Target) -> Result<Option<&Team>> {
        one_of(&self.meshes(call, target.mesh.as_ref())?.near)
    }

    /// The team's channel or group that a target names, or `None` if it names one of `local`.
    ///
    /// One that the caller is in comes first, then one of the project's team, then a local one.
    pub fn team_room(&self, call: &Call, target: &Target) -> Result<Option<(&Team, &Room)>> {
        let (meshes, place) = (self.meshes(call, target.mesh.as_ref())?, target.clone().or_channel().place);
        let (kind, name) = rooms::kind_and_name(&place.clone().into())?;
        let local = self.roster.room(kind, &name).filter(|_| meshes.local);
        let is_in =
            |room| self.agents.get(&call.caller.member).is_some_and(|agent| agent.mailbox.terms(room).is_some());
        let mut near: Vec<_> = meshes.near.iter().filter_map(|team| Some((*team, team.room(&place)?))).collect();
        let is_seated = |(team, room): &(&Team, &Room)| is_in(RoomId(team.id.pack(room.id.0)));
        if near.iter().any(is_seated) {
            near.retain(is_seated);
        } else if local.is_some_and(|room| is_in(room.id)) {
            return Ok(None);
        }
        // A group that everyone has left hides no other.
        near.retain(|(_, room)| local.is_none() || !room.is_group || !room.charter.seats.is_empty());
        if near.is_empty() && local.is_none() {
            near.extend(meshes.far.iter().filter_map(|team| Some((*team, team.room(&place)?))));
        }
        match only(&place, near)? {
            None if local.is_none() => Err(self.no_such_room(&meshes, kind, &name)),
            found => Ok(found),
        }
    }

    /// A private channel that is not the caller's is refused in the same words as one that does not exist.
    fn no_such_room(&self, meshes: &Meshes, kind: RoomKind, name: &str) -> Error {
        let local = self.roster.rooms().iter().filter(|_| meshes.local).map(|room| room.target().place);
        let shared = meshes.teams().flat_map(|team| team.roster.rooms.values());
        let listed = shared.filter(|room| !room.charter.deleted && room.charter.visibility == Visibility::Public);
        rooms::missing(kind, name, local.chain(listed.map(Room::place)))
    }
}

pub fn no_team() -> Error {
    Code::NotFound.error(
        "this is for a team, and local is one user's alone",
        "`moot join LINK` joins a team, `moot serve` starts one, and `moot mesh use NAME` binds a project.",
    )
}
