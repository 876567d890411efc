//! When and how mail reaches Codex's model.

use serde_json::json;

use super::{Codex, answer_dialog, escalated, thread, tool};
use crate::real::claude::{self, Claude};
use crate::real::model::{Answer, MAIL_ID};
use crate::real::rig::{Rig, wait_until};

#[test]
fn claude_wakes_a_codex_that_has_had_no_prompt_and_gets_its_answer() {
    Rig::isolated(|rig| {
        let (web, codex) = (Claude::with_moot(rig).session("web").online(), Codex::with_moot(rig));
        codex.start("api", &["codex"]);

        web.model.on("ASK-1", claude::send(json!({ "to": "api", "text": "QUESTION-1", "wait": 60 })));
        codex.model.on_with("QUESTION-1", |mail| {
            tool("send", json!({ "to": "web", "text": "ANSWER-1", "reply_to": mail.word_after(MAIL_ID) }))
        });
        web.say("ASK-1");
        web.model.request("ANSWER-1");
        rig.wait_trace(codex.model.request("QUESTION-1").word_after(MAIL_ID), "answered");
    });
}

#[test]
fn long_mail_rides_whole_on_the_doorbell_and_never_as_the_persons_words() {
    Rig::isolated(|rig| {
        let codex = Codex::with_moot(rig);
        codex.start("api", &["codex"]);
        // A hook that ran out of time leaves its mail to `inbox`.
        let has_ridden = (1..10).any(|round| {
            let text = format!("MAIL-{round} {} END", "é".repeat(3000));
            rig.send(&["api", &text]);
            let request = codex.model.request(&text);
            let items = request.body["input"].as_array().unwrap();
            let said = |role, words| items.iter().any(|item| item["role"] == role && item.to_string().contains(words));
            assert!(said("user", "moot doorbell") && !said("user", "MAIL-"));
            said("developer", &text)
        });
        assert!(has_ridden);
    });
}

#[test]
fn a_half_typed_prompt_survives_a_wake() {
    Rig::isolated(|rig| {
        let codex = Codex::with_moot(rig);
        let api = codex.start("api", &["codex"]);
        api.draft("DRAFT-1");
        codex.model.on("MAIL-1", Answer::text("DONE-1"));
        rig.send(&["api", "MAIL-1"]);
        api.see("DONE-1");
        assert!(!codex.model.request("MAIL-1").body.to_string().contains("DRAFT-1"));

        api.say("-AND-MORE");
        codex.model.request("DRAFT-1-AND-MORE");
    });
}

#[test]
fn mail_leaves_an_open_dialog_alone_and_comes_once_it_is_refused() {
    Rig::isolated(|rig| {
        let codex = Codex::with_moot(rig);
        let api = codex.start("api", &["codex"]);
        codex.model.on("WRITE-1", escalated("touch approved"));
        api.say("WRITE-1");
        rig.wait_status("api", "blocked");

        let id = rig.send(&["api", "MAIL-1", "--priority", "now"]);
        rig.wait_trace(&id, "blocked on a dialog");

        answer_dialog(&api, "Escape");
        codex.model.request("MAIL-1");
        rig.wait_status("api", "idle");
        assert!(!rig.project("api").join("approved").exists());
    });
}

#[test]
fn urgent_mail_lands_mid_turn_and_the_rest_comes_afterwards() {
    Rig::isolated(|rig| {
        let codex = Codex::with_moot(rig);
        let api = codex.start("api", &["codex"]);
        let mut thinking = codex.model.hold("WORK-1");
        api.say("WORK-1");
        codex.model.request("WORK-1");
        rig.wait_status("api", "working");
        let next = rig.send(&["api", "NEXT-1"]);
        rig.send(&["api", "NOW-1", "--priority", "now"]);

        // A hook that ran out of time leaves the mail for the tool call after it.
        for step in 1.. {
            let marker = format!("STEP-{step}");
            let call = Answer::tool("exec_command", json!({ "cmd": format!("echo {marker}") }));
            std::mem::replace(&mut thinking, codex.model.hold(&marker)).release(call);
            let fresh = codex.model.request(&marker).fresh;
            assert!(!fresh.contains("NEXT-") && step < 20, "{fresh}");
            if fresh.contains("NOW-1") {
                break;
            }
        }
        rig.wait_trace(&next, "when its turn ends");

        drop(thinking);
        codex.model.request("NEXT-1");
    });
}

#[test]
fn without_hooks_the_daemon_tells_the_status_and_mail_comes_by_inbox() {
    Rig::isolated(|rig| {
        let codex = Codex::install(rig);
        rig.moot(&["install", "codex", "--no-hooks"]);
        let api = codex.start("api", &["codex"]);
        let _thinking = codex.model.hold("WORK-1");
        api.say("WORK-1");
        codex.model.request("WORK-1");
        rig.wait_status("api", "working");
        let id = rig.send(&["api", "MAIL-1"]);
        rig.wait_trace(&id, "when its turn ends");

        api.keys(&["Escape"]);
        codex.model.request("MAIL-1");
        rig.wait_status("api", "idle");
    });
}

#[test]
fn a_doorbell_that_waits_in_the_queue_is_not_added_again() {
    Rig::isolated(|rig| {
        let codex = Codex::install(rig);
        rig.moot(&["install", "codex", "--no-hooks"]);
        let api = codex.start("api", &["codex"]);
        let thinking = codex.model.hold("WORK-1");
        api.say("WORK-1");
        rig.wait_status("api", "working");
        let id = rig.send(&["api", "NOW-1", "--priority", "now"]);
        rig.wait_trace(&id, "no answer to the doorbell");
        // A new daemon rings again at once.
        rig.moot(&["daemon", "stop"]);
        rig.wait_trace(&id, "no answer to the doorbell");

        drop(thinking);
        codex.model.request("NOW-1");
        rig.wait_status("api", "idle");
        let last = codex.turn(&api, "HELLO-1");
        assert_eq!(last.body["input"].to_string().matches("moot doorbell").count(), 1);
    });
}

#[test]
fn a_usage_limit_or_a_lost_login_holds_mail_until_a_turn_gets_through() {
    Rig::isolated(|rig| {
        let codex = Codex::with_moot(rig);
        let api = codex.start("api", &["codex"]);
        for (status, obstacle) in [(429, "a usage limit"), (401, "a login")] {
            let [work, mail, again] = ["WORK", "MAIL", "AGAIN"].map(|word| format!("{word}-{status}"));
            codex.model.on(&work, Answer::Error(status));
            api.say(&work);
            rig.wait_status("api", "blocked");
            rig.wait_trace(&rig.send(&["api", &mail]), &format!("blocked on {obstacle}"));

            api.say(&again);
            codex.model.request(&mail);
            rig.wait_status("api", "idle");
        }
    });
}

#[test]
fn a_doorbell_whose_mail_has_been_read_costs_no_turn() {
    Rig::isolated(|rig| {
        let codex = Codex::with_moot(rig);
        let api = codex.start("api", &["codex"]);
        // A hook that ran out of time lets the doorbell through.
        let was_stopped = (1..10).any(|bell| {
            let doorbell = agentmoot_protocol::hook::doorbell(bell);
            api.say(&doorbell);
            let was_asked = || codex.model.requests().iter().any(|request| request.fresh.contains(&doorbell));
            wait_until("the doorbell's fate", || was_asked() || api.screen().contains("read already"));
            rig.wait_status("api", "idle");
            !was_asked()
        });
        assert!(was_stopped);
    });
}

#[test]
fn a_thread_whose_terminal_is_closed_is_offline_and_not_woken_unseen() {
    Rig::isolated(|rig| {
        let codex = Codex::with_moot(rig);
        codex.keep_closed_threads_for(3600);
        let (api, _other) = (codex.start("api", &["codex"]), codex.start("api-2", &["codex"]));
        api.hang_up();
        rig.wait_trace(&rig.send(&["api", "MAIL-1"]), "offline");
        assert!(codex.model.requests().is_empty());
        assert_eq!(rig.agents()["api-2"], "idle");

        // Its server still runs, but a new daemon does not bring it back.
        rig.moot(&["daemon", "stop"]);
        rig.wait_status("api-2", "idle");
        rig.wait_status("api", "offline");
    });
}

#[test]
fn a_thread_that_another_terminal_took_over_mid_turn_is_woken_again() {
    Rig::isolated(|rig| {
        let codex = Codex::with_moot(rig);
        codex.keep_closed_threads_for(0);
        let first = codex.start("api", &["codex"]);
        let thinking = codex.model.hold("WORK-1");
        first.say("WORK-1");
        let work = codex.model.request("WORK-1");
        first.hang_up();
        let second = codex.start("api", &["codex", "resume", thread(&work)]);
        second.see("WORK-1");
        drop(thinking);

        codex.model.on("MAIL-1", Answer::text("DONE-1"));
        rig.wait_status("api", "offline");
        rig.send(&["api", "MAIL-1"]);
        second.see("DONE-1");
    });
}
