//! The link between a daemon and its hub, and what may stand between them.

use std::fs;
use std::sync::Arc;

use agentmoot_protocol::{Timestamp, limits};
use insta::assert_snapshot;
use rcgen::{CertifiedKey, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};

use super::stage::{Relay, Store, pair, settle};
use crate::harness::{Hub, Machine, Running, column, wait_for, wait_until};

const RESTARTS: usize = 50;

/// alice reaches the hub by the relay, and bob directly.
fn relayed(hub: &Hub) -> (Relay, Machine, Machine) {
    let (relay, bob) = (Relay::to(&hub.url), hub.found("bob"));
    let alice = Machine::joined(&relay.reroute(&bob.link("invite create --role admin")), "alice");
    settle(&[&alice, &bob]);
    (relay, alice, bob)
}

#[test]
fn one_hub_under_two_urls_makes_one_link() {
    let hub = Hub::start();
    let (first, alice, bob) = relayed(&hub);
    let second = Relay::to(&hub.url);
    bob.moot("mesh create other").text();
    alice.moot("join --user alice").arg(second.reroute(&bob.link("invite create --mesh other"))).text();
    settle(&[&alice, &bob]);
    wait_until("one link to be left", || first.open() + second.open() == 1);
    let accepted = first.accepted() + second.accepted();
    alice.moot("send team:bob one").text();
    alice.moot("send other:bob two").text();
    settle(&[&alice, &bob]);
    assert_eq!((bob.own_mail().as_str(), first.accepted() + second.accepted()), ("one\ntwo", accepted));
}

#[test]
fn a_reconnect_is_not_locked_out_by_its_half_open_predecessor() {
    let hub = Hub::start();
    let (relay, alice, bob) = relayed(&hub);
    for text in ["one", "two", "three"] {
        relay.half_close();
        bob.moot("send alice").arg(text).text();
        assert_eq!(column(&alice.moot("inbox --wait 15").json()["messages"], "text"), [text]);
    }
    assert_eq!(alice.link_to("team")["state"], "connected");
}

#[test]
fn a_machine_that_is_turned_away_hangs_up_and_tries_again_only_when_asked() {
    let hub = Hub::start();
    let (relay, alice, bob) = relayed(&hub);
    let accepted = relay.accepted();
    bob.moot("user remove alice").text();
    wait_until("the link to end", || relay.open() == 0);
    assert!(alice.moot("send bob hello").refusal().starts_with("forbidden"));
    assert_eq!(alice.moot("mesh list").json()["meshes"][1]["state"], "failed");
    assert_eq!(relay.accepted(), accepted);
    assert_eq!(alice.link_to("team")["state"], "failed");
    assert_eq!(relay.accepted(), accepted + 1);
}

#[test]
fn a_link_that_swallows_packets_shows_as_unhealthy_and_is_replaced() {
    let hub = Hub::start();
    let (relay, alice, bob) = relayed(&hub);
    relay.stall();
    let sending = alice.moot("send bob swallowed --json").spawn();
    let status = alice.link_to("team");
    assert_eq!([&status["state"], &status["problem"]["code"]], ["offline", "timeout"]);
    assert!(sending.finish().success().contains("queued"));
    // Nobody touches the link: it is the heartbeat that finds it dead.
    assert_eq!(column(&bob.moot("inbox --wait 50").json()["messages"], "text"), ["swallowed"]);
    relay.release();
    settle(&[&alice, &bob]);
    assert_eq!(bob.own_mail(), "");
}

#[test]
fn fifty_restarts_of_the_hub_under_traffic_leave_no_gap() {
    check_restarts(|hub, _, _| hub.restart());
}

#[test]
fn fifty_restarts_of_the_daemons_under_traffic_leave_no_gap() {
    check_restarts(|_, machines, round| machines[round % 2].crash());
}

fn check_restarts(restart: impl Fn(&mut Hub, [&Machine; 2], usize)) {
    const BURST: usize = 6;
    let mut hub = Hub::with("--guard-preset bulk");
    let (alice, bob) = pair(&hub);
    let mut web = alice.agent("home").with("--as web --wake off").start();
    let texts = Vec::from_iter((0..RESTARTS * BURST).map(|number| number.to_string()));
    for (round, burst) in texts.chunks(BURST).enumerate() {
        let calls = Vec::from_iter(burst.iter().map(|text| web.begin("send", json!({ "to": "api", "text": text }))));
        let (before, after) = calls.split_at(round % 3);
        before.iter().for_each(|call| drop(web.result(*call).unwrap()));
        restart(&mut hub, [&alice, &bob], round);
        [&alice, &bob].iter().for_each(|machine| machine.catch_up());
        after.iter().for_each(|call| drop(web.result(*call).unwrap()));
    }
    settle(&[&alice, &bob]);
    assert_eq!(bob.await_mail("api", texts.len()), texts);
    [&alice, &bob].iter().for_each(|machine| drop(machine.moot("doctor").text()));
}

#[test]
fn three_machines_join_in_every_order_and_each_listed_address_can_be_sent_to() {
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let (hub, names) = (Hub::start(), [("alice", "desk"), ("alice", "laptop"), ("bob", "desk")]);
        let machines = [(); 3].map(|()| Machine::new());
        // The same agent's name is on every machine, and on one it is there before the team is.
        machines[0].mailboxes(&["api"]);
        for (place, index) in order.into_iter().enumerate() {
            let (user, name) = names[index];
            let link = match order[..place].iter().find(|earlier| names[**earlier].0 == user) {
                Some(own) => machines[*own].link("machine invite"),
                None if place == 0 => hub.invite(),
                None => machines[order[0]].link("invite create"),
            };
            machines[index].moot(&format!("join --user {user} --machine {name} --perm converse {link}")).text();
            machines[index].mailboxes(&["api"]);
        }
        let all = machines.each_ref();
        settle(&all);
        for (index, machine) in machines.iter().enumerate() {
            let roll = machine.moot("--as api peers --all").json();
            for address in column(&roll["peers"], "address") {
                machine.moot("--as api send").arg(address).arg(index.to_string()).text();
            }
        }
        all.iter().for_each(|machine| machine.catch_up());
        assert_eq!(all.map(|machine| machine.inbox("api").concat()), ["12", "02", "01"], "{order:?}");
    }
}

#[test]
fn the_hubs_rate_slows_a_burst_and_loses_nothing() {
    let mut hub = Hub::start();
    let (alice, bob) = pair(&hub);
    let mut web = alice.agent("home").with("--as web --wake off").start();
    bob.moot("--as api channel create news").text();
    alice.catch_up();
    web.tool("join", json!({ "channel": "#news" }));
    hub.kill();
    let texts = Vec::from_iter((0..limits::HUB_BURST + 4 * limits::HUB_RATE).map(|number| number.to_string()));
    for some in texts.chunks(50) {
        let calls = Vec::from_iter(some.iter().map(|text| web.begin("send", json!({ "to": "#news", "text": text }))));
        calls.into_iter().for_each(|call| drop(web.result(call).unwrap()));
    }
    let began = Timestamp::now();
    hub.restart();
    settle(&[&alice, &bob]);
    assert_eq!(bob.await_mail("api", texts.len()), texts);
    let (_, ended, _) = Store::of(&hub).records().pop().unwrap();
    assert!(ended.0 - began.0 >= 3900, "the rate did not hold");
}

/// A certificate for the loopback address, which no authority vouches for.
fn certificate() -> CertifiedKey<KeyPair> {
    rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap()
}

/// A machine whose daemon has the certificate among its system's authorities.
fn trusting(certificate: &CertifiedKey<KeyPair>) -> (Machine, Running) {
    let machine = Machine::new();
    let file = machine.home.join("authorities.pem");
    fs::write(&file, certificate.cert.pem()).unwrap();
    let daemon = machine.moot("daemon run").env("SSL_CERT_FILE", file).spawn();
    wait_until("the daemon to listen", || machine.daemon().is_some());
    (machine, daemon)
}

/// Returns how a machine that does not trust the certificate is refused.
fn check_certificate(invite: &str, certificate: &CertifiedKey<KeyPair>) -> String {
    let ((alice, _alices), (bob, _bobs)) = (trusting(certificate), trusting(certificate));
    let refusal = Machine::new().moot("join --user eve").arg(invite).refusal();
    alice.moot("join --user alice").arg(invite).text();
    bob.moot("join --user bob").arg(alice.link("invite create")).text();
    bob.moot("send alice hello").text();
    alice.catch_up();
    assert_eq!(alice.own_mail(), "hello");
    refusal
}

#[test]
fn a_hub_with_a_given_certificate_serves_those_whose_system_trusts_it() {
    let (certificate, folder) = (certificate(), tempfile::tempdir().unwrap());
    let [chain, key] = ["chain.pem", "key.pem"].map(|name| folder.path().join(name));
    fs::write(&chain, certificate.cert.pem()).and(fs::write(&key, certificate.signing_key.serialize_pem())).unwrap();
    let hub = Hub::with(&format!("--tls-cert {} --tls-key {}", chain.display(), key.display()));
    assert_snapshot!(check_certificate(&hub.invite(), &certificate), @r"
    untrusted: the certificate of https://127.0.0.1:[port] is not trusted: UnknownIssuer
    Have it renewed, or add its authority to this system's.
    ");
}

#[test]
fn a_plain_hub_serves_from_behind_a_proxy_that_does_tls() {
    let certificate = certificate();
    #[expect(deprecated, reason = "it is the provider that moot itself uses")]
    let builder = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let key = PrivateKeyDer::Pkcs8(certificate.signing_key.serialize_der().into());
    let proxy = Relay::start(Some(
        Arc::new(builder.with_single_cert(vec![certificate.cert.der().clone()], key).unwrap()).into(),
    ));
    let host = Machine::new();
    let hub = host.moot("serve --json --plain --bind 127.0.0.1:0 --public-url").arg(&proxy.url).spawn();
    let serving: Value = wait_for("the hub to serve", || serde_json::from_str(&hub.printed()).ok());
    proxy.lead_to(serving["bind"].as_str().unwrap());
    assert!(check_certificate(serving["invite"].as_str().unwrap(), &certificate).starts_with("untrusted"));
}
