//! Sends each hub what waits for it: first the agents, then other deeds, then the letters.

use std::borrow::Cow;

use agentmoot_crypto::Signed;
use agentmoot_hub::Group;
use agentmoot_protocol::{Error, Id, Seq, Timestamp, wire};
use agentmoot_team::link::Up;
use agentmoot_team::{Act, Deed, PeerId, Record, Roster};

use super::{Following, Outgoing, Team, TeamId};
use crate::chores::Chore;
use crate::link::{Line, Link};
use crate::state::State;
use crate::writer::Effect;

impl Team {
    /// Whatever the hub has not stored is to be made and sent again.
    pub(super) fn start_over(&mut self) {
        self.attempt += 1;
        self.told.forget_agents();
        self.errands.iter_mut().for_each(|errand| errand.made_at = None);
        self.outbox.start_over();
    }

    /// How far the log had been read when a record was made.
    pub(super) fn made_at(&self, id: Id) -> Option<Seq> {
        self.outbox.made_at(id).or_else(|| self.errands.iter().find(|errand| errand.id == id)?.made_at)
    }

    /// A letter without the people and agents that have gone since it was sent, unless that leaves nobody.
    fn for_those_left<'a>(&self, outgoing: &'a Outgoing) -> Cow<'a, Outgoing> {
        let has_gone = |peer| self.roster.address_of(peer).is_some() && self.roster.machines_of(peer).is_empty();
        let to: Vec<_> = outgoing.to.iter().copied().filter(|place| !has_gone(PeerId(place.0))).collect();
        match (1..outgoing.to.len()).contains(&to.len()) {
            true => Cow::Owned(Outgoing { to, ..outgoing.clone() }),
            false => Cow::Borrowed(outgoing),
        }
    }

    /// What this machine's own roster has against a deed that the hub has rejected. The rules are the same,
    /// so an honest refusal can be given in moot's own words.
    pub(super) fn objection(&self, id: Id, now: Timestamp) -> Option<Error> {
        let act = (self.errands.iter().find(|errand| errand.id == id)?.make)(self).ok()?;
        let deed = Signed::new(&self.key, self.roster.root, &Deed { id, act });
        Roster::clone(&self.roster).admit(Seq(self.seq().0 + 1), now, &deed).err()
    }

    /// Returns the record's digest.
    fn submit(&self, link: &Link, id: Id, record: &Record) -> [u8; 32] {
        let record = wire::encode(record);
        let digest = blake3::hash(&record).into();
        link.send(Up::Submit { mesh: self.membership.mesh.clone(), attempt: self.attempt, id, record });
        digest
    }

    fn submit_deed(&self, link: &Link, id: Id, act: Act) {
        self.submit(link, id, &Record::Deed(Signed::new(&self.key, self.roster.root, &Deed { id, act })));
    }
}

impl State {
    /// It runs at the end of every round, and does nothing where nothing waits.
    pub fn transmit(&mut self) {
        let teams: Vec<_> = self.teams.all.keys().copied().collect();
        teams.into_iter().for_each(|team| self.transmit_for(team));
    }

    fn transmit_for(&mut self, id: TeamId) {
        // The team is taken out meanwhile, so that it can change while the rest is read.
        let Some(mut team) = self.teams.all.remove(&id) else { return };
        let (mut failed, mut has_more) = (Vec::new(), false);
        if let Some(link) = self.teams.link(&team).filter(|link| matches!(link.line, Line::Up(_))) {
            match team.following {
                Following::No => {
                    let (mesh, after) = (team.membership.mesh.clone(), team.cursor.get().unwrap_or_default());
                    link.send(Up::Follow { mesh, after });
                    team.following = Following::Asked;
                }
                Following::Yes { pause_ends, .. } if team.is_live() && pause_ends <= self.now => {
                    for act in self.agent_news(&mut team) {
                        team.submit_deed(link, Id::fresh(self.now), act);
                    }
                    failed = self.submit_errands(&mut team, link);
                    has_more = self.submit_letters(&mut team, link);
                }
                _ => {}
            }
        }
        if has_more || !team.unsendable.is_empty() {
            self.chores.plan(Chore::Transmit, self.now);
        }
        self.teams.all.insert(id, team);
        failed.into_iter().for_each(|(errand, error)| self.fail(errand, &error));
    }

    /// Returns those that cannot be made.
    fn submit_errands(&self, team: &mut Team, link: &Link) -> Vec<(Id, Error)> {
        let (mut errands, mut failed) = (std::mem::take(&mut team.errands), Vec::new());
        errands.retain_mut(|errand| {
            if errand.made_at.is_some() {
                return true;
            }
            // Its caller has been told that it did not happen.
            if errand.until <= self.now {
                return false;
            }
            errand.made_at = Some(team.seq());
            let sent = (errand.make)(team).map(|act| team.submit_deed(link, errand.id, act));
            sent.map_err(|error| failed.push((errand.id, error))).is_ok()
        });
        team.errands = errands;
        failed
    }

    /// Returns whether more could go.
    fn submit_letters(&self, team: &mut Team, link: &Link) -> bool {
        let (mut outbox, mut unsendable) = (std::mem::take(&mut team.outbox), Vec::new());
        let has_more = outbox.transmit(team.seq(), |outgoing| {
            let outgoing = &*team.for_those_left(outgoing);
            let (id, from) = (outgoing.id, self.author(outgoing.sender));
            let letter = team
                .me()
                .and_then(|_| team.check_secrecy(outgoing))
                .and_then(|()| team.check_keys(from, outgoing))
                .and_then(|()| team.roster.write(&team.key, id, from, &outgoing.to, &outgoing.content));
            letter
                .map(|letter| team.submit(link, id, &Record::Letter(letter)))
                .map_err(|error| unsendable.push((id, error)))
                .ok()
        });
        team.outbox = outbox;
        team.unsendable.extend(unsendable);
        has_more
    }
}

/// Refuses the letters that could not be made, such as one for an agent that has gone meanwhile.
pub fn refuse_unsendable(state: &mut State, group: &mut Group) -> Effect {
    let failed = state.teams.all.values_mut().flat_map(|team| {
        let id = team.id;
        team.unsendable.drain(..).map(move |failure| (id, failure))
    });
    let failed: Vec<_> = failed.collect();
    let reject = |(team, (id, error))| state.reject(group, &state.teams.all[&team], vec![id], error);
    let effects: Vec<_> = failed.into_iter().map(reject).collect();
    Box::new(move |state, committed| effects.into_iter().for_each(|effect| effect(state, committed)))
}
