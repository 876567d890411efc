//! A machine that works on while its hub is out of reach.

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::stage::{Store, pair, settle};
use crate::harness::{Hub, Machine, column, wait_until};

/// A pair whose hub has just been killed.
fn offline() -> (Hub, Machine, Machine) {
    let mut hub = Hub::start();
    let (alice, bob) = pair(&hub);
    hub.kill();
    (hub, alice, bob)
}

/// An agent's mail, each as `sender: text`.
fn letters(machine: &Machine, name: &str) -> Vec<String> {
    let mail = machine.moot("inbox --as").arg(name).json();
    let [senders, texts] = ["from", "text"].map(|key| column(&mail["messages"], key));
    senders.into_iter().zip(texts).map(|(from, text)| format!("{from}: {text}")).collect()
}

#[test]
fn queued_mail_survives_the_daemon_and_a_retry_queues_nothing_twice() {
    let (mut hub, alice, bob) = offline();
    let send = |text: &str| alice.moot("--as web send api").arg(text).arg(format!("--id={text}")).json();
    let first = send("one");
    assert_eq!(first["recipients"][0]["state"], "queued");
    send("two");
    alice.crash();
    let again = send("one");
    assert_eq!((&again["id"], &again["repeated"]), (&first["id"], &json!(true)));
    assert!(alice.moot("--as web send api other --id one").refusal().starts_with("conflict"));
    send("three");
    alice.crash();
    assert_eq!(alice.link_to("team")["queued"], 3);
    hub.restart();
    settle(&[&alice, &bob]);
    assert_eq!(send("two")["recipients"][0]["state"], "arrived");
    assert_eq!(bob.inbox("api"), ["one", "two", "three"]);
}

#[test]
fn a_sender_that_waits_gets_its_answer_when_the_hub_is_back() {
    let (mut hub, alice, bob) = offline();
    let asking = alice.moot("--as web send api 'Which port?' --wait 50 --json").spawn();
    wait_until("the question to be queued", || alice.link_to("team")["queued"] == 1);
    hub.restart();
    settle(&[&alice, &bob]);
    let question = bob.moot("--as api inbox").json();
    bob.moot("--as api send web 8080 --reply-to").arg(column(&question["messages"], "id")[0]).text();
    assert_eq!(serde_json::from_str::<Value>(&asking.finish().success()).unwrap()["answer"]["text"], "8080");
}

#[test]
fn queued_mail_that_is_retracted_or_superseded_never_leaves() {
    let (mut hub, alice, bob) = offline();
    let wrong = || alice.moot("--as web send api blunder --id wrong");
    let (id, old) = (wrong().id(), alice.moot("--as web send api old").id());
    assert_snapshot!(alice.moot("--as web message retract").arg(&id).text(), @"retracted [id]");
    alice.moot("--as web send api new --supersedes").arg(&old).text();
    // A late retry does not bring it back.
    assert_snapshot!(wrong().refusal(), @r"
    conflict: [id] was taken back
    To send it again, use a new key.
    ");
    alice.crash();
    hub.restart();
    settle(&[&alice, &bob]);
    assert_eq!([alice.state(&id), alice.state(&old)], ["refused: its sender took it back"; 2]);
    assert_eq!([bob.inbox("api"), alice.inbox("web")].concat(), ["new"]);
    assert_eq!(Store::of(&hub).letters().len(), 1);
}

#[test]
fn a_stored_message_is_retracted_once_the_hub_is_back() {
    let mut hub = Hub::start();
    let (alice, bob) = pair(&hub);
    let id = alice.moot("--as web send api wrong").id();
    bob.catch_up();
    hub.kill();
    assert_snapshot!(alice.moot("--as web message retract").arg(&id).text(), @r"
    retracted [id]
    It is not known whether bob/box/api had it already.
    ");
    alice.crash();
    hub.restart();
    settle(&[&alice, &bob]);
    assert!(bob.inbox("api").is_empty());
}

#[test]
fn queued_mail_whose_reader_was_removed_meanwhile_is_refused_and_its_namesake_gets_none() {
    let (mut hub, alice, bob) = offline();
    let id = alice.moot("--as web send api 'for the old one'").id();
    alice.moot("--as web send bob behind").text();
    alice.crash();
    hub.restart();
    bob.moot("agent remove api").text();
    bob.mailboxes(&["api"]);
    settle(&[&bob]);
    settle(&[&alice, &bob]);
    assert_snapshot!([alice.inbox("web").concat(), alice.state(&id)].join("\n"), @r"
    Refused: your queued message [id] cannot be sent: the mesh has no such channel or recipient. `moot channel list` and `peers` show them.
    refused: the mesh has no such channel or recipient
    ");
    assert_eq!((bob.inbox("api"), bob.own_mail()), (vec![], "behind".into()));
}

#[test]
fn queued_mail_for_several_reaches_those_who_are_left() {
    let mut hub = Hub::start();
    let (alice, bob) = pair(&hub);
    bob.mailboxes(&["docs"]);
    settle(&[&bob, &alice]);
    hub.kill();
    alice.moot("--as web send api,docs 'for both'").text();
    alice.crash();
    hub.restart();
    bob.moot("agent remove api").text();
    settle(&[&bob]);
    settle(&[&alice, &bob]);
    assert_eq!(bob.inbox("docs"), ["for both"]);
    assert_snapshot!(alice.inbox("web").concat(), @"Refused: api was removed before it read 1 message of yours ([id]).");
}

#[test]
fn a_machine_that_was_removed_meanwhile_has_its_queued_mail_refused() {
    let (mut hub, alice, bob) = offline();
    let id = bob.moot("--as api send web late").id();
    bob.crash();
    hub.restart();
    alice.catch_up();
    alice.moot("user remove bob").text();
    assert_snapshot!([bob.await_mail("api", 1).concat(), bob.state(&id)].join("\n"), @r"
    Refused: your queued message [id] cannot be sent: the hub says that this machine is not in team. If it was removed, `moot mesh leave team --force` forgets the team.
    refused: the hub says that this machine is not in team
    ");
    assert!(alice.inbox("web").is_empty());
}

#[test]
fn agents_that_are_made_renamed_and_swapped_offline_keep_their_mail() {
    let mut hub = Hub::start();
    let (alice, bob) = pair(&hub);
    bob.mailboxes(&["docs", "old"]);
    settle(&[&bob, &alice]);
    hub.kill();
    ["api", "docs", "old"].iter().for_each(|to| drop(alice.moot("send").arg(to).arg(format!("for {to}")).text()));
    for names in ["api spare", "docs api", "spare docs", "old new"] {
        bob.moot(&format!("agent rename {names}")).text();
    }
    bob.moot("--as fresh send web hello").text();
    bob.crash();
    hub.restart();
    settle(&[&bob, &alice]);
    let mail = ["docs", "api", "new"].map(|name| bob.inbox(name).pop().unwrap());
    assert_eq!(mail, ["for api", "for docs", "for old"]);
    assert_eq!(letters(&alice, "web"), ["bob/box/fresh: hello"]);
    let roll = alice.moot("--as web peers --all").json();
    let mut addresses = column(&roll["peers"], "address");
    addresses.retain(|address| address.starts_with("bob/"));
    addresses.sort_unstable();
    assert_eq!(addresses, ["bob/box/api", "bob/box/docs", "bob/box/fresh", "bob/box/new"]);
}

#[test]
fn mail_from_agents_that_are_removed_offline_still_goes() {
    let (mut hub, alice, bob) = offline();
    for name in ["api", "brief"] {
        bob.moot("send web farewell --as").arg(name).text();
        bob.moot("agent remove").arg(name).text();
    }
    bob.crash();
    hub.restart();
    settle(&[&bob, &alice]);
    assert_eq!(letters(&alice, "web"), ["bob/box/api: farewell", "bob/box/brief: farewell"]);
    wait_until("both to be gone", || ["api", "brief"].map(|name| alice.status(name)) == ["unlisted"; 2]);
}

#[test]
fn mail_for_an_agent_that_was_removed_offline_is_refused() {
    let (mut hub, alice, bob) = offline();
    bob.moot("agent remove api").text();
    bob.crash();
    hub.restart();
    alice.catch_up();
    let id = alice.moot("--as web send api late").id();
    settle(&[&bob, &alice]);
    assert_snapshot!([alice.await_mail("web", 1).concat(), alice.state(&id)].join("\n"), @r"
    Refused: api was removed before it read 1 message of yours ([id]).
    stored: it has left the team; whether it read this first is not known
    ");
}
