//! What moot needs of the machine: its folders, files, processes, sockets and projects.
//! Everything that is particular to an operating system lives here.

pub mod desktop;
pub mod file;
mod home;
mod process;
mod program;
mod project;
pub mod socket;

pub use home::Home;
pub use process::Process;
pub use program::Program;
pub use project::{branch_of, checkout_of, current_project, project_of};

use agentmoot_protocol::Name;

/// The signal for a write past the process's limit on file size.
pub const FILE_TOO_LARGE: i32 = rustix::process::Signal::XFSZ.as_raw();

/// The account's name.
pub fn user_name() -> Name {
    let account = uzers::get_current_username();
    account.and_then(|name| Name::like(&name.to_string_lossy())).unwrap_or(Name::known("me"))
}

/// The host's name, without its domain.
pub fn machine_name() -> Name {
    let system = rustix::system::uname();
    let host = system.nodename().to_string_lossy();
    host.split('.').next().and_then(Name::like).unwrap_or(Name::known("machine"))
}

pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Whether this process was started with its standard output closed. Rust then opens the null
/// device in its place, for reading and writing, so that every write seems to succeed.
pub fn stdout_is_closed() -> bool {
    use rustix::fs::{OFlags, fcntl_getfl, fstat, stat};
    let out = std::io::stdout();
    fcntl_getfl(&out).is_ok_and(|flags| flags.contains(OFlags::RDWR))
        && fstat(&out)
            .is_ok_and(|out| stat("/dev/null").is_ok_and(|null| (null.st_dev, null.st_ino) == (out.st_dev, out.st_ino)))
}

/// Makes every file that this process creates from now on owner-only.
pub fn keep_files_private() {
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077));
}

/// Lets this process open as many files as the system allows it.
pub fn allow_many_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

/// Keeps the terminal's Ctrl-C and hang-up, and every inherited file, from this process's children.
pub fn leave_session() {
    close_fds::set_fds_cloexec(3, &[]);
    // It fails only for a process that already leads its group.
    let _ = rustix::process::setsid();
}
