//! How many sessions agents may have running.

use agentmoot_protocol::limits;
use insta::assert_snapshot;
use serde_json::json;

use crate::harness::{Machine, wait_until};

#[test]
fn a_grant_to_spawn_has_a_count_of_live_helpers_that_a_burst_cannot_pass() {
    let machine = Machine::new();
    machine.spawn("own", "exec cat");
    assert_eq!(machine.moot("grant add spawn").json()["grants"][0]["count"], 4);
    machine.mailboxes(&["boss"]);
    let burst: Vec<_> =
        (0..10).map(|n| machine.spawning(&format!("--as boss --name h{n}"), "exec cat").spawn()).collect();
    let started = burst.into_iter().map(|spawning| spawning.finish()).filter(|outcome| outcome.code == Some(0));
    assert_eq!(started.count(), 4);
    let mut other = machine.agent("other").start();
    assert_snapshot!(other.call("spawn", json!({ "command": ["cat"] })).unwrap_err(), @"your person allows all agents together 4 helpers at once, and none is left. Wait for one to end, `kill` one of yours, or ask your person for `moot grant add spawn --count N`.");

    let first = machine.moot("sessions").json()["sessions"][0]["name"].as_str().unwrap().to_owned();
    machine.moot("type --key C-d").arg(&first).text();
    machine.await_session(&first, "status", "dead");
    other.call("spawn", json!({ "command": ["cat"] })).unwrap();
    machine.spawn("more", "exec cat");
}

#[test]
fn dead_helpers_cannot_crowd_out_the_persons_sessions() {
    let machine = Machine::new();
    machine.moot("grant add spawn --count 100").text();
    let spawn = || machine.moot("--as boss spawn --json -- true");
    (0..limits::DEAD_HELPERS).for_each(|_| drop(spawn().text()));
    wait_until("all to end", || !machine.moot("sessions --json").text().contains("running"));
    assert_snapshot!(spawn().refusal(), @r"
    limited: 50 helpers have ended and not been dismissed, which is the limit
    `kill` those of yours that are dead, or ask your person to.
    ");
    machine.moot("--as boss kill home").text();
    spawn().text();
}

#[test]
fn helpers_of_helpers_draw_on_the_same_count() {
    let machine = Machine::new();
    machine.moot("grant add spawn --count 3").text();
    // Each takes a new name, and starts the next.
    let script = r#""$1" --as "a$MOOT_SESSION_ID" spawn -- sh ~/breed "$1"; echo "tried"; exec cat"#;
    std::fs::write(machine.home.join("breed"), script).unwrap();
    machine.moot("--as boss spawn -- sh breed").arg(&machine.program).text();
    machine.await_session("home-3", "status", "running");
    assert!(machine.await_output("home-3", "tried").contains("allows all agents together 3 helpers at once"));
    assert_eq!(machine.moot("sessions").json()["sessions"].as_array().unwrap().len(), 3);
}

#[test]
fn one_agents_grant_has_its_own_count_and_its_helpers_have_none() {
    let machine = Machine::new();
    machine.mailboxes(&["boss"]);
    assert!(machine.moot("grant add spawn --count 0").refusal().starts_with("invalid_input"));
    machine.moot("grant add spawn --agent boss --count 1").text();
    machine.spawning("--as boss --name helper", r#""$0" --as sub spawn -- cat; exec cat"#).spawned();
    machine.await_output("helper", "waits for your person's approval");
    assert_snapshot!(machine.moot("--as boss spawn").refusal(), @r"
    limited: your person allows you 1 helper at once, and none is left
    Wait for one to end, `kill` one of yours, or ask your person for `moot grant add spawn --agent boss --count N`.
    ");
    machine.moot("grant add spawn --agent boss --count 2").text();
    machine.spawning("--as boss", "exec cat").spawned();
}
