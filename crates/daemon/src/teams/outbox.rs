//! Letters on their way to a hub, in the order that they were sent.
//!
//! While the hub answers promptly a letter is only in memory: its sender has had no answer yet, and
//! would repeat it to a new daemon. Before anyone is told `queued`, the letter is on the disk.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use agentmoot_hub::{Group, MemberId, Post, Tx, members, posts};
use agentmoot_protocol::ops::audit::{AuditKind, Note};
use agentmoot_protocol::{
    Address, Code, Error, Id, Kind, Message, Priority, Result, Seq, Span, Targets, Timestamp, limits, wire,
};
use agentmoot_team::{Content, PlaceId, Room};
use serde::{Deserialize, Serialize};

use super::{Team, TeamId};
use crate::chores::Chore;
use crate::mail::notice;
use crate::state::State;
use crate::writer::Effect;

/// For so long `trace` can say why a queued message was refused.
const REFUSALS_KEPT: Span = Span::days(30);

/// What a letter is made from. It is sealed only on its way out, for the members of that moment.
#[derive(Clone, Serialize, Deserialize)]
pub struct Outgoing {
    pub id: Id,
    pub sender: MemberId,
    pub to: Vec<PlaceId>,
    pub content: Content,
    /// Whether it was written for a place that the hub reads.
    pub is_open: bool,
}

impl Outgoing {
    fn size(&self) -> usize {
        512 + if let Content::Mail(mail) = &self.content { mail.text.len() } else { 0 }
    }
}

pub struct Flight {
    pub outgoing: Outgoing,
    pub is_saved: bool,
    since: Timestamp,
    /// The digest of its record in this attempt, and how far the log had been read when that was made.
    sent: Option<([u8; 32], Seq)>,
}

#[derive(Default)]
pub struct Outbox {
    flights: BTreeMap<u64, Flight>,
    places: HashMap<Id, u64>,
    /// The places of those that are only in memory.
    unsaved: BTreeSet<u64>,
    next: u64,
    /// Flights from here on have not been sent in this attempt.
    unsent: u64,
    bytes: usize,
    flying_bytes: usize,
}

impl Outbox {
    pub fn get(&self, id: Id) -> Option<&Flight> {
        self.flights.get(self.places.get(&id)?)
    }

    pub fn letters(&self) -> impl Iterator<Item = &Outgoing> {
        self.flights.values().map(|flight| &flight.outgoing)
    }

    pub(super) fn len(&self) -> usize {
        self.flights.len()
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = Id> {
        self.flights.values().map(|flight| flight.outgoing.id)
    }

    pub(super) fn senders(&self) -> BTreeSet<MemberId> {
        self.flights.values().map(|flight| flight.outgoing.sender).collect()
    }

    /// What a letter says, if it was sent as the record with this digest.
    pub(super) fn sent_as(&self, id: Id, digest: [u8; 32]) -> Option<&Content> {
        let flight = self.get(id).filter(|flight| flight.sent.is_some_and(|(sent, _)| sent == digest))?;
        Some(&flight.outgoing.content)
    }

    pub(super) fn made_at(&self, id: Id) -> Option<Seq> {
        self.get(id)?.sent.map(|(_, seq)| seq)
    }

    fn push(&mut self, outgoing: Outgoing, is_saved: bool, since: Timestamp) {
        if let std::collections::hash_map::Entry::Vacant(place) = self.places.entry(outgoing.id) {
            self.bytes += outgoing.size();
            self.flights.insert(*place.insert(self.next), Flight { outgoing, is_saved, since, sent: None });
            self.unsaved.extend((!is_saved).then_some(self.next));
            self.next += 1;
        }
    }

    pub(super) fn remove(&mut self, id: Id) {
        if let Some((place, flight)) = self.places.remove(&id).and_then(|place| self.flights.remove_entry(&place)) {
            self.unsaved.remove(&place);
            self.bytes -= flight.outgoing.size();
            self.flying_bytes -= flight.sent.map_or(0, |_| flight.outgoing.size());
        }
    }

    /// Has `send` make and send the next few letters, as far as the window allows. It gives each one's digest.
    /// Returns whether more could go.
    pub(super) fn transmit(&mut self, read: Seq, mut send: impl FnMut(&Outgoing) -> Option<[u8; 32]>) -> bool {
        for (count, (place, flight)) in self.flights.range_mut(self.unsent..).enumerate() {
            let has_room = self.flying_bytes < limits::LINK_WINDOW;
            if !has_room || count == limits::LETTER_GROUP {
                return has_room;
            }
            flight.sent = send(&flight.outgoing).map(|digest| (digest, read));
            self.flying_bytes += flight.sent.map_or(0, |_| flight.outgoing.size());
            self.unsent = place + 1;
        }
        false
    }

    pub(super) fn timers(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.flights.values_mut().map(|flight| &mut flight.since)
    }

    pub(super) fn start_over(&mut self) {
        self.flights.range_mut(..self.unsent).for_each(|(_, flight)| flight.sent = None);
        (self.unsent, self.flying_bytes) = (0, 0);
    }
}

impl Team {
    pub fn is_open(&self, to: &[PlaceId]) -> bool {
        to.iter().any(|place| self.roster.rooms.get(place).is_some_and(Room::is_commons))
    }

    /// Refuses to send in the open what was written for a private channel.
    pub(super) fn check_secrecy(&self, outgoing: &Outgoing) -> Result<()> {
        match self.is_open(&outgoing.to) && !outgoing.is_open {
            true => Err(Code::Conflict.error("its channel is no longer private", "Send it again if all may read it.")),
            false => Ok(()),
        }
    }

    pub(super) fn drop_stored(&self, tx: &Tx, id: Id) -> Result<()> {
        tx.db.run("DELETE FROM outbox WHERE id = ?1 AND team = ?2", &[&id, &self.id]).map(drop)
    }
}

/// Saves the letters of each team whose hub is out of reach, or has kept one waiting too long.
pub fn spill(state: &State, group: &mut Group) -> Effect {
    let (mut spilt, mut next) = (Vec::new(), None::<Timestamp>);
    for team in state.teams.all.values() {
        let unsaved = || team.outbox.unsaved.iter().map(|place| &team.outbox.flights[place]);
        let Some(oldest) = team.outbox.flights.values().next().filter(|_| unsaved().next().is_some()) else { continue };
        let due = oldest.since + limits::HUB_PATIENCE;
        if state.now < due && state.teams.trouble(team).is_none() {
            next = Some(next.map_or(due, |next| next.min(due)));
            continue;
        }
        let saved = group.change(|tx| unsaved().try_for_each(|flight| state.save_letter(tx, team, &flight.outgoing)));
        spilt.push((team.id, unsaved().map(|flight| flight.outgoing.id).collect::<Vec<_>>(), saved));
    }
    Box::new(move |state, committed| {
        next.into_iter().for_each(|due| state.chores.plan(Chore::Spill, due));
        for (team, ids, saved) in spilt {
            let saved = committed.clone().and(saved);
            ids.into_iter().for_each(|id| state.spilt(team, id, &saved));
        }
    })
}

impl State {
    /// The team whose outbox has this letter.
    pub fn flight(&self, id: Id) -> Option<(&Team, &Flight)> {
        self.teams.all.values().find_map(|team| Some((team, team.outbox.get(id)?)))
    }

    /// Takes a letter. Calls that await its id go on when it is stored at the hub, or here.
    pub fn dispatch(&mut self, id: TeamId, outgoing: Outgoing) -> Result<()> {
        let team = self.teams.get(id)?;
        if team.outbox.bytes >= limits::OUTBOX {
            let problem = format!("64 MiB of mail for {} is queued already, so this was not", team.name());
            return Err(Code::TooLarge.error(problem, "`moot status` says why the hub is out of reach."));
        }
        let oldest = team.outbox.flights.values().next().map_or(self.now, |oldest| oldest.since);
        let is_down = self.teams.trouble(team).is_some();
        self.teams.link(team).filter(|_| is_down).inspect(|link| link.nudge());
        self.chores.plan(Chore::Spill, if is_down { self.now } else { oldest + limits::HUB_PATIENCE });
        self.teams.get_mut(id)?.outbox.push(outgoing, false, self.now);
        Ok(())
    }

    /// Queues a letter as part of a change.
    pub fn queue(&self, tx: &Tx, team: &Team, outgoing: &Outgoing) -> Result<()> {
        self.teams.mailed.set(true);
        self.save_letter(tx, team, outgoing)
    }

    fn save_letter(&self, tx: &Tx, team: &Team, outgoing: &Outgoing) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO outbox (team, id, at, outgoing) VALUES (?1, ?2, ?3, ?4)";
        tx.db.run(sql, &[&team.id, &outgoing.id, &tx.now, &wire::encode(outgoing)])?;
        let Ok(Post { message, .. }) = self.draft(team, outgoing) else { return Ok(()) };
        let note = Note::new(AuditKind::Queued, &message.from, &message.to, format!("{} bytes", message.text.len()));
        self.audit(tx, note.about(message.id).within(Some(team.name())))
    }

    pub(super) fn load_outbox(&mut self) -> Result<()> {
        let sql =
            "SELECT position, team, outgoing FROM outbox WHERE position > ?1 AND refusal IS NULL ORDER BY position";
        for (position, team, bytes) in self.mesh.db.all::<(i64, TeamId, Vec<u8>)>(sql, &[&self.teams.loaded])? {
            self.teams.loaded = position;
            self.teams.get_mut(team)?.outbox.push(wire::decode(&bytes)?, true, self.now);
        }
        Ok(())
    }

    fn spilt(&mut self, team: TeamId, id: Id, saved: &Result<()>) {
        let Ok(Team { outbox, .. }) = self.teams.get_mut(team) else { return };
        let Some(flight) = outbox.places.get(&id).and_then(|place| outbox.flights.get_mut(place)) else { return };
        let Err(error) = saved else {
            flight.is_saved = true;
            outbox.unsaved.remove(&outbox.places[&id]);
            return self.resume(id);
        };
        outbox.remove(id);
        let hint = format!("{} Before sending again, see whether `moot trace {id}` finds it.", error.hint);
        self.fail(id, &Error { hint, ..error.clone() });
    }

    /// A record of this machine's is in the team's log.
    pub(super) fn landed(&mut self, team: TeamId, id: Id) {
        if let Ok(team) = self.teams.get_mut(team) {
            team.outbox.remove(id);
            team.errands.retain(|errand| errand.id != id);
        }
        self.resume(id);
    }

    /// These records will never be stored. Whoever was told `queued` hears of it as mail.
    pub(super) fn reject(&self, group: &mut Group, team: &Team, ids: Vec<Id>, error: Error) -> Effect {
        let noted = group.change(|tx| {
            tx.db.run("DELETE FROM outbox WHERE refusal IS NOT NULL AND at < ?1", &[&(tx.now - REFUSALS_KEPT)])?;
            for Flight { outgoing, .. } in ids.iter().filter_map(|id| team.outbox.get(*id)) {
                let (id, sql) = (outgoing.id, "UPDATE outbox SET refusal = ?2 WHERE id = ?1 AND refusal IS NULL");
                if tx.db.run(sql, &[&id, &error.message])? > 0 && matches!(outgoing.content, Content::Mail(_)) {
                    let note = Note::new(AuditKind::Refused, self.actor(outgoing.sender), "send", &error.message);
                    self.audit(tx, note.about(id).within(Some(team.name())))?;
                    let text = format!("Refused: your queued message {id} cannot be sent: {error}");
                    notice(self, tx, outgoing.sender, Priority::Next, Some(id), text, None)?;
                }
            }
            Ok(())
        });
        let team = team.id;
        Box::new(move |state, committed| {
            for id in ids {
                state.fail(id, &error);
                // If nothing could be noted, it is offered again on the next connection, and refused then.
                let is_saved = state.flight(id).is_some_and(|(_, flight)| flight.is_saved);
                if !is_saved || (committed.is_ok() && noted.is_ok()) {
                    state.landed(team, id);
                }
            }
        })
    }

    /// A message that is queued, or was until it was refused, and then why.
    pub fn undelivered(&self, id: Id) -> Result<Option<(&Team, Outgoing, Option<String>)>> {
        if let Some((team, flight)) = self.flight(id) {
            return Ok(Some((team, flight.outgoing.clone(), None)));
        }
        let row = self.mesh.db.one("SELECT team, outgoing, refusal FROM outbox WHERE id = ?1", &[&id])?;
        row.map(|(team, bytes, why): (_, Vec<u8>, _)| Ok((self.teams.get(team)?, wire::decode(&bytes)?, why)))
            .transpose()
    }

    /// Notes that a letter is not to be sent, if it still waits, and erases its text. The hub may have it
    /// all the same.
    pub fn withdraw(&self, tx: &Tx, id: Id) -> Result<()> {
        let Some((_, Flight { outgoing, .. })) = self.flight(id) else { return Ok(()) };
        let mut erased = outgoing.clone();
        if let Content::Mail(mail) = &mut erased.content {
            mail.text.clear();
        }
        let sql = "UPDATE outbox SET refusal = ?2, outgoing = ?3 WHERE id = ?1";
        tx.db.run(sql, &[&id, &taken_back().message, &wire::encode(&erased)]).map(drop)
    }

    /// Refuses a retry of a message that was taken back while it was queued, which would bring it back.
    pub fn check_not_withdrawn(&self, id: Id) -> Result<()> {
        let sql = "SELECT id FROM outbox WHERE id = ?1 AND refusal = ?2";
        match self.mesh.db.one::<Id>(sql, &[&id, &taken_back().message])? {
            Some(_) => Err(Code::Conflict.error(format!("{id} was taken back"), "To send it again, use a new key.")),
            None => Ok(()),
        }
    }

    /// What follows the commit of [`Self::withdraw`].
    pub fn withdrawn(&mut self, team: TeamId, id: Id) {
        if self.flight(id).is_some() {
            self.fail(id, &taken_back());
            self.landed(team, id);
        }
    }

    /// Whether mail from a local member to one elsewhere is still on its way to the hub.
    pub fn has_queued(&self, sender: MemberId, reader: MemberId) -> bool {
        self.teams.unpack(reader.0).is_some_and(|(team, peer)| {
            let mut letters = team.outbox.flights.values().map(|flight| &flight.outgoing);
            letters.any(|letter| letter.sender == sender && letter.to.contains(&PlaceId(peer)))
        })
    }

    pub fn why_queued(&self, team: &Team) -> String {
        let trouble = self.teams.trouble(team).map(|error| error.message.clone());
        format!("{}; it goes by itself later", trouble.unwrap_or_else(|| "the hub has not answered yet".into()))
    }

    /// The post that a letter of this machine's is to become.
    pub fn draft(&self, team: &Team, outgoing: &Outgoing) -> Result<Post> {
        let (Outgoing { id, sender, to, content: Content::Mail(mail), .. }, Some(me)) = (outgoing, &team.me) else {
            return Err(posts::unknown(outgoing.id));
        };
        let (member, user) = (members::get(&self.mesh, *sender)?, team.roster.user_of(me).name.clone());
        let from = match member.kind {
            Kind::Agent => Address::agent(user, me.name.clone(), member.address.name().clone()),
            _ => Address::person(user),
        };
        let targets = Targets(to.iter().filter_map(|place| team.roster.place(*place)).map(Into::into).collect());
        let blank = Message::blank(*id, from, member.kind, targets, mail.at);
        let message = Message { text: mail.text.clone(), mesh: Some(team.name().clone()), ..blank };
        Ok(Post::new(*sender, to.iter().map(|place| self.room_of(team, *place)).collect(), message))
    }
}

fn taken_back() -> Error {
    Code::Conflict.error("its sender took it back", "Send it again if that was a mistake.")
}
