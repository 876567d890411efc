//! Reaching the daemon, and starting it if need be.

use std::io::{self, BufRead, BufReader};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use agentmoot_host::{Home, Program, desktop, file, socket};
use agentmoot_protocol::render::Reader;
use agentmoot_protocol::wire::{Hello, Role};
use agentmoot_protocol::{Code, Error, Name, Result, limits};
use serde::Deserialize;

/// Which daemon to reach, and as what.
#[derive(Clone, Debug)]
pub struct Dial {
    pub home: Home,
    pub role: Role,
    /// The `moot` binary with which to start a daemon, or to replace an older one. Without it, a
    /// daemon must be running.
    pub starter: Option<Program>,
}

impl Dial {
    /// A program of the person's, or with `name` an agent of that name, at the usual daemon.
    pub fn program(name: Option<Name>) -> Result<Self> {
        let role =
            Role::Command { name, project: agentmoot_host::current_project(), reader: Reader::Program, inside: None };
        Ok(Self { home: Home::from_env()?, role, starter: None })
    }

    pub(crate) fn hello(&self) -> Hello {
        Hello { build: self.starter.as_ref().map(|program| program.build.clone()), role: self.role.clone() }
    }

    pub(crate) fn connect(&self, may_start: bool) -> Result<UnixStream> {
        match (socket::connect(&self.home.socket()), self.starter.as_ref().filter(|_| may_start)) {
            (Err(cause), Some(program)) if is_absent(&cause) => self.start(program),
            (connected, _) => connected.map_err(|cause| self.unreachable(cause)),
        }
    }

    /// One front starts the daemon. The others wait for it at a lock, and then find it there.
    fn start(&self, program: &Program) -> Result<UnixStream> {
        self.home.create()?;
        let (lock, began) = (file::open_lock(&self.home.start_lock())?, Instant::now());
        loop {
            let is_late = began.elapsed() > limits::PATIENCE.into();
            let is_first = lock.try_lock().is_ok() || is_late;
            if let Ok(stream) = socket::connect(&self.home.socket()) {
                return Ok(stream);
            }
            if is_first {
                let said = self
                    .spawn(program)
                    .map_err(|cause| Error::io(format_args!("start {}", program.path.display()), cause))?;
                let failure = failure_in(&said);
                let has_listened = failure.as_ref().map_or(!said.is_empty(), |error| error.code == Code::Conflict);
                match socket::connect(&self.home.socket()) {
                    // It has made way for a newer binary already, whose front needs the lock now.
                    Err(cause) if has_listened && is_absent(&cause) && !is_late => drop(lock.unlock()),
                    connected => return connected.map_err(|cause| failure.unwrap_or_else(|| self.unreachable(cause))),
                }
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Returns the daemon's first line, which it prints when it listens or has failed.
    ///
    /// Of this process's environment, which may hold an agent's keys, it gets only the way to the desktop.
    fn spawn(&self, program: &Program) -> io::Result<String> {
        let mut command = Command::new(&program.path);
        command.args(["daemon", "run", "--detach", "--json"]).env_clear().envs([self.home.variable()]).current_dir("/");
        command.envs(std::env::var_os(desktop::BUS).map(|bus| (desktop::BUS, bus)));
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let line = child.stdout.take().and_then(|output| BufReader::new(output).lines().next()).transpose();
        child.wait()?;
        line.map(Option::unwrap_or_default)
    }

    fn unreachable(&self, cause: io::Error) -> Error {
        if is_absent(&cause) {
            let hint = format!(
                "Any command, such as `moot peers`, starts one; {} says why the last one ended.",
                self.home.log().display()
            );
            return Code::Unavailable.error("no daemon is running", hint);
        }
        if cause.kind() == io::ErrorKind::NotADirectory {
            let problem = format!("{} is not a folder", self.home.folder().display());
            return Code::InvalidConfig.error(problem, "Set MOOT_HOME to a folder.");
        }
        Code::Io.error(
            format!("could not connect to {}: {cause}", self.home.socket().display()),
            "Check its owner and permissions. Inside an agent's sandbox, use moot's MCP tools instead.",
        )
    }
}

fn is_absent(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused | io::ErrorKind::ConnectionReset)
}

fn failure_in(line: &str) -> Option<Error> {
    #[derive(Deserialize)]
    struct Failure {
        error: Error,
    }
    serde_json::from_str(line).ok().map(|failure: Failure| failure.error)
}
