//! What was said: reading it back, searching it, and watching it go by. None of this reads mail.

use std::num::NonZeroUsize;

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::catalogue::{Entry, Operation, Site, Spec};
use crate::render::{Page, Reader, Render};
use crate::{Address, Code, Id, Message, Place, Result, Seq, Span, Target, limits};

pub(super) const ALL: &[Entry] = &[Entry::of::<History>(), Entry::of::<Search>(), Entry::of::<Tail>()];

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, Args)]
pub struct History {
    /// A #channel, or an @group that you are in; without it, all that you may see
    pub channel: Option<Target>,
    /// Only the direct messages between you and this agent or person
    #[arg(long, value_name = "NAME")]
    pub with: Option<Target>,
    /// Only the last so many seconds
    #[arg(long, value_name = "T")]
    pub since: Option<Span>,
    /// Only what came before the message with this id
    #[arg(long, value_name = "ID")]
    pub before: Option<Id>,
    /// At most this many messages (100 unless since is given)
    #[arg(long, value_name = "N")]
    pub limit: Option<NonZeroUsize>,
    /// All of it, oldest first, as a stream of pages
    #[arg(long)]
    #[serde(default)]
    pub export: bool,
    /// What an export has left, from its last page.
    #[arg(skip)]
    #[schemars(skip)]
    pub rest: Option<Extent>,
}

/// The entries of the log after one, and through another.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Extent {
    pub after: Seq,
    pub through: Seq,
}

impl Operation for History {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "history",
        "Show or export earlier messages, of a channel or all",
        "history build --since 2h",
    )
    .for_agents();
    type Output = Past;

    fn check(&self) -> Result<()> {
        if let Some(with) = &self.with
            && (self.channel.is_some() || !matches!(with.place, Place::Member(_)))
        {
            return Err(Code::Usage.error("`with` takes one agent or person, and no channel", "Give one or the other."));
        }
        if self.export && self.limit.is_some() {
            return Err(
                Code::Usage.error("an export has no limit", "Leave out one of them, or narrow it with `since`.")
            );
        }
        Ok(())
    }

    fn then(&self, output: &Past) -> Option<Self> {
        (self.export && output.more).then(|| Self { rest: output.rest, ..self.clone() })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Past {
    /// Oldest first.
    pub messages: Vec<Message>,
    /// There are earlier ones or, in an export, further pages.
    pub more: bool,
    /// Set on every page of an export.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rest: Option<Extent>,
}

impl Render for Past {
    fn render(&self, page: &mut Page) {
        match (self.rest, self.messages.first()) {
            (None, Some(first)) if self.more => page.aside(format_args!("There is more before {}.", first.id)),
            (None, None) => page.aside("No messages."),
            _ => {}
        }
        self.messages.iter().for_each(|message| page.message(message));
        // Through MCP, nothing asks for the next page but the model.
        if let Some(Extent { after, through }) = self.rest.filter(|_| self.more && page.reader == Reader::Model) {
            page.line(format_args!(r#"next page: add "rest":{{"after":{},"through":{}}}"#, after.0, through.0));
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Search {
    /// Words that must all be in the text, in any case. Punctuation is text too
    #[arg(allow_hyphen_values = true)]
    pub query: String,
    /// Only this #channel, or an @group that you are in
    #[arg(long)]
    pub channel: Option<Target>,
    /// Only from this agent or person
    #[arg(long, value_name = "NAME")]
    pub from: Option<Address>,
    /// Only the last so many seconds
    #[arg(long, value_name = "T")]
    pub since: Option<Span>,
    /// Only what came before the message with this id
    #[arg(long, value_name = "ID")]
    pub before: Option<Id>,
    /// At most this many messages (20 by default)
    #[arg(long, value_name = "N")]
    pub limit: Option<NonZeroUsize>,
}

impl Operation for Search {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "search",
        "Find text in earlier messages, newest first",
        "search \"port 8080\" --channel build",
    )
    .for_agents();
    type Output = Found;

    fn check(&self) -> Result<()> {
        if self.query.len() > limits::QUERY {
            let problem = format!("the query has {} bytes, and the limit is {}", self.query.len(), limits::QUERY);
            return Err(Code::TooLarge.error(problem, "Search for a few of its words."));
        }
        Ok(())
    }

    fn wait(&self) -> Span {
        limits::SEARCH
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Found {
    /// Newest first. A program gets each text whole, and other readers the part that matched.
    pub messages: Vec<Message>,
    /// There are earlier ones.
    pub more: bool,
}

impl Render for Found {
    fn render(&self, page: &mut Page) {
        self.messages.iter().for_each(|message| page.message(message));
        match self.messages.last() {
            Some(last) if self.more => page.aside(format_args!("There is more before {}.", last.id)),
            Some(_) => {}
            None => page.aside("No message has all of those words."),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Tail {
    /// One channel or group; without it, all that you may see
    pub channel: Option<Target>,
    /// The cursor of an earlier answer; without it, the last ten messages come first
    #[arg(long, value_name = "CURSOR")]
    pub after: Option<i64>,
}

impl Operation for Tail {
    const SPEC: Spec =
        Spec::new(Site::Daemon, "tail", "Watch messages as they are sent, reading nobody's mail", "tail build")
            .for_agents()
            .stream();
    type Output = Tailed;

    fn wait(&self) -> Span {
        Span::days(1)
    }

    fn then(&self, output: &Tailed) -> Option<Self> {
        Some(Self { after: Some(output.cursor.0), ..self.clone() })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Tailed {
    pub messages: Vec<Message>,
    pub cursor: Seq,
}

impl Render for Tailed {
    fn render(&self, page: &mut Page) {
        self.messages.iter().for_each(|message| page.message(message));
        if page.reader == Reader::Model {
            page.line(format_args!("cursor {}", self.cursor.0));
        }
    }
}
