//! The frames between a daemon and a hub: one a binary WebSocket message at [`PATH`], in MessagePack
//! with named fields. Unknown fields are ignored. `docs/protocol.md` tells the steps.

use agentmoot_crypto::{Fingerprint, Purpose, Sealed, Signed};
use agentmoot_protocol::ops::agents::Peer;
use agentmoot_protocol::ops::mail::Progress;
use agentmoot_protocol::{Code, Error, Id, Name, Result, Seq, Span, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Admission, Deed, MachineId, Terms};

pub const PATH: &str = "/link";

/// The versions of this protocol that a program speaks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Versions {
    pub oldest: u32,
    pub newest: u32,
}

impl Versions {
    pub const OWN: Self = Self { oldest: 1, newest: 1 };

    /// The newest version that both ends speak, or who must upgrade.
    pub fn agree(daemon: Self, hub: Self) -> Result<u32> {
        let version = daemon.newest.min(hub.newest);
        if version >= daemon.oldest.max(hub.oldest) {
            return Ok(version);
        }
        Err(Code::Upgrade.error(
            format!("the hub speaks version {} of moot's protocol, and this machine {}", hub.newest, daemon.newest),
            if daemon.newest < hub.newest { "Upgrade moot on this machine." } else { "Have the hub's moot upgraded." },
        ))
    }
}

/// From a daemon.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Up {
    /// The first frame, the same in every version.
    Hello { versions: Versions, challenge: Challenge },
    /// The hub's challenge, signed in the scope of the hub's identity. It has no answer but a refusal.
    Login(Signed<Answer>),
    /// Asks for [`Down::Door`].
    Knock { mesh: Name },
    /// Founds a mesh or enrols in one, and asks for [`Down::Door`]. `admission` is for founding with the
    /// hub's first invite, and is signed in the scope of the new root.
    Enter { mesh: Name, deed: Signed<Deed>, admission: Option<Signed<Admission>> },
    /// Asks for the log after a cursor, and from then on. It ends this machine's earlier following.
    Follow { mesh: Name, after: Cursor },
    /// Offers a [`crate::Record`]. The answer to one that is stored is its entry, in a page.
    Submit {
        mesh: Name,
        /// After a [`Down::Again`], the hub ignores the rest of that attempt, so that order is kept.
        attempt: u32,
        id: Id,
        #[serde(with = "serde_bytes")]
        record: Vec<u8>,
    },
    /// Everything up to here is on this machine's disk.
    Ack { mesh: Name, through: Seq },
    /// For every machine of the mesh, now and for as long as this one follows.
    Announce { mesh: Name, note: Signed<Note> },
    /// For one machine, if it follows now.
    Relay { mesh: Name, to: MachineId, id: Id, note: Signed<Note> },
}

/// From a hub.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Down {
    /// `proof` is the daemon's challenge, signed by the hub's key in the scope of its identity.
    Welcome {
        versions: Versions,
        challenge: Challenge,
        proof: Signed<Proof>,
    },
    /// Ends the connection. It is the same in every version. Only `unavailable` and `timeout` may pass.
    Refused(Error),
    /// `root` is `None` for a mesh with no owner. `terms` are those that the operator proposes.
    Door {
        root: Option<Fingerprint>,
        enrolled: bool,
        terms: Terms,
    },
    /// Comes before the first page. A daemon submits nothing until it has read through `head`.
    Following {
        mesh: Name,
        head: Seq,
        terms: Terms,
    },
    Page {
        mesh: Name,
        page: Page,
    },
    /// The following is over, or was refused: the machine was removed, another connection took its place,
    /// or its cursor is not of this log.
    Ended {
        mesh: Name,
        error: Error,
    },
    /// This id was stored before, at this entry.
    Repeated {
        mesh: Name,
        id: Id,
        seq: Seq,
    },
    /// The record will never be stored.
    Rejected {
        mesh: Name,
        id: Id,
        error: Error,
    },
    /// Make this record and all after it again, having read through `head` and waited for `pause`.
    Again {
        mesh: Name,
        attempt: u32,
        id: Id,
        head: Seq,
        pause: Span,
        error: Error,
    },
    /// Another machine's announcement, or what it relays.
    Note {
        mesh: Name,
        note: Signed<Note>,
    },
    /// A machine follows no more.
    Gone {
        mesh: Name,
        machine: MachineId,
    },
    /// The relay with this id found its machine away. That has the log through `has`.
    Absent {
        mesh: Name,
        machine: MachineId,
        id: Id,
        has: Seq,
    },
}

impl Down {
    /// The mesh that it is about, if it is about one.
    pub fn mesh(&self) -> Option<&Name> {
        match self {
            Self::Welcome { .. } | Self::Refused(_) | Self::Door { .. } => None,
            Self::Following { mesh, .. }
            | Self::Page { mesh, .. }
            | Self::Ended { mesh, .. }
            | Self::Repeated { mesh, .. }
            | Self::Rejected { mesh, .. }
            | Self::Again { mesh, .. }
            | Self::Note { mesh, .. }
            | Self::Gone { mesh, .. }
            | Self::Absent { mesh, .. } => Some(mesh),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Challenge {
    #[serde(with = "serde_bytes")]
    pub nonce: [u8; 32],
    /// [`crate::HubAddress::via`], as the daemon has it. A hub refuses one that is not its own.
    pub via: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer(pub Challenge);

impl Purpose for Answer {
    const LABEL: &str = "moot login";
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proof(pub Challenge);

impl Purpose for Proof {
    const LABEL: &str = "moot hub proof";
}

/// A place in a log, which also vouches for all that came before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    pub seq: Seq,
    #[serde(with = "serde_bytes")]
    pub hash: [u8; 32],
}

impl Cursor {
    /// A place within a pruned page, whose hash the daemon could not work out.
    pub fn unchecked(seq: Seq) -> Self {
        Self { seq, ..Self::default() }
    }

    pub fn is_unchecked(self) -> bool {
        self.seq > Seq::START && self == Self::unchecked(self.seq)
    }

    /// The end of the chain after one more entry, whose body has this digest.
    pub fn then(self, at: Timestamp, digest: &[u8; 32]) -> Self {
        let (seq, mut hasher) = (Seq(self.seq.0 + 1), blake3::Hasher::new());
        hasher.update(&self.hash).update(&seq.0.to_be_bytes()).update(&at.0.to_be_bytes()).update(digest);
        Self { seq, hash: hasher.finalize().into() }
    }
}

/// The entries that follow the last page, or the cursor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Page {
    pub entries: Vec<Entry>,
    /// Where the page ends.
    pub through: Cursor,
    /// Old letters have been dropped from this stretch, so it has gaps and its chain cannot be checked.
    pub pruned: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub seq: Seq,
    pub at: Timestamp,
    pub body: Shown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shown {
    /// A [`crate::Record`], as it was submitted.
    Record(#[serde(with = "serde_bytes")] Vec<u8>),
    /// The BLAKE3 digest of one that is not for this machine, or was retracted.
    Digest(#[serde(with = "serde_bytes")] [u8; 32]),
}

impl Shown {
    pub fn digest(&self) -> [u8; 32] {
        match self {
            Self::Record(record) => blake3::hash(record).into(),
            Self::Digest(digest) => *digest,
        }
    }
}

/// What machines tell each other outside the log.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    /// The machine's agents as they are now.
    Agents(Vec<Peer>),
    /// Asks how far a message has come with the recipients on one machine.
    Trace {
        id: Id,
        message: Id,
    },
    Traced {
        id: Id,
        recipients: Vec<Progress>,
    },
    /// For one other machine, about its user's approvals or about sessions. An answer has its question's id.
    Sealed {
        id: Id,
        content: Sealed,
    },
}

impl Purpose for Note {
    const LABEL: &str = "moot note";
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ends_agree_on_their_newest_common_version_or_the_older_is_told_to_upgrade() {
        let speaks = |oldest, newest| Versions { oldest, newest };
        assert_eq!(Versions::agree(speaks(1, 2), speaks(1, 1)), Ok(1));
        assert_eq!(Versions::agree(speaks(1, 1), speaks(2, 2)).unwrap_err().hint, "Upgrade moot on this machine.");
        assert_eq!(Versions::agree(speaks(2, 2), speaks(1, 1)).unwrap_err().hint, "Have the hub's moot upgraded.");
    }
}
