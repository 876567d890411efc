//! What each fuzz target does with its bytes. The workspace's tests compile and run this file too.

use std::fmt::Display;
use std::str::FromStr;
use std::sync::LazyLock;

use agentmoot_crypto::{PublicKey, SecretKey, Signed};
use agentmoot_protocol::hook::Reply;
use agentmoot_protocol::wire::{self, Call, Frames, Request, Response, Ticket};
use agentmoot_protocol::{Address, Id, Name, Seq, Span, Target as Destination, Targets, Timestamp, catalogue, limits};
use agentmoot_team::link::{Down, Note, Up};
use agentmoot_team::{Act, Body, Content, Deed, Enrolment, HubAddress, Invitation, News, Record, Roster, Terms};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

pub struct Target {
    /// Returns whether the bytes meant anything, and panics at a fault.
    pub run: fn(&[u8]) -> bool,
    /// Inputs that do.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub const FRONT_FRAMES: Target = Target { run: front_frames, seeds: front_seeds };
pub const LINK_FRAMES: Target = Target {
    run: |bytes| decode::<Up>(bytes).is_some() | decode::<Down>(bytes).is_some() | decode::<Note>(bytes).is_some(),
    seeds: || fixtures(&["up.", "down.", "note."]),
};
pub const RECORDS: Target =
    Target { run: records, seeds: || fixtures(&["record.", "act.", "body.", "content.", "news."]) };
pub const ADDRESSES: Target = Target { run: addresses, seeds: address_seeds };
pub const INVITES: Target = Target { run: parses::<Invitation>, seeds: invite_seeds };
pub const HOOK_INPUT: Target = Target { run: hook_input, seeds: hook_seeds };

/// Whatever is read can be written, and then reads back the same.
fn decode<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let value: T = wire::decode(bytes).ok()?;
    let written = wire::encode(&value);
    assert_eq!(wire::encode(&wire::decode::<T>(&written).unwrap()), written);
    Some(value)
}

/// The same for a text.
fn parses<T: FromStr + Display + PartialEq>(bytes: &[u8]) -> bool {
    let value = String::from_utf8_lossy(bytes).parse::<T>().ok();
    value.inspect(|value| assert!(value.to_string().parse().ok().as_ref() == Some(value), "{value}")).is_some()
}

fn front_frames(bytes: &[u8]) -> bool {
    let (mut frames, mut is_meant) = (Frames::new(limits::REQUEST), false);
    for chunk in bytes.chunks(61) {
        frames.room()[..chunk.len()].copy_from_slice(chunk);
        frames.filled(chunk.len());
        while let Ok(Some(frame)) = frames.take() {
            is_meant |= match decode(frame) {
                Some(Request::Call(call)) => {
                    catalogue::entry(&call.op).and_then(|entry| (entry.arguments_to_json)(&call.input)).is_ok()
                }
                request => request.is_some() | decode::<Response>(frame).is_some(),
            };
        }
    }
    is_meant
}

fn front_seeds() -> Vec<Vec<u8>> {
    fn framed(value: &impl Serialize) -> Vec<u8> {
        let mut bytes = Vec::new();
        wire::write_frame(&mut bytes, value);
        bytes
    }
    let arguments = ["{}", r##"{"to":"api,#build","text":"hi","wait":5}"##, r#"{"channel":"build"}"#];
    let inputs = catalogue::entries().iter().flat_map(|entry| arguments.map(entry.from_json)).flatten();
    let calls = inputs.map(|catalogue::Input { spec, bytes: input, wait, mesh }| {
        framed(&Request::Call(Call { ticket: Ticket(1), op: spec.name.into(), key: Id::LEAST, input, wait, mesh }))
    });
    let role = json!({ "server": { "name": "api", "project": "/src/api", "client": "c", "origin": { "process": 7 } } });
    let message = json!({
        "id": Id::LEAST, "from": "sam/box/api", "from_kind": "agent", "to": "#c", "text": "hi", "priority": "now", "at": 1,
    });
    let others = [
        json!({ "hello": { "build": { "version": "1.2.3-rc.1", "made": 1 }, "role": role } }),
        json!({ "read": { "ticket": 2, "mail": [3, 4] } }),
        json!({ "listen": { "wake": "channel", "pushed": 9 } }),
        json!({ "rang": { "bell": 1, "outcome": { "failed": "no" } } }),
        json!({ "failed": { "ticket": 1, "error": { "code": "usage", "message": "what", "hint": "how" } } }),
        json!({ "push": { "seq": 1, "message": message } }),
    ];
    calls.chain(others.iter().map(framed)).collect()
}

/// The exact bytes of these kinds of value, as the tests of the `team` crate hold them.
fn fixtures(kinds: &[&str]) -> Vec<Vec<u8>> {
    let lines = include_str!("../../crates/team/tests/fixtures.txt").lines().filter_map(|line| line.split_once(' '));
    let bytes = |hex: &str| (0..hex.len() / 2).map(|at| u8::from_str_radix(&hex[2 * at..][..2], 16).unwrap()).collect();
    lines.filter(|(name, _)| kinds.iter().any(|kind| name.starts_with(kind))).map(|(_, hex)| bytes(hex)).collect()
}

/// A fuzzer cannot sign, so what it makes is also put to the rules as a member's own.
fn records(bytes: &[u8]) -> bool {
    static FOUNDED: LazyLock<(SecretKey, Signed<Deed>, Roster)> = LazyLock::new(|| {
        let owner = Enrolment { user: Name::known("ann"), machine: Name::known("box") };
        let act = Act::Found { mesh: Name::known("team"), owner, terms: Terms::default() };
        let key = SecretKey::from_secret(&[1; 16]);
        let (root, founding) = Deed { id: Id::derived("first"), act }.found(&key);
        let mut roster = Roster::new(root);
        roster.admit(Seq(7), Timestamp(0), &founding).unwrap();
        (key, founding, roster)
    });
    let (key, founding, roster) = &*FOUNDED;
    let act = decode::<Act>(bytes)
        .map(|act| roster.clone().apply(Seq(9), Timestamp(0), founding, Deed { id: Id::LEAST, act }));
    let record = decode::<Record>(bytes).map(|record| match record {
        Record::Deed(signed) => drop(roster.clone().admit(Seq(9), Timestamp(0), &signed)),
        Record::Letter(signed) => drop(signed.unverified().and_then(|letter| {
            let sender = roster.sender(key.public(), &letter)?;
            let _ = roster.check(sender, &letter);
            roster.read(Some(sender.machine.id), key, sender, letter)
        })),
    });
    let news = decode::<News>(bytes).map(|news| news.vetted(&Name::known("ann"), &[]).to_string());
    act.is_some()
        | record.is_some()
        | news.is_some()
        | decode::<Body>(bytes).is_some()
        | decode::<Content>(bytes).is_some()
}

fn addresses(bytes: &[u8]) -> bool {
    let kinds = [parses::<Name>, parses::<Address>, parses::<Destination>, parses::<Targets>];
    let others = [parses::<Span>, parses::<Id>, parses::<PublicKey>];
    kinds.into_iter().chain(others).filter(|parses| parses(bytes)).count() > 0
}

fn address_seeds() -> Vec<Vec<u8>> {
    let key = SecretKey::from_secret(&[1; 16]).public().to_string();
    ["API", "sam/box/api", "team:#build, @crew,local:*", "90", "1.5h", "250ms", Id::LEAST.as_str(), &key]
        .map(Vec::from)
        .into()
}

fn invite_seeds() -> Vec<Vec<u8>> {
    let pin = HubAddress::fingerprint_of(b"");
    let hub = HubAddress { url: "https://[::1]:7411/moot".into(), identity: pin, certificate: Some(pin) };
    let levels = vec![(agentmoot_team::Scope::Direct, Default::default())];
    let full = Invitation {
        hub,
        mesh: Name::known("team"),
        root: Some(pin),
        secret: Some([4; 16]),
        levels,
        machine_of: Default::default(),
        terms: Default::default(),
    };
    let bare = Invitation { root: None, secret: None, levels: Vec::new(), ..full.clone() };
    vec![full.to_string().into(), format!("<{bare}>\n").into()]
}

/// Every client's adapter reads it, and what a hook would print is JSON.
fn hook_input(bytes: &[u8]) -> bool {
    let answers = |adapter: &&dyn agentmoot_adapters::Adapter| {
        let Some(event) = adapter.event(bytes) else { return false };
        let reply = if bytes.len().is_multiple_of(2) { Reply::Context("\"mail\"".into()) } else { Reply::StaleBell };
        (event.answer)(reply).inspect(|text| assert!(serde_json::from_str::<serde_json::Value>(text).is_ok()));
        true
    };
    agentmoot_adapters::ALL.into_iter().filter(answers).count() > 0
}

fn hook_seeds() -> Vec<Vec<u8>> {
    let events = "SessionStart UserPromptSubmit PreToolUse PermissionRequest PostToolUse Notification Stop StopFailure \
                  Interrupt BeforeAgent AfterTool AfterAgent";
    let prompts = [agentmoot_protocol::hook::doorbell(7), format!("<channel <moot-mail id=\"{}\">", Id::LEAST)];
    let input = |(event, prompt)| {
        let input = json!({
            "hook_event_name": event, "session_id": "one", "source": "resume", "prompt": prompt, "model": "m",
            "notification_type": "permission_prompt", "error": "rate_limit", "cwd": "/src/api",
            "tool_name": "Bash", "tool_input": { "command": "ls" },
        });
        input.to_string().into()
    };
    events.split_whitespace().zip(prompts.iter().cycle()).map(input).collect()
}
