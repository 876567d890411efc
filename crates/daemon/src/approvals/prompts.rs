//! Clients' permission prompts. One can be seen and decided only while the front that relayed it waits.
//!
//! Its id stands for the agent, the front's own key and all that is shown. So a verdict reaches nothing
//! but the prompt that the person saw, and a front that outlives the daemon finds its prompt again.

use std::collections::{BTreeMap, BTreeSet};

use agentmoot_hub::{Group, MemberId, Mesh, Tx};
use agentmoot_protocol::hook::Hook;
use agentmoot_protocol::prompt::{Prompt, Ruling, Via};
use agentmoot_protocol::wire::{self, Ticket};
use agentmoot_protocol::{Id, Result, limits};

use super::{Approval, Request, find, waiting};
use crate::chores::Chore;
use crate::socket::FrontId;
use crate::state::{State, vital};
use crate::writer::{Effect, then};

pub const GONE: &str = "it was answered at its dialog, or its agent has moved on";

pub struct Prompts {
    askers: BTreeMap<Id, Asker>,
    /// Those from before this daemon whose fronts have yet to come back.
    absent: BTreeSet<Id>,
}

struct Asker {
    front: FrontId,
    ticket: Ticket,
    member: MemberId,
    tool: String,
    via: Via,
}

impl Prompts {
    pub fn load(mesh: &Mesh) -> Result<Self> {
        Ok(Self { askers: BTreeMap::new(), absent: stored(mesh)?.map(|approval| approval.id).collect() })
    }

    pub fn expects_fronts(&self) -> bool {
        !self.absent.is_empty()
    }

    /// Whether this is a prompt whose verdict nobody waits for.
    pub(super) fn is_abandoned(&self, approval: &Approval) -> bool {
        matches!(approval.request, Request::Prompt(_)) && !self.askers.contains_key(&approval.id)
    }

    pub(super) fn is_absent(&self, id: Id) -> bool {
        self.absent.contains(&id)
    }
}

fn stored(mesh: &Mesh) -> Result<impl Iterator<Item = Approval>> {
    Ok(waiting(mesh)?.into_iter().filter(|approval| matches!(approval.request, Request::Prompt(_))))
}

pub fn relay(state: &State, group: &mut Group, front: FrontId, ticket: Ticket, prompt: Prompt) -> Effect {
    let member = match state.caller(front) {
        Ok(caller) => caller.member,
        Err(error) => return then(move |state| state.answer(front, ticket, Err(error), Vec::new())),
    };
    let Prompt { key, tool, input, is_cut, via } = &prompt;
    let id = state.keyed_id(member, &format!("prompt {key} {tool:?} {is_cut} {input}"));
    let asker = Asker { front, ticket, member, tool: tool.clone(), via: *via };
    if state.prompts.askers.values().any(|other| other.replaces(&asker)) {
        return then(move |state| state.rule(&asker, None));
    }
    state.outdated.set(true);
    let is_new = group.change(|tx| match find(tx, id)? {
        Some(_) => Ok(false),
        None => state.raise(tx, id, None, member, &Request::Prompt(prompt)).map(|()| true),
    });
    Box::new(move |state, committed| match committed.clone().and(is_new) {
        Err(error) => state.answer(front, ticket, Err(error), Vec::new()),
        Ok(is_new) => {
            state.drop_prompts(|other| asker.replaces(other));
            state.prompts.absent.remove(&id);
            state.prompts.askers.insert(id, asker);
            state.queue_changed();
            if !is_new {
                // The last daemon may have stored a verdict, and died before it could pass that on.
                state.answer_prompt(id);
            }
        }
    })
}

impl Asker {
    /// A client tells of one prompt in two ways and links them by nothing. The hook's has the whole input.
    fn replaces(&self, other: &Self) -> bool {
        (self.member, &self.tool) == (other.member, &other.tool)
            && self.via != Via::Channel
            && other.via == Via::Channel
    }
}

/// Closes the prompts that have been abandoned. Those of the last daemon get time to come back.
pub fn sweep(state: &mut State, group: &mut Group) -> Effect {
    let deadline = state.started + limits::PATIENCE;
    if state.now >= deadline {
        state.prompts.absent.clear();
    } else if state.prompts.expects_fronts() {
        state.chores.plan(Chore::SweepPrompts, deadline);
    }
    let close = |tx: &mut Tx| {
        let is_over = |prompt: &Approval| state.prompts.is_abandoned(prompt) && !state.prompts.is_absent(prompt.id);
        stored(tx)?.filter(is_over).try_for_each(|prompt| state.call_off(tx, prompt, GONE))
    };
    // They stay out of sight, and the next sweep tries again.
    if let Err(error) = group.change(close) {
        tracing::warn!(%error, "abandoned prompts were not closed");
    }
    then(|_| {})
}

impl State {
    /// Passes the verdict on, if `id` is a prompt that has ended.
    pub fn answer_prompt(&mut self, id: Id) {
        if self.prompts.askers.contains_key(&id)
            && let Some(end) = vital(find(&self.mesh, id)).and_then(|approval| approval.end)
            && let Some(asker) = self.prompts.askers.remove(&id)
        {
            self.rule(&asker, end.verdict.map(|verdict| Ruling { verdict, reason: end.note }));
        }
    }

    /// A yes at the dialog leaves the hook running, and the next dialog can open before it has looked.
    pub fn pass_prompts(&mut self, member: MemberId, hook: &Hook, call: Option<Id>) {
        let is_past = |its: Id| match hook {
            Hook::ToolEnded { .. } => call == Some(its),
            _ => *hook == Hook::TurnEnded,
        };
        self.drop_prompts(|asker| asker.member == member && matches!(asker.via, Via::Hook { call } if is_past(call)));
    }

    pub fn withdraw_prompts(&mut self, is_meant: impl Fn(FrontId, Ticket) -> bool) {
        self.drop_prompts(|asker| is_meant(asker.front, asker.ticket));
    }

    fn drop_prompts(&mut self, which: impl Fn(&Asker) -> bool) {
        let dropped: Vec<_> = self.prompts.askers.extract_if(.., |_, asker| which(asker)).collect();
        for (_, asker) in dropped {
            self.rule(&asker, None);
            self.chores.plan(Chore::SweepPrompts, self.now);
        }
    }

    fn rule(&mut self, asker: &Asker, ruling: Option<Ruling>) {
        self.answer(asker.front, asker.ticket, Ok(wire::encode(&ruling)), Vec::new());
    }
}
