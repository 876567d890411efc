//! Clients' processes that serve several agents and hold no mailbox, such as a background service that
//! outlives the terminal that started it. What descends from one is never the person.

use agentmoot_host::Process;
use agentmoot_hub::{Mesh, Tx};
use agentmoot_protocol::Result;

/// Remembers the parent of a shared server, and forgets those that have ended.
pub fn note(tx: &Tx, lineage: &[Process]) -> Result<()> {
    for ended in all(tx)?.into_iter().filter(|client| !client.is_alive()) {
        tx.db.run("DELETE FROM shared_clients WHERE pid = ?1", &[&i64::from(ended.pid)])?;
    }
    // Everything descends from process 1.
    let Some(client) = lineage.get(1).filter(|client| client.pid > 1) else { return Ok(()) };
    let sql = "INSERT OR IGNORE INTO shared_clients (pid, started) VALUES (?1, ?2)";
    tx.db.run(sql, &[&i64::from(client.pid), &client.started]).map(drop)
}

pub fn is_above(mesh: &Mesh, lineage: &[Process]) -> Result<bool> {
    Ok(all(mesh)?.iter().any(|client| lineage.contains(client)))
}

fn all(mesh: &Mesh) -> Result<Vec<Process>> {
    let rows = mesh.db.all::<(i64, i64)>("SELECT pid, started FROM shared_clients", &[])?;
    Ok(rows.into_iter().map(|(pid, started)| Process { pid: pid as u32, started }).collect())
}
