//! What SQLite and PostgreSQL have in common: queries, transactions and migrations.

use std::cell::Cell;
use std::path::PathBuf;

use agentmoot_protocol::{Code, Error, Result};

use super::postgres::Postgres;
use super::sqlite::Sqlite;
use super::{MeshId, Param, Row, Value};

/// Where a store is. It has no `Debug`, since a URL may hold a password.
#[derive(Clone)]
pub enum Location {
    /// An SQLite database.
    File(PathBuf),
    /// A `postgres://` URL. Its client blocks, so open, use and drop it outside any async runtime.
    Postgres(String),
}

/// One connection. Queries are constants with `?N` parameters, in SQL that both databases speak, and
/// are prepared once.
pub struct Db {
    engine: Box<dyn Engine>,
    in_transaction: Cell<bool>,
}

/// What a transaction is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Reads of one state of the database.
    Snapshot,
    /// Changes to one mesh, whose other writers wait. A hasty commit needs no fsync.
    Mesh { id: MeshId, hasty: bool },
    /// Making tables or meshes, which one connection does at a time.
    Setup,
}

/// The columns of one row, by index.
pub(super) type Columns<'a> = &'a dyn Fn(usize) -> Option<Value<'a>>;

/// What each database does in its own way.
pub(super) trait Engine: Send {
    fn run(&self, sql: &'static str, params: &[&dyn Param]) -> Result<usize>;
    fn query(
        &self,
        sql: &'static str,
        params: &[&dyn Param],
        each: &mut dyn FnMut(Columns) -> Result<()>,
    ) -> Result<()>;
    /// Runs a migration, which is written for SQLite.
    fn define(&self, schema: &str) -> Result<()>;
    fn begin(&self, purpose: Purpose) -> Result<()>;
    fn commit(&self) -> Result<()>;
    /// Leaves no transaction open, whatever became of the last one.
    fn abandon(&self);
    fn check(&self) -> Result<()>;
}

impl Db {
    /// Opens the database for writing, and applies those of `migrations` that it has not had.
    pub fn open(location: &Location, migrations: &[&str]) -> Result<Self> {
        let db = Self::connect(location, true)?;
        db.transact(Purpose::Setup, || db.migrate(migrations))?;
        Ok(db)
    }

    /// Another connection, which never waits for the writer.
    pub fn open_reader(location: &Location) -> Result<Self> {
        Self::connect(location, false)
    }

    fn connect(location: &Location, writes: bool) -> Result<Self> {
        let engine: Box<dyn Engine> = match location {
            Location::File(path) => Box::new(Sqlite::open(path, writes)?),
            Location::Postgres(url) => Box::new(Postgres::open(url, writes)?),
        };
        Ok(Self { engine, in_transaction: false.into() })
    }

    fn migrate(&self, migrations: &[&str]) -> Result<()> {
        self.engine.define("CREATE TABLE IF NOT EXISTS migrations (number INTEGER NOT NULL) STRICT")?;
        let applied: usize = self.exactly_one("SELECT count(*) FROM migrations", &[])?;
        if applied > migrations.len() {
            return Err(Code::Store.error("the store was written by a newer moot", "Upgrade moot."));
        }
        for (number, migration) in migrations.iter().enumerate().skip(applied) {
            self.engine.define(migration)?;
            self.run("INSERT INTO migrations (number) VALUES (?1)", &[&number])?;
        }
        Ok(())
    }

    /// Runs a statement, and returns how many rows it changed.
    pub fn run(&self, sql: &'static str, params: &[&dyn Param]) -> Result<usize> {
        self.engine.run(sql, params)
    }

    pub fn all<R: Row>(&self, sql: &'static str, params: &[&dyn Param]) -> Result<Vec<R>> {
        let mut all = Vec::new();
        self.engine.query(sql, params, &mut |columns| {
            all.push(R::read(columns).ok_or_else(|| damaged(format_args!("a row has the wrong shape for `{sql}`")))?);
            Ok(())
        })?;
        Ok(all)
    }

    /// The row of a query that gives at most one.
    pub fn one<R: Row>(&self, sql: &'static str, params: &[&dyn Param]) -> Result<Option<R>> {
        Ok(self.all(sql, params)?.pop())
    }

    pub fn exactly_one<R: Row>(&self, sql: &'static str, params: &[&dyn Param]) -> Result<R> {
        self.one(sql, params)?.ok_or_else(|| damaged(format_args!("a row is missing for `{sql}`")))
    }

    /// Runs several reads against one state of the database.
    pub fn snapshot<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        self.begin(Purpose::Snapshot)?;
        let outcome = read();
        self.abandon();
        outcome
    }

    pub(super) fn transact(&self, purpose: Purpose, change: impl FnOnce() -> Result<()>) -> Result<()> {
        self.begin(purpose)?;
        change().and_then(|()| self.commit()).inspect_err(|_| self.abandon())
    }

    pub(super) fn begin(&self, purpose: Purpose) -> Result<()> {
        // Meshes share a connection, and PostgreSQL would merge their transactions without a word.
        if self.in_transaction.replace(true) {
            return Err(Error::internal("a transaction began inside another"));
        }
        self.engine.begin(purpose).inspect_err(|_| self.abandon())
    }

    /// If it fails, the transaction must still be abandoned.
    pub(super) fn commit(&self) -> Result<()> {
        self.engine.commit().map(|()| self.in_transaction.set(false))
    }

    /// Ends the open transaction, if there is one, without its changes.
    pub(super) fn abandon(&self) {
        if self.in_transaction.replace(false) {
            self.engine.abandon();
        }
    }

    /// SQLite's own check of every page. PostgreSQL need only answer.
    pub fn check(&self) -> Result<()> {
        self.engine.check()
    }
}

pub(crate) fn damaged(how: impl std::fmt::Display) -> Error {
    Code::Store.error(
        format!("moot's store is damaged: {how}"),
        "Stop the daemon or hub, then restore its database from a backup, or move that aside to start afresh.",
    )
}
