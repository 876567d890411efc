//! Real servers for tests. Each belongs to one test, and ends with it.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

/// A PostgreSQL server that listens only on a Unix socket in a private folder.
pub struct Postgres {
    folder: TempDir,
    programs: PathBuf,
    server: Option<Child>,
}

impl Postgres {
    /// Makes an empty database, and waits until it answers.
    pub fn launch() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
        if let Some((user, group)) = stand_in() {
            std::os::unix::fs::chown(&folder, Some(user), Some(group)).unwrap();
        }
        let mut postgres = Self { folder, programs: programs(), server: None };
        let mut initdb = postgres.command("initdb");
        initdb.args(["--pgdata=data", "--username=moot", "--auth=trust", "--no-sync", "--encoding=UTF8"]);
        // Like most real databases, it does not sort text by its bytes.
        let made = initdb.args(["--locale=C", "--locale-provider=icu", "--icu-locale=en"]).output().unwrap();
        assert!(made.status.success(), "initdb failed: {}", String::from_utf8_lossy(&made.stderr));
        postgres.start();
        postgres
    }

    /// It holds a password, `hunter2`, that the server does not need and that nothing should show.
    pub fn url(&self) -> String {
        format!("postgres://moot:hunter2@/postgres?host={}", self.folder.path().display())
    }

    /// Starts the server again after [`Self::stop`], with its data.
    pub fn start(&mut self) {
        assert!(self.server.is_none(), "PostgreSQL is running already");
        let (folder, log) = (self.folder.path(), self.folder.path().join("log"));
        let mut command = self.command("postgres");
        command.args(["-D", "data", "--listen_addresses=", "--fsync=off", "--shared_buffers=8MB", "-k"]).arg(folder);
        let mut probe = self.command("pg_isready");
        probe.args(["--quiet", "--username=moot", "--dbname=postgres", "--host"]).arg(folder);
        let server = self.server.insert(command.stderr(File::create(&log).unwrap()).spawn().unwrap());
        let deadline = Instant::now() + Duration::from_secs(60);
        while !probe.status().unwrap().success() {
            let may_yet = server.try_wait().unwrap().is_none() && Instant::now() < deadline;
            assert!(may_yet, "PostgreSQL did not start: {}", fs::read_to_string(&log).unwrap());
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Ends the server as a crash would: its connections are cut, and what was committed stays.
    pub fn stop(&mut self) {
        if let Some(mut server) = self.server.take()
            && let Ok(None) = server.try_wait()
        {
            let _ = kill_process(Pid::from_child(&server), Signal::QUIT);
            let _ = server.wait();
        }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.env_clear().env("HOME", self.folder.path()).current_dir(&self.folder);
        if let Some((user, group)) = stand_in() {
            command.uid(user).gid(group);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

/// The user and group that run the server in place of root, which it refuses.
fn stand_in() -> Option<(u32, u32)> {
    geteuid().is_root().then(|| {
        let nobody = uzers::get_user_by_name("nobody").expect("a user named nobody must run PostgreSQL for root");
        (nobody.uid(), nobody.primary_group_id())
    })
}

/// Where Debian keeps the programs of the newest version that is installed.
fn programs() -> PathBuf {
    let versions = Path::new("/usr/lib/postgresql").read_dir().into_iter().flatten().flatten();
    let programs = versions.map(|version| version.path().join("bin")).filter(|bin| bin.join("initdb").exists());
    programs.max().expect("PostgreSQL is missing. Run scripts/test-deps.")
}
