use std::fs;

use insta::assert_snapshot;
use serde_json::json;

use crate::harness::{Machine, wait_until};

#[test]
fn daemon_run_serves_in_the_foreground_and_only_once() {
    let machine = Machine::new();
    let daemon = machine.moot("daemon run --json").spawn();
    wait_until("the daemon to listen", || daemon.printed().ends_with('\n'));
    assert_snapshot!(daemon.printed(), @r#"{"schema_version":1,"pid":[pid],"version":"[version]","home":"[tmp]/moot"}"#);
    assert_snapshot!(machine.moot("daemon run").refusal(), @r"
    conflict: a daemon is running already
    `moot daemon status` shows it, and `moot daemon stop` ends it.
    ");
    machine.moot("daemon stop").text();
    daemon.finish().success();
}

#[test]
fn daemon_status_never_starts_one() {
    let machine = Machine::new();
    assert_snapshot!(machine.moot("daemon status").refusal(), @r"
    unavailable: no daemon is running
    Any command, such as `moot peers`, starts one; [tmp]/moot/daemon.log says why the last one ended.
    ");
    assert!(!machine.moot_home.exists());
    machine.moot("whoami").text();
    let status = machine.moot("daemon status").json();
    assert_eq!(status["pid"], machine.daemon().unwrap().pid);
    assert_snapshot!(status, @r#"{"schema_version":1,"pid":[pid],"version":"[version]","home":"[tmp]/moot"}"#);
}

#[test]
fn daemon_stop_returns_once_it_has_ended() {
    let machine = Machine::new();
    machine.mailboxes(&["api"]);
    let daemon = machine.daemon().unwrap();
    assert_snapshot!(machine.moot("--as api daemon stop").refusal(), @r"
    forbidden: only a person may run `daemon.stop`, and this is an agent
    Ask your person to run `moot daemon stop` in a terminal of their own.
    ");
    assert_snapshot!(machine.moot("daemon stop").json(), @r#"{"schema_version":1,"pid":[pid],"version":"[version]"}"#);
    assert!(!daemon.is_alive());
    assert_snapshot!(machine.moot("daemon stop").json(), @r#"{"schema_version":1,"pid":null,"version":null}"#);
}

#[test]
fn mcp_answers_what_it_was_asked_and_ends_with_its_input() {
    let machine = Machine::new();
    let ping = json!({ "jsonrpc": "2.0", "id": "a", "method": "ping" });
    assert_snapshot!(machine.moot("mcp").stdin(ping.to_string()).text(), @r#"{"jsonrpc":"2.0","id":"a","result":{}}"#);
    assert!(machine.moot("mcp --toolsets nonesuch").refusal().starts_with("usage: no toolset named \"nonesuch\""));
}

#[test]
fn hook_is_silent_about_input_that_it_does_not_understand() {
    let machine = Machine::new();
    machine.moot("whoami").text();
    for input in [&b""[..], b"not json", b"\xff", b"[]", br#"{"hook_event_name":"Stop","session_id":"unknown"}"#] {
        assert_eq!(machine.moot("hook claude").stdin(input).text(), "");
    }
    assert!(machine.moot("hook nonesuch").refusal().starts_with("not_found: moot knows no client named"));
}

#[test]
fn config_get_shows_a_default_and_suggests_a_key() {
    let machine = Machine::new();
    assert_snapshot!(machine.moot("config get history.keep").json(), @r#"{"schema_version":1,"value":"30d","settings":[{"key":"history.keep","value":"30d","doc":"How long messages are kept; unread direct mail always is"}]}"#);
    assert!(machine.moot("config get").text().contains("agents.listed_for"));
    assert_snapshot!(machine.moot("config get history.kep").refusal(), @r#"
    not_found: no setting named "history.kep"
    Did you mean history.keep? `moot config get` lists them.
    "#);
}

#[test]
fn config_set_spares_the_persons_comments() {
    let machine = Machine::new();
    let file = machine.folder("moot").join("config.toml");
    fs::write(&file, "# mine\n[history]\nkeep = \"10d\" # for audits\n").unwrap();
    assert_snapshot!(machine.moot("config set history.keep 90d").json(), @r#"{"schema_version":1,"value":"90d","settings":[{"key":"history.keep","value":"90d","doc":"How long messages are kept; unread direct mail always is"}]}"#);
    assert_eq!(fs::read_to_string(file).unwrap(), "# mine\n[history]\nkeep = \"90d\" # for audits\n");
}

#[test]
fn config_set_refuses_a_bad_value_and_an_agent() {
    let machine = Machine::new();
    assert_snapshot!(machine.moot("config set history.keep forever").refusal(), @r#"
    invalid_input: history.keep: "forever" is not a duration. Write it like 90, 90s, 5m, 2h or 7d, up to 3650d
    `moot config get` explains each setting.
    "#);
    assert!(machine.moot("config set history.keep 90").refusal().contains("give it a unit"));
    assert_snapshot!(machine.moot("config set guard.preset fast").refusal(), @r"
    invalid_input: guard.preset: unknown variant `fast`, expected `default` or `bulk`
    `moot config get` explains each setting.
    ");
    assert_snapshot!(machine.moot("--as api config set history.keep 1").refusal(), @r"
    forbidden: only a person may run `config.set`, and this is an agent
    Ask your person to run `moot config set` in a terminal of their own.
    ");
    assert!(!machine.moot_home.join("config.toml").exists());
}

#[test]
fn daemon_install_writes_an_enabled_unit_that_daemon_uninstall_removes() {
    let machine = Machine::new();
    let enabled = machine.home.join(".config/systemd/user/default.target.wants/moot.service");
    assert_snapshot!(machine.moot("daemon install").json(), @r#"{"schema_version":1,"dry_run":false,"changes":[{"client":"systemd","path":"[tmp]/home/.config/systemd/user/moot.service","action":"created","what":"user unit"}],"next":["The daemon starts at your next login; until then, on first use."]}"#);
    assert_snapshot!(std::fs::read_to_string(&enabled).unwrap(), @r#"
    # Written by moot; `moot daemon uninstall` removes it.
    [Unit]
    Description=moot daemon

    [Service]
    ExecStart="[moot]" daemon run
    Environment="MOOT_HOME=[tmp]/moot"
    Restart=on-abnormal
    # Sessions outlive the daemon.
    KillMode=process

    [Install]
    WantedBy=default.target
    "#);
    machine.moot("daemon install --manager launchd").text();
    assert_snapshot!(std::fs::read_to_string(machine.home.join("Library/LaunchAgents/moot.daemon.plist")).unwrap(), @r#"
    <?xml version="1.0" encoding="UTF-8"?>
    <!-- Written by moot; `moot daemon uninstall` removes it. -->
    <plist version="1.0"><dict>
      <key>Label</key><string>moot.daemon</string>
      <key>ProgramArguments</key><array><string>[moot]</string><string>daemon</string><string>run</string></array>
      <key>EnvironmentVariables</key><dict><key>MOOT_HOME</key><string>[tmp]/moot</string></dict>
      <key>RunAtLoad</key><true/>
      <key>KeepAlive</key><dict><key>Crashed</key><true/></dict>
    </dict></plist>
    "#);
    assert_snapshot!(machine.moot("daemon uninstall").json(), @r#"{"schema_version":1,"dry_run":false,"changes":[{"client":"systemd","path":"[tmp]/home/.config/systemd/user/moot.service","action":"removed","what":"user unit"},{"client":"launchd","path":"[tmp]/home/Library/LaunchAgents/moot.daemon.plist","action":"removed","what":"user unit"}],"next":["The daemon starts on first use again."]}"#);
    assert!(!enabled.is_symlink());
}

#[test]
fn daemon_uninstall_and_install_leave_a_unit_of_the_users_alone() {
    let machine = Machine::new();
    let unit = machine.folder("home/.config/systemd/user").join("moot.service");
    std::fs::write(&unit, "[Service]\n").unwrap();
    assert_snapshot!(machine.moot("daemon install").refusal(), @r"
    conflict: [tmp]/home/.config/systemd/user/moot.service is not moot's, and was left alone
    Move it away, and try again.
    ");
    assert_snapshot!(machine.moot("daemon uninstall").text(), @"There was no unit to remove.");
    assert!(unit.exists());
}
