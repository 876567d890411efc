//! The audit trail: what was tried and changed on this machine, and never what was said.

use std::num::NonZeroUsize;

use clap::{Args, ValueEnum};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use crate::catalogue::{Entry, Operation, Site, Spec};
use crate::render::{Page, Render, count};
use crate::{Id, Name, Result, Seq, Span, Timestamp, quote};

pub(super) const ALL: &[Entry] = &[Entry::of::<AuditList>(), Entry::of::<AuditVerify>()];

/// Reading every entry of a long trail.
const READING: Span = Span::seconds(600);

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ValueEnum, Display, EnumString, IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AuditKind {
    Delivered,
    Queued,
    Held,
    Refused,
    Retracted,
    Verdict,
    Member,
    Level,
    Grant,
    Posture,
    Setting,
    Wakes,
    Alarm,
    Session,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct AuditList {
    /// Only entries of these kinds
    #[arg(long, value_enum, value_delimiter = ',', value_name = "LIST")]
    #[serde(default)]
    pub kind: Vec<AuditKind>,
    /// Only what this agent, person or machine did, by any ending of its address
    #[arg(long, value_name = "ADDRESS")]
    pub actor: Option<String>,
    /// Only entries whose target holds this text
    #[arg(long, value_name = "TEXT")]
    pub target: Option<String>,
    /// Only entries about this message or approval
    #[arg(long, value_name = "ID")]
    pub about: Option<Id>,
    /// Only the last so long
    #[arg(long, value_name = "T")]
    pub since: Option<Span>,
    /// Only entries before the one with this number
    #[arg(long, value_name = "N")]
    pub before: Option<i64>,
    /// The latest so many, up to 10,000
    #[arg(long, value_name = "N", default_value = "50")]
    pub limit: NonZeroUsize,
}

impl Operation for AuditList {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "audit.list",
        "Show what was delivered, held, refused and changed on this machine",
        "audit list --kind refused,held --since 1d",
    );
    type Output = Trail;

    fn check(&self) -> Result<()> {
        super::check_label("actor", self.actor.as_deref())?;
        super::check_label("target", self.target.as_deref())
    }

    fn wait(&self) -> Span {
        READING
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Trail {
    /// Oldest first.
    pub entries: Vec<AuditEntry>,
    /// There are earlier ones.
    pub more: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AuditEntry {
    pub seq: Seq,
    pub at: Timestamp,
    #[serde(flatten)]
    pub note: Note,
}

/// One thing that happened.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Note {
    pub kind: AuditKind,
    pub actor: String,
    pub target: String,
    pub detail: String,
    /// `None` stands for `local`, or for no mesh.
    pub mesh: Option<Name>,
    /// Of the message or the approval.
    pub id: Option<Id>,
    /// How many like refusals it stands for.
    pub count: u32,
}

impl Note {
    pub fn new(kind: AuditKind, actor: impl ToString, target: impl ToString, detail: impl ToString) -> Self {
        let (actor, target, detail) = (actor.to_string(), target.to_string(), detail.to_string());
        Self { kind, actor, target, detail, mesh: None, id: None, count: 1 }
    }

    pub fn about(self, id: Id) -> Self {
        Self { id: Some(id), ..self }
    }

    pub fn within(self, mesh: Option<&Name>) -> Self {
        Self { mesh: mesh.cloned(), ..self }
    }
}

impl Render for Trail {
    fn render(&self, page: &mut Page) {
        match self.entries.first() {
            Some(first) if self.more => page.aside(format_args!("There is more --before {}.", first.seq.0)),
            Some(_) => {}
            None => page.aside("No entries."),
        }
        page.table(self.entries.iter().map(|AuditEntry { seq, at, note }| {
            let mesh = note.mesh.as_ref().map(|mesh| format!("{mesh}:")).unwrap_or_default();
            let times = if note.count > 1 { format!(" ({} times)", note.count) } else { String::new() };
            let id = note.id.map(|id| format!("{id} ")).unwrap_or_default();
            [
                seq.0.to_string(),
                at.local("%F %T"),
                note.kind.to_string(),
                quote::label(&format!("{mesh}{}", note.actor)),
                quote::label(&format!("{}: {id}{}{times}", note.target, note.detail)),
            ]
        }));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct AuditVerify {
    /// A head that this printed earlier, and that you kept elsewhere: the trail must still hold it
    #[arg(long, value_name = "N:HASH")]
    pub head: Option<String>,
}

impl Operation for AuditVerify {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "audit.verify",
        "Check the audit trail and each team's log, and name the first bad entry",
        "audit verify",
    );
    type Output = Verified;

    fn wait(&self) -> Span {
        READING
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Verified {
    pub entries: usize,
    pub head: String,
    /// How far each team's log has been checked against its chain.
    pub teams: Vec<TeamHead>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TeamHead {
    pub mesh: Name,
    pub entry: Seq,
    /// Its hub has been shown this head on the present connection, and continued from it.
    pub confirmed: bool,
}

impl Render for Verified {
    fn render(&self, page: &mut Page) {
        page.line(format_args!("The audit trail is whole: {}, head {}", count(self.entries, "hash link"), self.head));
        for TeamHead { mesh, entry, confirmed } in &self.teams {
            let hub = if *confirmed { "its hub continues from there" } else { "its hub is out of reach now" };
            page.line(format_args!("{mesh} was checked through entry {}, and {hub}", entry.0));
        }
    }
}
