//! Messages in the log: posting them, and finding them again.

use agentmoot_protocol::{Code, Error, Id, Kind, Place, Priority, Result, Seq, wire};

use crate::store::damaged;
use crate::{Event, MemberId, Mesh, Post, RoomId, Tx, rooms};

/// Stores a message. An agent must be in a channel to post to it; a person need not. A team has
/// held its own posts to that already.
pub fn post(tx: &mut Tx, post: Post) -> Result<Seq> {
    for (room, target) in post.rooms.iter().zip(&post.message.to.0) {
        if matches!(target.place, Place::Channel(_))
            && post.message.from_kind == Kind::Agent
            && post.origin.is_none()
            && rooms::seat(tx, post.sender, *room)?.is_none()
        {
            return Err(rooms::not_joined(target));
        }
    }
    let (sender, priority, rooms) = (post.sender, post.message.priority, post.rooms.clone());
    let seq = tx.append(Event::Posted(post))?;
    for room in rooms {
        let sql = "INSERT INTO posts (mesh, room, priority, seq, sender) VALUES (?1, ?2, ?3, ?4, ?5)";
        tx.db.run(sql, &[&tx.id, &room, &priority, &seq, &sender])?;
    }
    Ok(seq)
}

/// Erases the text of a post. The log keeps its digest, so the chain stays whole.
pub fn retract(tx: &mut Tx, seq: Seq, mut post: Post) -> Result<()> {
    (post.message.text, post.message.retracted_at) = (String::new(), Some(tx.now));
    tx.db.run(
        "UPDATE log SET body = ?2 WHERE position = ?1",
        &[&tx.id.position(seq), &wire::encode(&Event::Posted(post))],
    )?;
    tx.append(Event::Retracted { post: seq }).map(drop)
}

/// The post at entry `seq`, unless it has been pruned.
pub fn at(mesh: &Mesh, seq: Seq) -> Result<Option<Post>> {
    mesh.db
        .one::<Vec<u8>>("SELECT body FROM log WHERE position = ?1", &[&mesh.id.position(seq)])?
        .map(|body| open(&body))
        .transpose()
}

/// The bytes that the post at entry `seq` takes in the log. Its text is not read.
pub fn size(mesh: &Mesh, seq: Seq) -> Result<usize> {
    let sql = "SELECT CAST(length(body) AS BIGINT) FROM log WHERE position = ?1";
    mesh.db.one(sql, &[&mesh.id.position(seq)]).map(Option::unwrap_or_default)
}

pub fn find(mesh: &Mesh, id: Id) -> Result<Option<(Seq, Post)>> {
    let sql = "SELECT position - ?1, body FROM log WHERE mesh = ?2 AND message = ?3";
    let row: Option<(Seq, Vec<u8>)> = mesh.db.one(sql, &[&mesh.id.position(Seq::START), &mesh.id, &id])?;
    row.map(|(seq, body)| Ok((seq, open(&body)?))).transpose()
}

pub fn unknown(id: impl std::fmt::Display) -> Error {
    Code::NotFound.error(
        format!("no message has the id {id}"),
        "Copy the id from `send` or from the mail; old history is not kept.",
    )
}

/// The posts that answer a message, oldest first. Each is read only when it is asked for.
pub fn replies(mesh: &Mesh, id: Id) -> Result<impl Iterator<Item = Result<(Seq, Post)>>> {
    let sql = "SELECT position - ?1 FROM log WHERE mesh = ?2 AND reply_to = ?3 ORDER BY position";
    let seqs: Vec<Seq> = mesh.db.all(sql, &[&mesh.id.position(Seq::START), &mesh.id, &id])?;
    Ok(seqs.into_iter().filter_map(|seq| at(mesh, seq).map(|post| Some((seq, post?))).transpose()))
}

fn open(body: &[u8]) -> Result<Post> {
    match wire::decode(body)? {
        Event::Posted(post) => Ok(post),
        _ => Err(damaged("an entry that should be a message is not")),
    }
}

/// The posts of one priority in one room, within a range of the log.
#[derive(Clone, Copy, Debug)]
pub struct Stretch {
    pub room: RoomId,
    pub priority: Priority,
    pub after: Seq,
    pub through: Seq,
    /// A sender to leave out.
    pub except: Option<MemberId>,
}

impl Stretch {
    pub fn whole(room: RoomId, priority: Priority) -> Self {
        Self { room, priority, after: Seq::START, through: Seq::END, except: None }
    }

    pub fn oldest(self, mesh: &Mesh, limit: usize) -> Result<Vec<Seq>> {
        let sql = "SELECT seq FROM posts WHERE mesh = ?1 AND room = ?2 AND priority = ?3 AND seq > ?4 AND seq <= ?5
                   AND sender <> ?6 ORDER BY seq LIMIT ?7";
        self.query(mesh, sql, limit)
    }

    pub fn newest(self, mesh: &Mesh, limit: usize) -> Result<Vec<Seq>> {
        let sql = "SELECT seq FROM posts WHERE mesh = ?1 AND room = ?2 AND priority = ?3 AND seq > ?4 AND seq <= ?5
                   AND sender <> ?6 ORDER BY seq DESC LIMIT ?7";
        self.query(mesh, sql, limit)
    }

    /// The newest posts of one sender.
    pub fn newest_by(self, mesh: &Mesh, sender: MemberId, limit: usize) -> Result<Vec<Seq>> {
        let sql = "SELECT seq FROM posts WHERE mesh = ?1 AND room = ?2 AND priority = ?3 AND seq > ?4 AND seq <= ?5
                   AND sender = ?6 ORDER BY seq DESC LIMIT ?7";
        Self { except: Some(sender), ..self }.query(mesh, sql, limit)
    }

    fn query(self, mesh: &Mesh, sql: &'static str, limit: usize) -> Result<Vec<Seq>> {
        let except = self.except.unwrap_or(MemberId(Seq::START));
        mesh.db.all(sql, &[&mesh.id, &self.room, &self.priority, &self.after, &self.through, &except, &limit])
    }
}

/// The newest posts to any of `rooms` before entry `before`, newest first.
pub fn newest(mesh: &Mesh, rooms: &[RoomId], before: Seq, limit: usize) -> Result<Vec<Seq>> {
    let mut seqs = across(rooms, |stretch| Stretch { through: Seq(before.0 - 1), ..stretch }.newest(mesh, limit))?;
    seqs.reverse();
    seqs.truncate(limit);
    Ok(seqs)
}

/// The oldest posts to any of `rooms` after entry `after`, oldest first.
pub fn oldest(mesh: &Mesh, rooms: &[RoomId], after: Seq, limit: usize) -> Result<Vec<Seq>> {
    let mut seqs = across(rooms, |stretch| Stretch { after, ..stretch }.oldest(mesh, limit))?;
    seqs.truncate(limit);
    Ok(seqs)
}

/// All posts of one sender within a range of the log, oldest first. No index leads to them, so it
/// passes over the row of every post, though over no text.
pub fn sent_by(mesh: &Mesh, sender: MemberId, after: Seq, through: Seq) -> Result<Vec<Seq>> {
    let sql = "SELECT DISTINCT seq FROM posts WHERE mesh = ?1 AND sender = ?2 AND seq > ?3 AND seq <= ?4 ORDER BY seq";
    mesh.db.all(sql, &[&mesh.id, &sender, &after, &through])
}

fn across(rooms: &[RoomId], query: impl Fn(Stretch) -> Result<Vec<Seq>>) -> Result<Vec<Seq>> {
    let stretches = rooms.iter().flat_map(|room| Priority::ALL.map(|priority| Stretch::whole(*room, priority)));
    let mut seqs = stretches.map(query).collect::<Result<Vec<_>>>()?.concat();
    seqs.sort_unstable();
    seqs.dedup();
    Ok(seqs)
}
