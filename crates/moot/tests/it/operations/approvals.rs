use insta::assert_snapshot;
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Clock, Hub, Machine, column, signal, wait_for, wait_until};

/// `web`, whose messages are held, and `api`.
fn watched() -> Machine {
    let machine = Machine::new();
    machine.mailboxes(&["web", "api"]);
    machine.moot("posture set web ask").text();
    machine
}

fn pending(machine: &Machine) -> Vec<String> {
    column(&machine.moot("approvals").json()["pending"], "id").into_iter().map(Into::into).collect()
}

#[test]
fn posture_set_holds_or_refuses_an_agents_mail_but_not_to_its_person() {
    let machine = watched();
    assert_snapshot!(machine.moot("--as web send api hello").json(), @r#"{"schema_version":1,"id":"[id]","recipients":[{"address":"[user]/[machine]/api","state":"held","reason":"its posture is ask; it waits for `moot approve [id]`"}]}"#);
    assert_snapshot!(machine.moot("posture set web deny").json(), @r#"{"schema_version":1,"address":"[user]/[machine]/web","posture":"deny"}"#);
    assert_snapshot!(machine.moot("--as web send api again").refusal(), @r"
    forbidden: your person does not let you send messages
    Write to your person, or use `moot ask`.
    ");
    let person = machine.moot("whoami").json()["name"].as_str().unwrap().to_owned();
    assert_eq!(machine.moot("--as web send").arg(person).arg("stuck").json()["recipients"][0]["state"], "arrived");
    assert_eq!(machine.moot("whoami --as web").json()["posture"], "deny");
    assert!(machine.inbox("api").is_empty());
    assert_snapshot!(machine.moot("--as web posture set web allow").refusal(), @r"
    forbidden: only a person may run `posture.set`, and this is an agent
    Ask your person to run `moot posture set` in a terminal of their own.
    ");
    assert_snapshot!(machine.moot("posture set nobody ask").refusal(), @r#"
    not_found: no agent named "nobody"
    `peers` lists who is here.
    "#);
}

#[test]
fn posture_set_outlasts_the_conversation() {
    let machine = Machine::new();
    machine.mailboxes(&["api"]);
    let first = machine.agent("web").start();
    machine.moot("posture set web ask").text();
    drop(first);
    machine.await_status("web", "offline");
    assert!(machine.agent("web").start().tool("send", json!({ "to": "api", "text": "hello" })).contains("held"));
}

#[test]
fn approvals_are_durable_and_oldest_first() {
    let machine = watched();
    assert_eq!(machine.moot("approvals").text(), "Nothing waits for you.\n");
    let ids = ["first\n\x1b[2Jline", "second"].map(|text| machine.moot("--as web send api").arg(text).id());
    signal(machine.daemon().unwrap(), Signal::KILL);
    assert_eq!(pending(&machine), ids);
    assert_snapshot!(machine.moot("approvals").json(), @r#"{"schema_version":1,"pending":[{"id":"[id]","kind":"message","from":"[user]/[machine]/web","at":"[time]","summary":"wants to send this to [user]/[machine]/api (its posture is ask)","text":"first\n\u001b[2Jline"},{"id":"[id]","kind":"message","from":"[user]/[machine]/web","at":"[time]","summary":"wants to send this to [user]/[machine]/api (its posture is ask)","text":"second"}]}"#);
    assert!(machine.moot("approvals").text().contains("│ \\u{1b}[2Jline"));
    assert_snapshot!(machine.state(&ids[0]), @"held: its posture is ask; it waits for `moot approve [id]`");
    assert_snapshot!(machine.moot("--as web approvals").refusal(), @r"
    forbidden: only a person may run `approvals`, and this is an agent
    Ask your person to run `moot approvals` in a terminal of their own.
    ");
}

#[test]
fn approvals_when_full_refuse_the_new_and_keep_the_old() {
    let machine = watched();
    let send = |letter: &str| machine.moot("--as web send api -").stdin(letter.repeat(1_000_000));
    let ids = ["a", "b", "c"].map(|letter| send(letter).id());
    assert_snapshot!(send("d").refusal(), @r"
    limited: this needs approval, and the queue is full with 3 of yours, so it was not kept
    Wait until your person has been through `moot approvals`.
    ");
    assert_eq!(pending(&machine), ids);
    machine.moot("deny").arg(&ids[0]).text();
    send("d").id();
}

#[test]
fn approve_sends_once_and_to_whom_the_address_meant_when_it_was_held() {
    let machine = watched();
    let id = machine.moot("--as web send api hello --id once").id();
    assert_eq!(machine.moot("--as web send api hello --id once").json()["recipients"][0]["state"], "held");
    machine.moot("agent rename api old").text();
    machine.mailboxes(&["api"]);
    assert_snapshot!(machine.moot("--as web approve").arg(&id).refusal(), @r"
    forbidden: only a person may run `approve`, and this is an agent
    Ask your person to run `moot approve` in a terminal of their own.
    ");
    assert_snapshot!(machine.moot("approve --id yes").arg(&id).json(), @r#"{"schema_version":1,"id":"[id]","verdict":"approved","from":"[user]/[machine]/web","summary":"wants to send this to [user]/[machine]/api (its posture is ask)"}"#);
    machine.moot("approve --id yes").arg(&id).text();
    assert_snapshot!(machine.moot("approve").arg(&id).refusal(), @r"
    conflict: [id] waits no more: its person approved it
    `moot approvals` shows what does.
    ");
    assert!(machine.moot("deny").arg(&id).refusal().starts_with("conflict"));
    assert_eq!(machine.inbox("old").last().unwrap(), "hello");
    assert!(machine.inbox("api").is_empty());
    assert_snapshot!(machine.moot("approve 0123456789abcdef").refusal(), @r"
    not_found: nothing with the id [id] waits
    `moot approvals` shows what does.
    ");
}

#[test]
fn approve_passes_the_guards_again_but_is_no_duplicate() {
    let machine = watched();
    let [one, two, three] = [(); 3].map(|()| machine.moot("--as web send api same").id());
    machine.moot("config set guard.pair_rate 2").text();
    [&one, &two].into_iter().for_each(|id| drop(machine.moot("approve").arg(id).text()));
    assert_snapshot!(machine.moot("approve").arg(&three).refusal(), @r"
    limited: [id] cannot go now, and still waits. Its sender would be told: you have sent [user]/[machine]/api 2 messages in a minute (guard.pair_rate)
    Approve it again when that has changed, or run `moot deny [id]`.
    ");
    assert_eq!(machine.inbox("api"), ["same", "same"]);
    machine.moot("agent remove api").text();
    assert_snapshot!(machine.moot("approve").arg(&three).refusal(), @r"
    conflict: [user]/[machine]/api has gone since the message was held
    Run `moot deny [id]`.
    ");
    assert_eq!(pending(&machine), [three]);
}

#[test]
fn approve_lets_a_waiting_send_go_on_to_its_answer() {
    let machine = watched();
    let asking = machine.moot("--as web send api 'Which port?' --wait 60 --json").spawn();
    let id = wait_for("the message to be held", || pending(&machine).pop());
    machine.moot("approve --note 'This once.'").arg(&id).text();
    machine.moot("--as api send web 8080 --reply-to").arg(&id).text();
    assert!(asking.finish().success().contains(r#""text":"8080""#));
    assert_eq!(machine.inbox("web"), [format!("About {id}: This once.")]);
}

#[test]
fn approve_is_not_hindered_by_what_the_sender_has_read_since() {
    let machine = watched();
    machine.moot("config set guard.chain 1").text();
    let id = machine.moot("--as web send api hello").id();
    machine.moot("--as docs send web 'pass it on'").text();
    machine.inbox("web");
    assert!(machine.moot("--as web send api 'pass it on'").refusal().contains("guard.chain"));
    machine.moot("approve").arg(id).text();
    assert_eq!(machine.inbox("api"), ["hello"]);
}

#[test]
fn approve_spends_a_key_even_when_its_message_is_gone() {
    let machine = watched();
    let id = machine.moot("--as web send api hello --id once").id();
    machine.moot("approve").arg(&id).text();
    machine.inbox("api");
    machine.moot("config set history.keep 1ms").text();
    wait_until("the message to be pruned", || machine.moot("trace").arg(&id).outcome().code == Some(1));
    assert_snapshot!(machine.moot("--as web send api other --id once").refusal(), @r"
    conflict: [id] was approved once already
    To send it again, use a new key.
    ");
}

#[test]
fn approvals_lose_a_message_that_expires_and_its_sender_hears_of_it() {
    let machine = watched();
    let [late, kept] =
        ["late --expires 1h", "kept"].map(|rest| machine.moot(&format!("--as web send api {rest}")).id());
    let waited = machine.moot("--as web send api brief --expires 1 --wait 600").json();
    assert_eq!(waited["recipients"][0]["state"], "expired");
    signal(machine.daemon().unwrap(), Signal::KILL);
    let clock = Clock::start(&machine);
    clock.advance(3600);
    assert_eq!(pending(&machine), [kept]);
    assert_eq!(machine.state(&late), "expired: it was not approved in the time that its sender set");
    assert_eq!(machine.inbox("web").pop().unwrap(), format!("Expired: your message {late} was not approved in time."));
    assert!(machine.moot("approve").arg(&late).refusal().starts_with("conflict"));
}

#[test]
fn approve_is_needed_for_a_credential_that_would_leave_its_user() {
    let hub = Hub::start();
    let alice = hub.found("alice");
    let bob = alice.invite("bob", "");
    alice.mailboxes(&["web", "api"]);
    alice.moot("perm set converse").text();
    alice.moot("channel create build").text();
    let secret = ["ghp_", "q7Zx2Lm9Kd4Rt8Vb1Nc6Hs3Wy5Pf0Gj7Ue2A"].concat();
    let state = |line: &str| alice.moot(line).arg(&secret).json()["recipients"][0]["state"].clone();
    let states = ["--as web send api", "--as web send alice", "--as web send bob", "send '#build'"].map(state);
    assert_eq!(states, ["arrived", "arrived", "held", "held"]);
    assert_snapshot!(alice.moot("approvals").json(), @r#"{"schema_version":1,"pending":[{"id":"[id]","kind":"message","from":"[user]/[machine]/web","at":"[time]","summary":"wants to send this to team:bob (it holds what looks like a GitHub token)","text":"ghp_[36 bytes hidden]"},{"id":"[id]","kind":"message","from":"[user]","at":"[time]","summary":"wants to send this to team:#build (it holds what looks like a GitHub token)","text":"ghp_[36 bytes hidden]"}]}"#);
    let id = pending(&alice).remove(0);
    alice.moot("approve").arg(&id).text();
    alice.await_state(&id, "arrived");
    assert_eq!(column(&bob.moot("inbox").json()["messages"], "text"), [&secret]);
    assert!(!alice.moot("audit list --limit 1000").text().contains(&secret[4..]));
}

#[test]
fn approve_raises_the_level_that_an_agent_asked_for_in_joining() {
    let machine = Machine::new();
    machine.moot("channel create build").text();
    machine.moot("perm set notify --channel build").text();
    let joined = machine.moot("--as api channel join build --level converse").json();
    assert_snapshot!(joined, @r##"{"schema_version":1,"channel":"#build","level":"notify","mentions":false,"members":1,"approval":"[id]","topic":null}"##);
    assert_eq!(machine.moot("--as api channel join build --level converse").json(), joined);
    assert!(machine.moot("--as api send '#build' hello").refusal().starts_with("forbidden"));
    assert_snapshot!(machine.moot("approve").arg(joined["approval"].as_str().unwrap()).text(), @"approved [id]: [user]/[machine]/api wants #build at level converse, for all your agents: agents may answer, but change nothing");
    machine.moot("--as api send '#build' hello").text();
}

#[test]
fn deny_tells_the_sender_and_spends_the_id() {
    let machine = watched();
    let id = machine.moot("--as web send api hello --id once").id();
    assert_snapshot!(machine.moot("--as web deny").arg(&id).refusal(), @r"
    forbidden: only a person may run `deny`, and this is an agent
    Ask your person to run `moot deny` in a terminal of their own.
    ");
    assert_snapshot!(machine.moot("deny --note 'Not yet.'").arg(&id).json(), @r#"{"schema_version":1,"id":"[id]","verdict":"denied","from":"[user]/[machine]/web","summary":"wants to send this to [user]/[machine]/api (its posture is ask)"}"#);
    assert_snapshot!(machine.inbox("web").join("\n"), @r"
    Refused: your person denied your message [id] to [user]/[machine]/api. Do not send it again.
    About [id]: Not yet.
    ");
    assert_eq!(machine.state(&id), "refused: its person denied it");
    assert_eq!(machine.moot("--as web send api other --id once").json()["recipients"][0]["state"], "refused");
    assert!(machine.inbox("api").is_empty() && pending(&machine).is_empty());
}

#[test]
fn approvals_lose_what_is_retracted_or_whose_agent_is_removed() {
    let machine = watched();
    let [one, two] = ["one", "two"].map(|text| machine.moot("--as web send api").arg(text).id());
    machine.moot("--as web message retract").arg(&one).text();
    assert_eq!(pending(&machine), [&*two]);
    machine.moot("agent remove web").text();
    assert_snapshot!(machine.moot("approve").arg(&two).refusal(), @r"
    conflict: [id] waits no more: its agent was removed
    `moot approvals` shows what does.
    ");
}

#[test]
fn ask_waits_for_the_persons_word_or_has_it_come_as_mail() {
    let machine = Machine::new();
    let asking = machine.moot("--as api ask 'May I drop the table?' --wait 60 --json").spawn();
    let id = wait_for("the question", || pending(&machine).pop());
    machine.moot("approve --note 'After the backup.'").arg(&id).text();
    assert_snapshot!(asking.finish().success(), @r#"{"schema_version":1,"id":"[id]","verdict":"approved","answer":{"id":"[id]","from":"[user]","from_kind":"person","to":"[user]/[machine]/api","text":"Yes. After the backup.","priority":"next","at":"[time]","reply_to":"[id]","no_reply":true}}"#);
    assert!(machine.inbox("api").is_empty());

    let late = [(); 2].map(|()| machine.moot("--as api ask 'And the index?' --wait 0").id());
    assert_eq!(pending(&machine), late[..1]);
    machine.moot("deny").arg(&late[1]).text();
    assert_eq!(machine.inbox("api"), ["No."]);
    assert_snapshot!(machine.moot("ask why").refusal(), @r"
    usage: this is how an agent asks you
    Use --as NAME, or `moot send`.
    ");
    assert_snapshot!(machine.moot("--as api ask -").stdin("x".repeat(9000)).refusal(), @r"
    too_large: the question is over the limit of 8 KiB
    Shorten it, or send it as mail.
    ");
}

#[test]
fn approve_lets_an_agents_host_operation_run_once() {
    let machine = Machine::new();
    let (install, skill) = (|| machine.moot("--as api skill --install"), machine.home.join(".claude/skills"));
    assert_snapshot!(install().refusal(), @r"
    held: `skill` changes this machine, so it waits for your person's approval, as [id]
    Their answer comes as mail. After a yes, run it again just as now.
    ");
    install().refusal();
    assert_snapshot!(machine.moot("approvals").json(), @r#"{"schema_version":1,"pending":[{"id":"[id]","kind":"operation","from":"[user]/[machine]/api","at":"[time]","summary":"wants to run skill on this machine, from \"[tmp]/home\"","text":"{\"install\":true}"}]}"#);
    assert!(!skill.exists());
    machine.moot("approve").arg(&pending(&machine)[0]).text();
    assert!(machine.moot("--as web skill --install").refusal().starts_with("held"));
    install().text();
    assert!(skill.exists() && install().refusal().starts_with("held"));
}

#[test]
fn grant_add_spares_one_agent_or_all_the_asking() {
    let machine = Machine::new();
    machine.mailboxes(&["api"]);
    assert_snapshot!(machine.moot("--as api grant add skill").refusal(), @r"
    forbidden: only a person may run `grant.add`, and this is an agent
    Ask your person to run `moot grant add` in a terminal of their own.
    ");
    assert_snapshot!(machine.moot("grant add install").refusal(), @r"
    not_found: no host operation that an agent may call is of that family
    Choose from: skill, spawn.
    ");
    assert_snapshot!(machine.moot("grant add skill --agent api").json(), @r#"{"schema_version":1,"grants":[{"family":"skill","agent":"[user]/[machine]/api","count":null}],"machines":[]}"#);
    machine.moot("--as api skill --install").text();
    assert!(machine.moot("--as web skill --install").refusal().starts_with("held"));
    machine.moot("grant add skill").text();
    machine.moot("--as web skill --install").text();
}

#[test]
fn grant_remove_holds_at_once() {
    let machine = Machine::new();
    assert_snapshot!(machine.moot("grant remove skill").refusal(), @r"
    not_found: there is no such grant
    `moot grant list` shows them.
    ");
    machine.moot("grant add skill").text();
    assert_snapshot!(machine.moot("grant remove skill").json(), @r#"{"schema_version":1,"grants":[],"machines":[]}"#);
    assert!(machine.moot("--as api skill --install").refusal().starts_with("held"));
}

#[test]
fn grant_list_has_nothing_for_the_next_owner_of_a_name() {
    let machine = Machine::new();
    machine.mailboxes(&["api", "web"]);
    ["api", "web"].into_iter().for_each(|name| drop(machine.moot("grant add skill --agent").arg(name).text()));
    machine.moot("agent remove web").text();
    machine.mailboxes(&["web"]);
    assert_snapshot!(machine.moot("grant list").json(), @r#"{"schema_version":1,"grants":[{"family":"skill","agent":"[user]/[machine]/api","count":null}],"machines":[]}"#);
    assert_snapshot!(machine.moot("--as api grant list").refusal(), @r"
    forbidden: only a person may run `grant.list`, and this is an agent
    Ask your person to run `moot grant list` in a terminal of their own.
    ");
}
