//! Which files the person trusts. Trust is in one text at one place, so an edit or a copy has none.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use agentmoot_host::{Home, file};
use agentmoot_protocol::{Code, Error, Result};

use super::Plan;

impl Plan {
    /// Only for the person, who has been shown its [`Self::effects`].
    pub fn trust(&self, home: &Home) -> Result<()> {
        file::replace(&record(home, &self.path), &self.digest())
    }

    pub fn require_trust(&self, home: &Home) -> Result<()> {
        let state = match file::read(&record(home, &self.path))? {
            Some(trusted) if trusted == self.digest() => return Ok(()),
            Some(_) => "has changed since you trusted it",
            None => "can run commands, and you have not trusted it",
        };
        let path = self.path.to_string_lossy();
        let quoted = shlex::try_quote(&path).unwrap_or_default();
        Err(Code::Untrusted.error(format!("{path} {state}"), format!("Read it, and then run `moot trust {quoted}`.")))
    }

    fn digest(&self) -> String {
        blake3::hash(self.text.as_bytes()).to_string()
    }
}

pub fn distrust(home: &Home, path: &Path) -> Result<()> {
    match fs::remove_file(record(home, path)) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(Error::io("take the trust back", cause)),
        _ => Ok(()),
    }
}

fn record(home: &Home, path: &Path) -> PathBuf {
    home.trusted().join(blake3::hash(path.as_os_str().as_bytes()).to_string())
}
