//! The hub: for each mesh its members, its rooms and one ordered log.
//!
//! A handler is a plain function over a [`Tx`] (a change) or a [`Mesh`] (a read). The hub has no
//! thread and no socket of its own: whoever hosts it owns the [`Store`] and calls it from one thread.

mod channels;
mod event;
pub mod log;
pub mod members;
pub mod posts;
pub mod retention;
pub mod rooms;
mod roster;
mod routes;
pub mod store;

pub use event::{Event, MemberId, Origin, Post, RoomId, SeatId};
pub use log::Entry;
pub use members::Member;
pub use rooms::{Room, RoomKind, Seat};
pub use roster::Roster;
pub use routes::{Actor, Handler, handler};
pub use store::{Db, Group, Location, Mesh, MeshId, Store, Tx};
