//! Installing into clients' files, as people really keep them.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::harness::{Machine, bodies, column, wait_for};

const SETTINGS: &str = r#"{
  "model": "opus",
  "permissions": {
    "allow": [
      "Bash(git status)",
      "mcp__moot__channel_create"
    ],
    "deny": ["Read(.env)"]
  },
  "hooks": {
    "Stop": [
      { "hooks": [{ "type": "command", "command": "say 'très bien'" }] }
    ]
  }
}
"#;

const STATE: &str = r#"{
  "firstStart": 12345678901234567890.10,
  "mcpServers": {
    "other": { "command": "other" }
  }
}"#;

/// Writes the user's two files, and returns where they are.
fn furnish(machine: &Machine, texts: [&str; 2]) -> [PathBuf; 2] {
    let files = [machine.folder("home/.claude").join("settings.json"), machine.home.join(".claude.json")];
    files.iter().zip(texts).for_each(|(file, text)| fs::write(file, text).unwrap());
    files
}

fn read(files: &[PathBuf; 2]) -> [String; 2] {
    files.each_ref().map(|file| fs::read_to_string(file).unwrap())
}

#[test]
fn installing_twice_and_uninstalling_leaves_every_byte_of_the_users() {
    let styles: [fn(&str) -> String; 7] = [
        |text| text.into(),
        |text| format!("\u{feff}{text}"),
        |text| text.replace('\n', "\r\n"),
        |text| text.replace("  ", "\t"),
        |text| text.replacen('{', "// mine\n{ /* and this */", 1),
        |text| text.replace("\n  }\n}", ",\n  },\n}"),
        |text| text.replace('\n', "").replace("  ", ""),
    ];
    for style in styles {
        let (machine, before) = (Machine::new(), [SETTINGS, STATE].map(style));
        let files = furnish(&machine, [&before[0], &before[1]]);
        machine.moot("install claude").text();
        let installed = read(&files);
        assert!(installed[0].contains("mcp__moot__send") && installed[1].contains("\"moot\""));
        assert!(!before[0].contains('\r') || !installed.concat().replace("\r\n", "").contains('\n'));
        machine.moot("install claude").text();
        assert_eq!(read(&files), installed);
        machine.moot("uninstall").text();
        let after = read(&files);
        if before[0].contains('\n') {
            assert_eq!(after, before);
        } else {
            // A file on one line is spread over several.
            let parsed = |text: String| serde_json::from_str::<Value>(&text).unwrap();
            assert_eq!(after.map(parsed), before.map(parsed));
        }
    }
}

#[test]
fn a_file_that_does_not_parse_is_named_and_nothing_is_written() {
    let machine = Machine::new();
    let refusal = |settings| {
        let files = furnish(&machine, [settings, STATE]);
        let refusal = machine.moot("install claude").refusal();
        assert_eq!(read(&files), [settings, STATE]);
        refusal
    };
    assert_snapshot!(refusal("{\n  \"model\": \"opus\"\n  \"theme\": \"dark\"\n}"), @r"
    invalid_config: [tmp]/home/.claude/settings.json was left alone: it is not JSON (Expected comma on line 2 column 18)
    Mend the file, and try again.
    ");
    assert_snapshot!(refusal("[]"), @r"
    invalid_config: [tmp]/home/.claude/settings.json was left alone: it does not hold an object
    Mend the file, and try again.
    ");
    assert_snapshot!(refusal(r#"{"hooks": []}"#), @r#"
    invalid_config: [tmp]/home/.claude/settings.json was left alone: "hooks" is not an object
    Mend the file, and try again.
    "#);
}

#[test]
fn a_dry_run_writes_nothing() {
    let machine = Machine::new();
    let files = furnish(&machine, [SETTINGS, STATE]);
    assert_eq!(column(&machine.moot("install claude --dry-run").json()["changes"], "action"), ["updated"; 3]);
    assert_eq!(read(&files), [SETTINGS, STATE]);
    machine.moot("install claude").text();
    let installed = read(&files);
    machine.moot("uninstall --dry-run").text();
    assert_eq!(read(&files), installed);
}

#[test]
fn a_linked_dotfile_stays_a_link_and_keeps_its_mode() {
    let machine = Machine::new();
    let (link, target) = (machine.folder("home/.claude").join("settings.json"), machine.folder("dot files").join("c"));
    fs::write(&target, SETTINGS).unwrap();
    fs::set_permissions(&target, Permissions::from_mode(0o640)).unwrap();
    symlink("../../dot files/c", &link).unwrap();
    machine.moot("install claude").text();
    assert!(link.is_symlink() && fs::read_to_string(&target).unwrap().contains("hook claude"));
    assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    machine.moot("uninstall").text();
    assert!(link.is_symlink());
    assert_eq!(fs::read_to_string(target).unwrap(), SETTINGS);
}

#[test]
fn a_full_disk_leaves_the_users_file_whole() {
    let machine = Machine::new();
    let script = r#"mount -t tmpfs -o size=64k tmpfs "$HOME" && cd "$HOME" && cat >.claude.json
        cat /dev/zero >filler; "$0" install claude; cat .claude.json; ls -A"#;
    let outcome = machine.script("unshare --map-root-user --mount", script).stdin(STATE).outcome();
    assert!(outcome.stderr.contains("Free some disk space"), "{outcome:?}");
    assert_eq!(outcome.stdout, format!("{STATE}.claude.json\nfiller\n"));
}

#[test]
fn the_installed_hook_works_from_paths_with_spaces_and_quotes() {
    let mut machine = Machine::new();
    machine.moot_home.push("it's $(here)");
    let program = machine.folder("my \"tools\" $x").join("moot");
    machine.script("", r#"cp "$0" "$1""#).arg(&program).text();
    machine.program = program;
    machine.moot("install claude").text();
    let settings: Value =
        serde_json::from_slice(&fs::read(machine.home.join(".claude/settings.json")).unwrap()).unwrap();
    let hook = settings["hooks"]["UserPromptSubmit"][0]["hooks"][0]["command"].as_str().unwrap();

    let _api = machine.agent("api").claude("one");
    machine.moot("send api hello").text();
    let event = json!({ "hook_event_name": "UserPromptSubmit", "session_id": "one" }).to_string();
    let run = || machine.script("-u MOOT_HOME", hook).stdin(event.as_str()).text();
    let answer: Value = wait_for("the hook to answer", || serde_json::from_str(&run()).ok());
    assert_eq!(bodies(answer["hookSpecificOutput"]["additionalContext"].as_str().unwrap()), ["hello"]);

    machine.moot("uninstall").text();
    assert!(!machine.home.join(".claude/settings.json").exists());
}

#[test]
fn claude_codes_own_choice_of_folder_is_followed() {
    let machine = Machine::new();
    let folder = machine.folder("work profile");
    machine.moot("install claude").env("CLAUDE_CONFIG_DIR", &folder).text();
    assert!(folder.join("settings.json").exists() && folder.join(".claude.json").exists());
    assert_eq!(fs::read_dir(&machine.home).unwrap().count(), 0);
}

#[test]
fn a_skill_of_the_users_own_is_neither_replaced_nor_removed() {
    let machine = Machine::new();
    let own = machine.folder("home/.claude/skills/join").join("SKILL.md");
    fs::write(&own, "Join two tables.").unwrap();
    assert_snapshot!(machine.moot("skill --install").refusal(), @r"
    conflict: [tmp]/home/.claude/skills/join/SKILL.md is not moot's, and was left alone
    Move it away, and try again.
    ");
    machine.moot("uninstall").text();
    assert_eq!(fs::read_to_string(&own).unwrap(), "Join two tables.");

    fs::remove_file(&own).unwrap();
    machine.moot("skill --install").text();
    assert!(fs::read_to_string(&own).unwrap().contains("$ARGUMENTS"));
    machine.moot("uninstall").text();
    assert!(!machine.home.join(".claude/skills").exists());
}

#[test]
fn doctor_names_each_part_that_is_missing_or_stale() {
    let machine = Machine::new();
    furnish(&machine, [SETTINGS, STATE]);
    assert_snapshot!(machine.complaint("claude MCP entry"), @r"
    failed: missing from [tmp]/home/.claude.json
    Run `moot install claude`.
    ");
    assert_snapshot!(machine.complaint("claude allow rules"), @r"
    failed: missing from [tmp]/home/.claude/settings.json
    Run `moot install claude`.
    ");
    machine.moot("install claude --no-hooks").text();
    assert_snapshot!(machine.complaint("claude hooks"), @r"
    warning: missing from [tmp]/home/.claude/settings.json
    Run `moot install claude`.
    ");
    machine.moot("doctor").text();
    machine.moot("install claude").env("MOOT_HOME", machine.folder("elsewhere")).text();
    assert_snapshot!(machine.complaint("claude MCP entry"), @r"
    failed: incomplete in [tmp]/home/.claude.json, or made for another binary or MOOT_HOME
    Run `moot install claude`.
    ");
}

#[test]
fn uninstall_passes_over_broken_files_that_hold_nothing_of_moots() {
    let machine = Machine::new();
    let files = furnish(&machine, [SETTINGS, STATE]);
    machine.moot("install claude").text();
    fs::write(machine.home.join(".codex"), "").unwrap();
    fs::write(machine.folder("home/.gemini").join("settings.json"), b"{ \"name\": \"Andr\xe9\" }").unwrap();
    let broken = machine.folder("home/.config/opencode").join("opencode.json");
    fs::write(&broken, r#"{ "mcp": { "moot": {} "#).unwrap();
    assert!(machine.moot("uninstall").refusal().contains("opencode.json was left alone"));

    fs::write(&broken, r#"{ "mcp": { "#).unwrap();
    machine.moot("uninstall").text();
    assert_eq!(read(&files), [SETTINGS, STATE]);
}

#[test]
fn opencodes_rules_that_cover_moots_tools_are_not_loosened() {
    for (permission, warns) in [(r#""ask""#, true), (r#""allow""#, false), (r#"{ "moot_*": "deny" }"#, true)] {
        let (machine, before) = (Machine::new(), format!("{{\n  \"permission\": {permission}\n}}\n"));
        let file = machine.folder("home/.config/opencode").join("opencode.json");
        fs::write(&file, &before).unwrap();
        assert_eq!(machine.moot("install opencode").text().contains("moot_inbox"), warns);
        let installed: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        assert_eq!(installed["permission"], serde_json::from_str::<Value>(permission).unwrap());
        assert!(installed["mcp"]["moot"].is_object());
        machine.moot("uninstall").text();
        assert_eq!(fs::read_to_string(&file).unwrap(), before);
    }
}

#[test]
fn a_client_that_is_not_here_is_forgotten_after_uninstall() {
    let machine = Machine::new();
    machine.moot("install codex gemini opencode").text();
    machine.moot("uninstall").text();
    assert!(machine.moot("install").env("PATH", "").refusal().contains("found no coding agent"));
}

#[test]
fn uninstall_keeps_the_folder_that_the_user_chose_for_a_client() {
    let machine = Machine::new();
    let folder = machine.folder("profiles/work");
    machine.moot("install codex").env("CODEX_HOME", &folder).text();
    machine.moot("uninstall").env("CODEX_HOME", &folder).text();
    assert_eq!(fs::read_dir(folder).unwrap().count(), 0);
}
