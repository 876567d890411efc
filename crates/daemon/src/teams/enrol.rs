//! Coming into a team, binding projects to it, and leaving.

use std::collections::BTreeSet;

use agentmoot_crypto::{Fingerprint, SecretKey, Signed};
use agentmoot_hub::{Group, Tx};
use agentmoot_protocol::ops::audit::{AuditKind, Note};
use agentmoot_protocol::ops::teams::{
    Binding, Bound, Departed, Join, MeshAgree, MeshCreate, MeshLeave, MeshUse, Register,
};
use agentmoot_protocol::render::count;
use agentmoot_protocol::wire::{self, Project};
use agentmoot_protocol::{
    Address, Code, Error, Id, Kind, LOCAL, Level, Name, Result, Seq, Timestamp, UserRole, Visibility,
};
use agentmoot_team::link::{Down, Up};
use agentmoot_team::{Act, Admission, Deed, Enrolment, Invitation, Scope, Terms};

use super::errands::Plan;
use super::{Membership, Team, TeamId, machine_key};
use crate::calls::{Call, Progress, Step};
use crate::jobs::Job;
use crate::link::{Connection, Voice, silent};
use crate::state::State;
use crate::writer::Effect;

/// What someone asks of a hub's door.
#[derive(Clone)]
struct Application {
    invitation: Invitation,
    who: Enrolment,
    /// A mesh that exists already will not do.
    founds: bool,
    project: Option<Project>,
    level: Option<Level>,
    voice: Voice,
}

/// How an application went at the hub.
pub struct Entered {
    id: Id,
    application: Application,
    /// The mesh's root, and whether this machine has only now been enrolled.
    outcome: Result<(Fingerprint, bool)>,
}

pub fn join(state: &State, _: &mut Group, call: &Call, op: Join) -> Result<Step> {
    let application = state.application(&op.invite, op.user, op.machine)?;
    apply(state, Application { project: call.caller.project.clone(), level: op.perm, ..application })
}

pub fn register(state: &State, _: &mut Group, _: &Call, op: Register) -> Result<Step> {
    apply(state, state.application(&op.address, op.user, op.machine)?)
}

pub fn create(state: &State, _: &mut Group, call: &Call, op: MeshCreate) -> Result<Step> {
    let meshes = state.meshes(call, None)?;
    let hubs: std::collections::HashSet<_> = meshes.teams().map(|team| team.membership.hub.identity).collect();
    let team = meshes.teams().next().filter(|_| hubs.len() == 1).map_or_else(|| state.team_for(call, None), Ok)?;
    let (machine, user) = team.me()?;
    let who = Enrolment { user: user.name.clone(), machine: machine.name.clone() };
    let invitation = Invitation { mesh: op.name, root: None, ..team.membership.address() };
    let voice = if call.caller.kind == Kind::Person { Error::tamed } else { Error::foreign };
    apply(state, Application { invitation, who, founds: true, project: None, level: None, voice })
}

/// Has the hub enrol this machine, and answers once the roster that it then verifies has the machine.
fn apply(state: &State, application: Application) -> Result<Step> {
    let (key, id, jobs) = (machine_key(&state.home)?, Id::fresh(state.now), state.teams.jobs.clone());
    let mut asking =
        Some((jobs.ok_or_else(|| Error::internal("the daemon is not serving"))?, key, application.clone()));
    Ok(Box::new(move |state, call| {
        if let Some((jobs, key, application)) = asking.take() {
            jobs.clone().spawn(async move {
                let outcome = enter(&key, &application).await;
                jobs.send(vec![Job::Entered(Box::new(Entered { id, application, outcome }))], 0).await;
            });
            return Ok(Progress::Await(id, call.until));
        }
        let Invitation { hub, mesh, .. } = &application.invitation;
        let team = state.teams.on(hub.identity).find(|team| team.membership.mesh == *mesh);
        match team {
            Some(team) if team.is_live() => {
                Ok(Progress::Done(wire::encode(&state.bound(team, application.project.as_ref())?)))
            }
            Some(team) if state.teams.trouble(team).is_none() && state.now < call.until => {
                Ok(Progress::Await(team.id.news(), call.until))
            }
            _ => Err(team.and_then(|team| state.teams.trouble(team)).cloned().unwrap_or_else(|| silent(&hub.url))),
        }
    }))
}

async fn enter(key: &SecretKey, application: &Application) -> Result<(Fingerprint, bool)> {
    let Application {
        invitation: Invitation { hub, mesh, root: named, secret, machine_of, terms, .. },
        who,
        founds,
        ..
    } = application;
    let door = |answer| match answer {
        Down::Door { root, enrolled, .. } => Ok((root, enrolled)),
        _ => Err(Code::Upgrade.error("the hub's answer is not known", "Upgrade moot.")),
    };
    let mut connection = Connection::open(hub, key, application.voice).await?;
    let (root, enrolled) = door(connection.ask(&Up::Knock { mesh: mesh.clone() }).await?)?;
    let admit = |root| {
        secret.map(|secret| Signed::new(&SecretKey::from_secret(&secret), root, &Admission { machine: key.public() }))
    };
    let id = Id::fresh(Timestamp::now());
    let (root, deed, admission) = match root {
        _ if named.is_some() && *named != root => {
            let problem = format!("the hub has no mesh {mesh} with the owner that the link names");
            return Err(Code::Untrusted.error(problem, "Ask for a new invite."));
        }
        Some(_) if *founds => {
            return Err(Code::NameTaken.error(format!("the hub has a mesh named {mesh}"), "Choose another name."));
        }
        Some(root) if enrolled => return Ok((root, false)),
        _ if machine_of.is_some() && secret.is_none() => {
            return Err(Code::Forbidden.error(
                "the link is for a machine with another key",
                "`moot key` prints this one's, for `moot machine add` on your other machine.",
            ));
        }
        Some(_) if named.is_none() && secret.is_some() => {
            return Err(
                Code::Forbidden.error("the owner's invite is used up", "Ask the owner to run `moot invite create`.")
            );
        }
        Some(root) => {
            let act = Act::Enrol { who: who.clone(), admission: admit(root) };
            (root, Signed::new(key, root, &Deed { id, act }), None)
        }
        None => {
            // Those of the link, which its taker was shown, and not what the hub says now.
            let terms = terms.clone();
            let (root, deed) =
                Deed { id, act: Act::Found { mesh: mesh.clone(), owner: who.clone(), terms } }.found(key);
            (root, deed, admit(root))
        }
    };
    door(connection.ask(&Up::Enter { mesh: mesh.clone(), deed, admission }).await?).map(|_| (root, true))
}

pub fn entered(state: &State, group: &mut Group, Entered { id, application, outcome }: Entered) -> Effect {
    state.outdated.set(true);
    let saved = outcome.and_then(|(root, is_new)| group.change(|tx| state.admitted(tx, application, root, is_new)));
    Box::new(move |state, committed| match committed.clone().and(saved) {
        Ok(hub) => {
            // A link that was down or turned away starts afresh.
            if state.teams.on(hub).any(|team| state.teams.trouble(team).is_some()) {
                state.teams.links.remove(&hub);
                state.teams.relink(std::time::Duration::ZERO);
            }
            state.resume(id);
        }
        Err(error) => state.fail(id, &error),
    })
}

pub fn bind(state: &State, tx: &mut Tx, call: &Call, op: MeshUse) -> Result<Binding> {
    let project = call.caller.project.clone().ok_or_else(|| Error::internal("a person's call has no project"))?;
    let chosen = (op.name != LOCAL).then(|| state.team_for(call, Some(&op.name))).transpose()?;
    chosen.filter(|_| !op.off).map_or(Ok(()), Team::check_standing)?;
    let mut meshes = Vec::new();
    for team in state.teams.all.values() {
        let mut membership = team.membership.clone();
        if chosen.is_none_or(|chosen| chosen.id == team.id) {
            membership.projects.retain(|bound| *bound != project);
            membership.projects.extend((chosen.is_some() && !op.off).then(|| project.clone()));
            state.teams.save(tx, team.id, &membership)?;
            state.audit_binding(tx, &team.membership, &membership)?;
        }
        meshes.extend(membership.projects.contains(&project).then_some(membership.name));
    }
    Ok(Binding { project: project.0, meshes })
}

pub fn leave(state: &State, group: &mut Group, call: &Call, op: MeshLeave) -> Result<Step> {
    let team = state.team_for(call, Some(&op.name))?;
    let (id, mesh, me) = (team.id, op.name.clone(), team.me().ok().map(|(machine, _)| machine.id));
    let plan = Plan::new(state, call, team, &op);
    let Some(me) = me.filter(|_| !op.force) else {
        state.outdated.set(true);
        group.change(|tx| state.forget(tx, id))?;
        return plan.run(state, group, move |_, _| Ok(Departed { mesh: mesh.clone(), still_listed: me.is_some() }));
    };
    if team.outbox.len() > 0 {
        let problem = format!("{mesh} has {} queued", count(team.outbox.len(), "message"));
        return Err(Code::Conflict.error(problem, "Wait until `moot status` shows none, or drop them with --force."));
    }
    let plan = plan.act(Act::RemoveMachine(me)).and(move |state, tx, _| state.forget(tx, id));
    plan.run(state, group, move |_, _| Ok(Departed { mesh: mesh.clone(), still_listed: false }))
}

pub fn agree(state: &State, group: &mut Group, call: &Call, op: MeshAgree) -> Result<Step> {
    let team = state.team_for(call, None)?;
    team.me()?.1.must_be(UserRole::Owner, "say who enrols without an invite")?;
    let terms = Terms::parse(op.open, &op.admin)?;
    Plan::new(state, call, team, &op)
        .act(Act::Agree(terms.clone()))
        .run(state, group, move |_, _| Ok(terms.admittance()))
}

impl State {
    fn application(&self, link: &str, user: Option<Name>, machine: Option<Name>) -> Result<Application> {
        let invitation: Invitation = link.parse()?;
        if let Some((named, user)) =
            invitation.machine_of.as_ref().zip(user.as_ref()).filter(|(named, user)| named != user)
        {
            return Err(Code::Conflict.error(
                format!("the link makes this a machine of {named}, not of {user}"),
                format!("If you are {named}, leave out --user. If not, ask for a link from `moot invite create`."),
            ));
        }
        let own = self.member(self.person)?.address.name().clone();
        let who = Enrolment { user: user.unwrap_or(own), machine: machine.unwrap_or_else(|| self.machine_name()) };
        Ok(Application { invitation, who, founds: false, project: None, level: None, voice: Error::tamed })
    }

    /// Stores a membership, or what is new of one, and returns its hub's identity.
    fn admitted(&self, tx: &mut Tx, application: Application, root: Fingerprint, is_new: bool) -> Result<Fingerprint> {
        let Application { invitation: Invitation { hub, mesh, machine_of, levels, .. }, project, level, .. } =
            application;
        let mut known = None::<(TeamId, Membership)>;
        let mut names = BTreeSet::from([LOCAL]);
        for team in self.teams.all.values() {
            let is_same_hub = team.membership.hub.identity == hub.identity;
            // The address that has just worked is the one to use.
            let membership = Membership {
                hub: if is_same_hub { hub.clone() } else { team.membership.hub.clone() },
                ..team.membership.clone()
            };
            if !is_same_hub || membership.mesh != mesh {
                self.teams.save(tx, team.id, &membership)?;
                names.insert(membership.name);
            } else if is_new || membership.root != root || team.me().is_err() {
                // As another member it sees other entries, so it reads the log anew.
                self.forget(tx, team.id)?;
            } else {
                known = Some((team.id, membership));
            }
        }
        let name = mesh.and_numbered().find(|name| !names.contains(name)).unwrap_or_else(|| mesh.clone());
        let (identity, projects, accepted) = (hub.identity, Vec::new(), BTreeSet::new());
        // Whoever writes a link chooses its levels, so they hold only for the machine that it makes.
        let levels = if machine_of.is_some() && known.is_none() { levels } else { Vec::new() };
        let vouched = if machine_of.is_some() { Seq::END } else { Seq::START };
        let fresh = Membership { name, mesh, hub, root, since: tx.now, projects, accepted, machine_of, vouched };
        let (team, mut membership) =
            known.map_or_else(|| self.teams.insert(tx, &fresh).map(|team| (team, fresh)), Ok)?;
        let project = project.filter(|project| !membership.projects.contains(project));
        let before = membership.clone();
        membership.projects.extend(project);
        self.teams.save(tx, team, &membership)?;
        self.audit_binding(tx, &before, &membership)?;
        for (scope, level) in levels.into_iter().chain(level.map(|level| (Scope::Mesh, level))) {
            self.save_level(tx, team, scope, Some(level))?;
        }
        Ok(identity)
    }

    fn audit_binding(&self, tx: &Tx, before: &Membership, after: &Membership) -> Result<()> {
        for (from, to, change) in [(before, after, "bound"), (after, before, "no longer bound")] {
            for project in to.projects.iter().filter(|project| !from.projects.contains(project)) {
                let note = Note::new(AuditKind::Member, self.actor(self.person), &project.0, change);
                self.audit(tx, note.within(Some(&after.name)))?;
            }
        }
        Ok(())
    }

    fn bound(&self, team: &Team, project: Option<&Project>) -> Result<Bound> {
        let (machine, user) = team.me()?;
        let address = |name: &Name| Address::agent(user.name.clone(), machine.name.clone(), name.clone());
        let private = team.roster.rooms_known_to(user).filter(|room| room.charter.visibility == Visibility::Private);
        Ok(Bound {
            mesh: team.name().clone(),
            hub: team.membership.hub.url.clone(),
            user: user.name.clone(),
            machine: machine.name.clone(),
            role: user.role,
            project: project.map(|project| project.0.clone()),
            agents: self.bound_to(team).map(|member| address(member.address.name())).collect(),
            level: self.teams.levels.between(team.id, None, None),
            channels: private.filter(|room| room.charter.admits(user)).map(|room| room.place().into()).collect(),
            entry: team.roster.terms.admittance(),
        })
    }
}
