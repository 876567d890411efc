use insta::assert_snapshot;
use serde_json::json;

use crate::harness::{Clock, Machine};

#[test]
fn wakes_pause_holds_back_one_agent_or_all() {
    let machine = Machine::new();
    machine.mailboxes(&["api", "web"]);
    let held_back = || ["api", "web"].map(|name| machine.moot("whoami --as").arg(name).json()["held_back"].take());
    assert_snapshot!(machine.moot("wakes pause api").json(), @r#"{"schema_version":1,"agent":"[user]/[machine]/api","paused":true}"#);
    assert_eq!(held_back(), [json!("paused"), json!(null)]);
    assert_snapshot!(machine.moot("wakes pause").text(), @"Wakes are paused for every agent here. Mail waits until `moot wakes resume`.");
    assert_eq!(held_back(), ["paused", "paused"]);
    assert_snapshot!(machine.moot("wakes pause apii").refusal(), @r#"
    not_found: no agent named "apii"
    Did you mean "api" (offline, in home)?
    "#);
    assert!(machine.moot("--as api wakes pause").refusal().starts_with("forbidden"));
}

#[test]
fn wakes_resume_is_the_persons_and_lasts() {
    let machine = Machine::new();
    let mut api = machine.agent("api").start();
    machine.moot("wakes pause").text();
    assert!(api.call("wakes.resume", json!({})).unwrap_err().contains("only a person"));
    assert!(machine.moot("wakes resume").inside(&api).refusal().starts_with("forbidden"));
    assert_snapshot!(machine.moot("wakes resume api").refusal(), @r"
    conflict: every agent here is held back: wakes are paused
    Run `moot wakes resume` with no name, and then pause those that should stay quiet.
    ");
    assert_snapshot!(machine.moot("wakes resume").json(), @r#"{"schema_version":1,"agent":null,"paused":false}"#);
    machine.moot("daemon stop").text();
    assert!(!machine.moot("peers").text().contains("held back"));
    assert_snapshot!(machine.moot("wakes resume api").text(), @"Mail wakes api again.");
}

#[test]
fn cost_sums_wakes_and_tokens_by_sender_channel_and_thread() {
    let machine = Machine::new();
    let clock = Clock::start(&machine);
    machine.moot("channel create build").text();
    ["api", "web", "docs"].iter().for_each(|name| drop(machine.moot("channel join build --as").arg(name).text()));
    let first = machine.moot("--as web send '#build'").arg("x".repeat(400)).id();
    machine.moot("--as api inbox --wait 1").text();
    machine.inbox("docs");
    clock.advance(7200);
    let second = machine.moot("--as api send web four --reply-to").arg(&first).id();
    machine.moot("--as web inbox --wait 1").text();
    machine.moot("--as web send api five --reply-to").arg(second).text();
    machine.inbox("api");
    assert_snapshot!(machine.moot("cost").text(), @r"
    Since [time]: 2 wakes, 4 messages, ~362 tokens

    By sender
      [user]/[machine]/web  1 wake  3 messages  ~321 tokens
      [user]/[machine]/api  1 wake  1 message  ~41 tokens

    By channel
      #build  1 wake  2 messages  ~280 tokens

    By thread
      [id]  2 wakes  4 messages  ~362 tokens

    Tokens are the mail alone, at 4 bytes each and 40 a message. A wake also costs a whole turn.
    ");
    let recent = machine.moot("cost --since 1h").json();
    assert_snapshot!(recent, @r#"{"schema_version":1,"since":"[time]","total":{"wakes":1,"messages":2,"tokens":82},"senders":[{"name":"[user]/[machine]/api","wakes":1,"messages":1,"tokens":41},{"name":"[user]/[machine]/web","wakes":0,"messages":1,"tokens":41}],"channels":[],"threads":[{"name":"[id]","wakes":1,"messages":2,"tokens":82}]}"#);
    assert_eq!(recent["threads"][0]["name"], first);
    assert!(machine.moot("--as api cost").refusal().starts_with("forbidden"));
    assert!(machine.moot("cost --since soon").refusal().starts_with("usage"));
}
