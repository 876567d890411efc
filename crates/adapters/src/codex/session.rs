//! One thread of Codex, as its MCP server sees it.
//!
//! 1. Nothing tells a starting server which thread it is for, but every tool call does.
//! 2. So it has the daemon make an [`IDENTIFY`] call in each of the person's threads, and gets one.
//! 3. A subagent's server gets none. It holds no mailbox, and acts for the root thread.

use std::io;
use std::sync::OnceLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use agentmoot_protocol::hook::doorbell_number;
use agentmoot_protocol::wire::{Origin, Ringing, Wake};
use agentmoot_protocol::{Activity, Id, Obstacle, Timestamp};
use serde_json::{Value, json};

use super::app_server::AppServer;
use super::config::SERVER;
use super::embedded;
use super::terminal::{self, Terminal};
use crate::{IDENTIFY, Session};

/// The pauses between attempts to learn the thread start here, and double.
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const ATTEMPTS: u32 = 13;
/// How long a turn may take to end after its last hook.
const WIND_DOWN: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Thread {
    id: OnceLock<String>,
    terminal: Terminal,
}

impl Session for Thread {
    fn origin(&self) -> Option<Origin> {
        self.id.get().cloned().map(super::origin)
    }

    /// With a cached tool list, Codex would start no server for a thread until its first tool call.
    fn capabilities(&self) -> Option<Value> {
        Some(json!({ "codex/tool-catalog-cache": { "cacheable": false } }))
    }

    fn discover(&self) {
        for attempt in 0..ATTEMPTS {
            // The connection stays through the pause, since its calls may end with it.
            let mut daemon = AppServer::parent();
            match &mut daemon {
                Ok(Some(daemon)) => drop(identify_all(daemon)),
                Ok(None) => drop(embedded::only_thread().map(|id| self.id.set(id))),
                Err(_) => {}
            }
            if self.id.get().is_none() {
                sleep(FIRST_PAUSE * 2u32.pow(attempt));
            }
            if self.id.get().is_some() {
                return;
            }
        }
    }

    fn caller(&self, meta: &Value) -> Option<String> {
        let thread = meta["threadId"].as_str()?;
        let root = meta["sessionId"].as_str().unwrap_or(thread);
        if root == thread {
            self.id.get_or_init(|| thread.into());
        }
        Some(root.into())
    }

    fn wake(&self) -> Wake {
        if embedded::is_headless() { Wake::Hooks } else { Wake::Doorbell }
    }

    fn ring(&self, doorbell: &str) -> Ringing {
        let Some(thread) = self.id.get() else { return Ringing::Failed("its thread is not known".into()) };
        let rung = AppServer::parent().and_then(|daemon| match daemon {
            Some(mut daemon) => start_turn(&mut daemon, thread, &self.terminal, doorbell),
            None => embedded::queue(thread, doorbell),
        });
        rung.map_or_else(|cause| Ringing::Failed(cause.to_string()), |()| Ringing::Rang)
    }

    /// No hook fires for a usage limit, a lost login or an answered dialog, but the daemon tells.
    fn watch(&self, report: &dyn Fn(Activity)) {
        let Some(thread) = self.id.get().filter(|_| !matches!(AppServer::parent(), Ok(None))) else { return };
        let (sender, news) = mpsc::channel();
        let (statuses, followed) = (sender.clone(), thread.clone());
        spawn(move || {
            while let Some(daemon) = AppServer::parent().transpose() {
                let tell = |activity| drop(statuses.send(News::Status(activity)));
                let _ = daemon.and_then(|mut daemon| follow(&mut daemon, &followed, &tell));
                sleep(Duration::from_secs(1));
            }
        });
        terminal::on_exit(move || drop(sender.send(News::Exit)));

        let (mut status, mut shown, mut may_be_closed, mut closed_for) = (None, None, false, None);
        loop {
            match news.recv_timeout(closed_for.take().unwrap_or(Duration::MAX)) {
                Ok(News::Status(activity)) => (status, shown) = (Some(activity), None),
                Ok(News::Exit) => may_be_closed = true,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            // A turn runs to its end, terminal or not.
            if may_be_closed && !matches!(status, None | Some(Activity::Working | Activity::Blocked(Obstacle::Dialog)))
            {
                let daemon = AppServer::parent().ok().flatten();
                closed_for = daemon.and_then(|mut daemon| self.terminal.closed_for(&mut daemon, thread, true));
                may_be_closed = closed_for.is_some();
            }
            let now = closed_for.map_or(status, |_| Some(Activity::Gone));
            if std::mem::replace(&mut shown, now) != now {
                now.into_iter().for_each(report);
            }
        }
    }
}

enum News {
    Status(Activity),
    /// One of Codex's processes has ended.
    Exit,
}

fn identify_all(daemon: &mut AppServer) -> io::Result<()> {
    let loaded = daemon.call("thread/loaded/list", json!({}))?;
    for id in loaded["data"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        // The others are subagents, and errands such as finding a title.
        if daemon.thread(id).is_ok_and(|thread| thread["ephemeral"] == false && thread["parentThreadId"].is_null()) {
            let call = json!({ "threadId": id, "server": SERVER, "tool": IDENTIFY, "arguments": {} });
            daemon.ask("mcpServer/tool/call", call)?;
        }
    }
    Ok(())
}

/// Goes by the queue, since `turn/start` would join a turn that the person has just begun.
fn start_turn(daemon: &mut AppServer, thread: &str, terminal: &Terminal, prompt: &str) -> io::Result<()> {
    let is_idle = soon(|| Ok(daemon.thread(thread)?["status"]["type"] != "active"))?;
    if terminal.closed_for(daemon, thread, is_idle).is_some() {
        return Err(io::Error::other("its terminal was closed"));
    }
    let doorbell = enqueue(daemon, thread, prompt)?;
    // Esc pauses the queue. If it runs, or a turn does, this is refused and does no harm.
    let _ = daemon.call("thread/queue/start", json!({ "threadId": thread, "queuedSubmissionId": doorbell["id"] }));
    Ok(())
}

/// One doorbell in the queue is enough: each would cost a turn.
fn enqueue(daemon: &mut AppServer, thread: &str, prompt: &str) -> io::Result<Value> {
    let queue = daemon.call("thread/queue/list", json!({ "threadId": thread }))?;
    let is_doorbell = |queued: &&Value| queued["input"][0]["text"].as_str().and_then(doorbell_number).is_some();
    if let Some(doorbell) = queue["data"].as_array().into_iter().flatten().find(is_doorbell) {
        return Ok(doorbell.clone());
    }
    let (input, id) = (json!([{ "type": "text", "text": prompt }]), Id::fresh(Timestamp::now()));
    let new = json!({ "threadId": thread, "clientUserMessageId": id, "input": input });
    Ok(daemon.call("thread/queue/add", new)?["queuedSubmission"].take())
}

fn follow(daemon: &mut AppServer, thread: &str, report: &dyn Fn(Activity)) -> io::Result<()> {
    let mut status = daemon.thread(thread)?["status"].take();
    loop {
        match status["type"].as_str() {
            Some("idle") => report(Activity::Idle),
            Some("active") if status["activeFlags"][0].is_null() => report(Activity::Working),
            Some("active") => report(Activity::Blocked(Obstacle::Dialog)),
            Some("systemError") => {
                report(obstacle(&last_error(daemon, thread)?).map_or(Activity::Idle, Activity::Blocked))
            }
            _ => {}
        }
        status = daemon.next_status(thread)?;
    }
}

/// The status changes a moment before the turn is stored with its error.
fn last_error(daemon: &mut AppServer, thread: &str) -> io::Result<Value> {
    let mut error = Value::Null;
    soon(|| {
        error =
            daemon.call("thread/turns/list", json!({ "threadId": thread, "limit": 1 }))?["data"][0]["error"].clone();
        Ok(!error.is_null())
    })?;
    Ok(error["codexErrorInfo"].clone())
}

/// Whether something that is due as a turn ends comes to hold.
fn soon(mut holds: impl FnMut() -> io::Result<bool>) -> io::Result<bool> {
    let began = Instant::now();
    while began.elapsed() < WIND_DOWN {
        if holds()? {
            return Ok(true);
        }
        sleep(FIRST_PAUSE);
    }
    Ok(false)
}

/// What a turn's error shows to be in the way of the next turn too.
fn obstacle(error: &Value) -> Option<Obstacle> {
    let http = error.as_object().and_then(|kinds| kinds.values().next()?["httpStatusCode"].as_u64());
    match (error.as_str().unwrap_or_default(), http) {
        ("unauthorized", _) | (_, Some(401)) => Some(Obstacle::Login),
        (kind, _) if kind == "usageLimitExceeded" || kind.ends_with("SpendLimitExceeded") => Some(Obstacle::UsageLimit),
        _ => None,
    }
}
