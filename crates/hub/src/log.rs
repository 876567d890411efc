//! The log of a mesh: numbered without gaps, and chained by hashes.
//!
//! An entry's hash covers the one before it, its number, its time and the digest of its body. So a
//! body can be dropped, or withheld, and the chain can still be checked.

use std::collections::BTreeSet;

use agentmoot_protocol::{Result, Seq, Timestamp, wire};
use agentmoot_team::link::Cursor;

use crate::store::damaged;
use crate::{Event, Mesh, Post, Tx};

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub seq: Seq,
    pub at: Timestamp,
    pub event: Event,
}

impl Entry {
    pub fn post(&self) -> Option<&Post> {
        match &self.event {
            Event::Posted(post) => Some(post),
            _ => None,
        }
    }
}

impl Tx {
    /// Takes the chain's next place for a body with this digest. The caller inserts its row.
    pub fn extend(&mut self, digest: &[u8; 32]) -> Cursor {
        self.head = self.head.then(self.now, digest);
        self.head
    }

    /// Records an event, in the same transaction as the change that it tells of.
    pub(crate) fn append(&mut self, event: Event) -> Result<Seq> {
        let body = wire::encode(&event);
        let digest = blake3::hash(&body).into();
        let head = self.extend(&digest);
        let entry = Entry { seq: head.seq, at: self.now, event };
        let message = entry.post().map(|post| &post.message);
        let (id, reply_to) = (message.map(|message| message.id), message.and_then(|message| message.reply_to));
        self.db.run(
            "INSERT INTO log (position, mesh, at, message, reply_to, digest, hash, body)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
            &[&self.id.position(head.seq), &self.id, &self.now, &id, &reply_to, &digest, &head.hash, &body],
        )?;
        self.entries.push(entry);
        Ok(head.seq)
    }
}

/// The last entry that pruning has reached.
pub fn checkpoint(mesh: &Mesh) -> Result<Cursor> {
    let (seq, hash) =
        mesh.db.exactly_one("SELECT checkpoint, checkpoint_hash FROM meshes WHERE id = ?1", &[&mesh.id])?;
    Ok(Cursor { seq, hash })
}

pub fn head(mesh: &Mesh) -> Result<Cursor> {
    let checkpoint = checkpoint(mesh)?;
    let sql =
        "SELECT position - ?1, hash FROM log WHERE position > ?2 AND position <= ?3 ORDER BY position DESC LIMIT 1";
    let [base, after, end] = [Seq::START, checkpoint.seq, Seq::END].map(|seq| mesh.id.position(seq));
    Ok(mesh.db.one(sql, &[&base, &after, &end])?.map_or(checkpoint, |(seq, hash)| Cursor { seq, hash }))
}

/// The entries after `after`, in order. Each is read only when it is asked for.
pub fn after(mesh: &Mesh, after: Seq) -> impl Iterator<Item = Result<Entry>> {
    let sql =
        "SELECT position - ?1, at, body FROM log WHERE position > ?2 AND position <= ?3 ORDER BY position LIMIT 1";
    walk(mesh, sql, after, Seq::END)
}

/// The entries before `before`, newest first.
pub fn before(mesh: &Mesh, before: Seq) -> impl Iterator<Item = Result<Entry>> {
    let sql =
        "SELECT position - ?1, at, body FROM log WHERE position < ?2 AND position > ?3 ORDER BY position DESC LIMIT 1";
    walk(mesh, sql, before, Seq::START)
}

fn walk(mesh: &Mesh, sql: &'static str, mut from: Seq, end: Seq) -> impl Iterator<Item = Result<Entry>> {
    std::iter::from_fn(move || {
        let [base, near, far] = [Seq::START, from, end].map(|seq| mesh.id.position(seq));
        let row = mesh.db.one::<(Seq, Timestamp, Vec<u8>)>(sql, &[&base, &near, &far]).transpose()?;
        from = row.as_ref().map_or(end, |row| row.0);
        Some(row.and_then(|(seq, at, body)| Ok(Entry { seq, at, event: wire::decode(&body)? })))
    })
}

/// Checks every entry, and returns the length of the chain since the checkpoint.
pub fn verify(mesh: &Mesh) -> Result<usize> {
    let changed = |seq: Seq| damaged(format_args!("entry {} of the log was changed or removed", seq.0));
    let (start, base) = (checkpoint(mesh)?, mesh.id.position(Seq::START));
    // `erased` holds the posts without their text, until the entry that retracts each is found.
    let (mut head, mut after, mut erased) = (start, Seq::START, BTreeSet::new());
    loop {
        let sql = "SELECT position - ?1, at, digest, hash, body FROM log WHERE position > ?2 AND position <= ?3
                   ORDER BY position LIMIT 64";
        let rows: Vec<(Seq, Timestamp, [u8; 32], _, Vec<u8>)> =
            mesh.db.all(sql, &[&base, &mesh.id.position(after), &mesh.id.position(Seq::END)])?;
        if rows.is_empty() {
            return erased.first().map_or(Ok((head.seq.0 - start.seq.0) as usize), |seq| Err(changed(*seq)));
        }
        for (seq, at, digest, hash, body) in rows {
            after = seq;
            // What pruning spared has lost its neighbours, so only its body can be checked.
            if seq > start.seq {
                head = head.then(at, &digest);
                if head != (Cursor { seq, hash }) {
                    return Err(changed(head.seq));
                }
            }
            let is_whole = blake3::hash(&body) == digest;
            match (is_whole, (!is_whole || !erased.is_empty()).then(|| wire::decode(&body))) {
                (false, Some(Ok(Event::Posted(post)))) if post.message.text.is_empty() => erased.extend([seq]),
                (false, _) => return Err(changed(seq)),
                (true, Some(Ok(Event::Retracted { post }))) => erased.retain(|seq| *seq != post),
                (true, _) => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::tests::{add, locations, open};

    #[test]
    fn the_first_entry_that_was_tampered_with_is_named() {
        locations(|location| {
            for (mesh, tampering) in [
                ("body", "UPDATE log SET body = hash WHERE position % 16 = 2"),
                ("time", "UPDATE log SET at = 9 WHERE position % 16 = 2"),
                ("gap", "DELETE FROM log WHERE position % 16 = 2"),
            ] {
                let mut store = open(location, mesh);
                for name in ["a", "b", "c"] {
                    store.change(Timestamp(1), |tx| add(tx, name)).unwrap();
                }
                assert_eq!(verify(store.mesh()), Ok(3));
                store.mesh().db.run(tampering, &[]).unwrap();
                assert!(verify(store.mesh()).unwrap_err().message.contains("entry 2 "), "{tampering}");
            }
        });
    }
}
