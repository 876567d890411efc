//! Runs reads on a connection and thread of their own, so that no send waits behind one.

use std::path::PathBuf;
use std::sync::mpsc::{self, SyncSender};

use agentmoot_hub::{Db, Location, Mesh, Store};
use agentmoot_protocol::{Code, Error, LOCAL, Result, limits};

use crate::calls::{Call, Progress, response};
use crate::state::State;

type Read = Box<dyn FnOnce(Result<&Mesh>) + Send>;

pub struct Reader(SyncSender<Read>);

impl Reader {
    pub fn spawn(store: PathBuf) -> Result<Self> {
        let (reads, queue) = mpsc::sync_channel::<Read>(limits::GROUP);
        let serve = move || {
            let store = Location::File(store);
            let open = || Db::open_reader(&store).and_then(|db| Store::open(db.into(), &LOCAL));
            let mut opened = None;
            for read in queue {
                let store = opened.take().map_or_else(open, Ok);
                read(store.as_ref().map(Store::mesh).map_err(Error::clone));
                opened = store.ok();
            }
        };
        std::thread::Builder::new()
            .name("reader".into())
            .spawn(serve)
            .map_err(|cause| Error::io("start a thread", cause))?;
        Ok(Self(reads))
    }
}

impl State {
    /// Has the reader answer a call.
    pub fn read_aside(
        &self,
        call: &Call,
        read: impl FnOnce(&Mesh) -> Result<Vec<u8>> + Send + 'static,
    ) -> Result<Progress> {
        let Some(front) = self.fronts.get(&call.front) else { return Ok(Progress::Elsewhere) };
        let (outlet, ticket) = (front.outlet.clone(), call.ticket);
        let answer = move |mesh: Result<&Mesh>| {
            outlet.send(&response(ticket, mesh.and_then(|mesh| mesh.db.snapshot(|| read(mesh))), Vec::new()));
            outlet.flush();
        };
        let queued = self.reader.0.try_send(Box::new(answer));
        queued
            .map(|()| Progress::Elsewhere)
            .map_err(|_| Code::Unavailable.error("too many reads are waiting", "Try again in a moment."))
    }
}
