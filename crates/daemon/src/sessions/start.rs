//! Starting a session, for the first time or again.
//!
//! 1. The writer reserves its name.
//! 2. A thread of its own looks at the folder and the program, which may be on a slow disk, and makes any
//!    worktree.
//! 3. The keeper opens the terminal, and tells the writer of its process before the command can run.
//! 4. The writer records it. If that fails, the terminal is closed again.

use std::path::{Path, PathBuf};

use agentmoot_host::{Home, Process};
use agentmoot_hub::{Group, Member, MemberId};
use agentmoot_protocol::ops::audit::{AuditKind, Note};
use agentmoot_protocol::ops::sessions::{Session, Spawn};
use agentmoot_protocol::terminal::{SESSION_ID, SPAWNED_BY, SessionActivity};
use agentmoot_protocol::{Address, Code, Error, Id, Kind, Name, Result, limits, quote, wire};
use agentmoot_terminal::launch::Launch;
use agentmoot_terminal::prompt::FirstPrompt;
use agentmoot_terminal::{Life, worktree};

use super::record::{self, End, Record, Spawner, Variables};
use super::resident::{Resident, Taking};
use super::{Entry, Reply, steer};
use crate::far::Visitor;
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
    /// The other machine that asks, whose grant has the environment.
    pub visitor: Option<Visitor>,
}

impl Starter {
    pub fn visiting(member: MemberId, visitor: Visitor) -> Self {
        let home = visitor.environment.iter().find(|(name, _)| name == "HOME").map(|(_, folder)| folder.into());
        Self { member, process: None, folder: home, visitor: Some(visitor) }
    }

    /// Whatever runs in the session of anyone but the person counts as an agent.
    fn spawner(&self, member: &Member) -> Option<Spawner> {
        let teammate = self.visitor.as_ref().filter(|visitor| !visitor.is_own).map(|visitor| visitor.address.user());
        let (address, member) = match teammate {
            Some(user) => (Address::person(user.clone()), None),
            None if member.kind == Kind::Person => return None,
            None => (member.address.clone(), Some(member.id)),
        };
        Some(Spawner { address, member, inherited: Vec::new() })
    }

    /// No shell on another machine knows what `~` is here.
    fn resolve(&self, folder: &Path) -> PathBuf {
        let from_home = folder.strip_prefix("~").ok().filter(|_| self.visitor.is_some());
        self.folder.clone().unwrap_or_default().join(from_home.unwrap_or(folder))
    }

    fn launch(&self, cwd: PathBuf, command: Vec<String>) -> Result<Launch> {
        match &self.visitor {
            Some(visitor) => Ok(Launch::with(visitor.environment.clone(), cwd, command)),
            None => Launch::like(self.process, cwd, command),
        }
    }

    fn actor(&self, state: &State) -> String {
        self.visitor.as_ref().map_or_else(|| state.actor(self.member), |visitor| visitor.address.to_string())
    }
}

struct Plan {
    id: Id,
    record: Record,
    /// `None` for a session that starts again, with what it had.
    spawn: Option<Spawn>,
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
            Some(_) => {
                record.resident.iter().try_for_each(|agent| self.check_mailbox(&agent.name, Taking::AnyFree))?;
                Ok(Record { started: self.now, end: None, ..record.clone() })
            }
            None => Err(Code::Conflict.error(
                format!("{} is running", record.name),
                format!("`moot attach {}` takes you there.", record.name),
            )),
        });
        match record {
            Ok(record) => self.start(Plan { id, record, spawn: None, starter }, reply),
            Err(error) => reply(self, Err(error)),
        }
    }

    /// The dead sessions that a reboot may have ended.
    pub fn lost_sessions(&self) -> Vec<Id> {
        let lost = self.sessions.listed(None).into_iter();
        lost.filter(|entry| entry.record.end.is_some_and(End::was_forced)).map(|entry| entry.shown.id).collect()
    }

    fn plan(&self, id: Id, op: &Spawn, starter: Starter) -> Result<Plan> {
        if self.sessions.all.len() + self.sessions.busy.len() >= limits::SESSIONS {
            let problem = format!("there are {} sessions, which is the limit", limits::SESSIONS);
            return Err(Code::TooLarge.error(problem, "Dismiss some with `moot kill`; dead ones count."));
        }
        let cwd = starter.resolve(op.cwd.as_deref().unwrap_or(".").as_ref());
        if cwd.is_relative() {
            return Err(Code::InvalidInput.error("the daemon cannot see your folder", "Give --cwd an absolute path."));
        }
        let spawner = starter.spawner(self.member(starter.member)?);
        let name = self.session_name(op, &cwd, spawner.is_none())?;
        let resident = Resident { name: name.clone(), conversation: None, doorbell_at: op.doorbell_at.clone() };
        let record = Record {
            name,
            resident: op.is_agent().then_some(resident),
            cwd: text_of(&cwd)?,
            command: op.command.clone(),
            metadata: op.metadata()?,
            spawner,
            started: self.now,
            process: None,
            end: None,
        };
        Ok(Plan { id, record, spawn: Some(op.clone()), starter })
    }

    fn session_name(&self, op: &Spawn, cwd: &Path, by_person: bool) -> Result<Name> {
        let taking = match op.name {
            _ if !by_person => Taking::None,
            Some(_) => Taking::AnyFree,
            None => Taking::Left(cwd),
        };
        let check_mailbox = |name: &Name| if op.is_agent() { self.check_mailbox(name, taking) } else { Ok(()) };
        match &op.name {
            Some(name) if self.is_session_name(name) => Err(Code::NameTaken.error(
                format!("there is a session named \"{name}\" already"),
                format!("Choose another name. If that one is dead, `moot kill {name}` frees this."),
            )),
            Some(name) => check_mailbox(name).map(|()| name.clone()),
            None => {
                let folder = || cwd.file_name().and_then(|folder| Name::like(&folder.to_string_lossy()));
                let stem =
                    op.worktree.as_deref().and_then(Name::like).or_else(folder).unwrap_or(Name::known("session"));
                let is_free = |name: &Name| !self.is_session_name(name) && check_mailbox(name).is_ok();
                Ok(stem.and_numbered().find(is_free).expect("numbers outlast sessions"))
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
        let moot = self.sessions.launcher.clone();
        std::thread::spawn(move || {
            let launch = plan.launch(&home, &moot);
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
    fn launch(&mut self, home: &Home, moot: &Path) -> Result<Launch> {
        let Self { id, record, spawn, starter } = self;
        let variables = spawn.as_ref().map(Spawn::variables).transpose()?;
        let mut launch = starter.launch(record.cwd.clone().into(), record.command.clone())?;
        match &mut record.spawner {
            Some(spawner) if spawn.is_some() => spawner.inherited = launch.names(),
            Some(spawner) => launch.keep_only(&spawner.inherited),
            None => {}
        }
        // The caller's may be relative.
        home.chosen().inspect(|folder| launch.set("MOOT_HOME", folder));
        let stored = Variables::of(home, *id);
        variables.clone().map_or_else(|| stored.load(), Ok)?.iter().for_each(|(name, value)| launch.set(name, value));
        launch.set(SESSION_ID, id.as_str());
        // This daemon has no HTTP address, and another's would lead the session astray.
        launch.unset("MOOT_URL");
        launch.unset(SPAWNED_BY);
        record.spawner.iter().for_each(|spawner| launch.set(SPAWNED_BY, spawner.address.to_string()));
        launch.check().map_err(|error| match spawn {
            Some(_) => error,
            None => Error { hint: format!("Put that back, or dismiss it with `moot kill {}`.", record.name), ..error },
        })?;
        if let Some(branch) = spawn.as_ref().and_then(|spawn| spawn.worktree.as_ref()) {
            launch.enter_worktree(moot, branch)?;
        }
        (record.cwd, record.command) = (text_of(&launch.cwd)?, launch.command.clone());
        let prompt = FirstPrompt::of(home, *id);
        spawn.iter().flat_map(|spawn| &spawn.prompt).try_for_each(|text| prompt.save(text))?;
        if record.client().is_some() || worktree::is_unprepared(&launch.cwd) {
            let conversation = record.resident.as_ref().and_then(|resident| resident.conversation.as_deref());
            launch.prepare_with(moot, &prompt, conversation);
        }
        variables.iter().try_for_each(|variables| stored.save(variables)).map(|()| launch)
    }
}

fn record(state: &State, group: &mut Group, plan: Plan, process: Result<Process>, reply: Reply<Session>) -> Effect {
    state.outdated.set(true);
    let Plan { id, mut record, spawn, starter } = plan;
    record.process = process.as_ref().ok().copied();
    let saved = process.and_then(|_| {
        let verb = if spawn.is_some() { "spawned" } else { "resumed" };
        let detail = format!("{verb} {} in {}", quote::start(&record.command[0], limits::LABEL), record.cwd);
        group.change(|tx| {
            record.save(tx, id)?;
            // A picker is the person's.
            record.spawner.is_none().then(|| record::note_folder(tx, &record.cwd)).transpose()?;
            state.audit(tx, Note::new(AuditKind::Session, starter.actor(state), &record.name, detail).about(id))?;
            state.house(tx, &record, spawn.as_ref().is_some_and(|spawn| spawn.name.is_none()))
        })
    });
    Box::new(move |state, committed| {
        let housed = saved.clone().ok().flatten();
        let Err(error) = saved.and(committed.clone()) else {
            let life = Life::Running { activity: SessionActivity::Active, quiet_since: None, foreground: None };
            state.put_session(id, record, life);
            if let Some(member) = housed {
                state.reload(member);
                state.follow_into_session(member);
            }
            state.type_first_prompt(id);
            state.release_session(id);
            let session = state.sessions.entry(id).map(|entry| entry.shown.clone());
            return reply(state, session);
        };
        let fail = move |state: &mut State, _| {
            spawn.inspect(|_| record::delete_files(&state.home, id));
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
