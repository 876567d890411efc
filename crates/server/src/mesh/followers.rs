//! The machines that follow a mesh, and what each is sent.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use agentmoot_crypto::Signed;
use agentmoot_protocol::{Code, Error, Seq, limits};
use agentmoot_team::link::{Cursor, Down, Note};
use agentmoot_team::{Audience, Machine, MachineId, Roster, Terms};
use bytes::Bytes;

use crate::feed::{self, Feed, Reading};
use crate::link::{self, Link};
use crate::records::Stored;

pub struct Followers {
    pub feed: Arc<Feed>,
    /// The newest entry that is committed.
    pub head: Cursor,
    all: HashMap<MachineId, Follower>,
    /// The bytes of the entries since all were last sent the whole log.
    held_back: usize,
    /// Those whose latest announcement was past their rate.
    late: HashSet<MachineId>,
}

struct Follower {
    link: Arc<Link>,
    reading: Arc<Reading>,
    /// The last attempt that got `Again`.
    void: Option<u32>,
    announcement: Option<Bytes>,
}

/// Who has something new to read. The rest would get only digests, which can wait.
pub enum Due {
    All,
    Only(HashSet<MachineId>),
}

impl Followers {
    pub fn new(feed: Arc<Feed>) -> Self {
        Self { feed, head: Cursor::default(), all: HashMap::new(), held_back: 0, late: HashSet::new() }
    }

    /// The machine that follows on this link, if one does.
    pub fn on(&self, roster: &Roster, link: &Arc<Link>) -> Option<MachineId> {
        let machine = roster.machine_of(link.key)?.id;
        Arc::ptr_eq(&self.all.get(&machine)?.link, link).then_some(machine)
    }

    /// Whether a follower's submissions of this attempt are ignored.
    pub fn is_void(&self, machine: MachineId, attempt: u32) -> bool {
        self.all[&machine].void >= Some(attempt)
    }

    /// Refuses a link whose request was so long on its way that its successor follows already.
    pub fn check_newest(&self, machine: MachineId, link: &Link) -> Result<(), Error> {
        let is_late = self.all.get(&machine).is_some_and(|follower| follower.link.since > link.since);
        if is_late { Err(superseded()) } else { Ok(()) }
    }

    pub fn add(&mut self, roster: &Roster, machine: &Machine, link: &Arc<Link>, after: Seq, terms: &Terms) {
        let mesh = self.feed.name.clone();
        let old = self.take(machine.id);
        if let Some(old) = old.as_ref().filter(|old| !Arc::ptr_eq(&old.link, link)) {
            old.link.restart(&mesh, &Down::Ended { mesh: mesh.clone(), error: superseded() });
        }
        let reading = Arc::new(Reading::new(self.feed.clone(), roster.user_of(machine).clone(), machine.id, after));
        link.restart(&mesh, &Down::Following { mesh: mesh.clone(), head: self.head.seq, terms: terms.clone() });
        let announcements = self.all.iter().filter_map(|(id, other)| Some((*id, other.announcement.clone()?)));
        link.tell_of(&reading, self.head, None, announcements);
        link.meshes.send_modify(|meshes| _ = meshes.insert(mesh));
        // The others have been told nothing, so for them the old announcement stands.
        let announcement = old.and_then(|old| old.announcement);
        self.all.insert(machine.id, Follower { link: link.clone(), reading, void: None, announcement });
    }

    fn take(&mut self, machine: MachineId) -> Option<Follower> {
        let follower = self.all.remove(&machine)?;
        follower.link.meshes.send_modify(|meshes| _ = meshes.remove(&self.feed.name));
        Some(follower)
    }

    /// Ends a following that has no successor.
    pub fn end(&mut self, machine: MachineId) {
        self.end_at(machine, self.head);
    }

    fn end_at(&mut self, machine: MachineId, at: Cursor) {
        if self.take(machine).is_some() {
            self.tell_others(machine, at, &link::encode(&Down::Gone { mesh: self.feed.name.clone(), machine }));
        }
    }

    /// Ends the following of a machine that the entry `at` removed from the mesh.
    pub fn remove(&mut self, machine: MachineId, at: Cursor) {
        let error = Code::Forbidden.error("this machine was removed from the mesh", "Ask an admin for an invite.");
        self.answer(machine, at, &Down::Ended { mesh: self.feed.name.clone(), error });
        // Not at the head: another of them may be removed before that, and must be sent nothing later.
        self.end_at(machine, at);
    }

    pub fn refuse_all(&mut self, error: &Error) {
        self.all.drain().for_each(|(_, follower)| follower.link.refuse(error.clone()));
    }

    /// Sends a machine the log through `after`, and then a frame.
    pub fn answer(&mut self, machine: MachineId, after: Cursor, frame: &Down) {
        let Some(follower) = self.all.get_mut(&machine) else { return };
        if let Down::Again { attempt, .. } = frame {
            follower.void = Some(*attempt);
        }
        follower.link.send(&follower.reading, after, frame);
    }

    /// One that is not for `at_once` waits for [`Self::announce_late`], unless a newer takes its place.
    pub fn announce(&mut self, machine: MachineId, note: Signed<Note>, at_once: bool) {
        let frame = link::encode(&Down::Note { mesh: self.feed.name.clone(), note });
        if at_once {
            self.late.remove(&machine);
            self.tell_others(machine, self.head, &frame);
        } else {
            self.late.insert(machine);
        }
        self.all.entry(machine).and_modify(|follower| follower.announcement = Some(frame));
    }

    pub fn announce_late(&mut self) {
        for machine in std::mem::take(&mut self.late) {
            if let Some(frame) = self.all.get(&machine).and_then(|follower| follower.announcement.as_ref()) {
                self.tell_others(machine, self.head, frame);
            }
        }
    }

    fn tell_others(&self, machine: MachineId, after: Cursor, frame: &Bytes) {
        for (_, other) in self.all.iter().filter(|(id, _)| **id != machine) {
            other.link.tell_of(&other.reading, after, Some(machine), [(machine, frame.clone())]);
        }
    }

    pub fn can_reach(&self, machine: MachineId) -> bool {
        self.all.get(&machine).is_some_and(|follower| !follower.link.is_congested())
    }

    /// Takes in what has just been committed.
    pub fn publish(&mut self, entries: Vec<Stored>, erased: &[Seq]) -> Due {
        let (mut readers, mut is_for_all) = (HashSet::new(), false);
        for entry in &entries {
            match &entry.audience {
                Audience::Machines(machines) => readers.extend(machines),
                _ => is_for_all = true,
            }
            (self.head, self.held_back) = (entry.cursor, self.held_back + feed::weight(entry));
        }
        if self.all.is_empty() {
            self.feed.clear()
        } else {
            self.feed.extend(entries, erased)
        }
        // Digests go out long before their entries leave the feed, or each follower would ask the store.
        if is_for_all || self.held_back > limits::LOG_PAGE { Due::All } else { Due::Only(readers) }
    }

    pub fn release(&mut self, due: Due) {
        let Due::Only(machines) = due else { return self.release_all() };
        for follower in machines.iter().filter_map(|machine| self.all.get(machine)) {
            follower.link.release(&follower.reading, self.head);
        }
    }

    pub fn release_all(&mut self) {
        self.held_back = 0;
        self.all.values().for_each(|follower| follower.link.release(&follower.reading, self.head));
    }
}

fn superseded() -> Error {
    Code::NameTaken.error(
        "another connection follows the mesh with this machine's key",
        "If two machines share a key, give one its own with `moot machine invite`.",
    )
}
