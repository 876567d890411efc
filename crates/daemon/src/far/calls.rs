//! The verbs on one session, wherever it runs.

use agentmoot_hub::Group;
use agentmoot_protocol::catalogue::{self, Input, Operation};
use agentmoot_protocol::ops::audit::{AuditKind, Note};
use agentmoot_protocol::ops::sessions::{
    Capture, Captured, Frame, Kill, Resume, Resumed, Session, SessionView, Spawn, Type,
};
use agentmoot_protocol::{Address, Code, Error, Kind, Name, Place, Result, Target, limits, wire};

use super::Remote;
use super::line::Asking;
use crate::calls::{Call, Progress, Step};
use crate::state::State;

/// An operation that can be for another machine.
pub trait Travels: Operation {
    /// Each call of it is noted in the audit trail, not one for a while of them.
    const IS_RARE: bool = true;

    /// Takes out the machine that it names, and leaves the call as that machine would make it.
    fn take_machine(&mut self) -> Option<Target>;

    fn session(&self) -> Option<String>;

    /// Makes another machine's answer fit to be shown here.
    fn vet(_: &State, _: Remote, output: Self::Output) -> Self::Output {
        output
    }

    /// A stream is answered now and then with nothing new, which shows that its machine is still there.
    fn is_news(&self, _: &Self::Output) -> bool {
        true
    }
}

/// Has `here` serve a call, unless that is for another machine.
pub fn anywhere<O: Travels>(
    here: impl Fn(&State, &mut Group, &Call, O) -> Result<Step>,
) -> impl Fn(&State, &mut Group, &Call, O) -> Result<Step> {
    move |state, group, call, mut op| {
        // A visit goes no further: this machine's grants elsewhere are not its visitor's.
        let named = if state.visiting(call.front).is_some() { None } else { op.take_machine() };
        let Some((team, machine)) = named.map(|named| state.find_machine(call, &named)).transpose()?.flatten() else {
            return here(state, group, call, op);
        };
        if call.caller.kind != Kind::Person {
            return Err(only_a_person());
        }
        team.check_accepted(machine)?;
        let input = Input::of(&op)?;
        if input.bytes.len() > limits::FAR_REQUEST {
            let problem =
                format!("that is {} bytes, and another machine takes {}", input.bytes.len(), limits::FAR_REQUEST);
            return Err(Code::TooLarge.error(problem, "Put the long part in a file there, and pass its path."));
        }
        Ok(forward(team.remote(machine), op, input))
    }
}

/// Comes before an agent's spawn would wait for an approval that could not help it.
pub fn check_stays_here(call: &Call, input: &[u8]) -> Result<()> {
    let leaves = call.spec.name == Spawn::SPEC.name && catalogue::open::<Spawn>(input)?.machine.is_some();
    if leaves { Err(only_a_person()) } else { Ok(()) }
}

fn only_a_person() -> Error {
    Code::Forbidden.error(
        "only a person may reach the sessions of another machine, and this is an agent",
        "Send a message to an agent there, or ask your person.",
    )
}

fn forward<O: Travels>(to: Remote, op: O, input: Input) -> Step {
    let mut asking = None::<Asking>;
    Box::new(move |state, call| {
        loop {
            let asked = asking.get_or_insert_with(|| ask(state, call, to, &op, input.clone()));
            if let Some(waiting) = asked.pending(state.now) {
                return Ok(waiting);
            }
            let output = asking.take().and_then(|asked| asked.take()).transpose()?.unwrap_or_default();
            let output = state.read_answer(to, &output)?;
            if op.is_news(&output) || state.now >= call.until {
                return Ok(Progress::Done(wire::encode(&O::vet(state, to, output))));
            }
        }
    })
}

fn ask<O: Travels>(state: &mut State, call: &Call, to: Remote, op: &O, input: Input) -> Asking {
    let machine = state.name_remote(to);
    let target = op.session().map_or_else(|| machine.to_string(), |session| format!("{machine}/{session}"));
    let note = Note::new(AuditKind::Session, state.actor(state.person), target, format!("asked for {}", O::SPEC.name));
    let note = note.within(state.mesh_of(to));
    if O::IS_RARE {
        state.audit_soon(note)
    } else {
        state.audit_now_and_then(note)
    }
    let left = call.until - state.now;
    let wait = if O::SPEC.stream { left.min(limits::FAR_POLL) } else { left };
    state.ask_far(to, Input { wait, ..input }, call.key, call.front.seat(), limits::FAR_ANSWER)
}

impl State {
    /// A decoder's complaint could quote the other machine.
    pub(super) fn read_answer<T: serde::de::DeserializeOwned>(&self, from: Remote, bytes: &[u8]) -> Result<T> {
        wire::decode(bytes).map_err(|_| {
            let problem = format!("the answer of {} cannot be read", self.name_remote(from));
            Code::Upgrade.error(problem, "Run the same version of moot on both machines.")
        })
    }

    /// Where a session runs is this machine's word, never its own.
    pub(super) fn seen_on(&self, host: Remote, session: Session) -> Session {
        let machine = self.name_remote(host);
        let there = |local: Address| match local.machine() {
            Some(_) => machine.on_machine(local.name().clone()),
            None => local,
        };
        Session {
            mesh: self.mesh_of(host).cloned(),
            since: session.since.clamped(),
            started: session.started.clamped(),
            agent: session.agent.map(there),
            spawned_by: session.spawned_by.map(there),
            machine: Some(machine),
            ..session
        }
    }
}

/// Leaves the session's own name, and gives what stood before it.
fn split(session: &mut Target) -> Option<Target> {
    let Place::Member(address) = &session.place else { return None };
    let (machine, name) = (address.parent()?, address.name().clone());
    let whole = std::mem::replace(session, Place::Member(Address::person(name)).into());
    Some(Target { mesh: whole.mesh, place: Place::Member(machine) })
}

/// For the operations whose `session` names the machine.
macro_rules! by_session {
    () => {
        fn take_machine(&mut self) -> Option<Target> {
            split(&mut self.session)
        }

        fn session(&self) -> Option<String> {
            Some(self.session.to_string())
        }
    };
}

impl Travels for Capture {
    const IS_RARE: bool = false;
    by_session!();

    fn vet(state: &State, host: Remote, captured: Captured) -> Captured {
        Captured { machine: Some(state.name_remote(host)), ..captured }
    }
}

impl Travels for Type {
    const IS_RARE: bool = false;
    by_session!();
}

impl Travels for Kill {
    by_session!();
}

impl Travels for SessionView {
    const IS_RARE: bool = false;
    by_session!();

    fn vet(_: &State, _: Remote, frame: Frame) -> Frame {
        Frame { screen: frame.screen.vetted(), ..frame }
    }

    fn is_news(&self, frame: &Frame) -> bool {
        self.after != Some(frame.cursor)
    }
}

impl Travels for Spawn {
    fn take_machine(&mut self) -> Option<Target> {
        self.machine.take()
    }

    fn session(&self) -> Option<String> {
        self.name.as_ref().map(Name::to_string)
    }

    fn vet(state: &State, host: Remote, session: Session) -> Session {
        state.seen_on(host, session)
    }
}

impl Travels for Resume {
    fn take_machine(&mut self) -> Option<Target> {
        self.session.as_mut().and_then(split)
    }

    fn session(&self) -> Option<String> {
        self.session.as_ref().map(Target::to_string)
    }

    fn vet(state: &State, host: Remote, Resumed { sessions }: Resumed) -> Resumed {
        Resumed { sessions: sessions.into_iter().map(|session| state.seen_on(host, session)).collect() }
    }
}
