//! Which machine a name means.

use std::collections::HashSet;

use agentmoot_protocol::{Address, Code, Name, Place, Result, Target};
use agentmoot_team::{Machine, MachineId};

use crate::calls::Call;
use crate::state::State;
use crate::teams::{Team, TeamId, only};

/// Another machine, as one team has it. Neither number is ever used for another key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Remote {
    pub team: TeamId,
    pub machine: MachineId,
}

impl Team {
    pub(super) fn remote(&self, machine: &Machine) -> Remote {
        Remote { team: self.id, machine: machine.id }
    }

    pub(super) fn is_own(&self, machine: &Machine) -> bool {
        self.me().is_ok_and(|(_, me)| me.id == machine.user)
    }

    /// Whoever has taken a known name with another key is neither given nor sent anything.
    pub(super) fn check_accepted(&self, machine: &Machine) -> Result<()> {
        if !self.is_unaccepted(machine.user) {
            return Ok(());
        }
        let user = &self.roster.user_of(machine).name;
        Err(Code::Untrusted.error(
            format!("{user} has the name of an earlier user, with another key"),
            format!("Compare numbers with `moot verify {user}`, and accept the key there."),
        ))
    }
}

/// Each machine once, by a team that is in reach if any is.
pub(super) fn distinct<'a>(mut found: Vec<(&'a Team, &'a Machine)>) -> Vec<(&'a Team, &'a Machine)> {
    found.sort_by_key(|(team, machine)| (!team.is_own(machine), !team.is_live()));
    let mut seen = HashSet::new();
    found.retain(|(_, machine)| seen.insert(machine.key));
    found
}

impl State {
    /// `None` once it or this machine has left the team.
    pub(super) fn present(&self, remote: Remote) -> Option<(&Team, &Machine)> {
        let team = self.teams.all.get(&remote.team).filter(|team| team.me().is_ok())?;
        let machine = team.roster.machines.get(&remote.machine)?;
        team.roster.user_of(machine).machines.contains(&machine.id).then_some((team, machine))
    }

    /// As `user/machine`, even after its removal.
    pub(super) fn name_remote(&self, remote: Remote) -> Address {
        let team = self.teams.all.get(&remote.team);
        let known = team.and_then(|team| Some(team.address_of_machine(team.roster.machines.get(&remote.machine)?)));
        known.unwrap_or(Address::person(Name::known("another-machine")))
    }

    pub(super) fn mesh_of(&self, remote: Remote) -> Option<&Name> {
        self.teams.all.get(&remote.team).map(Team::name)
    }

    /// The machine that `target` names, or `None` for this one. A teammate's needs its user's name too, so
    /// that no slip of the hand sends them what was meant for a machine of one's own.
    pub(super) fn find_machine(&self, call: &Call, target: &Target) -> Result<Option<(&Team, &Machine)>> {
        let missing = || {
            let hint = "`moot machine list` shows yours. Write a teammate's as USER/MACHINE.";
            Code::NotFound.error(format!("no machine named \"{}\"", target.place), hint)
        };
        let Place::Member(address) = &target.place else { return Err(missing()) };
        let meshes = self.meshes(call, target.mesh.as_ref())?;
        let found = meshes.teams().filter_map(|team| {
            let (_, me) = team.me().ok()?;
            let user = if address.machine().is_some() { team.roster.user_named(address.user())? } else { me };
            let mut machines = user.machines.iter().map(|id| &team.roster.machines[id]);
            machines.find(|machine| team.address_of_machine(machine).ends_with(address)).map(|machine| (team, machine))
        });
        let here = Address::machine_of(self.member(self.person)?.address.name().clone(), self.machine_name());
        match only(address, distinct(found.collect()))? {
            Some((team, machine)) => Ok((!team.is_me(machine.id)).then_some((team, machine))),
            None if here.ends_with(address) => Ok(None),
            None => Err(missing()),
        }
    }
}
