//! Each way of waking is counted and can be stopped, and only the person counts as the person.

use insta::assert_snapshot;
use rustix::process::Signal;
use serde_json::json;

use super::set;
use crate::harness::{Claude, Machine, bodies, column, signal, wait_for};

/// `web` writes, the doorbell starts a turn, and the agent answers.
fn exchange(machine: &Machine, api: &mut Claude, text: &str) {
    let id = machine.moot("--as web send api").arg(text).id();
    assert_eq!(bodies(&api.wake()), [text]);
    api.agent.tool("send", json!({ "to": "web", "text": text, "reply_to": id }));
    api.hook_until("idle", "Stop", json!({}));
}

fn prompt(api: &Claude, text: &str) {
    api.hook_until("working", "UserPromptSubmit", json!({ "prompt": text }));
    api.hook_until("idle", "Stop", json!({}));
}

#[test]
fn only_a_real_prompt_or_the_persons_mail_starts_the_count_of_a_loop_afresh() {
    let machine = Machine::new();
    set(&machine, "wakes.loop_exchanges", "2");
    let mut api = machine.agent("api").claude("one");
    ["a", "b", "c"].iter().for_each(|text| exchange(&machine, &mut api, text));
    prompt(&api, "Carry on");
    ["d", "e"].iter().for_each(|text| exchange(&machine, &mut api, text));
    machine.moot("send api 'Carry on' --priority low").text();
    ["f", "g"].iter().for_each(|text| exchange(&machine, &mut api, text));
    prompt(&api, "<task-notification>A command has ended</task-notification>");
    assert_snapshot!(machine.moot("--as web send api h").text(), @r"
    sent [id]
    [user]/[machine]/api  arrived  (the loop breaker has tripped; it waits for `moot wakes resume`)
    This crossed unread mail from [user]/[machine]/api: read your inbox.
    ");
    assert_eq!(api.rung_by_now(), 0);
    machine.moot("wakes resume").text();
    assert_eq!(bodies(&api.wake()), ["h"]);
}

#[test]
fn the_persons_mail_uses_no_budget_and_wakes_past_a_spent_one_even_after_a_restart() {
    let machine = Machine::new();
    set(&machine, "wakes.hourly", "1");
    let mut api = machine.agent("api").with("--wake channel").start();
    for line in ["send api one", "send api two", "--as web send api three"] {
        let id = machine.moot(line).id();
        machine.await_state(&id, "pushed");
        api.pushed();
    }
    machine.moot("daemon stop").text();
    let held = machine.moot("--as web send api four").id();
    machine.await_state(&held, "arrived: over its hourly wake budget");
    let mine = machine.moot("send api five").id();
    machine.await_state(&mine, "pushed");
    machine.await_state(&held, "pushed");
    assert!(machine.state(&machine.moot("--as web send api six").id()).contains("hourly"));
    assert_snapshot!(column(&machine.moot("inbox").json()["messages"], "text").join("\n"), @"[user]/[machine]/api has used its wakes for the hour (wakes.hourly is 1). Only your own mail wakes it now; other mail waits. `moot cost` shows who wrote, and `moot wakes resume` goes on.");
}

#[test]
fn mail_that_rides_a_tools_hook_is_a_wake() {
    let machine = Machine::new();
    set(&machine, "wakes.hourly", "1");
    let api = machine.agent("api").claude("one");
    api.hook_until("working", "PreToolUse", json!({}));
    let first = machine.moot("--as web send api one --priority now").id();
    assert_eq!(bodies(&api.context("PostToolUse", json!({}))), ["one"]);
    machine.await_state(&first, "read");
    machine.moot("--as web send api two --priority now").text();
    wait_for("the budget to trip", || {
        assert_eq!(api.hook("PostToolUse", json!({})), None);
        (api.moot("whoami").json()["held_back"] == "hourly").then_some(())
    });
    machine.moot("wakes resume api").text();
    assert_eq!(bodies(&api.context("PostToolUse", json!({}))), ["two"]);
}

#[test]
fn an_answer_that_ends_a_wait_is_a_wake() {
    let machine = Machine::new();
    set(&machine, "wakes.hourly", "1");
    machine.mailboxes(&["api"]);
    let ask = |key: &str| {
        let question = machine.moot(&format!("--as web send api {key} --id {key}")).id();
        machine.moot("--as api send web yes --reply-to").arg(question).text();
        machine.moot(&format!("--as web send api {key} --id {key} --wait 100ms"))
    };
    assert_eq!(ask("one").json()["answer"]["text"], "yes");
    assert_snapshot!(ask("two").text(), @r"
    already sent as [id]
    [user]/[machine]/api  answered
    Your mail is held back: over its hourly wake budget. End your turn; your person can resume.
    ");
    assert_eq!(machine.inbox("web"), ["yes"]);
}

#[test]
fn a_message_that_ends_a_models_tail_is_a_wake() {
    let machine = Machine::new();
    set(&machine, "wakes.hourly", "1");
    let mut api = machine.agent("api").start();
    let mut shown = api.call("tail", json!({})).unwrap();
    for text in ["one", "two"] {
        let after: i64 = shown.split_whitespace().last().unwrap().parse().unwrap();
        machine.moot("--as web send api").arg(text).text();
        let waiting = api.begin("call", json!({ "op": "tail", "args": { "after": after } }));
        if text == "two" {
            wait_for("the budget to trip", || machine.moot("peers").text().find("held back"));
            machine.moot("wakes resume").text();
        }
        shown = api.result(waiting).unwrap();
        assert_eq!(bodies(&shown), [text]);
    }
}

#[test]
fn a_pause_stops_the_persons_mail_too_under_bulk_and_through_a_restart() {
    let machine = Machine::bulk();
    let api = machine.agent("api").claude("one");
    machine.moot("wakes pause").text();
    signal(machine.daemon().unwrap(), Signal::KILL);
    assert_snapshot!(machine.moot("send api hello").text(), @r"
    sent [id]
    [user]/[machine]/api  arrived  (wakes are paused; it waits for `moot wakes resume`)
    ");
    machine.await_status("api", "idle");
    assert_eq!(api.rung_by_now(), 0);
    machine.moot("wakes resume").text();
    assert_eq!(bodies(&api.wake()), ["hello"]);
}

#[test]
fn a_doorbell_that_rang_just_before_a_pause_brings_no_mail() {
    let machine = Machine::new();
    let api = machine.agent("api").claude("one");
    machine.moot("--as web send api hello").text();
    let bell = api.doorbell();
    machine.moot("wakes pause api").text();
    assert_eq!(wait_for("an answer", || api.hook("UserPromptSubmit", json!({ "prompt": bell })))["decision"], "block");
    machine.moot("wakes resume api").text();
    assert_eq!(bodies(&api.wake()), ["hello"]);
}

#[test]
fn the_bulk_preset_lets_held_mail_go() {
    let machine = Machine::new();
    set(&machine, "wakes.daily", "1");
    let mut api = machine.agent("api").with("--wake channel").start();
    machine.moot("--as web send api one").text();
    assert_eq!(api.pushed(), ["one"]);
    assert!(machine.moot("--as web send api two").text().contains("daily wake budget"));
    set(&machine, "guard.preset", "bulk");
    assert_eq!(api.pushed(), ["two"]);
}
