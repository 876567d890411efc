//! Nobody waits for ever: those who asked an agent something, or asked to hear when it is idle, are
//! told once when it goes idle or offline.

use agentmoot_hub::posts::{self, Stretch};
use agentmoot_hub::{Group, MemberId, Post, Tx};
use agentmoot_protocol::catalogue::Operation;
use agentmoot_protocol::ops::mail::Send;
use agentmoot_protocol::ops::status::{PresenceWatch, Watching};
use agentmoot_protocol::{Code, Priority, Result, Seq, Status, Timestamp, limits};
use agentmoot_team::News;

use super::{Filter, notice, tell};
use crate::calls::Call;
use crate::chores::Chore;
use crate::state::State;
use crate::wake::Standing;
use crate::writer::Effect;

/// In place of a question's entry: the asker only wants to know when the agent is idle.
const JUST_WATCHING: Seq = Seq::START;

/// Closes the question that a post answers, and opens the post as one if it is one: direct mail that
/// its sender waits on or that ends a sentence with a question mark. A notice costs its reader a turn,
/// so other mail gets none.
pub fn note(state: &State, tx: &Tx, seq: Seq, post: &Post, answers: Option<&(Seq, Post)>, waits: bool) -> Result<()> {
    if let Some((question, asked)) = answers {
        close(tx, post.sender, *question, asked.sender)?;
    }
    // A script has no process, so nothing shows that it has gone idle or away.
    let has_client = |member: &MemberId| state.agents.get(member).is_some_and(|agent| agent.record.holder.is_some());
    for member in post.rooms.iter().map(|room| MemberId(room.0)).filter(has_client) {
        if !post.message.no_reply && (waits || post.message.asks()) {
            await_member(tx, member, seq, post.sender, tx.now)?;
            let sql = "DELETE FROM awaited WHERE member = ?1 AND asker = ?2 AND seq > 0 AND seq <= (
                       SELECT seq FROM awaited WHERE member = ?1 AND asker = ?2 ORDER BY seq DESC LIMIT 1 OFFSET ?3)";
            tx.db.run(sql, &[&member, &post.sender, &limits::OPEN_QUESTIONS])?;
        }
    }
    Ok(())
}

/// Only a rest that begins at `from` or later counts.
fn await_member(tx: &Tx, member: MemberId, seq: Seq, asker: MemberId, from: Timestamp) -> Result<()> {
    let sql = "INSERT INTO awaited (member, seq, asker, at) VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING";
    tx.db.run(sql, &[&member, &seq, &asker, &from]).map(drop)
}

fn close(tx: &Tx, member: MemberId, seq: Seq, asker: MemberId) -> Result<()> {
    tx.db.run("DELETE FROM awaited WHERE member = ?1 AND seq = ?2 AND asker = ?3", &[&member, &seq, &asker]).map(drop)
}

pub fn watch(state: &State, tx: &mut Tx, call: &Call, op: PresenceWatch) -> Result<Watching> {
    let member = state.resolve_agent(call, &op.agent)?;
    if member.id == call.caller.member {
        return Err(
            Code::InvalidInput.error(format!("{} is your own address", member.address), "`peers` lists the others.")
        );
    }
    let status = state.standing(member.id).status;
    let watching = !(status == Status::Offline || (status == Status::Idle && !state.is_about_to_wake(member.id)?));
    if watching {
        // Any rest counts: a guessed one is dated back to the agent's last call.
        await_member(tx, member.id, JUST_WATCHING, call.caller.member, Timestamp(0))?;
        state.rewritten.set(Some(member.id));
    }
    Ok(Watching { address: member.address.clone(), status, watching })
}

pub fn follow_up(state: &State, group: &mut Group, member: MemberId) -> Effect {
    let standing = state.standing(member);
    let has_settled = is_at_rest(standing) && standing.since + limits::SETTLING <= state.now;
    let told = has_settled.then(|| group.change(|tx| tell_askers(state, tx, member, standing)));
    Box::new(move |state, committed| match told.map(|told| committed.clone().and(told)) {
        None => state.touched.extend([member]),
        Some(Ok(())) => {}
        Some(Err(_)) => state.chores.plan(Chore::FollowUp(member), state.now + limits::SETTLING),
    })
}

fn is_at_rest(standing: Standing) -> bool {
    matches!(standing.status, Status::Idle | Status::Offline)
}

/// The last entry of those to follow up. A guess is no ground for giving up on an answer.
fn last_to_follow(standing: Standing) -> Seq {
    if standing.reported { Seq::END } else { JUST_WATCHING }
}

fn tell_askers(state: &State, tx: &mut Tx, member: MemberId, standing: Standing) -> Result<()> {
    let Ok(agent) = state.agent(member) else { return Ok(()) };
    let (name, status) = (state.member(member)?.address.name(), standing.status);
    let sql = "SELECT seq, asker FROM awaited WHERE member = ?1 AND seq <= ?2 AND at <= ?3";
    for (seq, asker) in tx.db.all::<(Seq, MemberId)>(sql, &[&member, &last_to_follow(standing), &standing.since])? {
        let question = if seq == JUST_WATCHING { None } else { posts::at(tx, seq)?.map(|post| post.message) };
        let is_unread =
            question.as_ref().is_some_and(|asked| agent.mailbox.is_unread(member.room(), asked.priority, seq));
        if status == Status::Idle && (is_unread || (seq == JUST_WATCHING && state.is_about_to_wake(member)?)) {
            continue;
        }
        if seq == JUST_WATCHING {
            let text = format!("{name} {} {status} now.", if standing.unsure { "seems" } else { "is" });
            notice(state, tx, asker, Priority::Next, None, text, None)?;
        } else if let Some(id) = question.filter(|asked| !asked.is_stale(tx.now)).map(|asked| asked.id) {
            if !has_written(tx, member, asker, seq)? && !state.has_queued(member, asker) {
                tell(
                    state,
                    tx,
                    asker,
                    &News::Unanswered { message: id, agent: name.clone(), status, unread: is_unread },
                )?;
            } else if state.is_waiting_in(asker, &Send::SPEC) {
                let text = format!("{name} wrote to you, though not as a reply, and went {status}. Read your inbox.");
                notice(state, tx, asker, Priority::Low, Some(id), text, None)?;
            }
        }
        close(tx, member, seq, asker)?;
    }
    Ok(())
}

/// Whether `sender` sent direct mail to `reader` after an entry. Models often leave out `reply_to`.
fn has_written(tx: &Tx, sender: MemberId, reader: MemberId, after: Seq) -> Result<bool> {
    let since = |priority| Stretch { after, ..Stretch::whole(reader.room(), priority) }.newest_by(tx, sender, 1);
    Priority::ALL.into_iter().try_fold(false, |any, priority| Ok(any || !since(priority)?.is_empty()))
}

impl State {
    /// Plans to tell those who wait for an agent, for when it has come to rest.
    pub fn plan_follow_up(&mut self, member: MemberId, standing: Standing) -> Result<()> {
        let rests_from = if is_at_rest(standing) { Some(standing.since) } else { standing.changes_at };
        let sql = "SELECT at FROM awaited WHERE member = ?1 AND at <= ?2 LIMIT 1";
        if let Some(from) = rests_from
            && self.mesh.db.one::<Timestamp>(sql, &[&member, &from])?.is_some()
        {
            self.chores.plan(Chore::FollowUp(member), from + limits::SETTLING);
        }
        Ok(())
    }

    fn is_about_to_wake(&self, member: MemberId) -> Result<bool> {
        let agent = self.agent(member)?;
        let waiting = Filter { unpushed: true, ..Filter::waking(agent.record.inherited) };
        Ok(self.is_wakeable(member) && !self.is_halted(member, waiting)? && agent.mailbox.has(&self.mesh, waiting)?)
    }
}
