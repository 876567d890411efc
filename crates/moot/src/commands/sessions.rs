//! `attach`.

use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use agentmoot_client::Dial;
use agentmoot_host::{Home, Program};
use agentmoot_protocol::ops::sessions::{Attach, Capture, Captured};
use agentmoot_protocol::terminal::SESSION_ID;
use agentmoot_protocol::{Code, Error, Place, Result, Target};
use agentmoot_terminal::Tmux;

use super::Context;

pub fn attach(context: &Context, Attach { session }: Attach) -> Result<ExitCode> {
    let session = Target { mesh: session.mesh.or(context.mesh.clone()), ..session };
    // This finds it, and shows that its terminal is there.
    let Captured { id, name, machine, .. } =
        context.client()?.call(&Capture { session: session.clone(), lines: Some(0) })?;
    if !std::io::stdin().is_terminal() {
        return Err(Code::InvalidInput.error("attach needs a terminal", "A script can use `capture` and `type`."));
    }
    if let Some(machine) = machine {
        let place = Place::Member(machine.on_machine(id.as_str().parse()?));
        let dial = Dial { starter: Some(Program::current()?), ..context.dial()? };
        return super::far_attach::attach(dial, Target { place, ..session }, machine.on_machine(name).to_string());
    }
    if std::env::var_os(SESSION_ID).is_some_and(|inside| inside == id.as_str()) {
        return Err(Code::Conflict.error("this is that session", "Press Ctrl-\\ to leave it."));
    }
    Err(Error::io("start tmux", Tmux::attach(&Home::from_env()?, id).exec()))
}
