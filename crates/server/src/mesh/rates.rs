//! How much a hub takes from each member. It is counted in memory, from the hub's start.

use std::time::Instant;

use agentmoot_crypto::Signed;
use agentmoot_protocol::ops::config::Preset;
use agentmoot_protocol::{Code, Result, Span, limits};
use agentmoot_team::link::Note;
use agentmoot_team::{Act, Allowance, MachineId, Roster, UserId};

pub struct Rates {
    records: Allowance<MachineId>,
    /// By sender and reader, so that answering one machine's flood costs nothing towards the others.
    /// An announcement has no reader.
    notes: Allowance<(MachineId, Option<MachineId>)>,
    deeds: Allowance<UserId>,
}

impl Default for Rates {
    fn default() -> Self {
        Self {
            records: Allowance::new(limits::HUB_RATE, Span::seconds(1), limits::HUB_BURST),
            notes: Allowance::new(limits::HUB_RATE, Span::seconds(1), limits::HUB_BURST),
            deeds: Allowance::new(limits::DEEDS_A_DAY, Span::days(1), limits::DEEDS_A_DAY),
        }
    }
}

impl Rates {
    pub fn allow_record(&mut self, preset: Preset, from: MachineId) -> bool {
        preset == Preset::Bulk || self.records.spend(from, 1, Instant::now())
    }

    pub fn allow_note(&mut self, preset: Preset, from: MachineId, to: Option<MachineId>, note: &Signed<Note>) -> bool {
        preset == Preset::Bulk
            || self.notes.spend((from, to), 1 + note.payload.len() / limits::NOTE_UNIT, Instant::now())
    }

    /// A removal is free, as each can undo only one thing that was paid for.
    pub fn charge_deed(&mut self, roster: &Roster, user: UserId, act: &Act, bytes: usize) -> Result<()> {
        let removes = match act {
            Act::RemoveMachine(_) | Act::RemoveUser(_) | Act::Retire { .. } => true,
            Act::Revoke(invite) => roster.invites.get(invite).is_some_and(|offer| !offer.revoked),
            _ => false,
        };
        if (removes && bytes <= limits::REMOVAL) || self.deeds.spend(user, bytes, Instant::now()) {
            return Ok(());
        }
        Err(Code::Limited.error(
            format!("one user may make {} MiB of changes a day", limits::DEEDS_A_DAY as usize / limits::MIB),
            "Try again later. Mail and removals still go.",
        ))
    }
}
