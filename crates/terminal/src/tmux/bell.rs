//! What a keeper sleeps on: a named pipe that armed terminals write their ids to, and its processes' ends.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::Arc;

use agentmoot_host::Process;
use agentmoot_protocol::{Id, Span, limits};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{CWD, Mode, OFlags, mkfifoat, open};

pub const FILE: &str = "bell";

pub struct Bell {
    pipe: Arc<File>,
    /// `None` for a process that has ended, or that the system gives no handle for.
    handles: HashMap<Process, Option<OwnedFd>>,
}

/// Ends a wait from another thread.
#[derive(Clone)]
pub struct Knocker(Arc<File>);

impl Knocker {
    pub fn knock(&self) {
        // A full pipe ends the wait too.
        let _ = (&*self.0).write(b"\n");
    }
}

impl Bell {
    pub fn open(folder: &Path) -> io::Result<(Self, Knocker)> {
        let path = folder.join(FILE);
        if !path.metadata().is_ok_and(|file| file.file_type().is_fifo()) {
            let _ = fs::remove_file(&path);
            mkfifoat(CWD, &path, Mode::RUSR | Mode::WUSR)?;
        }
        let pipe = Arc::new(File::from(open(&path, OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?));
        Ok((Self { pipe: pipe.clone(), handles: HashMap::new() }, Knocker(pipe)))
    }

    /// Returns the terminals that rang, and those whose process has ended.
    pub fn wait(&mut self, running: &[(Id, Process)], patience: Option<Span>) -> Vec<Id> {
        let mut known = std::mem::take(&mut self.handles);
        let mut handle = |process: Process| known.remove(&process).unwrap_or_else(|| process.handle());
        self.handles = running.iter().map(|(_, process)| (*process, handle(*process))).collect();
        let (watched, blind): (Vec<_>, Vec<_>) =
            running.iter().partition(|(_, process)| self.handles[process].is_some());
        let patience = patience.into_iter().chain((!blind.is_empty()).then_some(limits::PASS)).min();
        let patience = patience.and_then(|span| std::time::Duration::from(span).try_into().ok());

        let handles = watched.iter().filter_map(|(_, process)| Some(self.handles[process].as_ref()?.as_fd()));
        let mut fds: Vec<_> =
            handles.chain([self.pipe.as_fd()]).map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let _ = poll(&mut fds, patience.as_ref());
        let ended = watched.into_iter().zip(fds).filter(|(_, fd)| !fd.revents().is_empty()).map(|(ended, _)| ended);
        let ended: Vec<(Id, Process)> =
            ended.chain(blind.into_iter().filter(|(_, process)| !process.is_alive())).collect();
        self.handles.extend(ended.iter().map(|(_, process)| (*process, None)));

        let mut rung = Vec::new();
        // It ends with "would block", and keeps what it has read.
        let _ = (&*self.pipe).read_to_end(&mut rung);
        let rung = String::from_utf8_lossy(&rung);
        rung.lines().filter_map(|line| line.parse().ok()).chain(ended.into_iter().map(|(id, _)| id)).collect()
    }
}
