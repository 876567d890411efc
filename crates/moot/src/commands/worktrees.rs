//! `worktree` and `trust`. They need no daemon.

use agentmoot_host::Home;
use agentmoot_protocol::ops::worktrees::{
    Diff, Removed, Trust, Trusted, Worktree, WorktreeDiff, WorktreeList, WorktreeRemove, Worktrees,
};
use agentmoot_protocol::{Code, Error, Result, quote};
use agentmoot_terminal::plan::{self, Plan};
use agentmoot_terminal::worktree::Repository;

use super::Context;
use super::setup::{agrees, can_ask};

pub fn folder() -> Result<std::path::PathBuf> {
    std::env::current_dir().map_err(|cause| Error::io("find the current folder", cause))
}

fn here() -> Result<Repository> {
    Repository::at(&folder()?)
}

pub fn list(_: &Context, _: WorktreeList) -> Result<Worktrees> {
    let repository = here()?;
    let worktrees = repository.worktrees().iter().map(|worktree| {
        Ok(Worktree {
            branch: worktree.branch.clone(),
            path: worktree.path.to_string_lossy().into(),
            uncommitted: worktree.uncommitted().ok().map(|files| files.len()),
            unpushed: repository.unpushed(worktree)?,
            in_use: !worktree.users().is_empty(),
        })
    });
    Ok(Worktrees { worktrees: worktrees.collect::<Result<_>>()? })
}

pub fn diff(_: &Context, op: WorktreeDiff) -> Result<Diff> {
    let repository = here()?;
    repository.diff(repository.find(&op.worktree)?, op.base.as_deref(), op.stat)
}

pub fn remove(_: &Context, op: WorktreeRemove) -> Result<Removed> {
    let repository = here()?;
    let worktree = repository.find(&op.worktree)?;
    repository.remove(worktree, &op)?;
    Ok(Removed { branch: worktree.branch.clone(), path: worktree.path.to_string_lossy().into() })
}

pub fn trust(context: &Context, op: Trust) -> Result<Trusted> {
    let (home, path) = (Home::from_env()?, Plan::place(op.file.as_deref())?);
    let file = path.to_string_lossy().into();
    if op.revoke {
        return plan::distrust(&home, &path).map(|()| Trusted { file, trusted: false, effects: Vec::new() });
    }
    let plan = Plan::load(&path)?;
    let effects = match can_ask(context) {
        true => ask(&home, &plan).map(|()| Vec::new())?,
        false => plan.trust(&home).map(|()| plan.effects())?,
    };
    Ok(Trusted { file, trusted: true, effects })
}

/// Shows the person at the terminal all that a file would do, and trusts it if they agree.
pub fn ask(home: &Home, plan: &Plan) -> Result<()> {
    eprintln!("By {},", quote::printable(&plan.path.to_string_lossy()));
    plan.effects().iter().for_each(|effect| eprintln!("  {effect}"));
    if agrees("These run with all your rights, as do any scripts that they name. Trust the file?", false) {
        return plan.trust(home);
    }
    Err(Code::Untrusted.error("you did not agree, so nothing was changed", "Edit the file, or leave it unused."))
}
