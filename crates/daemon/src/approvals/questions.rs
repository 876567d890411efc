//! `ask`: an agent's question to its person.

use agentmoot_hub::Group;
use agentmoot_protocol::ops::approvals::{Ask, Asked};
use agentmoot_protocol::{Code, Id, Kind, Result, wire};

use super::{Request, find};
use crate::calls::{Call, Progress, Step};
use crate::state::State;

pub fn ask(state: &State, group: &mut Group, call: &Call, op: Ask) -> Result<Step> {
    let member = call.caller.member;
    if call.caller.kind != Kind::Agent {
        return Err(Code::Usage.error("this is how an agent asks you", "Use --as NAME, or `moot send`."));
    }
    // A call that is repeated, and a question that is put again while it waits, are one question.
    let own = state.keyed_id(member, &format!("ask {} {}", call.key, op.text));
    let key = state.keyed_id(member, &format!("question {}", op.text));
    let id: Id = group.change(|tx| match (find(tx, own)?, super::latest(tx, key)?) {
        (Some(_), _) => Ok(own),
        (None, Some(same)) if same.end.is_none() => Ok(same.id),
        _ => state.raise(tx, own, Some(key), member, &Request::Question { text: op.text }).map(|()| own),
    })?;
    Ok(Box::new(move |state, call| {
        // The answer is mail, which a call that waits gets first.
        let answer = state.reply_to(call, id)?;
        if answer.is_none() && state.now < call.until {
            return Ok(Progress::Wait);
        }
        let verdict = find(&state.mesh, id)?.and_then(|approval| approval.end?.verdict);
        Ok(Progress::Done(wire::encode(&Asked { id, verdict, answer })))
    }))
}
