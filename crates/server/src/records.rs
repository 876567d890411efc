//! A team's log in the store: every query of it.

use agentmoot_hub::{Mesh, Tx, log};
use agentmoot_protocol::{Id, Result, Seq, Timestamp, limits, wire};
use agentmoot_team::link::Cursor;
use agentmoot_team::{Audience, Author, MachineId};

/// An entry of the log.
pub struct Stored {
    pub cursor: Cursor,
    pub at: Timestamp,
    pub digest: [u8; 32],
    pub audience: Audience,
    /// Empty once it has been retracted.
    pub body: Vec<u8>,
}

/// What an entry takes in a page, at most, besides its body.
pub const ENVELOPE: usize = 80;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Deed,
    Letter(Author),
    Retraction,
}

pub fn append(
    tx: &mut Tx,
    id: Id,
    machine: MachineId,
    kind: Kind,
    audience: Audience,
    body: Vec<u8>,
) -> Result<Stored> {
    let digest = blake3::hash(&body).into();
    let cursor = tx.extend(&digest);
    let author = if let Kind::Letter(author) = kind { Some(wire::encode(&author)) } else { None };
    let (position, readers, is_deed) = (tx.id.position(cursor.seq), wire::encode(&audience), kind == Kind::Deed);
    tx.db.run(
        "INSERT INTO log (position, mesh, at, message, digest, hash, body, machine, audience, author, is_deed)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)",
        &[&position, &tx.id, &tx.now, &id, &digest, &cursor.hash, &body, &machine.0, &readers, &author, &is_deed],
    )?;
    Ok(Stored { cursor, at: tx.now, digest, audience, body })
}

/// The entry with this id, and the machine that submitted it.
pub fn find(mesh: &Mesh, id: Id) -> Result<Option<(Seq, MachineId)>> {
    let sql = "SELECT position - ?1, machine FROM log WHERE mesh = ?2 AND message = ?3";
    let found = mesh.db.one(sql, &[&mesh.id.position(Seq::START), &mesh.id, &id])?;
    Ok(found.map(|(seq, machine)| (seq, MachineId(machine))))
}

/// Erases a letter, if it is of this machine and author. Returns where it is, and who got it.
pub fn erase(tx: &Tx, id: Id, machine: MachineId, author: Author) -> Result<Option<(Seq, Audience)>> {
    let erased = tx.db.one::<(Seq, Vec<u8>)>(
        "UPDATE log SET body = ?6 WHERE mesh = ?2 AND message = ?3 AND machine = ?4 AND author = ?5
         RETURNING position - ?1, audience",
        &[&tx.id.position(Seq::START), &tx.id, &id, &machine.0, &wire::encode(&author), &Vec::new()],
    )?;
    erased.map(|(seq, audience)| Ok((seq, wire::decode(&audience)?))).transpose()
}

/// Whether a cursor is of this log. One in a pruned stretch cannot be checked, and passes.
pub fn holds(mesh: &Mesh, cursor: Cursor) -> Result<bool> {
    if !(1..=Seq::END.0).contains(&cursor.seq.0) {
        return Ok(cursor == Cursor::default());
    }
    match mesh.db.one::<[u8; 32]>("SELECT hash FROM log WHERE position = ?1", &[&mesh.id.position(cursor.seq)])? {
        Some(hash) => Ok(hash == cursor.hash || cursor.is_unchecked()),
        None => log::checkpoint(mesh)
            .map(|pruned| cursor.seq < pruned.seq || cursor == pruned || cursor == Cursor::unchecked(pruned.seq)),
    }
}

/// The next few deeds.
pub fn deeds(mesh: &Mesh, after: Seq, through: Seq) -> Result<Vec<Stored>> {
    let sql = "SELECT position - ?1, hash, at, digest, audience, body FROM log
               WHERE position > ?2 AND position <= ?3 AND is_deed = 1 ORDER BY position LIMIT 256";
    read(mesh, sql, after, through)
}

/// A page's worth of the entries up to `goal`, and where that page ends.
pub fn page(mesh: &Mesh, after: Seq, goal: Cursor) -> Result<(Vec<Stored>, Cursor)> {
    const ROWS: usize = 1024;
    let sql = "SELECT position - ?1, length(body), hash FROM log WHERE position > ?2 AND position <= ?3
               ORDER BY position LIMIT ?4";
    let [base, near, far] = [Seq::START, after, goal.seq].map(|seq| mesh.id.position(seq));
    let sizes: Vec<(Seq, usize, [u8; 32])> = mesh.db.all(sql, &[&base, &near, &far, &ROWS])?;
    let mut bytes = 0;
    let last = sizes.iter().find(|(_, size, _)| {
        bytes += size + ENVELOPE;
        bytes > limits::LOG_PAGE
    });
    let through = last.or(sizes.get(ROWS - 1)).map_or(goal, |&(seq, _, hash)| Cursor { seq, hash });
    let sql = "SELECT position - ?1, hash, at, digest, audience, body FROM log
               WHERE position > ?2 AND position <= ?3 ORDER BY position";
    Ok((read(mesh, sql, after, through.seq)?, through))
}

fn read(mesh: &Mesh, sql: &'static str, after: Seq, through: Seq) -> Result<Vec<Stored>> {
    let [base, near, far] = [Seq::START, after, through].map(|seq| mesh.id.position(seq));
    let stored = |(seq, hash, at, digest, audience, body): (_, _, _, _, Vec<u8>, _)| {
        Ok(Stored { cursor: Cursor { seq, hash }, at, digest, audience: wire::decode(&audience)?, body })
    };
    mesh.db.all(sql, &[&base, &near, &far])?.into_iter().map(stored).collect()
}

/// What retention needs to know of a letter.
pub struct Posted {
    pub cursor: Cursor,
    pub at: Timestamp,
    pub machine: MachineId,
    pub audience: Audience,
}

/// The next few letters: so few that no submission waits long while they are pruned.
pub fn letters(mesh: &Mesh, after: Seq) -> Result<Vec<Posted>> {
    let sql = "SELECT position - ?1, hash, at, machine, audience FROM log
               WHERE position > ?2 AND position <= ?3 AND is_deed = 0 ORDER BY position LIMIT 200";
    let [base, near, far] = [Seq::START, after, Seq::END].map(|seq| mesh.id.position(seq));
    let posted = |(seq, hash, at, machine, audience): (_, _, _, _, Vec<u8>)| {
        Ok(Posted { cursor: Cursor { seq, hash }, at, machine: MachineId(machine), audience: wire::decode(&audience)? })
    };
    mesh.db.all(sql, &[&base, &near, &far])?.into_iter().map(posted).collect()
}

pub fn delete(tx: &Tx, letter: Cursor) -> Result<()> {
    tx.db.run("DELETE FROM log WHERE position = ?1", &[&tx.id.position(letter.seq)])?;
    let sql = "UPDATE meshes SET checkpoint = ?2, checkpoint_hash = ?3 WHERE id = ?1 AND checkpoint < ?2";
    tx.db.run(sql, &[&tx.id, &letter.seq, &letter.hash]).map(drop)
}

pub fn acks(mesh: &Mesh) -> Result<impl Iterator<Item = (MachineId, Seq)> + use<>> {
    let rows = mesh.db.all("SELECT machine, seq FROM acks WHERE mesh = ?1", &[&mesh.id])?;
    Ok(rows.into_iter().map(|(machine, seq)| (MachineId(machine), seq)))
}

pub fn save_ack(tx: &Tx, machine: MachineId, through: Seq) -> Result<()> {
    let sql = "INSERT INTO acks (mesh, machine, seq) VALUES (?1, ?2, ?3)
               ON CONFLICT (mesh, machine) DO UPDATE SET seq = excluded.seq";
    tx.db.run(sql, &[&tx.id, &machine.0, &through]).map(drop)
}
