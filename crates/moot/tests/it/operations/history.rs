use insta::assert_snapshot;
use serde_json::{Value, json};

use super::channels::machine;
use crate::harness::{Machine, column, wait_until};

/// The texts that a command prints, over all its pages.
fn texts(machine: &Machine, line: &str) -> Vec<String> {
    let of_page = |page: &str| -> Vec<String> {
        column(&serde_json::from_str::<Value>(page).unwrap()["messages"], "text").into_iter().map(Into::into).collect()
    };
    machine.moot(line).arg("--json").text().lines().flat_map(of_page).collect()
}

#[test]
fn history_shows_what_was_said_and_reads_nobodys_mail() {
    let machine = machine();
    machine.moot("send '#build' green").text();
    assert_snapshot!(machine.moot("--as api history build --since 1h").json(), @r##"{"schema_version":1,"messages":[{"id":"[id]","from":"[user]","from_kind":"person","to":"#build","text":"green","priority":"next","at":"[time]"}],"more":false}"##);
    assert_eq!(machine.inbox("api"), ["green"]);
    wait_until("it to be too old", || machine.moot("history build --since 1ms").text() == "No messages.\n");
}

#[test]
fn history_pages_backwards() {
    let machine = machine();
    let ids = ["1", "2", "3", "4", "5"].map(|text| machine.moot("send '#build'").arg(text).id());
    let page = |before: &str| {
        let page = machine.moot(&format!("history build --limit 2 {before}")).json();
        format!("{} {}", column(&page["messages"], "text").concat(), page["more"])
    };
    assert_eq!(page(""), "45 true");
    assert_eq!(page(&format!("--before {}", ids[3])), "23 true");
    assert_eq!(page(&format!("--before {}", ids[1])), "1 false");
}

#[test]
fn history_with_someone_has_only_the_direct_messages_between_the_two() {
    let (machine, person) = (machine(), agentmoot_host::user_name());
    for line in
        ["send api 1", "--as api send {} 2", "--as web send {} no", "--as web send api 3", "--as api send '#build' no"]
    {
        machine.moot(&line.replace("{}", person.as_str())).text();
    }
    assert_eq!(texts(&machine, "history --with api"), ["1", "2"]);
    assert_eq!(texts(&machine, "--as web history --with api"), ["3"]);
    assert!(machine.moot("history build --with api").refusal().starts_with("usage"));
}

#[test]
fn history_refuses_a_missing_channel_and_a_group_of_others() {
    let machine = machine();
    machine.moot("--as api channel join @core").text();
    assert_snapshot!(machine.moot("history nowhere").refusal(), @r"
    not_found: no channel named #nowhere
    `moot channel create nowhere` makes it.
    ");
    assert_snapshot!(machine.moot("--as web history @core").refusal(), @r"
    forbidden: you are not in @core
    Join it first: `moot channel join '@core'`.
    ");
    assert_snapshot!(machine.moot("history build --before 0000000000000000").refusal(), @r"
    not_found: no message has the id [id]
    Copy the id from `send` or from the mail; old history is not kept.
    ");
}

#[test]
fn tail_follows_a_channel_and_reads_nobodys_mail() {
    let machine = machine();
    machine.moot("send '#build' earlier").text();
    let tail = machine.moot("tail build --json").spawn();
    wait_until("the earlier message", || tail.printed().ends_with('\n'));
    assert_snapshot!(tail.printed(), @r##"{"schema_version":1,"messages":[{"id":"[id]","from":"[user]","from_kind":"person","to":"#build","text":"earlier","priority":"next","at":"[time]"}],"cursor":8}"##);

    machine.moot("send api direct").text();
    machine.moot("send '#build' later").text();
    wait_until("the later message", || tail.printed().contains("later"));
    assert!(!tail.printed().contains("direct"));
    assert_eq!(machine.inbox("api"), ["earlier", "direct", "later"]);
    assert_snapshot!(machine.moot("tail nowhere").refusal(), @r"
    not_found: no channel named #nowhere
    `moot channel create nowhere` makes it.
    ");
}

#[test]
fn tail_shows_the_person_everything_and_an_agent_only_what_it_may_see() {
    let machine = machine();
    machine.moot("send api private").text();
    machine.moot("send '#build' public").text();
    let seen = |line| {
        let tail = machine.moot(line).spawn();
        wait_until("a first page", || tail.printed().ends_with('\n'));
        let page: Value = serde_json::from_str(&tail.printed()).unwrap();
        column(&page["messages"], "text").join(" ")
    };
    assert_eq!(seen("tail --json"), "private public");
    assert_eq!(seen("tail --json --as web"), "public");
}

#[test]
fn history_and_search_show_the_person_everything_and_an_agent_its_mail_and_the_channels() {
    let machine = machine();
    machine.mailboxes(&["web", "db"]);
    machine.moot("--as api channel join @core").text();
    let private = machine.moot("send api note-private").id();
    for line in ["'#build' note-public", "@core note-early", "db note-sent --as web", "web note-received"] {
        machine.moot(&format!("send {line}")).text();
    }
    for line in [
        "--as web channel join @core",
        "send @core note-seated",
        "--as web channel leave @core",
        "send @core note-late",
    ] {
        machine.moot(line).text();
    }
    for (caller, seen) in
        [("", "private public early sent received seated late"), ("--as web", "public sent received seated")]
    {
        let shown = |line| texts(&machine, &format!("{line} {caller}")).join(" ").replace("note-", "");
        assert_eq!(shown("history"), seen);
        assert_eq!(shown("history --export"), seen);
        assert_eq!(shown("search note"), seen.rsplit(' ').collect::<Vec<_>>().join(" "));
    }
    assert!(machine.moot("--as web history --before").arg(private).refusal().starts_with("not_found"));
    assert_eq!(machine.inbox("db"), ["note-sent"]);
}

#[test]
fn history_and_search_keep_the_level_at_which_mail_came() {
    let machine = machine();
    machine.moot("--as web channel join build --level notify").text();
    machine.moot("send '#build' deploy").text();
    for line in ["history", "history build --export", "search deploy"] {
        assert_eq!(machine.moot(line).arg("--as=web").json()["messages"][0]["level"], "notify", "{line}");
    }
}

#[test]
fn history_exports_every_page_oldest_first_and_ends() {
    let machine = machine();
    assert_eq!(machine.moot("history --export").text(), "");
    let sent: Vec<_> = (0..10).map(|digit| digit.to_string().repeat(1_000_000)).collect();
    let ids: Vec<_> = sent.iter().map(|text| machine.moot("send '#build' -").stdin(&**text).id()).collect();
    assert_eq!(machine.moot("history --export --json").text().lines().count(), 2);
    assert!(texts(&machine, "history --export") == sent);
    assert!(texts(&machine, &format!("history build --export --since 1h --before {}", ids[9])) == sent[..9]);
    assert_snapshot!(machine.moot("history --export --limit 3").refusal(), @r"
    usage: an export has no limit
    Leave out one of them, or narrow it with `since`.
    ");
}

#[test]
fn history_tells_a_model_how_to_go_on_with_an_export() {
    let machine = Machine::new();
    let mut api = machine.agent("api").start();
    for letter in ["x", "y"] {
        machine.moot("send api").arg(letter.repeat(15_000)).text();
    }
    let first = api.call("history", json!({ "export": true })).unwrap();
    let rest: Value = serde_json::from_str(first.split_once(r#"add "rest":"#).unwrap().1).unwrap();
    let second = api.call("history", json!({ "export": true, "rest": rest })).unwrap();
    assert!(first.contains("xxxx") && !first.contains("yyyy"));
    assert!(second.contains("yyyy") && !second.contains("xxxx") && !second.contains("next page"));
}

#[test]
fn search_finds_messages_with_every_word_newest_first() {
    let machine = machine();
    machine.moot("send '#build' 'The port is 8080'").text();
    let last = machine.moot("--as web send api 'Which PORT is it?'").id();
    assert_snapshot!(machine.moot("search '8080 port'").json(), @r##"{"schema_version":1,"messages":[{"id":"[id]","from":"[user]","from_kind":"person","to":"#build","text":"The port is 8080","priority":"next","at":"[time]"}],"more":false}"##);
    assert_snapshot!(machine.moot("search port --limit 1").text(), @r"
    [user]/[machine]/web → [user]/[machine]/api  [time]  [id]
    │ Which PORT is it?
    There is more before [id].
    ");
    assert_snapshot!(machine.moot("search 'port 9090'").text(), @"No message has all of those words.");
    assert_eq!(texts(&machine, &format!("search port --before {last}")), ["The port is 8080"]);
    assert_eq!(texts(&machine, "search port --channel build"), ["The port is 8080"]);
    assert_eq!(texts(&machine, "search port --from web --since 1h"), ["Which PORT is it?"]);
    wait_until("them to be too old", || texts(&machine, "search port --since 1ms").is_empty());
    assert_eq!(machine.inbox("api").len(), 2);
}

#[test]
fn search_refuses_an_empty_or_huge_query_and_a_group_of_others() {
    let machine = machine();
    machine.moot("--as api channel join @core").text();
    assert_snapshot!(machine.moot("search ' '").refusal(), @r"
    invalid_input: the query is empty
    Give a word to find; `history` shows everything.
    ");
    assert_snapshot!(machine.moot("search").arg("x".repeat(1025)).refusal(), @r"
    too_large: the query has 1025 bytes, and the limit is 1024
    Search for a few of its words.
    ");
    assert_snapshot!(machine.moot("--as web search x --channel @core").refusal(), @r"
    forbidden: you are not in @core
    Join it first: `moot channel join '@core'`.
    ");
}

#[test]
fn search_shows_a_model_only_the_part_that_matched() {
    let machine = Machine::new();
    let mut api = machine.agent("api").start();
    let text = format!("{}the Needle{}", "é ".repeat(5000), " z".repeat(5000));
    machine.moot("send api").arg(&text).text();
    let found = api.call("search", json!({ "query": "needle" })).unwrap();
    assert!(found.contains("the Needle") && found.matches('…').count() == 2 && found.len() < 600, "{found}");
    assert!(texts(&machine, "search needle") == [text]);
}
