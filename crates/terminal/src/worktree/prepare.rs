//! Gives a new worktree what git does not: ignored files, and the project's set-up command.
//!
//! It happens in the session's terminal, ahead of its program, so that it can be watched and may take
//! any time. A mark in git's folder for the worktree stays until it has worked once.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use agentmoot_host::{Home, file};
use agentmoot_protocol::render::count;
use agentmoot_protocol::{Code, Error, Result, quote};

use super::Repository;
use super::git::{self, git};
use crate::plan::{self, Plan, Preparation};

const MARK: &str = "moot-unprepared";

/// What the main checkout's settings ask for. A branch's own copy of them has no say.
pub(super) fn steps(home: &Home, root: &Path) -> Result<Preparation> {
    let Some(plan) = Plan::find(&root.join(plan::FILE))?.filter(|plan| !plan.worktree.is_empty()) else {
        return Ok(Preparation::default());
    };
    plan.require_trust(home).map(|()| plan.worktree)
}

pub(super) fn mark(worktree: &Path) -> Result<()> {
    file::create(&git(worktree, "rev-parse --absolute-git-dir").path()?.join(MARK), "").map(drop)
}

pub fn is_unprepared(folder: &Path) -> bool {
    agentmoot_host::checkout_of(folder).is_some_and(|(_, own)| own.join(MARK).exists())
}

/// Prepares the worktree that holds `folder`, if that is still to do.
pub fn prepare(home: &Home, folder: &Path) -> Result<()> {
    let Some((worktree, own)) = agentmoot_host::checkout_of(folder) else { return Ok(()) };
    let Ok(mark) = File::open(own.join(MARK)) else { return Ok(()) };
    // A second session in the worktree waits for the first.
    mark.lock().map_err(|cause| Error::io("lock the worktree", cause))?;
    if file::is_deleted(&mark) {
        return Ok(());
    }
    let repository = Repository::at(worktree)?;
    let Preparation { copy, setup } = steps(home, repository.root())?;
    if !copy.is_empty() {
        eprintln!("moot: copied {}", count(copy_ignored(repository.root(), worktree, &copy)?, "ignored file"));
    }
    if let Some(setup) = setup {
        eprintln!("moot: {}", quote::printable(&setup));
        let mut shell = Command::new("sh");
        shell.args(["-ec", &setup]).current_dir(worktree).env("MOOT_PROJECT", repository.root());
        let status = shell.status().map_err(|cause| Error::io("run the set-up command", cause))?;
        if !status.success() {
            return Err(Code::Io.error(
                format!("the set-up command failed ({status})"),
                "The worktree stays as it is. The next session in it runs the set-up again.",
            ));
        }
    }
    fs::remove_file(own.join(MARK)).map_err(|cause| Error::io("mark the worktree as prepared", cause))
}

/// Copies what git ignores on both sides, so that no secret can be committed. It replaces nothing, and
/// follows none of the branch's links.
fn copy_ignored(root: &Path, worktree: &Path, patterns: &[String]) -> Result<usize> {
    let mut list = git(root, "--glob-pathspecs ls-files -z --others --ignored --exclude-standard --");
    list.0.args(patterns);
    let mut files = list.items()?;
    let is_free = |file: &Path| {
        let is_passable = |folder| worktree.join(folder).symlink_metadata().ok().is_none_or(|it| it.is_dir());
        worktree.join(file).symlink_metadata().is_err() && file.ancestors().skip(1).all(is_passable)
    };
    // A repository inside the checkout is listed as a folder.
    files.retain(|file| is_free(file) && root.join(file).symlink_metadata().is_ok_and(|it| !it.is_dir()));
    let ignored = ignored_among(worktree, &files).map_err(git::unstartable)?;
    for file in &files {
        match ignored.contains(file) {
            true => copy(&root.join(file), &worktree.join(file))
                .map_err(|cause| Error::io(format_args!("copy {}", file.display()), cause))?,
            false => eprintln!("moot: {file:?} was not copied, because this branch does not ignore it"),
        }
    }
    Ok(ignored.len())
}

fn ignored_among(worktree: &Path, files: &[PathBuf]) -> io::Result<HashSet<PathBuf>> {
    let mut list = tempfile::tempfile()?;
    list.write_all(&Vec::from_iter(
        files.iter().flat_map(|file| file.as_os_str().as_bytes().iter().chain(&[0]).copied()),
    ))?;
    list.rewind()?;
    let printed = git(worktree, "check-ignore -z --stdin").0.stdin(list).output()?.stdout;
    Ok(git::items(&printed).into_iter().collect())
}

/// A copy that is cut short leaves no file, which the next try would take for a whole one.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let folder = to.parent().unwrap_or(to);
    fs::create_dir_all(folder)?;
    if let Ok(target) = from.read_link() {
        return std::os::unix::fs::symlink(target, to);
    }
    let new = tempfile::NamedTempFile::new_in(folder)?;
    fs::copy(from, &new)?;
    new.persist_noclobber(to).map(drop).map_err(Into::into)
}
