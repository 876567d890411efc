//! Starting, reading, steering and ending sessions.

use std::fs;

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::harness::{Machine, Running, column, wait_for, wait_until};

/// The refusal of a spawn, after whose command no `--json` can follow.
#[track_caller]
fn refusal(machine: &Machine, line: &str) -> String {
    machine.moot(&format!("--json spawn {line}")).refusal()
}

/// The latest line of a stream, once it is as wanted.
#[track_caller]
fn await_line(stream: &Running, what: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
    wait_for(what, || serde_json::from_str(stream.printed().lines().last()?).ok().filter(&is_wanted))
}

#[test]
fn spawn_starts_a_command_in_the_callers_folder_under_a_free_name() {
    let machine = Machine::new();
    let first = machine.moot("spawn --json --meta ticket=12 -- sleep 600").in_project("api").text();
    assert_snapshot!(first, @r#"{"schema_version":1,"id":"[id]","name":"api","machine":null,"mesh":null,"status":"running","activity":"active","since":"[time]","blocked_on":null,"prompt_waits":false,"exit":null,"cwd":"[tmp]/api","command":"sleep 600","foreground":null,"folder":null,"agent":null,"spawned_by":null,"started":"[time]","metadata":{"ticket":"12"}}"#);
    assert_snapshot!(machine.moot("spawn --cwd ../api -- sleep 600").text(), @r"
    started api-2 in [tmp]/api
    `moot attach api-2` takes you there.
    ");
}

#[test]
fn spawn_passes_the_callers_environment_and_the_given_one() {
    let machine = Machine::new();
    let options = "--name env --env EMPTY= --env 'ODD=a=b; $(c) \"d\"' --env KEY=given \
                   --env MOOT_SESSION_ID=forged --env MOOT_URL=http://127.0.0.1:1";
    let spawn = machine.moot(&format!("spawn --json {options} -- env")).env("KEY", "inherited").env("OWN", "mine");
    let session = spawn.env("TMUX", "/elsewhere,1,0").env("TERM", "the-callers").spawned();
    machine.await_session("env", "status", "dead");
    let output = machine.moot("capture env").text();
    let (terminal, others): (Vec<_>, Vec<_>) = output.lines().partition(|line| line.starts_with("TERM="));
    assert!(matches!(terminal[..], [term] if term != "TERM=the-callers"), "{output}");
    assert!(others.contains(&&*format!("MOOT_SESSION_ID={}", session["id"].as_str().unwrap())));
    assert_snapshot!(others.join("\n"), @r#"
    EMPTY=
    HOME=[tmp]/home
    KEY=given
    MOOT_HOME=[tmp]/moot
    MOOT_SESSION_ID=[id]
    ODD=a=b; $(c) "d"
    OWN=mine
    PATH=/usr/bin:/bin
    PWD=[tmp]/home
    "#);
}

#[test]
fn spawn_refuses_what_could_not_start_before_anything_does() {
    let machine = Machine::new();
    for bad in ["=secret", "1A=secret", "'A B=secret'", "A-B=secret", "secret"] {
        let refusal = refusal(&machine, &format!("--env {bad} -- true"));
        assert!(refusal.starts_with("invalid_env: ") && !refusal.contains("secret"), "{refusal}");
    }
    fs::write(machine.home.join("file"), "").unwrap();
    let lines =
        ["--cwd nowhere -- true", "--cwd file -- true", "-- nosuch", "-- 'echo hi'", "-- ./file", "--meta x -- true"];
    assert_snapshot!(lines.map(|line| refusal(&machine, line)).join("\n"), @r#"
    not_found: cannot start in "[tmp]/home/nowhere": No such file or directory (os error 2)
    Give --cwd a folder that exists.
    invalid_input: cannot start in "[tmp]/home/file": Not a directory (os error 20)
    Give --cwd a folder that exists.
    not_found: found no program "nosuch"
    Check its spelling, your PATH, and that it is executable.
    not_found: found no program "echo hi"
    Give each argument as a word of its own, or run a line with `sh -c LINE`.
    not_found: found no program "./file"
    Check its spelling, your PATH, and that it is executable.
    invalid_input: "x" is not a label
    Write it as --meta KEY=VALUE.
    "#);
    assert_snapshot!(refusal(&machine, "-- API_KEY=secret true"), @r"
    invalid_input: the command starts with the variable API_KEY
    No shell reads it. Set that with --env, or in `env`.
    ");
    assert!(!machine.moot("audit list").text().contains("secret"));
    assert!(machine.tmux().is_none());
    machine.spawn("api", "sleep 600");
    assert_snapshot!(refusal(&machine, "--name API -- true"), @r#"
    name_taken: there is a session named "api" already
    Choose another name. If that one is dead, `moot kill api` frees this.
    "#);
    assert_eq!(column(&machine.moot("sessions").json()["sessions"], "status"), ["running"]);
}

#[test]
fn spawn_says_what_to_install_without_tmux_and_mail_still_works() {
    let machine = Machine::new();
    let refusal = machine.moot("--json spawn -- /bin/true").env("PATH", "/nonexistent").refusal();
    assert_snapshot!(refusal, @r"
    unavailable: sessions need tmux, and there is none on your PATH
    Install tmux 3.3 or newer, as with `apt install tmux`. Messaging works without it.
    ");
    assert!(machine.moot("doctor").env("PATH", "/nonexistent").outcome().stdout.contains("apt install tmux"));
    machine.mailboxes(&["api"]);
    machine.moot("send api hello").text();
    assert_eq!(machine.inbox("api"), ["hello"]);
}

#[test]
fn sessions_lists_each_with_its_state_and_starts_no_tmux() {
    let machine = Machine::new();
    assert_snapshot!(machine.moot("sessions").text(), @"No sessions. `moot spawn -- COMMAND` starts one.");
    assert!(!machine.moot_home.join("sessions").exists());
    machine.spawn("asks", "printf 'Go on? '; read answer");
    machine.spawn("broke", "exit 3");
    machine.spawn("shot", "kill -9 $$");
    machine.moot("spawn --name shell -- sh").text();
    machine.moot("type shell 'cd /usr\n'").text();
    machine.await_session("shell", "folder", "/usr");
    machine.await_session("shell", "activity", "idle");
    machine.await_session("asks", "activity", "waiting");
    assert_eq!(machine.await_session("broke", "status", "dead")["exit"], json!({"code": 3}));
    assert_eq!(machine.await_session("shot", "status", "dead")["exit"], json!({"signal": 9}));
    let mut settings = insta::Settings::clone_current();
    settings.add_filter(r"(waiting|\)) \d+m?s", "$1 [span]");
    settings.add_filter(r"(sh -c [^/\[]*)\S*", "$1");
    settings.bind(|| {
        assert_snapshot!(machine.moot("sessions").text(), @r"
    asks  waiting [span]  sh  in [tmp]/home
    broke  dead (exit 3) [span]  sh -c exit 3   in [tmp]/home
    shell  idle [span]  sh  in /usr
    shot  dead (signal 9) [span]  sh -c kill -9 $$   in [tmp]/home
    ")
    });
}

#[test]
fn capture_gives_the_last_lines_as_plain_text_also_of_a_dead_session() {
    let machine = Machine::new();
    let id = machine.spawn("api", r"seq 300; printf '\033[31mred\033[0m %0130d\n' 7")["id"].clone();
    machine.await_session("api", "status", "dead");
    assert_snapshot!(machine.moot("capture api --lines 2 --json").text(), @r#"{"schema_version":1,"id":"[id]","name":"api","machine":null,"text":"300\nred 0000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000007\n"}"#);
    assert_eq!(machine.moot("capture").arg(id.as_str().unwrap()).text().lines().count(), 200);
    assert_eq!(machine.await_output("api", "red").lines().next(), Some("1"));
    let here = format!("{}/api", agentmoot_host::machine_name());
    assert_eq!(machine.moot("capture").arg(here).json()["id"], id);
    let unknown = ["apii", "0123456789abcdef", "elsewhere/api"].map(|name| machine.moot("capture").arg(name).refusal());
    assert_snapshot!(unknown.join("\n"), @r#"
    not_found: no session named "apii"
    Did you mean "api" (dead (exit 0))?
    not_found: no session named "[id]"
    `moot sessions` lists them.
    not_found: no machine named "elsewhere"
    `moot machine list` shows yours. Write a teammate's as USER/MACHINE.
    "#);
}

#[test]
fn type_is_literal_and_a_newline_is_enter() {
    let machine = Machine::new();
    machine.spawn("api", "cat > typed");
    let text = "C-c Enter; $(x) #{pid} 'é' \"界\" \\\n-l\n";
    assert_snapshot!(machine.moot("type api").arg(text).json(), @r#"{"schema_version":1,"id":"[id]","ignored":false}"#);
    machine.moot("type api -").stdin("from a file\r\n").text();
    machine.moot("type api last! --key BSpace --key enter --key C-d").text();
    machine.await_session("api", "status", "dead");
    assert_eq!(fs::read_to_string(machine.home.join("typed")).unwrap(), format!("{text}from a file\nlast\n"));
    assert_snapshot!(machine.moot("type api more").text(), @"Nothing was typed: the session is dead. `moot resume NAME` starts it again.");
    let too_long = machine.moot("type api -").stdin("x".repeat(70_000)).refusal();
    let others = ["type api --key Entre", "type web x"].map(|line| machine.moot(line).refusal());
    assert_snapshot!(format!("{too_long}\n{}", others.join("\n")), @r#"
    too_large: that is 70000 bytes to type, and the limit is 65536
    Put it in a file, and type the path.
    invalid_input: "Entre" is not a key
    Use a letter or one of these, after any of C-, M- and S- in that order: Enter Escape Tab BTab BSpace Space Up Down Left Right Home End PageUp PageDown Insert Delete F1 F2 F3 F4 F5 F6 F7 F8 F9 F10 F11 F12.
    not_found: no session named "web"
    `moot sessions` lists them.
    "#);
}

#[test]
fn kill_ends_a_session_that_ignores_a_hang_up_and_dismisses_a_dead_one() {
    let machine = Machine::new();
    machine.spawn("stubborn", "trap '' HUP TERM; echo $$ ready; sleep 600");
    machine.spawn("done", "true");
    let pid = machine.await_output("stubborn", "ready").split(' ').next().unwrap().parse().unwrap();
    let process = agentmoot_host::Process::find(pid).unwrap();
    assert_snapshot!(machine.moot("kill stubborn").json(), @r#"{"schema_version":1,"id":"[id]","name":"stubborn","was":"running"}"#);
    wait_until("it to end", || !process.is_alive());
    machine.await_session("done", "status", "dead");
    assert_snapshot!(machine.moot("kill done").text(), @"dismissed done");
    assert_snapshot!(machine.moot("kill done").refusal(), @r#"
    not_found: no session named "done"
    `moot sessions` lists them.
    "#);
    assert_eq!(machine.moot("sessions").json()["sessions"], json!([]));
    wait_until("tmux to end", || machine.tmux().is_none());
}

#[test]
fn resume_brings_back_what_a_reboot_took_with_its_variables() {
    let machine = Machine::new();
    let script = "echo $GIVEN $INHERITED $MOOT_SESSION_ID; sleep 600";
    let api = machine.spawning("--name api --env GIVEN=kept", script).env("INHERITED", "old").spawned();
    machine.spawning("--name web", "sleep 600").in_project("web").spawned();
    machine.spawn("done", "echo once more");
    machine.await_session("done", "status", "dead");
    assert_snapshot!(machine.moot("resume api").refusal(), @r"
    conflict: api is running
    `moot attach api` takes you there.
    ");
    machine.moot("daemon stop").text();
    machine.end_terminals();
    assert_eq!(column(&machine.moot("sessions").json()["sessions"], "status"), ["dead"; 3]);
    assert_snapshot!(machine.moot("capture api").refusal(), @r"
    unavailable: the session's terminal is gone, and its output with it
    `moot resume NAME` starts it again.
    ");

    fs::remove_dir(machine.folder("web")).unwrap();
    assert_snapshot!(machine.moot("resume").env("INHERITED", "new").refusal(), @r#"
    not_found: resumed 1 session, but not web: cannot start in "[tmp]/web": No such file or directory (os error 2)
    Put that back, or dismiss it with `moot kill web`.
    "#);
    machine.await_output("api", &format!("kept new {}", api["id"].as_str().unwrap()));
    machine.folder("web");
    assert_eq!(column(&machine.moot("resume").json()["sessions"], "name"), ["web"]);
    assert_snapshot!(machine.moot("resume").text(), @"No session was ended from outside. `moot resume NAME` starts one that ended by itself.");
    for _ in 0..2 {
        assert_eq!(machine.moot("resume done").text(), "resumed done\n");
        machine.await_session("done", "status", "dead");
        machine.await_output("done", "once more");
    }
}

#[test]
fn resume_brings_back_what_a_shutdown_ended_ahead_of_tmux() {
    let machine = Machine::new();
    for (name, end) in [("ended", "kill -TERM $$"), ("failed", "exit 1"), ("tidy", "exit 143")] {
        machine.spawn(name, end);
        machine.await_session(name, "status", "dead");
    }
    machine.moot("daemon stop").text();
    machine.end_terminals();
    assert_eq!(column(&machine.moot("resume").json()["sessions"], "name"), ["ended", "tidy"]);
}

#[test]
fn attach_puts_a_terminal_in_the_session_until_its_person_leaves() {
    let machine = Machine::new();
    machine.moot("spawn --name api -- sh").text();
    let refusals = ["attach api", "attach web"].map(|line| machine.moot(line).refusal());
    assert_snapshot!(refusals.join("\n"), @r#"
    invalid_input: attach needs a terminal
    A script can use `capture` and `type`.
    not_found: no session named "web"
    `moot sessions` lists them.
    "#);
    // Another session stands for the person's terminal.
    machine.spawn("desk", "\"$0\" attach api; echo left with $?; sleep 600");
    machine.await_output("desk", r"Ctrl-\ leaves it running");
    machine.moot("type desk 'stty size\n'").text();
    machine.await_output("api", "39 120");

    let viewer = machine.moot("session view api --viewport 200x30 --json").spawn();
    await_line(&viewer, "the least of both", |frame| frame["size"] == "120x30");
    machine.moot("type desk 'echo $((6 * 7))\n'").text();
    await_line(&viewer, "what was typed", |frame| {
        frame["lines"].as_array().unwrap().iter().any(|line| line.as_str().unwrap().trim_end() == "42")
    });
    machine.moot(r"type desk --key 'C-\'").text();
    machine.await_output("desk", "left with 0");
    await_line(&viewer, "the room that is left", |frame| frame["size"] == "200x30");
    assert_eq!(machine.session("api")["status"], "running");
}

#[test]
fn the_key_that_leaves_reaches_no_program_even_in_a_burst() {
    let machine = Machine::new();
    machine.spawn("api", "exec cat");
    machine.spawn("desk", "\"$0\" attach api; echo left with $?; sleep 600");
    machine.await_output("desk", r"Ctrl-\ leaves it running");
    machine.moot("type desk").arg("many keys at once\x1c").text();
    machine.await_output("desk", "left with 0");
    machine.await_output("api", "many keys at once");
    assert_eq!(machine.session("api")["status"], "running");
}

#[test]
fn session_watch_tells_each_change_once() {
    let machine = Machine::new();
    let watch = machine.moot("session watch --json").spawn();
    assert_eq!(await_line(&watch, "the first answer", |_| true)["sessions"], json!([]));
    let id = machine.spawn("api", "read line; exit 7")["id"].clone();
    await_line(&watch, "quiet", |changes| changes["sessions"][0]["activity"] == "idle");
    machine.moot("type api --key Enter").text();
    let death = await_line(&watch, "its death", |changes| changes["sessions"][0]["status"] == "dead");
    assert_eq!((&death["changed"], &death["sessions"][0]["exit"]), (&json!([id]), &json!({"code": 7})));
    machine.moot("kill api").text();
    await_line(&watch, "its dismissal", |changes| changes["sessions"] == json!([]));
    let lists: Vec<_> =
        watch.printed().lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["sessions"].clone()).collect();
    assert!(lists.array_windows().all(|[one, next]| one != next), "{lists:#?}");
    assert_eq!(lists.iter().filter(|list| list[0]["status"] == "dead").count(), 1);
}

#[test]
fn session_view_fits_the_smallest_viewer_and_gives_the_room_back() {
    let machine = Machine::new();
    let script = r"trap 'stty size >> sizes' WINCH; printf '\033[1mbold'; while :; do sleep 0.05; done";
    machine.spawn("api", script);
    machine.await_output("api", "bold");
    let view = |size: &str, fitted: &str| {
        let viewer = machine.moot("session view api --json --viewport").arg(size).spawn();
        await_line(&viewer, fitted, |frame| frame["size"] == fitted);
        viewer
    };
    let await_sizes = |sizes: &str| {
        wait_until(sizes, || fs::read_to_string(machine.home.join("sizes")).is_ok_and(|told| told == sizes));
    };
    let wide = view("100x3", "100x3");
    await_sizes("3 100\n");
    let frame = await_line(&wide, "a frame", |_| true).to_string();
    // Newer versions of tmux pad a line.
    let frame = frame.replace(r"\u001b[0m", "").replace(' ', "");
    assert_snapshot!(frame.split(r#","cursor""#).next().unwrap(), @r#"{"schema_version":1,"id":"[id]","size":"100x3","lines":["\u001b[1mbold","",""],"caret":[4,0]"#);
    let narrow = view("60x30", "60x3");
    await_sizes("3 100\n3 60\n");
    drop(view("200x50", "60x3"));
    drop(narrow);
    await_line(&wide, "its room back", |frame| frame["size"] == "100x3");
    await_sizes("3 100\n3 60\n3 100\n");
    drop(wide);
    await_sizes("3 100\n3 60\n3 100\n40 120\n");

    let last = view("90x20", "90x20");
    machine.moot("kill api").text();
    assert!(last.finish().stdout.contains("not_found"));
    assert_snapshot!(machine.moot("session view api --viewport big").refusal(), @r#"
    invalid_input: "big" is not a size
    Give columns and rows, as in 80x24.
    "#);
}

#[test]
fn session_folders_has_the_latest_first_and_outlasts_the_sessions() {
    let machine = Machine::new();
    for folder in ["api", "web", "api"] {
        machine.spawning("--name one", "true").in_project(folder).spawned();
        machine.moot("kill one").text();
    }
    assert_snapshot!(machine.moot("session folders").json(), @r#"{"schema_version":1,"folders":["[tmp]/api","[tmp]/web"]}"#);
}
