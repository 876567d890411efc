use std::fs;
use std::os::unix::fs::PermissionsExt;

use insta::assert_snapshot;

use crate::harness::{Machine, Run};

/// `moot LINE`, where the client is a script that prints its last argument and who it is to moot.
fn launching<'a>(machine: &'a Machine, client: &str, line: &str) -> Run<'a> {
    let script = machine.folder("bin").join(client);
    let body = r#"[ "$1" = --version ] && exec echo 2.0.0; for last; do :; done; echo "$last"; "$MOOT" whoami; exit 0"#;
    fs::write(&script, format!("#!/bin/sh\n{body}\n")).unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:/usr/bin:/bin", machine.folder("bin").display());
    machine.moot(&format!("{client} {line}")).env("PATH", path).env("MOOT", &machine.program)
}

fn starts_under_its_name(machine: &Machine, client: &str) {
    assert!(machine.moot(client).refusal().starts_with(&format!("not_found: {client} is not on the PATH")));
    let said = launching(machine, client, "--name api --groups backend:lead --channels build -- 'two words'").text();
    assert!(
        said.starts_with("two words\n") && said.contains("/api (agent)") && said.contains("#build @backend (lead)"),
        "{said}"
    );
}

#[test]
fn claude_starts_under_its_name() {
    starts_under_its_name(&Machine::new(), "claude");
}

#[test]
fn claude_does_not_start_under_a_name_that_is_live_or_from_an_agent() {
    let machine = Machine::new();
    let _api = machine.agent("api").start();
    assert_snapshot!(launching(&machine, "claude", "--name api").refusal(), @r#"
    name_taken: the name "api" is in use by a running agent
    Choose another with --as, or leave --as out to get a free one.
    "#);
    assert_snapshot!(launching(&machine, "claude", "--as web").refusal(), @r"
    forbidden: only a person may run `claude`, and this is an agent
    Ask your person to run `moot claude` in a terminal of their own.
    ");
}

#[test]
fn codex_starts_under_its_name() {
    starts_under_its_name(&Machine::new(), "codex");
}

#[test]
fn gemini_starts_under_its_name_once_the_person_has_agreed_to_an_install() {
    let machine = Machine::new();
    let offer = r#"mkdir bin; ln -s /bin/true bin/gemini; MOOT="$0" PATH="$PWD/bin:$PATH" script -qec '"$MOOT" gemini' /dev/null"#;
    assert!(machine.script("", offer).stdin("y\n").text().contains("Install it?"));
    starts_under_its_name(&machine, "gemini");
}

#[test]
fn opencode_starts_under_its_name() {
    starts_under_its_name(&Machine::new(), "opencode");
}
