//! Sessions: terminals that the daemon runs in tmux, usually each with an agent in it.

use std::collections::BTreeMap;

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Silence;
use crate::catalogue::{Effect, Entry, Operation, Site, Spec};
use crate::render::{Page, Reader, Render, count};
use crate::terminal::{Exit, Key, Screen, SessionActivity, SessionStatus, Size, check_variable};
use crate::{Address, Code, Id, Name, Obstacle, Place, Result, Span, Target, Timestamp, limits, quote};

pub(super) const ALL: &[Entry] = &[
    Entry::of::<Spawn>(),
    Entry::of::<Sessions>(),
    Entry::of::<Attach>(),
    Entry::of::<Capture>(),
    Entry::of::<Type>(),
    Entry::of::<Kill>(),
    Entry::of::<Resume>(),
    Entry::of::<SessionWatch>(),
    Entry::of::<SessionView>(),
    Entry::of::<SessionFolders>(),
];

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, Args)]
#[serde(default)]
pub struct Spawn {
    /// The session's name; without it, the folder's
    #[arg(long)]
    pub name: Option<Name>,
    /// The folder to start in; without it, yours
    #[arg(long, value_name = "D")]
    pub cwd: Option<String>,
    /// A variable to set, beyond those that you have
    #[arg(long, value_name = "K=V")]
    pub env: Vec<String>,
    /// A label of your own, which `sessions` gives back
    #[arg(long, value_name = "K=V")]
    pub meta: Vec<String>,
    /// Start in a git worktree of this branch; either is made if need be
    #[arg(long, value_name = "BRANCH")]
    pub worktree: Option<String>,
    /// A first prompt, given once the program is ready; - reads standard input
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub prompt: Option<String>,
    /// Give a program that moot does not know a mailbox, and wake it by typing at its empty prompt
    #[arg(long)]
    pub agent: bool,
    /// The same, where that prompt is not a bare > or the like
    #[arg(long, value_name = "PROMPT")]
    pub doorbell_at: Option<String>,
    /// Another machine to start it on, for a person; --cwd is then a folder there
    #[arg(long, value_name = "M")]
    pub machine: Option<Target>,
    /// The program and its arguments; without it, your shell
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<String>,
}

impl Operation for Spawn {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "spawn",
        "Start a command in a terminal that outlives yours",
        "spawn --name api --env PORT=8080 -- npm run dev",
    )
    .for_agents()
    .changes(Effect::Host);
    type Output = Session;

    fn check(&self) -> Result<()> {
        self.variables().and(self.metadata())?;
        self.prompt.as_deref().map_or(Ok(()), check_prompt)?;
        if self.prompt.is_some() && self.command.is_empty() {
            let hint = "Give the agent's command, such as claude.";
            return Err(Code::InvalidInput.error("your shell would run the prompt as commands", hint));
        }
        super::check_label("prompt to ring at", self.doorbell_at.as_deref())?;
        if self.doorbell_at.as_ref().is_some_and(|mark| mark.trim().is_empty()) {
            return Err(Code::InvalidInput.error("the prompt to ring at is blank", "Give its text, as in \"You:\"."));
        }
        for word in self.command.iter().chain(&self.cwd).chain(&self.worktree) {
            if word.contains('\0') {
                return Err(Code::InvalidInput.error("a command or folder cannot hold a NUL", "Leave it out."));
            }
            if word.len() > limits::ARGUMENT {
                let problem = format!("an argument has {} bytes, and the limit is {}", word.len(), limits::ARGUMENT);
                return Err(Code::TooLarge.error(problem, "Put it in a file, and pass the path."));
            }
        }
        Ok(())
    }

    fn wait(&self) -> Span {
        if self.worktree.is_some() { limits::CHECKOUT } else { limits::TERMINAL_CALL }
    }

    fn text(&mut self) -> Option<&mut String> {
        self.prompt.as_mut()
    }
}

fn check_prompt(prompt: &str) -> Result<()> {
    if prompt.len() > limits::FIRST_PROMPT {
        let problem = format!("the prompt has {} bytes, and the limit is {}", prompt.len(), limits::FIRST_PROMPT);
        return Err(Code::TooLarge.error(problem, "Put it in a file, and name that in the prompt."));
    }
    let problem = match prompt.lines().flat_map(str::chars).find(|c| c.is_control() && *c != '\t') {
        Some(key) => format!("the prompt holds {key:?}, which a terminal would take for a key"),
        None if prompt.trim().is_empty() => "the prompt is blank".into(),
        None => return Ok(()),
    };
    Err(Code::InvalidInput.error(problem, "Give it as plain text, or leave --prompt out."))
}

impl Spawn {
    /// Whether its program gets a mailbox under the session's name.
    pub fn is_agent(&self) -> bool {
        let is_client = self.command.first().is_some_and(|program| super::launch::client_of(program).is_some());
        is_client || self.agent || self.doorbell_at.is_some()
    }

    pub fn variables(&self) -> Result<BTreeMap<String, String>> {
        self.env.iter().map(|pair| check_variable(pair)).collect()
    }

    pub fn metadata(&self) -> Result<BTreeMap<String, String>> {
        if self.meta.len() > limits::METADATA {
            let problem = format!("there are {} labels, and the limit is {}", self.meta.len(), limits::METADATA);
            return Err(Code::TooLarge.error(problem, "Give fewer."));
        }
        let pairs = self.meta.iter().map(|pair| {
            super::check_label("label", Some(pair))?;
            let (key, value) = pair.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or_else(|| {
                Code::InvalidInput.error(format!("{pair:?} is not a label"), "Write it as --meta KEY=VALUE.")
            })?;
            Ok((key.into(), value.into()))
        });
        pairs.collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub id: Id,
    pub name: Name,
    /// The machine that runs it, as `user/machine`, and the team that reaches that. `None` for this one.
    pub machine: Option<Address>,
    pub mesh: Option<Name>,
    pub status: SessionStatus,
    /// A dead session is idle.
    pub activity: SessionActivity,
    /// When its status or activity last changed.
    pub since: Timestamp,
    /// What its agent waits for.
    pub blocked_on: Option<Obstacle>,
    /// Its first prompt has yet to be given, as while it sets up or asks a question.
    pub prompt_waits: bool,
    /// How it ended, unless its terminal went with it, as in a reboot.
    pub exit: Option<Exit>,
    /// The folder that it started in.
    pub cwd: String,
    /// The start of its command line.
    pub command: String,
    /// The program that has its terminal now, and that one's folder.
    pub foreground: Option<String>,
    pub folder: Option<String>,
    /// The agent that runs in it.
    pub agent: Option<Address>,
    /// The agent or teammate that started it, unless the person did.
    pub spawned_by: Option<Address>,
    pub started: Timestamp,
    pub metadata: BTreeMap<String, String>,
}

impl Session {
    /// Its name, with its machine if that is another.
    pub fn label(&self) -> Address {
        self.on_its_machine(self.name.clone())
    }

    /// What names it and no other, wherever it runs.
    pub fn target(&self) -> Target {
        let id = self.id.as_str().parse().unwrap_or_else(|_| self.name.clone());
        Target { mesh: self.mesh.clone(), place: Place::Member(self.on_its_machine(id)) }
    }

    fn on_its_machine(&self, name: Name) -> Address {
        match &self.machine {
            Some(machine) => machine.on_machine(name),
            None => Address::person(name),
        }
    }

    /// Its status or activity, in words.
    pub fn state(&self) -> String {
        match (self.status, self.exit, self.blocked_on) {
            (SessionStatus::Dead, Some(exit), _) => format!("dead ({exit})"),
            (SessionStatus::Dead, None, _) => "dead".into(),
            (_, _, Some(obstacle)) => format!("waiting on {obstacle}"),
            _ if self.prompt_waits => format!("{} (not prompted yet)", self.activity),
            _ => self.activity.to_string(),
        }
    }

    fn row(&self, now: Timestamp) -> [String; 6] {
        [
            self.label().to_string(),
            format!("{} {}", self.state(), (now - self.since).rough()),
            quote::label(self.foreground.as_deref().unwrap_or(quote::start(&self.command, 40))),
            quote::label(&format!("in {}", self.folder.as_ref().unwrap_or(&self.cwd))),
            self.agent.as_ref().map(|agent| format!("agent {}", agent.name())).unwrap_or_default(),
            self.spawned_by.as_ref().map(|agent| format!("spawned by {}", agent.name())).unwrap_or_default(),
        ]
    }
}

impl Render for Session {
    fn render(&self, page: &mut Page) {
        page.line(format_args!("started {} in {}", self.label(), quote::label(&self.cwd)));
        if page.reader == Reader::Person {
            page.aside(format_args!("`moot attach {}` takes you there.", self.label()));
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, Args)]
pub struct Sessions {}

impl Operation for Sessions {
    const SPEC: Spec =
        Spec::new(Site::Daemon, "sessions", "List the sessions; for an agent, those that it spawned", "sessions")
            .for_agents();
    type Output = Fleet;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Fleet {
    /// By machine, this one first, and by name.
    pub sessions: Vec<Session>,
    /// The other machines that did not answer.
    pub unreached: Vec<Address>,
}

impl Render for Fleet {
    fn render(&self, page: &mut Page) {
        if self.sessions.is_empty() {
            page.line("No sessions. `moot spawn -- COMMAND` starts one.");
        }
        let now = page.now;
        page.table(self.sessions.iter().map(|session| session.row(now)));
        name_unreached(&self.unreached, page);
    }
}

fn name_unreached(machines: &[Address], page: &mut Page) {
    if !machines.is_empty() {
        page.aside(format_args!("Out of reach, so not shown: {}.", super::teams::join(machines)));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Attach {
    /// Its name or id
    pub session: Target,
}

impl Operation for Attach {
    const SPEC: Spec =
        Spec::new(Site::Front, "attach", "Work in a session's terminal; Ctrl-\\ leaves it running", "attach api")
            .changes(Effect::Host);
    type Output = Silence;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Capture {
    /// Its name or id
    pub session: Target,
    /// The last so many lines; without it, 200
    #[arg(long, value_name = "N")]
    pub lines: Option<usize>,
}

impl Operation for Capture {
    const SPEC: Spec =
        Spec::new(Site::Daemon, "capture", "Print the end of a session's output, as text", "capture api --lines 50")
            .for_agents();
    type Output = Captured;

    fn wait(&self) -> Span {
        limits::TERMINAL_CALL
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Captured {
    pub id: Id,
    pub name: Name,
    /// The machine that runs it, unless this one does.
    pub machine: Option<Address>,
    pub text: String,
}

impl Render for Captured {
    fn render(&self, page: &mut Page) {
        match page.reader {
            // The bar keeps a program's words from passing for moot's.
            Reader::Model => quote::inert(&self.text).lines().for_each(|line| page.line(format_args!("│{line}"))),
            _ => quote::printable(&self.text).lines().for_each(|line| page.line(line)),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Type {
    /// Its name or id
    pub session: Target,
    /// Literal text, in which a newline is Enter; - reads standard input
    #[arg(default_value = "", hide_default_value = true)]
    #[serde(default)]
    pub text: String,
    /// A key to press after it, such as Enter, Escape, Up or C-c
    #[arg(long = "key", value_name = "KEY")]
    #[serde(default)]
    pub keys: Vec<Key>,
}

impl Operation for Type {
    const SPEC: Spec = Spec::new(Site::Daemon, "type", "Type into a session", "type api \"npm test\" --key Enter")
        .changes(Effect::Host);
    type Output = Typed;

    fn check(&self) -> Result<()> {
        let length = self.text.len() + self.keys.len();
        if length > limits::TYPED {
            let problem = format!("that is {length} bytes to type, and the limit is {}", limits::TYPED);
            return Err(Code::TooLarge.error(problem, "Put it in a file, and type the path."));
        }
        Ok(())
    }

    fn text(&mut self) -> Option<&mut String> {
        Some(&mut self.text)
    }

    fn wait(&self) -> Span {
        limits::TERMINAL_CALL
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Typed {
    pub id: Id,
    /// The session is dead.
    pub ignored: bool,
}

impl Render for Typed {
    fn render(&self, page: &mut Page) {
        if self.ignored {
            page.line("Nothing was typed: the session is dead. `moot resume NAME` starts it again.");
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Kill {
    /// Its name or id
    pub session: Target,
}

impl Operation for Kill {
    const SPEC: Spec = Spec::new(Site::Daemon, "kill", "End a session, or dismiss a dead one", "kill api")
        .for_agents()
        .changes(Effect::Host)
        .contained()
        .destructive();
    type Output = Killed;

    fn wait(&self) -> Span {
        limits::TERMINAL_CALL
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Killed {
    pub id: Id,
    pub name: Name,
    pub was: SessionStatus,
}

impl Killed {
    pub fn verb(&self) -> &'static str {
        if self.was == SessionStatus::Dead { "dismissed" } else { "killed" }
    }
}

impl Render for Killed {
    fn render(&self, page: &mut Page) {
        page.line(format_args!("{} {}", self.verb(), self.name));
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, Args)]
#[serde(default)]
pub struct Resume {
    /// Its name or id; without it, all that were ended from outside, as by a reboot
    pub session: Option<Target>,
}

impl Operation for Resume {
    const SPEC: Spec =
        Spec::new(Site::Daemon, "resume", "Start a dead session again, under its name and id", "resume api")
            .changes(Effect::Host);
    type Output = Resumed;

    fn wait(&self) -> Span {
        limits::TERMINAL_CALL.times(4)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Resumed {
    pub sessions: Vec<Session>,
}

impl Render for Resumed {
    fn render(&self, page: &mut Page) {
        if self.sessions.is_empty() {
            page.line("No session was ended from outside. `moot resume NAME` starts one that ended by itself.");
        }
        self.sessions.iter().for_each(|session| page.line(format_args!("resumed {}", session.label())));
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, Args)]
#[serde(default)]
pub struct SessionWatch {
    /// The cursor of an earlier answer; without it, the first answer comes at once
    #[arg(long, value_name = "CURSOR")]
    pub after: Option<i64>,
}

impl Operation for SessionWatch {
    const SPEC: Spec =
        Spec::new(Site::Daemon, "session.watch", "Follow the sessions as they change", "session watch").stream();
    type Output = Changes;

    fn wait(&self) -> Span {
        Span::days(1)
    }

    fn then(&self, output: &Changes) -> Option<Self> {
        Some(Self { after: Some(output.cursor) })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Changes {
    /// All that there are, by name.
    pub sessions: Vec<Session>,
    /// Those of them that are new or different.
    pub changed: Vec<Id>,
    /// The other machines that do not answer.
    pub unreached: Vec<Address>,
    pub cursor: i64,
}

impl Render for Changes {
    fn render(&self, page: &mut Page) {
        if self.changed.is_empty() {
            page.aside(count(self.sessions.len(), "session"));
        }
        let (now, changed) = (page.now, self.sessions.iter().filter(|session| self.changed.contains(&session.id)));
        page.table(changed.map(|session| session.row(now)));
        name_unreached(&self.unreached, page);
    }
}

/// A connection views one session at a time. It stops when it closes, views another, or asks no more.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct SessionView {
    /// Its name or id
    pub session: Target,
    /// The room that you have, as in 80x24; the session takes the smallest of its viewers'
    #[arg(long, value_name = "SIZE")]
    pub viewport: Option<Size>,
    /// The cursor of an earlier answer; without it, the first answer comes at once
    #[arg(long, value_name = "CURSOR")]
    pub after: Option<i64>,
}

impl Operation for SessionView {
    const SPEC: Spec =
        Spec::new(Site::Daemon, "session.view", "Follow a session's screen", "session view api --viewport 100x30")
            .stream();
    type Output = Frame;

    fn wait(&self) -> Span {
        Span::days(1)
    }

    fn then(&self, output: &Frame) -> Option<Self> {
        Some(Self { after: Some(output.cursor), ..self.clone() })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Frame {
    pub id: Id,
    #[serde(flatten)]
    pub screen: Screen,
    pub cursor: i64,
}

impl Render for Frame {
    fn render(&self, page: &mut Page) {
        page.aside(format_args!("── {} ──", self.screen.size));
        page.line(format_args!("{}{}", self.screen.lines.join("\n").trim_end(), anstyle::Reset));
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, Args)]
pub struct SessionFolders {}

impl Operation for SessionFolders {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "session.folders",
        "List the folders that sessions started in lately",
        "session folders",
    );
    type Output = Folders;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Folders {
    /// The latest first.
    pub folders: Vec<String>,
}

impl Render for Folders {
    fn render(&self, page: &mut Page) {
        self.folders.iter().for_each(|folder| page.line(quote::label(folder)));
    }
}
