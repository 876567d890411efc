//! Becoming the one daemon of a home.

use std::fs::{self, File};
use std::os::unix::net::UnixListener;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use agentmoot_host::{Home, Program, file};
use agentmoot_hub::{Db, Location, Store};
use agentmoot_protocol::{Code, Error, LOCAL, Result, limits};
use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};

use crate::jobs::Queue;
use crate::state::State;
use crate::{MIGRATIONS, socket, writer};

/// A daemon that is listening, and has yet to answer.
pub struct Daemon {
    lock: File,
    listener: UnixListener,
    store: Store,
    state: State,
}

impl Daemon {
    /// Takes over the home, and this process's log output and file mode mask.
    pub fn open(home: Home, program: Program) -> Result<Self> {
        agentmoot_host::keep_files_private();
        home.create()?;
        let lock = take_lock(&home)?;
        start_log(&home);
        let opened = Db::open(&Location::File(home.store()), &MIGRATIONS).and_then(|db| Store::open(db.into(), &LOCAL));
        let mut store = opened.inspect_err(|error| tracing::error!(%error, "cannot start"))?;
        let state = State::load(&mut store, home.clone(), program)?;
        // With the lock held, a socket file can only be a dead daemon's.
        let _ = fs::remove_file(home.socket());
        let listener = agentmoot_host::socket::listen(&home.socket());
        let listener =
            listener.map_err(|cause| Error::io(format_args!("listen on {}", home.socket().display()), cause))?;
        Ok(Self { lock, listener, store, state })
    }

    /// Serves until it is told to stop, or a newer binary asks for its place.
    pub fn serve(mut self) -> Result<()> {
        tracing::info!(pid = std::process::id(), version = %self.state.build.version, "started");
        let opened =
            Queue::open().and_then(|(queue, jobs)| socket::listen(self.listener, &jobs).map(|()| (queue, jobs)));
        let (mut queue, jobs) = opened.map_err(|cause| Error::io("serve the daemon's socket", cause))?;
        self.state.adopt_sessions(jobs.clone());
        self.state.teams.connect(jobs);
        writer::run(&mut self.store, &mut self.state, &mut queue, &self.lock);
        if !file::is_deleted(&self.lock) {
            let _ = fs::remove_file(self.state.home.socket());
        }
        self.state.say_bye();
        // The store closes before the lock is released, so that a successor has it alone.
        drop((self.state, self.store));
        queue.close();
        Ok(())
    }
}

fn take_lock(home: &Home) -> Result<File> {
    let lock = file::open_lock(&home.daemon_lock())?;
    let began = Instant::now();
    // A holder that does not listen is on its way in or out.
    while lock.try_lock().is_err() {
        if agentmoot_host::socket::connect(&home.socket()).is_ok() {
            return Err(Code::Conflict.error(
                "a daemon is running already",
                "`moot daemon status` shows it, and `moot daemon stop` ends it.",
            ));
        }
        if began.elapsed() > limits::PATIENCE.into() {
            let problem = format!("another daemon holds {} but does not listen", home.daemon_lock().display());
            return Err(
                Code::Unavailable.error(problem, format!("End it; its process id is in {}.", home.log().display()))
            );
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(lock)
}

fn start_log(home: &Home) {
    let limit = ContentLimit::BytesSurpassed(limits::LOG_FILE);
    let file = FileRotate::new(home.log(), AppendCount::new(1), limit, Compression::None, None);
    let _ = tracing_subscriber::fmt()
        .with_target(false)
        .log_internal_errors(false)
        .with_writer(Mutex::new(file))
        .try_init();
    std::panic::set_hook(Box::new(|panic| tracing::error!(%panic)));
}
