//! Joining and listing channels. A seat is its mesh's; its terms are this machine's, and never leave it.

use agentmoot_hub::{MemberId, RoomId, RoomKind, Tx, rooms};
use agentmoot_protocol::ops::channels::{Attendance, ChannelJoin, ChannelList, Channels, Joined, Listing, Seated, Who};
use agentmoot_protocol::{Code, Id, Kind, Level, Result, Status, Target, Visibility};
use agentmoot_team::User;

use crate::approvals::{self, Request};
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
    rooms::join(tx, member, room.id, op.role.clone())?;
    let terms = set_terms(state, tx, member, (room.id, room.target()), &op)?;
    let others = state.roster.seats(room.id).iter().filter(|seat| seat.member != member).count();
    state.joined(member, (room.id, room.target()), terms, others + 1, room.topic)
}

/// Stores what `op` changes of the terms of a member's seat. A level above the person's ceiling is theirs to approve.
pub fn set_terms(
    state: &State,
    tx: &Tx,
    member: MemberId,
    (room, channel): (RoomId, Target),
    op: &ChannelJoin,
) -> Result<Terms> {
    if let Some(level) = op.level.filter(|level| member != state.person && *level > state.ceiling(room)) {
        // With the queue full, it is joined at the ceiling all the same.
        let raised = state.raise_once(
            tx,
            state.level_key(member, room, level),
            member,
            &Request::Level { room, channel, level },
        );
        raised.map(drop).or_else(|error| if error.code == Code::Limited { Ok(()) } else { Err(error) })?;
    }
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
    fn level_key(&self, member: MemberId, room: RoomId, level: Level) -> Id {
        self.keyed_id(member, &format!("level {} {level}", room.0.0))
    }

    pub fn joined(
        &self,
        member: MemberId,
        (room, channel): (RoomId, Target),
        terms: Terms,
        members: usize,
        topic: Option<String>,
    ) -> Result<Joined> {
        let level = if member == self.person { terms.level } else { terms.level.min(self.ceiling(room)) };
        let asked = approvals::latest(&self.mesh, self.level_key(member, room, terms.level))?;
        let approval = asked.filter(|asked| asked.end.is_none() && level < terms.level).map(|asked| asked.id);
        Ok(Joined { channel, level, mentions: terms.mentions, members, approval, topic })
    }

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
