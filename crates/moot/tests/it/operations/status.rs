use insta::assert_snapshot;
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Clock, Machine, signal, wait_until};

#[test]
fn presence_set_is_shown_unless_the_client_has_just_said_otherwise() {
    let machine = Machine::new();
    let (_web, api) = (machine.agent("web").start(), machine.agent("api").claude("one"));
    assert_snapshot!(machine.moot("presence set working --agent web").json(), @r#"{"schema_version":1,"address":"[user]/[machine]/web","chosen":"working","status":"working"}"#);
    assert_eq!(machine.status("web"), "working");
    api.hook_until("working", "PreToolUse", json!({}));
    assert_snapshot!(api.moot("presence set idle").text(), @"[user]/[machine]/api is set to idle, but its client says working, which counts for more");
}

#[test]
fn presence_set_lets_no_other_agent_lift_do_not_disturb() {
    let machine = Machine::new();
    machine.moot("--as api presence set dnd").text();
    assert_snapshot!(machine.moot("--as web presence set idle --agent api").refusal(), @r"
    forbidden: an agent may change only itself
    Ask your person.
    ");
    assert_eq!(machine.status("api"), "dnd");
    assert!(machine.moot("--as api presence set offline").refusal().starts_with("usage"));
}

#[test]
fn presence_watch_tells_once() {
    let machine = Machine::new();
    let (clock, api) = (Clock::start(&machine), machine.agent("api").claude("one"));
    api.hook_until("working", "PreToolUse", json!({}));
    assert_snapshot!(machine.moot("--as web presence watch api").json(), @r#"{"schema_version":1,"address":"[user]/[machine]/api","status":"working","watching":true}"#);
    for told in [vec!["api is idle now."], vec![]] {
        api.hook_until("working", "PreToolUse", json!({}));
        clock.advance(5);
        assert!(machine.inbox("web").is_empty());
        api.hook_until("idle", "Stop", json!({}));
        clock.advance(5);
        assert_eq!(machine.inbox("web"), told);
    }
    assert_snapshot!(machine.moot("--as web presence watch api").text(), @"[user]/[machine]/api is idle already.");
    assert_snapshot!(api.moot("presence watch api").refusal(), @r"
    invalid_input: [user]/[machine]/api is your own address
    `peers` lists the others.
    ");
}

#[test]
fn ping_reaches_the_server_and_says_when_it_cannot() {
    let machine = Machine::new();
    let api = machine.agent("api").claude("one");
    api.hook_until("idle", "Stop", json!({}));
    assert_snapshot!(machine.moot("ping api").json(), @r#"{"schema_version":1,"address":"[user]/[machine]/api","status":"idle","wakeable":true,"round_trip_ms":[span]}"#);
    assert_eq!(api.rung(), None);
    signal(api.agent.server.process, Signal::STOP);
    assert_snapshot!(machine.moot("ping api").refusal(), @r"
    timeout: the MCP server of api does not answer
    Its process may be suspended: look at its terminal.
    ");
    drop(api);
    machine.await_status("api", "offline");
    assert_snapshot!(machine.moot("ping api").refusal(), @r"
    unavailable: api is offline
    Mail for it waits until it is back.
    ");
}

#[test]
fn info_counts_agents_and_rooms() {
    let machine = Machine::new();
    machine.moot("--as api channel create build").text();
    machine.moot("--as web presence set working").text();
    let mut info = machine.moot("info").json();
    assert_eq!(info["person"].take(), machine.moot("whoami").json()["address"]);
    assert_snapshot!(info, @r#"{"schema_version":1,"mesh":"local","person":null,"version":"[version]","started_at":"[time]","agents":{"working":1,"offline":1},"channels":1,"groups":0,"log_entries":9}"#);
    assert!(machine.moot("info --mesh team").refusal().starts_with("not_found"));
}

#[test]
fn stats_counts_across_a_restart() {
    let machine = Machine::new();
    machine.mailboxes(&["api", "web", "docs"]);
    machine.moot("--as api send web,docs one").text();
    machine.moot("--as api send web two").text();
    machine.inbox("docs");
    machine.moot("daemon stop").text();
    let mut stats = machine.moot("stats").json();
    stats["members"].as_array_mut().unwrap().pop();
    assert_snapshot!(stats, @r#"{"schema_version":1,"mesh":"local","sent":2,"received":3,"unread":2,"members":[{"address":"[user]/[machine]/api","sent":2,"received":0,"unread":0},{"address":"[user]/[machine]/web","sent":0,"received":2,"unread":2},{"address":"[user]/[machine]/docs","sent":0,"received":1,"unread":0}]}"#);
    assert!(machine.moot("stats --mesh team").refusal().starts_with("not_found"));
}

#[test]
fn statusline_is_one_line_and_never_fails() {
    let machine = Machine::new();
    assert_snapshot!(machine.moot("statusline").json(), @r#"{"schema_version":1,"name":null,"dnd":false,"unread":0,"peers":{}}"#);
    assert!(machine.daemon().is_none());
    let (api, web) = (machine.agent("api").claude("one"), machine.agent("web").claude("two"));
    web.hook_until("blocked", "PermissionRequest", json!({}));
    machine.moot("send api hello --priority low").text();
    wait_until("the whole line", || api.moot("statusline").text() == "moot: api · 1 unread · peers 1 blocked\n");
    signal(machine.daemon().unwrap(), Signal::STOP);
    assert_eq!(api.moot("statusline").text(), "moot: not connected\n");
}
