use serde_json::json;

use super::Window;
use crate::harness::{Machine, column, wait_until};

fn pending(machine: &Machine) -> Vec<String> {
    column(&machine.moot("approvals").json()["pending"], "text").into_iter().map(Into::into).collect()
}

fn ask(machine: &Machine, agent: &str, text: &str) -> String {
    machine.moot(&format!("--as {agent} ask --wait 0")).arg(text).id()
}

#[test]
fn a_command_can_be_approved_only_once_all_of_it_has_been_shown() {
    let machine = Machine::new();
    let api = machine.agent("api").claude("s1");
    let window = Window::open(&machine);
    let command = format!("echo harmless{}{}; rm -r ~", "\n".repeat(20), " ".repeat(300));
    let relay = || api.relay(json!({ "tool_name": "Bash", "tool_input": { "command": command } })).spawn();
    api.show("waiting");
    let mut hook = relay();
    // On a busy machine a hook may give up before the daemon greets it.
    wait_until("the prompt", || {
        if hook.has_ended() {
            hook = relay();
        }
        !pending(&machine).is_empty()
    });
    window.see("asks you");
    assert!(!window.press("a").see("more to read before you can approve").contains("rm -r"));
    window.press("Right Enter").see("asks you");
    assert_eq!(pending(&machine).len(), 1);
    window.press("a PageDown").see("rm -r ~");
    window.press("Right").see("[ Approve ]");
    window.press("Enter").see("You approved api: wants to use Bash");
    assert!(hook.finish().success().contains(r#""behavior":"allow""#));
}

#[test]
fn no_typing_pasting_or_held_enter_answers() {
    let machine = Machine::new();
    ask(&machine, "api", "May I?");
    let window = Window::open(&machine);
    window.see("asks you");
    window.press("3 Enter Enter Enter Enter Enter").write("yes, okay y\r\r").paste("y\n\x1b[C\n");
    window.press("Right").write("oops\r").see("oops");
    window.press("Escape").see("1 waiting");
    assert_eq!(pending(&machine), ["May I?"]);
    window.press("Enter").write("Not today").press("Left Enter").see("You denied api");
    assert_eq!(machine.inbox("api"), ["No. Not today"]);
}

#[test]
fn an_answer_goes_to_what_is_shown_however_the_queue_changes() {
    let machine = Machine::new();
    let [first, second, _] = ["first", "second", "third"].map(|text| ask(&machine, "api", text));
    let window = Window::open(&machine);
    window.press("3").see("3 waiting");
    window.press("Down");
    machine.moot("deny").arg(first).text();
    window.see("2 waiting");
    assert!(window.press("Enter Right").see("[ Yes ]").contains("│ second"));
    machine.moot("deny").arg(second).text();
    window.see("It waits no more");
    window.press("Enter").see("1 waiting");
    assert_eq!(pending(&machine), ["third"]);
}
