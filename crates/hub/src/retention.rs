//! Drops old entries from the log, and leaves a checkpoint from which the chain can be checked.

use agentmoot_protocol::{Result, Seq, Timestamp, limits};

use crate::{Entry, Mesh, Post, Tx, log};

/// Entries in one step, so that no send waits long behind it.
const STEP: usize = 200;

/// Prunes some of the entries after `after` that are older than `cutoff`, sparing the posts that
/// `keep` asks for. Returns where to go on from, or `None` when nothing older is left.
pub fn prune(
    tx: &mut Tx,
    after: Seq,
    cutoff: Timestamp,
    mut keep: impl FnMut(Seq, &Post) -> bool,
) -> Result<Option<Seq>> {
    let mut last = None;
    for entry in log::after(tx, after).take(STEP) {
        let entry = entry?;
        if entry.at >= cutoff {
            break;
        }
        let sql = "UPDATE meshes SET checkpoint = ?2, checkpoint_hash = (SELECT hash FROM log WHERE position = ?3)
                   WHERE id = ?1 AND checkpoint < ?2";
        tx.db.run(sql, &[&tx.id, &entry.seq, &tx.id.position(entry.seq)])?;
        if !entry.post().is_some_and(|post| keep(entry.seq, post)) {
            delete(tx, &entry)?;
        }
        last = Some(entry.seq);
    }
    if last.is_none() {
        tx.db.run("DELETE FROM answers WHERE mesh = ?1 AND at < ?2", &[&tx.id, &(tx.now - limits::RETRY_WINDOW)])?;
    }
    Ok(last)
}

/// The newest entry that pruning has passed. Whatever is left up to here was spared.
pub fn pruned_through(mesh: &Mesh) -> Result<Seq> {
    log::checkpoint(mesh).map(|checkpoint| checkpoint.seq)
}

fn delete(tx: &Tx, entry: &Entry) -> Result<()> {
    if let Some(post) = entry.post() {
        for room in &post.rooms {
            let sql = "DELETE FROM posts WHERE mesh = ?1 AND room = ?2 AND priority = ?3 AND seq = ?4";
            tx.db.run(sql, &[&tx.id, room, &post.message.priority, &entry.seq])?;
        }
    }
    tx.db.run("DELETE FROM log WHERE position = ?1", &[&tx.id.position(entry.seq)]).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::tests::{add, on_both};

    #[test]
    fn the_chain_goes_on_from_the_checkpoint() {
        on_both(|mut store| {
            for (at, name) in [(1, "a"), (2, "b"), (3, "c")] {
                store.change(Timestamp(at), |tx| add(tx, name)).unwrap();
            }
            let mut prune_before = |at| {
                store.change(Timestamp(9), |tx| {
                    Ok((prune(tx, Seq::START, Timestamp(at), |_, _| false)?, log::verify(tx)?))
                })
            };
            assert_eq!(prune_before(3), Ok((Some(Seq(2)), 1)));
            assert_eq!(prune_before(9), Ok((Some(Seq(3)), 0)));
            assert_eq!(log::head(store.mesh()).unwrap().seq, Seq(3));
            store.change(Timestamp(10), |tx| add(tx, "d")).unwrap();
            assert_eq!(log::verify(store.mesh()), Ok(1));
        });
    }
}
