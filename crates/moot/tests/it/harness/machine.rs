//! One test's machine: a scratch `HOME`, `MOOT_HOME` and projects, and the daemon that they lead to.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use agentmoot_client::Dial;
use agentmoot_host::{Home, Process};
use agentmoot_protocol::render::Reader;
use agentmoot_protocol::wire::Role;
use insta::internals::SettingsBindDropGuard;
use rustix::process::{Pid, Signal};
use tempfile::TempDir;

use super::agent::Launch;
use super::{Run, wait_until};

/// While it exists, the snapshots of its thread hide ids, times, pids, paths, user and machine.
pub struct Machine {
    root: TempDir,
    pub home: PathBuf,
    /// moot creates it, as on a first run.
    pub moot_home: PathBuf,
    /// The binary that commands and agents start from now on.
    pub program: PathBuf,
    _filters: SettingsBindDropGuard,
}

impl Machine {
    pub fn new() -> Self {
        let root = tempfile::Builder::new().prefix("moot-test-").tempdir().unwrap();
        let (home, moot_home) = (root.path().join("home"), root.path().join("moot"));
        fs::create_dir(&home).unwrap();
        let _filters = filters(root.path()).bind_to_scope();
        Self { root, home, moot_home, program: env!("CARGO_BIN_EXE_moot").into(), _filters }
    }

    /// One whose guards are lifted, for a test that sends or wakes more than agents should.
    pub fn bulk() -> Self {
        let machine = Self::new();
        machine.lift_guards();
        machine
    }

    /// It starts no daemon.
    pub fn lift_guards(&self) {
        let home = Home::at(&self.moot_home);
        home.create().unwrap();
        agentmoot_host::file::replace(&home.config(), "[guard]\npreset = \"bulk\"\n").unwrap();
    }

    /// A folder of the machine, made on first use. Projects are such folders.
    pub fn folder(&self, path: &str) -> PathBuf {
        let folder = self.root.path().join(path);
        fs::create_dir_all(&folder).unwrap();
        folder
    }

    /// Any program, in the home folder and with nothing of the developer's environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.home).env_clear().env("PATH", "/usr/bin:/bin");
        command.env("HOME", &self.home).env("MOOT_HOME", &self.moot_home);
        command
    }

    /// A shell script, in which `"$0"` is moot. `wrapper` is the command to run it under, such as `unshare`.
    pub fn script(&self, wrapper: &str, script: &str) -> Run<'_> {
        let mut command = self.command("env");
        command.args(wrapper.split_whitespace()).args(["sh", "-c", script]).arg(&self.program);
        Run::new(self, command)
    }

    /// `moot` with the words of `line`, which may be quoted as in a shell. No shell sees them.
    pub fn moot(&self, line: &str) -> Run<'_> {
        let mut command = self.command(&self.program);
        command.args(shlex::split(line).expect("quotes are closed"));
        Run::new(self, command)
    }

    /// What `Dial::program` gives, for this machine in place of the environment's.
    pub fn dial(&self, name: Option<&str>) -> Dial {
        let (name, project) = (name.map(|name| name.parse().unwrap()), agentmoot_host::project_of(&self.home));
        let role = Role::Command { name, project, reader: Reader::Program, inside: None };
        Dial { home: Home::at(&self.moot_home), role, starter: None }
    }

    /// An agent that is about to start in this project.
    pub fn agent(&self, project: &str) -> Launch<'_> {
        Launch::new(self, project)
    }

    /// Makes a mailbox for each name, with no process behind it.
    pub fn mailboxes(&self, names: &[&str]) {
        names.iter().for_each(|name| drop(self.moot("whoami --as").arg(name).text()));
    }

    /// The texts of the mail that `inbox` hands to the agent of this name.
    #[track_caller]
    pub fn inbox(&self, name: &str) -> Vec<String> {
        let mail = self.moot("inbox --as").arg(name).json();
        super::column(&mail["messages"], "text").into_iter().map(Into::into).collect()
    }

    /// Where a message stands with its first recipient: `state`, or `state: reason`.
    #[track_caller]
    pub fn state(&self, id: &str) -> String {
        let first = &self.moot("trace").arg(id).json()["recipients"][0];
        [&first["state"], &first["reason"]].iter().filter_map(|part| part.as_str()).collect::<Vec<_>>().join(": ")
    }

    #[track_caller]
    pub fn await_state(&self, id: &str, state: &str) {
        wait_until(&format!("{id} to be {state}"), || self.state(id).starts_with(state));
    }

    /// The agent's status as `peers` has it.
    #[track_caller]
    pub fn status(&self, name: &str) -> String {
        let roll = self.moot("peers --all").json();
        let peer = roll["peers"].as_array().unwrap().iter().find(|peer| peer["name"] == name);
        peer.map_or("unlisted", |peer| peer["status"].as_str().unwrap()).into()
    }

    #[track_caller]
    pub fn await_status(&self, name: &str, status: &str) {
        wait_until(&format!("{name} to be {status}"), || self.status(name) == status);
    }

    /// What `doctor` holds against one check: `verdict: detail`, with the fix on a second line.
    #[track_caller]
    pub fn complaint(&self, check: &str) -> String {
        let outcome = self.moot("doctor --json").outcome();
        let diagnosis: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
        let found = diagnosis["checks"].as_array().unwrap().iter().find(|one| one["name"] == check).unwrap();
        let [verdict, detail, fix] = ["verdict", "detail", "fix"]
            .map(|key| found[key].as_str().unwrap_or_else(|| panic!("no complaint with a fix: {found}")));
        assert!(verdict != "failed" || outcome.code == Some(1), "{outcome:#?}");
        format!("{verdict}: {detail}\n{fix}")
    }

    /// The process behind the socket, even if it is stopped.
    pub fn daemon(&self) -> Option<Process> {
        listener(&Home::at(&self.moot_home).socket())
    }

    /// The tmux server that runs its sessions.
    pub fn tmux(&self) -> Option<Process> {
        listener(&Home::at(&self.moot_home).sessions().join("tmux.sock"))
    }

    /// Kills that server and what it started, as a power cut would.
    pub fn end_terminals(&self) {
        let processes = self.tmux().into_iter().flat_map(|tmux| [vec![tmux], tmux.children()].concat());
        processes.for_each(|process| signal(process, Signal::KILL));
    }
}

pub fn listener(socket: &Path) -> Option<Process> {
    Process::find(agentmoot_host::socket::peer(&agentmoot_host::socket::connect(socket).ok()?)?)
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.daemon().into_iter().for_each(|daemon| signal(daemon, Signal::KILL));
        self.end_terminals();
        if std::thread::panicking() {
            eprintln!(
                "=== daemon.log ===\n{}",
                fs::read_to_string(Home::at(&self.moot_home).log()).unwrap_or_default()
            );
        }
    }
}

/// Signals a process if it still lives. After `KILL`, it is gone when this returns.
pub fn signal(process: Process, signal: Signal) {
    if process.is_alive() {
        let _ = rustix::process::kill_process(Pid::from_raw(process.pid as i32).unwrap(), signal);
    }
    if signal == Signal::KILL {
        process.await_exit();
    }
}

fn filters(root: &Path) -> insta::Settings {
    let literal = |text: &dyn ToString| text.to_string().chars().map(|c| format!("\\x{{{:x}}}", c as u32)).collect();
    let (user, machine): (String, String) =
        (literal(&agentmoot_host::user_name()), literal(&agentmoot_host::machine_name()));
    let mut settings = insta::Settings::clone_current();
    for (pattern, stand_in) in [
        (literal(&env!("CARGO_BIN_EXE_moot")), "[moot]"),
        (literal(&root.display()), "[tmp]"),
        (format!(r"\b{user}/{machine}/"), "[user]/[machine]/"),
        // Only where a person's address stands: the account may be named by an ordinary word.
        (format!(r#"(from"?[:=]"|name "|belongs to |sent by ){user}\b"#), "$1[user]"),
        (format!("(?m)^{user} →"), "[user] →"),
        (r"\b[0-9a-hjkmnp-tv-z]{16}\b".into(), "[id]"),
        (r"(\d{4}-\d\d-\d\d[T ])?\d\d:\d\d(:\d\d(\.\d+)?)?Z?".into(), "[time]"),
        (r"(\+|oldest |in |idle |working |blocked |offline )\d+(\.\d+)?m?s\b".into(), "$1[span]"),
        (r#"(round_trip_ms":|answers in )[\d.]+"#.into(), "$1[span]"),
        (r"after \d+m?s".into(), "after [span]"),
        (r#"(pid":|pid |process )\d+"#.into(), "$1[pid]"),
        (literal(&env!("CARGO_PKG_VERSION")), "[version]"),
        // Columns are as wide as what was hidden in them.
        (r"(\S) {2,}".into(), "$1  "),
    ] {
        settings.add_filter(&pattern, stand_in);
    }
    settings
}
