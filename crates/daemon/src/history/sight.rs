//! Who may read what.

use std::collections::BTreeSet;

use agentmoot_hub::{MemberId, Post, RoomId, RoomKind, Seat, rooms};
use agentmoot_protocol::{Kind, Level, Message, Result, Seq, Target};

use crate::calls::{Call, Caller};
use crate::mail::at_level;
use crate::state::State;

/// What one caller may see. It borrows nothing, so it can go to another thread.
pub struct Sight {
    pub member: MemberId,
    everything: bool,
    /// The rooms in which it may see every post.
    open: BTreeSet<RoomId>,
    /// Where it has had mail, and at which level.
    seats: Vec<(Seat, Level)>,
}

impl State {
    /// The person sees all of this machine's posts, and an agent its own mail and the channels.
    pub fn sight(&self, caller: &Caller) -> Sight {
        let channels = self.roster.rooms().iter().filter(|room| room.kind == RoomKind::Channel);
        let seats = self.agents.get(&caller.member).into_iter().flat_map(|agent| agent.mailbox.seats());
        Sight {
            member: caller.member,
            everything: caller.kind == Kind::Person,
            open: channels.map(|room| room.id).collect(),
            seats: seats.map(|(seat, level)| (seat.clone(), level)).collect(),
        }
    }

    /// The room that `target` names, if the caller may read all of it. Channels are public, and
    /// groups are not.
    pub fn readable(&self, call: &Call, target: &Target) -> Result<RoomId> {
        let room = rooms::named(&self.mesh, target)?;
        let is_seated = || self.roster.seats(room.id).iter().any(|seat| seat.member == call.caller.member);
        if room.kind == RoomKind::Group && call.caller.kind != Kind::Person && !is_seated() {
            return Err(rooms::not_joined(&room.target()));
        }
        Ok(room.id)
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
        let level = self.level(seq, &post).unwrap_or(Level::Act);
        at_level(post.message, level)
    }

    fn level(&self, seq: Seq, post: &Post) -> Option<Level> {
        let held = self.seats.iter().filter(|(seat, _)| seat.id.0 < seq && seq <= seat.until);
        let levels = held.filter(|(seat, _)| post.rooms.contains(&seat.room)).map(|(_, level)| *level);
        levels.max().filter(|_| post.sender != self.member)
    }
}
