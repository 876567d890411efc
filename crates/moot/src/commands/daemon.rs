//! `daemon run`, `daemon status`, `daemon stop` and `mcp`.

use std::process::{Command, ExitCode};

use agentmoot_client::Client;
use agentmoot_daemon::Daemon;
use agentmoot_host::{Home, Process, Program};
use agentmoot_protocol::ops::daemon::{DaemonRun, DaemonStatus, DaemonStop, Mcp, Running, Stopped};
use agentmoot_protocol::wire::Build;
use agentmoot_protocol::{Code, Error, Result, Span, limits};

use super::Context;

/// A daemon answers in a millisecond, so one that takes this long is hung.
pub const STATUS_PATIENCE: Span = Span::seconds(2);

pub fn run(context: &Context, op: DaemonRun) -> Result<ExitCode> {
    let (home, program) = (Home::from_env()?, Program::current()?);
    if op.detach {
        // Once this process has exited, the daemon is in no agent's process tree, to be ended with it.
        agentmoot_host::leave_session();
        let started = Command::new(&program.path).args(["daemon", "run", "--json"]).spawn();
        return started.map(|_| ExitCode::SUCCESS).map_err(|cause| Error::io("start the daemon", cause));
    }
    let running = running(std::process::id(), &program.build, &home);
    let daemon = Daemon::open(home, program)?;
    // Whoever started it may have gone by now.
    let _ = context.console.print(&running);
    daemon.serve().map(|()| ExitCode::SUCCESS)
}

pub fn status(context: &Context, _: DaemonStatus) -> Result<Running> {
    let dial = context.dial()?;
    let home = dial.home.clone();
    Client::new(dial).welcome(STATUS_PATIENCE).map(|welcome| running(welcome.pid, &welcome.build, &home))
}

fn running(pid: u32, build: &Build, home: &Home) -> Running {
    Running { pid, version: build.version.to_string(), home: home.folder().display().to_string() }
}

pub fn stop(context: &Context, _: DaemonStop) -> Result<Stopped> {
    let mut client = Client::new(context.dial()?);
    let (pid, version) = match client.welcome(limits::PATIENCE) {
        Err(error) if error.code == Code::Unavailable => return Ok(Stopped { pid: None, version: None }),
        welcome => welcome.map(|welcome| (welcome.pid, welcome.build.version.to_string()))?,
    };
    let process = Process::find(pid);
    client.stop_daemon()?;
    process.into_iter().for_each(Process::await_exit);
    Ok(Stopped { pid: Some(pid), version: Some(version) })
}

pub fn mcp(context: &Context, Mcp { wake, toolsets }: Mcp) -> Result<ExitCode> {
    let options = agentmoot_mcp::Options {
        home: Home::from_env()?,
        program: Program::current()?,
        name: context.name.clone(),
        wake,
        toolsets,
    };
    agentmoot_mcp::serve(options).map(|()| ExitCode::SUCCESS)
}
