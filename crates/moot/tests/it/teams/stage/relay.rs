//! A loopback port that leads to a hub, and that fails as networks do.

use std::pin::pin;
use std::sync::{Arc, Mutex};

use agentmoot_team::Invitation;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, copy, split};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

pub struct Relay {
    pub url: String,
    shared: Arc<Shared>,
    _runtime: Runtime,
}

struct Shared {
    /// `HOST:PORT`
    hub: Mutex<String>,
    /// What becomes of each connection so far.
    fates: Mutex<Vec<watch::Sender<Fate>>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Carried,
    /// Nothing passes, and both ends stay open.
    Stalled,
    /// The daemon's end is closed, and the hub's stays open.
    HalfOpen,
    /// Only what the daemon sends passes.
    UpOnly,
    DownOnly,
    /// Both ends are closed, and what was on its way is lost.
    Cut,
}

impl Relay {
    pub fn to(hub: &str) -> Self {
        let relay = Self::start(None);
        relay.lead_to(hub);
        relay
    }

    /// With `tls` it ends TLS itself, as a proxy does.
    pub fn start(tls: Option<TlsAcceptor>) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_io().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let shared = Arc::new(Shared { hub: Mutex::default(), fates: Mutex::default() });
        runtime.spawn(accept(listener, tls, shared.clone()));
        Self { url, shared, _runtime: runtime }
    }

    /// Where new connections go.
    pub fn lead_to(&self, hub: &str) {
        *self.shared.hub.lock().unwrap() = hub.trim_start_matches("https://").into();
    }

    /// The same link, by way of this relay.
    pub fn reroute(&self, link: &str) -> String {
        let mut link: Invitation = link.parse().unwrap();
        link.hub.url = self.url.clone();
        link.to_string()
    }

    /// The connections that there have been.
    pub fn accepted(&self) -> usize {
        self.shared.fates.lock().unwrap().len()
    }

    /// Those that have not ended.
    pub fn open(&self) -> usize {
        self.shared.fates.lock().unwrap().iter().filter(|fate| !fate.is_closed()).count()
    }

    /// The present connections swallow what is sent. New ones work.
    pub fn stall(&self) {
        self.doom(Fate::Stalled);
    }

    /// The present connections end for the daemon, and the hub does not notice.
    pub fn half_close(&self) {
        self.doom(Fate::HalfOpen);
    }

    /// The present connections carry only what goes up to the hub, or only what comes down.
    pub fn stall_one_way(&self, carries_up: bool) {
        self.doom(if carries_up { Fate::UpOnly } else { Fate::DownOnly });
    }

    /// The present connections end at both ends.
    pub fn cut(&self) {
        self.doom(Fate::Cut);
    }

    /// Stalled connections deliver what they had swallowed.
    pub fn release(&self) {
        self.doom(Fate::Carried);
    }

    fn doom(&self, fate: Fate) {
        self.shared.fates.lock().unwrap().iter().for_each(|sender| _ = sender.send(fate));
    }
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, shared: Arc<Shared>) {
    while let Ok((daemon, _)) = listener.accept().await {
        let ((sender, fate), hub, tls) =
            (watch::channel(Fate::Carried), shared.hub.lock().unwrap().clone(), tls.clone());
        shared.fates.lock().unwrap().push(sender);
        tokio::spawn(async move {
            let hub = TcpStream::connect(hub).await.ok()?;
            hub.set_nodelay(true).and(daemon.set_nodelay(true)).ok()?;
            match tls {
                Some(tls) => carry(tls.accept(daemon).await.ok()?, hub, fate).await,
                None => carry(daemon, hub, fate).await,
            }
        });
    }
}

async fn carry(daemon: impl AsyncRead + AsyncWrite, mut hub: TcpStream, mut fate: watch::Receiver<Fate>) -> Option<()> {
    {
        let ((from_daemon, to_daemon), (from_hub, to_hub)) = (split(daemon), hub.split());
        let (mut up, mut down) = (pin!(pass(from_daemon, to_hub)), pin!(pass(from_hub, to_daemon)));
        let (mut is_up_open, mut is_down_open) = (true, true);
        loop {
            let now = *fate.borrow();
            match now {
                Fate::HalfOpen => break,
                _ if now == Fate::Cut || !(is_up_open || is_down_open) => return None,
                _ => {}
            }
            tokio::select! {
                biased;
                changed = fate.changed() => changed.ok()?,
                end = &mut up, if is_up_open && matches!(now, Fate::Carried | Fate::UpOnly) => {
                    is_up_open = end.map(|()| false)?;
                }
                end = &mut down, if is_down_open && matches!(now, Fate::Carried | Fate::DownOnly) => {
                    is_down_open = end.map(|()| false)?;
                }
            }
        }
    }
    std::future::pending().await
}

/// One direction, to its end. `None` is for a broken connection.
async fn pass(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> Option<()> {
    copy(&mut from, &mut to).await.ok()?;
    to.shutdown().await.ok()
}
