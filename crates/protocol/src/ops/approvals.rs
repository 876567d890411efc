//! What waits for the person's word, and how much each agent may do without it.

use clap::{Args, ValueEnum};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::catalogue::{Effect, Entry, Operation, Site, Spec};
use crate::render::{Page, Render};
use crate::{Address, Code, Id, Message, Result, Span, Target, Timestamp, limits, quote};

pub(super) const ALL: &[Entry] = &[
    Entry::of::<Approvals>(),
    Entry::of::<Approve>(),
    Entry::of::<Deny>(),
    Entry::of::<Ask>(),
    Entry::of::<PostureSet>(),
];

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Approvals {}

impl Operation for Approvals {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "approvals",
        "Show what waits for your word on all your machines, oldest first",
        "approvals",
    );
    type Output = Queue;
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Queue {
    pub pending: Vec<Pending>,
    /// Your other machines that could not be asked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unreached: Vec<Address>,
    /// Those on which more waits than is shown.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub more_on: Vec<Address>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pending {
    pub id: Id,
    pub kind: PendingKind,
    /// If it waits on another of your machines.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<Address>,
    pub from: Address,
    pub at: Timestamp,
    /// What is asked, in moot's words.
    pub summary: String,
    /// The asker's own words or arguments, whole.
    pub text: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PendingKind {
    Message,
    Question,
    Level,
    Operation,
    /// A client's permission prompt.
    Prompt,
}

impl Render for Queue {
    fn render(&self, page: &mut Page) {
        for Pending { id, from, at, summary, text, .. } in &self.pending {
            page.line(format_args!("{id}  {} ago  {from} {}", (page.now - *at).rough(), quote::label(summary)));
            text.iter().for_each(|text| page.quoted(text));
        }
        for (what, machines) in [("More waits on", &self.more_on), ("Out of reach, so not shown:", &self.unreached)] {
            if !machines.is_empty() {
                page.aside(format_args!("{what} {}.", super::teams::join(machines)));
            }
        }
        page.aside(if self.pending.is_empty() {
            "Nothing waits for you."
        } else {
            "`moot approve ID` or `moot deny ID`."
        });
    }
}

/// Declares one of the two answers.
macro_rules! verdicts {
    ($($type:ident: $name:literal, $doc:literal, $example:literal;)*) => {$(
        #[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
        pub struct $type {
            /// Its id, from approvals
            pub approval: Id,
            /// Words for the agent, such as the answer to its question
            #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
            pub note: Option<String>,
        }

        impl Operation for $type {
            const SPEC: Spec = Spec::new(Site::Daemon, $name, $doc, $example).changes(Effect::Mesh);
            type Output = Decided;

            fn check(&self) -> Result<()> {
                check_words("note", self.note.as_deref().unwrap_or_default())
            }
        }
    )*};
}

verdicts! {
    Approve: "approve", "Say yes to something that waits, once", "approve d2k4mz8q0w7c1xhb";
    Deny: "deny", "Say no to something that waits", "deny d2k4mz8q0w7c1xhb --note \"Not before the release\"";
}

fn check_words(what: &str, words: &str) -> Result<()> {
    match words.len() {
        ..=limits::QUESTION => Ok(()),
        _ => {
            Err(Code::TooLarge
                .error(format!("the {what} is over the limit of 8 KiB"), "Shorten it, or send it as mail."))
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Approved,
    Denied,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decided {
    pub id: Id,
    pub verdict: Verdict,
    pub from: Address,
    pub summary: String,
}

impl Render for Decided {
    fn render(&self, page: &mut Page) {
        page.line(format_args!("{} {}: {} {}", self.verdict, self.id, self.from, quote::label(&self.summary)));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Ask {
    /// A question that can be answered yes or no, perhaps with a note
    #[arg(allow_hyphen_values = true)]
    pub text: String,
    /// Seconds to wait for the answer; a later one comes as mail
    #[arg(long, value_name = "T")]
    #[serde(default)]
    pub wait: Option<Span>,
}

impl Operation for Ask {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "ask",
        "Put a question to your person, for approval or a decision, and wait",
        "--as api ask \"May I drop the old table?\" --wait 10m",
    )
    .for_agents()
    .changes(Effect::Mesh);
    type Output = Asked;

    fn check(&self) -> Result<()> {
        if self.text.trim().is_empty() {
            return Err(Code::InvalidInput.error("the question is empty", "Ask something."));
        }
        check_words("question", &self.text)
    }

    fn text(&mut self) -> Option<&mut String> {
        Some(&mut self.text)
    }

    fn wait(&self) -> Span {
        self.wait.unwrap_or(limits::MCP_WAIT)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Asked {
    pub id: Id,
    pub verdict: Option<Verdict>,
    pub answer: Option<Message>,
}

impl Render for Asked {
    fn render(&self, page: &mut Page) {
        match &self.answer {
            Some(answer) => page.message(answer),
            None => {
                page.line(format_args!("asked {}. No answer yet. It will come as mail; do not ask again.", self.id))
            }
        }
    }
}

/// What becomes of the messages that an agent sends, from the loosest to the strictest.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, ValueEnum, Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Posture {
    #[default]
    Allow,
    Ask,
    Deny,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct PostureSet {
    /// An agent of this machine
    pub agent: Target,
    /// Whether its messages go, wait for your word, or are refused; mail to you always goes
    #[arg(value_enum)]
    pub posture: Posture,
}

impl Operation for PostureSet {
    const SPEC: Spec =
        Spec::new(Site::Daemon, "posture.set", "Allow, hold or refuse what an agent sends", "posture set api ask")
            .changes(Effect::Mesh);
    type Output = Postured;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Postured {
    pub address: Address,
    pub posture: Posture,
}

impl Render for Postured {
    fn render(&self, page: &mut Page) {
        let fate = match self.posture {
            Posture::Allow => "go out",
            Posture::Ask => "wait in `moot approvals`",
            Posture::Deny => "are refused",
        };
        page.line(format_args!("{} is at {}: its messages {fate}", self.address, self.posture));
    }
}
