//! Reading the log back: `history`, `search` and `tail`. None of them marks any mail as read.
//!
//! They go by the posts alone. A post's rooms and sender need not be in the roster.

mod index;
mod past;
mod query;
mod scope;
mod search;
mod sight;
mod tail;

pub use self::index::Indexer;
pub use self::past::history;
pub use self::search::search;
pub use self::tail::tail;
