//! The terminal interface, and the stream that keeps it up to date.

use std::collections::BTreeMap;

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Silence;
use super::agents::Peer;
use super::channels::Listing;
use crate::catalogue::{Entry, Operation, Site, Spec};
use crate::render::{self, Page, Render};
use crate::{Address, Id, Span, Target};

pub(super) const ALL: &[Entry] = &[Entry::of::<Tui>(), Entry::of::<Overview>()];

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Tui {}

impl Operation for Tui {
    const SPEC: Spec = Spec::new(
        Site::Front,
        "tui",
        "Watch and steer all agents on one screen; bare moot does too, once set up",
        "tui",
    );
    type Output = Silence;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Overview {
    /// The cursor of an earlier answer: wait until something differs from that
    #[arg(long, value_name = "CURSOR")]
    pub after: Option<Id>,
}

impl Operation for Overview {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "overview",
        "Watch agents, channels and what waits for you, as they change",
        "overview",
    )
    .stream();
    type Output = Snapshot;

    fn wait(&self) -> Span {
        Span::days(1)
    }

    fn then(&self, output: &Snapshot) -> Option<Self> {
        Some(Self { after: Some(output.cursor) })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Snapshot {
    /// Stands for all the rest.
    pub cursor: Id,
    pub person: Address,
    pub peers: Vec<Peer>,
    /// The other people of the person's teams.
    pub people: Vec<Target>,
    /// Channels, and then groups.
    pub rooms: Vec<Listing>,
    /// The person's own mail.
    pub unread: usize,
    pub received: usize,
    /// It changes whenever `approvals` may answer otherwise, for any of the person's machines.
    pub approvals_revision: Id,
}

impl Render for Snapshot {
    fn render(&self, page: &mut Page) {
        let mut agents = BTreeMap::new();
        self.peers.iter().for_each(|peer| *agents.entry(peer.status).or_default() += 1);
        let agents = if agents.is_empty() { "no agents".into() } else { super::status::by_status(&agents) };
        page.line(format_args!("{}  {agents}; {}", page.now.local("%T"), render::unread(self.unread)));
    }
}
