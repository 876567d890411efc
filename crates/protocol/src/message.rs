use std::fmt;

use clap::ValueEnum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, FromRepr};

use crate::{Address, Id, LOCAL, Name, Place, Target, Targets, Timestamp};

/// A message, as it is stored and as it is read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub id: Id,
    /// The team that it came through. `None` stands for `local`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mesh: Option<Name>,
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
    /// An earlier message of the sender's that this one replaces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub supersedes: Option<Id>,
    /// When its sender took it back. Its text is then gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retracted_at: Option<Timestamp>,
    /// Its sender had read the words of this outsider before it wrote.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after_reading: Option<Address>,
    /// Set for one reader, on delivery, when that reader may do less than act on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub level: Option<Level>,
}

impl Message {
    /// A message with no text and nothing special about it.
    pub fn blank(id: Id, from: Address, from_kind: Kind, to: Targets, at: Timestamp) -> Self {
        Self {
            id,
            from,
            from_kind,
            to,
            at,
            text: String::new(),
            priority: Priority::Next,
            reply_to: None,
            no_reply: false,
            expires_at: None,
            supersedes: None,
            retracted_at: None,
            after_reading: None,
            mesh: None,
            level: None,
        }
    }

    /// Its sender and its destinations, each written so that an answer to it goes the same way.
    pub fn route(&self) -> (impl fmt::Display, impl fmt::Display) {
        let mesh = move |f: &mut fmt::Formatter| self.mesh.iter().try_for_each(|mesh| write!(f, "{mesh}:"));
        let to = move |f: &mut fmt::Formatter| {
            self.to.0.iter().enumerate().try_for_each(|(index, target)| {
                f.write_str(if index == 0 { "" } else { "," })?;
                mesh(f).and_then(|()| write!(f, "{target}"))
            })
        };
        (fmt::from_fn(move |f| mesh(f).and_then(|()| write!(f, "{}", self.from))), fmt::from_fn(to))
    }

    /// Whether it comes from the member whose address ends so, in the mesh that this names, if any.
    pub fn is_from(&self, member: &Target) -> bool {
        self.is_in(member) && matches!(&member.place, Place::Member(ending) if self.from.ends_with(ending))
    }

    /// Whether such a member, or this very room, is among its destinations.
    pub fn is_to(&self, target: &Target) -> bool {
        let is_it = |to: &Target| match (&to.place, &target.place) {
            (Place::Member(address), Place::Member(ending)) => address.ends_with(ending),
            (place, wanted) => place == wanted,
        };
        self.is_in(target) && self.to.0.iter().any(is_it)
    }

    fn is_in(&self, target: &Target) -> bool {
        target.mesh.as_ref().is_none_or(|mesh| mesh == self.mesh.as_ref().unwrap_or(&LOCAL))
    }

    /// Whether it must no longer be delivered.
    pub fn is_stale(&self, now: Timestamp) -> bool {
        self.retracted_at.is_some() || self.expires_at.is_some_and(|end| end <= now)
    }

    /// The words that follow an `@` in its text, in lower case.
    pub fn mentions(&self) -> impl Iterator<Item = Name> {
        let is_part = |c: char| c.is_alphanumeric() || "-_./".contains(c);
        let starts = self.text.match_indices('@').filter(move |(at, _)| !self.text[..*at].ends_with(is_part));
        starts.filter_map(move |(at, _)| {
            let word = self.text[at + 1..].split(|c| !is_part(c)).next()?;
            word.rsplit('/').next()?.trim_end_matches('.').parse().ok()
        })
    }

    /// Whether a sentence of its text ends in a question mark.
    pub fn asks(&self) -> bool {
        self.text.split_whitespace().any(|word| word.ends_with(['?', '？', '؟']))
    }
}

/// An agent in a chain of messages. It stays the same through a rename, and tells nobody who it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Relay(pub u32);

impl Relay {
    pub fn of(secret: Id) -> Self {
        Self(secret.as_str().bytes().fold(0, |sum, byte| sum.wrapping_mul(33).wrapping_add(byte.into())))
    }
}

/// What stands behind an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, FromRepr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Agent = 0,
    /// The reader's own person.
    Person = 1,
    /// moot itself, telling a sender what became of a message.
    Notice = 2,
    /// Another person of a team.
    Teammate = 3,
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

impl Level {
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Mute => "it is not shown",
            Self::Notify => "agents only pass it on to you",
            Self::Converse => "agents may answer, but change nothing",
            Self::Act => "agents may act on it",
        }
    }
}

/// How far a message has come towards one recipient.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    /// It waits for the approval of its sender's person.
    Held,
    /// In this machine's outbox; the hub is out of reach.
    Queued,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mention_is_a_whole_word_after_an_at_sign() {
        let blank =
            Message::blank(Id::derived(""), "a".parse().unwrap(), Kind::Agent, "#c".parse().unwrap(), Timestamp(0));
        let message = Message { text: "@API, (@web-2) me@example.org @sam/box/db. @ @é".into(), ..blank };
        assert_eq!(message.mentions().map(|name| name.to_string()).collect::<Vec<_>>(), ["api", "web-2", "db"]);
    }
}
