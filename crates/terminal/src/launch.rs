//! How a command gets into its terminal.
//!
//! tmux starts `moot --in-session FILE`, which takes the [`Launch`] from that owner-only file and becomes
//! the command. So no shell reads an argument, and no variable is on a command line or in tmux.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use agentmoot_host::Process;
use agentmoot_protocol::terminal::check_variable;
use agentmoot_protocol::{Code, Error, Result, limits, quote, wire};
use serde::{Deserialize, Serialize};

use crate::prompt::FirstPrompt;

pub const FLAG: &str = "--in-session";
/// A second stage, for what needs the command's environment: a worktree's set-up, and a known client's wiring.
pub const PREPARE: &str = "--prepare-session";
/// Makes a worktree, and prints its folder or why not.
pub const OPEN_WORKTREE: &str = "--open-worktree";

/// Where programs are looked for if there is no `PATH`.
const USUAL_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// These describe the caller's terminal. With `TMUX`, a program's own `tmux kill-server` would end every session.
const OF_A_TERMINAL: [&str; 9] =
    ["TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "TMUX", "TMUX_PANE", "STY", "COLUMNS", "LINES", "GPG_TTY"];

/// Pairs, since a name that is not UTF-8 makes no key.
pub type Environment = Vec<(OsString, OsString)>;

#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub command: Vec<String>,
    pub cwd: PathBuf,
    environment: Environment,
    umask: u32,
    /// The caller's own `PATH`, whatever is set for the command.
    pub(crate) tmux_path: Option<OsString>,
}

impl Launch {
    /// With the environment and the file mode mask of `caller`, or without one this process's environment.
    pub fn like(caller: Option<Process>, cwd: PathBuf, command: Vec<String>) -> Result<Self> {
        let inherited = caller.map_or_else(|| Some(env::vars_os().collect()), Process::environment);
        let environment = inherited.ok_or_else(|| {
            Code::Unavailable.error(
                "the daemon cannot read this command's environment",
                "Run `moot daemon stop`, and start it outside any sandbox.",
            )
        })?;
        let launch = Self::with(environment, cwd, command);
        Ok(Self { umask: caller.and_then(Process::umask).unwrap_or(launch.umask), ..launch })
    }

    /// With these variables, and the usual file mode mask.
    pub fn with(environment: Environment, cwd: PathBuf, command: Vec<String>) -> Self {
        let mut launch = Self { command, cwd, environment, umask: 0o022, tmux_path: None };
        launch.tmux_path = launch.variable("PATH").map(Into::into);
        OF_A_TERMINAL.into_iter().for_each(|name| launch.unset(name));
        if launch.command.is_empty() {
            launch.command.push(launch.variable("SHELL").and_then(OsStr::to_str).unwrap_or("/bin/sh").into());
        }
        launch
    }

    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.environment.iter().rfind(|(key, _)| key == name).map(|(_, value)| &**value)
    }

    /// The last value that is set wins.
    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.environment.push((name.into(), value.into()));
    }

    pub fn unset(&mut self, name: &str) {
        self.environment.retain(|(key, _)| key != name);
    }

    /// Those of its variables.
    pub fn names(&self) -> Vec<OsString> {
        self.environment.iter().map(|(name, _)| name.clone()).collect()
    }

    pub fn keep_only(&mut self, names: &[OsString]) {
        let names = HashSet::<_>::from_iter(names);
        self.environment.retain(|(name, _)| names.contains(name));
    }

    /// Refuses what could not start, and resolves the folder.
    pub fn check(&mut self) -> Result<()> {
        let entered = self.cwd.canonicalize().and_then(|folder| folder.join(".").metadata().map(|_| folder));
        self.cwd = entered.map_err(|cause| {
            let problem = format!("cannot start in {:?}: {cause}", quote::start(&self.cwd.to_string_lossy(), 400));
            let code = if cause.kind() == ErrorKind::NotFound { Code::NotFound } else { Code::InvalidInput };
            code.error(problem, "Give --cwd a folder that exists.")
        })?;
        let program = &self.command[0];
        find(program, self.variable("PATH"), &self.cwd).map(drop).ok_or_else(|| {
            // A refusal goes into the audit trail, so it repeats no value.
            if let Ok((name, _)) = check_variable(program) {
                let problem = format!("the command starts with the variable {}", quote::start(&name, limits::NAME));
                return Code::InvalidInput.error(problem, "No shell reads it. Set that with --env, or in `env`.");
            }
            let hint = match program.contains(' ') {
                true => "Give each argument as a word of its own, or run a line with `sh -c LINE`.",
                false => "Check its spelling, your PATH, and that it is executable.",
            };
            Code::NotFound.error(format!("found no program {:?}", quote::start(program, 80)), hint)
        })
    }

    /// Moves to the worktree of `branch`. A process of `moot`'s own makes it, since git's settings, its
    /// filters and the modes of the files must be the caller's and not the daemon's.
    pub fn enter_worktree(&mut self, moot: &Path, branch: &str) -> Result<()> {
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", &format!(r#"umask {:o}; exec "$0" {OPEN_WORKTREE} "$1""#, self.umask)])
            .arg(moot)
            .arg(branch);
        command.current_dir(&self.cwd).env_clear().envs(self.environment.iter().cloned());
        let done = command.output().map_err(|cause| Error::io("make the worktree", cause))?;
        let unheard = || Error::internal(format_args!("making the worktree ended with {}", done.status));
        self.cwd = wire::decode::<Result<PathBuf>>(&done.stdout).map_err(|_| unheard())??;
        Ok(())
    }

    /// Has the command go through the second stage. `conversation` is the one for a known client to resume.
    pub fn prepare_with(&mut self, moot: &Path, prompt: &FirstPrompt, conversation: Option<&str>) {
        let (moot, prompt) = (moot.to_string_lossy(), prompt.0.to_string_lossy());
        let stage = [&*moot, PREPARE, &prompt, conversation.unwrap_or_default()];
        self.command.splice(..0, stage.map(String::from));
    }

    pub(crate) fn write(&self, path: &Path) -> Result<()> {
        let file = fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(path);
        let written = file.and_then(|mut file| file.write_all(&wire::encode(self)));
        written.map_err(|cause| Error::io(format_args!("write {}", path.display()), cause))
    }

    /// In the launcher: waits for the file, and deletes it.
    pub fn take(path: &Path) -> Result<Self> {
        let deadline = Instant::now() + limits::TERMINAL_CALL.into();
        loop {
            if let Ok(bytes) = fs::read(path) {
                fs::remove_file(path).map_err(|cause| Error::io(format_args!("remove {}", path.display()), cause))?;
                return wire::decode(&bytes);
            }
            if Instant::now() > deadline {
                return Err(Code::Timeout.error("the command was never handed over", "`moot resume NAME` starts it."));
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// In the launcher: takes on the file mode mask, and gives the command to become.
    pub fn enter(self) -> Command {
        rustix::process::umask(rustix::fs::Mode::from_raw_mode(self.umask));
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).current_dir(&self.cwd).env_clear();
        command.envs(env::var_os("TERM").map(|term| ("TERM", term))).envs(self.environment).env("PWD", &self.cwd);
        command
    }
}

/// Whether a terminal's first process has yet to become its command.
pub(crate) fn is_launcher(process: Process) -> bool {
    // Until its first exec, it is a copy of tmux.
    let (arguments, name) = (process.arguments(), process.name());
    name.starts_with("tmux") || arguments.first().is_some_and(|first| first == FLAG || first == PREPARE)
}

/// The file that a shell in `cwd` would run.
pub fn find(program: &str, path: Option<&OsStr>, cwd: &Path) -> Option<PathBuf> {
    let folders = if program.contains('/') { OsStr::new("") } else { path.unwrap_or(USUAL_PATH.as_ref()) };
    let runs =
        |file: &PathBuf| file.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    env::split_paths(folders).map(|folder| cwd.join(folder).join(program)).find(runs)
}
