//! One mesh, as the writer holds it.

mod enter;
mod follow;
mod followers;
mod rates;
mod retention;
mod submit;

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

use agentmoot_crypto::{Fingerprint, Signed};
use agentmoot_hub::{Db, Group, Store, Tx, log};
use agentmoot_protocol::{Code, Error, Name, Result, Seq, Timestamp, wire};
use agentmoot_team::link::{Cursor, Down};
use agentmoot_team::{Act, Deed, MachineId, Record, Roster};

pub use self::enter::Entering;
pub use self::follow::not_in_mesh;
use self::followers::Followers;
use self::rates::Rates;
use self::retention::Acks;
pub use self::submit::Submission;
use crate::feed::Feed;
use crate::records::{self, Kind, Stored};
use crate::rules::{is_passing, store_is_down};

pub struct Mesh {
    store: Store,
    /// Of what is committed.
    pub roster: Roster,
    pub followers: Followers,
    acks: Acks,
    rates: Rates,
    /// Whether its last change failed in the store, which may yet have kept it.
    pub is_in_doubt: bool,
}

/// What a group of changes will have done, if it commits.
struct Draft<'a> {
    roster: Cow<'a, Roster>,
    followers: &'a Followers,
    rates: &'a mut Rates,
    entries: Vec<Stored>,
    erased: Vec<Seq>,
    /// Each follows the log up to its cursor.
    answers: Vec<(MachineId, Cursor, Down)>,
    removed: Vec<(MachineId, Cursor)>,
}

impl Mesh {
    pub fn open(db: &Rc<Db>, name: &Name) -> Result<Self> {
        let store = Store::open(db.clone(), name)?;
        let mut followers = Followers::new(Arc::new(Feed::new(name.clone(), store.mesh().id)));
        let (mut roster, acks) = (Roster::default(), Acks::load(store.mesh())?);
        catch_up(store.mesh(), &mut roster, &mut followers)?;
        Ok(Self { store, roster, followers, acks, rates: Rates::default(), is_in_doubt: false })
    }

    /// `None` until it has an owner.
    pub fn root(&self) -> Option<Fingerprint> {
        (!self.roster.users.is_empty()).then_some(self.roster.root)
    }

    /// Learns of whatever the store has that this process does not know.
    pub fn refresh(&mut self) -> Result<()> {
        self.change(|_, _| Ok(()))
    }

    /// Commits all that `work` does, or if it fails, nothing. Only then does anyone hear of it.
    fn change<T>(&mut self, work: impl FnOnce(&mut Group, &mut Draft) -> Result<T>) -> Result<T> {
        self.transact(false, work)
    }

    /// A `hasty` commit has no fsync.
    fn transact<T>(&mut self, hasty: bool, work: impl FnOnce(&mut Group, &mut Draft) -> Result<T>) -> Result<T> {
        let outcome = self.commit(hasty, work);
        let failure = outcome.as_ref().err().filter(|error| is_passing(error));
        if let Some(error) = failure.filter(|_| !self.is_in_doubt) {
            tracing::error!(%error, mesh = %self.followers.feed.name, "cannot commit");
        }
        self.is_in_doubt = failure.is_some();
        if self.is_in_doubt { Err(store_is_down()) } else { outcome }
    }

    fn commit<T>(&mut self, hasty: bool, work: impl FnOnce(&mut Group, &mut Draft) -> Result<T>) -> Result<T> {
        let stored = self.store.mesh().clone();
        let mut group = self.store.group(Timestamp::now());
        if hasty {
            group.hasten();
        }
        group.begin()?;
        if group.cursor() != self.followers.head {
            catch_up(&stored, &mut self.roster, &mut self.followers)?;
        }
        let mut draft = Draft {
            roster: Cow::Borrowed(&self.roster),
            followers: &self.followers,
            rates: &mut self.rates,
            entries: Vec::new(),
            erased: Vec::new(),
            answers: Vec::new(),
            removed: Vec::new(),
        };
        let output = work(&mut group, &mut draft)?;
        group.commit()?;

        let Draft { roster, entries, erased, answers, removed, .. } = draft;
        if let Cow::Owned(roster) = roster {
            self.roster = roster;
        }
        let due = self.followers.publish(entries, &erased);
        answers.into_iter().for_each(|(machine, after, frame)| self.followers.answer(machine, after, &frame));
        removed.into_iter().for_each(|(machine, at)| self.followers.remove(machine, at));
        self.followers.release(due);
        Ok(output)
    }
}

impl Draft<'_> {
    /// Holds a deed to the roster's rules, and appends `body`, its record.
    fn enact(&mut self, tx: &mut Tx, signed: &Signed<Deed>, deed: &Deed, body: Vec<u8>) -> Result<()> {
        let (signer, removed) = (self.roster.machine_of(signed.signer).map(|by| by.id), removed_by(&self.roster, deed));
        let seq = Seq(tx.head().0 + 1);
        let audience = self.roster.to_mut().admit(seq, tx.now, signed)?;
        let entry = records::append(tx, deed.id, signer.unwrap_or(MachineId(seq)), Kind::Deed, audience, body)?;
        self.removed.extend(removed.into_iter().map(|machine| (machine, entry.cursor)));
        self.entries.push(entry);
        Ok(())
    }
}

/// The machines that a deed is about to remove.
fn removed_by(roster: &Roster, deed: &Deed) -> Vec<MachineId> {
    match &deed.act {
        Act::RemoveMachine(machine) => vec![*machine],
        Act::RemoveUser(user) => roster.users.get(user).into_iter().flat_map(|user| &user.machines).copied().collect(),
        _ => Vec::new(),
    }
}

/// Applies the deeds that were stored without this process: before it started, or by another, or by a
/// commit whose answer was lost.
fn catch_up(stored: &agentmoot_hub::Mesh, roster: &mut Roster, followers: &mut Followers) -> Result<()> {
    followers.feed.clear();
    if !records::holds(stored, followers.head)? {
        // The store was restored to an earlier point. Each daemon finds out when it follows again.
        followers.refuse_all(&store_is_down());
        (*roster, followers.head) = Default::default();
    }
    let head = log::head(stored)?;
    loop {
        let deeds = records::deeds(stored, followers.head.seq, head.seq)?;
        if deeds.is_empty() {
            followers.head = head;
            followers.release_all();
            return Ok(());
        }
        for entry in deeds {
            let removed = replay(roster, &entry).map_err(|error| {
                let problem =
                    format!("entry {} of {} is damaged: {}", entry.cursor.seq.0, followers.feed.name, error.message);
                Code::Store.error(problem, "Restore the hub's store from a backup.")
            })?;
            followers.head = entry.cursor;
            removed.into_iter().for_each(|machine| followers.remove(machine, entry.cursor));
        }
    }
}

/// Returns the machines that the deed removes.
fn replay(roster: &mut Roster, entry: &Stored) -> Result<Vec<MachineId>> {
    let Record::Deed(signed) = wire::decode(&entry.body)? else { return Err(Error::internal("it is no deed")) };
    if roster.users.is_empty() {
        *roster = Roster::new(Deed::root_of(&signed));
    }
    let deed = signed.unverified()?;
    let removed = removed_by(roster, &deed);
    roster.apply(entry.cursor.seq, entry.at, &signed, deed).map(|()| removed)
}
