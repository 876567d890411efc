//! The connections that follow no mesh. Anyone can open one, so they are few and do not last.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use agentmoot_protocol::{Code, Error, Result, Span, limits};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until, timeout};

use crate::link::Link;

pub struct Lobby {
    places: Arc<Semaphore>,
    crowded: Notify,
}

/// A connection's place in the lobby, which it gives up while it follows a mesh.
pub struct Stay {
    lobby: Arc<Lobby>,
    place: Option<OwnedSemaphorePermit>,
    since: Instant,
}

impl Lobby {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { places: Arc::new(Semaphore::new(limits::GUESTS)), crowded: Notify::new() })
    }

    /// When it is full, those who have had their time make room, so idle connections lock nobody out.
    pub async fn enter(self: &Arc<Self>) -> Stay {
        loop {
            if let Ok(place) = timeout(Duration::from_millis(100), self.places.clone().acquire_owned()).await {
                return Stay { lobby: self.clone(), place: place.ok(), since: Instant::now() };
            }
            self.crowded.notify_waiters();
        }
    }
}

impl Stay {
    /// Waits until its place is needed for another.
    pub async fn displaced(&self) {
        if self.place.is_none() {
            return pending().await;
        }
        sleep_until(self.since + limits::GUEST_GRACE.into()).await;
        self.lobby.crowded.notified().await;
    }

    /// Waits until it must go: it is displaced, or has not done `what` within `limit`.
    pub async fn over(&self, limit: Span, what: &str) -> Error {
        tokio::select! {
            () = self.displaced() => crowded(),
            () = sleep_until(self.since + limit.into()) => {
                Code::Timeout.error(format!("the connection did not {what} within {limit}"), "Connect again.")
            }
        }
    }

    /// Waits until a link must go for following no mesh.
    pub async fn over_for(&mut self, link: &Link) -> Result<()> {
        let mut meshes = link.meshes.subscribe();
        loop {
            tokio::select! {
                error = self.over(limits::GUEST_STAY, "follow a mesh") => return Err(error),
                _ = meshes.wait_for(|meshes| !meshes.is_empty()) => {}
            }
            self.place = None;
            let _ = meshes.wait_for(|meshes| meshes.is_empty()).await;
            self.place = Some(self.lobby.places.clone().try_acquire_owned().map_err(|_| crowded())?);
            self.since = Instant::now();
        }
    }
}

fn crowded() -> Error {
    Code::Unavailable.error("the hub has too many connections that follow no mesh", "Connect again.")
}
