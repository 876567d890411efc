//! The sending end.

use std::fs;
use std::time::{Duration, Instant};

use insta::assert_snapshot;
use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};
use serde_json::json;

use super::{set, team};
use crate::harness::{Agent, Clock, Hub, Machine, signal};

/// Writes all the sends before it reads an answer, and returns the refusals.
fn flood(sender: &mut Agent, sends: impl Iterator<Item = (String, String)>) -> Vec<String> {
    let calls: Vec<_> = sends.map(|(to, text)| sender.begin("send", json!({ "to": to, "text": text }))).collect();
    calls.into_iter().filter_map(|call| sender.result(call).err()).collect()
}

#[test]
fn sixty_a_minute_reach_one_recipient_whatever_either_is_renamed_to() {
    let machine = Machine::new();
    let clock = Clock::start(&machine);
    machine.mailboxes(&["api", "docs"]);
    let mut web = machine.agent("web").start();
    assert_eq!(flood(&mut web, (0..70).map(|n| ("api".into(), n.to_string()))).len(), 10);
    assert_eq!(machine.inbox("api").len(), 60);
    machine.moot("agent rename web fresh").text();
    machine.moot("agent rename api other").text();
    let refusal = web.try_tool("send", json!({ "to": "other", "text": "more" })).unwrap_err();
    assert!(refusal.contains("60 messages in a minute (guard.pair_rate). Put the rest in one message"), "{refusal}");
    web.tool("send", json!({ "to": "docs", "text": "more" }));
    clock.advance(60);
    web.tool("send", json!({ "to": "other", "text": "more" }));
}

#[test]
fn rotating_recipients_and_fresh_names_meet_the_totals() {
    let machine = Machine::new();
    set(&machine, "guard.machine_rate", "182");
    machine.mailboxes(&["a0", "a1", "a2", "a3", "a4"]);
    let mut web = machine.agent("web").start();
    let refusals = flood(&mut web, (0..185).map(|n| (format!("a{}", n % 5), n.to_string())));
    assert_eq!(refusals.iter().filter(|refusal| refusal.contains("guard.sender_rate")).count(), 5);
    machine.moot("--as new1 send a0 hello").text();
    machine.moot("--as new2 send a0 hello").text();
    assert!(machine.moot("--as new3 send a0 hello").refusal().contains("this machine has sent 182 messages"));
}

#[test]
fn a_new_daemon_gives_no_fresh_budget() {
    let machine = Machine::new();
    set(&machine, "guard.pair_rate", "2");
    set(&machine, "guard.duplicate_window", "1h");
    machine.mailboxes(&["api"]);
    machine.moot("--as web send api one").text();
    machine.moot("--as web send api two").text();
    signal(machine.daemon().unwrap(), Signal::KILL);
    assert!(machine.moot("--as web send api one").refusal().contains("same text"));
    assert!(machine.moot("--as web send api three").refusal().contains("guard.pair_rate"));
}

#[test]
fn the_same_text_is_refused_for_a_while_unless_it_answers_another_question() {
    let machine = Machine::new();
    let clock = Clock::start(&machine);
    set(&machine, "guard.duplicate_window", "1h");
    machine.mailboxes(&["api", "web"]);
    machine.moot("--as web send api yes").text();
    assert_snapshot!(machine.moot("--as web send api yes").refusal(), @r"
    limited: you have just sent this same text to [user]/[machine]/api, as [id]
    Do not send it again: `trace [id]` shows how far it has come.
    ");
    let question = machine.moot("--as api send web 'Sure?'").id();
    machine.moot("--as web send api yes --reply-to").arg(question).text();
    clock.advance(3600);
    machine.moot("--as web send api yes").text();
}

#[test]
fn a_send_that_failed_is_no_duplicate_and_neither_it_nor_a_retry_uses_budget() {
    let machine = Machine::new();
    set(&machine, "guard.pair_rate", "2");
    machine.moot("channel create build").text();
    for _ in 0..3 {
        assert!(!machine.moot("--as web send '#build' done").refusal().starts_with("limited"));
    }
    machine.moot("--as web channel join build").text();
    for _ in 0..3 {
        machine.moot("--as web send '#build' done --id first").text();
    }
    machine.moot("--as web send '#build' second").text();
    assert!(machine.moot("--as web send '#build' third").refusal().starts_with("limited"));
}

#[test]
fn a_send_that_the_disk_refused_is_no_duplicate_and_uses_no_budget() {
    let machine = Machine::new();
    set(&machine, "guard.pair_rate", "1");
    machine.mailboxes(&["web", "api"]);
    let daemon = Pid::from_raw(machine.daemon().unwrap().pid as i32);
    let limit_files = |current| prlimit(daemon, Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    let send = || machine.moot("--as web send api -").stdin("x".repeat(600_000));
    limit_files(Some(512 * 1024));
    assert!(send().refusal().contains("Check that its disk has room"));
    limit_files(None);
    send().text();
    assert!(machine.moot("--as web send api more").refusal().contains("guard.pair_rate"));
}

#[test]
fn a_letter_that_never_leaves_gives_its_budget_back_and_one_that_is_queued_does_not() {
    let mut hub = Hub::start();
    let [alice, _bob] = team(&hub, [&["web"], &["api"]]);
    set(&alice, "guard.pair_rate", "1");
    hub.kill();
    let queued = alice.moot("--as web send api hello").id();
    signal(alice.daemon().unwrap(), Signal::KILL);
    assert!(alice.moot("--as web send api other").refusal().contains("guard.pair_rate"));
    alice.moot("--as web message retract").arg(queued).text();
    alice.moot("--as web send api hello").text();
}

#[test]
fn a_full_mailbox_refuses_agents_until_it_is_read_but_never_the_person() {
    let machine = Machine::new();
    set(&machine, "guard.backlog", "3");
    set(&machine, "guard.backlog_mib", "1");
    machine.mailboxes(&["api"]);
    let mut web = machine.agent("web").start();
    assert_eq!(flood(&mut web, (0..5).map(|n| ("api".into(), n.to_string()))).len(), 2);
    assert_snapshot!(machine.moot("--as docs send api more --priority low").refusal(), @r"
    limited: too much unread mail waits for [user]/[machine]/api (guard.backlog 3, guard.backlog_mib 1)
    Send no more until it has read some; `peers` shows its status. Tell your person if this cannot wait.
    ");
    machine.moot("send api mine").text();
    assert_eq!(machine.inbox("api"), ["0", "1", "2", "mine"]);
    assert_eq!(flood(&mut web, ["a", "b"].into_iter().map(|text| ("api".into(), text.repeat(600_000)))).len(), 1);
}

#[test]
fn mail_that_was_pushed_is_no_backlog() {
    let machine = Machine::new();
    set(&machine, "guard.backlog", "1");
    let _api = machine.agent("api").with("--wake channel").start();
    for text in ["one", "two", "three"] {
        machine.await_state(&machine.moot("--as web send api").arg(text).id(), "pushed");
    }
}

#[test]
fn the_ninth_agent_cannot_relay_though_none_says_what_it_answers_and_two_machines_take_turns() {
    let hub = Hub::start();
    let machines = team(&hub, [&["a0", "a2", "a4", "a6", "a8"], &["a1", "a3", "a5", "a7", "a9"]]);
    for n in 0..8 {
        machines[n % 2].moot(&format!("--as a{n} send a{} 'pass it on'", n + 1)).text();
        machines[(n + 1) % 2].moot(&format!("--as a{} inbox --wait 50", n + 1)).text();
    }
    assert_snapshot!(machines[0].moot("--as a8 send a9 'pass it on'").refusal(), @r"
    limited: this has been relayed by 8 agents already, which is the limit (guard.chain)
    Do the work yourself, answer the agent that wrote to you, or tell your person.
    ");
    machines[0].moot("--as a8 send a7 'I cannot'").text();
    machines[0].moot("--as a8 send alice 'They keep passing it on'").text();
    machines[0].moot("send a8 'Ask a9'").text();
    machines[0].inbox("a8");
    machines[0].moot("--as a8 send a9 'pass it on'").text();
}

#[test]
fn a_sender_that_keeps_being_refused_is_answered_slowly_and_may_still_send() {
    let machine = Machine::new();
    set(&machine, "guard.duplicate_window", "1h");
    machine.mailboxes(&["api"]);
    let mut web = machine.agent("web").start();
    assert_eq!(flood(&mut web, (0..21).map(|_| ("api".into(), "again".into()))).len(), 20);
    let began = Instant::now();
    web.try_tool("send", json!({ "to": "api", "text": "again" })).unwrap_err();
    assert!(began.elapsed() >= Duration::from_millis(500));
    web.tool("send", json!({ "to": "api", "text": "something new" }));
}

#[test]
fn a_file_edited_by_hand_has_effect_at_once_and_a_broken_one_changes_nothing() {
    let machine = Machine::new();
    machine.mailboxes(&["api"]);
    let edit = |text| fs::write(machine.moot_home.join("config.toml"), text).unwrap();
    edit("[guard]\npair_rate = 1\n");
    machine.moot("send api one").text();
    machine.moot("send api two").refusal();
    edit("[guard]\npair_rate = 0\n# none\n");
    machine.moot("send api two").refusal();
    assert_snapshot!(machine.moot("config get").refusal(), @r#"
    invalid_config: [tmp]/moot/config.toml, line 2: give a number from 1 to 10000, or "off"
    Mend that line, or delete the file to return to the defaults.
    "#);
    edit("[guard]\npair_rate = 1\npreset = \"bulk\"\n");
    machine.moot("send api one").text();
}
