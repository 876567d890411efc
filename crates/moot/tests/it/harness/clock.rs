//! A daemon whose wall clock can jump, as it does for a machine that has slept.

use std::cell::Cell;
use std::fs;
use std::path::PathBuf;

use super::run::Running;
use super::{Machine, wait_until};

pub struct Clock<'a> {
    machine: &'a Machine,
    file: PathBuf,
    ahead: Cell<i64>,
    _daemon: Running,
}

impl<'a> Clock<'a> {
    /// Starts the machine's daemon.
    pub fn start(machine: &'a Machine) -> Self {
        let file = machine.folder("clock").join("offset");
        fs::write(&file, "+0").unwrap();
        let _daemon = machine.moot("daemon run").clock_from(&file).env("FAKETIME_NO_CACHE", "1").spawn();
        wait_until("the daemon to listen", || machine.daemon().is_some());
        Self { machine, file, ahead: Cell::new(0), _daemon }
    }

    /// When this returns, the daemon has done whatever fell due.
    pub fn advance(&self, seconds: u32) {
        self.jump(seconds.into());
    }

    /// The same, in either direction.
    pub fn jump(&self, seconds: i64) {
        self.ahead.set(self.ahead.get() + seconds);
        agentmoot_host::file::replace(&self.file, &format!("{:+}", self.ahead.get())).unwrap();
        self.machine.moot("info").text();
    }
}
