//! One queue for all of a person's machines. Each keeps and decides its own approvals, and the others
//! ask it, so the first answer wins wherever it is given.

use agentmoot_hub::Group;
use agentmoot_protocol::ops::approvals::{Approvals, Decided, Pending, Queue, Verdict};
use agentmoot_protocol::ops::teams::join;
use agentmoot_protocol::{Address, Code, Error, Id, Result, limits, wire};
use agentmoot_team::Machine;
use serde::{Deserialize, Serialize};

use super::decide::Decision;
use crate::calls::{Call, Progress, Step};
use crate::state::State;
use crate::teams::{Asked, Team, Whisper};
use crate::writer::{Effect, then};

/// What a person's machines say to each other, sealed.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Word {
    List,
    /// `more` is whether later ones did not fit.
    Listed {
        pending: Vec<Pending>,
        more: bool,
    },
    Decide {
        approval: Id,
        verdict: Verdict,
        note: Option<String>,
        key: Id,
    },
    Decided(Result<Decided>),
    /// So many wait on the sending machine, and some are new.
    Waiting(usize),
    /// The sending machine's queue has changed.
    Changed,
}

/// A longer text is shown only on its own machine, so that it cannot crowd out the others.
const SHOWN: usize = limits::NOTE / 2;

/// Says `word` to the other machines, and has `finish` answer once they have, or one has said enough.
fn canvass<T: Serialize>(
    word: Word,
    is_enough: fn(&Word) -> bool,
    finish: impl Fn(&State, &[Asked]) -> Result<T> + 'static,
) -> Step {
    let mut asked = None;
    Box::new(move |state, _| {
        let all = asked.take().map_or_else(|| state.ask_siblings(&word), Ok)?;
        let all = asked.insert(all);
        let has_enough = all.iter().any(|one| one.poll.heard().values().flatten().any(is_enough));
        match all.iter().find_map(|one| one.poll.pending(state.now)).filter(|_| !has_enough) {
            Some(waiting) => Ok(waiting),
            None => Ok(Progress::Done(wire::encode(&finish(state, all)?))),
        }
    })
}

pub fn list(_: &State, _: &mut Group, _: &Call, _: Approvals) -> Result<Step> {
    Ok(canvass(
        Word::List,
        |_| false,
        |state, asked| {
            let mut queue = Queue { pending: state.waiting_here()?, ..Queue::default() };
            for Asked { machines, poll, .. } in asked {
                for (id, machine) in machines {
                    let heard = poll.heard();
                    let Some(Ok(Word::Listed { pending, more })) = heard.get(id) else {
                        queue.unreached.push(machine.clone());
                        continue;
                    };
                    let there =
                        |one: &Pending| Pending { machine: Some(machine.clone()), at: one.at.clamped(), ..one.clone() };
                    queue.pending.extend(pending.iter().map(there));
                    queue.more_on.extend(more.then(|| machine.clone()));
                }
            }
            queue.pending.sort_by_key(|pending| pending.at);
            Ok(queue)
        },
    ))
}

/// For an approval that this machine does not have. `unknown` is the answer if no other has it either.
pub fn decide(Decision { id, verdict, note, key, .. }: Decision, unknown: Error) -> Step {
    let is_known = |word: &Word| matches!(word, Word::Decided(outcome) if !outcome.as_ref().is_err_and(|error| error.code == Code::NotFound));
    canvass(Word::Decide { approval: id, verdict, note, key }, is_known, move |_, asked| {
        let (mut away, mut silent) = (Vec::new(), Vec::new());
        for Asked { machines, poll, was_sent } in asked {
            for (machine, name) in machines {
                match poll.heard().get(machine) {
                    Some(Ok(word @ Word::Decided(outcome))) if is_known(word) => return outcome.clone(),
                    Some(Ok(_)) => {}
                    None if *was_sent => silent.push(name),
                    _ => away.push(name),
                }
            }
        }
        Err(match (join(&silent), join(&away)) {
            (silent, _) if !silent.is_empty() => Code::Timeout.error(
                format!("{silent} did not answer, so it is not known whether {id} was {verdict}"),
                "See `moot approvals`.",
            ),
            (_, away) if !away.is_empty() => {
                Error { message: format!("{} here, and {away} is out of reach", unknown.message), ..unknown.clone() }
            }
            _ => unknown.clone(),
        })
    })
}

/// What this machine does about a sibling's word.
pub fn hear(state: &State, group: &mut Group, team: &Team, from: &Machine, id: Id, word: Word) -> Effect {
    let (team_id, machine, by) = (team.id, from.id, team.address_of_machine(from));
    let answer = move |state: &State, word: Word| {
        let said = state.whisper(team_id, machine, id, &Whisper::Approvals(word));
        let _ = said.inspect_err(|error| tracing::warn!(%error, "cannot answer"));
    };
    let Ok(here) = team.me().map(|(this, _)| team.address_of_machine(this)) else { return then(|_| {}) };
    match word {
        Word::List => {
            then(move |state| state.waiting_here().into_iter().for_each(|all| answer(state, listed(all, &here))))
        }
        Word::Decide { approval, verdict, note, key } => {
            let decided = state.decide(group, Decision { id: approval, verdict, note, key, by: by.to_string() });
            Box::new(move |state, committed| {
                let decided = decided.and_then(|decided| committed.clone().map(|()| decided));
                state.resume(approval);
                answer(
                    state,
                    Word::Decided(
                        decided.map(|decided| Decided { from: seen_from_afar(&decided.from, &here), ..decided }),
                    ),
                );
            })
        }
        Word::Waiting(count) => then(move |state| state.tell_desktop(&super::attention::waiting(count, Some(&by)))),
        Word::Changed => then(|state| state.attention.changes += 1),
        Word::Listed { .. } | Word::Decided(_) => then(move |state| {
            state.teams.whispers.hear(id, machine, Ok(word));
            state.resume(id);
        }),
    }
}

/// The oldest that fit in a note.
fn listed(all: Vec<Pending>, here: &Address) -> Word {
    let (count, mut room) = (all.len(), limits::NOTE - 4096);
    let shown = all.into_iter().map(|mut pending| {
        if let Some(text) = pending.text.take_if(|text| text.len() > SHOWN) {
            pending.summary += &format!("; read its {} bytes on {here}", text.len());
        }
        Pending { from: seen_from_afar(&pending.from, here), ..pending }
    });
    let fits = |pending: &Pending| room.checked_sub(wire::encode(pending).len()).map(|left| room = left).is_some();
    let pending: Vec<_> = shown.take_while(fits).collect();
    Word::Listed { more: pending.len() < count, pending }
}

/// A local address, with the names that the team has for this user and machine.
fn seen_from_afar(local: &Address, here: &Address) -> Address {
    let user = here.user().clone();
    match local.machine() {
        Some(_) => Address::agent(user, here.name().clone(), local.name().clone()),
        None => Address::person(user),
    }
}
