//! What makes it safe to walk away from agents that can wake each other.
//!
//! At the sending end, [`door`] refuses a message, by the decisions of [`rates`] and [`chain`]. At the
//! receiving end, [`waking`] lets it wait, by the decisions of [`budgets`]; [`halts`] keeps it so until
//! the person resumes. [`cost`] tells them what the mail came to.

mod budgets;
mod chain;
mod cost;
mod door;
mod halts;
mod rates;
mod waking;

use std::cell::RefCell;

use agentmoot_hub::{Group, Mesh};
use agentmoot_protocol::{Result, wire};

pub use self::chain::Heard;
pub use self::cost::cost;
pub use self::door::{Attempt, slow_down};
pub use self::halts::{pause, resume, tell_trips};
pub use self::waking::Leave;
use crate::state::State;
use crate::writer::Effect;

pub struct Guards {
    /// Written while a round's changes are made, so that each send counts against the next.
    rates: RefCell<rates::Rates>,
    budgets: budgets::Budgets,
    are_budgets_saved: bool,
    halts: halts::Halts,
    costs: cost::Costs,
}

impl Guards {
    pub fn load(mesh: &Mesh) -> Result<Self> {
        let budgets: Option<Vec<u8>> = mesh.db.one("SELECT wakes FROM budgets", &[])?;
        Ok(Self {
            rates: RefCell::default(),
            budgets: budgets.map(|bytes| wire::decode(&bytes)).transpose()?.unwrap_or_default(),
            are_budgets_saved: true,
            halts: halts::Halts::load(mesh)?,
            costs: cost::Costs::default(),
        })
    }
}

/// Saves budgets and costs, in the commit that saves the marks. Costs that a full disk refuses are dropped.
pub fn save(state: &mut State, group: &mut Group) -> Effect {
    let (costs, were_saved) = (state.guards.costs.take(), std::mem::replace(&mut state.guards.are_budgets_saved, true));
    let saved = group.change(|tx| {
        if !were_saved {
            let sql = "INSERT OR REPLACE INTO budgets (id, wakes) VALUES (1, ?1)";
            tx.db.run(sql, &[&wire::encode(&state.guards.budgets)])?;
        }
        cost::save(tx, &costs)
    });
    Box::new(move |state, committed| state.guards.are_budgets_saved &= were_saved || committed.is_ok() && saved.is_ok())
}
