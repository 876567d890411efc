//! `serve`.

use std::process::ExitCode;

use agentmoot_host::Home;
use agentmoot_protocol::ops::serve::Serve;
use agentmoot_protocol::{Name, Result};

use super::Context;

pub fn serve(context: &Context, op: Serve) -> Result<ExitCode> {
    let folder = op.data_dir.clone().map_or_else(|| Home::from_env().map(|home| home.hub()), Ok)?;
    let mesh = context.mesh.clone().unwrap_or(Name::known("team"));
    // A hub serves on even if nobody reads its output.
    let print = |serving| drop(context.console.print(&serving));
    agentmoot_server::serve(&op, mesh, &folder, agentmoot_server::termination, print).map(|()| ExitCode::SUCCESS)
}
