//! Who can open what, with the hub's whole store at hand.

use insta::assert_snapshot;

use super::stage::{Store, holds, pair, settle};
use crate::harness::{Hub, Machine, wait_until};

/// alice, bob and carol, whose agents `web`, `api` and `docs` are all in `#plans` and `@crew`.
fn crew(hub: &Hub) -> [Machine; 3] {
    let (alice, bob) = pair(hub);
    let carol = alice.invite("carol", "");
    carol.staff(&["docs"]);
    alice.moot("channel create plans --visibility private").text();
    ["bob", "carol"].iter().for_each(|user| drop(alice.moot("acl add --channel plans").arg(user).text()));
    for (machine, name) in [(&alice, "web"), (&bob, "api"), (&carol, "docs")] {
        machine.catch_up();
        ["#plans", "@crew"].iter().for_each(|room| drop(machine.moot("channel join --as").arg(name).arg(room).text()));
    }
    settle(&[&alice, &bob, &carol]);
    [alice, bob, carol]
}

fn send_each(machine: &Machine, addresses: &[&str], word: &str) {
    addresses.iter().for_each(|to| drop(machine.moot("--as web send").arg(to).arg(format!("{word} {to}")).text()));
}

#[test]
fn a_sealed_letter_opens_for_its_readers_and_for_neither_the_hub_nor_a_bystander() {
    let hub = Hub::start();
    let [alice, bob, carol] = crew(&hub);
    alice.moot("--as web channel create news").text();
    send_each(&alice, &["api", "bob", "@crew", "#plans", "*"], "hush");
    send_each(&alice, &["#news"], "common");

    let store = Store::of(&hub);
    assert!(holds(&hub.machine.folder(""), "common #news") && !holds(&hub.machine.folder(""), "hush "));
    assert!(store.opened_by(&store.hub_key()).is_empty());
    assert_eq!(store.opened_by(&bob.secret_key()), ["hush api", "hush bob", "hush @crew", "hush #plans", "hush *"]);
    assert_eq!(store.opened_by(&carol.secret_key()), ["hush @crew", "hush #plans", "hush *"]);
}

#[test]
fn a_removed_user_is_cut_off_at_once_and_opens_nothing_that_follows() {
    let hub = Hub::start();
    let [alice, bob, carol] = crew(&hub);
    send_each(&alice, &["#plans"], "before");
    alice.moot("user remove bob").text();
    send_each(&alice, &["@crew", "#plans", "*"], "after");

    // No command of bob's has touched the link, so it is the hub that has ended it.
    let mut told = String::new();
    wait_until("bob to be told", || {
        told = bob.own_mail();
        !told.is_empty()
    });
    assert_snapshot!(told, @"team: this machine was removed from team. `moot mesh leave team` forgets the team, and a new invite joins it again.");
    assert_snapshot!(bob.moot("--as api send web hello").refusal(), @r"
    forbidden: this machine was removed from team
    `moot mesh leave team` forgets the team, and a new invite joins it again.
    ");
    assert_snapshot!(alice.moot("send api hello").refusal(), @r#"
    not_found: no agent named "api"
    `peers` lists who is here.
    "#);
    bob.crash();
    assert_eq!((&bob.link_to("team")["state"], bob.inbox("api")), (&"failed".into(), vec!["before #plans".into()]));
    assert_eq!(Store::of(&hub).opened_by(&bob.secret_key()), ["before #plans"]);
    assert_eq!(carol.await_mail("docs", 4), ["before #plans", "after @crew", "after #plans", "after *"]);
}

#[test]
fn mail_that_was_queued_before_a_removal_is_sealed_for_those_who_are_left() {
    let mut hub = Hub::start();
    let [alice, bob, carol] = crew(&hub);
    hub.kill();
    ["@crew", "#plans", "*"].iter().for_each(|to| drop(carol.moot("--as docs send").arg(to).arg("late").text()));
    carol.crash();
    hub.restart();
    alice.catch_up();
    alice.moot("user remove bob").text();
    settle(&[&carol, &alice]);
    assert_eq!(alice.inbox("web"), ["late"; 3]);
    assert!(Store::of(&hub).opened_by(&bob.secret_key()).is_empty());
}

#[test]
fn a_user_taken_off_a_private_channel_opens_none_of_its_later_posts() {
    let hub = Hub::start();
    let [alice, bob, carol] = crew(&hub);
    send_each(&alice, &["#plans"], "before");
    // carol's daemon is away, and learns of the change only as it sends.
    carol.moot("daemon stop").text();
    alice.moot("acl remove --channel plans bob").text();
    send_each(&alice, &["#plans", "@crew"], "after");
    carol.moot("--as docs send '#plans' 'from carol'").text();
    settle(&[&alice, &bob, &carol]);

    assert_eq!(bob.inbox("api"), ["before #plans", "after @crew"]);
    assert_eq!(Store::of(&hub).opened_by(&bob.secret_key()), ["before #plans", "after @crew"]);
    assert_snapshot!(bob.moot("--as api send '#plans' hello").refusal(), @r"
    not_found: no channel named #plans
    `moot channel create plans` makes it.
    ");
    assert_eq!(alice.inbox("web"), ["from carol"]);
    [alice, bob, carol].iter().for_each(|machine| drop(machine.moot("doctor").text()));
}

#[test]
fn a_credential_in_a_topic_a_role_or_a_profile_is_refused() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    alice.moot("channel create build").text();
    let secret = ["ghp_", "q7Zx2Lm9Kd4Rt8Vb1Nc6Hs3Wy5Pf0Gj7Ue2A"].concat();
    for (line, what) in [
        ("channel create keys --topic", "topic"),
        ("channel join build --role", "role"),
        ("profile set --summary", "profile"),
        ("profile set --capabilities", "profile"),
    ] {
        let refusal = alice.moot(&format!("--as api {line} {secret}")).refusal();
        assert!(refusal.contains(&format!("the {what} holds what looks like a GitHub token")), "{refusal}");
    }
}
