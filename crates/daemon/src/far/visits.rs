//! Another machine's requests. One that has its turn and its grant is queued as a call of a front that has
//! no socket, so it takes the same way as the person's own.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Instant;

use agentmoot_hub::MemberId;
use agentmoot_protocol::catalogue::{self, Operation};
use agentmoot_protocol::ops::audit::{AuditKind, Note};
use agentmoot_protocol::ops::grants::Power;
use agentmoot_protocol::ops::sessions::{Capture, SessionView, SessionWatch, Sessions};
use agentmoot_protocol::render::Reader;
use agentmoot_protocol::wire::{self, Ticket};
use agentmoot_protocol::{Address, Code, Error, Id, Kind, LOCAL, Result, Span, Timestamp, limits};
use agentmoot_team::Allowance;
use agentmoot_terminal::launch::Environment;

use super::{Far, Remote, Request, Word};
use crate::calls::Caller;
use crate::chores::Chore;
use crate::jobs::Job;
use crate::socket::FrontId;
use crate::state::State;

pub struct Visits {
    /// A visit's place here is part of its fronts' ids, so none is ever taken out.
    all: Vec<Visit>,
    last: Ticket,
    /// What a hub would drop is not sent, so that no machine can crowd this one's mail off its link.
    answers: Allowance<Remote>,
}

struct Visit {
    from: Remote,
    pass: Option<Pass>,
    calls: BTreeMap<Ticket, Open>,
    /// The latest answers that have several parts.
    long: VecDeque<Long>,
    /// What its latest changes answered, by key.
    done: VecDeque<(Id, Vec<u8>)>,
}

struct Pass {
    id: Id,
    given: Timestamp,
    /// That of the last request that was taken.
    turn: u64,
}

struct Open {
    id: Id,
    key: Id,
    front: FrontId,
    power: Power,
}

struct Long {
    id: Id,
    front: FrontId,
    answer: Vec<u8>,
    /// When a part of it was last sent.
    sent: Timestamp,
}

/// Another machine, as one that starts a session here.
#[derive(Clone)]
pub struct Visitor {
    /// As `user/machine`.
    pub address: Address,
    /// It is the person's own.
    pub is_own: bool,
    pub environment: Environment,
}

impl Default for Visits {
    fn default() -> Self {
        let answers = Allowance::new(limits::HUB_RATE, Span::seconds(1), limits::HUB_BURST);
        Self { all: Vec::new(), last: Ticket::default(), answers }
    }
}

impl Visits {
    fn of(&mut self, from: Remote) -> (usize, &mut Visit) {
        let place = self.all.iter().position(|visit| visit.from == from).unwrap_or_else(|| {
            let (calls, long, done) = Default::default();
            self.all.push(Visit { from, pass: None, calls, long, done });
            self.all.len() - 1
        });
        (place, &mut self.all[place])
    }
}

impl Far {
    /// A viewer on another machine has not left while it fetches a screen, however slow its link.
    pub fn is_fetching(&self, front: FrontId) -> bool {
        let visit = front.visit().and_then(|place| self.visits.all.get(place));
        visit.is_some_and(|visit| visit.long.iter().any(|long| long.front == front))
    }
}

impl State {
    pub(super) fn visiting(&self, front: FrontId) -> Option<Remote> {
        self.far.visits.all.get(front.visit()?).map(|visit| visit.from)
    }

    /// The machine whose requests `front` stands for.
    pub fn visitor(&self, front: FrontId) -> Option<Visitor> {
        let from = self.visiting(front)?;
        Some(Visitor {
            address: self.name_remote(from),
            is_own: self.present(from).is_some_and(|(team, machine)| team.is_own(machine)),
            environment: self.grant_to(from, Power::Spawn).map(|row| row.environment.clone()).unwrap_or_default(),
        })
    }

    /// How the audit trail names whoever calls at `front`.
    pub fn actor_at(&self, front: FrontId, member: MemberId) -> String {
        self.visiting(front).map_or_else(|| self.actor(member), |from| self.name_remote(from).to_string())
    }

    /// Who such a front speaks for. What it may call was settled when its request was taken.
    pub fn visiting_caller(&self, front: FrontId) -> Option<Rc<Caller>> {
        let (member, kind, reader) = (self.person, Kind::Person, Reader::Program);
        self.visiting(front)
            .map(|_| Rc::new(Caller { member, kind, reader, project: None, administers: false, process: None }))
    }

    fn reply(&mut self, to: Remote, id: Id, word: Word) {
        let bytes = if let Word::Part { bytes, .. } = &word { bytes.len() } else { 0 };
        if self.far.visits.answers.spend(to, 1 + bytes / limits::NOTE_UNIT, Instant::now()) {
            self.tell_far(to, id, word);
        }
    }

    pub(super) fn give_pass(&mut self, to: Remote, knock: Id) {
        let id = Id::derived(&format!("{:?}", agentmoot_crypto::random::<16>()));
        self.far.visits.of(to).1.pass = Some(Pass { id, given: self.now, turn: 0 });
        self.reply(to, knock, Word::Pass(id));
    }

    pub(super) fn take_request(&mut self, from: Remote, id: Id, pass: Id, turn: u64, request: Request) {
        let (now, (_, visit)) = (self.now, self.far.visits.of(from));
        let Some(held) = visit.pass.as_mut().filter(|held| held.id == pass) else {
            return self.reply(from, id, Word::Void { untaken: false });
        };
        if turn <= held.turn {
            return;
        }
        if turn > held.turn + 1 || !(held.given..held.given + limits::PASS_HOLDS).contains(&now) {
            visit.pass = None;
            return self.reply(from, id, Word::Void { untaken: true });
        }
        held.turn = turn;
        if let Err(error) = self.admit(from, id, request) {
            self.reply(from, id, Word::Failed(error));
        }
    }

    fn admit(&mut self, from: Remote, id: Id, Request { op, key, mut input, mut wait, seat }: Request) -> Result<()> {
        let power = Power::needed_for(&op)
            .ok_or_else(|| Code::Upgrade.error("it serves no such request to other machines", "Upgrade moot."))?;
        let is_listing = [Sessions::SPEC.name, SessionWatch::SPEC.name].contains(&&*op);
        if self.grant_to(from, power).is_none() {
            // A machine asks for the lists of all that may have one for it, which is no attempt at anything.
            match is_listing {
                true => self.reply(from, id, Word::Shows(false)),
                false => self.note_visit(from, AuditKind::Refused, op, &format!("it has no grant to {power}")),
            }
            return Err(self.ungranted(from, power));
        }
        if power == Power::Watch {
            wait = wait.min(limits::TERMINAL_CALL);
        }
        if power == Power::Watch && !is_listing {
            let session = self.find_session(&wire::decode::<Capture>(&input)?.session, None)?;
            let name = self.name_of_session(session).map(|name| name.to_string()).unwrap_or_default();
            self.note_visit(from, AuditKind::Session, name, "watched it");
        }
        // A size changes what the program does, so it is not for one who may only look.
        if op == SessionView::SPEC.name && self.grant_to(from, Power::Type).is_none() {
            input = wire::encode(&SessionView { viewport: None, ..catalogue::open(&input)? });
        }
        // No machine's keys can be taken for another's, or for those of a front here.
        let key = Id::derived(&format!("{:?} {op} {key}", self.present(from).map(|(_, machine)| machine.key.0)));
        self.far.visits.last.0 += 1;
        let ticket = self.far.visits.last;
        let (place, visit) = self.far.visits.of(from);
        if let Some((_, output)) = visit.done.iter().find(|(done, _)| *done == key) {
            let output = output.clone();
            self.send_part(from, id, &output, 0);
        } else if let Some(open) = visit.calls.values_mut().find(|open| open.key == key && power != Power::Watch) {
            open.id = id;
        } else if visit.calls.len() >= limits::WAITS {
            return Err(Code::Limited.error("too many of your requests are open", "Close some views."));
        } else {
            let front = FrontId::of_visit(place, seat);
            visit.calls.insert(ticket, Open { id, key, front, power });
            let call = wire::Call { ticket, op, key, input, wait, mesh: Some(LOCAL) };
            self.teams.queue(Job::Request(front, wire::Request::Call(call)));
        }
        Ok(())
    }

    fn ungranted(&self, to: Remote, power: Power) -> Error {
        let machine = self.name_remote(to);
        Code::Forbidden.error(
            format!("its person has not granted {power} to {machine}"),
            format!("`moot grant add {power} --machine {machine}` does."),
        )
    }

    fn note_visit(&mut self, from: Remote, kind: AuditKind, target: String, detail: &str) {
        self.audit_now_and_then(Note::new(kind, self.name_remote(from), target, detail).within(self.mesh_of(from)));
    }

    /// Sends a call's outcome to the machine that `front` stands for.
    pub fn answer_visit(&mut self, front: FrontId, ticket: Ticket, outcome: Result<Vec<u8>>) {
        let Some(visit) = front.visit().and_then(|place| self.far.visits.all.get_mut(place)) else { return };
        let Some(Open { id, key, power, .. }) = visit.calls.remove(&ticket) else { return };
        let to = visit.from;
        let output = match outcome {
            Ok(output) => output,
            Err(error) => return self.reply(to, id, Word::Failed(error)),
        };
        if power != Power::Watch {
            visit.done.truncate(limits::FAR_RETRIES - 1);
            visit.done.push_front((key, output.clone()));
        }
        if output.len() > limits::FAR_PART {
            visit.long.push_front(Long { id, front, answer: output.clone(), sent: self.now });
            let mut room = Some(limits::RESPONSE);
            visit.long.retain(|Long { answer, .. }| {
                room = room.and_then(|room| room.checked_sub(answer.len()));
                room.is_some()
            });
        }
        self.send_part(to, id, &output, 0);
    }

    fn send_part(&mut self, to: Remote, id: Id, answer: &[u8], from: usize) {
        let bytes = answer.iter().skip(from).take(limits::FAR_PART).copied().collect();
        self.reply(to, id, Word::Part { from, of: answer.len(), bytes });
    }

    pub(super) fn send_more(&mut self, to: Remote, id: Id, from: usize) {
        let long = &mut self.far.visits.of(to).1.long;
        let Some(one) = long.iter().position(|one| one.id == id).and_then(|place| long.remove(place)) else {
            return self.reply(to, id, Word::Void { untaken: false });
        };
        self.send_part(to, id, &one.answer, from);
        if from.saturating_add(limits::FAR_PART) < one.answer.len() {
            self.far.visits.of(to).1.long.push_front(Long { sent: self.now, ..one });
        }
    }

    pub(super) fn drop_unfetched(&mut self) {
        for visit in &mut self.far.visits.all {
            visit.long.retain(|long| (long.sent..long.sent + limits::FAR_ANSWER).contains(&self.now));
            visit.long.iter().for_each(|long| self.chores.plan(Chore::Viewers, long.sent + limits::FAR_ANSWER));
        }
    }

    /// A change goes on, and is remembered for a retry.
    pub(super) fn cancel_request(&mut self, from: Remote, id: Id) {
        let (_, visit) = self.far.visits.of(from);
        visit.long.retain(|long| long.id != id);
        let meant = visit.calls.extract_if(.., |_, open| open.id == id && open.power == Power::Watch);
        meant.collect::<Vec<_>>().into_iter().for_each(|(ticket, open)| self.cancel(open.front, Some(ticket)));
    }

    /// Ends the views of each machine that has lost its grant, or its place in the team.
    pub(super) fn end_revoked(&mut self) {
        let busy = self.far.visits.all.iter().filter(|visit| !visit.calls.is_empty() || !visit.long.is_empty());
        let revoked = busy.map(|visit| visit.from).filter(|from| self.grant_to(*from, Power::Watch).is_none());
        for from in revoked.collect::<Vec<_>>() {
            let (_, visit) = self.far.visits.of(from);
            visit.long.clear();
            for (ticket, open) in Vec::from_iter(visit.calls.extract_if(.., |_, open| open.power == Power::Watch)) {
                self.cancel(open.front, Some(ticket));
                self.reply(from, open.id, Word::Failed(self.ungranted(from, Power::Watch)));
            }
        }
    }
}
