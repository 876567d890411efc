use std::cell::Cell;
use std::path::Path;

use agentmoot_protocol::{Code, Error, Result};
use rusqlite::config::DbConfig;
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, params_from_iter};
use rusqlite_migration::{M, MigrationDefinitionError, Migrations};

use super::{Param, Row, Value};

/// One connection to SQLite. Queries are constants with `?N` parameters, and are prepared once.
pub struct Db {
    connection: Connection,
    /// Whether commits skip their fsync.
    hasty: Cell<bool>,
    /// Whether one has done so since the last that did not.
    unsynced: Cell<bool>,
}

impl Db {
    /// Opens the database for writing, and applies those of `migrations` that it has not had.
    pub fn open(path: &Path, migrations: &[&str]) -> Result<Self> {
        let mut db = Self::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)?;
        // FULL syncs the write-ahead log at every commit: the delivery promise stands on it.
        let durable = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
                       PRAGMA journal_size_limit = 33554432";
        db.connection.execute_batch(durable).map_err(failure)?;
        match Migrations::from_iter(migrations.iter().map(|sql| M::up(sql))).to_latest(&mut db.connection) {
            Ok(()) => Ok(db),
            Err(rusqlite_migration::Error::RusqliteError { err, .. }) => Err(failure(err)),
            Err(rusqlite_migration::Error::MigrationDefinition(MigrationDefinitionError::DatabaseTooFarAhead)) => {
                Err(Code::Store.error(format!("{} was written by a newer moot", path.display()), "Upgrade moot."))
            }
            Err(other) => Err(Error::internal(other)),
        }
    }

    /// Another connection, which never waits for the writer.
    pub fn open_reader(path: &Path) -> Result<Self> {
        Self::connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
    }

    fn connect(path: &Path, flags: OpenFlags) -> Result<Self> {
        let connection = Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX).map_err(failure)?;
        connection.set_prepared_statement_cache_capacity(256);
        // Without this, SQLite prepares a statement again whenever its LIMIT is bound.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true).map_err(failure)?;
        connection.execute_batch("PRAGMA temp_store = MEMORY").map_err(failure)?;
        Ok(Self { connection, hasty: false.into(), unsynced: false.into() })
    }

    /// Runs a statement, and returns how many rows it changed.
    pub fn run(&self, sql: &'static str, params: &[&dyn Param]) -> Result<usize> {
        self.connection.prepare_cached(sql).and_then(|mut statement| statement.execute(bind(params))).map_err(failure)
    }

    pub fn all<R: Row>(&self, sql: &'static str, params: &[&dyn Param]) -> Result<Vec<R>> {
        let mut statement = self.connection.prepare_cached(sql).map_err(failure)?;
        let mut rows = statement.query(bind(params)).map_err(failure)?;
        let mut all = Vec::new();
        while let Some(row) = rows.next().map_err(failure)? {
            let read = R::read(|index| row.get_ref(index).ok().and_then(value));
            all.push(read.ok_or_else(|| damaged(format_args!("a row has the wrong shape for `{sql}`")))?);
        }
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
        self.run("BEGIN", &[])?;
        let outcome = read();
        self.abandon();
        outcome
    }

    /// Begins a transaction that writes. A hasty one commits without an fsync.
    pub(super) fn begin(&self, hasty: bool) -> Result<()> {
        if hasty != self.hasty.get() {
            // This pragma acts when it is prepared, so it cannot come from the cache.
            let level = if hasty { "NORMAL" } else { "FULL" };
            self.connection.pragma_update(None, "synchronous", level).map_err(failure)?;
            self.hasty.set(hasty);
        }
        self.run("BEGIN IMMEDIATE", &[]).map(drop)
    }

    pub(super) fn commit(&self) -> Result<()> {
        if self.unsynced.get() && !self.hasty.get() {
            // The fsync of the write-ahead log covers the hasty commits too, but only a commit that writes makes one.
            self.connection.pragma_update(None, "application_id", i32::from_be_bytes(*b"moot")).map_err(failure)?;
        }
        self.run("COMMIT", &[])?;
        self.unsynced.set(self.hasty.get());
        Ok(())
    }

    /// Ends the open transaction, if there is one, without its changes.
    pub(super) fn abandon(&self) {
        if !self.connection.is_autocommit() {
            let _ = self.run("ROLLBACK", &[]);
        }
    }

    /// SQLite's own check of every page.
    pub fn check(&self) -> Result<()> {
        match self.exactly_one::<String>("PRAGMA quick_check(1)", &[])?.as_str() {
            "ok" => Ok(()),
            problem => Err(damaged(problem)),
        }
    }
}

fn bind<'a>(params: &'a [&dyn Param]) -> impl rusqlite::Params + 'a {
    params_from_iter(params.iter().map(|param| match param.value() {
        Value::Null => ToSqlOutput::Borrowed(ValueRef::Null),
        Value::Integer(number) => ToSqlOutput::Borrowed(ValueRef::Integer(number)),
        Value::Text(std::borrow::Cow::Borrowed(text)) => text.into(),
        Value::Text(std::borrow::Cow::Owned(text)) => text.into(),
        Value::Bytes(bytes) => bytes.into(),
    }))
}

fn value(stored: ValueRef<'_>) -> Option<Value<'_>> {
    match stored {
        ValueRef::Null => Some(Value::Null),
        ValueRef::Integer(number) => Some(Value::Integer(number)),
        ValueRef::Text(text) => str::from_utf8(text).ok().map(|text| Value::Text(text.into())),
        ValueRef::Blob(bytes) => Some(Value::Bytes(bytes)),
        ValueRef::Real(_) => None,
    }
}

fn failure(cause: rusqlite::Error) -> Error {
    match cause.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => {
            Code::DiskFull.error("the disk is full, so nothing was stored", "Free some disk space and try again.")
        }
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => damaged(cause),
        _ => Code::Store.error(
            format!("moot's store failed: {cause}"),
            "Check that its disk has room and can be written, and run `moot doctor`.",
        ),
    }
}

pub(crate) fn damaged(how: impl std::fmt::Display) -> Error {
    Code::Store.error(
        format!("moot's store is damaged: {how}"),
        "Run `moot daemon stop`, then restore moot.db from a backup, or move it aside to start afresh.",
    )
}
