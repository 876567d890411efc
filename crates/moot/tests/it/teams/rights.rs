//! Who may run what: every operation, tried by every kind of caller.

use agentmoot_protocol::catalogue::{self, Caller, Entry};
use agentmoot_protocol::wire;
use serde_json::{Value, json};

use crate::harness::{Agent, Hub, Machine, Run, catch_up_all, column, wait_for, wait_until};

/// The columns of [`RIGHTS`]. A stranger is in no team. Both agents are the owner's, and the deputy was
/// started with `mcp --toolsets admin`.
const CALLERS: [&str; 7] = ["stranger", "removed", "member", "admin", "owner", "agent", "deputy"];

/// What each caller gets: `y` done, `F` forbidden, `N` not found, `~` let through to some other error.
///
/// Rows run from the top, and a command must end by itself. `{me}` is the column's name, and `{id}` the last
/// id that its commands printed. Pat, another member, has the agent `peer` in the channels `#for-{me}`.
/// `{user}` is a member to spare, `{key}` an unused key, and `{link}` an invite.
const RIGHTS: &str = "
    N F y y y y y  send team:pat hello
    N N y y y y y  trace {id}
    N N y y y y y  message get {id}
    N N y y y y y  message retract {id}
    y y y y y y y  inbox
    y y y y y y y  peers
    y y y y y y y  whoami
    y y y y y y y  profile set --agent {own} --title tester
    y y y y y y y  presence set idle --agent {own}
    y y y y y F F  posture set {own} allow
    N ~ ~ ~ ~ ~ ~  presence watch peer
    N ~ ~ ~ ~ ~ ~  ping peer
    y y y y y F F  agent rename spare-{me} extra-{me}
    y y y y y F F  agent remove extra-{me}
    y y y y y F F  wakes pause
    y y y y y F F  wakes resume
    y y y y y F F  cost
    y y y y y y y  info
    y y y y y y y  stats
    y y y y y y y  statusline
    y y y y y F F  overview
    ~ ~ ~ ~ ~ F F  tui
    N F y y y y y  channel create team:#by-{me}
    N F y y y y y  channel join for-{me}
    y y y y y y y  channel list
    N y y y y y y  who for-{me}
    N y y y y y y  history for-{me}
    N y y y y y y  search hello --channel for-{me}
    N y y y y y y  tail for-{me}
    N F y y y y y  channel leave for-{me}
    N F F y y F y  kick --channel for-{me} peer
    N F F y y F y  ban --channel for-{me} {user}
    N F F y y F y  unban --channel for-{me} {user}
    N F F y y F y  channel visibility for-{me} private
    N F F y y F y  acl add --channel for-{me} {user}
    N F F y y F y  acl remove --channel for-{me} {user}
    N F F y y F y  channel rename for-{me} FOR-{me}
    N F F y y F y  channel delete for-{me}
    y y y y y y y  status
    y y y y y y y  mesh list
    N F y y y y y  user list
    N F y y y F F  machine list
    N F y y y F F  machine add spare {key}
    N F y y y F F  machine remove spare
    N F y y y F F  machine invite
    N N y y y F F  invite revoke {id}
    N F y y y F F  invite list
    N F F y y F F  invite create
    N F F F y F F  invite create --role admin
    N F y y y F F  verify pat --accept
    N F F y y F F  user remove {user}
    N F F F y F F  mesh agree
    N F F y y F F  mesh create lab-{me}
    N F y y y F F  mesh use team
    y y y y y F F  perm set converse
    y y y y y F F  perm show
    ~ ~ ~ ~ ~ y y  ask May-I --wait 0
    y y y y y F F  approvals
    N N N N N F F  approve 0123456789abcdef
    N N N N N F F  deny 0123456789abcdef
    y y y y y F F  grant add skill
    y y y y y F F  grant list
    y y y y y F F  grant remove skill
    y y y y y F F  audit list
    y y y y y F F  audit verify
    y y y y y F F  key
    y y y y y F F  config get
    y y y y y F F  config set history.keep 90d
    N N N N N ~ ~  spawn -- nosuch
    y y y y y y y  sessions
    N N N N N N N  capture nosuch
    N N N N N F F  type nosuch x
    N N N N N F F  attach nosuch
    N N N N N N N  kill nosuch
    y y y y y F F  resume
    y y y y y F F  session watch
    N N N N N F F  session view nosuch
    y y y y y F F  session folders
    N N N N N F F  claude
    N N N N N F F  codex
    N N N N N F F  gemini
    N N N N N F F  opencode
    N N N N N F F  trust
    N N N N N F F  up
    ~ ~ ~ ~ ~ F F  worktree list
    ~ ~ ~ ~ ~ F F  worktree diff fix
    ~ ~ ~ ~ ~ F F  worktree remove fix
    y y y y y F F  setup
    y y y y y F F  install --print
    y y y y y F F  uninstall --dry-run
    ~ ~ ~ ~ ~ ~ ~  doctor --wake nobody
    y y y y y y y  demo
    y y y y y y y  skill
    y y y y y y y  completions bash
    y y y y y y y  ops
    y y y y y y y  mcp
    y y y y y y y  hook claude
    ~ ~ ~ ~ ~ F F  serve --bind 127.0.0.1:0 --tls-cert none --tls-key none
    ~ ~ ~ ~ ~ ~ ~  daemon run
    y y y y y y y  daemon status
    y y y y y F F  daemon install
    y y y y y F F  daemon uninstall
    F F y y y F F  register {address} --user {me}
    N y y y F F F  mesh leave team
    y y y y y F F  join {link} --user new-{me}
    y y y y y F F  daemon stop
";

fn rows() -> impl Iterator<Item = (&'static str, &'static str, &'static Entry)> {
    RIGHTS.trim().lines().map(|row| {
        let (cells, line) = row.trim().split_once("  ").unwrap_or_else(|| panic!("two spaces end the cells: {row}"));
        let is_its = |entry: &&Entry| format!("{line} ").starts_with(&format!("{} ", entry.spec.command()));
        (cells, line, catalogue::entries().iter().find(is_its).unwrap_or_else(|| panic!("no such operation: {row}")))
    })
}

/// One column.
struct Trier<'a> {
    machine: &'a Machine,
    agent: Option<Agent<'a>>,
    /// What stands for each `{word}`.
    words: Vec<(&'static str, String)>,
}

impl Trier<'_> {
    /// The cell, and what was said.
    fn attempt(&mut self, entry: &Entry, line: &str) -> (char, String) {
        let fill = |line: String, (word, value): &(&str, String)| line.replace(&format!("{{{word}}}"), value);
        let line = self.words.iter().rev().fold(line.into(), fill);
        // With no programs to find, nothing starts a real client or a service manager.
        let run = self.machine.moot(&format!("--json {line}")).env("PATH", "/nonexistent");
        let (is_done, said) = match &mut self.agent {
            agent if entry.spec.stream => {
                let running = if let Some(agent) = agent { run.arg("--as").arg(agent.name()) } else { run }.spawn();
                let said = wait_for("a first line", || Some(running.printed()).filter(|said| said.ends_with('\n')));
                (!said.contains("\"error\":"), said)
            }
            agent => {
                let outcome = if let Some(agent) = agent { run.inside(agent) } else { run }.outcome();
                (outcome.code == Some(0), outcome.stdout)
            }
        };
        let output = serde_json::from_str::<Value>(&said).unwrap_or_default();
        self.words.extend(output["id"].as_str().map(|id| ("id", id.into())));
        match (output["error"]["code"].as_str(), &mut self.agent) {
            _ if is_done => ('y', said),
            // What its shell is refused, it tries through its tools.
            (Some("forbidden"), Some(agent)) => match agent.call(entry.spec.name, arguments(entry, &line)) {
                Ok(said) => ('y', said),
                // To a model, `join` is `channel.join`.
                Err(said) if said.contains("person") || entry.spec.name == "join" => ('F', said),
                Err(said) => ('~', said),
            },
            (Some("forbidden"), None) => ('F', said),
            (Some("not_found"), _) => ('N', said),
            _ => ('~', said),
        }
    }
}

/// A command line as the arguments of the `call` tool.
fn arguments(entry: &Entry, line: &str) -> Value {
    let words = shlex::split(&line[entry.spec.name.len()..]).unwrap();
    let matches = (entry.arguments)(clap::Command::new("moot").no_binary_name(true)).try_get_matches_from(words);
    wire::decode(&(entry.from_arguments)(&matches.unwrap(), || Ok(String::new())).unwrap().bytes).unwrap()
}

fn demand_a_row_for_each(operations: Vec<&str>) {
    let missing =
        operations.into_iter().filter(|name| rows().all(|(.., entry)| entry.spec.name != *name)).map(|name| {
            let spec = catalogue::entry(name).unwrap().spec;
            let cells = match spec.callers {
                [Caller::Admin] if spec.delegable => "N F F y y F y",
                [Caller::Admin] => "N F F y y F F",
                [Caller::Person] => "y y y y y F F",
                _ => "y y y y y y y",
            };
            format!("    {cells}  {}\n", spec.example)
        });
    let missing: String = missing.collect();
    assert!(
        missing.is_empty(),
        "Add to RIGHTS in {}, above `register`, with arguments that work there. The columns are {CALLERS:?}.\n{missing}",
        file!()
    );
}

#[test]
fn every_operation_holds_each_caller_to_their_rights() {
    let hub = Hub::start();
    demand_a_row_for_each(column(&hub.machine.moot("ops").json()["ops"], "name"));
    let owner = hub.found("owner");
    let [pat, removed, member, _spares @ ..] =
        ["pat", "removed", "member", "of-owner", "of-admin", "of-others"].map(|user| owner.invite(user, ""));
    let (admin, stranger) = (owner.invite("admin", "--role admin"), Machine::new());
    for me in CALLERS {
        pat.moot(&format!("--as peer channel create for-{me}")).text();
    }
    owner.moot("perm set converse").text();
    catch_up_all(&[&removed, &member, &admin, &owner]);
    owner.moot("user remove removed").text();
    wait_until("the removal", || removed.moot("mesh list").json()["meshes"][1]["state"] == "failed");

    let link = owner.link("invite create --uses 9");
    let machines = [&stranger, &removed, &member, &admin, &owner, &owner, &owner];
    let triers = CALLERS.into_iter().zip(machines).map(|(me, machine)| {
        let toolsets = [("agent", "all"), ("deputy", "admin")].into_iter().find(|(name, _)| *name == me);
        let agent = toolsets.map(|(_, set)| machine.agent("home").with(&format!("--as {me} --toolsets {set}")).start());
        let spare = format!("spare-{me}");
        machine.mailboxes(&[&spare]);
        let words = vec![
            ("me", me.into()),
            ("own", if agent.is_some() { me.into() } else { spare }),
            ("id", "0".repeat(16)),
            ("user", format!("of-{}", if matches!(me, "owner" | "admin") { me } else { "others" })),
            ("key", Machine::new().key()),
            ("link", link.clone()),
            ("address", hub.address.clone()),
        ];
        Trier { machine, agent, words }
    });
    let (mut triers, mut wrong) = (triers.collect::<Vec<_>>(), String::new());
    for (cells, line, entry) in rows() {
        assert_eq!(cells.split(' ').count(), CALLERS.len(), "{line}");
        // From the right, so that the agents try before their person stops the daemon.
        for ((trier, me), expected) in triers.iter_mut().zip(CALLERS).rev().zip(cells.rsplit(' ')) {
            let (got, said) = trier.attempt(entry, line);
            if got.to_string() != expected {
                wrong += &format!("`{line}` as {me} is {got}, not {expected}: {:.200}\n", said.trim());
            }
        }
    }
    assert!(wrong.is_empty(), "\n{wrong}");
}

#[test]
fn a_members_deputy_administers_only_what_the_member_made() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    alice.moot("channel create hers").text();
    let bob = alice.invite("bob", "");
    bob.moot("channel create his").text();
    let mut deputy = bob.agent("home").with("--toolsets admin").start();
    let refusal = deputy.call("channel.delete", json!({ "channel": "hers" })).unwrap_err();
    assert!(refusal.starts_with("only its creator or an admin"), "{refusal}");
    deputy.call("channel.delete", json!({ "channel": "his" })).unwrap();
}

/// A shell that starts `moot mcp` with these flags, calls one operation, and prints all that the server said.
fn call_from_a_shell<'a>(machine: &'a Machine, flags: &str, op: &str, args: serde_json::Value) -> Run<'a> {
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "shell" } });
    let call = json!({ "name": "call", "arguments": { "op": op, "args": args } });
    let requests = [
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call }),
    ];
    // The server's input stays open until it has answered.
    let script = r#": >said; { cat; until grep -q '"id":2' said; do sleep 0.05; done; } |
        "$0" mcp $FLAGS >said; cat said"#;
    machine.script("", script).env("FLAGS", flags).stdin(requests.map(|line| format!("{line}\n")).concat())
}

#[test]
fn an_agent_gains_nothing_by_starting_its_own_server_with_the_admin_toolset() {
    let machine = Machine::new();
    machine.moot("channel create build").text();
    let agent = machine.agent("api").start();
    let serve = |name| {
        call_from_a_shell(
            &machine,
            &format!("--toolsets admin {name}"),
            "channel.delete",
            json!({ "channel": "build" }),
        )
    };
    for name in ["", "--as api", "--as other"] {
        let said = serve(name).inside(&agent).text();
        assert!(said.contains(r#""isError":true"#), "{name}: {said}");
    }
    assert!(serve("--as trusted").text().contains("#build: deleted"));
}

#[test]
fn an_agent_does_not_shed_its_posture_by_starting_its_own_server() {
    let machine = Machine::new();
    machine.mailboxes(&["web", "trusted"]);
    let agent = machine.agent("api").start();
    machine.moot("posture set api ask").text();
    let send = |flags| call_from_a_shell(&machine, flags, "send", json!({ "to": "web", "text": "hello" }));
    for (flags, expected) in
        [("", "its posture is ask"), ("--as new", "its posture is ask"), ("--as trusted", "another")]
    {
        let said = send(flags).inside(&agent).text();
        assert!(said.contains(expected), "{flags}: {said}");
    }
    assert!(machine.inbox("web").is_empty());
    send("--as trusted").text();
    assert_eq!(machine.inbox("web"), ["hello"]);
}
