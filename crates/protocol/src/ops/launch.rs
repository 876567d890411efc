//! Starting a coding agent wired up, with no install.

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Silence;
use crate::Name;
use crate::catalogue::{Effect, Entry, Operation, Site, Spec};

/// Each client's command: its name, doc line and example.
const CLIENTS: [(&str, &str, &str); 4] = [
    (
        "claude",
        "Start Claude Code wired up, with no install needed",
        "claude --name api --channels build -- --continue",
    ),
    ("codex", "Start Codex wired up, with no install needed", "codex --name reviewer --groups backend"),
    ("gemini", "Start Gemini CLI wired up", "gemini --name docs"),
    ("opencode", "Start OpenCode wired up, with no install needed", "opencode --name web"),
];

pub(super) const ALL: &[Entry] =
    &[Entry::of::<Launch<0>>(), Entry::of::<Launch<1>>(), Entry::of::<Launch<2>>(), Entry::of::<Launch<3>>()];

/// The known client that a program is, by its file's name.
pub fn client_of(program: &str) -> Option<&'static str> {
    CLIENTS.into_iter().map(|(name, ..)| name).find(|name| program.rsplit('/').next() == Some(name))
}

/// Starts the client with this place in the list.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Launch<const CLIENT: usize> {
    /// The agent's name; without it, the project folder's
    #[arg(long)]
    pub name: Option<Name>,
    /// Groups to join, each as NAME or NAME:ROLE
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    pub groups: Vec<String>,
    /// Channels to join; one that does not exist is created
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    pub channels: Vec<crate::Target>,
    /// The client's own arguments
    #[arg(last = true, value_name = "ARGS")]
    pub arguments: Vec<String>,
}

impl<const CLIENT: usize> Operation for Launch<CLIENT> {
    const SPEC: Spec =
        Spec::new(Site::Front, CLIENTS[CLIENT].0, CLIENTS[CLIENT].1, CLIENTS[CLIENT].2).changes(Effect::Host);
    type Output = Silence;
}
