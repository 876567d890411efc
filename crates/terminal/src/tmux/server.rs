//! Reaching the private server: its files, its binary, and one script at a time.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use agentmoot_host::{Home, socket};
use agentmoot_protocol::{Code, Error, Id, Result, limits, quote};

use crate::launch;

/// Named from inside its folder, because a socket's path must be short.
const SOCKET: &str = "tmux.sock";
const SETTINGS: &str = "tmux.conf";
/// A link to the binary, since the daemon has no `PATH`.
const BINARY: &str = "tmux";
const OLDEST: (u32, u32) = (3, 3);
const INSTALL: &str = "Install tmux 3.3 or newer, as with `apt install tmux`. Messaging works without it.";

/// The tmux server of one home, which runs only while it has sessions.
pub struct Tmux {
    pub(super) folder: PathBuf,
    /// moot's own binary.
    pub(super) launcher: PathBuf,
    /// When a script last timed out.
    stalled: Option<Instant>,
}

impl Tmux {
    pub fn new(home: &Home, launcher: PathBuf) -> Self {
        Self { folder: home.sessions(), launcher, stalled: None }
    }

    /// A tmux on `path` that is new enough, and its version.
    pub fn find(path: Option<&OsStr>) -> Result<(PathBuf, String)> {
        let binary = launch::find(BINARY, path, Path::new("/"))
            .ok_or_else(|| Code::Unavailable.error("sessions need tmux, and there is none on your PATH", INSTALL))?;
        let (runs, said) = converse(Command::new(&binary).arg("-V").env_clear(), "")
            .map_err(|cause| Error::io(format_args!("run {}", binary.display()), cause))?;
        let version = quote::label(quote::start(&said, 80));
        if !runs {
            return Err(Code::Unavailable.error(format!("{} does not run: {version:?}", binary.display()), INSTALL));
        }
        if is_too_old(&version) {
            return Err(
                Code::Unavailable.error(format!("{} is {version}, which is too old", binary.display()), INSTALL)
            );
        }
        Ok((binary, version))
    }

    pub fn is_running(home: &Home) -> bool {
        socket::may_listen(&home.sessions().join(SOCKET))
    }

    /// The command that puts this process's terminal in a session.
    pub fn attach(home: &Home, id: Id) -> Command {
        let mut command = Command::new(binary(&home.sessions()));
        command.current_dir(home.sessions()).env_remove("TMUX");
        command.args(["-u", "-N", "-S", SOCKET, "attach-session", "-t", &format!("={id}")]);
        command
    }

    pub(super) fn has_server(&self) -> bool {
        socket::may_listen(&self.folder.join(SOCKET))
    }

    pub(crate) fn make_folder(&self) -> io::Result<&Path> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder).map(|()| &*self.folder)
    }

    /// Readies the files for a server. One that runs keeps its binary, which speaks its protocol.
    pub(crate) fn prepare(&self, path: Option<&OsStr>) -> Result<()> {
        let link = self.folder.join(BINARY);
        if self.has_server() && link.exists() {
            return Ok(());
        }
        let (binary, _) = Self::find(path)?;
        let _ = fs::remove_file(&link);
        self.make_folder()
            .and_then(|folder| fs::write(folder.join(SETTINGS), include_str!("tmux.conf")))
            .and_then(|()| std::os::unix::fs::symlink(binary, link))
            .map_err(|cause| Error::io(format_args!("write in {}", self.folder.display()), cause))
    }

    /// Runs commands and returns what they print. They go through standard input, where no other user sees
    /// them and no length is too long. One that fails skips the rest of its line.
    pub(super) fn run(&mut self, script: &str) -> Result<String> {
        self.run_after(&[], script)
    }

    /// The same, with a server started if there is none.
    pub(super) fn start_and_run(&mut self, script: &str) -> Result<String> {
        let start = ["-f", SETTINGS, "start-server", ";"];
        match self.run_after(&start, script) {
            // The last session had just gone, and the server with it.
            Err(error) if error.message.contains("server exited") => self.run_after(&start, script),
            outcome => outcome,
        }
    }

    fn run_after(&mut self, first: &[&str], script: &str) -> Result<String> {
        let no_answer = || Code::Timeout.error("tmux does not answer", "Try again. No session has been given up.");
        // What queued up during a stall must not each wait as long.
        if self.stalled.is_some_and(|at| at.elapsed() < limits::PASS.into()) {
            return Err(no_answer());
        }
        let mut command = Command::new(binary(&self.folder));
        command.current_dir(&self.folder).env_clear().env("SHELL", "/bin/sh").env("PATH", "/usr/bin:/bin");
        command.env("MOOT_BELL", self.folder.join(super::bell::FILE));
        command.args(["-u", "-S", SOCKET]).args(first).args(["source-file", "-"]);
        match converse(&mut command, script) {
            Ok((true, said)) => Ok(said),
            Ok((false, said)) => {
                let is_gone = said.contains("can't find") || !self.has_server();
                let problem = format!("tmux says {:?}", quote::start(said.trim(), limits::LABEL));
                let code = if is_gone && first.is_empty() { Code::NotFound } else { Code::Unavailable };
                Err(code.error(problem, "`moot sessions` shows what is left, and `moot doctor` checks tmux."))
            }
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => {
                self.stalled = Some(Instant::now());
                Err(no_answer())
            }
            Err(cause) => Err(Code::Unavailable.error(format!("could not run tmux: {cause}"), INSTALL)),
        }
    }
}

/// An upgrade may have moved the one that was linked.
fn binary(folder: &Path) -> PathBuf {
    let linked = folder.join(BINARY).read_link().ok().filter(|binary| binary.exists());
    linked.unwrap_or_else(|| BINARY.into())
}

/// Whether a command succeeded, and what it printed. It is killed if it stays silent for too long.
fn converse(command: &mut Command, input: &str) -> io::Result<(bool, String)> {
    let ((mut to, stdin), (mut from, stdout)) = (UnixStream::pair()?, UnixStream::pair()?);
    to.set_write_timeout(Some(limits::TMUX.into()))?;
    from.set_read_timeout(Some(limits::TMUX.into()))?;
    command.stdin(OwnedFd::from(stdin)).stderr(OwnedFd::from(stdout.try_clone()?)).stdout(OwnedFd::from(stdout));
    let mut child = command.spawn()?;
    // Or else `command` would keep the other ends open.
    *command = Command::new("");
    let mut said = Vec::new();
    let heard = match to.write_all(input.as_bytes()).and_then(|()| to.shutdown(Shutdown::Write)) {
        Err(cause) if cause.kind() == ErrorKind::WouldBlock => Err(cause),
        // One that stops reading says why.
        _ => from.read_to_end(&mut said),
    };
    if heard.is_err() {
        child.kill()?;
    }
    let status = child.wait()?;
    heard.map(|_| (status.success(), String::from_utf8_lossy(&said).into()))
}

/// A build with no number, such as `master`, is new.
fn is_too_old(version: &str) -> bool {
    let mut numbers = version.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    numbers.next().zip(numbers.next()).is_some_and(|version| version < OLDEST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        assert!(["tmux 3.2a", "tmux 2.9"].into_iter().all(is_too_old));
        assert!(!["tmux 3.3a", "tmux 3.10", "tmux next-3.7", "tmux master"].into_iter().any(is_too_old));
    }
}
