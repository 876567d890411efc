//! The newest entries of a mesh, in memory, and the pages that are made of entries.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use agentmoot_hub::MeshId;
use agentmoot_protocol::{Name, Seq, limits, wire};
use agentmoot_team::link::{Cursor, Down, Entry, Page, Shown};
use agentmoot_team::{Audience, MachineId, User};
use bytes::Bytes;

use crate::records::{ENVELOPE, Stored};

/// Encoded pages that are kept for the next follower at the same place.
const SHARED: usize = 4;

pub struct Feed {
    pub name: Name,
    pub id: MeshId,
    ring: Mutex<Ring>,
}

#[derive(Default)]
struct Ring {
    /// With no gaps.
    entries: VecDeque<Stored>,
    bytes: usize,
    /// Pages that withhold nothing, each with the entry that it follows.
    shared: VecDeque<(Seq, Encoded)>,
}

/// A [`Down::Page`].
#[derive(Clone)]
pub struct Encoded {
    pub through: Seq,
    pub frame: Bytes,
}

impl Feed {
    pub fn new(name: Name, id: MeshId) -> Self {
        Self { name, id, ring: Mutex::default() }
    }

    fn ring(&self) -> MutexGuard<'_, Ring> {
        self.ring.lock().expect("a panic ends the hub")
    }

    /// Adds what has just been committed, and erases what that retracts.
    pub fn extend(&self, entries: Vec<Stored>, erased: &[Seq]) {
        let ring = &mut *self.ring();
        ring.bytes += entries.iter().map(weight).sum::<usize>();
        ring.entries.extend(entries);
        for seq in erased {
            if let Ok(index) = ring.entries.binary_search_by_key(seq, |entry| entry.cursor.seq) {
                ring.bytes -= std::mem::take(&mut ring.entries[index].body).len();
            }
            ring.shared.clear();
        }
        while ring.bytes > limits::FEED
            && let Some(oldest) = ring.entries.pop_front()
        {
            ring.bytes -= weight(&oldest);
        }
    }

    /// Makes sure that an entry is not served from memory.
    pub fn forget(&self, seq: Seq) {
        let mut ring = self.ring();
        if ring.entries.front().is_some_and(|oldest| oldest.cursor.seq <= seq) {
            *ring = Ring::default();
        }
    }

    /// Leaves whoever is behind to the store.
    pub fn clear(&self) {
        *self.ring() = Ring::default();
    }
}

/// The memory that an entry takes.
pub fn weight(entry: &Stored) -> usize {
    let readers = match &entry.audience {
        Audience::All => 0,
        Audience::Users(users, invites) => users.len() + invites.len(),
        Audience::Machines(machines) => machines.len(),
    };
    size_of::<Stored>() + entry.body.len() + readers * size_of::<Seq>()
}

/// One machine's way through a log.
pub struct Reading {
    pub feed: Arc<Feed>,
    /// What decides a user's part in an [`Audience`] never changes, so a copy will do.
    user: User,
    machine: MachineId,
    sent: AtomicI64,
}

impl Reading {
    pub fn new(feed: Arc<Feed>, user: User, machine: MachineId, after: Seq) -> Self {
        Self { feed, user, machine, sent: after.0.into() }
    }

    pub fn sent(&self) -> Seq {
        Seq(self.sent.load(Ordering::Relaxed))
    }

    pub fn advance(&self, through: Seq) {
        self.sent.store(through.0, Ordering::Relaxed);
    }

    fn may_read(&self, entry: &Stored) -> bool {
        entry.audience.includes(&self.user, self.machine)
    }

    /// The next page on the way to `goal`, if its entries are still in memory.
    pub fn recent(&self, goal: Seq) -> Option<Encoded> {
        let (after, ring) = (self.sent(), &mut *self.feed.ring());
        let start = usize::try_from(after.0 + 1 - ring.entries.front()?.cursor.seq.0).ok()?;
        let through = |end: Seq| ring.entries.iter().skip(start).take((end.0 - after.0) as usize);
        let fits = |page: &Encoded| page.through <= goal && through(page.through).all(|entry| self.may_read(entry));
        if let Some((_, page)) = ring.shared.iter().find(|(from, page)| *from == after && fits(page)) {
            return Some(page.clone());
        }
        let mut bytes = 0;
        let has_room = |entry: &&Stored| {
            let before = bytes;
            bytes += ENVELOPE + if self.may_read(entry) { entry.body.len() } else { 0 };
            before <= limits::LOG_PAGE
        };
        let entries: Vec<_> = through(goal).take_while(has_room).collect();
        let page = self.encode(entries.iter().copied(), entries.last()?.cursor);
        if fits(&page) {
            ring.shared.truncate(SHARED - 1);
            ring.shared.push_front((after, page.clone()));
        }
        Some(page)
    }

    /// The next page, of all the entries that there are up to `through`.
    pub fn encode<'a>(&self, entries: impl Iterator<Item = &'a Stored>, through: Cursor) -> Encoded {
        let show = |entry: &Stored| {
            let is_shown = self.may_read(entry) && !entry.body.is_empty();
            let body = if is_shown { Shown::Record(entry.body.clone()) } else { Shown::Digest(entry.digest) };
            Entry { seq: entry.cursor.seq, at: entry.at, body }
        };
        let entries: Vec<_> = entries.map(show).collect();
        let page = Page { pruned: (entries.len() as i64) < through.seq.0 - self.sent().0, entries, through };
        Encoded { through: through.seq, frame: wire::encode(&Down::Page { mesh: self.feed.name.clone(), page }).into() }
    }
}
