//! How far one seat has come through the posts of one priority.
//!
//! A post is stored once. Each reader only keeps two marks, "read through here" and "pushed through
//! here", and the few exceptions beyond them. Every move of a mark is stored with its time, which is
//! where `trace` gets its steps.

use std::collections::BTreeSet;

use agentmoot_hub::posts::Stretch;
use agentmoot_hub::{MemberId, Mesh, Seat, SeatId};
use agentmoot_protocol::{Level, Priority, Result, Seq, Span, Timestamp};
use strum::{FromRepr, VariantArray};

/// Marks this close in time are stored as one.
const COALESCE: Span = Span::millis(10);
/// Posts that are looked up at a time.
const PAGE: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr, VariantArray)]
pub enum Step {
    /// Their words were handed to the client.
    Pushed = 0,
    /// Nothing up to here is unread any more.
    Cleared = 1,
    /// One post was read ahead of the rest.
    Read = 2,
    /// One post ran out of time, or was retracted.
    Dropped = 3,
    /// A doorbell rang for them.
    Rung = 4,
    /// One post mentions the reader.
    Mentioned = 5,
}

agentmoot_hub::sql_enum!(Step);

#[derive(Clone, Copy, Debug)]
struct Mark {
    step: Step,
    after: Seq,
    seq: Seq,
    at: Timestamp,
}

impl Mark {
    fn single(step: Step, seq: Seq, at: Timestamp) -> Self {
        Self { step, after: Seq(seq.0 - 1), seq, at }
    }
}

/// How a member takes the mail of one room.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms {
    pub level: Level,
    /// Only a mention wakes.
    pub mentions: bool,
    /// Until this entry the room was muted, or only a mention woke.
    pub since: Seq,
}

impl Terms {
    /// The entry after which a post may wake without a mention.
    pub fn wakes_after(self) -> Seq {
        if self.mentions || self.level == Level::Mute { Seq::END } else { self.since }
    }
}

pub struct Lane {
    pub seat: Seat,
    pub priority: Priority,
    pub terms: Terms,
    /// The newest post. No query goes past it, so none sees a post that is not yet committed.
    latest: Seq,
    cleared: Seq,
    pub pushed: Seq,
    rung: Seq,
    /// Posts after `cleared` that are no longer unread.
    exceptions: BTreeSet<Seq>,
    /// Posts after `cleared` that mention the reader.
    mentions: BTreeSet<Seq>,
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
        let (cleared, pushed, rung) = (mark(Step::Cleared)?, mark(Step::Pushed)?, mark(Step::Rung)?);
        let singles = |step: Step| {
            let sql = "SELECT seq FROM marks WHERE seat = ?1 AND priority = ?2 AND step = ?3 AND seq > ?4";
            mesh.db.all::<Seq>(sql, &[&seat.id, &priority, &step, &cleared]).map(BTreeSet::from_iter)
        };
        let (exceptions, mentions) = (&singles(Step::Read)? | &singles(Step::Dropped)?, singles(Step::Mentioned)?);
        let stay = Stretch { after: seat.id.0, through: seat.until, ..Stretch::whole(seat.room, priority) };
        let latest = stay.newest(mesh, 1)?.first().copied().unwrap_or(seat.id.0);
        let (terms, unsaved) = (Terms::default(), Vec::new());
        Ok(Self { seat, priority, terms, latest, cleared, pushed, rung, exceptions, mentions, unsaved, written: 0 })
    }

    /// Every post of its room and priority.
    fn posts(&self) -> Stretch {
        Stretch::whole(self.seat.room, self.priority)
    }

    /// Whether a post that is in this lane's room and priority is still to be read.
    pub fn is_unread(&self, seq: Seq) -> bool {
        seq > self.cleared && seq <= self.latest && !self.exceptions.contains(&seq)
    }

    /// Takes in a post by another. Returns whether the lane's terms let it wake.
    pub fn arrive(&mut self, mesh: &Mesh, seq: Seq) -> Result<bool> {
        self.latest = seq;
        if self.terms.mentions && saved_time(mesh, self.seat.id, self.priority, Step::Mentioned, seq)?.is_some() {
            self.mentions.insert(seq);
        }
        Ok(self.may_wake(seq))
    }

    pub fn may_wake(&self, seq: Seq) -> bool {
        seq > self.terms.wakes_after() || self.mentions.contains(&seq)
    }

    /// Stores, together with a post, that it mentions the reader.
    pub fn store_mention(&self, mesh: &Mesh, seq: Seq, at: Timestamp) -> Result<()> {
        self.store(mesh, &Mark::single(Step::Mentioned, seq, at))
    }

    /// The oldest unread posts after `after` that may wake and that `take` accepts.
    pub fn waking(&self, mesh: &Mesh, after: Seq, limit: usize, take: impl Fn(Seq) -> bool) -> Result<Vec<Seq>> {
        let mentions = self.mentions.range(Seq(after.0 + 1)..).copied().filter(|seq| take(*seq));
        let mut seqs = self.unread_among(mesh, mentions).take(limit).collect::<Result<Vec<_>>>()?;
        seqs.extend(self.unread(mesh, after.max(self.terms.wakes_after()), limit - seqs.len(), take)?);
        Ok(seqs)
    }

    /// Those of `seqs` that are unread posts of this lane, and have not been pruned.
    fn unread_among(&self, mesh: &Mesh, seqs: impl Iterator<Item = Seq>) -> impl Iterator<Item = Result<Seq>> {
        seqs.filter(|seq| self.is_unread(*seq)).filter_map(|seq| {
            let only = Stretch { after: Seq(seq.0 - 1), through: seq, ..self.posts() };
            only.oldest(mesh, 1).map(|mut found| found.pop()).transpose()
        })
    }

    /// The latest unread posts of one sender after `after`, among the last few thousand entries.
    pub fn unread_from(&self, mesh: &Mesh, sender: MemberId, after: Seq) -> Result<Vec<Seq>> {
        let after = after.max(self.cleared).max(Seq(self.latest.0 - 4096));
        if after >= self.latest {
            return Ok(Vec::new());
        }
        let recent = Stretch { after, through: self.latest, ..self.posts() };
        Ok(recent.newest_by(mesh, sender, 8)?.into_iter().filter(|seq| self.is_unread(*seq)).collect())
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
        let mut rest = Stretch {
            after: after.max(self.cleared),
            through: self.latest,
            except: Some(self.seat.member),
            ..self.posts()
        };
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
        let settled = self.unread_among(mesh, seqs.iter().copied()).collect::<Result<Vec<_>>>()?;
        if settled.is_empty() {
            return Ok(false);
        }
        self.exceptions.extend(&settled);
        let through =
            self.unread(mesh, self.cleared, 1, |_| true)?.first().map_or(self.latest, |unread| Seq(unread.0 - 1));
        // A read that the cleared mark covers needs no mark of its own.
        let apart = settled.into_iter().filter(|seq| *seq > through || step != Step::Read);
        self.unsaved.extend(apart.map(|seq| Mark::single(step, seq, now)));
        self.clear_through(through, now);
        Ok(true)
    }

    fn clear_through(&mut self, seq: Seq, now: Timestamp) {
        if seq > self.cleared {
            self.mark(Mark { step: Step::Cleared, after: self.cleared, seq, at: now });
            self.cleared = seq;
            self.exceptions = self.exceptions.split_off(&Seq(seq.0 + 1));
            self.mentions = self.mentions.split_off(&Seq(seq.0 + 1));
        }
    }

    /// Notes that the posts that may wake, after `after` and through `through`, were pushed or rung for.
    pub fn hand_over(&mut self, step: Step, after: Seq, through: Seq, now: Timestamp) {
        let mark = if step == Step::Rung { &mut self.rung } else { &mut self.pushed };
        let (after, seq) = (after.max(*mark), through.min(self.latest));
        if seq <= after.max(self.cleared) {
            return;
        }
        *mark = seq;
        let mentions = self.mentions.range(Seq(after.0 + 1)..=seq);
        self.unsaved.extend(mentions.map(|seq| Mark::single(step, *seq, now)));
        let after = after.max(self.terms.wakes_after());
        if after < seq {
            self.mark(Mark { step, after, seq, at: now });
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
        self.unsaved.iter().try_for_each(|mark| self.store(mesh, mark))
    }

    fn store(&self, mesh: &Mesh, mark: &Mark) -> Result<()> {
        let sql = "INSERT INTO marks (seat, priority, step, seq, after, at) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                   ON CONFLICT DO NOTHING";
        mesh.db.run(sql, &[&self.seat.id, &self.priority, &mark.step, &mark.seq, &mark.after, &mark.at]).map(drop)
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
        let oldest = self.posts().oldest(mesh, 1)?.first().copied().unwrap_or(Seq::END);
        let sql = "DELETE FROM marks WHERE seat = ?1 AND priority = ?2 AND step = ?3 AND seq < ?4
                   AND seq < (SELECT max(seq) FROM marks WHERE seat = ?1 AND priority = ?2 AND step = ?3)";
        Step::VARIANTS
            .iter()
            .try_for_each(|step| mesh.db.run(sql, &[&self.seat.id, &self.priority, step, &oldest]).map(drop))
    }

    /// When a post took a step, if its mark is not yet in the store.
    pub fn unsaved_time(&self, step: Step, seq: Seq) -> Option<Timestamp> {
        self.unsaved.iter().find(|mark| mark.step == step && mark.after < seq && seq <= mark.seq).map(|mark| mark.at)
    }
}

/// When a post took a step for one seat, by the store.
pub fn saved_time(mesh: &Mesh, seat: SeatId, priority: Priority, step: Step, seq: Seq) -> Result<Option<Timestamp>> {
    let sql = "SELECT after, at FROM marks WHERE seat = ?1 AND priority = ?2 AND step = ?3 AND seq >= ?4
               ORDER BY seq LIMIT 1";
    let mark: Option<(Seq, Timestamp)> = mesh.db.one(sql, &[&seat, &priority, &step, &seq])?;
    Ok(mark.filter(|(after, _)| *after < seq).map(|(_, at)| at))
}
