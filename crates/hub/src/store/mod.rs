//! The store of one mesh, and the transactions that change it.

mod db;
mod postgres;
mod retry;
mod sqlite;
#[cfg(test)]
pub(crate) mod tests;
mod value;

use std::ops::Deref;
use std::rc::Rc;

use agentmoot_protocol::{Name, Result, Seq, Timestamp};
use agentmoot_team::link::Cursor;

use self::db::Purpose;
pub(crate) use self::db::damaged;
pub use self::db::{Db, Location};
pub use self::value::{Column, Param, Row, Value};
use crate::log::{self, Entry};

/// The hub's tables. Whoever opens a [`Db`] lists these among its migrations.
pub const SCHEMA: &str = include_str!("schema.sql");

/// A mesh's number in one store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MeshId(i64);

crate::sql_integer!(MeshId, |mesh| mesh.0, |number| Some(MeshId(number)));

impl MeshId {
    /// The key of an entry in the `log` table.
    pub fn position(self, seq: Seq) -> i64 {
        self.0 * (Seq::END.0 + 1) + seq.0.clamp(0, Seq::END.0)
    }
}

/// Reads one mesh.
#[derive(Clone)]
pub struct Mesh {
    pub db: Rc<Db>,
    pub id: MeshId,
}

impl Mesh {
    /// The names of a store's meshes, in order.
    pub fn names(db: &Db) -> Result<Vec<Name>> {
        db.all("SELECT name FROM meshes ORDER BY name", &[])
    }

    pub fn find(db: &Rc<Db>, name: &Name) -> Result<Option<Self>> {
        Ok(db.one("SELECT id FROM meshes WHERE name = ?1", &[name])?.map(|id| Self { db: db.clone(), id }))
    }
}

/// Writes to one mesh. Stores that share a connection take turns: one group is open at a time.
pub struct Store {
    mesh: Mesh,
    head: Cursor,
}

impl Store {
    /// Opens the mesh of this name, making it if need be.
    pub fn open(db: Rc<Db>, name: &Name) -> Result<Self> {
        let Some(mesh) = Mesh::find(&db, name)? else {
            let sql =
                "INSERT INTO meshes (name, checkpoint, checkpoint_hash) VALUES (?1, 0, ?2) ON CONFLICT DO NOTHING";
            db.transact(Purpose::Setup, || db.run(sql, &[name, &Cursor::default().hash]).map(drop))?;
            return Self::open(db, name);
        };
        Ok(Self { head: log::head(&mesh)?, mesh })
    }

    pub fn mesh(&self) -> &Mesh {
        &self.mesh
    }

    /// The newest entry as of this store's last commit.
    pub fn head(&self) -> Seq {
        self.head.seq
    }

    /// Starts a group of changes that will share one commit, and so one fsync.
    pub fn group(&mut self, now: Timestamp) -> Group<'_> {
        let tx = Tx { mesh: self.mesh.clone(), now, head: self.head, entries: Vec::new() };
        Group { store: self, tx, begun: false, moved: false, hasty: false, failure: None }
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
    pub(crate) head: Cursor,
    pub(crate) entries: Vec<Entry>,
}

impl Tx {
    /// The newest entry, counting those that are not yet committed.
    pub fn head(&self) -> Seq {
        self.head.seq
    }

    /// The same, with its hash.
    pub fn cursor(&self) -> Cursor {
        self.head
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
    /// Whether it found another head than the store's.
    moved: bool,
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

    /// Waits for the mesh's other writers and shuts them out, as the first change would.
    ///
    /// If the log has moved without this store, returns the last entry that the store knew. That comes of
    /// another writer, or of a commit that was stored although its answer was lost. Whoever keeps state
    /// that follows the log asks before any change, and catches up. Each group says so until one commits.
    pub fn begin(&mut self) -> Result<Option<Seq>> {
        if !self.begun {
            let mesh = &self.store.mesh;
            mesh.db.begin(Purpose::Mesh { id: mesh.id, hasty: self.hasty })?;
            self.tx.head = log::head(mesh).inspect_err(|_| mesh.db.abandon())?;
            (self.begun, self.moved) = (true, self.tx.head != self.store.head);
        }
        Ok(self.moved.then_some(self.store.head.seq))
    }

    /// Makes one change, whole or not at all. Its failure leaves the others standing.
    pub fn change<T>(&mut self, change: impl FnOnce(&mut Tx) -> Result<T>) -> Result<T> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        if !self.begun {
            return self.first_change(change);
        }
        let db = &self.store.mesh.db;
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

    /// With nothing else to spare it needs no savepoint, which would copy each page that it writes.
    fn first_change<T>(&mut self, change: impl FnOnce(&mut Tx) -> Result<T>) -> Result<T> {
        self.begin()?;
        let head = self.tx.head;
        change(&mut self.tx).inspect_err(|_| {
            self.store.mesh.db.abandon();
            self.tx.entries.clear();
            (self.tx.head, self.begun) = (head, false);
        })
    }

    /// Commits after one more change, without which none may stand.
    pub fn commit_with(mut self, last: impl FnOnce(&mut Tx) -> Result<()>) -> Result<Vec<Entry>> {
        if self.failure.is_none() {
            self.begin().and_then(|_| last(&mut self.tx))?;
        }
        self.commit()
    }

    /// The end of the chain, counting what is not yet committed.
    pub fn cursor(&self) -> Cursor {
        self.tx.head
    }

    /// The entries so far.
    pub fn entries(&self) -> &[Entry] {
        &self.tx.entries
    }

    /// Puts every change on disk, and returns their entries. If it fails, none of them happened, unless
    /// PostgreSQL was lost just then: the next group's [`Group::begin`] tells.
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
        if self.begun {
            self.store.mesh.db.abandon();
        }
    }
}
