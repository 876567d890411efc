//! Keeps history for as long as the person asked, and unread direct mail for ever.

use agentmoot_hub::{Group, MemberId, Post, retention};
use agentmoot_protocol::{Seq, Span, Timestamp};

use crate::chores::Chore;
use crate::settings::Settings;
use crate::state::State;
use crate::teams::replays;
use crate::writer::Effect;

const INTERVAL: Span = Span::seconds(3600);
/// Between two steps of a pass, so that pruning takes a small share of the writer.
pub const PAUSE: Span = Span::millis(2);

/// How far the pass under way has come.
#[derive(Clone, Copy, Default)]
pub struct Pass(Seq);

/// Between two passes over what is kept for so long.
pub fn interval(keep: Span) -> Span {
    keep.clamp(Span::seconds(1), INTERVAL)
}

pub fn prune(state: &State, group: &mut Group) -> Effect {
    // A broken settings file stops this: the default might drop what the person asked to keep.
    let step = Settings::load(&state.home).and_then(|settings| {
        let cutoff: Timestamp = state.now - settings.history.keep;
        let next = group.change(|tx| {
            let mut remnants = Vec::new();
            let next = retention::prune(tx, state.chores.pruning.0, cutoff, |seq, post| {
                remnants.extend(replays::remnant(post));
                is_unread_direct(state, seq, post)
            })?;
            replays::remember(tx, &remnants)?;
            if next.is_none() && state.chores.pruning.0 != Seq::START {
                state.agents.values().try_for_each(|agent| agent.mailbox.prune_marks(tx))?;
            }
            Ok(next)
        })?;
        Ok((next, interval(settings.history.keep)))
    });
    Box::new(move |state, committed| {
        let step = committed.clone().and(step).inspect_err(|error| tracing::warn!(%error, "history was not pruned"));
        let (next, interval) = step.unwrap_or((None, INTERVAL));
        if next.is_none() && state.chores.pruning.0 != Seq::START {
            state.reader.tidy_index();
        }
        state.chores.pruning = Pass(next.unwrap_or_default());
        state.chores.plan(Chore::Prune, state.now + if next.is_some() { PAUSE } else { interval });
    })
}

fn is_unread_direct(state: &State, seq: Seq, post: &Post) -> bool {
    let unread = |room: &agentmoot_hub::RoomId| {
        let owner = state.agents.get(&MemberId(room.0));
        owner.is_some_and(|agent| agent.mailbox.is_unread(*room, post.message.priority, seq))
    };
    post.rooms.iter().any(unread)
}
