//! Joining and listing channels. A seat is its mesh's; its terms are this machine's, and never leave it.

use agentmoot_hub::{MemberId, RoomId, RoomKind, Tx, rooms};
use agentmoot_protocol::ops::channels::{Attendance, ChannelJoin, ChannelList, Channels, Joined, Listing, Seated, Who};
use agentmoot_protocol::{Code, Kind, Level, Result, Status, Target, Visibility};
use agentmoot_team::User;

use crate::calls::Call;
use crate::mail::Terms;
use crate::state::State;
use crate::teams::Team;

/// In `local`.
pub fn join(state: &State, tx: &mut Tx, call: &Call, op: ChannelJoin) -> Result<Joined> {
    let member = call.caller.member;
    let room = match rooms::kind_and_name(&op.channel)? {
        (RoomKind::Group, name) => rooms::find_or_open(tx, RoomKind::Group, &name)?,
        _ => rooms::named(tx, &op.channel)?,
    };
    let ceiling = state.teams.levels.own_in(room.id);
    check_ceiling(call, op.level, ceiling, &room.target())?;
    rooms::join(tx, member, room.id, op.role.clone())?;
    let Terms { level, mentions, .. } = set_terms(state, tx, member, room.id, &op)?;
    let others = state.roster.seats(room.id).iter().filter(|seat| seat.member != member).count();
    Ok(Joined { channel: room.target(), level: level.min(ceiling), mentions, members: others + 1, topic: room.topic })
}

pub fn check_ceiling(call: &Call, asked: Option<Level>, ceiling: Level, channel: &Target) -> Result<()> {
    match asked.filter(|asked| *asked > ceiling && call.caller.kind == Kind::Agent) {
        Some(asked) => Err(Code::Forbidden.error(
            format!("your person allows at most {ceiling} in {channel}"),
            format!("Join with no level, or ask your person to run `moot perm set {asked} --channel '{channel}'`."),
        )),
        None => Ok(()),
    }
}

/// Stores what `op` changes of the terms of a member's seat.
pub fn set_terms(state: &State, tx: &Tx, member: MemberId, room: RoomId, op: &ChannelJoin) -> Result<Terms> {
    let held = state.agents.get(&member).and_then(|agent| agent.mailbox.terms(room)).unwrap_or_default();
    let (level, mentions) = (op.level.unwrap_or(held.level), op.mentions.unwrap_or(held.mentions));
    // What could not wake when it came never does.
    let since = held.wakes_after().min(tx.head());
    if let Some(seat) = rooms::seat(tx, member, room)? {
        let sql = "INSERT INTO terms (seat, level, mentions, since) VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT (seat) DO UPDATE SET level = ?2, mentions = ?3, since = ?4";
        tx.db.run(sql, &[&seat, &level, &mentions, &since])?;
    }
    Ok(Terms { level, mentions, since })
}

pub fn list(state: &mut State, call: &mut Call, _: &ChannelList) -> Result<Channels> {
    let meshes = state.meshes(call, None)?;
    let local = state.roster.rooms().iter().filter(|room| meshes.local && room.kind != RoomKind::Project);
    let mut all = local.map(|room| state.local_listing(call, room)).collect::<Result<Vec<_>>>()?;
    for (team, (_, me)) in meshes.teams().filter_map(|team| Some((team, team.me().ok()?))) {
        let is_mine = |room: &agentmoot_team::Room| {
            let mut users = room.charter.seats.keys().filter_map(|peer| team.roster.owner_of(*peer));
            room.check_admin(me).is_ok() || users.any(|user| user.id == me.id)
        };
        let rooms = team
            .roster
            .rooms_known_to(me)
            .filter(|room| room.charter.visibility != Visibility::Unlisted || is_mine(room));
        let from = all.len();
        all.extend(rooms.map(|room| state.team_listing(call, team, room)));
        all[from..].sort_by(|a, b| a.name.cmp(&b.name));
    }
    let (mut groups, channels): (Vec<_>, _) =
        all.into_iter().partition(|listing| matches!(listing.address.place, agentmoot_protocol::Place::Group(_)));
    groups.retain(|group| !group.members.is_empty());
    Ok(Channels { channels, groups })
}

pub fn who(state: &mut State, call: &mut Call, op: &Who) -> Result<Attendance> {
    let Some((team, room)) = state.team_room(call, &op.channel)? else {
        let listing = state.local_listing(call, &rooms::named(&state.mesh, &op.channel)?)?;
        return Ok(Attendance { listing, creator: None, readers: None, banned: Vec::new() });
    };
    let charter = &room.charter;
    let names = |which: &dyn Fn(&User) -> bool| {
        team.roster.present_users().filter(|user| which(user)).map(|user| user.name.clone()).collect::<Vec<_>>()
    };
    Ok(Attendance {
        listing: state.team_listing(call, team, room),
        creator: names(&|user| user.id == charter.creator && !room.is_group).pop(),
        readers: (charter.visibility == Visibility::Private).then(|| names(&|user| charter.admits(user))),
        banned: names(&|user| charter.banned.contains(&user.id)),
    })
}

impl State {
    /// A hidden agent is shown only to itself and to its person.
    fn shows(&self, call: &Call, member: MemberId) -> bool {
        let is_hidden = self.agents.get(&member).is_some_and(|agent| agent.record.profile.hidden);
        !is_hidden || member == call.caller.member || call.caller.kind == Kind::Person
    }

    fn local_listing(&self, call: &Call, room: &agentmoot_hub::Room) -> Result<Listing> {
        let seats = self.roster.seats(room.id).iter().filter(|seat| self.shows(call, seat.member));
        let members = seats.filter_map(|seat| {
            let address = self.roster.member(seat.member)?.address.clone();
            Some(Seated { address, role: seat.role.clone(), status: self.standing(seat.member).status })
        });
        let (name, address, topic) = (room.name.parse()?, room.target(), room.topic.clone());
        Ok(Listing { name, address, topic, visibility: Visibility::Public, members: members.collect() })
    }

    fn team_listing(&self, call: &Call, team: &Team, room: &agentmoot_team::Room) -> Listing {
        let members = room.charter.seats.iter().filter_map(|(peer, role)| {
            let status = match self.mailbox_of(team, *peer) {
                Some(member) => self.shows(call, member).then(|| self.standing(member).status)?,
                None if team.roster.agents.get(peer).is_some_and(|agent| agent.hidden) => return None,
                None => team.status_of(*peer).unwrap_or(Status::Offline),
            };
            Some(Seated { address: team.roster.address_of(*peer)?, role: role.clone(), status })
        });
        let (name, topic, visibility) =
            (room.charter.name.clone(), room.charter.topic.clone(), room.charter.visibility);
        Listing { name, address: team.target(room.place()), topic, visibility, members: members.collect() }
    }
}
