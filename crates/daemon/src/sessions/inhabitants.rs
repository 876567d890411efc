//! Which agent runs in which session. It follows from their processes, never from a variable.

use agentmoot_host::Process;
use agentmoot_hub::MemberId;
use agentmoot_protocol::{Id, Name};

use super::record::Spawner;
use crate::state::State;

/// Where an online agent runs.
pub struct Whereabouts {
    /// From its client up.
    lineage: Vec<Process>,
    /// With how far below that session's first process it is.
    session: Option<(Id, usize)>,
}

impl State {
    /// The session that an online agent runs in.
    pub fn session_of(&self, member: MemberId) -> Option<Id> {
        self.sessions.whereabouts.get(&member)?.session.map(|(id, _)| id)
    }

    pub fn name_of_session(&self, id: Id) -> Option<Name> {
        self.sessions.all.get(&id).map(|entry| entry.record.name.clone())
    }

    /// The agent in a session. One that this agent has started there is not it.
    pub fn agent_in(&self, id: Id) -> Option<MemberId> {
        let here = self.sessions.whereabouts.iter().filter_map(|(member, whereabouts)| {
            whereabouts.session.filter(|(session, _)| *session == id).map(|(_, depth)| (depth, *member))
        });
        here.min().map(|(_, member)| member)
    }

    /// The agent that spawned the session that `lineage` is in, if one did.
    pub fn spawner_above(&self, lineage: &[Process]) -> Option<&Spawner> {
        let (id, _) = self.session_above(lineage)?;
        self.sessions.all[&id].record.spawner.as_ref()
    }

    fn session_above(&self, lineage: &[Process]) -> Option<(Id, usize)> {
        self.sessions.all.iter().find_map(|(id, entry)| {
            lineage.iter().position(|process| Some(*process) == entry.record.process).map(|depth| (*id, depth))
        })
    }

    /// After any change to an agent.
    pub fn follow_into_session(&mut self, member: MemberId) {
        if self.sessions.all.is_empty() && self.sessions.whereabouts.is_empty() {
            return;
        }
        let before = self.session_of(member);
        let online = self.agents.get(&member).filter(|agent| agent.server.is_some() || self.is_bare_program(member));
        // A client's shared server runs elsewhere than the client that was launched.
        let client = online
            .and_then(|agent| agent.record.holder.as_ref())
            .map(|holder| holder.launcher.unwrap_or(holder.server));
        match client {
            None => drop(self.sessions.whereabouts.remove(&member)),
            Some(client) if self.sessions.whereabouts.get(&member).is_some_and(|known| known.lineage[0] == client) => {}
            Some(client) => {
                let lineage =
                    [client].into_iter().chain(Process::lineage(client.pid).into_iter().skip(1)).collect::<Vec<_>>();
                let session = self.session_above(&lineage);
                self.sessions.whereabouts.insert(member, Whereabouts { lineage, session });
            }
        }
        let now = self.session_of(member);
        before.filter(|_| before != now).into_iter().chain(now).for_each(|id| self.refresh_session(id));
        now.inspect(|id| self.follow_resident(*id));
        now.filter(|_| before != now).inspect(|id| self.type_first_prompt(*id));
        // Whether it can be woken may have changed with that.
        self.touched.extend((before != now).then_some(member));
    }

    /// For a session that is new here: its agent may have said hello already.
    pub(super) fn find_inhabitants(&mut self, id: Id) {
        self.touched.extend(self.agent_in(id));
        let process = self.sessions.all.get(&id).and_then(|entry| entry.record.process);
        for known in self.sessions.whereabouts.values_mut() {
            let depth = known.lineage.iter().position(|above| Some(*above) == process);
            known.session = depth.map(|depth| (id, depth)).or(known.session.filter(|(session, _)| *session != id));
        }
        let unplaced = self
            .agents
            .iter()
            .filter(|(member, agent)| agent.server.is_some() && !self.sessions.whereabouts.contains_key(member));
        self.touched.extend(unplaced.map(|(member, _)| *member));
    }
}
