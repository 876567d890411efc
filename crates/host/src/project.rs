use std::fs;
use std::path::{Path, PathBuf};

use agentmoot_protocol::wire::Project;

/// The project of the working folder, or `/` if that folder is gone.
pub fn current_project() -> Project {
    project_of(&std::env::current_dir().unwrap_or_else(|_| "/".into()))
}

/// The main checkout of the repository that holds `folder`, or else `folder` itself.
pub fn project_of(folder: &Path) -> Project {
    let checkout = folder.ancestors().find(|folder| folder.join(".git").exists());
    let root = checkout.map(|checkout| main_checkout(checkout).unwrap_or_else(|| checkout.into()));
    Project(root.as_deref().unwrap_or(folder).to_string_lossy().into())
}

/// A worktree's `.git` is a file that names its folder inside the repository.
fn main_checkout(worktree: &Path) -> Option<PathBuf> {
    let link = fs::read_to_string(worktree.join(".git")).ok()?;
    let own = worktree.join(link.strip_prefix("gitdir:")?.trim());
    let shared = own.join(fs::read_to_string(own.join("commondir")).ok()?.trim()).canonicalize().ok()?;
    let is_hidden = shared.file_name()?.as_encoded_bytes().starts_with(b".");
    Some(if is_hidden { shared.parent()?.into() } else { shared })
}
