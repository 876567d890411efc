//! Sessions, in the real tmux of a scratch machine.

use serde_json::Value;

use super::{Machine, Run, wait_for};

impl Machine {
    /// Spawns a shell script, in which `"$0"` is moot.
    #[track_caller]
    pub fn spawn(&self, name: &str, script: &str) -> Value {
        self.spawning(&format!("--name {name}"), script).spawned()
    }

    pub fn spawning(&self, options: &str, script: &str) -> Run<'_> {
        self.moot(&format!("spawn --json {options} -- sh -c")).arg(script).arg(&self.program)
    }

    /// Its entry in `sessions`, or null.
    #[track_caller]
    pub fn session(&self, name: &str) -> Value {
        let fleet = self.moot("sessions").json();
        fleet["sessions"]
            .as_array()
            .unwrap()
            .iter()
            .find(|session| session["name"] == name)
            .cloned()
            .unwrap_or_default()
    }

    #[track_caller]
    pub fn await_session(&self, name: &str, key: &str, value: &str) -> Value {
        wait_for(&format!("{name} to have {key} {value}"), || Some(self.session(name)).filter(|one| one[key] == value))
    }

    /// All that it has printed, once that holds `text`.
    #[track_caller]
    pub fn await_output(&self, name: &str, text: &str) -> String {
        let capture = || self.moot("capture --lines 10000").arg(name).text();
        wait_for(&format!("{name} to print {text:?}"), || Some(capture()).filter(|output| output.contains(text)))
    }

    /// tmux itself, on the server that runs its sessions.
    pub fn own_tmux(&self, line: &str) -> Run<'_> {
        let mut command = self.command("tmux");
        command.current_dir(self.moot_home.join("sessions")).args(["-N", "-S", "tmux.sock"]);
        command.args(shlex::split(line).expect("quotes are closed"));
        Run::new(self, command)
    }
}

impl Run<'_> {
    /// The session that it starts. It has `--json` already, since none can follow the command.
    #[track_caller]
    pub fn spawned(self) -> Value {
        serde_json::from_str(&self.text()).expect("one JSON value")
    }
}
