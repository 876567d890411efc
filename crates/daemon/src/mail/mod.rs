//! Mail: sending it, keeping track of who has had it, and saying so truthfully.

mod expiry;
mod inbox;
mod lane;
mod mailbox;
mod send;
mod tail;
mod trace;

pub use self::expiry::expire;
pub use self::inbox::{get, inbox, save_marks};
pub use self::lane::Step;
pub use self::mailbox::{Filter, Mailbox};
pub use self::send::{notice, send};
pub use self::tail::tail;
pub use self::trace::trace;
