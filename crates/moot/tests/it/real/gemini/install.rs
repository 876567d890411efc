//! moot in Gemini CLI's settings.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::{Gemini, SETTINGS};
use crate::real::rig::Rig;
use crate::real::sandbox::{HOME, output};

#[test]
fn installing_twice_changes_nothing_more_and_uninstalling_restores_the_settings() {
    Rig::isolated(|rig| {
        Gemini::with_moot(rig);
        let settings = || fs::read_to_string(format!("{HOME}/.gemini/settings.json")).unwrap();
        let once = settings();
        rig.moot(&["install", "gemini"]);
        assert_eq!(settings(), once);

        let servers = Command::new("gemini").args(["mcp", "list"]).current_dir(rig.project("api")).output().unwrap();
        let listed = String::from_utf8([servers.stdout, servers.stderr].concat()).unwrap();
        assert!(listed.contains("moot") && listed.contains("Connected"), "{listed}");

        rig.moot(&["uninstall", "gemini"]);
        assert_eq!(settings(), SETTINGS);
        assert!(!Path::new(HOME).join(".gemini/policies").exists());
    });
}

#[test]
fn the_launcher_asks_for_an_install_and_then_names_the_agent() {
    Rig::isolated(|rig| {
        let gemini = Gemini::install(rig);
        let refusal = Command::new("moot").args(["gemini", "--name", "docs"]).output().unwrap();
        assert!(!refusal.status.success());
        assert!(String::from_utf8(refusal.stderr).unwrap().contains("Run `moot install gemini`"));

        rig.moot(&["install", "gemini"]);
        let docs = gemini.start("api", &["moot", "gemini", "--name", "docs"]);
        rig.wait_status("docs", "idle");
        rig.send(&["docs", "MAIL-1"]);
        docs.prompt_until_fetched("MAIL-1");
    });
}

#[test]
fn doctor_warns_of_a_folder_that_gemini_does_not_trust() {
    Rig::isolated(|rig| {
        Gemini::with_moot(rig);
        let warnings = |folder: &Path| {
            let diagnosis = output(Command::new("moot").args(["doctor", "--json"]).current_dir(folder));
            let diagnosis: Value = serde_json::from_str(&diagnosis).unwrap();
            let checks = diagnosis["checks"].as_array().unwrap().iter();
            Vec::from_iter(checks.filter(|check| check["verdict"] != "ok").map(|check| check["name"].clone()))
        };
        assert_eq!(warnings(&rig.project("api")), [""; 0]);
        assert_eq!(warnings(Path::new(HOME)), ["gemini folder trust"]);
    });
}
