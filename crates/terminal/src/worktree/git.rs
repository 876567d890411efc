//! Runs git.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use agentmoot_protocol::{Code, Error, Result, limits, quote};

/// Inside a hook or an alias of git's, these would lead to another checkout than the one that is meant.
const ELSEWHERE: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];

#[must_use]
pub struct Git(pub Command);

/// A command in `folder`, with these words to begin with.
pub fn git(folder: &Path, words: &str) -> Git {
    let mut command = Command::new("git");
    // Looking at a checkout must not take the lock that its agent needs to commit.
    command.arg("--no-optional-locks").arg("-C").arg(folder).args(words.split(' ')).stdin(Stdio::null());
    for name in ELSEWHERE {
        command.env_remove(name);
    }
    Git(command)
}

impl Git {
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.0.arg(argument);
        self
    }

    /// What it prints, without the last line break, or `None` if it fails.
    pub fn answer(mut self) -> Result<Option<String>> {
        let done = self.0.output().map_err(unstartable)?;
        Ok(done.status.success().then(|| String::from_utf8_lossy(&done.stdout).trim_end_matches('\n').into()))
    }

    pub fn bytes(mut self) -> Result<Vec<u8>> {
        let done = self.0.output().map_err(unstartable)?;
        if done.status.success() { Ok(done.stdout) } else { Err(complaint(&done.stderr)) }
    }

    pub fn path(self) -> Result<PathBuf> {
        self.bytes().map(|line| OsStr::from_bytes(line.strip_suffix(b"\n").unwrap_or(&line)).into())
    }

    /// The items that it prints with `-z`.
    pub fn items(self) -> Result<Vec<PathBuf>> {
        self.bytes().map(|printed| items(&printed))
    }

    /// The whole lines among the first `limit` bytes that it prints, and whether there was more.
    pub fn start(mut self, limit: usize) -> Result<(String, bool)> {
        let said = tempfile::NamedTempFile::new().map_err(unstartable)?;
        self.0.stdout(Stdio::piped()).stderr(said.reopen().map_err(unstartable)?);
        let (mut child, mut printed) = (self.0.spawn().map_err(unstartable)?, Vec::new());
        // With its output closed, it ends at its next write.
        let read = child.stdout.take().map_or(Ok(0), |out| out.take(limit as u64 + 1).read_to_end(&mut printed));
        let status = child.wait().and_then(|status| read.and(Ok(status))).map_err(unstartable)?;
        let is_cut = printed.len() > limit;
        if is_cut {
            printed.truncate(printed[..limit].iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
        } else if !status.success() {
            return Err(complaint(&std::fs::read(said.path()).unwrap_or_default()));
        }
        Ok((String::from_utf8_lossy(&printed).into(), is_cut))
    }
}

pub fn items(printed: &[u8]) -> Vec<PathBuf> {
    printed
        .split(|byte| *byte == 0)
        .filter(|item| !item.is_empty())
        .map(|item| OsStr::from_bytes(item).into())
        .collect()
}

pub fn unstartable(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::NotFound => {
            Code::Unavailable.error("worktrees need git, which is not on the PATH", "Install it.")
        }
        _ => Error::io("run git", cause),
    }
}

fn complaint(said: &[u8]) -> Error {
    let said = String::from_utf8_lossy(said);
    let said = said.split_once("fatal: ").map_or(&*said, |(_, cause)| cause);
    Code::Io.error(
        format!("git says: {}", quote::label(quote::start(said, 2 * limits::LABEL)).trim_end_matches('.')),
        "Put that right, and try again.",
    )
}
