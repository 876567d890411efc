//! From addresses as they are typed to the rooms of one mesh. The nearest match wins: this machine,
//! then the sender's own user, then the project's team.

use agentmoot_hub::{Member, RoomId};
use agentmoot_protocol::wire::Project;
use agentmoot_protocol::{Address, Code, Error, Level, Name, Place, Result, Target, Targets, nearest};
use agentmoot_team::{PeerId, PlaceId};

use crate::calls::Call;
use crate::state::State;
use crate::teams::{Team, only};

/// Where a message goes. Each room stands once.
pub enum Way<'a> {
    Local(Vec<RoomId>, Targets),
    Team(&'a Team, Vec<PlaceId>),
}

enum Spot<'a> {
    Local(RoomId, Place),
    Team(&'a Team, PlaceId),
}

impl State {
    /// `likely` is the mesh of the message that is being answered, which is tried first.
    pub fn way(&self, call: &Call, to: &Targets, likely: Option<&Name>) -> Result<Way<'_>> {
        let spot = |target: &Target| {
            let guess = likely.filter(|_| target.mesh.is_none() && call.mesh.is_none());
            let Some(mesh) = guess else { return self.spot(call, target) };
            // What is meant for one team never goes to a namesake in another.
            let local = || self.spot(call, target).ok().filter(|spot| matches!(spot, Spot::Local(..)));
            self.spot(call, &Target { mesh: Some(mesh.clone()), ..target.clone() })
                .or_else(|error| local().ok_or(error))
        };
        let spots = to.0.iter().map(spot).collect::<Result<Vec<_>>>()?;
        let team = spots.iter().find_map(|spot| if let Spot::Team(team, _) = spot { Some(*team) } else { None });
        let (mut rooms, mut targets, mut places) = (Vec::new(), Vec::new(), Vec::new());
        for (spot, typed) in spots.into_iter().zip(&to.0) {
            let place = match (spot, team) {
                (Spot::Local(room, place), None) => {
                    if !rooms.contains(&room) {
                        rooms.push(room);
                        targets.push(place.into());
                    }
                    continue;
                }
                (Spot::Local(room, _), Some(team)) => {
                    let member = self.roster.member(agentmoot_hub::MemberId(room.0));
                    member.and_then(|member| self.peer_in(team, member.id)).map(PeerId::place)
                }
                (Spot::Team(of, place), _) => team.is_some_and(|team| team.id == of.id).then_some(place),
            };
            let place = place.ok_or_else(|| {
                Code::InvalidInput
                    .error(format!("{typed} is in another mesh than the other addresses"), "Send to each apart.")
            })?;
            places.extend((!places.contains(&place)).then_some(place));
        }
        Ok(team.map_or(Way::Local(rooms, Targets(targets)), |team| Way::Team(team, places)))
    }

    fn spot(&self, call: &Call, target: &Target) -> Result<Spot<'_>> {
        let elsewhere = match &target.place {
            Place::Member(ending) => self.team_member(call, target, ending)?.map(|(team, peer)| {
                // Mail between two agents of one machine never leaves it.
                match self
                    .mailbox_of(team, peer)
                    .filter(|member| *member != self.person)
                    .and_then(|member| self.roster.member(member))
                {
                    Some(member) => Spot::Local(member.id.room(), Place::Member(member.address.clone())),
                    None => Spot::Team(team, peer.place()),
                }
            }),
            Place::Everyone => self.home_for(call, target)?.map(|team| Spot::Team(team, PlaceId::EVERYONE)),
            _ => self.team_room(call, target)?.map(|(team, room)| Spot::Team(team, room.id)),
        };
        let local = || {
            let nowhere = Project(String::new());
            let project = self.project_of(call).unwrap_or(&nowhere);
            let resolved = self.roster.resolve(&target.place, project, |member| self.describe(member));
            resolved.map(|(room, place)| Spot::Local(room, place))
        };
        elsewhere.map_or_else(local, Ok)
    }

    /// The team's peer that an address names, or `None` if `local` is to answer for it.
    pub fn team_member(&self, call: &Call, target: &Target, ending: &Address) -> Result<Option<(&Team, PeerId)>> {
        let meshes = self.meshes(call, target.mesh.as_ref())?;
        let is_local = meshes.local && self.roster.named(ending.name()).any(|member| member.address.ends_with(ending));
        if is_local || meshes.teams().next().is_none() {
            return Ok(None);
        }
        for teams in [&meshes.near, &meshes.far] {
            let matches = teams.iter().flat_map(|team| matching(team, ending).map(|(rank, peer)| (rank, *team, peer)));
            let mut matches: Vec<_> = matches.collect();
            let Some(best) = matches.iter().map(|(rank, ..)| *rank).min() else { continue };
            matches.retain(|(rank, ..)| *rank == best);
            if let Some(pair) = matches.windows(2).find(|pair| pair[0].1.id == pair[1].1.id) {
                let names: Vec<_> = pair.iter().filter_map(|(_, team, peer)| team.roster.address_of(*peer)).collect();
                let problem = format!("\"{ending}\" could be {} or {}", names[0], names[1]);
                return Err(Code::Ambiguous.error(problem, "Give more of the address."));
            }
            // One mailbox in two meshes is one match.
            matches.dedup_by_key(|(_, team, peer)| {
                let keys = team.roster.machines_of(*peer).into_iter().map(|machine| team.roster.machines[&machine].key);
                keys.collect::<std::collections::BTreeSet<_>>()
            });
            return only(
                format_args!("\"{ending}\""),
                matches.into_iter().map(|(_, team, peer)| (team, peer)).collect(),
            );
        }
        let listed = meshes.teams().flat_map(|team| {
            let agents = team.roster.present_agents().filter(|agent| !agent.hidden).map(|agent| agent.address.clone());
            agents.chain(team.roster.present_users().map(|user| Address::person(user.name.clone())))
        });
        let local = self.roster.members().filter(|_| meshes.local).map(|member| member.address.clone());
        let close = nearest(ending.name().as_str(), local.chain(listed), |address| address.name().as_str());
        let hint = close.map_or("`peers` lists who is here.".into(), |address| format!("Did you mean {address}?"));
        Err(Code::NotFound.error(format!("no agent named \"{ending}\""), hint))
    }

    /// Refuses a message that its sender may not send, or that nobody would get.
    pub fn check_way(&self, sender: &Member, way: &Way) -> Result<()> {
        match way {
            Way::Local(rooms, to) => rooms.iter().zip(&to.0).try_for_each(|(room, target)| {
                let has_others = self.roster.seats(*room).iter().any(|seat| seat.member != sender.id);
                let own = self.teams.levels.own_in(*room);
                if sender.id != self.person && own < Level::Converse {
                    let problem = format!("your person has {target} at level {own}, which does not let you write");
                    return Err(Code::Forbidden.error(problem, "Ask your person to raise it with `moot perm set`."));
                }
                self.check_room(sender, *room, &target.place, has_others)
            }),
            Way::Team(team, places) => {
                team.check_standing()?;
                let me = self.peer_in(team, sender.id);
                for (id, place) in places.iter().filter_map(|id| Some((*id, team.roster.place(*id)?))) {
                    let has_others = team.roster.recipients(id).into_iter().any(|peer| Some(peer) != me);
                    self.check_room(sender, self.room_of(team, id), &place, has_others)?;
                }
                team.roster.readers(team.me()?.0, self.author(sender.id), places)?;
                if sender.id == self.person { Ok(()) } else { self.check_levels(team, places) }
            }
        }
    }

    fn check_room(&self, sender: &Member, room: RoomId, place: &Place, has_others: bool) -> Result<()> {
        if room == sender.id.room() || room == self.herald.room() {
            let who = if room == sender.id.room() { "your own address" } else { "moot itself, which reads no mail" };
            return Err(Code::InvalidInput.error(format!("{place} is {who}"), "`peers` lists the others."));
        }
        if matches!(place, Place::Group(_) | Place::Everyone) && !has_others {
            return Err(nobody_in(place));
        }
        match self.agent(sender.id)?.mailbox.terms(room).map(|terms| terms.level) {
            Some(level) if level < Level::Converse => Err(Code::Forbidden.error(
                format!("you joined {place} at level {level}, which does not post"),
                "Join it again at converse or act.",
            )),
            _ => Ok(()),
        }
    }

    /// The rooms in which the local log has a message that goes this way.
    pub fn rooms_of(&self, way: &Way) -> Vec<RoomId> {
        match way {
            Way::Local(rooms, _) => rooms.clone(),
            Way::Team(team, places) => places.iter().map(|place| self.room_of(team, *place)).collect(),
        }
    }
}

fn nobody_in(place: &Place) -> Error {
    Code::NotFound.error(format!("nobody else is in {place}"), "`peers` shows each agent's project and groups.")
}

/// The peers of a team whose address ends so, each with its rank: the lower, the nearer.
fn matching<'a>(team: &'a Team, ending: &'a Address) -> impl Iterator<Item = (u8, PeerId)> {
    let me = team.me().ok().map(|(_, user)| user.id);
    // No agent takes a person's name.
    let person = team.roster.user_named(ending.name()).filter(|_| ending.machine().is_none());
    let agents = team.roster.present_agents().filter(|agent| agent.address.ends_with(ending));
    let agents =
        agents.map(move |agent| (if Some(team.roster.machines[&agent.machine].user) == me { 1 } else { 2 }, agent.id));
    person.map(|user| (0, user.id.person())).into_iter().chain(agents)
}
