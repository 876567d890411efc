//! What the daemon makes of a link's news.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use agentmoot_crypto::{Fingerprint, Signed};
use agentmoot_hub::{Group, RoomId, Tx, posts, rooms};
use agentmoot_protocol::{Code, Error, Id, Name, Priority, Result, Seq, Span, Timestamp, limits, wire};
use agentmoot_team::link::{Down, Note, Up};
use agentmoot_team::{Content, Deed, PlaceId, Record, Roster};

use super::{Following, Membership, Team, TeamId, siblings, stored};
use crate::chores::Chore;
use crate::far::Remote;
use crate::link::{Item, Line, LinkId, News, Run};
use crate::mail::notice;
use crate::state::{State, vital};
use crate::writer::{Effect, then};

/// Before a log is asked for again that could not be filed, as on a full disk.
const REFETCH: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Span = Span::seconds(60);

pub fn hear(state: &State, group: &mut Group, link: LinkId, news: News) -> Effect {
    let Some(&hub) = state.teams.links.iter().find(|(_, known)| known.id == link).map(|(hub, _)| hub) else {
        return then(|_| {});
    };
    let team = |mesh: &Name| state.teams.on(hub).find(|team| team.membership.mesh == *mesh);
    let effect = match news {
        News::Up(frames) => Some(then(move |state| state.set_line(hub, link, Line::Up(frames)))),
        News::Down { error, lasting } => {
            Some(then(move |state| state.set_line(hub, link, Line::Down { error, lasting })))
        }
        News::Run(run) => team(&run.mesh).and_then(|team| file_run(state, group, team, run)),
        News::Frame(frame) => frame.mesh().and_then(team).map(|team| on_frame(state, group, team, frame)),
    };
    effect.unwrap_or_else(|| then(|_| {}))
}

fn on_frame(state: &State, group: &mut Group, team: &Team, frame: Down) -> Effect {
    let id = team.id;
    match frame {
        Down::Following { head, terms, .. } => {
            if team.membership.vouched == Seq::END {
                state.outdated.set(true);
                // If this fails, the next following does it.
                let _ = group
                    .change(|tx| state.teams.save(tx, id, &Membership { vouched: head, ..team.membership.clone() }));
            }
            then(move |state| {
                if let Ok(team) = state.teams.get_mut(id) {
                    (team.following, team.proposed) = (Following::Yes { head, pause_ends: state.now }, Some(terms));
                }
                state.progressed(id);
            })
        }
        Down::Ended { error, .. } => end(state, group, team, error),
        Down::Repeated { id: record, seq, .. } if seq <= team.seq() => land(group, team, record),
        Down::Rejected { id: record, .. } if retracts_unsent(state, team, record) => land(group, team, record),
        Down::Rejected { id: record, error, .. } => {
            let own = team.objection(record, state.now).filter(|own| own.code == error.code);
            state.reject(group, team, vec![record], own.unwrap_or(error))
        }
        // Made again from the same roster, it would only be refused again.
        Down::Again { id: record, head, error, .. }
            if error.code == Code::Stale && team.made_at(record) >= Some(head) =>
        {
            let problem = format!("the hub's members of {} are not those that were signed", team.name());
            let rejected =
                state.reject(group, team, vec![record], Code::Untrusted.error(problem, "See `moot status`."));
            Box::new(move |state, committed| {
                rejected(state, committed);
                state.teams.all.entry(id).and_modify(Team::start_over);
            })
        }
        Down::Again { attempt, head, pause, .. } if attempt == team.attempt => then(move |state| {
            let pause_ends = state.now + pause.min(LONGEST_PAUSE);
            state.chores.plan(Chore::Transmit, pause_ends);
            state.teams.all.entry(id).and_modify(|team| {
                team.following = Following::Yes { head, pause_ends };
                team.start_over();
            });
        }),
        Down::Note { note, .. } => on_note(state, group, team, &note).unwrap_or_else(|| then(|_| {})),
        Down::Gone { machine, .. } => then(move |state| {
            if let Ok(team) = state.teams.get_mut(id)
                && team.cards.remove(&machine).is_some()
            {
                team.gone.insert(machine, state.now);
            }
            state.lose_machine(Remote { team: id, machine }, None);
        }),
        Down::Absent { machine, id: survey, has, .. } => then(move |state| {
            state.teams.whispers.hear(survey, machine, Err(has));
            state.surveyed(survey, machine, Err(has));
            state.lose_machine(Remote { team: id, machine }, Some(survey));
        }),
        _ => then(|_| {}),
    }
}

/// `None` for one that is to be ignored.
fn on_note(state: &State, group: &mut Group, team: &Team, note: &Signed<Note>) -> Option<Effect> {
    let signer = team.roster.machine_of(note.signer)?;
    let (id, from) = (team.id, signer.id);
    Some(
        match note.verify(team.roster.root).inspect_err(|error| tracing::warn!(%error, "a note was ignored")).ok()? {
            Note::Agents(cards) => then(move |state| state.take_cards(id, from, cards)),
            Note::Trace { id: survey, message } => then(move |state| {
                state.teams.get(id).into_iter().for_each(|team| state.answer_survey(team, from, survey, message));
            }),
            Note::Traced { id: survey, recipients } => then(move |state| state.surveyed(survey, from, Ok(recipients))),
            Note::Sealed { id, content } => siblings::overhear(state, group, team, signer, id, &content)?,
        },
    )
}

/// A record needs sending no more.
fn land(group: &mut Group, team: &Team, record: Id) -> Effect {
    let (id, dropped) = (team.id, group.change(|tx| team.drop_stored(tx, record)));
    Box::new(move |state, committed| {
        if committed.clone().and(dropped).is_ok() {
            state.landed(id, record);
        }
    })
}

/// Whether a record retracts a message that never reached the log, and so has done its job.
fn retracts_unsent(state: &State, team: &Team, record: Id) -> bool {
    let content = team.outbox.get(record).map(|flight| &flight.outgoing.content);
    matches!(content, Some(Content::Retraction(message)) if matches!(posts::find(&state.mesh, *message), Ok(None)))
}

/// The hub has ended the following. If it has turned this machine away, queued mail can never go.
fn end(state: &State, group: &mut Group, team: &Team, error: Error) -> Effect {
    // A machine that was away when it was removed is not shown the deed, and has only the hub's word.
    let hearsay = || {
        let name = team.name();
        let hint = format!("If it was removed, `moot mesh leave {name} --force` forgets the team.");
        Code::Forbidden.error(format!("the hub says that this machine is not in {name}"), hint)
    };
    let removal = team.me().err().filter(|error| error.code == Code::Forbidden);
    let removal = removal.or_else(|| (error.code == Code::Forbidden).then(hearsay));
    let hub = team.membership.hub.identity;
    let (id, error) = (team.id, removal.clone().unwrap_or(error));
    tracing::warn!(%error, "a team's log has ended");
    // It is said once, not again after each start.
    let key = Id::derived(&format!("{} {} ended at {}: {}", state.teams.salt, id.0, team.seq().0, error.message));
    let text = format!("{}: {error}", team.name());
    let _ = group.change(|tx| notice(state, tx, state.person, Priority::Next, None, text, Some(key)));
    let rejected = removal.map(|error| state.reject(group, team, team.outbox.ids().collect(), error));
    Box::new(move |state, committed| {
        rejected.into_iter().for_each(|rejected| rejected(state, committed));
        state.teams.all.entry(id).and_modify(|team| {
            team.lose_link();
            team.following = Following::Ended(error.clone());
        });
        let is_out = |team: &Team| matches!(&team.following, Following::Ended(why) if why.code == Code::Forbidden);
        if state.teams.on(hub).all(is_out) {
            state.teams.links.entry(hub).and_modify(|link| link.give_up(error));
        }
        state.progressed(id);
    })
}

/// `None` if an earlier run of this connection could not be filed.
fn file_run(state: &State, group: &mut Group, team: &Team, run: Run) -> Option<Effect> {
    team.cursor.get()?;
    let (id, hub, through) = (team.id, team.membership.hub.identity, run.through);
    if run.has_deeds {
        state.outdated.set(true);
    }
    // The hub keeps all this until it is acknowledged, so no fsync stands before a letter's delivery, or
    // slows a catch-up. A call's own deed is on the disk before it is answered.
    if !run.has_deeds || (!team.is_live() && team.errands.is_empty()) {
        group.hasten();
    }
    let filed = group.change(|tx| {
        tx.db.run("UPDATE teams SET cursor = ?2 WHERE id = ?1", &[&id, &wire::encode(&through)])?;
        if run.has_deeds {
            return file_deeds(state, tx, team, run.items).map(|(folded, own)| (Some(folded), own));
        }
        let own = run.items.into_iter().filter_map(|item| state.file_letter(tx, team, item).transpose());
        Ok((None, own.collect::<Result<_>>()?))
    });
    team.cursor.set(filed.is_ok().then_some(through));
    Some(Box::new(move |state, committed| match committed.clone().and(filed) {
        Ok((folded, own)) => {
            state.teams.all.entry(id).and_modify(|team| (team.applied, team.unfiled) = (through.seq, None));
            if let Some(folded) = folded {
                state.take_roster(id, folded);
            } else if state.is_awaited(id.news()) {
                state.progressed(id);
            }
            own.into_iter().for_each(|record| state.landed(id, record));
            state.chores.plan(Chore::Acknowledge, state.now + limits::MARKS_DELAY);
        }
        Err(error) => {
            tracing::error!(%error, "a team's log was not filed");
            for team in state.teams.all.values().filter(|team| team.membership.hub.identity == hub) {
                team.cursor.set(Some(vital(stored::cursor(&state.mesh, team.id))));
            }
            state.teams.links.remove(&hub);
            state.teams.relink(REFETCH);
            state.teams.all.entry(id).and_modify(|team| team.unfiled = Some(error));
            state.resume(id.news());
        }
    }))
}

/// A roster, and the deeds by which it is ahead of its team's.
struct Folded {
    roster: Roster,
    deeds: Vec<(Seq, Timestamp, Signed<Deed>)>,
}

/// Also returns the ids of those that this machine made.
fn file_deeds(state: &State, tx: &mut Tx, team: &Team, items: Vec<Item>) -> Result<(Folded, Vec<Id>)> {
    let mut roster = team.spare.take().unwrap_or_else(|| Roster::clone(&team.roster));
    let (mut deeds, mut own) = (Vec::new(), Vec::new());
    for Item { seq, at, record, .. } in items {
        let Some(Record::Deed(signed)) = record else { continue };
        let applied = signed.verify(roster.root).and_then(|deed| {
            let (id, note) = (deed.id, crate::audit::deed(&roster, signed.signer, &deed.act));
            let me = roster.machine_of(team.key.public());
            me.map_or(Ok(()), |me| roster.check_against_rooms_of(roster.user_of(me), &deed.act))?;
            roster.apply(seq, at, &signed, deed).map(|()| (id, note))
        });
        match applied {
            Ok((id, note)) => {
                state.audit(tx, note.within(Some(team.name())))?;
                let sql = "INSERT INTO deeds (team, seq, at, deed) VALUES (?1, ?2, ?3, ?4)";
                tx.db.run(sql, &[&team.id, &seq, &at, &wire::encode(&signed)])?;
                own.extend((signed.signer == team.key.public()).then_some(id));
                deeds.push((seq, at, signed));
            }
            Err(error) => state.alarm(tx, team, seq, "a change of members or channels", &error)?,
        }
    }
    mirror_seats(state, tx, team, &roster)?;
    for errand in team.errands.iter().filter(|errand| own.contains(&errand.id)) {
        errand.sequel.iter().try_for_each(|sequel| sequel(state, tx, &roster))?;
    }
    Ok((Folded { roster, deeds }, own))
}

/// Seats the local mailboxes in a team's rooms just as its roster does.
fn mirror_seats(state: &State, tx: &mut Tx, team: &Team, roster: &Roster) -> Result<()> {
    let mut wanted = BTreeSet::new();
    if let Some(me) = team.membership.machine_in(roster, &team.key) {
        let agents = roster.agents_on(me.id);
        let agents =
            agents.filter_map(|agent| Some((*state.teams.handles.get(&agent.handle)?, agent.id, !agent.hidden)));
        for (member, peer, is_listed) in agents.chain([(state.person, me.user.person(), false)]) {
            let rooms = roster.rooms_known_to(roster.user_of(me)).filter(|room| room.charter.seats.contains_key(&peer));
            let places = rooms.map(|room| room.id).chain(is_listed.then_some(PlaceId::EVERYONE));
            wanted.extend(places.map(|place| (member, RoomId(team.id.pack(place.0)))));
        }
    }
    for seat in rooms::held_seats(tx)? {
        if TeamId::unpack(seat.room.0).is_some_and(|(of, _)| of == team.id) && !wanted.remove(&(seat.member, seat.room))
        {
            rooms::leave(tx, seat.member, seat.room)?;
        }
    }
    wanted.into_iter().try_for_each(|(member, room)| rooms::join(tx, member, room, None).map(drop))
}

/// Puts what was filed in haste on the disk, and only then tells the hubs that this machine has it.
pub fn acknowledge(state: &State, group: &mut Group) -> Effect {
    state.audit.has_moved.set(true);
    let cursors: Vec<_> = state.teams.all.values().map(|team| (team.id, team.seq())).collect();
    let save =
        |tx: &Tx, (team, seq): &(TeamId, Seq)| tx.db.run("UPDATE teams SET acked = ?2 WHERE id = ?1", &[team, seq]);
    let saved = group.change(|tx| cursors.iter().try_for_each(|cursor| save(tx, cursor).map(drop)));
    Box::new(move |state, committed| {
        for (team, through) in cursors.into_iter().filter(|_| committed.is_ok() && saved.is_ok()) {
            if let Some(team) =
                state.teams.all.get(&team).filter(|team| matches!(team.following, Following::Yes { .. }))
            {
                state.teams.send(team, |mesh| Up::Ack { mesh, through });
            }
        }
    })
}

impl TeamId {
    /// What a call awaits that wants to know when the team's link has come further, or has failed.
    pub(super) fn news(self) -> Id {
        Id::derived(&format!("team {}", self.0))
    }
}

impl super::Teams {
    pub(super) fn on(&self, hub: Fingerprint) -> impl Iterator<Item = &Team> {
        self.all.values().filter(move |team| team.membership.hub.identity == hub)
    }
}

impl Team {
    pub(super) fn lose_link(&mut self) {
        self.following = Following::No;
        self.cards.clear();
        self.told.cards = None;
        self.start_over();
    }
}

impl State {
    fn take_roster(&mut self, id: TeamId, Folded { roster, deeds }: Folded) {
        let Ok(team) = self.teams.get_mut(id) else { return };
        let old = team.roster.clone();
        team.adopt(roster);
        self.rosters_changed();
        if let Some((team, mut old)) = self.teams.all.get(&id).filter(|team| !team.is_live()).zip(Arc::into_inner(old))
        {
            let replayed = deeds.iter().try_for_each(|(seq, at, deed)| old.apply(*seq, *at, deed, deed.unverified()?));
            team.spare.set(replayed.ok().map(|()| old));
        }
        self.progressed(id);
    }

    fn set_line(&mut self, hub: Fingerprint, id: LinkId, line: Line) {
        let Some(link) = self.teams.links.get_mut(&hub).filter(|link| link.id == id) else { return };
        match (&link.line, &line) {
            (Line::Down { error: old, .. }, Line::Down { error, .. }) if old == error => {}
            (_, Line::Down { error, .. }) => tracing::warn!(%error, "a link is down"),
            _ => tracing::info!(hub = link.address.url, "a link is up"),
        }
        link.line = line;
        let teams: Vec<_> = self.teams.on(hub).map(|team| team.id).collect();
        for id in teams {
            // Two daemons with one key would take the following from each other for ever.
            if let Ok(team) = self.teams.get_mut(id)
                && !matches!(&team.following, Following::Ended(error) if error.code == Code::NameTaken)
            {
                team.lose_link();
            }
            self.progressed(id);
        }
    }

    fn progressed(&mut self, team: TeamId) {
        self.chores.plan(Chore::Acknowledge, self.now + limits::MARKS_DELAY);
        self.chores.plan(Chore::Spill, self.now);
        self.chores.plan(Chore::Announce, self.now);
        self.resume(team.news());
    }
}
