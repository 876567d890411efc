//! `ops` and `completions`.

use agentmoot_protocol::ops::setup::{Catalogue, Completions, Op, Ops, Script, Shell};
use agentmoot_protocol::{Result, catalogue};

use super::Context;
use crate::{cli, reference};

pub fn ops(_: &Context, op: Ops) -> Result<Catalogue> {
    let specs = catalogue::entries().iter().map(|entry| entry.spec);
    let ops = specs.map(|spec| Op {
        name: spec.name.into(),
        doc: spec.doc.into(),
        callers: spec.callers.into(),
        site: spec.site,
        effect: spec.effect,
        stream: spec.stream,
    });
    Ok(Catalogue { ops: ops.collect(), reference: op.reference.then(reference::markdown) })
}

pub fn completions(_: &Context, op: Completions) -> Result<Script> {
    let shell = match op.shell {
        Shell::Bash => clap_complete::Shell::Bash,
        Shell::Elvish => clap_complete::Shell::Elvish,
        Shell::Fish => clap_complete::Shell::Fish,
        Shell::Powershell => clap_complete::Shell::PowerShell,
        Shell::Zsh => clap_complete::Shell::Zsh,
    };
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut cli::command(), "moot", &mut script);
    Ok(Script { script: String::from_utf8_lossy(&script).into() })
}
