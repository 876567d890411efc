//! The operations that run in the front itself.

mod bridge;
mod daemon;
mod demo;
mod doctor;
mod far_attach;
mod hook;
pub mod in_session;
mod install;
mod key;
mod launch;
mod learn;
mod prove_wake;
mod questions;
mod serve;
mod service;
mod sessions;
mod setup;
mod statusline;
mod up;
mod worktrees;

use std::process::ExitCode;

use agentmoot_client::{Client, Dial};
use agentmoot_host::{Home, Program};
use agentmoot_protocol::catalogue::{self, Caller, Input, Operation, Spec};
use agentmoot_protocol::wire::Role;
use agentmoot_protocol::{Error, Id, Kind, Name, Result, Timestamp};

pub use self::install::find_client;
pub use self::questions::complete;
pub use self::setup::is_set_up;
use crate::console::Console;

fn routes() -> Vec<Route> {
    vec![
        own(launch::launch::<0>),
        own(launch::launch::<1>),
        own(launch::launch::<2>),
        own(launch::launch::<3>),
        own(sessions::attach),
        printing(statusline::statusline),
        printing(setup::setup),
        printing(service::install),
        printing(service::uninstall),
        printing(install::install),
        printing(install::uninstall),
        printing(install::skill),
        own(doctor::doctor),
        printing(worktrees::list),
        printing(worktrees::diff),
        printing(worktrees::remove),
        printing(worktrees::trust),
        own(crate::tui::tui),
        own(up::up),
        printing(key::key),
        printing(demo::demo),
        printing(learn::completions),
        printing(learn::ops),
        own(daemon::run),
        printing(daemon::status),
        printing(daemon::stop),
        own(daemon::mcp),
        own(hook::hook),
        own(serve::serve),
    ]
}

/// What the command line says beyond the operation.
pub struct Context<'a> {
    pub console: &'a Console,
    /// `--as`
    pub name: Option<Name>,
    /// `--mesh`
    pub mesh: Option<Name>,
}

impl Context<'_> {
    /// Where the environment does not tell of an agent, a running daemon may: it knows the clients' processes.
    fn is_agent(&self) -> Result<bool> {
        Ok(self.name.is_some()
            || agentmoot_adapters::inside().is_some()
            || Client::new(self.dial()?)
                .welcome(daemon::STATUS_PATIENCE)
                .is_ok_and(|welcome| !matches!(welcome.member, Some((_, Kind::Person)))))
    }

    /// Refuses an agent what is for the person alone.
    fn permit(&self, spec: &'static Spec) -> Result<()> {
        if spec.callers.contains(&Caller::Agent) || !self.is_agent()? {
            return Ok(());
        }
        // A running daemon refuses it too, and notes that in the audit trail.
        let _ = Client::new(self.dial()?).call_encoded(&Input::bare(spec), Id::fresh(Timestamp::now()));
        spec.permit(Caller::Agent)
    }

    /// Has an agent's host operation wait for its person's approval, unless they have given it or a grant.
    fn await_leave(&self, op: &impl Operation) -> Result<()> {
        if self.is_agent()? {
            self.client()?.call_encoded(&Input::of(op)?, Id::fresh(Timestamp::now()))?;
        }
        Ok(())
    }

    /// The way to a daemon that is running already.
    pub fn dial(&self) -> Result<Dial> {
        let (name, project) = (self.name.clone(), agentmoot_host::current_project());
        let role = Role::Command { name, project, reader: self.console.reader(), inside: agentmoot_adapters::inside() };
        Ok(Dial { home: Home::from_env()?, role, starter: None })
    }

    /// A client of the daemon, which is started if need be.
    pub fn client(&self) -> Result<Client> {
        Ok(Client::new(Dial { starter: Some(Program::current()?), ..self.dial()? }))
    }
}

type Run = dyn Fn(&Context, &[u8]) -> Result<ExitCode>;

struct Route {
    name: &'static str,
    run: Box<Run>,
}

pub fn run(context: &Context, input: &Input) -> Result<ExitCode> {
    context.permit(input.spec)?;
    let route = routes().into_iter().find(|route| route.name == input.spec.name);
    (route.ok_or_else(|| Error::internal("a command has no handler"))?.run)(context, &input.bytes)
}

/// A handler that returns its output.
fn printing<O: Operation>(handle: fn(&Context, O) -> Result<O::Output>) -> Route {
    own(move |context, op| context.console.print(&handle(context, op)?).map(|()| ExitCode::SUCCESS))
}

/// A handler that does its own printing, and chooses the exit code.
fn own<O: Operation>(handle: impl Fn(&Context, O) -> Result<ExitCode> + 'static) -> Route {
    Route { name: O::SPEC.name, run: Box::new(move |context, input| handle(context, catalogue::open(input)?)) }
}

#[cfg(test)]
mod tests {
    use agentmoot_protocol::catalogue::Site;

    use super::*;

    #[test]
    fn every_front_operation_has_its_handler() {
        for spec in catalogue::entries().iter().map(|entry| entry.spec) {
            assert_eq!(routes().iter().any(|route| route.name == spec.name), spec.site == Site::Front, "{}", spec.name);
        }
    }
}
