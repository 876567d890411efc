//! The life of a call: checked, run, perhaps parked until there is something to say, and answered.

use std::rc::Rc;

use agentmoot_host::Process;
use agentmoot_hub::{Actor, Group, Member, MemberId};
use agentmoot_protocol::catalogue::{self, Spec};
use agentmoot_protocol::render::Reader;
use agentmoot_protocol::wire::{self, Project, Response, Ticket};
use agentmoot_protocol::{Code, Error, Id, Kind, Name, Result, Seq, Timestamp, limits};

use crate::agents::Agent;
use crate::approvals::grants;
use crate::chores::Chore;
use crate::socket::FrontId;
use crate::state::State;
use crate::writer::Effect;
use crate::{guards, routes};

/// Who a front speaks for. It is settled when the front says hello.
pub struct Caller {
    pub member: MemberId,
    pub kind: Kind,
    pub reader: Reader,
    /// Where the front runs. An agent's own project comes before it.
    pub project: Option<Project>,
    /// An agent whose person has given it the `admin` toolset.
    pub administers: bool,
    /// The front itself, unless a sandbox hides it.
    pub process: Option<Process>,
}

impl Caller {
    pub fn may(&self, spec: &Spec) -> Result<()> {
        let is_person = self.kind == Kind::Person || (self.administers && spec.delegable);
        spec.permit(if is_person { catalogue::Caller::Person } else { catalogue::Caller::Agent })
    }

    pub fn actor(&self) -> Actor {
        Actor { member: self.member, kind: self.kind }
    }
}

pub struct Call {
    pub front: FrontId,
    pub ticket: Ticket,
    pub spec: &'static Spec,
    pub key: Id,
    pub caller: Rc<Caller>,
    /// The mesh that it names.
    pub mesh: Option<Name>,
    /// When a call that waits must answer with what it has.
    pub until: Timestamp,
    /// The mail in its answer.
    pub lent: Vec<Seq>,
}

/// How far one attempt at an answer came.
pub enum Progress {
    Done(Vec<u8>),
    /// Try again when something happens, and at the call's deadline.
    Wait,
    /// Try again when this id is resumed, or else at this time.
    Await(Id, Timestamp),
    /// Another thread answers.
    Elsewhere,
}

/// The part of a call that runs after the commit.
pub type Step = Box<dyn FnMut(&mut State, &mut Call) -> Result<Progress>>;

pub struct Parked {
    pub call: Call,
    step: Step,
}

pub fn prepare(state: &State, group: &mut Group, front: FrontId, request: wire::Call) -> Effect {
    let wire::Call { ticket, op, key, input, wait, mesh } = request;
    let started = catalogue::entry(&op).and_then(|entry| {
        let caller = state.caller(front)?;
        caller.may(entry.spec)?;
        let route = routes::route(&op)?;
        let mut call =
            Call { front, ticket, spec: route.spec, key, caller, mesh, until: state.now + wait, lent: Vec::new() };
        if call.mesh.is_some() {
            state.meshes(&call, None)?;
        }
        let started =
            grants::admit(state, group, &call, &input).and_then(|()| (route.start)(state, group, &call, input));
        let step = match started {
            Err(refusal) if refusal.code == Code::Limited => guards::slow_down(state, &mut call, refusal),
            started => started?,
        };
        Ok(Parked { step, call })
    });
    match started {
        Err(error) => Box::new(move |state, committed| match catalogue::entry(&op) {
            // What was to wait for approval does not, if it could not be stored.
            Ok(entry) => state.decline(
                front,
                ticket,
                entry.spec,
                committed.clone().err().filter(|_| error.code == Code::Held).unwrap_or(error),
            ),
            Err(_) => state.answer(front, ticket, Err(error), Vec::new()),
        }),
        Ok(parked) => Box::new(move |state, committed| match committed {
            Err(error) if parked.call.spec.effect != catalogue::Effect::Read => {
                state.answer(front, ticket, Err(error.clone()), Vec::new())
            }
            _ => state.attempt(parked),
        }),
    }
}

impl State {
    pub fn caller(&self, front: FrontId) -> Result<Rc<Caller>> {
        if let Some(caller) = self.visiting_caller(front) {
            return Ok(caller);
        }
        let caller = self
            .fronts
            .get(&front)
            .ok_or_else(|| Error::internal("a call came from a front that has gone"))?
            .caller
            .clone()?;
        self.agent(caller.member).map(|_| caller)
    }

    pub fn answer(&mut self, front: FrontId, ticket: Ticket, outcome: Result<Vec<u8>>, lent: Vec<Seq>) {
        if front.visit().is_some() {
            return self.answer_visit(front, ticket, outcome);
        }
        if let (Ok(_), Some((_, agent))) = (&outcome, self.agent_of(front)) {
            agent.mailbox.lend(&lent, front, ticket);
        }
        self.respond(front, &response(ticket, outcome, lent));
    }

    pub fn decline(&mut self, front: FrontId, ticket: Ticket, spec: &'static Spec, error: Error) {
        self.audit_refusal(front, spec, &error);
        self.answer(front, ticket, Err(error), Vec::new());
    }

    fn attempt(&mut self, mut parked: Parked) {
        let (front, ticket, member) = (parked.call.front, parked.call.ticket, parked.call.caller.member);
        if self.parked.iter().filter(|other| other.call.front == front).count() >= limits::WAITS {
            parked.call.until = self.now;
        }
        match (parked.step)(self, &mut parked.call) {
            Ok(Progress::Done(output)) => self.answer(front, ticket, Ok(output), parked.call.lent),
            Err(error) => self.decline(front, ticket, parked.call.spec, error),
            Ok(Progress::Elsewhere) => {}
            Ok(Progress::Wait) => return self.parked.push(parked),
            Ok(Progress::Await(id, until)) => {
                self.chores.plan(Chore::Overdue, until);
                return self.awaiting.entry(id).or_default().push((until, parked));
            }
        }
        let now = self.now;
        if let Some(agent) = self.agents.get_mut(&member).filter(|agent| agent.server == Some(front)) {
            agent.presence.called(now);
        }
    }

    /// Whether a member has a call of this operation parked.
    pub fn is_waiting_in(&self, member: MemberId, operation: &Spec) -> bool {
        self.parked.iter().any(|parked| parked.call.caller.member == member && parked.call.spec.name == operation.name)
    }

    pub fn resume_parked(&mut self) {
        let (stirred, now) = (std::mem::take(&mut self.stirred), self.now);
        let due: Vec<_> = self.parked.extract_if(.., |parked| stirred || parked.call.until <= now).collect();
        due.into_iter().for_each(|parked| self.attempt(parked));
    }

    pub fn is_awaited(&self, id: Id) -> bool {
        self.awaiting.contains_key(&id)
    }

    /// Goes on with the calls that await `id`.
    pub fn resume(&mut self, id: Id) {
        self.answer_prompt(id);
        self.awaiting.remove(&id).into_iter().flatten().for_each(|(_, parked)| self.attempt(parked));
    }

    /// Ends them with an error.
    pub fn fail(&mut self, id: Id, error: &Error) {
        self.refund(id);
        for (_, Parked { call, .. }) in self.awaiting.remove(&id).into_iter().flatten() {
            self.decline(call.front, call.ticket, call.spec, error.clone());
        }
    }

    pub fn resume_overdue(&mut self) {
        let mut due = Vec::new();
        for (id, (until, _)) in self.awaiting.iter().flat_map(|(id, calls)| calls.iter().map(move |call| (id, call))) {
            if *until <= self.now { due.push(*id) } else { self.chores.plan(Chore::Overdue, *until) }
        }
        due.into_iter().for_each(|id| self.resume(id));
    }

    /// Forgets one call of a front, or all: it waits no more, and its mail is unread again.
    pub fn cancel(&mut self, front: FrontId, ticket: Option<Ticket>) {
        let is_meant = |of: FrontId, its: Ticket| of == front && ticket.is_none_or(|ticket| ticket == its);
        self.withdraw_prompts(is_meant);
        self.parked.retain(|parked| !is_meant(parked.call.front, parked.call.ticket));
        self.awaiting.retain(|_, calls| {
            calls.retain(|(_, parked)| !is_meant(parked.call.front, parked.call.ticket));
            !calls.is_empty()
        });
        if let Some((member, agent)) = self.agent_of(front)
            && agent.mailbox.take_back(is_meant)
        {
            self.stirred = true;
            self.touched.insert(member);
        }
    }

    pub fn agent(&self, member: MemberId) -> Result<&Agent> {
        self.agents.get(&member).ok_or_else(removed)
    }

    pub fn member(&self, member: MemberId) -> Result<&Member> {
        self.roster.member(member).ok_or_else(removed)
    }
}

fn removed() -> Error {
    Code::NotFound.error("this agent has been removed", "Start it again for a new mailbox.")
}

pub fn response(ticket: Ticket, outcome: Result<Vec<u8>>, lent: Vec<Seq>) -> Response {
    match outcome {
        Ok(output) => Response::Done { ticket, output, lent },
        Err(error) => Response::Failed { ticket, error },
    }
}
