//! A client's end of a connection.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use agentmoot_crypto::{Fingerprint, SecretKey, Signed, random};
use agentmoot_protocol::{Error, wire};
use agentmoot_team::HubAddress;
use agentmoot_team::link::{Answer, Challenge, Down, Proof, Up, Versions};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, ClientConnection, DigitallySignedStruct, SignatureScheme, StreamOwned};
use tungstenite::{Message, WebSocket};

use crate::hub::{Hub, PATIENCE};

pub trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

pub fn tcp(hub: &Hub) -> TcpStream {
    let stream = TcpStream::connect(&hub.serving().bind).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).and_then(|()| stream.set_nodelay(true)).unwrap();
    stream
}

fn stream(hub: &Hub) -> Box<dyn Stream> {
    let given = |path| HubAddress::fingerprint_of(&CertificateDer::from_pem_file(path).unwrap());
    let Some(pin) = hub.link().hub.certificate.or(hub.op.tls_cert.as_ref().map(given)) else {
        return Box::new(tcp(hub));
    };
    #[expect(deprecated, reason = "ring is the only provider that is built")]
    let builder = ClientConfig::builder();
    let verifier = Pinned(pin, builder.crypto_provider().signature_verification_algorithms);
    let config = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth();
    Box::new(StreamOwned::new(ClientConnection::new(config.into(), "127.0.0.1".try_into().unwrap()).unwrap(), tcp(hub)))
}

/// The status of the answer to a request.
pub fn http(hub: &Hub, request: &str) -> u16 {
    let (mut stream, mut response) = (stream(hub), String::new());
    stream.write_all(request.as_bytes()).and_then(|()| stream.read_to_string(&mut response)).unwrap();
    response[9..12].parse().unwrap()
}

pub struct Wire(pub WebSocket<Box<dyn Stream>>);

impl Wire {
    pub fn open(hub: &Hub) -> Self {
        Self(tungstenite::client("ws://hub/link", stream(hub)).map_err(|error| error.to_string()).unwrap().0)
    }

    /// Says hello, checks the hub's proof, and returns its challenge.
    pub fn greet(&mut self, hub: &HubAddress) -> Challenge {
        let own = Challenge { nonce: random(), via: hub.via() };
        self.send(&Up::Hello { versions: Versions::OWN, challenge: own.clone() });
        let Down::Welcome { challenge, proof, .. } = self.next() else { panic!("no welcome") };
        assert_eq!((HubAddress::identity_of(proof.signer), &challenge.via), (hub.identity, &own.via));
        assert_eq!(proof.verify(hub.identity), Ok(Proof(own)));
        challenge
    }

    pub fn logged_in(hub: &Hub, key: &SecretKey) -> Self {
        let (mut wire, address) = (Self::open(hub), hub.link().hub);
        let challenge = wire.greet(&address);
        wire.send(&Up::Login(Signed::new(key, address.identity, &Answer(challenge))));
        wire
    }

    pub fn send(&mut self, frame: &Up) {
        self.send_bytes(wire::encode(frame));
    }

    pub fn send_bytes(&mut self, bytes: Vec<u8>) {
        self.0.send(Message::binary(bytes)).unwrap();
    }

    /// Sends only the header of a frame.
    pub fn announce_length(&mut self, length: usize) {
        let header = [&[0x82, 0xff][..], &(length as u64).to_be_bytes(), &[0; 4]].concat();
        self.0.get_mut().write_all(&header).and_then(|()| self.0.get_mut().flush()).unwrap();
    }

    pub fn ping(&mut self) {
        self.0.send(Message::Ping("there?".into())).unwrap();
    }

    #[track_caller]
    pub fn next(&mut self) -> Down {
        loop {
            if let Message::Binary(bytes) = self.0.read().unwrap() {
                assert!(bytes.len() <= agentmoot_protocol::limits::LINK_FRAME);
                return wire::decode(&bytes).unwrap();
            }
        }
    }

    /// The next frame must be a refusal, and the last.
    #[track_caller]
    pub fn refusal(mut self) -> Error {
        let frame = self.next();
        let Down::Refused(error) = frame else { panic!("no refusal: {frame:?}") };
        assert!(self.0.read().unwrap().is_close());
        error
    }
}

#[derive(Debug)]
struct Pinned(Fingerprint, WebPkiSupportedAlgorithms);

type Verdict<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        assert_eq!(HubAddress::fingerprint_of(certificate), self.0);
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls12_signature(message, certificate, signed, &self.1)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls13_signature(message, certificate, signed, &self.1)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.1.supported_schemes()
    }
}
