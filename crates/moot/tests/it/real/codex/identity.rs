//! Which mailbox a thread of Codex has.

use std::process::Command;

use serde_json::json;

use super::{Codex, answer_dialog, escalated, thread, tool};
use crate::real::model::{Answer, MAIL_ID};
use crate::real::person_only::Attempts;
use crate::real::rig::Rig;
use crate::real::sandbox::{BIN, output};

#[test]
fn two_terminals_in_one_folder_are_two_agents_with_their_own_mail() {
    Rig::isolated(|rig| {
        let codex = Codex::with_moot(rig);
        let panes = ["api", "api-2"].map(|name| codex.start(name, &["codex"]));
        for (pane, mail) in panes.iter().zip(["MAIL-1", "MAIL-2"]) {
            codex.model.on(mail, Answer::text(&format!("GOT-{mail}")));
            rig.send(&[&pane.name, mail]);
            pane.see(&format!("GOT-{mail}"));
        }
        let first = codex.model.request("MAIL-1");
        for request in codex.model.requests() {
            let foreign = if thread(&request) == thread(&first) { "MAIL-2" } else { "MAIL-1" };
            assert!(!request.body.to_string().contains(foreign));
        }
        assert_eq!(rig.agents().len(), 2);
    });
}

#[test]
fn a_new_thread_is_told_its_name_and_of_the_mail_that_it_inherits() {
    Rig::isolated(|rig| {
        let codex = Codex::with_moot(rig);
        let mut api = codex.start("api", &["codex"]);
        // A hook that ran out of time says nothing.
        let was_told = (1..5).any(|round| {
            api.hang_up();
            rig.wait_status("api", "offline");
            rig.send(&["api", "OLD-1"]);
            api = codex.start("api", &["codex"]);
            let said = codex.turn(&api, &format!("HELLO-{round}")).body.to_string();
            assert!(!said.contains("OLD-1"));
            said.contains("moot: you are ") && said.contains("An earlier conversation with your name left")
        });
        assert!(was_told);
    });
}

#[test]
fn a_resumed_thread_gets_its_mailbox_back() {
    Rig::isolated(|rig| {
        let codex = Codex::with_moot(rig);
        let (first, second) = (codex.start("api", &["codex"]), codex.start("api-2", &["codex"]));
        let before = codex.turn(&second, "HELLO-1");
        first.hang_up();
        second.hang_up();
        // First while the daemon still has the thread, and then after the daemon has gone.
        for mail in ["MAIL-1", "MAIL-2"] {
            rig.send(&["api-2", mail]);
            let resumed = codex.start("api-2", &["codex", "resume", thread(&before)]);
            assert_eq!(thread(&codex.model.request(mail)), thread(&before));
            rig.wait_status("api-2", "idle");
            assert!(!rig.agents().contains_key("api-3"));
            resumed.hang_up();
            output(Command::new("codex").args(["app-server", "daemon", "stop"]));
            rig.wait_status("api-2", "offline");
        }
    });
}

#[test]
fn a_subagent_and_a_shell_command_act_as_their_thread() {
    Rig::isolated(|rig| {
        let codex = Codex::with_moot(rig);
        let (_other, pane) = (codex.start("api", &["codex"]), codex.start("api-2", &["codex"]));
        let sender = |mail| {
            let request = codex.model.request(mail);
            let id = request.word_after(MAIL_ID);
            rig.moot_json(&["trace", id])["from"].as_str().unwrap().to_owned()
        };

        codex.model.on("RUN-1", escalated(&format!("{BIN}/moot send api MAIL-1")));
        pane.say("RUN-1");
        answer_dialog(&pane, "y");
        assert!(sender("MAIL-1").ends_with("/api-2"));

        rig.wait_status("api-2", "idle");
        codex.model.on("SPAWN-1", Answer::tool("multi_agent_v1.spawn_agent", json!({ "message": "TASK-1" })));
        codex.model.on("TASK-1", tool("send", json!({ "to": "api", "text": "MAIL-2" })));
        pane.say("SPAWN-1");
        assert!(sender("MAIL-2").ends_with("/api-2"));
        assert_eq!(rig.agents().len(), 2);
    });
}

#[test]
fn the_shell_tool_is_refused_what_is_for_the_person() {
    Rig::isolated(|rig| {
        let codex = Codex::with_moot(rig);
        let (api, attempts) = (codex.start("api", &["codex"]), Attempts::new(rig));
        codex.model.on("TRY-1", escalated(&attempts.command));
        api.say("TRY-1");
        answer_dialog(&api, "y");
        attempts.assert_refused();
    });
}

#[test]
fn a_session_without_the_daemon_is_listed_at_once_and_woken_after_its_first_prompt() {
    Rig::isolated(|rig| {
        let codex = Codex::with_moot(rig);
        let api = codex.start("api", &["codex", "--no-daemon"]);
        rig.wait_trace(&rig.send(&["api", "MAIL-1"]), "before its first prompt");
        api.say("HELLO-1");
        codex.model.request("MAIL-1");
        rig.wait_status("api", "idle");

        rig.send(&["api", "MAIL-2"]);
        codex.model.request("MAIL-2");
    });
}
