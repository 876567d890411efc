//! What other machines may do with this one's sessions. A grant is to a key, never to a name.

use agentmoot_host::Process;
use agentmoot_hub::{Mesh, Tx};
use agentmoot_protocol::ops::audit::{AuditKind, Note};
use agentmoot_protocol::ops::grants::{Grantee, MachineGrant, Power};
use agentmoot_protocol::{Code, Error, Id, Result, Seq, wire};
use agentmoot_team::{Machine, MachineId};
use agentmoot_terminal::launch::Environment;

use super::{Remote, Word};
use crate::calls::Call;
use crate::state::State;
use crate::teams::{Team, TeamId};

/// What another machine's spawns get of the shell that granted them: where things are, and nothing secret.
const INHERITED: &str = "HOME USER LOGNAME SHELL PATH LANG LC_ALL LC_CTYPE TZ TMPDIR \
                         XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_RUNTIME_DIR";

pub struct Row {
    to: Remote,
    power: Power,
    pub environment: Environment,
}

impl Row {
    fn all(mesh: &Mesh) -> Result<Vec<Self>> {
        let sql = "SELECT team, machine, power, environment FROM machine_grants ORDER BY team, machine, power";
        let row = |(team, machine, power, environment): (TeamId, Seq, String, Vec<u8>)| {
            let (to, power) = (Remote { team, machine: MachineId(machine) }, power.parse().map_err(Error::internal)?);
            Ok(Self { to, power, environment: wire::decode(&environment)? })
        };
        mesh.db.all(sql, &[])?.into_iter().map(row).collect()
    }
}

pub fn add(state: &State, tx: &Tx, call: &Call, grantee: &Grantee) -> Result<()> {
    let (powers, machines) = (grantee.powers()?, state.grantees(call, grantee)?);
    for (team, machine) in machines {
        team.check_accepted(machine)?;
        for power in &powers {
            let environment = if *power == Power::Spawn { inherited(call)? } else { Vec::new() };
            let sql = "INSERT OR REPLACE INTO machine_grants VALUES (?1, ?2, ?3, ?4)";
            tx.db.run(sql, &[&team.id, &machine.id.0, &power.to_string(), &wire::encode(&environment)])?;
            noted(state, tx, team, machine, format!("granted {power}"))?;
        }
    }
    Ok(())
}

/// Returns whether there was any to take back.
pub fn remove(state: &State, tx: &Tx, call: &Call, grantee: &Grantee) -> Result<bool> {
    let (powers, machines, mut was_any) = (grantee.powers()?, state.grantees(call, grantee)?, false);
    for Row { to, power, .. } in Row::all(tx)?.into_iter().filter(|row| powers.contains(&row.power)) {
        if let Some((team, machine)) = state.present(to)
            && machines.iter().any(|(_, named)| named.key == machine.key)
        {
            let sql = "DELETE FROM machine_grants WHERE team = ?1 AND machine = ?2 AND power = ?3";
            was_any |= tx.db.run(sql, &[&to.team, &to.machine.0, &power.to_string()])? > 0;
            noted(state, tx, team, machine, format!("no longer granted {power}"))?;
        }
    }
    Ok(was_any)
}

pub fn list(state: &State, mesh: &Mesh) -> Result<Vec<MachineGrant>> {
    let shown = Row::all(mesh)?.into_iter().filter_map(|row| {
        let (team, machine) = state.present(row.to)?;
        Some(MachineGrant { family: row.power, machine: team.address_of_machine(machine), mesh: team.name().clone() })
    });
    Ok(shown.collect())
}

fn inherited(call: &Call) -> Result<Environment> {
    let mut environment = call.caller.process.and_then(Process::environment).ok_or_else(|| {
        Code::Unavailable.error(
            "the daemon cannot read this command's PATH and HOME, which that machine's sessions would need",
            "Run `moot daemon stop`, and start it outside any sandbox.",
        )
    })?;
    environment.retain(|(name, _)| INHERITED.split(' ').any(|kept| name == kept));
    Ok(environment)
}

fn noted(state: &State, tx: &Tx, team: &Team, machine: &Machine, change: String) -> Result<()> {
    state.teams.rewritten.set(true);
    state.outdated.set(true);
    let note = Note::new(AuditKind::Grant, state.actor(state.person), team.address_of_machine(machine), change);
    state.audit(tx, note.within(Some(team.name())))
}

impl State {
    fn grantees(&self, call: &Call, grantee: &Grantee) -> Result<Vec<(&Team, &Machine)>> {
        let mut machines = Vec::new();
        if let Some(name) = &grantee.user {
            let (team, user) = self.find_user(call, name)?;
            let others = user.machines.iter().filter(|id| !team.is_me(**id));
            machines.extend(others.map(|id| (team, &team.roster.machines[id])));
        }
        if let Some(target) = &grantee.machine {
            machines.extend(self.find_machine(call, target)?);
        }
        if machines.is_empty() {
            let hint = "Name another. `moot machine invite` adds one of your own.";
            return Err(Code::InvalidInput.error("that is only this machine, which needs no grant", hint));
        }
        Ok(machines)
    }

    /// A machine that is in two teams with this one has its grants in both.
    pub(super) fn grant_to(&self, remote: Remote, power: Power) -> Option<&Row> {
        let key = |remote| self.present(remote).map(|(_, machine)| machine.key);
        let asker = key(remote)?;
        self.far.grants.iter().find(|row| row.power == power && key(row.to) == Some(asker))
    }

    /// Also tells the machines for which it is news that they may watch, or no longer.
    pub fn load_machine_grants(&mut self) -> Result<()> {
        let old = std::mem::replace(&mut self.far.grants, Row::all(&self.mesh)?);
        for (these, those, shows) in [(&self.far.grants, &old, true), (&old, &self.far.grants, false)] {
            let is_news = |row: &&Row| {
                row.power == Power::Watch && !those.iter().any(|one| (one.to, one.power) == (row.to, row.power))
            };
            for row in these.iter().filter(is_news).filter(|row| self.present(row.to).is_some()) {
                self.tell_far(row.to, Id::fresh(self.now), Word::Shows(shows));
            }
        }
        Ok(())
    }
}
