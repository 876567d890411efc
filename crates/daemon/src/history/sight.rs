//! Who may read what.

use std::collections::BTreeSet;
use std::sync::Arc;

use agentmoot_hub::{MemberId, Post, RoomId, RoomKind, Seat, rooms};
use agentmoot_protocol::{Kind, Level, Message, Mode, Result, Seq, Target, Visibility};

use crate::agents::HasRead;
use crate::calls::{Call, Caller};
use crate::mail::at_level;
use crate::state::State;
use crate::teams::Levels;

/// What one caller may see. It borrows nothing, so it can go to another thread.
pub struct Sight {
    pub member: MemberId,
    everything: bool,
    /// The rooms in which it may see every post.
    open: BTreeSet<RoomId>,
    /// Where it has had mail, and at which level.
    seats: Vec<(Seat, Level)>,
    levels: Arc<Levels>,
    mode: Option<Mode>,
    /// For an agent.
    has_read: Option<HasRead>,
}

impl State {
    /// The person sees all of this machine's posts, and an agent its own mail and the channels: those
    /// of `local`, and those of its teams that are public or that it is in.
    pub fn sight(&self, caller: &Caller) -> Sight {
        let channels = self.roster.rooms().iter().filter(|room| room.kind == RoomKind::Channel);
        let seats = self.agents.get(&caller.member).into_iter().flat_map(|agent| agent.mailbox.seats());
        let teams = self
            .teams
            .all
            .values()
            .filter_map(|team| Some((team, self.peer_in(team, caller.member)?, team.me().ok()?.1)));
        let shared = teams.flat_map(|(team, peer, user)| {
            let rooms = team.roster.rooms.values().filter(move |room| {
                let is_open = room.charter.visibility == Visibility::Public || room.charter.seats.contains_key(&peer);
                !room.is_group && is_open && room.charter.admits(user)
            });
            rooms.map(|room| RoomId(team.id.pack(room.id.0)))
        });
        Sight {
            levels: self.teams.levels.clone(),
            mode: self.mode_of(caller.member),
            has_read: self
                .agents
                .get(&caller.member)
                .filter(|_| caller.kind == Kind::Agent)
                .map(|agent| agent.has_read.clone()),
            member: caller.member,
            everything: caller.kind == Kind::Person,
            open: channels.map(|room| room.id).chain(shared).collect(),
            seats: seats.map(|(seat, level)| (seat.clone(), level)).collect(),
        }
    }

    /// The room that `target` names, if the caller may read all of it. An agent must be in a group, or in
    /// a channel that is not public.
    pub fn readable(&self, call: &Call, target: &Target) -> Result<RoomId> {
        let (room, is_open, target) = match self.team_room(call, target)? {
            Some((team, room)) => {
                if call.caller.kind == Kind::Agent {
                    room.check_access(team.me()?.1)?;
                }
                let is_open = !room.is_group && room.charter.visibility == Visibility::Public;
                (RoomId(team.id.pack(room.id.0)), is_open, team.target(room.place()))
            }
            None => {
                rooms::named(&self.mesh, target).map(|room| (room.id, room.kind == RoomKind::Channel, room.target()))?
            }
        };
        let is_seated = || self.roster.seats(room).iter().any(|seat| seat.member == call.caller.member);
        if is_open || call.caller.kind == Kind::Person || is_seated() {
            Ok(room)
        } else {
            Err(rooms::not_joined(&target))
        }
    }
}

impl Sight {
    pub fn sees(&self, seq: Seq, post: &Post) -> bool {
        self.everything
            || post.sender == self.member
            || post.rooms.iter().any(|room| self.open.contains(room))
            || self.level(seq, post).is_some()
    }

    /// Unless it sees everything: the rooms that hold all it sees, apart from what it sent itself.
    pub fn rooms(&self) -> Option<Vec<RoomId>> {
        let rooms = self.open.iter().copied().chain(self.seats.iter().map(|(seat, _)| seat.room));
        (!self.everything).then(|| BTreeSet::from_iter(rooms).into_iter().collect())
    }

    /// A post's message, with the level at which it came as mail: looking it up lifts no limit.
    pub fn show(&self, seq: Seq, post: Post) -> Message {
        let granted = post.rooms.iter().map(|room| self.levels.of(&post, *room, self.mode));
        let (mine, all) = granted.zip(&post.rooms).fold((None, None), |(mine, all), (level, room)| {
            let is_mine = self.seats.iter().any(|(seat, _)| seat.room == *room);
            (mine.max(is_mine.then_some(level)), Some(all.map_or(level, |all: Level| all.min(level))))
        });
        let granted = mine.or(all).filter(|_| !self.everything && post.sender != self.member).unwrap_or(Level::Act);
        let level = self.level(seq, &post).unwrap_or(Level::Act).min(granted);
        let text = if granted == Level::Mute { "(muted by your person)".into() } else { post.message.text };
        at_level(Message { text, ..post.message }, level)
    }

    /// Notes that the caller is given these: looking a message up is reading it.
    pub fn note_shown(&self, messages: &[Message]) {
        self.has_read
            .iter()
            .for_each(|has_read| messages.iter().for_each(|message| has_read.note(&self.levels, message)));
    }

    fn level(&self, seq: Seq, post: &Post) -> Option<Level> {
        let held = self.seats.iter().filter(|(seat, _)| seat.id.0 < seq && seq <= seat.until);
        let levels = held.filter(|(seat, _)| post.rooms.contains(&seat.room)).map(|(_, level)| *level);
        levels.max().filter(|_| post.sender != self.member)
    }
}
