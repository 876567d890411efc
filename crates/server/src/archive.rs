//! Pages from the store, for followers that are behind. It has a thread and a connection of its own.

use std::rc::Rc;
use std::sync::{Arc, mpsc};

use agentmoot_hub::{Db, Location, Mesh};
use agentmoot_protocol::{Error, Result};
use agentmoot_team::link::Cursor;
use tokio::sync::oneshot;

use crate::feed::{Encoded, Reading};
use crate::records;
use crate::rules::store_is_down;

/// A link asks for one page at a time, which bounds the queue and makes it fair.
pub struct Archive(mpsc::Sender<(Arc<Reading>, Cursor, oneshot::Sender<Encoded>)>);

impl Archive {
    pub fn spawn(location: &Location) -> Result<Self> {
        let (db, (requests, queue)) = (Db::open_reader(location)?, mpsc::channel());
        let archive = Self(requests);
        let serve = move || {
            let db = Rc::new(db);
            for (reading, goal, answer) in queue {
                let mesh = Mesh { db: db.clone(), id: reading.feed.id };
                match db.snapshot(|| records::page(&mesh, reading.sent(), goal)) {
                    Ok((entries, through)) => drop(answer.send(reading.encode(entries.iter(), through))),
                    Err(error) => tracing::error!(%error, mesh = %reading.feed.name, "cannot read"),
                }
            }
        };
        let spawned = std::thread::Builder::new().name("archive".into()).spawn(serve);
        spawned.map(|_| archive).map_err(|cause| Error::io("start the hub's threads", cause))
    }

    /// The next page on the way to `goal`.
    pub async fn page(&self, reading: Arc<Reading>, goal: Cursor) -> Result<Encoded> {
        let (answer, page) = oneshot::channel();
        let _ = self.0.send((reading, goal, answer));
        page.await.map_err(|_| store_is_down())
    }
}
