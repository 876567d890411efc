//! `agent rename` and `agent remove`.

use std::collections::BTreeMap;

use agentmoot_host::Process;
use agentmoot_hub::{Member, MemberId, Tx, members, posts};
use agentmoot_protocol::ops::agents::{AgentRemove, AgentRename, Removed, Renamed};
use agentmoot_protocol::render::count;
use agentmoot_protocol::{Code, Id, Kind, Place, Priority, Result, Target};

use super::Record;
use crate::calls::Call;
use crate::mail::{Filter, notice};
use crate::state::State;

/// Ids that one notice lists.
const LISTED: usize = 10;

pub fn rename(state: &State, tx: &mut Tx, call: &Call, op: AgentRename) -> Result<Renamed> {
    let member = state.resolve_agent(&op.agent)?;
    if call.caller.kind == Kind::Agent && member.id != call.caller.member {
        return Err(Code::Forbidden.error("an agent may rename only itself", "Ask your person to rename it."));
    }
    let address = members::rename(tx, member, op.name)?;
    Record { automatic: false, ..state.agent(member.id)?.record.clone() }.save(tx, member.id)?;
    if member.id != call.caller.member {
        notice(
            state,
            tx,
            member.id,
            Priority::Low,
            format!("Your person renamed you from {} to {}.", member.address.name(), address.name()),
        )?;
    }
    Ok(Renamed { was: member.address.clone(), address })
}

pub fn remove(state: &State, tx: &mut Tx, _: &Call, op: AgentRemove) -> Result<Removed> {
    let member = state.resolve_agent(&op.agent)?;
    let agent = state.agent(member.id)?;
    if agent.record.holder.as_ref().is_some_and(|holder| holder.is_live(Process::is_alive)) {
        return Err(Code::Conflict.error(format!("{} is running", member.address.name()), "Close it first."));
    }
    let mut unread = BTreeMap::<MemberId, Vec<Id>>::new();
    for (seq, _) in agent.mailbox.unread(tx, Filter { room: Some(member.id.room()), ..Filter::ALL }, usize::MAX)? {
        if let Some(post) = posts::at(tx, seq)?.filter(|post| post.sender != state.herald) {
            unread.entry(post.sender).or_default().push(post.message.id);
        }
    }
    for (sender, ids) in &unread {
        let listed: Vec<_> = ids.iter().take(LISTED).map(Id::as_str).collect();
        let (name, lost) = (member.address.name(), count(ids.len(), "message"));
        notice(
            state,
            tx,
            *sender,
            Priority::Next,
            format!("Refused: {name} was removed before it read {lost} of yours ({}).", listed.join(", ")),
        )?;
    }
    agent.mailbox.save_marks(tx)?;
    tx.db.run("DELETE FROM mailboxes WHERE member = ?1", &[&member.id])?;
    tx.db.run("DELETE FROM conversations WHERE member = ?1", &[&member.id])?;
    members::remove(tx, member.id)?;
    Ok(Removed { address: member.address.clone(), unread: unread.values().map(Vec::len).sum() })
}

impl State {
    pub fn resolve_agent(&self, target: &Target) -> Result<&Member> {
        let not_an_agent =
            || Code::InvalidInput.error(format!("{target} is not an agent"), "`peers` lists the agents.");
        let Place::Member(ending) = target.local()? else { return Err(not_an_agent()) };
        let member = self.roster.resolve_member(ending, |member| self.describe(member))?;
        (member.kind == Kind::Agent).then_some(member).ok_or_else(not_an_agent)
    }
}
