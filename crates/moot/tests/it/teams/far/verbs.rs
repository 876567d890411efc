//! What each verb does on a machine that allows it.

use std::fs;

use agentmoot_client::Client;
use agentmoot_protocol::catalogue;
use agentmoot_protocol::{Id, Timestamp};
use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{ECHO, code_of, machines};
use crate::harness::{Hub, Repository, wait_until};

#[test]
fn a_session_is_spawned_read_typed_into_resumed_and_killed_from_another_machine() {
    let hub = Hub::start();
    let (laptop, desk) = machines(&hub);
    desk.grant("watch,type,spawn --machine box");
    laptop.spawn("own", ECHO);
    assert_snapshot!(laptop.moot("spawn --machine desk --name web -- sh -c").arg(ECHO).text().lines().last().unwrap(), @"`moot attach alice/desk/web` takes you there.");
    assert_eq!(laptop.fleet(), ["own", "alice/desk/api", "alice/desk/web"]);
    assert_eq!(desk.fleet(), ["api", "web"]);
    assert_eq!(laptop.moot("sessions --mesh local").json()["sessions"].as_array().unwrap().len(), 1);

    laptop.await_output("desk/web", "ready");
    laptop.moot("type desk/web").arg("hunter2 é;\n").text();
    assert_eq!(laptop.await_output("team:alice/desk/web", "hunter2"), "ready\nhunter2 é;\n");
    laptop.moot("type desk/web --key C-d").text();
    desk.await_session("web", "status", "dead");
    assert_eq!(laptop.moot("resume desk/web").text(), "resumed alice/desk/web\n");
    assert_eq!(laptop.moot("kill desk/web").text(), "killed web\n");
    assert_eq!(desk.fleet(), ["api"]);

    assert_snapshot!(laptop.trail(), @r"
    session: the person → own: spawned sh in [tmp]/home
    session: the person → alice/desk/web: asked for spawn
    session: the person → alice/desk/web: asked for capture
    session: the person → alice/desk/web: asked for type
    session: the person → alice/desk/web: asked for resume
    session: the person → alice/desk/web: asked for kill
    ");
    assert_snapshot!(desk.trail(), @r"
    session: the person → api: spawned sh in [tmp]/home
    session: alice/box → web: spawned sh in [tmp]/home
    session: alice/box → web: watched it
    session: alice/box → web: typed into it
    session: moot → web: ended: exit 0
    session: alice/box → web: resumed sh in [tmp]/home
    session: alice/box → web: killed
    ");
    for machine in [&laptop, &desk, &hub.machine] {
        assert!(!crate::teams::stage::holds(&machine.folder(""), "hunter2"));
    }
}

#[test]
fn a_name_that_means_no_other_machine_stays_here_or_is_refused() {
    let hub = Hub::start();
    let (laptop, desk) = machines(&hub);
    desk.grant("watch,spawn --machine box");
    laptop.spawning("--machine box --name own", ECHO).spawned();
    laptop.await_output("alice/box/own", "ready");
    assert_snapshot!(laptop.moot("capture dsek/api").refusal(), @r#"
    not_found: no machine named "dsek"
    `moot machine list` shows yours. Write a teammate's as USER/MACHINE.
    "#);
    assert_snapshot!(laptop.moot("kill desk/apo").refusal(), @r#"
    not_found: alice/desk: no session named "apo"
    On that machine: Did you mean "api" (active)?
    "#);
    let long = "x".repeat(100_000);
    assert_eq!(
        code_of(laptop.moot("spawn --json --machine desk -- echo").arg(&long).arg(&long).arg(&long)),
        "too_large"
    );
    assert_eq!(desk.fleet(), ["api"]);
}

#[test]
fn a_spawn_inherits_the_paths_of_the_granting_shell_and_only_env_travels() {
    let hub = Hub::start();
    let (laptop, desk) = machines(&hub);
    desk.moot("grant add spawn --machine box").env("PATH", "/usr/bin:/bin:/there").env("API_KEY", "of-desk").text();
    fs::create_dir(desk.home.join("part")).unwrap();
    let script = r#"echo "$PATH, $API_KEY$LANG, $GIVEN, $HOME, $PWD"; "$0" whoami"#;
    let spawning = laptop.spawning("--machine desk --name web --cwd part --env GIVEN=yes", script);
    assert_eq!(spawning.env("API_KEY", "of-laptop").env("LANG", "fr").spawned()["machine"], "alice/desk");
    let (output, home) = (desk.await_output("web", "(person)"), desk.home.display());
    assert!(output.starts_with(&format!("/usr/bin:/bin:/there, , yes, {home}, {home}/part\n")), "{output}");
    assert!(!crate::teams::stage::holds(&desk.moot_home, "of-desk"));
}

#[test]
fn a_worktree_and_a_first_prompt_are_made_there_and_up_minds_only_this_machine() {
    let hub = Hub::start();
    let (laptop, desk) = machines(&hub);
    desk.grant("watch,spawn --machine box");
    let (there, here) = (Repository::new(&desk), Repository::new(&laptop));
    let options = format!("--machine desk --cwd {} --worktree fix --prompt 'Mend it'", there.root.display());
    laptop.spawning(&options, r#"printf '> '; read task; echo "$task on $(git branch --show-current)""#).spawned();
    laptop.await_output("desk/fix", "Mend it on fix");

    here.plan("[[agent]]\nname = \"api\"\ncommand = [\"cat\"]\n");
    here.moot("trust").text();
    assert_eq!(here.moot("up").text(), "api  started\n");
}

#[test]
fn a_machine_that_does_not_answer_is_named_and_the_streams_follow_it() {
    let mut hub = Hub::start();
    let (laptop, desk) = machines(&hub);
    let watch = laptop.moot("session watch --json").spawn();
    let await_watch = |sessions: usize, unreached: Value| {
        wait_until(&format!("{sessions} sessions, and {unreached} out of reach"), || {
            let last: Value = watch.printed().lines().last().and_then(|line| line.parse().ok()).unwrap_or_default();
            last["sessions"].as_array().map(Vec::len) == Some(sessions) && last["unreached"] == unreached
        })
    };
    await_watch(0, json!([]));
    desk.grant("watch,spawn --machine box");
    await_watch(1, json!([]));
    desk.spawn("web", ECHO);
    await_watch(2, json!([]));

    let view = laptop.moot("session view desk/api").spawn();
    wait_until("a screen", || view.printed().contains("ready"));
    desk.moot("daemon stop").text();
    await_watch(0, json!(["alice/desk"]));
    assert!(view.finish().stderr.contains("alice/desk is offline"));
    assert_snapshot!(laptop.moot("sessions").text(), @r"
    No sessions. `moot spawn -- COMMAND` starts one.
    Out of reach, so not shown: alice/desk.
    ");
    assert_snapshot!(laptop.moot("kill desk/api").refusal(), @r"
    unavailable: alice/desk is offline
    See that moot runs there, with `moot status`, and try again.
    ");
    desk.catch_up();
    await_watch(2, json!([]));

    hub.kill();
    await_watch(0, json!(["alice/desk"]));
    assert!(laptop.moot("kill desk/api").refusal().starts_with("unavailable: alice/desk is out of reach"));
    hub.restart();
    await_watch(2, json!([]));
}

#[test]
fn a_retried_request_takes_effect_once_whichever_daemon_restarts() {
    let hub = Hub::start();
    let (laptop, desk) = machines(&hub);
    desk.grant("type,spawn --machine box");
    let call = |op: &str, arguments: Value, key: Id| {
        let input = (catalogue::entry(op).unwrap().from_json)(&arguments.to_string()).unwrap();
        Client::new(laptop.dial(None)).call_encoded(&input, key).unwrap();
    };
    let [typing, spawning, killing] = ["type", "spawn", "kill"].map(Id::derived);
    for restarting in [&laptop, &desk, &laptop] {
        for _ in 0..2 {
            call("type", json!({ "session": "desk/api", "text": "once\n" }), typing);
            call("spawn", json!({ "machine": "desk", "command": ["cat"] }), spawning);
        }
        restarting.crash();
        crate::harness::catch_up_all(&[&desk, &laptop]);
    }
    call("type", json!({ "session": "desk/api", "text": "end\n" }), Id::fresh(Timestamp::now()));
    assert_eq!(desk.await_output("api", "end"), "ready\nonce\nend\n");
    assert_eq!(desk.fleet(), ["api", "home"]);

    call("kill", json!({ "session": "desk/api" }), killing);
    desk.spawn("api", ECHO);
    call("kill", json!({ "session": "desk/api" }), killing);
    assert_eq!(desk.fleet(), ["api", "home"]);
}

#[test]
fn output_that_is_larger_than_a_note_arrives_whole() {
    let hub = Hub::start();
    let (laptop, desk) = machines(&hub);
    desk.grant("watch --machine box");
    desk.spawn("long", "seq -f %0100g 9000; echo end; exec cat");
    let output = desk.await_output("long", "end");
    assert!(output.len() > 3 * agentmoot_protocol::limits::NOTE);
    assert!(laptop.moot("capture desk/long --lines 10000").text() == output);
}

#[test]
fn a_flood_of_large_screens_stalls_neither_mail_nor_typing() {
    let hub = Hub::start();
    let (laptop, desk) = machines(&hub);
    desk.grant("watch,type --machine box");
    desk.mailboxes(&["bot"]);
    let flood = r#"awk 'BEGIN { for (n = 0;; n++) printf "\033[38;5;%d;48;5;%dm#", n % 251, n % 241 }'"#;
    desk.spawn("flood", flood);
    crate::harness::catch_up_all(&[&desk, &laptop]);
    let mut views = [(); 3].map(|()| laptop.moot("session view desk/flood --viewport 200x100").spawn());
    let frames = |view: &crate::harness::Running| view.printed().matches("── 200x100 ──").count();
    for round in 1..=3 {
        wait_until("more screens", || views.iter().all(|view| frames(view) >= round));
        laptop.moot("send desk/bot").arg(format!("mail {round}")).text();
        assert_eq!(desk.await_mail("bot", 1), [format!("mail {round}")]);
        laptop.moot("type desk/api").arg(format!("line {round}\n")).text();
    }
    assert_eq!(desk.await_output("api", "line 3"), "ready\nline 1\nline 2\nline 3\n");
    assert!(views.iter_mut().all(|view| !view.has_ended()));
}
