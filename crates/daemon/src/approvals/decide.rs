//! `approve` and `deny`.

use agentmoot_hub::{Group, MemberId, Post, Tx, members};
use agentmoot_protocol::ops::approvals::{Approve, Decided, Deny, Verdict};
use agentmoot_protocol::ops::audit::{AuditKind, Note};
use agentmoot_protocol::prompt::{Prompt, Via};
use agentmoot_protocol::{Code, Id, Kind, Message, Place, Priority, Result, Targets, wire};

use super::{Approval, End, Request, elsewhere, find, prompts};
use crate::calls::{Call, Progress, Step};
use crate::mail::{notice, store};
use crate::state::State;

/// A person's word on one approval.
#[derive(Clone)]
pub struct Decision {
    pub id: Id,
    pub verdict: Verdict,
    pub note: Option<String>,
    /// Of the call, so that its retry gets the same answer.
    pub key: Id,
    /// Who gave it, for the audit trail.
    pub by: String,
}

pub fn approve(state: &State, group: &mut Group, call: &Call, Approve { approval, note }: Approve) -> Result<Step> {
    answer(
        state,
        group,
        Decision { id: approval, verdict: Verdict::Approved, note, key: call.key, by: state.actor(state.person) },
    )
}

pub fn deny(state: &State, group: &mut Group, call: &Call, Deny { approval, note }: Deny) -> Result<Step> {
    answer(
        state,
        group,
        Decision { id: approval, verdict: Verdict::Denied, note, key: call.key, by: state.actor(state.person) },
    )
}

fn answer(state: &State, group: &mut Group, decision: Decision) -> Result<Step> {
    let decided = match state.decide(group, decision.clone()) {
        Err(unknown) if unknown.code == Code::NotFound => return Ok(elsewhere::decide(decision, unknown)),
        decided => decided?,
    };
    Ok(Box::new(move |state, _| {
        state.resume(decided.id);
        Ok(Progress::Done(wire::encode(&decided)))
    }))
}

impl State {
    /// If what was approved cannot be done now, this fails and the approval goes on waiting. After the
    /// commit, the calls that await its id must be resumed. `not_found` means only that it is not here.
    pub fn decide(&self, group: &mut Group, Decision { id, verdict, note, key, by }: Decision) -> Result<Decided> {
        let unknown =
            || Code::NotFound.error(format!("nothing with the id {id} waits"), "`moot approvals` shows what does.");
        let approval = find(&self.mesh, id)?.ok_or_else(unknown)?;
        let (from, summary) = (members::get(&self.mesh, approval.member)?.address, approval.request.summary());
        let over =
            |reason| Code::Conflict.error(format!("{id} waits no more: {reason}"), "`moot approvals` shows what does.");
        match (&approval.end, &approval.request) {
            (Some(end), _) if (end.key, end.verdict) == (Some(key), Some(verdict)) => {
                return Ok(Decided { id, verdict, from, summary });
            }
            (Some(end), _) => return Err(over(end.reason.as_str())),
            (None, _) if self.prompts.is_absent(id) => {
                return Err(Code::Unavailable.error(
                    format!("the hook behind {id} has not been heard from since the daemon restarted"),
                    "Try again if `moot approvals` shows it, or answer at its dialog.",
                ));
            }
            (None, _) if self.prompts.is_abandoned(&approval) => return Err(over(prompts::GONE)),
            (None, Request::Prompt(Prompt { is_cut: true, .. })) if verdict == Verdict::Approved => {
                return Err(Code::TooLarge.error(
                    format!("moot cannot show all that {id} would do, so it cannot be approved here"),
                    "Answer at the agent's own dialog, or deny it.",
                ));
            }
            (None, Request::Message { draft, .. }) if verdict == Verdict::Approved => self.vet_held(group, draft)?,
            (None, _) => {}
        }
        // A hook gives the model the reason with the denial. Any other note is mail.
        let (reason, note) = match (&approval.request, verdict) {
            (Request::Prompt(Prompt { via: Via::Hook { .. }, .. }), Verdict::Denied) => (note, None),
            _ => (None, note),
        };
        self.outdated.set(true);
        self.queue_changed();
        group.change(|tx| {
            self.audit(tx, Note::new(AuditKind::Verdict, by, &from, format!("{verdict}: {summary}")).about(id))?;
            self.carry_out(tx, &approval, verdict, note)?;
            approval.close(
                tx,
                End {
                    verdict: Some(verdict),
                    key: Some(key),
                    reason: format!("its person {verdict} it"),
                    note: reason,
                    at: tx.now,
                },
            )
        })?;
        Ok(Decided { id, verdict, from, summary })
    }

    fn carry_out(&self, tx: &mut Tx, approval: &Approval, verdict: Verdict, note: Option<String>) -> Result<()> {
        let Approval { id, member, request, .. } = approval;
        let news = match (request, verdict) {
            (Request::Question { .. }, _) => {
                let word = if verdict == Verdict::Approved { "Yes." } else { "No." };
                return self.say(tx, *member, Some(*id), note.map_or(word.into(), |note| format!("{word} {note}")));
            }
            (Request::Prompt(_), _) => None,
            (Request::Message { draft, .. }, Verdict::Approved) => self.release_held(tx, draft).map(|()| None)?,
            (Request::Message { draft, .. }, Verdict::Denied) => Some(format!(
                "Refused: your person denied your message {id} to {}. Do not send it again.",
                draft.addressed
            )),
            (Request::Level { room, channel, level }, Verdict::Approved) => {
                self.set_channel_level(tx, *room, *level)?;
                Some(format!("Your person has put {channel} at level {level}."))
            }
            (Request::Level { channel, .. }, Verdict::Denied) => {
                Some(format!("Your person keeps {channel} at its level."))
            }
            (Request::Operation { name, .. }, Verdict::Approved) => {
                Some(format!("Your person approved {name}, once. Run it again, just as before, within an hour."))
            }
            (Request::Operation { name, .. }, Verdict::Denied) => {
                Some(format!("Your person denied {name}. Do not try it again."))
            }
        };
        if let Some(news) = news.filter(|_| *member != self.person) {
            notice(self, tx, *member, Priority::Next, Some(*id), news, None)?;
        }
        match (note.filter(|_| *member != self.person), request) {
            (None, _) => Ok(()),
            // As a reply, it would pass for the answer that the message's sender waits for.
            (Some(note), Request::Message { .. }) => self.say(tx, *member, None, format!("About {id}: {note}")),
            (Some(note), _) => self.say(tx, *member, Some(*id), note),
        }
    }

    /// Mail from the person to an agent, about an approval of its.
    fn say(&self, tx: &mut Tx, member: MemberId, reply_to: Option<Id>, text: String) -> Result<()> {
        let (from, to) = (self.member(self.person)?.address.clone(), self.member(member)?.address.clone());
        let blank =
            Message::blank(Id::fresh(tx.now), from, Kind::Person, Targets(vec![Place::Member(to).into()]), tx.now);
        let message = Message { text, reply_to, no_reply: true, ..blank };
        store(self, tx, Post::new(self.person, vec![member.room()], message), None, false).map(drop)
    }
}
