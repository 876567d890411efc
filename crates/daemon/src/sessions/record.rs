//! What is stored of a session.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use agentmoot_host::{Home, Process, file};
use agentmoot_hub::{MemberId, Mesh, Tx};
use agentmoot_protocol::terminal::Exit;
use agentmoot_protocol::{Address, Code, Error, Id, Name, Result, Timestamp, limits, wire};
use agentmoot_terminal::prompt::FirstPrompt;
use serde::{Deserialize, Serialize};

use super::resident::Resident;

/// Its terminal carries a copy from the start, by which a session is adopted if this is lost.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub name: Name,
    pub cwd: String,
    pub command: Vec<String>,
    pub metadata: BTreeMap<String, String>,
    /// The agent or teammate that started it, unless the person did.
    pub spawner: Option<Spawner>,
    /// If its program is started as an agent.
    pub resident: Option<Resident>,
    pub started: Timestamp,
    /// Its first process, until it is known to have ended.
    pub process: Option<Process>,
    pub end: Option<End>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spawner {
    pub address: Address,
    /// `None` if it was a member of another store, or is a teammate.
    pub member: Option<MemberId>,
    /// The names of the variables that it inherited. Whoever resumes it passes on no others.
    pub inherited: Vec<OsString>,
}

impl Spawner {
    pub fn is_agent(&self) -> bool {
        self.address.machine().is_some()
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct End {
    pub at: Timestamp,
    pub exit: Option<Exit>,
}

impl End {
    /// Whether it looks like a reboot's doing. A shutdown may end a program while tmux and the daemon still run.
    pub fn was_forced(self) -> bool {
        const HANG_UP: i32 = 1;
        const TERMINATE: i32 = 15;
        self.exit.is_none_or(|exit| match exit {
            Exit::Signal(signal) => [HANG_UP, TERMINATE].contains(&signal),
            // As a shell reports those, and a program that tidies up first.
            Exit::Code(code) => [128 + HANG_UP, 128 + TERMINATE].contains(&code),
        })
    }
}

impl Record {
    pub fn all(mesh: &Mesh) -> Result<Vec<(Id, Self)>> {
        let rows: Vec<(Id, Vec<u8>)> = mesh.db.all("SELECT id, record FROM sessions", &[])?;
        rows.into_iter().map(|(id, bytes)| Ok((id, wire::decode(&bytes)?))).collect()
    }

    pub fn save(&self, tx: &Tx, id: Id) -> Result<()> {
        tx.db.run("INSERT OR REPLACE INTO sessions (id, record) VALUES (?1, ?2)", &[&id, &wire::encode(self)]).map(drop)
    }

    pub fn delete(tx: &Tx, id: Id) -> Result<()> {
        tx.db.run("DELETE FROM sessions WHERE id = ?1", &[&id]).map(drop)
    }
}

pub fn note_folder(tx: &Tx, folder: &String) -> Result<()> {
    tx.db.run("INSERT OR REPLACE INTO recent_folders (folder) VALUES (?1)", &[folder])?;
    let sql = "DELETE FROM recent_folders WHERE id NOT IN (SELECT id FROM recent_folders ORDER BY id DESC LIMIT ?1)";
    tx.db.run(sql, &[&(limits::RECENT_FOLDERS as i64)]).map(drop)
}

pub fn recent_folders(mesh: &Mesh) -> Result<Vec<String>> {
    mesh.db.all("SELECT folder FROM recent_folders ORDER BY id DESC", &[])
}

/// The variables that a session was given by name, which `resume` needs. They are often keys, so they
/// stay out of the store, whose deleted pages linger, in an owner-only file that goes with the session.
pub struct Variables(PathBuf);

impl Variables {
    pub fn of(home: &Home, id: Id) -> Self {
        Self(home.sessions().join(format!("{id}.env.toml")))
    }

    pub fn save(&self, variables: &BTreeMap<String, String>) -> Result<()> {
        if variables.is_empty() {
            return Ok(());
        }
        file::replace(&self.0, &toml_edit::ser::to_string(variables).map_err(Error::internal)?)
    }

    pub fn load(&self) -> Result<BTreeMap<String, String>> {
        // The parser's own complaint would quote a value.
        toml_edit::de::from_str(&file::read(&self.0)?.unwrap_or_default()).map_err(|_| {
            let problem = format!("{} is not a list of KEY = \"VALUE\"", self.0.display());
            Code::InvalidConfig.error(problem, "Mend it, or delete it to resume without those variables.")
        })
    }
}

/// Those that a session has beside its record.
pub fn delete_files(home: &Home, id: Id) {
    let _ = std::fs::remove_file(Variables::of(home, id).0);
    FirstPrompt::of(home, id).delete();
}

/// The same for those that have no record, as after a crash in the middle of a spawn. They may hold keys.
pub fn delete_strays(home: &Home, has_record: impl Fn(Id) -> bool) {
    for file in std::fs::read_dir(home.sessions()).into_iter().flatten().flatten() {
        let id = file.file_name().to_str().and_then(|name| name.split_once('.')?.0.parse().ok());
        if id.is_some_and(|id| !has_record(id)) {
            let _ = std::fs::remove_file(file.path());
        }
    }
}
