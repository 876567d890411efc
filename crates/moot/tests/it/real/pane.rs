//! A program in a terminal of the sandbox's own tmux server, used as a person would use it.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::process::Command;
use std::time::{Duration, Instant};

use super::rig::wait_until;
use super::sandbox::{ROOT, output};

#[derive(Clone)]
pub struct Pane {
    pub name: String,
    /// The program's own pid: no shell stands between it and tmux.
    pub pid: u32,
    id: String,
}

impl Pane {
    pub(super) fn open(name: &str, command: &Command) -> Pane {
        let mut tmux = tmux();
        // The last screen of a program that died is the best clue to why.
        tmux.args(["set-option", "-g", "remain-on-exit", "on", ";"])
            .args(["new-session", "-d", "-x", "160", "-y", "60"])
            .args(["-P", "-F", "#{pane_id} #{pane_pid}"])
            .args(["env", "TERM=xterm-256color"]);
        for (key, value) in command.get_envs() {
            let value = value.expect("a pane can add variables but not remove them");
            tmux.arg(literal(&[key, value].join(OsStr::new("="))));
        }
        tmux.arg(literal(command.get_program())).args(command.get_args().map(literal));
        if let Some(folder) = command.get_current_dir() {
            tmux.current_dir(folder);
        }
        let opened = output(&mut tmux);
        let (id, pid) = opened.trim().split_once(' ').unwrap();
        Pane { name: name.to_owned(), pid: pid.parse().unwrap(), id: id.to_owned() }
    }

    /// Submits `text` as a prompt.
    #[track_caller]
    pub fn say(&self, text: &str) {
        self.draft(text);
        self.keys(&["Enter"]);
    }

    /// Pastes `text` and waits until it shows: an Enter that comes sooner can join the paste.
    #[track_caller]
    pub fn draft(&self, text: &str) {
        // Only the start is sure to stay on one line, and a long paste shows as a placeholder.
        let first_line = text.trim().lines().next().expect("text to paste");
        let start: String = first_line.chars().take(40).collect();
        let echoes = || {
            let screen = self.screen();
            screen.matches(start.trim_end()).count() + screen.matches("[Pasted").count()
        };
        let before = echoes();
        let file = format!("{ROOT}/paste{}", self.id);
        fs::write(&file, text).unwrap();
        output(tmux().args(["load-buffer", "-b", &self.id, &file]));
        output(tmux().args(["paste-buffer", "-p", "-b", &self.id, "-t", &self.id]));
        let what = format!("{} to echo {start:?}", self.name);
        wait_until(&what, || echoes() > before);
    }

    /// Presses keys by their tmux names, such as `Escape` or `C-u`.
    pub fn keys(&self, keys: &[&str]) {
        let keys = keys.iter().map(|key| literal(key.as_ref()));
        output(tmux().args(["send-keys", "-t", &self.id, "--"]).args(keys));
    }

    /// Presses a key until it has had its effect, for programs that drop keys and give no sign.
    #[track_caller]
    pub fn press_while(&self, key: &str, is_needed: impl Fn() -> bool) {
        let mut next_press = Instant::now();
        wait_until(&format!("{} to take {key}", self.name), || {
            let is_needed = is_needed();
            if is_needed && Instant::now() >= next_press {
                self.keys(&[key]);
                next_press = Instant::now() + Duration::from_secs(1);
            }
            !is_needed
        });
    }

    /// The screen without its blank lines. Never panics, as failure reports use it.
    pub fn screen(&self) -> String {
        let capture = tmux().args(["capture-pane", "-p", "-t", &self.id]).output();
        let bytes = capture.map(|done| done.stdout).unwrap_or_default();
        let screen = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = screen.lines().filter(|line| !line.is_empty()).collect();
        lines.join("\n")
    }

    /// Waits until `text` is on the screen.
    #[track_caller]
    pub fn see(&self, text: &str) {
        let what = format!("{} to show {text:?}", self.name);
        wait_until(&what, || self.screen().contains(text));
    }

    /// Ends the program as closing its window would.
    #[track_caller]
    pub fn hang_up(&self) {
        output(Command::new("sh").args(["-c", &format!("kill -HUP {}", self.pid)]));
        wait_until(&format!("{} to exit", self.name), || self.has_exited());
    }

    pub fn has_exited(&self) -> bool {
        output(tmux().args(["display-message", "-p", "-t", &self.id, "#{pane_dead}"])) == "1\n"
    }
}

fn tmux() -> Command {
    let mut tmux = Command::new("tmux");
    tmux.args(["-u", "-f", "/dev/null", "-S", &format!("{ROOT}/tmux.sock")]);
    tmux
}

/// tmux ends a command at any argument that ends in an unescaped semicolon.
fn literal(argument: &OsStr) -> OsString {
    match argument.as_bytes().strip_suffix(b";") {
        Some(start) => OsString::from_vec([start, br"\;"].concat()),
        None => argument.to_owned(),
    }
}
