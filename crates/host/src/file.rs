//! Reads and replaces the small text files that people also edit.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use agentmoot_protocol::{Error, Result};
use rustix::fs::inotify::{self, WatchFlags};

/// The file's text, or `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(|cause| Error::io(format_args!("read {}", path.display()), cause)),
    }
}

/// Replaces a file in one step, so that a crash or a full disk leaves the old one whole.
///
/// A symbolic link stays a link, an existing file keeps its mode, and a new one is owner-only.
pub fn replace(path: &Path, text: &str) -> Result<()> {
    let write = || {
        let path = link_target(path);
        let folder = path.parent().unwrap_or(Path::new("/"));
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut new = tempfile::NamedTempFile::new_in(folder)?;
        if let Ok(old) = path.metadata() {
            new.as_file().set_permissions(old.permissions())?;
        }
        new.write_all(text.as_bytes())?;
        new.as_file().sync_all()?;
        new.persist(&path).map(drop).map_err(io::Error::from)
    };
    write().map_err(|cause| Error::io(format_args!("write {}", path.display()), cause))
}

/// Makes an owner-only file, whole or not at all. Returns false, and changes nothing, if one is there.
pub fn create(path: &Path, text: &str) -> Result<bool> {
    let write = || {
        let folder = std::path::absolute(path)?.with_file_name("");
        let mut new = tempfile::NamedTempFile::new_in(&folder)?;
        new.write_all(text.as_bytes())?;
        new.as_file().sync_all()?;
        new.persist_noclobber(path)?;
        File::open(folder)?.sync_all()
    };
    match if path.exists() { Err(io::ErrorKind::AlreadyExists.into()) } else { write() } {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        written => written.map(|()| true).map_err(|cause| Error::io(format_args!("write {}", path.display()), cause)),
    }
}

/// Where a chain of links ends, even if nothing is there yet.
fn link_target(path: &Path) -> PathBuf {
    let next = |path: &PathBuf| Some(path.parent()?.join(path.read_link().ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(40).last().unwrap_or_default()
}

/// Calls `changed` now, and again whenever the file is written or replaced, for as long as it can.
pub fn watch(path: &Path, mut changed: impl FnMut()) -> io::Result<()> {
    let watcher = inotify::init(inotify::CreateFlags::CLOEXEC)?;
    inotify::add_watch(&watcher, path.parent().unwrap_or(path), WatchFlags::CLOSE_WRITE | WatchFlags::MOVED_TO)?;
    let mut buffer = [MaybeUninit::uninit(); 1024];
    let mut events = inotify::Reader::new(watcher, &mut buffer);
    loop {
        changed();
        while events
            .next()?
            .file_name()
            .is_some_and(|name| Some(name.to_bytes()) != path.file_name().map(OsStr::as_encoded_bytes))
        {}
    }
}

/// Opens a file that exists only to be locked.
pub fn open_lock(path: &Path) -> Result<File> {
    let opened = File::options().write(true).create(true).truncate(false).mode(0o600).open(path);
    opened.map_err(|cause| Error::io(format_args!("open {}", path.display()), cause))
}

/// Waits for such a file's lock, which is held until the result is dropped.
pub fn lock(path: &Path) -> Result<File> {
    let file = open_lock(path)?;
    file.lock().map(|()| file).map_err(|cause| Error::io(format_args!("lock {}", path.display()), cause))
}

/// Whether an open file has been deleted.
pub fn is_deleted(file: &File) -> bool {
    file.metadata().is_ok_and(|file| file.nlink() == 0)
}
