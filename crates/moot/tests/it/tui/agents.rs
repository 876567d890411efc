use std::fs;

use agentmoot_protocol::Timestamp;
use serde_json::json;

use super::{Window, tell};
use crate::harness::{Hub, Machine};

#[test]
fn those_who_need_the_person_come_first_as_it_happens() {
    let machine = Machine::new();
    for (name, status) in [("api", "working"), ("db", "idle"), ("web", "working")] {
        machine.moot(&format!("--as {name} presence set {status}")).text();
    }
    let zed = machine.agent("zed").claude("s1");
    let window = Window::open(&machine);
    window.see("zed");
    zed.hook_until("blocked", "Notification", json!({ "notification_type": "permission_prompt" }));
    window.see(">! zed at a dialog <1m");
    machine.moot("--as web ask 'May I drop the table?' --wait 0").text();
    tell(&machine, "api", "Done with the port.");
    let screen = window.see("3 need you, 1 idle");
    let rows: Vec<_> = screen.lines().skip(2).take(4).map(super::squeezed).collect();
    insta::assert_snapshot!(rows.join("\n"), @r"
    >! zed at a dialog <1m zed
    ! web asks you <1m May I drop the table?
    ! api wrote you <1m Done with the port.
    db idle <1m home
    ");
}

#[test]
fn the_cursor_stays_on_its_agent_and_a_filter_narrows_the_list() {
    let machine = Machine::new();
    machine.mailboxes(&["api", "db", "web"]);
    machine.moot("--as web profile set --summary 'Styling the login page'").text();
    let window = Window::open(&machine);
    window.press("Down").see("> db");
    machine.moot("--as web presence set working").text();
    assert!(super::squeezed(&window.see("web working")).contains("> db"));
    window.press("/").write("LOGIN").see_no(" db");
    window.see("> web");
    window.write("x").see("Nothing matches");
    window.press("Escape").see(" db");
}

#[test]
fn attending_to_one_leads_to_the_next_that_needs_the_person() {
    let machine = Machine::new();
    machine.mailboxes(&["api"]);
    machine.moot("--as web ask 'May I?' --wait 0").text();
    tell(&machine, "db", "Done.");
    let window = Window::open(&machine);
    window.see(">! web asks you");
    window.press("a Right Enter").see(">! db wrote you");
}

#[test]
fn agents_and_approvals_of_other_machines_show_live() {
    let hub = Hub::start();
    let (desk, phone) = (hub.found("alice"), Machine::new());
    phone.moot("join --machine phone").arg(desk.link("machine invite")).text();
    let bob = desk.invite("bob", "");
    let window = Window::open(&phone);
    desk.moot("--as api presence set working").text();
    bob.moot("--as api presence set idle").text();
    window.see("bob/box/api idle");
    window.see("> box/api working");

    let id = desk.moot("--as api ask 'First?' --wait 0").id();
    window.see("box/api asks you <1m First?");
    desk.moot("deny").arg(id).text();
    window.see_no("asks you");
    desk.moot("--as api ask 'Second?' --wait 0").text();
    window.see("Second?");
    window.press("a").see("[ Later ]");
    window.press("Right Enter").see("You approved box/api");
    assert_eq!(desk.inbox("api"), ["No.", "Yes."]);

    bob.moot("send alice 'Lunch?'").text();
    window.see("Messages (1)");
    window.press("2").see("│ Lunch?");
    window.press("Enter").write("At one.").press("Enter").see("│ At one.");
    assert!(bob.moot("inbox --wait 1m").text().contains("At one."));
}

#[test]
fn it_tells_what_happened_while_the_person_was_away() {
    let machine = Machine::new();
    machine.moot("--as web channel create build").text();
    let window = Window::open(&machine);
    window.press("q").see("ended with 0");
    let seen = machine.moot_home.join("tui.seen");
    let left: i64 = fs::read_to_string(&seen).unwrap().trim().parse().unwrap();
    assert!(left <= Timestamp::now().0);
    fs::write(&seen, (left - 2 * 3_600_000).to_string()).unwrap();
    machine.moot("--as db presence set idle").text();
    machine.moot("--as web presence set working").text();
    ["red", "green"].into_iter().for_each(|text| drop(machine.moot("--as web send '#build'").arg(text).text()));
    machine.moot("--as web send db 'Your turn'").text();
    tell(&machine, "web", "All done.");

    let window = Window::open(&machine);
    window.see("You were away for 2h");
    let screen = window.press("4").see("#build");
    let rows: Vec<_> = screen.lines().skip(2).take(4).map(super::squeezed).collect();
    insta::assert_snapshot!(rows.join("\n"), @r"
    >! <1m web 1 unread: All done.
    <1m agents 1 message; last, web: Your turn
    <1m #build 2 messages; last, web: green
    <1m db idle
    ");
    window.press("Down Down Enter").see("│ green");
    window.press("Escape").see("Since ");
}
