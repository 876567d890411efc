//! How far a team message has come on other machines. Each is asked, and signs its answer, so the
//! message's own path carries no receipts and a hub can forge none.

use std::collections::BTreeSet;

use agentmoot_crypto::Signed;
use agentmoot_hub::{MemberId, Post, posts};
use agentmoot_protocol::ops::mail::{self, Progress as Way};
use agentmoot_protocol::{Id, Level, Result, Seq, State as Reached, limits, quote};
use agentmoot_team::link::{Note, Up};
use agentmoot_team::{MachineId, PeerId};

use super::agents::fitting;
use super::{Poll, Team};
use crate::state::State;

pub type Survey = Poll<Vec<Way>>;

impl Survey {
    /// Where a post stands with one recipient on other machines.
    pub fn way(&self, state: &State, post: &Post, recipient: MemberId) -> Option<Way> {
        let (team, peer) = state.teams.unpack(recipient.0).map(|(team, peer)| (team, PeerId(peer)))?;
        let (address, machines, heard) = (team.roster.address_of(peer)?, team.witnesses(peer), self.heard());
        let heard = || machines.iter().filter_map(|machine| heard.get(machine));
        let said = heard().filter_map(|answer| answer.as_ref().ok()).flatten().filter(|way| way.address == address);
        // A person with two machines has read it once either says so.
        if let Some(way) = said.max_by_key(|way| (matches!(way.state, Reached::Read | Reached::Answered), way.state)) {
            return Some(way.clone());
        }
        let (_, entry) = state.teams.unpack(post.origin.as_ref()?.entry)?;
        let (state, reason) = match heard().max_by_key(|answer| answer.as_ref().err()) {
            _ if team.roster.machines_of(peer).is_empty() => {
                (Reached::Stored, "it has left the team; whether it read this first is not known")
            }
            Some(Err(has)) if *has >= entry => (Reached::Arrived, "its machine is offline now, so no more is known"),
            Some(_) if post.message.retracted_at.is_some() => (Reached::Refused, "its sender took it back"),
            Some(_) if post.message.is_stale(state.now) => {
                (Reached::Expired, "it did not reach its machine in the time that its sender set")
            }
            Some(Err(_)) => (Reached::Stored, "its machine is offline; it waits at the hub"),
            Some(Ok(_)) => (Reached::Stored, "its machine has not put it in a mailbox"),
            None if team.is_live() => (Reached::Stored, "its machine did not answer, so no more is known"),
            None => (Reached::Stored, "the hub is out of reach, so no more is known"),
        };
        let steps = vec![mail::Step { state: Reached::Stored, at: post.message.at }];
        Some(Way { address, state, reason: Some(reason.into()), steps, answer: None, too_late: false })
    }
}

impl Team {
    /// The machines that know what became of a peer's mail, even if it is an agent that has been removed.
    fn witnesses(&self, peer: PeerId) -> Vec<MachineId> {
        let machine = self.roster.agents.get(&peer).map(|agent| &self.roster.machines[&agent.machine]);
        let present = machine.filter(|machine| self.roster.user_of(machine).machines.contains(&machine.id));
        present.map_or_else(|| self.roster.machines_of(peer), |machine| vec![machine.id])
    }
}

impl State {
    /// Asks the machines of a post's recipients elsewhere.
    pub fn survey(&mut self, post: &Post) -> Survey {
        let Some((origin, (team, _))) =
            post.origin.as_ref().and_then(|origin| Some((origin, self.teams.unpack(origin.entry)?)))
        else {
            return Survey::default();
        };
        let peers = origin.elsewhere.iter().flatten().filter_map(|recipient| self.teams.unpack(recipient.0));
        let machines = peers.flat_map(|(_, peer)| team.witnesses(PeerId(peer))).collect();
        self.ask(team.id, machines, post.message.id)
    }

    pub(super) fn ask(&mut self, team: super::TeamId, machines: BTreeSet<MachineId>, message: Id) -> Survey {
        let Some(team) = self.teams.all.get(&team).filter(|team| team.is_live()) else { return Survey::default() };
        let id = Id::fresh(self.now);
        let note = Signed::new(&team.key, team.roster.root, &Note::Trace { id, message });
        for to in machines.iter().copied() {
            self.teams.send(team, |mesh| Up::Relay { mesh, to, id, note: note.clone() });
        }
        self.teams.surveys.open(id, machines, self.now)
    }

    pub(super) fn surveyed(&mut self, id: Id, machine: MachineId, mut answer: Result<Vec<Way>, Seq>) {
        for way in answer.iter_mut().flatten() {
            way.reason = way.reason.as_deref().map(|reason| quote::label(quote::start(reason, limits::LABEL)));
            way.steps.truncate(8);
            way.steps.iter_mut().for_each(|step| step.at = step.at.clamped());
        }
        self.teams.surveys.hear(id, machine, answer);
        self.resume(id);
    }

    pub(super) fn answer_survey(&self, team: &Team, asker: MachineId, id: Id, message: Id) {
        let recipients = fitting(self.ways_for(team, asker, message).unwrap_or_default());
        let note = Signed::new(&team.key, team.roster.root, &Note::Traced { id, recipients });
        self.teams.send(team, |mesh| Up::Relay { mesh, to: asker, id: Id::LEAST, note });
    }

    /// Only the sender's own user is told, and never a level or a client's own words.
    fn ways_for(&self, team: &Team, asker: MachineId, message: Id) -> Option<Vec<Way>> {
        let (seq, post) = posts::find(&self.mesh, message).ok()??;
        let (of, sender) = self.teams.unpack(post.sender.0)?;
        let user = team.roster.owner_of(PeerId(sender)).filter(|_| of.id == team.id)?;
        if team.roster.machines[&asker].user != user.id {
            return None;
        }
        let ways = self.progress(seq, &post).ok()?.into_iter().filter_map(|(seats, way)| {
            let member = seats[0].member;
            let reason = match self.level(member, seq, &post) {
                Some(Level::Mute) => None,
                _ => way.reason.as_deref().and_then(|reason| reason.split(':').next()).map(String::from),
            };
            let too_late = post.message.retracted_at.is_some() && self.has_had(seq, &post, &seats, &way).ok()?;
            let former = || {
                let mut agents = team.roster.agents.values();
                agents.rfind(|agent| team.is_me(agent.machine) && agent.handle == self.teams.handle(member))
            };
            let peer = self.peer_in(team, member).or_else(|| Some(former()?.id))?;
            Some(Way { address: team.roster.address_of(peer)?, reason, too_late, ..way })
        });
        Some(ways.collect())
    }
}
