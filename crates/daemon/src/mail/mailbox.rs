//! A mailbox: one member's view of the log, through all the seats that it holds or has held.

use std::collections::BTreeMap;

use agentmoot_hub::{MemberId, Mesh, Post, RoomId, rooms};
use agentmoot_protocol::wire::Ticket;
use agentmoot_protocol::{Level, Priority, Result, Seq, Timestamp};

use super::lane::{Lane, Step};
use crate::socket::FrontId;

pub struct Mailbox {
    pub member: MemberId,
    lanes: Vec<Lane>,
    /// Mail that is on its way to a reader. No other reader gets it meanwhile.
    lent: BTreeMap<Seq, (FrontId, Ticket)>,
}

/// Which unread mail is meant.
#[derive(Clone, Copy)]
pub struct Filter {
    pub after: Seq,
    pub priorities: &'static [Priority],
    pub least: Level,
    pub room: Option<RoomId>,
    pub unpushed: bool,
}

impl Filter {
    pub const ALL: Self =
        Self { after: Seq::START, priorities: &Priority::ALL, least: Level::Notify, room: None, unpushed: false };

    /// What may start a turn.
    pub const fn waking(after: Seq) -> Self {
        Self { after, priorities: &[Priority::Now, Priority::Next], ..Self::ALL }
    }

    /// What may interrupt one.
    pub const fn urgent(after: Seq) -> Self {
        Self { after, priorities: &[Priority::Now], ..Self::ALL }
    }

    fn admits(&self, lane: &Lane) -> bool {
        self.priorities.contains(&lane.priority)
            && lane.level >= self.least
            && self.room.is_none_or(|room| room == lane.seat.room)
    }
}

impl Mailbox {
    pub fn new(member: MemberId) -> Self {
        Self { member, lanes: Vec::new(), lent: BTreeMap::new() }
    }

    /// Takes up new seats, and changes to old ones.
    pub fn reload(&mut self, mesh: &Mesh) -> Result<()> {
        for seat in rooms::seats_of(mesh, self.member)? {
            if self.lanes.iter().all(|lane| lane.seat.id != seat.id) {
                for priority in Priority::ALL {
                    self.lanes.push(Lane::load(mesh, seat.clone(), priority)?);
                }
            }
            let level = mesh.db.one("SELECT level FROM levels WHERE seat = ?1", &[&seat.id])?.unwrap_or(Level::Act);
            for lane in self.lanes.iter_mut().filter(|lane| lane.seat.id == seat.id) {
                (lane.level, lane.seat) = (level, seat.clone());
            }
        }
        Ok(())
    }

    /// The lane that a post to `room` at `seq` falls in.
    pub fn lane(&self, room: RoomId, priority: Priority, seq: Seq) -> Option<&Lane> {
        self.lanes.iter().find(|lane| holds(lane, room, priority, seq))
    }

    /// The level of the seat that is held in a room.
    pub fn level(&self, room: RoomId) -> Option<Level> {
        self.lane(room, Priority::Next, Seq::END).map(|lane| lane.level)
    }

    pub fn is_unread(&self, room: RoomId, priority: Priority, seq: Seq) -> bool {
        self.lane(room, priority, seq).is_some_and(|lane| lane.is_unread(seq))
    }

    /// The level at which a post reaches this mailbox, if it does.
    pub fn reach(&self, seq: Seq, post: &Post) -> Option<Level> {
        let lanes = post.rooms.iter().filter_map(|room| self.lane(*room, post.message.priority, seq));
        lanes.map(|lane| lane.level).max().filter(|_| post.sender != self.member)
    }

    /// Takes in a new post, and returns its level if it is one that may wake.
    pub fn arrive(&mut self, seq: Seq, post: &Post, now: Timestamp) -> Option<Level> {
        let mut waking = None;
        for lane in self
            .lanes
            .iter_mut()
            .filter(|lane| post.rooms.iter().any(|room| holds(lane, *room, post.message.priority, seq)))
        {
            if post.sender == self.member {
                lane.pass_own(seq, now);
            } else {
                lane.arrive(seq);
                waking = waking.max(Filter::waking(Seq::START).admits(lane).then_some(lane.level));
            }
        }
        waking
    }

    /// The oldest unread mail that is not lent, in the log's order, each with its level.
    pub fn unread(&self, mesh: &Mesh, filter: Filter, limit: usize) -> Result<Vec<(Seq, Level)>> {
        let mut found = BTreeMap::new();
        for lane in self.lanes.iter().filter(|lane| filter.admits(lane)) {
            let after = if filter.unpushed { filter.after.max(lane.pushed) } else { filter.after };
            for seq in lane.unread(mesh, after, limit, |seq| !self.is_lent(seq))? {
                found.entry(seq).and_modify(|level: &mut Level| *level = lane.level.max(*level)).or_insert(lane.level);
            }
        }
        Ok(found.into_iter().take(limit).collect())
    }

    pub fn has(&self, mesh: &Mesh, filter: Filter) -> Result<bool> {
        Ok(!self.unread(mesh, filter, 1)?.is_empty())
    }

    pub fn lend(&mut self, seqs: &[Seq], front: FrontId, ticket: Ticket) {
        self.lent.extend(seqs.iter().map(|seq| (*seq, (front, ticket))));
    }

    pub fn is_lent(&self, seq: Seq) -> bool {
        self.lent.contains_key(&seq)
    }

    /// Makes the mail of some calls available again. Returns whether there was any.
    pub fn take_back(&mut self, from: impl Fn(FrontId, Ticket) -> bool) -> bool {
        self.lent.extract_if(.., |_, (front, ticket)| from(*front, *ticket)).count() > 0
    }

    /// Ends the unread state of `seqs`. Returns whether any was still unread.
    pub fn settle(&mut self, mesh: &Mesh, seqs: &[Seq], step: Step, now: Timestamp) -> Result<bool> {
        for seq in seqs {
            self.lent.remove(seq);
        }
        self.lanes.iter_mut().try_fold(false, |any, lane| Ok(lane.settle(mesh, seqs, step, now)? | any))
    }

    /// Notes that the mail of `filter` was handed to the client, through entry `through`.
    pub fn push(&mut self, filter: Filter, through: Seq, now: Timestamp) {
        self.lanes.iter_mut().filter(|lane| filter.admits(lane)).for_each(|lane| lane.push(filter.after, through, now));
    }

    pub fn save_marks(&self, mesh: &Mesh) -> Result<()> {
        self.lanes.iter().try_for_each(|lane| lane.save(mesh))
    }

    pub fn marks_written(&mut self) {
        self.lanes.iter_mut().for_each(Lane::written);
    }

    pub fn marks_saved(&mut self) {
        self.lanes.iter_mut().for_each(Lane::saved);
    }

    pub fn prune_marks(&self, mesh: &Mesh) -> Result<()> {
        self.lanes.iter().try_for_each(|lane| lane.prune(mesh))
    }
}

fn holds(lane: &Lane, room: RoomId, priority: Priority, seq: Seq) -> bool {
    lane.seat.room == room && lane.priority == priority && lane.seat.id.0 < seq && seq <= lane.seat.until
}
