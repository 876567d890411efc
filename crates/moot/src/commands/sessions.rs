//! `attach`.

use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use agentmoot_host::Home;
use agentmoot_protocol::ops::sessions::{Attach, Capture};
use agentmoot_protocol::terminal::SESSION_ID;
use agentmoot_protocol::{Code, Error, Result};
use agentmoot_terminal::Tmux;

use super::Context;

pub fn attach(context: &Context, Attach { session }: Attach) -> Result<ExitCode> {
    // This finds it, and shows that its terminal is there.
    let id = context.client()?.call(&Capture { session, lines: Some(0) })?.id;
    if !std::io::stdin().is_terminal() {
        return Err(Code::InvalidInput.error("attach needs a terminal", "A script can use `capture` and `type`."));
    }
    if std::env::var_os(SESSION_ID).is_some_and(|inside| inside == id.as_str()) {
        return Err(Code::Conflict.error("this is that session", "Press Ctrl-\\ to leave it."));
    }
    Err(Error::io("start tmux", Tmux::attach(&Home::from_env()?, id).exec()))
}
