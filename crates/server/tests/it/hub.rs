//! The hub under test.

use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use agentmoot_hub::{Db, Location};
use agentmoot_protocol::ops::config::Preset;
use agentmoot_protocol::ops::serve::{Serve, Serving};
use agentmoot_protocol::{Name, Result, Span};
use agentmoot_team::Invitation;
use agentmoot_testbed::Postgres;
use tempfile::TempDir;
use tokio::sync::oneshot;

use crate::wire;

pub const TEAM: Name = Name::known("team");
/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Hub {
    /// The flags of its next start.
    pub op: Serve,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
    serving: Option<Serving>,
    pub postgres: Option<Postgres>,
    pub folder: TempDir,
}

/// Runs a test on SQLite and on PostgreSQL. A failure's thread is named after its database.
pub fn on_both(test: impl Fn(&mut Hub) + Sync) {
    thread::scope(|scope| {
        for (name, has_postgres) in [("SQLite", false), ("PostgreSQL", true)] {
            let test = &test;
            let run = move || test(&mut Hub::new(has_postgres.then(Postgres::launch)));
            thread::Builder::new().name(name.into()).spawn_scoped(scope, run).unwrap();
        }
    });
}

impl Hub {
    pub fn new(postgres: Option<Postgres>) -> Self {
        let op = Serve {
            bind: "127.0.0.1:0".parse().unwrap(),
            data_dir: None,
            invite_file: None,
            public_url: Vec::new(),
            guard_preset: Preset::Default,
            database_url: postgres.as_ref().map(Postgres::url),
            admin: Vec::new(),
            open_registration: false,
            tls_cert: None,
            tls_key: None,
            plain: false,
            keep: Span::days(30),
        };
        let mut hub = Self { op, running: None, serving: None, postgres, folder: tempfile::tempdir().unwrap() };
        hub.restart(|_| {});
        hub
    }

    pub fn restart(&mut self, change: impl FnOnce(&mut Serve)) {
        self.try_restart(change).unwrap();
    }

    pub fn try_restart(&mut self, change: impl FnOnce(&mut Serve)) -> Result<()> {
        self.stop();
        change(&mut self.op);
        let (op, folder) = (self.op.clone(), self.folder.path().to_owned());
        let ((stop, stopped), (report, outcome)) = (oneshot::channel(), mpsc::channel());
        let thread = thread::spawn(move || {
            let started = |serving| report.send(Ok(serving)).unwrap();
            if let Err(error) = agentmoot_server::serve(&op, TEAM, &folder, || Ok(stopped), started) {
                report.send(Err(error)).unwrap();
            }
        });
        self.running = Some((stop, thread));
        outcome.recv().unwrap().map(|serving| self.serving = Some(serving))
    }

    /// Begins to drain, and returns the hub's thread.
    pub fn signal(&mut self) -> Option<JoinHandle<()>> {
        self.running.take().map(|(_stop, thread)| thread)
    }

    pub fn stop(&mut self) {
        self.signal().into_iter().for_each(|thread| thread.join().unwrap());
    }

    pub fn serving(&self) -> &Serving {
        self.serving.as_ref().unwrap()
    }

    pub fn link(&self) -> Invitation {
        self.serving().invite.as_ref().unwrap_or(&self.serving().address).parse().unwrap()
    }

    /// The status with which it answers a request.
    pub fn get(&self, path: &str) -> u16 {
        wire::http(self, &format!("GET {path} HTTP/1.1\r\nHost: hub\r\n\r\n"))
    }

    /// A connection of the test's own to the hub's store.
    pub fn db(&self) -> Db {
        let file = || Location::File(self.folder.path().join("hub.db"));
        let migrations = [agentmoot_hub::store::SCHEMA, include_str!("../../src/schema.sql")];
        Db::open(&self.op.database_url.clone().map_or_else(file, Location::Postgres), &migrations).unwrap()
    }

    pub fn count(&self, sql: &'static str) -> usize {
        self.db().exactly_one(sql, &[]).unwrap()
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        let _ = self.signal().map(JoinHandle::join);
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "timed out waiting for {what}");
        thread::sleep(Duration::from_millis(25));
    }
}
