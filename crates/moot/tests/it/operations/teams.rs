use std::fs;
use std::os::unix::fs::PermissionsExt;

use insta::assert_snapshot;
use serde_json::Value;

use crate::harness::{Hub, Machine, catch_up_all, column, wait_until};

/// What a command says on a terminal, where `$LINK` is a link and the person types `answers`.
pub fn on_terminal(machine: &Machine, line: &str, link: &str, answers: &str) -> String {
    let script = format!(r#"MOOT="$0" script -qec '"$MOOT" {line}' /dev/null"#);
    machine.script("", &script).env("LINK", link).stdin(answers).outcome().stdout
}

fn team(machine: &Machine) -> Value {
    machine.moot("status").json()["meshes"][1].take()
}

#[test]
fn join_says_what_it_binds_and_exposes_and_may_be_repeated() {
    let hub = Hub::start();
    let alice = Machine::new();
    alice.mailboxes(&["api"]);
    alice.moot("--as private whoami").in_project("other").text();
    let join = || alice.moot("join - --user alice --machine box").stdin(hub.invite() + "\n");
    assert_snapshot!(join().text(), @r"
    You are alice/box in team at https://127.0.0.1:[port], as owner.
    Bound [tmp]/home: its workspace is now the team's.
    The team sees this project's agents (name, status, client, profile, folder name and branch) and can write to them. It sees nothing else of this machine.
    Its agents so far: alice/box/api.
    Mail from other people is at level notify: agents only pass it on to you.
    `moot perm set converse --mesh team` lets your agents answer them.
    ");
    assert_snapshot!(join().json(), @r#"{"schema_version":1,"mesh":"team","hub":"https://127.0.0.1:[port]","user":"alice","machine":"box","role":"owner","project":"[tmp]/home","agents":["alice/box/api"],"level":"notify","channels":[],"entry":{"open":false,"admins":[]}}"#);
    let (link, bob) = (alice.link("invite create"), Machine::new());
    assert_snapshot!(bob.moot("join --user bob --machine box --perm converse").arg(link).json(), @r#"{"schema_version":1,"mesh":"team","hub":"https://127.0.0.1:[port]","user":"bob","machine":"box","role":"member","project":"[tmp]/home","agents":[],"level":"converse","channels":[],"entry":{"open":false,"admins":[]}}"#);
}

#[test]
fn join_refuses_a_bad_link_or_a_taken_name_and_spends_no_use_on_it() {
    let mut hub = Hub::start();
    let alice = hub.found("alice");
    let (link, bob) = (alice.link("invite create"), Machine::new());
    let join = |user: &str, link: &str| bob.moot("join --machine box --user").arg(user).arg(link);
    assert_snapshot!(join("bob", &link[..link.len() - 5]).refusal(), @r"
    invalid_input: this is not a whole moot link
    Copy all of it, from https:// to the end of what follows the #.
    ");
    assert_snapshot!(join("bob", &hub.invite()).refusal(), @r"
    forbidden: the owner's invite is used up
    Ask the owner to run `moot invite create`.
    ");
    assert_snapshot!(join("bob", &hub.address).refusal(), @r"
    forbidden: this mesh is by invite only
    Ask an admin for a new invite.
    ");
    assert_snapshot!(join("bob", &link.replace("/join/team", "/join/other")).refusal(), @r"
    untrusted: the hub has no mesh other with the owner that the link names
    Ask for a new invite.
    ");
    assert_snapshot!(join("ALICE", &link).refusal(), @r"
    name_taken: the mesh has a user named alice already
    Choose another with --user. If that is you, run `moot machine invite` on your other machine.
    ");
    assert_snapshot!(join("moot", &link).refusal(), @r"
    name_taken: the name moot is reserved
    Choose another with --user.
    ");
    hub.kill();
    assert_snapshot!(join("bob", &link).refusal(), @r"
    unavailable: the hub at https://127.0.0.1:[port] is out of reach: Connection refused (os error 111)
    Check the network, and that `moot serve` runs.
    ");
    assert_eq!(column(&bob.moot("mesh list").json()["meshes"], "name"), ["local"]);
    hub.restart();
    assert_eq!(join("bob", &link).json()["role"], "member");
}

#[test]
fn join_asks_about_the_level_on_a_terminal_unless_it_is_given() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let link = alice.link("invite create --uses 3");
    for (words, answer, level) in [("ann", "y\n", "converse"), ("bob", "\n", "notify"), ("cat --perm act", "", "act")] {
        let said = on_terminal(&Machine::new(), &format!(r#"join "$LINK" --user {words}"#), &link, answer);
        assert_eq!(said.contains("May they also answer it"), !answer.is_empty(), "{said}");
        assert!(said.contains(&format!("Mail from other people is at level {level}")), "{said}");
    }
}

#[test]
fn a_terminal_is_asked_before_its_machine_becomes_someones_but_not_to_restore_it() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let (link, desk) = (alice.link("machine invite"), Machine::new());
    for verb in ["join", "join --json", "register"] {
        let said = on_terminal(&desk, &format!(r#"{verb} "$LINK""#), &link, "\n");
        assert!(said.contains("Are you alice") && said.contains("nothing was changed"), "{said}");
    }
    let said = on_terminal(&desk, r#"join "$LINK" --machine desk --perm notify"#, &link, "y\n");
    assert!(said.contains("You are alice/desk"), "{said}");

    let (file, phrase) = (desk.home.join("backup"), "four plain long words\n");
    desk.moot("key --backup").arg(&file).stdin(phrase).text();
    desk.moot("daemon stop").text();
    assert!(Machine::new().moot("key --restore").arg(&file).stdin(phrase).text().contains("as alice/desk"));
}

#[test]
fn register_lets_in_a_pinned_key_as_admin_and_keeps_its_name_for_it() {
    let (root, other) = (Machine::new(), Machine::new());
    let hub = Hub::with(&format!("--admin ops={}", root.key()));
    let alice = hub.found("alice");
    let register = |machine: &Machine| machine.moot("register --user ops --machine box").arg(&hub.address).outcome();
    assert_snapshot!(register(&other).stderr, @r"
    moot: this mesh is by invite only
    Ask an admin for a new invite.
    ");
    assert_snapshot!(other.moot("join --user ops").arg(alice.link("invite create")).refusal(), @r"
    name_taken: the name ops is reserved
    Choose another with --user.
    ");
    assert_snapshot!(root.moot("register --user ops --machine box").arg(&hub.address).json(), @r#"{"schema_version":1,"mesh":"team","hub":"https://127.0.0.1:[port]","user":"ops","machine":"box","role":"admin","project":null,"agents":[],"level":"notify","channels":[],"entry":{"open":false,"admins":["ops=[key]"]}}"#);
    alice.catch_up();
    alice.moot("user remove ops").text();
    assert_snapshot!(register(&root).stderr, @r"
    moot: this mesh is by invite only
    Ask an admin for a new invite.
    ");
}

#[test]
fn register_lets_in_anyone_where_the_hub_is_open_but_not_as_its_owner() {
    let hub = Hub::with("--open-registration");
    let bob = Machine::new();
    let register = || bob.moot("register --user bob --machine box").arg(&hub.address);
    assert_snapshot!(register().refusal(), @r"
    forbidden: only the hub's first invite can found team
    Use the link that `moot serve` printed.
    ");
    let _alice = hub.found("alice");
    assert_snapshot!(register().text(), @r"
    You are bob/box in team at https://127.0.0.1:[port], as member.
    `moot mesh use team` in a project puts its agents in the team.
    With no invite, anyone who reaches the hub may enrol.
    Mail from other people is at level notify: agents only pass it on to you.
    `moot perm set converse --mesh team` lets your agents answer them.
    ");
}

#[test]
fn the_founder_signs_the_terms_of_the_link_and_is_asked_on_a_terminal() {
    let mut hub = Hub::start();
    let closed = hub.invite();
    hub.restart_with("--open-registration");
    let alice = Machine::new();
    let said = on_terminal(&alice, r#"join "$LINK""#, &hub.invite(), "\n");
    assert!(said.contains("anyone who reaches the hub may enrol") && said.contains("nothing was changed"), "{said}");
    assert_eq!(alice.moot("join --user alice").arg(closed).json()["entry"]["open"], false);
}

#[test]
fn mesh_agree_signs_the_terms_that_the_owner_states() {
    let mut hub = Hub::start();
    let alice = hub.found("alice");
    let (root, bob) = (Machine::new(), Machine::new());
    hub.restart_with(&format!("--open-registration --admin ops={}", root.key()));
    let register = |machine: &Machine, user| machine.moot("register --user").arg(user).arg(&hub.address).outcome();
    alice.catch_up();
    assert_snapshot!(alice.moot("status").text(), @r"
    local: this machine
    team: connected, [span] ms, at https://127.0.0.1:[port]
      you are alice/box, owner
      bound: [tmp]/home
      the hub proposes that anyone who reaches the hub may enrol with no invite
      the hub proposes that ops=[key] may enrol as an admin with no invite
      to agree: `moot mesh agree --mesh team --open --admin ops=[key]`
    ");
    assert_snapshot!(register(&bob, "bob").stderr, @r"
    moot: this mesh is by invite only
    Ask an admin for a new invite.
    ");
    assert_eq!(alice.moot("mesh agree").json()["open"], false);
    assert_snapshot!(alice.moot("mesh agree --admin ops").refusal(), @r"
    usage: --admin takes USER=KEY
    `moot key` on that user's machine prints the key.
    ");
    let status = alice.moot("status").text();
    let command = status.split('`').nth(1).unwrap().trim_start_matches("moot ");
    assert_snapshot!(alice.moot(command).json(), @r#"{"schema_version":1,"open":true,"admins":["ops=[key]"]}"#);
    assert_eq!(team(&alice)["proposed"], Value::Null);
    assert!(register(&bob, "bob").success().contains("as member"));
    assert!(register(&root, "ops").success().contains("as admin"));
    assert_snapshot!(root.moot("mesh agree").refusal(), @r"
    forbidden: only the owner may say who enrols without an invite
    `moot user list` shows the roles.
    ");

    // Closing needs nobody's agreement.
    hub.restart_with("");
    assert_snapshot!(Machine::new().moot("register --user cat").arg(&hub.address).refusal(), @r"
    forbidden: this mesh is by invite only
    Ask an admin for an invite.
    ");
    alice.catch_up();
    assert_snapshot!(alice.moot("mesh agree").text(), @"The mesh is by invite only.");
}

#[test]
fn status_tells_of_a_hub_that_is_out_of_reach_and_of_what_is_queued() {
    assert_snapshot!(Machine::new().moot("status").text(), @"local: this machine");
    let mut hub = Hub::start();
    let alice = hub.found("alice");
    let _bob = alice.invite("bob", "");
    assert_snapshot!(team(&alice), @r#"{"name":"team","state":"connected","hub":"https://127.0.0.1:[port]","user":"alice","machine":"box","role":"owner","projects":["[tmp]/home"],"queued":0,"entry":[entry],"round_trip_ms":[span],"problem":null,"alarms":[],"unaccepted":[],"proposed":null}"#);
    hub.kill();
    alice.moot("send bob hello").text();
    assert_snapshot!(alice.moot("status").text(), @r"
    local: this machine
    team: offline, at https://127.0.0.1:[port]
      you are alice/box, owner
      bound: [tmp]/home
      1 message queued
      the hub at https://127.0.0.1:[port] is out of reach: Connection refused (os error 111). Check the network, and that `moot serve` runs.
    ");
    assert_snapshot!(alice.moot("status --mesh tema").refusal(), @r#"
    not_found: no mesh named "tema"
    Your meshes: local, team.
    "#);
    assert_snapshot!(alice.moot("mesh leave team").refusal(), @r"
    conflict: team has 1 message queued
    Wait until `moot status` shows none, or drop them with --force.
    ");
}

#[test]
fn mesh_create_makes_a_second_mesh_with_members_of_its_own() {
    let hub = Hub::with("--open-registration");
    let alice = hub.found("alice");
    let bob = alice.invite("bob", "");
    assert_snapshot!(alice.moot("mesh create lab").json(), @r#"{"schema_version":1,"mesh":"lab","hub":"https://127.0.0.1:[port]","user":"alice","machine":"box","role":"owner","project":null,"agents":[],"level":"notify","channels":[],"entry":{"open":false,"admins":[]}}"#);
    assert_eq!(column(&alice.moot("user list --mesh lab").json()["users"], "name"), ["alice"]);
    assert_snapshot!(alice.moot("mesh create lab").refusal(), @r"
    name_taken: the hub has a mesh named lab
    Choose another name.
    ");
    assert_snapshot!(alice.moot("mesh create local").refusal(), @r"
    name_taken: the name local is for each machine's own mesh
    Choose another name.
    ");
    assert_snapshot!(bob.moot("mesh create mine").refusal(), @r"
    forbidden: only an owner or an admin on this hub may make a mesh
    Ask one of them to make it.
    ");
    assert_snapshot!(bob.moot("register --user bob").arg(hub.address.replace("/team", "/lab")).refusal(), @r"
    forbidden: this mesh is by invite only
    Ask an admin for a new invite.
    ");
    assert_snapshot!(hub.machine.moot("mesh create lab").refusal(), @r"
    not_found: this is for a team, and local is one user's alone
    `moot join LINK` joins a team, `moot serve` starts one, and `moot mesh use NAME` binds a project.
    ");
}

#[test]
fn mesh_list_shows_an_agent_only_its_own_project() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    alice.moot("mesh use team").in_project("web").text();
    assert_snapshot!(alice.moot("mesh list").json(), @r#"{"schema_version":1,"meshes":[{"name":"local","state":"connected","hub":null,"user":null,"machine":null,"role":null,"projects":[],"queued":0,"entry":[entry],"round_trip_ms":null,"problem":null,"alarms":[],"unaccepted":[],"proposed":null},{"name":"team","state":"connected","hub":"https://127.0.0.1:[port]","user":"alice","machine":"box","role":"owner","projects":["[tmp]/home","[tmp]/web"],"queued":0,"entry":[entry],"round_trip_ms":null,"problem":null,"alarms":[],"unaccepted":[],"proposed":null}]}"#);
    assert_snapshot!(alice.moot("--as web mesh list").in_project("web").text(), @r"
    local: this machine
    team: connected, at https://127.0.0.1:[port]
      you are alice/box, owner
      bound: [tmp]/web
    ");
    assert_snapshot!(alice.moot("--as diary mesh list").in_project("diary").text(), @"local: this machine");
}

#[test]
fn mesh_use_puts_a_projects_agents_in_the_team_and_takes_them_out() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let bob = alice.invite("bob", "");
    let there = |line: &str| bob.moot(line).in_project("web");
    let await_listed = |is_listed| wait_until("the team to hear", || (alice.status("web") != "unlisted") == is_listed);
    there("--as web whoami").text();
    for undo in ["mesh use team --off", "mesh use local"] {
        assert_eq!(there("mesh use team").json()["meshes"][0], "team");
        await_listed(true);
        assert!(there(undo).text().ends_with("is in no team\n"));
        await_listed(false);
    }
    assert_snapshot!(there("mesh use team").json(), @r#"{"schema_version":1,"project":"[tmp]/web","meshes":["team"]}"#);
    assert_snapshot!(there("mesh use lab").refusal(), @r#"
    not_found: no mesh named "lab"
    Your meshes: local, team.
    "#);
}

#[test]
fn mesh_leave_takes_the_machine_out_and_keeps_its_history() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let (bob, cat) = (alice.invite("bob", ""), alice.invite("cat", ""));
    alice.moot("send bob 'Before you go'").text();
    bob.catch_up();
    assert_snapshot!(alice.moot("mesh leave team").refusal(), @r"
    forbidden: the owner cannot be removed while others are in the mesh
    Remove them first.
    ");
    assert_snapshot!(bob.moot("mesh leave team").json(), @r#"{"schema_version":1,"mesh":"team","still_listed":false}"#);
    assert_eq!(column(&bob.moot("history").json()["messages"], "text"), ["Before you go"]);
    assert_snapshot!(bob.moot("mesh leave team").refusal(), @r#"
    not_found: no mesh named "team"
    Your meshes: local.
    "#);
    assert_snapshot!(bob.moot("mesh leave local").refusal(), @r"
    not_found: this is for a team, and local is one user's alone
    `moot join LINK` joins a team, `moot serve` starts one, and `moot mesh use NAME` binds a project.
    ");
    assert_snapshot!(cat.moot("mesh leave team --force").text(), @r"
    left team
    The team lists this machine until someone runs `moot machine remove`.
    ");
    alice.catch_up();
    assert_eq!(column(&alice.moot("user list").json()["users"], "name"), ["alice", "cat"]);
}

#[test]
fn key_backs_up_under_a_passphrase_and_restores_on_a_fresh_machine() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let bob = alice.invite("bob", "");
    let (file, phrase) = (bob.home.join("backup"), "four plain long words\n");
    let key = |machine: &Machine, flag: &str, phrase: &str| machine.moot(flag).arg(&file).stdin(phrase).outcome();
    assert_snapshot!(bob.moot("key").json(), @r#"{"schema_version":1,"key":"[key]","done":[]}"#);
    assert_snapshot!(key(&bob, "key --backup", "short\n").stderr, @r"
    moot: the passphrase has fewer than 8 characters
    Use several words.
    ");
    assert_snapshot!(key(&bob, "key --json --backup", phrase).success(), @r#"{"schema_version":1,"key":"[key]","done":["Saved to [tmp]/home/backup. It holds no mail and no levels."]}"#);
    assert_snapshot!(key(&bob, "key --backup", phrase).stderr, @r"
    moot: [tmp]/home/backup exists already
    Name a new file.
    ");
    let secret = fs::read_to_string(bob.moot_home.join("machine.key")).unwrap();
    assert!(!fs::read_to_string(&file).unwrap().contains(secret.trim()));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0);

    bob.moot("daemon stop").text();
    alice.moot("send bob 'While you were away'").text();
    let fresh = Machine::new();
    assert_snapshot!(key(&fresh, "key --restore", "four wrong long words\n").stderr, @r"
    moot: the passphrase is wrong, or the backup is damaged
    Try the passphrase again.
    ");
    assert_snapshot!(key(&alice, "key --restore", phrase).stderr, @r"
    moot: this machine is in team with another key, which would be lost
    Run `moot mesh leave team` first.
    ");
    assert_snapshot!(key(&fresh, "key --json --restore", phrase).success(), @r#"{"schema_version":1,"key":"[key]","done":["Restored. Do not run the old machine with this key as well.","Back in team as bob/box. `moot mesh use team` binds a project."]}"#);
    assert_eq!(fresh.key(), bob.key());
    assert_eq!(column(&fresh.moot("inbox").json()["messages"], "text"), ["While you were away"]);
    fresh.moot("send alice Back").text();
    catch_up_all(&[&fresh, &alice]);
    assert_eq!(column(&alice.moot("inbox").json()["messages"], "text"), ["Back"]);
}

#[test]
fn doctor_tries_the_key_and_each_hub() {
    let mut hub = Hub::start();
    let alice = hub.found("alice");
    let said = alice.moot("doctor").text();
    let ours: Vec<_> = said.lines().filter(|line| line.contains("seals") || line.contains("mesh team")).collect();
    assert_snapshot!(ours.join("\n"), @r"
    ok  key  [key] signs, verifies, seals and opens
    ok  mesh team  https://127.0.0.1:[port] answers in [span] ms
    ");
    hub.kill();
    assert_snapshot!(alice.complaint("mesh team"), @r"
    failed: the hub at https://127.0.0.1:[port] is out of reach: Connection refused (os error 111)
    Check the network, and that `moot serve` runs.
    ");
    fs::write(alice.moot_home.join("machine.key"), "torn").unwrap();
    assert_snapshot!(alice.complaint("key"), @r"
    failed: [tmp]/moot/machine.key holds no key
    Restore it with `moot key --restore`.
    ");
}
