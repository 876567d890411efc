//! Whether a message may go without its sender's person having seen it.

use agentmoot_hub::{MemberId, Tx};
use agentmoot_protocol::ops::approvals::{Posture, PostureSet, Postured};
use agentmoot_protocol::ops::audit::{AuditKind, Note};
use agentmoot_protocol::{Code, Result};
use agentmoot_team::Audience;

use super::credentials;
use crate::agents::Record;
use crate::calls::Call;
use crate::mail::Way;
use crate::state::State;

pub fn set_posture(
    state: &State,
    tx: &mut Tx,
    call: &Call,
    PostureSet { agent, posture }: PostureSet,
) -> Result<Postured> {
    let member = state.resolve_agent(call, &agent)?;
    Record { posture, ..state.agent(member.id)?.record.clone() }.save(tx, member.id)?;
    state.rewritten.set(Some(member.id));
    state.audit(tx, Note::new(AuditKind::Posture, state.actor(state.person), &member.address, posture))?;
    Ok(Postured { address: member.address.clone(), posture })
}

impl State {
    /// Why a message must wait for approval, if it must. A posture of deny refuses it.
    pub fn why_hold(&self, sender: MemberId, way: &Way, text: &str) -> Result<Option<String>> {
        let posture = self.agent(sender)?.record.posture;
        // An agent can always tell its own person.
        if posture != Posture::Allow && self.rooms_of(way) != [self.person.room()] {
            return match posture {
                Posture::Deny => Err(Code::Forbidden
                    .error("your person does not let you send messages", "Write to your person, or use `moot ask`.")),
                _ => Ok(Some("its posture is ask".into())),
            };
        }
        let Way::Team(team, places) = way else { return Ok(None) };
        let Some(kind) = credentials::find(text) else { return Ok(None) };
        let (machine, me) = team.me()?;
        let stays_with_its_user = match team.roster.readers(machine, self.author(sender), places)? {
            Audience::Machines(readers) => readers.iter().all(|reader| me.machines.contains(reader)),
            _ => false,
        };
        Ok((!stays_with_its_user).then(|| format!("it holds what looks like {kind}")))
    }
}
