use insta::assert_snapshot;
use serde_json::json;

use crate::harness::{Machine, column};

#[test]
fn peers_lists_the_others_with_the_running_ones_first() {
    let machine = Machine::new();
    assert!(machine.moot("peers").text().contains("No other agent has connected yet"));
    machine.mailboxes(&["api", "docs"]);
    let _web = machine.agent("web").start();
    assert_eq!(column(&machine.moot("peers").json()["peers"], "name"), ["web", "api", "docs"]);
    assert_eq!(column(&machine.moot("--as api peers").json()["peers"], "name"), ["web", "docs"]);
}

#[test]
fn peers_searches_names_and_roles() {
    let machine = Machine::new();
    machine.mailboxes(&["api", "web"]);
    machine.moot("--as web channel join @reviewers --role security").text();
    assert_eq!(column(&machine.moot("peers security").json()["peers"], "name"), ["web"]);
    assert_snapshot!(machine.moot("peers zebra").json()["note"], @r#""Nothing matches among 2 agents. Leave the query out to list them.""#);
    assert_snapshot!(machine.moot("peers").arg("x".repeat(201)).refusal(), @r"
    too_large: the query has 201 bytes, and the limit is 200
    Shorten it.
    ");
}

#[test]
fn whoami_is_the_person_unless_a_name_is_given() {
    let machine = Machine::new();
    let person = machine.moot("whoami").json();
    assert_eq!(person["kind"], "person");
    assert_snapshot!(machine.moot("whoami --as API").json()["address"], @r#""[user]/[machine]/api""#);
    assert_snapshot!(machine.moot("whoami --as").arg(person["name"].as_str().unwrap()).refusal(), @r#"
    name_taken: the name "[user]" belongs to [user]
    Choose another name.
    "#);
    assert_snapshot!(machine.moot("whoami --as moot").refusal(), @r#"
    name_taken: the name "moot" belongs to moot
    Choose another name.
    "#);
    assert_snapshot!(machine.moot("whoami --as ../x").refusal(), @r#"
    invalid_input: "../x" is not a name
    Use up to 64 of a-z, 0-9, '-', '_' and '.', starting with a letter or digit.
    "#);
    assert_snapshot!(machine.moot("whoami --mesh team").refusal(), @r#"
    not_found: no mesh named "team"
    Your meshes: local.
    "#);
}

#[test]
fn agent_rename_keeps_mail_and_channels() {
    let machine = Machine::new();
    machine.moot("--as api channel create build").text();
    machine.moot("send api before").text();
    assert_snapshot!(machine.moot("agent rename api backend").json(), @r#"{"schema_version":1,"was":"[user]/[machine]/api","address":"[user]/[machine]/backend"}"#);
    machine.moot("send '#build' after").text();
    assert_eq!(machine.inbox("backend"), ["before", "Your person renamed you from api to backend.", "after"]);
    assert_snapshot!(machine.moot("send api hello").refusal(), @r#"
    not_found: no agent named "api"
    `peers` lists who is here.
    "#);
}

#[test]
fn agent_rename_refuses_a_taken_name_and_an_agent_that_renames_another() {
    let machine = Machine::new();
    machine.mailboxes(&["api", "web"]);
    assert_snapshot!(machine.moot("agent rename api web").refusal(), @r#"
    name_taken: the name "web" belongs to [user]/[machine]/web
    Choose another name.
    "#);
    assert_snapshot!(machine.moot("agent rename '#build' x").refusal(), @r"
    invalid_input: #build is not an agent
    `peers` lists the agents.
    ");
    assert_snapshot!(machine.moot("--as web agent rename api x").refusal(), @r"
    forbidden: an agent may change only itself
    Ask your person.
    ");
    assert_snapshot!(machine.moot("--as web agent rename web site").text(), @"[user]/[machine]/web is now [user]/[machine]/site");
}

#[test]
fn agent_remove_tells_the_senders_and_passes_nothing_to_the_next_of_that_name() {
    let machine = Machine::new();
    machine.moot("--as api channel create build").text();
    let id = machine.moot("--as web send api hello").id();
    assert_snapshot!(machine.moot("agent remove api").json(), @r#"{"schema_version":1,"address":"[user]/[machine]/api","unread":1}"#);
    assert_snapshot!(machine.inbox("web").join("\n"), @"Refused: api was removed before it read 1 message of yours ([id]).");
    assert_snapshot!(machine.state(&id), @"refused: the agent was removed before it read this");

    machine.mailboxes(&["api"]);
    machine.moot("send '#build' news").text();
    assert!(machine.inbox("api").is_empty());
}

#[test]
fn agent_remove_refuses_a_running_agent_and_any_caller_but_the_person() {
    let machine = Machine::new();
    let _api = machine.agent("api").start();
    assert_snapshot!(machine.moot("agent remove api").refusal(), @r"
    conflict: api is running
    Close it first.
    ");
    assert_snapshot!(machine.moot("agent remove moot").refusal(), @r"
    invalid_input: moot is not an agent
    `peers` lists the agents.
    ");
    assert_snapshot!(machine.moot("--as web agent remove api").refusal(), @r"
    forbidden: only a person may run `agent.remove`, and this is an agent
    Ask your person to run `moot agent remove` in a terminal of their own.
    ");
}

#[test]
fn peers_says_what_each_is_and_whether_it_can_be_woken() {
    let machine = Machine::new();
    std::fs::write(machine.folder("api/.git").join("HEAD"), "ref: refs/heads/oauth\n").unwrap();
    let api = machine.agent("api").claude("one");
    let mut web = machine.agent("web").start();
    api.hook_until("blocked", "PermissionRequest", json!({ "model": "m1" }));
    machine.moot("profile set --agent api --title Backend --summary 'Moving auth' --capabilities rust,sql").text();
    machine.moot("send api hello").text();
    assert_snapshot!(machine.moot("peers backend").json()["peers"], @r#"[{"address":"[user]/[machine]/api","name":"api","kind":"agent","status":"blocked","since":"[time]","unsure":false,"blocked_on":"dialog","wakeable":true,"wake":"doorbell","client":"claude","model":"m1","project":"[tmp]/api","branch":"oauth","title":"Backend","summary":"Moving auth","capabilities":["rust","sql"],"hidden":false,"channels":[],"unread":1,"sent":0,"received":1}]"#);
    assert_snapshot!(web.tool("peers", json!({})).lines().nth(1).unwrap(), @r#"api blocked on a dialog 0s claude wakeable in api (oauth) 1 unread "Backend" "Moving auth" can "rust, sql""#);
    assert!(api.moot("peers").text().contains("no wake: reads inbox"));
}

#[test]
fn profile_set_makes_an_agent_easy_to_find() {
    let machine = Machine::new();
    machine.mailboxes(&["api", "db", "web"]);
    assert_snapshot!(machine.moot("--as db profile set --title 'Database owner' --capabilities postgres,migrations").json(), @r#"{"schema_version":1,"title":"Database owner","summary":null,"capabilities":["postgres","migrations"],"model":null,"hidden":false}"#);
    machine.moot("--as api profile set --summary 'Waiting for a migration'").text();
    assert_eq!(column(&machine.moot("peers 'who knows migration?'").json()["peers"], "name"), ["db", "api"]);
    assert_snapshot!(machine.moot("--as db profile set --title ''").json(), @r#"{"schema_version":1,"title":null,"summary":null,"capabilities":["postgres","migrations"],"model":null,"hidden":false}"#);
}

#[test]
fn profile_set_hides_an_agent_from_listings_and_everyone_but_not_from_direct_mail() {
    let machine = Machine::new();
    machine.mailboxes(&["api", "ghost", "web"]);
    machine.moot("--as ghost profile set --hidden").text();
    assert_eq!(column(&machine.moot("--as api peers --all").json()["peers"], "name"), ["web"]);
    assert_eq!(column(&machine.moot("peers --all").json()["peers"], "name"), ["api", "ghost", "web"]);
    machine.moot("--as api send * all").text();
    machine.moot("--as api send ghost direct").text();
    machine.moot("--as ghost profile set --hidden false").text();
    machine.moot("--as api send * again").text();
    assert_eq!(machine.inbox("ghost"), ["direct", "again"]);
}

#[test]
fn profile_set_refuses_another_agent_and_an_essay() {
    let machine = Machine::new();
    machine.mailboxes(&["api", "web"]);
    assert_snapshot!(machine.moot("--as api profile set --agent web --title x").refusal(), @r"
    forbidden: an agent may change only itself
    Ask your person.
    ");
    assert_snapshot!(machine.moot("profile set --title x").refusal(), @r"
    usage: this is for an agent
    Say which with --agent.
    ");
    assert_snapshot!(machine.moot("--as api profile set --summary").arg("x".repeat(201)).refusal(), @r"
    too_large: the summary has 201 bytes, and the limit is 200
    Shorten it.
    ");
}

#[test]
fn peers_keeps_count_of_unread_mail() {
    let machine = Machine::new();
    let mut api = machine.agent("api").start();
    machine.moot("channel create build").text();
    api.tool("join", json!({ "channel": "#build" }));
    let unread_after = |line: &str| {
        machine.moot(line).text();
        machine.moot("peers").json()["peers"][0]["unread"].take()
    };
    let lines =
        ["info", "send api,#build both", "send api one", "--as api send #build own", "--as api inbox --limit 1"];
    assert_eq!(lines.map(|line| unread_after(&line.replace(" #build", " '#build'"))), [0, 1, 2, 2, 1]);
}
