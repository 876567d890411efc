//! What moot does to Codex's settings.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::{Codex, config_file, thread, tool};
use crate::real::model::MAIL_ID;
use crate::real::rig::{Rig, wait_until};
use crate::real::sandbox::{HOME, output};

#[test]
fn installing_twice_and_uninstalling_leaves_the_settings_as_they_were() {
    Rig::isolated(|rig| {
        let codex = Codex::install(rig);
        let config = || fs::read_to_string(config_file()).unwrap();
        let before = config();
        let advice = rig.moot(&["install", "codex"]);
        assert!(advice.contains("hooks need review") && advice.contains("After /new"), "{advice}");
        let installed = config();
        assert!(installed.starts_with(&before) && !installed.contains("trusted_hash"), "{installed}");
        assert!(output(Command::new("codex").args(["mcp", "get", "moot"])).contains("enabled: true"));
        rig.moot(&["install", "codex"]);
        assert_eq!(config(), installed);

        rig.moot(&["uninstall", "codex"]);
        assert_eq!(config(), before);
        assert!(!fs::exists(format!("{HOME}/.codex/hooks.json")).unwrap());

        codex.keep_closed_threads_for(0);
        assert!(!rig.moot(&["install", "codex"]).contains("After /new"));
    });
}

#[test]
fn settings_that_do_not_parse_are_left_alone_and_named() {
    Rig::isolated(|rig| {
        let folder = rig.project("elsewhere");
        let config = folder.join("config.toml");
        fs::write(&config, "[mcp_servers.moot\n").unwrap();
        for verb in ["install", "uninstall"] {
            let done = Command::new("moot").args([verb, "codex"]).env("CODEX_HOME", &folder).output().unwrap();
            let said = String::from_utf8_lossy(&done.stderr);
            assert!(!done.status.success() && said.contains(config.to_str().unwrap()), "{said}");
            assert_eq!(fs::read_to_string(&config).unwrap(), "[mcp_servers.moot\n");
            assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
        }
    });
}

#[test]
fn doctor_knows_whether_codex_runs_the_hooks() {
    Rig::isolated(|rig| {
        let codex = Codex::install(rig);
        rig.moot(&["install", "codex", "--no-hooks"]);
        codex.start("api", &["codex"]);
        rig.moot(&["install", "codex"]);
        let review = || {
            let checks = rig.moot_json(&["doctor"])["checks"].take();
            checks.as_array().unwrap().iter().find(|check| check["name"] == "codex hook review").unwrap().clone()
        };
        assert_eq!(review()["verdict"], "warning");
        codex.start("api-2", &["codex"]);
        assert_eq!(review()["detail"], "trusted");
    });
}

#[test]
fn moot_codex_starts_a_named_agent_with_no_install() {
    Rig::isolated(|rig| {
        let codex = Codex::install(rig);
        let pane = codex.start("reviewer", &["moot", "codex", "--name", "reviewer"]);
        codex.turn(&pane, "HELLO-1");
        codex.model.on_with("QUESTION-1", |mail| {
            tool("send", json!({ "to": "root", "text": "ANSWER-1", "reply_to": mail.word_after(MAIL_ID) }))
        });
        rig.wait_trace(&rig.send(&["reviewer", "QUESTION-1"]), "answered");
        assert!(!fs::read_to_string(config_file()).unwrap().contains("mcp_servers"));

        // The name passes to the next thread.
        let first = codex.model.request("HELLO-1");
        rig.wait_status("reviewer", "idle");
        pane.say("/new");
        wait_until("a new thread", || !pane.screen().contains("HELLO-1"));
        codex.turn(&pane, "HELLO-2");
        wait_until("the old thread to end", || {
            !fs::exists(format!("{HOME}/.codex/thread-writer-locks/{}.lock", thread(&first))).unwrap()
        });
        rig.send(&["reviewer", "MAIL-2"]);
        assert_ne!(thread(&codex.model.request("MAIL-2")), thread(&first));
    });
}
