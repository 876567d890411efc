use insta::assert_snapshot;

use super::teams::on_terminal;
use crate::harness::{Hub, Machine, catch_up_all, column, wait_until};

fn refusal_of(link: &str) -> String {
    Machine::new().moot("join --user late").arg(link).refusal()
}

fn mail(machine: &Machine) -> Vec<String> {
    column(&machine.moot("inbox").json()["messages"], "text").into_iter().map(Into::into).collect()
}

#[test]
fn invite_create_lets_in_as_many_as_it_says_in_its_role() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    assert_snapshot!(alice.moot("invite create").json(), @r#"{"schema_version":1,"url":"https://127.0.0.1:[port]/join/team#[token]","id":"[id]","mesh":"team","by":"alice","role":"member","channels":[],"uses":1,"used":0,"expires_at":"[time]","state":"open"}"#);
    assert_snapshot!(alice.moot("invite create --uses 2").text(), @r"
    moot join 'https://127.0.0.1:[port]/join/team#[token]'
    Whoever runs this joins team as member: 2 uses, until [time].
    Pass it on privately. `moot invite revoke [id]` takes it back.
    ");
    let link = alice.link("invite create --uses 2 --role admin");
    let (ann, _bob) = (Machine::joined(&link, "ann"), Machine::joined(&link, "bob"));
    assert_snapshot!(refusal_of(&link), @r"
    forbidden: the invite is used up
    Ask an admin for a new invite.
    ");
    assert_snapshot!(ann.moot("invite create --role admin").refusal(), @r"
    forbidden: only the owner may invite an admin
    `moot user list` shows the roles.
    ");
    let cat = ann.invite("cat", "");
    assert_snapshot!(cat.moot("invite create").refusal(), @r"
    forbidden: only an admin may invite
    `moot user list` shows the roles.
    ");
    assert_eq!(column(&cat.moot("user list").json()["users"], "role"), ["owner", "admin", "admin", "member"]);
    assert_snapshot!(alice.moot("invite create --role owner").refusal(), @r"
    usage: invalid value 'owner' for '--role <ROLE>' [possible values: member, admin]
    For more information, try '--help'.
    ");
    assert_snapshot!(alice.moot("invite create --uses 0").refusal(), @r"
    usage: invalid value '0' for '--uses <N>': number would be zero for non-zero type
    For more information, try '--help'.
    ");
    assert_snapshot!(hub.machine.moot("invite create").refusal(), @r"
    not_found: this is for a team, and local is one user's alone
    `moot join LINK` joins a team, `moot serve` starts one, and `moot mesh use NAME` binds a project.
    ");
}

#[test]
fn invite_create_expires_and_a_huge_expiry_does_not_overflow() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let brief = alice.link("invite create --expires 1");
    assert_snapshot!(alice.moot("invite create --expires 0").refusal(), @r"
    invalid_input: the invite would expire at once
    Give a time, such as 7d.
    ");
    assert_snapshot!(alice.moot("invite create --expires 99999999999999999999d").refusal(), @r#"
    usage: "99999999999999999999d" is not a duration
    Write it like 90, 90s, 5m, 2h or 7d, up to 3650d.
    "#);
    for huge in ["3651d", "106751991167d", "9223372036854775"] {
        assert!(alice.moot("invite create --expires").arg(huge).refusal().ends_with("up to 3650d."));
    }
    let _bob = alice.invite("bob", "--expires 3650d --uses 4294967295");
    wait_until("the invite to expire", || alice.moot("invite list --all").json()["invites"][0]["state"] == "expired");
    assert_snapshot!(refusal_of(&brief), @r"
    forbidden: the invite is expired
    Ask an admin for a new invite.
    ");
}

#[test]
fn invite_create_opens_a_private_channel_and_draws_a_code() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    alice.moot("channel create plans --visibility private --topic Launch").text();
    assert_snapshot!(alice.moot("invite create --channel plnas").refusal(), @r"
    not_found: no channel named #plnas
    `moot channel create plnas` makes it.
    ");
    assert_eq!(alice.moot("invite list --all").json()["invites"], serde_json::json!([]));
    let made = alice.moot("invite create --channel plans --qr").json();
    let code = made["qr"].as_str().unwrap();
    assert!(code.lines().count() > 20 && code.lines().all(|line| line.chars().count() <= 80), "{code}");
    assert!(code.chars().all(|c| " ▀▄█\n".contains(c)), "{code}");
    let bob = Machine::new();
    assert_eq!(bob.moot("join --user bob").arg(made["url"].as_str().unwrap()).json()["channels"][0], "#plans");
    bob.moot("channel join plans").text();
    alice.catch_up();
    alice.moot("send '#plans' Friday").text();
    bob.catch_up();
    assert_eq!(mail(&bob), ["Friday"]);
}

#[test]
fn invite_list_shows_no_secret_and_a_member_only_their_own() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let bob = alice.invite("bob", "");
    assert_snapshot!(alice.moot("invite list").text(), @"No open invites. `moot invite create` makes one.");
    alice.link("invite create --uses 3");
    bob.link("machine invite");
    catch_up_all(&[&bob, &alice]);
    assert_snapshot!(alice.moot("invite list --all").text(), @r"
    [id]  used up  member  by alice  1 of 1 used  until [time]
    [id]  open  member  by alice  0 of 3 used  until [time]
    [id]  open  machine  by bob  0 of 1 used  until [time]
    ");
    assert_snapshot!(bob.moot("invite list --all").json(), @r#"{"schema_version":1,"invites":[{"id":"[id]","mesh":"team","by":"bob","role":null,"channels":[],"uses":1,"used":0,"expires_at":"[time]","state":"open"}]}"#);
}

#[test]
fn invite_revoke_is_for_its_maker_or_an_admin() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let bob = alice.invite("bob", "");
    let (hers, his) = (alice.moot("invite create").json(), bob.moot("machine invite").json());
    let [hers, link, his] = [&hers["id"], &hers["url"], &his["id"]].map(|text| text.as_str().unwrap());
    catch_up_all(&[&alice, &bob]);
    assert_snapshot!(bob.moot("invite revoke").arg(hers).refusal(), @r"
    forbidden: only an admin may revoke another's invite
    `moot user list` shows the roles.
    ");
    assert_snapshot!(alice.moot("invite revoke").arg(hers).json(), @r#"{"schema_version":1,"invites":[{"id":"[id]","mesh":"team","by":"alice","role":"member","channels":[],"uses":1,"used":0,"expires_at":"[time]","state":"revoked"}]}"#);
    assert_snapshot!(refusal_of(link), @r"
    forbidden: the invite is revoked
    Ask an admin for a new invite.
    ");
    assert_eq!(alice.moot("invite revoke").arg(his).json()["invites"][0]["state"], "revoked");
    assert_snapshot!(alice.moot("invite revoke").arg(link).refusal(), @r"
    not_found: no invite has that id
    `moot invite list` shows the ids.
    ");
}

#[test]
fn machine_invite_brings_in_ones_own_machine_once_with_the_levels() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let bob = alice.invite("bob", "");
    alice.moot("channel create build").text();
    for words in ["act --user bob", "mute --channel build", "converse --direct"] {
        alice.moot(&format!("perm set {words}")).text();
    }
    assert_snapshot!(alice.moot("machine invite").json(), @r#"{"schema_version":1,"url":"https://127.0.0.1:[port]/join/team#[token]","id":"[id]","mesh":"team","by":"alice","role":null,"channels":[],"uses":1,"used":0,"expires_at":"[time]","state":"open"}"#);
    let (link, desk) = (alice.link("machine invite --levels"), Machine::new());
    assert_snapshot!(desk.moot("join --machine box").arg(&link).refusal(), @r"
    name_taken: alice has a machine named box already
    Give this one another name.
    ");
    assert_snapshot!(desk.moot("join --machine desk").arg(&link).json(), @r#"{"schema_version":1,"mesh":"team","hub":"https://127.0.0.1:[port]","user":"alice","machine":"desk","role":"owner","project":"[tmp]/home","agents":[],"level":"converse","channels":[],"entry":{"open":false,"admins":[]}}"#);
    assert_snapshot!(desk.moot("perm show").text(), @r"
    user bob  in team  act  agents may act on it
    channel #build  in team  mute  it is not shown
    direct  in team  converse  agents may answer, but change nothing
    default  notify  agents only pass it on to you
    ");
    assert_snapshot!(Machine::new().moot("join").arg(&link).refusal(), @r"
    forbidden: the invite is used up
    Ask an admin for a new invite.
    ");
    bob.catch_up();
    bob.moot("send alice 'To both'").text();
    for machine in [&alice, &desk] {
        machine.catch_up();
        assert_eq!(mail(machine), ["To both"]);
    }
}

#[test]
fn machine_invite_asks_on_a_terminal_whether_to_copy_the_levels() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    alice.moot("perm set act").text();
    for (name, answer, level) in [("desk", "\n", "act"), ("lab", "n\n", "notify")] {
        let said = on_terminal(&alice, "machine invite", "", answer);
        assert!(said.contains("Copy your levels"), "{said}");
        let link = said.split('\'').nth(1).unwrap();
        assert_eq!(Machine::new().moot("join --machine").arg(name).arg(link).json()["level"], level);
    }
}

#[test]
fn machine_add_lets_in_one_key_by_a_link_with_no_secret() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let desk = Machine::new();
    assert_snapshot!(alice.moot("machine add desk nonsense").refusal(), @r#"
    invalid_input: "nonsense" is not a machine's key
    `moot key` on that machine prints it.
    "#);
    assert_snapshot!(alice.moot("machine add box").arg(desk.key()).refusal(), @r"
    name_taken: alice has a machine named box already
    Give this one another name.
    ");
    assert_snapshot!(alice.moot("machine add twin").arg(alice.key()).refusal(), @r"
    conflict: a machine with that key is in the mesh already
    `moot machine list` shows it.
    ");
    let added = alice.moot("machine add desk").arg(desk.key()).json();
    assert_snapshot!(added, @r#"{"schema_version":1,"machine":"alice/desk","url":"https://127.0.0.1:[port]/join/team#[token]"}"#);
    let link = added["url"].as_str().unwrap();
    assert_snapshot!(Machine::new().moot("join").arg(link).refusal(), @r"
    forbidden: the link is for a machine with another key
    `moot key` prints this one's, for `moot machine add` on your other machine.
    ");
    assert_snapshot!(desk.moot("join").arg(link).json(), @r#"{"schema_version":1,"mesh":"team","hub":"https://127.0.0.1:[port]","user":"alice","machine":"desk","role":"owner","project":"[tmp]/home","agents":[],"level":"notify","channels":[],"entry":{"open":false,"admins":[]}}"#);
}

#[test]
fn machine_list_shows_who_is_online() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let bob = alice.invite("bob", "");
    let await_online =
        |online| wait_until("news of bob", || alice.moot("machine list").json()["machines"][1]["online"] == online);
    await_online(true);
    assert_snapshot!(alice.moot("machine list").json(), @r#"{"schema_version":1,"mesh":"team","url":"https://127.0.0.1:[port]/join/team#[token]","machines":[{"user":"alice","name":"box","key":"[key]","online":true,"this":true,"since":"[time]"},{"user":"bob","name":"box","key":"[key]","online":true,"this":false,"since":"[time]"}]}"#);
    bob.moot("daemon stop").text();
    await_online(false);
    assert_snapshot!(alice.moot("machine list").text(), @r"
    alice/box  this machine  since [day]  [key]
    bob/box  offline  since [day]  [key]
    ");
}

#[test]
fn machine_remove_cuts_one_machine_off_with_its_invites() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let (bob, desk) = (alice.invite("bob", ""), Machine::new());
    desk.moot("join --machine desk").arg(bob.link("machine invite")).text();
    let link = desk.link("machine invite");
    bob.catch_up();
    assert_snapshot!(bob.moot("machine remove box").refusal(), @r"
    invalid_input: bob/box is this machine
    Run `moot mesh leave team`.
    ");
    assert_snapshot!(bob.moot("machine remove alice/box").refusal(), @r"
    forbidden: only the owner may remove what is the owner's
    `moot user list` shows the roles.
    ");
    assert_snapshot!(bob.moot("machine remove attic").refusal(), @r#"
    not_found: no machine named "attic"
    `moot machine list` shows each as USER/MACHINE.
    "#);
    assert_snapshot!(bob.moot("machine remove desk").json(), @r#"{"schema_version":1,"mesh":"team","removed":"bob/desk"}"#);
    wait_until("the link to be cut", || desk.moot("mesh list").json()["meshes"][1]["state"] == "failed");
    assert_snapshot!(desk.moot("send alice hello").refusal(), @r"
    forbidden: this machine was removed from team
    `moot mesh leave team` forgets the team, and a new invite joins it again.
    ");
    assert_snapshot!(Machine::new().moot("join").arg(link).refusal(), @r"
    forbidden: the invite is revoked
    Ask an admin for a new invite.
    ");
    alice.moot("machine remove bob/box").text();
    assert_eq!(column(&alice.moot("user list").json()["users"], "name"), ["alice"]);
}

#[test]
fn user_list_shows_roles_and_machines() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let bob = alice.invite("bob", "--role admin");
    assert_snapshot!(bob.moot("--as api user list").json(), @r#"{"schema_version":1,"mesh":"team","users":[{"name":"alice","role":"owner","machines":["box"],"since":"[time]"},{"name":"bob","role":"admin","machines":["box"],"since":"[time]"}]}"#);
    assert_snapshot!(alice.moot("user list").text(), @r"
    alice  owner  box
    bob  admin  box
    ");
    assert_snapshot!(alice.moot("user list --mesh local").refusal(), @r"
    not_found: this is for a team, and local is one user's alone
    `moot join LINK` joins a team, `moot serve` starts one, and `moot mesh use NAME` binds a project.
    ");
}

#[test]
fn user_remove_needs_a_higher_role_and_tells_the_user() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let (ann, bob) = (alice.invite("ann", "--role admin"), alice.invite("bob", ""));
    ann.catch_up();
    assert_snapshot!(ann.moot("user remove alice").refusal(), @r"
    forbidden: only the owner may remove what is the owner's
    `moot user list` shows the roles.
    ");
    assert_snapshot!(bob.moot("user remove ann").refusal(), @r"
    forbidden: only the owner may remove an admin or their machine
    `moot user list` shows the roles.
    ");
    assert_snapshot!(ann.moot("user remove ann").refusal(), @r"
    invalid_input: ann is you
    Run `moot mesh leave team` on each machine.
    ");
    assert_snapshot!(ann.moot("user remove bobb").refusal(), @r#"
    not_found: team has no user named "bobb"
    Did you mean bob?
    "#);
    assert_snapshot!(ann.moot("user remove bob").json(), @r#"{"schema_version":1,"mesh":"team","removed":"bob"}"#);
    assert_snapshot!(bob.moot("inbox --wait 60").json()["messages"][0]["text"], @r#""team: this machine was removed from team. `moot mesh leave team` forgets the team, and a new invite joins it again.""#);
    assert_snapshot!(ann.moot("send bob hello").refusal(), @r#"
    not_found: no agent named "bob"
    `peers` lists who is here.
    "#);
    assert_snapshot!(bob.moot("mesh leave team").json(), @r#"{"schema_version":1,"mesh":"team","still_listed":false}"#);
}

#[test]
fn verify_shows_both_people_the_same_number() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    assert_snapshot!(alice.moot("verify").text(), @"Nobody else is in the team yet.");
    let (bob, _cat) = (alice.invite("bob", ""), alice.invite("cat", ""));
    let numbers = alice.moot("verify").json();
    assert_eq!(numbers["users"][0]["number"], bob.moot("verify alice").json()["users"][0]["number"]);
    assert_ne!(numbers["users"][0]["number"], numbers["users"][1]["number"]);
    assert_snapshot!(alice.moot("verify bob --accept").json(), @r#"{"schema_version":1,"mesh":"team","users":[{"user":"bob","number":"[number]","accepted":true,"changed":false}]}"#);
    assert_snapshot!(alice.moot("verify").text(), @r"
    bob  accepted  [number]
    cat  not compared  [number]
    Compare in person or on a call. If they see the same number: `moot verify USER --accept`.
    ");
    assert_snapshot!(alice.moot("verify --accept").refusal(), @r"
    usage: the following required arguments were not provided: <USER>
    Usage: moot verify --accept --json <USER>
    For more information, try '--help'.
    ");
    assert_snapshot!(alice.moot("verify dan").refusal(), @r#"
    not_found: team has no user named "dan"
    `moot user list` shows them.
    "#);
}

#[test]
fn verify_holds_mail_to_and_from_a_changed_key_until_it_is_accepted() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let _old = alice.invite("bob", "");
    alice.moot("user remove bob").text();
    let bob = alice.invite("bob", "");
    assert_snapshot!(alice.moot("send bob secret").refusal(), @r"
    untrusted: bob has another key than the bob before
    A person must compare and accept it: `moot verify bob --mesh team`.
    ");
    let first = bob.moot("send alice 'It is me'").id();
    bob.moot("send alice Really").text();
    catch_up_all(&[&alice, &bob]);
    assert_snapshot!(mail(&alice).join("\n"), @"bob wrote with a new key. Their mail waits for `moot verify bob --mesh team`.");
    assert!(!alice.moot("history").text().contains("It is me"));
    assert_snapshot!(bob.moot("inbox --wait 60").json()["messages"][0]["text"], @r#""Held: [id] waits until alice accepts your person's new key with `moot verify`.""#);
    assert_snapshot!(bob.state(&first), @"stored: its machine has not put it in a mailbox");
    assert_snapshot!(alice.moot("verify").text(), @r"
    bob  CHANGED  [number]
    Compare in person or on a call. If they see the same number: `moot verify USER --accept`.
    ");
    assert_snapshot!(alice.complaint("mesh team"), @r"
    failed: bob has a new key
    Run `moot verify bob --mesh team`.
    ");

    alice.moot("daemon stop").text();
    alice.moot("verify bob --accept").text();
    assert_eq!(mail(&alice), ["It is me", "Really"]);
    alice.moot("send bob secret").text();
    bob.catch_up();
    assert!(mail(&bob).contains(&"secret".into()));
}

#[test]
fn a_user_who_is_put_out_takes_their_invite_along_but_one_who_leaves_does_not() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    for removal in ["user remove bob", "machine remove bob/box"] {
        let link = alice.link("invite create --uses 5");
        Machine::joined(&link, "cat").moot("mesh leave team").text();
        let _bob = Machine::joined(&link, "bob");
        alice.catch_up();
        assert!(alice.moot(removal).text().contains("that they came by has ended too"));
        assert!(refusal_of(&link).contains("the invite is revoked"));
    }
}
