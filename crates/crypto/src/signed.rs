use std::marker::PhantomData;

use agentmoot_protocol::{Code, Result, wire};
use ed25519_dalek::{Signature, Signer};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::fingerprint::hasher;
use crate::{Fingerprint, PublicKey, SecretKey};

/// Something that is signed. A signature for one purpose is void for every other.
pub trait Purpose: Serialize + DeserializeOwned {
    const LABEL: &str;
}

/// A value as the very bytes that were signed, so that no re-encoding is ever checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signed<T> {
    /// Who claims to have signed. Only [`Self::verify`] shows it.
    pub signer: PublicKey,
    #[serde(with = "serde_bytes")]
    pub payload: Vec<u8>,
    #[serde(with = "serde_bytes")]
    signature: [u8; 64],
    #[serde(skip)]
    value: PhantomData<fn() -> T>,
}

impl<T: Purpose> Signed<T> {
    /// `scope` is the mesh or the hub in which alone the signature counts.
    pub fn new(key: &SecretKey, scope: Fingerprint, value: &T) -> Self {
        let payload = wire::encode(value);
        let signature = key.0.sign(Self::digest(scope, &payload).as_bytes()).to_bytes();
        Self { signer: key.public(), payload, signature, value: PhantomData }
    }

    pub fn verify(&self, scope: Fingerprint) -> Result<T> {
        let (digest, signature) = (Self::digest(scope, &self.payload), Signature::from_bytes(&self.signature));
        match self.signer.point().map(|key| key.verify_strict(digest.as_bytes(), &signature)) {
            Some(Ok(())) => self.unverified(),
            _ => Err(Code::Untrusted.error("its signature is false", "Ask who runs the hub.")),
        }
    }

    /// The value, for whoever has verified it before or knows the signer from a login.
    pub fn unverified(&self) -> Result<T> {
        wire::decode(&self.payload)
            .map_err(|_| Code::InvalidInput.error("it is malformed", "Its sender may have a newer moot: upgrade."))
    }

    fn digest(scope: Fingerprint, payload: &[u8]) -> blake3::Hash {
        hasher(T::LABEL, &[&scope.0, payload]).finalize()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Purpose for u8 {
        const LABEL: &str = "one";
    }

    impl Purpose for u16 {
        const LABEL: &str = "other";
    }

    #[test]
    fn a_signature_holds_for_its_signer_bytes_scope_and_purpose_alone() {
        let (key, scope) = (SecretKey::generate(), Fingerprint([1; 20]));
        let signed = Signed::new(&key, scope, &7u8);
        assert_eq!(signed.verify(scope), Ok(7));
        assert!(signed.verify(Fingerprint([2; 20])).is_err());
        assert!(Signed { payload: vec![8], ..signed.clone() }.verify(scope).is_err());
        assert!(Signed { signer: SecretKey::generate().public(), ..signed.clone() }.verify(scope).is_err());
        assert!(wire::decode::<Signed<u16>>(&wire::encode(&signed)).unwrap().verify(scope).is_err());
    }
}
