use rustix::process::Signal;

use super::Window;
use crate::harness::{Machine, column, signal};

fn spawn(machine: &Machine, name: &str, script: &str) {
    machine.moot(&format!("spawn --name {name} -- sh -c")).arg(script).in_project(name).text();
}

fn names(machine: &Machine) -> Vec<String> {
    column(&machine.moot("sessions").json()["sessions"], "name").into_iter().map(Into::into).collect()
}

#[test]
fn the_preview_is_live_and_passes_on_no_escape() {
    let machine = Machine::new();
    spawn(
        &machine,
        "api",
        r"printf '\033]2;taken\007\033[31mred alert\033[0m\n'; while read x; do echo got $x; stty size; done",
    );
    spawn(&machine, "web", "exit 3");
    let window = Window::open(&machine);
    window.see(">! web exit 3");
    window.press("Down").see("red alert");
    machine.moot("type api ping --key Enter").text();
    window.see("got ping\n40 120");
    assert!(!window.tmux(&["display", "-p", "#{pane_title}"]).contains("taken"));
    signal(machine.daemon().unwrap(), Signal::KILL);
    machine.moot("type api pong --key Enter").text();
    window.see("got pong");
}

#[test]
fn a_session_starts_in_a_recent_folder_and_a_refusal_keeps_the_form() {
    let machine = Machine::new();
    spawn(&machine, "shop", "cat");
    let window = Window::open(&machine);
    window.press("n").see("/shop");
    window.write("SHO").press("Tab C-u").write("ls ~/notes").press("Enter").see("no shell runs this command");
    window.press("C-u").write("sh -c 'echo in ${PWD##*/} now; cat").press("Enter").see("not closed");
    window.press("Escape").see_no("New session");
    window.press("n").write("'").press("Tab").write("shop").press("Enter").see_no("not closed");
    window.see_no("Starting…");
    window.write("-b").see("Name shop-b");
    window.press("Enter").see("in shop now");
    window.see("> shop-b");
}

#[test]
fn a_session_starts_in_a_worktree_with_its_first_prompt() {
    let machine = Machine::new();
    let git = "git init -q -b main . && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m start";
    machine.script("", git).in_project("shop").text();
    let window = Window::open(&machine);
    window.press("n").paste(machine.folder("shop").to_str().unwrap()).press("Tab C-u");
    window
        .press("Tab Tab")
        .write("fix-login")
        .press("Tab Tab")
        .write("Mend it")
        .press("Enter")
        .see("would run the prompt");
    window.press("Tab Tab").write(r#"sh -c 'printf "> "; read x; echo "$x on $(git branch --show-current)"; cat'"#);
    window.press("Enter");
    window.see("Mend it on fix-login");
}

#[test]
fn attaching_gives_the_session_every_key_and_comes_back() {
    let machine = Machine::new();
    spawn(&machine, "api", "echo ready; while read x; do echo got $x; done");
    let window = Window::open(&machine);
    window.see("ready");
    window.press("Enter").wait("the session", |screen| screen.contains("ready") && !screen.contains("1 Agents"));
    window.write("qxn?\r").see("got qxn?");
    assert!(window.press(r"C-\").see("1 Agents").contains("api"));
    window.press("Enter").wait("the session", |screen| screen.contains("ready") && !screen.contains("1 Agents"));
    signal(window.process(), Signal::TERM);
    window.see("ended with 143, and the modes are back");
}

#[test]
fn killing_takes_a_confirmation_and_a_dead_session_can_be_resumed() {
    let machine = Machine::new();
    spawn(&machine, "api", "cat");
    spawn(&machine, "web", "test -e ran && echo second run && cat; touch ran; exit 1");
    let window = Window::open(&machine);
    window.see(">! web exit 1");
    window.press("x Right").see("[ Dismiss ]");
    machine.moot("resume web").text();
    assert!(window.see("Kill web?").contains("[ Cancel ]"));
    window.press("Enter").see("second run");
    machine.moot("type web --key C-d").text();
    window.see("web exit 1");
    window.press("r").see_no("web exit 1");
    window.press("x").see("Kill web?");
    window.press("x y Enter").see("second run");
    assert_eq!(names(&machine), ["api", "web"]);
    window.press("x Right Enter").see("killed web");
    assert_eq!(names(&machine), ["api"]);
}
