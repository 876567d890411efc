use insta::assert_snapshot;

use super::channels::machine;
use crate::harness::{Hub, Machine, catch_up_all, column};

/// Alice owns the team and has made `#build`, which Bob's agent `api` is in.
struct Team {
    bob: Machine,
    alice: Machine,
    _hub: Hub,
}

fn team(visibility: &str) -> Team {
    let hub = Hub::start();
    let alice = hub.found("alice");
    alice.moot("channel create build --topic CI --visibility").arg(visibility).text();
    let bob = alice.invite("bob", "--channel build");
    bob.moot("--as api channel join build --role tests").text();
    alice.catch_up();
    Team { bob, alice, _hub: hub }
}

impl Team {
    /// Whether what Alice posts now reaches Bob's machine as mail for `api`.
    #[track_caller]
    fn hears(&self, channel: &str) -> bool {
        self.alice.catch_up();
        // The same words twice would be refused as a repeat.
        let news = format!("news {}", fastrand::u64(..));
        self.alice.moot("send").arg(channel).arg(&news).text();
        self.bob.catch_up();
        self.bob.inbox("api") == [news]
    }
}

#[test]
fn who_shows_members_readers_and_bans() {
    assert_snapshot!(machine().moot("who build").json(), @r##"{"schema_version":1,"name":"build","address":"#build","topic":"CI","visibility":"public","members":[{"address":"[user]/[machine]/api","role":null,"status":"offline"}],"creator":null,"readers":null,"banned":[]}"##);
    let Team { alice, bob, .. } = &team("private");
    let _cat = alice.invite("cat", "");
    alice.moot("ban --channel build cat").text();
    assert_snapshot!(alice.moot("who build").json(), @r#"{"schema_version":1,"name":"build","address":"team:#build","topic":"CI","visibility":"private","members":[{"address":"bob/box/api","role":"tests","status":"offline"}],"creator":"alice","readers":["alice","bob"],"banned":["cat"]}"#);
    bob.catch_up();
    assert_snapshot!(bob.moot("--as api who '#build'").text(), @r#"
    team:#build  private  "CI"
      bob/box/api (tests)  offline
    Created by: alice
    May read: alice, bob
    Banned: cat
    "#);
    assert_snapshot!(bob.moot("who nothing").refusal(), @r"
    not_found: no channel named #nothing
    `moot channel create nothing` makes it.
    ");
}

#[test]
fn channel_rename_keeps_members_and_history_in_local() {
    let machine = machine();
    machine.moot("send '#build' before").text();
    machine.moot("channel create ops").text();
    assert_snapshot!(machine.moot("channel rename build ops").refusal(), @r"
    name_taken: #ops exists already
    Join it, or choose another name.
    ");
    assert_snapshot!(machine.moot("channel rename build @ci").refusal(), @r"
    invalid_input: @ci is a group, and a group needs no creating or administering
    Join it.
    ");
    assert_snapshot!(machine.moot("--as api channel rename build ci").refusal(), @r"
    forbidden: only a person may run `channel.rename`, and this is an agent
    Ask your person to run `moot channel rename` in a terminal of their own.
    ");
    assert_snapshot!(machine.moot("channel rename build ci").json(), @r##"{"schema_version":1,"channel":"#ci","change":"renamed from #build"}"##);
    machine.moot("send '#ci' after").text();
    assert_eq!(machine.inbox("api"), ["before", "after"]);
    assert_eq!(column(&machine.moot("history ci").json()["messages"], "text"), ["before", "after"]);
}

#[test]
fn channel_rename_is_for_its_creator_or_an_admin() {
    let team @ Team { alice, bob, .. } = &team("public");
    assert!(team.hears("#build"));
    assert_snapshot!(bob.moot("channel rename build ci").refusal(), @r"
    forbidden: only its creator or an admin may change #build
    Ask one of them.
    ");
    assert_snapshot!(alice.moot("channel rename build ci").json(), @r#"{"schema_version":1,"channel":"team:#ci","change":"renamed from #build"}"#);
    assert!(team.hears("#ci"));
    assert_eq!(column(&bob.moot("history ci").json()["messages"], "text").len(), 2);
    bob.moot("channel create build").text();
    assert_snapshot!(bob.moot("channel rename build ci").refusal(), @r"
    name_taken: #ci exists already
    Join it, or choose another name.
    ");
    assert_snapshot!(bob.moot("channel rename build mine").text(), @"team:#mine: renamed from #build");
}

#[test]
fn channel_delete_frees_the_name_and_keeps_unread_mail() {
    let (local, Team { alice, bob, .. }) = (&machine(), &team("public"));
    assert_snapshot!(bob.moot("channel delete build").refusal(), @r"
    forbidden: only its creator or an admin may change #build
    Ask one of them.
    ");
    let mut answers = Vec::new();
    for (admin, reader) in [(local, local), (alice, bob)] {
        admin.moot("send '#build' unread").text();
        answers.push(admin.moot("channel delete build").json().to_string());
        assert!(admin.moot("send '#build' lost").refusal().starts_with("not_found: no channel named #build"));
        admin.moot("channel create build").text();
        admin.moot("send '#build' 'for nobody'").text();
        reader.catch_up();
        assert_eq!(reader.inbox("api"), ["unread"]);
        assert_eq!(column(&reader.moot("history build").json()["messages"], "text"), ["for nobody"]);
    }
    assert_snapshot!(answers.join("\n"), @r##"
    {"schema_version":1,"channel":"#build","change":"deleted"}
    {"schema_version":1,"channel":"team:#build","change":"deleted"}
    "##);
}

#[test]
fn channel_visibility_hides_a_channel_and_keeps_those_who_are_in_it() {
    assert_snapshot!(machine().moot("channel visibility build private").refusal(), @r"
    not_found: this is for a team, and local is one user's alone
    `moot join LINK` joins a team, `moot serve` starts one, and `moot mesh use NAME` binds a project.
    ");
    assert_snapshot!(machine().moot("channel create plans --visibility private").refusal(), @r"
    invalid_input: local has one user, so no channel of it is private
    Use an @group, or make the channel in a team.
    ");
    let team @ Team { alice, bob, .. } = &team("public");
    let cat = alice.invite("cat", "");
    let sight = |visibility: &str| {
        alice.moot("channel visibility build").arg(visibility).text();
        cat.catch_up();
        [cat.moot("channel list").text().contains("build"), cat.moot("who build").outcome().code == Some(0)]
    };
    assert_eq!(sight("unlisted"), [false, true]);
    assert_eq!(sight("private"), [false, false]);
    assert!(team.hears("#build"));
    assert_eq!(sight("public"), [true, true]);
    assert_eq!(cat.moot("history build").json()["messages"], serde_json::json!([]));
    assert_snapshot!(alice.moot("channel visibility build unlisted").json(), @r#"{"schema_version":1,"channel":"team:#build","change":"unlisted from now on"}"#);
    assert_snapshot!(bob.moot("channel visibility build public").refusal(), @r"
    forbidden: only its creator or an admin may change #build
    Ask one of them.
    ");
}

#[test]
fn acl_add_lets_a_user_read_from_then_on() {
    let Team { alice, bob, .. } = &team("private");
    let cat = alice.invite("cat", "");
    alice.moot("send '#build' before").text();
    bob.catch_up();
    assert_snapshot!(bob.moot("acl add --channel build cat").refusal(), @r"
    forbidden: only its creator or an admin may change #build
    Ask one of them.
    ");
    assert_snapshot!(alice.moot("acl add --channel build dan").refusal(), @r#"
    not_found: team has no user named "dan"
    `moot user list` shows them.
    "#);
    assert_snapshot!(alice.moot("acl add --channel build cat").json(), @r#"{"schema_version":1,"channel":"team:#build","change":"cat may read it from now on"}"#);
    alice.moot("send '#build' after").text();
    cat.catch_up();
    assert_eq!(column(&cat.moot("history build").json()["messages"], "text"), ["after"]);
    alice.moot("channel create open").text();
    assert_snapshot!(alice.moot("acl add --channel open cat").refusal(), @r"
    conflict: #open is public, so every member may read it
    `moot channel visibility open private` gives it a list of readers; `moot ban` keeps one user out.
    ");
}

#[test]
fn acl_remove_shuts_out_one_of_those_who_came_by_an_invite() {
    let team @ Team { alice, bob, .. } = &team("private");
    let link = alice.link("invite create --channel build --uses 3");
    let (cat, dan) = (Machine::joined(&link, "cat"), Machine::joined(&link, "dan"));
    assert!(team.hears("#build"));
    assert_snapshot!(alice.moot("acl remove --channel build alice").refusal(), @r"
    forbidden: alice created #build, and stays
    Delete the channel instead.
    ");
    assert_snapshot!(alice.moot("acl remove --channel build bob").json(), @r#"{"schema_version":1,"channel":"team:#build","change":"bob reads nothing from now on"}"#);
    alice.moot("acl remove --channel build cat").text();
    assert_eq!(alice.moot("who build").json()["readers"], serde_json::json!(["alice", "dan"]));
    alice.moot("send '#build' after").text();
    let has_it = |machine: &Machine| {
        machine.catch_up();
        machine.moot("history").text().contains("after")
    };
    assert_eq!([bob, &cat, &dan].map(has_it), [false, false, true]);
}

#[test]
fn kick_takes_out_an_agent_or_a_user_who_may_come_back() {
    let local = machine();
    assert_snapshot!(local.moot("kick --channel build api").json(), @r##"{"schema_version":1,"channel":"#build","change":"took out [user]/[machine]/api"}"##);
    assert_snapshot!(local.moot("kick --channel build api").refusal(), @r#"
    not_found: "api" is not in #build
    `moot who '#build'` shows who is.
    "#);
    let team @ Team { alice, bob, .. } = &team("public");
    assert_snapshot!(bob.moot("kick --channel build api").refusal(), @r"
    forbidden: only its creator or an admin may change #build
    Ask one of them.
    ");
    assert_snapshot!(alice.moot("kick --channel build api").json(), @r#"{"schema_version":1,"channel":"team:#build","change":"took out bob/box/api"}"#);
    assert!(!team.hears("#build"));
    bob.moot("--as api channel join build").text();
    bob.moot("--as web channel join build").text();
    assert!(team.hears("#build"));
    alice.moot("--as api channel join build").text();
    assert_snapshot!(alice.moot("kick --channel build api").refusal(), @r#"
    ambiguous: "api" could be bob/box/api or alice/box/api
    Give more of the address.
    "#);
    assert_snapshot!(alice.moot("kick --channel build bob").text(), @"team:#build: took out bob/box/api, bob/box/web");
}

#[test]
fn ban_keeps_a_user_from_joining_posting_and_reading() {
    assert_snapshot!(machine().moot("ban --channel build bob").refusal(), @r"
    not_found: this is for a team, and local is one user's alone
    `moot join LINK` joins a team, `moot serve` starts one, and `moot mesh use NAME` binds a project.
    ");
    let team @ Team { alice, bob, .. } = &team("public");
    assert_snapshot!(bob.moot("ban --channel build alice").refusal(), @r"
    forbidden: only its creator or an admin may change #build
    Ask one of them.
    ");
    assert_snapshot!(alice.moot("ban --channel build alice").refusal(), @r"
    forbidden: alice created #build, and stays
    Delete the channel instead.
    ");
    assert_snapshot!(alice.moot("ban --channel build bob").json(), @r#"{"schema_version":1,"channel":"team:#build","change":"banned bob"}"#);
    assert!(!team.hears("#build") && !bob.moot("history").text().contains("news"));
    assert_snapshot!(bob.moot("--as api channel join build").refusal(), @r"
    forbidden: bob is banned from #build
    Whoever administers it can run `moot unban --channel build bob`.
    ");
    assert_snapshot!(bob.moot("send '#build' hello").refusal(), @r"
    forbidden: bob is banned from #build
    Whoever administers it can run `moot unban --channel build bob`.
    ");
}

#[test]
fn unban_lets_a_user_join_again() {
    let team @ Team { alice, bob, .. } = &team("public");
    assert_snapshot!(alice.moot("unban --channel build bob").refusal(), @r"
    not_found: bob is not banned from it
    `moot who` shows who is.
    ");
    alice.moot("ban --channel build bob").text();
    bob.catch_up();
    assert_snapshot!(bob.moot("unban --channel build bob").refusal(), @r"
    forbidden: only its creator or an admin may change #build
    Ask one of them.
    ");
    assert_snapshot!(alice.moot("unban --channel build bob").json(), @r#"{"schema_version":1,"channel":"team:#build","change":"lifted the ban on bob"}"#);
    catch_up_all(&[alice, bob]);
    bob.moot("--as api channel join build").text();
    assert!(team.hears("#build"));
}
