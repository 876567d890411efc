//! Changes to a client's files. All are worked out before any is written, and each file is
//! replaced in one step.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use agentmoot_host::file;
use agentmoot_protocol::ops::setup::{Action, Change};
use agentmoot_protocol::{Code, Error, Result};
use serde_json::{Value, json};

/// Stands in every file that is moot's alone, so that it never replaces one of the user's.
pub const SIGNATURE: &str = "Written by moot";

/// What is installed, and for whom.
pub struct Setup {
    pub user_home: PathBuf,
    /// The `moot` binary.
    pub program: String,
    /// `MOOT_HOME`, if it is set. Clients are told, because some strip it.
    pub moot_home: Option<String>,
    /// The tools to allow, by name.
    pub tools: Vec<&'static str>,
    pub hooks: bool,
}

impl Setup {
    pub fn environment(&self) -> Value {
        self.moot_home.as_ref().map_or(json!({}), |home| json!({ "MOOT_HOME": home }))
    }

    /// A shell command that runs moot with `arguments`.
    pub(crate) fn shell_command(&self, arguments: &str) -> String {
        let quoted = |word: &str| shlex::try_quote(word).unwrap_or_default().into_owned();
        let home = self.moot_home.as_deref().map(|home| format!("MOOT_HOME={} ", quoted(home))).unwrap_or_default();
        format!("{home}{} {arguments}", quoted(&self.program))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Install,
    Remove,
}

/// The cause of a failure, which lacks only the file's name.
pub(crate) type Problem = String;

type Edit = dyn Fn(Option<&str>, Intent) -> Result<Option<String>>;

/// One thing that moot adds to one file.
pub struct Part {
    pub path: PathBuf,
    pub what: &'static str,
    /// moot works without it, though not as well.
    pub optional: bool,
    /// From the file's text to what it should be. `None` is no file.
    pub(crate) edit: Box<Edit>,
    /// A folder that the client makes while it writes the file.
    pub(crate) lock: Option<PathBuf>,
    /// The file is moot's alone, and so are any folders that its removal leaves empty.
    pub(crate) is_own: bool,
}

impl Part {
    pub(crate) fn new(
        path: PathBuf,
        what: &'static str,
        edit: impl Fn(Option<&str>, Intent) -> Result<Option<String>> + 'static,
    ) -> Self {
        Self { path, what, optional: false, edit: Box::new(edit), lock: None, is_own: false }
    }

    /// moot's entries in a file of the user's. `edit` gives the new text, or `None` if the old one says
    /// what it should, or else what is wrong with it. A file that `is_blank` afterwards is removed.
    pub(crate) fn entries(
        path: PathBuf,
        what: &'static str,
        is_blank: fn(&str) -> bool,
        edit: impl Fn(&str, Intent) -> Result<Option<String>, Problem> + 'static,
    ) -> Self {
        let (shown, is_link) = (path.display().to_string(), path.is_symlink());
        Self::new(path, what, move |old, intent| {
            let new = edit(old.unwrap_or_default(), intent).map_err(|problem| {
                Code::InvalidConfig.error(format!("{shown} was left alone: {problem}"), "Mend the file, and try again.")
            })?;
            Ok(match new {
                None => old.map(Into::into),
                Some(new) if is_blank(&new) && !is_link => None,
                new => new,
            })
        })
    }

    /// A file that is moot's alone. Its text must hold the [`SIGNATURE`].
    pub fn own_file(path: PathBuf, what: &'static str, text: String) -> Self {
        let foreign = Code::Conflict
            .error(format!("{} is not moot's, and was left alone", path.display()), "Move it away, and try again.");
        let edit = move |old: Option<&str>, intent| match (old.is_none_or(|old| old.contains(SIGNATURE)), intent) {
            (true, Intent::Install) => Ok(Some(text.clone())),
            (true, Intent::Remove) => Ok(None),
            (false, Intent::Install) => Err(foreign.clone()),
            (false, Intent::Remove) => Ok(old.map(Into::into)),
        };
        Self { is_own: true, ..Self::new(path, what, edit) }
    }

    pub(crate) fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    /// Whether the file holds anything of it, even as another binary installed it.
    pub fn is_present(&self) -> bool {
        self.plan(Intent::Remove).is_ok_and(|(action, _)| action != Action::Unchanged)
    }

    pub fn is_installed(&self) -> bool {
        self.plan(Intent::Install).is_ok_and(|(action, _)| action == Action::Unchanged)
    }

    /// What would happen to the file, and its text afterwards.
    pub fn plan(&self, intent: Intent) -> Result<(Action, Option<String>)> {
        let texts = file::read(&self.path).and_then(|old| Ok(((self.edit)(old.as_deref(), intent)?, old)));
        let (new, old) = match texts {
            Err(_) if intent == Intent::Remove && !may_name_moot(&self.path) => return Ok((Action::Unchanged, None)),
            texts => texts?,
        };
        let action = match (&old, &new) {
            _ if old == new => Action::Unchanged,
            (None, _) => Action::Created,
            (_, None) => Action::Removed,
            _ => Action::Updated,
        };
        Ok((action, new))
    }

    fn write(&self, intent: Intent) -> Result<()> {
        let held = self.lock.as_deref().filter(|lock| take(lock));
        let written = self.plan(intent).and_then(|planned| match planned {
            (Action::Unchanged, _) => Ok(()),
            (_, Some(text)) => file::replace(&self.path, &text),
            (_, None) => self.remove(),
        });
        if let Some(lock) = held {
            let _ = fs::remove_dir(lock);
        }
        written
    }

    fn remove(&self) -> Result<()> {
        let path = &self.path;
        fs::remove_file(path).map_err(|cause| Error::io(format_args!("remove {}", path.display()), cause))?;
        let is_hidden = |folder: &Path| folder.file_name().is_none_or(|name| name.as_encoded_bytes().starts_with(b"."));
        let folders = path.ancestors().skip(1).take_while(|folder| self.is_own && !is_hidden(folder));
        let _ = folders.take(2).try_for_each(fs::remove_dir);
        Ok(())
    }
}

/// Makes the changes of `parts`, each given with its client's name. If one cannot be worked out,
/// nothing is written.
pub fn apply(parts: &[(&'static str, Part)], intent: Intent, dry_run: bool) -> Result<Vec<Change>> {
    let changes = parts.iter().map(|(client, part)| {
        let (action, _) = part.plan(intent)?;
        Ok(Change { client: (*client).into(), path: part.path.display().to_string(), action, what: part.what.into() })
    });
    let changes = changes.collect::<Result<Vec<_>>>()?;
    if !dry_run {
        parts.iter().try_for_each(|(_, part)| part.write(intent))?;
    }
    Ok(changes)
}

/// A client holds its lock for a few milliseconds, so one that stays was left by a crash.
fn take(lock: &Path) -> bool {
    let began = Instant::now();
    loop {
        match fs::create_dir(lock) {
            Err(cause)
                if cause.kind() == std::io::ErrorKind::AlreadyExists && began.elapsed() < Duration::from_secs(2) =>
            {
                std::thread::sleep(Duration::from_millis(10));
            }
            made => return made.is_ok(),
        }
    }
}

/// A file that does not name moot holds nothing to take out, however broken it is.
fn may_name_moot(path: &Path) -> bool {
    match fs::read(path) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).contains("moot"),
        Err(cause) => cause.kind() != std::io::ErrorKind::NotADirectory,
    }
}

/// Whether a file's name holds `part`, so many folders below this one.
pub(crate) fn has_file(folder: &Path, depth: usize, part: &str) -> bool {
    fs::read_dir(folder).into_iter().flatten().flatten().any(|entry| match depth {
        0 => entry.file_name().to_string_lossy().contains(part),
        _ => has_file(&entry.path(), depth - 1, part),
    })
}

/// Whether a client has left anything in its folder. An empty one may be all that is left of `install`.
pub(crate) fn has_files(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some())
}
