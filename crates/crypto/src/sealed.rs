//! A text under a fresh ChaCha20-Poly1305 key, and that key wrapped for each reader with HPKE
//! (RFC 9180, base mode: X25519, HKDF-SHA256, ChaCha20-Poly1305). The sender needs no key
//! exchange with itself, which would be a third of the cost, so its own wrap is symmetric.

use agentmoot_protocol::{Code, Result};
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{ChaCha20Poly1305, KeyInit, Nonce};
use hpke::kdf::HkdfSha256;
use hpke::kem::X25519HkdfSha256 as Kem;
use hpke::{Deserializable, OpModeR, OpModeS, Serializable};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::fingerprint::hasher;
use crate::{PublicKey, SecretKey, random};

type Wrapping = hpke::aead::ChaCha20Poly1305;

const INFO: &[u8] = b"moot message key";
/// HPKE's encapsulated key or the sender's salt, and then the message's key with its tag.
const ENCAPSULATED: usize = 32;
const WRAP: usize = ENCAPSULATED + 48;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sealed {
    /// One wrap for each reader, in their order.
    #[serde(with = "serde_bytes")]
    wraps: Vec<u8>,
    #[serde(with = "serde_bytes")]
    text: Vec<u8>,
}

impl Sealed {
    /// It opens only with the same `context`, so it cannot be passed off as another message.
    pub fn new(
        sender: &SecretKey,
        readers: impl IntoIterator<Item = PublicKey>,
        context: &[u8],
        text: &[u8],
    ) -> Result<Self> {
        let key = Zeroizing::new(random::<32>());
        let wrap = |reader| match reader == sender.public() {
            true => wrap_own(sender, &key, context),
            false => wrap(reader, &key, context),
        };
        let wraps: Option<Vec<_>> = readers.into_iter().map(wrap).collect();
        let sealed = wraps.zip(encrypt(&key, text, context)).map(|(wraps, text)| Self { wraps: wraps.concat(), text });
        sealed.ok_or_else(|| Code::Untrusted.error("a reader's key is unfit for sealing", "Run `moot doctor`."))
    }

    /// Opens it as the reader at this place in the list.
    pub fn open(&self, place: usize, key: &SecretKey, context: &[u8]) -> Result<Vec<u8>> {
        let wrap = self.wraps.as_chunks().0.get(place);
        let key = wrap.and_then(|wrap| unwrap_own(wrap, key, context).or_else(|| unwrap(wrap, key, context)));
        key.and_then(|key| decrypt(&key, &self.text, context))
            .ok_or_else(|| Code::Untrusted.error("this machine's key does not open it", "Ask for it to be sent again."))
    }
}

/// Every key encrypts once, so the nonce need not vary.
fn encrypt(key: &[u8; 32], msg: &[u8], aad: &[u8]) -> Option<Vec<u8>> {
    ChaCha20Poly1305::new(key.into()).encrypt(&Nonce::default(), Payload { msg, aad }).ok()
}

fn decrypt(key: &[u8], msg: &[u8], aad: &[u8]) -> Option<Vec<u8>> {
    ChaCha20Poly1305::new_from_slice(key).ok()?.decrypt(&Nonce::default(), Payload { msg, aad }).ok()
}

fn own_key(sender: &SecretKey, salt: &[u8]) -> Zeroizing<[u8; 32]> {
    Zeroizing::new(hasher("moot own wrap", &[sender.0.as_bytes(), salt]).finalize().into())
}

fn wrap_own(sender: &SecretKey, key: &[u8; 32], context: &[u8]) -> Option<Vec<u8>> {
    let salt = random::<ENCAPSULATED>();
    Some([&salt[..], &encrypt(&own_key(sender, &salt), key, context)?].concat())
}

fn unwrap_own(wrap: &[u8; WRAP], sender: &SecretKey, context: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    let (salt, wrapped) = wrap.split_at(ENCAPSULATED);
    decrypt(&*own_key(sender, salt), wrapped, context).map(Zeroizing::new)
}

fn wrap(reader: PublicKey, key: &[u8; 32], context: &[u8]) -> Option<Vec<u8>> {
    let reader = Deserializable::from_bytes(reader.point()?.to_montgomery().as_bytes()).ok()?;
    let (encapsulated, wrapped) =
        hpke::single_shot_seal::<Wrapping, HkdfSha256, Kem>(&OpModeS::Base, &reader, INFO, key, context).ok()?;
    Some([&encapsulated.to_bytes()[..], &wrapped].concat())
}

fn unwrap(wrap: &[u8; WRAP], key: &SecretKey, context: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    let key = Deserializable::from_bytes(&*Zeroizing::new(key.0.to_scalar_bytes())).ok()?;
    let (encapsulated, wrapped) = wrap.split_at(ENCAPSULATED);
    let encapsulated = Deserializable::from_bytes(encapsulated).ok()?;
    hpke::single_shot_open::<Wrapping, HkdfSha256, Kem>(&OpModeR::Base, &key, &encapsulated, INFO, wrapped, context)
        .ok()
        .map(Zeroizing::new)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_readers_open_it_and_only_in_its_context() {
        let [a, b, stranger] = [(); 3].map(|()| SecretKey::generate());
        let sealed = Sealed::new(&a, [a.public(), b.public()], b"here", b"secret").unwrap();
        assert_eq!(sealed.open(0, &a, b"here").unwrap(), b"secret");
        assert_eq!(sealed.open(1, &b, b"here").unwrap(), b"secret");
        assert!(sealed.open(0, &a, b"there").is_err() && sealed.open(1, &b, b"there").is_err());
        assert!(sealed.open(0, &b, b"here").is_err());
        assert!((0..3).all(|place| sealed.open(place, &stranger, b"here").is_err()));
    }
}
