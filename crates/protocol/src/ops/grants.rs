//! What agents may do without asking, and what other machines may do with this one's sessions.

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use super::sessions::{Capture, Kill, Resume, SessionView, SessionWatch, Sessions, Spawn, Type};
use crate::catalogue::{Effect, Entry, Operation, Site, Spec};
use crate::render::{Page, Render, count};
use crate::{Address, Code, Name, Result, Target, limits, quote};

pub(super) const ALL: &[Entry] = &[Entry::of::<GrantAdd>(), Entry::of::<GrantRemove>(), Entry::of::<GrantList>()];

/// What another machine can be granted. None includes another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Power {
    Watch,
    Type,
    Spawn,
}

impl Power {
    /// `None` for an operation that no other machine can call.
    pub fn needed_for(operation: &str) -> Option<Self> {
        let all: [(_, &[Spec]); _] = [
            (Self::Watch, &[Sessions::SPEC, SessionWatch::SPEC, Capture::SPEC, SessionView::SPEC]),
            (Self::Type, &[Type::SPEC]),
            (Self::Spawn, &[Spawn::SPEC, Kill::SPEC, Resume::SPEC]),
        ];
        all.into_iter().find(|(_, specs)| specs.iter().any(|spec| spec.name == operation)).map(|(power, _)| power)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Grantee {
    /// For agents, the first word of the operations' names; for machines, any of watch,type,spawn
    pub family: String,
    /// One agent of this machine; with no agent, machine or user, all
    #[arg(long)]
    pub agent: Option<Target>,
    /// Another machine: one of yours, or a teammate's as USER/MACHINE
    #[arg(long, value_name = "M")]
    pub machine: Option<Target>,
    /// Each machine that this user has now
    #[arg(long, value_name = "U")]
    pub user: Option<Name>,
}

impl Grantee {
    pub fn is_machines(&self) -> bool {
        self.machine.is_some() || self.user.is_some()
    }

    pub fn powers(&self) -> Result<Vec<Power>> {
        let power = |word: &str| {
            word.trim().parse().map_err(|_| {
                let problem = format!("a machine cannot be granted {:?}", quote::start(word, 40));
                Code::InvalidInput.error(problem, "Choose from watch, type and spawn, with commas.")
            })
        };
        super::check_label("family", Some(&self.family))?;
        self.family.split(',').map(power).collect()
    }

    fn check(&self) -> Result<()> {
        if [self.agent.is_some(), self.machine.is_some(), self.user.is_some()].into_iter().filter(|is| *is).count() > 1
        {
            return Err(Code::Usage.error("a grant is to an agent, a machine or a user", "Give only one of them."));
        }
        if !self.is_machines() && self.powers().is_ok_and(|powers| powers != [Power::Spawn]) {
            return Err(Code::Usage.error("watch and type are for other machines", "Add --machine M, or --user U."));
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct GrantAdd {
    #[command(flatten)]
    #[serde(flatten)]
    pub to: Grantee,
    /// For agents that spawn: how many helpers may run at once under this grant; without it, 4
    #[arg(long, value_name = "N")]
    pub count: Option<u16>,
}

impl Operation for GrantAdd {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "grant.add",
        "Let agents run host operations without asking, or another machine use the sessions here",
        "grant add watch,type --machine laptop",
    )
    .changes(Effect::Mesh);
    type Output = Grants;

    fn check(&self) -> Result<()> {
        match self.count {
            Some(_) if self.helpers().is_none() => {
                Err(Code::Usage.error("only a grant of spawn to agents has a count", "Leave --count out."))
            }
            Some(count) if !(1..=limits::SESSIONS).contains(&count.into()) => Err(Code::InvalidInput
                .error(format!("a count is from 1 to {}", limits::SESSIONS), "`moot grant remove spawn` allows none.")),
            _ => self.to.check(),
        }
    }
}

impl GrantAdd {
    /// How many it allows, if it lets agents spawn.
    pub fn helpers(&self) -> Option<u16> {
        let has_count = self.to.family == Spawn::SPEC.name && !self.to.is_machines();
        has_count.then_some(self.count.unwrap_or(limits::HELPERS))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct GrantRemove {
    #[command(flatten)]
    #[serde(flatten)]
    pub from: Grantee,
}

impl Operation for GrantRemove {
    const SPEC: Spec = Spec::new(Site::Daemon, "grant.remove", "Take a grant back", "grant remove skill --agent api")
        .changes(Effect::Mesh);
    type Output = Grants;

    fn check(&self) -> Result<()> {
        self.from.check()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct GrantList {}

impl Operation for GrantList {
    const SPEC: Spec = Spec::new(Site::Daemon, "grant.list", "Show the grants", "grant list");
    type Output = Grants;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Grants {
    /// To agents.
    pub grants: Vec<Grant>,
    pub machines: Vec<MachineGrant>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Grant {
    pub family: String,
    /// `None` stands for every agent.
    pub agent: Option<Address>,
    /// How many helpers may run at once, for a grant to spawn.
    pub count: Option<u16>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MachineGrant {
    pub family: Power,
    /// As `user/machine`.
    pub machine: Address,
    pub mesh: Name,
}

impl Render for Grants {
    fn render(&self, page: &mut Page) {
        if self.grants.is_empty() && self.machines.is_empty() {
            page.aside("No grants: an agent's host operations wait in `moot approvals`.");
        }
        let agents = self.grants.iter().map(|Grant { family, agent, count: helpers }| {
            let helpers = helpers.map(|helpers| format!("up to {} at once", count(helpers.into(), "helper")));
            [
                family.clone(),
                agent.as_ref().map_or("every agent".into(), Address::to_string),
                helpers.unwrap_or_default(),
            ]
        });
        let machines = self.machines.iter().map(|MachineGrant { family, machine, mesh }| {
            [family.to_string(), machine.to_string(), format!("a machine in {mesh}")]
        });
        page.table(agents.chain(machines));
        if self.machines.iter().any(|grant| grant.family != Power::Watch) {
            page.aside("A machine that may type or spawn can run any command as you.");
        }
    }
}
