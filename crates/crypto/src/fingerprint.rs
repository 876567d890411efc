use std::fmt;

use data_encoding::HEXLOWER;
use serde::{Deserialize, Serialize};

use crate::PublicKey;

/// 160 bits of BLAKE3: short enough for a link, and infeasible to match.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint(#[serde(with = "serde_bytes")] pub [u8; 20]);

impl Fingerprint {
    /// `label` says what is fingerprinted. Only the last of `parts` may vary in length.
    pub fn of(label: &str, parts: &[&[u8]]) -> Self {
        let mut fingerprint = Self::default();
        hasher(label, parts).finalize_xof().fill(&mut fingerprint.0);
        fingerprint
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        HEXLOWER.encode_write(&self.0, f)
    }
}

pub(crate) fn hasher(label: &str, parts: &[&[u8]]) -> blake3::Hasher {
    let mut hasher = blake3::Hasher::new_derive_key(label);
    for part in parts {
        hasher.update(part);
    }
    hasher
}

/// Sixty digits that two people compare by some other way. Each key gives thirty on its own, so that
/// someone in the middle must match a given half, and cannot search for any two numbers that agree.
pub fn safety_number(mesh: Fingerprint, mut keys: [PublicKey; 2]) -> String {
    keys.sort_unstable();
    let groups = keys.into_iter().flat_map(|key| {
        let mut digits = hasher("moot safety number", &[&mesh.0, &key.0]).finalize_xof();
        (0..6).map(move |_| {
            let mut bytes = [0; 8];
            digits.fill(&mut bytes);
            format!("{:05}", u64::from_be_bytes(bytes) % 100_000)
        })
    });
    groups.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SecretKey;

    #[test]
    fn a_safety_number_is_the_same_from_both_sides_and_for_no_other_key() {
        let ([a, b, c], mesh) = ([(); 3].map(|()| SecretKey::generate().public()), Fingerprint::default());
        assert_eq!(safety_number(mesh, [a, b]), safety_number(mesh, [b, a]));
        assert_ne!(safety_number(mesh, [a, b]), safety_number(mesh, [a, c]));
    }
}
