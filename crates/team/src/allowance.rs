//! How much each party may make others do.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use agentmoot_protocol::Span;

/// A token bucket for each key, kept as the time when it will be full again.
pub struct Allowance<K> {
    /// How long one unit takes to come back, and how long all do.
    unit: Duration,
    whole: Duration,
    full_at: HashMap<K, Instant>,
}

impl<K: Eq + Hash> Allowance<K> {
    /// `rate` units come back in each `period`, up to `burst`.
    pub fn new(rate: u32, period: Span, burst: u32) -> Self {
        let unit = Duration::from(period) / rate;
        Self { unit, whole: unit * burst, full_at: HashMap::new() }
    }

    /// Takes the units if they are all there, and else none.
    pub fn spend(&mut self, key: K, units: usize, now: Instant) -> bool {
        let full_at = self.full_at.entry(key).or_insert(now);
        let after = now.max(*full_at) + self.unit * units.try_into().unwrap_or(u32::MAX);
        let is_allowed = after <= now + self.whole;
        if is_allowed {
            *full_at = after;
        }
        is_allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_has_its_burst_and_then_its_rate() {
        let (mut allowance, start) = (Allowance::new(100, Span::seconds(1), 1000), Instant::now());
        let mut allowed =
            |key, seconds| (0..5000).filter(|_| allowance.spend(key, 1, start + Duration::from_secs(seconds))).count();
        assert_eq!([allowed(1, 0), allowed(1, 1), allowed(2, 1), allowed(1, 3600)], [1000, 100, 1000, 1000]);
    }
}
