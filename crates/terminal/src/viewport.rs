//! Decides the size of a terminal that several look at.

use agentmoot_protocol::terminal::Size;

use crate::Pane;

/// The size to hold a terminal at, or none to let it go. `None` if it is right as it is.
pub fn change(viewport: Option<Size>, pane: &Pane) -> Option<Option<Size>> {
    let wanted = viewport.map(|viewport| pane.attached.map_or(viewport, |attached| viewport.within(attached)));
    let is_right = match wanted {
        Some(size) => pane.is_held && pane.size == size,
        None => !pane.is_held && (pane.attached.is_some() || pane.size == Size::USUAL),
    };
    (!is_right && pane.process.is_some()).then_some(wanted)
}
