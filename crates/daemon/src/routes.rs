//! Which function handles each operation. The hub's own are found by name, and need no line here.

use std::collections::HashMap;
use std::sync::LazyLock;

use agentmoot_hub::{Group, Handler, Tx};
use agentmoot_protocol::catalogue::{self, Operation, Spec};
use agentmoot_protocol::{Code, Result, wire};

use crate::calls::{Call, Progress, Step};
use crate::state::State;
use crate::{agents, channels, history, mail, overview, settings};

fn own() -> Vec<Route> {
    vec![
        Route::new(mail::send),
        waiting(mail::inbox),
        waiting(history::tail),
        aside(history::history),
        aside(history::search),
        live(mail::get),
        live(mail::trace),
        change(mail::retract),
        change(mail::watch),
        live(agents::peers),
        live(agents::whoami),
        change(agents::set_profile),
        change(agents::set_presence),
        Route::new(agents::ping),
        live(overview::info),
        live(overview::stats),
        change(agents::rename),
        change(agents::remove),
        change(channels::join),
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
    static ROUTES: LazyLock<HashMap<&str, Route>> = LazyLock::new(|| {
        let of_hub = catalogue::entries()
            .iter()
            .filter_map(|entry| Some(to_hub(entry.spec, agentmoot_hub::handler(entry.spec.name)?)));
        own().into_iter().chain(of_hub).map(|route| (route.spec.name, route)).collect()
    });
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

/// Changes the store, once for each key. What it stored of any agent is then read again.
fn change<O: Operation>(handle: fn(&State, &mut Tx, &Call, O) -> Result<O::Output>) -> Route {
    let start = move |state: &State, group: &mut Group, call: &Call, input: Vec<u8>| -> Result<Step> {
        let mut output =
            once(group, call, &input, |tx| Ok(wire::encode(&handle(state, tx, call, catalogue::open(&input)?)?)))?;
        state.outdated.set(true);
        let rewritten = state.rewritten.take();
        Ok(Box::new(move |state, call| {
            rewritten.into_iter().chain([call.caller.member]).for_each(|member| state.reload(member));
            Ok(Progress::Done(std::mem::take(&mut output)))
        }))
    };
    Route { spec: &O::SPEC, start: Box::new(start) }
}

/// The link to the hub. For `local` it is a function call, inside the daemon's own transaction.
fn to_hub(spec: &'static Spec, handler: &'static Handler) -> Route {
    let start = move |state: &State, group: &mut Group, call: &Call, mut input: Vec<u8>| -> Result<Step> {
        let actor = call.caller.actor(state.now);
        Ok(match handler {
            Handler::Change(change) => {
                let mut output = once(group, call, &input, |tx| change(tx, &actor, &input))?;
                Box::new(move |_, _| Ok(Progress::Done(std::mem::take(&mut output))))
            }
            Handler::Read(read) => Box::new(move |state, call| {
                let input = std::mem::take(&mut input);
                state.read_aside(call, move |mesh| read(mesh, &actor, &input))
            }),
        })
    };
    Route { spec, start: Box::new(start) }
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
            assert_eq!(route(spec.name).is_ok(), spec.site != Site::Front, "{}", spec.name);
            assert_eq!(agentmoot_hub::handler(spec.name).is_some(), spec.site == Site::Hub, "{}", spec.name);
        }
    }
}
