//! What the tests of teams put between and around their machines.

mod lan;
mod relay;
mod store;
mod turncoat;

use agentmoot_crypto::SecretKey;
use agentmoot_host::Home;
use rustix::process::Signal;
use serde_json::Value;

pub use self::lan::Lan;
pub use self::relay::Relay;
pub use self::store::{Store, holds};
pub use self::turncoat::Turncoat;
use crate::harness::{Hub, Machine, column, signal, wait_until};

/// The owner alice with the agent `web`, and bob with `api`, whose agents may write to each other.
pub fn pair(hub: &Hub) -> (Machine, Machine) {
    let alice = hub.found("alice");
    let bob = alice.invite("bob", "");
    alice.staff(&["web"]);
    bob.staff(&["api"]);
    settle(&[&alice, &bob]);
    (alice, bob)
}

/// Returns once each machine has all that any of them had to say.
#[track_caller]
pub fn settle(machines: &[&Machine]) {
    for machine in machines {
        machine.catch_up();
        wait_until("the outbox to be empty", || {
            machine.moot("mesh list").json()["meshes"].as_array().unwrap().iter().all(|mesh| mesh["queued"] == 0)
        });
    }
    machines.iter().for_each(|machine| machine.catch_up());
}

impl Machine {
    /// Makes mailboxes that may write to anybody, and as much as they like.
    pub fn staff(&self, names: &[&str]) {
        self.moot("perm set converse").text();
        self.moot("config set guard.preset bulk").text();
        self.mailboxes(names);
    }

    /// Reads an agent's mail until it has had so many messages.
    #[track_caller]
    pub fn await_mail(&self, name: &str, count: usize) -> Vec<String> {
        let mut mail = Vec::new();
        wait_until(&format!("{name} to have {count} messages"), || {
            mail.extend(self.inbox(name));
            mail.len() >= count
        });
        mail
    }

    /// The person's own unread mail, a message a line.
    #[track_caller]
    pub fn own_mail(&self) -> String {
        column(&self.moot("inbox").json()["messages"], "text").join("\n")
    }

    /// What `status` says of one team.
    #[track_caller]
    pub fn link_to(&self, mesh: &str) -> Value {
        self.moot("status --mesh").arg(mesh).json()["meshes"][0].take()
    }

    /// `kill -9`. The next command starts another.
    pub fn crash(&self) {
        signal(self.daemon().expect("a daemon runs"), Signal::KILL);
    }

    pub fn secret_key(&self) -> SecretKey {
        SecretKey::read(&std::fs::read_to_string(Home::at(&self.moot_home).key()).unwrap()).unwrap()
    }
}
