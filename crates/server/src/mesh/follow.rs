//! Following a mesh, and what followers tell each other outside its log.

use std::sync::Arc;

use agentmoot_crypto::Signed;
use agentmoot_protocol::ops::config::Preset;
use agentmoot_protocol::{Code, Error, Id, Result, Seq, limits};
use agentmoot_team::link::{Cursor, Down, Note};
use agentmoot_team::{MachineId, Terms};

use super::Mesh;
use crate::link::Link;
use crate::records;

/// A mesh that does not exist is refused in the same words.
pub fn not_in_mesh() -> Error {
    Code::Forbidden.error("this machine is not in a mesh of that name on the hub", "Ask an admin for an invite.")
}

impl Mesh {
    pub fn follow(&mut self, link: &Arc<Link>, after: Cursor, terms: &Terms) -> Result<()> {
        let is_of_log = self.change(|group, _| group.change(|tx| records::holds(tx, after)))?;
        let machine = self.roster.machine_of(link.key).ok_or_else(not_in_mesh)?;
        if !is_of_log {
            self.leave(link);
            return Err(Code::Conflict.error(
                "the hub's log is not the one that this machine has read",
                "Ask who runs the hub. If it was restored from a backup, run `moot mesh leave --force` and join again.",
            ));
        }
        self.followers.check_newest(machine.id, link)?;
        self.acks.rewind(machine.id, after.seq);
        self.followers.add(&self.roster, machine, link, after.seq, terms);
        Ok(())
    }

    pub fn leave(&mut self, link: &Arc<Link>) {
        if let Some(machine) = self.followers.on(&self.roster, link) {
            self.followers.end(machine);
        }
    }

    pub fn ack(&mut self, link: &Arc<Link>, through: Seq) {
        if let Some(machine) = self.followers.on(&self.roster, link) {
            self.acks.advance(machine, through.min(self.followers.head.seq));
        }
    }

    pub fn announce(&mut self, link: &Arc<Link>, note: Signed<Note>, preset: Preset) -> Result<()> {
        check(link, &note)?;
        if let Some(machine) = self.followers.on(&self.roster, link) {
            let is_allowed = self.rates.allow_note(preset, machine, None, &note);
            self.followers.announce(machine, note, is_allowed);
        }
        Ok(())
    }

    pub fn relay(&mut self, link: &Arc<Link>, to: MachineId, id: Id, note: Signed<Note>, preset: Preset) -> Result<()> {
        check(link, &note)?;
        let (mesh, head) = (self.followers.feed.name.clone(), self.followers.head);
        let Some(from) = self.followers.on(&self.roster, link) else { return Ok(()) };
        if !self.followers.can_reach(to) {
            self.followers.answer(from, head, &Down::Absent { mesh, machine: to, id, has: self.acks.of(to) });
        } else if self.rates.allow_note(preset, from, Some(to), &note) {
            self.followers.answer(to, head, &Down::Note { mesh, note });
        }
        Ok(())
    }
}

fn check(link: &Link, note: &Signed<Note>) -> Result<()> {
    super::submit::check_size("note", note.payload.len(), limits::NOTE)?;
    super::submit::check_signer(link, note.signer)
}
