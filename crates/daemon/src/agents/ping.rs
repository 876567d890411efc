//! `ping`: times the way to an agent's MCP server and back. The agent itself is not disturbed.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use agentmoot_hub::Group;
use agentmoot_protocol::ops::status::{Ping, Pong};
use agentmoot_protocol::wire::{self, Response};
use agentmoot_protocol::{Code, Result};

use crate::calls::{Call, Progress, Step};
use crate::socket::FrontId;
use crate::state::State;

pub fn ping(state: &State, _: &mut Group, call: &Call, op: Ping) -> Result<Step> {
    static PINGS: AtomicU64 = AtomicU64::new(1);
    let (member, address) = state.resolve_agent(call, &op.agent).map(|member| (member.id, member.address.clone()))?;
    let (ping, mut sent) = (PINGS.fetch_add(1, Ordering::Relaxed), None::<Instant>);
    Ok(Box::new(move |state, call| {
        let name = address.name();
        let server = state.agent(member)?.server.and_then(|server| Some((server, state.fronts.get(&server)?.pong)));
        let (server, pong) = server.ok_or_else(|| {
            Code::Unavailable.error(format!("{name} is offline"), "Mail for it waits until it is back.")
        })?;
        match sent {
            Some(sent) if pong >= ping => {
                let (status, wakeable) = (state.standing(member).status, state.is_wakeable(member));
                let round_trip_ms = sent.elapsed().as_micros() as f64 / 1000.0;
                return Ok(Progress::Done(wire::encode(&Pong {
                    address: address.clone(),
                    status,
                    wakeable,
                    round_trip_ms,
                })));
            }
            _ if state.now >= call.until => {
                return Err(Code::Timeout.error(
                    format!("the MCP server of {name} does not answer"),
                    "Its process may be suspended: look at its terminal.",
                ));
            }
            Some(_) => {}
            None => {
                sent = Some(Instant::now());
                state.respond(server, &Response::Ping { ping });
            }
        }
        Ok(Progress::Wait)
    }))
}

impl State {
    pub fn pong(&mut self, front: FrontId, ping: u64) {
        self.fronts.entry(front).and_modify(|front| front.pong = ping);
        self.stirred = true;
    }
}
