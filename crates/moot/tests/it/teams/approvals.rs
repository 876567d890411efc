//! One queue of approvals on all of a person's machines.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use insta::assert_snapshot;

use crate::harness::{Hub, Machine, column, wait_for};

/// Alice's `box`, where `web` in a project of no team has its mail held, and her `phone`.
fn two_machines(hub: &Hub) -> (Machine, Machine) {
    let (desk, phone) = (hub.found("alice"), Machine::new());
    phone.moot("join --machine phone").arg(desk.moot("machine invite").json()["url"].as_str().unwrap()).text();
    desk.catch_up();
    ["web", "api"].into_iter().for_each(|name| drop(desk.moot("whoami --as").arg(name).in_project("own").text()));
    desk.moot("posture set web ask").text();
    (desk, phone)
}

fn pending(machine: &Machine) -> Vec<String> {
    column(&machine.moot("approvals").json()["pending"], "id").into_iter().map(Into::into).collect()
}

#[test]
fn either_machine_decides_and_the_first_answer_wins() {
    let hub = Hub::start();
    let (desk, phone) = two_machines(&hub);
    let [one, two] = ["one", "two"].map(|text| desk.moot("--as web send api").arg(text).id());
    assert_eq!(pending(&phone), [&*one, &*two]);
    assert_snapshot!(phone.moot("approvals").json()["pending"][0], @r#"{"id":"[id]","kind":"message","machine":"alice/box","from":"alice/box/web","at":"[time]","summary":"wants to send this to [user]/[machine]/api (its posture is ask)","text":"one"}"#);
    assert_eq!(phone.moot("approve").arg(&one).json()["verdict"], "approved");
    assert!(desk.moot("deny").arg(&one).refusal().starts_with("conflict"));
    desk.moot("deny").arg(&two).text();
    assert_snapshot!(phone.moot("approve").arg(&two).refusal(), @r"
    conflict: [id] waits no more: its person denied it
    `moot approvals` shows what does.
    ");
    assert_eq!(desk.inbox("api"), ["one"]);
    assert_eq!(desk.moot("audit list --kind verdict").json()["entries"][0]["actor"], "alice/phone");
}

#[test]
fn no_other_user_and_no_agent_sees_or_decides() {
    let hub = Hub::start();
    let (desk, phone) = two_machines(&hub);
    let admin = desk.invite("bob", "--role admin");
    let id = desk.moot("--as web send api hello").id();
    assert!(pending(&admin).is_empty());
    assert!(admin.moot("approve").arg(&id).refusal().starts_with("not_found"));
    assert!(phone.moot("--as bot approve").arg(&id).refusal().starts_with("forbidden"));
    desk.moot("machine remove phone").text();
    assert!(phone.moot("approve").arg(&id).refusal().starts_with("not_found"));
    assert_eq!(pending(&desk), [id]);
}

#[test]
fn what_cannot_be_shown_is_named() {
    let hub = Hub::start();
    let (desk, phone) = two_machines(&hub);
    let send = |letter: &str, bytes| desk.moot("--as web send api -").stdin(letter.repeat(bytes)).id();
    let ids =
        [("a", 500_000), ("b", 120_000), ("c", 120_000), ("d", 120_000)].map(|(letter, bytes)| send(letter, bytes));
    let queue = phone.moot("approvals").json();
    assert_eq!(column(&queue["pending"], "id"), ids[..3]);
    assert!(column(&queue["pending"], "summary")[0].ends_with("read its 500000 bytes on alice/box"));
    assert_eq!(queue["more_on"][0], "alice/box");
    desk.moot("daemon stop").text();
    assert_eq!(phone.moot("approvals").text(), "Out of reach, so not shown: alice/box.\nNothing waits for you.\n");
    assert_snapshot!(phone.moot("approve").arg(&ids[0]).refusal(), @r"
    not_found: nothing with the id [id] waits here, and alice/box is out of reach
    `moot approvals` shows what does.
    ");
}

/// Has a machine's notifications written to a file, which it returns.
fn record_notifications(machine: &Machine) -> PathBuf {
    let (program, file) = (machine.home.join("notify"), machine.home.join("notified"));
    fs::write(&program, "#!/bin/sh\necho \"$1: $2\" >> \"${0%/*}/notified\"\n").unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o700)).unwrap();
    machine.moot("config set notify.command").arg(program).text();
    file
}

#[test]
fn each_desktop_is_told_that_something_waits_and_not_what() {
    let hub = Hub::start();
    let (desk, phone) = two_machines(&hub);
    let files = [&desk, &phone].map(record_notifications);
    desk.moot("--as web ask 'May I read the salaries?' --wait 0").text();
    let told = files
        .map(|file| wait_for("a notification", || fs::read_to_string(&file).ok().filter(|text| text.ends_with('\n'))));
    assert_snapshot!(told.concat(), @r"
    moot: Waiting for you: 1 approval. Run moot approvals.
    moot: Waiting for you on alice/box: 1 approval. Run moot approvals.
    ");
}
