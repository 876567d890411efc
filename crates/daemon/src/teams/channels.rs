//! A team's channels and groups. Each handler gives `None` for a call that is about `local`.

use std::collections::BTreeSet;

use agentmoot_hub::{Group, RoomId, rooms};
use agentmoot_protocol::catalogue::Operation;
use agentmoot_protocol::ops::channels::{ChannelCreate, ChannelJoin, ChannelLeave, Created, Left};
use agentmoot_protocol::ops::moderation::{
    AclAdd, AclRemove, Amended, Ban, ChannelDelete, ChannelRename, ChannelVisibility, Kick, Unban,
};
use agentmoot_protocol::{Code, Kind, Name, Place, Result, Target, Visibility};
use agentmoot_team::{Act, Charter, Joining, PlaceId, Room, Roster, User};

use super::Team;
use super::errands::Plan;
use crate::approvals::credentials;
use crate::calls::{Call, Step};
use crate::channels::set_terms;
use crate::state::State;

pub fn create(state: &State, group: &mut Group, call: &Call, op: ChannelCreate) -> Result<Option<Step>> {
    let Some(team) = state.home_for(call, &op.name)? else { return Ok(None) };
    credentials::refuse_in("topic", &op.topic)?;
    let (name, joined) = (rooms::channel_name(&op.name.place)?, call.caller.kind == Kind::Agent);
    let channel = team.target(Place::Channel(name.clone()));
    let act =
        Act::Open { name, topic: op.topic.clone(), visibility: op.visibility, by: state.author(call.caller.member) };
    Plan::new(state, call, team, &op)
        .act(act)
        .run(state, group, move |_, _| Ok(Created { channel: channel.clone(), joined }))
        .map(Some)
}

pub fn join(state: &State, group: &mut Group, call: &Call, op: ChannelJoin) -> Result<Option<Step>> {
    let (team, room) = match (state.team_room(call, &op.channel), &op.channel.place) {
        (Ok(None), _) => return Ok(None),
        (Ok(Some((team, room))), _) => (team, Some(room)),
        (Err(error), Place::Group(_)) if error.code == Code::NotFound => match state.home_for(call, &op.channel)? {
            Some(team) => (team, None),
            None => return Ok(None),
        },
        (Err(error), _) => return Err(error),
    };
    credentials::refuse_in("role", &op.role)?;
    let (id, member, place) = (team.id, call.caller.member, op.channel.clone().or_channel().place);
    let joining = match (&place, room) {
        (Place::Group(name), _) => Joining::Group(name.clone()),
        (_, room) => Joining::Channel(room.map_or(PlaceId::EVERYONE, |room| room.id)),
    };
    let (asked, joined, channel) = (op.clone(), joining.clone(), team.target(place.clone()));
    let take_terms = move |state: &State, tx: &mut agentmoot_hub::Tx, roster: &Roster| {
        let room = roster.joined(&joined).map(|room| (RoomId(id.pack(room.id.0)), channel.clone()));
        state.rewritten.set(Some(member));
        room.map_or(Ok(()), |room| set_terms(state, tx, member, room, &asked).map(drop))
    };
    let mut plan = Plan::new(state, call, team, &op);
    let is_seated =
        room.zip(state.peer_in(team, member)).is_some_and(|(room, peer)| room.charter.seats.contains_key(&peer));
    if is_seated && op.role.is_none() {
        // Only this machine's terms change, which needs no hub.
        state.outdated.set(true);
        group.change(|tx| take_terms(state, tx, &team.roster))?;
    } else {
        plan = plan.act(Act::Join { who: state.author(member), room: joining.clone(), role: op.role }).and(take_terms);
    }
    let finish = move |state: &mut State, _: &Call| {
        state.reload(member);
        let team = state.teams.get(id)?;
        let room = team.roster.joined(&joining).ok_or_else(|| rooms::not_joined(&place.clone().into()))?;
        let (seat, charter) = (RoomId(id.pack(room.id.0)), &room.charter);
        let terms = state.agent(member)?.mailbox.terms(seat).unwrap_or_default();
        state.joined(member, (seat, team.target(room.place())), terms, charter.seats.len(), charter.topic.clone())
    };
    plan.run(state, group, finish).map(Some)
}

pub fn leave(state: &State, group: &mut Group, call: &Call, op: ChannelLeave) -> Result<Option<Step>> {
    let Some((team, room)) = state.team_room(call, &op.channel)? else { return Ok(None) };
    let (act, channel) =
        (Act::Leave { who: state.author(call.caller.member), room: room.id }, team.target(room.place()));
    Plan::new(state, call, team, &op)
        .act(act)
        .run(state, group, move |_, _| Ok(Left { channel: channel.clone() }))
        .map(Some)
}

pub fn rename(state: &State, group: &mut Group, call: &Call, op: ChannelRename) -> Result<Option<Step>> {
    let (Some(found), name) = (state.team_room(call, &op.channel)?, rooms::channel_name(&op.name.place)?) else {
        return Ok(None);
    };
    let change = format!("renamed from {}", found.1.place());
    let edit = move |_: &Roster, charter: &mut Charter| {
        charter.name = name.clone();
        Ok(())
    };
    amend(state, group, call, &op, found, change, edit).map(Some)
}

pub fn delete(state: &State, group: &mut Group, call: &Call, op: ChannelDelete) -> Result<Option<Step>> {
    let Some(found) = state.team_room(call, &op.channel)? else { return Ok(None) };
    let edit = |_: &Roster, charter: &mut Charter| {
        charter.deleted = true;
        Ok(())
    };
    amend(state, group, call, &op, found, "deleted".into(), edit).map(Some)
}

pub fn kick(state: &State, group: &mut Group, call: &Call, op: Kick) -> Result<Option<Step>> {
    let Some(found @ (team, room)) = state.team_room(call, &op.channel)? else { return Ok(None) };
    room.check_admin(team.me()?.1)?;
    let roster = &team.roster;
    let user = roster.user_named(op.member.name()).filter(|_| op.member.machine().is_none()).map(|user| user.id);
    let seated = room.charter.seats.keys().filter_map(|peer| Some((*peer, roster.address_of(*peer)?)));
    let named = seated.filter(|(peer, address)| match user {
        Some(user) => roster.owner_of(*peer).is_some_and(|owner| owner.id == user),
        None => address.ends_with(&op.member),
    });
    let (peers, addresses): (BTreeSet<_>, Vec<_>) = named.map(|(peer, address)| (peer, address.to_string())).unzip();
    match addresses.len() {
        0 => return Err(rooms::not_in(&op.member, &room.place())),
        2.. if user.is_none() => {
            let problem = format!("\"{}\" could be {}", op.member, addresses.join(" or "));
            return Err(Code::Ambiguous.error(problem, "Give more of the address."));
        }
        _ => {}
    }
    let edit = move |_: &Roster, charter: &mut Charter| {
        charter.seats.retain(|peer, _| !peers.contains(peer));
        Ok(())
    };
    amend(state, group, call, &op, found, format!("took out {}", addresses.join(", ")), edit).map(Some)
}

pub fn set_visibility(state: &State, group: &mut Group, call: &Call, op: ChannelVisibility) -> Result<Step> {
    let visibility = op.visibility;
    amend(
        state,
        group,
        call,
        &op,
        shared(state, call, &op.channel)?,
        format!("{visibility} from now on"),
        move |roster, charter| {
            if charter.visibility != Visibility::Private {
                charter
                    .readers
                    .extend(charter.seats.keys().filter_map(|peer| roster.owner_of(*peer)).map(|user| user.id));
            }
            charter.visibility = visibility;
            Ok(())
        },
    )
}

pub fn admit(state: &State, group: &mut Group, call: &Call, op: AclAdd) -> Result<Step> {
    let (found, user) = subject(state, call, &op.channel, &op.user)?;
    amend(state, group, call, &op, found, format!("{} may read it from now on", user.name), move |_, charter| {
        check_private(charter)?;
        if charter.banned.contains(&user.id) {
            return Err(Code::Conflict.error(format!("{} is banned from it", user.name), "Run `moot unban` first."));
        }
        charter.readers.insert(user.id);
        Ok(())
    })
}

pub fn shut_out(state: &State, group: &mut Group, call: &Call, op: AclRemove) -> Result<Step> {
    let (found, user) = subject(state, call, &op.channel, &op.user)?;
    amend(state, group, call, &op, found, format!("{} reads nothing from now on", user.name), move |roster, charter| {
        check_private(charter)?;
        check_not_creator(charter, &user)?;
        // The others who came by the same invite stay, by their own names.
        if let Some(invite) = user.invite.filter(|invite| charter.invites.remove(invite)) {
            charter
                .readers
                .extend(roster.present_users().filter(|other| other.invite == Some(invite)).map(|other| other.id));
        }
        charter.readers.remove(&user.id);
        Ok(())
    })
}

pub fn ban(state: &State, group: &mut Group, call: &Call, op: Ban) -> Result<Step> {
    let (found, user) = subject(state, call, &op.channel, &op.user)?;
    amend(state, group, call, &op, found, format!("banned {}", user.name), move |_, charter| {
        check_not_creator(charter, &user)?;
        charter.readers.remove(&user.id);
        charter.banned.insert(user.id);
        Ok(())
    })
}

pub fn unban(state: &State, group: &mut Group, call: &Call, op: Unban) -> Result<Step> {
    let (found, user) = subject(state, call, &op.channel, &op.user)?;
    amend(state, group, call, &op, found, format!("lifted the ban on {}", user.name), move |_, charter| {
        let not_banned =
            || Code::NotFound.error(format!("{} is not banned from it", user.name), "`moot who` shows who is.");
        charter.banned.take(&user.id).map(drop).ok_or_else(not_banned)
    })
}

fn check_private(charter: &Charter) -> Result<()> {
    let name = &charter.name;
    match charter.visibility {
        Visibility::Private => Ok(()),
        other => Err(Code::Conflict.error(
            format!("#{name} is {other}, so every member may read it"),
            format!(
                "`moot channel visibility {name} private` gives it a list of readers; `moot ban` keeps one user out."
            ),
        )),
    }
}

fn check_not_creator(charter: &Charter, user: &User) -> Result<()> {
    match charter.creator == user.id {
        true => Err(Code::Forbidden
            .error(format!("{} created #{}, and stays", user.name, charter.name), "Delete the channel instead.")),
        false => Ok(()),
    }
}

/// A channel that must be a team's.
pub(super) fn shared<'a>(state: &'a State, call: &Call, channel: &Target) -> Result<(&'a Team, &'a Room)> {
    rooms::channel_name(&channel.place)?;
    state.team_room(call, channel)?.ok_or_else(super::scope::no_team)
}

fn subject<'a>(state: &'a State, call: &Call, channel: &Target, user: &Name) -> Result<((&'a Team, &'a Room), User)> {
    let found = shared(state, call, channel)?;
    Ok((found, found.0.user(user)?.clone()))
}

fn amend(
    state: &State,
    group: &mut Group,
    call: &Call,
    op: &impl Operation,
    (team, room): (&Team, &Room),
    change: String,
    edit: impl Fn(&Roster, &mut Charter) -> Result<()> + 'static,
) -> Result<Step> {
    room.check_admin(team.me()?.1)?;
    let (id, channel) = (team.id, room.id);
    let plan =
        Plan::new(state, call, team, op).deed(move |team| team.amend(channel, |charter| edit(&team.roster, charter)));
    plan.run(state, group, move |state, _| {
        let team = state.teams.get(id)?;
        Ok(Amended { channel: team.target(team.roster.rooms[&channel].place()), change: change.clone() })
    })
}

impl Team {
    /// The deed that changes a channel from what it is now.
    pub(super) fn amend(&self, channel: PlaceId, edit: impl FnOnce(&mut Charter) -> Result<()>) -> Result<Act> {
        let room = self.roster.room_for(self.me()?.1, channel)?;
        let mut charter = room.charter.clone();
        edit(&mut charter).map(|()| Act::Amend { channel, after: room.revision, version: self.roster.version, charter })
    }
}
