//! An agent's status is true, and wakes come at the right moment.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Clock, Machine, bodies, column, signal, wait_until};

const MINUTE: u32 = 60;

#[test]
fn an_agent_that_is_busy_for_ten_minutes_gets_exactly_one_delivery() {
    let machine = Machine::new();
    let (clock, api) = (Clock::start(&machine), machine.agent("api").claude("one"));
    api.hook_until("working", "PreToolUse", json!({}));
    let id = machine.moot("send api first").id();
    machine.moot("send api second").text();
    (0..10).for_each(|_| clock.advance(MINUTE));
    assert_eq!((api.rung_by_now(), machine.state(&id).as_str()), (0, "arrived: busy; delivered when its turn ends"));
    api.hook_until("idle", "Stop", json!({}));
    assert_eq!(bodies(&api.wake()), ["first", "second"]);
    machine.await_state(&id, "read");
    api.hook_until("idle", "Stop", json!({}));
    clock.advance(60 * MINUTE);
    assert_eq!(api.rung_by_now(), 0);
}

#[test]
fn two_minutes_with_no_confirmation_ring_three_times_however_much_mail_comes() {
    let machine = Machine::new();
    let (clock, api) = (Clock::start(&machine), machine.agent("api").claude("one"));
    for _ in 0..12 {
        machine.moot("send api hello").text();
        clock.advance(10);
    }
    assert_eq!(api.rung_by_now(), 3);
    assert_eq!(machine.inbox("api").len(), 12);
}

#[test]
fn a_machine_that_sleeps_past_every_time_out_wakes_with_the_same_agents() {
    let machine = Machine::new();
    let (clock, mut api, mut web) =
        (Clock::start(&machine), machine.agent("api").start(), machine.agent("api").start());
    api.call("channel.create", json!({ "name": "build" })).unwrap();
    web.tool("send", json!({ "to": "api", "text": "before" }));
    let sleepers = [api.server.process, web.server.process, machine.daemon().unwrap()];
    sleepers.iter().for_each(|process| signal(*process, Signal::STOP));
    signal(sleepers[2], Signal::CONT);
    clock.advance(40 * 24 * 60 * MINUTE);
    sleepers.iter().for_each(|process| signal(*process, Signal::CONT));
    assert_eq!([api.name(), web.name(), machine.agent("api").start().name()], ["api", "api-2", "api-3"]);
    machine.moot("send '#build' after").text();
    assert_eq!(api.inbox(), ["before", "after"]);
}

#[test]
fn a_long_tool_call_is_still_work_and_a_dialog_an_end_and_a_death_all_differ() {
    let machine = Machine::new();
    let (clock, api) = (Clock::start(&machine), machine.agent("api").claude("one"));
    api.hook_until("working", "PreToolUse", json!({}));
    clock.advance(5 * MINUTE);
    assert_eq!(machine.status("api"), "working");
    api.hook_until("blocked", "PermissionRequest", json!({}));
    api.hook_until("idle", "Stop", json!({}));
    drop(api);
    machine.await_status("api", "offline");
}

#[test]
fn work_that_has_gone_silent_decays_to_an_unsure_idle_and_mail_then_rings() {
    let machine = Machine::new();
    let (clock, api) = (Clock::start(&machine), machine.agent("api").claude("one"));
    api.hook_until("working", "UserPromptSubmit", json!({ "prompt": "go" }));
    machine.moot("send api hello").text();
    assert_eq!(api.rung_by_now(), 0);
    clock.advance(5 * MINUTE);
    let peer = machine.moot("peers").json()["peers"][0].take();
    assert_eq!((&peer["status"], &peer["unsure"]), (&json!("idle"), &json!(true)));
    assert_eq!(bodies(&api.wake()), ["hello"]);
}

#[test]
fn a_usage_limit_or_a_lost_login_suspends_wakes() {
    for (error, obstacle) in [("rate_limit", "a usage limit"), ("authentication_failed", "a login")] {
        let machine = Machine::new();
        let api = machine.agent("api").claude("one");
        api.hook_until("blocked", "StopFailure", json!({ "error": error }));
        let id = machine.moot("send api hello --priority now").id();
        assert_eq!(machine.state(&id), format!("arrived: blocked on {obstacle}; it waits until that is over"));
        assert_eq!(api.rung_by_now(), 0);
    }
}

#[test]
fn do_not_disturb_outlasts_hooks_and_restarts_until_it_is_lifted() {
    let machine = Machine::new();
    let (api, mut web) = (machine.agent("api").claude("one"), machine.agent("web").with("--wake channel").start());
    api.moot("presence set dnd").text();
    machine.moot("presence set dnd --agent web").text();
    let id = machine.moot("send api,web hello --priority now").id();
    assert_eq!(api.hook("PostToolUse", json!({})), None);
    api.hook("Stop", json!({}));
    signal(machine.daemon().unwrap(), Signal::KILL);
    ["api", "web"].iter().for_each(|name| machine.await_status(name, "dnd"));
    assert_eq!(
        (api.rung_by_now(), machine.state(&id).as_str()),
        (0, "arrived: do not disturb; it waits until that is lifted")
    );
    machine.moot("presence set idle --agent api").text();
    web.call("presence.set", json!({ "status": "idle" })).unwrap();
    assert_eq!([bodies(&api.wake()), bodies(web.push()["content"].as_str().unwrap())], [["hello"]; 2]);
}

#[test]
fn a_hundred_joins_status_changes_and_receipts_wake_nobody() {
    let machine = Machine::bulk();
    let (mut api, mut web) = (machine.agent("api").claude("one"), machine.agent("web").with("--wake channel").start());
    api.agent.call("channel.create", json!({ "name": "build" })).unwrap();
    web.tool("join", json!({ "channel": "#build" }));
    let mut busy = machine.agent("busy").start();
    for turn in 0..100 {
        api.agent.tool("send", json!({ "to": "busy", "text": "news" }));
        busy.tool("join", json!({ "channel": "#build" }));
        busy.call("presence.set", json!({ "status": if turn % 2 == 0 { "working" } else { "idle" } })).unwrap();
        assert_eq!(busy.inbox(), ["news"]);
        busy.tool("leave", json!({ "channel": "#build" }));
    }
    assert_eq!(
        (api.rung_by_now(), api.agent.inbox(), web.inbox(), web.server.unclaimed()),
        (0, vec![], vec![], vec![])
    );
}

#[test]
fn in_a_channel_joined_for_mentions_only_a_mention_or_a_reply_wakes() {
    let machine = Machine::new();
    let mut api = machine.agent("api").claude("one");
    machine.moot("channel create build").text();
    api.agent.tool("join", json!({ "channel": "#build", "mentions": true }));
    api.agent.tool("join", json!({ "channel": "@backend" }));
    let (own, chatter) =
        (api.moot("send '#build' mine").id(), machine.moot("send '#build' 'the api is at me@api'").id());
    assert_eq!(
        (api.rung_by_now(), machine.state(&chatter).as_str()),
        (0, "arrived: not mentioned; read by inbox only")
    );
    api.hook_until("working", "PreToolUse", json!({}));
    for line in ["'@API, look'".into(), "'for @backend'".into(), format!("answer --reply-to {own}")] {
        machine.moot(&format!("send '#build' {line}")).text();
    }
    signal(machine.daemon().unwrap(), Signal::KILL);
    assert_eq!(bodies(&api.wake()), ["@API, look", "for @backend", "answer"]);
    assert!(machine.state(&chatter).starts_with("arrived"));
    assert_eq!(api.agent.inbox(), ["the api is at me@api"]);
}

#[test]
fn mail_that_could_not_wake_when_it_came_stays_in_the_inbox_when_the_terms_widen() {
    let machine = Machine::new();
    let (api, mut web) = (machine.agent("api").claude("one"), machine.agent("web").with("--wake channel").start());
    machine.moot("channel create build").text();
    api.moot("channel join build --mentions").text();
    web.tool("join", json!({ "channel": "#build", "level": "mute" }));
    let chatter = machine.moot("send '#build' chatter").id();
    machine.await_state(&machine.moot("send web direct").id(), "pushed");
    api.moot("channel join build --mentions=false").text();
    web.tool("join", json!({ "channel": "#build", "level": "act" }));
    assert_eq!(api.rung_by_now(), 0);

    let news = machine.moot("send '#build' news").id();
    let states = |id| column(&machine.moot("trace").arg(id).json()["recipients"], "state").join(" ");
    wait_until("the news to go out", || states(&news) == "pushed pushed");
    assert_eq!(states(&chatter), "arrived arrived");
    assert_eq!(bodies(&api.wake()), ["news"]);
    assert_eq!(web.inbox(), ["chatter", "direct", "news"]);
}
