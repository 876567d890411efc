//! Mail between one's own agents whose clients are in different permission modes.

use serde_json::json;

use crate::harness::{Claude, Hub, Machine, catch_up_all};

/// Reports a mode as a turn does, and returns once the daemon has it.
fn enter(claude: &Claude, mode: &str) {
    claude.hook_until("idle", "Stop", json!({}));
    claude.hook_until("working", "PreToolUse", json!({ "permission_mode": mode }));
}

/// The level at which an agent gets its next message, in its inbox and in history alike.
#[track_caller]
fn level(claude: &Claude) -> String {
    let [inbox, history] = ["inbox", "history"].map(|verb| {
        let mail = claude.moot(verb).json();
        mail["messages"].as_array().unwrap().last().unwrap()["level"].as_str().unwrap_or("act").to_owned()
    });
    assert_eq!(inbox, history);
    inbox
}

#[test]
fn a_looser_agent_only_converses_with_a_stricter_one_unless_the_person_says_otherwise() {
    let machine = Machine::bulk();
    let (api, web) = (machine.agent("api").claude("one"), machine.agent("web").claude("two"));
    let sent = || {
        api.moot("send web Deploy.").text();
        level(&web)
    };
    enter(&web, "bypassPermissions");
    assert_eq!(sent(), "act", "the sender's mode is not known");
    for (sender, reader, expected) in [
        ("default", "auto", "act"),
        ("auto", "acceptEdits", "act"),
        ("bypassPermissions", "plan", "act"),
        ("bypassPermissions", "bypassPermissions", "act"),
        ("plan", "default", "converse"),
        ("auto", "bypassPermissions", "converse"),
    ] {
        enter(&api, sender);
        enter(&web, reader);
        assert_eq!(sent(), expected, "{sender} to {reader}");
    }
    machine.moot("send web Deploy.").text();
    assert_eq!(level(&web), "act", "the person has no mode");
    machine.moot("perm set act --direct").text();
    assert_eq!(sent(), "act");
}

#[test]
fn a_senders_mode_goes_with_its_mail_to_the_users_other_machine() {
    let hub = Hub::start();
    let (alice, desk) = (hub.found("alice"), Machine::new());
    desk.moot("join --machine desk").arg(alice.link("machine invite")).text();
    let (api, web) = (alice.agent("home").claude("one"), desk.agent("home").claude("two"));
    enter(&api, "default");
    enter(&web, "bypassPermissions");
    let sent = |text| {
        catch_up_all(&[&desk, &alice]);
        api.moot("send desk/home").arg(text).text();
        desk.catch_up();
        level(&web)
    };
    assert_eq!(sent("Deploy."), "converse");
    desk.moot("perm set act --user alice").text();
    assert_eq!(sent("Deploy now."), "act");
}
