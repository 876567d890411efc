//! From an address to a connection on which both ends have proved who they are.

use std::fmt::Display;
use std::sync::Arc;

use agentmoot_crypto::{Fingerprint, SecretKey, Signed};
use agentmoot_protocol::{Code, Error, Result, limits, wire};
use agentmoot_team::HubAddress;
use agentmoot_team::link::{self, Answer, Challenge, Down, Up, Versions};
use futures_util::{SinkExt, StreamExt};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_tungstenite::tungstenite::http::Uri;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_tungstenite::{WebSocketStream, client_async_with_config};

use super::silent;

/// How a hub's errors are passed on: [`Error::foreign`], unless only the person sees them.
pub type Voice = fn(Error) -> Error;

pub struct Connection {
    pub socket: WebSocketStream<TlsStream<TcpStream>>,
    pub(super) url: String,
    pub(super) voice: Voice,
}

impl Connection {
    pub async fn open(hub: &HubAddress, key: &SecretKey, voice: Voice) -> Result<Self> {
        let opening = async { Self::connect(hub, voice).await?.log_in(hub, key).await };
        timeout(limits::HANDSHAKE.into(), opening).await.map_err(|_| silent(&hub.url))?
    }

    async fn connect(hub: &HubAddress, voice: Voice) -> Result<Self> {
        let url = hub.url.clone();
        let malformed = || Code::InvalidInput.error(format!("{} is not a URL", hub.url), "Copy the link again.");
        let uri: Uri = format!("{}{}", url.replacen("https", "wss", 1), link::PATH).parse().map_err(|_| malformed())?;
        let host = uri.host().ok_or_else(malformed)?.trim_matches(['[', ']']).to_string();
        let stream = TcpStream::connect((&*host, uri.port_u16().unwrap_or(443))).await;
        let stream = stream.and_then(|stream| stream.set_nodelay(true).map(|()| stream));
        let stream = stream.map_err(|cause| unreachable(&url, cause))?;
        let name = ServerName::try_from(host).map_err(|_| malformed())?;
        let stream =
            TlsConnector::from(tls(hub.certificate)?).connect(name, stream).await.map_err(|cause| {
                match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
                    Some(rustls::Error::InvalidCertificate(_)) if hub.certificate.is_some() => changed(&url),
                    Some(rustls::Error::InvalidCertificate(problem)) => Code::Untrusted.error(
                        format!("the certificate of {url} is not trusted: {problem}"),
                        "Have it renewed, or add its authority to this system's.",
                    ),
                    _ => unreachable(&url, cause),
                }
            })?;
        let limit = Some(limits::LINK_FRAME);
        let config =
            WebSocketConfig::default().read_buffer_size(32 * 1024).max_message_size(limit).max_frame_size(limit);
        let upgraded = client_async_with_config(uri, stream, Some(config)).await;
        Ok(Self { socket: upgraded.map_err(|cause| unreachable(&url, cause))?.0, url, voice })
    }

    async fn log_in(mut self, hub: &HubAddress, key: &SecretKey) -> Result<Self> {
        let own = Challenge { nonce: agentmoot_crypto::random(), via: hub.via() };
        let Down::Welcome { versions, challenge, proof } =
            self.ask(&Up::Hello { versions: Versions::OWN, challenge: own.clone() }).await?
        else {
            return Err(changed(&hub.url));
        };
        Versions::agree(Versions::OWN, versions)?;
        let is_proved = proof.verify(hub.identity).is_ok_and(|proof| proof.0 == own);
        if !is_proved || HubAddress::identity_of(proof.signer) != hub.identity || challenge.via != own.via {
            return Err(changed(&hub.url));
        }
        self.tell(&Up::Login(Signed::new(key, hub.identity, &Answer(challenge)))).await.map(|()| self)
    }

    async fn tell(&mut self, frame: &Up) -> Result<()> {
        self.socket.send(Message::binary(wire::encode(frame))).await.map_err(|cause| unreachable(&self.url, cause))
    }

    /// Sends a frame, and returns the next that comes.
    pub async fn ask(&mut self, question: &Up) -> Result<Down> {
        self.tell(question).await?;
        loop {
            let message = timeout(limits::HANDSHAKE.into(), self.socket.next()).await.map_err(|_| silent(&self.url))?;
            if let Some((answer, _)) = frame(&self.url, self.voice, message)? {
                return Ok(answer);
            }
        }
    }
}

/// The frame in a message, if it holds one, and its size. Every error of a hub's comes in through here.
pub(super) fn frame(
    url: &str,
    voice: Voice,
    message: Option<tungstenite::Result<Message>>,
) -> Result<Option<(Down, usize)>> {
    let bytes = match message {
        Some(Ok(Message::Binary(bytes))) => bytes,
        Some(Ok(Message::Close(_)) | Err(tungstenite::Error::Io(_))) | None => {
            return Err(unreachable(url, "the connection was lost"));
        }
        Some(Err(cause)) => return Err(unreachable(url, cause)),
        Some(Ok(_)) => return Ok(None),
    };
    let unknown = |_| Code::Upgrade.error(format!("the hub at {url} sent a frame that is not known"), "Upgrade moot.");
    let mut frame = wire::decode(&bytes).map_err(unknown)?;
    match &mut frame {
        Down::Refused(error) => return Err(voice(error.clone())),
        Down::Ended { error, .. } | Down::Rejected { error, .. } | Down::Again { error, .. } => {
            *error = voice(error.clone())
        }
        _ => {}
    }
    Ok(Some((frame, bytes.len())))
}

fn unreachable(url: &str, cause: impl Display) -> Error {
    Code::Unavailable
        .error(format!("the hub at {url} is out of reach: {cause}"), "Check the network, and that `moot serve` runs.")
}

fn changed(url: &str) -> Error {
    Code::Untrusted.error(
        format!("{url} does not have the key that its invite named"),
        "If the hub was really set up anew, run `moot mesh leave --force`, and join by a new invite.",
    )
}

fn tls(pin: Option<Fingerprint>) -> Result<Arc<ClientConfig>> {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but is far lighter than aws-lc")]
    let provider = ring::default_provider();
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider.into());
    let builder = builder.with_safe_default_protocol_versions().map_err(Error::internal)?;
    let builder = match pin {
        Some(pin) => builder.dangerous().with_custom_certificate_verifier(Arc::new(Pinned { pin, algorithms })),
        None => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            builder.with_root_certificates(roots)
        }
    };
    Ok(Arc::new(builder.with_no_client_auth()))
}

/// Trusts the one certificate that an invite named, whatever its names and dates.
#[derive(Debug)]
struct Pinned {
    pin: Fingerprint,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match HubAddress::fingerprint_of(certificate) == self.pin {
            true => Ok(ServerCertVerified::assertion()),
            false => Err(CertificateError::ApplicationVerificationFailure.into()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
