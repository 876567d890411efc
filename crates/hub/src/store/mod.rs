//! The store of one mesh, and the transactions that change it.

mod db;
mod retry;
mod value;

use std::ops::Deref;
use std::rc::Rc;

use agentmoot_protocol::{Name, Result, Seq, Timestamp};

pub use self::db::Db;
pub(crate) use self::db::damaged;
pub use self::value::{Column, Param, Row, Value};
use crate::log::{self, Entry, Head};

/// The hub's tables. Whoever opens a [`Db`] lists these among its migrations.
pub const SCHEMA: &str = include_str!("schema.sql");

/// A mesh's number in one store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MeshId(i64);

crate::sql_integer!(MeshId, |mesh| mesh.0, |number| Some(MeshId(number)));

impl MeshId {
    /// The key of an entry in the `log` table.
    pub(crate) fn position(self, seq: Seq) -> i64 {
        self.0 * (Seq::END.0 + 1) + seq.0.clamp(0, Seq::END.0)
    }
}

/// Reads one mesh.
#[derive(Clone)]
pub struct Mesh {
    pub db: Rc<Db>,
    pub id: MeshId,
}

/// The one writer of a mesh.
pub struct Store {
    mesh: Mesh,
    head: Head,
}

impl Store {
    /// Opens the mesh of this name, making it if need be.
    pub fn open(db: Db, name: &Name) -> Result<Self> {
        let find = || db.one("SELECT id FROM meshes WHERE name = ?1", &[name]);
        let id = match find()? {
            Some(id) => id,
            None => db.exactly_one(
                "INSERT INTO meshes (name, checkpoint, checkpoint_hash) VALUES (?1, 0, ?2) RETURNING id",
                &[name, &Head::START.hash],
            )?,
        };
        let mesh = Mesh { db: Rc::new(db), id };
        Ok(Self { head: log::head(&mesh)?, mesh })
    }

    pub fn mesh(&self) -> &Mesh {
        &self.mesh
    }

    pub fn head(&self) -> Seq {
        self.head.seq
    }

    /// Starts a group of changes that will share one commit, and so one fsync.
    pub fn group(&mut self, now: Timestamp) -> Group<'_> {
        let tx = Tx { mesh: self.mesh.clone(), now, head: self.head, entries: Vec::new() };
        Group { store: self, tx, begun: false, hasty: false, failure: None }
    }

    /// Makes one change and commits it.
    pub fn change<T>(&mut self, now: Timestamp, change: impl FnOnce(&mut Tx) -> Result<T>) -> Result<T> {
        let mut group = self.group(now);
        let output = group.change(change)?;
        group.commit().map(|_| output)
    }
}

/// Changes one mesh.
pub struct Tx {
    mesh: Mesh,
    pub now: Timestamp,
    pub(crate) head: Head,
    pub(crate) entries: Vec<Entry>,
}

impl Tx {
    /// The newest entry, counting those that are not yet committed.
    pub fn head(&self) -> Seq {
        self.head.seq
    }
}

impl Deref for Tx {
    type Target = Mesh;

    fn deref(&self) -> &Mesh {
        &self.mesh
    }
}

/// Changes that commit together. Nothing may be told of one before [`Group::commit`] succeeds.
pub struct Group<'a> {
    store: &'a mut Store,
    tx: Tx,
    begun: bool,
    hasty: bool,
    /// What made the database give up the whole transaction, such as a full disk.
    failure: Option<agentmoot_protocol::Error>,
}

impl Group<'_> {
    /// Lets the group commit without an fsync, unless it has begun. A power cut may then lose it,
    /// until the next durable commit.
    pub fn hasten(&mut self) {
        self.hasty |= !self.begun;
    }

    /// Whether the group has begun, and will commit without an fsync.
    pub fn is_hasty(&self) -> bool {
        self.begun && self.hasty
    }

    /// Makes one change, whole or not at all. Its failure leaves the others standing.
    pub fn change<T>(&mut self, change: impl FnOnce(&mut Tx) -> Result<T>) -> Result<T> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let db = &self.store.mesh.db;
        if !self.begun {
            db.begin(self.hasty)?;
            self.begun = true;
        }
        let (head, entries) = (self.tx.head, self.tx.entries.len());
        let outcome = db.run("SAVEPOINT change", &[]).and_then(|_| change(&mut self.tx));
        let mut closed = Ok(0);
        if outcome.is_err() {
            self.tx.head = head;
            self.tx.entries.truncate(entries);
            closed = db.run("ROLLBACK TO change", &[]);
        }
        if let Err(cause) = closed.and_then(|_| db.run("RELEASE change", &[])) {
            return Err(self.failure.insert(outcome.err().unwrap_or(cause)).clone());
        }
        outcome
    }

    /// The entries so far.
    pub fn entries(&self) -> &[Entry] {
        &self.tx.entries
    }

    /// Puts every change on disk, and returns their entries. If it fails, none of them happened.
    pub fn commit(mut self) -> Result<Vec<Entry>> {
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        if self.begun {
            self.store.mesh.db.commit()?;
        }
        self.store.head = self.tx.head;
        Ok(std::mem::take(&mut self.tx.entries))
    }
}

impl Drop for Group<'_> {
    fn drop(&mut self) {
        self.store.mesh.db.abandon();
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use agentmoot_protocol::{Code, Kind};

    use super::*;
    use crate::members;

    pub fn scratch() -> (tempfile::TempDir, Store) {
        let folder = tempfile::tempdir().unwrap();
        let db = Db::open(&folder.path().join("hub.db"), &[SCHEMA]).unwrap();
        (folder, Store::open(db, &Name::known("test")).unwrap())
    }

    pub fn add(tx: &mut Tx, name: &str) -> Result<crate::MemberId> {
        members::add(tx, name.parse().unwrap(), Kind::Person, None)
    }

    #[test]
    fn a_failed_change_leaves_no_gap_and_spares_its_group() {
        let (_folder, mut store) = scratch();
        let mut group = store.group(Timestamp(1));
        group.change(|tx| add(tx, "a")).unwrap();
        group.change(|tx| add(tx, "b").and(Err::<(), _>(Code::Conflict.error("no", "")))).unwrap_err();
        group.change(|tx| add(tx, "c")).unwrap();
        let numbers: Vec<_> = group.commit().unwrap().iter().map(|entry| entry.seq.0).collect();
        assert_eq!(numbers, [1, 2]);
        assert_eq!(members::all(store.mesh()).unwrap().len(), 2);
        assert_eq!(log::verify(store.mesh()), Ok(2));
    }

    #[test]
    fn a_group_that_is_dropped_changes_nothing() {
        let (_folder, mut store) = scratch();
        store.group(Timestamp(1)).change(|tx| add(tx, "a")).unwrap();
        assert_eq!(store.change(Timestamp(2), |tx| add(tx, "a")).unwrap().0, Seq(1));
    }

    #[test]
    fn a_store_from_a_newer_moot_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("hub.db");
        Db::open(&path, &[SCHEMA, "CREATE TABLE later (x)"]).unwrap();
        let error = Db::open(&path, &[SCHEMA]).err().unwrap();
        assert!(error.message.contains("newer moot"), "{error}");
    }
}
