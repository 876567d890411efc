use agentmoot_protocol::{Code, Id, Result};

use super::Tx;
use crate::MemberId;

impl Tx {
    /// Whether [`Self::once`] has an answer for this key.
    pub fn has_answer(&self, member: MemberId, key: Id) -> Result<bool> {
        let sql = "SELECT at FROM answers WHERE mesh = ?1 AND member = ?2 AND key = ?3";
        Ok(self.db.one::<i64>(sql, &[&self.id, &member, &key])?.is_some())
    }

    /// Makes a change once for each key. A retry gets the first answer, and changes nothing.
    ///
    /// `request` is what was asked, so that a key used for something else is noticed.
    pub fn once(
        &mut self,
        member: MemberId,
        key: Id,
        request: &[&[u8]],
        change: impl FnOnce(&mut Self) -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let request = blake3::hash(&request.concat());
        let sql = "SELECT request, output FROM answers WHERE mesh = ?1 AND member = ?2 AND key = ?3";
        match self.db.one::<(blake3::Hash, Vec<u8>)>(sql, &[&self.id, &member, &key])? {
            Some((earlier, output)) if earlier == request => Ok(output),
            Some(_) => Err(Code::Conflict
                .error("that key was already used for a different request", "Use a new key for each change.")),
            None => {
                let output = change(self)?;
                let sql =
                    "INSERT INTO answers (mesh, member, key, at, request, output) VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
                self.db.run(sql, &[&self.id, &member, &key, &self.now, &request, &output])?;
                Ok(output)
            }
        }
    }
}
