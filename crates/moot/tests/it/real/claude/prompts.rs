//! Claude Code's permission dialogs, answered through moot.

use serde_json::json;

use super::{Claude, Session, bash};
use crate::harness::{Hub, Machine, column};
use crate::real::model::Answer;
use crate::real::rig::{Rig, wait_for, wait_until};
use crate::real::sandbox::output;

/// Has the agent run `command`, and returns the id of its prompt. A hook that runs out of time leaves the
/// prompt to the dialog, so then that is closed and the command tried again.
fn blocked_on(rig: &Rig, session: &Session, command: &str) -> String {
    wait_for("a prompt in the queue", || {
        let marker = format!("RUN-{}", session.model.requests().len());
        session.model.on(&marker, bash(command));
        session.say(&marker);
        session.see("Do you want to proceed?");
        let mut id = None;
        wait_until("the hook to relay or give up", || {
            id = rig.moot_json(&["approvals"])["pending"][0]["id"].as_str().map(str::to_owned);
            id.is_some() || !is_relaying()
        });
        if id.is_none() {
            session.answer_dialog("Escape");
        }
        id
    })
}

fn is_relaying() -> bool {
    let mut hooks = agentmoot_host::Process::named("moot").into_iter();
    hooks.any(|process| process.arguments().contains(&"--relay".into()))
}

#[test]
fn a_blocked_tool_call_is_approved_and_another_denied_from_a_second_machine() {
    Rig::isolated(|rig| {
        let (hub, phone) = (Hub::start(), Machine::new());
        rig.moot(&["join", "--machine", "desk", "--user", "alice", &hub.invite()]);
        let link = rig.moot_json(&["machine", "invite"]);
        phone.moot("join --machine phone").arg(link["url"].as_str().unwrap()).text();
        let api = Claude::with_moot(rig).session("api").online();

        let id = blocked_on(rig, &api, "touch approved && echo RAN-$((1))");
        rig.wait_status("api", "blocked");
        wait_until("the phone to show the command", || {
            phone.moot("approvals").text().contains("command: touch approved && echo RAN-$((1))")
        });
        phone.moot("approve").arg(id).text();
        api.model.request("RAN-1");
        api.wait_idle();

        let id = blocked_on(rig, &api, "touch denied");
        phone.moot("deny --note REASON-1").arg(id).text();
        api.model.request("Your person denied this: REASON-1");
        assert!(rig.project("api").join("approved").exists() && !rig.project("api").join("denied").exists());
        assert_eq!(
            column(&rig.moot_json(&["audit", "list", "--kind", "verdict"])["entries"], "actor"),
            ["alice/phone"; 2]
        );
    });
}

#[test]
fn an_answer_at_the_dialog_takes_the_prompt_out_of_the_queue() {
    Rig::isolated(|rig| {
        let api = Claude::install(rig).session("api").by_launcher(&[]).online();
        // The approved command is still running when its prompt must have gone.
        for (key, command) in [("Escape", "touch refused"), ("Enter", "touch approved; tail -f /dev/null")] {
            let id = blocked_on(rig, &api, command);
            api.answer_dialog(key);
            wait_until("the queue to be empty", || rig.moot_json(&["approvals"])["pending"] == json!([]));
            assert!(rig.refusal(&["approve", &id]).contains("waits no more"));
        }
        wait_until("the command to run", || rig.project("api").join("approved").exists());
        assert!(!rig.project("api").join("refused").exists());
    });
}

#[test]
fn a_headless_run_that_needs_permission_goes_on_without() {
    Rig::isolated(|rig| {
        let launch = Claude::with_moot(rig).session("job").args(&["-p", "RUN-1"]);
        rig.model("job").on("RUN-1", bash("touch unasked"));
        assert_eq!(output(&mut launch.into_command()), "ok\n");
        assert!(!rig.project("job").join("unasked").exists());
        assert!(!rig.moot(&["audit", "list"]).contains("wants to use"));
    });
}

#[test]
fn a_subagents_dialog_is_not_kept_back() {
    Rig::isolated(|rig| {
        let api = Claude::with_moot(rig).session("api").online();
        let task = json!({ "description": "Help", "prompt": "TASK-1", "subagent_type": "general-purpose" });
        api.model.on("SPAWN-1", Answer::tool("Agent", task));
        api.model.on("TASK-1", bash("touch helped && echo RAN-$((1))"));
        api.say("SPAWN-1");
        api.answer_dialog("Enter");
        api.model.request("RAN-1");
    });
}
