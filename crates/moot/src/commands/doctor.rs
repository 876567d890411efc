//! `doctor`: checks everything that a message's way depends on, and gives the fix for each.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::ExitCode;

use agentmoot_adapters::{Adapter, Intent, Part, Setup};
use agentmoot_daemon::settings::Settings;
use agentmoot_host::Home;
use agentmoot_protocol::ops::setup::{Action, Check, Diagnosis, Doctor, Verdict};
use agentmoot_protocol::ops::teams::{MeshStatus, StatusOfMeshes};
use agentmoot_protocol::render::count;
use agentmoot_protocol::{Code, Error, Result, Span};
use agentmoot_terminal::Tmux;

use super::Context;
use super::install::{find_client, is_present, setup};
use super::prove_wake::prove_wake;

pub fn doctor(context: &Context, op: Doctor) -> Result<ExitCode> {
    let checks = match op.wake {
        Some(agent) => prove_wake(&mut context.client()?, &agent),
        None => everything(context)?,
    };
    let ok = checks.iter().all(|check| check.verdict != Verdict::Failed);
    context.console.print(&Diagnosis { ok, checks })?;
    Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn everything(context: &Context) -> Result<Vec<Check>> {
    let (home, setup) = (Home::from_env()?, setup(true)?);
    let present: Vec<_> = agentmoot_adapters::ALL.into_iter().filter(|adapter| is_present(*adapter, &setup)).collect();
    let mut checks: Vec<_> = present.iter().flat_map(|adapter| client(*adapter, &setup)).collect();
    if present.is_empty() {
        checks.push(
            Check::of(
                "clients",
                Err(Code::NotFound
                    .error("found no coding agent that moot knows", "Install one, and run `moot install`.")),
            )
            .mild(),
        );
    }
    checks.extend([
        Check::of("daemon", daemon(context, &home)),
        Check::of("tmux", Tmux::find(std::env::var_os("PATH").as_deref()).map(|(_, version)| version)).mild(),
        Check::of("settings", Settings::load(&home).map(|_| home.config().display().to_string())),
        Check::of("file modes", modes(&home)),
        Check::of(
            "store",
            agentmoot_daemon::check_store(&home)
                .map(|length| format!("whole, and so is the log's chain of {}", count(length, "hash link"))),
        ),
    ]);
    checks.extend(home.key().exists().then(|| Check::of("key", super::key::exercise(&home))));
    if checks.iter().any(|check| check.name == "daemon" && check.verdict == Verdict::Ok)
        && let Ok(status) = context.client()?.call(&StatusOfMeshes {})
    {
        checks.extend(status.meshes.into_iter().filter(|mesh| mesh.hub.is_some()).map(team));
    }
    Ok(checks)
}

/// The round trip carries a note that this machine signs and then verifies.
fn team(mesh: MeshStatus) -> Check {
    let alarm = mesh.alarms.first().map(|alarm| Code::Untrusted.error(&alarm.problem, "Ask who runs the hub."));
    let changed = mesh.unaccepted.first().map(|user| {
        Code::Untrusted
            .error(format!("{user} has a new key"), format!("Run `moot verify {user} --mesh {}`.", mesh.name))
    });
    let outcome = match (mesh.problem.or(alarm).or(changed), mesh.round_trip_ms) {
        (Some(error), _) => Err(error),
        (None, Some(ms)) => Ok(format!("{} answers in {ms:.2} ms", mesh.hub.unwrap_or_default())),
        (None, None) => Err(Code::Timeout.error("it is still connecting", "See `moot status`.")),
    };
    Check::of(format!("mesh {}", mesh.name), outcome)
}

fn client(adapter: &dyn Adapter, setup: &Setup) -> Vec<Check> {
    let name = adapter.name();
    let found = Check::of(name, find_client(adapter).map(|path| path.display().to_string())).mild();
    let parts = adapter.parts(setup).into_iter().map(|part| {
        let check = Check::of(format!("{name} {}", part.what), installed(name, &part));
        if part.optional { check.mild() } else { check }
    });
    [found].into_iter().chain(parts).chain(adapter.checks(setup)).collect()
}

fn installed(client: &str, part: &Part) -> Result<String> {
    let path = part.path.display();
    if part.plan(Intent::Install)?.0 == Action::Unchanged {
        return Ok(path.to_string());
    }
    let problem = match part.is_present() {
        true => format!("incomplete in {path}, or made for another binary or MOOT_HOME"),
        false => format!("missing from {path}"),
    };
    Err(Code::NotFound.error(problem, format!("Run `moot install {client}`.")))
}

fn daemon(context: &Context, home: &Home) -> Result<String> {
    match context.client()?.welcome(Span::seconds(3)) {
        Ok(welcome) => Ok(format!("version {}, process {}", welcome.build.version, welcome.pid)),
        Err(error) if error.code == Code::Timeout => Err(Error {
            hint: format!("End it with `kill -9`, which loses nothing; its process id is in {}.", home.log().display()),
            ..error
        }),
        Err(error) => Err(error),
    }
}

/// Nobody else may open moot's files, or swap them for their own.
fn modes(home: &Home) -> Result<String> {
    let folder = home.folder();
    let entries = fs::read_dir(folder).map_err(|cause| Error::io(format_args!("read {}", folder.display()), cause))?;
    let is_moots = |entry: &fs::DirEntry| {
        ["moot.db", "search.db", "daemon.", "machine.key", "audit.head", "sessions"]
            .iter()
            .any(|start| entry.file_name().to_string_lossy().starts_with(start))
    };
    let files = entries.flatten().filter(is_moots).map(|entry| (entry.path(), 0o077));
    for (path, forbidden) in files.chain([(folder.into(), 0o022)]) {
        if let Some(file) = path.metadata().ok().filter(|file| file.mode() & forbidden != 0) {
            let problem = format!("{} is open to other users (mode {:o})", path.display(), file.mode() & 0o777);
            let folder = folder.to_string_lossy();
            let word = shlex::try_quote(&folder).map_err(Error::internal)?;
            return Err(Code::Forbidden.error(problem, format!("Run `chmod -R go= {word}`.")));
        }
    }
    Ok(format!("owner-only in {}", folder.display()))
}
