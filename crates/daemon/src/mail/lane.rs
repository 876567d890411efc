//! How far one seat has come through the posts of one priority.
//!
//! A post is stored once. Each reader only keeps two marks, "read through here" and "pushed through
//! here", and the few exceptions beyond them. Every move of a mark is stored with its time, which is
//! where `trace` gets its steps.

use std::collections::BTreeSet;
use std::ops::Range;

use agentmoot_hub::posts::Stretch;
use agentmoot_hub::{MemberId, Mesh, Seat, SeatId};
use agentmoot_protocol::{Level, Priority, Result, Seq, Span, Timestamp};
use rangemap::RangeSet;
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
    /// They were read ahead of the rest.
    Read = 2,
    /// They ran out of time, or were retracted.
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
    /// Stretches after `cleared` with nothing unread. Neighbours merge, so one old unread post costs
    /// one stretch, however much is read after it.
    exceptions: RangeSet<Seq>,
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
        let beyond = |step: Step| {
            let sql = "SELECT after, seq FROM marks WHERE seat = ?1 AND priority = ?2 AND step = ?3 AND seq > ?4";
            mesh.db.all::<(Seq, Seq)>(sql, &[&seat.id, &priority, &step, &cleared])
        };
        let exceptions = [beyond(Step::Read)?, beyond(Step::Dropped)?].concat().into_iter();
        let exceptions = exceptions.map(|(after, seq)| between(after, seq)).collect();
        let mentions = beyond(Step::Mentioned)?.into_iter().map(|(_, seq)| seq).collect();
        let stay = Stretch { after: seat.id.0, through: seat.until, ..Stretch::whole(seat.room, priority) };
        let latest = stay.newest(mesh, 1)?.first().copied().unwrap_or(seat.id.0);
        let (terms, unsaved) = (Terms::default(), Vec::new());
        Ok(Self { seat, priority, terms, latest, cleared, pushed, rung, exceptions, mentions, unsaved, written: 0 })
    }

    /// The posts by others after one entry, through another.
    fn mail(&self, after: Seq, through: Seq) -> Stretch {
        Stretch { room: self.seat.room, priority: self.priority, after, through, except: Some(self.seat.member) }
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
        let mut seqs = Vec::new();
        for seq in self.mentions.range(Seq(after.0 + 1)..).copied().filter(|seq| self.is_unread(*seq) && take(*seq)) {
            if seqs.len() == limit {
                break;
            }
            // It may have been pruned.
            seqs.extend(self.mail(Seq(seq.0 - 1), seq).oldest(mesh, 1)?);
        }
        seqs.extend(self.unread(mesh, after.max(self.terms.wakes_after()), limit - seqs.len(), take)?);
        Ok(seqs)
    }

    /// The latest unread posts of one sender after `after`, among the last few thousand entries.
    pub fn unread_from(&self, mesh: &Mesh, sender: MemberId, after: Seq) -> Result<Vec<Seq>> {
        let after = after.max(self.cleared).max(Seq(self.latest.0 - 4096));
        if after >= self.latest {
            return Ok(Vec::new());
        }
        let recent = self.mail(after, self.latest).newest_by(mesh, sender, 8)?;
        Ok(recent.into_iter().filter(|seq| self.is_unread(*seq)).collect())
    }

    /// The member's own post is not mail. Moving past it spares later reads from stepping over it.
    pub fn pass_own(&mut self, seq: Seq, now: Timestamp) {
        let was_clear = self.cleared >= std::mem::replace(&mut self.latest, seq);
        if was_clear {
            self.clear_through(seq, now);
        }
    }

    /// The oldest unread posts after `after` that `take` accepts.
    pub fn unread(&self, mesh: &Mesh, after: Seq, limit: usize, take: impl Fn(Seq) -> bool) -> Result<Vec<Seq>> {
        let ahead = between(after.max(self.cleared).min(self.latest), self.latest);
        let (mut found, mut size) = (Vec::new(), limit.min(PAGE));
        for gap in self.exceptions.gaps(&ahead) {
            let mut rest = self.mail(Seq(gap.start.0 - 1), Seq(gap.end.0 - 1));
            while rest.after < rest.through {
                if found.len() == limit {
                    return Ok(found);
                }
                let page = rest.oldest(mesh, size)?;
                rest.after = page.get(size - 1).copied().unwrap_or(rest.through);
                found.extend(page.into_iter().filter(|seq| take(*seq)).take(limit - found.len()));
                size = PAGE;
            }
        }
        Ok(found)
    }

    /// Ends the unread state of those of `seqs` that are in this lane. Returns whether any was.
    pub fn settle(&mut self, mesh: &Mesh, seqs: &[Seq], step: Step, now: Timestamp) -> Result<bool> {
        let mut settled = Vec::new();
        for seq in seqs.iter().copied() {
            let last_two = if self.is_unread(seq) { self.mail(self.cleared, seq).newest(mesh, 2)? } else { Vec::new() };
            if last_two.first() == Some(&seq) {
                // Reaching back to the post before lets it merge with that one's stretch.
                let after = last_two.get(1).copied().unwrap_or(self.cleared);
                self.exceptions.insert(between(after, seq));
                settled.push(Mark { step, after, seq, at: now });
            }
        }
        if settled.is_empty() {
            return Ok(false);
        }
        let oldest_unread = self.unread(mesh, self.cleared, 1, |_| true)?;
        let through = oldest_unread.first().map_or(self.latest, |unread| Seq(unread.0 - 1));
        // A read that the cleared mark covers needs no mark of its own.
        settled.into_iter().filter(|mark| mark.seq > through || step != Step::Read).for_each(|mark| self.mark(mark));
        self.clear_through(through, now);
        Ok(true)
    }

    fn clear_through(&mut self, seq: Seq, now: Timestamp) {
        if seq > self.cleared {
            self.mark(Mark { step: Step::Cleared, after: self.cleared, seq, at: now });
            self.cleared = seq;
            self.exceptions.remove(between(Seq::START, seq));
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
        let oldest =
            Stretch::whole(self.seat.room, self.priority).oldest(mesh, 1)?.first().copied().unwrap_or(Seq::END);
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

/// The entries after one, through another.
fn between(after: Seq, through: Seq) -> Range<Seq> {
    Seq(after.0 + 1)..Seq(through.0 + 1)
}

/// When a post took a step for one seat, by the store.
pub fn saved_time(mesh: &Mesh, seat: SeatId, priority: Priority, step: Step, seq: Seq) -> Result<Option<Timestamp>> {
    let sql = "SELECT after, at FROM marks WHERE seat = ?1 AND priority = ?2 AND step = ?3 AND seq >= ?4
               ORDER BY seq LIMIT 1";
    let mark: Option<(Seq, Timestamp)> = mesh.db.one(sql, &[&seat, &priority, &step, &seq])?;
    Ok(mark.filter(|(after, _)| *after < seq).map(|(_, at)| at))
}
