//! A question to other machines, by way of the hub, and their answers as they come.

use std::cell::{Ref, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::{Rc, Weak};

use agentmoot_protocol::{Id, Seq, Timestamp, limits};
use agentmoot_team::MachineId;

use crate::calls::Progress;

/// Each machine's answer, or else the hub's word that it is away and has the log up to there.
pub type Heard<T> = BTreeMap<MachineId, Result<T, Seq>>;

/// The polls that some call still holds.
pub struct Polls<T>(HashMap<Id, Weak<RefCell<Heard<T>>>>);

/// The default asks nobody.
pub struct Poll<T> {
    asked: Option<(Id, BTreeSet<MachineId>, Timestamp)>,
    heard: Rc<RefCell<Heard<T>>>,
}

impl<T> Default for Polls<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T> Default for Poll<T> {
    fn default() -> Self {
        Self { asked: None, heard: Rc::default() }
    }
}

impl<T> Polls<T> {
    pub fn open(&mut self, id: Id, machines: BTreeSet<MachineId>, now: Timestamp) -> Poll<T> {
        let poll = Poll { asked: Some((id, machines, now + limits::HUB_PATIENCE)), heard: Rc::default() };
        self.0.retain(|_, heard| heard.strong_count() > 0);
        self.0.insert(id, Rc::downgrade(&poll.heard));
        poll
    }

    /// Calls that await `id` are then to be resumed.
    pub fn hear(&self, id: Id, machine: MachineId, answer: Result<T, Seq>) {
        self.0.get(&id).and_then(Weak::upgrade).inspect(|heard| drop(heard.borrow_mut().insert(machine, answer)));
    }
}

impl<T> Poll<T> {
    /// What its call must do while answers are still to come.
    pub fn pending(&self, now: Timestamp) -> Option<Progress> {
        let (id, machines, until) = self.asked.as_ref()?;
        let is_open = now < *until && machines.iter().any(|machine| !self.heard().contains_key(machine));
        is_open.then_some(Progress::Await(*id, *until))
    }

    pub fn heard(&self) -> Ref<'_, Heard<T>> {
        self.heard.borrow()
    }
}
