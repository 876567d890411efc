//! The form that starts a session.

use std::env;

use agentmoot_host::Home;
use agentmoot_protocol::Result;
use agentmoot_protocol::ops::sessions::{Session, SessionFolders, Spawn};
use agentmoot_terminal::command_line;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::app::{App, Dialog};
use super::field::Field;
use super::list::List;
use crate::commands::find_client;

/// Each field's label, and what it says while it is empty.
pub const FIELDS: [(&str, &str); 6] = [
    ("Folder", "type a path, or pick one below"),
    ("Command", "your shell"),
    ("Name", "after its folder"),
    ("Worktree", "none; or a branch, for a git worktree of its own"),
    ("Machine", "this one; or another that has granted it spawn"),
    ("Prompt", "none; or what to do first"),
];

const FOLDER: usize = 0;
const COMMAND: usize = 1;
const MACHINE: usize = 4;
const PROMPT: usize = FIELDS.len() - 1;

/// It keeps what was typed until a session has started, so that neither a refusal nor Esc loses any of it.
#[derive(Default)]
pub struct Form {
    pub fields: [Field; FIELDS.len()],
    pub focus: usize,
    /// What the folder's field may mean. The selected one is used.
    pub folders: List<String>,
    recent: Vec<String>,
    pub is_sent: bool,
    was_opened: bool,
}

impl Form {
    pub fn field(&mut self) -> &mut Field {
        &mut self.fields[self.focus]
    }

    /// A path stands for itself. Anything else narrows down the recent folders.
    pub fn arrange(&mut self) {
        let typed = self.fields[FOLDER].text().trim();
        // This machine's folders mean nothing on another.
        if !self.fields[MACHINE].text().trim().is_empty() {
            self.folders = List::default();
            return self.folders.items.push(if typed.is_empty() { "~" } else { typed }.into());
        }
        let path = match (typed.strip_prefix('~'), Home::of_user()) {
            (Some(rest), Ok(home)) if rest.is_empty() || rest.starts_with('/') => format!("{}{rest}", home.display()),
            _ => typed.to_owned(),
        };
        let matching = self.recent.iter().filter(|folder| folder.to_lowercase().contains(&path.to_lowercase()));
        let mut folders: Vec<_> = matching.filter(|folder| **folder != path).cloned().collect();
        if folders.is_empty() || path.starts_with(['/', '.']) {
            folders.insert(0, path);
        }
        if folders != self.folders.items {
            self.folders = List::default();
            self.folders.items = folders;
        }
    }

    fn spawn(&self) -> Result<Spawn> {
        let [_, command, name, worktree, machine, prompt] =
            self.fields.each_ref().map(|field| Some(field.text().trim()).filter(|text| !text.is_empty()));
        let command = command_line::split(command.unwrap_or_default())?;
        let (name, cwd) = (name.map(str::parse).transpose()?, self.folders.selected().cloned());
        let [worktree, prompt] = [worktree, prompt].map(|text| text.map(String::from));
        let machine = machine.map(str::parse).transpose()?;
        Ok(Spawn {
            name,
            worktree,
            machine,
            prompt,
            cwd: cwd.filter(|cwd| !cwd.is_empty()),
            command,
            ..Spawn::default()
        })
    }
}

/// The first known client that is installed.
fn usual_command() -> &'static str {
    let installed = agentmoot_adapters::ALL.iter().find(|adapter| find_client(**adapter).is_ok());
    installed.map_or("", |adapter| adapter.name())
}

impl App {
    pub fn open_spawn(&mut self) {
        if !std::mem::replace(&mut self.form.was_opened, true) {
            self.form.fields[COMMAND] = Field::new(usual_command());
            self.form.recent.extend(env::current_dir().ok().and_then(|here| here.into_os_string().into_string().ok()));
            self.form.arrange();
        }
        self.dialog = Some(Dialog::Spawn);
        self.read(&SessionFolders {}, |App { form, .. }, answer| {
            let others: Vec<_> = answer.folders.into_iter().filter(|folder| !form.recent.contains(folder)).collect();
            form.recent.extend(others);
            form.arrange();
        });
    }

    pub fn spawn_key(&mut self, key: KeyEvent) {
        self.dialog = (key.code != KeyCode::Esc).then_some(Dialog::Spawn);
        let form = &mut self.form;
        match key.code {
            _ if form.is_sent => {}
            KeyCode::Tab => form.focus = (form.focus + 1) % FIELDS.len(),
            KeyCode::BackTab => form.focus = (form.focus + FIELDS.len() - 1) % FIELDS.len(),
            KeyCode::Up | KeyCode::Down => form.folders.press(key.code),
            KeyCode::Char('j') if form.focus == PROMPT && key.modifiers == KeyModifiers::CONTROL => {
                form.field().break_line()
            }
            KeyCode::Enter => match form.spawn() {
                Ok(spawn) => {
                    form.is_sent = true;
                    self.act(&spawn, Self::started);
                }
                Err(error) => self.complain(&error),
            },
            _ => {
                form.field().press(key);
                form.arrange();
            }
        }
    }

    fn started(&mut self, session: Result<Session>) {
        self.form.is_sent = false;
        let session = match session {
            Ok(session) => session,
            Err(error) => return self.complain(&error),
        };
        // The next one is likely to run the same command.
        let (id, command) = (session.id, self.form.fields[COMMAND].take());
        (self.form.fields, self.form.focus) = Default::default();
        self.form.fields[COMMAND] = Field::new(command);
        self.say(format!("Started {} in {}.", session.label(), session.cwd));
        if self.sessions.iter().all(|known| known.id != id) {
            self.sessions.push(session);
        }
        self.arrange();
        if self.dialog.take_if(|dialog| matches!(dialog, Dialog::Spawn)).is_some() {
            self.select_row(|row| row.session.as_ref().is_some_and(|session| session.id == id));
        }
    }
}
