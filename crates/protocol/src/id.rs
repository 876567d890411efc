use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::string_type::string_type;
use crate::{Code, Error, Timestamp};

/// The place of an entry in its mesh's log. The first is 1, and there are no gaps.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
pub struct Seq(pub i64);

impl Seq {
    pub const START: Self = Self(0);
    pub const END: Self = Self((1 << 40) - 1);
}

/// The id of a message, or of any other change. The sender makes it, so a retry is recognised.
///
/// It is 80 bits in 16 characters: short, because models read and write it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id([u8; 16]);

const DIGITS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";

impl Id {
    /// No id sorts before it.
    pub const LEAST: Self = Self([b'0'; 16]);

    /// A new id. The time comes first, which keeps the store's index of ids append-only.
    pub fn fresh(now: Timestamp) -> Self {
        Self::from_bits((now.0 as u128) << 38 | fastrand::u128(..1 << 38))
    }

    /// The id that a sender's own key always stands for.
    pub fn derived(key: &str) -> Self {
        let mut bits = [0; 16];
        blake3::Hasher::new_derive_key("moot id").update(key.as_bytes()).finalize_xof().fill(&mut bits);
        Self::from_bits(u128::from_be_bytes(bits))
    }

    fn from_bits(bits: u128) -> Self {
        Self(std::array::from_fn(|index| DIGITS[(bits >> (75 - 5 * index)) as usize % 32]))
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("an id is ASCII")
    }
}

impl FromStr for Id {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let digits = <[u8; 16]>::try_from(text.as_bytes()).ok().filter(|id| id.iter().all(u8::is_ascii_alphanumeric));
        digits.map(|id| Self(id.map(|digit| digit.to_ascii_lowercase()))).ok_or_else(|| {
            Code::NotFound.error(
                format!("{:?} is not a message id", crate::quote::start(text, 40)),
                "An id has 16 characters; `send` and `inbox` show it.",
            )
        })
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

string_type!(Id);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fresh_ids_sort_by_time_and_read_back() {
        let (early, late) = (Id::fresh(Timestamp(1_800_000_000_000)), Id::fresh(Timestamp(1_800_000_000_001)));
        assert!(early < late);
        assert_eq!(early.as_str().to_uppercase().parse(), Ok(early));
    }

    #[test]
    fn a_key_always_gives_the_same_id() {
        assert_eq!(Id::derived("deploy-1"), Id::derived("deploy-1"));
        assert_ne!(Id::derived("deploy-1"), Id::derived("deploy-2"));
    }
}
