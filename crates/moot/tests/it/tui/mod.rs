//! The TUI as a person has it: the real binary in real tmux, whose screens the tests read.

mod agents;
mod approvals;
mod messages;
mod sessions;
mod terminal;

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use agentmoot_host::Process;

use crate::harness::{Machine, PATIENCE, Run, wait_for};

/// A terminal of 80x24 on a tmux server of its own. It stays open after moot has ended.
pub struct Window<'a> {
    machine: &'a Machine,
    files: PathBuf,
}

const SCRIPT: &str = r#"stty -g >"$1/modes"; sh -c 'echo $$ >"$0/pid"; exec "$@"' "$1" env $2 "$0" $3
    code=$?; stty -g | cmp - "$1/modes" && echo "ended with $code, and the modes are back"; exec cat"#;

impl<'a> Window<'a> {
    /// Returns once the daemon has answered.
    #[track_caller]
    pub fn open(machine: &'a Machine) -> Self {
        let window = Self::run(machine, "", "tui");
        window.wait("the first answer", |screen| screen.contains("1 Agents") && !screen.contains("Waiting for the"));
        window
    }

    pub fn run(machine: &'a Machine, variables: &str, arguments: &str) -> Self {
        let files = tempfile::tempdir_in(machine.folder("windows")).unwrap().keep();
        let window = Self { machine, files };
        let (program, files) = (machine.program.to_str().unwrap(), window.files.to_str().unwrap());
        window.tmux(&[
            "new-session",
            "-d",
            "-x",
            "80",
            "-y",
            "24",
            "sh",
            "-c",
            SCRIPT,
            program,
            files,
            variables,
            arguments,
        ]);
        window
    }

    #[track_caller]
    pub fn tmux(&self, words: &[&str]) -> String {
        let mut tmux = self.machine.command("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(self.files.join("socket")).args(words).env("LANG", "C.UTF-8");
        Run::new(self.machine, tmux).text()
    }

    pub fn process(&self) -> Process {
        wait_for("moot to start", || {
            Process::find(fs::read_to_string(self.files.join("pid")).ok()?.trim().parse().ok()?)
        })
    }

    /// By their names in tmux. An Escape must come last, or it passes for Alt.
    pub fn press(&self, keys: &str) -> &Self {
        self.tmux(&["send-keys"].into_iter().chain(keys.split(' ')).collect::<Vec<_>>());
        self
    }

    pub fn write(&self, text: &str) -> &Self {
        self.tmux(&["send-keys", "-l", "--", text]);
        self
    }

    pub fn paste(&self, text: &str) -> &Self {
        let file = self.files.join("paste");
        fs::write(&file, text).unwrap();
        self.tmux(&["load-buffer", file.to_str().unwrap(), ";", "paste-buffer", "-p"]);
        self
    }

    pub fn resize(&self, columns: u16, rows: u16) -> &Self {
        self.tmux(&["resize-window", "-x", &columns.to_string(), "-y", &rows.to_string()]);
        self
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    /// Returns the screen of which it holds.
    #[track_caller]
    pub fn wait(&self, what: &str, holds: impl Fn(&str) -> bool) -> String {
        let began = Instant::now();
        wait_for(what, || {
            let screen = self.screen();
            assert!(began.elapsed() < PATIENCE / 2, "timed out waiting for {what}:\n{screen}");
            holds(&screen).then_some(screen)
        })
    }

    /// Any run of spaces and tabs counts as one.
    #[track_caller]
    pub fn see(&self, text: &str) -> String {
        self.wait(text, |screen| squeezed(screen).contains(text))
    }

    #[track_caller]
    pub fn see_no(&self, text: &str) -> String {
        self.wait(&format!("no {text}"), |screen| !squeezed(screen).contains(text))
    }
}

fn squeezed(screen: &str) -> String {
    screen.split([' ', '\t']).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

impl Drop for Window<'_> {
    fn drop(&mut self) {
        let pid = fs::read_to_string(self.files.join("pid")).unwrap_or_default();
        // Before the daemon goes, or it would start another.
        let running = pid.trim().parse().ok().and_then(Process::find);
        let is_moot =
            |process: &Process| fs::read_link(process.program()).is_ok_and(|path| path == self.machine.program);
        running
            .filter(is_moot)
            .into_iter()
            .for_each(|moot| crate::harness::signal(moot, rustix::process::Signal::KILL));
        let _ = self.machine.command("tmux").arg("-S").arg(self.files.join("socket")).arg("kill-server").status();
    }
}

/// The person's unread mail.
fn unread(machine: &Machine) -> Vec<String> {
    crate::harness::column(&machine.moot("inbox --peek").json()["messages"], "text")
        .into_iter()
        .map(Into::into)
        .collect()
}

/// Sends the person a message from an agent.
fn tell(machine: &Machine, from: &str, text: &str) -> String {
    machine.moot(&format!("--as {from} send {} -", agentmoot_host::user_name())).stdin(text).id()
}
