//! The agent that a session is started as: its mailbox, and the conversation to resume.

use agentmoot_host::Process;
use agentmoot_hub::{Group, MemberId, Tx};
use agentmoot_protocol::ops::launch::client_of;
use agentmoot_protocol::{Code, Id, Kind, Name, Result, limits};
use serde::{Deserialize, Serialize};

use super::record::Record;
use crate::agents::{self, Reservation};
use crate::chores::Chore;
use crate::state::State;
use crate::writer::{Effect, then};

/// What stands for the client of a program that moot does not know, until an MCP server says better.
const PROGRAM: &str = "terminal";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resident {
    /// The session's, unless the agent has been renamed.
    pub name: Name,
    /// The last that a known client showed.
    pub conversation: Option<String>,
    pub doorbell_at: Option<String>,
}

impl Record {
    pub(super) fn client(&self) -> Option<&'static str> {
        client_of(self.command.first()?)
    }
}

/// Whose mailbox a new agent may take.
#[derive(Clone, Copy)]
pub enum Taking<'a> {
    /// The person has chosen the name, or it was this session's before.
    AnyFree,
    /// moot chooses, so only what an earlier launch left in this folder's project.
    Left(&'a std::path::Path),
    /// An agent must not reach another's mail by spawning under its name.
    None,
}

impl State {
    pub(super) fn check_mailbox(&self, name: &Name, taking: Taking) -> Result<()> {
        let Some(member) = self.roster.named(name).next() else { return Ok(()) };
        let record = self.agents.get(&member.id).map(|agent| &agent.record).filter(|_| member.kind == Kind::Agent);
        let free = record.filter(|record| !record.holder.as_ref().is_some_and(|old| old.is_live(Process::is_alive)));
        let may_take = free.is_some_and(|record| match taking {
            Taking::AnyFree => true,
            Taking::Left(folder) => {
                (record.automatic || record.holder.as_ref().is_some_and(|old| old.launcher.is_some()))
                    && member.project == Some(agentmoot_host::project_of(folder))
            }
            Taking::None => false,
        });
        let whose = match (record, free) {
            _ if may_take => return Ok(()),
            (None, _) => "a person or by moot",
            (_, None) => "a running agent",
            _ => "another agent",
        };
        Err(Code::NameTaken.error(format!("the name \"{name}\" is in use by {whose}"), "End that, or choose another."))
    }

    /// Gives a starting session its mailbox, which is kept for whatever MCP server it starts.
    pub(super) fn house(&self, tx: &mut Tx, record: &Record, is_newcomer: bool) -> Result<Option<MemberId>> {
        let Some((resident, process)) = record.resident.as_ref().zip(record.process) else { return Ok(None) };
        let spawner = record.spawner.as_ref().and_then(|spawner| spawner.member);
        let (name, client, folder) = (&resident.name, record.client().unwrap_or(PROGRAM), &record.cwd);
        agents::reserve(self, tx, Reservation { name, client, process, folder, is_newcomer, spawner }).map(Some)
    }

    /// Whether an agent is a program with no MCP server, which is online for as long as its session runs.
    pub fn is_bare_program(&self, member: MemberId) -> bool {
        let holder = self.agents.get(&member).and_then(|agent| agent.record.holder.as_ref());
        let launcher = holder.filter(|holder| holder.client == PROGRAM).and_then(|holder| holder.launcher);
        launcher.is_some() && self.sessions.all.values().any(|entry| entry.record.process == launcher)
    }

    /// A session's record, if its agent has moved on from what that says.
    fn outdated_resident(&self, id: Id) -> Option<Record> {
        let (record, member) = (&self.sessions.all.get(&id)?.record, self.agent_in(id)?);
        let (old, holder) = (record.resident.as_ref()?, self.agents.get(&member)?.record.holder.as_ref()?);
        let mut new = old.clone();
        if holder.launcher == record.process {
            new.name = self.roster.member(member)?.address.name().clone();
        }
        // It becomes an argument of the client's.
        let is_plain =
            |id: &String| id.len() <= limits::LABEL && id.starts_with(char::is_alphanumeric) && !id.contains('\0');
        if holder.conversation.as_ref().is_some_and(is_plain) && record.client() == Some(&holder.client) {
            new.conversation = holder.conversation.clone();
        }
        (new != *old).then(|| Record { resident: Some(new), ..record.clone() })
    }

    pub(super) fn follow_resident(&mut self, id: Id) {
        if self.outdated_resident(id).is_some() {
            self.chores.plan(Chore::SaveResident(id), self.now);
        }
    }
}

/// If this fails, the agent's next change tries again.
pub fn save_resident(state: &State, group: &mut Group, id: Id) -> Effect {
    let Some(record) = state.outdated_resident(id) else { return then(|_| {}) };
    state.outdated.set(true);
    let saved = group.change(|tx| record.save(tx, id));
    Box::new(move |state, committed| {
        if let Some(entry) = state.sessions.all.get_mut(&id).filter(|_| saved.is_ok() && committed.is_ok()) {
            entry.record.resident = record.resident;
        }
    })
}
