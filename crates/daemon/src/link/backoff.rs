//! When a link that has failed is tried again.

use std::time::Duration;

use agentmoot_protocol::Code;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// Only a connection that lasted this long starts the pauses afresh.
const STABLE: Duration = Duration::from_secs(10);
/// A false certificate may be a hotel's sign-in page, so it is tried this often before it counts as lasting.
const UNTRUSTED_TRIES: u32 = 100;

#[derive(Default)]
pub struct Backoff {
    failures: u32,
    /// In a row.
    untrusted: u32,
}

pub struct Retry {
    pub pause: Duration,
    /// Time will not mend it, so the link waits until someone needs the hub.
    pub lasting: bool,
}

impl Backoff {
    /// `was_up` is for how long the connection had been logged in when it failed.
    pub fn after(&mut self, failure: Code, was_up: Duration) -> Retry {
        self.failures = if was_up >= STABLE { 0 } else { self.failures.saturating_add(1) };
        self.untrusted = if failure == Code::Untrusted { self.untrusted.saturating_add(1) } else { 0 };
        let lasting = match failure {
            Code::Unavailable | Code::Timeout => false,
            Code::Untrusted => self.untrusted >= UNTRUSTED_TRIES,
            _ => true,
        };
        Retry { pause: FIRST_PAUSE.saturating_mul(1 << self.failures.min(16)).min(LONGEST_PAUSE), lasting }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn pauses_start_afresh_after_a_stable_link_and_not_after_a_brief_one() {
        let mut backoff = Backoff::default();
        let pauses = [0, 0, 1, 9, 0, 0, 0, 0, 0, 10, 0]
            .map(|seconds| backoff.after(Code::Unavailable, Duration::from_secs(seconds)).pause.as_millis());
        assert_eq!(pauses, [100, 200, 400, 800, 1600, 3200, 6400, 10_000, 10_000, 50, 100]);
    }

    #[test]
    fn a_permanent_error_is_not_retried_for_ever_and_a_passing_one_is() {
        let tries = |backoff: &mut Backoff, code| (1..=1000).find(|_| backoff.after(code, Duration::ZERO).lasting);
        let mut backoff = Backoff::default();
        // However long the hub was away before, a false certificate gets all its tries.
        let codes = [Code::Unavailable, Code::Timeout, Code::Untrusted, Code::Upgrade, Code::Forbidden];
        assert_eq!(codes.map(|code| tries(&mut backoff, code)), [None, None, Some(100), Some(1), Some(1)]);
    }

    proptest! {
        #[test]
        fn pauses_are_bounded_and_shrink_only_after_a_stable_link(
            failures in vec((0..3usize, prop_oneof![20 => 0..10u64, 1 => 10..20u64]), 1..99),
        ) {
            let (mut backoff, mut last) = (Backoff::default(), Duration::ZERO);
            for (code, seconds) in failures {
                let was_up = Duration::from_secs(seconds);
                let Retry { pause, lasting } = backoff.after([Code::Unavailable, Code::Timeout, Code::Untrusted][code], was_up);
                prop_assert!(!lasting && (FIRST_PAUSE..=LONGEST_PAUSE).contains(&pause));
                prop_assert_eq!(pause, if was_up >= STABLE { FIRST_PAUSE } else { pause.max(last) });
                last = pause;
            }
        }
    }
}
