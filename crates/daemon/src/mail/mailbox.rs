//! A mailbox: one member's view of the log, through all the seats that it holds or has held.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use agentmoot_hub::{MemberId, Mesh, Post, RoomId, Seat, posts, rooms};
use agentmoot_protocol::wire::Ticket;
use agentmoot_protocol::{Kind, Level, Priority, Result, Seq, Timestamp, limits};

use super::lane::{Lane, Step, Terms};
use crate::socket::FrontId;

pub struct Mailbox {
    pub member: MemberId,
    pub counters: Counters,
    saved_counters: Counters,
    lanes: Vec<Lane>,
    /// [`Self::count`], until something changes it. `peers` asks it of every mailbox.
    counted: Cell<Option<usize>>,
    /// No less than its backlog. It grows with each arrival, and is counted again when that matters.
    backlog_bound: Cell<Option<Backlog>>,
    /// For each priority, the person's latest mail that may wake. It is looked up when first needed.
    from_person: Cell<Option<[Seq; 3]>>,
    /// Mail that is on its way to a reader. No other reader gets it meanwhile.
    lent: BTreeMap<Seq, (FrontId, Ticket)>,
}

/// Messages since the mailbox was made. A crash can cost them their last moments.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Counters {
    pub sent: usize,
    pub received: usize,
}

/// Direct mail that has been neither pushed nor read.
#[derive(Clone, Copy, Default)]
pub struct Backlog {
    pub messages: usize,
    pub bytes: usize,
}

impl Backlog {
    pub fn with(self, text: &str) -> Self {
        Self { messages: self.messages + 1, bytes: self.bytes + text.len() }
    }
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

    /// Mail that may wake is what leaves out low priority, and it heeds "only mentions" too.
    fn is_waking(&self) -> bool {
        !self.priorities.contains(&Priority::Low)
    }

    fn admits(&self, lane: &Lane) -> bool {
        self.priorities.contains(&lane.priority)
            && lane.terms.level >= self.least
            && self.room.is_none_or(|room| room == lane.seat.room)
    }
}

impl Mailbox {
    /// It has no seats until [`Self::reload`].
    pub fn load(mesh: &Mesh, member: MemberId) -> Result<Self> {
        let stored = mesh.db.one("SELECT sent, received FROM counters WHERE member = ?1", &[&member])?;
        let counters = stored.map(|(sent, received)| Counters { sent, received }).unwrap_or_default();
        Ok(Self {
            member,
            counters,
            saved_counters: counters,
            lanes: Vec::new(),
            counted: Cell::new(None),
            backlog_bound: Cell::new(None),
            from_person: Cell::new(None),
            lent: BTreeMap::new(),
        })
    }

    /// Takes up new seats, and changes to old ones.
    pub fn reload(&mut self, mesh: &Mesh) -> Result<()> {
        self.counted.take();
        for seat in rooms::seats_of(mesh, self.member)? {
            if self.lanes.iter().all(|lane| lane.seat.id != seat.id) {
                for priority in Priority::ALL {
                    self.lanes.push(Lane::load(mesh, seat.clone(), priority)?);
                }
            }
            let stored = mesh.db.one("SELECT level, mentions, since FROM terms WHERE seat = ?1", &[&seat.id])?;
            let terms = stored.map(|(level, mentions, since)| Terms { level, mentions, since }).unwrap_or_default();
            for lane in self.lanes.iter_mut().filter(|lane| lane.seat.id == seat.id) {
                (lane.terms, lane.seat) = (terms, seat.clone());
            }
        }
        Ok(())
    }

    /// The lane that a post to `room` at `seq` falls in.
    pub fn lane(&self, room: RoomId, priority: Priority, seq: Seq) -> Option<&Lane> {
        self.lanes.iter().find(|lane| holds(lane, room, priority, seq))
    }

    /// The terms of the seat that is held in a room.
    pub fn terms(&self, room: RoomId) -> Option<Terms> {
        self.lane(room, Priority::Next, Seq::END).map(|lane| lane.terms)
    }

    /// Every seat that it holds or has held, with its level.
    pub fn seats(&self) -> impl Iterator<Item = (&Seat, Level)> {
        self.lanes.iter().filter(|lane| lane.priority == Priority::Next).map(|lane| (&lane.seat, lane.terms.level))
    }

    pub fn is_unread(&self, room: RoomId, priority: Priority, seq: Seq) -> bool {
        self.lane(room, priority, seq).is_some_and(|lane| lane.is_unread(seq))
    }

    /// The lanes that a post falls in.
    pub fn lanes_of(&self, seq: Seq, post: &Post) -> impl Iterator<Item = &Lane> {
        post.rooms.iter().filter_map(move |room| self.lane(*room, post.message.priority, seq))
    }

    /// The level at which a post reaches this mailbox, if it does.
    fn reach(&self, seq: Seq, post: &Post) -> Option<Level> {
        self.lanes_of(seq, post).map(|lane| lane.terms.level).max().filter(|_| post.sender != self.member)
    }

    /// Takes in a new post, and returns whether it is one that may wake.
    pub fn arrive(&mut self, mesh: &Mesh, seq: Seq, post: &Post, now: Timestamp) -> Result<bool> {
        let is_its = |lane: &&mut Lane| post.rooms.iter().any(|room| holds(lane, *room, post.message.priority, seq));
        let mut waking = false;
        self.counters.received += usize::from(post.sender != self.member);
        if self.reach(seq, post).is_some_and(|level| level >= Filter::ALL.least) {
            self.counted.update(|counted| counted.map(|count| limits::COUNTED.min(count + 1)));
        }
        if post.rooms.contains(&self.member.room()) {
            self.backlog_bound.update(|bound| bound.map(|bound| bound.with(&post.message.text)));
        }
        for lane in self.lanes.iter_mut().filter(is_its) {
            if post.sender == self.member {
                lane.pass_own(seq, now);
            } else if lane.arrive(mesh, seq)? && Filter::waking(Seq::START).admits(lane) {
                waking = true;
            }
        }
        if waking {
            self.from_person.update(|latest| latest.map(|latest| with_persons(latest, seq, post)));
        }
        Ok(waking)
    }

    /// Unread mail of the person's own that the filter admits.
    pub fn persons(&self, mesh: &Mesh, filter: Filter) -> Result<Option<Seq>> {
        let look_up = || {
            let unread = self.unread(mesh, Filter::waking(Seq::START), limits::GUARDED)?;
            unread.into_iter().try_fold([Seq::START; 3], |latest, seq| {
                posts::at(mesh, seq).map(|post| post.map_or(latest, |post| with_persons(latest, seq, &post)))
            })
        };
        let latest = self.from_person.get().map_or_else(look_up, Ok)?;
        self.from_person.set(Some(latest));
        for seq in latest.into_iter().filter(|seq| *seq > filter.after) {
            if self.unread(mesh, Filter { after: Seq(seq.0 - 1), ..filter }, 1)? == [seq] {
                return Ok(Some(seq));
            }
        }
        Ok(None)
    }

    /// The oldest unread mail that is not lent, in the log's order.
    pub fn unread(&self, mesh: &Mesh, filter: Filter, limit: usize) -> Result<Vec<Seq>> {
        let mut found = BTreeSet::new();
        for lane in self.lanes.iter().filter(|lane| filter.admits(lane)) {
            let after = if filter.unpushed { filter.after.max(lane.pushed) } else { filter.after };
            let seqs = match filter.is_waking() {
                true => lane.waking(mesh, after, limit, |seq| !self.is_lent(seq))?,
                false => lane.unread(mesh, after, limit, |seq| !self.is_lent(seq))?,
            };
            found.extend(seqs);
        }
        Ok(found.into_iter().take(limit).collect())
    }

    /// Recent direct mail of one sender that the member has not been shown.
    pub fn unseen_from(&self, mesh: &Mesh, sender: MemberId, after: Seq) -> Result<Vec<Seq>> {
        let direct = self.lanes.iter().filter(|lane| lane.seat.room == self.member.room());
        let seqs =
            direct.map(|lane| lane.unread_from(mesh, sender, after.max(lane.pushed))).collect::<Result<Vec<_>>>()?;
        Ok(seqs.concat().into_iter().filter(|seq| !self.is_lent(*seq)).collect())
    }

    /// How many messages are unread, up to [`limits::COUNTED`].
    pub fn count(&self, mesh: &Mesh) -> Result<usize> {
        let recount = || self.unread(mesh, Filter::ALL, limits::COUNTED).map(|unread| unread.len());
        // Lent mail may yet come back, so a count without it is not kept.
        self.counted
            .get()
            .map_or_else(recount, Ok)
            .inspect(|count| self.counted.set(self.lent.is_empty().then_some(*count)))
    }

    /// Whether its backlog is over some bound. Only one that may be is looked up in the store.
    pub fn is_backlog(&self, mesh: &Mesh, is_over: impl Fn(Backlog) -> bool) -> Result<bool> {
        if self.backlog_bound.get().is_some_and(|bound| !is_over(bound)) {
            return Ok(false);
        }
        let mut backlog = Backlog::default();
        self.backlog_bound.take();
        for lane in self.lanes.iter().filter(|lane| lane.seat.room == self.member.room()) {
            for seq in lane.unread(mesh, lane.pushed, limits::GUARDED, |_| true)? {
                backlog = Backlog { messages: backlog.messages + 1, bytes: backlog.bytes + posts::size(mesh, seq)? };
                if is_over(backlog) {
                    return Ok(true);
                }
            }
        }
        self.backlog_bound.set(Some(backlog));
        Ok(is_over(backlog))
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

    pub fn has_lent_after(&self, seq: Seq) -> bool {
        self.lent.last_key_value().is_some_and(|(last, _)| *last > seq)
    }

    /// Makes the mail of some calls available again. Returns whether there was any.
    pub fn take_back(&mut self, from: impl Fn(FrontId, Ticket) -> bool) -> bool {
        self.lent.extract_if(.., |_, (front, ticket)| from(*front, *ticket)).count() > 0
    }

    /// Ends the unread state of `seqs`. Returns whether any was still unread.
    pub fn settle(&mut self, mesh: &Mesh, seqs: &[Seq], step: Step, now: Timestamp) -> Result<bool> {
        self.counted.take();
        for seq in seqs {
            self.lent.remove(seq);
        }
        self.lanes.iter_mut().try_fold(false, |any, lane| Ok(lane.settle(mesh, seqs, step, now)? | any))
    }

    /// Notes that the mail that may wake, between two entries, was pushed or rung for.
    pub fn hand_over(&mut self, step: Step, after: Seq, through: Seq, now: Timestamp) {
        let waking = self.lanes.iter_mut().filter(|lane| Filter::waking(after).admits(lane));
        waking.for_each(|lane| lane.hand_over(step, after, through, now));
    }

    pub fn save_marks(&self, mesh: &Mesh) -> Result<()> {
        if self.counters != self.saved_counters {
            let sql = "INSERT INTO counters (member, sent, received) VALUES (?1, ?2, ?3)
                       ON CONFLICT (member) DO UPDATE SET sent = ?2, received = ?3";
            mesh.db.run(sql, &[&self.member, &self.counters.sent, &self.counters.received])?;
        }
        self.lanes.iter().try_for_each(|lane| lane.save(mesh))
    }

    pub fn marks_written(&mut self) {
        self.saved_counters = self.counters;
        self.lanes.iter_mut().for_each(Lane::written);
    }

    pub fn marks_saved(&mut self) {
        self.lanes.iter_mut().for_each(Lane::saved);
    }

    pub fn prune_marks(&self, mesh: &Mesh) -> Result<()> {
        self.counted.take();
        self.lanes.iter().try_for_each(|lane| lane.prune(mesh))
    }
}

fn with_persons(mut latest: [Seq; 3], seq: Seq, post: &Post) -> [Seq; 3] {
    if post.message.from_kind == Kind::Person {
        latest[post.message.priority as usize] = seq;
    }
    latest
}

fn holds(lane: &Lane, room: RoomId, priority: Priority, seq: Seq) -> bool {
    lane.seat.room == room && lane.priority == priority && lane.seat.id.0 < seq && seq <= lane.seat.until
}
