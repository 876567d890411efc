//! Mail: sending it, keeping track of who has had it, and saying so truthfully.

mod address;
mod expiry;
mod held;
mod inbox;
mod lane;
mod mailbox;
mod marks;
mod questions;
mod retract;
mod send;
mod store;
mod summary;
mod trace;

pub use self::address::Way;
pub use self::expiry::expire;
pub use self::held::Draft;
pub use self::inbox::{at_level, get, inbox};
pub use self::lane::{Step, Terms};
pub use self::mailbox::{Backlog, Filter, Mailbox};
pub use self::marks::save_marks;
pub use self::questions::{follow_up, watch};
pub use self::retract::retract;
pub use self::send::send;
pub use self::store::{notice, report, store, tell};
pub use self::trace::trace;
