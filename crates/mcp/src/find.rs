//! The `find` tool: ranks the operations by plain words.

use std::fmt::Write;

use agentmoot_protocol::catalogue::Entry;
use agentmoot_protocol::rank;

use crate::tools::{callable, schema};

/// Operations that are shown with their schemas.
const SHOWN: usize = 3;

pub fn find(query: &str) -> String {
    let described = |entry: &&Entry| {
        let arguments = schema(entry, None)["properties"].to_string();
        vec![(4, entry.spec.name.to_string()), (2, entry.spec.doc.to_string()), (1, arguments)]
    };
    let mut answer = String::new();
    for entry in rank::by_words(query, callable().collect(), described).into_iter().take(SHOWN) {
        let _ = writeln!(answer, "{}: {}\n{}", entry.spec.name, entry.spec.doc, schema(entry, None));
    }
    if answer.is_empty() {
        let names: Vec<_> = callable().map(|entry| entry.spec.name).collect();
        answer = format!("Nothing matches. The operations: {}", names.join(", "));
    }
    answer
}
