//! Keys, signatures and sealing, each a thin layer over a standard construction. Nothing here does I/O.

pub mod backup;
mod fingerprint;
mod key;
mod sealed;
mod signed;

pub use fingerprint::{Fingerprint, safety_number};
pub use key::{PublicKey, SecretKey};
pub use sealed::Sealed;
pub use signed::{Purpose, Signed};

/// Bytes from the operating system's generator.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system gives random bytes");
    bytes
}
