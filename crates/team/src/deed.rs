use std::collections::{BTreeMap, BTreeSet};

use agentmoot_crypto::{Fingerprint, PublicKey, Purpose, SecretKey, Signed};
use agentmoot_protocol::ops::teams::Admittance;
use agentmoot_protocol::{Code, Id, Name, Result, Seq, Timestamp, UserRole, Visibility, wire};
use serde::{Deserialize, Serialize};

use crate::{InviteId, MachineId, PeerId, PlaceId, UserId};

/// A change to a team, signed by the machine that makes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deed {
    /// No deed counts twice, so an old one cannot be played again.
    pub id: Id,
    pub act: Act,
}

impl Purpose for Deed {
    const LABEL: &str = "moot deed";
}

impl Deed {
    /// Signs the first deed of a mesh. Its fingerprint is the mesh's root, the scope of all that follows.
    pub fn found(&self, key: &SecretKey) -> (Fingerprint, Signed<Self>) {
        let root = root(key.public(), &wire::encode(self));
        (root, Signed::new(key, root, self))
    }

    /// The [`Charter::origin`] of the channel that a deed would open.
    pub fn origin_of(signed: &Signed<Self>) -> Fingerprint {
        Fingerprint::of("moot channel", &[&signed.signer.0, &signed.payload])
    }

    /// The root of the mesh that a deed would found.
    pub fn root_of(signed: &Signed<Self>) -> Fingerprint {
        root(signed.signer, &signed.payload)
    }
}

fn root(owner: PublicKey, deed: &[u8]) -> Fingerprint {
    Fingerprint::of("moot mesh", &[&owner.0, deed])
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Act {
    /// The signer becomes the owner.
    Found {
        mesh: Name,
        owner: Enrolment,
        terms: Terms,
    },
    /// The owner agrees to other terms.
    Agree(Terms),
    Invite(Invite),
    Revoke(InviteId),
    /// The signer comes in: by an invite, whose key signs the admission, or else by the terms.
    Enrol {
        who: Enrolment,
        admission: Option<Signed<Admission>>,
    },
    /// One more machine for the signer's own user.
    AddMachine {
        name: Name,
        key: PublicKey,
    },
    /// A user goes with their last machine.
    RemoveMachine(MachineId),
    RemoveUser(UserId),
    /// An agent of the signing machine is new, has a new name, or hides or shows itself.
    Agent {
        handle: Id,
        name: Name,
        hidden: bool,
    },
    Retire {
        handle: Id,
    },
    Open {
        name: Name,
        topic: Option<String>,
        visibility: Visibility,
        by: Author,
    },
    /// A channel as it is to be, whole, so that a new reader needs none of its earlier deeds.
    /// `after` is the channel's revision that this was made from, and `version` the membership whose
    /// numbers it uses: a hub gives those out, and could otherwise give a reader's to someone else.
    Amend {
        channel: PlaceId,
        after: Seq,
        version: Fingerprint,
        charter: Charter,
    },
    Join {
        who: Author,
        room: Joining,
        role: Option<String>,
    },
    Leave {
        who: Author,
        room: PlaceId,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Enrolment {
    pub user: Name,
    pub machine: Name,
}

/// Who may enrol with no invite. The hub's operator proposes it, and it holds once the owner signs it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    /// Anyone may, as a member.
    pub open: bool,
    /// These keys may, as admins. Nobody else gets their names.
    pub admins: BTreeMap<Name, PublicKey>,
}

impl Terms {
    /// From a command's flags, with each admin as `USER=KEY`.
    pub fn parse(open: bool, pins: &[String]) -> Result<Self> {
        let mut admins = BTreeMap::new();
        for pin in pins {
            let (user, key) = pin.split_once('=').ok_or_else(|| {
                Code::Usage.error("--admin takes USER=KEY", "`moot key` on that user's machine prints the key.")
            })?;
            if admins.insert(user.parse::<Name>()?, key.parse()?).is_some() {
                return Err(Code::Usage.error(
                    format!("--admin names {user} twice"),
                    "Pin one key. `moot machine invite` adds that user's other machines.",
                ));
            }
        }
        Ok(Self { open, admins })
    }

    pub fn admittance(&self) -> Admittance {
        Admittance { open: self.open, admins: self.admins.iter().map(|(user, key)| format!("{user}={key}")).collect() }
    }

    /// Whether these let in everyone that `other` would.
    pub fn allows(&self, other: &Self) -> bool {
        (self.open || !other.open) && other.admins.iter().all(|(name, key)| self.admins.get(name) == Some(key))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Invite {
    /// Its secret half is in the link alone, so a hub cannot use the invite itself.
    pub key: PublicKey,
    pub uses: u32,
    pub expires_at: Timestamp,
    pub grant: Grant,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    User {
        role: UserRole,
    },
    /// One more machine for the user who made the invite.
    Machine,
}

/// An invite's consent to one machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Admission {
    pub machine: PublicKey,
}

impl Purpose for Admission {
    const LABEL: &str = "moot admission";
}

/// Who on the signing machine speaks. A machine vouches for its own agents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    Person,
    /// By the handle that its machine gave it.
    Agent(Id),
    /// The daemon itself, with news of a message.
    Moot,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Joining {
    Channel(PlaceId),
    /// A group exists once someone joins it.
    Group(Name),
}

/// All that there is to a channel or group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Charter {
    /// Of the deed that opened the channel, or of a group's name. Unlike its number, no hub chooses it.
    pub origin: Fingerprint,
    pub name: Name,
    pub topic: Option<String>,
    pub visibility: Visibility,
    pub creator: UserId,
    /// Who may read it while it is private, besides its creator.
    pub readers: BTreeSet<UserId>,
    /// Whoever came by one of these may too.
    pub invites: BTreeSet<InviteId>,
    pub banned: BTreeSet<UserId>,
    /// Who has joined, each with its role.
    pub seats: BTreeMap<PeerId, Option<String>>,
    pub deleted: bool,
}
