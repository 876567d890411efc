//! Checks each page of a log against its hash chain, and cuts it into runs.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use agentmoot_protocol::{Code, Name, Seq, Timestamp, limits, wire};
use agentmoot_team::Record;
use agentmoot_team::link::{Cursor, Down, Page, Shown};

use super::News;

/// Entries that are all deeds or all letters, so that the writer has one roster for each letter.
pub struct Run {
    pub mesh: Name,
    pub items: Vec<Item>,
    pub has_deeds: bool,
    pub through: Cursor,
}

pub struct Item {
    pub seq: Seq,
    pub at: Timestamp,
    pub digest: [u8; 32],
    /// `None` if it is malformed.
    pub record: Option<Record>,
}

/// How far each mesh's log has been read on one connection.
#[derive(Default)]
pub struct Chains(Mutex<HashMap<Name, Cursor>>);

impl Chains {
    fn cursors(&self) -> MutexGuard<'_, HashMap<Name, Cursor>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn start(&self, mesh: Name, after: Cursor) {
        self.cursors().insert(mesh, after);
    }

    pub fn check(&self, mesh: Name, page: Page) -> Vec<News> {
        let Some(from) = self.cursors().remove(&mesh) else { return Vec::new() };
        let through = page.through;
        let Some(runs) = runs(&mesh, from, page) else {
            let problem = format!("the hub's log does not continue the one that it showed up to entry {}", from.seq.0);
            let error = Code::Untrusted.error(problem, "Ask who runs the hub whether its store was changed.");
            return vec![News::Frame(Down::Ended { mesh, error })];
        };
        self.start(mesh, through);
        runs.into_iter().map(News::Run).collect()
    }
}

fn runs(mesh: &Name, mut cursor: Cursor, page: Page) -> Option<Vec<Run>> {
    let empty = |has_deeds| Run { mesh: mesh.clone(), items: Vec::new(), has_deeds, through: page.through };
    let has_gaps = page.pruned || cursor.is_unchecked();
    let (mut runs, mut run) = (Vec::new(), empty(false));
    for entry in page.entries {
        let (before, digest) = (cursor, entry.body.digest());
        cursor = if has_gaps { Cursor::unchecked(entry.seq) } else { cursor.then(entry.at, &digest) };
        if cursor.seq != entry.seq || cursor.seq <= before.seq || cursor.seq >= Seq::END {
            return None;
        }
        let Shown::Record(bytes) = entry.body else { continue };
        let record = wire::decode(&bytes).ok();
        let is_deed = matches!(record, Some(Record::Deed(_)));
        if is_deed != run.has_deeds || (!is_deed && run.items.len() == limits::LETTER_GROUP) {
            let ended = Run { through: before, ..std::mem::replace(&mut run, empty(is_deed)) };
            runs.extend((!ended.items.is_empty()).then_some(ended));
        }
        run.items.push(Item { seq: entry.seq, at: entry.at.clamped(), digest, record });
    }
    runs.push(run);
    (cursor == page.through || (has_gaps && (cursor.seq..Seq::END).contains(&page.through.seq))).then_some(runs)
}
