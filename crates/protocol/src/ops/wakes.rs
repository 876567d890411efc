//! Stopping and resuming wakes, and what they have cost.

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::catalogue::{Effect, Entry, Operation, Site, Spec};
use crate::render::{Page, Render, count};
use crate::{Address, Span, Target, Timestamp};

pub(super) const ALL: &[Entry] = &[Entry::of::<WakesPause>(), Entry::of::<WakesResume>(), Entry::of::<Cost>()];

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct WakesPause {
    /// One agent; without it, all on this machine
    pub agent: Option<Target>,
}

impl Operation for WakesPause {
    const SPEC: Spec =
        Spec::new(Site::Daemon, "wakes.pause", "Stop all mail from waking agents; it waits for them", "wakes pause")
            .changes(Effect::Mesh);
    type Output = Waking;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct WakesResume {
    /// One agent; without it, all on this machine
    pub agent: Option<Target>,
}

impl Operation for WakesResume {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "wakes.resume",
        "Wake agents again after a pause, a loop or a spent budget, and renew their budgets",
        "wakes resume",
    )
    .changes(Effect::Mesh);
    type Output = Waking;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Waking {
    /// `None` stands for every agent of the machine.
    pub agent: Option<Address>,
    pub paused: bool,
}

impl Render for Waking {
    fn render(&self, page: &mut Page) {
        let whom = self.agent.as_ref().map_or("every agent here", |agent| agent.name().as_str());
        match self.paused {
            true => page.line(format_args!("Wakes are paused for {whom}. Mail waits until `moot wakes resume`.")),
            false => page.line(format_args!("Mail wakes {whom} again.")),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, Args)]
#[serde(default)]
pub struct Cost {
    /// How far back to count; a day unless given
    #[arg(long, value_name = "T")]
    pub since: Option<Span>,
}

impl Operation for Cost {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "cost",
        "Show the wakes and estimated tokens that mail cost this machine's agents, by sender, channel and thread",
        "cost --since 7d",
    );
    type Output = Bill;
}

/// Each list has the dearest first, and is cut short; the total is not.
#[derive(Debug, Serialize, Deserialize)]
pub struct Bill {
    pub since: Timestamp,
    pub total: Spending,
    pub senders: Vec<Item>,
    pub channels: Vec<Item>,
    /// Each is named by the id of its first message.
    pub threads: Vec<Item>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Item {
    pub name: String,
    #[serde(flatten)]
    pub spending: Spending,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Spending {
    pub wakes: usize,
    /// A message counts each time that an agent is shown it.
    pub messages: usize,
    pub tokens: usize,
}

impl std::ops::AddAssign for Spending {
    fn add_assign(&mut self, more: Self) {
        self.wakes += more.wakes;
        self.messages += more.messages;
        self.tokens += more.tokens;
    }
}

impl Spending {
    fn cells(self) -> [String; 3] {
        [count(self.wakes, "wake"), count(self.messages, "message"), format!("~{}", count(self.tokens, "token"))]
    }
}

impl Render for Bill {
    fn render(&self, page: &mut Page) {
        page.line(format_args!("Since {}: {}", self.since.local("%F %R"), self.total.cells().join(", ")));
        for (title, items) in [("sender", &self.senders), ("channel", &self.channels), ("thread", &self.threads)] {
            if !items.is_empty() {
                page.line(format_args!("\nBy {title}"));
            }
            page.table(items.iter().map(|item| {
                let [wakes, messages, tokens] = item.spending.cells();
                [format!("  {}", item.name), wakes, messages, tokens]
            }));
        }
        page.aside("\nTokens are the mail alone, at 4 bytes each and 40 a message. A wake also costs a whole turn.");
    }
}
