//! One test's machine: its folders, programs, terminals and models.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, thread};

use serde_json::Value;

use super::model::Model;
use super::pane::Pane;
use super::sandbox::{self, BIN, PROJECTS};
pub use crate::harness::{wait_for, wait_until};

/// Exists only inside a sandbox. On any panic it prints every screen and model request.
pub struct Rig {
    panes: RefCell<Vec<Pane>>,
    models: RefCell<BTreeMap<String, Model>>,
}

impl Rig {
    /// Must be the whole of a test: code around this call runs outside the sandbox too.
    pub fn isolated(test: impl FnOnce(&Rig)) {
        sandbox::run(|| {
            symlink(env!("CARGO_BIN_EXE_moot"), Path::new(BIN).join("moot")).unwrap();
            test(&Rig { panes: RefCell::default(), models: RefCell::default() });
        });
    }

    /// Runs `moot` in the home folder, expects success and returns what it printed.
    #[track_caller]
    pub fn moot(&self, args: &[&str]) -> String {
        sandbox::output(Command::new("moot").args(args))
    }

    #[track_caller]
    pub fn moot_json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.moot(&[&["--json"], args].concat())).unwrap()
    }

    /// Runs `moot`, expects a failure and returns its words.
    #[track_caller]
    pub fn refusal(&self, args: &[&str]) -> String {
        let done = Command::new("moot").args(args).output().unwrap();
        assert!(!done.status.success(), "moot {args:?} was not refused");
        String::from_utf8(done.stderr).unwrap()
    }

    /// Runs `moot send` as the person, and returns the message's id.
    #[track_caller]
    pub fn send(&self, args: &[&str]) -> String {
        self.moot_json(&[&["send"], args].concat())["id"].as_str().unwrap().to_owned()
    }

    /// The status of each agent that `moot peers` lists, by name.
    #[track_caller]
    pub fn agents(&self) -> BTreeMap<String, String> {
        let roll = self.moot_json(&["peers"]);
        let agents = roll["peers"].as_array().unwrap().iter().filter(|peer| peer["kind"] == "agent");
        agents.map(|peer| ["name", "status"].map(|key| peer[key].as_str().unwrap().to_owned()).into()).collect()
    }

    #[track_caller]
    pub fn wait_status(&self, agent: &str, status: &str) {
        let what = format!("moot to show {agent} as {status}");
        wait_until(&what, || self.agents().get(agent).is_some_and(|shown| shown == status));
    }

    /// Waits until the message's first recipient has `words` in its state or its reason.
    #[track_caller]
    pub fn wait_trace(&self, id: &str, words: &str) {
        wait_until(&format!("the trace of {id} to say {words:?}"), || {
            let progress = &self.moot_json(&["trace", id])["recipients"][0];
            progress["state"] == words || progress["reason"].as_str().is_some_and(|reason| reason.contains(words))
        });
    }

    /// Puts a pinned client on the `PATH`.
    pub fn add_client(&self, name: &str) {
        let program = sandbox::repository().join("target/clients/bin").join(name);
        assert!(program.exists(), "{} is missing. Run scripts/test-deps", program.display());
        symlink(program, Path::new(BIN).join(name)).unwrap();
    }

    /// The project folder of this name, made on first use.
    pub fn project(&self, name: &str) -> PathBuf {
        let folder = Path::new(PROJECTS).join(name);
        fs::create_dir_all(&folder).unwrap();
        folder
    }

    /// The model of this name, started on first use, so it can be scripted before its client runs.
    pub fn model(&self, name: &str) -> Model {
        let mut models = self.models.borrow_mut();
        let model = models.entry(name.to_owned()).or_insert_with(Model::start);
        model.clone()
    }

    /// Runs the program, arguments, added variables and folder of `command` in a new terminal.
    pub fn open(&self, name: &str, command: &Command) -> Pane {
        let pane = Pane::open(name, command);
        self.panes.borrow_mut().push(pane.clone());
        pane
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if !thread::panicking() {
            return;
        }
        for pane in self.panes.get_mut() {
            eprintln!("\n=== screen of {} ===\n{}", pane.name, pane.screen());
        }
        if let Ok(peers) = Command::new("moot").arg("peers").output() {
            eprintln!("\n=== moot peers ===\n{}", String::from_utf8_lossy(&peers.stdout));
        }
        for (name, model) in self.models.get_mut() {
            eprintln!("\n=== model of {name} ===\n{model}");
        }
    }
}
