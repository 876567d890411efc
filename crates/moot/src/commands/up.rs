//! `up`: starts the team of a `moot.toml`.

use std::path::Path;
use std::process::ExitCode;

use agentmoot_client::Client;
use agentmoot_host::Home;
use agentmoot_protocol::catalogue::{Input, Operation};
use agentmoot_protocol::ops::channels::ChannelJoin;
use agentmoot_protocol::ops::sessions::{Fleet, Resume, Session, Sessions, Spawn};
use agentmoot_protocol::ops::worktrees::{Brought, Outcome, Team, Up};
use agentmoot_protocol::terminal::SessionStatus;
use agentmoot_protocol::{Code, Id, LOCAL, Result, Timestamp, wire};
use agentmoot_terminal::plan::{Member, Plan};

use super::setup::can_ask;
use super::{Context, launch, worktrees};

/// The label by which a session is known to be from a file.
const FROM: &str = "moot.up";

pub fn up(context: &Context, op: Up) -> Result<ExitCode> {
    let (home, plan) = (Home::from_env()?, Plan::load(&Plan::place(op.file.as_deref())?)?);
    if plan.agents.is_empty() {
        let hint = "Add an [[agent]] table for each, with its name and its command.";
        return Err(Code::InvalidConfig.error(format!("{} names no agent", plan.path.display()), hint));
    }
    // A mistake anywhere in the file starts nobody.
    let orders = plan.agents.iter().map(|member| {
        Order::new(&plan.path, member.get_ref()).map_err(|error| plan.blame(member, error)).map(|order| (member, order))
    });
    let orders = orders.collect::<Result<Vec<_>>>()?;
    plan.require_trust(&home)
        .or_else(|error| if can_ask(context) { worktrees::ask(&home, &plan) } else { Err(error) })?;

    // Another `up` would find a session that is still starting neither free nor listed.
    home.create()?;
    let _lock = agentmoot_host::file::lock(&home.up_lock())?;
    let mut client = context.client()?;
    let here = Input { mesh: Some(LOCAL), ..Input::of(&Sessions {})? };
    let Fleet { sessions, .. } = wire::decode(&client.call_encoded(&here, Id::fresh(Timestamp::now()))?)?;
    let agents = orders.into_iter().map(|(member, order)| {
        let name = member.get_ref().name.clone();
        let known = sessions.iter().find(|session| session.name == name);
        let outcome = order.start(context, &mut client, known).and_then(|outcome| {
            let mut agent = Context { name: Some(name.clone()), mesh: context.mesh.clone(), ..*context }.client()?;
            order.joins.iter().try_for_each(|join| launch::enter(&mut agent, join)).map(|()| outcome)
        });
        let error = outcome.clone().err().map(|error| plan.blame(member, error));
        Brought { name, outcome: outcome.unwrap_or(Outcome::Failed), error }
    });
    let team = Team { agents: agents.collect() };
    context.console.print(&team)?;
    Ok(if team.agents.iter().all(|agent| agent.error.is_none()) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

struct Order {
    spawn: Spawn,
    joins: Vec<ChannelJoin>,
    /// Stands for the file, whose path may be too long for a label.
    from: Id,
}

impl Order {
    fn new(file: &Path, member: &Member) -> Result<Self> {
        let written = Path::new(member.cwd.as_deref().unwrap_or("."));
        let cwd = match written.strip_prefix("~") {
            Ok(rest) => Home::of_user()?.join(rest),
            Err(_) => file.with_file_name("").join(written),
        };
        if !cwd.is_dir() {
            let hint = "Give cwd from the file's folder, with / between its parts.";
            return Err(Code::NotFound.error(format!("there is no folder {written:?}"), hint));
        }
        if let Some(key) = member.env.keys().find(|key| key.contains('=')) {
            return Err(Code::InvalidEnv.error(format!("{key:?} is not a variable's name"), "Leave the = out."));
        }
        let from = Id::derived(&file.to_string_lossy());
        let spawn = Spawn {
            name: Some(member.name.clone()),
            cwd: Some(cwd.to_string_lossy().into()),
            env: member.env.iter().map(|(key, value)| format!("{key}={value}")).collect(),
            meta: vec![format!("{FROM}={from}")],
            worktree: member.worktree.clone(),
            prompt: member.prompt.clone(),
            agent: true,
            doorbell_at: member.doorbell_at.clone(),
            machine: None,
            command: member.command.clone(),
        };
        spawn.check()?;
        Ok(Self { spawn, joins: launch::joins(&member.groups, &member.channels)?, from })
    }

    fn start(&self, context: &Context, client: &mut Client, known: Option<&Session>) -> Result<Outcome> {
        // Anyone who may spawn can give any label.
        let is_ours = |session: &Session| {
            session.spawned_by.is_none() && session.metadata.get(FROM).is_some_and(|from| from == self.from.as_str())
        };
        match known {
            None => {
                launch::ready(context, &self.spawn).and_then(|()| client.call(&self.spawn)).map(|_| Outcome::Started)
            }
            Some(other) if !is_ours(other) => Err(Code::NameTaken.error(
                format!("the session \"{}\", in {}, is not from this file", other.name, other.cwd),
                "Rename the agent, or end that session with `moot kill`.",
            )),
            Some(session) if session.status == SessionStatus::Running => Ok(Outcome::Running),
            Some(session) => {
                client.call(&Resume { session: Some(session.id.as_str().parse()?) }).map(|_| Outcome::Resumed)
            }
        }
    }
}
