//! `install`, `uninstall` and `skill`.

use std::path::{Path, PathBuf};

use agentmoot_adapters::{Adapter, Intent, Part, Setup, apply, skill_files};
use agentmoot_host::{Home, Program};
use agentmoot_mcp::guide::guide;
use agentmoot_protocol::ops::setup::{Action, Changes, Guide, Install, Skill, Uninstall};
use agentmoot_protocol::{Code, Result};
use serde_json::json;

use super::Context;

pub fn install(_: &Context, op: Install) -> Result<Changes> {
    let setup = setup(!op.no_hooks)?;
    if op.print {
        let entry = json!({
            "mcpServers": { "moot": { "command": setup.program, "args": ["mcp"], "env": setup.environment() } },
        });
        return Ok(Changes { dry_run: true, snippet: Some(format!("{entry:#}")), ..Changes::default() });
    }
    let mut adapters = chosen(&op.clients)?;
    adapters.retain(|adapter| !op.clients.is_empty() || is_present(*adapter, &setup));
    if adapters.is_empty() {
        let names = agentmoot_adapters::ALL.map(Adapter::name).join(", ");
        return Err(Code::NotFound.error(
            format!("found no coding agent here ({names})"),
            "Install one first, or name it, as in `moot install claude`.",
        ));
    }
    let changes = apply(&parts(&adapters, &setup), Intent::Install, op.dry_run)?;
    let titles: Vec<_> = adapters.iter().map(|adapter| adapter.title()).collect();
    let next =
        format!("Start or restart {} in two projects, and tell one to ask the other something.", titles.join(" or "));
    let next = [next].into_iter().chain(adapters.iter().filter_map(|adapter| adapter.advice(&setup)));
    Ok(Changes { dry_run: op.dry_run, changes, next: next.filter(|_| !op.dry_run).collect(), snippet: None })
}

pub fn uninstall(_: &Context, op: Uninstall) -> Result<Changes> {
    let (setup, adapters) = (setup(true)?, chosen(&op.clients)?);
    let mut parts = parts(&adapters, &setup);
    if adapters.iter().any(|adapter| adapter.name() == "claude") {
        parts.extend(skills(&setup));
    }
    let mut changes = apply(&parts, Intent::Remove, op.dry_run)?;
    changes.retain(|change| change.action != Action::Unchanged);
    let next = match changes.is_empty() {
        true => "There was nothing of moot's to take out.".into(),
        false => format!("Mail and history stay in {}.", Home::from_env()?.folder().display()),
    };
    Ok(Changes { dry_run: op.dry_run, changes, next: vec![next], snippet: None })
}

pub fn skill(context: &Context, op: Skill) -> Result<Guide> {
    let install = || {
        context.await_leave(&op)?;
        let changes = apply(&skills(&setup(true)?), Intent::Install, false)?;
        Ok(Changes { dry_run: false, changes, next: Vec::new(), snippet: None })
    };
    Ok(Guide { text: guide(), installed: op.install.then(install).transpose()? })
}

fn skills(setup: &Setup) -> Vec<(&'static str, Part)> {
    skill_files(setup, &guide()).into_iter().map(|part| ("claude", part)).collect()
}

fn chosen(names: &[String]) -> Result<Vec<&'static dyn Adapter>> {
    if names.is_empty() {
        Ok(agentmoot_adapters::ALL.into())
    } else {
        names.iter().map(|name| agentmoot_adapters::named(name)).collect()
    }
}

fn parts(adapters: &[&dyn Adapter], setup: &Setup) -> Vec<(&'static str, Part)> {
    adapters.iter().flat_map(|adapter| adapter.parts(setup).into_iter().map(|part| (adapter.name(), part))).collect()
}

pub fn is_present(adapter: &dyn Adapter, setup: &Setup) -> bool {
    adapter.is_configured(setup) || on_path(adapter.name()).is_some()
}

pub fn find_client(adapter: &dyn Adapter) -> Result<PathBuf> {
    on_path(adapter.name()).ok_or_else(|| {
        Code::NotFound.error(
            format!("{} is not on the PATH", adapter.name()),
            format!("Install {}, or put it on the PATH.", adapter.title()),
        )
    })
}

fn on_path(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|path| path.is_absolute() && path.is_file())
}

pub fn setup(hooks: bool) -> Result<Setup> {
    let text = |path: &Path| {
        let refusal = || {
            Code::InvalidInput
                .error(format!("the path {} is not UTF-8, which clients' settings need", path.display()), "Move it.")
        };
        path.to_str().map(String::from).ok_or_else(refusal)
    };
    let program = Program::current()?.path;
    // A package manager's link on the PATH outlasts the versioned folder that it leads to.
    let program =
        on_path("moot").filter(|link| link.canonicalize().is_ok_and(|target| target == program)).unwrap_or(program);
    let moot_home = Home::from_env()?.chosen().map(text).transpose()?;
    Ok(Setup {
        user_home: Home::of_user()?,
        program: text(&program)?,
        moot_home,
        tools: agentmoot_mcp::tools::default_names(),
        hooks,
    })
}
