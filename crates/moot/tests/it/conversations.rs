//! Conversations that do not go wrong: crossed mail, corrections, and answers that never come.

use insta::assert_snapshot;
use serde_json::json;

use crate::harness::{Clock, Machine, bodies, column};

#[test]
fn a_sender_is_told_when_mail_from_the_recipient_crossed_theirs() {
    let machine = Machine::bulk();
    let mut api = machine.agent("api").start();
    let theirs = machine.moot("--as web send api 'I changed the port'").id();
    machine.moot("--as docs send api unrelated").text();
    assert_eq!(machine.moot("--as api send web hello").json()["recipients"][0]["crossed"], json!([theirs]));
    assert!(api.tool("send", json!({ "to": "web", "text": "hello" })).contains("crossed unread mail"));
    assert!(!api.tool("send", json!({ "to": "web", "text": "ok", "reply_to": theirs })).contains("crossed"));
}

#[test]
fn a_correction_replaces_what_is_unread_and_is_marked_for_those_who_read_it() {
    let machine = Machine::new();
    machine.mailboxes(&["api"]);
    let mut web = machine.agent("web").start();
    let wrong = machine.moot("send api,web 'port 80'").id();
    assert_eq!(web.inbox(), ["port 80"]);
    let sent = machine.moot("send api,web 'port 8080' --supersedes").arg(&wrong).json();
    assert_snapshot!(sent["too_late_for"], @r#"["[user]/[machine]/web"]"#);
    assert_eq!(machine.inbox("api"), ["port 8080"]);
    assert!(web.tool("inbox", json!({})).contains(&format!("supersedes=\"{wrong}\"")));
}

#[test]
fn an_asker_that_waits_is_told_when_the_recipient_goes_idle_without_answering() {
    let machine = Machine::new();
    let (mut web, api) = (machine.agent("web").start(), machine.agent("api").claude("one"));
    let asking = web.begin("send", json!({ "to": "api", "text": "Give me the port.", "wait": 40 }));
    api.wake();
    api.hook_until("idle", "Stop", json!({}));
    assert_snapshot!(bodies(&web.result(asking).unwrap()).concat(), @"api went idle without answering [id].");
    assert!(web.inbox().is_empty());
}

#[test]
fn an_asker_is_woken_when_the_recipient_dies_and_the_question_still_waits() {
    let machine = Machine::new();
    let (web, api) = (machine.agent("web").claude("one"), machine.agent("api").with("--as api").start());
    web.moot("send api 'Which port?'").text();
    drop(api);
    assert_snapshot!(bodies(&web.wake()).concat(), @"api went offline without answering [id]. It will get the message when it is back.");
    assert_eq!(machine.inbox("api"), ["Which port?"]);
}

#[test]
fn news_an_answered_question_and_one_for_an_absent_agent_bring_no_notice() {
    let machine = Machine::new();
    let (clock, api) = (Clock::start(&machine), machine.agent("api").claude("one"));
    machine.mailboxes(&["absent"]);
    clock.advance(1);
    machine.moot("--as web send absent 'Are you there?'").text();
    machine.moot("--as news send api 'See /docs?page=2'").text();
    machine.moot("--as quiet send api 'Is that not nice?' --no-reply").text();
    machine.moot("--as loose send api 'Which host?'").text();
    let question = machine.moot("--as web send api 'Which port?'").id();
    api.moot("inbox").text();
    api.moot("send web 8080 --reply-to").arg(question).text();
    api.moot("send loose localhost").text();
    api.hook_until("working", "PreToolUse", json!({}));
    api.hook_until("idle", "Stop", json!({}));
    clock.advance(60);
    let inboxes = ["web", "loose", "news", "quiet"].map(|name| machine.inbox(name).concat());
    assert_eq!(inboxes, ["8080", "localhost", "", ""]);
}

#[test]
fn mail_that_was_pushed_by_any_of_its_addresses_cannot_be_taken_back() {
    let machine = Machine::new();
    let mut api = machine.agent("api").with("--wake channel").start();
    machine.moot("channel create build").text();
    api.tool("join", json!({ "channel": "#build", "level": "mute" }));
    let id = machine.moot("send '#build,api' hello").id();
    assert_eq!(api.pushed(), ["hello"]);
    machine.await_state(&id, "pushed");
    assert!(machine.moot("message retract").arg(id).refusal().starts_with("conflict"));
}

#[test]
fn a_watcher_is_told_when_an_agent_without_hooks_seems_idle() {
    let machine = Machine::new();
    let (clock, _api) = (Clock::start(&machine), machine.agent("api").start());
    assert_eq!(machine.moot("--as web presence watch api").json()["watching"], true);
    clock.advance(60);
    assert_eq!(machine.inbox("web"), ["api seems idle now."]);
}

#[test]
fn an_asker_is_told_of_a_recipient_that_died_while_no_daemon_ran() {
    let machine = Machine::new();
    let (api, _docs) = (machine.agent("api").start(), machine.agent("docs").start());
    machine.moot("--as web send api,docs 'Which port?'").text();
    machine.moot("daemon stop").text();
    drop(api);
    let mail = machine.moot("--as web inbox --wait 20").json();
    assert_snapshot!(column(&mail["messages"], "text").concat(), @"api went offline without answering [id]. It will get the message when it is back.");
}

#[test]
fn a_flood_of_questions_brings_only_a_few_notices() {
    let machine = Machine::bulk();
    let (mut web, api) = (machine.agent("web").start(), machine.agent("api").start());
    (0..100).for_each(|_| drop(web.tool("send", json!({ "to": "api", "text": "Why?" }))));
    drop(api);
    assert_eq!(bodies(&web.tool("inbox", json!({ "wait": 40 }))).len(), 8);
}

#[test]
fn a_question_whose_answer_was_retracted_is_not_answered() {
    let machine = Machine::new();
    machine.mailboxes(&["api"]);
    let question = machine.moot("--as web send api 'Which port?'").id();
    let answer = machine.moot("--as api send web 80 --reply-to").arg(&question).id();
    machine.moot("--as api message retract").arg(answer).text();
    assert_eq!(machine.state(&question), "read");
}
