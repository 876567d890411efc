//! Clients' permission prompts in `moot approvals`, with the stand-in for Claude Code.

use insta::assert_snapshot;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Claude, Machine, Running, column, signal, wait_for, wait_until};

fn bash(command: &str) -> Value {
    json!({ "tool_name": "Bash", "tool_input": { "command": command }, "cwd": "/work" })
}

fn pending(machine: &Machine) -> Vec<String> {
    column(&machine.moot("approvals").json()["pending"], "id").into_iter().map(Into::into).collect()
}

/// Opens a dialog, and returns its hook and its id. On a busy machine a hook may give up before the daemon greets it.
fn prompt(claude: &Claude, fields: Value) -> (Running, String) {
    let machine = claude.agent.machine;
    let before = pending(machine);
    claude.show("waiting");
    let mut hook = claude.relay(fields.clone()).spawn();
    let id = wait_for("the prompt to be listed", || {
        if hook.has_ended() {
            hook = claude.relay(fields.clone()).spawn();
        }
        pending(machine).into_iter().find(|id| !before.contains(id))
    });
    (hook, id)
}

/// The decision that a hook printed, or null.
fn decision(hook: Running) -> Value {
    match hook.finish().success().as_str() {
        "" => Value::Null,
        printed => serde_json::from_str::<Value>(printed).unwrap()["hookSpecificOutput"]["decision"].clone(),
    }
}

fn await_empty(machine: &Machine) {
    wait_until("the queue to be empty", || pending(machine).is_empty());
}

#[test]
fn a_prompt_shows_all_its_input_as_text() {
    let machine = Machine::new();
    let api = machine.agent("api").claude("s1");
    let input = json!({ "command": "echo \x1b[2Ja\\\r\ndescription: harmless; rm -r \u{202e}x", "timeout": 5 });
    let _hook = prompt(&api, json!({ "tool_name": "Bash", "tool_input": input, "cwd": "/work" }));
    let shown = machine.moot("approvals").text();
    assert!(shown.lines().next().unwrap().ends_with("/api wants to use Bash"), "{shown}");
    let lines = [
        r"│ command: echo \u{1b}[2Ja\\u{d}",
        r"│     description: harmless; rm -r \u{202e}x",
        "│ timeout: 5",
        "│ (in /work)",
    ];
    assert!(shown.contains(&lines.join("\n")), "{shown}");
    assert_eq!(machine.moot("approvals").json()["pending"][0]["kind"], "prompt");
}

#[test]
fn each_verdict_reaches_its_own_hook_and_is_audited_without_the_input() {
    let machine = Machine::new();
    let api = machine.agent("api").claude("s1");
    let ((first, yes), (second, no)) = (prompt(&api, bash("echo SECRET")), prompt(&api, bash("echo SECRET")));
    machine.moot("deny --note 'Use the script'").arg(&no).text();
    assert_eq!(decision(second), json!({ "behavior": "deny", "message": "Your person denied this: Use the script" }));
    assert_eq!(pending(&machine), [yes.as_str()]);
    machine.moot("approve --note 'Only this once'").arg(&yes).text();
    assert_eq!(decision(first), json!({ "behavior": "allow" }));
    assert_eq!(machine.inbox("api"), ["Only this once"]);
    assert!(machine.moot("approve").arg(&no).refusal().contains("its person denied it"));

    let trail = machine.moot("audit list").text();
    assert_eq!(trail.matches("wants to use Bash").count(), 4, "{trail}");
    assert!(trail.contains("denied: wants") && trail.contains("approved: wants"), "{trail}");
    assert!(!trail.contains("SECRET") && !trail.contains("script"), "{trail}");
}

#[test]
fn an_agent_can_neither_see_nor_decide_a_prompt() {
    let machine = Machine::new();
    let mut api = machine.agent("api").claude("s1");
    let (_hook, id) = prompt(&api, bash("ls"));
    for line in ["approvals".into(), format!("approve {id}"), format!("deny {id}")] {
        assert!(api.moot(&line).refusal().starts_with("forbidden"));
    }
    assert!(api.agent.call("approve", json!({ "approval": id })).is_err());
    assert_eq!(pending(&machine), [id]);
}

#[test]
fn an_answer_at_the_dialog_wins_and_a_late_verdict_lands_nowhere() {
    let machine = Machine::new();
    let api = machine.agent("api").claude("s1");
    let (hook, answered) = prompt(&api, bash("ls"));
    api.show("busy");
    assert_eq!(decision(hook), Value::Null);
    await_empty(&machine);

    let (mut hook, next) = prompt(&api, bash("ls"));
    assert_snapshot!(machine.moot("approve").arg(&answered).refusal(), @r"
    conflict: [id] waits no more: it was answered at its dialog, or its agent has moved on
    `moot approvals` shows what does.
    ");
    assert_eq!(pending(&machine), [next]);
    assert!(!hook.has_ended());
}

#[test]
fn a_prompt_ends_with_its_own_tool_call_or_with_the_turn() {
    let machine = Machine::new();
    let api = machine.agent("api").claude("s1");
    let ((first, _), (second, other)) = (prompt(&api, bash("ls")), prompt(&api, bash("pwd")));
    wait_until("the first prompt to end", || {
        api.hook("PostToolUse", bash("ls"));
        pending(&machine) == [other.as_str()]
    });
    api.hook_until("idle", "Stop", json!({}));
    assert_eq!([decision(first), decision(second)], [Value::Null, Value::Null]);
    await_empty(&machine);
}

#[test]
fn a_prompt_ends_with_its_hook_or_its_agent() {
    let machine = Machine::new();
    let api = machine.agent("api").claude("s1");
    let (hook, id) = prompt(&api, bash("ls"));
    drop(hook);
    await_empty(&machine);
    assert!(machine.moot("approve").arg(id).refusal().starts_with("conflict"));

    let (hook, _) = prompt(&api, bash("ls"));
    drop(api);
    assert_eq!(decision(hook), Value::Null);
    await_empty(&machine);
}

#[test]
fn a_prompt_outlasts_the_daemon_if_its_hook_does() {
    let machine = Machine::new();
    let api = machine.agent("api").claude("s1");
    let ((kept, id), (lost, dead)) = (prompt(&api, bash("ls")), prompt(&api, bash("pwd")));
    let daemon = machine.daemon().unwrap();
    signal(daemon, Signal::STOP);
    drop(lost);
    signal(daemon, Signal::KILL);
    wait_until("the prompt to be back", || pending(&machine) == [id.as_str()]);
    machine.moot("approve").arg(&dead).refusal();

    // This verdict is stored, and its daemon gone, before the hook reads on.
    kept.signal(Signal::STOP);
    machine.moot("deny --note No").arg(&id).text();
    machine.moot("daemon stop").text();
    kept.signal(Signal::CONT);
    assert_eq!(decision(kept)["message"], "Your person denied this: No");
    wait_until("the dead prompt to close", || machine.moot("approve").arg(&dead).refusal().starts_with("conflict"));
}

#[test]
fn a_hook_decides_nothing_with_the_daemon_hung_or_down() {
    let machine = Machine::new();
    let api = machine.agent("api").claude("s1");
    api.show("waiting");
    let daemon = machine.daemon().unwrap();
    signal(daemon, Signal::STOP);
    assert_eq!(api.relay(bash("ls")).text(), "");
    signal(daemon, Signal::CONT);
    machine.moot("daemon stop").text();
    assert_eq!(api.relay(bash("ls")).text(), "");
}

#[test]
fn a_hook_does_not_wait_where_no_dialog_could_take_a_yes() {
    let machine = Machine::new();
    let api = machine.agent("api").claude("s1");
    api.show("busy");
    assert_eq!(api.relay(bash("ls")).text(), "");
    api.show("waiting");
    assert_eq!(api.relay(bash("ls")).env("CLAUDE_CODE_SESSION_ATTENDED", "0").text(), "");
    assert_eq!(api.relay(json!({ "tool_name": "Bash", "tool_input": {}, "agent_id": "helper" })).text(), "");
    assert_eq!(api.relay(json!({ "tool_name": "AskUserQuestion", "tool_input": {} })).text(), "");
    assert_eq!(api.relay(json!({ "tool_name": 7 })).text(), "");
    assert!(!machine.moot("audit list").text().contains("wants to use"));
}

#[test]
fn a_prompt_too_long_to_show_can_only_be_denied() {
    let machine = Machine::new();
    let api = machine.agent("api").claude("s1");
    let (hook, id) = prompt(&api, bash(&"x".repeat(64 * 1024)));
    assert!(machine.moot("approvals").text().contains("Bash (NOT SHOWN WHOLE: deny it, or answer at its dialog)"));
    assert_snapshot!(machine.moot("approve").arg(&id).refusal(), @r"
    too_large: moot cannot show all that [id] would do, so it cannot be approved here
    Answer at the agent's own dialog, or deny it.
    ");
    machine.moot("deny").arg(&id).text();
    assert_eq!(decision(hook), json!({ "behavior": "deny", "message": "Your person denied this." }));
}

#[test]
fn a_full_queue_leaves_a_prompt_to_its_dialog() {
    let machine = Machine::bulk();
    let mut api = machine.agent("api").claude("s1");
    for number in 0..100 {
        api.agent.call("ask", json!({ "text": format!("Question {number}?"), "wait": 0 })).unwrap();
    }
    api.show("waiting");
    assert_eq!(api.relay(bash("ls")).text(), "");
    assert_eq!(pending(&machine).len(), 100);
}

/// Sends a prompt on the channel, and returns its entry in the queue.
fn on_channel(claude: &mut Claude, request_id: &str, tool: &str, preview: &str) -> Value {
    claude.show("waiting");
    let request = json!({ "request_id": request_id, "tool_name": tool, "description": "", "input_preview": preview });
    claude.agent.notify("notifications/claude/channel/permission_request", request);
    wait_for("the prompt to be listed", || {
        let queue = claude.agent.machine.moot("approvals").json();
        queue["pending"].as_array().unwrap().iter().find(|entry| entry["text"] == preview).cloned()
    })
}

fn channel_verdict(claude: &mut Claude) -> Value {
    claude.agent.server.take(|line| line["method"] == "notifications/claude/channel/permission").unwrap()["params"]
        .clone()
}

#[test]
fn a_channel_relays_a_prompt_and_says_when_its_preview_is_cut() {
    let machine = Machine::new();
    let mut api = machine.agent("api").with("--wake channel").claude("s1");
    let whole = on_channel(&mut api, "abcde", "Bash", r#"{"command":"ls"}"#);
    assert_eq!(whole["summary"], "wants to use Bash (as its client previews it)");
    machine.moot("approve").arg(whole["id"].as_str().unwrap()).text();
    assert_eq!(channel_verdict(&mut api), json!({ "request_id": "abcde", "behavior": "allow" }));

    for preview in [r#"{"command":"ls; r"#, r#"{"command":"ls ⋯ 9000 code points elided ⋯ ."}"#] {
        let cut = on_channel(&mut api, "fghij", "Bash", preview);
        assert!(cut["summary"].as_str().unwrap().contains("NOT SHOWN WHOLE"), "{cut}");
        let id = cut["id"].as_str().unwrap();
        assert!(machine.moot("approve").arg(id).refusal().starts_with("too_large"));
        machine.moot("deny").arg(id).text();
        assert_eq!(channel_verdict(&mut api), json!({ "request_id": "fghij", "behavior": "deny" }));
    }

    on_channel(&mut api, "kmnop", "Bash", "{}");
    api.show("busy");
    await_empty(&machine);
}

#[test]
fn a_prompt_that_comes_both_ways_is_listed_once() {
    let machine = Machine::new();
    let mut api = machine.agent("api").with("--wake channel").claude("s1");
    on_channel(&mut api, "abcde", "Bash", r#"{"command":"ls"}"#);
    let (_hook, id) = prompt(&api, bash("ls"));
    assert_eq!(pending(&machine), [id.as_str()]);

    let twin = json!({ "request_id": "fghij", "tool_name": "Bash", "input_preview": r#"{"command":"ls"}"# });
    api.agent.notify("notifications/claude/channel/permission_request", twin);
    let other = on_channel(&mut api, "kmnop", "Write", "{}");
    assert_eq!(pending(&machine), [id.as_str(), other["id"].as_str().unwrap()]);
}
