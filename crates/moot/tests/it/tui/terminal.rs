use std::fs;

use rustix::process::Signal;

use super::{Window, tell};
use crate::harness::{Machine, signal, wait_until};

#[test]
fn bare_moot_opens_it_once_set_up_and_every_empty_screen_says_what_to_do() {
    let machine = Machine::new();
    machine.folder("home/.claude");
    Window::run(&machine, "", "").see("Make these changes?");
    machine.moot("install").text();
    Window::run(&machine, "", "--json").see(r#""peers":[]"#);
    Window::run(&machine, "TERM=dumb", "").see("No other agent has connected yet");
    let window = Window::run(&machine, "", "");
    window.see("Press n to start one");
    window.press("2").see("Nothing has been said yet");
    window.press("3").see("Nothing waits for your approval");
    window.press("4").see("Nothing has happened");
    window.press("?").see("Reviewing an approval");
    window.press("Enter 5").see("This searches every message");
}

#[test]
fn the_terminal_is_left_as_it_was_however_it_ends() {
    let machine = Machine::new();
    for (ending, code) in [(None, 0), (Some(Signal::TERM), 143), (Some(Signal::HUP), 129)] {
        let window = Window::open(&machine);
        assert_eq!(window.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag}"]), "1 0\n");
        ending.map_or_else(|| _ = window.press("q"), |ending| signal(window.process(), ending));
        window.see(&format!("ended with {code}, and the modes are back"));
        assert_eq!(window.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1\n");
        assert!(!window.paste("pasted").see("pasted").contains("200~"));
    }
}

#[test]
fn it_ends_when_its_terminal_closes() {
    let machine = Machine::new();
    let window = Window::open(&machine);
    let process = window.process();
    window.tmux(&["kill-server"]);
    wait_until("moot to end", || !process.is_alive());
}

#[test]
fn every_screen_bears_any_size() {
    let machine = Machine::new();
    tell(&machine, "api", "日本語のテキスト and more");
    machine.moot("--as a-name-that-is-longer-than-most-of-the-columns-that-there-are ask 'May I?' --wait 0").text();
    let window = Window::open(&machine);
    window.see("asks you");
    for (columns, rows) in [(40, 12), (200, 60), (41, 13), (139, 12)] {
        window
            .resize(columns, rows)
            .press("1 p p p m x y Enter C-c 2 3 Enter C-c 4 5 a n d Enter Enter n C-c ? Down C-c 1");
        window.wait("the list", |screen| screen.contains("asks you") && screen.lines().count() == usize::from(rows));
    }
    window.resize(20, 5).see("moot needs 40x12");
    window.resize(1, 1).resize(80, 24).see("5 Search");
}

#[test]
fn no_color_leaves_out_every_colour() {
    let machine = Machine::new();
    machine.moot("--as api ask 'May I?' --wait 0").text();
    let has_colour = |variables| {
        let window = Window::run(&machine, variables, "tui");
        window.see("needs you");
        let styled = window.tmux(&["capture-pane", "-p", "-e"]);
        let mut styles = styled
            .split("\x1b[")
            .skip(1)
            .filter_map(|rest| rest.split_once('m'))
            .flat_map(|(codes, _)| codes.split(';'));
        styles.any(|code| matches!(code.parse(), Ok(30..=38 | 40..=48 | 90..=107)))
    };
    assert_eq!(["", "NO_COLOR=1"].map(has_colour), [true, false]);
}

#[test]
fn nothing_wakes_it_or_the_daemon_while_nothing_happens() {
    let machine = Machine::new();
    tell(&machine, "api", "hello");
    let window = Window::open(&machine);
    window.press("m").see("Reply to api");
    let switches = |pid: u32| -> Vec<String> {
        let status = |task: fs::DirEntry| fs::read_to_string(task.path().join("status")).ok();
        let tasks = fs::read_dir(format!("/proc/{pid}/task")).unwrap().filter_map(|task| status(task.ok()?));
        tasks
            .filter_map(|status| status.lines().find(|line| line.starts_with("voluntary_ctxt")).map(Into::into))
            .collect()
    };
    let pids = [window.process().pid, machine.daemon().unwrap().pid];
    wait_until("three seconds without a wake", || {
        let before = pids.map(switches);
        std::thread::sleep(std::time::Duration::from_secs(3));
        pids.map(switches) == before
    });
}

#[test]
fn it_outlives_the_daemon_but_does_not_undo_a_stop() {
    let machine = Machine::new();
    tell(&machine, "api", "before");
    let window = Window::open(&machine);
    window.press("m").see("│ before");
    window.write("half a thought").see("half a thought");
    let first = machine.daemon().unwrap();
    signal(first, Signal::KILL);
    wait_until("another daemon", || machine.daemon().is_some());
    tell(&machine, "api", "after the crash");
    window.see("│ after the crash");

    machine.moot("daemon stop").text();
    window.see("no daemon is running");
    assert!(machine.daemon().is_none());
    window.press("Enter").see_no("no daemon is running");
    window.see("│ half a thought");
    assert_eq!(machine.inbox("api"), ["half a thought"]);
}
