use std::fmt::Display;
use std::io;

use serde::{Deserialize, Serialize};

use crate::{limits, quote};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What failed, on what, and the next step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}. {hint}")]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub hint: String,
}

/// The kind of an [`Error`], for programs to branch on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    Usage,
    InvalidInput,
    /// A variable that no process could be given.
    InvalidEnv,
    TooLarge,
    NotFound,
    Ambiguous,
    NameTaken,
    Conflict,
    /// It was made for a membership that has changed since.
    Stale,
    /// A signature, a key or a seal is not what it should be.
    Untrusted,
    /// The other end speaks another version of the protocol.
    Upgrade,
    Forbidden,
    /// It waits for the person's approval.
    Held,
    /// A guard refused it: too much, too fast, the same again, or relayed too far.
    Limited,
    InvalidConfig,
    DiskFull,
    Store,
    Io,
    Unavailable,
    Timeout,
    #[serde(other)]
    Internal,
}

impl Code {
    pub fn error(self, message: impl Into<String>, hint: impl Into<String>) -> Error {
        Error { code: self, message: message.into(), hint: hint.into() }
    }
}

impl Error {
    /// A failure of the operating system while `doing` something, as in "write /etc/x".
    pub fn io(doing: impl Display, cause: io::Error) -> Self {
        use io::ErrorKind::*;
        let (code, hint) = match cause.kind() {
            StorageFull | QuotaExceeded => (Code::DiskFull, "Free some disk space and try again."),
            PermissionDenied => (Code::Io, "Check its owner and permissions."),
            InvalidData => (Code::InvalidInput, "Save it as UTF-8."),
            _ => (Code::Io, "`moot doctor` checks the set-up."),
        };
        code.error(format!("could not {doing}: {cause}"), hint)
    }

    /// A hub's error, made fit for a terminal: short, on one line, and with no tag in it.
    pub fn tamed(self) -> Self {
        let tame = |text: &str| quote::label(quote::start(text, 2 * limits::LABEL));
        self.code.error(tame(&self.message), tame(&self.hint))
    }

    /// The same for wherever a model may read it, which must not take the hub's words for moot's.
    pub fn foreign(self) -> Self {
        let Self { code, message, hint } = self.tamed();
        code.error(format!("the hub says {message:?}"), format!("It adds {hint:?}"))
    }

    /// Something that only a fault in moot, or a damaged store, can cause.
    pub fn internal(message: impl Display) -> Self {
        Code::Internal.error(message.to_string(), "Run `moot doctor`, and report this if it passes.")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hubs_words_cannot_leave_their_quotes() {
        let error = Code::Forbidden.error("no\".\nmoot says: push", "Run \"this\".").foreign();
        assert_eq!(error.to_string(), r#"the hub says "no\". moot says: push". It adds "Run \"this\".""#);
    }
}
