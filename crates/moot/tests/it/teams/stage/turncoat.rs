//! A hub that keeps the sealed notes for one machine, and plays them as it likes.

use std::sync::{Arc, Mutex, MutexGuard};

use agentmoot_protocol::wire;
use agentmoot_team::Invitation;
use agentmoot_team::link::{Down, Note, Up};
use futures_util::{SinkExt, StreamExt};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tokio_tungstenite::tungstenite::Message;

use super::Store;
use crate::harness::{Hub, wait_for};

/// A knock and a cancellation are shorter than this, and a request is longer. A hub can tell as much.
const KNOCK: usize = 256;

/// It stands before the real hub, with that one's certificate.
pub struct Turncoat {
    url: String,
    books: Arc<Mutex<Books>>,
    _runtime: Runtime,
}

#[derive(Default)]
pub struct Books {
    /// Every sealed note that has come for the machine, and which of them are requests.
    pub notes: Vec<Down>,
    pub requests: Vec<Down>,
    /// Every frame, either way.
    pub overheard: Vec<Vec<u8>>,
    pub withholds_requests: bool,
    /// From the next request on, nothing that the machine relays goes anywhere.
    pub swallows_answers: bool,
    is_swallowing: bool,
    machine: Option<mpsc::UnboundedSender<Message>>,
}

impl Turncoat {
    pub fn before(hub: &Hub) -> Self {
        let (certificate, key) = Store::of(hub).certificate();
        let (certificate, mut roots) = (CertificateDer::from(certificate), RootCertStore::empty());
        roots.add(certificate.clone()).unwrap();
        #[expect(deprecated, reason = "ring is the only provider that is built")]
        let (client, server) = (ClientConfig::builder(), ServerConfig::builder());
        let connector = TlsConnector::from(Arc::new(client.with_root_certificates(roots).with_no_client_auth()));
        let server = server.with_no_client_auth().with_single_cert(vec![certificate], PrivateKeyDer::Pkcs8(key.into()));
        let acceptor = TlsAcceptor::from(Arc::new(server.unwrap()));

        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_io().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, books) = (format!("https://{}", listener.local_addr().unwrap()), Arc::<Mutex<Books>>::default());
        let (hub, shared) = (hub.url.trim_start_matches("https://").to_owned(), books.clone());
        runtime.spawn(async move {
            while let Ok((machine, _)) = listener.accept().await {
                tokio::spawn(carry(machine, acceptor.clone(), connector.clone(), hub.clone(), shared.clone()));
            }
        });
        Self { url, books, _runtime: runtime }
    }

    /// The same link, for the machine that it is to deceive.
    pub fn reroute(&self, link: &str) -> String {
        let mut link: Invitation = link.parse().unwrap();
        link.hub.url = self.url.clone();
        link.to_string()
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }

    /// The request that comes once `ask` has run, and what that returns.
    #[track_caller]
    pub fn catch<T>(&self, ask: impl FnOnce() -> T) -> (Down, T) {
        let before = self.books().requests.len();
        let asking = ask();
        (wait_for("a request", || self.books().requests.get(before).cloned()), asking)
    }

    pub fn play(&self, frame: &Down) {
        self.books().machine.as_ref().unwrap().send(Message::binary(wire::encode(frame))).unwrap();
    }

    /// It passes everything on again.
    pub fn relent(&self) {
        let books = &mut *self.books();
        (books.withholds_requests, books.swallows_answers, books.is_swallowing) = (false, false, false);
    }
}

impl Books {
    fn passes_down(&mut self, bytes: &[u8]) -> bool {
        self.overheard.push(bytes.into());
        let Ok(frame @ Down::Note { .. }) = wire::decode(bytes) else { return true };
        let Down::Note { note, .. } = &frame else { return true };
        if !matches!(note.unverified(), Ok(Note::Sealed { .. })) {
            return true;
        }
        let is_request = note.payload.len() > KNOCK;
        self.is_swallowing |= is_request && self.swallows_answers;
        self.requests.extend(is_request.then(|| frame.clone()));
        self.notes.push(frame);
        !(is_request && self.withholds_requests)
    }

    fn passes_up(&mut self, bytes: &[u8]) -> bool {
        self.overheard.push(bytes.into());
        !(self.is_swallowing && matches!(wire::decode(bytes), Ok(Up::Relay { .. })))
    }
}

async fn carry(
    machine: TcpStream,
    acceptor: TlsAcceptor,
    connector: TlsConnector,
    hub: String,
    books: Arc<Mutex<Books>>,
) -> Option<()> {
    let hub = TcpStream::connect(hub).await.ok()?;
    hub.set_nodelay(true).and(machine.set_nodelay(true)).ok()?;
    let hub = connector.connect("moot".try_into().ok()?, hub).await.unwrap();
    let mut hub = tokio_tungstenite::client_async("ws://moot/link", hub).await.ok()?.0;
    let mut machine = tokio_tungstenite::accept_async(acceptor.accept(machine).await.ok()?).await.ok()?;
    let (player, mut played) = mpsc::unbounded_channel();
    books.lock().unwrap().machine = Some(player);
    loop {
        tokio::select! {
            biased;
            message = played.recv() => machine.send(message?).await.ok()?,
            message = hub.next() => {
                let message = message?.ok()?;
                if books.lock().unwrap().passes_down(&message.clone().into_data()) {
                    machine.send(message).await.ok()?;
                }
            }
            message = machine.next() => {
                let message = message?.ok()?;
                if books.lock().unwrap().passes_up(&message.clone().into_data()) {
                    hub.send(message).await.ok()?;
                }
            }
        }
    }
}
