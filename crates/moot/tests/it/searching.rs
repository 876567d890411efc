//! What `search` matches, and the life of its index.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::harness::{Machine, column, wait_until};

fn machine(texts: &[&str]) -> Machine {
    let machine = Machine::new();
    machine.moot("channel create build").text();
    texts.iter().for_each(|text| drop(post(&machine, text)));
    machine
}

fn post(machine: &Machine, text: &str) -> String {
    machine.moot("send '#build' -").stdin(text).id()
}

/// It asks twice, since a search reads the log for what the index lacks, and then has it indexed.
#[track_caller]
fn found(machine: &Machine, query: &str) -> Vec<String> {
    let [first, second] = [(); 2].map(|()| machine.moot("search").arg(query).json());
    assert_eq!(first, second, "{query}");
    column(&first["messages"], "text").into_iter().map(Into::into).collect()
}

fn index_holds(machine: &Machine, trigram: &str) -> bool {
    // FTS5 leaves out the bytes that a term shares with the one before.
    let ending = &trigram.as_bytes()[3..];
    let files = ["search.db-wal", "search.db"].map(|name| fs::read(machine.moot_home.join(name)).unwrap_or_default());
    files.concat().windows(ending.len()).any(|window| window == ending)
}

fn discards(machine: &Machine) -> usize {
    fs::read_to_string(machine.moot_home.join("daemon.log")).unwrap().matches("discarded the search index").count()
}

#[test]
fn punctuation_and_every_script_are_just_text() {
    let cases: [(&str, &[&str]); 10] = [
        ("call foo::bar(x)", &["foo::bar", "::", "BAR(X)", "(x"]),
        ("she said \"hi\" twice", &["\"hi\"", "\"hi", "\""]),
        ("rm *.o --force", &["*.o", "*", "--force", "-"]),
        ("a NEAR b OR NOT c", &["NEAR", "OR NOT", "near not"]),
        ("text:{col} ^top 100% it's", &["text:{col}", "^top", "%", "it's"]),
        ("Crème brûlée", &["creme", "BRÛLÉE", "cre\u{300}me"]),
        ("数据库连接失败了", &["连接失败", "连接", "库"]),
        ("ΟΔΟΣ Привет 배포 완료", &["οδός", "привет", "배포"]),
        ("ship 🚀 ＷＩＤＥ", &["🚀", "wide"]),
        ("zero\0getUserName", &["username"]),
    ];
    let machine = machine(&cases.map(|(text, _)| text));
    post(&machine, "foo bar, hi, force; fooba oobar");
    for (text, queries) in cases {
        queries.iter().for_each(|query| assert_eq!(found(&machine, query), [text], "{query}"));
    }
    assert!(found(&machine, "foobar").is_empty() && found(&machine, "fo*").is_empty());
    assert_eq!(discards(&machine), 0);
}

#[test]
fn only_a_search_makes_or_feeds_the_index_and_it_covers_what_was_just_sent() {
    let machine = machine(&["first note"]);
    machine.moot("message retract").arg(post(&machine, "wrong note")).text();
    assert!(!machine.moot_home.join("search.db").exists());
    assert_eq!(found(&machine, "note"), ["first note"]);
    post(&machine, "second note");
    assert_eq!(found(&machine, "note"), ["second note", "first note"]);
}

#[test]
fn a_long_log_is_searched_and_exported_whole_while_it_is_indexed() {
    let machine = machine(&["oldest needle"]);
    machine.lift_guards();
    machine.mailboxes(&["api", "web"]);
    for line in ["--as api send web sent", "send web private", "send api received"] {
        machine.moot(line).text();
    }
    let mut bulk = machine.agent("bulk").start();
    bulk.call("channel.join", json!({ "channel": "#build" })).unwrap();
    for batch in 0..50 {
        let send = |index| bulk.begin("send", json!({ "to": "#build", "text": format!("straw {batch}.{index}") }));
        let calls: Vec<_> = (0..100).map(send).collect();
        calls.into_iter().for_each(|call| drop(bulk.result(call).unwrap()));
    }
    assert_eq!(found(&machine, "needle"), ["oldest needle"]);
    let all = machine.moot("search straw --limit 9999").json();
    assert_eq!(column(&all["messages"], "text").len(), 5000);
    for line in ["history --export", "history build --export"] {
        assert_eq!(machine.moot(line).text().matches("│ straw").count(), 5000);
    }
    let seen = machine.moot("--as api history --limit 9999").json();
    let seen = column(&seen["messages"], "text");
    assert_eq!((&seen[..4], seen.len()), (&["oldest needle", "sent", "received", "straw 0.0"][..], 5003));
    assert_eq!(discards(&machine), 0);
}

#[test]
fn retracted_and_pruned_texts_are_not_found_and_leave_the_index_unasked() {
    let machine = machine(&["pruned 甲乙丙"]);
    let id = post(&machine, "retracted कखग");
    machine.moot("--as api whoami").text();
    machine.moot("send api 'unread, so spared'").text();
    assert_eq!(found(&machine, "ed").len(), 3);
    wait_until("both to be indexed", || index_holds(&machine, "甲乙丙") && index_holds(&machine, "कखग"));

    machine.moot("message retract").arg(id).text();
    wait_until("the retracted text to go", || !index_holds(&machine, "कखग"));
    assert!(found(&machine, "retracted").is_empty());

    machine.moot("config set history.keep 1ms").text();
    wait_until("the pruned text to go", || !index_holds(&machine, "甲乙丙"));
    assert!(found(&machine, "pruned").is_empty());
    assert_eq!(found(&machine, "spared"), ["unread, so spared"]);
    assert_eq!(discards(&machine), 0);
}

#[test]
fn an_index_that_is_damaged_or_missing_is_made_again() {
    let machine = machine(&["needle 甲乙丙"]);
    let index = machine.moot_home.join("search.db");
    fs::write(&index, "not a database ".repeat(999)).unwrap();
    for _ in 0..2 {
        assert_eq!(found(&machine, "needle").len(), 1);
        wait_until("a new index", || index_holds(&machine, "甲乙丙"));
        machine.moot("daemon stop").text();
        fs::remove_file(&index).unwrap();
    }
}

#[test]
fn the_index_of_another_store_hides_nothing() {
    let other = machine(&["straw"]);
    found(&other, "straw");
    other.moot("daemon stop").text();
    let machine = machine(&["needle", "later"]);
    for name in ["search.db", "search.db-wal"].into_iter().filter(|name| other.moot_home.join(name).exists()) {
        fs::copy(other.moot_home.join(name), machine.moot_home.join(name)).unwrap();
    }
    assert_eq!(found(&machine, "needle"), ["needle"]);
}

#[test]
fn the_index_is_owner_only_and_doctor_checks_that() {
    let machine = machine(&["needle"]);
    found(&machine, "needle");
    let index = machine.moot_home.join("search.db");
    assert_eq!(index.metadata().unwrap().permissions().mode() & 0o077, 0);
    fs::set_permissions(index, Permissions::from_mode(0o644)).unwrap();
    assert!(machine.complaint("file modes").contains("is open to other users"));
}
