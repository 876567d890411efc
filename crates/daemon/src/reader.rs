//! Runs reads on connections and threads of their own, so that no send waits behind one. Searches
//! have a second thread, so that no other read waits behind them.

use std::sync::mpsc::{self, SyncSender};

use agentmoot_host::Home;
use agentmoot_hub::{Db, Location, Mesh, Store};
use agentmoot_protocol::{Code, Error, LOCAL, Result, limits};

use crate::calls::{Call, Progress, response};
use crate::history::Indexer;
use crate::state::State;

type Read = Box<dyn FnOnce(Result<&Mesh>) + Send>;

pub struct Reader {
    reads: SyncSender<Read>,
    searches: SyncSender<Read>,
}

impl Reader {
    pub fn spawn(home: &Home) -> Result<Self> {
        let mut indexer = Indexer::new(home.search_index());
        Ok(Self {
            reads: spawn("reader", home, |_| false)?,
            searches: spawn("searcher", home, move |mesh| indexer.step(mesh))?,
        })
    }

    /// Has the search index, if there is one, drop the texts that have left the log.
    pub fn tidy_index(&self) {
        // With a full queue, it is about to do so anyway.
        let _ = self.searches.try_send(Box::new(|_| {}));
    }
}

/// After each read the thread calls `upkeep`, until that returns false or another read waits.
fn spawn(name: &str, home: &Home, mut upkeep: impl FnMut(&Mesh) -> bool + Send + 'static) -> Result<SyncSender<Read>> {
    let (file, (reads, queue)) = (Location::File(home.store()), mpsc::sync_channel::<Read>(limits::GROUP));
    let serve = move || {
        let open = || Db::open_reader(&file).and_then(|db| Store::open(db.into(), &LOCAL));
        let (mut opened, mut next) = (None, None);
        while let Some(read) = next.take().or_else(|| queue.recv().ok()) {
            let store = opened.take().map_or_else(open, Ok);
            read(store.as_ref().map(Store::mesh).map_err(Error::clone));
            opened = store.ok();
            while next.is_none() && opened.as_ref().is_some_and(|store| upkeep(store.mesh())) {
                next = queue.try_recv().ok();
            }
        }
    };
    std::thread::Builder::new().name(name.into()).spawn(serve).map_err(|cause| Error::io("start a thread", cause))?;
    Ok(reads)
}

impl State {
    /// Has the reader answer a call.
    pub fn read_aside(
        &self,
        call: &Call,
        read: impl FnOnce(&Mesh) -> Result<Vec<u8>> + Send + 'static,
    ) -> Result<Progress> {
        self.hand_over(&self.reader.reads, call, read)
    }

    /// Has the thread that keeps the search index answer a call.
    pub fn search_aside(
        &self,
        call: &Call,
        read: impl FnOnce(&Mesh) -> Result<Vec<u8>> + Send + 'static,
    ) -> Result<Progress> {
        self.hand_over(&self.reader.searches, call, read)
    }

    fn hand_over(
        &self,
        thread: &SyncSender<Read>,
        call: &Call,
        read: impl FnOnce(&Mesh) -> Result<Vec<u8>> + Send + 'static,
    ) -> Result<Progress> {
        let Some(front) = self.fronts.get(&call.front) else { return Ok(Progress::Elsewhere) };
        let (outlet, ticket) = (front.outlet.clone(), call.ticket);
        let answer = move |mesh: Result<&Mesh>| {
            outlet.send(&response(ticket, mesh.and_then(|mesh| mesh.db.snapshot(|| read(mesh))), Vec::new()));
            outlet.flush();
        };
        let queued = thread.try_send(Box::new(answer));
        queued
            .map(|()| Progress::Elsewhere)
            .map_err(|_| Code::Unavailable.error("too many reads are waiting", "Try again in a moment."))
    }
}
