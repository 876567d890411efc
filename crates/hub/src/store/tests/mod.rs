//! The store's tests, and the means to run any test of the hub on both databases.

mod queries;
mod transactions;

use agentmoot_protocol::Kind;
use agentmoot_testbed::Postgres;

use super::*;
use crate::{MemberId, members};

/// Runs a test on an empty SQLite database, then on an empty PostgreSQL one.
pub fn locations(test: impl Fn(&Location)) {
    let folder = tempfile::tempdir().unwrap();
    println!("on SQLite");
    test(&Location::File(folder.path().join("hub.db")));
    let postgres = Postgres::launch();
    println!("on PostgreSQL");
    test(&Location::Postgres(postgres.url()));
}

/// Runs a test on an empty mesh in each database.
pub fn on_both(test: impl Fn(Store)) {
    locations(|location| test(open(location, "test")));
}

pub fn open(location: &Location, mesh: &str) -> Store {
    Store::open(Db::open(location, &[SCHEMA]).unwrap().into(), &mesh.parse().unwrap()).unwrap()
}

pub fn add(tx: &mut Tx, name: &str) -> Result<MemberId> {
    members::add(tx, name.parse().unwrap(), Kind::Person, None)
}
