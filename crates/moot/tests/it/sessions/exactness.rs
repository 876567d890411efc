//! What a session is given arrives exactly, and what is secret stays so.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use agentmoot_client::Client;
use agentmoot_protocol::Id;
use agentmoot_protocol::catalogue::Input;
use agentmoot_protocol::ops::sessions::{Spawn, Type};
use insta::assert_snapshot;

use crate::harness::{Machine, column, wait_until};

/// 20 KB on one line, of all that a shell or tmux would take for its own.
fn prompt() -> String {
    r##"it's "so"; $HOME `id` #{pid} #(id) \; %s é界 ~ } "##.repeat(400)
}

#[test]
fn twenty_spawns_at_once_each_get_a_long_argument_full_of_quotes() {
    let machine = Machine::new();
    let spawn = |number| {
        let spawn = machine.spawning("", r#"printf %s "$1" > "$MOOT_SESSION_ID""#);
        spawn.arg(format!("{number}\n{};", prompt())).in_project("api").spawn()
    };
    for (number, running) in Vec::from_iter((0..20).map(spawn)).into_iter().enumerate() {
        let session: serde_json::Value = serde_json::from_str(&running.finish().success()).unwrap();
        machine.await_session(session["name"].as_str().unwrap(), "status", "dead");
        let written = fs::read_to_string(machine.folder("api").join(session["id"].as_str().unwrap())).unwrap();
        assert!(written == format!("{number}\n{};", prompt()), "{session}");
    }
    let fleet = machine.moot("sessions").json();
    assert_eq!(std::collections::BTreeSet::from_iter(column(&fleet["sessions"], "name")).len(), 20);
}

#[test]
fn a_long_line_waits_for_a_program_that_takes_three_seconds_to_read_keys() {
    let machine = Machine::new();
    machine.spawn("slow", &format!("sleep 3; stty raw -echo; head -c {} > typed", prompt().len() + 1));
    machine.moot("type slow -").stdin(prompt() + "\n").text();
    machine.await_session("slow", "status", "dead");
    assert!(fs::read_to_string(machine.home.join("typed")).unwrap() == prompt() + "\r");
}

#[test]
fn many_lines_wait_for_a_late_reader_and_one_that_would_be_cut_is_refused() {
    let machine = Machine::new();
    machine.spawn("late", "until [ -e go ]; do sleep 0.1; done; cat > typed");
    assert_snapshot!(machine.moot("type late").arg(prompt()).refusal(), @r"
    too_large: a line has 20400 bytes, and this program's terminal takes 4095
    Nothing was typed. Break the line, or put it in a file.
    ");
    let lines: String = (0..10_000).map(|number| format!("{number}\n")).collect();
    machine.moot("type late - --key C-d").stdin(&*lines).text();
    fs::write(machine.home.join("go"), "").unwrap();
    machine.await_session("late", "status", "dead");
    assert!(fs::read_to_string(machine.home.join("typed")).unwrap() == lines);
}

#[test]
fn a_retry_after_a_restart_finds_the_session_that_it_spawned() {
    let machine = Machine::new();
    machine.moot("grant add spawn").text();
    // The session gets this server's variables, and so none of the test's own.
    let _boss = machine.agent("boss").start();
    let cwd = machine.home.to_str().map(Into::into);
    let spawn = Input::of(&Spawn { cwd, command: vec!["cat".into()], ..Spawn::default() }).unwrap();
    for _ in 0..2 {
        Client::new(machine.dial(Some("boss"))).call_encoded(&spawn, Id::derived("spawn")).unwrap();
        machine.moot("daemon stop").text();
        assert_eq!(column(&machine.moot("sessions").json()["sessions"], "name"), ["home"]);
    }
}

#[test]
fn a_retry_after_a_restart_types_nothing_twice() {
    let machine = Machine::new();
    let line = Input::of(&Type { session: "api".parse().unwrap(), text: "once\n".into(), keys: Vec::new() }).unwrap();
    let first = machine.spawn("api", "cat > typed");
    for _ in 0..2 {
        Client::new(machine.dial(None)).call_encoded(&line, Id::derived("line")).unwrap();
        machine.moot("daemon stop").text();
        assert_eq!(machine.session("api")["id"], first["id"]);
    }
    machine.moot("type api --key C-d").text();
    machine.await_session("api", "status", "dead");
    assert_eq!(fs::read_to_string(machine.home.join("typed")).unwrap(), "once\n");
}

#[test]
fn odd_paths_a_mask_and_a_value_that_is_no_text_all_arrive() {
    let mut machine = Machine::new();
    machine.moot_home = machine.folder(&format!("it's #{{a}} \"$b\"; {}", "long".repeat(30))).join("moot");
    let script =
        r#"umask 027; exec "$0" spawn --name odd -- sh -c 'umask; pwd; printf %s "$RAW" | od -An -tx1; read x'"#;
    machine.script("", script).env("RAW", OsStr::from_bytes(b"\xff\n")).in_project("a #{b} 'c';").text();
    assert_snapshot!(machine.await_output("odd", "ff"), @r"
    0027
    [tmp]/a #{b} 'c';
     ff 0a
    ");
    // The bell's path holds all that, too.
    machine.await_session("odd", "activity", "idle");
    let viewer = machine.moot("session view odd").spawn();
    wait_until("a first frame", || viewer.printed().contains("ff"));
    machine.moot("type odd later").text();
    wait_until("a later frame", || viewer.printed().contains("later"));
}

#[test]
fn no_value_or_typed_word_is_shown_and_only_given_ones_are_kept() {
    let machine = Machine::new();
    let spawn = machine.spawning("--name api --env GIVEN=hush-given", "stty -echo; echo ready; read x; sleep 600");
    let mut shown = spawn.env("INHERITED", "hush-inherited").text();
    machine.await_output("api", "ready");
    (0..3).for_each(|_| drop(machine.moot("type api 'hush-typed\n'").text()));
    let holders = || {
        machine.script("", r#"cd "$MOOT_HOME"; grep -rlD skip hush- .; grep -rhoD skip 'hush-[a-z]*' .; true"#).text()
    };
    assert_snapshot!(holders(), @r"
    ./sessions/[id].env.toml
    hush-given
    ");
    shown += &machine.own_tmux("show-environment -g ; show-environment ; show-options").text();
    for process in [machine.tmux().unwrap(), machine.daemon().unwrap()] {
        shown += &format!("{:?} {:?}", process.arguments(), process.environment());
    }
    shown += &machine.moot("sessions --json").text();
    machine.moot("kill api").text();
    let trail = machine.moot("audit list --kind session").json();
    assert!(!format!("{shown}{trail}").contains("hush-"), "{shown}{trail}");
    assert_snapshot!(column(&trail["entries"], "detail").join("\n"), @r"
    spawned sh in [tmp]/home
    typed into it
    killed
    ");
    assert_eq!(holders(), "");
}
