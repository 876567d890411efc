use insta::assert_snapshot;

use crate::harness::Machine;

/// A machine on which `api` has made `#build`.
pub fn machine() -> Machine {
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
    assert_snapshot!(machine.moot("channel list").json(), @r##"{"schema_version":1,"channels":[{"name":"build","address":"#build","topic":"CI","visibility":"public","members":[{"address":"[user]/[machine]/api","role":null,"status":"offline"}]}],"groups":[{"name":"reviewers","address":"@reviewers","topic":null,"visibility":"public","members":[{"address":"[user]/[machine]/web","role":"security","status":"offline"}]}]}"##);
    assert_snapshot!(machine.moot("channel list").text(), @r#"
    #build  "CI"  api
    @reviewers  web (security)
    "#);
}
