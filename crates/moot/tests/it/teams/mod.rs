//! Machines of several people, through a real hub.

mod approvals;
mod dishonest;
mod far;
mod levels;
mod links;
mod meshes;
mod modes;
mod names;
mod network;
mod offline;
mod races;
mod rights;
mod secrecy;
pub mod stage;
mod truth;

use agentmoot_team::Invitation;

use crate::harness::Hub;

#[test]
fn mail_goes_out_after_the_clock_was_set_back() {
    let hub = Hub::start();
    let (alice, bob) = stage::pair(&hub);
    alice.moot("daemon stop").text();
    let clock = crate::harness::Clock::start(&alice);
    alice.catch_up();
    clock.jump(-3600);
    alice.moot("send api 'Which port?'").text();
    assert_eq!(bob.await_mail("api", 1), ["Which port?"]);
}

#[test]
fn a_teammate_joins_by_a_link_and_mail_outlasts_the_hub() {
    let mut hub = Hub::start();
    let alice = hub.found("alice");
    let bob = alice.invite("bob", "");
    bob.mailboxes(&["api"]);
    bob.catch_up();
    alice.catch_up();
    hub.kill();
    let sent = alice.moot("send api 'Which port?'").json();
    assert_eq!(sent["recipients"][0]["state"], "queued");
    hub.restart();
    alice.await_state(sent["id"].as_str().unwrap(), "arrived");
    assert_eq!(bob.inbox("api"), ["Which port?"]);
}

#[test]
fn queued_mail_goes_even_if_its_sender_was_removed_before_the_team_heard_of_it() {
    let mut hub = Hub::start();
    let alice = hub.found("alice");
    let bob = alice.invite("bob", "");
    bob.mailboxes(&["api"]);
    bob.catch_up();
    alice.moot("perm set converse").text();
    alice.catch_up();
    hub.kill();
    crate::harness::wait_until("the link to be down", || {
        alice.moot("mesh list").json()["meshes"][1]["state"] == "offline"
    });
    let sent = alice.moot("send --as nightly api Done.").json();
    alice.moot("agent remove nightly").text();
    hub.restart();
    alice.await_state(sent["id"].as_str().unwrap(), "arrived");
    assert_eq!(bob.inbox("api"), ["Done."]);
}

#[test]
fn a_machine_becomes_only_what_its_link_says() {
    let hub = Hub::start();
    let (alice, desk) = (hub.found("alice"), crate::harness::Machine::new());
    alice.moot("perm set act").text();
    let link: Invitation = alice.link("machine invite --levels").parse().unwrap();
    let naming = |user: Option<&str>, link: &Invitation| {
        Invitation { machine_of: user.map(|user| user.parse().unwrap()), ..link.clone() }.to_string()
    };
    let join = |user| desk.moot("join --machine desk").arg(naming(user, &link));
    assert!(join(Some("alice")).arg("--user=sam").refusal().contains("a machine of alice, not of sam"));
    assert!(join(None).refusal().contains("a machine of alice, which is not what its link said"));
    assert!(!desk.moot("perm show").text().contains("act"));
    assert!(join(Some("sam")).refusal().contains("a machine of alice, which is not what its link said"));
    assert_eq!(join(Some("alice")).json()["level"], "act");

    // An ordinary invite brings no levels, whatever is written into its link.
    let invite = Invitation { levels: link.levels.clone(), ..alice.link("invite create").parse().unwrap() };
    let sam = crate::harness::Machine::new();
    let join = |user| sam.moot("join --user sam").arg(naming(user, &invite));
    assert!(join(Some("sam")).refusal().contains("not what its link said"));
    for user in [None, Some("sam")] {
        assert_eq!(join(user).json()["level"], "notify");
    }

    // What the link said then does not hold for whoever signs the key in later.
    let (eve, key) = (alice.invite("eve", ""), desk.moot("key").json());
    alice.moot("machine remove desk").text();
    eve.catch_up();
    eve.moot("machine add desk").arg(key["key"].as_str().unwrap()).text();
    desk.moot("daemon stop").text();
    crate::harness::wait_until("the log to be read", || {
        desk.moot("status").json()["meshes"][1]["entry"] == eve.moot("status").json()["meshes"][1]["entry"]
    });
    assert!(desk.moot("send alice hello").refusal().contains("this machine was removed"));
}

#[test]
fn a_queued_post_to_a_private_channel_never_goes_in_the_open() {
    let mut hub = Hub::start();
    let alice = hub.found("alice");
    let bob = alice.invite("bob", "");
    bob.moot("channel create plans --visibility private").text();
    hub.kill();
    let sent = bob.moot("send '#plans' Secret.").json();
    bob.moot("daemon stop").text();
    hub.restart();
    alice.catch_up();
    alice.moot("channel visibility plans public").text();
    bob.await_state(sent["id"].as_str().unwrap(), "refused");
}

#[test]
fn a_refusal_that_only_the_hub_can_vouch_for_is_given_as_its_words() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let bob = alice.invite("bob", "");
    alice.moot("channel create plans --visibility private").text();
    alice.moot("channel create build").text();
    let refusal = |name| bob.moot("--as api channel create").arg(name).refusal();
    assert_eq!(refusal("build"), "name_taken: #build exists already\nJoin it, or choose another name.");
    assert!(refusal("plans").starts_with(r##"name_taken: the hub says "#plans exists already""##));
}

#[test]
fn a_members_mail_draws_only_so_much_news_from_another_machine() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let bob = alice.invite("bob", "");
    alice.lift_guards();
    bob.mailboxes(&["api"]);
    crate::harness::catch_up_all(&[&bob, &alice]);
    bob.moot("daemon stop").text();
    // Each waits for an answer, and so is told that a person must give it.
    let sent = 2 * agentmoot_protocol::limits::NEWS as u64;
    alice.script("", &format!(r#"for n in $(seq {sent}); do "$0" send api $n --wait 1ms; done; true"#)).text();
    let entry = || bob.moot("status").json()["meshes"][1]["entry"].as_u64().unwrap();
    let before = alice.moot("status").json()["meshes"][1]["entry"].as_u64().unwrap();
    bob.catch_up();
    bob.moot("send alice Enough.").text();
    assert!((sent / 2..sent).contains(&(entry() - before)), "{before} to {}", entry());
}

#[test]
fn a_newcomer_reads_a_log_in_which_deeds_and_letters_alternate() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    for round in 0..8 {
        alice.moot(&format!("channel create room-{round}")).text();
        alice.moot(&format!("send '#room-{round}' post-{round}")).text();
    }
    let bob = alice.invite("bob", "");
    assert_eq!(bob.moot("history").json()["messages"].as_array().unwrap().len(), 8);
    assert_eq!(bob.moot("channel list").json(), alice.moot("channel list").json());
    assert_eq!(bob.moot("status").json()["meshes"][1]["alarms"], serde_json::json!([]));
}

#[test]
fn a_teammate_sees_an_agents_new_branch_after_its_next_call() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let bob = alice.invite("bob", "");
    for branch in ["main", "fix"] {
        std::fs::write(bob.folder("home/.git").join("HEAD"), format!("ref: refs/heads/{branch}\n")).unwrap();
        bob.mailboxes(&["api"]);
        crate::harness::wait_until("the branch", || alice.moot("peers").json()["peers"][0]["branch"] == branch);
    }
}
