//! One OpenCode terminal, as its plugin reports it in JSON lines on standard input. A line on
//! standard output is an order, to look again or to ring, and the plugin answers it.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use agentmoot_protocol::wire::{Conversations, Origin, Ringing, Wake};
use agentmoot_protocol::{Activity, Obstacle, limits, quote};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Session;

#[derive(Default)]
pub struct Terminal {
    state: Mutex<State>,
    answered: Condvar,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Report {
    View(View),
    /// A turn ended in an error, given in OpenCode's own words.
    Failed {
        session: String,
        error: Value,
    },
    /// The answer to an order: nothing, or why it failed.
    Done(Option<String>),
}

#[derive(Default, Deserialize)]
struct View {
    /// `None` on the start page.
    session: Option<Shown>,
    /// The mode under the prompt, such as `plan`.
    mode: Option<String>,
    /// There is a draft, or the focus is not on the prompt.
    typing: bool,
}

#[derive(Deserialize)]
struct Shown {
    id: String,
    /// The mode of its last turn, which is also that of a doorbell's turn.
    mode: Option<String>,
    running: bool,
    asks: bool,
    family: Vec<String>,
}

#[derive(Default)]
struct State {
    view: View,
    /// What ended the last turn. It stands until another starts.
    obstacle: Option<Obstacle>,
    /// Subagents, and sessions shown before, which may still be at work.
    others: BTreeSet<String>,
    answer: Option<Result<(), String>>,
}

impl Terminal {
    /// Waits for the first view, so that a resumed session comes straight to its own mailbox.
    pub fn attach() -> Option<Self> {
        let terminal = Self::default();
        terminal.state().note(reports().find(|report| matches!(report, Report::View(_)))?);
        Some(terminal)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the plugin an order, and returns the state once it is done.
    fn order(&self, order: &Value) -> Result<MutexGuard<'_, State>, String> {
        let mut state = self.state();
        state.answer = None;
        writeln!(io::stdout(), "{order}").map_err(|cause| cause.to_string())?;
        let waited = self.answered.wait_timeout_while(state, limits::PATIENCE.into(), |state| state.answer.is_none());
        let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
        state.answer.take().unwrap_or_else(|| Err("OpenCode did not answer".into())).map(|()| state)
    }
}

fn reports() -> impl Iterator<Item = Report> {
    io::stdin().lines().map_while(Result::ok).filter_map(|line| serde_json::from_str(&line).ok())
}

impl Session for Terminal {
    fn origin(&self) -> Option<Origin> {
        Some(Origin { process: Some(std::os::unix::process::parent_id()), conversation: self.state().shown() })
    }

    fn conversations(&self) -> Conversations {
        let state = self.state();
        let others = state.others.iter().cloned().chain([super::whole_process()]).collect();
        Conversations { shown: state.shown(), others }
    }

    fn wake(&self) -> Wake {
        if self.state().view.may_ring() { Wake::Doorbell } else { Wake::Off }
    }

    fn ring(&self, doorbell: &str) -> Ringing {
        let rung = self.order(&json!("look")).and_then(|state| {
            let bell = json!({ "session": state.shown(), "text": doorbell });
            state.view.may_ring().then_some(bell).ok_or_else(|| "its person is at the prompt".into())
        });
        rung.and_then(|bell| self.order(&bell)).map_or_else(Ringing::Failed, |_| Ringing::Rang)
    }

    fn watch(&self, report: &dyn Fn(Activity)) {
        let mut reports = reports();
        loop {
            let activity = self.state().activity();
            report(activity);
            let Some(next) = reports.next() else { return };
            self.state().note(next);
            self.answered.notify_all();
        }
    }
}

impl State {
    fn note(&mut self, report: Report) {
        match report {
            Report::View(view) => {
                if view.is_running() && !self.view.is_running() {
                    self.obstacle = None;
                }
                self.others.extend(view.session.iter().flat_map(|shown| shown.family.clone()));
                self.view = view;
            }
            Report::Failed { session, error } if self.shown().as_ref() == Some(&session) => {
                self.obstacle = obstacle(&error).or(self.obstacle);
            }
            Report::Failed { .. } => {}
            Report::Done(failure) => {
                self.answer = Some(failure.map_or(Ok(()), |why| Err(quote::start(&why, 200).into())));
            }
        }
    }

    fn shown(&self) -> Option<String> {
        self.view.session.as_ref().map(|shown| shown.id.clone())
    }

    fn activity(&self) -> Activity {
        match (&self.view.session, self.obstacle) {
            (Some(Shown { asks: true, .. }), _) => Activity::Blocked(Obstacle::Dialog),
            (_, Some(obstacle)) => Activity::Blocked(obstacle),
            (Some(Shown { running: true, .. }), _) => Activity::Working,
            _ => Activity::Idle,
        }
    }
}

impl View {
    fn is_running(&self) -> bool {
        self.session.as_ref().is_some_and(|shown| shown.running)
    }

    /// Whether a turn would leave the draft alone, and run in the mode that the person sees.
    fn may_ring(&self) -> bool {
        match (&self.session, &self.mode) {
            // Opening a session takes the start page away, and its draft with it.
            (None, mode) => mode.is_some() && !self.typing,
            // The person has chosen another mode, which takes effect with their next prompt.
            (Some(shown), Some(mode)) => shown.running || shown.mode.as_deref().unwrap_or("build") == mode,
            (Some(_), None) => true,
        }
    }
}

/// OpenCode 2 gives an error a type, and OpenCode 1 a name and an HTTP status.
fn obstacle(error: &Value) -> Option<Obstacle> {
    match (error["type"].as_str().or(error["name"].as_str()), error["data"]["statusCode"].as_u64()) {
        (Some("provider.auth" | "ProviderAuthError"), _) | (_, Some(401)) => Some(Obstacle::Login),
        (Some("provider.quota" | "provider.rate-limit"), _) | (_, Some(402 | 429)) => Some(Obstacle::UsageLimit),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn session(running: bool) -> Value {
        json!({
            "view": { "session": { "id": "s", "running": running, "asks": false, "family": [] }, "typing": false },
        })
    }

    fn after(reports: &[Value]) -> Activity {
        let mut state = State::default();
        reports.iter().for_each(|report| state.note(Report::deserialize(report).unwrap()));
        state.activity()
    }

    #[test]
    fn a_usage_limit_stands_until_the_next_turn_starts() {
        for error in [json!({ "type": "provider.quota" }), json!({ "name": "APIError", "data": { "statusCode": 429 } })]
        {
            let reports =
                [session(true), json!({ "failed": { "session": "s", "error": error } }), session(false), session(true)];
            assert_eq!(after(&reports[..3]), Activity::Blocked(Obstacle::UsageLimit));
            assert_eq!(after(&reports), Activity::Working);
        }
    }

    #[test]
    fn another_terminals_failure_blocks_nothing() {
        let failed = json!({ "failed": { "session": "other", "error": { "type": "provider.auth" } } });
        assert_eq!(after(&[session(false), failed]), Activity::Idle);
    }
}
