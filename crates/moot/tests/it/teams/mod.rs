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
