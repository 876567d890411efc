//! `moot claude` and its like: this process takes a mailbox, and then becomes the client.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use agentmoot_adapters::Adapter;
use agentmoot_client::{Client, Dial};
use agentmoot_host::{Home, Program};
use agentmoot_protocol::catalogue::Operation;
use agentmoot_protocol::ops::channels::{ChannelCreate, ChannelJoin};
use agentmoot_protocol::ops::launch::{Launch, client_of};
use agentmoot_protocol::ops::sessions::Spawn;
use agentmoot_protocol::ops::setup::Install;
use agentmoot_protocol::wire::Role;
use agentmoot_protocol::{Code, Error, Result, Target, limits};

use super::Context;
use super::install::{find_client, install, setup};
use super::setup::{agrees, can_ask};

pub fn launch<const CLIENT: usize>(context: &Context, op: Launch<CLIENT>) -> Result<ExitCode> {
    let adapter = agentmoot_adapters::named(Launch::<CLIENT>::SPEC.name)?;
    find_client(adapter)?;
    let (mut command, joins) = (wired(context, adapter)?, joins(&op.groups, &op.channels)?);
    // With nothing to arrange, the agent finds its own mailbox, as a resumed conversation must.
    if op.name.is_some() || !joins.is_empty() {
        let role =
            Role::Launcher { name: op.name, project: agentmoot_host::current_project(), client: adapter.name().into() };
        let mut client = Client::new(Dial { home: Home::from_env()?, role, starter: Some(Program::current()?) });
        client.welcome(limits::PATIENCE)?;
        joins.iter().try_for_each(|join| enter(&mut client, join))?;
    }
    Err(Error::io(format_args!("start {}", adapter.name()), command.args(op.arguments).exec()))
}

/// Offers to install into a client that takes moot in no other way.
fn wired(context: &Context, adapter: &dyn Adapter) -> Result<Command> {
    match adapter.launch(&setup(true)?) {
        Err(error)
            if error.code == Code::NotFound
                && can_ask(context)
                && !context.is_agent()?
                && agrees(&format!("{}. Install it?", error.message), true) =>
        {
            install(context, Install { clients: vec![adapter.name().into()], ..Install::default() })?;
            adapter.launch(&setup(true)?)
        }
        command => command,
    }
}

/// Finds out before a spawn what its session would end on at once.
pub fn ready(context: &Context, spawn: &Spawn) -> Result<()> {
    // With other settings than these, only the session can tell.
    let is_elsewhere = spawn.machine.is_some() || spawn.variables()?.keys().any(|name| name.ends_with("HOME"));
    match spawn.command.first().and_then(|program| client_of(program)).map(agentmoot_adapters::named) {
        Some(Ok(adapter)) if !is_elsewhere && find_client(adapter).is_ok() => wired(context, adapter).map(drop),
        _ => Ok(()),
    }
}

pub fn joins(groups: &[String], channels: &[Target]) -> Result<Vec<ChannelJoin>> {
    let groups = groups.iter().map(|group| {
        let (name, role) =
            group.split_once(':').map_or((group.as_str(), None), |(name, role)| (name, Some(role.into())));
        Ok(joining(format!("@{}", name.trim_start_matches('@')).parse()?, role))
    });
    groups.chain(channels.iter().map(|channel| Ok(joining(channel.clone(), None)))).collect()
}

fn joining(channel: Target, role: Option<String>) -> ChannelJoin {
    ChannelJoin { channel, role, level: None, mentions: None }
}

pub fn enter(client: &mut Client, join: &ChannelJoin) -> Result<()> {
    match client.call(join) {
        Err(error) if error.code == Code::NotFound => {
            // Another launcher may create it first.
            let created =
                client.call(&ChannelCreate { name: join.channel.clone(), topic: None, visibility: Default::default() });
            created
                .map(|created| eprintln!("moot: created {}", created.channel))
                .or_else(|_| client.call(join).map(drop))
        }
        joined => joined.map(drop),
    }
}
