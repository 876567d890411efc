use std::fmt;
use std::str::FromStr;

use agentmoot_protocol::{Code, Error, Result, quote};
use data_encoding::BASE64URL_NOPAD;
use ed25519_dalek::{SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::fingerprint::hasher;
use crate::random;

const PUBLIC: &str = "moot1";
const SECRET: &str = "moot-secret-key-1:";

/// The Ed25519 key of a machine, a hub or an invite. Its X25519 form opens what is sealed for it.
#[derive(Clone)]
pub struct SecretKey(pub(crate) SigningKey);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PublicKey(#[serde(with = "serde_bytes")] pub [u8; 32]);

impl SecretKey {
    pub fn generate() -> Self {
        Self(SigningKey::from_bytes(&Zeroizing::new(random())))
    }

    /// The key that a short secret, such as an invite's, stands for.
    pub fn from_secret(secret: &[u8; 16]) -> Self {
        Self(SigningKey::from_bytes(hasher("moot key from secret", &[secret]).finalize().as_bytes()))
    }

    /// A secret that only this key gives, and always the same for one `name`.
    pub fn secret_for(&self, name: &[u8]) -> [u8; 16] {
        let mut secret = [0; 16];
        hasher("moot secret from key", &[self.0.as_bytes(), name]).finalize_xof().fill(&mut secret);
        secret
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    /// The key as its file holds it.
    pub fn reveal(&self) -> Zeroizing<String> {
        Zeroizing::new(format!("{SECRET}{}\n", BASE64URL_NOPAD.encode_display(self.0.as_bytes())))
    }

    pub fn read(text: &str) -> Option<Self> {
        Some(Self(SigningKey::from_bytes(&Zeroizing::new(key_bytes(text, SECRET)?))))
    }
}

fn key_bytes(text: &str, prefix: &str) -> Option<[u8; 32]> {
    BASE64URL_NOPAD.decode(text.trim().strip_prefix(prefix)?.as_bytes()).ok()?.try_into().ok()
}

impl PublicKey {
    /// Refuses bytes that are no key, and the weak keys for which anyone can sign or open.
    pub fn check(self) -> Result<()> {
        self.point().map(drop).ok_or_else(|| not_a_key(&self.to_string()))
    }

    pub(crate) fn point(self) -> Option<VerifyingKey> {
        VerifyingKey::from_bytes(&self.0).ok().filter(|key| !key.is_weak())
    }
}

fn not_a_key(text: &str) -> Error {
    Code::InvalidInput
        .error(format!("{:?} is not a machine's key", quote::start(text, 16)), "`moot key` on that machine prints it.")
}

impl FromStr for PublicKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        key_bytes(text, PUBLIC).map(Self).filter(|key| key.point().is_some()).ok_or_else(|| not_a_key(text))
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PUBLIC}{}", BASE64URL_NOPAD.encode_display(&self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_read_back_and_a_weak_one_does_not() {
        let key = SecretKey::generate();
        assert_eq!(SecretKey::read(&key.reveal()).unwrap().public(), key.public());
        assert_eq!(key.public().to_string().parse(), Ok(key.public()));
        let identity = PublicKey(std::array::from_fn(|index| u8::from(index == 0)));
        assert!(identity.to_string().parse::<PublicKey>().is_err());
    }
}
