//! The Agents tab: a row for each agent and each session, those that need the person first.

use agentmoot_protocol::ops::agents::Peer;
use agentmoot_protocol::ops::approvals::{Pending, PendingKind};
use agentmoot_protocol::ops::sessions::{Resume, Session};
use agentmoot_protocol::ops::wakes::WakesResume;
use agentmoot_protocol::terminal::{Exit, SessionActivity, SessionStatus};
use agentmoot_protocol::{Halt, Message, Obstacle, Status, Target, Timestamp};
use crossterm::event::{KeyCode, KeyEvent};

use super::app::{App, Deed, Dialog, Errand, Tab};
use super::field::Field;
use super::list::List;
use super::talk::member;
use super::text;

#[derive(Default)]
pub struct Fleet {
    pub rows: List<Row>,
    /// Of all rows, whatever the filter.
    pub moods: Vec<Mood>,
    pub filter: Field,
    pub is_filtering: bool,
    cling: Cling,
    pub split: Split,
}

/// What the cursor does when the list changes.
#[derive(Default)]
enum Cling {
    /// Until the first key, it stays at the top.
    #[default]
    Top,
    /// The person is attending to a row. Once that needs them no more, it goes to the next that does.
    Need,
    Row,
}

impl Fleet {
    pub fn note_command(&mut self, code: KeyCode) {
        let attends = matches!(code, KeyCode::Enter | KeyCode::Char('a' | 'm'));
        self.cling = if attends && self.is_on_need() { Cling::Need } else { Cling::Row };
    }

    fn is_on_need(&self) -> bool {
        self.rows.selected().is_some_and(|row| row.mood.needs_person())
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Split {
    #[default]
    Both,
    List,
    Preview,
}

/// An agent, a session, or an agent in its session.
pub struct Row {
    pub agent: Option<Peer>,
    pub session: Option<Session>,
    pub name: String,
    pub mood: Mood,
    pub state: String,
    pub since: Timestamp,
    /// Its folder and branch.
    pub place: String,
    /// What it asks, or else what it does.
    pub detail: String,
    /// Its detail is what it has asked or written.
    pub has_words: bool,
    is_foreign: bool,
}

/// In the order of the list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mood {
    /// It cannot go on without the person.
    Stuck,
    Wrote,
    Failed,
    Idle,
    Working,
    Gone,
}

impl Mood {
    pub fn needs_person(self) -> bool {
        self <= Self::Failed
    }
}

impl Row {
    pub fn address(&self) -> Option<Target> {
        self.agent.as_ref().map(|agent| member(&agent.mesh, &agent.address))
    }

    fn is_same(&self, other: &Self) -> bool {
        match (&self.session, &other.session) {
            (Some(mine), Some(its)) => mine.id == its.id,
            _ => self.agent.is_some() && self.address() == other.address(),
        }
    }

    pub fn is_dead(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.status == SessionStatus::Dead)
    }

    pub fn is_held_back(&self) -> bool {
        self.agent.as_ref().is_some_and(|agent| agent.held_back.is_some() && agent.mesh.is_none())
    }

    fn matches(&self, filter: &str) -> bool {
        let client = self.agent.as_ref().and_then(|agent| agent.client.as_deref()).unwrap_or_default();
        let all = [&self.name, &self.state, &self.place, &self.detail, client].join(" ").to_lowercase();
        filter.to_lowercase().split_whitespace().all(|word| all.contains(word))
    }
}

fn blocked(obstacle: Option<Obstacle>) -> &'static str {
    match obstacle {
        Some(Obstacle::Dialog) => "at a dialog",
        Some(Obstacle::Login) => "needs login",
        Some(Obstacle::UsageLimit) => "usage limit",
        None => "needs input",
    }
}

fn state_of_agent(agent: &Peer) -> (Mood, String, Timestamp) {
    let plain = format!("{}{}", agent.status, if agent.unsure { "?" } else { "" });
    let (mood, state) = match (agent.status, agent.held_back) {
        (Status::Blocked, _) => (Mood::Stuck, blocked(agent.blocked_on).into()),
        (Status::Offline, _) => (Mood::Gone, plain),
        (Status::Working, _) => (Mood::Working, plain),
        (_, Some(Halt::Paused)) => (Mood::Idle, "paused".into()),
        (_, Some(_)) => (Mood::Stuck, "held back".into()),
        (Status::Idle | Status::Dnd, None) => (Mood::Idle, plain),
    };
    (mood, state, agent.since)
}

fn state_of_session(session: &Session) -> (Mood, String, Timestamp) {
    let (mood, state) = match (session.status, session.exit, session.activity) {
        (SessionStatus::Dead, Some(Exit::Code(0)), _) => (Mood::Gone, "ended".into()),
        (SessionStatus::Dead, Some(exit), _) => (Mood::Failed, exit.to_string()),
        (SessionStatus::Dead, None, _) => (Mood::Failed, "lost".into()),
        (_, _, SessionActivity::Waiting) => (Mood::Stuck, blocked(session.blocked_on).into()),
        // It asks something of its own before it takes its first prompt.
        (_, _, SessionActivity::Idle) if session.prompt_waits => (Mood::Stuck, blocked(None).into()),
        (_, _, SessionActivity::Active) => (Mood::Working, "working".into()),
        (_, _, activity) => (Mood::Idle, activity.to_string()),
    };
    (mood, state, session.since)
}

/// What is asked, on one line.
pub fn gist(pending: &Pending) -> String {
    let words = pending.text.as_deref().map(text::line);
    let summary = text::line(&pending.summary);
    match (pending.kind, words) {
        (PendingKind::Question, Some(words)) => words,
        (_, Some(words)) => format!("{summary}: {words}"),
        (_, None) => summary,
    }
}

impl App {
    pub fn approval_of(&self, agent: &Peer) -> Option<&Pending> {
        let is_its =
            |pending: &&Pending| pending.from == agent.address && pending.machine.is_some() == agent.mesh.is_some();
        self.waiting.list.items.iter().find(is_its)
    }

    /// Its oldest direct message that the person has not read.
    pub fn mail_from(&self, agent: &Peer) -> Option<&Message> {
        let is_its = |mail: &&Message| (&mail.mesh, &mail.from) == (&agent.mesh, &agent.address);
        self.unread.iter().filter(is_its).find(|mail| self.topic_of(mail) == Some(member(&agent.mesh, &agent.address)))
    }

    fn row(&self, agent: Option<&Peer>, session: Option<&Session>) -> Option<Row> {
        let address = agent.map(|agent| member(&agent.mesh, &agent.address));
        let running = agent.filter(|agent| session.is_none() || agent.status != Status::Offline);
        let (mut mood, mut state, mut since) = match (running, session.map(state_of_session)) {
            (_, Some(state @ (Mood::Stuck | Mood::Failed, ..))) | (None, Some(state)) => state,
            (agent, _) => state_of_agent(agent?),
        };
        let said = agent.and_then(|agent| agent.summary.as_ref().or(agent.title.as_ref()));
        let mut detail = text::line(said.or(session.map(|session| &session.command)).map_or("", String::as_str));
        let named = address.or(session.map(|session| member(&session.mesh, &session.label())))?;
        let is_foreign = self.is_foreign(&named);
        if is_foreign && mood.needs_person() {
            mood = Mood::Idle;
        }
        let pending = agent.and_then(|agent| self.approval_of(agent));
        if let Some(pending) = pending {
            (mood, state, since, detail) = (Mood::Stuck, "asks you".into(), pending.at, gist(pending));
        } else if let Some(mail) = agent.and_then(|agent| self.mail_from(agent)).filter(|_| mood > Mood::Stuck) {
            (mood, state, since, detail) = (Mood::Wrote, "wrote you".into(), mail.at, text::line(&mail.text));
        }
        let folder = agent.and_then(|agent| agent.project.as_ref()).or(session.map(|session| &session.cwd));
        let folder = folder.and_then(|path| path.rsplit('/').next()).unwrap_or_default();
        let place = match agent.and_then(|agent| agent.branch.as_ref()) {
            Some(branch) => text::line(&format!("{folder} ({branch})")),
            None => text::line(folder),
        };
        let name = self.name_of(&named);
        let (agent, session, has_words) = (agent.cloned(), session.cloned(), pending.is_some() || mood == Mood::Wrote);
        Some(Row { agent, session, name, mood, state, since, place, detail, has_words, is_foreign })
    }

    /// Every row, in order.
    pub fn all_rows(&self) -> Vec<Row> {
        let peers = self.snapshot.as_ref().map_or(&[][..], |snapshot| &snapshot.peers);
        let runs_in = |agent: &Peer, session: &Session| {
            agent.mesh == session.mesh && session.agent.as_ref() == Some(&agent.address)
        };
        let sessions =
            self.sessions.iter().map(|session| (peers.iter().find(|agent| runs_in(agent, session)), Some(session)));
        let alone = peers.iter().filter(|agent| !self.sessions.iter().any(|session| runs_in(agent, session)));
        let pairs = sessions.chain(alone.map(|agent| (Some(agent), None)));
        let mut rows: Vec<_> = pairs.filter_map(|(agent, session)| self.row(agent, session)).collect();
        // Whoever has waited longest is first. The others keep to their names, so that they move seldom.
        rows.sort_by_cached_key(|row| {
            let is_last = row.is_foreign && !row.mood.needs_person();
            (row.mood == Mood::Gone, is_last, row.mood, row.mood.needs_person().then_some(row.since), row.name.clone())
        });
        rows
    }

    pub fn arrange_fleet(&mut self) {
        let mut rows = self.all_rows();
        self.fleet.moods = rows.iter().map(|row| row.mood).collect();
        rows.retain(|row| row.matches(self.fleet.filter.text()));
        self.fleet.rows.replace(rows, Row::is_same);
        match self.fleet.cling {
            Cling::Top => self.fleet.rows.press(KeyCode::Home),
            Cling::Need if !self.fleet.is_on_need() => _ = self.fleet.rows.select(|row| row.mood.needs_person()),
            Cling::Need | Cling::Row => {}
        }
    }

    /// Shows every row, with the cursor on one.
    pub fn select_row(&mut self, is_it: impl Fn(&Row) -> bool) {
        (self.fleet.filter, self.fleet.cling) = (Field::default(), Cling::Row);
        self.arrange_fleet();
        self.fleet.rows.select(is_it);
        self.tab = Tab::Agents;
    }

    pub fn filter_key(&mut self, key: KeyEvent) {
        match key.code {
            KeyCode::Enter => self.fleet.is_filtering = false,
            KeyCode::Esc => (self.fleet.filter, self.fleet.is_filtering) = (Field::default(), false),
            KeyCode::Up | KeyCode::Down => self.fleet.rows.press(key.code),
            _ => {
                self.fleet.filter.press(key);
                self.fleet.rows = List::default();
            }
        }
        self.arrange_fleet();
    }

    pub fn fleet_key(&mut self, code: KeyCode) {
        match code {
            KeyCode::Char('/') => self.fleet.is_filtering = true,
            KeyCode::Esc => self.filter_key(code.into()),
            KeyCode::Char('p') => {
                self.fleet.split = match self.fleet.split {
                    Split::Both => Split::List,
                    Split::List => Split::Preview,
                    Split::Preview => Split::Both,
                }
            }
            KeyCode::Enter | KeyCode::Char('m' | 'r' | 'x') => self.act_on_row(code),
            code => self.fleet.rows.press(code),
        }
    }

    fn act_on_row(&mut self, code: KeyCode) {
        let Some(row) = self.fleet.rows.selected() else { return };
        let name = &row.name;
        match (code, &row.session, row.address()) {
            (KeyCode::Enter, Some(_), _) if row.is_dead() => self.say(format!("{name} has ended. r starts it again.")),
            (KeyCode::Enter, Some(session), _) => self.errand = Some(Errand::Attach(session.target())),
            (KeyCode::Enter | KeyCode::Char('m'), _, address @ Some(_)) => {
                self.open_thread(address, None);
                self.start_writing();
            }
            (KeyCode::Char('m'), ..) => self.say(format!("No agent runs in {name}. Enter takes you to its terminal.")),
            (KeyCode::Char('x'), Some(session), _) => {
                self.dialog = Some(Dialog::Confirm { deed: Deed::Kill(Box::new(session.clone())), is_chosen: false })
            }
            (KeyCode::Char('x'), ..) => self.say(format!("{name} is in no session of moot's. End it where it runs.")),
            (_, Some(session), _) if row.is_dead() => {
                self.act(&Resume { session: Some(session.target()) }, Self::report)
            }
            (_, _, agent @ Some(_)) if row.is_held_back() => self.act(&WakesResume { agent }, Self::report),
            _ => self.say(format!("{name} has not ended and is not held back, so there is nothing to resume.")),
        }
    }
}
