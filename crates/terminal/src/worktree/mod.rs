//! Git worktrees, so that each agent has a checkout of its own. git's list of them is the only record.

mod diff;
mod git;
mod prepare;
mod remove;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{ffi::OsStr, fs};

use agentmoot_host::{Home, file};
use agentmoot_protocol::{Code, Error, Result, limits, nearest, quote};

use self::git::git;
pub use self::prepare::{is_unprepared, prepare};

pub struct Repository {
    /// The main checkout comes first.
    checkouts: Vec<Worktree>,
}

#[derive(Clone, Debug, Default)]
pub struct Worktree {
    pub path: PathBuf,
    /// `None` if its HEAD is detached.
    pub branch: Option<String>,
    head: String,
}

/// The place that corresponds to `folder` in the worktree of `branch`, which is made if there is none.
///
/// Nothing that this makes is ever undone: by then it may hold somebody's work.
pub fn open(home: &Home, folder: &Path, branch: &str) -> Result<PathBuf> {
    let shared = Repository::shared_folder(folder)?;
    check_branch(folder, branch)?;
    // git fails, and does not wait, while another is making a worktree.
    let _lock = file::lock(&shared.join("moot-worktrees.lock"))?;
    let repository = Repository::at(folder)?;
    let root = match repository.checkouts.iter().position(|checkout| checkout.branch.as_deref() == Some(branch)) {
        Some(0) => {
            let problem = format!("{branch} is checked out in {} itself", repository.root().display());
            return Err(Code::Conflict.error(problem, "Name another branch, or leave --worktree out."));
        }
        Some(place) => repository.checkouts[place].present()?.path.clone(),
        None => repository.add(home, folder, branch)?,
    };
    let within = root.join(git(folder, "rev-parse --show-prefix").path()?);
    Ok(if within.is_dir() { within.components().collect() } else { root })
}

fn check_branch(folder: &Path, branch: &str) -> Result<()> {
    let is_plain = !branch.starts_with('-') && !branch.contains('\0') && !["HEAD", "@"].contains(&branch);
    if is_plain
        && branch.len() <= limits::LABEL
        && git(folder, "check-ref-format").arg(format!("refs/heads/{branch}")).answer()?.is_some()
    {
        return Ok(());
    }
    Err(Code::InvalidInput.error(
        format!("{:?} is not a name for a branch", quote::start(branch, limits::LABEL)),
        "Use one such as fix-login or feature/search.",
    ))
}

impl Repository {
    /// The one that holds `folder`.
    pub fn at(folder: &Path) -> Result<Self> {
        Self::shared_folder(folder)?;
        let mut checkouts = Vec::<Worktree>::new();
        for item in git(folder, "worktree list --porcelain -z").items()? {
            let (item, last) = (item.as_os_str().as_bytes(), checkouts.last_mut());
            let after = |key: &str| item.strip_prefix(key.as_bytes()).map(OsStr::from_bytes);
            match (after("worktree "), after("HEAD "), after("branch refs/heads/"), last) {
                (Some(path), ..) => checkouts.push(Worktree { path: path.into(), ..Worktree::default() }),
                (_, Some(head), _, Some(last)) => last.head = head.to_string_lossy().into(),
                (_, _, Some(branch), Some(last)) => last.branch = Some(branch.to_string_lossy().into()),
                _ => {}
            }
        }
        // For a submodule, git names the folder that holds its history in place of its checkout.
        let main = checkouts.first_mut().ok_or_else(|| Error::internal("git lists no checkout"))?;
        if let Some(root) = git(&main.path, "rev-parse --show-toplevel").answer()? {
            main.path = root.into();
        }
        Ok(Self { checkouts })
    }

    fn shared_folder(folder: &Path) -> Result<PathBuf> {
        git(folder, "rev-parse --path-format=absolute --git-common-dir").path().map_err(|error| {
            match folder.ancestors().any(|folder| folder.join(".git").exists()) || error.code != Code::Io {
                true => error,
                false => Code::NotFound.error(
                    format!("{} is not in a git repository", folder.display()),
                    "Worktrees need one. Go to its folder, or run `git init` and commit.",
                ),
            }
        })
    }

    pub fn root(&self) -> &Path {
        &self.checkouts[0].path
    }

    /// All but the main checkout.
    pub fn worktrees(&self) -> &[Worktree] {
        &self.checkouts[1..]
    }

    /// The worktree with this branch, or else in this folder.
    pub fn find(&self, name: &str) -> Result<&Worktree> {
        let (folder, all) = (fs::canonicalize(name).unwrap_or_else(|_| name.into()), || self.worktrees().iter());
        let found = all().find(|worktree| worktree.branch.as_deref() == Some(name));
        found.or_else(|| all().find(|worktree| worktree.path == folder)).ok_or_else(|| {
            let close = nearest(name, all().filter_map(|worktree| worktree.branch.as_deref()), |branch| branch);
            Code::NotFound.error(
                format!("{} has no worktree for {:?}", self.root().display(), quote::start(name, limits::LABEL)),
                close.map_or("`moot worktree list` shows them.".into(), |close| format!("Did you mean {close:?}?")),
            )
        })
    }

    fn add(&self, home: &Home, folder: &Path, branch: &str) -> Result<PathBuf> {
        let steps = prepare::steps(home, self.root())?;
        let path = self.free_path(branch);
        let add = git(folder, "worktree add --quiet");
        let add = match start_of(folder, branch)? {
            None => add.arg(&path).arg(branch),
            Some(start) => add.arg("-b").arg(branch).arg(&path).arg(start),
        };
        // A hook that fails after the checkout leaves the worktree, which the next try will take.
        let added = add.bytes();
        if !steps.is_empty() && path.join(".git").exists() {
            prepare::mark(&path)?;
        }
        added.map(|_| path)
    }

    /// Beside the repository, where neither `git clean` nor the deletion of moot's state reaches it.
    fn free_path(&self, branch: &str) -> PathBuf {
        let (parent, stem) = (self.root().with_added_extension("worktrees"), branch.replace('/', "-"));
        let is_free = |path: &PathBuf| {
            path.symlink_metadata().is_err() && self.checkouts.iter().all(|checkout| checkout.path != *path)
        };
        let names = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}-{number}")));
        names.map(|name| parent.join(name)).find(is_free).expect("numbers outlast folders")
    }
}

/// Where a branch that has yet to be made starts: at a remote's of that name, or else at `folder`'s HEAD.
fn start_of(folder: &Path, branch: &str) -> Result<Option<String>> {
    let exists = |name: &str| git(folder, "rev-parse --verify --quiet").arg(name).answer().map(|id| id.is_some());
    if exists(&format!("refs/heads/{branch}"))? {
        return Ok(None);
    }
    let listed = git(folder, "for-each-ref --format=%(refname)").arg(format!("refs/remotes/*/{branch}")).answer()?;
    let remote = listed.unwrap_or_default();
    match remote.lines().min_by_key(|name| !name.starts_with("refs/remotes/origin/")) {
        Some(theirs) => Ok(Some(theirs.into())),
        None if exists("HEAD")? => Ok(Some("HEAD".into())),
        None => Err(Code::NotFound.error("the repository has no commit to branch from", "Make a first commit.")),
    }
}

impl Worktree {
    /// Without its link to the repository, git would take it for a part of any repository around it.
    pub fn is_missing(&self) -> bool {
        !self.path.join(".git").exists()
    }

    fn present(&self) -> Result<&Self> {
        if !self.is_missing() {
            return Ok(self);
        }
        Err(Code::NotFound.error(
            format!("the worktree {} is missing", self.path.display()),
            "If it was moved, run `git worktree repair` in it. If it is gone for good, run `git worktree prune`.",
        ))
    }
}
