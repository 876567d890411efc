//! Machines of several people, through a real hub.

use crate::harness::Hub;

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
