//! What each machine has of the log, and dropping the old letters that none still needs.

use std::collections::{HashMap, HashSet};

use agentmoot_protocol::{Result, Seq, Timestamp};
use agentmoot_team::{Audience, MachineId, Roster};

use super::Mesh;
use crate::records::{self, Posted};

#[derive(Default)]
pub struct Acks {
    through: HashMap<MachineId, Seq>,
    unsaved: HashSet<MachineId>,
}

impl Acks {
    pub fn load(mesh: &agentmoot_hub::Mesh) -> Result<Self> {
        Ok(Self { through: records::acks(mesh)?.collect(), unsaved: HashSet::new() })
    }

    pub fn of(&self, machine: MachineId) -> Seq {
        self.through.get(&machine).copied().unwrap_or_default()
    }

    pub fn advance(&mut self, machine: MachineId, through: Seq) {
        self.set(machine, through.max(self.of(machine)));
    }

    /// A machine that asks for entries again has lost them.
    pub fn rewind(&mut self, machine: MachineId, through: Seq) {
        self.set(machine, through.min(self.of(machine)));
    }

    fn set(&mut self, machine: MachineId, through: Seq) {
        if through != self.of(machine) {
            self.through.insert(machine, through);
            self.unsaved.insert(machine);
        }
    }

    /// A sealed letter waits for its readers. Any letter waits for its sender, who would otherwise not
    /// know that it was stored, and would send it again.
    fn is_awaited(&self, roster: &Roster, letter: &Posted) -> bool {
        let readers = if let Audience::Machines(readers) = &letter.audience { &readers[..] } else { &[] };
        let is_present = |id| roster.machines.get(id).is_some_and(|it| roster.user_of(it).machines.contains(id));
        readers.iter().chain([&letter.machine]).any(|id| self.of(*id) < letter.cursor.seq && is_present(id))
    }
}

impl Mesh {
    /// Losing these would only keep some letters for longer, so they need no fsync.
    pub fn save_acks(&mut self) -> Result<()> {
        let unsaved: Vec<_> = self.acks.unsaved.iter().map(|machine| (*machine, self.acks.of(*machine))).collect();
        if !unsaved.is_empty() {
            self.transact(true, |group, _| {
                group.change(|tx| unsaved.iter().try_for_each(|(machine, seq)| records::save_ack(tx, *machine, *seq)))
            })?;
            self.acks.unsaved.clear();
        }
        Ok(())
    }

    /// Prunes a few of the letters after `after`. Returns where to go on from, unless no old one is left.
    pub fn prune(&mut self, after: Seq, cutoff: Timestamp) -> Result<Option<Seq>> {
        let acks = std::mem::take(&mut self.acks);
        let outcome = self.transact(true, |group, draft| {
            group.change(|tx| {
                let mut last = None;
                for letter in records::letters(tx, after)?.iter().take_while(|letter| letter.at < cutoff) {
                    if !acks.is_awaited(&draft.roster, letter) {
                        records::delete(tx, letter.cursor)?;
                        draft.followers.feed.forget(letter.cursor.seq);
                    }
                    last = Some(letter.cursor.seq);
                }
                Ok(last)
            })
        });
        self.acks = acks;
        outcome
    }
}
