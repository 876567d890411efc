//! Whether a thread of Codex's daemon is still on a screen. It outlives its terminal by a minute,
//! and in that time would run a turn unseen.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use agentmoot_host::{Home, Process};
use serde_json::json;

use super::app_server::AppServer;
use super::config;

/// What Codex may need beyond its own delay to unload a thread.
const MARGIN: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Terminal {
    /// When the idle thread was first found without the terminal that opened it.
    lost_at: OnceLock<Instant>,
}

impl Terminal {
    /// If the thread counts as closed, how much longer it can at most.
    pub fn closed_for(&self, daemon: &mut AppServer, thread: &str, is_idle: bool) -> Option<Duration> {
        if !has_lost_first_terminal(daemon, thread) {
            return None;
        }
        // Another terminal may have joined it since. Only that keeps an idle thread from being unloaded.
        let lost_at = if is_idle { Some(self.lost_at.get_or_init(Instant::now)) } else { self.lost_at.get() };
        unload_delay().saturating_add(MARGIN).checked_sub(lost_at.map_or(Duration::ZERO, Instant::elapsed))
    }
}

/// Calls `ended` for each process that may be the thread's terminal, when it ends. Nothing shows which one is.
pub fn on_exit(ended: impl Fn() + Clone + Send + 'static) {
    for process in Process::named("codex") {
        let ended = ended.clone();
        std::thread::spawn(move || {
            process.await_exit();
            ended();
        });
    }
}

/// The one sign is that the MCP server in the terminal's process cannot be reached. One that can
/// be answers that it has no resources.
fn has_lost_first_terminal(daemon: &mut AppServer, thread: &str) -> bool {
    let read = json!({ "threadId": thread, "server": "codex_tui", "uri": "moot:ping" });
    daemon.call("mcpServer/resource/read", read).is_err_and(|cause| cause.to_string().contains("Transport"))
}

fn unload_delay() -> Duration {
    config::unload_delay(&super::folder(&Home::of_user().unwrap_or_default()))
}
