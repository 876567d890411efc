//! What stops agents that are left alone: refusals at the door, and wakes that are held back.

mod door;
mod loops;
mod wakes;

use crate::harness::{Hub, Machine};

fn set(machine: &Machine, key: &str, value: &str) {
    machine.moot("config set").arg(key).arg(value).text();
}

/// Two people's machines, each with these mailboxes, whose agents may act on each other's mail.
fn team(hub: &Hub, mailboxes: [&[&str]; 2]) -> [Machine; 2] {
    let alice = hub.found("alice");
    let bob = alice.invite("bob", "");
    let machines = [alice, bob];
    for (machine, names) in machines.iter().zip(mailboxes) {
        machine.mailboxes(names);
        machine.moot("perm set act").text();
    }
    machines.iter().chain(&machines).for_each(Machine::catch_up);
    machines
}
