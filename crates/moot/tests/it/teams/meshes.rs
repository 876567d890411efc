//! One machine in two meshes, with the same names in both.

use insta::assert_snapshot;
use serde_json::json;

use super::stage::{Store, settle};
use crate::harness::{Hub, Machine, column};

/// alice with `web`, who owns both `red` and `blue`, and for each a bob with `api` in its `#news`.
struct Meshes {
    hubs: Vec<Hub>,
    alice: Machine,
    red: Machine,
    blue: Machine,
}

impl Meshes {
    fn on_two_hubs() -> Self {
        let hubs = vec![Hub::with("--mesh red"), Hub::with("--mesh blue")];
        let alice = hubs[0].found("alice");
        alice.moot("join --user alice --machine box").arg(hubs[1].invite()).text();
        Self::peopled(hubs, alice)
    }

    fn on_one_hub() -> Self {
        let hub = Hub::with("--mesh red");
        let alice = hub.found("alice");
        alice.moot("mesh create blue").text();
        alice.moot("mesh use blue").text();
        Self::peopled(vec![hub], alice)
    }

    fn peopled(hubs: Vec<Hub>, alice: Machine) -> Self {
        alice.staff(&["web"]);
        let [red, blue] = ["red", "blue"].map(|mesh| {
            let bob = alice.invite("bob", &format!("--mesh {mesh}"));
            bob.staff(&["api"]);
            bob.moot("--as api channel create news").text();
            alice.catch_up();
            alice.moot(&format!("--as web channel join '{mesh}:#news'")).text();
            bob
        });
        settle(&[&alice, &red, &blue]);
        Self { hubs, alice, red, blue }
    }

    fn check_routing(&self) {
        let Self { alice, red, blue, .. } = self;
        let mut web = alice.agent("home").with("--as web --wake off").start();
        for (mesh, bob) in [("red", red), ("blue", blue)] {
            for to in ["api", "bob/box/api", "#news", "*"] {
                web.tool("send", json!({ "to": format!("{mesh}:{to}"), "text": format!("{mesh} {to}") }));
            }
            let sent = alice.moot(&format!("--mesh {mesh} send api '{mesh} by flag'")).inside(&web).json();
            assert_eq!(sent["mesh"], mesh);
            let question = bob.moot(&format!("--as api send web 'from {mesh}'")).id();
            alice.catch_up();
            let mail = alice.moot("inbox").inside(&web).json();
            assert_eq!(column(&mail["messages"], "mesh"), [mesh]);
            web.tool("send", json!({ "to": "api", "text": format!("{mesh} reply"), "reply_to": question }));
        }
        settle(&[alice, red, blue]);
        for (mesh, bob) in [("red", red), ("blue", blue)] {
            let due = ["api", "bob/box/api", "#news", "*", "by flag", "reply"].map(|what| format!("{mesh} {what}"));
            assert_eq!(bob.inbox("api"), due);
            let history = alice.moot(&format!("history '{mesh}:#news'")).json();
            assert_eq!(column(&history["messages"], "text"), [format!("{mesh} #news")]);
        }
    }
}

#[test]
fn an_agent_in_two_meshes_on_two_hubs_routes_each_message_to_the_right_one() {
    Meshes::on_two_hubs().check_routing();
}

#[test]
fn an_agent_in_two_meshes_on_one_hub_routes_each_message_to_the_right_one() {
    let meshes = Meshes::on_one_hub();
    meshes.check_routing();
    // Leaving one does not disturb the other on the same link.
    meshes.alice.moot("mesh leave red --force").text();
    meshes.alice.moot("send api alone").text();
    assert_eq!(meshes.blue.await_mail("api", 1), ["alone"]);
}

#[test]
fn an_address_that_is_in_both_meshes_is_refused_and_one_that_is_in_one_is_not() {
    let Meshes { hubs, alice, red, blue } = Meshes::on_two_hubs();
    let refusals = ["api", "bob", "#news", "*", "red:api,blue:api", "green:api"]
        .map(|to| alice.moot("--as web send").arg(to).arg("lost").refusal());
    assert_snapshot!(refusals.join("\n"), @r#"
    ambiguous: "api" could be in red or blue
    Say which with --mesh, or start the address with "red:".
    ambiguous: "bob" could be in red or blue
    Say which with --mesh, or start the address with "red:".
    ambiguous: #news could be in red or blue
    Say which with --mesh, or start the address with "red:".
    ambiguous: this could be in red or blue
    Say which with --mesh, or start the address with "red:".
    invalid_input: blue:api is in another mesh than the other addresses
    Send to each apart.
    not_found: no mesh named "green"
    Your meshes: local, red, blue.
    "#);
    assert!(hubs.iter().all(|hub| Store::of(hub).letters().is_empty()));

    blue.mailboxes(&["docs"]);
    settle(&[&blue, &alice]);
    assert_eq!(alice.moot("--as web send docs found").json()["mesh"], "blue");
    assert!(alice.moot("--as web --mesh red send docs lost").refusal().starts_with("not_found"));
    assert_eq!(alice.moot("--as web --mesh red send blue:api 'prefix wins'").json()["mesh"], "blue");
    settle(&[&red, &blue]);
    assert_eq!([blue.inbox("docs"), blue.inbox("api")].concat(), ["found", "prefix wins"]);
    assert!(red.inbox("api").is_empty());
}

#[test]
fn a_reply_to_an_agent_that_has_gone_does_not_go_to_its_namesake_in_another_mesh() {
    let Meshes { hubs: _hubs, alice, red, blue } = Meshes::on_two_hubs();
    let question = red.moot("--as api send web 'What is the password?'").id();
    red.moot("agent remove api").text();
    settle(&[&red, &alice]);
    assert_snapshot!(alice.moot("--as web send api hunter2 --reply-to").arg(question).refusal(), @r#"
    not_found: no agent named "api"
    `peers` lists who is here.
    "#);
    blue.catch_up();
    assert!(blue.inbox("api").is_empty());
}

#[test]
fn one_hub_is_down_while_the_other_works_and_status_keeps_them_apart() {
    let Meshes { mut hubs, alice, red, blue } = Meshes::on_two_hubs();
    hubs[0].kill();
    let send = |to| alice.moot("--as web send").arg(to).arg(to).json()["recipients"][0]["state"].take();
    assert_eq!([send("red:api"), send("blue:api")], ["queued", "stored"]);
    assert_eq!(blue.await_mail("api", 1), ["blue:api"]);
    let status = alice.moot("status").json();
    let lines = status["meshes"].as_array().unwrap().iter().map(|mesh| {
        format!("{} {} {} {}", mesh["name"], mesh["state"], mesh["queued"], mesh["problem"]["code"]).replace('"', "")
    });
    assert_eq!(Vec::from_iter(lines), ["local connected 0 null", "red offline 1 unavailable", "blue connected 0 null"]);
    hubs[0].restart();
    settle(&[&alice, &red, &blue]);
    assert_eq!([red.inbox("api"), blue.inbox("api")].concat(), ["red:api"]);
}

#[test]
fn two_hubs_whose_meshes_have_one_name_are_told_apart_by_a_number() {
    let hubs = [Hub::start(), Hub::start()];
    let bobs = hubs.each_ref().map(|hub| hub.found("bob"));
    let alice = bobs[0].invite("alice", "");
    alice.moot("join --user alice").arg(bobs[1].link("invite create")).text();
    alice.moot("send team:bob first").text();
    alice.moot("send team-2:bob second").text();
    settle(&[&bobs[0], &bobs[1]]);
    assert_eq!(bobs.each_ref().map(Machine::own_mail), ["first", "second"]);
}
