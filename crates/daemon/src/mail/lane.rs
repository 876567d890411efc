//! How far one seat has come through the posts of one priority.
//!
//! A post is stored once. Each reader only keeps two marks, "read through here" and "pushed through
//! here", and the few exceptions beyond them. Every move of a mark is stored with its time, which is
//! where `trace` gets its steps.

use std::collections::BTreeSet;

use agentmoot_hub::posts::Stretch;
use agentmoot_hub::{Mesh, Seat, SeatId};
use agentmoot_protocol::{Level, Priority, Result, Seq, Span, Timestamp};

/// Marks this close in time are stored as one.
const COALESCE: Span = Span::millis(10);
/// Posts that are looked up at a time.
const PAGE: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
pub enum Step {
    Pushed = 0,
    /// Nothing up to here is unread any more.
    Cleared = 1,
    /// One post was read ahead of the rest.
    Read = 2,
    /// One post ran out of time.
    Expired = 3,
}

agentmoot_hub::sql_enum!(Step);

#[derive(Clone, Copy, Debug)]
struct Mark {
    step: Step,
    after: Seq,
    seq: Seq,
    at: Timestamp,
}

pub struct Lane {
    pub seat: Seat,
    pub priority: Priority,
    pub level: Level,
    /// The newest post. No query goes past it, so none sees a post that is not yet committed.
    latest: Seq,
    cleared: Seq,
    pub pushed: Seq,
    /// Posts after `cleared` that are no longer unread.
    exceptions: BTreeSet<Seq>,
    unsaved: Vec<Mark>,
    /// How many of those are being committed.
    written: usize,
}

impl Lane {
    pub fn load(mesh: &Mesh, seat: Seat, priority: Priority) -> Result<Self> {
        let mark = |step: Step| {
            let sql = "SELECT seq FROM marks WHERE seat = ?1 AND priority = ?2 AND step = ?3 ORDER BY seq DESC LIMIT 1";
            mesh.db.one(sql, &[&seat.id, &priority, &step]).map(|seq| seq.unwrap_or(seat.id.0))
        };
        let (cleared, pushed) = (mark(Step::Cleared)?, mark(Step::Pushed)?);
        let sql = "SELECT seq FROM marks WHERE seat = ?1 AND priority = ?2 AND step IN (?3, ?4) AND seq > ?5";
        let exceptions =
            mesh.db.all(sql, &[&seat.id, &priority, &Step::Read, &Step::Expired, &cleared])?.into_iter().collect();
        let newest =
            Stretch { after: seat.id.0, through: seat.until, ..Stretch::whole(seat.room, priority) }.newest(mesh, 1)?;
        let latest = newest.first().copied().unwrap_or(seat.id.0);
        Ok(Self {
            seat,
            priority,
            level: Level::Act,
            latest,
            cleared,
            pushed,
            exceptions,
            unsaved: Vec::new(),
            written: 0,
        })
    }

    /// Whether a post that is in this lane's room and priority is still to be read.
    pub fn is_unread(&self, seq: Seq) -> bool {
        seq > self.cleared && seq <= self.latest && !self.exceptions.contains(&seq)
    }

    pub fn arrive(&mut self, seq: Seq) {
        self.latest = seq;
    }

    /// The member's own post is not mail. Moving past it spares later reads from stepping over it.
    pub fn pass_own(&mut self, seq: Seq, now: Timestamp) {
        let was_clear = self.cleared >= std::mem::replace(&mut self.latest, seq);
        if was_clear {
            self.clear_through(seq, now);
        }
    }

    /// The posts by others after `after` and after the cleared mark, oldest first.
    fn ahead(&self, mesh: &Mesh, after: Seq, wanted: usize) -> impl Iterator<Item = Result<Seq>> {
        let whole = Stretch::whole(self.seat.room, self.priority);
        let mut rest =
            Stretch { after: after.max(self.cleared), through: self.latest, except: Some(self.seat.member), ..whole };
        let (mut page, mut size) = (Vec::new().into_iter(), wanted.clamp(1, PAGE));
        std::iter::from_fn(move || {
            if page.len() == 0 && rest.after < rest.through {
                let seqs = rest.oldest(mesh, size);
                rest.after = seqs.as_ref().ok().and_then(|seqs| seqs.get(size - 1)).copied().unwrap_or(rest.through);
                size = PAGE;
                match seqs {
                    Ok(seqs) => page = seqs.into_iter(),
                    Err(error) => return Some(Err(error)),
                }
            }
            page.next().map(Ok)
        })
    }

    /// The oldest unread posts after `after` that `take` accepts.
    pub fn unread(&self, mesh: &Mesh, after: Seq, limit: usize, take: impl Fn(Seq) -> bool) -> Result<Vec<Seq>> {
        let wanted = |seq: &Result<Seq>| seq.as_ref().map_or(true, |seq| !self.exceptions.contains(seq) && take(*seq));
        self.ahead(mesh, after, limit).filter(wanted).take(limit).collect()
    }

    /// Ends the unread state of those of `seqs` that are in this lane. Returns whether any was.
    pub fn settle(&mut self, mesh: &Mesh, seqs: &[Seq], step: Step, now: Timestamp) -> Result<bool> {
        let mut settled = Vec::new();
        for seq in seqs.iter().copied().filter(|seq| self.is_unread(*seq)) {
            if !(Stretch { after: Seq(seq.0 - 1), through: seq, ..Stretch::whole(self.seat.room, self.priority) })
                .oldest(mesh, 1)?
                .is_empty()
            {
                settled.push(seq);
            }
        }
        if settled.is_empty() {
            return Ok(false);
        }
        self.exceptions.extend(&settled);
        let through =
            self.unread(mesh, self.cleared, 1, |_| true)?.first().map_or(self.latest, |unread| Seq(unread.0 - 1));
        // A read that the cleared mark covers needs no mark of its own.
        let apart = settled.into_iter().filter(|seq| *seq > through || step != Step::Read);
        self.unsaved.extend(apart.map(|seq| Mark { step, after: Seq(seq.0 - 1), seq, at: now }));
        self.clear_through(through, now);
        Ok(true)
    }

    fn clear_through(&mut self, seq: Seq, now: Timestamp) {
        if seq > self.cleared {
            self.mark(Mark { step: Step::Cleared, after: self.cleared, seq, at: now });
            self.cleared = seq;
            self.exceptions = self.exceptions.split_off(&Seq(seq.0 + 1));
        }
    }

    /// Notes that the posts after `after`, through `through`, were handed to the client.
    pub fn push(&mut self, after: Seq, through: Seq, now: Timestamp) {
        let (after, seq) = (after.max(self.pushed), through.min(self.latest));
        if seq > after.max(self.cleared) {
            self.mark(Mark { step: Step::Pushed, after, seq, at: now });
            self.pushed = seq;
        }
    }

    fn mark(&mut self, mark: Mark) {
        match self.unsaved[self.written..].last_mut() {
            Some(last) if last.step == mark.step && last.seq == mark.after && mark.at - last.at < COALESCE => {
                last.seq = mark.seq
            }
            _ => self.unsaved.push(mark),
        }
    }

    pub fn save(&self, mesh: &Mesh) -> Result<()> {
        let sql = "INSERT INTO marks (seat, priority, step, seq, after, at) VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO NOTHING";
        self.unsaved.iter().try_for_each(|mark| {
            mesh.db.run(sql, &[&self.seat.id, &self.priority, &mark.step, &mark.seq, &mark.after, &mark.at]).map(drop)
        })
    }

    /// The marks so far are in the open transaction. More may be made before it is known to stand.
    pub fn written(&mut self) {
        self.written = self.unsaved.len();
    }

    pub fn saved(&mut self) {
        self.unsaved.drain(..std::mem::take(&mut self.written));
    }

    /// Drops the marks that tell only of posts which have been pruned.
    pub fn prune(&self, mesh: &Mesh) -> Result<()> {
        let oldest =
            Stretch::whole(self.seat.room, self.priority).oldest(mesh, 1)?.first().copied().unwrap_or(Seq::END);
        let sql = "DELETE FROM marks WHERE seat = ?1 AND priority = ?2 AND step = ?3 AND seq < ?4
                   AND seq < (SELECT max(seq) FROM marks WHERE seat = ?1 AND priority = ?2 AND step = ?3)";
        let steps = [Step::Pushed, Step::Cleared, Step::Read, Step::Expired];
        steps.iter().try_for_each(|step| mesh.db.run(sql, &[&self.seat.id, &self.priority, step, &oldest]).map(drop))
    }

    /// When a post took a step, if its mark is not yet in the store.
    pub fn unsaved_time(&self, step: Step, seq: Seq) -> Option<Timestamp> {
        self.unsaved.iter().find(|mark| mark.step == step && mark.after < seq && seq <= mark.seq).map(|mark| mark.at)
    }
}

/// When a post took a step for one seat, by the store.
pub fn saved_time(mesh: &Mesh, seat: SeatId, priority: Priority, step: Step, seq: Seq) -> Result<Option<Timestamp>> {
    let sql = "SELECT after, at FROM marks WHERE seat = ?1 AND priority = ?2 AND step = ?3 AND seq >= ?4 ORDER BY seq LIMIT 1";
    let mark: Option<(Seq, Timestamp)> = mesh.db.one(sql, &[&seat, &priority, &step, &seq])?;
    Ok(mark.filter(|(after, _)| *after < seq).map(|(_, at)| at))
}
