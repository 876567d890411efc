use std::fs;
use std::path::{Path, PathBuf};

use agentmoot_protocol::wire::Project;

/// The project of the working folder, or `/` if that folder is gone.
pub fn current_project() -> Project {
    project_of(&std::env::current_dir().unwrap_or_else(|_| "/".into()))
}

/// The main checkout of the repository that holds `folder`, or else `folder` itself.
pub fn project_of(folder: &Path) -> Project {
    let root = checkout(folder).map(|checkout| main_checkout(checkout).unwrap_or_else(|| checkout.into()));
    Project(root.as_deref().unwrap_or(folder).to_string_lossy().into())
}

/// The branch that is checked out where `folder` is.
pub fn branch_of(folder: &Path) -> Option<String> {
    let head = fs::read_to_string(git_folder(checkout(folder)?).join("HEAD")).ok()?;
    Some(head.strip_prefix("ref: refs/heads/")?.trim().into())
}

/// The checkout that holds `folder`, and git's folder for it.
pub fn checkout_of(folder: &Path) -> Option<(&Path, PathBuf)> {
    checkout(folder).map(|checkout| (checkout, git_folder(checkout)))
}

fn checkout(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").exists())
}

/// A worktree's `.git` is a file that names its folder inside the repository.
fn git_folder(checkout: &Path) -> PathBuf {
    let link = fs::read_to_string(checkout.join(".git")).unwrap_or_default();
    checkout.join(link.strip_prefix("gitdir:").map_or(".git", str::trim))
}

fn main_checkout(worktree: &Path) -> Option<PathBuf> {
    let own = git_folder(worktree);
    let shared = own.join(fs::read_to_string(own.join("commondir")).ok()?.trim()).canonicalize().ok()?;
    let is_hidden = shared.file_name()?.as_encoded_bytes().starts_with(b".");
    Some(if is_hidden { shared.parent()?.into() } else { shared })
}
