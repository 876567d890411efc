//! A team, as its members sign it and as every party checks it. Nothing here does I/O.
//!
//! A team's log holds two kinds of [`Record`]. A [`Deed`] changes who and what is in the team, and a
//! [`Letter`] carries a message. The [`Roster`] is the sum of the deeds. The hub builds one to decide
//! what it accepts, and each daemon builds its own from the same deeds by the same rules, so a hub can
//! add no member and no reader.

mod allowance;
mod deed;
mod invitation;
mod letter;
pub mod link;
mod roster;

use agentmoot_crypto::Signed;
use agentmoot_protocol::Seq;
use serde::{Deserialize, Serialize};

pub use self::allowance::Allowance;
pub use self::deed::{Act, Admission, Author, Charter, Deed, Enrolment, Grant, Invite, Joining, Terms};
pub use self::invitation::{HubAddress, Invitation, Scope};
pub use self::letter::{Body, Content, Letter, Mail, News};
pub use self::roster::{Agent, Audience, Machine, Offer, Room, Roster, Sender, User};

/// The body of one entry of a team's log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Deed(Signed<Deed>),
    Letter(Signed<Letter>),
}

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub Seq);
    )*};
}

// An id is the number of the entry that made the thing, so no right passes to the next owner of a name.
ids! {
    UserId,
    MachineId,
    InviteId,
    /// A person, by their user's number, or an agent.
    PeerId,
    /// Where a letter goes: a peer, by its number, a channel, a group, or everyone.
    PlaceId,
}

impl UserId {
    pub fn person(self) -> PeerId {
        PeerId(self.0)
    }
}

impl PeerId {
    pub fn place(self) -> PlaceId {
        PlaceId(self.0)
    }
}

impl PlaceId {
    /// `*`: every agent of the team that does not hide.
    pub const EVERYONE: Self = Self(Seq::START);
}
