//! moot in the real OpenCode. Each test runs against both versions.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::{OpenCode, Version};
use crate::real::claude::Claude;
use crate::real::model::{Answer, MAIL_ID, Request};
use crate::real::pane::Pane;
use crate::real::person_only::Attempts;
use crate::real::rig::{Rig, wait_for, wait_until};
use crate::real::sandbox::{self, HOME};

const DOORBELL: &str = "moot doorbell";

macro_rules! in_both_versions {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use super::*;

            #[test]
            fn v1() {
                Rig::isolated(|rig| $test(&OpenCode::install(rig, Version::One)));
            }

            #[test]
            fn v2() {
                Rig::isolated(|rig| $test(&OpenCode::install(rig, Version::Two)));
            }
        }
    )*};
}

in_both_versions![
    claude_asks_before_the_first_prompt_and_is_answered,
    two_terminals_in_one_folder_are_two_agents,
    a_resumed_session_gets_its_mailbox_and_its_mail,
    a_session_resumed_under_another_name_speaks_as_that,
    a_wake_survives_a_new_session_and_a_new_daemon,
    subagents_and_commands_speak_as_their_agent,
    a_command_of_a_session_with_no_terminal_is_nobody,
    the_shell_tool_is_refused_what_is_for_the_person,
    a_draft_survives_a_wake,
    a_dialog_holds_a_wake_back,
    a_dialog_is_answered_through_moot_or_at_the_terminal,
    now_lands_mid_turn_and_next_does_not,
    a_wake_never_changes_the_mode,
    status_follows_escape_and_a_lost_login,
    the_launcher_needs_no_install,
    uninstall_undoes_two_installs,
];

fn claude_asks_before_the_first_prompt_and_is_answered(opencode: &OpenCode) {
    let claude = Claude::install(opencode.rig);
    opencode.start();
    let web = claude.session("web").start();
    opencode.rig.wait_status("web", "idle");

    opencode.read_at_the_doorbell();
    opencode.model.on_with("QUESTION-1", |mail| {
        let id = mail.word_after(MAIL_ID);
        Answer::tool("moot_send", json!({ "to": "web", "text": "ANSWER-1", "reply_to": id }))
    });
    web.model.on("ASK-1", Answer::tool("mcp__moot__send", json!({ "to": "api", "text": "QUESTION-1" })));
    web.say("ASK-1");
    // On a busy machine the hook that would carry the answer can give up.
    web.model.on_with(DOORBELL, |_| Answer::tool("mcp__moot__inbox", json!({})));
    web.model.request("ANSWER-1");

    let mail = opencode.model.request("QUESTION-1");
    opencode.rig.wait_trace(mail.word_after(MAIL_ID), "answered");
    for request in opencode.model.requests() {
        assert!(roles_with(&request, "QUESTION-1").iter().all(|role| *role == "tool"), "{:#}", request.body);
    }
}

fn two_terminals_in_one_folder_are_two_agents(opencode: &OpenCode) {
    let first = opencode.start();
    let second = opencode.open("second", &["opencode"]);
    opencode.rig.wait_status("api-2", "idle");

    opencode.read_at_the_doorbell();
    opencode.model.on("/api\" is=\"agent\"", Answer::text("HEARD-1"));
    opencode.ask(&first, "api", Answer::tool("moot_send", json!({ "to": "api-2", "text": "HELLO-1" })));
    second.see("HEARD-1");
    assert!(!first.screen().contains("HEARD-1"));

    first.hang_up();
    opencode.rig.wait_status("api", "offline");
    opencode.rig.wait_status("api-2", "idle");
}

fn a_resumed_session_gets_its_mailbox_and_its_mail(opencode: &OpenCode) {
    let first = opencode.start();
    let second = opencode.open("second", &["opencode"]);
    opencode.rig.wait_status("api-2", "idle");
    opencode.model.on("/api-2", Answer::text("DONE-1"));
    opencode.ask(&second, "api-2", Answer::tool("moot_peers", json!({})));
    second.see("DONE-1");
    for (pane, name) in [(first, "api"), (second, "api-2")] {
        pane.hang_up();
        opencode.rig.wait_status(name, "offline");
    }

    opencode.rig.send(&["api-2", "MAIL-1"]);
    opencode.read_at_the_doorbell();
    opencode.open("resumed", &["opencode", "--continue"]);
    assert_eq!(roles_with(&opencode.model.request("MAIL-1"), "DONE-1"), ["assistant"]);
    opencode.rig.wait_status("api", "offline");
}

fn a_session_resumed_under_another_name_speaks_as_that(opencode: &OpenCode) {
    let first = opencode.start();
    opencode.rig.send(&["api", "LOW-1", "--priority", "low"]);
    opencode.model.on("LOW-1", Answer::text("DONE-1"));
    opencode.ask(&first, "api", Answer::tool("moot_inbox", json!({})));
    first.see("DONE-1");
    first.hang_up();
    opencode.rig.wait_status("api", "offline");

    opencode.open("bob", &["moot", "opencode", "--name", "bob", "--", "--continue"]);
    opencode.rig.wait_status("bob", "idle");
    opencode.read_at_the_doorbell();
    opencode.rig.send(&["bob", "MAIL-1"]);
    assert_eq!(roles_with(&opencode.model.request("MAIL-1"), "DONE-1"), ["assistant"]);
}

fn a_wake_survives_a_new_session_and_a_new_daemon(opencode: &OpenCode) {
    let pane = opencode.start();
    opencode.ask(&pane, "api", Answer::text("DONE-1"));
    pane.see("DONE-1");
    pane.say("/new");
    pane.see("Ask anything");
    opencode.rig.moot(&["daemon", "stop"]);

    opencode.read_at_the_doorbell();
    opencode.rig.send(&["api", "MAIL-1"]);
    assert!(roles_with(&opencode.model.request("MAIL-1"), "DONE-1").is_empty());
}

fn subagents_and_commands_speak_as_their_agent(opencode: &OpenCode) {
    opencode.start();
    let second = opencode.open("second", &["opencode"]);
    opencode.rig.wait_status("api-2", "idle");
    opencode.model.on("ASK-1", opencode.subagent("HELP-1"));
    let helper = opencode.model.hold("HELP-1");
    opencode.model.on("/api-2", opencode.shell("moot whoami --json"));
    second.say("ASK-1");
    second.see("— Help");
    helper.release(Answer::tool("moot_peers", json!({})));

    opencode.rig.wait_status("api-2", "blocked");
    approve(&second);
    assert_eq!(opencode.model.request("\"name\"").word_after("\"name\":\""), "api-2");
}

/// In version 2 every session's commands descend from the terminal that started the service.
fn a_command_of_a_session_with_no_terminal_is_nobody(opencode: &OpenCode) {
    let pane = opencode.start();
    opencode.ask(&pane, "api", opencode.shell("OPENCODE_SESSION_ID=ses_other moot whoami"));
    approve(&pane);
    opencode.model.request("not connected to moot");
}

/// In version 2 the command then descends from no terminal at all.
fn the_shell_tool_is_refused_what_is_for_the_person(opencode: &OpenCode) {
    let first = opencode.start();
    let second = opencode.open("second", &["opencode"]);
    opencode.rig.wait_status("api-2", "idle");
    first.hang_up();
    let attempts = Attempts::new(opencode.rig);
    opencode.ask(&second, "api-2", opencode.shell(&attempts.command));
    opencode.rig.moot(&["daemon", "stop"]);
    approve(&second);
    attempts.assert_refused();
}

fn a_draft_survives_a_wake(opencode: &OpenCode) {
    let pane = opencode.start();
    pane.draft("DRAFT-1");
    // The start page would lose its draft, so there the wake waits.
    let id = opencode.rig.send(&["api", "MAIL-1"]);
    opencode.rig.wait_trace(&id, "cannot be woken");
    opencode.read_at_the_doorbell();
    pane.keys(&["Enter"]);
    assert_eq!(roles_with(&opencode.model.request("MAIL-1"), "DRAFT-1"), ["user"]);

    pane.draft("DRAFT-2");
    opencode.read_at_the_doorbell();
    opencode.model.on("MAIL-2", Answer::text("HEARD-2"));
    opencode.rig.send(&["api", "MAIL-2"]);
    pane.see("HEARD-2");
    assert!(pane.screen().contains("DRAFT-2"));
    assert!(roles_with(&opencode.model.request("MAIL-2"), "DRAFT-2").is_empty());
}

fn a_dialog_holds_a_wake_back(opencode: &OpenCode) {
    let pane = opencode.start();
    opencode.model.on("ASK-1", opencode.shell("echo RAN-$((1))"));
    pane.say("ASK-1");
    opencode.rig.wait_status("api", "blocked");

    let id = opencode.rig.send(&["api", "MAIL-1", "--priority", "now"]);
    opencode.rig.wait_trace(&id, "blocked on a dialog");
    assert_eq!(opencode.model.requests().len(), 1);

    opencode.read_at_the_doorbell();
    approve(&pane);
    assert_eq!(roles_with(&opencode.model.request("MAIL-1"), "RAN-1"), ["tool"]);
}

fn a_dialog_is_answered_through_moot_or_at_the_terminal(opencode: &OpenCode) {
    let (rig, pane) = (opencode.rig, opencode.start());
    let queue = || rig.moot_json(&["approvals"])["pending"].as_array().unwrap().clone();
    let listed = |command: &str| {
        let shows = |entry: &Value| entry["text"].as_str().unwrap().contains(&format!("command: {command}\n"));
        wait_for(command, || Some(queue().into_iter().find(shows)?["id"].as_str()?.to_owned()))
    };
    let [approved, denied, local] = ["touch approved && echo RAN-$((1))", "touch denied", "echo RAN-$((2))"];
    opencode.model.on("RAN-1", opencode.shell(denied));
    opencode.model.on("Your person denied this: REASON-1", opencode.subagent("HELP-1"));
    opencode.model.on("HELP-1", opencode.shell(local));
    opencode.ask(&pane, "api", opencode.shell(approved));

    rig.moot(&["approve", &listed(approved)]);
    rig.moot(&["deny", &listed(denied), "--note", "REASON-1"]);
    let late = listed(local);
    approve(&pane);
    opencode.model.request("RAN-2");
    wait_until("the queue to be empty", || queue().is_empty());
    assert!(rig.refusal(&["approve", &late]).contains("waits no more"));
    assert!(rig.project("api").join("approved").exists() && !rig.project("api").join("denied").exists());
}

fn now_lands_mid_turn_and_next_does_not(opencode: &OpenCode) {
    let pane = opencode.start();
    let (first, second) = (opencode.model.hold("ASK-1"), opencode.model.hold("whoami: "));
    pane.say("ASK-1");
    opencode.rig.wait_status("api", "working");

    let next = opencode.rig.send(&["api", "NEXT-1"]);
    opencode.rig.wait_trace(&next, "when its turn ends");
    first.release(Answer::tool("moot_find", json!({ "query": "whoami" })));
    assert!(!opencode.model.request("whoami: ").fresh.contains(DOORBELL));

    let now = opencode.rig.send(&["api", "NOW-1", "--priority", "now"]);
    opencode.rig.wait_trace(&now, "pushed");
    opencode.read_at_the_doorbell();
    second.release(Answer::tool("moot_find", json!({ "query": "trace" })));
    // The doorbell comes with that tool's result, so the turn has not ended.
    assert!(opencode.model.request(DOORBELL).fresh.contains("trace: "));
    opencode.model.request("NOW-1");
}

fn a_wake_never_changes_the_mode(opencode: &OpenCode) {
    let pane = opencode.start();
    opencode.next_mode(&pane);
    pane.see("Plan ·");
    for round in ["1", "2"] {
        let (mail, heard) = (format!("MAIL-{round}"), format!("HEARD-{round}"));
        opencode.read_at_the_doorbell();
        opencode.model.on(&mail, Answer::text(&heard));
        opencode.rig.send(&["api", &mail]);
        pane.see(&heard);
        opencode.rig.wait_status("api", "idle");
    }
    assert!(opencode.model.request(DOORBELL).body.to_string().to_lowercase().contains("plan mode"));
    assert!(!pane.screen().contains("Build"), "{}", pane.screen());

    // The session would still run in the old mode, which is not the one on screen.
    opencode.next_mode(&pane);
    pane.see("Build ·");
    let id = opencode.rig.send(&["api", "MAIL-3"]);
    opencode.rig.wait_trace(&id, "cannot be woken");
}

fn status_follows_escape_and_a_lost_login(opencode: &OpenCode) {
    let pane = opencode.start();
    let _never = opencode.model.hold("ASK-1");
    pane.say("ASK-1");
    opencode.model.request("ASK-1");
    opencode.rig.wait_status("api", "working");
    pane.keys(&["Escape"]);
    pane.see("again to interrupt");
    pane.keys(&["Escape"]);
    opencode.rig.wait_status("api", "idle");

    opencode.model.on("ASK-2", Answer::Error(401));
    pane.say("ASK-2");
    opencode.rig.wait_status("api", "blocked");
    let id = opencode.rig.send(&["api", "MAIL-1"]);
    opencode.rig.wait_trace(&id, "blocked on a login");

    opencode.read_at_the_doorbell();
    pane.say("ASK-3");
    opencode.model.request("MAIL-1");
}

fn the_launcher_needs_no_install(opencode: &OpenCode) {
    let before = fs::read_to_string(OpenCode::settings()).unwrap();
    let pane = opencode.open("bob", &["moot", "opencode", "--name", "bob"]);
    opencode.rig.wait_status("bob", "idle");
    opencode.read_at_the_doorbell();
    opencode.model.on("MAIL-1", Answer::text("HEARD-1"));
    opencode.rig.send(&["bob", "MAIL-1"]);
    pane.see("HEARD-1");
    assert_eq!(fs::read_to_string(OpenCode::settings()).unwrap(), before);
    assert!(!fs::exists(format!("{HOME}/.config/opencode/plugins")).unwrap());
}

fn uninstall_undoes_two_installs(opencode: &OpenCode) {
    let files = || sandbox::output(Command::new("grep").args(["-r", "", &format!("{HOME}/.config")]));
    let before = files();
    opencode.rig.moot(&["install", "opencode"]);
    let installed = files();
    assert!(fs::read_to_string(OpenCode::settings()).unwrap().contains("\"moot_send\": \"allow\""));
    opencode.rig.moot(&["install", "opencode"]);
    assert_eq!(files(), installed);
    assert!(opencode.rig.moot(&["doctor"]).contains("opencode plugin"));
    opencode.rig.moot(&["uninstall"]);
    assert_eq!(files(), before);
}

impl OpenCode<'_> {
    /// Installs moot, and opens the terminal of the agent `api`.
    fn start(&self) -> Pane {
        self.rig.moot(&["install"]);
        let pane = self.open("api", &["opencode"]);
        self.rig.wait_status("api", "idle");
        pane
    }

    /// Gives a first prompt. Like a real model, this one answers only after the terminal has its session.
    fn ask(&self, pane: &Pane, name: &str, answer: Answer) {
        let held = self.model.hold("ASK-1");
        pane.say("ASK-1");
        self.rig.wait_status(name, "working");
        held.release(answer);
    }

    fn read_at_the_doorbell(&self) {
        self.model.on(DOORBELL, Answer::tool("moot_inbox", json!({})));
    }
}

fn approve(pane: &Pane) {
    pane.see("Allow once");
    pane.keys(&["Enter"]);
}

/// The role of each message in a request that holds `marker`.
fn roles_with<'a>(request: &'a Request, marker: &str) -> Vec<&'a str> {
    let messages = request.body["messages"].as_array().unwrap().iter();
    messages
        .filter(|message| message.to_string().contains(marker))
        .map(|message| message["role"].as_str().unwrap())
        .collect()
}
