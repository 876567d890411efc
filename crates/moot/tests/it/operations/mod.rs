//! Each operation of the catalogue: what it answers, in JSON, and what it refuses.
//!
//! A test's name starts with its operation's: `channel.join` has `channel_join_…`.

mod agents;
mod approvals;
mod audit;
mod channels;
mod daemon;
mod history;
mod launch;
mod levels;
mod mail;
mod members;
mod moderation;
mod serve;
mod sessions;
mod setup;
mod status;
mod teams;
mod tui;
mod wakes;
mod worktrees;

use std::path::Path;
use std::{env, fs};

use crate::harness::{Machine, Run, column};

#[test]
fn every_operation_has_a_test_here() {
    let machine = Machine::new();
    let tests = Run::new(&machine, machine.command(env::current_exe().unwrap())).arg("--list").text();
    let names: Vec<_> =
        tests.lines().filter_map(|line| line.strip_prefix("operations::")?.rsplit("::").next()).collect();
    let catalogue = machine.moot("ops").json();
    let mut untested = column(&catalogue["ops"], "name");
    untested.retain(|op| !names.iter().any(|name| name.starts_with(&format!("{}_", op.replace('.', "_")))));
    assert!(untested.is_empty(), "{untested:?} need a test in tests/it/operations whose name starts with theirs");
}

#[test]
fn the_reference_is_what_the_catalogue_says() {
    let written = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/reference.md"));
    assert!(
        written.unwrap_or_default() == Machine::new().moot("ops --reference").text(),
        "docs/reference.md is out of date. Run: cargo run -q -- ops --reference > docs/reference.md"
    );
}
