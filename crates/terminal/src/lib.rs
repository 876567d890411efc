//! Where sessions run: terminals in tmux, and git worktrees. Nothing here knows of meshes.
//!
//! A [`Keeper`] decides when to look at them and what has changed, and works through a [`Multiplexer`],
//! which is [`Tmux`] outside tests. A [`Desk`] runs one on a thread of its own.

mod activity;
pub mod command_line;
mod desk;
mod keeper;
pub mod launch;
pub mod plan;
pub mod prompt;
mod tmux;
mod viewport;
pub mod worktree;

use std::path::PathBuf;

use agentmoot_host::Process;
use agentmoot_protocol::terminal::{Exit, Key, Screen, Size};
use agentmoot_protocol::{Id, Name, Result, Timestamp};

pub use self::desk::Desk;
pub use self::keeper::{Keeper, Life, News};
pub use self::tmux::Tmux;

/// What a [`Keeper`] needs of tmux. Each call is at most one query.
///
/// An **armed** terminal rings once at its next output, so nobody has to ask a quiet one.
pub trait Multiplexer {
    /// Runs the launcher in a new terminal, or in a dead one `again`. `label` stays with the terminal.
    fn open(&mut self, id: Id, name: &Name, label: &[u8], again: bool) -> Result<Process>;

    fn label(&mut self, id: Id) -> Result<Vec<u8>>;

    /// Arms some terminals, and then lists all.
    fn list(&mut self, arm: &[Id]) -> Result<Vec<Pane>>;

    /// Arms a terminal, and then reads what it shows.
    fn screen(&mut self, id: Id) -> Result<Screen>;

    /// What it shows, after so many lines that have scrolled off, as plain text.
    fn capture(&mut self, id: Id, earlier: usize) -> Result<String>;

    /// Types bytes and then keys, once for each `stroke`.
    fn press(&mut self, id: Id, stroke: Id, bytes: &[u8], keys: &[Key]) -> Result<()>;

    /// Holds a terminal at a size, or lets it follow whoever is attached.
    fn hold(&mut self, id: Id, size: Option<Size>) -> Result<()>;

    /// Hangs a terminal up and drops its output. One that is gone is no error.
    fn close(&mut self, id: Id) -> Result<()>;

    fn is_alive(&self, process: Process) -> bool;

    /// Whether the kernel gathers its input into lines, and so cuts long ones.
    fn is_line_buffered(&self, pane: &Pane) -> bool;
}

/// One terminal in a listing.
#[derive(Clone, Debug, PartialEq)]
pub struct Pane {
    pub id: Id,
    /// Its first process, while that lives.
    pub process: Option<Process>,
    /// Known a moment after that has ended.
    pub exit: Option<Exit>,
    pub foreground: Option<Foreground>,
    /// To the second.
    pub output_at: Timestamp,
    /// The cursor is not at the start of a line.
    pub is_mid_line: bool,
    pub is_armed: bool,
    pub size: Size,
    pub is_held: bool,
    /// The least room among those who are attached.
    pub attached: Option<Size>,
    pub device: PathBuf,
}

/// The program that has a terminal.
#[derive(Clone, Debug, PartialEq)]
pub struct Foreground {
    pub name: String,
    pub folder: Option<String>,
    /// A shell that reads commands from the terminal.
    pub is_shell: bool,
}
