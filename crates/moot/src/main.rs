//! The `moot` command. Most verbs go straight to the daemon; the rest are in [`commands`].

mod cli;
mod commands;
mod console;
mod reference;
mod tui;

use std::process::ExitCode;

use agentmoot_protocol::catalogue::Site;
use agentmoot_protocol::{Code, Id, Result, Timestamp, limits};

use self::cli::Invocation;
use self::commands::Context;
use self::console::Console;

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    let console = Console::new(&arguments);
    let outcome = commands::in_session::run(&arguments)
        .unwrap_or_else(|| cli::parse(arguments).and_then(|invocation| run(invocation, &console)));
    outcome.unwrap_or_else(|error| console.fail(&error))
}

fn run(Invocation { entry, input, name, mesh, key }: Invocation, console: &Console) -> Result<ExitCode> {
    let context = Context { console, name, mesh };
    if entry.spec.site == Site::Front {
        return commands::run(&context, &input);
    }
    let mut next = Some(commands::complete(&context, input)?);
    let mut client = context.client()?;
    while let Some(input) = next {
        let output = client.call_encoded(&input, key.unwrap_or_else(|| Id::fresh(Timestamp::now())))?;
        let reader = client.welcome(limits::PATIENCE)?.reader;
        next = (entry.then)(&input, &output)?;
        // Mail counts as read only once it has been written out.
        if console.show(entry, &output, reader)? {
            match client.confirm() {
                // The mail is out, and the daemon goes on trying to save that.
                Err(error) if matches!(error.code, Code::DiskFull | Code::Store) => {}
                confirmed => confirmed?,
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}
