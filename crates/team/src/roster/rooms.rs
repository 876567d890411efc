//! The rules for channels and groups.
//!
//! A daemon sees a private channel's deeds only while its user may, so what it knows of one can be old
//! or missing. The rules that need all of it are the hub's alone, and none of those adds a reader.

use std::collections::{BTreeMap, BTreeSet};

use agentmoot_crypto::{Fingerprint, PublicKey};
use agentmoot_protocol::{Code, Error, Name, Place, Result, Seq, UserRole, Visibility, limits, ops};

use super::{Audience, Machine, Roster, User, ensure, ensure_room};
use crate::{Act, Author, Charter, Joining, PeerId, PlaceId, UserId};

#[derive(Clone, Debug)]
pub struct Room {
    pub id: PlaceId,
    pub is_group: bool,
    /// The entry that last changed it.
    pub revision: Seq,
    pub charter: Charter,
}

impl Room {
    pub fn place(&self) -> Place {
        (if self.is_group { Place::Group } else { Place::Channel })(self.charter.name.clone())
    }

    /// Whether a hub may read it.
    pub fn is_commons(&self) -> bool {
        !self.is_group && self.charter.visibility != Visibility::Private
    }

    /// Whether it exists, as far as this user may know.
    pub fn is_known_to(&self, user: &User) -> bool {
        let charter = &self.charter;
        !charter.deleted
            && (charter.visibility != Visibility::Private || user.role >= UserRole::Admin || charter.admits(user))
    }

    /// Refuses a user who may not join it, read it or post to it.
    pub fn check_access(&self, user: &User) -> Result<()> {
        let refused = |problem: &str, command: &str| {
            let hint = format!(
                "Whoever administers it can run `moot {command} --channel {} {}`.",
                self.charter.name, user.name
            );
            Err(Code::Forbidden.error(format!("{} {problem} {}", user.name, self.place()), hint))
        };
        match self.charter.admits(user) {
            true => Ok(()),
            false if self.charter.banned.contains(&user.id) => refused("is banned from", "unban"),
            false => refused("is not among the readers of", "acl add"),
        }
    }

    pub fn check_admin(&self, user: &User) -> Result<()> {
        ensure(!self.is_group && (user.id == self.charter.creator || user.role >= UserRole::Admin), || {
            Code::Forbidden
                .error(format!("only its creator or an admin may change {}", self.place()), "Ask one of them.")
        })
    }
}

impl Charter {
    pub(super) fn new(origin: Fingerprint, name: Name, creator: UserId) -> Self {
        let (readers, invites, banned, seats) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new(), BTreeMap::new());
        Self {
            origin,
            name,
            topic: None,
            visibility: Visibility::Public,
            creator,
            readers,
            invites,
            banned,
            seats,
            deleted: false,
        }
    }

    pub fn admits(&self, user: &User) -> bool {
        let is_reader = self.visibility != Visibility::Private
            || self.readers.contains(&user.id)
            || user.invite.is_some_and(|invite| self.invites.contains(&invite));
        !self.deleted && (user.id == self.creator || (is_reader && !self.banned.contains(&user.id)))
    }

    fn check_labels(&self) -> Result<()> {
        ops::check_label("topic", self.topic.as_deref())?;
        self.seats.values().try_for_each(|role| ops::check_label("role", role.as_deref()))
    }
}

impl Roster {
    pub fn rooms_known_to(&self, user: &User) -> impl Iterator<Item = &Room> {
        self.rooms.values().filter(|room| room.is_known_to(user))
    }

    /// A room that a user may not know of is refused exactly like one that does not exist.
    pub fn room_for(&self, user: &User, id: PlaceId) -> Result<&Room> {
        self.rooms.get(&id).filter(|room| room.is_known_to(user)).ok_or_else(no_room)
    }

    pub(super) fn open(&mut self, seq: Seq, by: &Machine, author: Author, charter: Charter) -> Result<()> {
        let joins = (author != Author::Person).then(|| self.peer_of(by, author)).transpose()?;
        let seats = joins.map(|agent| (agent, None)).into_iter().collect();
        self.put(PlaceId(seq), false, seq, Charter { seats, ..charter })
    }

    pub(super) fn amend(
        &mut self,
        seq: Seq,
        by: &Machine,
        id: PlaceId,
        after: Seq,
        mut charter: Charter,
    ) -> Result<()> {
        let new = Room { id, is_group: false, revision: after, charter: charter.clone() };
        let old = self.rooms.get(&id).unwrap_or(&new);
        old.check_admin(self.user_of(by))?;
        let is_channel = PlaceId::EVERYONE < id && id.0 <= after && self.owner_of(PeerId(id.0)).is_none();
        // Under another number it would be taken for another channel, or for a second one.
        let is_same = match self.rooms.get(&id) {
            Some(room) => room.charter.origin == charter.origin,
            None => self.rooms.values().all(|room| room.charter.origin != charter.origin),
        };
        ensure(is_channel && is_same && old.charter.creator == charter.creator, no_room)?;
        ensure(old.revision <= after && after < seq, stale)?;
        let seats = std::mem::take(&mut charter.seats).into_iter();
        let stays =
            |peer| !self.machines_of(peer).is_empty() && self.owner_of(peer).is_some_and(|user| charter.admits(user));
        charter.seats = seats.filter(|(peer, _)| stays(*peer)).collect();
        self.put(id, false, seq, charter)
    }

    pub(super) fn join(
        &mut self,
        seq: Seq,
        by: &Machine,
        who: Author,
        room: Joining,
        role: Option<String>,
    ) -> Result<()> {
        let (peer, user) = (self.peer_of(by, who)?, self.user_of(by));
        let mut room = match room {
            Joining::Channel(id) => self.room_for(user, id)?.clone(),
            Joining::Group(name) => self.group(&name).cloned().unwrap_or_else(|| Room {
                id: PlaceId(seq),
                is_group: true,
                revision: seq,
                charter: Charter::new(Fingerprint::of("moot group", &[name.as_str().as_bytes()]), name, by.user),
            }),
        };
        room.check_access(user)?;
        let held = room.charter.seats.entry(peer).or_default();
        *held = role.or(held.take());
        self.put(room.id, room.is_group, seq, room.charter)
    }

    pub(super) fn leave(&mut self, seq: Seq, by: &Machine, who: Author, id: PlaceId) -> Result<()> {
        let mut room = self.room_for(self.user_of(by), id)?.clone();
        ensure(room.charter.seats.remove(&self.peer_of(by, who)?).is_some(), || {
            Code::NotFound
                .error(format!("you are not in {}", room.place()), "`moot whoami` lists your channels and groups.")
        })?;
        self.put(id, room.is_group, seq, room.charter)
    }

    /// The room that a deed to join names.
    pub fn joined(&self, room: &Joining) -> Option<&Room> {
        match room {
            Joining::Channel(id) => self.rooms.get(id),
            Joining::Group(name) => self.group(name),
        }
    }

    fn group(&self, name: &Name) -> Option<&Room> {
        self.rooms.values().find(|room| room.is_group && room.charter.name == *name)
    }

    fn put(&mut self, id: PlaceId, is_group: bool, revision: Seq, charter: Charter) -> Result<()> {
        charter.check_labels()?;
        self.rooms.insert(id, Room { id, is_group, revision, charter });
        Ok(())
    }

    pub(super) fn unseat(&mut self, peer: PeerId) {
        self.rooms.values_mut().for_each(|room| drop(room.charter.seats.remove(&peer)));
    }

    /// For a daemon, which has the rooms that its user knows of as they are now. With a second channel
    /// of one name, a hub and a member could get what is meant for the first.
    pub fn check_against_rooms_of(&self, user: &User, act: &Act) -> Result<()> {
        check_free(self.rooms_known_to(user), act)
    }

    pub(super) fn check_against_all_rooms(&self, signer: PublicKey, act: &Act) -> Result<()> {
        let Some(user) = self.machine_of(signer).map(|machine| self.user_of(machine)) else { return Ok(()) };
        let standing = || self.rooms.values().filter(|room| !room.charter.deleted);
        let check_count = || {
            let made = standing().filter(|room| room.charter.creator == user.id).count();
            ensure_room(made, limits::ROOMS, "channels and groups that one user made")
        };
        match act {
            Act::Open { .. } => check_free(standing(), act).and_then(|()| check_count()),
            Act::Join { room: Joining::Group(name), .. } if self.group(name).is_none() => check_count(),
            Act::Amend { channel, after, charter, .. } => {
                let room = self.room_for(user, *channel)?;
                room.check_admin(user)?;
                let seats_nobody = charter.seats.iter().all(|(peer, role)| room.charter.seats.get(peer) == Some(role));
                ensure(room.revision == *after && seats_nobody, stale)?;
                check_free(standing(), act)
            }
            _ => Ok(()),
        }
    }

    /// A deed that concerns a private channel is for those who may know of that, before it or after.
    pub(super) fn audience_of(&self, signer: PublicKey, act: &Act) -> Audience {
        let known = |id| self.rooms.get(id).map(|room| room.charter.clone());
        let charters: Vec<_> = match act {
            Act::Open { name, visibility, .. } => {
                let charter = |by: &Machine| Charter {
                    visibility: *visibility,
                    ..Charter::new(Fingerprint::default(), name.clone(), by.user)
                };
                self.machine_of(signer).map(charter).into_iter().collect()
            }
            Act::Amend { channel, charter, .. } => known(channel).into_iter().chain([charter.clone()]).collect(),
            Act::Join { room: Joining::Channel(room), .. } | Act::Leave { room, .. } => {
                known(room).into_iter().collect()
            }
            _ => Vec::new(),
        };
        if charters.is_empty() || charters.iter().any(|charter| charter.visibility != Visibility::Private) {
            return Audience::All;
        }
        let users = charters.iter().flat_map(|charter| charter.readers.iter().chain([&charter.creator]));
        Audience::Users(
            users.copied().collect(),
            charters.iter().flat_map(|charter| &charter.invites).copied().collect(),
        )
    }
}

/// Refuses a deed that gives a channel the name of another of these.
fn check_free<'a>(mut rooms: impl Iterator<Item = &'a Room>, act: &Act) -> Result<()> {
    let (name, own) = match act {
        Act::Open { name, .. } => (name, None),
        Act::Amend { channel, charter, .. } => (&charter.name, Some(*channel)),
        _ => return Ok(()),
    };
    ensure(rooms.all(|room| room.is_group || room.charter.name != *name || Some(room.id) == own), || {
        Code::NameTaken.error(format!("#{name} exists already"), "Join it, or choose another name.")
    })
}

pub(super) fn no_room() -> Error {
    Code::NotFound.error("the mesh has no such channel or recipient", "`moot channel list` and `peers` show them.")
}

pub(super) fn stale() -> Error {
    Code::Stale.error("the mesh's members have changed since it was made", "Try again.")
}
