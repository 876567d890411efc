//! Sending, reading and following messages.

use std::collections::BTreeMap;

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::catalogue::{Effect, Entry, Operation, Site, Spec};
use crate::render::{Page, Reader, Render};
use crate::{Address, Code, Halt, Id, Message, Priority, Result, Span, State, Target, Targets, Timestamp, limits};

pub(super) const ALL: &[Entry] = &[
    Entry::of::<Send>(),
    Entry::of::<Inbox>(),
    Entry::of::<Trace>(),
    Entry::of::<MessageGet>(),
    Entry::of::<MessageRetract>(),
];

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Send {
    /// name, #channel, @group or * (your project); several with commas
    pub to: Targets,
    #[arg(allow_hyphen_values = true, help = "What to say, up to 1 MiB; - reads standard input")]
    pub text: String,
    /// now: interrupts at the next tool call; next: when idle; low: never wakes
    #[arg(long, value_enum, default_value_t)]
    #[serde(default)]
    pub priority: Priority,
    /// Id of the message that this answers
    #[arg(long, value_name = "ID")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<Id>,
    /// Seconds to wait for the answer
    #[arg(long, value_name = "T")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait: Option<Span>,
    /// Say that no answer is wanted
    #[arg(long)]
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_reply: bool,
    /// Seconds after which it is dropped if unread
    #[arg(long, value_name = "T")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Span>,
    /// Id of an earlier message of yours that this replaces; it is retracted if unread
    #[arg(long, value_name = "ID")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub supersedes: Option<Id>,
    /// A key of your own: sending again with it stores nothing twice
    #[arg(long, value_name = "KEY")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
}

impl Send {
    pub fn new(to: Targets, text: impl Into<String>) -> Self {
        Self {
            to,
            text: text.into(),
            priority: Priority::Next,
            reply_to: None,
            wait: None,
            no_reply: false,
            expires: None,
            supersedes: None,
            id: None,
        }
    }
}

impl Operation for Send {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "send",
        "Send a message; mail for an offline agent waits",
        "send api \"Which port do you use?\" --wait 2m",
    )
    .for_agents()
    .changes(Effect::Mesh);
    type Output = Sent;

    fn check(&self) -> Result<()> {
        if self.text.trim().is_empty() {
            return Err(
                Code::InvalidInput.error("the text is empty", "Say something, or pipe it in and give - as the text.")
            );
        }
        if self.id.as_deref() == Some("") {
            return Err(
                Code::InvalidInput.error("the key given as id is empty", "Give a key of your own, or leave it out.")
            );
        }
        check_size(self.text.len())?;
        super::check_label("key", self.id.as_deref())
    }

    fn text(&mut self) -> Option<&mut String> {
        Some(&mut self.text)
    }

    fn wait(&self) -> Span {
        self.wait.unwrap_or_default()
    }
}

/// Refuses a text of this many bytes if it is too long.
pub fn check_size(bytes: usize) -> Result<()> {
    if bytes > limits::TEXT {
        return Err(Code::TooLarge.error("the text is over the limit of 1 MiB", "Put it in a file and send the path."));
    }
    Ok(())
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Sent {
    pub id: Id,
    /// The team that it went through.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mesh: Option<crate::Name>,
    pub recipients: Vec<Recipient>,
    /// The key was used before, so this is the earlier message.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeated: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<Message>,
    /// What moot has to say in place of an answer, such as that the recipient has gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notice: Option<Message>,
    /// Those who already had the message that this one supersedes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub too_late_for: Vec<Address>,
    /// The wait ended with no answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub timed_out: bool,
    /// Why no answer can end a wait of its sender's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_back: Option<Halt>,
}

/// Where a message stands with one member, or with a whole channel, group or project.
#[derive(Debug, Serialize, Deserialize)]
pub struct Recipient {
    pub address: Target,
    pub state: State,
    pub reason: Option<String>,
    /// For a channel, group or project: how many members are in each state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counts: Option<BTreeMap<State, usize>>,
    /// Mail from this recipient that the sender has not read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub crossed: Vec<Id>,
}

impl Recipient {
    pub fn one(address: Target, state: State, reason: Option<String>) -> Self {
        Self { address, state, reason, counts: None, crossed: Vec::new() }
    }

    /// A channel, group or project. It stands where the hindmost of its members stands.
    pub fn counted(address: Target, counts: BTreeMap<State, usize>) -> Self {
        let state = counts.keys().next().copied().unwrap_or(State::Stored);
        let reason = counts.is_empty().then(|| "nobody else has joined".into());
        Self { counts: Some(counts), ..Self::one(address, state, reason) }
    }
}

impl Render for Sent {
    fn render(&self, page: &mut Page) {
        let mesh = self.mesh.as_ref().map(|mesh| format!(" in {mesh}")).unwrap_or_default();
        page.line(format_args!("{} {}{mesh}", if self.repeated { "already sent as" } else { "sent" }, self.id));
        page.table(self.recipients.iter().map(|recipient| {
            let counts = recipient.counts.iter().flatten().map(|(state, members)| format!("{members} {state}"));
            let counts = counts.collect::<Vec<_>>().join(", ");
            let state = if counts.is_empty() { recipient.state.to_string() } else { counts };
            [recipient.address.to_string(), state, in_brackets(recipient.reason.as_deref())]
        }));
        for recipient in self.recipients.iter().filter(|recipient| !recipient.crossed.is_empty()) {
            page.line(format_args!("This crossed unread mail from {}: read your inbox.", recipient.address));
        }
        too_late(page, &self.too_late_for);
        self.answer.iter().chain(&self.notice).for_each(|message| page.message(message));
        if let Some(halt) = self.held_back {
            say_held_back(page, halt);
        } else if self.timed_out {
            page.line("No answer yet. It will come as mail; do not send again.");
        }
    }
}

fn say_held_back(page: &mut Page, halt: Halt) {
    page.line(format_args!("Your mail is held back: {halt}. End your turn; your person can resume."));
}

fn too_late(page: &mut Page, readers: &[Address]) {
    if !readers.is_empty() {
        let names: Vec<_> = readers.iter().map(|reader| reader.name().as_str()).collect();
        page.line(format_args!("Too late to take back from {}.", names.join(", ")));
    }
}

fn in_brackets(reason: Option<&str>) -> String {
    reason.map(|reason| format!("({reason})")).unwrap_or_default()
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, Args)]
#[serde(default)]
pub struct Inbox {
    /// Seconds to wait if there is none
    #[arg(long, value_name = "T")]
    pub wait: Option<Span>,
    /// Leave the mail unread
    #[arg(long)]
    pub peek: bool,
    /// At most this many messages
    #[arg(long, value_name = "N")]
    pub limit: Option<std::num::NonZeroUsize>,
}

impl Operation for Inbox {
    const SPEC: Spec =
        Spec::new(Site::Daemon, "inbox", "Read unread mail, oldest first", "inbox --wait 5m").for_agents();
    type Output = Mail;

    fn wait(&self) -> Span {
        self.wait.unwrap_or_default()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Mail {
    pub messages: Vec<Message>,
    /// More is unread than fitted.
    pub more: bool,
    /// Why the wait was not ended by the mail that there is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_back: Option<Halt>,
}

impl Render for Mail {
    fn render(&self, page: &mut Page) {
        self.messages.iter().for_each(|message| page.message(message));
        if let Some(halt) = self.held_back {
            say_held_back(page, halt);
        } else if self.more {
            page.aside("More mail waits: read the inbox again.");
        } else if self.messages.is_empty() {
            page.aside("No unread mail.");
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Trace {
    /// The message's id, or the key that you sent it with
    pub id: String,
}

impl Operation for Trace {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "trace",
        "Show whether a message was delivered and read, or why it is stuck",
        "trace d2k4mz8q0w7c1xhb",
    )
    .for_agents();
    type Output = Journey;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Journey {
    pub id: Id,
    pub from: Address,
    pub to: Targets,
    pub at: Timestamp,
    pub recipients: Vec<Progress>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Progress {
    pub address: Address,
    pub state: State,
    /// Why it has come no further.
    pub reason: Option<String>,
    pub steps: Vec<Step>,
    /// The first reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<Id>,
    /// It was retracted, but only after its words had gone to the recipient.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub too_late: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub state: State,
    pub at: Timestamp,
}

impl Render for Journey {
    fn render(&self, page: &mut Page) {
        if page.reader == Reader::Model {
            return page.table(
                self.recipients
                    .iter()
                    .map(|to| [to.address.to_string(), to.state.to_string(), in_brackets(to.reason.as_deref())]),
            );
        }
        page.line(format_args!("{}  {} → {}  {}", self.id, self.from, self.to, self.at.local("%F %T")));
        if self.recipients.is_empty() {
            page.aside("Stored. Nobody else had joined.");
        }
        for to in &self.recipients {
            let answer = to.answer.map(|id| format!("by {id}")).unwrap_or_else(|| in_brackets(to.reason.as_deref()));
            page.line(format!("\n{}: {} {answer}", to.address, to.state).trim_end());
            page.table(to.steps.iter().map(|step| {
                let delay = step.at - self.at;
                let delay = if delay < Span::seconds(10) { delay } else { delay.rough() };
                [format!("  {}", step.state), step.at.local("%T%.3f"), format!("+{delay}")]
            }));
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct MessageGet {
    /// The message's id
    pub id: Id,
    /// Skip this many bytes of the text
    #[arg(long, default_value_t, value_name = "BYTES")]
    #[serde(default)]
    pub offset: usize,
}

impl Operation for MessageGet {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "message.get",
        "Fetch a message again by its id, or the rest of a long one",
        "message get d2k4mz8q0w7c1xhb",
    )
    .for_agents();
    type Output = Fetched;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Fetched {
    /// The whole message. Only its rendering starts at `offset`.
    pub message: Message,
    pub offset: usize,
}

impl Render for Fetched {
    fn render(&self, page: &mut Page) {
        page.message_from(&self.message, self.offset);
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct MessageRetract {
    /// The id of a message that you sent
    pub id: Id,
}

impl Operation for MessageRetract {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "message.retract",
        "Take back a message that has not been read yet, and erase its text",
        "message retract d2k4mz8q0w7c1xhb",
    )
    .for_agents()
    .changes(Effect::Mesh)
    .destructive();
    type Output = Retracted;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Retracted {
    pub id: Id,
    /// Recipients who already had it.
    pub too_late_for: Vec<Address>,
    /// Recipients whose machines could not say. They lose it once they hear, unless they have had it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_for: Vec<Address>,
}

impl Render for Retracted {
    fn render(&self, page: &mut Page) {
        page.line(format_args!("retracted {}", self.id));
        too_late(page, &self.too_late_for);
        if !self.unknown_for.is_empty() {
            page.line(format_args!(
                "It is not known whether {} had it already.",
                super::teams::join(&self.unknown_for)
            ));
        }
    }
}
