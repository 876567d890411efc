//! Pushes mail, words and all, to a server in `--wake channel` mode: each message once a process.

use std::collections::VecDeque;

use agentmoot_hub::{MemberId, Post};
use agentmoot_protocol::render::count;
use agentmoot_protocol::wire::{self, Response};
use agentmoot_protocol::{Halt, Level, Message, Result, Seq, limits};

use crate::chores::Chore;
use crate::guards::Leave;
use crate::mail::{Filter, Step, at_level};
use crate::socket::FrontId;
use crate::state::State;

pub struct Feed {
    front: FrontId,
    /// Everything up to here has been sent to this process.
    cursor: Seq,
    /// Sent and not yet confirmed, with sizes.
    flying: VecDeque<(Seq, usize)>,
    flying_bytes: usize,
    /// Mail after the cursor waits in the log, so new mail must queue behind it.
    behind: bool,
}

impl Feed {
    /// Whether a post is on its way to the client, words and all.
    pub fn is_flying(&self, seq: Seq) -> bool {
        self.flying.iter().any(|(flying, _)| *flying == seq)
    }

    fn sent(&mut self, seq: Seq, bytes: usize) {
        self.cursor = seq;
        self.flying.push_back((seq, bytes));
        self.flying_bytes += bytes;
    }
}

/// A new post, encoded at most once for each level, however many it is pushed to.
pub struct Push<'a> {
    seq: Seq,
    post: &'a Post,
    frames: [Vec<u8>; 4],
}

impl<'a> Push<'a> {
    pub fn new(seq: Seq, post: &'a Post) -> Self {
        Self { seq, post, frames: Default::default() }
    }

    fn frame(&mut self, level: Level) -> &[u8] {
        let (frame, message) = (&mut self.frames[level as usize], &self.post.message);
        if frame.is_empty() {
            frame.reserve(512 + message.text.len());
            wire::write_frame(frame, &Response::Push { seq: self.seq, message: at_level(message.clone(), level) });
        }
        frame
    }
}

impl State {
    /// Pushes new mail at once if nothing stands in its way, and else leaves it to [`State::attend`].
    pub fn offer(&mut self, member: MemberId, push: &mut Push, level: Level) {
        // A call that waits gets the mail first.
        let is_plain = !push.post.message.is_stale(self.now)
            && self.parked.iter().all(|parked| parked.call.caller.member != member);
        let is_clear = is_plain && !self.standing(member).is_suspended();
        // What would overrun a budget trips it on the slower way.
        let is_clear = is_clear && self.why_not_wake(member, push.post).is_none();
        match self.agents.get_mut(&member).and_then(|agent| agent.feed.as_mut()) {
            Some(feed) if is_clear && !feed.behind && feed.flying_bytes < limits::PUSH_WINDOW => {
                feed.sent(push.seq, push.frame(level).len());
                let front = feed.front;
                self.outlet(front).inspect(|outlet| outlet.send_frame(push.frame(level)));
                self.note_shown(member, push.post);
                self.woke(member, push.post);
            }
            feed => {
                feed.into_iter().for_each(|feed| feed.behind = true);
                self.touched.insert(member);
            }
        }
    }

    /// `pushed` is how far this process had come before it lost its connection.
    pub(super) fn start_feed(&mut self, member: MemberId, front: FrontId, pushed: Option<Seq>) -> Result<()> {
        let Some(agent) = self.agents.get_mut(&member) else { return Ok(()) };
        // A server that was ready before its welcome says so twice.
        if agent.feed.as_ref().is_some_and(|feed| feed.front == front) {
            return Ok(());
        }
        let waking = Filter::waking(agent.record.inherited);
        let cursor = pushed.unwrap_or_default().min(self.head).max(waking.after);
        agent.feed = Some(Feed { front, cursor, flying: VecDeque::new(), flying_bytes: 0, behind: true });
        if pushed.is_some() {
            self.pushed(front, cursor);
            return Ok(());
        }
        let unpushed = agent.mailbox.unread(&self.mesh, Filter { unpushed: true, ..waking }, limits::COUNTED)?;
        let mut unconfirmed = agent.mailbox.unread(&self.mesh, waking, limits::COUNTED)?;
        unconfirmed.retain(|mail| unpushed.binary_search(mail).is_err());
        if !unconfirmed.is_empty() && self.halt_of(member) != Some(Halt::Paused) {
            let note = format!(
                "moot: {} went to your last process, with no proof of being read. inbox has them.",
                count(unconfirmed.len(), "message")
            );
            self.respond(front, &Response::Note(note));
        }
        Ok(())
    }

    /// Pushes what waits in the log, as far as the window allows.
    pub(super) fn catch_up(&mut self, member: MemberId) -> Result<()> {
        let Some(feed) =
            self.agent(member)?.feed.as_ref().filter(|feed| feed.behind && feed.flying_bytes < limits::PUSH_WINDOW / 2)
        else {
            return Ok(());
        };
        // Lent mail may come back unread, and must then be pushed in its turn.
        if self.agent(member)?.mailbox.has_lent_after(feed.cursor) {
            return Ok(());
        }
        let (front, filter) = (feed.front, Filter { unpushed: true, ..Filter::waking(feed.cursor) });
        match self.leave_to_wake(member, filter)? {
            Leave::Halted => return Ok(()),
            Leave::For(post) => self.woke(member, &post),
            Leave::NoMail => {}
        }
        let cost = |message: &Message| message.text.len() + 256;
        let gathered = self.gather(member, filter, usize::MAX, limits::PUSH_WINDOW / 2, cost)?;
        if let Some(feed) = self.agents.get_mut(&member).and_then(|agent| agent.feed.as_mut()) {
            feed.behind = gathered.more;
            gathered.mail.iter().for_each(|(seq, message)| feed.sent(*seq, cost(message)));
        }
        gathered.mail.into_iter().for_each(|(seq, message)| self.respond(front, &Response::Push { seq, message }));
        Ok(())
    }

    pub fn pushed(&mut self, front: FrontId, through: Seq) {
        let now = self.now;
        let Some((member, agent)) = self.agent_of(front) else { return };
        let Some(feed) = agent.feed.as_mut().filter(|feed| feed.front == front) else { return };
        while let Some((_, bytes)) = feed.flying.pop_front_if(|(seq, _)| *seq <= through) {
            feed.flying_bytes -= bytes;
        }
        agent.mailbox.hand_over(Step::Pushed, agent.record.inherited, through.min(feed.cursor), now);
        if feed.behind {
            self.touched.insert(member);
        }
        self.chores.plan(Chore::SaveMarks, now + limits::MARKS_DELAY);
    }
}
