//! Changes that meet, and changes that are made twice.

use crate::harness::{Hub, Machine, catch_up_all, column};

#[test]
fn of_sixteen_who_redeem_a_one_use_invite_at_once_one_gets_in() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let (link, machines) = (alice.link("invite create"), [(); 16].map(|()| Machine::new()));
    machines.iter().for_each(|machine| drop(machine.moot("whoami").text()));
    let joins =
        machines.iter().enumerate().map(|(n, machine)| machine.moot(&format!("join --user u{n}")).arg(&link).spawn());
    let outcomes: Vec<_> = joins.collect::<Vec<_>>().into_iter().map(|join| join.finish()).collect();
    let (winners, losers): (Vec<_>, Vec<_>) = outcomes.iter().partition(|outcome| outcome.code == Some(0));
    assert_eq!(winners.len(), 1, "{outcomes:#?}");
    assert!(losers.iter().all(|outcome| outcome.stderr.contains("the invite is used up")), "{losers:#?}");
    alice.catch_up();
    assert_eq!(column(&alice.moot("user list").json()["users"], "name").len(), 2);
}

#[test]
fn a_ban_holds_against_joins_that_race_it() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let bob = alice.invite("bob", "");
    for round in 0..6 {
        let channel = format!("c{round}");
        alice.moot("channel create").arg(&channel).text();
        bob.catch_up();
        let mut racers: Vec<_> = (0..5).map(|n| bob.moot(&format!("--as a{n} channel join {channel}"))).collect();
        racers.insert(round, alice.moot("ban bob --channel").arg(&channel));
        let running: Vec<_> = racers.into_iter().map(|racer| racer.spawn()).collect();
        for (index, outcome) in running.into_iter().map(|racer| racer.finish()).enumerate() {
            assert!(outcome.code == Some(0) || (index != round && outcome.stderr.contains("banned")), "{outcome:?}");
        }
        alice.moot(&format!("send '#{channel}' after")).text();
        catch_up_all(&[&alice, &bob]);
        for who in [&alice, &bob].map(|machine| machine.moot("who").arg(&channel).json()) {
            assert_eq!((column(&who["members"], "address"), &who["banned"][0]), (vec![], &"bob".into()));
        }
    }
    assert!(!bob.moot("history").text().contains("after"));
}

#[test]
fn a_change_that_is_retried_with_its_key_gets_its_first_answer_and_changes_nothing() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let bob = alice.invite("bob", "");
    alice.moot("channel create build").text();
    bob.catch_up();
    bob.moot("--as api channel join build").text();
    alice.catch_up();
    let add = format!("machine add desk {}", Machine::new().key());
    let lines = [
        "invite create",
        "machine invite",
        &add,
        "machine remove desk",
        "channel create plans",
        "channel join plans",
        "channel leave plans",
        "kick --channel build api",
        "ban --channel build bob",
        "unban --channel build bob",
        "channel visibility build private",
        "acl add --channel build bob",
        "acl remove --channel build bob",
        "channel rename build ci",
        "channel delete ci",
        "perm set act --user bob",
        "user remove bob",
        "mesh agree",
    ];
    let run = |line: &str| alice.moot(line).arg("--id").arg(line).json();
    let answers = lines.map(|line| {
        let first = run(line);
        assert_eq!(run(line), first, "{line}");
        first
    });
    // Others have the names by now, and the daemon is another.
    alice.moot("channel create ci").text();
    let _bob = alice.invite("bob", "");
    alice.moot("daemon stop").text();
    let entry = || alice.moot("status").json()["meshes"][1]["entry"].take();
    let before = entry();
    assert_eq!(lines.map(run), answers);
    assert!(alice.moot("channel create other --id 'mesh agree'").refusal().starts_with("conflict"));
    assert_eq!(entry(), before);
}
