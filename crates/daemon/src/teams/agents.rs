//! Which agents a team knows of, here and elsewhere, and what they are doing.

use std::collections::BTreeMap;

use agentmoot_crypto::Signed;
use agentmoot_hub::{Member, members};
use agentmoot_protocol::ops::agents::{Membership, Peer};
use agentmoot_protocol::{Address, Id, Kind, Name, Result, Status, Timestamp, Visibility, limits, quote};
use agentmoot_team::link::{Note, Up};
use agentmoot_team::{Act, Agent, Author, MachineId, PeerId};

use super::{Team, TeamId};
use crate::chores::Chore;
use crate::far::Remote;
use crate::state::{State, vital};
use crate::writer::{Effect, then};

/// What the hub has been told of this machine's agents.
#[derive(Default)]
pub struct Told {
    /// Each one's name, and whether it hides, by handle. `None` stands for what the roster has.
    agents: Option<BTreeMap<Id, (Name, bool)>>,
    is_current: bool,
    pub cards: Option<Vec<Peer>>,
}

impl Told {
    pub fn forget_agents(&mut self) {
        (self.agents, self.is_current) = (None, false);
    }
}

/// The branch of each agent's folder, as it was lately. A busy machine announces ten times a second.
#[derive(Default)]
pub struct Branches {
    by_folder: BTreeMap<String, Option<String>>,
    until: Timestamp,
}

impl Branches {
    fn of(&mut self, folder: &str) -> Option<String> {
        self.by_folder.entry(folder.into()).or_insert_with(|| agentmoot_host::branch_of(folder.as_ref())).clone()
    }
}

/// Tells each team what this machine's agents are doing, if that has changed.
pub fn announce() -> Effect {
    then(|state| {
        let live: Vec<_> = state.teams.all.values().filter(|team| team.is_live()).map(|team| team.id).collect();
        let mut branches = std::mem::take(&mut state.teams.branches);
        if branches.until <= state.now {
            branches = Branches { until: state.now + limits::FRESH_BRANCH, ..Branches::default() };
        } else {
            // One may have changed since, and nothing else may happen to make that known.
            state.chores.plan(Chore::Announce, branches.until);
        }
        live.into_iter().for_each(|team| vital(state.announce_to(team, &mut branches)));
        state.teams.branches = branches;
    })
}

impl State {
    /// The local agents whose projects are bound to a team.
    pub(super) fn bound_to<'a>(&'a self, team: &'a Team) -> impl Iterator<Item = &'a Member> {
        let is_bound =
            |member: &&Member| member.project.iter().any(|project| team.membership.projects.contains(project));
        self.roster.members().filter(|member| member.kind == Kind::Agent).filter(is_bound)
    }

    fn is_hidden(&self, member: &Member) -> bool {
        self.agents.get(&member.id).is_some_and(|agent| agent.record.profile.hidden)
    }

    /// Something has happened that may have changed what an agent is doing.
    pub fn plan_announcement(&mut self) {
        if !self.teams.all.is_empty() {
            self.chores.plan(Chore::Announce, self.now + limits::MARKS_DELAY);
        }
    }

    /// An agent came, went, moved or was renamed, or a project was bound.
    pub fn agents_changed(&mut self) {
        self.teams.handles = self.agents.keys().map(|member| (self.teams.handle(*member), *member)).collect();
        self.teams.all.values_mut().for_each(|team| team.told.is_current = false);
    }

    /// The deeds that bring the team's list of this machine's agents up to date.
    pub(super) fn agent_news(&self, team: &mut Team) -> Vec<Act> {
        let Some(me) = team.me().ok().map(|(me, _)| me.id).filter(|_| !team.told.is_current) else { return Vec::new() };
        let listed = |agent: &Agent| (agent.handle, (agent.address.name().clone(), agent.hidden));
        let mut told = team.told.agents.take().unwrap_or_else(|| team.roster.agents_on(me).map(listed).collect());
        let mut wanted: BTreeMap<_, _> = self
            .bound_to(team)
            .map(|member| (self.teams.handle(member.id), (member.address.name().clone(), self.is_hidden(member))))
            .collect();
        // An agent stays until its queued mail has gone, even one that the team has not heard of yet.
        let mut is_final = true;
        for sender in team.outbox.senders() {
            let Author::Agent(handle) = self.author(sender) else { continue };
            if !wanted.contains_key(&handle) {
                let name = members::get(&self.mesh, sender).ok().map(|member| member.address.name().clone());
                let name = name.filter(|name| wanted.values().all(|(other, _)| other != name));
                wanted.extend(name.or_else(|| handle.as_str().parse().ok()).map(|name| (handle, (name, true))));
                is_final = false;
            }
        }
        let retired = told.extract_if(.., |handle, _| !wanted.contains_key(handle));
        let mut acts: Vec<_> = retired.map(|(handle, _)| Act::Retire { handle }).collect();
        for (handle, agent) in &wanted {
            if told.get(handle) == Some(agent) {
                continue;
            }
            // Whoever still has the name there makes way, as when two swapped names offline.
            let holder = told.iter().find(|(other, (name, _))| *other != handle && *name == agent.0);
            let aside = holder.and_then(|(other, _)| Some((*other, (other.as_str().parse().ok()?, true))));
            for (handle, (name, hidden)) in aside.into_iter().chain([(*handle, agent.clone())]) {
                acts.push(Act::Agent { handle, name: name.clone(), hidden });
                told.insert(handle, (name, hidden));
            }
        }
        (team.told.is_current, team.told.agents) = (is_final && told == wanted, Some(told));
        acts
    }

    fn announce_to(&mut self, id: TeamId, branches: &mut Branches) -> Result<()> {
        let team = self.teams.get(id)?;
        let Ok((machine, user)) = team.me() else { return Ok(()) };
        let (mut cards, mut changes_at) = (Vec::new(), Vec::new());
        for member in self.bound_to(team).filter(|member| !self.is_hidden(member)) {
            let address = Address::agent(user.name.clone(), machine.name.clone(), member.address.name().clone());
            let project = member.project.as_ref().map(|project| project.folder().into());
            cards.push(Peer { address, project, ..self.card(member, |folder| branches.of(folder))? });
            changes_at.extend(self.standing(member.id).changes_at);
        }
        // Those that run come first, in case not all fit.
        cards.sort_by_key(|card| card.status);
        if team.told.cards.as_ref() != Some(&cards) {
            let note = Signed::new(&team.key, team.roster.root, &Note::Agents(fitting(cards.clone())));
            self.teams.send(team, |mesh| Up::Announce { mesh, note });
            self.teams.get_mut(id)?.told.cards = Some(cards);
        }
        changes_at.into_iter().for_each(|at| self.chores.plan(Chore::Announce, at));
        Ok(())
    }

    pub(super) fn take_cards(&mut self, team: TeamId, from: MachineId, mut cards: Vec<Peer>) {
        for card in &mut cards {
            card.capabilities.truncate(limits::LABEL / 10);
            let Peer { client, model, project, branch, title, summary, capabilities, .. } = card;
            let texts = [client, model, project, branch, title, summary].into_iter().flatten().chain(capabilities);
            texts.for_each(|text| *text = quote::start(text, limits::LABEL).into());
            card.since = card.since.clamped();
        }
        let cards = cards.into_iter().map(|card| (card.address.clone(), card)).collect();
        if self.teams.get_mut(team).is_ok_and(|team| team.cards.insert(from, cards).is_none()) {
            self.meet_machine(Remote { team, machine: from });
        }
    }

    /// A team's agents on other machines.
    pub fn peers_in<'a>(&'a self, team: &'a Team) -> impl Iterator<Item = Peer> {
        let others = team.roster.present_agents().filter(|agent| !agent.hidden && !team.is_me(agent.machine));
        others.map(|agent| {
            let since = team.gone.get(&agent.machine).copied().unwrap_or(agent.since.max(self.started));
            let offline =
                || Peer { unsure: !team.is_live(), ..Peer::offline(agent.address.clone(), Kind::Agent, since) };
            let (name, mesh) = (agent.address.name().clone(), Some(team.name().clone()));
            let card = team.card(agent).cloned().unwrap_or_else(offline);
            Peer { name, mesh, kind: Kind::Agent, channels: team.channels_of(agent.id, false), ..card }
        })
    }

    /// How a member of the local log is addressed, be it of this machine or of a team.
    pub fn address_of(&self, member: agentmoot_hub::MemberId) -> Option<Address> {
        match self.teams.unpack(member.0) {
            Some((team, peer)) => team.roster.address_of(PeerId(peer)),
            None => self.roster.member(member).map(|member| member.address.clone()),
        }
    }
}

/// As many as fit in one note. A hub ends the link of a machine that sends more.
pub(super) fn fitting<T: serde::Serialize>(mut items: Vec<T>) -> Vec<T> {
    let mut room = limits::NOTE - 1024;
    items.retain(|item| {
        room.checked_sub(agentmoot_protocol::wire::encode(item).len()).map(|left| room = left).is_some()
    });
    items
}

impl Team {
    pub fn online_machines(&self) -> Vec<MachineId> {
        self.cards.keys().copied().collect()
    }

    pub fn card(&self, agent: &Agent) -> Option<&Peer> {
        self.cards.get(&agent.machine)?.get(&agent.address)
    }

    /// What a peer on another machine was last said to be doing. `None` if no machine of its is online.
    pub fn status_of(&self, peer: PeerId) -> Option<Status> {
        let card = self.roster.agents.get(&peer).and_then(|agent| self.card(agent));
        let is_online = || self.roster.machines_of(peer).iter().any(|machine| self.cards.contains_key(machine));
        card.map(|card| card.status).or_else(|| is_online().then_some(Status::Idle))
    }

    /// The channels and groups that a peer is in. Unlisted and private ones count only for a peer's own eyes.
    pub fn channels_of(&self, peer: PeerId, is_own: bool) -> Vec<Membership> {
        let rooms = self.me().into_iter().flat_map(|(_, user)| self.roster.rooms_known_to(user));
        let rooms = rooms.filter(|room| is_own || room.charter.visibility == Visibility::Public);
        let seat = |room: &agentmoot_team::Room| {
            Some(Membership { role: room.charter.seats.get(&peer)?.clone(), address: self.target(room.place()) })
        };
        rooms.filter_map(seat).collect()
    }
}
