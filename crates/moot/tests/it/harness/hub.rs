//! A real `moot serve` on a loopback port of its own, and machines that have joined it.

use std::fs;

use insta::internals::SettingsBindDropGuard;
use serde_json::Value;

use super::run::Running;
use super::{Machine, wait_for, wait_until};

/// While it exists, snapshots also hide ports, the tokens of links, keys and safety numbers.
///
/// Filters nest, so hubs and machines must be dropped in the reverse order of their making.
pub struct Hub {
    _filters: SettingsBindDropGuard,
    /// The box that it runs on.
    pub machine: Machine,
    /// `https://127.0.0.1:PORT`
    pub url: String,
    /// The link with no invite in it.
    pub address: String,
    flags: String,
    pub process: Option<Running>,
}

impl Hub {
    pub fn start() -> Self {
        Self::with("")
    }

    /// With more of `serve`'s flags, which hold for every restart too.
    pub fn with(flags: &str) -> Self {
        let (url, address) = ("https://127.0.0.1:0".into(), String::new());
        let machine = Machine::new();
        let mut hub =
            Self { _filters: filters().bind_to_scope(), machine, url, address, flags: flags.into(), process: None };
        hub.restart();
        hub
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Kills it if it runs, and starts it on the same port and store.
    pub fn restart(&mut self) {
        self.kill();
        let bind = self.url.trim_start_matches("https://");
        let line = format!("serve --json --bind {bind} --data-dir data --invite-file invite {}", self.flags);
        let process = self.process.insert(self.machine.moot(&line).spawn());
        let serving: Value = wait_for("the hub to serve", || serde_json::from_str(&process.printed()).ok());
        [self.url, self.address] =
            ["url", "address"].map(|key| serving[key].as_str().unwrap_or_else(|| panic!("{serving}")).into());
    }

    /// Restarts it with other flags.
    pub fn restart_with(&mut self, flags: &str) {
        self.flags = flags.into();
        self.restart();
    }

    /// The first invite, which makes its taker the owner.
    pub fn invite(&self) -> String {
        fs::read_to_string(self.machine.home.join("invite")).unwrap().trim().into()
    }

    /// The owner's machine.
    pub fn found(&self, user: &str) -> Machine {
        Machine::joined(&self.invite(), user)
    }
}

impl Machine {
    /// A new machine, `USER/box`, whose home folder is bound to the team: so `--as` agents are in it,
    /// and so are those that start in the project `home`.
    pub fn joined(invite: &str, user: &str) -> Self {
        let machine = Self::new();
        machine.moot("join --machine box --user").arg(user).arg(invite).text();
        machine
    }

    /// The machine of someone whom this one invites, with more of `invite create`'s flags.
    pub fn invite(&self, user: &str, flags: &str) -> Self {
        let machine = Self::joined(&self.link(&format!("invite create {flags}")), user);
        self.catch_up();
        machine
    }

    /// The link that a command makes.
    #[track_caller]
    pub fn link(&self, line: &str) -> String {
        self.moot(line).json()["url"].as_str().expect("a link").into()
    }

    /// Its public key.
    #[track_caller]
    pub fn key(&self) -> String {
        self.moot("key").json()["key"].as_str().expect("a key").into()
    }

    /// Returns once this machine has all that each of its hubs has stored so far.
    #[track_caller]
    pub fn catch_up(&self) {
        // The probe goes through the hub, which relays it only after what it has stored before.
        wait_until("every team to be connected", || {
            super::column(&self.moot("status").json()["meshes"], "state").iter().all(|state| *state == "connected")
        });
    }
}

/// Returns once each machine has all that the others have done so far.
#[track_caller]
pub fn catch_up_all(machines: &[&Machine]) {
    machines.iter().chain(&machines[..machines.len() - 1]).for_each(|machine| machine.catch_up());
}

fn filters() -> insta::Settings {
    let mut settings = insta::Settings::clone_current();
    for (pattern, stand_in) in [
        (r"127\.0\.0\.1:\d+", "127.0.0.1:[port]"),
        (r"(/join/\w+#)[^\s'\x22]+", "$1[token]"),
        (r"moot1[\w\[\]-]+", "[key]"),
        (r"\d{5}( \d{5})+", "[number]"),
        (r"\d{4}-\d\d-\d\d", "[day]"),
        (r"[\d.]+ ms\b", "[span] ms"),
        (r#"("entry":)\d+"#, "$1[entry]"),
    ] {
        settings.add_filter(pattern, stand_in);
    }
    settings
}
