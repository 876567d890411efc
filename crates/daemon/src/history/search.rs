//! `search`: the index names the likely posts, and the log has the last word on each.
//!
//! What the index does not cover yet is read straight from the log. So a search never waits for
//! indexing, and gives the same answer with an index that is behind, damaged or missing.

use agentmoot_hub::Mesh;
use agentmoot_protocol::ops::history::{Extent, Found, Search};
use agentmoot_protocol::render::Reader;
use agentmoot_protocol::{Message, Result, Seq, wire};

use super::index::{self, Index};
use super::query::Query;
use super::scope::{Scope, Visit, listed};
use crate::calls::{Call, Progress};
use crate::state::State;

const USUAL_LIMIT: usize = 20;

pub fn search(state: &State, call: &Call, op: Search) -> Result<Progress> {
    let (query, scope) = (Query::parse(&op.query)?, Scope::of(state, call, op.channel.as_ref())?);
    let path = state.home.search_index();
    state.search_aside(call, move |mesh| {
        let extent = scope.extent(mesh, op.since, op.before)?;
        let among = |visits: &mut dyn Iterator<Item = Visit>| matches(&scope, &query, &op, visits);
        let indexed = Index::open(&path, mesh).and_then(|index| match query.trigrams() {
            Some(trigrams) => among(&mut candidates(mesh, &scope, extent, &index, &trigrams)).map(Some),
            None => Ok(None),
        });
        let found = indexed.inspect_err(|error| index::discard(&path, error)).ok().flatten();
        Ok(wire::encode(&found.map_or_else(|| among(&mut scope.backwards(mesh, extent)), Ok)?))
    })
}

/// Newest first: the entries that the index has yet to see, and then those that it names.
fn candidates(
    mesh: &Mesh,
    scope: &Scope,
    extent: Extent,
    index: &Index,
    trigrams: &str,
) -> impl Iterator<Item = Visit> {
    let recent = scope.backwards(mesh, Extent { after: extent.after.max(index.through), ..extent });
    let end = Seq(extent.through.min(index.through).0 + 1);
    recent.chain(listed(mesh, end, move |before| index.newest(trigrams, extent.after, before)))
}

fn matches(scope: &Scope, query: &Query, op: &Search, visits: impl Iterator<Item = Visit>) -> Result<Found> {
    let wanted = |message: Message| {
        let is_match = op.from.as_ref().is_none_or(|from| message.from.ends_with(from)) && query.matches(&message.text);
        is_match.then(|| match scope.reader {
            Reader::Program => message,
            Reader::Person | Reader::Model => Message { text: query.excerpt(&message.text), ..message },
        })
    };
    let found = scope.messages(visits).filter_map(|message| message.map(wanted).transpose());
    let (messages, more) = scope.page(found, op.limit.map_or(USUAL_LIMIT, usize::from))?;
    scope.sight.note_shown(&messages);
    Ok(Found { messages, more })
}
