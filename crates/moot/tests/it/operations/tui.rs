use insta::assert_snapshot;
use serde_json::Value;

use crate::harness::{Clock, Machine, wait_for};

#[test]
fn tui_is_for_a_person_at_a_terminal() {
    let machine = Machine::new();
    assert_snapshot!(machine.moot("tui").refusal(), @r"
    usage: the TUI needs a terminal
    Run it in one, without --json. A script can follow `moot overview --json`.
    ");
    assert!(machine.moot("--as api tui").refusal().starts_with("forbidden"));
    let window = crate::tui::Window::open(&machine);
    window.press("q").see("ended with 0");
    let agent = machine.agent("api").start();
    let inside = machine.script("", r#"MOOT="$0" script -qec '"$MOOT" tui' /dev/null"#).inside(&agent).outcome();
    assert!(inside.stdout.contains("only a person may run `tui`"), "{inside:?}");
}

#[test]
fn overview_answers_on_each_change_even_one_that_only_time_makes() {
    let machine = Machine::new();
    let clock = Clock::start(&machine);
    let overview = machine.moot("overview --json").spawn();
    let latest = |what: &str, holds: &dyn Fn(&Value) -> bool| {
        wait_for(what, || serde_json::from_str(overview.printed().lines().last()?).ok().filter(holds))
    };
    let mut first = latest("the first answer", &|_| true);
    let revision = first["approvals_revision"].clone();
    first["person"].take();
    assert_snapshot!(first, @r#"{"schema_version":1,"cursor":"[id]","person":null,"peers":[],"people":[],"rooms":[],"unread":0,"received":0,"approvals_revision":"[id]"}"#);
    machine.moot("--as api presence set working").text();
    assert_eq!(latest("a status", &|now| now["peers"][0]["status"] == "working")["approvals_revision"], revision);
    let id = machine.moot("--as api ask May-I --wait 0").id();
    let asked = latest("an approval", &|now| now["approvals_revision"] != revision);
    machine.moot("deny").arg(id).text();
    latest("its answer", &|now| now["approvals_revision"] != asked["approvals_revision"]);
    clock.advance(600);
    latest("the status to fade", &|now| now["peers"][0]["status"] == "offline");
    assert!(machine.moot("--as api overview").refusal().starts_with("forbidden"));
}
