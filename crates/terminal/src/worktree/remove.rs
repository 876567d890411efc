//! What a worktree holds that is nowhere else, and its removal once that is nothing.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use agentmoot_host::Process;
use agentmoot_protocol::ops::worktrees::WorktreeRemove;
use agentmoot_protocol::render::count;
use agentmoot_protocol::{Code, Error, Result, limits, quote};

use super::git::git;
use super::{Repository, Worktree};

/// What git keeps while one of these is half done.
const UNDER_WAY: [(&str, &str); 6] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("BISECT_LOG", "bisect"),
];

impl Worktree {
    /// The files that differ from its last commit, new ones among them, whatever git is set to hide.
    pub fn uncommitted(&self) -> Result<Vec<PathBuf>> {
        let status = "status --porcelain -z --no-renames --untracked-files=normal --ignore-submodules=none";
        Ok(git(&self.present()?.path, status).items()?.iter().map(|item| after(item, 3)).collect())
    }

    /// The processes that work in it.
    pub fn users(&self) -> Vec<Process> {
        Process::within(&self.path).into_iter().filter(|process| process.pid != std::process::id()).collect()
    }

    /// Files whose changes `git status` has been told not to look for.
    fn unwatched(&self) -> Result<Vec<PathBuf>> {
        let listed = git(&self.path, "ls-files -z -v").items()?;
        let flagged = listed.iter().filter(|item| !item.as_os_str().as_bytes().starts_with(b"H "));
        Ok(flagged.map(|item| after(item, 2)).filter(|file| self.path.join(file).exists()).collect())
    }

    /// Its ignored files and folders, but for those that the main checkout has just the same.
    fn ignored(&self, root: &Path) -> Result<Vec<PathBuf>> {
        let list = "ls-files -z --others --ignored --exclude-standard --directory --no-empty-directory";
        let mut ignored = git(&self.path, list).items()?;
        ignored.retain(|file| !is_within(&self.path.join(file), &root.join(file)));
        Ok(ignored)
    }
}

impl Repository {
    /// A worktree's commits that no remote and no other branch has.
    pub fn unpushed(&self, worktree: &Worktree) -> Result<usize> {
        if worktree.head.bytes().all(|digit| digit == b'0') {
            return Ok(0);
        }
        let mut list = git(self.root(), "rev-list --count").arg(&worktree.head).arg("--not").arg("--remotes");
        list.0.args(worktree.branch.iter().map(|branch| format!("--exclude={branch}"))).args(["--branches", "--"]);
        String::from_utf8_lossy(&list.bytes()?).trim().parse().map_err(Error::internal)
    }

    /// Removes a worktree's folder, and never its branch.
    pub fn remove(&self, worktree: &Worktree, op: &WorktreeRemove) -> Result<()> {
        let path = &worktree.present()?.path;
        let kept = |why: String, hint: &str| Err(Code::Conflict.error(format!("{} {why}", path.display()), hint));
        if let Some(user) = worktree.users().first() {
            let why = format!("is in use by {} (process {})", quote::label(&user.name()), user.pid);
            return kept(why, "End that, or leave the folder. `moot kill` ends a session.");
        }
        let own = git(path, "rev-parse --absolute-git-dir").path()?;
        if let Some((_, what)) = UNDER_WAY.iter().find(|(file, _)| own.join(file).exists()) {
            return kept(format!("is in the middle of a {what}"), "Finish it, or abort it.");
        }
        if let Some(files) = some_of(worktree.uncommitted()?) {
            let hint = "Commit or stash it. `moot worktree diff` shows it.";
            return kept(format!("has uncommitted work in {files}"), hint);
        }
        if let Some(files) = some_of(worktree.unwatched()?) {
            let hint = "Undo that with `git update-index --no-assume-unchanged` or `--no-skip-worktree`.";
            return kept(format!("may have changes that git is told to overlook, in {files}"), hint);
        }
        match (self.unpushed(worktree)?, &worktree.branch) {
            (0, _) => {}
            (_, Some(_)) if op.unpushed => {}
            (commits, Some(_)) => {
                let hint = "Push or merge the branch, or add --unpushed to leave them on it.";
                return kept(format!("has {} that no remote or other branch has", count(commits, "commit")), hint);
            }
            (commits, None) => {
                let hint = "Run `git switch -c NAME` there to put them on one.";
                return kept(format!("has {} on no branch", count(commits, "commit")), hint);
            }
        }
        if !op.ignored
            && let Some(files) = some_of(worktree.ignored(self.root())?)
        {
            return kept(format!("has ignored files of its own: {files}"), "Add --ignored to delete them with it.");
        }
        // git would take a worktree inside this one for ignored files.
        if let Some(inner) = self.checkouts.iter().find(|other| other.path != *path && other.path.starts_with(path)) {
            return kept(format!("holds the worktree {}", inner.path.display()), "Remove that one first.");
        }
        git(self.root(), "-c status.showUntrackedFiles=normal worktree remove").arg(path).bytes().map(drop)
    }
}

/// A path without the letters that git puts before it.
fn after(item: &Path, skipped: usize) -> PathBuf {
    std::ffi::OsStr::from_bytes(item.as_os_str().as_bytes().get(skipped..).unwrap_or_default()).into()
}

/// Whether all that is at `copy` is also at `original`.
fn is_within(copy: &Path, original: &Path) -> bool {
    let (Ok(its), Ok(theirs)) = (copy.symlink_metadata(), original.symlink_metadata()) else { return false };
    if its.is_dir() && theirs.is_dir() {
        let is_same = |entry: fs::DirEntry| is_within(&entry.path(), &original.join(entry.file_name()));
        return fs::read_dir(copy).is_ok_and(|mut entries| entries.all(|entry| entry.is_ok_and(is_same)));
    }
    if its.is_symlink() {
        return copy.read_link().ok() == original.read_link().ok();
    }
    let digest = |path| Some(blake3::Hasher::new().update_reader(fs::File::open(path).ok()?).ok()?.finalize());
    its.is_file()
        && theirs.is_file()
        && its.len() == theirs.len()
        && digest(copy).is_some_and(|its| Some(its) == digest(original))
}

/// The first few by name, if there are any.
fn some_of(files: Vec<PathBuf>) -> Option<String> {
    let named = files.iter().take(limits::NAMED_FILES).map(|file| quote::label(&file.to_string_lossy()));
    let more = files.len().checked_sub(limits::NAMED_FILES).filter(|more| *more > 0);
    let list = named.chain(more.map(|more| format!("and {more} more"))).collect::<Vec<_>>().join(", ");
    (!files.is_empty()).then_some(list)
}
