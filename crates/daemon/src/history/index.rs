//! The search index: a file of its own that trails the log, and can always be made again.
//!
//! The first search creates it. It is brought up to date after a search, a retraction or pruning,
//! and is neither open nor written at any other time.

use std::fs;
use std::path::{Path, PathBuf};

use agentmoot_hub::{Db, Event, Location, Mesh, log, posts, retention};
use agentmoot_protocol::{Error, Result, Seq, Timestamp};

use super::query::fold;
use super::scope::STEP;

/// Entries and bytes of text in one step of upkeep, which a search may have to wait for.
const ENTRIES: usize = 4096;
const BYTES: usize = 4 << 20;
/// The file is rewritten once one text in so many has been erased.
const REWRITE_AT: usize = 100;

pub struct Index {
    db: Db,
    /// It covers the log up to here.
    pub through: Seq,
}

impl Index {
    /// Opens the index, or starts one. That of another log, as after a restored backup, is emptied.
    pub fn open(path: &Path, mesh: &Mesh) -> Result<Self> {
        let db = Db::open(&Location::File(path.into()), &[include_str!("index.sql")])?;
        db.one::<bool>("PRAGMA secure_delete = ON", &[])?;
        let (through, at): (Seq, Timestamp) = db.exactly_one("SELECT through, at FROM progress", &[])?;
        let last = log::before(mesh, Seq(through.0 + 1)).next().transpose()?;
        if through == Seq::START || last.is_some_and(|entry| (entry.seq, entry.at) == (through, at)) {
            return Ok(Self { db, through });
        }
        db.run("INSERT INTO texts (texts) VALUES ('delete-all')", &[])?;
        db.run("UPDATE progress SET through = 0, erased = 0", &[])?;
        Ok(Self { db, through: Seq::START })
    }

    /// Some of the posts between two entries that meet an FTS5 expression, newest first.
    pub fn newest(&self, expression: &str, after: Seq, before: Seq) -> Result<Vec<Seq>> {
        let sql =
            "SELECT rowid FROM texts WHERE texts MATCH ?1 AND rowid > ?2 AND rowid < ?3 ORDER BY rowid DESC LIMIT ?4";
        self.db.all(sql, &[&expression, &after, &before, &STEP])
    }

    /// Takes in some new entries, and returns whether there may be more.
    fn follow(&self, mesh: &Mesh) -> Result<bool> {
        let (mut last, mut bytes, mut is_full) = (None, 0, false);
        for (index, entry) in log::after(mesh, self.through).enumerate() {
            let entry = entry?;
            match &entry.event {
                Event::Posted(post) if !post.message.text.is_empty() => {
                    bytes += post.message.text.len();
                    let sql = "INSERT INTO texts (rowid, text) VALUES (?1, ?2)";
                    self.db.run(sql, &[&entry.seq, &fold(&post.message.text)])?;
                }
                Event::Retracted { post } => self.erase(*post)?,
                _ => {}
            }
            (last, is_full) = (Some((entry.seq, entry.at)), index >= ENTRIES || bytes >= BYTES);
            if is_full {
                break;
            }
        }
        if let Some((seq, at)) = last {
            self.db.run("UPDATE progress SET through = ?1, at = ?2", &[&seq, &at])?;
        }
        Ok(is_full)
    }

    /// Erases some of the pruned posts after an entry, and returns where to go on from.
    fn sweep(&self, mesh: &Mesh, after: Seq) -> Result<Option<Seq>> {
        let sql = "SELECT rowid FROM texts WHERE rowid > ?1 AND rowid <= ?2 ORDER BY rowid LIMIT ?3";
        let old: Vec<Seq> = self.db.all(sql, &[&after, &retention::pruned_through(mesh)?, &ENTRIES])?;
        for seq in &old {
            if posts::at(mesh, *seq)?.is_none_or(|post| post.message.retracted_at.is_some()) {
                self.erase(*seq)?;
            }
        }
        Ok(old.get(ENTRIES - 1).copied())
    }

    fn erase(&self, seq: Seq) -> Result<()> {
        let erased = self.db.run("DELETE FROM texts WHERE rowid = ?1", &[&seq])?;
        self.db.run("UPDATE progress SET erased = erased + ?1", &[&erased]).map(drop)
    }

    /// FTS5 only hides a deleted row. Its trigrams go when the index is merged.
    fn compact(&self) -> Result<()> {
        let erased: usize = self.db.exactly_one("SELECT erased FROM progress", &[])?;
        if erased > 0 && erased * REWRITE_AT >= self.db.exactly_one("SELECT count(*) FROM texts", &[])? {
            self.db.run("INSERT INTO texts (texts) VALUES ('optimize')", &[])?;
            self.db.run("UPDATE progress SET erased = 0", &[])?;
        }
        Ok(())
    }
}

/// Deletes an index that failed. The next search starts a new one.
pub fn discard(path: &Path, error: &Error) {
    tracing::warn!(cause = error.message, "discarded the search index");
    for extension in ["db-wal", "db-shm", "db"] {
        let _ = fs::remove_file(path.with_extension(extension));
    }
}

/// Brings the index up to date in short steps.
pub struct Indexer {
    path: PathBuf,
    /// How far the sweep under way has come.
    swept: Option<Seq>,
}

impl Indexer {
    pub fn new(path: PathBuf) -> Self {
        Self { path, swept: None }
    }

    /// Takes one step if there is an index, and returns whether more is left to do.
    pub fn step(&mut self, mesh: &Mesh) -> bool {
        self.path.exists()
            && mesh.db.snapshot(|| self.advance(mesh)).inspect_err(|error| discard(&self.path, error)).unwrap_or(false)
    }

    fn advance(&mut self, mesh: &Mesh) -> Result<bool> {
        let index = Index::open(&self.path, mesh)?;
        index.db.run("BEGIN IMMEDIATE", &[])?;
        self.swept = index.sweep(mesh, self.swept.unwrap_or(Seq::START))?;
        let is_behind = index.follow(mesh)? || self.swept.is_some();
        if !is_behind {
            index.compact()?;
        }
        index.db.run("COMMIT", &[]).map(|_| is_behind)
    }
}
