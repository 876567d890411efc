//! What waits for the person's word: held messages, questions, levels, host operations and prompts.
//!
//! Each is a row until it is decided, which happens once. The row then stays for a while with nobody's
//! words in it, so that its id is not used again and `trace` can say what became of it.

mod attention;
pub mod credentials;
mod decide;
mod elsewhere;
pub mod grants;
mod posture;
pub mod prompts;
mod questions;

use agentmoot_hub::{MemberId, Mesh, RoomId, Tx};
use agentmoot_protocol::ops::approvals::{Pending, PendingKind, Verdict};
use agentmoot_protocol::ops::audit::{AuditKind, Note};
use agentmoot_protocol::prompt::{Prompt, Via};
use agentmoot_protocol::{Code, Id, Level, Result, Span, Target, Timestamp, limits, wire};
use serde::{Deserialize, Serialize};

pub use self::attention::{Attention, notify};
pub use self::decide::{approve, deny};
pub use self::elsewhere::{Word, hear, list};
pub use self::posture::set_posture;
pub use self::questions::ask;
use crate::mail::Draft;
use crate::state::State;

const DECIDED_KEPT: Span = Span::days(30);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Its recipients are those that its addresses named when it was held.
    Message {
        draft: Box<Draft>,
        why: String,
    },
    Question {
        text: String,
    },
    Level {
        room: RoomId,
        channel: Target,
        level: Level,
    },
    Operation {
        name: String,
        /// Its caller's.
        folder: Option<String>,
        arguments: String,
    },
    Prompt(Prompt),
}

pub struct Approval {
    pub id: Id,
    pub at: Timestamp,
    pub member: MemberId,
    pub request: Request,
    /// `None` while it waits.
    pub end: Option<End>,
}

#[derive(Serialize, Deserialize)]
pub struct End {
    /// `None` if it ended without one, as when its sender took it back.
    pub verdict: Option<Verdict>,
    /// Of the call that gave the verdict.
    key: Option<Id>,
    pub reason: String,
    /// The person's reason for denying a prompt, for a hook that asks again after a crash.
    note: Option<String>,
    pub at: Timestamp,
}

impl Request {
    fn summary(&self) -> String {
        match self {
            Self::Message { draft, why } => format!("wants to send this to {} ({why})", draft.addressed),
            Self::Question { .. } => "asks".into(),
            Self::Level { channel, level, .. } => {
                format!("wants {channel} at level {level}, for all your agents: {}", level.meaning())
            }
            Self::Operation { name, folder, .. } => {
                let from = folder.as_ref().map(|folder| format!(", from {folder:?}")).unwrap_or_default();
                format!("wants to run {name} on this machine{from}")
            }
            Self::Prompt(Prompt { tool, is_cut, via, .. }) => {
                let caveat = match (is_cut, via) {
                    (true, _) => " (NOT SHOWN WHOLE: deny it, or answer at its dialog)",
                    (false, Via::Channel) => " (as its client previews it)",
                    (false, Via::Hook { .. }) => "",
                };
                format!("wants to use {tool}{caveat}")
            }
        }
    }

    fn without_words(mut self) -> Self {
        match &mut self {
            Self::Message { draft, .. } => draft.mail.text.clear(),
            Self::Question { text } | Self::Operation { arguments: text, .. } => text.clear(),
            Self::Prompt(prompt) => prompt.input.clear(),
            Self::Level { .. } => {}
        }
        self
    }
}

impl Approval {
    /// Takes it out of the queue for good.
    fn close(self, tx: &Tx, end: End) -> Result<()> {
        tx.db.run("DELETE FROM approvals WHERE ending IS NOT NULL AND ended_at < ?1", &[&(tx.now - DECIDED_KEPT)])?;
        let sql = "UPDATE approvals SET request = ?2, ending = ?3, ended_at = ?4 WHERE id = ?1";
        tx.db
            .run(sql, &[&self.id, &wire::encode(&self.request.without_words()), &wire::encode(&end), &tx.now])
            .map(drop)
    }
}

type Row = (Id, Timestamp, MemberId, Vec<u8>, Option<Vec<u8>>);

fn approval((id, at, member, request, end): Row) -> Result<Approval> {
    Ok(Approval {
        id,
        at,
        member,
        request: wire::decode(&request)?,
        end: end.as_deref().map(wire::decode).transpose()?,
    })
}

pub fn find(mesh: &Mesh, id: Id) -> Result<Option<Approval>> {
    mesh.db
        .one("SELECT id, at, member, request, ending FROM approvals WHERE id = ?1", &[&id])?
        .map(approval)
        .transpose()
}

/// The latest approval that was raised under `key`.
pub fn latest(mesh: &Mesh, key: Id) -> Result<Option<Approval>> {
    let sql = "SELECT id, at, member, request, ending FROM approvals WHERE key = ?1 ORDER BY position DESC LIMIT 1";
    mesh.db.one(sql, &[&key])?.map(approval).transpose()
}

fn waiting(mesh: &Mesh) -> Result<Vec<Approval>> {
    let sql = "SELECT id, at, member, request, ending FROM approvals WHERE ending IS NULL ORDER BY position";
    mesh.db.all(sql, &[])?.into_iter().map(approval).collect()
}

impl State {
    /// Everything that waits on this machine, oldest first.
    pub fn waiting_here(&self) -> Result<Vec<Pending>> {
        let live = waiting(&self.mesh)?.into_iter().filter(|approval| !self.prompts.is_abandoned(approval));
        Ok(live.filter_map(|approval| self.pending(approval)).collect())
    }

    /// Puts a request in the queue. A full queue refuses it, and never drops an older one.
    pub fn raise(&self, tx: &Tx, id: Id, key: Option<Id>, member: MemberId, request: &Request) -> Result<()> {
        let (bytes, sql) =
            (wire::encode(request), "SELECT member, length(request) FROM approvals WHERE ending IS NULL");
        let mut sizes = tx.db.all::<(MemberId, usize)>(sql, &[])?;
        sizes.push((member, bytes.len()));
        let own: Vec<_> = sizes.iter().copied().filter(|(of, _)| *of == member).collect();
        for (sizes, (most, room), whose) in [(&own, limits::HELD_FOR_ONE, "of yours"), (&sizes, limits::HELD, "in all")]
        {
            if sizes.len() > most || sizes.iter().map(|(_, size)| size).sum::<usize>() > room {
                return Err(Code::Limited.error(
                    format!(
                        "this needs approval, and the queue is full with {} {whose}, so it was not kept",
                        sizes.len() - 1
                    ),
                    "Wait until your person has been through `moot approvals`.",
                ));
            }
        }
        let expires_at = if let Request::Message { draft, .. } = request { draft.mail.expires_at } else { None };
        let sql = "INSERT INTO approvals (id, key, at, member, expires_at, request) VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
        tx.db.run(sql, &[&id, &key, &tx.now, &member, &expires_at, &bytes])?;
        self.call_for_attention();
        self.queue_changed();
        self.audit(tx, Note::new(AuditKind::Held, self.actor(member), "approvals", request.summary()).about(id))
    }

    /// Raises a request unless the same one waits already, and returns its id.
    pub fn raise_once(&self, tx: &Tx, key: Id, member: MemberId, request: &Request) -> Result<Id> {
        if let Some(same) = latest(tx, key)?.filter(|approval| approval.end.is_none()) {
            return Ok(same.id);
        }
        let id = Id::fresh(tx.now);
        self.raise(tx, id, Some(key), member, request).map(|()| id)
    }

    /// Ends an approval that its person has not decided.
    pub fn call_off(&self, tx: &Tx, approval: Approval, reason: &str) -> Result<()> {
        self.queue_changed();
        self.audit(
            tx,
            Note::new(AuditKind::Refused, self.actor(approval.member), "approvals", reason).about(approval.id),
        )?;
        approval.close(tx, End { verdict: None, key: None, reason: reason.into(), note: None, at: tx.now })
    }

    /// What an agent has asked for goes with it.
    pub fn forget_requests(&self, tx: &Tx, member: MemberId) -> Result<()> {
        let mut its = waiting(tx)?.into_iter().filter(|approval| approval.member == member);
        its.try_for_each(|approval| self.call_off(tx, approval, "its agent was removed"))?;
        tx.db.run("DELETE FROM grants WHERE member = ?1", &[&member]).map(drop)
    }

    fn pending(&self, Approval { id, at, member, request, .. }: Approval) -> Option<Pending> {
        let summary = request.summary();
        let (kind, text) = match request {
            Request::Message { draft, .. } => (PendingKind::Message, Some(credentials::mask(&draft.mail.text).into())),
            Request::Question { text } => (PendingKind::Question, Some(text)),
            Request::Level { .. } => (PendingKind::Level, None),
            Request::Operation { arguments, .. } => (PendingKind::Operation, Some(arguments)),
            Request::Prompt(prompt) => (PendingKind::Prompt, Some(prompt.input)),
        };
        Some(Pending { id, kind, machine: None, from: self.address_of(member)?, at, summary, text })
    }
}
