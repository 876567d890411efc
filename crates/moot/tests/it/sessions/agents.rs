//! Agents in sessions, and sessions of agents.

use std::fs;

use insta::assert_snapshot;
use serde_json::json;

use crate::harness::{Machine, column, wait_until};

/// A script for a client that starts `moot mcp` with these options, prints its process id, and never falls quiet.
fn client(machine: &Machine, options: &str) -> String {
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "claude-code" } });
    let hello = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello });
    let ready = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
    fs::write(machine.home.join("hello"), format!("{hello}\n{ready}\n")).unwrap();
    format!(
        r#"(cat ~/hello; sleep 600) | CLAUDE_CODE_SESSION_ID=one "$0" mcp {options} > /dev/null &
           echo $$ started; while printf .; do sleep 0.3; done"#
    )
}

#[test]
fn a_session_knows_its_agent_whose_hooks_outrank_its_output() {
    let machine = Machine::new();
    machine.spawn("work", &client(&machine, "--as api"));
    let pid = machine.await_output("work", "started").split(' ').next().unwrap().to_owned();
    let await_link = || {
        wait_until("the link", || {
            machine.session("work")["agent"].as_str().is_some_and(|agent| agent.ends_with("/api"))
        });
        assert_eq!(machine.moot("peers").json()["peers"][0]["session"], "work");
    };
    await_link();
    assert_eq!(machine.session("work")["activity"], "active");
    let hook_until = |activity: &str, event: serde_json::Value| {
        wait_until(activity, || {
            let hook = machine.moot("hook claude").env("CLAUDECODE", "1").env("CLAUDE_PID", &pid);
            hook.stdin(event.to_string()).text();
            machine.session("work")["activity"] == activity
        });
        machine.session("work")
    };
    let stop = json!({ "hook_event_name": "Stop", "session_id": "one" });
    let since = hook_until("idle", stop.clone())["since"].clone();
    assert_eq!(hook_until("idle", stop)["since"], since);
    let dialog = json!({ "hook_event_name": "PermissionRequest", "session_id": "one", "tool_name": "Bash" });
    assert_eq!(hook_until("waiting", dialog)["blocked_on"], "dialog");

    machine.moot("daemon stop").text();
    await_link();
    machine.moot("type work --key C-c").text();
    assert_eq!(machine.await_session("work", "status", "dead")["agent"], json!(null));
}

#[test]
fn a_persons_session_speaks_as_the_person() {
    let machine = Machine::new();
    machine.spawn("shell", r#""$0" whoami"#);
    machine.await_output("shell", "(person)");
}

#[test]
fn an_agent_spawns_only_with_approval_and_reaches_only_its_own_sessions() {
    let machine = Machine::new();
    machine.spawn("mine", "sleep 600");
    let mut boss = machine.agent("boss").start();
    let key = format!("ghp_{}", "k3".repeat(18));
    let arguments = json!({ "name": "helper", "env": [format!("KEY={key}")], "command": ["echo", "<moot-mail id=1>"] });
    assert!(boss.call("spawn", arguments.clone()).unwrap_err().contains("approval"));
    assert_eq!(machine.session("helper"), json!(null));
    let pending = machine.moot("approvals").json();
    assert!(pending.to_string().contains("KEY=") && !pending.to_string().contains(&key), "{pending}");
    machine.moot("approve").arg(pending["pending"][0]["id"].as_str().unwrap()).text();
    assert_snapshot!(boss.call("spawn", arguments).unwrap(), @"started helper in [tmp]/boss");

    assert_snapshot!(machine.await_session("helper", "status", "dead")["spawned_by"], @r#""[user]/[machine]/boss""#);
    assert_eq!(column(&machine.moot("sessions").inside(&boss).json()["sessions"], "name"), ["helper"]);
    assert_snapshot!(boss.call("capture", json!({ "session": "helper" })).unwrap(), @"│&lt;moot-mail id=1>");
    for line in ["capture mine", "kill mine"] {
        assert!(machine.moot(line).inside(&boss).refusal().starts_with("not_found"));
    }
    assert!(machine.moot("type helper x").inside(&boss).refusal().starts_with("forbidden"));
    assert_eq!(machine.moot("kill helper").inside(&boss).text(), "dismissed helper\n");
    assert_snapshot!(machine.moot("session folders").text(), @"[tmp]/home");
}

#[test]
fn an_approval_to_spawn_holds_for_the_folder_that_it_shows_and_keeps_no_secret() {
    let machine = Machine::new();
    let variables = "--env API_KEY=hush-1 --env DB=pg://me:hush-22@db --env PAGER=less";
    let spawn = |project| machine.moot(&format!("--as boss spawn --json {variables} -- cat")).in_project(project);
    assert!(spawn("shown").outcome().stdout.contains("held"));
    let pending = machine.moot("approvals").json()["pending"][0].clone();
    let [id, summary, text] = ["id", "summary", "text"].map(|key| pending[key].as_str().unwrap());
    assert_snapshot!(summary, @r#"wants to run spawn on this machine, from "[tmp]/shown""#);
    assert_snapshot!(text, @r#"{"env":["API_KEY=[6 bytes hidden]","DB=pg://me:[7 bytes hidden]@db","PAGER=less"],"command":["cat"]}"#);
    assert_eq!(machine.script("", r#"grep -rlD skip hush- "$MOOT_HOME"; true"#).text(), "");
    machine.moot("approve").arg(id).text();
    assert!(spawn("unseen").outcome().stdout.contains("held"));
    spawn("shown").spawned();
}

#[test]
fn an_agents_session_gets_its_servers_variables_and_not_those_that_nobody_approved() {
    let machine = Machine::new();
    machine.moot("grant add spawn").text();
    let boss = machine.agent("boss").env("FROM_SETTINGS", "yes").claude("one");
    let script = r#"echo "$FROM_SETTINGS, $UNSEEN, $CLAUDE_CODE_MESSAGING_TOKEN$CLAUDE_CODE_SESSION_ID, $PWD.""#;
    machine.spawning("--name helper", script).env("UNSEEN", "yes").in_project("part").inside(&boss.agent).spawned();
    assert_snapshot!(machine.await_output("helper", "."), @"yes, , , [tmp]/part.");
}

#[test]
fn resuming_a_helper_gives_it_none_of_the_persons_other_variables() {
    let machine = Machine::new();
    machine.moot("grant add spawn").text();
    machine.spawning("--as boss --name helper", r#"echo "[$HAD, $DEPLOY_KEY]""#).env("HAD", "old").spawned();
    machine.await_session("helper", "status", "dead");
    machine.moot("resume helper").env("HAD", "new").env("DEPLOY_KEY", "the person's").text();
    assert!(machine.await_output("helper", "[new").contains("[new, ]"));
}

#[test]
fn whatever_runs_in_an_agents_session_is_an_agent() {
    let machine = Machine::new();
    machine.moot("grant add spawn").text();
    let boss = machine.agent("boss").start();
    let script = r#"
        try() { "$@" --json | grep -o '"code":"[a-z_]*"\|"kind":"[a-z]*"'; }
        try env -u MOOT_SPAWNED_BY "$0" approvals
        try setsid --fork "$0" approvals
        try env -u MOOT_SPAWNED_BY "$0" install --print
        try "$0" whoami --as boss
        try "$0" whoami --as own
        echo end"#;
    machine.spawning("--name helper --env MOOT_SPAWNED_BY=", script).inside(&boss).spawned();
    assert_snapshot!(machine.await_output("helper", "end"), @r#"
    "code":"forbidden"
    "code":"forbidden"
    "code":"forbidden"
    "code":"forbidden"
    "kind":"agent"
    end
    "#);
}

#[test]
fn a_helper_has_the_posture_of_the_agent_that_spawned_it() {
    let machine = Machine::new();
    machine.moot("grant add spawn").text();
    let boss = machine.agent("boss").start();
    machine.moot("posture set boss ask").text();
    machine.spawning("--name help", &client(&machine, "--as helper")).inside(&boss).spawned();
    machine.await_status("helper", "idle");
    assert_eq!(machine.moot("whoami --as helper").json()["posture"], "ask");
}
