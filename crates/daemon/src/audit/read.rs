//! `audit list` and `audit verify`, on the reader's thread.

use agentmoot_hub::{Group, Mesh};
use agentmoot_protocol::ops::audit::{AuditEntry, AuditList, AuditVerify, Note, Trail, Verified};
use agentmoot_protocol::{Code, Error, Id, LOCAL, Result, Seq, Timestamp, limits, wire};
use agentmoot_team::link::Cursor;

use super::anchor::Ends;
use super::link;
use crate::calls::{Call, Progress, Step};
use crate::chores::Chore;
use crate::state::State;

/// Rows that are read at a time.
const STEP: usize = 512;

/// A row, with its hash. One that no longer reads as a note has none.
pub(super) type Hashed = (Seq, Timestamp, Option<Note>, Vec<u8>);

fn rows(mesh: &Mesh, sql: &'static str, from: Seq) -> Result<Vec<Hashed>> {
    type Text = Option<String>;
    let rows = mesh
        .db
        .all::<(Seq, Timestamp, String, String, String, String, Text, Text, i64, Vec<u8>)>(sql, &[&from, &STEP])?;
    let rows = rows.into_iter().map(|(seq, at, kind, actor, target, detail, mesh, id, count, hash)| {
        let note = || {
            // Names and ids read in either case, so only the form that was written counts.
            let is_plain = [&mesh, &id].into_iter().flatten().all(|text| !text.contains(char::is_uppercase));
            let (mesh, id) =
                (mesh.as_deref().map(str::parse).transpose().ok()?, id.as_deref().map(str::parse).transpose().ok()?);
            is_plain.then_some(Note {
                kind: kind.parse().ok()?,
                actor,
                target,
                detail,
                mesh,
                id,
                count: count.try_into().ok()?,
            })
        };
        (seq, at, note(), hash)
    });
    Ok(rows.collect())
}

/// The next rows, oldest first.
pub(super) fn rows_after(mesh: &Mesh, seq: Seq) -> Result<Vec<Hashed>> {
    let sql = "SELECT seq, at, kind, actor, target, detail, mesh, id, count, hash FROM audit WHERE seq > ?1
               ORDER BY seq LIMIT ?2";
    rows(mesh, sql, seq)
}

/// The head after a row, which must be the one that was written after `head`.
pub(super) fn advance(head: Cursor, (seq, at, note, hash): &Hashed) -> Result<Cursor> {
    let next = Seq(head.seq.0 + 1);
    if *seq != next {
        return Err(bad(next, "was removed"));
    }
    let link = note.as_ref().map(|note| link(head, *at, note));
    link.filter(|link| link.hash[..] == *hash).ok_or_else(|| bad(next, "was changed"))
}

fn bad(seq: Seq, how: &str) -> Error {
    Code::Untrusted.error(
        format!("entry {} of the audit trail {how}", seq.0),
        "Something other than moot has changed moot.db, or it was restored from a backup.",
    )
}

/// Has every waiting note and count written, and then `read` answers.
fn once_flushed(mut read: impl FnMut(&mut State, &Call) -> Result<Progress> + 'static) -> Step {
    let mut has_asked = false;
    Box::new(move |state, call| {
        if std::mem::replace(&mut has_asked, true) {
            return read(state, call);
        }
        state.chores.plan(Chore::AuditAll, state.now);
        // Chores come first in a round, so this call goes on after that one's commit.
        Ok(Progress::Await(Id::fresh(state.now), state.now))
    })
}

pub fn list(_: &State, _: &mut Group, _: &Call, op: AuditList) -> Result<Step> {
    Ok(once_flushed(move |state, call| {
        let (op, mesh, since) = (op.clone(), call.mesh.clone(), op.since.map(|since| state.now - since));
        state.read_aside(call, move |store| {
            let wanted = |note: &Note| {
                matches(&op, note) && mesh.as_ref().is_none_or(|mesh| *mesh == note.mesh.clone().unwrap_or(LOCAL))
            };
            Ok(wire::encode(&latest(store, &op, since, wanted)?))
        })
    }))
}

fn matches(op: &AuditList, note: &Note) -> bool {
    let is_actor = |ending: &String| format!("/{}", note.actor).ends_with(&format!("/{}", ending.to_lowercase()));
    (op.kind.is_empty() || op.kind.contains(&note.kind))
        && op.about.is_none_or(|id| note.id == Some(id))
        && op.actor.as_ref().is_none_or(is_actor)
        && op.target.as_ref().is_none_or(|part| note.target.to_lowercase().contains(&part.to_lowercase()))
}

fn latest(mesh: &Mesh, op: &AuditList, since: Option<Timestamp>, wanted: impl Fn(&Note) -> bool) -> Result<Trail> {
    let sql = "SELECT seq, at, kind, actor, target, detail, mesh, id, count, hash FROM audit WHERE seq < ?1
               ORDER BY seq DESC LIMIT ?2";
    let (mut trail, mut before) = (Trail { entries: Vec::new(), more: false }, op.before.map_or(Seq(i64::MAX), Seq));
    let (limit, mut bytes) = (op.limit.get().min(limits::AUDIT_PAGE), 0);
    'pages: while let page = rows(mesh, sql, before)?
        && let Some((oldest, ..)) = page.last()
    {
        before = *oldest;
        for (seq, at, note, _) in page {
            if since.is_some_and(|since| at < since) {
                break 'pages;
            }
            let Some(note) = note.filter(&wanted) else { continue };
            bytes += note.target.len() + note.detail.len();
            if trail.entries.len() == limit || bytes > limits::PAGE {
                trail.more = true;
                break 'pages;
            }
            trail.entries.push(AuditEntry { seq, at: at.clamped(), note });
        }
    }
    trail.entries.reverse();
    Ok(trail)
}

pub fn verify(_: &State, _: &mut Group, _: &Call, op: AuditVerify) -> Result<Step> {
    let malformed =
        || Code::InvalidInput.error("that is not a head", "Give it as `moot audit verify` printed it: N:HASH.");
    let kept = op.head.map(|head| {
        let (seq, hash) = head.trim().split_once(':').ok_or_else(malformed)?;
        Ok::<_, Error>(Cursor {
            seq: Seq(seq.parse().map_err(|_| malformed())?),
            hash: blake3::Hash::from_hex(hash).map_err(|_| malformed())?.into(),
        })
    });
    let kept = kept.transpose()?;
    Ok(once_flushed(move |state, call| {
        let (ends, teams) = (state.audit.anchor.ends, state.team_heads());
        state.read_aside(call, move |mesh| {
            let head = walk(mesh, ends, kept)?;
            let entries = (head.seq.0 - ends.start.seq.0) as usize;
            let head = format!("{}:{}", head.seq.0, blake3::Hash::from(head.hash));
            Ok(wire::encode(&Verified { entries, head, teams: teams? }))
        })
    }))
}

/// Returns the head, or names the first bad entry.
fn walk(mesh: &Mesh, ends: Ends, kept: Option<Cursor>) -> Result<Cursor> {
    if let Some(kept) = kept.filter(|kept| kept.seq < ends.start.seq) {
        let problem = format!("entry {} has been pruned, so that head cannot be checked", kept.seq.0);
        return Err(Code::NotFound.error(problem, "Keep a newer head, or raise audit.keep."));
    }
    let (mut head, remembered) = (ends.start, [Some(ends.head), kept]);
    let rewritten = "or one before it was rewritten, with all that follow";
    while let page = rows_after(mesh, head.seq)?
        && !page.is_empty()
    {
        for row in &page {
            head = advance(head, row)?;
            if remembered.iter().flatten().any(|known| known.seq == head.seq && *known != head) {
                return Err(bad(head.seq, rewritten));
            }
        }
    }
    if remembered.iter().flatten().any(|known| known.seq > head.seq) {
        return Err(bad(Seq(head.seq.0 + 1), "was cut off, with all that followed"));
    }
    ends.lost.map_or(Ok(head), |lost| Err(bad(lost, rewritten)))
}
