//! The words that every part of moot shares: names, addresses, messages, errors, limits, the
//! catalogue of operations and the frames between a front and its daemon. Nothing here does I/O.

mod access;
mod address;
pub mod catalogue;
mod error;
pub mod hook;
mod id;
pub mod limits;
mod message;
mod name;
pub mod ops;
mod presence;
pub mod prompt;
pub mod quote;
pub mod rank;
pub mod render;
mod string_type;
pub mod terminal;
mod time;
pub mod wire;

pub use access::{UserRole, Visibility};
pub use address::{Address, LOCAL, Place, Target, Targets};
pub use error::{Code, Error, Result};
pub use id::{Id, Seq};
pub use message::{Kind, Level, Message, Priority, Relay, State};
pub use name::{Name, nearest};
pub use presence::{Activity, Halt, Mode, Obstacle, Status};
pub use time::{Span, Timestamp};
