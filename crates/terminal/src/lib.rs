//! Where sessions run: terminals in tmux, and git worktrees.

pub mod plan;
pub mod worktree;
