//! Sessions through restarts, a lost store, and a tmux that stalls or fails.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use agentmoot_host::Process;
use agentmoot_protocol::limits;
use insta::assert_snapshot;
use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};
use serde_json::json;

use crate::harness::{Machine, Run, column, signal, wait_until};

/// A `tmux` that counts its runs in `runs`, and fails while there is a file `broken`.
struct Shim(PathBuf);

impl Shim {
    fn new(machine: &Machine, version: &str) -> Self {
        let folder = machine.folder("shim");
        let script = format!(
            "#!/bin/sh\n[ $1 = -V ] && exec echo tmux {version}\necho >> {0}/runs\n\
             [ -e {0}/broken ] && exit 1\nexec tmux \"$@\"\n",
            folder.display()
        );
        fs::write(folder.join("tmux"), script).unwrap();
        fs::set_permissions(folder.join("tmux"), PermissionsExt::from_mode(0o755)).unwrap();
        Self(folder)
    }

    fn ahead_in<'a>(&self, run: Run<'a>) -> Run<'a> {
        run.env("PATH", format!("{}:/usr/bin:/bin", self.0.display()))
    }

    fn runs(&self) -> u64 {
        self.0.join("runs").metadata().unwrap().len()
    }
}

fn states(machine: &Machine, key: &str) -> Vec<String> {
    column(&machine.moot("sessions").json()["sessions"], key).into_iter().map(Into::into).collect()
}

#[test]
fn a_new_daemon_adopts_sessions_with_their_output_and_notes_a_death_once() {
    let machine = Machine::new();
    machine.spawn("api", "echo before; read x; echo $x; sleep 600");
    machine.spawn("brief", "until [ -e go ]; do sleep 0.1; done; echo bye; exit 4");
    machine.await_output("api", "before");
    signal(machine.daemon().unwrap(), Signal::KILL);
    fs::write(machine.home.join("go"), "").unwrap();
    let dead = machine.await_session("brief", "status", "dead");
    assert_eq!(dead["exit"], json!({"code": 4}));
    machine.moot("daemon stop").text();
    assert_eq!(machine.session("brief"), dead);
    machine.moot("type api 'after\n'").text();
    machine.await_output("api", "before\nafter\nafter\n");
    assert_eq!(machine.moot("capture brief").text(), "bye\n");
    let trail = machine.moot("audit list --kind session --target brief").json();
    assert_snapshot!(column(&trail["entries"], "detail").join("\n"), @r"
    spawned sh in [tmp]/home
    ended: exit 4
    ");
}

#[test]
fn a_session_with_no_record_is_adopted_whole_and_an_agents_stays_an_agents() {
    let machine = Machine::new();
    let before = machine.spawning("--name api --meta ticket=12", "echo here; sleep 600").spawned();
    machine.moot("grant add spawn").text();
    let script = r#"read x; env -u MOOT_SPAWNED_BY "$0" approvals --json"#;
    machine.spawning("--name helper --as boss", script).spawned();
    machine.moot("daemon stop").text();
    machine.script("", r#"rm "$MOOT_HOME"/moot.db*"#).text();

    let after = machine.await_session("api", "status", "running");
    for key in ["id", "cwd", "command", "started", "metadata"] {
        assert_eq!(before[key], after[key], "{key}");
    }
    machine.await_output("api", "here");
    machine.moot("type helper --key Enter").text();
    machine.await_output("helper", "forbidden");
    // The new store's first agent is not the old one's.
    assert_eq!(machine.moot("sessions --as other").json()["sessions"], json!([]));
}

#[test]
fn no_key_stays_behind_for_a_session_that_has_neither_record_nor_terminal() {
    let machine = Machine::new();
    machine.spawning("--name api --env KEY=hush", "sleep 600").spawned();
    machine.moot("daemon stop").text();
    machine.end_terminals();
    machine.script("", r#"rm "$MOOT_HOME"/moot.db*"#).text();
    assert!(states(&machine, "name").is_empty());
    assert_eq!(machine.script("", r#"grep -rlD skip hush "$MOOT_HOME"; true"#).text(), "");
}

#[test]
fn a_session_that_cannot_be_recorded_is_killed_again_and_no_other() {
    let machine = Machine::new();
    machine.spawn("first", "sleep 600");
    let limit = |current| {
        let daemon = Pid::from_raw(machine.daemon().unwrap().pid as i32);
        prlimit(daemon, Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    };
    limit(Some(8192));
    let failed = machine.spawning("--name second --env KEY=value", "sleep 600").outcome();
    assert!(failed.stdout.contains("Check that its disk has room"), "{failed:#?}");
    assert_eq!(machine.own_tmux("list-sessions -F '#{@name}'").text(), "first\n");
    assert_eq!(states(&machine, "name"), ["first"]);
    assert_snapshot!(machine.script("", r#"ls "$MOOT_HOME/sessions""#).text(), @r"
    bell
    tmux
    tmux.conf
    tmux.sock
    ");
    limit(None);
    machine.spawn("second", "sleep 600");
}

#[test]
fn a_stalled_tmux_holds_up_no_listing_or_mail_and_nothing_is_reaped() {
    let machine = Machine::new();
    machine.spawn("api", "while echo tick; do sleep 0.5; done");
    machine.await_output("api", "tick");
    let tmux = machine.tmux().unwrap();
    signal(tmux, Signal::STOP);
    let capture = machine.moot("capture api --json").spawn();
    machine.mailboxes(&["web"]);
    machine.moot("send web hello").text();
    assert_eq!(machine.inbox("web"), ["hello"]);
    assert_snapshot!(capture.finish().stdout, @r#"{"schema_version":1,"error":{"code":"timeout","message":"tmux does not answer","hint":"Try again. No session has been given up."}}"#);
    assert_eq!(machine.await_session("api", "activity", "unknown")["status"], "running");
    machine.moot("daemon stop").text();
    assert_eq!(states(&machine, "status"), ["running"]);
    signal(tmux, Signal::CONT);
    machine.await_session("api", "activity", "active");
}

#[test]
fn a_failed_listing_or_a_missing_socket_reaps_nothing() {
    let machine = Machine::new();
    let shim = Shim::new(&machine, "3.3");
    shim.ahead_in(machine.spawning("--name api", "while echo tick; do sleep 0.5; done")).spawned();
    let (broken, socket) = (shim.0.join("broken"), machine.moot_home.join("sessions/tmux.sock"));
    fs::write(&broken, "").unwrap();
    assert_eq!(machine.await_session("api", "activity", "unknown")["status"], "running");
    assert!(machine.moot("kill api").refusal().starts_with("unavailable"));
    fs::remove_file(&broken).unwrap();
    machine.await_session("api", "activity", "active");

    fs::rename(&socket, &broken).unwrap();
    let unseen = machine.await_session("api", "activity", "unknown");
    fs::rename(&broken, &socket).unwrap();
    assert_eq!(unseen["status"], "running");
    machine.await_session("api", "activity", "active");
}

#[test]
fn a_tmux_that_is_too_old_is_named() {
    let machine = Machine::new();
    assert_snapshot!(Shim::new(&machine, "3.2a").ahead_in(machine.moot("--json spawn -- true")).refusal(), @r"
    unavailable: [tmp]/shim/tmux is tmux 3.2a, which is too old
    Install tmux 3.3 or newer, as with `apt install tmux`. Messaging works without it.
    ");
}

#[test]
fn sessions_are_dead_when_their_server_is_killed() {
    let machine = Machine::new();
    machine.spawn("api", "sleep 600");
    machine.await_session("api", "activity", "idle");
    signal(machine.tmux().unwrap(), Signal::KILL);
    assert_eq!(machine.await_session("api", "status", "dead")["exit"], json!(null));
    machine.moot("kill api").text();
    machine.spawn("api", "echo again");
    machine.await_output("api", "again");
}

#[test]
fn look_alikes_survive_every_kill_and_restart() {
    let (machine, neighbour) = (Machine::new(), Machine::new());
    let id = machine.moot("spawn --json --name api -- sleep 600").spawned()["id"].as_str().unwrap().to_owned();
    neighbour.moot("spawn --name api -- sleep 600").text();
    let twin = machine.script("", "exec sleep 600").env("MOOT_SESSION_ID", &id).spawn();
    let strangers = ["0123456789abcdef".into(), format!("{id}0"), "api".into()];
    strangers.iter().for_each(|name| drop(machine.own_tmux("new-session -d -s").arg(name).arg("sleep 600").text()));
    machine.moot("daemon stop").text();
    assert_eq!(states(&machine, "id"), [id]);
    machine.moot("kill api").text();
    machine.moot("daemon stop").text();
    assert!(machine.moot("kill 0123456789abcdef").refusal().starts_with("not_found"));
    assert_eq!(machine.own_tmux("list-panes -a -F '#{pane_dead}'").text(), "0\n0\n0\n");
    assert!(Process::find(twin.pid().as_raw_pid() as u32).is_some());
    assert_eq!(states(&neighbour, "status"), ["running"]);
}

#[test]
fn a_hundred_sessions_cost_one_query_a_pass_and_a_listing_costs_none() {
    let machine = Machine::new();
    let shim = Shim::new(&machine, "3.3");
    (0..100).for_each(|_| drop(shim.ahead_in(machine.moot("spawn -- cat")).text()));
    wait_until("all to be quiet", || states(&machine, "activity") == ["idle"; 100]);
    let (before, began) = (shim.runs(), Instant::now());
    machine.moot("type home x").text();
    machine.await_session("home", "activity", "waiting");
    (0..20).for_each(|_| drop(states(&machine, "name")));
    // One to type, one for the ring, and those that were due anyway.
    let passes = began.elapsed().div_duration_f64(Duration::from(limits::PASS)).ceil() as u64;
    assert!(shim.runs() - before <= 3 + passes, "{} queries in {passes} passes", shim.runs() - before);
}
