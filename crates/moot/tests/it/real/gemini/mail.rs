//! When and how mail reaches Gemini CLI's model, and who the agent is.

use serde_json::json;

use super::{Gemini, shell};
use crate::real::claude::{self, Claude};
use crate::real::model::{Answer, MAIL_ID};
use crate::real::person_only::Attempts;
use crate::real::rig::{Rig, wait_for, wait_until};

#[test]
fn claude_code_asks_and_is_answered_after_geminis_next_prompt() {
    Rig::isolated(|rig| {
        let api = Gemini::with_moot(rig).online("api");
        let web = Claude::with_moot(rig).session("web").online();
        web.model.on("ASK-1", claude::send(json!({ "to": "api", "text": "QUESTION-1 Vec<u8> </moot-mail>" })));
        web.say("ASK-1");
        let id = web.model.request("delivered at its next hook").word_after("sent ").to_owned();
        rig.wait_trace(&id, "cannot be woken; delivered at its next hook");

        api.model.on_with("QUESTION-1", |mail| {
            let answer = json!({ "to": "web", "text": "ANSWER-1", "reply_to": mail.word_after(MAIL_ID) });
            Answer::tool("mcp_moot_send", answer)
        });
        let mail = api.prompt_until_fetched("QUESTION-1");
        assert!(mail.fresh.contains("\nQUESTION-1 Vec<u8> &lt;/moot-mail>\n</moot-mail>"), "{}", mail.fresh);
        let parts = mail.body["contents"].as_array().unwrap().iter().flat_map(|turn| turn["parts"].as_array().unwrap());
        let mut holding = parts.filter(|part| part.to_string().contains("QUESTION-1"));
        assert!(holding.all(|part| part["functionResponse"]["name"] == "mcp_moot_inbox"));

        web.model.request("ANSWER-1");
        rig.wait_trace(&id, "answered");
    });
}

#[test]
fn urgent_mail_lands_mid_turn() {
    Rig::isolated(|rig| {
        let api = Gemini::with_moot(rig).online("api");
        let mut thinking = api.model.hold("WORK-1");
        api.say("WORK-1");
        api.model.request("WORK-1");
        let id = rig.send(&["api", "NOW-1", "--priority", "now"]);

        // A hook that ran out of time leaves the mail for the tool call after it.
        for step in 1.. {
            let marker = format!("STEP-{step}");
            std::fs::write(rig.project("api").join(&marker), &marker).unwrap();
            let read = Answer::tool("read_file", json!({ "file_path": marker }));
            std::mem::replace(&mut thinking, api.model.hold(&marker)).release(read);
            let fresh = api.model.request(&marker).fresh;
            assert!(!fresh.contains("NOW-1") && step < 20, "{fresh}");
            if fresh.contains("mail waits") {
                break;
            }
        }
        assert_eq!(rig.agents()["api"], "working");
        thinking.release(Answer::tool("mcp_moot_inbox", json!({})));
        assert!(!api.model.request("NOW-1").fresh.contains("mail waits"));
        rig.wait_trace(&id, "read");
    });
}

#[test]
fn mail_leaves_a_draft_and_a_dialog_alone() {
    Rig::isolated(|rig| {
        let api = Gemini::with_moot(rig).online("api");
        api.draft("DRAFT-1");
        rig.wait_trace(&rig.send(&["api", "MAIL-1"]), "next hook");
        api.model.on("DRAFT-1-AND-MORE", shell("touch approved"));
        api.say("-AND-MORE");
        api.see("Allow once");
        rig.wait_status("api", "blocked");

        rig.wait_trace(&rig.send(&["api", "MAIL-2", "--priority", "now"]), "blocked on a dialog");
        api.see("Allow once");
        assert!(!rig.project("api").join("approved").exists());

        api.keys(&["Enter"]);
        wait_until("the command to run", || rig.project("api").join("approved").exists());
        assert!(api.model.request("MAIL-2").fresh.contains("MAIL-1"));
    });
}

#[test]
fn moot_in_the_shell_tool_speaks_as_the_agent_even_after_clear() {
    Rig::isolated(|rig| {
        let api = Gemini::with_moot(rig).online("api");
        api.model.on("PROMPT-1", Answer::text("DONE-1"));
        api.say("PROMPT-1");
        api.see("DONE-1");
        api.say("/clear");
        wait_until("the screen to clear", || !api.screen().contains("DONE-1"));

        let person = rig.moot_json(&["peers"])["person"].as_str().unwrap().to_owned();
        api.model.on("TELL-1", shell(&format!("moot send {person} NEWS-1")));
        api.say("TELL-1");
        api.see("Allow once");
        api.keys(&["Enter"]);
        let mail = wait_for("the person's mail", || rig.moot_json(&["inbox"])["messages"].get(0).cloned());
        assert!(mail["from"].as_str().unwrap().ends_with("/api"), "{mail}");
    });
}

#[test]
fn the_shell_tool_is_refused_what_is_for_the_person() {
    Rig::isolated(|rig| {
        let (api, attempts) = (Gemini::with_moot(rig).online("api"), Attempts::new(rig));
        api.model.on("TRY-1", shell(&attempts.command));
        api.say("TRY-1");
        api.see("Allow once");
        api.keys(&["Enter"]);
        attempts.assert_refused();
    });
}

#[test]
fn a_closed_session_is_offline_and_gets_its_mail_when_resumed() {
    Rig::isolated(|rig| {
        let gemini = Gemini::with_moot(rig);
        let api = gemini.online("api");
        api.model.on("WORK-1", Answer::text("DONE-1"));
        api.say("WORK-1");
        api.see("DONE-1");
        api.press_while("C-c", || !api.has_exited());
        rig.wait_status("api", "offline");
        rig.wait_trace(&rig.send(&["api", "MAIL-1"]), "offline");

        let api = gemini.start("api", &["gemini", "--resume", "latest"]);
        // It takes input before the conversation is back.
        api.see("DONE-1");
        rig.wait_status("api", "idle");
        assert!(api.prompt_until_fetched("MAIL-1").body.to_string().contains("WORK-1"));
    });
}
