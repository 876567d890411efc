//! The store in an SQLite file.

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

use agentmoot_protocol::{Code, Error, Result, limits};
use rusqlite::config::DbConfig;
use rusqlite::types::{Assign, ToSql, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, params_from_iter};

use super::db::{Columns, Engine, Purpose};
use super::{Param, Value, damaged};

pub struct Sqlite {
    connection: Connection,
    /// Whether commits skip their fsync.
    hasty: Cell<bool>,
    /// Whether one has done so since the last that did not.
    unsynced: Cell<bool>,
}

impl Sqlite {
    pub fn open(path: &Path, writes: bool) -> Result<Self> {
        let access = match writes {
            true => OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE,
            false => OpenFlags::SQLITE_OPEN_READ_ONLY,
        };
        let connection =
            Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX).map_err(failure)?;
        connection.set_prepared_statement_cache_capacity(256);
        // Without this, SQLite prepares a statement again whenever its LIMIT is bound.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true).map_err(failure)?;
        connection.execute_batch("PRAGMA temp_store = MEMORY").map_err(failure)?;
        if writes {
            make_durable(&connection).map_err(failure)?;
        }
        Ok(Self { connection, hasty: false.into(), unsynced: false.into() })
    }
}

fn make_durable(connection: &Connection) -> rusqlite::Result<()> {
    // FULL syncs the write-ahead log at every commit: the delivery promise stands on it.
    let durable = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
                   PRAGMA journal_size_limit = 33554432";
    let deadline = Instant::now() + limits::DATABASE_WAIT;
    loop {
        // When two switch a new file to WAL at once, SQLite refuses one instead of making it wait.
        match connection.execute_batch(durable) {
            Err(cause) if cause.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(10));
            }
            outcome => return outcome,
        }
    }
}

impl Engine for Sqlite {
    fn run(&self, sql: &'static str, params: &[&dyn Param]) -> Result<usize> {
        self.connection.prepare_cached(sql).and_then(|mut statement| statement.execute(bind(params))).map_err(failure)
    }

    fn query(
        &self,
        sql: &'static str,
        params: &[&dyn Param],
        each: &mut dyn FnMut(Columns) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql).map_err(failure)?;
        let mut rows = statement.query(bind(params)).map_err(failure)?;
        while let Some(row) = rows.next().map_err(failure)? {
            each(&|index| row.get_ref(index).ok().and_then(value))?;
        }
        Ok(())
    }

    fn define(&self, schema: &str) -> Result<()> {
        self.connection.execute_batch(schema).map_err(failure)
    }

    fn begin(&self, purpose: Purpose) -> Result<()> {
        if purpose == Purpose::Snapshot {
            return self.run("BEGIN", &[]).map(drop);
        }
        let hasty = matches!(purpose, Purpose::Mesh { hasty: true, .. });
        if hasty != self.hasty.get() {
            // This pragma acts when it is prepared, so it cannot come from the cache.
            let level = if hasty { "NORMAL" } else { "FULL" };
            self.connection.pragma_update(None, "synchronous", level).map_err(failure)?;
            self.hasty.set(hasty);
        }
        self.run("BEGIN IMMEDIATE", &[]).map(drop)
    }

    fn commit(&self) -> Result<()> {
        if self.unsynced.get() && !self.hasty.get() {
            // The fsync of the write-ahead log covers the hasty commits too, but only a commit that writes makes one.
            self.connection.pragma_update(None, "application_id", i32::from_be_bytes(*b"moot")).map_err(failure)?;
        }
        self.run("COMMIT", &[])?;
        self.unsynced.set(self.hasty.get());
        Ok(())
    }

    fn abandon(&self) {
        if !self.connection.is_autocommit() {
            let _ = self.run("ROLLBACK", &[]);
        }
    }

    fn check(&self) -> Result<()> {
        let verdict = self.connection.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0));
        match verdict.map_err(failure)?.as_str() {
            "ok" => Ok(()),
            problem => Err(damaged(problem)),
        }
    }
}

fn bind<'a>(params: &'a [&dyn Param]) -> impl rusqlite::Params + 'a {
    params_from_iter(params.iter().map(|param| param.value()))
}

impl ToSql for Value<'_> {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Bytes(bytes) => ValueRef::Blob(bytes),
        }
        .to_sql(assign)
    }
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
