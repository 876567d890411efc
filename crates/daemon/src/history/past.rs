//! `history`: the latest messages, or all of them a page at a time.

use agentmoot_hub::Mesh;
use agentmoot_protocol::ops::history::{Extent, History, Past};
use agentmoot_protocol::{Result, wire};

use super::scope::Scope;
use crate::calls::{Call, Progress};
use crate::state::State;

const USUAL_LIMIT: usize = 100;
/// Entries that one page of an export looks at, so that other reads get their turn.
const EXPORT_STEP: usize = 4096;

pub fn history(state: &State, call: &Call, op: History) -> Result<Progress> {
    let mut scope = Scope::of(state, call, op.channel.as_ref())?;
    scope.partner = op.with;
    state.read_aside(call, move |mesh| {
        let extent = op.rest.map_or_else(|| scope.extent(mesh, op.since, op.before), Ok)?;
        let limit = op.limit.map_or(if op.since.is_some() { usize::MAX } else { USUAL_LIMIT }, usize::from);
        let past = if op.export { export(mesh, &scope, extent) } else { latest(mesh, &scope, extent, limit) };
        Ok(wire::encode(&past.inspect(|past| scope.sight.note_shown(&past.messages))?))
    })
}

fn latest(mesh: &Mesh, scope: &Scope, extent: Extent, limit: usize) -> Result<Past> {
    let (mut messages, more) = scope.page(scope.messages(scope.backwards(mesh, extent)), limit)?;
    messages.reverse();
    Ok(Past { messages, more, rest: None })
}

/// The first page of an extent. Its end stays put, so an export ends however fast messages come.
fn export(mesh: &Mesh, scope: &Scope, extent: Extent) -> Result<Past> {
    let (mut messages, mut fits, mut after) = (Vec::new(), scope.budget(), extent.through);
    for (index, visit) in scope.forwards(mesh, extent).enumerate() {
        let (seq, post) = visit?;
        let message = scope.message(seq, post);
        if index == EXPORT_STEP || message.as_ref().is_some_and(|message| !fits(message)) {
            after.0 = seq.0 - 1;
            break;
        }
        messages.extend(message);
    }
    Ok(Past { messages, more: after < extent.through, rest: Some(Extent { after, ..extent }) })
}
