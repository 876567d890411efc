use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use insta::assert_snapshot;

use crate::harness::{Machine, column};

const MIB: usize = 1024 * 1024;

fn machine() -> Machine {
    let machine = Machine::new();
    machine.mailboxes(&["api", "web"]);
    machine
}

#[test]
fn send_says_where_the_message_stands() {
    let machine = machine();
    assert_snapshot!(machine.moot("--as web send api hello").json(), @r#"{"schema_version":1,"id":"[id]","recipients":[{"address":"[user]/[machine]/api","state":"arrived","reason":"offline; it waits in the mailbox"}]}"#);
    assert_snapshot!(machine.moot("--as web send API,web2 hello").refusal(), @r#"
    not_found: no agent named "web2"
    Did you mean "web" (offline, in home)?
    "#);
    assert_snapshot!(machine.moot("--as web send API again").text(), @r"
    sent [id]
    [user]/[machine]/api  arrived  (offline; it waits in the mailbox)
    ");
}

#[test]
fn send_to_a_misspelt_name_suggests_the_right_one_and_stores_nothing() {
    let machine = machine();
    machine.moot("--as reviewer whoami").in_project("shop").text();
    assert_snapshot!(machine.moot("send api,reveiwer hello").refusal(), @r#"
    not_found: no agent named "reveiwer"
    Did you mean "reviewer" (offline, in shop)?
    "#);
    assert!(machine.inbox("api").is_empty());
}

#[test]
fn send_refuses_addresses_that_lead_nowhere() {
    let machine = machine();
    let refusal = |to: &str| machine.moot("--as web send").arg(to).arg("hello").refusal();
    assert_snapshot!(refusal("web"), @r"
    invalid_input: [user]/[machine]/web is your own address
    `peers` lists the others.
    ");
    assert_snapshot!(refusal("moot"), @r"
    invalid_input: moot is moot itself, which reads no mail
    `peers` lists the others.
    ");
    assert_snapshot!(refusal("#nowhere"), @r"
    not_found: no channel named #nowhere
    `moot channel create nowhere` makes it.
    ");
    machine.moot("channel create build").text();
    assert_snapshot!(refusal("#build"), @r"
    forbidden: you are not in #build
    Join it first: `moot channel join '#build'`.
    ");
    assert_snapshot!(refusal("@nobody"), @r"
    not_found: no group named @nobody
    A group exists once someone joins it.
    ");
    assert_snapshot!(refusal("team:api"), @r#"
    not_found: no mesh named "team"
    Your meshes: local.
    "#);
    assert_snapshot!(refusal("a b"), @r#"
    invalid_input: "a b" is not a name
    Use up to 64 of a-z, 0-9, '-', '_' and '.', starting with a letter or digit.
    "#);
    assert_snapshot!(refusal(""), @r#"
    invalid_input: "" is not a name
    Use up to 64 of a-z, 0-9, '-', '_' and '.', starting with a letter or digit.
    "#);
}

#[test]
fn send_refuses_text_that_is_empty_too_long_or_not_utf8() {
    let machine = machine();
    assert_snapshot!(machine.moot("send api ' '").refusal(), @r"
    invalid_input: the text is empty
    Say something, or pipe it in and give - as the text.
    ");
    assert_snapshot!(machine.moot("send api -").stdin("x".repeat(MIB + 1)).refusal(), @r"
    too_large: the text is over the limit of 1 MiB
    Put it in a file and send the path.
    ");
    assert_snapshot!(machine.moot("send api -").stdin(*b"caf\xe9").refusal(), @r"
    invalid_input: invalid UTF-8 in standard input, at byte 3
    Convert it to UTF-8, or send a path to the file instead.
    ");
    assert_snapshot!(machine.moot("send api").arg(OsStr::from_bytes(b"caf\xe9")).refusal(), @r"
    invalid_input: invalid UTF-8 in an argument
    Convert it to UTF-8, or send a path to the file instead.
    ");
    assert!(machine.inbox("api").is_empty());
}

#[test]
fn send_refuses_options_that_make_no_sense() {
    let machine = machine();
    assert_snapshot!(machine.moot("send api").refusal(), @r"
    usage: the following required arguments were not provided: <TEXT>
    Usage: moot send --json <TO> <TEXT>
    For more information, try '--help'.
    ");
    assert_snapshot!(machine.moot("send api hi --priority high").refusal(), @r"
    usage: invalid value 'high' for '--priority <PRIORITY>' [possible values: now, next, low]
    For more information, try '--help'.
    ");
    assert_snapshot!(machine.moot("send api hi --wait soon").refusal(), @r#"
    usage: "soon" is not a duration
    Write it like 90, 90s, 5m, 2h or 7d, up to 3650d.
    "#);
    assert_snapshot!(machine.moot("send api hi --expires 99999999999999999999d").refusal(), @r#"
    usage: "99999999999999999999d" is not a duration
    Write it like 90, 90s, 5m, 2h or 7d, up to 3650d.
    "#);
    assert_snapshot!(machine.moot("send api hi --reply-to 0000000000000000").refusal(), @r"
    not_found: no message has the id [id]
    Copy the id from `send` or from the mail; old history is not kept.
    ");
    assert_snapshot!(machine.moot("send api hi --id ''").refusal(), @r"
    invalid_input: the key given as id is empty
    Give a key of your own, or leave it out.
    ");
    assert!(machine.inbox("api").is_empty());
}

#[test]
fn send_carries_any_text_up_to_the_limit_unchanged() {
    let machine = machine();
    let texts = ["$(true) `x` 'a' \"b\" \\ \r\n\0\t\u{1b}[2J 日本 🦀\n".into(), "é".repeat(MIB / 2)];
    texts.iter().for_each(|text| drop(machine.moot("send api -").stdin(text.as_str()).text()));
    machine.moot("send api '- a list'").text();
    assert!(machine.inbox("api") == [&texts[0], &texts[1], "- a list"]);
}

#[test]
fn inbox_hands_each_message_over_once() {
    let machine = machine();
    machine.moot("--as web send api hello").text();
    assert_snapshot!(machine.moot("--as api inbox --peek").text(), @r"
    [user]/[machine]/web → [user]/[machine]/api  [time]  [id]
    │ hello
    ");
    assert_snapshot!(machine.moot("--as api inbox").json(), @r#"{"schema_version":1,"messages":[{"id":"[id]","from":"[user]/[machine]/web","from_kind":"agent","to":"[user]/[machine]/api","text":"hello","priority":"next","at":"[time]"}],"more":false}"#);
    assert_snapshot!(machine.moot("--as api inbox --wait 10ms").text(), @"No unread mail.");
}

#[test]
fn inbox_stops_at_its_limit_and_says_that_there_is_more() {
    let machine = machine();
    for text in ["one", "two", "three"] {
        machine.moot("send api").arg(text).text();
    }
    let page = machine.moot("--as api inbox --limit 2").json();
    assert_eq!(column(&page["messages"], "text"), ["one", "two"]);
    assert_eq!(page["more"], true);
    assert_snapshot!(machine.moot("--as api inbox --limit 0").refusal(), @r"
    usage: invalid value '0' for '--limit <N>': number would be zero for non-zero type
    For more information, try '--help'.
    ");
    assert_eq!(machine.inbox("api"), ["three"]);
}

#[test]
fn trace_shows_each_step_with_its_time() {
    let machine = machine();
    let id = machine.moot("--as web send api 'Which port?'").id();
    machine.inbox("api");
    machine.moot("--as api send web 8080 --reply-to").arg(&id).text();
    assert_snapshot!(machine.moot("trace").arg(&id).json(), @r#"{"schema_version":1,"id":"[id]","from":"[user]/[machine]/web","to":"[user]/[machine]/api","at":"[time]","recipients":[{"address":"[user]/[machine]/api","state":"answered","reason":null,"steps":[{"state":"stored","at":"[time]"},{"state":"arrived","at":"[time]"},{"state":"read","at":"[time]"},{"state":"answered","at":"[time]"}],"answer":"[id]"}]}"#);
    assert_snapshot!(machine.moot("trace").arg(&id).text(), @r"
    [id]  [user]/[machine]/web → [user]/[machine]/api  [time]

    [user]/[machine]/api: answered by [id]
      stored  [time]  +[span]
      arrived  [time]  +[span]
      read  [time]  +[span]
      answered  [time]  +[span]
    ");
}

#[test]
fn trace_treats_the_mail_of_others_as_missing() {
    let machine = machine();
    let id = machine.moot("send api secret").id();
    let refusal = machine.moot("--as web trace").arg(&id).refusal();
    assert_eq!(refusal.replace(&id, "0000000000000000"), machine.moot("trace 0000000000000000").refusal());
    assert_snapshot!(refusal, @r"
    not_found: no message has the id [id]
    Copy the id from `send` or from the mail; old history is not kept.
    ");
    assert_snapshot!(machine.moot("trace nonsense").refusal(), @r#"
    not_found: "nonsense" is not a message id
    An id has 16 characters; `send` and `inbox` show it.
    "#);
}

#[test]
fn message_get_fetches_a_message_again_for_those_who_may_see_it() {
    let machine = machine();
    let id = machine.moot("send api héllo").id();
    machine.inbox("api");
    assert_snapshot!(machine.moot("--as api message get").arg(&id).json(), @r#"{"schema_version":1,"message":{"id":"[id]","from":"[user]","from_kind":"person","to":"[user]/[machine]/api","text":"héllo","priority":"next","at":"[time]"},"offset":0}"#);
    assert_snapshot!(machine.moot("--as api message get --offset 2").arg(&id).text(), @r"
    [user] → [user]/[machine]/api  [time]  [id]
    │ éllo
    ");
    assert_snapshot!(machine.moot("--as api message get --offset 99").arg(&id).text(), @"[user] → [user]/[machine]/api  [time]  [id]");
    assert_snapshot!(machine.moot("--as web message get").arg(&id).refusal(), @r"
    not_found: no message has the id [id]
    Copy the id from `send` or from the mail; old history is not kept.
    ");
}

#[test]
fn message_retract_takes_back_what_is_unread_and_erases_it() {
    let machine = Machine::new();
    machine.mailboxes(&["api", "web"]);
    machine.moot("--as api channel create build").text();
    machine.moot("--as web channel join build").text();
    let id = machine.moot("send '#build' 'the secret'").id();
    assert_eq!(machine.inbox("web"), ["the secret"]);
    assert_snapshot!(machine.moot("message retract").arg(&id).json(), @r#"{"schema_version":1,"id":"[id]","too_late_for":["[user]/[machine]/web"]}"#);
    assert!(machine.inbox("api").is_empty());
    assert_eq!(machine.state(&id), "refused: its sender took it back");
    for line in ["history build".into(), format!("message get {id}")] {
        assert!(!machine.moot(&line).text().contains("secret"), "{line}");
    }
    assert!(machine.moot("doctor").text().contains("whole"));
}

#[test]
fn message_retract_refuses_what_was_read_or_pushed_and_what_is_anothers() {
    let machine = Machine::new();
    machine.mailboxes(&["api"]);
    let mut web = machine.agent("web").with("--wake channel").start();
    let (read, pushed) = (machine.moot("send api one").id(), machine.moot("send web two").id());
    assert_snapshot!(machine.moot("--as api message retract").arg(&read).refusal(), @r"
    forbidden: [id] was sent by [user]
    Only its sender can take a message back.
    ");
    machine.inbox("api");
    web.push();
    assert_snapshot!(machine.moot("message retract").arg(&read).refusal(), @r"
    conflict: every recipient has had [id] already
    Send a correction instead.
    ");
    assert!(machine.moot("message retract").arg(&pushed).refusal().starts_with("conflict"));
}
