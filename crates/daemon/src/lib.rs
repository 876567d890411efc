//! The daemon: one for each user and machine. It hosts the `local` mesh, keeps the mailboxes, and
//! decides when each agent is woken.
//!
//! Four threads share the work. [`socket`] reads the fronts' frames and runs each [`link`]; [`writer`] owns all state and
//! the store's one writing connection; [`reader`] runs the reads that need the store alone, with
//! a second thread for searches.

mod agents;
mod approvals;
mod audit;
mod calls;
mod channels;
mod chores;
mod far;
mod guards;
mod history;
mod jobs;
mod link;
mod mail;
mod overview;
mod reader;
mod retention;
mod routes;
mod sessions;
pub mod settings;
mod socket;
mod start;
mod state;
mod teams;
mod wake;
mod writer;

use agentmoot_host::Home;
use agentmoot_hub::{Db, Location, Store, log};
use agentmoot_protocol::{LOCAL, Result};

pub use self::link::Connection;
pub use self::start::Daemon;
pub use self::teams::machine_key;

/// Never edit or reorder a migration that has been released: add one.
pub const MIGRATIONS: [&str; 2] = [agentmoot_hub::store::SCHEMA, include_str!("schema.sql")];

/// Checks every page of the store and the log's hash chain, and returns the log's length.
/// A running daemon is not disturbed.
pub fn check_store(home: &Home) -> Result<usize> {
    let db = Db::open_reader(&Location::File(home.store()))?;
    db.check()?;
    let store = Store::open(db.into(), &LOCAL)?;
    store.mesh().db.snapshot(|| log::verify(store.mesh()))
}
