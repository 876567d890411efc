//! A real git repository on a test's machine.

use std::fs;
use std::path::PathBuf;

use super::{Machine, Run};

/// The project `api`, on `main`, with one commit. It ignores `.env`, `*.local` and `build/`.
pub struct Repository<'a> {
    machine: &'a Machine,
    pub root: PathBuf,
}

impl<'a> Repository<'a> {
    pub fn new(machine: &'a Machine) -> Self {
        fs::write(machine.home.join(".gitconfig"), "[user]\nname = T\nemail = t@example.com\n").unwrap();
        let repository = Self { machine, root: machine.folder("api") };
        repository
            .sh("git init -qb main; mkdir src; echo one > src/a; printf '.env\\n*.local\\nbuild/\\n' > .gitignore");
        repository.sh("git add -A; git commit -qm first");
        repository
    }

    /// Runs a script in the main checkout.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.machine.script("", &format!("set -e; {script}")).in_project("api").text()
    }

    /// Runs a script in the worktree of this name.
    #[track_caller]
    pub fn within(&self, worktree: &str, script: &str) -> String {
        self.sh(&format!("cd ../api.worktrees/{worktree}; {script}"))
    }

    pub fn moot(&self, line: &str) -> Run<'a> {
        self.machine.moot(line).in_project("api")
    }

    /// Writes its `moot.toml`.
    pub fn plan(&self, text: impl AsRef<[u8]>) {
        fs::write(self.root.join("moot.toml"), text).unwrap();
    }
}
