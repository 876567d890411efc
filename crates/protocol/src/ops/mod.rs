//! The operations, one module a family. Each is an input struct, its [`Operation`] declaration, and
//! an output that can [`Render`] itself. A field's doc comment is its help and its schema's
//! description, so models pay for every word of it.
//!
//! [`Operation`]: crate::catalogue::Operation

pub mod agents;
pub mod approvals;
pub mod audit;
pub mod channels;
pub mod config;
pub mod daemon;
pub mod grants;
pub mod history;
pub mod launch;
pub mod levels;
pub mod mail;
pub mod members;
pub mod moderation;
pub mod serve;
pub mod sessions;
pub mod setup;
pub mod status;
pub mod teams;
pub mod tui;
pub mod wakes;
pub mod worktrees;

use serde::{Deserialize, Serialize};

use crate::catalogue::Entry;
use crate::render::{Page, Render};
use crate::{Code, Result, limits};

pub(crate) const FAMILIES: &[&[Entry]] = &[
    mail::ALL,
    agents::ALL,
    channels::ALL,
    moderation::ALL,
    history::ALL,
    status::ALL,
    tui::ALL,
    approvals::ALL,
    grants::ALL,
    audit::ALL,
    wakes::ALL,
    teams::ALL,
    members::ALL,
    levels::ALL,
    sessions::ALL,
    launch::ALL,
    setup::ALL,
    worktrees::ALL,
    config::ALL,
    daemon::ALL,
    serve::ALL,
];

/// The output of an operation that has nothing to say, or has said it on its own.
#[derive(Debug, Serialize, Deserialize)]
pub struct Silence {}

impl Render for Silence {
    fn render(&self, _: &mut Page) {}
}

/// Refuses a topic, role or the like that is too long for one line of a listing.
pub fn check_label(what: &str, label: Option<&str>) -> Result<()> {
    match label.map(str::len) {
        Some(length) if length > limits::LABEL => Err(Code::TooLarge
            .error(format!("the {what} has {length} bytes, and the limit is {}", limits::LABEL), "Shorten it.")),
        _ => Ok(()),
    }
}
