//! A project's worktrees, and its settings file.

use std::path::PathBuf;

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::catalogue::{Effect, Entry, Operation, Site, Spec};
use crate::render::{Page, Render, count};
use crate::{Error, Name, quote};

pub(super) const ALL: &[Entry] = &[
    Entry::of::<WorktreeList>(),
    Entry::of::<WorktreeDiff>(),
    Entry::of::<WorktreeRemove>(),
    Entry::of::<Trust>(),
    Entry::of::<Up>(),
];

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, Args)]
pub struct WorktreeList {}

impl Operation for WorktreeList {
    const SPEC: Spec = Spec::new(
        Site::Front,
        "worktree.list",
        "List this project's worktrees, with the work that only they hold",
        "worktree list",
    );
    type Output = Worktrees;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Worktrees {
    pub worktrees: Vec<Worktree>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Worktree {
    pub branch: Option<String>,
    pub path: String,
    /// Changed and new files. It is `None` if the folder is missing or git cannot read it.
    pub uncommitted: Option<usize>,
    /// Commits that no remote and no other branch has.
    pub unpushed: usize,
    pub in_use: bool,
}

impl Render for Worktrees {
    fn render(&self, page: &mut Page) {
        if self.worktrees.is_empty() {
            page.line("No worktrees. `moot spawn --worktree BRANCH -- COMMAND` makes one.");
        }
        page.table(self.worktrees.iter().map(|worktree| {
            let files = match worktree.uncommitted {
                None => "missing or unreadable".into(),
                Some(0) => "clean".into(),
                Some(files) => count(files, "uncommitted file"),
            };
            let commits = (worktree.unpushed > 0).then(|| count(worktree.unpushed, "unpushed commit"));
            let state = [Some(files), commits, worktree.in_use.then(|| "in use".into())].into_iter().flatten();
            let branch = quote::label(worktree.branch.as_deref().unwrap_or("(no branch)"));
            [branch, state.collect::<Vec<_>>().join(", "), quote::printable(&worktree.path)]
        }));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct WorktreeDiff {
    /// Its branch or its folder
    pub worktree: String,
    /// What it branched from; without it, the main checkout's branch
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
    /// Only list the files
    #[arg(long)]
    #[serde(default)]
    pub stat: bool,
}

impl Operation for WorktreeDiff {
    const SPEC: Spec = Spec::new(
        Site::Front,
        "worktree.diff",
        "Show a worktree's work: its commits, uncommitted changes and new files",
        "worktree diff fix-login",
    );
    type Output = Diff;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Diff {
    pub base: String,
    /// The commit at which the worktree parted from the base.
    pub fork: String,
    pub stat: String,
    pub patch: String,
    pub truncated: bool,
    /// Some of the new files that git could not take in.
    pub unshown: Vec<String>,
}

impl Render for Diff {
    fn render(&self, page: &mut Page) {
        let (base, fork) = (quote::label(&self.base), quote::start(&self.fork, 12));
        let what = if self.stat.is_empty() { "No changes" } else { "Changes" };
        page.aside(format_args!("{what} since {fork}, where it parted from {base}."));
        for part in [&self.stat, &self.patch].into_iter().filter(|part| !part.is_empty()) {
            page.line(format_args!("\n{}", quote::printable(part.strip_suffix('\n').unwrap_or(part))));
        }
        for file in &self.unshown {
            page.line(format_args!("New, and not shown: {}", quote::label(file)));
        }
        if self.truncated {
            page.line(format_args!("\nThe rest is cut off. Run `git diff {fork}` and `git status` in the worktree."));
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct WorktreeRemove {
    /// Its branch or its folder
    pub worktree: String,
    /// Even if its branch has unpushed commits, which stay on it
    #[arg(long)]
    #[serde(default)]
    pub unpushed: bool,
    /// Delete its ignored files too, such as build output
    #[arg(long)]
    #[serde(default)]
    pub ignored: bool,
}

impl Operation for WorktreeRemove {
    const SPEC: Spec = Spec::new(
        Site::Front,
        "worktree.remove",
        "Remove a worktree that is not in use and holds no work of its own; its branch stays",
        "worktree remove fix-login",
    )
    .changes(Effect::Host)
    .destructive();
    type Output = Removed;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Removed {
    pub branch: Option<String>,
    pub path: String,
}

impl Render for Removed {
    fn render(&self, page: &mut Page) {
        let stays = self.branch.as_ref().map(|branch| format!(" The branch {branch} stays.")).unwrap_or_default();
        page.line(quote::printable(&format!("Removed {}.{stays}", self.path)));
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, Args)]
#[serde(default)]
pub struct Trust {
    /// Without it, the project's moot.toml
    pub file: Option<PathBuf>,
    /// Take the trust back
    #[arg(long)]
    pub revoke: bool,
}

impl Operation for Trust {
    const SPEC: Spec = Spec::new(
        Site::Front,
        "trust",
        "Let a project's moot.toml, as it is now, prepare worktrees and start a team",
        "trust",
    )
    .changes(Effect::Host);
    type Output = Trusted;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Trusted {
    pub file: String,
    pub trusted: bool,
    /// What it may do from now on.
    pub effects: Vec<String>,
}

impl Render for Trusted {
    fn render(&self, page: &mut Page) {
        let state = if self.trusted { "is trusted until it changes" } else { "is not trusted" };
        page.line(format_args!("{} {state}.", quote::printable(&self.file)));
        self.effects.iter().for_each(|effect| page.line(format_args!("  {effect}")));
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, Args)]
#[serde(default)]
pub struct Up {
    /// Without it, the project's moot.toml
    pub file: Option<PathBuf>,
}

impl Operation for Up {
    const SPEC: Spec = Spec::new(Site::Front, "up", "Start the agents of a team file that are not running", "up")
        .changes(Effect::Host);
    type Output = Team;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Team {
    pub agents: Vec<Brought>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Brought {
    pub name: Name,
    pub outcome: Outcome,
    pub error: Option<Error>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Started,
    Resumed,
    #[strum(to_string = "running already")]
    Running,
    Failed,
}

impl Render for Team {
    fn render(&self, page: &mut Page) {
        page.table(self.agents.iter().map(|Brought { name, outcome, error }| {
            let why = error.as_ref().map(|error| quote::label(&format!(": {error}"))).unwrap_or_default();
            [name.to_string(), format!("{outcome}{why}")]
        }));
    }
}
