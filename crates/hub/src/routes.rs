//! The operations that run at the hub, by name.

use std::collections::HashMap;
use std::sync::LazyLock;

use agentmoot_protocol::catalogue::{self, Operation};
use agentmoot_protocol::render::Reader;
use agentmoot_protocol::{Kind, Result, Timestamp, wire};

use crate::{MemberId, Mesh, Tx, channels};

/// Who calls, as vouched for by their machine. It comes from the connection, never from the input.
#[derive(Clone, Copy, Debug)]
pub struct Actor {
    pub member: MemberId,
    pub kind: Kind,
    pub reader: Reader,
    pub now: Timestamp,
}

type Change = dyn Fn(&mut Tx, &Actor, &[u8]) -> Result<Vec<u8>> + Send + Sync;
type Read = dyn Fn(&Mesh, &Actor, &[u8]) -> Result<Vec<u8>> + Send + Sync;

/// An operation's handler, from its input to its output in their wire forms.
pub enum Handler {
    Change(Box<Change>),
    Read(Box<Read>),
}

pub fn handler(name: &str) -> Option<&'static Handler> {
    static HANDLERS: LazyLock<HashMap<&str, Handler>> =
        LazyLock::new(|| HashMap::from([change(channels::create), change(channels::leave), read(channels::list)]));
    HANDLERS.get(name)
}

fn change<O: Operation>(handle: fn(&mut Tx, &Actor, O) -> Result<O::Output>) -> (&'static str, Handler) {
    (
        O::SPEC.name,
        Handler::Change(Box::new(move |tx, actor, input| {
            Ok(wire::encode(&handle(tx, actor, catalogue::open(input)?)?))
        })),
    )
}

fn read<O: Operation>(handle: fn(&Mesh, &Actor, O) -> Result<O::Output>) -> (&'static str, Handler) {
    (
        O::SPEC.name,
        Handler::Read(Box::new(move |mesh, actor, input| {
            Ok(wire::encode(&handle(mesh, actor, catalogue::open(input)?)?))
        })),
    )
}
