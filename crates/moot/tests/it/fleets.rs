//! Sessions in worktrees, and known clients in sessions.

use std::fs;

use insta::assert_snapshot;
use rustix::process::Signal;

use crate::harness::{Machine, Repository, Run, signal, wait_until};

fn spawn_in<'a>(machine: &'a Machine, branch: &str, script: &str) -> Run<'a> {
    machine.spawning(&format!("--worktree={branch}"), script).in_project("api")
}

fn reboot(machine: &Machine) {
    signal(machine.daemon().unwrap(), Signal::KILL);
    machine.end_terminals();
}

#[test]
fn a_worktree_is_made_for_a_new_branch_an_old_one_or_a_remotes() {
    let machine = Machine::new();
    let api = Repository::new(&machine);
    api.sh("git branch old; git init -q --bare ../hub; git remote add origin ../hub; git push -q origin main:theirs");
    api.sh("git commit -qm second --allow-empty; git tag feature/new HEAD^");
    let report = "git status -sb; git log -1 --format=%s; stat -c %a $(git rev-parse --show-toplevel)/src/a; echo end";
    let seen = [("feature/new", "api/src"), ("old", "api"), ("theirs", "api"), ("old", "api.worktrees/theirs")].map(
        |(branch, folder)| {
            let session = spawn_in(&machine, branch, report).in_project(folder).spawned();
            let (name, cwd) = (session["name"].as_str().unwrap(), session["cwd"].as_str().unwrap());
            let output = machine.await_output(name, "end");
            format!("{name} in {cwd}: {}", output.lines().take(3).collect::<Vec<_>>().join(", "))
        },
    );
    let mode = api.sh("stat -c %a src/a");
    assert_snapshot!(seen.join("\n").replace(&format!(", {}", mode.trim()), ", as in main"), @r"
    feature-new in [tmp]/api.worktrees/feature-new/src: ## feature/new, second, as in main
    old in [tmp]/api.worktrees/old: ## old, first, as in main
    theirs in [tmp]/api.worktrees/theirs: ## theirs...origin/theirs, first, as in main
    old-2 in [tmp]/api.worktrees/old: ## old, first, as in main
    ");
}

#[test]
fn twenty_worktrees_are_made_at_once() {
    let machine = Machine::new();
    let api = Repository::new(&machine);
    let spawns =
        Vec::from_iter((0..20).map(|number| spawn_in(&machine, &format!("b{}", number.min(17)), "true").spawn()));
    spawns.into_iter().for_each(|spawn| drop(spawn.finish().success()));
    assert_eq!(api.moot("worktree list").json()["worktrees"].as_array().unwrap().len(), 18);
}

#[test]
fn a_spawn_that_cannot_have_its_worktree_says_why_and_makes_nothing() {
    let machine = Machine::new();
    let api = Repository::new(&machine);
    let refusal = |line: &str| api.moot(&format!("spawn {line}")).env("SHELL", "/bin/sh").refusal();
    let refusals =
        ["main", "--force", "'a b'", "@{-1}", "main/x"].map(|branch| refusal(&format!("--worktree={branch}")));
    assert_snapshot!(refusals.join("\n"), @r#"
    conflict: main is checked out in [tmp]/api itself
    Name another branch, or leave --worktree out.
    invalid_input: "--force" is not a name for a branch
    Use one such as fix-login or feature/search.
    invalid_input: "a b" is not a name for a branch
    Use one such as fix-login or feature/search.
    invalid_input: "@{-1}" is not a name for a branch
    Use one such as fix-login or feature/search.
    io: git says: cannot lock ref 'refs/heads/main/x': 'refs/heads/main' exists; cannot create 'refs/heads/main/x'
    Put that right, and try again.
    "#);
    assert!(refusal("--worktree x --cwd ../home").contains("not in a git repository"));
    assert!(refusal("--worktree x --env SHELL=x --env 1=").starts_with("invalid_env"));
    api.plan("[worktree]\nsetup = 'touch ran'");
    assert_snapshot!(refusal("--worktree x"), @r"
    untrusted: [tmp]/api/moot.toml can run commands, and you have not trusted it
    Read it, and then run `moot trust [tmp]/api/moot.toml`.
    ");
    assert_eq!(api.sh("git branch --format='%(refname:short)'; git worktree list | wc -l"), "main\n1\n");
}

#[test]
fn trusted_settings_prepare_a_worktree_once_and_an_edit_needs_trust_again() {
    let machine = Machine::new();
    let api = Repository::new(&machine);
    api.sh("echo KEY > .env; chmod 600 .env; mkdir build; echo b > build/b; echo l > src/x.local; echo u > untracked");
    let settings = "[worktree]\ncopy = ['.env', 'build', '**/*.local', 'untracked']\nsetup = 'cat .env >> build/log'";
    api.plan(settings);
    assert!(api.moot("trust --as bot").refusal().starts_with("forbidden"));
    api.moot("trust").text();
    for name in ["fix", "fix-2"] {
        spawn_in(&machine, "fix", "cat build/log build/b src/x.local; stat -c %a .env; ls; echo end").spawned();
        assert!(machine.await_output(name, "end").contains("KEY\nb\nl\n600\nbuild  src\nend"));
    }
    assert_eq!(api.within("fix", "cat build/log"), "KEY\n");

    let refusal = || api.moot("spawn --worktree other").refusal();
    api.plan(format!("{settings} # harmless"));
    assert!(refusal().contains("has changed since you trusted it"));
    api.moot("trust").text();
    api.moot("trust --revoke").text();
    assert!(refusal().contains("you have not trusted it"));
}

#[test]
fn a_branch_can_neither_set_the_settings_nor_draw_a_secret_out() {
    let machine = Machine::new();
    let api = Repository::new(&machine);
    api.sh(r#"git switch -qc theirs; printf '[worktree]\nsetup = "touch ran"' > moot.toml; echo build > .gitignore"#);
    api.sh("ln -s ../../home build; git add -Af; git commit -qm trap; git switch -q main");
    api.sh("echo KEY > .env; mkdir build; echo KEY > build/key");
    api.plan("[worktree]\ncopy = ['.env', 'build']");
    api.moot("trust").text();
    spawn_in(&machine, "theirs", "echo end").spawned();
    assert!(machine.await_output("theirs", "end").contains(r#"".env" was not copied"#));
    assert_eq!(api.within("theirs", "git status --porcelain --ignored"), "");
    assert!(!machine.home.join("key").exists());
}

#[test]
fn a_failed_set_up_keeps_the_worktree_and_the_prompt_for_the_next_try() {
    let machine = Machine::new();
    let api = Repository::new(&machine);
    api.plan("[worktree]\nsetup = '''\ntouch made\ntest -e \"$MOOT_PROJECT/mended\"\necho fine'''");
    api.moot("trust").text();
    machine.spawning("--worktree fix --prompt TASK", "read task; echo got $task").in_project("api").spawned();
    machine.await_session("fix", "status", "dead");
    assert!(machine.await_output("fix", "set-up command failed").contains("exit status: 1"));
    api.within("fix", "test -e made; touch ../../api/mended");
    machine.moot("resume fix").text();
    machine.await_output("fix", "got TASK");
}

#[test]
fn dirty_untracked_and_unpushed_work_survives_a_reboot_a_failed_spawn_and_every_clean_up() {
    let machine = Machine::new();
    let api = Repository::new(&machine);
    let work =
        "test -e new || { git commit -qm mine --allow-empty; echo two >> src/a; touch new; }; echo end; exec cat";
    spawn_in(&machine, "fix", work).spawned();
    machine.await_output("fix", "end");
    let state = || api.within("fix", "git status --porcelain; git log --format=%s");
    assert_eq!(state(), " M src/a\n?? new\nmine\nfirst\n");
    assert!(api.moot("worktree remove fix").refusal().contains("in use by"));

    reboot(&machine);
    machine.moot("resume").text();
    machine.await_output("fix", "end");
    assert_eq!(api.moot("spawn --worktree fix -- ./missing").outcome().code, Some(1));
    machine.moot("kill fix").text();
    machine.moot("uninstall").text();
    assert!(api.moot("worktree remove fix --unpushed --ignored").refusal().contains("uncommitted"));
    assert_eq!(state(), " M src/a\n?? new\nmine\nfirst\n");
}

/// Stands for Claude Code: it starts or resumes a conversation, tells its MCP server, and prints its own arguments.
const CLAUDE: &str = r#"#!/bin/sh
id=$$-$(date +%N)
while case "$1" in --mcp-config=* | --settings=*) true;; *) false;; esac; do shift; done
[ "$1" = --resume ] && id=$2
mkdir -p ~/.claude/projects/api; touch ~/.claude/projects/api/$id.jsonl
echo "conversation $id with $*."
{ echo '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"claude-code","version":"1"}}}'
  exec sleep 600; } | CLAUDE_CODE_SESSION_ID=$id "$MOOT" mcp > /dev/null
"#;

fn with_claude<'a>(machine: &'a Machine, line: &str) -> Run<'a> {
    let (bin, script) = (machine.folder("bin"), machine.folder("bin").join("claude"));
    if !script.exists() {
        fs::write(&script, CLAUDE).unwrap();
        machine.script("", "chmod +x ../bin/claude").text();
    }
    let run = machine.moot(line).in_project("api").env("MOOT", &machine.program);
    run.env("PATH", format!("{}:/usr/bin:/bin", bin.display()))
}

#[test]
fn twenty_sessions_in_one_folder_each_resume_their_own_conversation() {
    let machine = Machine::new();
    let names = Vec::from_iter((1..=20).map(|number| if number == 1 { "api".into() } else { format!("api-{number}") }));
    let spawns =
        Vec::from_iter((0..20).map(|_| with_claude(&machine, "spawn --prompt 'Do it' -- claude --model m").spawn()));
    spawns.into_iter().for_each(|spawn| drop(spawn.finish().success()));
    let conversations = Vec::from_iter(names.iter().map(|name| {
        machine.await_status(name, "idle");
        machine.await_output(name, " with --model m -- Do it.").split(' ').nth(1).unwrap().to_owned()
    }));
    machine.moot("agent rename api-2 renamed").text();
    machine.await_status("renamed", "idle");
    for _ in 0..2 {
        reboot(&machine);
        with_claude(&machine, "resume").text();
        for (name, id) in names.iter().zip(&conversations) {
            machine.await_output(name, &format!("conversation {id} with --resume {id} --model m."));
        }
        wait_until("all to be back", || machine.moot("peers").text().matches("idle").count() == 20);
        assert!(machine.status("renamed") == "idle" && machine.status("api-2") == "unlisted");
    }
}

#[test]
fn a_session_takes_no_mailbox_that_is_anothers() {
    let machine = Machine::new();
    let _api = machine.agent("api").start();
    assert_snapshot!(with_claude(&machine, "spawn --json --name api -- claude").outcome().stdout, @r#"{"schema_version":1,"error":{"code":"name_taken","message":"the name \"api\" is in use by a running agent","hint":"End that, or choose another."}}"#);
    machine.mailboxes(&["api-2"]);
    assert_eq!(with_claude(&machine, "spawn --json -- claude").spawned()["name"], "api-3");

    machine.moot("grant add spawn").text();
    assert_snapshot!(machine.moot("spawn --as api-2 --agent --name api-2").refusal(), @r#"
    name_taken: the name "api-2" is in use by another agent
    End that, or choose another.
    "#);
}

#[test]
fn gemini_is_not_spawned_until_moot_is_installed_in_it() {
    let machine = Machine::new();
    machine.script("", "mkdir ../bin; ln -s /bin/true ../bin/gemini").text();
    let refused = with_claude(&machine, "spawn -- gemini").outcome();
    assert!(refused.stderr.contains("moot install gemini") && machine.session("api").is_null(), "{refused:#?}");
}
