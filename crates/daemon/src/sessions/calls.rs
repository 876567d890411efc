//! The operations on sessions, as a front calls them.

use agentmoot_host::Process;
use agentmoot_hub::{Group, MemberId};
use agentmoot_protocol::catalogue::Operation;
use agentmoot_protocol::ops::sessions::{
    Capture, Changes, Fleet, Folders, Kill, Resume, Resumed, Session, SessionFolders, SessionView, SessionWatch,
    Sessions, Spawn, Type,
};
use agentmoot_protocol::render::count;
use agentmoot_protocol::{Code, Error, Id, Kind, Result, limits, wire};
use serde::Serialize;

use super::start::Starter;
use super::{ANY, Reply, record};
use crate::calls::{Call, Progress, Step};
use crate::state::State;

/// Has a handler wait for a new daemon's first listing, unless tmux stalls.
pub fn surveyed<O: Operation>(
    handle: fn(&mut State, &mut Call, &O) -> Result<Progress>,
) -> impl Fn(&State, &mut Group, &Call, O) -> Result<Step> {
    move |_, _, _, op| {
        Ok(Box::new(move |state, call| {
            let until = state.started + limits::SURVEY;
            let waits = !state.sessions.is_surveyed && (state.started..until).contains(&state.now);
            if waits { Ok(Progress::Await(ANY, until)) } else { handle(state, call, &op) }
        }))
    }
}

pub fn spawn(state: &mut State, call: &mut Call, op: &Spawn) -> Result<Progress> {
    // A retry finds the session that it started.
    let id = state.keyed_id(call.caller.member, call.key.as_str());
    if state.sessions.busy.contains_key(&id) {
        return wait(state, call, id);
    }
    if let Some(entry) = state.sessions.all.get(&id) {
        return done(&entry.shown);
    }
    agent(call).map_or(Ok(()), |agent| state.admit_helper(id, agent))?;
    state.spawn_session(id, op, starter(state, call)?, answer(call));
    Ok(Progress::Elsewhere)
}

pub fn sessions(state: &mut State, call: &mut Call, _: &Sessions) -> Result<Progress> {
    let sessions = state.sessions.listed(agent(call)).into_iter().map(|entry| entry.shown.clone()).collect();
    done(&Fleet { sessions, unreached: Vec::new() })
}

pub fn capture(state: &mut State, call: &mut Call, op: &Capture) -> Result<Progress> {
    let id = state.find_session(&op.session, agent(call))?;
    state.capture_session(id, op.lines, call.caller.reader.page(), answer(call));
    Ok(Progress::Elsewhere)
}

pub fn type_into(state: &mut State, call: &mut Call, op: &Type) -> Result<Progress> {
    let id = state.find_session(&op.session, agent(call))?;
    state.type_into_session(id, call.key, op.clone(), state.actor_at(call.front, call.caller.member), answer(call));
    Ok(Progress::Elsewhere)
}

pub fn kill(state: &mut State, call: &mut Call, op: &Kill) -> Result<Progress> {
    let id = state.find_session(&op.session, agent(call))?;
    if state.sessions.busy.contains_key(&id) {
        return wait(state, call, id);
    }
    state.kill_session(id, state.actor_at(call.front, call.caller.member), answer(call));
    Ok(Progress::Elsewhere)
}

pub fn resume(state: &mut State, call: &mut Call, op: &Resume) -> Result<Progress> {
    let reply = answer(call);
    match &op.session {
        Some(session) => {
            let reply = move |state: &mut State, one: Result<Session>| {
                reply(state, one.map(|session| Resumed { sessions: vec![session] }))
            };
            state.resume_session(state.find_session(session, agent(call))?, starter(state, call)?, Box::new(reply));
        }
        None => resume_each(state, state.lost_sessions(), starter(state, call)?, Vec::new(), reply),
    }
    Ok(Progress::Elsewhere)
}

/// One that fails holds back no other.
fn resume_each(
    state: &mut State,
    mut left: Vec<Id>,
    starter: Starter,
    mut outcomes: Vec<Result<Session>>,
    reply: Reply<Resumed>,
) {
    let Some(id) = left.pop() else {
        let resumed = outcomes.iter().flatten().count();
        let failed: Vec<_> = outcomes.iter().rev().filter_map(|outcome| outcome.as_ref().err()).collect();
        let outcome = match failed.first() {
            None => Ok(Resumed { sessions: outcomes.into_iter().rev().flatten().collect() }),
            Some(first) => {
                let problems: Vec<_> = failed.iter().map(|error| &*error.message).collect();
                let problem = format!("resumed {}, but not {}", count(resumed, "session"), problems.join("; nor "));
                Err(first.code.error(problem, &first.hint))
            }
        };
        return reply(state, outcome);
    };
    let name = state.name_of_session(id).map_or_else(|| id.to_string(), |name| name.to_string());
    let (this, next) = (starter.clone(), move |state: &mut State, outcome: Result<Session>| {
        outcomes.push(outcome.map_err(|error| Error { message: format!("{name}: {}", error.message), ..error }));
        resume_each(state, left, starter, outcomes, reply);
    });
    state.resume_session(id, this, Box::new(next));
}

pub fn watch(state: &mut State, call: &mut Call, op: &SessionWatch) -> Result<Progress> {
    let cursor = state.sessions.changed;
    if op.after == Some(cursor) && state.now < call.until {
        return Ok(Progress::Await(ANY, call.until));
    }
    let (entries, after) = (state.sessions.listed(None), op.after.filter(|after| *after <= cursor));
    let changed = entries.iter().filter(|entry| Some(entry.changed) > after).map(|entry| entry.shown.id).collect();
    let sessions = entries.into_iter().map(|entry| entry.shown.clone()).collect();
    done(&Changes { changed, sessions, unreached: Vec::new(), cursor })
}

pub fn view(state: &State, group: &mut Group, call: &Call, op: SessionView) -> Result<Step> {
    let (after, mut viewing) = (op.after, None);
    let mut begin = surveyed(begin_viewing)(state, group, call, op)?;
    Ok(Box::new(move |state, call| {
        // Only once: a later call of the same front may have moved on.
        let id = match viewing {
            Some(id) => id,
            None => match begin(state, call)? {
                Progress::Await(id, _) if id != ANY => *viewing.insert(id),
                progress => return Ok(progress),
            },
        };
        state.sessions.entry(id)?;
        match state.frame_after(id, after.filter(|_| state.now < call.until)) {
            Some(frame) => done(&frame),
            None => wait(state, call, id),
        }
    }))
}

fn begin_viewing(state: &mut State, call: &mut Call, op: &SessionView) -> Result<Progress> {
    let id = state.find_session(&op.session, agent(call))?;
    state.view_session(call.front, id, op.viewport);
    Ok(Progress::Await(id, call.until))
}

pub fn folders(state: &mut State, _: &mut Call, _: &SessionFolders) -> Result<Folders> {
    record::recent_folders(&state.mesh).map(|folders| Folders { folders })
}

fn agent(call: &Call) -> Option<MemberId> {
    (call.caller.kind != Kind::Person).then_some(call.caller.member)
}

/// An agent's shell could set `PATH` or `LD_PRELOAD`, which its person would approve unseen. Its server's
/// variables are from that person's settings.
fn starter(state: &State, call: &Call) -> Result<Starter> {
    let (member, caller) = (call.caller.member, call.caller.process);
    if let Some(visitor) = state.visitor(call.front) {
        return Ok(Starter::visiting(member, visitor));
    }
    let holder = state.agents.get(&member).and_then(|agent| agent.record.holder.as_ref());
    let server = holder.map(|holder| holder.server).filter(|server| server.is_alive());
    let process = server.or(caller).ok_or_else(|| {
        Code::Unavailable.error(
            "the daemon cannot see this process, whose variables the session needs",
            "Run `moot daemon stop`, and start it outside any sandbox.",
        )
    })?;
    Ok(Starter { member, process: Some(process), folder: caller.and_then(Process::folder), visitor: None })
}

fn done(output: &impl Serialize) -> Result<Progress> {
    Ok(Progress::Done(wire::encode(output)))
}

fn wait(state: &State, call: &Call, id: Id) -> Result<Progress> {
    if state.now >= call.until {
        return Err(Code::Timeout.error("the session's terminal does not answer", "Try again."));
    }
    Ok(Progress::Await(id, call.until))
}

fn answer<T: Serialize>(call: &Call) -> Reply<T> {
    let (front, ticket, spec) = (call.front, call.ticket, call.spec);
    Box::new(move |state, outcome| match outcome {
        Ok(output) => state.answer(front, ticket, Ok(wire::encode(&output)), Vec::new()),
        Err(error) => state.decline(front, ticket, spec, error),
    })
}
