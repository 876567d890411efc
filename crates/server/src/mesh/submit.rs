//! What followers offer for the log.

use std::collections::HashMap;
use std::sync::Arc;

use agentmoot_crypto::{PublicKey, Signed};
use agentmoot_hub::Tx;
use agentmoot_protocol::ops::config::Preset;
use agentmoot_protocol::{Code, Error, Id, Result, Seq, Span, limits, wire};
use agentmoot_team::link::Down;
use agentmoot_team::{Act, Body, Letter, MachineId, Record};

use super::{Draft, Mesh};
use crate::link::Link;
use crate::records::{self, Kind};
use crate::rules::is_passing;

pub struct Submission {
    pub link: Arc<Link>,
    pub attempt: u32,
    pub id: Id,
    pub record: Vec<u8>,
}

impl Mesh {
    /// Stores what it can of these, with one commit.
    pub fn submit(&mut self, mut submissions: Vec<Submission>, preset: Preset) {
        submissions.retain(|submission| self.open_to(submission).is_some());
        if submissions.is_empty() {
            return;
        }
        let mesh = self.followers.feed.name.clone();
        let again = |&Submission { attempt, id, .. }: &Submission, head, pause, error| Down::Again {
            mesh: mesh.clone(),
            attempt,
            id,
            head,
            pause,
            error,
        };
        // No record needs a savepoint of its own: each is refused before it writes, or fails them all.
        let mut store_all = |tx: &mut Tx, draft: &mut Draft| {
            let mut void = HashMap::new();
            for submission in &mut submissions {
                let machine = draft.followers.on(&draft.roster, &submission.link);
                let Some(machine) = machine.filter(|machine| void.get(machine) < Some(&submission.attempt)) else {
                    continue;
                };
                let (head, id) = (tx.cursor(), submission.id);
                let answer = if !draft.rates.allow_record(preset, machine) {
                    again(submission, head.seq, limits::HUB_PAUSE, too_fast())
                } else {
                    match draft.store(tx, machine, submission) {
                        Ok(None) => continue,
                        Ok(Some(seq)) => Down::Repeated { mesh: mesh.clone(), id, seq },
                        Err(error) if is_passing(&error) => return Err(error),
                        Err(error) if error.code == Code::Stale => again(submission, head.seq, Span::ZERO, error),
                        Err(error) => Down::Rejected { mesh: mesh.clone(), id, error },
                    }
                };
                if matches!(answer, Down::Again { .. }) {
                    void.insert(machine, submission.attempt);
                }
                draft.answers.push((machine, head, answer));
            }
            Ok(())
        };
        let outcome = self.change(|group, draft| group.change(|tx| store_all(tx, draft)));
        let Err(error) = outcome else { return };
        for submission in &submissions {
            if let Some(machine) = self.open_to(submission) {
                let head = self.followers.head;
                self.followers.answer(machine, head, &again(submission, head.seq, limits::HUB_PAUSE, error.clone()));
            }
        }
    }

    /// The follower that a submission is from, unless it is to be ignored.
    fn open_to(&self, Submission { link, attempt, .. }: &Submission) -> Option<MachineId> {
        self.followers.on(&self.roster, link).filter(|machine| !self.followers.is_void(*machine, *attempt))
    }
}

impl Draft<'_> {
    /// Appends a record, or returns where it is already.
    fn store(&mut self, tx: &mut Tx, machine: MachineId, submission: &mut Submission) -> Result<Option<Seq>> {
        let (link, id, body) = (&submission.link, submission.id, std::mem::take(&mut submission.record));
        if let Some((seq, by)) = records::find(tx, id)? {
            return if by == machine { Ok(Some(seq)) } else { Err(id_is_taken()) };
        }
        check_size("record", body.len(), limits::RECORD)?;
        let malformed = |_| Code::InvalidInput.error("the record is malformed", "Have the hub's moot upgraded.");
        match wire::decode(&body).map_err(malformed)? {
            Record::Letter(signed) => {
                check_signer(link, signed.signer)?;
                self.post(tx, id, &signed, body)?;
            }
            Record::Deed(signed) => {
                check_size("deed", body.len(), limits::DEED)?;
                check_signer(link, signed.signer)?;
                let deed = signed.unverified()?;
                check_id(id, deed.id)?;
                if matches!(deed.act, Act::Found { .. } | Act::Enrol { .. }) {
                    return Err(Code::InvalidInput.error("this deed cannot be submitted", "Send it with `enter`."));
                }
                self.rates.charge_deed(&self.roster, self.roster.machines[&machine].user, &deed.act, body.len())?;
                self.enact(tx, &signed, &deed, body)?;
            }
        }
        Ok(None)
    }

    /// The login shows who sent a letter. Its readers verify the signature, since they do not trust the hub.
    fn post(&mut self, tx: &mut Tx, id: Id, signed: &Signed<Letter>, body: Vec<u8>) -> Result<()> {
        let letter = signed.unverified()?;
        check_id(id, letter.id)?;
        let sender = self.roster.sender(signed.signer, &letter)?;
        let machine = sender.machine.id;
        let (kind, audience) = match (self.roster.check(sender, &letter)?, &letter.body) {
            (Some(audience), _) => (Kind::Letter(letter.from), audience),
            (None, Body::Retraction(earlier)) => {
                let (seq, audience) = records::erase(tx, *earlier, machine, letter.from)?.ok_or_else(|| {
                    Code::NotFound.error(
                        format!("the hub has no message {earlier} of this sender"),
                        "Only its sender can retract a message, from the machine that sent it.",
                    )
                })?;
                self.erased.push(seq);
                (Kind::Retraction, audience)
            }
            (None, _) => unreachable!("only a retraction has no audience of its own"),
        };
        self.entries.push(records::append(tx, id, machine, kind, audience, body)?);
        Ok(())
    }
}

pub fn check_size(what: &str, bytes: usize, limit: usize) -> Result<()> {
    if bytes > limit {
        let problem = format!("the {what} has {bytes} bytes, and the limit is {limit}");
        return Err(Code::TooLarge.error(problem, "Send less at a time."));
    }
    Ok(())
}

pub fn check_signer(link: &Link, signer: PublicKey) -> Result<()> {
    if signer != link.key {
        return Err(Code::Forbidden.error("it is signed by another key than the login", "Sign it with this one."));
    }
    Ok(())
}

fn check_id(frame: Id, record: Id) -> Result<()> {
    if frame != record {
        return Err(Code::InvalidInput.error("the record has another id than its frame", "Give both the same."));
    }
    Ok(())
}

pub fn id_is_taken() -> Error {
    Code::Conflict.error("the mesh has another record with this id", "Use a new key for each change.")
}

fn too_fast() -> Error {
    Code::Unavailable.error(
        format!("the hub takes {} records a second from one machine", limits::HUB_RATE),
        "moot sends the rest in a moment. `moot serve --guard-preset bulk` lifts the rate.",
    )
}
