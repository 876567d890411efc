//! Wakes that have been stopped, by the person or by a guard, until the person resumes them.

use std::collections::BTreeMap;

use agentmoot_hub::{Group, Member, MemberId, Mesh, Tx};
use agentmoot_protocol::ops::audit::{AuditKind, Note};
use agentmoot_protocol::ops::wakes::{WakesPause, WakesResume, Waking};
use agentmoot_protocol::{Code, Halt, Priority, Result, Seq, Span, Target, wire};

use super::budgets::Overrun;
use crate::calls::{Call, Step};
use crate::chores::Chore;
use crate::mail::notice;
use crate::routes::change_once;
use crate::state::State;
use crate::writer::Effect;

/// In place of an agent: every agent of the machine.
const ALL: MemberId = MemberId(Seq::START);

#[derive(Default)]
pub struct Halts {
    of: BTreeMap<MemberId, Halt>,
    /// Trips that are in force, and have yet to be stored and told.
    untold: BTreeMap<MemberId, Overrun>,
}

impl Halts {
    pub fn load(mesh: &Mesh) -> Result<Self> {
        let rows = mesh.db.all::<(MemberId, Vec<u8>)>("SELECT member, halt FROM halts", &[])?;
        let of = rows.into_iter().map(|(whom, halt)| Ok((whom, wire::decode(&halt)?))).collect::<Result<_>>()?;
        Ok(Self { of, untold: BTreeMap::new() })
    }
}

impl State {
    /// What has stopped a member's wakes. A trip counts for nothing while its limit is off.
    pub fn halt_of(&self, member: MemberId) -> Option<Halt> {
        [ALL, member].into_iter().filter_map(|whom| self.halt_at(whom)).min().filter(|_| member != self.person)
    }

    /// What has stopped the wakes of every agent.
    pub fn machine_halt(&self) -> Option<Halt> {
        self.halt_at(ALL)
    }

    fn halt_at(&self, whom: MemberId) -> Option<Halt> {
        let rules = &self.settings.wakes;
        self.guards.halts.of.get(&whom).copied().filter(|halt| match halt {
            Halt::Paused => true,
            Halt::Loop => rules.loop_exchanges.is_on(),
            Halt::Hourly => rules.hourly.is_on(),
            Halt::Daily => rules.daily.is_on(),
        })
    }

    /// It holds at once, and is stored in the next round.
    pub(super) fn trip(&mut self, member: MemberId, overrun: Overrun) {
        let whom = if overrun == Overrun::Daily { ALL } else { member };
        self.guards.halts.of.insert(whom, overrun.halt());
        self.guards.halts.untold.insert(whom, overrun);
        self.chores.plan(Chore::TellTrips, self.now);
    }

    fn halts_changed(&mut self) {
        self.touched.extend(self.agents.keys());
        self.stirred = true;
        self.plan_announcement();
    }
}

pub fn tell_trips(state: &State, group: &mut Group) -> Effect {
    let trips = state.guards.halts.untold.clone();
    let told = group.change(|tx| trips.iter().try_for_each(|(whom, overrun)| record_trip(state, tx, *whom, *overrun)));
    Box::new(move |state, committed| {
        match committed.clone().and(told) {
            Ok(()) if trips.is_empty() => {}
            Ok(()) => {
                state.guards.halts.untold.retain(|whom, _| !trips.contains_key(whom));
                state.tell_desktop("A guard has stopped waking your agents. Run moot inbox.");
            }
            Err(_) => state.chores.plan(Chore::TellTrips, state.now + Span::seconds(1)),
        }
        state.plan_announcement();
    })
}

/// Stores that a guard has tripped, and tells the person.
fn record_trip(state: &State, tx: &mut Tx, whom: MemberId, overrun: Overrun) -> Result<()> {
    store(tx, whom, overrun.halt())?;
    audit(state, tx, "moot", whom, &format!("stopped: {}", overrun.halt()))?;
    let name = |member| state.address_of(member).map_or("an agent that is gone".into(), |address| address.to_string());
    let rules = &state.settings.wakes;
    let what = match overrun {
        Overrun::Loop { partner } => {
            let (agent, partner, most, time) = (name(whom), name(partner), rules.loop_exchanges, rules.loop_window);
            format!(
                "{agent} and {partner} keep answering each other with no word from you (wakes.loop_exchanges is \
                 {most} in {time}). Only your own mail wakes {agent} now"
            )
        }
        Overrun::Hourly => format!(
            "{} has used its wakes for the hour (wakes.hourly is {}). Only your own mail wakes it now",
            name(whom),
            rules.hourly
        ),
        Overrun::Daily => format!(
            "The agents here have used their wakes for the day (wakes.daily is {}). Only your own mail wakes them now",
            rules.daily
        ),
    };
    let text = format!("{what}; other mail waits. `moot cost` shows who wrote, and `moot wakes resume` goes on.");
    notice(state, tx, state.person, Priority::Next, None, text, None)
}

pub fn pause(state: &State, group: &mut Group, call: &Call, op: WakesPause) -> Result<Step> {
    let agent = named(state, call, op.agent.as_ref())?;
    let whom = agent.map_or(ALL, |agent| agent.id);
    let mut answer = change_once(state, group, call, &wire::encode(&op), |tx| {
        store(tx, whom, Halt::Paused)?;
        audit(state, tx, &state.actor(call.caller.member), whom, "paused")?;
        Ok(Waking { agent: agent.map(|agent| agent.address.clone()), paused: true })
    })?;
    Ok(Box::new(move |state, call| {
        state.guards.halts.untold.remove(&whom);
        state.guards.halts.of.insert(whom, Halt::Paused);
        state.halts_changed();
        answer(state, call)
    }))
}

pub fn resume(state: &State, group: &mut Group, call: &Call, op: WakesResume) -> Result<Step> {
    let agent = named(state, call, op.agent.as_ref())?;
    if let Some(halt) = state.machine_halt().filter(|_| agent.is_some()) {
        return Err(Code::Conflict.error(
            format!("every agent here is held back: {halt}"),
            "Run `moot wakes resume` with no name, and then pause those that should stay quiet.",
        ));
    }
    let whom = agent.map(|agent| agent.id);
    let mut answer = change_once(state, group, call, &wire::encode(&op), |tx| {
        tx.db.run("DELETE FROM halts WHERE ?1 IS NULL OR member = ?1", &[&whom])?;
        audit(state, tx, &state.actor(call.caller.member), whom.unwrap_or(ALL), "resumed")?;
        Ok(Waking { agent: agent.map(|agent| agent.address.clone()), paused: false })
    })?;
    Ok(Box::new(move |state, call| {
        let stays = |other: &MemberId| whom.is_some_and(|whom| whom != *other);
        state.guards.halts.untold.retain(|other, _| stays(other));
        state.guards.halts.of.retain(|other, _| stays(other));
        state.guards.budgets.renew(whom);
        state.budgets_changed();
        state.halts_changed();
        answer(state, call)
    }))
}

fn named<'a>(state: &'a State, call: &Call, agent: Option<&Target>) -> Result<Option<&'a Member>> {
    agent.map(|agent| state.resolve_agent(call, agent)).transpose()
}

fn audit(state: &State, tx: &Tx, actor: &str, whom: MemberId, detail: &str) -> Result<()> {
    let target = if whom == ALL { "every agent".into() } else { state.actor(whom) };
    state.audit(tx, Note::new(AuditKind::Wakes, actor, target, detail))
}

fn store(tx: &Tx, whom: MemberId, halt: Halt) -> Result<()> {
    tx.db.run("INSERT OR REPLACE INTO halts (member, halt) VALUES (?1, ?2)", &[&whom, &wire::encode(&halt)]).map(drop)
}
