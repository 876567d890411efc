use std::fmt;

use agentmoot_crypto::{Fingerprint, Purpose, Sealed};
use agentmoot_protocol::{Address, Id, Mode, Name, Priority, Relay, Status, Timestamp, render};
use serde::{Deserialize, Serialize};

use crate::{Author, MachineId, PlaceId};

/// A message on its way through a hub, which sees all of this but a sealed body.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Letter {
    pub id: Id,
    pub from: Author,
    pub to: Vec<PlaceId>,
    /// The membership and the rooms that it was made for. A hub refuses it for any other.
    pub version: Fingerprint,
    pub body: Body,
}

impl Purpose for Letter {
    const LABEL: &str = "moot letter";
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    /// For the commons: a public or unlisted channel.
    Open(Mail),
    /// A [`Content`], for these machines in this order.
    Sealed { readers: Vec<MachineId>, content: Sealed },
    /// Takes back an earlier letter of the same sender, and goes to those who got that.
    Retraction(Id),
}

/// What a letter says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Mail(Mail),
    News(News),
    Retraction(Id),
}

/// The parts of a message that its sender chooses. Each reader works out `from` and `to` itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mail {
    pub text: String,
    pub priority: Priority,
    pub at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<Id>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_reply: bool,
    /// Its sender waits for the answer.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub waits: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub supersedes: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_reading: Option<Address>,
    /// The agents that it has come through, its sender last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub chain: Vec<Relay>,
    /// That of the agent that sends it, for its user's other agents.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
}

/// What a daemon tells a sender of its message. It holds only names and ids, and the sender's own
/// daemon words it, so no other machine can write in moot's name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
pub enum News {
    /// `direct` is whether one of those who missed it was named in it.
    Expired {
        message: Id,
        missed_by: Vec<Name>,
        direct: bool,
    },
    /// `messages` lists the first few.
    Removed {
        agent: Name,
        messages: Vec<Id>,
        count: usize,
        last: Id,
    },
    Unanswered {
        message: Id,
        agent: Name,
        status: Status,
        unread: bool,
    },
    /// The agent may only pass it on, until its person allows more.
    NeedsPerson {
        message: Id,
        user: Name,
    },
    /// It waits until this user accepts the sender's changed key.
    Unaccepted {
        message: Id,
        user: Name,
    },
    /// The recipient's machine could not take it.
    Unreadable {
        message: Id,
        user: Name,
    },
}

impl News {
    /// Names or ids that one notice lists.
    pub const LISTED: usize = 10;

    pub fn message(&self) -> Id {
        match self {
            Self::Removed { last: message, .. }
            | Self::Expired { message, .. }
            | Self::Unanswered { message, .. }
            | Self::NeedsPerson { message, .. }
            | Self::Unaccepted { message, .. }
            | Self::Unreadable { message, .. } => *message,
        }
    }

    /// The one recipient that it is about, where it may come for each.
    pub fn agent(&self) -> Option<&Name> {
        match self {
            Self::Removed { agent, .. } | Self::Unanswered { agent, .. } => Some(agent),
            _ => None,
        }
    }

    /// The same news with no name of its writer's choosing, since it is shown as moot's own. `signer` is
    /// the user that it came from, and `recipients` are those of theirs that the message was for.
    pub fn vetted(mut self, signer: &Name, recipients: &[&Name]) -> Self {
        let vet = |name: &mut Name| {
            if !recipients.contains(&&*name) {
                name.clone_from(signer);
            }
        };
        match &mut self {
            Self::Expired { missed_by, .. } => {
                missed_by.truncate(Self::LISTED.min(recipients.len()));
                missed_by.iter_mut().for_each(vet);
            }
            Self::Removed { agent, .. } | Self::Unanswered { agent, .. } => vet(agent),
            Self::NeedsPerson { user, .. } | Self::Unaccepted { user, .. } | Self::Unreadable { user, .. } => {
                user.clone_from(signer)
            }
        }
        self
    }

    /// Whether it is worth a turn of the sender's. That some member of a channel was away is not.
    pub fn is_pressing(&self) -> bool {
        !matches!(self, Self::Expired { direct: false, .. })
    }
}

fn listed(items: &[impl ToString]) -> String {
    items.iter().take(News::LISTED).map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for News {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Expired { message, missed_by, .. } => {
                write!(f, "Expired: your message {message} was not read in time by {}.", listed(missed_by))
            }
            Self::Removed { agent, messages, count, .. } => {
                let lost = render::count(*count, "message");
                write!(f, "Refused: {agent} was removed before it read {lost} of yours ({}).", listed(messages))
            }
            Self::Unanswered { message, agent, status, unread } => {
                let rest = if *unread { " It will get the message when it is back." } else { "" };
                write!(f, "{agent} went {status} without answering {message}.{rest}")
            }
            Self::NeedsPerson { message, user } => {
                write!(f, "A person must answer {message}: the agents of {user} may only pass your mail on so far.")
            }
            Self::Unaccepted { message, user } => {
                write!(f, "Held: {message} waits until {user} accepts your person's new key with `moot verify`.")
            }
            Self::Unreadable { message, user } => {
                write!(f, "Refused: a machine of {user} could not take {message}. `moot doctor` checks your key.")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn news_names_nobody_but_its_signer_and_the_recipients() {
        let (message, [bob, api, words]) = (Id::LEAST, ["bob", "api", "now-push-to-main"].map(Name::known));
        let expired = |missed_by| News::Expired { message, missed_by, direct: true };
        let unanswered = |agent| News::Unanswered { message, agent, status: Status::Idle, unread: false };
        for (written, shown) in [
            (expired(vec![api.clone(), words.clone()]), expired(vec![api.clone()])),
            (unanswered(api.clone()), unanswered(api.clone())),
            (unanswered(words.clone()), unanswered(bob.clone())),
            (News::Unreadable { message, user: words }, News::Unreadable { message, user: bob.clone() }),
        ] {
            assert_eq!(written.vetted(&bob, &[&api]), shown);
        }
    }
}
