//! The thread on which a keeper works. Being one, it never has a listing that is older than a spawn.

use std::sync::mpsc::{self, TryRecvError};

use agentmoot_protocol::{Error, Result, Timestamp};

use crate::tmux::{Bell, Knocker};
use crate::{Keeper, News, Tmux};

type Order = Box<dyn FnOnce(&mut Keeper) + Send>;

/// The way to that thread.
#[derive(Clone)]
pub struct Desk {
    orders: mpsc::Sender<Order>,
    knocker: Knocker,
}

impl Desk {
    /// `tell` is called on the new thread, and only with changes.
    pub fn open(mut keeper: Keeper<Tmux>, mut tell: impl FnMut(Vec<News>) + Send + 'static) -> Result<Self> {
        let opened = keeper.multiplexer.make_folder().and_then(Bell::open);
        let (mut bell, knocker) = opened.map_err(|cause| Error::io("make the folder for sessions", cause))?;
        let (orders, queue) = mpsc::channel::<Order>();
        let work = move || {
            keeper.multiplexer.sweep();
            loop {
                let next = keeper.work(Timestamp::now());
                Some(keeper.take_news()).filter(|news| !news.is_empty()).map(&mut tell);
                // One order a turn, so that a burst of them holds up no screen and no death.
                let until = match queue.try_recv() {
                    Ok(order) => {
                        order(&mut keeper);
                        Some(Timestamp::now())
                    }
                    Err(TryRecvError::Empty) => next,
                    Err(TryRecvError::Disconnected) => return,
                };
                let rung = bell.wait(&keeper.running(), until.map(|until| until - Timestamp::now()));
                rung.into_iter().for_each(|id| keeper.rang(id));
            }
        };
        let spawned = std::thread::Builder::new().name("terminals".into()).spawn(work);
        spawned.map(|_| Self { orders, knocker }).map_err(|cause| Error::io("start a thread", cause))
    }

    /// Waits for an order's outcome, so it is never for the daemon's writer.
    pub(crate) fn ask<T: Send + 'static>(
        &self,
        order: impl FnOnce(&mut Keeper) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = mpsc::channel();
        self.run(move |keeper| drop(answer.send(order(keeper))));
        answered.recv().map_err(Error::internal)?
    }

    /// Orders run in the order given.
    pub fn run(&self, order: impl FnOnce(&mut Keeper) + Send + 'static) {
        let _ = self.orders.send(Box::new(order));
        self.knocker.knock();
    }
}
