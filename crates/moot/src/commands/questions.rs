//! What a person at a terminal is asked, where their command leaves it open.

use agentmoot_protocol::catalogue::{self, Input, Operation};
use agentmoot_protocol::ops::members::MachineInvite;
use agentmoot_protocol::ops::teams::Join;
use agentmoot_protocol::{Level, Result};
use agentmoot_team::Invitation;

use super::Context;
use super::setup::{agrees, can_ask};

pub fn complete(context: &Context, input: Input) -> Result<Input> {
    let completed = match input.spec.name {
        name if name == Join::SPEC.name && can_ask(context) => Input::of(&join(catalogue::open(&input.bytes)?)?),
        name if name == MachineInvite::SPEC.name && can_ask(context) => {
            let op: MachineInvite = catalogue::open(&input.bytes)?;
            let levels = op.levels.or_else(|| Some(agrees("Copy your levels for this team to that machine?", true)));
            Input::of(&MachineInvite { levels, ..op })
        }
        _ => Ok(input),
    };
    completed.map(|input| Input { mesh: context.mesh.clone(), ..input })
}

fn join(op: Join) -> Result<Join> {
    let Invitation { hub, mesh, levels, .. } = op.invite.parse()?;
    if op.perm.is_some() || (op.mine && !levels.is_empty()) {
        return Ok(op);
    }
    let project = agentmoot_protocol::quote::printable(&agentmoot_host::current_project().0);
    eprintln!("This puts the agents of {project} in {mesh}, at {}. Ctrl-C changes nothing.", hub.url);
    eprintln!("By default they only pass other people's mail on to you.");
    let converses = agrees("May they also answer it, though change nothing because of it?", false);
    Ok(Join { perm: converses.then_some(Level::Converse), ..op })
}
