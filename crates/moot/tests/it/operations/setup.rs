use std::fs;

use insta::assert_snapshot;

use crate::harness::{Machine, column};

#[test]
fn install_says_what_it_changed() {
    let machine = Machine::new();
    assert_snapshot!(machine.moot("install claude").json(), @r#"{"schema_version":1,"dry_run":false,"changes":[{"client":"claude","path":"[tmp]/home/.claude.json","action":"created","what":"MCP entry"},{"client":"claude","path":"[tmp]/home/.claude/settings.json","action":"created","what":"allow rules"},{"client":"claude","path":"[tmp]/home/.claude/settings.json","action":"created","what":"hooks"}],"next":["Start or restart Claude Code in two projects, and tell one to ask the other something."]}"#);
    assert_snapshot!(machine.moot("install").text(), @r"
    claude  unchanged  [tmp]/home/.claude.json  (MCP entry)
    claude  unchanged  [tmp]/home/.claude/settings.json  (allow rules)
    claude  unchanged  [tmp]/home/.claude/settings.json  (hooks)
    Start or restart Claude Code in two projects, and tell one to ask the other something.
    ");
}

#[test]
fn install_refuses_an_unknown_client_no_client_and_an_agent() {
    let machine = Machine::new();
    assert!(machine.moot("install nonesuch").refusal().starts_with("not_found: moot knows no client named"));
    let no_client = machine.moot("install").env("PATH", "").refusal();
    assert!(no_client.starts_with("not_found: found no coding agent here"), "{no_client}");
    assert_snapshot!(machine.moot("install claude").env("CLAUDECODE", "1").refusal(), @r"
    forbidden: only a person may run `install`, and this is an agent
    Ask your person to run `moot install` in a terminal of their own.
    ");
    assert_eq!(fs::read_dir(&machine.home).unwrap().count(), 0);
}

#[test]
fn uninstall_says_what_it_took_out() {
    let machine = Machine::new();
    machine.moot("install claude").text();
    assert_snapshot!(machine.moot("--as api uninstall").refusal(), @r"
    forbidden: only a person may run `uninstall`, and this is an agent
    Ask your person to run `moot uninstall` in a terminal of their own.
    ");
    assert_snapshot!(machine.moot("uninstall").json(), @r#"{"schema_version":1,"dry_run":false,"changes":[{"client":"claude","path":"[tmp]/home/.claude.json","action":"removed","what":"MCP entry"},{"client":"claude","path":"[tmp]/home/.claude/settings.json","action":"updated","what":"allow rules"},{"client":"claude","path":"[tmp]/home/.claude/settings.json","action":"updated","what":"hooks"}],"next":["Mail and history stay in [tmp]/moot."]}"#);
    assert_snapshot!(machine.moot("uninstall").text(), @"There was nothing of moot's to take out.");
}

#[test]
fn skill_prints_a_guide_that_only_the_person_may_install() {
    let machine = Machine::new();
    let guide = machine.moot("skill").text();
    for part in ["Never ask a peer to do what was refused to you", "/join CHANNEL [level]", "`channel.create("] {
        assert!(guide.contains(part), "{part} is not in {guide}");
    }
    assert_snapshot!(machine.moot("--as api skill --install").refusal(), @r"
    held: `skill` changes this machine, so it waits for your person's approval, as [id]
    Their answer comes as mail. After a yes, run it again just as now.
    ");
    assert_snapshot!(machine.moot("skill --install").json()["installed"], @r#"{"dry_run":false,"changes":[{"client":"claude","path":"[tmp]/home/.claude/skills/moot/SKILL.md","action":"created","what":"skill"},{"client":"claude","path":"[tmp]/home/.claude/skills/join/SKILL.md","action":"created","what":"/join command"}],"next":[]}"#);
}

#[test]
fn doctor_passes_after_install() {
    let machine = Machine::new();
    machine.moot("install claude").text();
    let diagnosis = machine.moot("doctor").json();
    assert_eq!(diagnosis["ok"], true);
    let names = column(&diagnosis["checks"], "name");
    for name in ["claude", "claude MCP entry", "claude hooks", "daemon", "file modes", "store"] {
        assert!(names.contains(&name), "{name} is not among {names:?}");
    }
}

#[test]
fn demo_holds_an_exchange_and_leaves_nothing_behind() {
    let machine = Machine::new();
    let scratch = machine.folder("tmp");
    let exchange = machine.moot("demo").env("TMPDIR", &scratch).json();
    assert_snapshot!(exchange["messages"], @r#"[{"id":"[id]","from":"[user]/[machine]/web","from_kind":"agent","to":"[user]/[machine]/api","text":"Which port do you use?","priority":"next","at":"[time]"},{"id":"[id]","from":"[user]/[machine]/api","from_kind":"agent","to":"[user]/[machine]/web","text":"8080, and /health is the readiness check.","priority":"next","at":"[time]","reply_to":"[id]"}]"#);
    assert_eq!(exchange["trace"]["recipients"][0]["answer"], exchange["messages"][1]["id"]);
    assert!(machine.moot("demo").env("TMPDIR", &scratch).text().contains("api: answered by"));
    assert!(!machine.moot_home.exists());
    assert_eq!(fs::read_dir(scratch).unwrap().count(), 0);
}

#[test]
fn completions_know_the_options_of_every_command() {
    let machine = Machine::new();
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let script = machine.moot("completions").arg(shell).json();
        assert!(script["script"].as_str().unwrap().contains("reply-to"), "{shell} lacks an option of send");
    }
    assert_snapshot!(machine.moot("completions csh").refusal(), @r"
    usage: invalid value 'csh' for '<SHELL>' [possible values: bash, elvish, fish, powershell, zsh]
    tip: a similar value exists: 'zsh'
    For more information, try '--help'.
    ");
}

#[test]
fn ops_says_who_may_call_what_and_starts_no_daemon() {
    let machine = Machine::new();
    let catalogue = machine.moot("ops").json();
    let callers = |name| &catalogue["ops"].as_array().unwrap().iter().find(|op| op["name"] == name).unwrap()["callers"];
    assert_snapshot!(callers("send"), @r#"["agent","person"]"#);
    assert_snapshot!(callers("config.set"), @r#"["person"]"#);
    assert_snapshot!(machine.moot("leave build").refusal(), @r"
    usage: unrecognized subcommand 'leave'
    Did you mean `moot channel leave`?
    ");
    assert!(!machine.moot_home.exists());
}

#[test]
fn install_prints_the_entry_for_any_other_client() {
    let machine = Machine::new();
    let entry: serde_json::Value = serde_json::from_str(&machine.moot("install --print").text()).unwrap();
    assert_snapshot!(entry, @r#"{"mcpServers":{"moot":{"command":"[moot]","args":["mcp"],"env":{"MOOT_HOME":"[tmp]/moot"}}}}"#);
    assert_eq!(std::fs::read_dir(&machine.home).unwrap().count(), 0);
}

#[test]
fn setup_is_what_bare_moot_does_until_a_client_is_wired_up() {
    let machine = Machine::new();
    assert_snapshot!(machine.moot("setup").json(), @r#"{"schema_version":1,"dry_run":true,"changes":[],"next":["moot found no coding agent here (claude, codex, gemini, opencode).","`moot install --print` gives the entry for any other MCP client.","`moot demo` shows it work."]}"#);
    machine.folder("home/.claude");
    assert_snapshot!(machine.moot("").text(), @r"
    claude  would be created  [tmp]/home/.claude.json  (MCP entry)
    claude  would be created  [tmp]/home/.claude/settings.json  (allow rules)
    claude  would be created  [tmp]/home/.claude/settings.json  (hooks)
    `moot install` makes these changes.
    `moot daemon install` also starts the daemon at login; it is optional.
    ");
    assert!(!machine.home.join(".claude.json").exists());
    assert!(machine.moot("setup --as api").refusal().starts_with("forbidden"));
    machine.moot("install").text();
    assert!(machine.moot("").text().contains("No other agent has connected yet"));
}

#[test]
fn setup_asks_before_each_change_on_a_terminal() {
    for (answers, changes) in [("n\n", [false, false]), ("\n\n", [true, false]), ("y\ny\n", [true, true])] {
        let machine = Machine::new();
        machine.folder("home/.claude");
        let said = machine.script("", r#"MOOT="$0" script -qec '"$MOOT"' /dev/null"#).stdin(answers).text();
        assert!(said.contains("Make these changes?"), "{said}");
        assert_eq!(
            [".claude.json", ".config/systemd/user/moot.service"].map(|file| machine.home.join(file).exists()),
            changes
        );
    }
}

#[test]
fn doctor_proves_a_wake() {
    let machine = Machine::new();
    let api = machine.agent("api").claude("one");
    api.hook_until("idle", "Stop", serde_json::json!({}));
    let doctor = machine.moot("doctor --wake api --json").spawn();
    assert!(api.wake().contains("Do nothing"));
    assert_snapshot!(doctor.finish().success(), @r#"{"schema_version":1,"ok":true,"checks":[{"name":"connected","verdict":"ok","detail":"[user]/[machine]/api answers in [span] ms","fix":null},{"name":"wake path","verdict":"ok","detail":"it has one","fix":null},{"name":"status","verdict":"ok","detail":"idle","fix":null},{"name":"stored","verdict":"ok","detail":"message [id]","fix":null},{"name":"pushed","verdict":"ok","detail":"after [span]","fix":null},{"name":"read","verdict":"ok","detail":"after [span]","fix":null}]}"#);
}

#[test]
fn doctor_names_the_step_at_which_a_wake_fails() {
    let machine = Machine::new();
    machine.mailboxes(&["gone"]);
    let (_polling, _busy) = (machine.agent("polling").start(), machine.agent("busy").claude("one"));
    machine.moot("presence set dnd --agent busy").text();
    let failure = |agent| {
        let outcome = machine.moot("doctor --json --wake").arg(agent).outcome();
        let checks = serde_json::from_str::<serde_json::Value>(&outcome.stdout).unwrap()["checks"].take();
        let last = checks.as_array().unwrap().last().unwrap();
        assert_eq!((outcome.code, last["verdict"].as_str()), (Some(1), Some("failed")));
        format!("{}: {}", last["name"], last["detail"])
    };
    assert_snapshot!(["gone", "polling", "busy"].map(failure).join("\n"), @r#"
    "connected": "gone is offline"
    "wake path": "its client offers no safe way to start a turn"
    "status": "it is dnd, which holds back every wake"
    "#);
}
