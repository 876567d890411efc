use insta::assert_snapshot;

use crate::harness::{Machine, Repository, wait_until};

fn with_worktree(machine: &Machine) -> Repository<'_> {
    let api = Repository::new(machine);
    api.sh("git worktree add -qb fix ../api.worktrees/fix");
    api
}

#[test]
fn worktree_list_shows_the_work_that_each_holds() {
    let machine = Machine::new();
    let api = with_worktree(&machine);
    api.sh("for name in clean gone; do git worktree add -q ../api.worktrees/$name; done; rm -r ../api.worktrees/gone");
    api.within("fix", "echo two >> src/a; git commit -qam second; echo three >> src/a; touch new");
    assert_snapshot!(api.moot("worktree list").text(), @r"
    clean  clean  [tmp]/api.worktrees/clean
    fix  2 uncommitted files, 1 unpushed commit  [tmp]/api.worktrees/fix
    gone  missing or unreadable  [tmp]/api.worktrees/gone
    ");
    assert_snapshot!(api.moot("worktree list").json()["worktrees"][1], @r#"{"branch":"fix","path":"[tmp]/api.worktrees/fix","uncommitted":2,"unpushed":1,"in_use":false}"#);
    assert_snapshot!(machine.moot("worktree list").refusal(), @r"
    not_found: [tmp]/home is not in a git repository
    Worktrees need one. Go to its folder, or run `git init` and commit.
    ");
}

#[test]
fn worktree_diff_shows_commits_changes_and_new_files_and_touches_nothing() {
    let machine = Machine::new();
    let api = with_worktree(&machine);
    api.sh("echo later > other; git add other; git commit -qm later; git config diff.external false");
    api.within("fix", "echo two >> src/a; git commit -qam second; echo three >> src/a; echo SECRET > .env");
    api.within("fix", r"printf 'new\033[2J\n' > 'né w'; git init -q inner");
    let status = api.within("fix", "git status --porcelain");
    let shown = api.moot("worktree diff fix").text();
    assert_snapshot!(shown.split_once(", ").unwrap().1, @r"
    where it parted from main.

     né w  | 1 +
     src/a | 2 ++
     2 files changed, 3 insertions(+)
     create mode 100644 né w

    diff --git a/né w b/né w
    new file mode 100644
    index 0000000..25ef569
    --- /dev/null
    +++ b/né w	
    @@ -0,0 +1 @@
    +new\u{1b}[2J
    diff --git a/src/a b/src/a
    index 5626abf..4cb29ea 100644
    --- a/src/a
    +++ b/src/a
    @@ -1 +1,3 @@
     one
    +two
    +three
    New, and not shown: inner/
    ");
    assert_eq!(api.within("fix", "git status --porcelain"), status);

    let since_commit = api.moot("worktree diff ../api.worktrees/fix --base fix").json();
    assert!(since_commit["patch"].as_str().unwrap().contains(" two\n+three"), "{since_commit}");
    assert_eq!(api.moot("worktree diff fix --stat").json()["patch"], "");
    assert_snapshot!(api.moot("worktree diff fixx").refusal(), @r#"
    not_found: [tmp]/api has no worktree for "fixx"
    Did you mean "fix"?
    "#);
    assert_snapshot!(api.moot("worktree diff fix --base=--all").refusal(), @r#"
    not_found: the worktree shares no commit with "--all"
    Name the branch that it started from with --base.
    "#);
}

#[test]
fn worktree_diff_is_bounded() {
    let machine = Machine::new();
    let api = with_worktree(&machine);
    api.within("fix", "seq 2000000 > huge");
    let diff = api.moot("worktree diff fix").json();
    assert!(diff["patch"].as_str().unwrap().contains("Binary files") && diff["truncated"] == false);
    api.within("fix", "for name in a b c; do seq 200000 > $name; done");
    let diff = api.moot("worktree diff fix").json();
    assert!(diff["truncated"] == true && diff["patch"].as_str().unwrap().len() <= agentmoot_protocol::limits::PATCH);
}

#[test]
fn worktree_remove_refuses_to_destroy_any_kind_of_work() {
    let machine = Machine::new();
    let api = with_worktree(&machine);
    api.sh("git config status.showUntrackedFiles no; echo same > .env; cp .env ../api.worktrees/fix");
    let refusals = [
        ("echo two >> src/a", "git checkout -q ."),
        ("touch 1 2 3 4 5 6 7", "rm ?"),
        ("git update-index --assume-unchanged src/a", "git update-index --no-assume-unchanged src/a"),
        ("echo mine >> .env; mkdir build; touch build/x", "cp ../../api/.env .; rm -r build"),
        ("git bisect start", "git bisect reset"),
        ("git switch -qd; git commit -qm lost --allow-empty", "git switch -q fix"),
        (
            "git commit -qm second --allow-empty",
            "git init -q --bare ../hub; git remote add origin ../hub; git push -q origin fix",
        ),
    ]
    .map(|(work, undo)| {
        api.within("fix", work);
        let refusal = api.moot("worktree remove ../api.worktrees/fix").refusal();
        api.within("fix", undo);
        refusal
    });
    assert_snapshot!(refusals.join("\n"), @r"
    conflict: [tmp]/api.worktrees/fix has uncommitted work in src/a
    Commit or stash it. `moot worktree diff` shows it.
    conflict: [tmp]/api.worktrees/fix has uncommitted work in 1, 2, 3, 4, 5, and 2 more
    Commit or stash it. `moot worktree diff` shows it.
    conflict: [tmp]/api.worktrees/fix may have changes that git is told to overlook, in src/a
    Undo that with `git update-index --no-assume-unchanged` or `--no-skip-worktree`.
    conflict: [tmp]/api.worktrees/fix has ignored files of its own: .env, build/
    Add --ignored to delete them with it.
    conflict: [tmp]/api.worktrees/fix is in the middle of a bisect
    Finish it, or abort it.
    conflict: [tmp]/api.worktrees/fix has 1 commit on no branch
    Run `git switch -c NAME` there to put them on one.
    conflict: [tmp]/api.worktrees/fix has 1 commit that no remote or other branch has
    Push or merge the branch, or add --unpushed to leave them on it.
    ");
    assert_snapshot!(api.moot("worktree remove fix").json(), @r#"{"schema_version":1,"branch":"fix","path":"[tmp]/api.worktrees/fix"}"#);
    assert!(!api.root.with_extension("worktrees").join("fix").exists());
}

#[test]
fn worktree_remove_leaves_one_in_use_and_always_the_branch() {
    let machine = Machine::new();
    let api = with_worktree(&machine);
    api.within("fix", "git commit -qm kept --allow-empty; mkdir build; touch build/x");
    let user = machine.script("", "touch ../build/up; exec sleep 600").in_project("api.worktrees/fix/src").spawn();
    wait_until("the worktree to be in use", || api.moot("worktree remove fix").refusal().contains("in use by sleep"));
    assert!(api.moot("worktree remove fix --unpushed --ignored").refusal().contains("in use"));
    drop(user);
    assert_snapshot!(api.moot("worktree remove fix --unpushed --ignored").text(), @"Removed [tmp]/api.worktrees/fix. The branch fix stays.");
    assert_eq!(api.sh("git log -1 --format=%s fix"), "kept\n");
    assert!(api.moot("worktree remove main").refusal().starts_with("not_found"));
}

#[test]
fn trust_shows_all_that_a_file_would_do() {
    let machine = Machine::new();
    let api = Repository::new(&machine);
    assert_snapshot!(api.moot("trust").refusal(), @r"
    not_found: there is no file [tmp]/api/moot.toml
    Write one, with an [[agent]] table for each agent that gives its name and its command.
    ");
    api.plan("[worktree]\ncopy = ['.env']\nsetup = 'make'\n[[agent]]\nname = 'a'\ncommand = 'claude'\nenv.A = 'b'\n");
    assert_snapshot!(api.moot("trust").text(), @r#"
    [tmp]/api/moot.toml is trusted until it changes.
      a new worktree gets a copy of [".env"]
      a new worktree runs "make"
      a runs ["claude"]
        with the variable "A" = "b"
    "#);
    assert_snapshot!(api.moot("trust --revoke").json(), @r#"{"schema_version":1,"file":"[tmp]/api/moot.toml","trusted":false,"effects":[]}"#);
    let asked = machine.script("", r#"MOOT="$0" script -qec '"$MOOT" trust' /dev/null"#).in_project("api");
    let declined = asked.stdin("\n").outcome();
    assert!(declined.code == Some(1) && declined.stdout.contains(r#"runs "make""#), "{declined:#?}");
}

#[test]
fn trust_names_what_keeps_a_file_from_being_read() {
    let machine = Machine::new();
    let api = Repository::new(&machine);
    api.plan(b"\xff\xfe[\0w\0");
    assert_snapshot!(api.moot("trust").refusal(), @r"
    invalid_input: could not read [tmp]/api/moot.toml: stream did not contain valid UTF-8
    Save it as UTF-8.
    ");
    api.sh("ln -sf /dev/zero moot.toml");
    assert_snapshot!(api.moot("trust").refusal(), @r"
    too_large: [tmp]/api/moot.toml is not a file of up to 256 KiB
    Keep long prompts in files of their own, and name those.
    ");
}

const TEAM: &str = r#"
[[agent]]
name = "lead"
command = ["sh", "-c", 'echo $ROLE in ${PWD##*/} >> ~/starts; read task; echo "got $task"; exec cat']
cwd = "src"
env.ROLE = "lead"
prompt = "Plan it"
channels = ["build"]

[[agent]]
name = "web"
command = "sh -c 'echo web in ${PWD##*/} >> ~/starts; exec cat'"
worktree = "fix"
groups = ["front:owner"]
"#;

#[test]
fn up_starts_a_trusted_team_once_and_brings_back_the_dead() {
    let machine = Machine::new();
    let api = Repository::new(&machine);
    api.plan(format!("\u{feff}{}", TEAM.replace('\n', "\r\n")));
    assert_snapshot!(api.moot("up").refusal(), @r"
    untrusted: [tmp]/api/moot.toml can run commands, and you have not trusted it
    Read it, and then run `moot trust [tmp]/api/moot.toml`.
    ");
    api.moot("trust").text();
    let mut racing = [api.moot("up").spawn(), api.moot("up").spawn()].map(|up| up.finish().success());
    racing.sort();
    assert_snapshot!(racing.concat(), @r"
    lead  running already
    web  running already
    lead  started
    web  started
    ");
    machine.await_output("lead", "got Plan it");
    assert!(machine.moot("whoami --as web").text().contains("@front (owner)"));
    assert!(machine.moot("whoami --as lead").text().contains("#build"));
    assert_snapshot!(api.sh("until grep -q web ~/starts; do sleep 0.1; done; sort ~/starts"), @r"
    lead in src
    web in fix
    ");

    machine.moot("type web --key C-d").text();
    machine.await_session("web", "status", "dead");
    assert_snapshot!(machine.moot("up ../api").json(), @r#"{"schema_version":1,"agents":[{"name":"lead","outcome":"running","error":null},{"name":"web","outcome":"resumed","error":null}]}"#);
}

#[test]
fn up_takes_no_agents_session_for_one_of_the_team() {
    let machine = Machine::new();
    let api = Repository::new(&machine);
    api.plan("[[agent]]\nname = 'lead'\ncommand = 'cat'");
    api.moot("trust").text();
    let label = format!("moot.up={}", agentmoot_protocol::Id::derived(api.root.join("moot.toml").to_str().unwrap()));
    machine.moot("grant add spawn").text();
    machine.spawning(&format!("--as boss --name lead --meta {label}"), "exec cat").spawned();
    assert!(api.moot("up").outcome().stdout.contains("is not from this file"));
}

#[test]
fn up_asks_at_a_terminal_and_trusts_no_copy() {
    let machine = Machine::new();
    let api = Repository::new(&machine);
    api.plan(TEAM);
    let asked = machine.script("", r#"MOOT="$0" script -qec '"$MOOT" up' /dev/null"#).in_project("api");
    assert!(asked.stdin("y\n").text().contains(r#"is told, as if by you, "Plan it""#));
    assert_eq!(machine.session("web")["status"], "running");

    api.sh("mkdir -p ../clone/src; ln -s ../api/moot.toml ../clone");
    assert!(machine.moot("up").in_project("clone").refusal().starts_with("untrusted"));
    machine.moot("trust ../clone").text();
    let outcome = machine.moot("up ../clone").outcome();
    assert_eq!(outcome.code, Some(1));
    assert_snapshot!(outcome.stdout, @r#"
    lead  failed: [tmp]/clone/moot.toml, line 2: the session "lead", in [tmp]/api/src, is not from this file. Rename the agent, or end that session with `moot kill`.
    web  failed: [tmp]/clone/moot.toml, line 10: the session "web", in [tmp]/api.worktrees/fix, is not from this file. Rename the agent, or end that session with `moot kill`.
    "#);
}

#[test]
fn up_names_the_line_of_a_mistake() {
    let machine = Machine::new();
    let api = Repository::new(&machine);
    let refusals =
        ["cwd = 'nowhere'", "env.1A = 'x'", "env.PORT = 80", "channels = 'build'", "[agents.web]"].map(|mistake| {
            api.plan(format!("{TEAM}{mistake}"));
            api.moot("up").refusal()
        });
    assert_snapshot!(refusals.join("\n"), @r#"
    not_found: [tmp]/api/moot.toml, line 10: there is no folder "nowhere"
    Give cwd from the file's folder, with / between its parts.
    invalid_env: [tmp]/api/moot.toml, line 10: "1A" cannot name a variable
    Write it as KEY=VALUE, with a key of letters, digits and '_' that starts with no digit.
    invalid_config: [tmp]/api/moot.toml, line 15: invalid type: integer `80`, expected a string
    Mend that line, and try again.
    invalid_config: [tmp]/api/moot.toml, line 15: invalid type: string "build", expected a list, or [[agent]] for an agent
    Mend that line, and try again.
    invalid_config: [tmp]/api/moot.toml, line 15: unknown field `agents`, expected `worktree` or `agent`
    Mend that line, and try again.
    "#);
    api.plan(format!("{}{TEAM}", "[[agent]]\nname = 'odd'\ncommand = 'missing'"));
    api.moot("trust").text();
    assert_snapshot!(api.moot("up").outcome().stdout, @r#"
    odd  failed: [tmp]/api/moot.toml, line 1: found no program "missing". Check its spelling, your PATH, and that it is executable.
    lead  started
    web  started
    "#);
}
