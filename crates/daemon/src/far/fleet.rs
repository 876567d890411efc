//! One list of the sessions of all machines: the person's own are asked, and those of teammates that have
//! said that they show theirs.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;

use agentmoot_hub::{Group, Mesh};
use agentmoot_protocol::catalogue::{Input, Operation};
use agentmoot_protocol::ops::grants::Power;
use agentmoot_protocol::ops::sessions::{self, Changes, Session, SessionWatch, Sessions};
use agentmoot_protocol::{Address, Code, Id, Kind, LOCAL, Level, Result, Seq, Span, Timestamp, limits, wire};
use agentmoot_team::{Machine, MachineId};

use super::line::Asking;
use super::machines::distinct;
use super::{Remote, Word};
use crate::calls::{Call, Progress, Step};
use crate::chores::Chore;
use crate::state::State;
use crate::teams::{Team, TeamId};
use crate::writer::{Effect, then};

pub struct Fleet {
    /// The machines that have said that they show their sessions.
    hosts: BTreeSet<Remote>,
    /// Each call that watches holds a copy. All share one question to each machine.
    watchers: Rc<()>,
    /// Until when those go on without a watcher, which will soon ask again.
    kept_until: Timestamp,
    followed: BTreeMap<Remote, Followed>,
}

#[derive(Default)]
struct Followed {
    asking: Option<Asking>,
    /// When to ask again, after a failure.
    retry_at: Timestamp,
    after: Option<i64>,
    /// Each with this machine's cursor of its last change.
    sessions: Vec<(Session, i64)>,
    /// `None` until the first answer or failure.
    is_reached: Option<bool>,
}

impl Fleet {
    pub fn load(mesh: &Mesh) -> Result<Self> {
        let rows = mesh.db.all::<(TeamId, Seq)>("SELECT team, machine FROM session_hosts", &[])?;
        let hosts = rows.into_iter().map(|(team, machine)| Remote { team, machine: MachineId(machine) }).collect();
        Ok(Self { hosts, watchers: Rc::default(), kept_until: Timestamp(0), followed: BTreeMap::new() })
    }

    pub fn timers(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.followed.values_mut().map(|followed| &mut followed.retry_at).chain([&mut self.kept_until])
    }

    fn retry(&mut self, host: Remote) {
        self.followed.entry(host).and_modify(|followed| followed.retry_at = Timestamp(0));
    }
}

/// Adds the other machines' sessions to the list that `here` gives.
pub fn list(
    here: impl Fn(&State, &mut Group, &Call, Sessions) -> Result<Step>,
) -> impl Fn(&State, &mut Group, &Call, Sessions) -> Result<Step> {
    move |state, group, call, op| {
        let (hosts, input) = (state.hosts_for(call)?, Input { wait: Span::ZERO, ..Input::of(&op)? });
        let (mut here, mut asked) = (here(state, group, call, op)?, None::<Vec<Asking>>);
        if hosts.is_empty() {
            return Ok(here);
        }
        Ok(Box::new(move |state, call| {
            let mut ask = |host: &Remote| state.ask_far(*host, input.clone(), call.key, 0, limits::HUB_PATIENCE);
            let asked = asked.get_or_insert_with(|| hosts.iter().map(&mut ask).collect());
            if let Some(waiting) = asked.iter().find_map(|one| one.pending(state.now)) {
                return Ok(waiting);
            }
            extended(here(state, call)?, |fleet: &mut sessions::Fleet| {
                for (host, outcome) in hosts.iter().zip(asked).filter_map(|(host, one)| Some((*host, one.take()?))) {
                    match outcome.and_then(|bytes| state.read_answer::<sessions::Fleet>(host, &bytes)) {
                        Ok(theirs) => fleet.sessions.extend(state.all_seen_on(host, theirs.sessions)),
                        Err(error) if error.code == Code::Forbidden => {}
                        Err(_) => fleet.unreached.push(state.name_remote(host)),
                    }
                }
                keep_first_of_each_id(&mut fleet.sessions);
            })
        }))
    }
}

/// The same for the stream, which answers when any of them changes.
pub fn watch(
    here: impl Fn(&State, &mut Group, &Call, SessionWatch) -> Result<Step>,
) -> impl Fn(&State, &mut Group, &Call, SessionWatch) -> Result<Step> {
    move |state, group, call, op| {
        let (after, mut here) = (op.after, here(state, group, call, op)?);
        if !state.looks_afar(call) {
            return Ok(here);
        }
        let watcher = state.far.fleet.watchers.clone();
        Ok(Box::new(move |state, call| {
            let _ = &watcher;
            state.far.fleet.kept_until = state.now + limits::VIEWER_PAUSE;
            let (progress, hosts) = (here(state, call)?, state.hosts_for(call)?);
            if hosts.is_empty() {
                return Ok(progress);
            }
            extended(progress, |changes: &mut Changes| {
                let after = after.filter(|after| *after <= changes.cursor);
                for (host, followed) in hosts.iter().filter_map(|host| state.far.fleet.followed.get_key_value(host)) {
                    let changed = followed.sessions.iter().filter(|(_, at)| Some(*at) > after);
                    changes.changed.extend(changed.map(|(session, _)| session.id));
                    changes.sessions.extend(followed.sessions.iter().map(|(session, _)| session.clone()));
                    changes.unreached.extend((followed.is_reached == Some(false)).then(|| state.name_remote(*host)));
                }
                keep_first_of_each_id(&mut changes.sessions);
            })
        }))
    }
}

fn extended<T: serde::Serialize + serde::de::DeserializeOwned>(
    progress: Progress,
    extend: impl FnOnce(&mut T),
) -> Result<Progress> {
    let Progress::Done(bytes) = progress else { return Ok(progress) };
    let mut output = wire::decode(&bytes)?;
    extend(&mut output);
    Ok(Progress::Done(wire::encode(&output)))
}

/// A teammate's machine must not have a session of its own taken for one that it has seen here.
fn keep_first_of_each_id(sessions: &mut Vec<Session>) {
    let mut seen = HashSet::new();
    sessions.retain(|session| seen.insert(session.id));
}

pub(super) fn hear_offer(state: &State, group: &mut Group, from: Remote, shows: bool) -> Effect {
    if state.far.fleet.hosts.contains(&from) != shows {
        state.outdated.set(true);
        let sql = match shows {
            true => "INSERT OR IGNORE INTO session_hosts VALUES (?1, ?2)",
            false => "DELETE FROM session_hosts WHERE team = ?1 AND machine = ?2",
        };
        // If this fails, it is said again when the two machines next meet.
        let _ = group.change(|tx| tx.db.run(sql, &[&from.team, &from.machine.0]));
    }
    then(move |state| match shows {
        true => {
            state.far.fleet.hosts.insert(from);
            state.far.fleet.retry(from);
        }
        false => drop(state.far.fleet.hosts.remove(&from)),
    })
}

impl State {
    /// Another machine has come online, or this one has.
    pub fn meet_machine(&mut self, remote: Remote) {
        self.far.fleet.retry(remote);
        if self.grant_to(remote, Power::Watch).is_some() {
            self.tell_far(remote, Id::fresh(self.now), Word::Shows(true));
        }
    }

    fn looks_afar(&self, call: &Call) -> bool {
        let is_local = call.mesh == Some(LOCAL) || self.visiting(call.front).is_some();
        call.caller.kind == Kind::Person && !is_local
    }

    /// The person's own first, and then by name.
    fn hosts_for(&self, call: &Call) -> Result<Vec<Remote>> {
        if !self.looks_afar(call) {
            return Ok(Vec::new());
        }
        let mut hosts = distinct(self.meshes(call, None)?.teams().flat_map(|team| self.hosts_in(team)).collect());
        hosts.sort_by_cached_key(|(team, machine)| -> (bool, Address) {
            (!team.is_own(machine), team.address_of_machine(machine))
        });
        Ok(hosts.into_iter().map(|(team, machine)| team.remote(machine)).collect())
    }

    fn hosts_in<'a>(&'a self, team: &'a Team) -> impl Iterator<Item = (&'a Team, &'a Machine)> {
        let own = team.me().into_iter().flat_map(|(_, me)| &me.machines).filter(|id| !team.is_me(**id));
        let offered = self.far.fleet.hosts.iter().filter(|host| host.team == team.id);
        let offered = offered.filter_map(|host| self.present(*host)).filter(|(team, machine)| {
            let is_muted = self.teams.levels.between(team.id, Some(machine.user), None) == Level::Mute;
            !team.is_own(machine) && !team.is_unaccepted(machine.user) && !is_muted
        });
        own.map(move |id| (team, &team.roster.machines[id])).chain(offered)
    }

    fn all_seen_on(&self, host: Remote, sessions: Vec<Session>) -> impl Iterator<Item = Session> {
        sessions.into_iter().take(limits::SESSIONS).map(move |session| self.seen_on(host, session))
    }

    /// Keeps one question open to each machine, for as long as anyone watches.
    pub(super) fn follow_fleets(&mut self) {
        let fleet = &mut self.far.fleet;
        if Rc::strong_count(&fleet.watchers) == 1 {
            if fleet.kept_until <= self.now {
                return fleet.followed.clear();
            } else if !fleet.followed.is_empty() {
                self.chores.plan(Chore::Viewers, fleet.kept_until);
            }
        }
        let mut old = std::mem::take(&mut fleet.followed);
        let hosts = self.teams.all.values().flat_map(|team| self.hosts_in(team));
        let mut has_changed = false;
        for host in hosts.map(|(team, machine)| team.remote(machine)).collect::<Vec<_>>() {
            let mut followed = old.remove(&host).unwrap_or_default();
            has_changed |= self.follow_fleet(host, &mut followed);
            self.far.fleet.followed.insert(host, followed);
        }
        if has_changed || !old.is_empty() {
            self.note_sessions_changed();
        }
    }

    /// Returns whether there is anything new to show.
    fn follow_fleet(&mut self, host: Remote, followed: &mut Followed) -> bool {
        let mut has_changed = false;
        loop {
            if followed.asking.is_none() && followed.retry_at > self.now {
                self.chores.plan(Chore::Viewers, followed.retry_at);
                return has_changed;
            }
            let asking = followed.asking.get_or_insert_with(|| {
                let wait = if followed.after.is_some() { limits::FAR_POLL } else { Span::ZERO };
                let bytes = wire::encode(&SessionWatch { after: followed.after });
                let input = Input { bytes, wait, ..Input::bare(&SessionWatch::SPEC) };
                self.ask_far(host, input, Id::fresh(self.now), 0, limits::FAR_ANSWER)
            });
            let Some(outcome) = asking.take() else { return has_changed };
            let outcome = outcome.and_then(|bytes| self.read_answer::<Changes>(host, &bytes));
            let is_reached = Some(outcome.as_ref().err().is_none_or(|error| error.code == Code::Forbidden));
            (followed.asking, followed.after) = (None, outcome.as_ref().ok().map(|changes| changes.cursor));
            if outcome.is_err() {
                followed.retry_at = self.now + limits::FAR_POLL;
            }
            let (cursor, theirs) = (self.next_session_cursor(), outcome.map(|changes| changes.sessions));
            let before: BTreeMap<_, _> = followed.sessions.iter().map(|known| (known.0.id, known)).collect();
            let stamp = |session: Session| match before.get(&session.id) {
                Some((known, at)) if *known == session => (session, *at),
                _ => (session, cursor),
            };
            let sessions: Vec<_> = self.all_seen_on(host, theirs.unwrap_or_default()).map(stamp).collect();
            has_changed |= sessions != followed.sessions || is_reached != followed.is_reached;
            (followed.sessions, followed.is_reached) = (sessions, is_reached);
        }
    }
}
