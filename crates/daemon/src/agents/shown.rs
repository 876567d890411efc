//! Follows a client that has no hooks from one conversation to the next, by what its plugin says.

use agentmoot_hub::Group;
use agentmoot_protocol::wire::{Conversations, Origin};

use super::note_conversation;
use crate::socket::FrontId;
use crate::state::{Front, State};
use crate::writer::{Effect, then};

pub fn shows(state: &State, group: &mut Group, front: FrontId, conversations: Conversations) -> Effect {
    let Some(member) = state.served_by(front) else { return then(|_| {}) };
    let Conversations { shown, others } = conversations;
    let known = state.agents[&member].record.holder.as_ref().and_then(|holder| holder.conversation.as_ref());
    let noted = shown
        .filter(|shown| known != Some(shown))
        .map(|shown| group.change(|tx| note_conversation(state, tx, member, &shown)));
    state.outdated.set(true);
    Box::new(move |state, committed| {
        let now_holds = noted.and_then(|noted| committed.clone().and(noted).ok());
        now_holds.inspect(|now_holds| state.reload(*now_holds));
        match now_holds {
            Some(other) if other != member => state.release(member),
            _ => drop(state.agents.entry(member).and_modify(|agent| agent.other_conversations = others)),
        }
        state.dismiss_guests();
    })
}

impl State {
    /// A shared MCP server stays connected for each conversation. Where one has become another
    /// agent's, the server must say hello again.
    fn dismiss_guests(&mut self) {
        let is_outdated = |front: &Front| match &front.origin {
            Some(origin @ Origin { process: None, .. }) => {
                front.caller.as_ref().ok().map(|caller| caller.member) != self.agent_from(origin)
            }
            _ => false,
        };
        let outdated: Vec<_> = self.fronts.iter().filter(|(_, front)| is_outdated(front)).map(|(id, _)| *id).collect();
        outdated.into_iter().for_each(|front| self.hang_up(front));
    }
}
