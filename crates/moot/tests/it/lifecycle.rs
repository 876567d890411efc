//! The daemon starting, being replaced, hanging and failing to start.

use std::fs;
use std::os::unix::fs::MetadataExt;

use agentmoot_protocol::limits;
use insta::assert_snapshot;
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Machine, bodies, signal};

#[test]
fn racing_clients_start_exactly_one_daemon() {
    let machine = Machine::new();
    for racer in [(); 16].map(|()| machine.moot("whoami --as api").spawn()) {
        racer.finish().success();
    }
    let log = fs::read_to_string(machine.moot_home.join("daemon.log")).unwrap();
    assert_eq!(log.matches("started").count(), 1, "{log}");
}

#[test]
fn files_are_owner_only_in_the_usual_places_whatever_the_umask() {
    let mut machine = Machine::new();
    machine.moot_home = machine.home.join(".local/state/moot");
    machine.script("-u MOOT_HOME", r#"umask 0; "$0" config set history.keep 9d"#).text();
    for folder in [&machine.moot_home, &machine.home.join(".config/moot")] {
        let files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
        assert!(!files.is_empty());
        for path in files.iter().chain([folder]) {
            assert_eq!(path.metadata().unwrap().mode() & 0o077, 0, "{}", path.display());
        }
    }
}

#[test]
fn the_daemon_inherits_nothing_from_the_agent_that_starts_it() {
    let machine = Machine::new();
    let api = machine.agent("api").env("API_KEY", "dummy").start();
    let daemon = machine.daemon().unwrap();
    assert!(!fs::read_to_string(format!("/proc/{}/environ", daemon.pid)).unwrap().contains("API_KEY"));
    assert!(!agentmoot_host::Process::lineage(daemon.pid).contains(&api.host.process));
}

#[test]
fn the_log_is_bounded_and_holds_nobodys_words() {
    let machine = Machine::bulk();
    let log = machine.folder("moot").join("daemon.log");
    for _ in 0..3 {
        fs::write(&log, vec![b'\n'; limits::LOG_FILE + 1]).unwrap();
        machine.mailboxes(&["api"]);
        machine.moot("send api secret").text();
        machine.moot("daemon stop").text();
    }
    let text = fs::read_to_string(&log).unwrap();
    assert!(text.len() < limits::LOG_FILE && text.contains("started") && !text.contains("secret"));
    assert!(log.with_extension("log.1").exists() && !log.with_extension("log.2").exists());
}

#[test]
fn a_newer_binary_replaces_the_daemon_and_agents_stay_attached() {
    let machine = Machine::new();
    machine.script("", r#"cp "$0" newer && touch -d tomorrow newer"#).text();
    let mut api = machine.agent("api").with("--wake channel").start();
    let mut web = machine.agent("web").start();
    let waiting = web.begin("inbox", json!({ "wait": 45 }));
    let old = machine.daemon().unwrap();

    machine.script("", "./newer send api,web hello").text();
    assert_eq!(bodies(api.push()["content"].as_str().unwrap()), ["hello"]);
    assert_eq!(bodies(&web.result(waiting).unwrap()), ["hello"]);
    assert_eq!([api.name(), web.name()], ["api", "web"]);
    old.await_exit();

    let new = machine.daemon().unwrap();
    assert_eq!(fs::read_link(format!("/proc/{}/exe", new.pid)).unwrap(), machine.home.join("newer"));
    machine.moot("peers").text();
    assert_eq!(machine.daemon(), Some(new), "the older binary took the place back");
}

#[test]
fn a_stale_socket_file_is_not_a_live_daemon() {
    let machine = Machine::new();
    machine.mailboxes(&["api"]);
    machine.moot("send api hello").text();
    signal(machine.daemon().unwrap(), Signal::KILL);
    assert!(machine.moot_home.join("daemon.sock").exists());
    assert!(machine.moot("daemon status").refusal().starts_with("unavailable"));
    assert_eq!(machine.inbox("api"), ["hello"]);
}

#[test]
fn an_idle_agent_can_still_be_woken_after_the_daemon_was_killed() {
    let machine = Machine::new();
    let api = machine.agent("api").claude("one");
    signal(machine.daemon().unwrap(), Signal::KILL);
    machine.moot("send api hello").text();
    assert_eq!(bodies(&api.wake()), ["hello"]);
}

#[test]
fn a_hook_neither_fails_nor_starts_a_daemon_when_there_is_none() {
    let machine = Machine::new();
    let api = machine.agent("api").claude("one");
    machine.moot("daemon stop").text();
    assert_eq!(api.hook("UserPromptSubmit", json!({ "prompt": "hello" })), None);
    assert_eq!(machine.daemon(), None);
}

#[test]
fn a_hung_daemon_breaks_no_agent_and_is_named_as_the_cause() {
    let machine = Machine::new();
    let mut api = machine.agent("api").claude("one");
    machine.mailboxes(&["docs"]);
    let daemon = machine.daemon().unwrap();
    signal(daemon, Signal::STOP);

    let sending = api.agent.begin("send", json!({ "to": "docs", "text": "hello" }));
    assert_eq!(api.hook("UserPromptSubmit", json!({ "prompt": "hello" })), None);
    let mut web = machine.agent("web").spawn();
    web.initialize();
    assert_snapshot!(web.instructions.split_once("At start-up, ").unwrap().1, @"the daemon did not answer in time. Run `moot doctor`.");
    assert!(machine.moot("daemon status").refusal().starts_with("timeout"));
    assert_snapshot!(machine.complaint("daemon"), @r"
    failed: the daemon did not answer in time
    End it with `kill -9`, which loses nothing; its process id is in [tmp]/moot/daemon.log.
    ");
    assert_snapshot!(api.agent.result(sending).unwrap_err(), @"the daemon did not answer in time, so it is not known whether `send` took effect. Run `moot doctor`. Before sending again, see whether `moot trace [id]` finds it.");

    signal(daemon, Signal::CONT);
    assert_eq!([api.agent.name(), web.name()], ["api", "web"]);
}

#[test]
fn a_server_whose_daemon_cannot_start_says_why_and_recovers() {
    let machine = Machine::new();
    let store = machine.folder("moot").join("moot.db");
    let junk = "This is not a database.\n".repeat(100);
    fs::write(&store, &junk).unwrap();
    let mut api = machine.agent("api").start();
    assert!(api.instructions.contains("At start-up, "), "{}", api.instructions);
    assert_snapshot!(api.try_tool("inbox", json!({})).unwrap_err(), @"moot's store is damaged: file is not a database. Stop the daemon or hub, then restore its database from a backup, or move that aside to start afresh.");
    assert_snapshot!(machine.complaint("store"), @r"
    failed: moot's store is damaged: file is not a database
    Stop the daemon or hub, then restore its database from a backup, or move that aside to start afresh.
    ");
    assert_eq!(fs::read_to_string(&store).unwrap(), junk);

    fs::remove_file(store).unwrap();
    assert_eq!(api.name(), "api");
}

#[test]
fn a_home_too_long_for_a_socket_address_works() {
    let mut machine = Machine::new();
    machine.moot_home.push(format!("a folder/{}/é", "long ".repeat(40)));
    let api = machine.agent("api").claude("one");
    machine.moot("send api hello").text();
    assert_eq!(bodies(&api.wake()), ["hello"]);
}

#[test]
fn a_home_that_is_a_file_is_named() {
    let machine = Machine::new();
    fs::write(&machine.moot_home, "").unwrap();
    assert_snapshot!(machine.moot("peers").refusal(), @r"
    invalid_config: [tmp]/moot is not a folder
    Set MOOT_HOME to a folder.
    ");
}

#[test]
fn the_first_answer_of_a_new_daemon_already_knows_the_running_agents() {
    let machine = Machine::new();
    let _api = machine.agent("api").start();
    machine.moot("daemon stop").text();
    assert_ne!(machine.status("api"), "offline");
}
