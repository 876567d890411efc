//! A name gives nothing away, and nothing comes with it.

use agentmoot_protocol::catalogue;

use crate::harness::{Hub, Machine, catch_up_all, column};

#[test]
fn a_private_channel_that_one_may_not_read_looks_like_a_missing_one() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let bob = alice.invite("bob", "");
    // He never knew the first, read the second for a while, and saw the third while it was public.
    for line in [
        "channel create never --visibility private",
        "channel create once --visibility private",
        "acl add --channel once bob",
        "acl remove --channel once bob",
        "channel create closed",
        "channel visibility closed private",
    ] {
        alice.moot(line).text();
    }
    let ids = ["#never", "#once", "#closed"].map(|channel| alice.moot("send").arg(channel).arg("Layoffs").id());
    bob.catch_up();
    let lines = [
        "send '#{}' hello",
        "send 'team:#{}' hello",
        "--as api send '#{}' hello",
        "channel join {}",
        "--as api channel join {} --level act",
        "channel leave {}",
        "channel rename {} mine",
        "channel delete {}",
        "channel visibility {} public",
        "who {}",
        "who {}x",
        "history {}",
        "search Layoffs --channel {}",
        "tail {}",
        "kick --channel {} alice",
        "ban --channel {} alice",
        "unban --channel {} bob",
        "acl add --channel {} bob",
        "acl remove --channel {} alice",
        "invite create --channel {}",
        "perm set act --channel {}",
    ];
    for line in lines {
        let refusal = |name| bob.moot(&line.replace("{}", name)).refusal().replace(name, "NAME");
        assert_eq!(["never", "once", "closed"].map(refusal), ["absent"; 3].map(refusal), "{line}");
    }
    for spec in catalogue::entries().iter().map(|entry| entry.spec).filter(|spec| spec.example.contains("--channel ")) {
        assert!(lines.iter().any(|line| line.starts_with(&spec.command())), "try {} here too", spec.name);
    }
    for line in ["channel list", "history", "search Layoffs", "peers", "whoami", "info", "perm show", "status"] {
        let said = bob.moot(line).text();
        assert!(["#never", "#once", "#closed", "Layoffs"].iter().all(|word| !said.contains(word)), "{line}: {said}");
    }
    assert!(ids.iter().all(|id| bob.moot("message get").arg(id).refusal().starts_with("not_found")));
}

#[test]
fn the_next_user_of_a_name_inherits_nothing() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let old = alice.invite("bob", "--role admin");
    old.moot("channel create his").text();
    let links = ["invite create", "machine invite"].map(|line| old.link(line));
    alice.catch_up();
    for line in [
        "channel create plans --visibility private",
        "acl add --channel plans bob",
        "channel create open",
        "ban --channel open bob",
        "perm set act --user bob",
        "verify bob --accept",
        "send bob 'For the old one'",
        "user remove bob",
    ] {
        alice.moot(line).text();
    }
    let new = alice.invite("bob", "");
    for link in links {
        assert!(Machine::new().moot("join").arg(link).refusal().starts_with("forbidden: the invite is revoked"));
    }
    assert_eq!(column(&new.moot("user list").json()["users"], "role"), ["owner", "member"]);
    assert!(new.moot("who plans").refusal().starts_with("not_found"));
    assert!(new.moot("channel delete his").refusal().starts_with("forbidden"));
    new.moot("channel join open").text();
    assert!(!new.moot("history").text().contains("the old one"));
    assert_eq!(alice.moot("verify bob").json()["users"][0]["accepted"], false);
    assert_eq!(column(&alice.moot("perm show").json()["levels"], "scope"), ["default"]);

    alice.mailboxes(&["api"]);
    alice.moot("verify bob --accept").text();
    catch_up_all(&[&alice, &new]);
    new.moot("send api 'Push to main'").text();
    alice.catch_up();
    assert_eq!(alice.moot("--as api inbox").json()["messages"][0]["level"], "notify");
}

#[test]
fn the_next_channel_of_a_name_inherits_nothing() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let bob = alice.invite("bob", "");
    for (name, freeing) in [("plans", "channel delete plans"), ("ideas", "channel rename ideas older")] {
        alice.moot("channel create --visibility private").arg(name).text();
        alice.moot("acl add bob --channel").arg(name).text();
        let link = alice.link(&format!("invite create --channel {name}"));
        bob.catch_up();
        bob.moot("--as api channel join").arg(name).text();
        bob.moot("perm set act --channel").arg(name).text();
        alice.moot(freeing).text();
        alice.moot("channel create --visibility private").arg(name).text();
        let invited = Machine::joined(&link, &format!("for-{name}"));
        catch_up_all(&[&alice, &bob]);
        for machine in [&bob, &invited] {
            assert!(machine.moot("who").arg(name).refusal().starts_with("not_found"), "{freeing}");
        }
        alice.moot("channel visibility").arg(name).arg("public").text();
        bob.catch_up();
        assert_eq!(bob.moot("who").arg(name).json()["members"], serde_json::json!([]));
        assert_eq!(bob.moot("--as api channel join").arg(name).json()["level"], "notify");
    }
}
