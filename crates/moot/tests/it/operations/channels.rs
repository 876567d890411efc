use insta::assert_snapshot;
use serde_json::Value;

use crate::harness::{Machine, column, wait_until};

/// A machine on which `api` has made `#build`.
fn machine() -> Machine {
    let machine = Machine::new();
    machine.moot("--as api channel create build --topic CI").text();
    machine
}

#[test]
fn channel_create_joins_an_agent_but_not_the_person() {
    let machine = Machine::new();
    assert_snapshot!(machine.moot("--as api channel create build").json(), @r##"{"schema_version":1,"channel":"#build","joined":true}"##);
    assert_snapshot!(machine.moot("channel create '#ops'").json(), @r##"{"schema_version":1,"channel":"#ops","joined":false}"##);
}

#[test]
fn channel_create_refuses_a_taken_name_unless_it_is_a_retry() {
    let machine = Machine::new();
    let first = machine.moot("channel create build --id once").json();
    assert_eq!(machine.moot("channel create build --id once").json(), first);
    assert_snapshot!(machine.moot("channel create other --id once").refusal(), @r"
    conflict: that key was already used for a different request
    Use a new key for each change.
    ");
    assert_snapshot!(machine.moot("channel create BUILD").refusal(), @r"
    name_taken: #build exists already
    Join it, or choose another name.
    ");
    assert_snapshot!(machine.moot("channel create '*'").refusal(), @r"
    invalid_input: * is not a channel or a group
    Write #name or @name.
    ");
    assert_snapshot!(machine.moot("channel create x --topic").arg("x".repeat(201)).refusal(), @r"
    too_large: the topic has 201 bytes, and the limit is 200
    Shorten it.
    ");
}

#[test]
fn channel_join_needs_a_channel_but_opens_a_group() {
    let machine = machine();
    assert_snapshot!(machine.moot("--as web channel join build").json(), @r##"{"schema_version":1,"channel":"#build","level":"act","mentions":false,"members":2,"topic":"CI"}"##);
    assert_snapshot!(machine.moot("--as web channel join @reviewers --role security").json(), @r#"{"schema_version":1,"channel":"@reviewers","level":"act","mentions":false,"members":1,"topic":null}"#);
    assert_snapshot!(machine.moot("--as web channel join biuld").refusal(), @r"
    not_found: no channel named #biuld
    Did you mean #build? `moot channel create biuld` makes it.
    ");
    assert_snapshot!(machine.moot("--as web channel join build --level loud").refusal(), @r"
    usage: invalid value 'loud' for '--level <LEVEL>' [possible values: mute, notify, converse, act]
    For more information, try '--help'.
    ");
}

#[test]
fn channel_leave_stops_new_mail() {
    let machine = machine();
    assert_snapshot!(machine.moot("--as api channel leave build").json(), @r##"{"schema_version":1,"channel":"#build"}"##);
    machine.moot("send '#build' after").text();
    assert!(machine.inbox("api").is_empty());
    assert_snapshot!(machine.moot("--as api channel leave build").refusal(), @r"
    not_found: you are not in #build
    `moot whoami` lists your channels and groups.
    ");
}

#[test]
fn channel_list_shows_members_and_roles() {
    assert_snapshot!(Machine::new().moot("channel list").text(), @"No channels or groups yet. `moot channel create NAME` makes one.");
    let machine = machine();
    machine.moot("--as web channel join @reviewers --role security").text();
    assert_snapshot!(machine.moot("channel list").json(), @r##"{"schema_version":1,"channels":[{"name":"build","address":"#build","topic":"CI","members":[{"address":"[user]/[machine]/api","role":null}]}],"groups":[{"name":"reviewers","address":"@reviewers","topic":null,"members":[{"address":"[user]/[machine]/web","role":"security"}]}]}"##);
    assert_snapshot!(machine.moot("channel list").text(), @r#"
    #build  "CI"  api
    @reviewers  web (security)
    "#);
}

#[test]
fn history_shows_what_was_said_and_reads_nobodys_mail() {
    let machine = machine();
    machine.moot("send '#build' green").text();
    assert_snapshot!(machine.moot("--as api history build --since 1h").json(), @r##"{"schema_version":1,"messages":[{"id":"[id]","from":"[user]","from_kind":"person","to":"#build","text":"green","priority":"next","at":"[time]"}],"more":false}"##);
    assert_eq!(machine.inbox("api"), ["green"]);
    wait_until("it to be too old", || machine.moot("history build --since 1ms").text() == "No messages.\n");
}

#[test]
fn history_pages_backwards() {
    let machine = machine();
    let ids = ["1", "2", "3", "4", "5"].map(|text| machine.moot("send '#build'").arg(text).id());
    let page = |before: &str| {
        let page = machine.moot(&format!("history build --limit 2 {before}")).json();
        format!("{} {}", column(&page["messages"], "text").concat(), page["more"])
    };
    assert_eq!(page(""), "45 true");
    assert_eq!(page(&format!("--before {}", ids[3])), "23 true");
    assert_eq!(page(&format!("--before {}", ids[1])), "1 false");
}

#[test]
fn history_refuses_a_missing_channel_and_a_group_of_others() {
    let machine = machine();
    machine.moot("--as api channel join @core").text();
    assert_snapshot!(machine.moot("history nowhere").refusal(), @r"
    not_found: no channel named #nowhere
    `moot channel create nowhere` makes it.
    ");
    assert_snapshot!(machine.moot("--as web history @core").refusal(), @r"
    forbidden: you are not in @core
    Join it first: `moot channel join '@core'`.
    ");
    assert_snapshot!(machine.moot("history build --before 0000000000000000").refusal(), @r"
    not_found: no message has the id [id]
    Copy the id from `send` or from the mail; old history is not kept.
    ");
}

#[test]
fn tail_follows_a_channel_and_reads_nobodys_mail() {
    let machine = machine();
    machine.moot("send '#build' earlier").text();
    let tail = machine.moot("tail build --json").spawn();
    wait_until("the earlier message", || tail.printed().ends_with('\n'));
    assert_snapshot!(tail.printed(), @r##"{"schema_version":1,"messages":[{"id":"[id]","from":"[user]","from_kind":"person","to":"#build","text":"earlier","priority":"next","at":"[time]"}],"cursor":8}"##);

    machine.moot("send api direct").text();
    machine.moot("send '#build' later").text();
    wait_until("the later message", || tail.printed().contains("later"));
    assert!(!tail.printed().contains("direct"));
    assert_eq!(machine.inbox("api"), ["earlier", "direct", "later"]);
    assert_snapshot!(machine.moot("tail nowhere").refusal(), @r"
    not_found: no channel named #nowhere
    `moot channel create nowhere` makes it.
    ");
}

#[test]
fn tail_shows_the_person_everything_and_an_agent_only_what_it_may_see() {
    let machine = machine();
    machine.moot("send api private").text();
    machine.moot("send '#build' public").text();
    let seen = |line| {
        let tail = machine.moot(line).spawn();
        wait_until("a first page", || tail.printed().ends_with('\n'));
        let page: Value = serde_json::from_str(&tail.printed()).unwrap();
        column(&page["messages"], "text").join(" ")
    };
    assert_eq!(seen("tail --json"), "private public");
    assert_eq!(seen("tail --json --as web"), "public");
}
