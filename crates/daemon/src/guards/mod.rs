//! What makes it safe to walk away from agents that can wake each other.
//!
//! [`door`] refuses a message at the sending end, by the decisions of [`rates`] and [`chain`].

mod chain;
mod door;
mod rates;

use std::cell::RefCell;

pub use self::chain::Heard;
pub use self::door::{Attempt, slow_down};

#[derive(Default)]
pub struct Guards {
    /// Written while a round's changes are made, so that each send counts against the next.
    rates: RefCell<rates::Rates>,
}
