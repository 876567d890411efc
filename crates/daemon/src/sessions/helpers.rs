//! How many sessions agents may have running. The count is the grant's, not each agent's, so neither
//! helpers of helpers nor new names multiply it.

use agentmoot_hub::MemberId;
use agentmoot_protocol::catalogue::Operation;
use agentmoot_protocol::ops::sessions::Spawn;
use agentmoot_protocol::render::count;
use agentmoot_protocol::{Code, Id, Result, limits};

use crate::approvals::grants;
use crate::state::State;

impl State {
    /// Counts the session `id`, which `agent` is about to start, or refuses it.
    pub(super) fn admit_helper(&mut self, id: Id, agent: MemberId) -> Result<()> {
        let counts = grants::counts(&self.mesh, Spawn::SPEC.family())?;
        let sessions = &mut self.sessions;
        sessions.starting_helpers.retain(|id, _| sessions.busy.contains_key(id) && !sessions.all.contains_key(id));
        // An agent with no grant of its own draws on that of every agent.
        let grant_of = |agent: Option<MemberId>| agent.filter(|agent| counts.contains_key(&Some(*agent)));
        let grant = grant_of(Some(agent));
        let helpers = |is_dead: bool| {
            let records = sessions.all.values().map(|entry| &entry.record);
            let spawners = records.filter(|it| it.end.is_some() == is_dead).filter_map(|it| it.spawner.as_ref());
            spawners.filter(|by| by.is_agent() && grant_of(by.member) == grant).count()
        };
        let dead = helpers(true);
        if dead >= limits::DEAD_HELPERS {
            return Err(Code::Limited.error(
                format!("{dead} helpers have ended and not been dismissed, which is the limit"),
                "`kill` those of yours that are dead, or ask your person to.",
            ));
        }
        let starting = sessions.starting_helpers.values().filter(|agent| grant_of(Some(**agent)) == grant);
        let running = helpers(false) + starting.count();
        // With no grant at all, its person has approved this very call.
        if let Some(allowed) = counts.get(&grant).filter(|allowed| running >= **allowed) {
            let (whom, flag) = match grant {
                Some(_) => ("you", format!(" --agent {}", self.member(agent)?.address.name())),
                None => ("all agents together", String::new()),
            };
            return Err(Code::Limited.error(
                format!("your person allows {whom} {} at once, and none is left", count(*allowed, "helper")),
                format!(
                    "Wait for one to end, `kill` one of yours, or ask your person for `moot grant add spawn{flag} \
                     --count N`."
                ),
            ));
        }
        sessions.starting_helpers.insert(id, agent);
        Ok(())
    }
}
