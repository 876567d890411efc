use super::{Window, tell, unread};
use crate::harness::{Machine, wait_until};

#[test]
fn a_reply_ends_an_agents_wait_and_a_channel_is_live() {
    let machine = Machine::new();
    machine.moot("--as api channel create build").text();
    let window = Window::open(&machine);
    let asking =
        machine.moot(&format!("--as api send {} 'Which port?' --wait 1m", agentmoot_host::user_name())).spawn();
    window.see("wrote you");
    window.press("m").see("Reply to api");
    window.write("8080,").press("C-j").paste("or\nq\n9090").press("Enter");
    assert!(asking.finish().success().contains("│ 8080,\n│ or\n│ q\n│ 9090"));
    window.see_no("Messages (1)");
    window.press("C-c 2 g Down").see("#build · 1 member");
    machine.moot("--as api send '#build' green").text();
    window.see("│ green");
    window.press("Enter").write("Ship it").press("Enter").see("│ Ship it");
    assert_eq!(machine.inbox("api"), ["Ship it"]);
}

#[test]
fn mail_is_read_only_once_all_of_it_has_been_on_the_screen() {
    let machine = Machine::new();
    let long: String = (1..=50).map(|line| format!("line {line}\n")).collect();
    for (from, text) in [("api", "short"), ("api", &long), ("web", "elsewhere")] {
        tell(&machine, from, text);
    }
    let window = Window::open(&machine);
    window.see("wrote you");
    assert_eq!(unread(&machine).len(), 3);
    window.press("m").see("│ line 9");
    wait_until("the short one to be read", || unread(&machine) == [&long, "elsewhere"]);
    window.press("PageDown PageDown").see("│ line 50");
    wait_until("the long one to be read", || unread(&machine) == ["elsewhere"]);
}

#[test]
fn mail_stays_unread_while_another_window_is_in_front() {
    let machine = Machine::new();
    tell(&machine, "api", "first");
    let window = Window::open(&machine);
    window.see("wrote you");
    window.press("m").see_no("Messages (1)");
    window.write("\x1b[O");
    tell(&machine, "api", "second");
    window.see("│ second");
    // What came later has gone to the daemon and back.
    machine.moot("--as web ask 'May I?' --wait 0").text();
    window.see("Approvals (1)");
    assert_eq!(unread(&machine), ["second"]);
    window.write("\x1b[I").see_no("Messages (1)");
}

#[test]
fn nobodys_text_reaches_the_terminal_as_anything_but_text() {
    let machine = Machine::new();
    let hostile = "a\x1b]2;taken\x07\x1b[2J\u{9b}H\u{202e}z";
    tell(&machine, "api", &format!("{hostile}\nweb  12:00"));
    machine.moot("--as db profile set --summary").arg(hostile).text();
    machine.moot("--as web channel create build --topic").arg(hostile).text();
    machine.moot("--as web ask --wait 0").arg(hostile).text();
    let (window, spelt) = (Window::open(&machine), r"a\u{1b}]2;taken\u{7}");
    window.wait("three rows", |screen| screen.matches(spelt).count() >= 4);
    window.press("a").see(&format!(r"│ {spelt}\u{{1b}}[2J\u{{9b}}H\u{{202e}}z"));
    window.press("C-c 2").see("│ web 12:00");
    window.press("4").see(&format!("asks you: {spelt}"));
    window.press("5").paste(hostile).see(&format!("Search: {spelt}"));
    assert!(!window.tmux(&["display", "-p", "#{pane_title}"]).contains("taken"));
}

#[test]
fn what_was_written_is_kept_when_sending_fails_and_quitting_asks() {
    let machine = Machine::new();
    machine.mailboxes(&["api", "web"]);
    let window = Window::open(&machine);
    window.press("m").write("For api alone").see("For api alone");
    machine.moot("agent remove api").text();
    window.see_no("api · offline");
    assert!(window.press("Enter").see("no agent named").contains("For api alone"));
    assert!(machine.inbox("web").is_empty());
    window.paste(&"x".repeat(1 << 20)).see("over the limit of 1 MiB");
    window.press("C-c q").see("has not been sent yet");
    window.press("Right Enter").see("ended with 0");
}

#[test]
fn a_search_leads_to_the_message_in_its_place_and_history_goes_back() {
    let machine = Machine::bulk();
    machine.moot("--as api channel create build").text();
    let mut client = agentmoot_client::Client::new(machine.dial(Some("api")));
    for text in ["the very first", "the port is 8080"]
        .map(String::from)
        .into_iter()
        .chain((1..=450).map(|n| format!("filler {n}")))
    {
        client.call(&agentmoot_protocol::ops::mail::Send::new("#build".parse().unwrap(), text)).unwrap();
    }
    let window = Window::open(&machine);
    window.press("2 /").write("nothing-like-it\r").see("No message has all of those words");
    window.press("/ C-u").write("8080 PORT\r").see("1 message, newest first");
    assert!(window.press("Enter").see("│ the very first").contains("│ the port is 8080"));
    window.press("End").see("│ filler 450");
    wait_until("the start", || window.press("PageUp PageUp PageUp").screen().contains("│ the very first"));
}
