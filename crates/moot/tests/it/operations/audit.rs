use agentmoot_hub::{Db, Location};
use insta::assert_snapshot;
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Clock, Hub, Machine, column, signal, wait_until};

/// Each entry as `kind actor target: detail`, with its count.
fn trail(machine: &Machine, flags: &str) -> String {
    let listed = machine.moot(&format!("audit list {flags}")).json();
    let person = agentmoot_host::user_name();
    let line = |entry: &serde_json::Value| {
        let [kind, actor, target, detail] =
            ["kind", "actor", "target", "detail"].map(|key| entry[key].as_str().unwrap());
        let actor = if actor == person.as_str() { "[user]" } else { actor };
        format!("{kind} {actor} {target}: {detail} x{}\n", entry["count"])
    };
    listed["entries"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn audit_list_has_each_attempt_and_change_and_nobodys_words() {
    let machine = Machine::new();
    machine.mailboxes(&["web", "api"]);
    let id = machine.moot("--as web send api 'the launch is on Friday'").id();
    for line in ["channel create build", "--as api channel join build", "perm set notify --channel build"] {
        machine.moot(line).text();
    }
    for line in ["grant add skill", "config set guard.chain 4", "posture set web ask", "kick --channel build api"] {
        machine.moot(line).text();
    }
    let held = machine.moot("--as web send api 'Friday, really'").id();
    machine.moot("deny --note Friday").arg(&held).text();
    machine.moot("--as api send nobody Friday").refusal();
    machine.moot("--as api install").refusal();
    machine.agent("docs").start().call("approve", json!({ "approval": held })).unwrap_err();
    assert_snapshot!(trail(&machine, ""), @r#"
    member [user]/[machine]/web [user]/[machine]/web: added x1
    member [user]/[machine]/api [user]/[machine]/api: added x1
    delivered [user]/[machine]/web [user]/[machine]/api: 23 bytes x1
    member moot #build: created x1
    member [user]/[machine]/api #build: joined x1
    level [user] channel #build: notify x1
    grant [user] every agent: granted skill x1
    setting [user] guard.chain: 4 x1
    posture [user] [user]/[machine]/web: ask x1
    member [user]/[machine]/api #build: is in it no more x1
    held [user]/[machine]/web approvals: wants to send this to [user]/[machine]/api (its posture is ask) x1
    verdict [user] [user]/[machine]/web: denied: wants to send this to [user]/[machine]/api (its posture is ask) x1
    delivered moot [user]/[machine]/web: 95 bytes x1
    delivered [user] [user]/[machine]/web: 30 bytes x1
    refused [user]/[machine]/api send: no agent named "nobody" x1
    refused [user]/[machine]/api install: only a person may run `install`, and this is an agent x1
    member [user]/[machine]/docs [user]/[machine]/docs: added x1
    refused [user]/[machine]/docs approve: only a person may run `approve`, and this is an agent x1
    "#);
    assert!(!machine.moot("audit list").text().contains("Friday"));
    assert_snapshot!(machine.moot("audit list --about").arg(id).json(), @r#"{"schema_version":1,"entries":[{"seq":3,"at":"[time]","kind":"delivered","actor":"[user]/[machine]/web","target":"[user]/[machine]/api","detail":"23 bytes","mesh":null,"id":"[id]","count":1}],"more":false}"#);
    assert_eq!(trail(&machine, "--kind held,refused --actor API --since 1h").lines().count(), 2);
    assert_eq!(trail(&machine, "--target '#build' --kind level").lines().count(), 1);
    let page = machine.moot("audit list --before 4 --limit 2").json();
    assert_eq!((&page["entries"][0]["seq"], &page["more"]), (&json!(2), &json!(true)));
    assert_snapshot!(machine.moot("--as api audit list").refusal(), @r"
    forbidden: only a person may run `audit.list`, and this is an agent
    Ask your person to run `moot audit list` in a terminal of their own.
    ");
}

#[test]
fn audit_list_has_repeated_refusals_as_counts() {
    let machine = Machine::new();
    let mut api = machine.agent("api").start();
    for number in 0..50 {
        api.try_tool("send", json!({ "to": format!("nobody-{number}"), "text": "hello" })).unwrap_err();
    }
    assert_snapshot!(trail(&machine, "--kind refused"), @r#"
    refused [user]/[machine]/api send: no agent named "nobody-0" x1
    refused [user]/[machine]/api send: no agent named "nobody-49" x49
    "#);
}

#[test]
fn audit_list_has_a_teams_changes_and_mail_on_each_machine() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let bob = alice.invite("bob", "");
    for line in ["channel create plans --visibility private", "acl add --channel plans bob", "send bob hello"] {
        alice.moot(line).text();
    }
    alice.moot("user remove bob").text();
    wait_until("bob to hear of it", || trail(&bob, "").contains("bob: removed"));
    let without_keys = |machine| {
        let words = trail(machine, "--mesh team");
        words
            .split(' ')
            .map(|word| if word.starts_with("moot1") { "[key]:" } else { word })
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_snapshot!(without_keys(&alice).replace(alice.home.to_str().unwrap(), "[home]"), @r"
    member [user] [home]: bound x1
    member alice/box [key]: founded the mesh x1
    member alice/box an invite: made for 1 as member x1
    member bob/box [key]: enrolled by an invite x1
    member alice #plans: created, private x1
    member alice/box #plans: admitted bob x1
    delivered alice bob: 5 bytes x1
    member alice/box bob: removed x1
    ");
    assert!(without_keys(&bob).contains("delivered alice bob: 5 bytes"));
    assert_eq!(column(&alice.moot("audit verify").json()["teams"], "mesh"), ["team"]);
}

/// A machine whose trail has five entries.
fn with_trail() -> Machine {
    let machine = Machine::new();
    machine.mailboxes(&["web", "api"]);
    ["one", "two", "three"].into_iter().for_each(|text| drop(machine.moot("--as web send api").arg(text).text()));
    machine
}

fn tamper(machine: &Machine, sql: &'static str) {
    let db = Db::open(&Location::File(machine.moot_home.join("moot.db")), &agentmoot_daemon::MIGRATIONS).unwrap();
    assert!(db.run(sql, &[]).unwrap() > 0);
}

fn complaint(machine: &Machine) -> String {
    machine.moot("audit verify").refusal().lines().next().unwrap().into()
}

#[test]
fn audit_verify_names_the_first_entry_that_was_edited_deleted_or_cut_off() {
    for (sql, expected) in [
        ("UPDATE audit SET actor = 'x' WHERE seq IN (3, 4)", "entry 3 of the audit trail was changed"),
        ("UPDATE audit SET at = at + 1 WHERE seq = 5", "entry 5 of the audit trail was changed"),
        ("UPDATE audit SET at = 0 WHERE seq < 4", "entry 1 of the audit trail was changed"),
        ("UPDATE audit SET kind = 'nothing' WHERE seq = 2", "entry 2 of the audit trail was changed"),
        ("DELETE FROM audit WHERE seq = 1", "entry 1 of the audit trail was removed"),
        ("DELETE FROM audit WHERE seq = 3", "entry 3 of the audit trail was removed"),
        ("DELETE FROM audit WHERE seq > 3", "entry 4 of the audit trail was"),
        ("DELETE FROM audit", "entry 1 of the audit trail was"),
    ] {
        for is_running in [true, false] {
            let machine = with_trail();
            machine.daemon().filter(|_| !is_running).into_iter().for_each(|daemon| signal(daemon, Signal::KILL));
            tamper(&machine, sql);
            assert!(complaint(&machine).contains(expected), "{sql}: {}", complaint(&machine));
            // Later entries and a restart cover nothing up.
            ["four", "five", "six"].into_iter().for_each(|text| drop(machine.moot("send api").arg(text).text()));
            machine.moot("daemon stop").text();
            assert!(complaint(&machine).contains(expected), "{sql}: {}", complaint(&machine));
        }
    }
}

#[test]
fn audit_verify_holds_the_trail_to_a_head_that_was_kept_elsewhere() {
    let machine = with_trail();
    let verified = machine.moot("audit verify").json();
    let head = verified["head"].as_str().unwrap();
    assert_snapshot!(verified.to_string().replace(&head[2..], "[hash]"), @r#"{"schema_version":1,"entries":5,"head":"5:[hash]","teams":[]}"#);
    machine.moot("audit verify --head").arg(head).text();
    machine.moot("daemon stop").text();
    tamper(&machine, "DELETE FROM audit WHERE seq > 3");
    std::fs::remove_file(machine.moot_home.join("audit.head")).unwrap();
    assert_snapshot!(machine.moot("audit verify --head").arg(head).refusal(), @r"
    untrusted: entry 4 of the audit trail was cut off, with all that followed
    Something other than moot has changed moot.db, or it was restored from a backup.
    ");
    assert_snapshot!(machine.moot("audit verify --head five").refusal(), @r"
    invalid_input: that is not a head
    Give it as `moot audit verify` printed it: N:HASH.
    ");
    assert_snapshot!(machine.moot("--as api audit verify").refusal(), @r"
    forbidden: only a person may run `audit.verify`, and this is an agent
    Ask your person to run `moot audit verify` in a terminal of their own.
    ");
}

#[test]
fn audit_verify_passes_after_pruning_and_notes_a_store_that_was_replaced() {
    let machine = with_trail();
    machine.moot("config set audit.keep 1ms").text();
    wait_until("old entries to go", || !trail(&machine, "").contains("delivered"));
    machine.moot("config set audit.keep 1d").text();
    machine.moot("daemon stop").text();
    assert!(machine.moot("audit verify").json()["entries"].as_u64().unwrap() < 3);
    machine.moot("daemon stop").text();
    std::fs::remove_file(machine.moot_home.join("moot.db")).unwrap();
    assert_snapshot!(trail(&machine, ""), @"alarm moot the audit trail: it follows another store's, which had come to entry 7 x1");
}

#[test]
fn audit_verify_names_a_backdated_entry_for_as_long_as_entries_are_kept() {
    let machine = with_trail();
    machine.moot("daemon stop").text();
    tamper(&machine, "UPDATE audit SET at = 0");
    let clock = Clock::start(&machine);
    machine.moot("info").text();
    clock.advance(89 * 86_400);
    assert!(complaint(&machine).contains("entry 1 of the audit trail was changed"));
    clock.advance(2 * 86_400);
    assert_eq!(machine.moot("audit verify").json()["entries"], 0);
}

#[test]
fn audit_list_leaves_out_a_credential_that_a_refusal_quotes() {
    let machine = Machine::new();
    machine.moot("--as api send").arg(["ghp_", "q7Zx2Lm9Kd4Rt8Vb1Nc6Hs3Wy5Pf0Gj7Ue2A"].concat()).arg("web").refusal();
    assert_snapshot!(trail(&machine, "--kind refused"), @r#"refused [user]/[machine]/api send: no agent named "ghp_[36 bytes hidden]" x1"#);
}
