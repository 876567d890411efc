//! When and how mail reaches Claude Code's model.

use std::fs;

use serde_json::json;

use super::{Claude, bash, send};
use crate::real::model::{Answer, MAIL_ID};
use crate::real::rig::{Rig, wait_until};

#[test]
fn one_agent_wakes_another_and_gets_its_answer_by_waiting_or_by_being_woken() {
    Rig::isolated(|rig| {
        let claude = Claude::with_moot(rig);
        let (web, api) = (claude.session("web").online(), claude.session("api").online());

        web.model.on("ASK-1", send(json!({ "to": "api", "text": "QUESTION-1", "wait": 60 })));
        api.model.on_with("QUESTION-1", |mail| {
            send(json!({ "to": "web", "text": "ANSWER-1", "reply_to": mail.word_after(MAIL_ID) }))
        });
        web.say("ASK-1");
        let answered = web.model.request("ANSWER-1");
        assert!(!answered.fresh.contains("doorbell"), "the answer is the result of the call");
        rig.wait_trace(api.model.request("QUESTION-1").word_after(MAIL_ID), "answered");

        web.wait_idle();
        web.model.on("ASK-2", send(json!({ "to": "api", "text": "QUESTION-2" })));
        let thinking = api.model.hold("QUESTION-2");
        web.turn("ASK-2");
        let question = api.model.request("QUESTION-2");
        let id = question.word_after(MAIL_ID);
        thinking.release(send(json!({ "to": "web", "text": "ANSWER-2", "reply_to": id })));
        assert!(web.model.request("ANSWER-2").fresh.contains(&format!("reply_to=\"{id}\"")));
        rig.wait_trace(id, "answered");
    });
}

#[test]
fn a_half_typed_prompt_survives_a_wake() {
    Rig::isolated(|rig| {
        let api = Claude::with_moot(rig).session("api").online();
        api.draft("DRAFT-1");
        api.model.on("MAIL-1", Answer::text("DONE-1"));
        rig.send(&["api", "MAIL-1"]);
        api.see("DONE-1");
        assert!(!api.model.request("MAIL-1").body.to_string().contains("DRAFT-1"));

        api.say("-AND-MORE");
        api.model.request("DRAFT-1-AND-MORE");
    });
}

#[test]
fn mail_leaves_an_open_dialog_alone_and_comes_once_it_is_refused() {
    Rig::isolated(|rig| {
        let api = Claude::with_moot(rig).session("api").online();
        api.model.on("WRITE-1", bash("touch approved"));
        api.say("WRITE-1");
        rig.wait_status("api", "blocked");

        let id = rig.send(&["api", "MAIL-1", "--priority", "now"]);
        rig.wait_trace(&id, "blocked on a dialog");
        api.see("Do you want to proceed");

        api.answer_dialog("Escape");
        api.model.request("MAIL-1");
        rig.wait_status("api", "idle");
        assert!(!rig.project("api").join("approved").exists());
    });
}

#[test]
fn an_interrupted_turn_leaves_the_agent_idle() {
    Rig::isolated(|rig| {
        let api = Claude::with_moot(rig).session("api").online();
        let _thinking = api.model.hold("WORK-1");
        api.say("WORK-1");
        api.model.request("WORK-1");
        rig.wait_status("api", "working");

        api.keys(&["Escape"]);
        rig.wait_status("api", "idle");
    });
}

#[test]
fn urgent_mail_lands_mid_turn_and_the_rest_comes_together_afterwards() {
    Rig::isolated(|rig| {
        let api = Claude::with_moot(rig).session("api").online();
        let mut thinking = api.model.hold("WORK-1");
        api.say("WORK-1");
        rig.wait_status("api", "working");
        let next = rig.send(&["api", "NEXT-1"]);
        rig.send(&["api", "NEXT-2"]);
        rig.send(&["api", "NOW-1", "--priority", "now"]);

        // A hook that ran out of time leaves the mail for the tool call after it.
        for step in 1.. {
            let marker = format!("STEP-{step}");
            std::mem::replace(&mut thinking, api.model.hold(&marker)).release(bash(&format!("echo {marker}")));
            let fresh = api.model.request(&marker).fresh;
            assert!(!fresh.contains("NEXT-") && step < 20, "{fresh}");
            if fresh.contains("NOW-1") {
                break;
            }
        }
        rig.wait_trace(&next, "when its turn ends");

        drop(thinking);
        assert!(api.model.request("NEXT-1").fresh.contains("NEXT-2"));
    });
}

#[test]
fn without_an_inbox_socket_a_waiting_hook_wakes_the_agent_each_time() {
    Rig::isolated(|rig| {
        let api = Claude::with_moot(rig).without_inbox_socket().session("api").online();
        for text in ["MAIL-1", "MAIL-2", "MAIL-3"] {
            let id = rig.send(&["api", text]);
            assert!(api.model.request(text).body.to_string().contains("From moot:"));
            rig.wait_trace(&id, "read");
            api.wait_idle();
        }
    });
}

#[test]
fn a_waiting_hook_outlasts_a_turn_that_fails_or_is_interrupted() {
    Rig::isolated(|rig| {
        let api = Claude::with_moot(rig).without_inbox_socket().session("api").online();
        api.model.on("MAIL-1", Answer::Error(529));
        rig.send(&["api", "MAIL-1"]);
        api.see("API Error");

        let _thinking = api.model.hold("MAIL-2");
        rig.send(&["api", "MAIL-2"]);
        api.model.request("MAIL-2");
        api.keys(&["Escape"]);
        api.wait_idle();

        rig.send(&["api", "MAIL-3"]);
        api.model.request("MAIL-3");
    });
}

#[test]
fn without_hooks_a_woken_agent_fetches_its_mail() {
    Rig::isolated(|rig| {
        let claude = Claude::install(rig);
        rig.moot(&["install", "claude", "--no-hooks"]);
        let api = claude.session("api").online();
        for text in ["MAIL-1", "MAIL-2"] {
            let id = rig.send(&["api", text]);
            assert!(!api.model.request(text).fresh.contains("doorbell"), "the mail is the result of inbox");
            rig.wait_trace(&id, "read");
            api.wait_idle();
        }
    });
}

#[test]
fn a_refusal_of_outside_messages_is_reported_and_respected() {
    Rig::isolated(|rig| {
        let settings = rig.project("api/.claude").join("settings.json");
        fs::write(settings, json!({ "crossSessionInbound": "refuse" }).to_string()).unwrap();
        let api = Claude::with_moot(rig).session("api").online();

        let id = rig.send(&["api", "MAIL-1"]);
        rig.wait_trace(&id, "not woken: crossSessionInbound is \"refuse\"");
        api.turn("PROMPT-1");
        let first = &api.model.requests()[0];
        assert!(first.fresh.contains("PROMPT-1") && !first.fresh.contains("moot doorbell"), "{}", first.fresh);
    });
}

#[test]
fn a_usage_limit_shows_as_blocked_and_holds_mail_back_until_a_turn_succeeds() {
    Rig::isolated(|rig| {
        let api = Claude::with_moot(rig).session("api").online();
        // Only a hook tells of the limit, and one may run out of time.
        let mut prompts = (1..).map(|number| format!("FAIL-{number}"));
        wait_until("api to be blocked", || {
            let prompt = prompts.next().unwrap();
            api.model.on(&prompt, Answer::Error(429));
            api.turn(&prompt);
            rig.agents()["api"] == "blocked"
        });
        let id = rig.send(&["api", "MAIL-1"]);
        rig.wait_trace(&id, "blocked on a usage limit");

        api.say("PROMPT-1");
        api.model.request("MAIL-1");
        rig.wait_status("api", "idle");
    });
}
