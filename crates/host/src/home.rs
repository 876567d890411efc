use std::env;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use agentmoot_protocol::{Code, Error, Result};

/// Where moot keeps its files. It depends on `HOME` and `MOOT_HOME` alone, because some clients
/// strip every other variable from their MCP servers.
#[derive(Clone, Debug)]
pub struct Home {
    state: PathBuf,
    /// The user's home folder, if the usual places in it are used.
    usual: Option<PathBuf>,
}

impl Home {
    pub fn from_env() -> Result<Self> {
        match env::var_os("MOOT_HOME").filter(|folder| !folder.is_empty()) {
            Some(folder) => {
                std::path::absolute(folder).map(Self::at).map_err(|cause| Error::io("find MOOT_HOME", cause))
            }
            None => Self::of_user().map(|user| Self { state: user.join(".local/state/moot"), usual: Some(user) }),
        }
    }

    /// Everything in one folder, as `MOOT_HOME` has it.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self { state: folder.into(), usual: None }
    }

    /// The user's own home folder.
    pub fn of_user() -> Result<PathBuf> {
        let folder = env::var_os("HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        folder.ok_or_else(|| Code::InvalidConfig.error("HOME is not set to a folder", "Set HOME to your home folder."))
    }

    /// The variable that leads another process to this same home.
    pub fn variable(&self) -> (&'static str, &Path) {
        self.usual.as_deref().map_or(("MOOT_HOME", &self.state), |user| ("HOME", user))
    }

    /// The folder, if `MOOT_HOME` chose it.
    pub fn chosen(&self) -> Option<&Path> {
        self.usual.is_none().then_some(&self.state)
    }

    pub fn create(&self) -> Result<()> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.state);
        made.map_err(|cause| Error::io(format_args!("create {}", self.state.display()), cause))
    }

    pub fn folder(&self) -> &Path {
        &self.state
    }

    pub fn config(&self) -> PathBuf {
        self.usual.as_ref().map_or_else(|| self.state.clone(), |user| user.join(".config/moot")).join("config.toml")
    }

    pub fn store(&self) -> PathBuf {
        self.state.join("moot.db")
    }

    /// It can be made again from the store.
    pub fn search_index(&self) -> PathBuf {
        self.state.join("search.db")
    }

    /// The folder of `moot serve`, unless it is given another.
    pub fn hub(&self) -> PathBuf {
        self.state.join("hub")
    }

    /// The private tmux server's files, and the variables that sessions were given.
    pub fn sessions(&self) -> PathBuf {
        self.state.join("sessions")
    }

    /// This machine's secret key.
    pub fn key(&self) -> PathBuf {
        self.state.join("machine.key")
    }

    /// A file for each `moot.toml` that the person trusts.
    pub fn trusted(&self) -> PathBuf {
        self.state.join("trusted")
    }

    /// The ends of the audit trail, kept apart from the store that holds it.
    pub fn audit_head(&self) -> PathBuf {
        self.state.join("audit.head")
    }

    /// When the person last pressed a key in the TUI.
    pub fn last_seen(&self) -> PathBuf {
        self.state.join("tui.seen")
    }

    pub fn socket(&self) -> PathBuf {
        self.state.join("daemon.sock")
    }

    /// Locked by the daemon for as long as it lives.
    pub fn daemon_lock(&self) -> PathBuf {
        self.state.join("daemon.lock")
    }

    /// Locked by the one front that is starting a daemon.
    pub fn start_lock(&self) -> PathBuf {
        self.state.join("start.lock")
    }

    /// Locked by the one `moot up` that is at work.
    pub fn up_lock(&self) -> PathBuf {
        self.state.join("up.lock")
    }

    pub fn log(&self) -> PathBuf {
        self.state.join("daemon.log")
    }
}
