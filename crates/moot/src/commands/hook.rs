//! `hook`. Whatever goes wrong, it exits with 0 and soon: moot must never break the agent.

use std::io::{self, Read, Write};
use std::process::ExitCode;
use std::sync::mpsc;

use agentmoot_adapters::{Adapter, Event, Permission};
use agentmoot_client::{Client, Dial, link};
use agentmoot_host::{Home, Process};
use agentmoot_protocol::hook::doorbell;
use agentmoot_protocol::ops::daemon::Hook;
use agentmoot_protocol::wire::{Origin, Request, Response, Ringing, Role};
use agentmoot_protocol::{Code, Result, limits};

use super::Context;

/// The exit code by which a waiting hook starts a turn.
const REWAKE: u8 = 2;

pub fn hook(context: &Context, op: Hook) -> Result<ExitCode> {
    let adapter = agentmoot_adapters::named(&op.client)?;
    if op.bridge {
        return super::bridge::bridge(context, adapter);
    }
    if op.wait {
        return Ok(wait(adapter).unwrap_or(ExitCode::SUCCESS));
    }
    if op.relay {
        relay(adapter);
        return Ok(ExitCode::SUCCESS);
    }
    exit_after(|| std::thread::sleep(limits::HOOK.into()));
    report(adapter);
    Ok(ExitCode::SUCCESS)
}

pub fn exit_after(pause: impl FnOnce() + Send + 'static) {
    std::thread::spawn(|| {
        pause();
        std::process::exit(0)
    });
}

fn read_input() -> Option<Vec<u8>> {
    let mut input = Vec::new();
    io::stdin().take(limits::JSON_INPUT as u64).read_to_end(&mut input).ok().map(|_| input)
}

/// A hook never starts the daemon: that would cost the agent time, and its MCP server does it.
fn dial(origin: Origin) -> Option<Dial> {
    Some(Dial { home: Home::from_env().ok()?, role: Role::Hook(origin), starter: None })
}

fn report(adapter: &dyn Adapter) -> Option<()> {
    let input = read_input()?;
    let Event { origin, hook, answer } = adapter.event(&input)?;
    let mut client = Client::new(dial(origin)?);
    let (facts, call) = (agentmoot_adapters::facts(&input), agentmoot_adapters::tool_call(&input));
    let text = answer(client.hook(hook, facts, call).ok()?)?;
    writeln!(io::stdout(), "{text}").ok().filter(|()| !agentmoot_host::stdout_is_closed())?;
    client.confirm().ok()
}

/// Waits for the person's verdict on a permission prompt, if a daemon answers as soon as for any hook.
fn relay(adapter: &dyn Adapter) -> Option<()> {
    let (greeted, greeting) = mpsc::channel();
    exit_after(move || greeting.recv_timeout(limits::HOOK.into()).into_iter().for_each(Process::await_exit));
    let Permission { origin, prompt, shows_dialog, answer } = adapter.permission(&read_input()?)?;
    let host = origin.process.map_or_else(Process::parent, Process::find)?;
    let mut client = Client::new(dial(origin)?);
    client.welcome(limits::HOOK).ok()?.member.as_ref()?;
    greeted.send(host).ok()?;
    let ruling = client.relay(prompt, || shows_dialog(host.pid))?;
    writeln!(io::stdout(), "{}", answer(ruling)).ok()
}

/// Waits for the daemon to ring, until the client ends or starts a newer waiter.
fn wait(adapter: &dyn Adapter) -> Option<ExitCode> {
    let (session, origin) = (adapter.waiter()?, adapter.event(&read_input()?)?.origin);
    let client = origin.process.map_or_else(Process::parent, Process::find)?;
    exit_after(move || client.await_exit());
    let (sender, mut receiver) = link(dial(origin)?);
    loop {
        match receiver.next(None) {
            Ok(Some(Response::Welcome(_))) => sender.tell(&Request::Listen { wake: session.wake(), pushed: None }),
            Ok(Some(Response::Ring { bell })) => {
                let outcome = session.ring(&doorbell(bell));
                sender.tell(&Request::Rang { bell, outcome: outcome.clone() });
                if outcome == Ringing::Rang {
                    sender.flush();
                    return Some(ExitCode::from(REWAKE));
                }
            }
            Err(error) if error.code != Code::Unavailable => return None,
            _ => {}
        }
        sender.flush();
    }
}
