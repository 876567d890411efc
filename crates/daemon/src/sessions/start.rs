//! Starting a session, for the first time or again.
//!
//! 1. The writer reserves its name.
//! 2. A thread of its own looks at the folder and the program, which may be on a slow disk.
//! 3. The keeper opens the terminal, and tells the writer of its process before the command can run.
//! 4. The writer records it. If that fails, the terminal is closed again.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agentmoot_host::{Home, Process};
use agentmoot_hub::{Group, MemberId};
use agentmoot_protocol::ops::audit::{AuditKind, Note};
use agentmoot_protocol::ops::sessions::{Session, Spawn};
use agentmoot_protocol::terminal::{SESSION_ID, SPAWNED_BY, SessionActivity};
use agentmoot_protocol::{Code, Error, Id, Kind, Name, Result, limits, quote, wire};
use agentmoot_terminal::Life;
use agentmoot_terminal::launch::Launch;

use super::record::{self, Record, Spawner, Variables};
use super::{Entry, Reply, steer};
use crate::state::State;
use crate::writer::Effect;

/// Who starts a session.
#[derive(Clone)]
pub struct Starter {
    pub member: MemberId,
    /// The process whose environment it gets. Without one, it gets the daemon's.
    pub process: Option<Process>,
    /// Where a relative path starts.
    pub folder: Option<PathBuf>,
}

struct Plan {
    id: Id,
    record: Record,
    /// `None` for a session that starts again, with those that it had.
    variables: Option<BTreeMap<String, String>>,
    starter: Starter,
}

impl State {
    pub fn spawn_session(&mut self, id: Id, op: &Spawn, starter: Starter, reply: Reply<Session>) {
        match self.plan(id, op, starter) {
            Ok(plan) => self.start(plan, reply),
            Err(error) => reply(self, Err(error)),
        }
    }

    pub fn resume_session(&mut self, id: Id, starter: Starter, reply: Reply<Session>) {
        let record = self.idle_entry(id).and_then(|Entry { record, .. }| match record.end {
            Some(_) => Ok(Record { started: self.now, end: None, ..record.clone() }),
            None => Err(Code::Conflict.error(
                format!("{} is running", record.name),
                format!("`moot attach {}` takes you there.", record.name),
            )),
        });
        match record {
            Ok(record) => self.start(Plan { id, record, variables: None, starter }, reply),
            Err(error) => reply(self, Err(error)),
        }
    }

    /// The dead sessions whose terminals went with them.
    pub fn lost_sessions(&self) -> Vec<Id> {
        let lost = self.sessions.listed(None).into_iter();
        lost.filter(|entry| entry.record.end.is_some_and(|end| end.exit.is_none()))
            .map(|entry| entry.shown.id)
            .collect()
    }

    fn plan(&self, id: Id, op: &Spawn, starter: Starter) -> Result<Plan> {
        if self.sessions.all.len() + self.sessions.busy.len() >= limits::SESSIONS {
            let problem = format!("there are {} sessions, which is the limit", limits::SESSIONS);
            return Err(Code::TooLarge.error(problem, "Dismiss some with `moot kill`; dead ones count."));
        }
        let cwd = starter.folder.clone().unwrap_or_default().join(op.cwd.as_deref().unwrap_or("."));
        if cwd.is_relative() {
            return Err(Code::InvalidInput.error("the daemon cannot see your folder", "Give --cwd an absolute path."));
        }
        let member = self.member(starter.member)?;
        let record = Record {
            name: self.session_name(op.name.as_ref(), &cwd)?,
            cwd: text_of(&cwd)?,
            command: op.command.clone(),
            metadata: op.metadata()?,
            spawner: (member.kind != Kind::Person)
                .then(|| Spawner { address: member.address.clone(), member: Some(member.id) }),
            started: self.now,
            process: None,
            end: None,
        };
        Ok(Plan { id, record, variables: Some(op.variables()?), starter })
    }

    fn session_name(&self, wanted: Option<&Name>, cwd: &Path) -> Result<Name> {
        match wanted {
            Some(name) if self.is_session_name(name) => Err(Code::NameTaken.error(
                format!("there is a session named \"{name}\" already"),
                format!("Choose another name. If that one is dead, `moot kill {name}` frees this."),
            )),
            Some(name) => Ok(name.clone()),
            None => {
                let stem = cwd.file_name().and_then(|folder| Name::like(&folder.to_string_lossy()));
                Ok(self.free_session_name(&stem.unwrap_or(Name::known("session"))))
            }
        }
    }

    pub(super) fn free_session_name(&self, stem: &Name) -> Name {
        stem.and_numbered().find(|name| !self.is_session_name(name)).expect("numbers outlast sessions")
    }

    fn is_session_name(&self, name: &Name) -> bool {
        let names = self.sessions.all.values().map(|entry| &entry.record.name);
        names.chain(self.sessions.busy.values()).any(|taken| taken == name)
    }

    fn start(&mut self, mut plan: Plan, reply: Reply<Session>) {
        let ((desk, jobs), home) = match self.desk() {
            Ok(ways) => (ways, self.home.clone()),
            Err(error) => return reply(self, Err(error)),
        };
        self.sessions.busy.insert(plan.id, plan.record.name.clone());
        std::thread::spawn(move || {
            let launch = plan.launch(&home);
            let (id, name, label) = (plan.id, plan.record.name.clone(), wire::encode(&plan.record));
            let started = move |process| jobs.post(0, move |state, group| record(state, group, plan, process, reply));
            match launch {
                Ok(launch) => desk.run(move |keeper| keeper.start(id, &name, &label, &launch, started)),
                Err(error) => started(Err(error)),
            }
        });
    }
}

impl Plan {
    /// Settles the record's folder and command, too.
    fn launch(&mut self, home: &Home) -> Result<Launch> {
        let Self { id, record, variables, starter } = self;
        let mut launch = Launch::like(starter.process, record.cwd.clone().into(), record.command.clone())?;
        // The caller's may be relative.
        home.chosen().inspect(|folder| launch.set("MOOT_HOME", folder));
        let stored = Variables::of(home, *id);
        variables.clone().map_or_else(|| stored.load(), Ok)?.iter().for_each(|(name, value)| launch.set(name, value));
        launch.set(SESSION_ID, id.as_str());
        // This daemon has no HTTP address, and another's would lead the session astray.
        launch.unset("MOOT_URL");
        launch.unset(SPAWNED_BY);
        record.spawner.iter().for_each(|spawner| launch.set(SPAWNED_BY, spawner.address.to_string()));
        launch.check()?;
        (record.cwd, record.command) = (text_of(&launch.cwd)?, launch.command.clone());
        variables.iter().try_for_each(|variables| stored.save(variables)).map(|()| launch)
    }
}

fn record(state: &State, group: &mut Group, plan: Plan, process: Result<Process>, reply: Reply<Session>) -> Effect {
    state.outdated.set(true);
    let Plan { id, mut record, variables, starter } = plan;
    record.process = process.as_ref().ok().copied();
    let saved = process.and_then(|_| {
        let verb = if variables.is_some() { "spawned" } else { "resumed" };
        let detail = format!("{verb} {} in {}", quote::start(&record.command[0], limits::LABEL), record.cwd);
        group.change(|tx| {
            record.save(tx, id)?;
            // A picker is the person's.
            record.spawner.is_none().then(|| record::note_folder(tx, &record.cwd)).transpose()?;
            state.audit(tx, Note::new(AuditKind::Session, state.actor(starter.member), &record.name, detail).about(id))
        })
    });
    Box::new(move |state, committed| {
        let Err(error) = saved.and_then(|()| committed.clone()) else {
            let life = Life::Running { activity: SessionActivity::Active, quiet_since: None, foreground: None };
            state.put_session(id, record, life);
            state.release_session(id);
            let session = state.sessions.entry(id).map(|entry| entry.shown.clone());
            return reply(state, session);
        };
        let fail = move |state: &mut State, _| {
            variables.inspect(|_| Variables::of(&state.home, id).delete());
            state.release_session(id);
            reply(state, Err(error));
        };
        match record.process {
            Some(process) => steer::end(state, id, Some(process), Box::new(fail)),
            None => fail(state, Ok(())),
        }
    })
}

fn text_of(folder: &Path) -> Result<String> {
    folder.to_str().map(Into::into).ok_or_else(|| Error {
        code: Code::InvalidInput,
        message: format!("the name of {folder:?} is not UTF-8"),
        hint: "Rename it, or start in another folder.".into(),
    })
}
