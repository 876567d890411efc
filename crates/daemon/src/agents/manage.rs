//! Changes to one agent: its name, its profile, its status, and its end.

use std::collections::BTreeMap;

use agentmoot_host::Process;
use agentmoot_hub::{Member, MemberId, Tx, members, posts};
use agentmoot_protocol::ops::agents::{AgentRemove, AgentRename, Profile, ProfileSet, Removed, Renamed};
use agentmoot_protocol::ops::status::{PresenceSet, Present};
use agentmoot_protocol::{Code, Id, Kind, Place, Priority, Result, Target};
use agentmoot_team::News;

use super::Record;
use crate::approvals::credentials;
use crate::calls::Call;
use crate::mail::{Filter, notice, tell};
use crate::state::State;
use crate::wake::Manual;

pub fn rename(state: &State, tx: &mut Tx, call: &Call, op: AgentRename) -> Result<Renamed> {
    let member = state.subject(call, Some(&op.agent))?;
    let address = members::rename(tx, member, op.name)?;
    Record { automatic: false, ..state.agent(member.id)?.record.clone() }.save(tx, member.id)?;
    if member.id != call.caller.member {
        notice(
            state,
            tx,
            member.id,
            Priority::Low,
            None,
            format!("Your person renamed you from {} to {}.", member.address.name(), address.name()),
            None,
        )?;
    }
    Ok(Renamed { was: member.address.clone(), address })
}

pub fn set_profile(state: &State, tx: &mut Tx, call: &Call, op: ProfileSet) -> Result<Profile> {
    let member = state.subject(call, op.agent.as_ref())?;
    // With no team too, since its project may be bound to one later.
    let texts = [&op.title, &op.summary, &op.model].into_iter().flatten();
    credentials::refuse_in("profile", texts.chain(op.capabilities.iter().flatten()))?;
    let record = state.agent(member.id)?.record.clone();
    let old = record.profile;
    let text = |new: Option<String>, old: Option<String>| new.or(old).filter(|text| !text.trim().is_empty());
    let listed =
        |words: Vec<String>| words.iter().map(|word| word.trim().to_string()).filter(|word| !word.is_empty()).collect();
    let profile = Profile {
        title: text(op.title, old.title),
        summary: text(op.summary, old.summary),
        capabilities: op.capabilities.map_or(old.capabilities, listed),
        model: text(op.model, old.model),
        hidden: op.hidden.unwrap_or(old.hidden),
    };
    if let Some(project) = &member.project {
        members::place(tx, member, project, !profile.hidden)?;
    }
    Record { profile: profile.clone(), ..record }.save(tx, member.id).map(|()| profile)
}

pub fn set_presence(state: &State, tx: &mut Tx, call: &Call, op: PresenceSet) -> Result<Present> {
    let member = state.subject(call, op.agent.as_ref())?;
    let (agent, manual) = (state.agent(member.id)?, Some(Manual { status: op.status, at: tx.now }));
    Record { manual, ..agent.record.clone() }.save(tx, member.id)?;
    let status = agent.presence.standing(manual, false, tx.now).status;
    Ok(Present { address: member.address.clone(), chosen: op.status, status })
}

pub fn remove(state: &State, tx: &mut Tx, call: &Call, op: AgentRemove) -> Result<Removed> {
    let member = state.resolve_agent(call, &op.agent)?;
    let agent = state.agent(member.id)?;
    if agent.record.holder.as_ref().is_some_and(|holder| holder.is_live(Process::is_alive)) {
        return Err(Code::Conflict.error(format!("{} is running", member.address.name()), "Close it first."));
    }
    let mut unread = BTreeMap::<MemberId, Vec<Id>>::new();
    for seq in agent.mailbox.unread(tx, Filter { room: Some(member.id.room()), ..Filter::ALL }, usize::MAX)? {
        if let Some(post) = posts::at(tx, seq)?.filter(|post| post.sender != state.herald) {
            unread.entry(post.sender).or_default().push(post.message.id);
        }
    }
    for (sender, ids) in &unread {
        let (agent, messages) = (member.address.name().clone(), ids.iter().copied().take(News::LISTED).collect());
        tell(state, tx, *sender, &News::Removed { agent, messages, count: ids.len(), last: ids[ids.len() - 1] })?;
    }
    state.forget_requests(tx, member.id)?;
    agent.mailbox.save_marks(tx)?;
    tx.db.run("DELETE FROM mailboxes WHERE member = ?1", &[&member.id])?;
    tx.db.run("DELETE FROM awaited WHERE member = ?1", &[&member.id])?;
    tx.db.run("DELETE FROM conversations WHERE member = ?1", &[&member.id])?;
    members::remove(tx, member.id)?;
    Ok(Removed { address: member.address.clone(), unread: unread.values().map(Vec::len).sum() })
}

impl State {
    /// The agent whose record a call changes: the caller, or any that a person names.
    fn subject(&self, call: &Call, named: Option<&Target>) -> Result<&Member> {
        let member =
            named.map_or_else(|| self.member(call.caller.member), |target| self.resolve_agent(call, target))?;
        match (member.kind, call.caller.kind) {
            (Kind::Person, _) => Err(Code::Usage.error("this is for an agent", "Say which with --agent.")),
            (_, Kind::Agent) if member.id != call.caller.member => {
                Err(Code::Forbidden.error("an agent may change only itself", "Ask your person."))
            }
            _ => Ok(member).inspect(|member| self.rewritten.set(Some(member.id))),
        }
    }

    /// An agent of this machine.
    pub fn resolve_agent(&self, call: &Call, target: &Target) -> Result<&Member> {
        let not_an_agent =
            || Code::InvalidInput.error(format!("{target} is not an agent"), "`peers` lists the agents.");
        let Place::Member(ending) = &target.place else { return Err(not_an_agent()) };
        let member = match self.team_member(call, target, ending)? {
            None => self.roster.resolve_member(ending, |member| self.describe(member))?,
            Some((team, peer)) => self.member(self.mailbox_of(team, peer).ok_or_else(|| {
                Code::InvalidInput.error(
                    format!("{target} is on another machine, and this is for the agents of this one"),
                    "`peers` shows its status, and `send` reaches it.",
                )
            })?)?,
        };
        (member.kind == Kind::Agent).then_some(member).ok_or_else(not_an_agent)
    }
}
