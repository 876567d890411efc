//! Types doorbells and first prompts into sessions. [`crate::wake`] says when a doorbell is due, and
//! [`agentmoot_terminal::prompt`] whether the terminal can take it.

use agentmoot_hub::MemberId;
use agentmoot_protocol::wire::Ringing;
use agentmoot_protocol::{Id, hook};
use agentmoot_terminal::prompt::{Doorbell, FirstPrompt};

use crate::state::State;
use crate::writer::then;

impl State {
    /// The session in which this is the agent, and not one that the agent has started.
    pub fn terminal_of(&self, member: MemberId) -> Option<Id> {
        self.session_of(member).filter(|id| self.agent_in(*id) == Some(member))
    }

    /// Two at once could both find the prompt empty.
    pub fn is_typing_doorbell(&self, member: MemberId) -> bool {
        self.sessions.ringing.contains(&member)
    }

    pub fn type_doorbell(&mut self, member: MemberId, id: Id, bell: u32) {
        let (Some(entry), Some(agent)) = (self.sessions.all.get(&id), self.agents.get(&member)) else { return };
        let has_tools = agent.server.is_some();
        let doorbell = Doorbell {
            text: if has_tools { hook::doorbell(bell) } else { hook::doorbell_for_commands(bell) },
            mark: entry.record.resident.as_ref().and_then(|resident| resident.doorbell_at.clone()),
            client: agent.record.holder.as_ref().and_then(|holder| holder.host).filter(|_| has_tools),
        };
        let ways = match entry.shown.prompt_waits {
            true => Err("its first prompt has yet to be given".into()),
            false => self.desk().map_err(|error| error.message),
        };
        let (desk, jobs) = match ways {
            Ok(ways) => ways,
            Err(why) => return self.note_ringing(member, bell, Ringing::Failed(why)),
        };
        self.sessions.ringing.insert(member);
        std::thread::spawn(move || {
            let outcome = doorbell.ring(&desk, id);
            jobs.post(0, move |_, _| {
                then(move |state| {
                    state.sessions.ringing.remove(&member);
                    state.typed_doorbell(member, bell, outcome);
                })
            });
        });
    }

    /// After a session, its agent or a daemon has started. A known client is ready only once its agent is online,
    /// and most have taken their prompt as an argument by then.
    pub(super) fn type_first_prompt(&mut self, id: Id) {
        let record = self.sessions.all.get(&id).map(|entry| &entry.record);
        let ready = record.filter(|record| record.client().is_none() || self.agent_in(id).is_some());
        let process = ready.and_then(|record| record.process).filter(|it| !self.sessions.prompting.contains(it));
        let first = FirstPrompt::of(&self.home, id);
        if let Some(process) = process.filter(|_| first.waits())
            && let Some(command) = record.map(|record| record.command.clone())
            && let Ok((desk, jobs)) = self.desk()
        {
            self.sessions.prompting.insert(process);
            self.refresh_session(id);
            std::thread::spawn(move || {
                first.deliver(&desk, id, process, &command);
                jobs.post(0, move |_, _| {
                    then(move |state| {
                        state.sessions.prompting.remove(&process);
                        state.refresh_session(id);
                    })
                });
            });
        }
    }
}
