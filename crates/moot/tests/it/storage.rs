//! The store and the settings: a full disk, pruning, tampering and broken files.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use insta::assert_snapshot;
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::{Value, json};

use crate::harness::{Machine, column, wait_for, wait_until};

#[test]
fn a_full_disk_refuses_mail_whole_and_the_daemon_goes_on_once_there_is_room() {
    let mut machine = Machine::new();
    let script =
        r#"mount -t tmpfs -o size=2m,mode=700,X-mount.mkdir tmpfs "$MOOT_HOME" && exec "$0" daemon run --json"#;
    let running = machine.script("unshare --map-root-user --mount", script).spawn();
    let started: Value = wait_for("a daemon on a small disk", || serde_json::from_str(&running.printed()).ok());
    // Only the daemon's namespace has that disk, and this is the way in.
    machine.moot_home = format!("/proc/{}/root{}", started["pid"], machine.moot_home.display()).into();
    let mut api = machine.agent("api").start();
    machine.mailboxes(&["web"]);
    machine.moot("send api,web before").text();

    let filler = machine.moot_home.join("filler");
    fs::write(&filler, vec![0; 2 << 20]).unwrap_err();
    let send = || machine.moot("send api,web - --id big").stdin("x".repeat(200_000));
    assert_snapshot!(send().refusal(), @r"
    disk_full: the disk is full, so nothing was stored
    Free some disk space and try again.
    ");
    assert!(machine.moot("config set history.keep 9d").refusal().starts_with("disk_full"));
    assert_eq!(api.inbox(), ["before"]);
    assert_eq!(column(&machine.moot("--as web inbox --peek").json()["messages"], "text"), ["before"]);

    fs::remove_file(filler).unwrap();
    assert_eq!(send().json()["repeated"], json!(null));
    assert_eq!(machine.inbox("web").iter().map(String::len).collect::<Vec<_>>(), [6, 200_000]);
    assert_eq!(api.inbox().len(), 1);
    assert_eq!(machine.moot("daemon status").json()["pid"], started["pid"]);
}

#[test]
fn a_broken_settings_file_is_named_and_left_alone_while_mail_flows() {
    let machine = Machine::new();
    let file = machine.folder("moot").join("config.toml");
    let refusal = |text: &[u8]| {
        fs::write(&file, text).unwrap();
        machine.mailboxes(&["api"]);
        let hello = format!("hello {text:?}");
        machine.moot("send api").arg(&hello).text();
        assert_eq!(machine.inbox("api"), [hello]);
        machine.moot("config set guard.preset bulk").refusal();
        assert_eq!(fs::read(&file).unwrap(), text);
        machine.moot("config get").refusal()
    };
    assert_snapshot!(refusal(b"# mine\n[history\n"), @r"
    invalid_config: [tmp]/moot/config.toml, line 2: unclosed table, expected `]`
    Mend that line, or delete the file to return to the defaults.
    ");
    assert_snapshot!(machine.complaint("settings"), @r"
    failed: [tmp]/moot/config.toml, line 2: unclosed table, expected `]`
    Mend that line, or delete the file to return to the defaults.
    ");
    assert_snapshot!(refusal(b"[history]\nkep = \"9d\"\n"), @r"
    invalid_config: [tmp]/moot/config.toml, line 2: unknown field `kep`, expected `keep`
    Mend that line, or delete the file to return to the defaults.
    ");
    assert_snapshot!(refusal(b"[history]\nkeep = \"long\"\n"), @r#"
    invalid_config: [tmp]/moot/config.toml, line 2: "long" is not a duration. Write it like 90, 90s, 5m, 2h or 7d, up to 3650d
    Mend that line, or delete the file to return to the defaults.
    "#);
    assert_snapshot!(refusal(b"# caf\xe9\n"), @r"
    invalid_config: could not read [tmp]/moot/config.toml: stream did not contain valid UTF-8
    Save it as UTF-8.
    ");
}

#[test]
fn settings_saved_on_windows_are_read() {
    let machine = Machine::new();
    fs::write(machine.folder("moot").join("config.toml"), "\u{feff}[history]\r\nkeep = \"9d\"\r\n").unwrap();
    machine.moot("config set guard.preset bulk").text();
    assert_eq!(machine.moot("config get history.keep").text(), "9d\n");
}

#[test]
fn old_history_is_pruned_but_unread_direct_mail_is_kept() {
    let machine = pruned();
    assert_eq!(machine.inbox("api"), ["unread mail"]);
    machine.moot("send '#build' new").text();
    assert_eq!(machine.inbox("api"), ["new"]);
    machine.moot("doctor").text();
}

#[test]
fn doctor_notices_a_changed_message_after_pruning() {
    for (text, forged) in [("later mail", "LATER MAIL"), ("unread mail", "UNREAD MAIL")] {
        let machine = pruned();
        machine.moot("send api 'later mail'").text();
        machine.moot("daemon stop").text();
        let store = machine.moot_home.join("moot.db");
        let mut bytes = fs::read(&store).unwrap();
        while let Some(at) = bytes.windows(text.len()).position(|window| window == text.as_bytes()) {
            bytes[at..at + text.len()].copy_from_slice(forged.as_bytes());
        }
        fs::write(store, bytes).unwrap();
        let complaint = machine.complaint("store");
        assert!(complaint.starts_with("failed") && complaint.contains("was changed"), "{text}: {complaint}");
    }
}

/// A machine whose history has been pruned once, and whose daemon has been restarted since.
fn pruned() -> Machine {
    let machine = Machine::new();
    machine.moot("--as api channel create build").text();
    let read = machine.moot("send api 'read mail'").id();
    machine.inbox("api");
    machine.moot("send api 'unread mail'").text();
    machine.moot("send '#build' 'channel mail'").text();
    machine.moot("config set history.keep 1ms").text();
    wait_until("the history to go", || machine.moot("history build").json()["messages"] == json!([]));
    machine.moot("config set history.keep 30d").text();
    machine.moot("daemon stop").text();
    assert!(machine.moot("trace").arg(read).refusal().starts_with("not_found"));
    machine
}

#[test]
fn doctor_notices_a_file_that_others_can_read_and_its_fix_works() {
    let mut machine = Machine::new();
    machine.moot_home.push("it's $HOME");
    machine.moot("whoami").text();
    fs::set_permissions(machine.moot_home.join("moot.db"), Permissions::from_mode(0o644)).unwrap();
    let complaint = machine.complaint("file modes");
    assert_snapshot!(complaint, @r#"
    failed: [tmp]/moot/it's $HOME/moot.db is open to other users (mode 644)
    Run `chmod -R go= "[tmp]/moot/it's "'$HOME'`.
    "#);
    machine.script("", complaint.split('`').nth(1).unwrap()).text();
    machine.moot("doctor").text();
}

#[test]
fn a_mention_that_was_pruned_wakes_nobody() {
    let machine = Machine::new();
    machine.moot("channel create build").text();
    machine.moot("--as api channel join build --mentions").text();
    machine.moot("send '#build' '@api, look'").text();
    machine.moot("config set history.keep 1ms").text();
    wait_until("the history to go", || machine.moot("history build").json()["messages"] == json!([]));
    assert_eq!(machine.agent("api").with("--as api").claude("one").rung_by_now(), 0);
}

#[test]
fn a_limit_on_file_size_refuses_a_message_and_spares_the_daemon() {
    let machine = Machine::new();
    machine.mailboxes(&["api"]);
    let daemon = machine.daemon().unwrap();
    let limit = Rlimit { current: Some(512 * 1024), maximum: None };
    prlimit(Pid::from_raw(daemon.pid as i32), Resource::Fsize, limit).unwrap();
    assert!(machine.moot("send api -").stdin("x".repeat(1 << 20)).refusal().contains("Check that its disk has room"));
    machine.moot("send api small").text();
    assert_eq!((machine.inbox("api"), machine.daemon()), (vec!["small".into()], Some(daemon)));
}
