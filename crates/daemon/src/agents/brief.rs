//! What an agent needs to go on after its context was emptied, shortened or put away.

use agentmoot_hub::{MemberId, Post, log, members, posts};
use agentmoot_protocol::render::count;
use agentmoot_protocol::{Kind, Level, Place, Result, Seq, Span, limits};

use crate::state::State;

/// How far back open questions are looked for, in entries and in time.
const ENTRIES: usize = 2000;
const AGE: Span = Span::days(1);
/// Open questions that are listed, of each kind.
const LISTED: usize = 5;

impl State {
    /// It holds names and ids only, never anybody's words.
    pub fn brief(&self, member: MemberId) -> Result<String> {
        let me = self.peer(&members::get(&self.mesh, member)?)?;
        let mut brief = format!("moot: you are {}.", me.address);
        let (mut owed, mut awaited) = (Vec::new(), Vec::new());
        let mut bytes = 0;
        for entry in log::before(&self.mesh, Seq::END).take(ENTRIES) {
            let entry = entry?;
            let Some(post) = entry.post() else { continue };
            bytes += post.message.text.len();
            if self.now - entry.at > AGE || bytes > limits::PAGE {
                break;
            }
            let may_answer = || self.level(member, entry.seq, post) >= Some(Level::Converse);
            if post.sender == member && awaited.len() < LISTED && self.is_open(post)? {
                awaited.push(format!("{} to {}", post.message.id, post.message.to));
            } else if post.rooms.contains(&member.room())
                && owed.len() < LISTED
                && may_answer()
                && self.is_open(post)?
            {
                owed.push(format!("{} from {}", post.message.id, post.message.from.name()));
            }
        }
        let channels = me.channels.iter().map(|channel| channel.address.to_string()).collect();
        for (what, list) in [
            ("You are in", channels),
            ("You have not answered (call message.get to reread)", owed),
            ("No answer yet to", awaited),
        ] {
            if !list.is_empty() {
                brief += &format!(" {what}: {}.", list.join(", "));
            }
        }
        if me.unread > 0 {
            brief += &format!(" inbox has {}.", count(me.unread, "unread message"));
        }
        Ok(self.old_mail(member)?.into_iter().fold(brief, |brief, old| brief + " " + &old))
    }

    /// Whether a post is direct mail that wants an answer and has had none.
    fn is_open(&self, post: &Post) -> Result<bool> {
        let message = &post.message;
        let is_direct = message.to.0.iter().any(|target| matches!(target.place, Place::Member(_)));
        let asks = is_direct
            && !message.no_reply
            && message.reply_to.is_none()
            && message.from_kind != Kind::Notice
            && !message.is_stale(self.now);
        Ok(asks && posts::replies(&self.mesh, message.id)?.next().is_none())
    }
}
