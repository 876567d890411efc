//! `attach` to another machine's session, in a real terminal.

use rustix::process::Signal;

use super::machines;
use crate::harness::{Hub, signal, wait_until};
use crate::tui::Window;

#[test]
fn attach_shows_types_and_resizes_and_leaves_the_session_running() {
    let hub = Hub::start();
    let (laptop, desk) = machines(&hub);
    desk.grant("watch,type --machine box");
    // It asks for the other form of the arrow keys.
    desk.spawn("keys", r"printf '\033[?1h\033[31mred\033[m\n'; stty raw -echo; exec cat -v");
    desk.await_output("keys", "red");
    let size = || desk.own_tmux("list-panes -a -f '#{==:#{@name},keys}' -F '#{pane_width}x#{pane_height}'").text();
    let window = Window::run(&laptop, "", "attach desk/keys");
    window.see("alice/desk/keys Ctrl-\\ leaves it running");
    window.see("red");
    assert!(window.tmux(&["capture-pane", "-pe"]).starts_with("\x1b[31mred"));
    window.write("aB;é").press("Up C-c C-j M-x Tab BSpace F5 C-] z Enter");
    window.see("aB;M-CM-)^[OA^C");
    window.see("^[x ^?^[[15~^]z^M");
    wait_until("the viewport", || size() == "80x23\n");
    window.resize(60, 20);
    wait_until("the new viewport", || size() == "60x19\n");

    window.press("l a s t C-\\").see("ended with 0, and the modes are back");
    desk.await_output("keys", "last");
    wait_until("the room to be given back", || size() == "120x40\n");
}

#[test]
fn attach_says_what_it_may_not_do_and_restores_the_terminal_however_it_ends() {
    let hub = Hub::start();
    let (laptop, desk) = machines(&hub);
    desk.grant("watch --machine box");
    let open = || {
        let window = Window::run(&laptop, "", "attach desk/api");
        window.see("ready");
        window
    };
    let window = open();
    signal(window.process(), Signal::TERM);
    window.see("ended with 143, and the modes are back");

    let window = open();
    window.press("x Enter").see("you may watch, and not type");
    desk.moot("grant remove watch --machine box").text();
    assert!(window.see("ended with 1, and the modes are back").contains("has not granted watch"));
    assert_eq!(desk.moot("capture api").text(), "ready\n");
}
