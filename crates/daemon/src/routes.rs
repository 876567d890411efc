//! Which function handles each operation.

use std::collections::HashMap;
use std::sync::LazyLock;

use agentmoot_hub::{Group, MemberId, Tx};
use agentmoot_protocol::catalogue::{self, Operation, Spec};
use agentmoot_protocol::ops::setup::Skill;
use agentmoot_protocol::{Code, Error, Id, Result, wire};

use crate::calls::{Call, Progress, Step};
use crate::chores::Chore;
use crate::far::calls::anywhere;
use crate::sessions::calls::surveyed;
use crate::state::State;
use crate::writer::{Effect, then};
use crate::{agents, approvals, audit, channels, far, guards, history, mail, overview, sessions, settings, teams};

fn own() -> Vec<Route> {
    vec![
        Route::new(mail::send),
        waiting(mail::inbox),
        waiting(history::tail),
        aside(history::history),
        aside(history::search),
        live(mail::get),
        Route::new(mail::trace),
        Route::new(mail::retract),
        change(mail::watch),
        live(agents::peers),
        live(agents::whoami),
        change(agents::set_profile),
        change(agents::set_presence),
        Route::new(agents::ping),
        live(overview::info),
        live(overview::stats),
        Route::new(overview::overview),
        change(agents::rename),
        change(agents::remove),
        either(teams::channels::create, hub()),
        either(teams::channels::join, change(channels::join).start),
        either(teams::channels::leave, hub()),
        either(teams::channels::rename, hub()),
        either(teams::channels::delete, hub()),
        either(teams::channels::kick, hub()),
        live(channels::list),
        live(channels::who),
        at_hub(teams::channels::set_visibility),
        at_hub(teams::channels::admit),
        at_hub(teams::channels::shut_out),
        at_hub(teams::channels::ban),
        at_hub(teams::channels::unban),
        Route::new(teams::enrol::join),
        Route::new(teams::enrol::register),
        Route::new(teams::enrol::create),
        at_hub(teams::enrol::leave),
        at_hub(teams::enrol::agree),
        change(teams::enrol::bind),
        live(teams::status::list),
        Route::new(teams::status::status),
        // These answers hold a secret, which a retry derives again.
        Route::new(teams::members::invite),
        Route::new(teams::members::invite_machine),
        at_hub(teams::members::revoke),
        at_hub(teams::members::add_machine),
        at_hub(teams::members::remove_machine),
        at_hub(teams::members::remove_user),
        live(teams::members::invites),
        live(teams::members::machines),
        live(teams::members::users),
        change(teams::members::verify),
        change(teams::levels::set),
        live(teams::levels::show),
        Route::new(approvals::list),
        Route::new(approvals::approve),
        Route::new(approvals::deny),
        Route::new(approvals::ask),
        change(approvals::set_posture),
        change(approvals::grants::add),
        change(approvals::grants::remove),
        live(approvals::grants::list),
        in_front::<Skill>(),
        Route::new(audit::list),
        Route::new(audit::verify),
        Route::new(guards::pause),
        Route::new(guards::resume),
        live(guards::cost),
        Route::new(anywhere(surveyed(sessions::calls::spawn))),
        Route::new(far::fleet::list(surveyed(sessions::calls::sessions))),
        Route::new(anywhere(surveyed(sessions::calls::capture))),
        Route::new(anywhere(surveyed(sessions::calls::type_into))),
        Route::new(anywhere(surveyed(sessions::calls::kill))),
        Route::new(anywhere(surveyed(sessions::calls::resume))),
        Route::new(far::fleet::watch(surveyed(sessions::calls::watch))),
        Route::new(anywhere(sessions::calls::view)),
        live(sessions::calls::folders),
        live(settings::get),
        live(settings::set),
    ]
}

type Live<O, Output> = fn(&mut State, &mut Call, &O) -> Result<Output>;
type Start = dyn Fn(&State, &mut Group, &Call, Vec<u8>) -> Result<Step> + Send + Sync;

pub struct Route {
    pub spec: &'static Spec,
    /// Makes the call's change, if it has one, and returns what is left to do after the commit.
    pub start: Box<Start>,
}

pub fn route(name: &str) -> Result<&'static Route> {
    static ROUTES: LazyLock<HashMap<&str, Route>> =
        LazyLock::new(|| own().into_iter().map(|route| (route.spec.name, route)).collect());
    ROUTES.get(name).ok_or_else(|| {
        Code::NotFound.error(format!("the daemon has no operation {name:?}"), "`moot ops` lists the operations.")
    })
}

impl Route {
    fn new<O: Operation>(start: impl Fn(&State, &mut Group, &Call, O) -> Result<Step> + Send + Sync + 'static) -> Self {
        Self {
            spec: &O::SPEC,
            start: Box::new(move |state, group, call, input| start(state, group, call, catalogue::open(&input)?)),
        }
    }
}

/// Runs after the commit, with the daemon's state, and may say "not yet" until its deadline.
fn waiting<O: Operation>(handle: Live<O, Option<O::Output>>) -> Route {
    Route::new(move |_, _, _, op: O| {
        Ok(Box::new(move |state, call| {
            Ok(handle(state, call, &op)?.map_or(Progress::Wait, |output| Progress::Done(wire::encode(&output))))
        }))
    })
}

/// Runs after the commit, with the daemon's state.
fn live<O: Operation>(handle: Live<O, O::Output>) -> Route {
    Route::new(move |_, _, _, op: O| {
        Ok(Box::new(move |state, call| Ok(Progress::Done(wire::encode(&handle(state, call, &op)?)))))
    })
}

/// Runs after the commit, and hands the call to another thread.
fn aside<O: Operation + Clone>(handle: fn(&State, &Call, O) -> Result<Progress>) -> Route {
    Route::new(move |_, _, _, op: O| Ok(Box::new(move |state, call| handle(state, call, op.clone()))))
}

/// For what the front does itself, once the daemon has let an agent's call pass.
fn in_front<O: Operation>() -> Route {
    Route::new(|_, _, _, _: O| Ok(Box::new(|_, _| Ok(Progress::Done(Vec::new())))))
}

/// Changes the store, once for each key.
fn change<O: Operation>(handle: fn(&State, &mut Tx, &Call, O) -> Result<O::Output>) -> Route {
    let start = move |state: &State, group: &mut Group, call: &Call, input: Vec<u8>| {
        change_once(state, group, call, &input, |tx| handle(state, tx, call, catalogue::open(&input)?))
    };
    Route { spec: &O::SPEC, start: Box::new(start) }
}

/// What the change stored of any agent is then read again.
pub fn change_once<T: serde::Serialize>(
    state: &State,
    group: &mut Group,
    call: &Call,
    input: &[u8],
    change: impl FnOnce(&mut Tx) -> Result<T>,
) -> Result<Step> {
    let mut output = once(group, call, input, |tx| Ok(wire::encode(&change(tx)?)))?;
    state.outdated.set(true);
    let rewritten = state.rewritten.take();
    Ok(Box::new(move |state, call| {
        rewritten.into_iter().chain([call.caller.member]).for_each(|member| state.reload(member));
        Ok(Progress::Done(std::mem::take(&mut output)))
    }))
}

/// For what both a team and `local` have. The team's handler gives `None` if the call is not for it.
fn either<O: Operation>(
    team: impl Fn(&State, &mut Group, &Call, O) -> Result<Option<Step>> + Send + Sync + 'static,
    local: Box<Start>,
) -> Route {
    let start = move |state: &State, group: &mut Group, call: &Call, input: Vec<u8>| {
        // A retry gets its first answer, though the channel that it names may be gone by now.
        let is_retry = group.change(|tx| tx.has_answer(call.caller.member, call.key))?;
        let shared = if is_retry { None } else { team(state, group, call, catalogue::open(&input)?)? };
        match shared {
            Some(step) => Ok(keeping_answer(step, input)),
            None => local(state, group, call, input),
        }
    };
    Route { spec: &O::SPEC, start: Box::new(start) }
}

/// A change that only a team has, once for each key.
fn at_hub<O: Operation>(handle: fn(&State, &mut Group, &Call, O) -> Result<Step>) -> Route {
    let retry = change(|_, _, _, _: O| Err(Error::internal("a retry has no answer")));
    either(move |state, group, call, op| handle(state, group, call, op).map(Some), retry.start)
}

/// What a team's change answered. It is known only after the commit, so the next round stores it.
pub struct Answer {
    member: MemberId,
    key: Id,
    request: Vec<u8>,
    output: Vec<u8>,
}

fn keeping_answer(mut step: Step, input: Vec<u8>) -> Step {
    Box::new(move |state, call| {
        let progress = step(state, call)?;
        if let Progress::Done(output) = &progress {
            let request = [call.spec.name.as_bytes(), &input].concat();
            state.chores.answers.push(Answer {
                member: call.caller.member,
                key: call.key,
                request,
                output: output.clone(),
            });
            state.chores.plan(Chore::SaveAnswers, state.now);
        }
        Ok(progress)
    })
}

/// If this fails, a retry is still known by the id of its deed.
pub fn save_answers(state: &mut State, group: &mut Group) -> Effect {
    for Answer { member, key, request, output } in state.chores.answers.drain(..) {
        let _ = group.change(|tx| tx.once(member, key, &[&request], |_| Ok(output)));
    }
    then(|_| {})
}

/// The hub of `local` is a function call, inside the daemon's own transaction.
fn hub() -> Box<Start> {
    Box::new(|_, group, call, input| {
        let handler =
            agentmoot_hub::handler(call.spec.name).ok_or_else(|| Error::internal("the hub has no handler"))?;
        let mut output = once(group, call, &input, |tx| handler(tx, &call.caller.actor(), &input))?;
        Ok(Box::new(move |_, _| Ok(Progress::Done(std::mem::take(&mut output)))))
    })
}

fn once(
    group: &mut Group,
    call: &Call,
    input: &[u8],
    change: impl FnOnce(&mut Tx) -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    group.change(|tx| tx.once(call.caller.member, call.key, &[call.spec.name.as_bytes(), input], change))
}

#[cfg(test)]
mod tests {
    use agentmoot_protocol::catalogue::Site;

    use super::*;

    #[test]
    fn every_operation_has_its_handler_where_it_is_declared() {
        for spec in catalogue::entries().iter().map(|entry| entry.spec) {
            assert_eq!(route(spec.name).is_ok(), spec.site != Site::Front || spec.needs_grant(), "{}", spec.name);
            assert_eq!(agentmoot_hub::handler(spec.name).is_some(), spec.site == Site::Hub, "{}", spec.name);
        }
    }
}
