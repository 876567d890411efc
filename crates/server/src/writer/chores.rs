//! What the writer does by the clock: watching the store, late announcements, saving acks, and pruning.

use std::time::{Duration, Instant};

use agentmoot_protocol::{Name, Seq, Span, Timestamp, limits};
use tokio::sync::watch;

use super::Writer;

pub struct Chores {
    is_up: watch::Sender<bool>,
    next_check: Instant,
    next_save: Instant,
    next_pruning: Instant,
    /// The meshes that are still to be pruned this time, each with how far it has come.
    pruning: Vec<(Name, Seq)>,
}

impl Chores {
    pub fn new(is_up: watch::Sender<bool>) -> Self {
        let now = Instant::now();
        Self { is_up, next_check: now, next_save: now, next_pruning: now, pruning: Vec::new() }
    }

    /// How long the writer may sleep.
    pub fn pause(&self) -> Duration {
        if self.pruning.is_empty() { self.next_check.saturating_duration_since(Instant::now()) } else { Duration::ZERO }
    }

    /// A mesh logs its own failures, and what fails here is tried again the next time.
    pub(super) fn step(&mut self, writer: &mut Writer) {
        if is_due(&mut self.next_check, limits::STORE_CHECK) {
            self.check(writer);
            writer.meshes.values_mut().for_each(|mesh| mesh.followers.announce_late());
        }
        if !*self.is_up.borrow() {
            return self.pruning.clear();
        }
        if is_due(&mut self.next_save, limits::ACKS_DELAY) {
            let _ = writer.meshes.values_mut().try_for_each(|mesh| mesh.save_acks());
        }
        let keep = writer.rules.keep;
        if self.pruning.is_empty() && is_due(&mut self.next_pruning, keep.clamp(limits::STORE_CHECK, limits::PRUNING)) {
            self.pruning = writer.meshes.keys().map(|name| (name.clone(), Seq::START)).collect();
        }
        if let Some((name, after)) = self.pruning.pop()
            && let Some(mesh) = writer.meshes.get_mut(&name)
            && let Ok(Some(after)) = mesh.prune(after, Timestamp::now() - keep)
        {
            self.pruning.push((name, after));
        }
    }

    fn check(&self, writer: &mut Writer) {
        let mut doubtful = writer.meshes.values_mut().filter(|mesh| mesh.is_in_doubt);
        let answer = writer.db.exactly_one::<usize>("SELECT count(*) FROM hub", &[]);
        let outcome = answer.and_then(|_| doubtful.try_for_each(|mesh| mesh.refresh()));
        match (self.is_up.send_replace(outcome.is_ok()), outcome) {
            (true, Err(error)) => tracing::error!(%error, "the store is down"),
            (false, Ok(())) => tracing::info!("the store is back"),
            _ => {}
        }
    }
}

fn is_due(next: &mut Instant, every: Span) -> bool {
    let now = Instant::now();
    let is_due = *next <= now;
    if is_due {
        *next = now + Duration::from(every);
    }
    is_due
}
