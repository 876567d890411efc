//! Threads that run without Codex's daemon, as after `--no-daemon` or `-c`. There is no socket, so
//! status comes from hooks alone.

use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use agentmoot_host::Process;
use agentmoot_protocol::quote;

/// This server's thread, where it can be no other: Codex has one open, and no other server of moot's.
pub fn only_thread() -> Option<String> {
    let (codex, this) = (Process::parent()?, Process::find(std::process::id())?);
    let is_lock = |path: &PathBuf| path.parent().is_some_and(|folder| folder.ends_with("thread-writer-locks"));
    let thread = |path: PathBuf| Some(path.file_name()?.to_str()?.strip_suffix(".lock")?.to_owned());
    let threads = codex.open_files().into_iter().filter(is_lock).filter_map(thread).filter(|id| !id.starts_with('.'));
    let [thread] = threads.collect::<Vec<_>>().try_into().ok()?;
    let is_alone = codex.children().into_iter().all(|child| child == this || child.arguments() != this.arguments());
    is_alone.then_some(thread)
}

/// Whether Codex will end with its turn, and so take no other.
pub fn is_headless() -> bool {
    Process::parent().is_some_and(|codex| codex.arguments().iter().any(|word| word == "exec" || word == "e"))
}

/// Adds a prompt to the thread's queue, which Codex looks at every few seconds.
pub fn queue(thread: &str, prompt: &str) -> io::Result<()> {
    let codex = Process::parent().ok_or_else(|| io::Error::other("Codex has ended"))?;
    let mut command = Command::new(codex.program());
    let done = command.args(["queue", "--thread", thread, "--message", prompt]).stdin(Stdio::null()).output()?;
    match String::from_utf8_lossy(&done.stderr) {
        _ if done.status.success() => Ok(()),
        said if said.contains("no rollout found") => {
            Err(io::Error::other("Codex without its daemon cannot be woken before its first prompt"))
        }
        said => Err(io::Error::other(quote::start(said.lines().last().unwrap_or("`codex queue` failed"), 200))),
    }
}
