//! Sealed words between two machines, and the person's other machines.

use std::collections::{BTreeSet, HashSet};

use agentmoot_crypto::{Sealed, Signed};
use agentmoot_hub::Group;
use agentmoot_protocol::{Address, Id, Result, wire};
use agentmoot_team::link::{Note, Up};
use agentmoot_team::{Machine, MachineId};
use serde::{Deserialize, Serialize};

use super::{Poll, Team, TeamId};
use crate::approvals::{self, Word};
use crate::far::{self, Remote};
use crate::state::State;
use crate::writer::Effect;

/// What one machine seals for another.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Whisper {
    /// Heard only from a machine of the same user.
    Approvals(Word),
    Sessions(far::Word),
}

/// What this machine does about a sealed note. `None` if that does not open, or is not its signer's to say.
pub(super) fn overhear(
    state: &State,
    group: &mut Group,
    team: &Team,
    from: &Machine,
    id: Id,
    content: &Sealed,
) -> Option<Effect> {
    let (_, me) = team.me().ok()?;
    match wire::decode(&content.open(0, &team.key, &team.roster.context(from, id)).ok()?).ok()? {
        Whisper::Approvals(word) => (from.user == me.id).then(|| approvals::hear(state, group, team, from, id, word)),
        Whisper::Sessions(word) => Some(far::hear(state, group, Remote { team: team.id, machine: from.id }, id, word)),
    }
}

/// The machines of one team that were asked, each as `user/machine`.
pub struct Asked {
    pub machines: Vec<(MachineId, Address)>,
    pub poll: Poll<Word>,
    /// The hub was in reach, so the question may have arrived.
    pub was_sent: bool,
}

impl Team {
    pub fn address_of_machine(&self, machine: &Machine) -> Address {
        Address::machine_of(self.roster.user_of(machine).name.clone(), machine.name.clone())
    }
}

impl State {
    pub fn whisper(&self, team: TeamId, to: MachineId, id: Id, word: &Whisper) -> Result<()> {
        let team = self.teams.get(team)?;
        let content = Sealed::new(
            &team.key,
            [team.roster.machines[&to].key],
            &team.roster.context(team.me()?.0, id),
            &wire::encode(word),
        )?;
        let note = Signed::new(&team.key, team.roster.root, &Note::Sealed { id, content });
        self.teams.send(team, |mesh| Up::Relay { mesh, to, id, note });
        Ok(())
    }

    /// Says a word to each of the person's other machines, once, through a team that is in reach if any is.
    pub fn ask_siblings(&mut self, word: &Word) -> Result<Vec<Asked>> {
        let word = &Whisper::Approvals(word.clone());
        let mut teams: Vec<_> = self.teams.all.values().collect();
        teams.sort_by_key(|team| !team.is_live());
        let (mut seen, mut groups) = (HashSet::new(), Vec::new());
        for (team, (this, me)) in teams.into_iter().filter_map(|team| Some((team, team.me().ok()?))) {
            let others = me.machines.iter().map(|id| &team.roster.machines[id]);
            let others = others.filter(|machine| machine.id != this.id && seen.insert(machine.key));
            let machines: Vec<_> = others.map(|machine| (machine.id, team.address_of_machine(machine))).collect();
            groups.extend((!machines.is_empty()).then_some((team.id, team.is_live(), machines)));
        }
        let ask = |(team, was_sent, machines): (_, bool, Vec<(MachineId, _)>)| {
            let (id, to) =
                (Id::fresh(self.now), machines.iter().filter(|_| was_sent).map(|(id, _)| *id).collect::<BTreeSet<_>>());
            to.iter().try_for_each(|machine| self.whisper(team, *machine, id, word))?;
            Ok(Asked { machines, poll: self.teams.whispers.open(id, to, self.now), was_sent })
        };
        groups.into_iter().map(ask).collect()
    }
}
