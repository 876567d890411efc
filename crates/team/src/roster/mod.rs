//! Who and what is in a team: the sum of its deeds, and the rules that each must pass.

mod letters;
mod people;
mod rooms;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use agentmoot_crypto::{Fingerprint, PublicKey, Signed};
use agentmoot_protocol::{Address, Code, Error, Id, Name, Result, Seq, Timestamp, UserRole};
use serde::{Deserialize, Serialize};

pub use self::letters::Sender;
pub use self::rooms::Room;
use crate::{Act, Author, Charter, Deed, Invite, InviteId, MachineId, PeerId, PlaceId, Terms, UserId};

/// Those who have been removed stay in it, so that old messages can still be told whose they are.
#[derive(Clone, Default)]
pub struct Roster {
    pub root: Fingerprint,
    /// Of every deed so far that changed the machines or made an invite, each with its number.
    pub version: Fingerprint,
    pub terms: Terms,
    pub users: BTreeMap<UserId, User>,
    pub machines: BTreeMap<MachineId, Machine>,
    pub agents: BTreeMap<PeerId, Agent>,
    pub rooms: BTreeMap<PlaceId, Room>,
    pub invites: BTreeMap<InviteId, Offer>,
    /// Of the machines and the agents that are in the team now.
    keys: HashMap<PublicKey, MachineId>,
    handles: BTreeMap<(MachineId, Id), PeerId>,
    deeds: HashSet<Id>,
}

#[derive(Clone, Debug)]
pub struct User {
    pub id: UserId,
    pub name: Name,
    pub role: UserRole,
    /// Their first machine's. Each later one was signed in by an earlier.
    pub key: PublicKey,
    pub invite: Option<InviteId>,
    pub since: Timestamp,
    /// Those that they have now. With none, the user has been removed.
    pub machines: BTreeSet<MachineId>,
}

#[derive(Clone, Debug)]
pub struct Machine {
    pub id: MachineId,
    pub user: UserId,
    pub name: Name,
    pub key: PublicKey,
    pub since: Timestamp,
}

#[derive(Clone, Debug)]
pub struct Agent {
    pub id: PeerId,
    pub machine: MachineId,
    pub handle: Id,
    pub address: Address,
    pub hidden: bool,
    pub since: Timestamp,
}

/// An invite, and what has become of it.
#[derive(Clone, Debug)]
pub struct Offer {
    pub invite: Invite,
    /// The id of its deed, by which people name it.
    pub name: Id,
    pub by: MachineId,
    pub used: u32,
    pub revoked: bool,
}

/// To whom a hub shows an entry. The others get its digest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Audience {
    All,
    /// These users, those who came by these invites, and the admins.
    Users(BTreeSet<UserId>, BTreeSet<InviteId>),
    /// In order.
    Machines(Vec<MachineId>),
}

impl Audience {
    pub fn includes(&self, user: &User, machine: MachineId) -> bool {
        match self {
            Self::All => true,
            Self::Users(users, invites) => {
                user.role >= UserRole::Admin
                    || users.contains(&user.id)
                    || user.invite.is_some_and(|invite| invites.contains(&invite))
            }
            Self::Machines(machines) => machines.binary_search(&machine).is_ok(),
        }
    }
}

impl User {
    pub fn is_present(&self) -> bool {
        !self.machines.is_empty()
    }

    /// `doing` completes "only an admin may".
    pub fn must_be(&self, role: UserRole, doing: &str) -> Result<()> {
        let who = if role == UserRole::Owner { "the owner" } else { "an admin" };
        ensure(self.role >= role, || {
            Code::Forbidden.error(format!("only {who} may {doing}"), "`moot user list` shows the roles.")
        })
    }
}

impl Roster {
    /// The roster before the first deed of the mesh with this root.
    pub fn new(root: Fingerprint) -> Self {
        Self { root, ..Self::default() }
    }

    /// For a hub: verifies a deed, holds it to what only the whole roster shows, and applies it.
    pub fn admit(&mut self, seq: Seq, at: Timestamp, signed: &Signed<Deed>) -> Result<Audience> {
        let deed = signed.verify(self.root)?;
        self.check_against_all_rooms(signed.signer, &deed.act)?;
        let audience = self.audience_of(signed.signer, &deed.act);
        self.apply(seq, at, signed, deed).map(|()| audience)
    }

    /// Applies a deed whose signature has been verified, whole or not at all.
    pub fn apply(&mut self, seq: Seq, at: Timestamp, signed: &Signed<Deed>, Deed { id, act }: Deed) -> Result<()> {
        ensure(!self.has(id), || {
            Code::Conflict.error("this change was made before", "Use a new key for each change.")
        })?;
        let counts = (self.keys.len(), self.invites.len());
        match act {
            Act::Found { owner, terms, .. } => self.found(seq, at, signed, owner, terms)?,
            Act::Enrol { who, admission } => self.enrol(seq, at, signed.signer, who, admission)?,
            Act::Open { name, topic, visibility, by: author } => {
                let by = self.signer(signed.signer)?.clone();
                let charter = Charter { topic, visibility, ..Charter::new(Deed::origin_of(signed), name, by.user) };
                self.open(seq, &by, author, charter)?
            }
            act => self.act(seq, at, id, &self.signer(signed.signer)?.clone(), act)?,
        }
        if (self.keys.len(), self.invites.len()) != counts {
            let parts: [&[u8]; _] = [&self.version.0, &seq.0.to_be_bytes(), &signed.signer.0, &signed.payload];
            self.version = Fingerprint::of("moot membership", &parts);
        }
        self.deeds.insert(id);
        Ok(())
    }

    fn act(&mut self, seq: Seq, at: Timestamp, id: Id, by: &Machine, act: Act) -> Result<()> {
        match act {
            Act::Found { .. } | Act::Enrol { .. } | Act::Open { .. } => unreachable!("`apply` does these itself"),
            Act::Agree(terms) => self.agree(by, terms),
            Act::Invite(invite) => self.invite(seq, at, id, by, invite),
            Act::Revoke(invite) => self.revoke(by, invite),
            Act::AddMachine { name, key } => self.add_machine(seq, at, by.user, name, key),
            Act::RemoveMachine(machine) => self.remove_machine(at, by, machine),
            Act::RemoveUser(user) => self.remove_user(at, by, user),
            Act::Agent { handle, name, hidden } => self.place_agent(seq, at, by, handle, name, hidden),
            Act::Retire { handle } => self.peer_of(by, Author::Agent(handle)).map(|agent| self.retire(agent)),
            Act::Amend { version, .. } if version != self.version => Err(rooms::stale()),
            Act::Amend { channel, after, charter, .. } => self.amend(seq, by, channel, after, charter),
            Act::Join { who, room, role } => self.join(seq, by, who, room, role),
            Act::Leave { who, room } => self.leave(seq, by, who, room),
        }
    }

    /// Whether the deed with this id has been applied.
    pub fn has(&self, deed: Id) -> bool {
        self.deeds.contains(&deed)
    }

    /// The machine with this key, if it is in the team now.
    pub fn machine_of(&self, key: PublicKey) -> Option<&Machine> {
        self.keys.get(&key).map(|machine| &self.machines[machine])
    }

    pub fn signer(&self, key: PublicKey) -> Result<&Machine> {
        self.machine_of(key)
            .ok_or_else(|| Code::Forbidden.error("the machine is not in this mesh", "Ask an admin for an invite."))
    }

    pub fn user_of(&self, machine: &Machine) -> &User {
        &self.users[&machine.user]
    }

    pub fn present_users(&self) -> impl Iterator<Item = &User> {
        self.users.values().filter(|user| user.is_present())
    }

    pub fn user_named(&self, name: &Name) -> Option<&User> {
        self.present_users().find(|user| user.name == *name)
    }

    pub fn present_agents(&self) -> impl Iterator<Item = &Agent> {
        self.handles.values().map(|agent| &self.agents[agent])
    }

    pub fn agents_on(&self, machine: MachineId) -> impl Iterator<Item = &Agent> {
        let handles = self.handles.range((machine, Id::LEAST)..).take_while(move |((on, _), _)| *on == machine);
        handles.map(|(_, agent)| &self.agents[agent])
    }

    /// The peer that speaks as `author` on a machine.
    pub fn peer_of(&self, machine: &Machine, author: Author) -> Result<PeerId> {
        let peer = match author {
            Author::Person => Some(machine.user.person()),
            Author::Agent(handle) => self.handles.get(&(machine.id, handle)).copied(),
            Author::Moot => None,
        };
        peer.ok_or_else(|| Code::NotFound.error("the agent is not in this mesh", "`moot mesh use` binds its project."))
    }

    /// The user that a peer is, or works for.
    pub fn owner_of(&self, peer: PeerId) -> Option<&User> {
        self.users.get(&self.agents.get(&peer).map_or(UserId(peer.0), |agent| self.machines[&agent.machine].user))
    }

    pub fn address_of(&self, peer: PeerId) -> Option<Address> {
        let person = || self.users.get(&UserId(peer.0)).map(|user| Address::person(user.name.clone()));
        self.agents.get(&peer).map(|agent| agent.address.clone()).or_else(person)
    }

    /// The machines that hold a peer's mail: none once it has been removed.
    pub fn machines_of(&self, peer: PeerId) -> Vec<MachineId> {
        match self.agents.get(&peer) {
            Some(agent) if self.handles.get(&(agent.machine, agent.handle)) == Some(&peer) => vec![agent.machine],
            Some(_) => Vec::new(),
            None => self.users.get(&UserId(peer.0)).into_iter().flat_map(|user| &user.machines).copied().collect(),
        }
    }
}

fn ensure(holds: bool, error: impl FnOnce() -> Error) -> Result<()> {
    if holds { Ok(()) } else { Err(error()) }
}

/// Refuses one more of something, of which there are `count`.
fn ensure_room(count: usize, limit: usize, what: &str) -> Result<()> {
    ensure(count < limit, || Code::TooLarge.error(format!("the limit is {limit} {what}"), "Remove some first."))
}
