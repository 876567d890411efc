//! The hub of a team, which `moot serve` runs. `docs/protocol.md` tells what it says to a daemon.
//!
//! A task for each connection ([`net`]) hands its frames to the one [`writer`] thread, which owns every
//! [`mesh`]. After a commit the writer tells each [`link`] how far it may read. The link's own task then
//! fetches the pages, from the [`feed`] in memory or from the [`archive`], so a slow one delays no other.

mod address;
mod archive;
mod feed;
mod identity;
mod link;
mod mesh;
mod net;
mod records;
mod rules;
mod start;
mod writer;

pub use start::{serve, termination};

/// The tables of a hub's store.
const MIGRATIONS: [&str; 2] = [agentmoot_hub::store::SCHEMA, include_str!("schema.sql")];
