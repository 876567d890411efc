//! What moot types into a session by itself: first prompts and doorbells. Each program here keeps
//! every byte that it is given in the file `got`.

use std::fs;

use agentmoot_protocol::hook::doorbell_for_commands;
use insta::assert_snapshot;
use rustix::process::Signal;

use crate::harness::{Machine, signal, wait_for, wait_until};

/// A prompt that reads lines. It calls `inbox` when it is rung.
const AGENT: &str = r#"while printf '> '; IFS= read -r line; do
    printf '%s\n' "$line" >> got; case "$line" in moot*) "$0" inbox >> mail;; esac; done"#;

fn long_prompt(number: usize) -> String {
    format!("{number} {}", r#"it's "$HOME" `é` \n; #{a} "#.repeat(800))
}

fn file(machine: &Machine, name: &str) -> String {
    String::from_utf8_lossy(&fs::read(machine.home.join(name)).unwrap_or_default()).into()
}

fn is_bell(line: &str) -> bool {
    line.replace(char::is_numeric, "") == doorbell_for_commands(0).replace('0', "")
}

/// Sends mail, and returns why no doorbell came of it.
fn why_not_rung(machine: &Machine, name: &str) -> String {
    let id = machine.moot(&format!("send {name} hello")).id();
    wait_for("a reason", || Some(machine.state(&id)).filter(|state| state.contains("no doorbell was entered")))
}

#[test]
fn twenty_slow_programs_each_get_their_long_prompt_exactly() {
    let machine = Machine::new();
    // Each drops what was typed too soon, as many do. Half then read lines, and half keys.
    let start = "echo starting; sleep 3; perl -MPOSIX -e 'tcflush 0, TCIFLUSH'";
    let spawns = Vec::from_iter((0..20).map(|number| {
        let mode = if number % 2 == 0 { "icanon" } else { "-icanon" };
        let read = format!("stty {mode}; exec head -n 2 > got-{number}");
        let spawn = machine.spawning(&format!("--name s{number} --prompt -"), &format!("{start}; {read}"));
        spawn.env("LANG", "C.UTF-8").stdin(format!("{}\r\nend\r\n", long_prompt(number))).spawn()
    }));
    spawns.into_iter().for_each(|spawn| drop(spawn.finish().success()));
    for number in 0..20 {
        wait_until("the whole prompt", || file(&machine, &format!("got-{number}")).ends_with("end\n"));
        assert!(file(&machine, &format!("got-{number}")) == format!("{}\nend\n", long_prompt(number)), "{number}");
    }
}

#[test]
fn a_slow_shell_runs_its_first_prompt_as_one_command() {
    let machine = Machine::new();
    fs::write(machine.home.join(".bashrc"), "sleep 3").unwrap();
    let prompt = format!("cat > got <<'END'\n\t{}\nEND", long_prompt(0));
    machine.moot("spawn --prompt - -- bash").env("LANG", "C.UTF-8").stdin(prompt).text();
    wait_until("the command to run", || file(&machine, "got") == format!("\t{}\n", long_prompt(0)));
}

#[test]
fn a_first_prompt_waits_out_a_question_and_a_restart_and_comes_once() {
    let machine = Machine::new();
    machine
        .spawning(
            "--name bot --prompt 'yes, do it'",
            &format!("printf 'Trust this? [y/N] '; read a; echo $a > answer; {AGENT}"),
        )
        .spawned();
    assert_eq!(machine.await_session("bot", "activity", "waiting")["prompt_waits"], true);
    signal(machine.daemon().unwrap(), Signal::KILL);
    machine.moot("type bot n --key Enter").text();
    wait_until("the prompt", || file(&machine, "got") == "yes, do it\n");
    assert_eq!(file(&machine, "answer"), "n\n");
    wait_until("the listing to follow", || machine.session("bot")["prompt_waits"] == false);

    machine.moot("type bot --key C-d").text();
    machine.await_session("bot", "status", "dead");
    machine.moot("resume bot").text();
    machine.await_session("bot", "activity", "waiting");
    machine.moot("type bot 'n\nlater\n'").text();
    wait_until("the next line", || file(&machine, "got") == "yes, do it\nlater\n");
}

#[test]
fn a_first_prompt_is_not_for_the_shell_that_an_agent_leaves_behind() {
    let machine = Machine::new();
    machine.spawning("--name bot --prompt 'touch ran'", "no-such-agent; exec bash --norc").spawned();
    machine.await_session("bot", "foreground", "bash");
    assert_eq!(machine.await_session("bot", "activity", "idle")["prompt_waits"], true);
    machine.moot("type bot 'cat > got\n'").text();
    machine.await_session("bot", "foreground", "cat");
    assert_eq!(machine.await_session("bot", "activity", "idle")["prompt_waits"], true);
    assert!(!machine.home.join("ran").exists() && file(&machine, "got").is_empty());
}

#[test]
fn a_first_prompt_gets_no_enter_if_a_dialog_opens_over_it() {
    let machine = Machine::new();
    let script = r"stty -icanon -echo; printf '> '; head -c 1 > got; printf '\nUpdate now? [Y/n] '; exec cat >> got";
    machine.spawning("--name bot --prompt hello", script).spawned();
    wait_until("the paste to be over", || machine.session("bot")["prompt_waits"] == false);
    machine.moot("type bot .").text();
    wait_until("the last key", || file(&machine, "got").ends_with('.'));
    assert_eq!(file(&machine, "got"), "hello.");
}

#[test]
fn a_first_prompt_is_text_and_no_keys() {
    let machine = Machine::new();
    let refusal = |prompt: String| machine.moot("spawn --prompt -").stdin(prompt).refusal();
    assert_snapshot!(refusal("a\x1b[201~b".into()), @r"
    invalid_input: the prompt holds '\u{1b}', which a terminal would take for a key
    Give it as plain text, or leave --prompt out.
    ");
    assert_snapshot!(refusal("a".repeat(200_000)), @r"
    too_large: the prompt has 200000 bytes, and the limit is 102400
    Put it in a file, and name that in the prompt.
    ");
    assert_snapshot!(refusal("rm the old tests".into()), @r"
    invalid_input: your shell would run the prompt as commands
    Give the agent's command, such as claude.
    ");
    assert_snapshot!(refusal("\n".into()), @r"
    invalid_input: the prompt is blank
    Give it as plain text, or leave --prompt out.
    ");
}

#[test]
fn any_program_is_an_agent_that_fixed_text_wakes() {
    let machine = Machine::new();
    machine.spawning("--name bot --agent", AGENT).spawned();
    for text in ["first", "second"] {
        machine.await_state(&machine.moot("send bot").arg(text).id(), "read");
    }
    assert!(file(&machine, "got").lines().all(is_bell), "{}", file(&machine, "got"));
    assert_eq!(machine.moot("cost").json()["total"]["wakes"], 2);

    signal(machine.daemon().unwrap(), Signal::KILL);
    machine.await_state(&machine.moot("send bot third").id(), "read");
    machine.moot("wakes pause").text();
    machine.await_state(&machine.moot("send bot fourth").id(), "arrived: wakes are paused");
    machine.moot("kill bot").text();
    assert_eq!(machine.status("bot"), "offline");
}

#[test]
fn an_unknown_mcp_client_in_a_session_is_woken_unless_it_says_not_to() {
    let machine = Machine::new();
    let hello = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"x","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
    for (name, wake) in [("quiet", "off"), ("bot", "auto")] {
        let server = format!(r#"(echo '{hello}'; sleep 600) | "$0" mcp --as {name} --wake {wake} > /dev/null &"#);
        machine.spawn(name, &format!("{server} {AGENT}"));
        machine.await_status(name, "idle");
    }
    machine.await_state(&machine.moot("send quiet hello").id(), "arrived: cannot be woken");
    machine.await_state(&machine.moot("send bot hello").id(), "read");
    assert!(file(&machine, "got").contains("moot's inbox tool"));
}

#[test]
fn a_half_typed_prompt_stays_byte_for_byte() {
    let machine = Machine::new();
    machine.spawning("--name bot --agent", AGENT).spawned();
    machine.await_output("bot", ">");
    machine.moot("type bot 'half a'").text();
    assert_snapshot!(why_not_rung(&machine, "bot"), @"arrived: no doorbell was entered: its prompt is not empty; it waits for an idle, empty prompt");
    machine.moot("type bot ' thought' --key Enter").text();
    wait_until("the mail", || file(&machine, "mail").contains("hello"));
    let got = file(&machine, "got");
    assert!(got.strip_prefix("half a thought\n").is_some_and(|rest| is_bell(rest.trim_end())), "{got}");
    assert_eq!(machine.moot("cost").json()["total"]["wakes"], 1);
}

#[test]
fn a_line_that_was_typed_before_the_prompt_showed_stays_too() {
    let machine = Machine::new();
    machine.spawning("--name bot --agent", &format!("until [ -e go ]; do sleep 0.1; done; echo; {AGENT}")).spawned();
    machine.moot("type bot ahead").text();
    machine.await_output("bot", "ahead");
    fs::write(machine.home.join("go"), "").unwrap();
    machine.await_output("bot", ">");
    assert!(why_not_rung(&machine, "bot").contains("its prompt is not empty"));
    machine.moot("type bot --key Enter").text();
    wait_until("the mail", || file(&machine, "mail").contains("hello"));
    assert!(file(&machine, "got").strip_prefix("ahead\n").is_some_and(|rest| is_bell(rest.trim_end())));
}

#[test]
fn nothing_is_typed_at_a_dialog_a_shell_or_a_program_that_is_not_reading() {
    let machine = Machine::new();
    let keys = "stty -icanon; exec cat >> got";
    let reasons = [
        ("question", format!(r"printf 'Run rm -rf? [y/N] '; {keys}")),
        ("menu", format!(r"printf 'Allow this command\n> 1. Yes\n  2. No\033[A\r\033[2C'; {keys}")),
        ("marked", format!(r"printf 'Shall I delete it?\n> '; {keys}")),
        ("secret", "printf '> '; stty -echo; exec cat >> got".into()),
        ("busy", "printf '> '; exec sleep 600".into()),
        ("shell", "PS1='> ' exec bash --norc".into()),
    ]
    .map(|(name, script)| {
        machine.spawning(&format!("--name {name} --agent"), &script).spawned();
        let before = machine.await_output(name, if name == "question" { "]" } else { ">" });
        let reason = why_not_rung(&machine, name);
        assert_eq!(machine.moot("capture").arg(name).text(), before);
        format!("{name}: {}", reason.split([':', ';']).nth(2).unwrap().trim())
    });
    assert_snapshot!(reasons.join("\n"), @r"
    question: it may be asking a question
    menu: its prompt is not empty
    marked: it may be asking a question
    secret: its terminal hides what is typed
    busy: it is not reading its terminal
    shell: a shell may have its terminal, and would run it
    ");
    assert_eq!(file(&machine, "got"), "");
}

#[test]
fn enter_is_withheld_if_a_dialog_opens_over_the_doorbell() {
    let machine = Machine::new();
    let script =
        r"printf '> '; stty -icanon -icrnl -echo; head -c 1 > got; printf '\nAllow it? [Y/n] '; exec cat >> got";
    machine.spawning("--name bot --agent", script).spawned();
    why_not_rung(&machine, "bot");
    assert!(is_bell(&file(&machine, "got")), "{:?}", file(&machine, "got"));
}

#[test]
fn a_prompt_of_another_form_can_be_named() {
    let machine = Machine::new();
    machine.spawning("--name bot --doorbell-at You:", &AGENT.replace("> '", "You: '")).spawned();
    machine.await_state(&machine.moot("send bot hello").id(), "read");
}
