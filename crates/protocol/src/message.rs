use clap::ValueEnum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, FromRepr};

use crate::{Address, Id, Targets, Timestamp};

/// A message, as it is stored and as it is read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub id: Id,
    /// The sender's address when it was sent.
    pub from: Address,
    pub from_kind: Kind,
    /// Every destination, in full.
    pub to: Targets,
    pub text: String,
    pub priority: Priority,
    pub at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<Id>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_reply: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    /// Set for one reader, on delivery, when that reader may do less than act on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub level: Option<Level>,
}

impl Message {
    pub fn is_stale(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }
}

/// What stands behind an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, FromRepr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Agent = 0,
    Person = 1,
    /// moot itself, telling a sender what became of a message.
    Notice = 2,
}

/// How soon a message interrupts: `now` at the next tool boundary, `next` when the agent is idle,
/// `low` never.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ValueEnum, Display, FromRepr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Priority {
    Now = 0,
    #[default]
    Next = 1,
    Low = 2,
}

impl Priority {
    pub const ALL: [Self; 3] = [Self::Now, Self::Next, Self::Low];
}

/// What an agent may do about incoming mail, from nothing to everything that its client permits.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    ValueEnum,
    Display,
    FromRepr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Level {
    Mute = 0,
    Notify = 1,
    Converse = 2,
    #[default]
    Act = 3,
}

/// How far a message has come towards one recipient.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    /// In the mesh's log.
    Stored,
    /// On the recipient's machine, waiting.
    Arrived,
    /// Handed to the recipient's client, which gave no proof.
    Pushed,
    /// It entered the model's context, or a reader's output was written.
    Read,
    /// A reply names it.
    Answered,
    /// It will never be read.
    Refused,
    /// The time that its sender set ran out first.
    Expired,
}
