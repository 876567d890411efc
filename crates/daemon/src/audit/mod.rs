//! The audit trail: a table of its own, chained by hashes, that holds nobody's words.
//!
//! A note commits with the change that it tells of. The chain's head is also kept outside the store, so
//! that cutting rows off, or rewriting them all, shows too.

mod anchor;
mod describe;
mod read;
mod refusals;

use std::cell::Cell;

use agentmoot_host::Home;
use agentmoot_hub::{Entry, Group, MemberId, Mesh, Tx};
use agentmoot_protocol::ops::audit::Note;
use agentmoot_protocol::{Result, Span, Timestamp, limits, quote, wire};
use agentmoot_team::link::Cursor;

use self::anchor::Anchor;
pub use self::describe::deed;
pub use self::read::{list, verify};
pub use self::refusals::flush;
use crate::chores::Chore;
use crate::retention;
use crate::settings::Settings;
use crate::state::State;
use crate::writer::Effect;

pub struct Audit {
    anchor: Anchor,
    /// The round under way has written, or has made earlier rows durable.
    pub has_moved: Cell<bool>,
    /// Notes of what happened outside any transaction.
    waiting: Vec<Note>,
    repeats: refusals::Repeats,
}

impl Audit {
    /// `store` tells this store's trail from that of one which was moved aside.
    pub fn open(mesh: &Mesh, home: &Home, store: agentmoot_protocol::Id) -> Result<Self> {
        let (mut anchor, former) = Anchor::open(home, store)?;
        anchor.follow(mesh)?;
        let waiting = former.map(describe::succession).into_iter().collect();
        Ok(Self { anchor, has_moved: Cell::new(false), waiting, repeats: Default::default() })
    }
}

/// The chain's link for a note.
fn link(before: Cursor, at: Timestamp, note: &Note) -> Cursor {
    let Note { kind, actor, target, detail, mesh, id, count } = note;
    before.then(at, blake3::hash(&wire::encode(&(kind, actor, target, detail, mesh, id, count))).as_bytes())
}

fn last(mesh: &Mesh) -> Result<Option<Cursor>> {
    let row = mesh.db.one("SELECT seq, hash FROM audit ORDER BY seq DESC LIMIT 1", &[])?;
    Ok(row.map(|(seq, hash)| Cursor { seq, hash }))
}

impl State {
    pub fn audit(&self, tx: &Tx, note: Note) -> Result<()> {
        self.audit_all(tx, [note])
    }

    fn audit_all(&self, tx: &Tx, notes: impl IntoIterator<Item = Note>) -> Result<()> {
        // After rows were cut off, it goes on from the true head, so that the gap stays to be seen.
        let known = self.audit.anchor.head();
        let mut head = last(tx)?.filter(|last| last.seq > known.seq).unwrap_or(known);
        self.audit.has_moved.set(true);
        for mut note in notes {
            note.detail.truncate(quote::start(&note.detail, limits::AUDIT_DETAIL).len());
            head = link(head, tx.now, &note);
            let Note { kind, actor, target, detail, mesh, id, count } = &note;
            tx.db.run(
                "INSERT INTO audit (seq, at, kind, actor, target, detail, mesh, id, count, hash)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)",
                &[&head.seq, &tx.now, &<&str>::from(kind), actor, target, detail, mesh, id, count, &head.hash],
            )?;
        }
        Ok(())
    }

    /// For what has happened already, with no transaction open.
    pub fn audit_soon(&mut self, note: Note) {
        self.audit.waiting.push(note);
        self.chores.plan(Chore::Audit, self.now);
    }

    /// Commits a round together with the notes of what it has put in the local log.
    pub fn commit_audited(&self, group: Group) -> Result<Vec<Entry>> {
        let notes = group.entries().iter().filter_map(|entry| describe::entry(self, entry).transpose());
        let notes = notes.collect::<Result<Vec<_>>>()?;
        if notes.is_empty() { group.commit() } else { group.commit_with(|tx| self.audit_all(tx, notes)) }
    }

    /// After a commit: remembers the new head, and outside the store too if the commit was durable.
    pub fn anchor_audit(&mut self, is_durable: bool) {
        if self.audit.has_moved.take() {
            crate::state::vital(self.audit.anchor.follow(&self.mesh));
            if is_durable && let Err(error) = self.audit.anchor.save() {
                tracing::warn!(%error, "the audit trail's head was not saved");
            }
        }
    }

    /// How a local member is named in the trail.
    pub fn actor(&self, member: MemberId) -> String {
        self.address_of(member).map_or_else(|| "(removed)".into(), |address| address.to_string())
    }
}

/// Drops some of the rows that are older than `audit.keep`. The anchor moves first, so that no crash leaves
/// rows missing that it expects.
pub fn prune(state: &mut State, group: &mut Group) -> Effect {
    // A broken settings file stops this: the default might drop what the person asked to keep.
    let keep = Settings::load(&state.home).map_or(limits::SPAN, |settings| settings.audit.keep);
    let pruned = prunable(&mut state.audit.anchor, &state.mesh, state.now, keep).and_then(|through| {
        let Some(through) = through else { return Ok(false) };
        state.audit.anchor.restart(through)?;
        group.change(|tx| tx.db.run("DELETE FROM audit WHERE seq <= ?1", &[&through.seq])).map(|_| true)
    });
    Box::new(move |state, _| {
        let pruned = pruned.inspect_err(|error| tracing::warn!(%error, "the audit trail was not pruned"));
        let pause = if pruned == Ok(true) { retention::PAUSE } else { retention::interval(keep) };
        state.chores.plan(Chore::PruneAudit, state.now + pause);
    })
}

/// The last row that this step may drop. In a trail that is not whole the rows' times may be forged, and
/// dropping them would cover that up. So their age counts from when it was found.
fn prunable(anchor: &mut Anchor, mesh: &Mesh, now: Timestamp, keep: Span) -> Result<Option<Cursor>> {
    let rows = read::rows_after(mesh, anchor.start().seq)?;
    let old = &rows[..rows.iter().take_while(|(_, at, ..)| *at < now - keep).count()];
    if old.is_empty() {
        return Ok(None);
    }
    anchor.look_for_head(mesh)?;
    if let (Ok(last), None) = (old.iter().try_fold(anchor.start(), read::advance), anchor.ends.lost) {
        return Ok(Some(last));
    }
    let (since, head) = anchor.doubt(now)?;
    let last = old.iter().rfind(|(seq, ..)| since < now - keep && *seq <= head);
    Ok(last.map(|(seq, .., hash)| Cursor { seq: *seq, hash: hash[..].try_into().unwrap_or_default() }))
}
