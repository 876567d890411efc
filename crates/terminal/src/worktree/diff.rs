//! All that a worktree holds beyond its base: commits, uncommitted changes and new files.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use agentmoot_protocol::ops::worktrees::Diff;
use agentmoot_protocol::{Code, Error, Result, limits, quote};

use super::git::git;
use super::{Repository, Worktree};

impl Repository {
    /// It counts from where the worktree parted from `base`, or else from what the main checkout has.
    pub fn diff(&self, worktree: &Worktree, base: Option<&str>, only_stat: bool) -> Result<Diff> {
        let path = &worktree.present()?.path;
        let main = self.checkouts[0].branch.as_ref().map(|branch| format!("refs/heads/{branch}"));
        let detached = git(self.root(), "rev-parse HEAD").answer()?;
        let base = base.or(main.as_deref()).or(detached.as_deref()).unwrap_or("HEAD");
        let fork = git(path, "merge-base --end-of-options HEAD").arg(base).answer()?;
        let base = base.trim_start_matches("refs/heads/");
        let fork = fork.ok_or_else(|| {
            Code::NotFound.error(
                format!("the worktree shares no commit with {:?}", quote::start(base, limits::LABEL)),
                "Name the branch that it started from with --base.",
            )
        })?;

        // git shows a new file only once it is in the index, and the agent's own must not change.
        let index = git(path, "rev-parse --path-format=absolute --git-path index").path()?;
        let scratch = tempfile::tempdir().and_then(|folder| copy_index(&index, folder.path()).map(|()| folder));
        let scratch = scratch.map_err(|cause| Error::io("copy git's index", cause))?;
        let with_copy = |words: &str| {
            // A file that cannot be shown whole is named, and not read into memory.
            let settings = format!("-c core.bigFileThreshold={} -c core.quotePath=false", limits::PATCH);
            let mut git = git(path, &format!("{settings} -c core.splitIndex=false {words}"));
            git.0.env("GIT_INDEX_FILE", scratch.path().join("index"));
            git
        };
        let is_whole = with_copy("add --all --intent-to-add --ignore-errors --sparse").answer()?.is_some();
        let show = |form: &str| {
            let plain = "--no-color --no-ext-diff --no-textconv --src-prefix=a/ --dst-prefix=b/";
            with_copy(&format!("diff {plain} {form} {fork} --")).start(limits::PATCH)
        };
        let (stat, is_stat_cut) = show("--stat=100 --summary")?;
        let (patch, is_patch_cut) = if only_stat { Default::default() } else { show("--patch")? };
        // Such as a repository of its own that has no commit yet.
        let left = if is_whole { Vec::new() } else { with_copy("ls-files -z --others --exclude-standard").items()? };
        let unshown = left.iter().take(limits::NAMED_FILES).map(|file| file.to_string_lossy().into()).collect();
        Ok(Diff { base: base.into(), fork, stat, patch, truncated: is_stat_cut || is_patch_cut, unshown })
    }
}

/// git looks closer at files that are as new as the index, so the copy keeps its time.
fn copy_index(index: &Path, folder: &Path) -> io::Result<()> {
    let (time, copy) = (index.metadata()?.modified()?, folder.join("index"));
    fs::copy(index, &copy)?;
    File::open(copy)?.set_modified(time)
}
