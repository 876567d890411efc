//! `setup`, which is also what bare `moot` does on a machine where no client is wired up.

use std::io::{self, IsTerminal, Write};

use agentmoot_protocol::ops::daemon::DaemonInstall;
use agentmoot_protocol::ops::setup::{Changes, Install, Setup};
use agentmoot_protocol::{Code, Result};

use super::{Context, install, service};

/// Whether moot is installed in any client.
pub fn is_set_up() -> bool {
    let is_wired = |setup: agentmoot_adapters::Setup| {
        agentmoot_adapters::ALL.iter().any(|adapter| adapter.parts(&setup).iter().any(|part| part.is_present()))
    };
    install::setup(true).is_ok_and(is_wired)
}

pub fn setup(context: &Context, _: Setup) -> Result<Changes> {
    let mut plan = match install::install(context, Install { dry_run: true, ..Install::default() }) {
        Err(error) if error.code == Code::NotFound => {
            let next = [
                &format!("moot {}.", error.message),
                "`moot install --print` gives the entry for any other MCP client.",
                "`moot demo` shows it work.",
            ];
            return Ok(Changes { dry_run: true, next: next.map(Into::into).into(), ..Changes::default() });
        }
        plan => plan?,
    };
    if !can_ask(context) {
        plan.next = vec![
            "`moot install` makes these changes.".into(),
            "`moot daemon install` also starts the daemon at login; it is optional.".into(),
        ];
        return Ok(plan);
    }
    eprintln!("moot lets your coding agents message and wake each other. To wire them up:\n");
    context.console.print(&plan)?;
    if !agrees("Make these changes? `moot uninstall` undoes them.", true) {
        return Ok(Changes {
            next: vec!["Nothing was changed. `moot claude` and its like need no install.".into()],
            ..Changes::default()
        });
    }
    let mut done = install::install(context, Install::default())?;
    if agrees("Also start the daemon at login (`moot daemon install`)? Otherwise it starts on first use.", false) {
        done.changes.extend(service::install(context, DaemonInstall::default())?.changes);
    }
    Ok(done)
}

pub fn can_ask(context: &Context) -> bool {
    !context.console.json && io::stdin().is_terminal()
}

/// The end of the input is a no.
pub fn agrees(question: &str, by_default: bool) -> bool {
    let _ = write!(io::stderr(), "\n{question} [{}] ", if by_default { "Y/n" } else { "y/N" });
    let answer = io::stdin().lines().next().and_then(Result::ok).map(|line| line.trim().to_lowercase());
    answer.is_some_and(|answer| matches!(answer.as_str(), "y" | "yes") || (answer.is_empty() && by_default))
}
