//! Mail coming in and being read: `inbox` and `message get`.

use agentmoot_hub::{MemberId, Post, posts};
use agentmoot_protocol::catalogue::Operation;
use agentmoot_protocol::ops::mail::{Fetched, Inbox, Mail, MessageGet};
use agentmoot_protocol::render::count;
use agentmoot_protocol::{Id, Kind, Level, Message, Result, Seq, Span, limits};

use super::{Filter, Step};
use crate::calls::{Call, Caller};
use crate::chores::Chore;
use crate::guards::Leave;
use crate::state::{State, vital};
use crate::wake::Push;

/// Messages that are looked up at a time.
const STEP: usize = 256;

pub fn inbox(state: &mut State, call: &mut Call, op: &Inbox) -> Result<Option<Mail>> {
    let (reader, now) = (call.caller.reader, state.now);
    let limit = op.limit.map_or(usize::MAX, usize::from);
    let member = call.caller.member;
    // Mail that ends a wait wakes its reader as surely as a doorbell does.
    let leave = (op.wait() > Span::ZERO).then(|| state.leave_to_wake(member, Filter::ALL)).transpose()?;
    if matches!(leave, Some(Leave::Halted)) {
        return Ok((now >= call.until).then(|| Mail {
            messages: Vec::new(),
            more: false,
            held_back: state.halt_of(member),
        }));
    }
    let taken = state.gather(member, Filter::ALL, limit, reader.page(), |message| reader.cost(message, now))?;
    if taken.mail.is_empty() && now < call.until {
        return Ok(None);
    }
    if let Some(Leave::For(post)) = leave.filter(|_| !taken.mail.is_empty()) {
        state.woke(member, &post);
    }
    let (seqs, messages) = taken.mail.into_iter().unzip();
    call.lent = if op.peek { Vec::new() } else { seqs };
    Ok(Some(Mail { messages, more: taken.more, held_back: None }))
}

pub fn get(state: &mut State, call: &mut Call, op: &MessageGet) -> Result<Fetched> {
    let (seq, post) = state.visible(&call.caller, op.id)?;
    call.lent.extend(state.level(call.caller.member, seq, &post).map(|_| seq));
    state.note_shown(call.caller.member, &post);
    Ok(Fetched { message: state.sight(&call.caller).show(seq, post), offset: op.offset })
}

pub fn at_level(message: Message, level: Level) -> Message {
    Message { level: (level < Level::Act).then_some(level), ..message }
}

/// The oldest unread mail, as much as fits.
#[derive(Default)]
pub struct Gathered {
    pub mail: Vec<(Seq, Message)>,
    pub more: bool,
}

impl State {
    /// Files a new post in the mailboxes that it reaches.
    pub fn arrive(&mut self, seq: Seq, post: Post) {
        let mut members: Vec<_> =
            post.rooms.iter().flat_map(|room| self.roster.seats(*room)).map(|seat| seat.member).collect();
        members.sort_unstable();
        members.dedup();
        let mut push = Push::new(seq, &post);
        for member in members {
            let Some(agent) = self.agents.get_mut(&member) else { continue };
            let may_wake = vital(agent.mailbox.arrive(&self.mesh, seq, &post, self.now));
            if post.message.from_kind == Kind::Person {
                self.attended(member);
            }
            match self.level(member, seq, &post) {
                _ if self.is_muted(member, seq, &post) => self.settle(member, &[seq], Step::Dropped),
                Some(level) if may_wake => self.offer(member, &mut push, level),
                _ => {}
            }
        }
        self.agents.entry(post.sender).and_modify(|sender| {
            sender.mailbox.counters.sent += 1;
            sender.has_written |= post.rooms != [self.person.room()];
            sender.heard.iter_mut().for_each(|heard| heard.is_acted_on = true);
        });
        self.chores.plan(Chore::SaveMarks, self.now + limits::MARKS_DELAY);
        if let Some(end) = post.message.expires_at {
            self.chores.plan(Chore::Expire, end);
        }
        vital(self.read_by_reply(&post));
    }

    /// Notes that a member is shown a post: what that costs, what it now acts on, and whether those are an
    /// outsider's words or were written after reading one's.
    pub fn note_shown(&mut self, member: MemberId, post: &Post) {
        self.note_chain(member, post);
        self.charge_reading(member, post);
        if let Some(agent) = self.agents.get(&member).filter(|_| member != self.person) {
            agent.has_read.note(&self.teams.levels, &post.message);
        }
    }

    /// A reply proves that its question was read.
    pub fn read_by_reply(&mut self, post: &Post) -> Result<()> {
        if let Some(id) = post.message.reply_to
            && let Some((question, _)) = posts::find(&self.mesh, id)?
        {
            self.settle(post.sender, &[question], Step::Read);
        }
        Ok(())
    }

    /// Up to `limit` messages whose `cost` adds up to `room`. The first always fits.
    pub fn gather(
        &mut self,
        member: MemberId,
        mut filter: Filter,
        limit: usize,
        room: usize,
        cost: impl Fn(&Message) -> usize,
    ) -> Result<Gathered> {
        let (mut taken, mut used) = (Gathered::default(), 0);
        loop {
            let unread = self.agent(member)?.mailbox.unread(&self.mesh, filter, STEP.min(limit.saturating_add(1)))?;
            let Some(last) = unread.last() else { return Ok(taken) };
            filter.after = *last;
            for seq in unread {
                let Some(post) = posts::at(&self.mesh, seq)? else { continue };
                if post.message.is_stale(self.now) || self.is_muted(member, seq, &post) {
                    self.settle(member, &[seq], Step::Dropped);
                    continue;
                }
                let Some(level) = self.level(member, seq, &post).filter(|level| *level >= filter.least) else {
                    continue;
                };
                let post = Post { message: at_level(post.message, level), ..post };
                used += cost(&post.message);
                if taken.mail.len() == limit || (used > room && !taken.mail.is_empty()) {
                    return Ok(Gathered { more: true, ..taken });
                }
                self.note_shown(member, &post);
                taken.mail.push((seq, post.message));
            }
        }
    }

    pub fn may_see(&self, caller: &Caller, seq: Seq, post: &Post) -> bool {
        self.sight(caller).sees(seq, post)
    }

    /// The post with this id. One that the caller may not see looks like one that does not exist.
    pub fn visible(&self, caller: &Caller, id: Id) -> Result<(Seq, Post)> {
        posts::find(&self.mesh, id)?
            .filter(|(seq, post)| self.may_see(caller, *seq, post))
            .ok_or_else(|| posts::unknown(id))
    }

    /// A sentence on the mail that an earlier conversation left unread, if there is any.
    pub fn old_mail(&self, member: MemberId) -> Result<Option<String>> {
        let agent = self.agent(member)?;
        let mut old = agent.mailbox.unread(
            &self.mesh,
            Filter::ALL,
            if agent.record.inherited == Seq::START { 0 } else { limits::COUNTED },
        )?;
        old.retain(|seq| *seq <= agent.record.inherited);
        let Some(oldest) = old.first().map(|seq| posts::at(&self.mesh, *seq)).transpose()?.flatten() else {
            return Ok(None);
        };
        let age = (self.now - oldest.message.at).rough();
        Ok(Some(format!(
            "An earlier conversation with your name left {} (oldest {age} ago), in inbox.",
            count(old.len(), "unread message")
        )))
    }
}
