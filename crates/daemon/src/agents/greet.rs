//! Fronts coming and going. Who one speaks for follows from its process, never from a parameter.

use std::rc::Rc;

use agentmoot_host::Process;
use agentmoot_hub::{Group, MemberId, Tx};
use agentmoot_protocol::render::Reader;
use agentmoot_protocol::wire::{Origin, Project, Response, Role, Welcome};
use agentmoot_protocol::{Code, Error, Kind, Name, Result, Span};

use super::hold::{self, add, attach};
use super::{Holder, Record, shared};
use crate::calls::Caller;
use crate::socket::{FrontId, Newcomer};
use crate::state::{Front, State, vital};
use crate::wake::{Doorbell, Presence};
use crate::writer::{Effect, then};

pub fn greet(state: &State, group: &mut Group, newcomer: Newcomer) -> Effect {
    let Newcomer { front, outlet, lineage, hello } = newcomer;
    state.outdated.set(true);
    if let Some(newer) = hello.build.filter(|build| *build > state.build) {
        tracing::info!(version = %newer.version, "making way for a newer binary");
        return then(move |state| {
            state.stopping = true;
            state.fronts.insert(front, Front::new(outlet, Err(unknown_agent()), None));
        });
    }
    let caller = |member, reader, project| Caller {
        member,
        kind: if member == state.person { Kind::Person } else { Kind::Agent },
        reader,
        project,
        administers: false,
        process: lineage.first().copied(),
    };
    let is_server = matches!(hello.role, Role::Server { .. });
    let claims = is_server || matches!(hello.role, Role::Launcher { .. });
    let (identified, origin) = match hello.role {
        Role::Server { name, project, client, origin, administers } => {
            let administers = administers && !state.is_agents_doing(&lineage);
            let member = group
                .change(|tx| attach(state, tx, name, &project, hold::server(&client, &lineage, origin)?, &lineage));
            (member.map(|member| Caller { administers, ..caller(member, Reader::Model, Some(project)) }), None)
        }
        Role::Launcher { name, project, client } => {
            let member =
                group.change(|tx| attach(state, tx, name, &project, hold::launcher(&client, &lineage)?, &lineage));
            (member.map(|member| caller(member, Reader::Person, Some(project))), None)
        }
        Role::Command { name, project, reader, inside } => {
            let member = command(state, group, name, &project, inside, &lineage);
            let reader = |is_agent| if is_agent && reader == Reader::Person { Reader::Model } else { reader };
            (member.map(|(member, is_agent)| caller(member, reader(is_agent), Some(project))), None)
        }
        Role::Shared => (group.change(|tx| shared::note(tx, &lineage)).and(Err(unknown_agent())), None),
        Role::Hook(origin) => (
            state.agent_from(&origin).map(|member| caller(member, Reader::Model, None)).ok_or_else(unknown_agent),
            Some(origin),
        ),
    };
    let rewritten = state.rewritten.take();
    Box::new(move |state, committed| {
        rewritten.into_iter().for_each(|member| state.reload(member));
        // On a full disk, a command for a mailbox that exists can still read it.
        let stands = |caller: &Caller| !claims && state.agents.contains_key(&caller.member);
        let caller = identified
            .and_then(|caller| if stands(&caller) { Ok(caller) } else { committed.clone().map(|()| caller) })
            .map(Rc::new);
        match &caller {
            Err(error) if claims => {
                outlet.send(&Response::Refused(error.clone()));
                return outlet.close();
            }
            Ok(caller) if is_server => state.serve(caller.member, front),
            Ok(caller) if origin.is_none() && caller.kind == Kind::Agent => state.reload(caller.member),
            _ => {}
        }
        let known = caller.as_deref().ok();
        let welcome = Welcome {
            pid: std::process::id(),
            build: state.build.clone(),
            member: known
                .and_then(|caller| state.roster.member(caller.member))
                .map(|member| (member.address.clone(), member.kind)),
            mailbox: known.map(|caller| caller.member.0),
            reader: known.map_or(Reader::Model, |caller| caller.reader),
            brief: known.filter(|_| is_server).and_then(|caller| vital(state.old_mail(caller.member))),
        };
        state.fronts.insert(front, Front::new(outlet, caller, origin));
        state.respond(front, &Response::Welcome(welcome));
    })
}

pub fn close(state: &State, group: &mut Group, front: FrontId) -> Effect {
    let served = state.served_by(front);
    if let Some(member) = served {
        state.outdated.set(true);
        note_gone(group, member, state.agents[&member].record.clone());
    }
    then(move |state| {
        state.cancel(front, None);
        state.fronts.remove(&front);
        if let Some(member) = served {
            state.release(member);
        }
    })
}

/// Catches up on the agents that ended while no daemon ran.
pub fn note_deaths(state: &State, group: &mut Group) -> Effect {
    let unseen =
        state.holders().filter(|(member, holder)| state.agents[member].record.online && !holder.server.is_alive());
    let dead: Vec<_> = unseen.map(|(member, _)| member).collect();
    dead.iter().for_each(|member| note_gone(group, *member, state.agents[member].record.clone()));
    then(move |state| dead.into_iter().for_each(|member| state.reload(member)))
}

/// If this fails, the next daemon makes up for it.
fn note_gone(group: &mut Group, member: MemberId, record: Record) {
    let _ = group.change(|tx| Record { seen_at: tx.now, online: false, ..record }.save(tx, member));
}

/// Frees the mailbox of a server that outlives its agent. Being refused, that stays away until it has a request.
pub fn leave(state: &State, group: &mut Group, front: FrontId) -> Effect {
    let Some(member) = state.served_by(front) else { return then(|_| {}) };
    state.outdated.set(true);
    let mut record = state.agents[&member].record.clone();
    record.holder.iter_mut().for_each(|holder| holder.has_left = true);
    note_gone(group, member, record);
    then(move |state| {
        let left = Code::Unavailable.error("this agent's terminal was closed", "Try again.");
        state.respond(front, &Response::Refused(left));
        state.release(member);
    })
}

/// Who a command speaks for, and whether it runs inside an agent.
fn command(
    state: &State,
    group: &mut Group,
    name: Option<Name>,
    project: &Project,
    inside: Option<Origin>,
    lineage: &[Process],
) -> Result<(MemberId, bool)> {
    let named = name
        .as_ref()
        .and_then(|name| state.roster.named(name).find(|member| member.kind == Kind::Agent))
        .map(|member| member.id);
    // A command that was left in the background is still its agent's.
    let lineage = &[lineage, &lineage.first().map(|process| process.former_lineage()).unwrap_or_default()].concat();
    let is_shared = inside.is_none() && shared::is_above(&state.mesh, lineage)?;
    let inside = inside.or_else(|| (is_shared || state.spawner_above(lineage).is_some()).then(Origin::default));
    let known = inside.as_ref().and_then(|origin| state.agent_from(origin));
    let mut around = known.map_or_else(|| state.agents_above(lineage), |member| vec![member]);
    if known.is_none() && matches!(inside, Some(Origin { process: None, conversation: Some(_) })) {
        // An agent that lists its conversations does not have this one, whichever process it descends from.
        around.retain(|member| state.agents[member].other_conversations.is_empty());
    }
    match (&around[..], name) {
        ([], None) if inside.is_some() => Err(unknown_agent()),
        ([], None) => Ok((state.person, false)),
        ([], Some(name)) => {
            let record = named.map(|member| state.agents[&member].record.clone()).unwrap_or_default();
            if inside.is_some() && record.holder.is_some() {
                return Err(impersonation());
            }
            let seen =
                |tx: &mut Tx, member| Record { seen_at: tx.now, ..record.clone() }.save(tx, member).map(|()| member);
            let member = match named {
                // Noting every use would cost every command a write.
                Some(member) if state.now - record.seen_at < Span::seconds(600) => member,
                Some(member) => group.change(|tx| seen(tx, member)).unwrap_or(member),
                None => group.change(|tx| add(state, tx, name, project).and_then(|member| seen(tx, member)))?,
            };
            Ok((member, inside.is_some()))
        }
        ([member], None) => Ok((*member, true)),
        (_, None) => {
            Err(Code::Ambiguous
                .error("this command runs inside a client that has several agents", "Say which with --as."))
        }
        (_, Some(_)) => {
            named.filter(|member| around.contains(member)).map(|member| (member, true)).ok_or_else(impersonation)
        }
    }
}

fn unknown_agent() -> Error {
    Code::Forbidden.error(
        "this runs inside a coding agent that is not connected to moot",
        "Ask your person to run `moot install` and restart you, or take a name of your own with --as.",
    )
}

pub(super) fn impersonation() -> Error {
    Code::Forbidden.error("an agent cannot use --as to be another", "Leave --as out.")
}

impl State {
    pub(super) fn holders(&self) -> impl Iterator<Item = (MemberId, &Holder)> {
        self.agents.iter().filter_map(|(member, agent)| Some((*member, agent.record.holder.as_ref()?)))
    }

    /// The agents whose servers are running, whether or not they are connected.
    pub fn with_running_server(&self) -> Vec<MemberId> {
        let runs = |holder: &Holder| holder.launcher != Some(holder.server) && holder.server.is_alive();
        self.holders().filter(|(_, holder)| runs(holder)).map(|(member, _)| member).collect()
    }

    /// The agent that a hook or a command comes from, by what its client told it.
    pub fn agent_from(&self, origin: &Origin) -> Option<MemberId> {
        let host = origin.process.and_then(Process::find);
        let by_process = self.holders().find(|(_, holder)| holder.sole && host.is_some() && holder.host == host);
        let same_conversation =
            |holder: &Holder| origin.conversation.is_some() && holder.conversation == origin.conversation;
        by_process
            .or_else(|| {
                self.holders().find(|(_, holder)| same_conversation(holder) && holder.is_live(Process::is_alive))
            })
            .map(|(member, _)| member)
            .or_else(|| {
                let conversation = origin.conversation.as_ref()?;
                let found = self.agents.iter().find(|(_, agent)| agent.other_conversations.contains(conversation));
                found.map(|(member, _)| *member)
            })
    }

    /// The agent whose mailbox `front` holds.
    pub(super) fn served_by(&self, front: FrontId) -> Option<MemberId> {
        self.caller(front).ok().map(|caller| caller.member).filter(|member| self.agents[member].server == Some(front))
    }

    /// Whether an agent started a server, which so does not come from the settings that its person wrote.
    pub(super) fn is_agents_doing(&self, lineage: &[Process]) -> bool {
        self.spawner_above(lineage).is_some() || !self.starters(lineage).is_empty()
    }

    /// The agents from whose shell a server comes, or from a session that they spawned.
    pub(super) fn starters(&self, lineage: &[Process]) -> Vec<MemberId> {
        let is_above = |holder: &Holder| {
            let has_other_server = Some(&holder.server) != lineage.first() && holder.server.is_alive();
            // A client that runs several agents is the parent of each one's server.
            let above = lineage.iter().skip(if holder.sole { 1 } else { 2 });
            has_other_server
                && holder.launcher != Some(holder.server)
                && above.into_iter().any(|process| holder.host == Some(*process))
        };
        let spawner = self.spawner_above(lineage).and_then(|spawner| spawner.member);
        let above = self.holders().filter(|(_, holder)| is_above(holder)).map(|(member, _)| member);
        above.chain(spawner.filter(|member| self.agents.contains_key(member))).collect()
    }

    /// The agents of the nearest client process that `lineage` descends from.
    fn agents_above(&self, lineage: &[Process]) -> Vec<MemberId> {
        let mut hosted = lineage.iter().map(|process| {
            let agents =
                self.holders().filter(|(_, holder)| holder.host == Some(*process) && holder.is_live(Process::is_alive));
            agents.map(|(member, _)| member).collect::<Vec<_>>()
        });
        hosted.find(|agents| !agents.is_empty()).unwrap_or_default()
    }

    /// Makes `front` the agent's server.
    fn serve(&mut self, member: MemberId, front: FrontId) {
        self.release(member);
        if let Some(agent) = self.agents.get_mut(&member) {
            tracing::info!(agent = member.0.0, "online");
            (agent.server, agent.presence, agent.doorbell) =
                (Some(front), Presence::new(self.now), Doorbell::new(self.now));
        }
    }

    /// Takes the agent from its server, which must say hello again if it still runs.
    pub fn release(&mut self, member: MemberId) {
        self.reload(member);
        let Some(agent) = self.agents.get_mut(&member) else { return };
        agent.feed = None;
        agent.other_conversations.clear();
        let Some(server) = agent.server.take() else { return };
        tracing::info!(agent = member.0.0, "offline");
        self.hang_up(server);
    }

    pub(super) fn hang_up(&mut self, front: FrontId) {
        self.cancel(front, None);
        if let Some(front) = self.fronts.remove(&front) {
            front.outlet.close();
        }
    }
}
