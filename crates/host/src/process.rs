use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};
use serde::{Deserialize, Serialize};

/// One process, and never a later one that got the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    /// Stands for the boot and the moment within it.
    pub started: i64,
}

impl Process {
    /// The living process with this id.
    pub fn find(pid: u32) -> Option<Self> {
        inspect(pid).map(|(process, _)| process)
    }

    pub fn parent() -> Option<Self> {
        Self::find(std::os::unix::process::parent_id())
    }

    /// The process with this id, its parent, and so on up.
    pub fn lineage(pid: u32) -> Vec<Self> {
        ancestry(pid).map(|(process, _)| process).collect()
    }

    /// The lineages that this process is still tied to if it, or an ancestor, has lost its parent: those
    /// of the leaders of that orphan's group and session.
    pub fn former_lineage(self) -> Vec<Self> {
        let ancestry: Vec<_> = ancestry(self.pid).collect();
        let leaders = ancestry.windows(2).flat_map(|pair| match pair {
            [(child, its), (_, parents)] if its.session != parents.session && its.session != child.pid => {
                vec![its.group, its.session]
            }
            _ => Vec::new(),
        });
        leaders.flat_map(Self::lineage).collect()
    }

    pub fn is_alive(self) -> bool {
        Self::find(self.pid) == Some(self)
    }

    pub fn children(self) -> Vec<Self> {
        all().filter(|(_, ties)| ties.parent == self.pid).map(|(child, _)| child).collect()
    }

    /// The processes whose command's name starts with this.
    pub fn named(start: &str) -> Vec<Self> {
        all().map(|(process, _)| process).filter(|process| process.name().starts_with(start)).collect()
    }

    /// The processes that work in this folder, or below it.
    pub fn within(folder: &Path) -> Vec<Self> {
        let is_there = |process: &Self| process.folder().is_some_and(|its| its.starts_with(folder));
        all().map(|(process, _)| process).filter(is_there).collect()
    }

    /// Its command's name.
    pub fn name(self) -> String {
        String::from_utf8_lossy(&fs::read(format!("/proc/{}/comm", self.pid)).unwrap_or_default()).trim_end().into()
    }

    /// The leader of the job that has its terminal.
    pub fn foreground(self) -> Option<Self> {
        Self::find(inspect(self.pid)?.1.foreground?)
    }

    /// Whether it belongs to the job that has its terminal.
    pub fn is_in_foreground(self) -> bool {
        inspect(self.pid).is_some_and(|(now, ties)| now == self && ties.foreground == Some(ties.group))
    }

    /// The variables that it was started with.
    pub fn environment(self) -> Option<Vec<(OsString, OsString)>> {
        let block = fs::read(format!("/proc/{}/environ", self.pid)).ok().filter(|_| self.is_alive())?;
        let pairs = block.split(|byte| *byte == 0).filter_map(|pair| {
            let (key, value) = pair.split_at(pair.iter().position(|byte| *byte == b'=')?);
            Some((OsStr::from_bytes(key).into(), OsStr::from_bytes(&value[1..]).into()))
        });
        Some(pairs.collect())
    }

    /// Its file mode mask.
    pub fn umask(self) -> Option<u32> {
        let status = fs::read(format!("/proc/{}/status", self.pid)).ok()?;
        let status = String::from_utf8_lossy(&status);
        u32::from_str_radix(status.lines().find_map(|line| line.strip_prefix("Umask:"))?.trim(), 8).ok()
    }

    /// A path that runs its binary, even after an upgrade has removed that.
    pub fn program(self) -> PathBuf {
        format!("/proc/{}/exe", self.pid).into()
    }

    /// Its command line, without the program.
    pub fn arguments(self) -> Vec<String> {
        let line = fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        String::from_utf8_lossy(&line).split_terminator('\0').skip(1).map(Into::into).collect()
    }

    pub fn open_files(self) -> Vec<PathBuf> {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.pid)).into_iter().flatten().flatten();
        descriptors.filter_map(|descriptor| descriptor.path().read_link().ok()).collect()
    }

    /// Its working folder.
    pub fn folder(self) -> Option<PathBuf> {
        fs::read_link(format!("/proc/{}/cwd", self.pid)).ok()
    }

    /// Becomes readable when the process ends. `None` if it has, or if a sandbox refuses the call.
    pub fn handle(self) -> Option<OwnedFd> {
        pidfd_open(Pid::from_raw(self.pid as i32)?, PidfdFlags::empty()).ok().filter(|_| self.is_alive())
    }

    /// Gives it time to end, and then kills the group that it leads.
    pub fn kill_group_after(self, grace: Duration) {
        let deadline = Instant::now() + grace;
        while self.is_alive() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        if let Some(group) = Pid::from_raw(self.pid as i32).filter(|_| self.is_alive()) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }

    /// Blocks until the process has ended.
    pub fn await_exit(self) {
        let handle = self.handle();
        while self.is_alive() {
            match &handle {
                Some(handle) => drop(poll(&mut [PollFd::new(handle, PollFlags::IN)], None)),
                None => std::thread::sleep(Duration::from_millis(250)),
            }
        }
    }
}

/// The ids of a process's parent, and of the leaders of its group, its session and its terminal's job.
struct Ties {
    parent: u32,
    group: u32,
    session: u32,
    foreground: Option<u32>,
}

fn ancestry(pid: u32) -> impl Iterator<Item = (Process, Ties)> {
    std::iter::successors(inspect(pid), |(_, ties)| inspect(ties.parent))
}

fn all() -> impl Iterator<Item = (Process, Ties)> {
    let ids = fs::read_dir("/proc").into_iter().flatten().flatten();
    ids.filter_map(|entry| inspect(entry.file_name().to_str()?.parse().ok()?))
}

/// A living process.
fn inspect(pid: u32) -> Option<(Process, Ties)> {
    static BOOT: LazyLock<i64> = LazyLock::new(|| {
        let id = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        id.get(..8).and_then(|start| i64::from_str_radix(start, 16).ok()).unwrap_or(0) << 30
    });
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The command's name comes before these fields, and may hold anything.
    let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    let fields: Vec<_> = fields.split_whitespace().collect();
    // Fields are numbered as in proc(5).
    let number = |field: usize| fields.get(field - 3)?.parse::<i64>().ok();
    // A killed process counts as gone at once, so that its successor is not refused its name.
    let (exiting, killed) = (number(9)? & 0x404 != 0, number(31)? & 0x100 != 0);
    let id = |field| number(field)?.try_into().ok();
    let ties = Ties { parent: id(4)?, group: id(5)?, session: id(6)?, foreground: id(8) };
    (!exiting && !killed).then_some((Process { pid, started: *BOOT ^ number(22)? }, ties))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reused_id_is_another_process() {
        let this = Process::find(std::process::id()).unwrap();
        assert!(this.is_alive());
        assert!(!Process { started: this.started + 1, ..this }.is_alive());
    }

    #[test]
    fn a_process_is_dead_before_its_parent_reaps_it() {
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let lineage = Process::lineage(child.id());
        assert_eq!(lineage[1].pid, std::process::id());
        child.kill().unwrap();
        lineage[0].await_exit();
        assert!(!lineage[0].is_alive());
        child.wait().unwrap();
    }
}
