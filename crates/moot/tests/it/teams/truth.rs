//! What a sender is told of a message to another machine, while the hub is there.

use std::fs;

use agentmoot_protocol::limits;
use insta::assert_snapshot;
use serde_json::{Value, json};

use super::stage::{Store, holds, pair, settle};
use crate::harness::{Hub, Machine, bodies, column, wait_for, wait_until};

#[test]
fn trace_follows_a_message_from_the_outbox_to_its_answer() {
    let mut hub = Hub::start();
    let (alice, bob) = pair(&hub);
    bob.moot("daemon stop").text();
    hub.kill();
    let id = alice.moot("--as web send api hello").id();
    assert!(alice.state(&id).starts_with("queued: the hub at"));
    hub.restart();
    settle(&[&alice]);
    let mut states = vec![alice.state(&id)];
    bob.catch_up();
    states.push(alice.state(&id));
    let mut api = bob.agent("home").with("--as api --wake channel").start();
    alice.moot("--as web send api again").text();
    assert!(api.pushed().contains(&"hello".into()));
    alice.await_state(&id, "pushed");
    assert!(api.inbox().contains(&"hello".into()));
    alice.await_state(&id, "read");
    api.tool("send", json!({ "to": "web", "text": "hi", "reply_to": id }));
    alice.await_state(&id, "answered");
    assert_snapshot!(states.join("\n"), @r"
    stored: its machine is offline; it waits at the hub
    arrived: offline; it waits in the mailbox
    ");
    let steps = &alice.moot("trace").arg(&id).json()["recipients"][0]["steps"];
    assert_eq!(column(steps, "state"), ["stored", "arrived", "pushed", "read", "answered"]);
}

#[test]
fn a_sender_that_waits_gets_the_answer_from_another_machine() {
    let hub = Hub::start();
    let (alice, bob) = pair(&hub);
    let asking = alice.moot("--as web send api 'Which port?' --wait 50 --json").spawn();
    let question = bob.moot("--as api inbox --wait 50").json();
    bob.moot("--as api send web 8080 --reply-to").arg(column(&question["messages"], "id")[0]).text();
    let sent: Value = serde_json::from_str(&asking.finish().success()).unwrap();
    assert_eq!([&sent["answer"]["text"], &sent["recipients"][0]["state"]], ["8080", "answered"]);
    assert!(alice.inbox("web").is_empty());

    let unanswered = alice.moot("--as web send api 'Which host?' --wait 1 --json").outcome().stdout;
    let sent: Value = serde_json::from_str(&unanswered).unwrap();
    assert_eq!((&sent["timed_out"], &sent["recipients"][0]["state"]), (&json!(true), &json!("arrived")));
}

#[test]
fn a_retry_with_the_same_key_sends_nothing_twice() {
    let hub = Hub::start();
    let (alice, bob) = pair(&hub);
    let send = |machine: &Machine, line: &str| machine.moot(line).arg("--id=one").json();
    let first = send(&alice, "--as web send api hello");
    alice.crash();
    let again = send(&alice, "--as web send api hello");
    assert_eq!((&again["id"], &again["repeated"]), (&first["id"], &json!(true)));
    assert!(alice.moot("--as web send api other --id one").refusal().starts_with("conflict"));
    // The same key on another machine is another message.
    send(&bob, "--as api send web hi");
    settle(&[&alice, &bob]);
    assert_eq!([bob.inbox("api"), alice.inbox("web")].concat(), ["hello", "hi"]);
}

#[test]
fn a_message_is_retracted_or_superseded_until_it_is_read() {
    let hub = Hub::start();
    let (alice, bob) = pair(&hub);
    let [wrong, old] = ["wrong", "old"].map(|text| alice.moot("--as web send api").arg(text).id());
    assert_snapshot!(alice.moot("--as web message retract").arg(&wrong).text(), @"retracted [id]");
    let new = alice.moot("--as web send api new --supersedes").arg(&old).id();
    bob.catch_up();
    assert_eq!(bob.inbox("api"), ["new"]);
    assert_eq!([alice.state(&wrong), alice.state(&old)], ["refused: its sender took it back"; 2]);
    assert_eq!(Store::of(&hub).opened_by(&bob.secret_key()), ["new"]);
    assert_eq!(alice.moot("--as web message retract").arg(new).json()["too_late_for"], json!(["bob/box/api"]));
}

#[test]
fn a_message_that_is_retracted_while_its_reader_is_away_never_arrives() {
    let hub = Hub::start();
    let (alice, bob) = pair(&hub);
    bob.moot("daemon stop").text();
    let id = alice.moot("--as web send api wrong").id();
    assert_snapshot!(alice.moot("--as web message retract").arg(&id).text(), @"retracted [id]");
    bob.catch_up();
    assert!(bob.inbox("api").is_empty());
    assert_eq!(alice.state(&id), "refused: its sender took it back");
    bob.moot("doctor").text();
}

#[test]
fn a_sender_hears_that_its_message_expired_or_that_its_reader_was_removed() {
    let hub = Hub::start();
    let (alice, bob) = pair(&hub);
    let brief = alice.moot("--as web send api brief --expires 1").id();
    let mut notices = alice.await_mail("web", 1);
    let unread = alice.moot("--as web send api unread").id();
    bob.catch_up();
    bob.moot("agent remove api").text();
    notices.extend(alice.await_mail("web", 1));
    assert_snapshot!([notices, vec![alice.state(&brief), alice.state(&unread)]].concat().join("\n"), @r"
    Expired: your message [id] was not read in time by api.
    Refused: api was removed before it read 1 message of yours ([id]).
    expired: it was not read in the time that its sender set
    refused: the agent was removed before it read this
    ");
}

#[test]
fn a_message_expires_while_its_readers_machine_is_away() {
    let hub = Hub::start();
    let (alice, bob) = pair(&hub);
    bob.moot("daemon stop").text();
    let id = alice.moot("--as web send api brief --expires 1").id();
    alice.await_state(&id, "expired");
    bob.catch_up();
    assert!(bob.inbox("api").is_empty());
    assert_snapshot!(alice.await_mail("web", 1).concat(), @"Expired: your message [id] was not read in time by api.");
}

#[test]
fn an_asker_hears_that_an_agent_on_another_machine_went_idle_without_answering() {
    let hub = Hub::start();
    let (alice, bob) = pair(&hub);
    let docs = bob.agent("home").with("--as docs").claude("one");
    settle(&[&bob, &alice]);
    let mut web = alice.agent("home").with("--as web --wake off").start();
    let asking = web.begin("send", json!({ "to": "docs", "text": "Give me the port.", "wait": 40 }));
    docs.wake();
    docs.moot("inbox").text();
    docs.hook_until("idle", "Stop", json!({}));
    assert_snapshot!(bodies(&web.result(asking).unwrap()).concat(), @"docs went idle without answering [id].");
}

#[test]
fn the_longest_text_arrives_whole_sealed_or_open_and_one_byte_more_is_refused() {
    let hub = Hub::start();
    let (alice, bob) = pair(&hub);
    bob.moot("--as api channel create news").text();
    alice.catch_up();
    let text = "é".repeat(limits::TEXT / 2);
    ["api", "#news"].iter().for_each(|to| drop(alice.moot("send").arg(to).arg("-").stdin(text.clone()).text()));
    assert!(alice.moot("send api -").stdin(format!("{text}!")).refusal().starts_with("too_large"));
    assert!(bob.await_mail("api", 2) == [text.clone(), text]);
}

#[test]
fn a_machine_catches_up_over_a_pruned_log_and_its_sealed_mail_has_waited() {
    let hub = Hub::with("--keep 1s");
    let (alice, bob) = pair(&hub);
    bob.moot("--as api channel create news").text();
    bob.moot("daemon stop").text();
    alice.catch_up();
    for line in ["send '#news' old", "send api sealed", "channel create later", "send '#news' older"] {
        alice.moot(line).text();
    }
    wait_until("the hub to prune", || Store::of(&hub).letters().len() == 1);
    let carol = alice.invite("carol", "");
    bob.catch_up();
    carol.moot("send api new").text();
    assert_eq!(bob.await_mail("api", 2), ["sealed", "new"]);
    bob.moot("--as api channel join later").text();
    bob.crash();
    [alice, bob, carol].iter().for_each(|machine| drop(machine.moot("doctor").text()));
}

#[test]
fn a_receiver_with_a_full_disk_says_so_and_has_everything_once_there_is_room() {
    let hub = Hub::start();
    let (alice, mut bob) = (hub.found("alice"), Machine::new());
    let script =
        r#"mount -t tmpfs -o size=3m,mode=700,X-mount.mkdir tmpfs "$MOOT_HOME" && exec "$0" daemon run --json"#;
    let running = bob.script("unshare --map-root-user --mount", script).spawn();
    let started: Value = wait_for("a daemon on a small disk", || serde_json::from_str(&running.printed()).ok());
    bob.moot_home = format!("/proc/{}/root{}", started["pid"], bob.moot_home.display()).into();
    bob.moot("join --user bob").arg(alice.link("invite create")).text();
    bob.staff(&["api"]);
    settle(&[&bob, &alice]);

    let filler = bob.moot_home.join("filler");
    fs::write(&filler, vec![0; 3 << 20]).unwrap_err();
    let id = alice.moot("send api -").stdin("x".repeat(200_000)).id();
    alice.moot("send api after").text();
    wait_until("status to blame the disk", || bob.link_to("team")["problem"]["code"] == "disk_full");
    assert!(alice.state(&id).starts_with("stored"));

    fs::remove_file(filler).unwrap();
    assert_eq!(Vec::from_iter(bob.await_mail("api", 2).iter().map(String::len)), [200_000, 5]);
    bob.catch_up();
    assert_eq!(bob.moot("daemon status").json()["pid"], started["pid"]);
}

#[test]
fn search_and_export_cover_sealed_team_mail_with_no_hub() {
    let mut hub = Hub::start();
    let (alice, bob) = pair(&hub);
    bob.staff(&["docs"]);
    bob.moot("--as api channel create news").text();
    settle(&[&bob, &alice]);
    for (to, text) in [("api", "walrus for api"), ("docs", "walrus for docs"), ("#news", "walrus for all")] {
        alice.moot("send").arg(to).arg(text).text();
    }
    bob.moot("--as api send web 'walrus from api'").text();
    let mistake = alice.moot("send api 'walrus by mistake'").id();
    alice.moot("message retract").arg(mistake).text();
    settle(&[&alice, &bob]);
    assert!(!holds(&hub.machine.folder(""), "walrus for api"));
    hub.kill();

    let found = |line: &str| column(&bob.moot(line).json()["messages"], "text").join(", ").replace("walrus ", "");
    assert_eq!(found("search walrus"), "from api, for all, for docs, for api");
    assert_eq!(found("--as api search walrus"), "from api, for all, for api");
    assert_eq!(found("search walrus --channel news"), "for all");
    assert_eq!(found("search walrus --from alice"), "for all, for docs, for api");
    assert_eq!(found("history --export"), "for api, for docs, for all, from api");
    assert_eq!(found("--as docs history --export"), "for docs, for all");
}
