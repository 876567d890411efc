//! Sessions: terminals that outlive the daemon.
//!
//! The writer holds what is known of them and answers listings from that. Whatever needs tmux runs on the
//! keeper's thread, which is started with the first session, and comes back as a job. Each verb is a
//! method of [`State`] that takes a [`Reply`], so it does not matter who asked; [`calls`] serves the fronts.

pub mod calls;
mod follow;
mod helpers;
mod inhabitants;
mod record;
mod resident;
mod start;
mod steer;
mod typist;
mod viewers;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

use agentmoot_hub::{MemberId, Mesh};
use agentmoot_protocol::ops::sessions::Session;
use agentmoot_protocol::{Address, Code, Error, Id, Name, Place, Result, Target, Timestamp, nearest};
use agentmoot_terminal::{Desk, Keeper, Life, Tmux};

use self::inhabitants::Whereabouts;
use self::record::Record;
pub use self::resident::save_resident;
use self::viewers::Viewers;
use crate::jobs::Jobs;
use crate::state::State;

/// Where a verb's outcome goes, on the writer's thread.
pub type Reply<T> = Box<dyn FnOnce(&mut State, Result<T>) + Send>;

/// What a call awaits for a change to any session.
const ANY: Id = Id::LEAST;

pub struct Sessions {
    all: BTreeMap<Id, Entry>,
    /// Those that are being started or killed.
    busy: BTreeMap<Id, Name>,
    /// The agent behind each of those that one has asked for.
    starting_helpers: BTreeMap<Id, MemberId>,
    whereabouts: HashMap<MemberId, Whereabouts>,
    /// The agents for which a doorbell is being typed.
    ringing: HashSet<MemberId>,
    /// The first processes whose first prompt waits.
    prompting: HashSet<agentmoot_host::Process>,
    viewers: Viewers,
    /// Counts changes and screens. It starts from the clock, so no earlier daemon's cursor is taken for one of its own.
    cursor: i64,
    /// The cursor of the last change to any session.
    changed: i64,
    is_surveyed: bool,
    /// moot's own binary.
    launcher: PathBuf,
    jobs: Option<Jobs>,
    desk: Option<Desk>,
}

struct Entry {
    record: Record,
    /// The keeper's last word.
    life: Life,
    shown: Session,
    changed: i64,
    /// When typing into it was last noted in the audit trail, and whose.
    typed: Option<(Timestamp, String)>,
}

impl Sessions {
    pub fn load(mesh: &Mesh, launcher: PathBuf, now: Timestamp) -> Result<Self> {
        let cursor = now.0 * 1000;
        let all =
            Record::all(mesh)?.into_iter().map(|(id, record)| (id, Entry::new(id, record, Life::UNKNOWN, cursor)));
        Ok(Self {
            all: all.collect(),
            busy: BTreeMap::new(),
            starting_helpers: BTreeMap::new(),
            whereabouts: HashMap::new(),
            ringing: HashSet::new(),
            prompting: HashSet::new(),
            viewers: Viewers::default(),
            cursor,
            changed: cursor,
            is_surveyed: true,
            launcher,
            jobs: None,
            desk: None,
        })
    }

    fn next_cursor(&mut self) -> i64 {
        self.cursor += 1;
        self.cursor
    }

    fn entry(&self, id: Id) -> Result<&Entry> {
        self.all
            .get(&id)
            .ok_or_else(|| Code::NotFound.error("the session has been killed", "`moot sessions` lists the rest."))
    }

    /// By name. An agent has only those that it spawned.
    fn listed(&self, agent: Option<MemberId>) -> Vec<&Entry> {
        let is_its =
            |entry: &&Entry| agent.is_none() || entry.record.spawner.as_ref().and_then(|by| by.member) == agent;
        let mut entries: Vec<_> = self.all.values().filter(is_its).collect();
        entries.sort_by_key(|entry| &entry.record.name);
        entries
    }
}

impl State {
    /// Takes up the sessions of an earlier daemon, if there can be any.
    pub fn adopt_sessions(&mut self, jobs: Jobs) {
        self.sessions.jobs = Some(jobs);
        let has_server = Tmux::is_running(&self.home);
        // With one, a session that has no record may yet be adopted.
        if !has_server {
            record::delete_strays(&self.home, |id| self.sessions.all.contains_key(&id));
        }
        if has_server || self.sessions.all.values().any(|entry| entry.record.end.is_none()) {
            let opened = self.desk().inspect_err(|error| tracing::error!(%error, "cannot adopt the sessions"));
            self.sessions.is_surveyed = opened.is_err();
        }
        for id in Vec::from_iter(self.sessions.all.keys().copied()) {
            self.type_first_prompt(id);
        }
        self.touched.extend(self.agents.keys());
    }

    /// The session of this machine that `target` names, among those of `agent` if one asks.
    pub fn find_session(&self, target: &Target, agent: Option<MemberId>) -> Result<Id> {
        let entries = self.sessions.listed(agent);
        let Place::Member(address) = &target.place else {
            return Err(Code::NotFound.error(format!("{target} names no session"), "`moot sessions` lists them."));
        };
        let name = address.name();
        let here = Address::agent(self.member(self.person)?.address.name().clone(), self.machine_name(), name.clone());
        let by_id = entries.iter().find(|entry| entry.shown.id.as_str() == name.as_str());
        let found = by_id.or_else(|| entries.iter().find(|entry| entry.record.name == *name));
        found.filter(|_| here.ends_with(address)).map(|entry| entry.shown.id).ok_or_else(|| {
            let hint = match nearest(name.as_str(), &entries, |entry| entry.record.name.as_str()) {
                Some(close) => format!("Did you mean \"{}\" ({})?", close.record.name, close.shown.state()),
                None => "`moot sessions` lists them.".into(),
            };
            Code::NotFound.error(format!("no session named \"{address}\""), hint)
        })
    }

    /// Runs `work` on the keeper's thread, and then `reply` on this one.
    pub fn with_keeper<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Keeper) -> Result<T> + Send + 'static,
        reply: Reply<T>,
    ) {
        match self.desk() {
            Ok((desk, jobs)) => desk.run(move |keeper| jobs.reply(reply, work(keeper))),
            Err(error) => reply(self, Err(error)),
        }
    }

    /// The ways to the keeper's thread and back.
    fn desk(&mut self) -> Result<(Desk, Jobs)> {
        let sessions = &mut self.sessions;
        let jobs = sessions.jobs.clone().ok_or_else(|| Error::internal("the daemon is not serving yet"))?;
        let desk = match sessions.desk.take() {
            Some(desk) => desk,
            None => {
                let known = sessions.all.iter().map(|(id, entry)| (*id, entry.record.process));
                let (keeper, jobs) =
                    (Keeper::new(Tmux::new(&self.home, sessions.launcher.clone()), known), jobs.clone());
                Desk::open(keeper, move |news| follow::tell(&jobs, news))?
            }
        };
        Ok((sessions.desk.insert(desk).clone(), jobs))
    }
}

impl Jobs {
    fn reply<T: Send + 'static>(&self, reply: Reply<T>, outcome: Result<T>) {
        self.post(0, move |_, _| crate::writer::then(move |state| reply(state, outcome)));
    }
}
