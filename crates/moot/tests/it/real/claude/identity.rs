//! Which agent a Claude Code process is, from its start to its end.

use std::fs;

use serde_json::json;

use super::{Claude, Session, bash, send};
use crate::real::model::MAIL_ID;
use crate::real::person_only::Attempts;
use crate::real::rig::{Rig, wait_until};
use crate::real::sandbox::{HOME, output};

#[test]
fn an_agent_keeps_its_name_and_is_briefed_after_clear_and_compact() {
    Rig::isolated(|rig| {
        let api = Claude::with_moot(rig).session("api").online();
        let question = rig.send(&["api", "MAIL-1"]);
        api.model.request("MAIL-1");
        api.wait_idle();

        for command in ["/compact", "/clear"] {
            let brief = brief_after(&api, command);
            assert!(brief.contains("/api.") && brief.contains(&question), "{brief}");
        }
        rig.send(&["api", "MAIL-2"]);
        api.model.request("MAIL-2");
        assert_eq!(Vec::from_iter(rig.agents().into_keys()), ["api"]);
    });
}

/// Only a hook brings the brief, so the command is repeated if that ran out of time.
fn brief_after(session: &Session, command: &str) -> String {
    let mut brief = None;
    wait_until(&format!("a brief after {command}"), || {
        session.say(command);
        let request = session.turn(&format!("PROMPT-{}", session.model.requests().len()));
        brief = request.fresh.split("moot: you are").nth(1).map(str::to_owned);
        brief.is_some()
    });
    brief.unwrap()
}

#[test]
fn a_resumed_conversation_gets_its_name_back_and_is_woken_by_what_it_missed() {
    Rig::isolated(|rig| {
        let claude = Claude::with_moot(rig);
        let first = claude.session("api").online();
        let second = claude.session("api-2").project("api").online();
        second.turn("PROMPT-1");
        let conversation = second.conversation();
        first.exit();
        second.exit();
        rig.wait_status("api-2", "offline");
        rig.wait_trace(&rig.send(&["api-2", "MAIL-1"]), "offline");

        let resumed = claude.session("api-2").project("api").args(&["--resume", &conversation]).start();
        assert!(resumed.model.request("MAIL-1").body.to_string().contains("PROMPT-1"));
        assert_eq!(rig.agents()["api"], "offline");
    });
}

#[test]
fn moot_in_the_shell_tool_speaks_as_the_agent() {
    Rig::isolated(|rig| {
        let api = Claude::with_moot(rig).session("api").args(&["--allowedTools", "Bash"]).online();
        let person = rig.moot_json(&["peers"])["person"].as_str().unwrap().to_owned();
        api.model.on("TELL-1", bash(&format!("moot send {person} NEWS-1")));
        api.say("TELL-1");

        let mail = &rig.moot_json(&["inbox", "--wait", "60s"])["messages"][0];
        assert_eq!(mail["text"], "NEWS-1");
        assert!(mail["from"].as_str().unwrap().ends_with("/api"), "{mail}");
    });
}

#[test]
fn the_shell_tool_is_refused_what_is_for_the_person() {
    Rig::isolated(|rig| {
        let api = Claude::with_moot(rig).session("api").args(&["--allowedTools", "Bash"]).online();
        let attempts = Attempts::new(rig);
        api.model.on("TRY-1", bash(&attempts.command));
        api.say("TRY-1");
        attempts.assert_refused();
    });
}

#[test]
fn the_launcher_names_and_wires_an_agent_with_no_install() {
    Rig::isolated(|rig| {
        let launch = Claude::install(rig).session("reviewer").project("api");
        let reviewer = launch.by_launcher(&["--name", "reviewer"]).online();
        let person = rig.moot_json(&["peers"])["person"].clone();
        reviewer.model.on_with("MAIL-1", move |mail| {
            send(json!({ "to": person, "text": "ANSWER-1", "reply_to": mail.word_after(MAIL_ID) }))
        });

        let sent = rig.moot_json(&["send", "reviewer", "MAIL-1", "--wait", "60s"]);
        assert_eq!(sent["answer"]["text"], "ANSWER-1");
        for file in [".claude.json", ".claude/settings.json"] {
            assert!(!fs::read_to_string(format!("{HOME}/{file}")).unwrap_or_default().contains("bin/moot"));
        }
    });
}

#[test]
fn a_headless_run_can_send_and_still_exits() {
    Rig::isolated(|rig| {
        let launch = Claude::with_moot(rig).session("job").args(&["-p", "TELL-1"]);
        let person = rig.moot_json(&["peers"])["person"].clone();
        rig.model("job").on("TELL-1", send(json!({ "to": person, "text": "NEWS-1" })));

        assert_eq!(output(&mut launch.into_command()), "ok\n");
        assert_eq!(rig.moot_json(&["inbox"])["messages"][0]["text"], "NEWS-1");
        rig.wait_status("job", "offline");
    });
}

#[test]
fn an_exit_leaves_only_the_daemon_running() {
    Rig::isolated(|rig| {
        let api = Claude::with_moot(rig).session("api").online();
        api.turn("PROMPT-1");
        wait_until("a server and one waiting hook", || running() == ["daemon", "hook", "mcp"]);

        api.exit();
        wait_until("the daemon to be alone", || running() == ["daemon"]);
        rig.wait_status("api", "offline");
    });
}

/// The subcommand of each moot process in the sandbox, sorted.
fn running() -> Vec<String> {
    let subcommand = |process: fs::DirEntry| {
        let line = fs::read_to_string(process.path().join("cmdline")).ok()?;
        let mut words = line.split('\0');
        words.next().filter(|program| program.ends_with("moot"))?;
        words.next().map(str::to_owned)
    };
    let mut found: Vec<_> = fs::read_dir("/proc").unwrap().flatten().filter_map(subcommand).collect();
    found.sort();
    found
}
