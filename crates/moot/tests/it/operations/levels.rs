use insta::assert_snapshot;

use super::channels::machine;
use crate::harness::Hub;

#[test]
fn perm_set_takes_one_scope_and_clears_it() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let _bob = alice.invite("bob", "");
    assert_snapshot!(alice.moot("perm set converse --user bob").json(), @r#"{"schema_version":1,"levels":[{"scope":"user","mesh":"team","name":"bob","level":"converse"},{"scope":"default","mesh":null,"name":null,"level":"notify"}]}"#);
    assert_snapshot!(alice.moot("perm set --clear --user bob").json(), @r#"{"schema_version":1,"levels":[{"scope":"default","mesh":null,"name":null,"level":"notify"}]}"#);
    assert_snapshot!(alice.moot("perm set act --user bobb").refusal(), @r#"
    not_found: team has no user named "bobb"
    Did you mean bob?
    "#);
    assert_snapshot!(alice.moot("perm set act --channel build").refusal(), @r"
    not_found: no channel named #build
    `moot channel create build` makes it.
    ");
    assert_snapshot!(alice.moot("perm set act --user bob --direct").refusal(), @r"
    usage: the argument '--user <USER>' cannot be used with '--direct'
    Usage: moot perm set --user <USER> --json <LEVEL>
    For more information, try '--help'.
    ");
    assert_snapshot!(alice.moot("perm set").refusal(), @r"
    usage: the following required arguments were not provided: <LEVEL>
    Usage: moot perm set --json <LEVEL>
    For more information, try '--help'.
    ");
    assert_snapshot!(alice.moot("--as api perm set act").refusal(), @r"
    forbidden: only a person may run `perm.set`, and this is an agent
    Ask your person to run `moot perm set` in a terminal of their own.
    ");
}

#[test]
fn perm_set_holds_for_a_channel_in_local() {
    let machine = machine();
    assert_snapshot!(machine.moot("perm set notify --channel build").text(), @r"
    channel #build  in local  notify  agents only pass it on to you
    default  notify  agents only pass it on to you
    ");
    machine.moot("send '#build' news").text();
    assert_eq!(machine.moot("--as api inbox").json()["messages"][0]["level"], "notify");
    assert_snapshot!(machine.moot("--as api send '#build' hello").refusal(), @r"
    forbidden: your person has #build at level notify, which does not let you write
    Ask your person to raise it with `moot perm set`.
    ");
    assert_snapshot!(machine.moot("perm set act --user bob").refusal(), @r"
    not_found: this is for a team, and local is one user's alone
    `moot join LINK` joins a team, `moot serve` starts one, and `moot mesh use NAME` binds a project.
    ");
}

#[test]
fn perm_show_lists_the_most_specific_first_and_outlasts_the_daemon() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    assert_snapshot!(alice.moot("perm show").json(), @r#"{"schema_version":1,"levels":[{"scope":"default","mesh":null,"name":null,"level":"notify"}]}"#);
    let _bob = alice.invite("bob", "");
    alice.moot("channel create build").text();
    for words in ["mute", "notify --mesh team", "converse --direct", "act --channel build", "act --user bob"] {
        alice.moot(&format!("perm set {words}")).text();
    }
    alice.moot("daemon stop").text();
    assert_snapshot!(alice.moot("perm show").text(), @r"
    user bob  in team  act  agents may act on it
    channel #build  in team  act  agents may act on it
    direct  converse  agents may answer, but change nothing
    mesh  in team  notify  agents only pass it on to you
    default  mute  it is not shown
    ");
}
