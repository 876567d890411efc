use std::io::Read;
use std::thread;

use agentmoot_crypto::{Fingerprint, SecretKey, Signed};
use agentmoot_protocol::{Code, limits, wire};
use agentmoot_team::HubAddress;
use agentmoot_team::link::{Answer, Challenge, Down, Up, Versions};
use serde_json::json;
use tungstenite::Message;
use tungstenite::protocol::frame::Frame;
use tungstenite::protocol::frame::coding::{Data, OpCode};

use crate::hub::{Hub, TEAM, on_both};
use crate::machine::{Machine, team};
use crate::wire::{Wire, http, tcp};

fn hello(versions: Versions, via: String) -> Up {
    Up::Hello { versions, challenge: Challenge { nonce: [0; 32], via } }
}

fn refusal_of(mut wire: Wire, frame: &Up) -> agentmoot_protocol::Error {
    wire.send(frame);
    wire.refusal()
}

fn stranger(hub: &Hub) -> Wire {
    Wire::logged_in(hub, &SecretKey::generate())
}

#[test]
fn a_daemon_of_another_version_works_or_is_told_who_must_upgrade() {
    on_both(|hub| {
        let speaking = |oldest, newest| hello(Versions { oldest, newest }, hub.link().hub.via());
        let errors = [speaking(0, 0), speaking(2, 3)].map(|hello| refusal_of(Wire::open(hub), &hello));
        assert!(errors.iter().all(|error| error.code == Code::Upgrade));
        assert_eq!(errors.map(|error| error.hint), ["Upgrade moot on this machine.", "Have the hub's moot upgraded."]);
        let mut wire = Wire::open(hub);
        wire.send(&speaking(1, 2));
        assert!(matches!(wire.next(), Down::Welcome { versions: Versions::OWN, .. }));
    });
}

#[test]
fn a_login_counts_only_for_its_own_challenge_hub_and_way_there() {
    on_both(|hub| {
        let (address, key) = (hub.link().hub, SecretKey::generate());
        assert_eq!(refusal_of(Wire::open(hub), &hello(Versions::OWN, address.url.clone())).code, Code::Untrusted);
        let (mut first, mut second) = (Wire::open(hub), Wire::open(hub));
        let (challenge, _) = (Answer(first.greet(&address)), second.greet(&address));
        let login = |scope| Up::Login(Signed::new(&key, scope, &challenge));
        assert_eq!(refusal_of(second, &login(address.identity)).code, Code::Untrusted);
        assert_eq!(refusal_of(first, &login(Fingerprint::default())).code, Code::Untrusted);
        assert_eq!(refusal_of(Wire::open(hub), &Up::Knock { mesh: TEAM }).code, Code::InvalidInput);
        assert_eq!(refusal_of(stranger(hub), &login(address.identity)).code, Code::InvalidInput);
    });
}

#[test]
fn unknown_fields_are_ignored_fragments_are_joined_and_pings_are_answered() {
    on_both(|hub| {
        let mut wire = stranger(hub);
        let knock = wire::encode(&json!({"knock": {"later": [1, {"a": 2}], "mesh": "team"}}));
        let fragment = |bytes: &[u8], kind, is_last| Frame::message(bytes.to_vec(), OpCode::Data(kind), is_last);
        wire.0.send(Message::Frame(fragment(&knock[..7], Data::Binary, false))).unwrap();
        wire.ping();
        assert_eq!(wire.0.read().unwrap(), Message::Pong("there?".into()));
        wire.0.send(Message::Frame(fragment(&knock[7..], Data::Continue, true))).unwrap();
        assert!(matches!(wire.next(), Down::Door { root: None, enrolled: false, .. }));
    });
}

#[test]
fn what_is_no_frame_is_refused_by_name() {
    on_both(|hub| {
        let nested = |level: &[u8]| Message::binary([b"\x81\xa5knock\x81\xa1x", &level.repeat(2000)[..]].concat());
        for message in [Message::text("hello"), Message::binary(vec![0xc1]), nested(b"\x91"), nested(b"\x81\xa0")] {
            let mut wire = Wire::open(hub);
            wire.0.send(message).unwrap();
            assert_eq!(wire.refusal().code, Code::InvalidInput);
        }
        let long = format!("GET /health HTTP/1.1\r\nX: {}", "x".repeat(limits::HTTP_HEAD));
        let requests = ["\0\r\n\r\n", "POST /health HTTP/1.1\r\n\r\n", "HEAD /health HTTP/1.1\r\n\r\n", &long];
        assert_eq!(requests.map(|request| http(hub, request)), [400, 405, 200, 431]);
    });
}

#[test]
fn a_frame_past_its_limit_is_refused_by_its_length_alone() {
    on_both(|hub| {
        let ([ann], _) = team(hub);
        let stages = [
            (Wire::open(hub), limits::HANDSHAKE_FRAME),
            (stranger(hub), limits::GUEST_FRAME),
            (ann.wire, limits::LINK_FRAME),
        ];
        for (mut wire, limit) in stages {
            wire.announce_length(limit + 1);
            let error = wire.refusal();
            assert!(error.code == Code::TooLarge && error.message.ends_with(&format!(" {limit}")), "{error}");
        }
        let mut wire = Wire::open(hub);
        wire.send_bytes(vec![0; limits::LINK_FRAME]);
        assert_eq!(wire.refusal().code, Code::TooLarge, "the refusal must survive the rest of the frame");
    });
}

#[test]
fn connections_that_do_nothing_are_dropped_and_one_that_pings_is_kept() {
    on_both(|hub| {
        let ([mut ann, bob], channel) = team(hub);
        let (mut mute, greeter, mut guest) = (tcp(hub), Wire::open(hub), stranger(hub));
        let error = loop {
            ann.wire.ping();
            guest.ping();
            match guest.0.read().unwrap() {
                Message::Binary(frame) => break wire::decode::<Down>(&frame).unwrap(),
                _ => thread::sleep(std::time::Duration::from_millis(250)),
            }
        };
        assert!(matches!(error, Down::Refused(error) if error.message.contains("follow a mesh")));
        assert_eq!(mute.read(&mut [0]).unwrap(), 0);
        assert_eq!(greeter.refusal().message, "the connection did not log in within 10s");
        assert_eq!(bob.wire.refusal().message, "the connection was silent for 20s");
        ann.say(channel, "still here");
    });
}

#[test]
fn a_crowd_of_idle_connections_is_bounded_and_locks_nobody_out() {
    on_both(|hub| {
        let ([mut ann], channel) = team(hub);
        let guest = stranger(hub);
        let _crowd: Vec<_> = (0..limits::GUESTS).map(|_| tcp(hub)).collect();
        assert_eq!(guest.refusal().code, Code::Unavailable);
        ann.say(channel, "before");
        ann.reconnect(hub);
        ann.say(channel, "after");
    });
}

#[test]
fn with_a_given_certificate_or_a_proxy_the_public_urls_stand_in_for_the_pin() {
    on_both(|hub| {
        let identity = hub.link().hub.identity;
        let made = rcgen::generate_simple_self_signed(["hub.example".into()]).unwrap();
        let [chain, key, other] = ["chain", "key", "other"].map(|name| hub.folder.path().join(name));
        std::fs::write(&chain, made.cert.pem()).unwrap();
        std::fs::write(&key, made.signing_key.serialize_pem()).unwrap();
        std::fs::write(&other, rcgen::KeyPair::generate().unwrap().serialize_pem()).unwrap();
        let error = hub.try_restart(|op| (op.tls_cert, op.tls_key) = (Some(chain), Some(other))).unwrap_err();
        assert_eq!(error.message, "the certificate is not for 127.0.0.1");
        let urls = ["https://hub.example", "https://hub.example:8443/moot"].map(String::from);
        let error = hub.try_restart(|op| op.public_url = urls.to_vec()).unwrap_err();
        assert_eq!(error.hint, "Check that --tls-key is its key.");

        hub.restart(|op| op.tls_key = Some(key));
        let mut ann = Machine::owner(hub, Default::default());
        for is_plain in [false, true] {
            if is_plain {
                hub.restart(|op| (op.tls_cert, op.tls_key, op.plain) = (None, None, true));
            }
            assert_eq!(hub.link().hub, HubAddress { url: urls[0].clone(), identity, certificate: None });
            ann.reconnect(hub);
            Wire::open(hub).greet(&HubAddress { url: urls[1].clone(), identity, certificate: None });
            let elsewhere = hello(Versions::OWN, "https://other.example".into());
            assert_eq!(refusal_of(Wire::open(hub), &elsewhere).code, Code::Untrusted);
            ann.wire = Wire::open(hub);
        }
    });
}
