use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use agentmoot_protocol::wire::Build;
use agentmoot_protocol::{Error, Result, Timestamp};

/// The `moot` binary that is running.
#[derive(Clone, Debug)]
pub struct Program {
    /// Taken at the start, so that it leads to the new binary after an upgrade.
    pub path: PathBuf,
    pub build: Build,
}

impl Program {
    pub fn current() -> Result<Self> {
        let found = std::env::current_exe().and_then(|path| Ok((path.metadata()?, path)));
        let (file, path) = found.map_err(|cause| Error::io("find moot's own binary", cause))?;
        let version = env!("CARGO_PKG_VERSION").parse().map_err(Error::internal)?;
        Ok(Self {
            path,
            build: Build { version, made: Timestamp(file.mtime() * 1000 + file.mtime_nsec() / 1_000_000) },
        })
    }
}
