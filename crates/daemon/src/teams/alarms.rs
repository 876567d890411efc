//! What failed verification. It is never shown as mail, and never dropped in silence.

use agentmoot_hub::Tx;
use agentmoot_protocol::ops::audit::{AuditKind, Note};
use agentmoot_protocol::ops::teams::Alarm;
use agentmoot_protocol::{Error, Priority, Result, Seq, Span, Timestamp, limits, quote};

use super::Team;
use crate::mail::notice;
use crate::state::State;

/// The latest so many are kept, and shown for so long.
const KEPT: usize = 20;
const SHOWN_FOR: Span = Span::days(7);
/// The person is told again only after this long without one, so that a flood is one notice.
const QUIET: Span = Span::seconds(60);

impl State {
    /// `what` the entry claimed to be.
    pub(super) fn alarm(&self, tx: &mut Tx, team: &Team, seq: Seq, what: &str, cause: &Error) -> Result<()> {
        let problem = format!("entry {} was refused, {what}: {}", seq.0, quote::start(&cause.message, limits::LABEL));
        tracing::warn!(mesh = %team.name(), problem);
        let last: Option<Timestamp> = tx.db.exactly_one("SELECT max(at) FROM alarms WHERE team = ?1", &[&team.id])?;
        let sql = "INSERT OR REPLACE INTO alarms (team, seq, at, problem) VALUES (?1, ?2, ?3, ?4)";
        tx.db.run(sql, &[&team.id, &seq, &tx.now, &problem])?;
        let sql = "DELETE FROM alarms WHERE team = ?1
                   AND seq <= (SELECT seq FROM alarms WHERE team = ?1 ORDER BY seq DESC LIMIT 1 OFFSET ?2)";
        tx.db.run(sql, &[&team.id, &KEPT])?;
        if last.is_some_and(|last| tx.now - last < QUIET) {
            return Ok(());
        }
        self.audit(tx, Note::new(AuditKind::Alarm, "moot", "the team's log", &problem).within(Some(team.name())))?;
        let text = format!(
            "In {}, {problem}. The hub or the sending machine is faulty or dishonest. `moot status` lists any more.",
            team.name()
        );
        notice(self, tx, self.person, Priority::Next, None, text, None)
    }

    pub(super) fn alarms(&self, team: &Team) -> Result<Vec<Alarm>> {
        let sql = "SELECT at, problem FROM alarms WHERE team = ?1 AND at > ?2 ORDER BY seq DESC";
        let rows = self.mesh.db.all(sql, &[&team.id, &(self.now - SHOWN_FOR)])?;
        Ok(rows.into_iter().map(|(at, problem)| Alarm { at, problem }).collect())
    }
}
