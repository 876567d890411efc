//! Another machine's sessions in the TUI.

use super::{ECHO, machines};
use crate::harness::Hub;
use crate::tui::Window;

#[test]
fn the_tui_shows_and_steers_another_machines_session_and_not_its_namesake() {
    let hub = Hub::start();
    let (laptop, desk) = machines(&hub);
    laptop.spawn("api", ECHO);
    let window = Window::open(&laptop);
    desk.grant("watch,type,spawn --machine box");
    window.see("desk/api");
    desk.moot("type api").arg("at the desk\n").text();
    window.press("/").write("desk/").press("Enter").see("at the desk");

    window.press("Enter").see("alice/desk/api Ctrl-\\ leaves it running");
    window.write("from afar").press("Enter C-\\").see("1 Agents");
    window.see("from afar");
    window.press("x").see("Kill alice/desk/api?");
    window.press("Right Enter").see("Nothing matches");
    assert_eq!(laptop.fleet(), ["api"]);

    desk.folder("home/part");
    window.press("n").write("~/part").press("Tab C-u").write("sh -c 'echo in ${PWD##*/} now; cat'");
    window.press("Tab Tab Tab").write("desk").press("Enter").see("in part now");
    assert_eq!(desk.fleet(), ["part"]);
    desk.moot("daemon stop").text();
    window.see("Out of reach, so no sessions shown: alice/desk");
}
