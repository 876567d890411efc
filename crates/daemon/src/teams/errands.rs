//! Deeds that a call has this machine make. They need the hub, and do not queue.

use std::collections::VecDeque;
use std::rc::Rc;

use agentmoot_hub::{Group, Tx};
use agentmoot_protocol::catalogue::Operation;
use agentmoot_protocol::{Code, Error, Id, Result, Seq, Timestamp, limits, wire};
use agentmoot_team::{Act, Roster};

use super::{Team, TeamId};
use crate::calls::{Call, Progress, Step};
use crate::link::silent;
use crate::state::State;

type Make = dyn Fn(&Team) -> Result<Act>;
type Sequel = dyn Fn(&State, &mut Tx, &Roster) -> Result<()>;

#[derive(Clone)]
pub struct Errand {
    pub id: Id,
    /// It runs anew whenever the hub finds the deed stale.
    pub make: Rc<Make>,
    /// A change to the local store that commits together with the deed.
    pub sequel: Option<Rc<Sequel>>,
    pub made_at: Option<Seq>,
    pub until: Timestamp,
}

/// The deeds of one call, which are made one after the other.
pub struct Plan {
    team: TeamId,
    /// Of the first deed. The same call with the same key gives the same ids, so a retry changes nothing.
    pub id: Id,
    errands: VecDeque<Errand>,
    began: Timestamp,
}

impl Plan {
    pub fn new<O: Operation>(state: &State, call: &Call, team: &Team, op: &O) -> Self {
        let (caller, input) = (state.teams.handle(call.caller.member), blake3::hash(&wire::encode(op)));
        let id = Id::derived(&format!("{caller} {} {} {input}", call.key, O::SPEC.name));
        Self { team: team.id, id, errands: VecDeque::new(), began: state.now }
    }

    pub fn deed(mut self, make: impl Fn(&Team) -> Result<Act> + 'static) -> Self {
        let id = self.errands.back().map_or(self.id, |last| Id::derived(last.id.as_str()));
        let until = self.began + limits::HUB_PATIENCE.times(2);
        self.errands.push_back(Errand { id, make: Rc::new(make), sequel: None, made_at: None, until });
        self
    }

    pub fn act(self, act: Act) -> Self {
        self.deed(move |_| Ok(act.clone()))
    }

    /// Adds a sequel to the last deed. It may run twice.
    pub fn and(mut self, sequel: impl Fn(&State, &mut Tx, &Roster) -> Result<()> + 'static) -> Self {
        if let Some(last) = self.errands.back_mut() {
            last.sequel = Some(Rc::new(sequel));
        }
        self
    }

    /// `finish` gives the call's output once every deed is in this machine's roster.
    pub fn run<T: serde::Serialize>(
        mut self,
        state: &State,
        group: &mut Group,
        finish: impl Fn(&mut State, &Call) -> Result<T> + 'static,
    ) -> Result<Step> {
        let team = state.teams.get(self.team)?;
        // An earlier daemon made these, and did not live to answer.
        for errand in self.errands.iter().filter(|errand| team.roster.has(errand.id)) {
            errand.sequel.iter().try_for_each(|sequel| group.change(|tx| sequel(state, tx, &team.roster)))?;
        }
        Ok(Box::new(move |state, call| match self.advance(state)? {
            Some(waiting) => Ok(waiting),
            None => Ok(Progress::Done(wire::encode(&finish(state, call)?))),
        }))
    }

    fn advance(&mut self, state: &mut State) -> Result<Option<Progress>> {
        // A team is gone after the deed by which this machine left it.
        let Ok(team) = state.teams.get(self.team) else { return Ok(None) };
        while self.errands.pop_front_if(|errand| team.roster.has(errand.id)).is_some() {}
        let Some(errand) = self.errands.front() else { return Ok(None) };
        team.check_standing()?;
        let trouble = state.teams.trouble(team);
        let until = if trouble.is_some() { self.began + limits::HUB_PATIENCE } else { errand.until };
        let is_listed = team.errands.iter().any(|listed| listed.id == errand.id);
        if until <= state.now {
            let error = unmade(team, trouble, team.made_at(errand.id).is_some());
            state.teams.get_mut(self.team)?.errands.retain(|listed| listed.id != errand.id);
            return Err(error);
        }
        if !is_listed {
            state.teams.link(team).inspect(|link| link.nudge());
            state.teams.get_mut(self.team)?.errands.push(errand.clone());
        }
        Ok(Some(Progress::Await(errand.id, until)))
    }
}

fn unmade(team: &Team, trouble: Option<&Error>, was_sent: bool) -> Error {
    let cause = trouble.cloned().unwrap_or_else(|| silent(&team.membership.hub.url));
    let outcome = if was_sent { "so it is not known whether this took effect" } else { "and only messages queue" };
    let hint = if cause.code == Code::Timeout { "See `moot status`, and try again.".into() } else { cause.hint };
    cause.code.error(format!("{}, {outcome}", cause.message), hint)
}
