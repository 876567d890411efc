//! Who may do what with another machine's sessions.

use insta::assert_snapshot;
use serde_json::json;

use super::{ECHO, code_of, machines};
use crate::harness::{Hub, Machine, catch_up_all, wait_until};

/// The verbs that get past the grants of alice's desk.
fn allowed(from: &Machine) -> Vec<&'static str> {
    let mut allowed = Vec::from_iter(from.fleet().contains(&"alice/desk/api".into()).then_some("sessions"));
    for (verb, rest) in [
        ("capture", "alice/desk/nosuch"),
        ("session view", "alice/desk/nosuch"),
        ("type", "alice/desk/nosuch x"),
        ("spawn", "--machine alice/desk -- nosuch"),
        ("kill", "alice/desk/nosuch"),
        ("resume", "alice/desk/nosuch"),
    ] {
        match &*code_of(from.moot(&format!("{verb} --json {rest}"))) {
            "not_found" => allowed.push(verb),
            code => assert_eq!(code, "forbidden"),
        }
    }
    allowed
}

#[test]
fn each_grant_allows_its_own_verbs_and_nobody_has_one_by_default() {
    let hub = Hub::start();
    let (laptop, desk) = machines(&hub);
    let admin = laptop.invite("bob", "--role admin");
    desk.grant("spawn");
    assert_snapshot!(laptop.moot("type desk/api x").refusal(), @r"
    forbidden: alice/desk: its person has not granted type to alice/box
    On that machine: `moot grant add type --machine alice/box` does.
    ");
    assert!(desk.trail().contains("refused: alice/box → type: it has no grant to type"));
    for (asker, other, whom) in [(&laptop, &admin, "--user alice"), (&admin, &laptop, "--user bob")] {
        for (power, verbs) in [
            ("watch", &["sessions", "capture", "session view"][..]),
            ("type", &["type"]),
            ("spawn", &["spawn", "kill", "resume"]),
        ] {
            desk.grant(&format!("{power} {whom}"));
            asker.catch_up();
            assert_eq!((allowed(asker), allowed(other)), (verbs.into(), Vec::new()), "{power} {whom}");
            desk.moot(&format!("grant remove {power} {whom}")).text();
        }
    }
    assert_eq!(allowed(&admin), [""; 0]);
}

#[test]
fn grants_to_machines_are_listed_and_bad_ones_are_refused() {
    let hub = Hub::start();
    let (laptop, desk) = machines(&hub);
    let _bob = laptop.invite("bob", "");
    desk.catch_up();
    assert_snapshot!(desk.moot("grant add watch --machine bob/box").json(), @r#"{"schema_version":1,"grants":[],"machines":[{"family":"watch","machine":"bob/box","mesh":"team"}]}"#);
    desk.grant("spawn --count 2");
    assert_snapshot!(desk.moot("grant add type,watch --machine box").text(), @r"
    spawn  every agent  up to 2 helpers at once
    type  alice/box  a machine in team
    watch  alice/box  a machine in team
    watch  bob/box  a machine in team
    A machine that may type or spawn can run any command as you.
    ");
    let refusals = [
        "add watch",
        "add skill --machine box",
        "add watch --machine desk",
        "add watch --machine bob",
        "add spawn --machine box --count 2",
        "add watch --machine box --user bob",
        "remove spawn --machine box",
    ];
    assert_snapshot!(refusals.map(|line| desk.moot(&format!("grant {line}")).refusal()).join("\n"), @r#"
    usage: watch and type are for other machines
    Add --machine M, or --user U.
    invalid_input: a machine cannot be granted "skill"
    Choose from watch, type and spawn, with commas.
    invalid_input: that is only this machine, which needs no grant
    Name another. `moot machine invite` adds one of your own.
    not_found: no machine named "bob"
    `moot machine list` shows yours. Write a teammate's as USER/MACHINE.
    usage: only a grant of spawn to agents has a count
    Leave --count out.
    usage: a grant is to an agent, a machine or a user
    Give only one of them.
    not_found: there is no such grant
    `moot grant list` shows them.
    "#);
}

#[test]
fn a_revocation_or_a_removal_ends_a_live_view() {
    let hub = Hub::start();
    let (laptop, desk) = machines(&hub);
    let bob = laptop.invite("bob", "");
    desk.catch_up();
    let size = || desk.own_tmux("list-panes -a -F '#{pane_width}x#{pane_height}'").text();
    let view = || {
        let view = bob.moot("session view alice/desk/api --viewport 50x10").spawn();
        wait_until("a screen", || view.printed().contains("ready"));
        view
    };
    desk.grant("watch --user bob");
    let looking = view();
    assert_eq!(size(), "120x40\n", "one who may only watch has resized it");
    desk.moot("grant remove watch --user bob").text();
    desk.moot("type api").arg("later\n").text();
    let ended = looking.finish();
    assert!(ended.stderr.contains("has not granted watch to bob/box") && !ended.stdout.contains("later"), "{ended:?}");

    desk.grant("watch,type --user bob");
    let looking = view();
    wait_until("the viewport", || size() == "50x10\n");
    laptop.moot("user remove bob").text();
    assert!(looking.finish().stderr.contains("removed"));
    wait_until("the room to be given back", || size() == "120x40\n");
}

#[test]
fn a_grant_passes_neither_to_the_next_owner_of_a_name_nor_to_a_further_key() {
    let hub = Hub::start();
    let (laptop, desk) = machines(&hub);
    let (bob, phone) = (laptop.invite("bob", ""), Machine::new());
    desk.catch_up();
    desk.grant("watch,type,spawn --user bob");
    phone.moot("join --machine phone").arg(bob.link("machine invite")).text();
    assert_eq!(allowed(&phone), [""; 0]);

    laptop.moot("user remove bob").text();
    let other = laptop.invite("bob", "");
    assert_eq!(allowed(&other), [""; 0]);
    assert_eq!(desk.moot("grant list").json()["machines"], json!([]));
    assert_snapshot!(desk.moot("grant add watch --user bob").refusal(), @r"
    untrusted: bob has the name of an earlier user, with another key
    Compare numbers with `moot verify bob`, and accept the key there.
    ");
    assert!(desk.moot("type bob/box/api secret").refusal().starts_with("untrusted"));
    desk.moot("verify bob --accept").text();
    desk.grant("watch --user bob");
    other.catch_up();
    assert_eq!(other.fleet(), ["alice/desk/api"]);
}

#[test]
fn a_teammate_learns_of_a_grant_that_it_missed_and_keeps_that_in_mind() {
    let hub = Hub::start();
    let (laptop, desk) = machines(&hub);
    let bob = laptop.invite("bob", "");
    bob.moot("daemon stop").text();
    desk.catch_up();
    desk.grant("watch --user bob");
    wait_until("the offer", || bob.fleet() == ["alice/desk/api"]);
    assert!(bob.moot("capture desk/api").refusal().starts_with("not_found: no machine named"));
    [&desk, &bob].iter().for_each(|machine| drop(machine.moot("daemon stop").text()));
    assert_eq!(bob.moot("sessions").json()["unreached"], json!(["alice/desk"]));
    bob.moot("perm set mute --user alice").text();
    assert_eq!(bob.moot("sessions").json()["unreached"], json!([]));
}

#[test]
fn no_agent_reaches_another_machine_and_a_teammates_session_is_an_agents() {
    let hub = Hub::start();
    let (laptop, desk) = machines(&hub);
    let bob = laptop.invite("bob", "");
    catch_up_all(&[&bob, &desk]);
    desk.grant("watch,type,spawn --machine box");
    let boss = laptop.agent("home").start();
    assert_eq!(laptop.moot("sessions").inside(&boss).json()["sessions"], json!([]));
    for line in ["capture --json desk/api", "kill --json desk/api", "spawn --json --machine desk -- cat"] {
        assert_eq!(code_of(laptop.moot(line).inside(&boss)), "forbidden", "{line}");
        assert_eq!(code_of(laptop.moot(&format!("--as bot {line}"))), "forbidden", "{line}");
    }
    assert_eq!(laptop.moot("approvals").json()["pending"], json!([]));

    laptop.spawn("own", ECHO);
    laptop.grant("watch --machine desk");
    desk.grant("watch,spawn --user bob");
    let spawned = bob.spawning("--machine alice/desk --name guest", r#""$0" capture box/own --json"#).spawned();
    assert_eq!(spawned["spawned_by"], "bob");
    desk.await_output("guest", "forbidden");
    desk.mailboxes(&["reviewer"]);
    assert_eq!(code_of(bob.spawning("--machine alice/desk --name reviewer --agent", ECHO)), "name_taken");
    assert_eq!(bob.fleet(), ["alice/desk/api", "alice/desk/guest"]);
}
