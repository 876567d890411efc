//! The operations that run at the hub, by name.

use std::collections::HashMap;
use std::sync::LazyLock;

use agentmoot_protocol::catalogue::{self, Operation};
use agentmoot_protocol::{Kind, Result, wire};

use crate::{MemberId, Tx, channels};

/// Who calls, as vouched for by their machine. It comes from the connection, never from the input.
#[derive(Clone, Copy, Debug)]
pub struct Actor {
    pub member: MemberId,
    pub kind: Kind,
}

/// An operation's handler, from its input to its output in their wire forms.
pub type Handler = dyn Fn(&mut Tx, &Actor, &[u8]) -> Result<Vec<u8>> + Send + Sync;

pub fn handler(name: &str) -> Option<&'static Handler> {
    static HANDLERS: LazyLock<HashMap<&str, Box<Handler>>> = LazyLock::new(|| {
        HashMap::from([
            change(channels::create),
            change(channels::leave),
            change(channels::rename),
            change(channels::delete),
            change(channels::kick),
        ])
    });
    HANDLERS.get(name).map(Box::as_ref)
}

fn change<O: Operation>(handle: fn(&mut Tx, &Actor, O) -> Result<O::Output>) -> (&'static str, Box<Handler>) {
    (O::SPEC.name, Box::new(move |tx, actor, input| Ok(wire::encode(&handle(tx, actor, catalogue::open(input)?)?))))
}
