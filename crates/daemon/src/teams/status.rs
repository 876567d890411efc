//! `mesh list` and `status`.

use std::collections::btree_map::{BTreeMap, Entry};
use std::time::Instant;

use agentmoot_hub::Group;
use agentmoot_protocol::ops::audit::TeamHead;
use agentmoot_protocol::ops::teams::{LinkState, MeshList, MeshStatus, Meshes, StatusOfMeshes};
use agentmoot_protocol::{Code, Error, Id, Kind, LOCAL, Result, UserRole, limits, wire};
use agentmoot_team::Terms;

use super::{Following, Survey, Team, TeamId};
use crate::calls::{Call, Progress, Step};
use crate::link::{Line, silent};
use crate::state::State;

pub fn list(state: &mut State, call: &mut Call, _: &MeshList) -> Result<Meshes> {
    state.overview(call, |_, status| status)
}

/// A question to this very machine, by way of the hub: it shows that the link carries both ways.
struct Probe {
    survey: Survey,
    sent: Instant,
    round_trip_ms: Option<f64>,
}

pub fn status(state: &State, _: &mut Group, call: &Call, _: StatusOfMeshes) -> Result<Step> {
    let teams: Vec<_> = state.meshes(call, None)?.teams().map(|team| team.id).collect();
    let (mut probes, until) = (BTreeMap::<TeamId, Probe>::new(), state.now + limits::HUB_PATIENCE);
    let mut retrying = Some(teams.clone());
    Ok(Box::new(move |state, call| {
        // A link that is down is tried once more, and its old trouble counts only if it fails again.
        for id in retrying.take().into_iter().flatten() {
            let Ok(team) = state.teams.get(id) else { continue };
            if state.teams.link(team).is_some_and(|link| matches!(link.line, Line::Down { .. })) {
                let hub = team.membership.hub.identity;
                state.teams.links.remove(&hub);
                state.teams.relink(std::time::Duration::ZERO);
            }
        }
        for id in teams.iter().copied() {
            let Ok(team) = state.teams.get(id) else { continue };
            let probe = match probes.entry(id) {
                Entry::Occupied(probe) => probe.into_mut(),
                _ if !team.is_live() && state.teams.trouble(team).is_none() && state.now < until => {
                    return Ok(Progress::Await(id.news(), until));
                }
                Entry::Vacant(place) => {
                    let survey = state.ask(id, team.me.iter().map(|me| me.id).collect(), Id::LEAST);
                    place.insert(Probe { survey, sent: Instant::now(), round_trip_ms: None })
                }
            };
            if !probe.survey.heard().is_empty() {
                // There and back twice: the question, and its answer.
                probe.round_trip_ms.get_or_insert(probe.sent.elapsed().as_micros() as f64 / 2000.0);
            } else if let Some(Progress::Await(id, _)) = probe.survey.pending(state.now).filter(|_| state.now < until) {
                return Ok(Progress::Await(id, until));
            }
        }
        let probed = |team: &Team, status: MeshStatus| match probes.get(&team.id).and_then(|probe| probe.round_trip_ms)
        {
            None if status.problem.is_none() && status.state == LinkState::Connected => {
                MeshStatus { state: LinkState::Offline, problem: Some(silent(&team.membership.hub.url)), ..status }
            }
            round_trip_ms => MeshStatus { round_trip_ms, ..status },
        };
        Ok(Progress::Done(wire::encode(&state.overview(call, probed)?)))
    }))
}

impl State {
    /// How far each team's log has been checked, or what was found wrong with one.
    pub fn team_heads(&self) -> Result<Vec<TeamHead>> {
        let head = |team: &Team| {
            let alarm =
                self.alarms(team)?.pop().map(|alarm| Code::Untrusted.error(alarm.problem, "Ask who runs the hub."));
            let ended = self.teams.trouble(team).filter(|error| matches!(error.code, Code::Untrusted | Code::Conflict));
            match ended.cloned().or(alarm) {
                Some(error) => Err(Error { message: format!("{}: {}", team.name(), error.message), ..error }),
                None => Ok(TeamHead { mesh: team.name().clone(), entry: team.seq(), confirmed: team.is_live() }),
            }
        };
        self.teams.all.values().map(head).collect()
    }

    fn overview(&self, call: &Call, amend: impl Fn(&Team, MeshStatus) -> MeshStatus) -> Result<Meshes> {
        let meshes = self.meshes(call, None)?;
        let local =
            meshes.local.then(|| Ok(MeshStatus { name: LOCAL.to_string(), entry: self.head, ..MeshStatus::default() }));
        let teams = self.teams.all.values().filter(|team| meshes.teams().any(|one| one.id == team.id));
        let teams = teams.map(|team| self.status_of(team, call).map(|status| amend(team, status)));
        Ok(Meshes { meshes: local.into_iter().chain(teams).collect::<Result<_>>()? })
    }

    fn status_of(&self, team: &Team, call: &Call) -> Result<MeshStatus> {
        let state = match (&team.following, self.teams.link(team).map(|link| &link.line)) {
            (Following::Ended(_), _) | (_, Some(Line::Down { lasting: true, .. })) => LinkState::Failed,
            _ if self.teams.trouble(team).is_some() => LinkState::Offline,
            _ if !team.is_live() => LinkState::Connecting,
            _ if team.me().is_err() => LinkState::Failed,
            _ => LinkState::Connected,
        };
        let (me, is_person) = (team.me().ok(), call.caller.kind == Kind::Person);
        let projects =
            team.membership.projects.iter().filter(|project| is_person || Some(*project) == self.project_of(call));
        let is_owner = is_person && me.is_some_and(|(_, user)| user.role == UserRole::Owner);
        let proposed = team.proposed.as_ref().filter(|terms| is_owner && !team.roster.terms.allows(terms));
        let unaccepted = team.roster.present_users().filter(|user| team.is_unaccepted(user.id));
        Ok(MeshStatus {
            name: team.name().to_string(),
            hub: Some(team.membership.hub.url.clone()),
            user: me.map(|(_, user)| user.name.clone()),
            machine: me.map(|(machine, _)| machine.name.clone()),
            role: me.map(|(_, user)| user.role),
            projects: projects.map(|project| project.0.clone()).collect(),
            queued: team.outbox.len(),
            entry: team.seq(),
            round_trip_ms: None,
            problem: self.teams.trouble(team).cloned().or(team.me().err().filter(|_| team.is_live())),
            alarms: self.alarms(team)?,
            unaccepted: unaccepted.map(|user| user.name.clone()).collect(),
            proposed: proposed.map(Terms::admittance),
            state,
        })
    }
}
