//! The form that starts a session.

use std::env;

use agentmoot_host::Home;
use agentmoot_protocol::ops::sessions::{SessionFolders, Spawn};
use agentmoot_protocol::{Code, Result};
use crossterm::event::{KeyCode, KeyEvent};

use super::app::{App, Dialog};
use super::field::Field;
use super::list::List;

/// Each field's label, and what it says while it is empty.
pub const FIELDS: [(&str, &str); 3] =
    [("Folder", "type a path, or pick one below"), ("Command", "your shell"), ("Name", "after its folder")];

pub struct Form {
    pub fields: [Field; FIELDS.len()],
    pub focus: usize,
    /// What the folder's field may mean. The selected one is used.
    pub folders: List<String>,
    recent: Vec<String>,
    pub is_sent: bool,
}

impl Form {
    pub fn field(&mut self) -> &mut Field {
        &mut self.fields[self.focus]
    }

    /// A path stands for itself. Anything else narrows down the recent folders.
    pub fn arrange(&mut self) {
        let typed = self.fields[0].text().trim();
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
        let [_, command, name] =
            self.fields.each_ref().map(|field| Some(field.text().trim()).filter(|text| !text.is_empty()));
        let refuse = |problem, hint| Code::InvalidInput.error(problem, hint);
        let command = shlex::split(command.unwrap_or_default())
            .ok_or_else(|| refuse("a quote in the command is not closed", "Close it."))?;
        if command.iter().any(|word| ["&&", "||", "|", ";", "&", "<", ">", ">>"].contains(&word.as_str())) {
            return Err(refuse("no shell runs the command", "For pipes and the like, write it as sh -c '…'."));
        }
        let (name, cwd) = (name.map(str::parse).transpose()?, self.folders.selected().cloned());
        Ok(Spawn { name, cwd: cwd.filter(|cwd| !cwd.is_empty()), command, ..Spawn::default() })
    }
}

/// The first known client that is installed.
fn usual_command() -> &'static str {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut names = agentmoot_adapters::ALL.iter().map(|adapter| adapter.name());
    names.find(|name| env::split_paths(&path).any(|folder| folder.join(name).is_file())).unwrap_or_default()
}

impl App {
    pub fn open_spawn(&mut self) {
        let here = env::current_dir().ok().and_then(|folder| folder.into_os_string().into_string().ok());
        let (fields, folders, recent) = (Default::default(), List::default(), Vec::from_iter(here));
        let mut form = Form { fields, focus: 0, folders, recent, is_sent: false };
        form.fields[1] = Field::new(self.last_command.as_deref().unwrap_or_else(|| usual_command()));
        form.arrange();
        self.dialog = Some(Dialog::Spawn(Box::new(form)));
        self.read(&SessionFolders {}, |app, answer| {
            if let Some(Dialog::Spawn(form)) = &mut app.dialog {
                let others: Vec<_> =
                    answer.folders.into_iter().filter(|folder| !form.recent.contains(folder)).collect();
                form.recent.extend(others);
                form.arrange();
            }
        });
    }

    pub fn spawn_key(&mut self, mut form: Box<Form>, key: KeyEvent) {
        match key.code {
            KeyCode::Esc => return,
            _ if form.is_sent => {}
            KeyCode::Tab => form.focus = (form.focus + 1) % FIELDS.len(),
            KeyCode::BackTab => form.focus = (form.focus + FIELDS.len() - 1) % FIELDS.len(),
            KeyCode::Up | KeyCode::Down => form.folders.press(key.code),
            KeyCode::Enter => match form.spawn() {
                Ok(spawn) => return self.start(form, &spawn),
                Err(error) => self.complain(&error),
            },
            _ => {
                form.field().press(key);
                form.arrange();
            }
        }
        self.dialog = Some(Dialog::Spawn(form));
    }

    /// The form stays until the session has started, so that a refusal loses nothing that was typed.
    fn start(&mut self, mut form: Box<Form>, spawn: &Spawn) {
        (form.is_sent, self.last_command) = (true, Some(form.fields[1].text().into()));
        self.dialog = Some(Dialog::Spawn(form));
        self.act(spawn, |app, started| {
            let form = app.dialog.take_if(|dialog| matches!(dialog, Dialog::Spawn(form) if form.is_sent));
            match (started, form) {
                (Ok(session), form) => {
                    let id = session.id;
                    app.say(format!("Started {} in {}.", session.name, session.cwd));
                    if app.sessions.iter().all(|known| known.id != id) {
                        app.sessions.push(session);
                    }
                    if form.is_some() {
                        app.select_row(|row| row.session.as_ref().is_some_and(|session| session.id == id));
                    }
                }
                (Err(error), form) => {
                    if let Some(Dialog::Spawn(mut form)) = form {
                        form.is_sent = false;
                        app.dialog = Some(Dialog::Spawn(form));
                    }
                    app.complain(&error);
                }
            }
        });
    }
}
