//! Keeps what is shown of each session up to date, with the keeper's news and its agent's hooks.

use agentmoot_hub::Group;
use agentmoot_protocol::ops::audit::{AuditKind, Note};
use agentmoot_protocol::ops::sessions::Session;
use agentmoot_protocol::terminal::{SessionActivity, SessionStatus};
use agentmoot_protocol::{Id, Status, limits, quote, wire};
use agentmoot_terminal::{Life, News};

use super::record::{End, Record};
use super::{ANY, Entry};
use crate::chores::Chore;
use crate::jobs::Jobs;
use crate::state::State;
use crate::writer::{Effect, then};

/// On the keeper's thread, which waits here if the writer is far behind.
pub fn tell(jobs: &Jobs, news: Vec<News>) {
    for news in news {
        let bytes = if let News::Shows(_, screen) = &news { screen.lines.iter().map(String::len).sum() } else { 0 };
        jobs.post(bytes, move |state, group| hear(state, group, news));
    }
}

/// If a record cannot be saved, the next daemon learns the same from tmux.
fn hear(state: &State, group: &mut Group, news: News) -> Effect {
    let mut save = |id: Id, record: Record, life: Life, detail: String| {
        state.outdated.set(true);
        let note = Note::new(AuditKind::Session, "moot", &record.name, detail).about(id);
        let _ = group.change(|tx| record.save(tx, id).and_then(|()| state.audit(tx, note)));
        then(move |state| state.put_session(id, record, life))
    };
    match news {
        News::Found(id, process, label) => match wire::decode::<Record>(&label) {
            Ok(record) => save(id, Record { process, ..state.adapt(id, record) }, Life::UNKNOWN, "adopted".into()),
            Err(error) => then(move |_| tracing::warn!(%id, %error, "a session's label cannot be read")),
        },
        News::Changed(id, Life::Dead(exit)) => match state.sessions.all.get(&id) {
            Some(Entry { record, .. }) if record.end.is_none() => {
                let record = Record { process: None, end: Some(End { at: state.now, exit }), ..record.clone() };
                let how = exit.map_or("its terminal is gone".into(), |exit| exit.to_string());
                save(id, record, Life::Dead(exit), format!("ended: {how}"))
            }
            _ => then(|_| {}),
        },
        News::Changed(id, life) => then(move |state| {
            if let (Life::Running { quiet_since: Some(_), .. }, Some(member)) = (&life, state.agent_in(id)) {
                state.fell_quiet(member);
            }
            state.sessions.all.entry(id).and_modify(|entry| entry.life = life);
            state.refresh_session(id);
        }),
        News::Shows(id, screen) => then(move |state| state.show_screen(id, screen)),
        News::Surveyed => then(|state| {
            state.sessions.is_surveyed = true;
            state.resume(ANY);
        }),
    }
}

impl Entry {
    pub fn new(id: Id, record: Record, life: Life, changed: i64) -> Self {
        Self { shown: by_terminal(id, &record, &life), record, life, changed, typed: None }
    }
}

/// What its record and its terminal say of a session.
fn by_terminal(id: Id, record: &Record, life: &Life) -> Session {
    let (status, activity, since, foreground) = match (record.end, life) {
        (None, Life::Running { activity, quiet_since, foreground }) => {
            (SessionStatus::Running, *activity, *quiet_since, foreground.as_ref())
        }
        (end, _) => (SessionStatus::Dead, SessionActivity::Idle, end.map(|end| end.at), None),
    };
    let words = record.command.iter().take(limits::LABEL).map(|word| quote::start(word, limits::LABEL));
    Session {
        id,
        name: record.name.clone(),
        machine: None,
        mesh: None,
        status,
        activity,
        since: since.unwrap_or(record.started).max(record.started),
        blocked_on: None,
        prompt_waits: false,
        exit: record.end.and_then(|end| end.exit),
        cwd: record.cwd.clone(),
        command: quote::start(&words.collect::<Vec<_>>().join(" "), limits::LABEL).into(),
        foreground: foreground.map(|foreground| foreground.name.clone()),
        folder: foreground.and_then(|foreground| foreground.folder.clone()),
        agent: None,
        spawned_by: record.spawner.as_ref().map(|spawner| spawner.address.clone()),
        started: record.started,
        metadata: record.metadata.clone(),
    }
}

impl State {
    /// Makes a terminal's own copy of its record fit this store.
    fn adapt(&self, id: Id, mut record: Record) -> Record {
        if !self.sessions.all.contains_key(&id) && !self.sessions.busy.contains_key(&id) {
            record.name = self.free_session_name(&record.name);
        }
        if let Some(spawner) = &mut record.spawner {
            spawner.member.take_if(|member| self.address_of(*member).as_ref() != Some(&spawner.address));
        }
        record
    }

    pub(super) fn put_session(&mut self, id: Id, record: Record, life: Life) {
        self.sessions.all.insert(id, Entry::new(id, record, life, 0));
        self.find_inhabitants(id);
        self.refresh_session(id);
    }

    pub(super) fn drop_session(&mut self, id: Id) {
        self.sessions.all.remove(&id);
        self.touched.extend(self.agent_in(id));
        self.note_sessions_changed();
    }

    /// For a change to another machine's sessions, which share the count with these.
    pub fn next_session_cursor(&mut self) -> i64 {
        self.sessions.next_cursor()
    }

    /// Tells the watchers.
    pub fn note_sessions_changed(&mut self) {
        self.sessions.changed = self.sessions.next_cursor();
        self.resume(ANY);
    }

    /// Works out again what is shown of a session, and tells the watchers if that is different.
    pub(super) fn refresh_session(&mut self, id: Id) {
        let Some(Entry { record, life, shown: before, changed, .. }) = self.sessions.all.get(&id) else { return };
        let mut shown = by_terminal(id, record, life);
        shown.prompt_waits = record.process.is_some_and(|process| self.sessions.prompting.contains(&process));
        // An earlier daemon's session has been as it is for longer than this one has known.
        let mut is_new =
            *changed == 0 || (before.activity == SessionActivity::Unknown && shown.activity != SessionActivity::Active);
        if let Some(member) = self.agent_in(id).filter(|_| shown.status == SessionStatus::Running) {
            shown.agent = self.address_of(member);
            let standing = self.standing(member);
            standing.changes_at.inspect(|at| self.chores.plan(Chore::Attend(member), *at));
            let activity = match standing.status {
                Status::Working => Some(SessionActivity::Active),
                Status::Idle => Some(SessionActivity::Idle),
                Status::Blocked => Some(SessionActivity::Waiting),
                Status::Dnd | Status::Offline => None,
            };
            if let Some(activity) = activity.filter(|_| standing.reported && !standing.unsure) {
                (shown.activity, shown.blocked_on, is_new) = (activity, standing.obstacle, false);
            }
        }
        if (shown.status, shown.activity) == (before.status, before.activity) {
            shown.since = before.since;
        } else if !is_new {
            shown.since = self.now;
        }
        if shown != *before || *changed == 0 {
            let cursor = self.sessions.next_cursor();
            self.sessions.changed = cursor;
            self.sessions.all.entry(id).and_modify(|entry| (entry.shown, entry.changed) = (shown, cursor));
            self.resume(ANY);
        }
    }
}
