//! The daemon's main loop, which works in rounds:
//!
//! 1. Take the jobs that are waiting, and make their changes in one transaction.
//! 2. Commit, with one fsync for all.
//! 3. Follow the new log entries into the mailboxes, and run each job's effect.
//! 4. Wake whoever needs it, and flush the sockets.
//!
//! Step 1 sees the state but cannot change it, so a failed commit leaves nothing to undo. It ends
//! early after a job that changes who is here, so that the next job never decides on old facts.

use std::collections::VecDeque;
use std::fs::File;
use std::time::Instant;

use agentmoot_host::file;
use agentmoot_hub::{Group, Store};
use agentmoot_protocol::wire::Request;
use agentmoot_protocol::{Activity, Result, Timestamp, limits};

use crate::jobs::{Job, Queue};
use crate::state::State;
use crate::{agents, approvals, calls, chores, teams, wake};

/// What a job does after the commit, given how the commit went.
pub type Effect = Box<dyn FnOnce(&mut State, &Result<()>)>;

/// An effect that does not depend on the commit.
pub fn then(effect: impl FnOnce(&mut State) + 'static) -> Effect {
    Box::new(|state, _| effect(state))
}

pub fn run(store: &mut Store, state: &mut State, queue: &mut Queue, lock: &File) {
    let mut waiting = await_servers(store, state, queue);
    while !state.stopping {
        if waiting.is_empty() {
            let limit = state.next_deadline().map(|deadline| (deadline - Timestamp::now()).into());
            waiting.extend(queue.wait(limit).into_iter().flatten());
        }
        // Whatever it accepted now would go to a file that no other daemon can open.
        if file::is_deleted(lock) {
            return;
        }
        round(store, state, |in_haste| {
            if waiting.is_empty() {
                waiting.extend(queue.ready()?);
            }
            waiting.pop_front_if(|job| !in_haste || job.is_hasty())
        });
    }
    state.chores.plan(chores::Chore::SaveMarks, state.now);
    state.chores.plan(chores::Chore::AuditAll, state.now);
    round(store, state, |_| None);
    tracing::info!("stopped");
}

/// Gives the servers of the last daemon a moment to say hello again, and returns the calls that came
/// meanwhile. Answered sooner, those would find running agents offline, and their last pushes unknown.
/// The teams get the same moment to catch up, or their newest members would be unknown.
fn await_servers(store: &mut Store, state: &mut State, queue: &mut Queue) -> VecDeque<Job> {
    let (expected, deadline) = (state.with_running_server(), Instant::now() + limits::RECONNECTING.into());
    let mut held = VecDeque::new();
    while !state.stopping
        && (expected.iter().any(|member| state.wake_of(*member).is_none())
            || state.teams.is_connecting()
            || state.prompts.expects_fronts())
        && let Some(left) = deadline.checked_duration_since(Instant::now())
        && let Some(jobs) = queue.wait(Some(left))
    {
        for job in jobs {
            if matches!(job, Job::Request(_, Request::Call(_) | Request::Cancel { .. }) | Job::Closed(_)) {
                held.push_back(job);
            } else {
                let mut job = Some(job);
                round(store, state, |_| job.take());
            }
        }
    }
    held
}

/// `next` is told when the round will commit without an fsync, and must then give only jobs that allow that.
fn round(store: &mut Store, state: &mut State, mut next: impl FnMut(bool) -> Option<Job>) {
    state.read_clock();
    state.refresh_settings();
    let mut group = store.group(state.now);
    let mut effects = chores::prepare(state, &mut group);
    let chores = effects.len();
    while effects.len() < limits::GROUP
        && let Some(job) = next(group.is_hasty())
    {
        let before = group.entries().len();
        effects.push(prepare(state, &mut group, job));
        let is_full = group.is_hasty() && group.entries().len() >= limits::LETTER_GROUP;
        if state.outdated.take() || is_full || group.entries()[before..].iter().any(|entry| entry.post().is_none()) {
            break;
        }
    }
    let is_durable = !group.is_hasty();
    let committed = state.commit_audited(group).inspect_err(|error| tracing::error!(%error, "cannot commit"));
    state.read_clock();
    state.reload_teams();
    let committed = committed.map(|entries| state.follow(entries));
    state.anchor_audit(is_durable);
    if effects.len() > chores {
        state.plan_announcement();
    }
    for effect in effects {
        effect(state, &committed);
    }
    state.finish_round();
}

fn prepare(state: &State, group: &mut Group, job: Job) -> Effect {
    let (front, request) = match job {
        Job::Request(front, request) => (front, request),
        Job::Opened(newcomer) => return agents::greet(state, group, *newcomer),
        Job::Closed(front) => return agents::close(state, group, front),
        Job::Link(link, news) => return teams::hear(state, group, link, news),
        Job::Entered(entered) => return teams::enrol::entered(state, group, *entered),
        Job::Posted(job) => return job(state, group),
        Job::Stop => return then(|state| state.stopping = true),
    };
    match request {
        Request::Hello(_) => unreachable!("a hello arrives as `Job::Opened`"),
        Request::Call(call) => calls::prepare(state, group, front, call),
        Request::Hook { ticket, hook, facts, call } => wake::hook(state, group, front, ticket, hook, facts, call),
        Request::Relay { ticket, prompt } => approvals::prompts::relay(state, group, front, ticket, prompt),
        Request::Seen { activity: Activity::Gone } => agents::leave(state, group, front),
        Request::Seen { activity } => then(move |state| state.seen(front, activity)),
        Request::Shows(conversations) => agents::shows(state, group, front, conversations),
        Request::Read { ticket, mail } => then(move |state| state.confirm_read(front, ticket, &mail)),
        Request::Cancel { ticket } => then(move |state| state.cancel(front, Some(ticket))),
        Request::Listen { wake, pushed } => then(move |state| state.listen(front, wake, pushed)),
        Request::Pushed { through } => then(move |state| state.pushed(front, through)),
        Request::Rang { bell, outcome } => then(move |state| state.rang(front, bell, outcome)),
        Request::Pong { ping } => then(move |state| state.pong(front, ping)),
        Request::Stop { ticket } => then(move |state| state.stop(front, ticket)),
    }
}
