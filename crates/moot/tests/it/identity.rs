//! Which mailbox a process gets, and who a command speaks for.

use std::collections::BTreeSet;
use std::fs;

use insta::assert_snapshot;
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Machine, Run, bodies, column, signal, wait_until};

#[test]
fn six_agents_in_one_folder_get_six_names_and_only_their_own_mail() {
    let machine = Machine::new();
    let mut agents = [(); 6].map(|()| machine.agent("api").spawn());
    let hellos = agents.each_mut().map(|agent| agent.ask("initialize", json!({})));
    for (agent, hello) in agents.iter_mut().zip(hellos) {
        agent.server.take(|message| message["id"] == hello).unwrap();
    }
    let names = agents.each_mut().map(|agent| agent.name());
    let sorted = Vec::from_iter(BTreeSet::from(names.clone()));
    assert_eq!(sorted, ["api", "api-2", "api-3", "api-4", "api-5", "api-6"]);

    names.iter().for_each(|name| drop(machine.moot("send").arg(name).arg(name).text()));
    for (agent, name) in agents.iter_mut().zip(names) {
        assert_eq!(agent.inbox(), [name]);
    }
}

#[test]
fn any_folder_gives_a_usable_name() {
    let machine = Machine::new();
    let person = agentmoot_host::user_name().to_string();
    let names = ["My Project (old)", "日本語", "moot", ".dotfiles", &person, &"long".repeat(30)].map(|folder| {
        let mut agent = machine.agent(&format!("src/{folder}")).start();
        let name = agent.name();
        machine.moot("send").arg(&name).arg("hello").text();
        assert_eq!(agent.inbox(), ["hello"]);
        name
    });
    assert_snapshot!(names.join(" ").replace(&format!("{person}-2"), "[user]-2"), @"my-project-old agent moot-2 dotfiles [user]-2 longlonglonglonglonglonglonglonglonglonglonglonglonglong");
}

#[test]
fn an_automatic_name_is_reused_only_within_its_project() {
    let machine = Machine::new();
    drop(machine.agent("shop/api").start());
    machine.moot("send api 'for the shop'").text();
    let mut other = machine.agent("bank/api").start();
    assert_eq!(other.name(), "api-2");
    assert!(other.inbox().is_empty());
    assert_eq!(machine.agent("shop/api").start().name(), "api");
}

#[test]
fn a_chosen_name_is_never_handed_out_automatically() {
    let machine = Machine::new();
    drop(machine.agent("api").with("--as api").start());
    assert_eq!(machine.agent("api").start().name(), "api-2");
}

#[test]
fn a_repository_with_its_worktrees_and_subfolders_is_one_project() {
    let machine = Machine::new();
    for line in ["init", "-c user.name=a -c user.email=a@b.c commit --allow-empty -m first", "worktree add ../fix"] {
        let mut git = machine.command("git");
        git.args(line.split(' '));
        Run::new(&machine, git).in_project("shop").text();
    }
    let mut agents = ["shop", "shop/src", "fix"].map(|folder| machine.agent(folder).start());
    assert_eq!(agents.each_mut().map(|agent| agent.name()), ["shop", "shop-2", "shop-3"]);
    agents[0].tool("send", json!({ "to": "*", "text": "hello" }));
    assert_eq!(agents[2].inbox(), ["hello"]);
}

#[test]
fn a_resumed_conversation_gets_its_mailbox_back_and_is_woken() {
    let machine = Machine::new();
    drop(["one", "two"].map(|session| machine.agent("api").claude(session)));
    machine.moot("send api-2 hello").text();
    let mut resumed = machine.agent("api").claude("two");
    assert_eq!(resumed.agent.name(), "api-2");
    assert_eq!(bodies(&resumed.wake()), ["hello"]);
}

#[test]
fn a_conversation_that_is_resumed_inside_another_moves_to_its_own_mailbox() {
    let machine = Machine::new();
    drop(["one", "two"].map(|session| machine.agent("api").claude(session)));
    let mut claude = machine.agent("api").claude("three");
    claude.session = "two".into();
    assert!(claude.context("SessionStart", json!({ "source": "resume" })).contains("/api-2."));
    machine.await_status("api", "offline");
    assert_eq!(claude.agent.name(), "api-2");
}

#[test]
fn a_new_conversation_is_told_of_old_mail_and_not_woken_by_it() {
    let machine = Machine::new();
    drop(machine.agent("api").claude("one"));
    let id = machine.moot("send api old").id();
    let mut heir = machine.agent("api").claude("two");
    assert_snapshot!(heir.agent.instructions.split_once("You are ").unwrap().1, @"[user]/[machine]/api. An earlier conversation with your name left 1 unread message (oldest [span] ago), in inbox.");
    assert_snapshot!(machine.state(&id), @"arrived: sent to an earlier conversation with this name; read by inbox only");
    assert_eq!(heir.rung(), None);

    machine.moot("send api new").text();
    assert_eq!(bodies(&heir.wake()), ["new"]);
    assert_eq!(heir.agent.inbox()[0], "old");
}

#[test]
fn clearing_and_reloading_leave_the_agent_the_same() {
    let machine = Machine::new();
    let mut api = machine.agent("api").claude("one");
    api.hook("SessionEnd", json!({ "reason": "clear" }));
    api.session = "two".into();
    assert_snapshot!(api.context("SessionStart", json!({ "source": "clear" })), @"moot: you are [user]/[machine]/api.");
    api.agent.restart();
    machine.moot("send api hello").text();
    assert_eq!(bodies(&api.wake()), ["hello"]);
    assert_eq!(column(&machine.moot("peers").json()["peers"], "name"), ["api"]);
}

#[test]
fn after_compaction_a_brief_restores_the_name_and_the_open_questions() {
    let machine = Machine::new();
    let mut api = machine.agent("api").claude("one");
    machine.moot("--as web send api 'Which port?'").text();
    api.agent.tool("join", json!({ "channel": "@core" }));
    api.agent.tool("send", json!({ "to": "web", "text": "Which host?" }));
    assert_snapshot!(api.context("SessionStart", json!({ "source": "compact" })), @"moot: you are [user]/[machine]/api. You are in: @core. You have not answered (call message.get to reread): [id] from web. No answer yet to: [id] to [user]/[machine]/web. inbox has 1 unread message.");
}

#[test]
fn a_live_name_is_refused_and_its_holder_keeps_it() {
    let machine = Machine::new();
    let mut holder = machine.agent("api").with("--as lead").start();
    let mut rival = machine.agent("web").with("--as lead").start();
    machine.moot("send lead hello").text();
    assert_snapshot!(rival.try_tool("inbox", json!({})).unwrap_err(), @r#"the name "lead" is in use by a running agent. Choose another with --as, or leave --as out to get a free one."#);
    assert_eq!(holder.inbox(), ["hello"]);
}

#[test]
fn a_running_agent_goes_on_under_its_new_name() {
    let machine = Machine::new();
    let mut api = machine.agent("api").with("--as api").start();
    machine.moot("agent rename api backend").text();
    signal(machine.daemon().unwrap(), Signal::KILL);
    assert_eq!(api.name(), "backend");
}

#[test]
fn a_dead_agent_is_offline_and_its_server_exits() {
    let machine = Machine::new();
    let api = machine.agent("api").claude("one");
    signal(api.agent.host.process, Signal::KILL);
    wait_until("the server to exit", || !api.agent.server.process.is_alive());
    machine.await_status("api", "offline");
}

#[test]
fn a_long_gone_agent_leaves_the_listing_but_keeps_its_mailbox() {
    let machine = Machine::new();
    let _web = machine.agent("web").start();
    drop(machine.agent("api").start());
    machine.moot("config set agents.listed_for 1ms").text();
    wait_until("api to leave the listing", || column(&machine.moot("peers").json()["peers"], "name") == ["web"]);
    assert_eq!(machine.status("api"), "offline");
    machine.moot("send api hello").text();
    assert_eq!(machine.inbox("api"), ["hello"]);
}

#[test]
fn a_command_inside_an_agent_speaks_as_that_agent() {
    let machine = Machine::new();
    let (api, web) = (machine.agent("api").start(), machine.agent("web").claude("one"));
    machine.moot("send web hello").inside(&api).text();
    assert_snapshot!(web.moot("inbox").text(), @r#"
    <moot-mail id="[id]" from="[user]/[machine]/api" is="agent" to="[user]/[machine]/web">
    hello
    </moot-mail>
    "#);
}

#[test]
fn a_command_inside_an_agent_cannot_be_another_agent_or_the_person() {
    let machine = Machine::new();
    let api = machine.agent("api").start();
    machine.mailboxes(&["web"]);
    assert_snapshot!(machine.moot("--as web inbox").inside(&api).refusal(), @r"
    forbidden: an agent cannot use --as to be another
    Leave --as out.
    ");
    for line in ["agent remove web", "config set history.keep 1", "daemon stop", "install claude", "uninstall"] {
        let refusal = machine.moot(line).inside(&api).refusal();
        assert!(refusal.starts_with("forbidden"), "{line}: {refusal}");
    }
    assert!(machine.moot("skill --install").inside(&api).refusal().starts_with("held"));
}

#[test]
fn a_command_inside_an_agent_that_is_not_connected_is_not_the_person() {
    assert_snapshot!(Machine::new().moot("inbox").env("CLAUDECODE", "1").refusal(), @r"
    forbidden: this runs inside a coding agent that is not connected to moot
    Ask your person to run `moot install` and restart you, or take a name of your own with --as.
    ");
}

#[test]
fn a_reused_process_id_is_not_a_live_agent() {
    let machine = Machine::new();
    // Each new namespace hands out the same ids.
    let namespace = "unshare --map-root-user --pid --fork --kill-child --mount-proc";
    fs::write(machine.home.join("hello"), r#"{"id":1,"method":"initialize"}"#).unwrap();
    let server = machine.script(namespace, r#""$0" mcp --as api <hello >/dev/null & echo $!; wait"#).text();
    let stranger = machine.script(namespace, r#"sleep 60 & echo $!; "$0" agent remove api >&2"#).text();
    assert_eq!(server, stranger);
}

#[test]
fn a_conversation_that_is_resumed_inside_another_is_pushed_the_mail_that_waited() {
    let machine = Machine::new();
    drop(["one", "two"].map(|session| machine.agent("api").claude(session)));
    let mut claude = machine.agent("api").with("--wake channel").claude("three");
    machine.moot("send api-2 waited").text();
    machine.moot("send api newer").text();
    assert_eq!(claude.agent.pushed(), ["newer"]);
    claude.session = "two".into();
    claude.context("SessionStart", json!({ "source": "resume" }));
    machine.await_status("api", "offline");
    machine.moot("send api-2 newest").text();
    assert_eq!(claude.agent.pushed(), ["waited"]);
}

#[test]
fn mail_that_rides_on_the_first_prompt_of_a_resumed_conversation_is_read() {
    let machine = Machine::new();
    drop(["one", "two"].map(|session| machine.agent("api").claude(session)));
    let mut claude = machine.agent("api").claude("three");
    let id = machine.moot("send api-2 waited").id();
    claude.session = "two".into();
    assert_eq!(bodies(&claude.context("UserPromptSubmit", json!({ "prompt": "go on" }))), ["waited"]);
    machine.await_state(&id, "read");
}

#[test]
fn hooks_follow_a_client_whose_restarted_server_took_another_mailbox() {
    let machine = Machine::new();
    let mut claude = machine.agent("api").with("--as api").claude("one");
    machine.moot("agent rename api backend").text();
    claude.agent.restart();
    assert_eq!(claude.moot("whoami").json()["name"], claude.agent.name());
    machine.moot("send api hello").text();
    assert_eq!(bodies(&claude.wake()), ["hello"]);
    machine.moot("agent remove backend").text();
}
