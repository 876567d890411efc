//! Drops mail whose time has run out, and tells its sender who never read it.

use agentmoot_hub::{Group, MemberId, Tx, posts};
use agentmoot_protocol::{Result, Seq, Span, State as Reached, Timestamp};
use agentmoot_team::News;

use super::{Step, tell};
use crate::chores::Chore;
use crate::state::{State, vital};
use crate::writer::Effect;

/// Before another look at mail that a reader holds, or after a failed write.
const RETRY: Span = Span::seconds(1);

pub fn expire(state: &State, group: &mut Group) -> Effect {
    let expired = group.change(|tx| {
        let due: Vec<(Timestamp, Seq)> =
            tx.db.all("SELECT at, seq FROM deadlines WHERE at <= ?1 ORDER BY at LIMIT 64", &[&tx.now])?;
        let stored = due.into_iter().map(|(at, seq)| Ok((seq, expire_one(state, tx, at, seq)?)));
        Ok((stored.collect::<Result<Vec<_>>>()?, state.expire_held(tx)?))
    });
    Box::new(move |state, committed| {
        let Ok((stored, held)) = committed.clone().and(expired) else {
            return state.chores.plan(Chore::Expire, state.now + RETRY);
        };
        for (seq, members) in stored {
            members.into_iter().for_each(|member| state.settle(member, &[seq], Step::Dropped));
        }
        held.into_iter().for_each(|id| state.resume(id));
        for sql in [
            "SELECT at FROM deadlines ORDER BY at LIMIT 1",
            "SELECT expires_at FROM approvals WHERE ending IS NULL AND expires_at NOT NULL ORDER BY 1 LIMIT 1",
        ] {
            vital(state.mesh.db.one(sql, &[])).into_iter().for_each(|next| state.chores.plan(Chore::Expire, next));
        }
    })
}

/// Returns the members for whom the post has expired.
fn expire_one(state: &State, tx: &mut Tx, at: Timestamp, seq: Seq) -> Result<Vec<MemberId>> {
    if state.agents.values().any(|agent| agent.mailbox.is_lent(seq)) {
        tx.db.run("UPDATE deadlines SET at = ?3 WHERE at = ?1 AND seq = ?2", &[&at, &seq, &(tx.now + RETRY)])?;
        return Ok(Vec::new());
    }
    tx.db.run("DELETE FROM deadlines WHERE at = ?1 AND seq = ?2", &[&at, &seq])?;
    let Some(post) = posts::at(tx, seq)? else { return Ok(Vec::new()) };
    let mut missed = state.progress(seq, &post)?;
    missed.retain(|(_, progress)| progress.state == Reached::Expired);
    if !missed.is_empty() {
        let missed_by = missed.iter().map(|(_, progress)| progress.address.name().clone()).collect();
        let direct = missed.iter().flat_map(|(seats, _)| seats).any(|seat| seat.room == seat.member.room());
        tell(state, tx, post.sender, &News::Expired { message: post.message.id, missed_by, direct })?;
    }
    Ok(missed.iter().map(|(seats, _)| seats[0].member).collect())
}
