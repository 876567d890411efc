//! What is remembered of a team's messages once they are pruned, so that a hub cannot play them again.

use agentmoot_hub::{Post, Tx};
use agentmoot_protocol::{Id, Result, limits};

use super::TeamId;

/// What tells a team's post from every other. A key that is used again gives the same id, at another time.
pub fn remnant(post: &Post) -> Option<Id> {
    let (team, _) = TeamId::unpack(post.origin.as_ref()?.entry)?;
    Some(Id::derived(&format!("{} {} {}", team.0, post.message.id, post.message.at.0)))
}

pub fn remember(tx: &Tx, remnants: &[Id]) -> Result<()> {
    for remnant in remnants {
        tx.db.run("INSERT OR IGNORE INTO pruned (remnant) VALUES (?1)", &[remnant])?;
    }
    let sql = "DELETE FROM pruned WHERE position <= (SELECT max(position) FROM pruned) - ?1";
    tx.db.run(sql, &[&limits::PRUNED_LETTERS]).map(drop)
}

pub(super) fn was_pruned(tx: &Tx, post: &Post) -> Result<bool> {
    Ok(tx.db.one::<Id>("SELECT remnant FROM pruned WHERE remnant = ?1", &[&remnant(post)])?.is_some())
}
