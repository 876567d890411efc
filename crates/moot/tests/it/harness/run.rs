//! One command: how it is run, and what a test may expect of it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::process::{Child, Command};

use serde_json::Value;

use super::host::Host;
use super::{Agent, Machine, wait_for};

#[must_use = "nothing runs until its result is asked for"]
pub struct Run<'a> {
    machine: &'a Machine,
    command: Command,
    input: Vec<u8>,
    host: Option<&'a Host>,
}

#[derive(Debug)]
pub struct Outcome {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl<'a> Run<'a> {
    pub fn new(machine: &'a Machine, command: Command) -> Self {
        Self { machine, command, input: Vec::new(), host: None }
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn stdin(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    pub fn in_project(mut self, project: &str) -> Self {
        self.command.current_dir(self.machine.folder(project));
        self
    }

    /// Its wall clock is ahead by the seconds in this file. `scripts/test-deps` installs the library for that.
    pub fn clock_from(self, file: &std::path::Path) -> Self {
        let run = self.env("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1").env("FAKETIME_TIMESTAMP_FILE", file);
        run.env("FAKETIME_DONT_FAKE_MONOTONIC", "1").env("FAKETIME_DISABLE_SHM", "1")
    }

    /// Runs it as a child of the agent's client, as that agent's shell tool would.
    pub fn inside(self, agent: &'a Agent) -> Self {
        Self { host: Some(&agent.host), ..self }
    }

    /// Starts it without waiting.
    pub fn spawn(mut self) -> Running {
        assert!(self.host.is_none(), "a host runs one command at a time");
        let [mut stdin, stdout, stderr] = [(); 3].map(|()| tempfile::NamedTempFile::new().unwrap());
        stdin.write_all(&self.input).unwrap();
        let [from, out, err] = [&stdin, &stdout, &stderr].map(|file| file.reopen().unwrap());
        let child = self.command.stdin(from).stdout(out).stderr(err).spawn().unwrap();
        Running { child, stdout: stdout.into_file(), stderr: stderr.into_file() }
    }

    #[track_caller]
    pub fn outcome(self) -> Outcome {
        match self.host {
            Some(host) => host.run(&self.command, &self.input),
            None => self.spawn().finish(),
        }
    }

    /// What it prints. It must succeed.
    #[track_caller]
    pub fn text(self) -> String {
        self.outcome().success()
    }

    /// What it prints with `--json`. It must succeed.
    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.arg("--json").text()).expect("one JSON value")
    }

    /// The id of the message that it sends.
    #[track_caller]
    pub fn id(self) -> String {
        self.json()["id"].as_str().expect("an id").into()
    }

    /// Its error as `code: message`, with the hint on a second line. It must fail.
    #[track_caller]
    pub fn refusal(self) -> String {
        let outcome = self.arg("--json").outcome();
        let error = &serde_json::from_str::<Value>(&outcome.stdout).unwrap_or_default()["error"];
        let [code, message, hint] = ["code", "message", "hint"]
            .map(|key| error[key].as_str().filter(|text| !text.is_empty()))
            .map(|part| part.unwrap_or_else(|| panic!("no error with a next step: {outcome:#?}")));
        assert_eq!(outcome.code, Some(if code == "usage" { 2 } else { 1 }), "{outcome:#?}");
        format!("{code}: {message}\n{hint}")
    }
}

impl Outcome {
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }
}

/// A command under way. Dropping it kills it.
pub struct Running {
    child: Child,
    stdout: File,
    stderr: File,
}

impl Running {
    /// What it has printed so far.
    pub fn printed(&self) -> String {
        contents(&self.stdout)
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(self.pid(), signal).unwrap();
    }

    pub fn pid(&self) -> rustix::process::Pid {
        rustix::process::Pid::from_child(&self.child)
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        let status = wait_for("the command to end", || self.child.try_wait().unwrap());
        Outcome { code: status.code(), stdout: self.printed(), stderr: contents(&self.stderr) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn contents(mut file: &File) -> String {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
    String::from_utf8_lossy(&bytes).into()
}
