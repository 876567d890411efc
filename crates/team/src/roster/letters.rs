//! The rules for letters: who may write where, and who reads.

use std::collections::BTreeSet;

use agentmoot_crypto::{Fingerprint, PublicKey, Sealed, SecretKey, Signed};
use agentmoot_protocol::{Code, Id, Place, Result, limits, ops, wire};

use super::rooms::{no_room, stale};
use super::{Audience, Machine, Roster, ensure};
use crate::{Author, Body, Content, Letter, MachineId, PeerId, PlaceId};

/// Who wrote a letter, as its signature shows.
#[derive(Clone, Copy)]
pub struct Sender<'a> {
    pub machine: &'a Machine,
    /// `None` for the machine's daemon itself.
    pub peer: Option<PeerId>,
}

impl Roster {
    /// How a place is written in an address.
    pub fn place(&self, id: PlaceId) -> Option<Place> {
        let shared =
            if id == PlaceId::EVERYONE { Some(Place::Everyone) } else { self.rooms.get(&id).map(|room| room.place()) };
        shared.or_else(|| self.address_of(PeerId(id.0)).map(Place::Member))
    }

    /// The peers whose mail a letter to a place is.
    pub fn recipients(&self, id: PlaceId) -> Vec<PeerId> {
        match self.rooms.get(&id) {
            Some(room) => room.charter.seats.keys().copied().collect(),
            None if id == PlaceId::EVERYONE => {
                self.present_agents().filter(|agent| !agent.hidden).map(|agent| agent.id).collect()
            }
            None => vec![PeerId(id.0)],
        }
    }

    /// Who may read a letter from a machine to these places, if it may be sent at all.
    pub fn readers(&self, machine: &Machine, from: Author, to: &[PlaceId]) -> Result<Audience> {
        let is_sound = (1..=limits::TARGETS).contains(&to.len()) && BTreeSet::from_iter(to).len() == to.len();
        ensure(is_sound, no_room)?;
        let (mut readers, mut is_open) = (BTreeSet::from([machine.id]), false);
        for id in to {
            let Some(channel) = self.rooms.get(id).filter(|room| !room.is_group) else {
                let machines: Vec<_> =
                    self.recipients(*id).into_iter().flat_map(|peer| self.machines_of(peer)).collect();
                ensure(!machines.is_empty() || *id == PlaceId::EVERYONE || self.rooms.contains_key(id), no_room)?;
                readers.extend(machines);
                continue;
            };
            let (user, place) = (self.user_of(machine), channel.place());
            self.room_for(user, *id)?.check_access(user)?;
            let has_joined =
                |agent| self.peer_of(machine, agent).is_ok_and(|agent| channel.charter.seats.contains_key(&agent));
            ensure(from == Author::Person || (from != Author::Moot && has_joined(from)), || {
                Code::Forbidden
                    .error(format!("you are not in {place}"), format!("Join it first: `moot channel join '{place}'`."))
            })?;
            is_open |= channel.is_commons();
            if !channel.is_commons() {
                ensure(to.len() == 1, || {
                    Code::InvalidInput
                        .error(format!("{place} is private, so it takes no second address"), "Send to each apart.")
                })?;
                readers.extend(
                    self.present_users().filter(|user| channel.charter.admits(user)).flat_map(|user| &user.machines),
                );
            }
        }
        Ok(if is_open { Audience::All } else { Audience::Machines(readers.into_iter().collect()) })
    }

    /// Signs a letter, sealed unless it goes to the commons.
    pub fn write(
        &self,
        key: &SecretKey,
        id: Id,
        from: Author,
        to: &[PlaceId],
        content: &Content,
    ) -> Result<Signed<Letter>> {
        let machine = self.signer(key.public())?;
        let body = match content {
            Content::Retraction(earlier) => Body::Retraction(*earlier),
            _ => match (self.readers(machine, from, to)?, content) {
                (Audience::Machines(readers), _) => {
                    let keys = readers.iter().map(|reader| self.machines[reader].key);
                    Body::Sealed {
                        content: Sealed::new(key, keys, &self.context(machine, id), &wire::encode(content))?,
                        readers,
                    }
                }
                (_, Content::Mail(mail)) => Body::Open(mail.clone()),
                _ => return Err(no_room()),
            },
        };
        Ok(Signed::new(key, self.root, &Letter { id, from, to: to.into(), version: self.version_for(to, &body), body }))
    }

    /// The membership, and which rooms the numbers in `to` stand for: a hub gives those out. A retraction
    /// names its letter instead.
    fn version_for(&self, to: &[PlaceId], body: &Body) -> Fingerprint {
        let rooms = to.iter().filter(|_| !matches!(body, Body::Retraction(_))).filter_map(|id| self.rooms.get(id));
        rooms.fold(self.version, |version, room| Fingerprint::of("moot room", &[&version.0, &room.charter.origin.0]))
    }

    pub fn sender(&self, signer: PublicKey, letter: &Letter) -> Result<Sender<'_>> {
        let machine = self.signer(signer)?;
        let peer = (letter.from != Author::Moot).then(|| self.peer_of(machine, letter.from)).transpose()?;
        Ok(Sender { machine, peer })
    }

    /// Holds a letter to the rules, and returns who reads it: `None` for a retraction.
    pub fn check(&self, sender: Sender, letter: &Letter) -> Result<Option<Audience>> {
        ensure(letter.version == self.version_for(&letter.to, &letter.body), stale)?;
        let audience = match &letter.body {
            Body::Retraction(_) => return Ok(None),
            Body::Open(mail) => ops::mail::check_size(mail.text.len()).map(|()| Audience::All)?,
            Body::Sealed { readers, .. } => Audience::Machines(readers.clone()),
        };
        ensure(audience == self.readers(sender.machine, letter.from, &letter.to)?, stale)?;
        Ok(Some(audience))
    }

    /// What a letter says, to the machine `reader` with this key.
    pub fn read(&self, reader: Option<MachineId>, key: &SecretKey, sender: Sender, letter: Letter) -> Result<Content> {
        let content = match letter.body {
            Body::Open(mail) => Content::Mail(mail),
            Body::Retraction(earlier) => Content::Retraction(earlier),
            Body::Sealed { readers, content } => {
                let place = readers.iter().position(|machine| Some(*machine) == reader).unwrap_or(usize::MAX);
                let plain = content.open(place, key, &self.context(sender.machine, letter.id))?;
                // The decoder's own error would repeat the sender's words.
                wire::decode(&plain).map_err(|_| Code::InvalidInput.error("it is malformed", "Upgrade moot."))?
            }
        };
        if let Content::Mail(mail) = &content {
            ops::mail::check_size(mail.text.len())?;
        }
        ensure(matches!(content, Content::News(_)) == sender.peer.is_none(), || {
            Code::Untrusted.error("its sender may not say such a thing", "Ask them to upgrade moot.")
        })?;
        Ok(content)
    }

    /// Ties a seal to its mesh, sender and id, so that nobody can sign another's as their own.
    pub fn context(&self, sender: &Machine, id: Id) -> Vec<u8> {
        [&self.root.0[..], &sender.key.0, id.as_str().as_bytes()].concat()
    }
}
