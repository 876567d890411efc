//! The port: accepting connections, and draining them.

mod http;
mod lobby;
mod session;
mod socket;

use std::sync::Arc;
use std::time::Duration;

use agentmoot_crypto::SecretKey;
use agentmoot_protocol::limits;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use self::lobby::Lobby;
use crate::archive::Archive;
use crate::writer::Queue;

/// What every connection shares.
pub struct Hub {
    key: SecretKey,
    /// What a daemon may have had proved by TLS.
    vias: Vec<String>,
    tls: Option<TlsAcceptor>,
    writer: Queue,
    archive: Archive,
    lobby: Arc<Lobby>,
    /// Each WebSocket holds a receiver for as long as it is open.
    phase: watch::Sender<Phase>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Phase {
    Serving,
    /// No more frames are read, and the writer finishes those that were.
    Draining,
    /// Links send what is due, and close.
    Closing,
}

impl Hub {
    pub fn new(key: SecretKey, vias: Vec<String>, tls: Option<TlsAcceptor>, writer: Queue, archive: Archive) -> Self {
        Self { key, vias, tls, writer, archive, lobby: Lobby::new(), phase: watch::Sender::new(Phase::Serving) }
    }

    fn is_serving(&self) -> bool {
        *self.phase.borrow() == Phase::Serving
    }
}

/// While it drains, the port stays open for `/ready` to say so, and takes no new link.
pub async fn run(hub: Arc<Hub>, listener: TcpListener, stop: impl Future) {
    tokio::spawn(accept(hub.clone(), listener));
    stop.await;
    hub.phase.send_replace(Phase::Draining);
    let _ = timeout(limits::PATIENCE.into(), hub.writer.stop()).await;
    hub.phase.send_replace(Phase::Closing);
    hub.phase.closed().await;
}

async fn accept(hub: Arc<Hub>, listener: TcpListener) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(session::run(hub.clone(), stream, hub.lobby.enter().await))),
            Err(error) => {
                // Most likely out of file descriptors, until some connection ends.
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(250)).await;
            }
        }
    }
}
