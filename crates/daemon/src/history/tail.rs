//! `tail`: follows the log from a cursor, so a slow watcher holds nothing up and misses nothing.

use agentmoot_hub::{Entry, log, posts};
use agentmoot_protocol::ops::history::{Tail, Tailed};
use agentmoot_protocol::render::Reader;
use agentmoot_protocol::{Kind, Result, Seq};

use crate::calls::Call;
use crate::state::State;

/// Earlier messages that a new watcher is shown.
const RECENT: usize = 10;
/// Entries in one answer, which bounds the writer's time too.
const STEP: usize = 256;

pub fn tail(state: &mut State, call: &mut Call, op: &Tail) -> Result<Option<Tailed>> {
    let (mesh, reader, sight) = (&state.mesh, call.caller.reader, state.sight(&call.caller));
    let room = op.channel.as_ref().map(|channel| state.readable(call, channel)).transpose()?;
    let posts_of = |entries: &mut dyn Iterator<Item = Result<Entry>>| {
        let seen = |entry: Entry| entry.post().is_some_and(|post| sight.sees(entry.seq, post));
        entries.take(STEP).map(|entry| entry.map(|entry| (entry.seq, seen(entry)))).collect::<Result<Vec<_>>>()
    };
    let wanted = |seqs: Vec<Seq>| seqs.into_iter().map(|seq| (seq, true)).collect();
    let mut looked_at: Vec<(Seq, bool)> = match (room, op.after.map(Seq)) {
        (Some(room), Some(after)) => wanted(posts::oldest(mesh, &[room], after, STEP)?),
        (Some(room), None) => wanted(posts::newest(mesh, &[room], Seq::END, RECENT)?),
        (None, Some(after)) => posts_of(&mut log::after(mesh, after))?,
        (None, None) => {
            posts_of(&mut log::before(mesh, Seq::END))?.into_iter().filter(|(_, seen)| *seen).take(RECENT).collect()
        }
    };
    if looked_at.is_empty() && op.after.is_some() && state.now < call.until {
        return Ok(None);
    }
    looked_at.sort_unstable();
    let cursor = if looked_at.len() == STEP { looked_at[STEP - 1].0 } else { state.head };
    let (mut tailed, mut used) = (Tailed { messages: Vec::new(), cursor }, 0);
    // A model that waits here is woken as in `inbox`: by its person's message if there is one, else by the first.
    let (member, waits, mut cause) = (call.caller.member, reader == Reader::Model && op.after.is_some(), None);
    for (seq, _) in looked_at.into_iter().filter(|(_, seen)| *seen) {
        let Some(post) = posts::at(mesh, seq)?.filter(|post| post.message.retracted_at.is_none()) else { continue };
        if waits && post.sender != member && (cause.is_none() || post.message.from_kind == Kind::Person) {
            cause = Some(post.clone());
        }
        let message = sight.show(seq, post);
        used += reader.cost(&message, state.now);
        if used > reader.page() && !tailed.messages.is_empty() {
            tailed.cursor = Seq(seq.0 - 1);
            break;
        }
        tailed.messages.push(message);
    }
    sight.note_shown(&tailed.messages);
    if let Some((post, after)) = cause.zip(op.after) {
        if !state.may_wake(member, &post) {
            return Ok((state.now >= call.until).then(|| Tailed { messages: Vec::new(), cursor: Seq(after) }));
        }
        state.woke(member, &post);
    }
    Ok(Some(tailed))
}
