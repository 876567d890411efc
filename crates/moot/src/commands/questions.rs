//! What a person at a terminal is asked, where their command leaves it open.

use std::io::{self, IsTerminal};

use agentmoot_protocol::catalogue::{self, Input, Operation};
use agentmoot_protocol::ops::members::MachineInvite;
use agentmoot_protocol::ops::sessions::Spawn;
use agentmoot_protocol::ops::teams::{Join, Register};
use agentmoot_protocol::{Code, Level, Result};
use agentmoot_team::{Invitation, Terms};

use super::Context;
use super::setup::{agrees, can_ask};

pub fn complete(context: &Context, input: Input) -> Result<Input> {
    let completed = match input.spec.name {
        name if name == Join::SPEC.name => {
            let op: Join = catalogue::open(&input.bytes)?;
            confirm(&op.invite)?;
            if can_ask(context) { Input::of(&join(op)?) } else { Ok(input) }
        }
        name if name == Register::SPEC.name => {
            confirm(&catalogue::open::<Register>(&input.bytes)?.address).map(|()| input)
        }
        name if name == MachineInvite::SPEC.name && can_ask(context) => {
            let op: MachineInvite = catalogue::open(&input.bytes)?;
            let levels = op.levels.or_else(|| Some(agrees("Copy your levels for this team to that machine?", true)));
            Input::of(&MachineInvite { levels, ..op })
        }
        name if name == Spawn::SPEC.name => {
            super::launch::ready(context, &catalogue::open(&input.bytes)?).map(|()| input)
        }
        _ => Ok(input),
    };
    completed.map(|input| Input { mesh: context.mesh.clone(), ..input })
}

/// Asks about what a link does beyond joining. It does so with `--json` too, as the link's writer may
/// have chosen the whole line.
fn confirm(link: &str) -> Result<()> {
    if !io::stdin().is_terminal() {
        return Ok(());
    }
    let Invitation { mesh, root, machine_of, terms, .. } = link.parse()?;
    if let Some(user) = machine_of {
        eprintln!("This link makes this machine one of {user}'s in {mesh}, and may set its levels.");
        eprintln!("Your agents will take what {user} writes as your own words, and act on it.");
        insist(
            &format!("Are you {user}, and did you make this link yourself?"),
            "To join as yourself, ask for a link from `moot invite create`.",
        )?;
    }
    if root.is_none() && terms != Terms::default() {
        eprintln!("If {mesh} has no owner yet, you become its owner and sign that, with no invite,");
        terms.admittance().lines().for_each(|line| eprintln!("  {line}"));
        insist("Do you agree?", "Have the hub started without --admin and --open-registration, and use its new link.")?;
    }
    Ok(())
}

fn insist(question: &str, otherwise: &str) -> Result<()> {
    match agrees(question, false) {
        true => Ok(()),
        false => Err(Code::Forbidden.error("you did not agree, so nothing was changed", otherwise)),
    }
}

fn join(op: Join) -> Result<Join> {
    let Invitation { hub, mesh, machine_of, levels, .. } = op.invite.parse()?;
    if op.perm.is_some() || (machine_of.is_some() && !levels.is_empty()) {
        return Ok(op);
    }
    let project = agentmoot_protocol::quote::printable(&agentmoot_host::current_project().0);
    eprintln!("This puts the agents of {project} in {mesh}, at {}. Ctrl-C changes nothing.", hub.url);
    eprintln!("By default they only pass other people's mail on to you.");
    let converses = agrees("May they also answer it, though change nothing because of it?", false);
    Ok(Join { perm: converses.then_some(Level::Converse), ..op })
}
