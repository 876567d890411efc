//! In a session, Gemini CLI is woken by typed text.

use super::{Gemini, Session, shell};
use crate::real::model::Answer;
use crate::real::rig::{Rig, wait_until};

fn in_session(rig: &Rig) -> Session {
    let pane = rig.spawn("api", &[], &Gemini::with_moot(rig).command("api", &["gemini"]));
    pane.see("Type your message");
    rig.wait_status("api", "idle");
    Session { model: rig.model("api"), pane }
}

#[test]
fn an_idle_session_is_woken_again_and_again() {
    Rig::isolated(|rig| {
        let api = in_session(rig);
        for mail in ["MAIL-1", "MAIL-2"] {
            rig.wait_trace(&rig.send(&["api", mail]), "read");
            api.model.request(mail);
        }
        let prompts = api.model.requests().into_iter().filter(|request| request.fresh.contains("moot doorbell"));
        assert!(prompts.into_iter().all(|prompt| !prompt.fresh.contains("MAIL-")));
    });
}

#[test]
fn a_draft_and_shell_mode_are_left_alone() {
    Rig::isolated(|rig| {
        let api = in_session(rig);
        api.draft("DRAFT-1");
        rig.wait_trace(&rig.send(&["api", "MAIL-1"]), "its prompt is not empty");
        api.say("-AND-MORE");
        let prompt = api.model.request("DRAFT-1-AND-MORE");
        assert!(!prompt.fresh.contains("doorbell"), "{}", prompt.fresh);
        api.model.request("MAIL-1");
        rig.wait_status("api", "idle");

        api.keys(&["!"]);
        api.see("Type your shell command");
        rig.wait_trace(&rig.send(&["api", "MAIL-2"]), "no doorbell was entered");
        api.see("Type your shell command");
        api.keys(&["Escape"]);
        api.model.request("MAIL-2");
    });
}

#[test]
fn no_dialog_is_answered_whether_or_not_a_hook_tells_of_it() {
    Rig::isolated(|rig| {
        let api = in_session(rig);
        api.model.on("WORK-1", shell("touch approved"));
        api.say("WORK-1");
        api.see("Allow once");
        rig.wait_status("api", "blocked");
        rig.wait_trace(&rig.send(&["api", "MAIL-1", "--priority", "now"]), "blocked on a dialog");

        // A new daemon has heard no hook, and has only the screen to go by.
        rig.moot(&["daemon", "stop"]);
        rig.wait_status("api", "idle");
        rig.wait_trace(&rig.send(&["api", "MAIL-2"]), "no doorbell was entered");
        api.see("Allow once");
        assert!(!rig.project("api").join("approved").exists());

        api.model.on("MAIL-2", Answer::text("DONE-1"));
        api.keys(&["Escape"]);
        api.see("DONE-1");
        wait_until("the dialog to be gone", || !api.screen().contains("Allow once"));
        assert!(!rig.project("api").join("approved").exists());
    });
}
