//! The part of the log that a call asks for, and the ways through it.

use std::collections::BTreeSet;

use agentmoot_hub::{Entry, Event, Mesh, Post, RoomId, log, posts};
use agentmoot_protocol::ops::history::Extent;
use agentmoot_protocol::render::Reader;
use agentmoot_protocol::{Error, Id, Message, Result, Seq, Span, Target, Timestamp};

use super::sight::Sight;
use crate::calls::Call;
use crate::state::State;

/// Posts that are looked up at a time.
pub const STEP: usize = 256;
/// Entries that are quicker to read one by one than to choose among.
const FEW: i64 = 4096;

/// One room, or all that the caller may see.
pub struct Scope {
    pub sight: Sight,
    room: Option<RoomId>,
    /// With it, only the direct mail between the caller and this member.
    pub partner: Option<Target>,
    pub reader: Reader,
    now: Timestamp,
    /// The newest entry when the call came.
    head: Seq,
}

/// An entry that was looked at, with its post if it is one.
pub type Visit = Result<(Seq, Option<Post>)>;

impl Scope {
    pub fn of(state: &State, call: &Call, channel: Option<&Target>) -> Result<Self> {
        let room = channel.map(|channel| state.readable(call, channel)).transpose()?;
        Ok(Self {
            sight: state.sight(&call.caller),
            room,
            partner: None,
            reader: call.caller.reader,
            now: state.now,
            head: state.head,
        })
    }

    /// The entries of the last `since`, before a message.
    pub fn extent(&self, mesh: &Mesh, since: Option<Span>, before: Option<Id>) -> Result<Extent> {
        let preceding = |id| {
            let found =
                posts::find(mesh, id)?.filter(|(seq, post)| self.holds(*seq, post) || self.sight.sees(*seq, post));
            found.map(|(seq, _)| Seq(seq.0 - 1)).ok_or_else(|| posts::unknown(id))
        };
        let through = before.map_or(Ok(self.head), preceding)?;
        let after = since.map_or(Ok(Seq::START), |since| last_before(mesh, self.now - since, through))?;
        Ok(Extent { after, through })
    }

    fn holds(&self, seq: Seq, post: &Post) -> bool {
        let me = self.sight.member;
        match (self.room, &self.partner) {
            (Some(room), _) => post.rooms.contains(&room),
            (None, Some(partner)) if post.sender == me => post.message.is_to(partner),
            (None, Some(partner)) => post.rooms.contains(&me.room()) && post.message.is_from(partner),
            (None, None) => self.sight.sees(seq, post),
        }
    }

    /// The message of a post, if it is in scope and has not been retracted.
    pub fn message(&self, seq: Seq, post: Option<Post>) -> Option<Message> {
        let post = post.filter(|post| post.message.retracted_at.is_none() && self.holds(seq, post))?;
        Some(self.sight.show(seq, post))
    }

    /// The messages among some entries.
    pub fn messages(&self, visits: impl Iterator<Item = Visit>) -> impl Iterator<Item = Result<Message>> {
        visits.filter_map(|visit| visit.map(|(seq, post)| self.message(seq, post)).transpose())
    }

    /// The entries of an extent that may be in scope, newest first.
    pub fn backwards(&self, mesh: &Mesh, extent: Extent) -> impl Iterator<Item = Visit> {
        let end = Seq(extent.through.0.min(self.head.0) + 1);
        let rooms = self.partner.as_ref().map(|_| vec![self.sight.member.room()]).or_else(|| self.sight.rooms());
        let visits: Box<dyn Iterator<Item = Visit>> = match (self.room, rooms) {
            (Some(room), _) => Box::new(listed(mesh, end, move |before| posts::newest(mesh, &[room], before, STEP))),
            (None, Some(rooms)) if end.0.saturating_sub(extent.after.0) > FEW => {
                let sent = posts::sent_by(mesh, self.sight.member, extent.after, extent.through);
                Box::new(listed(mesh, end, move |before| {
                    newest_of(mesh, &rooms, sent.as_ref().map_err(Error::clone)?, before)
                }))
            }
            (None, _) => Box::new(log::before(mesh, end).map(visit)),
        };
        visits.take_while(move |visit| !matches!(visit, Ok((seq, _)) if *seq <= extent.after))
    }

    /// The same, oldest first.
    pub fn forwards(&self, mesh: &Mesh, extent: Extent) -> impl Iterator<Item = Visit> {
        let visits: Box<dyn Iterator<Item = Visit>> = match self.room {
            Some(room) => Box::new(listed(mesh, extent.after, move |after| posts::oldest(mesh, &[room], after, STEP))),
            None => Box::new(log::after(mesh, extent.after).map(visit)),
        };
        visits.take_while(move |visit| !matches!(visit, Ok((seq, _)) if *seq > extent.through))
    }

    /// Tells of each message in turn whether it still fits in the reader's page. The first always does.
    pub fn budget(&self) -> impl FnMut(&Message) -> bool {
        let mut used = 0;
        move |message| {
            let is_first = used == 0;
            used += self.reader.cost(message, self.now);
            is_first || used <= self.reader.page()
        }
    }

    /// The first `limit` messages, or as many as fit in a page, and whether there are more.
    pub fn page(&self, messages: impl Iterator<Item = Result<Message>>, limit: usize) -> Result<(Vec<Message>, bool)> {
        let (mut page, mut fits) = (Vec::new(), self.budget());
        for message in messages {
            let message = message?;
            if page.len() == limit || !fits(&message) {
                return Ok((page, true));
            }
            page.push(message);
        }
        Ok((page, false))
    }
}

/// The posts that `list` names, a batch at a time. It is given the last of the batch before.
pub fn listed(mesh: &Mesh, start: Seq, list: impl Fn(Seq) -> Result<Vec<Seq>>) -> impl Iterator<Item = Visit> {
    let (mut last, mut batch) = (start, Vec::new().into_iter());
    std::iter::from_fn(move || {
        if batch.len() == 0 {
            match list(last) {
                Ok(seqs) => batch = seqs.into_iter(),
                Err(error) => return Some(Err(error)),
            }
        }
        last = batch.next()?;
        Some(posts::at(mesh, last).map(|post| (last, post)))
    })
}

/// The newest posts before an entry that went to one of `rooms` or are among `others`, which are in order.
fn newest_of(mesh: &Mesh, rooms: &[RoomId], others: &[Seq], before: Seq) -> Result<Vec<Seq>> {
    let mut seqs = BTreeSet::from_iter(posts::newest(mesh, rooms, before, STEP)?);
    seqs.extend(others[..others.partition_point(|seq| *seq < before)].iter().rev().take(STEP));
    Ok(seqs.into_iter().rev().take(STEP).collect())
}

fn visit(entry: Result<Entry>) -> Visit {
    entry.map(|entry| match entry.event {
        Event::Posted(post) => (entry.seq, Some(post)),
        _ => (entry.seq, None),
    })
}

/// The last entry that was made before `time`, up to `through`. It goes by the log's own times,
/// which are in order; a sender's clock need not be.
fn last_before(mesh: &Mesh, time: Timestamp, through: Seq) -> Result<Seq> {
    let (mut low, mut high) = (Seq::START.0, through.0);
    while low < high {
        let middle = low.midpoint(high);
        match log::after(mesh, Seq(middle)).next().transpose()? {
            Some(entry) if entry.at < time => low = middle + 1,
            _ => high = middle,
        }
    }
    Ok(Seq(low))
}
