//! One connection, from its first byte to its last.

use std::io;
use std::pin::pin;
use std::sync::Arc;

use agentmoot_crypto::{PublicKey, Signed, random};
use agentmoot_protocol::{Code, Error, Result, limits, wire};
use agentmoot_team::HubAddress;
use agentmoot_team::link::{Answer, Challenge, Down, Proof, Up, Versions};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::http::{self, Response};
use super::lobby::Stay;
use super::socket::{self, Incoming, Message, Outgoing, Stream};
use super::{Hub, Phase};
use crate::link::{Link, Step};

pub async fn run(hub: Arc<Hub>, stream: TcpStream, mut stay: Stay) {
    // The handshake's futures are boxed, so that a link does not carry their memory for life.
    let opened = tokio::select! {
        opened = Box::pin(open(&hub, stream)) => opened,
        _ = stay.over(limits::HANDSHAKE, "log in") => None,
    };
    let Some((mut incoming, mut outgoing)) = opened else { return };
    let mut phase = hub.phase.subscribe();
    let key = tokio::select! {
        key = Box::pin(log_in(&hub, &mut incoming, &mut outgoing)) => key,
        error = stay.over(limits::HANDSHAKE, "log in") => Err(error),
        _ = phase.wait_for(|phase| *phase > Phase::Serving) => Err(stopping()),
    };
    let link = match key {
        Ok(key) => Arc::new(Link::new(key)),
        Err(error) => return part(refuse(&mut outgoing, error), &mut incoming, &stay).await,
    };

    let mut sending = pin!(send(&hub, &link, &mut outgoing));
    let is_open = tokio::select! {
        _ = &mut sending => false,
        Err(error) = listen(&hub, &link, &mut incoming) => { link.refuse(error); true }
        Err(error) = stay.over_for(&link) => { link.finish(error); true }
        () = link.ended.notified() => true,
        _ = phase.wait_for(|phase| *phase == Phase::Closing) => { link.finish(stopping()); true }
    };
    hub.writer.close(link.clone());
    part(async { if is_open { sending.await } else { Ok(()) } }, &mut incoming, &stay).await;
}

/// TLS and HTTP. Only a WebSocket comes out of it.
async fn open(hub: &Hub, stream: TcpStream) -> Option<(Incoming, Outgoing)> {
    stream.set_nodelay(true).ok()?;
    let stream: Box<dyn Stream> = match &hub.tls {
        Some(tls) => Box::new(tls.accept(stream).await.ok()?),
        None => Box::new(stream),
    };
    let (mut incoming, mut outgoing) = socket::split(stream);
    match http::respond(hub, &mut incoming).await? {
        Response::Upgrade(head) => {
            outgoing.buffer = head.into();
            outgoing.flush().await.ok().map(|()| (incoming, outgoing))
        }
        Response::Final(response) => {
            outgoing.buffer = response.into();
            let _ = tokio::join!(outgoing.shut_down(), incoming.discard());
            None
        }
    }
}

async fn log_in(hub: &Hub, incoming: &mut Incoming, outgoing: &mut Outgoing) -> Result<PublicKey> {
    let out_of_turn = || Code::InvalidInput.error("the connection has not logged in", "Send `hello`, then `login`.");
    let Up::Hello { versions, challenge } = greeting(incoming, outgoing).await? else { return Err(out_of_turn()) };
    Versions::agree(versions, Versions::OWN)?;
    if !hub.vias.contains(&challenge.via) {
        return Err(Code::Untrusted.error(
            "the hub was reached by a URL or certificate that is not its own",
            "Ask for a new link, or have this URL added to the hub with --public-url.",
        ));
    }
    let (identity, own) =
        (HubAddress::identity_of(hub.key.public()), Challenge { nonce: random(), ..challenge.clone() });
    let proof = Signed::new(&hub.key, identity, &Proof(challenge));
    outgoing.binary(&wire::encode(&Down::Welcome { versions: Versions::OWN, challenge: own.clone(), proof }));
    let Up::Login(answer) = greeting(incoming, outgoing).await? else { return Err(out_of_turn()) };
    if answer.verify(identity) != Ok(Answer(own)) {
        let hint = "`moot doctor` checks this machine's key.";
        return Err(Code::Untrusted.error("the login does not answer the hub's challenge", hint));
    }
    Ok(answer.signer)
}

/// The next frame of the handshake.
async fn greeting(incoming: &mut Incoming, outgoing: &mut Outgoing) -> Result<Up> {
    loop {
        outgoing.flush().await.map_err(|_| socket::closed())?;
        match incoming.next(limits::HANDSHAKE_FRAME).await? {
            Message::Binary(bytes) => return decode(&bytes),
            Message::Ping(payload) => outgoing.pong(&payload),
        }
    }
}

fn decode(bytes: &[u8]) -> Result<Up> {
    wire::decode(bytes)
        .map_err(|_| Code::InvalidInput.error("the hub cannot read a frame", "Have both ends' moot upgraded."))
}

/// Hands the link's frames to the writer, until the hub drains.
async fn listen(hub: &Hub, link: &Arc<Link>, incoming: &mut Incoming) -> Result<()> {
    let mut is_guest = true;
    loop {
        let bytes = match incoming.next(if is_guest { limits::GUEST_FRAME } else { limits::LINK_FRAME }).await? {
            Message::Binary(bytes) => bytes,
            Message::Ping(payload) => {
                link.pong(payload);
                continue;
            }
        };
        if !hub.is_serving() {
            return Ok(());
        }
        let (frame, length) = (decode(&bytes)?, bytes.len());
        drop(bytes);
        // Until it has followed a mesh, it has one small frame in the hub at a time.
        let (done, dealt_with) = is_guest.then(oneshot::channel).unzip();
        hub.writer.send(link, frame, length, done).await;
        if let Some(dealt_with) = dealt_with {
            let _ = dealt_with.await;
            is_guest = link.meshes.borrow().is_empty();
        }
    }
}

/// Sends what is due, many frames to a write, until the link has had its last.
async fn send(hub: &Hub, link: &Link, outgoing: &mut Outgoing) -> io::Result<()> {
    loop {
        match link.next() {
            Some(Step::Pong(payload)) => outgoing.pong(&payload),
            Some(Step::Frame(frame)) => outgoing.binary(&frame),
            Some(Step::Page(reading, goal)) => {
                let page = match reading.recent(goal.seq) {
                    Some(page) => Ok(page),
                    None => {
                        outgoing.flush().await?;
                        hub.archive.page(reading.clone(), goal).await
                    }
                };
                match page {
                    Ok(page) => {
                        outgoing.binary(&page.frame);
                        reading.advance(page.through);
                    }
                    Err(error) => link.refuse(error),
                }
            }
            Some(Step::Close(error)) => return refuse(outgoing, error).await,
            None => {
                outgoing.flush().await?;
                link.stirred.notified().await;
            }
        }
        if outgoing.is_full() {
            outgoing.flush().await?;
        }
    }
}

async fn refuse(outgoing: &mut Outgoing, error: Error) -> io::Result<()> {
    outgoing.binary(&wire::encode(&Down::Refused(error)));
    outgoing.close();
    outgoing.shut_down().await
}

/// Gives the last frames a moment to arrive.
async fn part(last: impl Future, incoming: &mut Incoming, stay: &Stay) {
    tokio::select! {
        _ = timeout(limits::PARTING.into(), async { tokio::join!(last, incoming.discard()) }) => {}
        () = stay.displaced() => {}
    }
}

fn stopping() -> Error {
    Code::Unavailable.error("the hub is shutting down", "moot connects again when it is back.")
}
