//! Decides when a doorbell rings. A client may drop one in silence, so it stays outstanding until
//! mail has been read, and rings again by the next way, less and less often.

use agentmoot_protocol::wire::Ringing;
use agentmoot_protocol::{Seq, Timestamp, limits};

pub struct Doorbell {
    number: u32,
    outstanding: Option<Outstanding>,
}

pub struct Outstanding {
    /// It rang for the mail up to this entry.
    covers: Seq,
    pub rings: u32,
    pub retry_at: Timestamp,
    /// A hook showed that it started a turn.
    pub heard: bool,
    pub outcome: Option<Ringing>,
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    Ring { bell: u32, ringer: usize, retry_at: Timestamp },
    Wait(Timestamp),
    Cannot,
}

impl Doorbell {
    /// Numbers start from the time, so that a restarted daemon does not repeat its last one.
    pub fn new(now: Timestamp) -> Self {
        Self { number: (now.0 / 10 % 100_000) as u32, outstanding: None }
    }

    pub fn outstanding(&self) -> Option<&Outstanding> {
        self.outstanding.as_ref()
    }

    pub fn covers(&self) -> Seq {
        self.outstanding.as_ref().map_or(Seq::START, |bell| bell.covers)
    }

    /// Mail waits and the agent may be woken. `has_new` is whether some came after the last ring.
    pub fn decide(&mut self, ringers: usize, has_new: bool, head: Seq, now: Timestamp) -> Decision {
        if ringers == 0 {
            return Decision::Cannot;
        }
        let (rings, barred) = match &self.outstanding {
            None => (0, false),
            Some(last) if last.heard && has_new => (0, false),
            Some(last) => {
                let has_untried_way =
                    matches!(last.outcome, Some(Ringing::Failed(_))) && (last.rings as usize) < ringers;
                if now < last.retry_at && !has_untried_way {
                    return Decision::Wait(last.retry_at);
                }
                (last.rings, matches!(last.outcome, Some(Ringing::Barred(_))))
            }
        };
        let retry_at = now + limits::FIRST_RETRY.times(4i64.saturating_pow(rings)).min(limits::LAST_RETRY);
        self.number += 1;
        self.outstanding = Some(Outstanding { covers: head, rings: rings + 1, retry_at, heard: false, outcome: None });
        Decision::Ring { bell: self.number, ringer: if barred { 0 } else { rings as usize % ringers }, retry_at }
    }

    /// Notes what came of a ring. If the client took it, returns the entry that it rang through.
    pub fn rang(&mut self, bell: u32, outcome: Ringing) -> Option<Seq> {
        let last = self.outstanding.as_mut().filter(|_| bell == self.number)?;
        (*last.outcome.insert(outcome) == Ringing::Rang).then_some(last.covers)
    }

    pub fn heard(&mut self) {
        if let Some(last) = &mut self.outstanding {
            last.heard = true;
        }
    }

    /// Whatever kept the last ring from the client is over, so the next need not wait.
    pub fn unblocked(&mut self) {
        self.outstanding.take_if(|last| matches!(last.outcome, Some(Ringing::Failed(_))));
    }

    /// The same where that is only likely. The next try is still a part of this wake.
    pub fn hasten(&mut self) {
        if let Some(last @ Outstanding { outcome: Some(Ringing::Failed(_)), .. }) = &mut self.outstanding {
            last.rings = 0;
        }
    }

    /// Its mail was read or is gone, so any other deserves a fresh ring.
    pub fn answered(&mut self) {
        self.outstanding = None;
    }
}

#[cfg(test)]
mod tests {
    use agentmoot_protocol::Span;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    /// The second and the way of each ring in `seconds`, with new mail all the time.
    fn rings(ringers: usize, outcome: impl Fn(usize) -> Ringing, seconds: i64) -> Vec<(i64, usize)> {
        let mut doorbell = Doorbell::new(Timestamp(0));
        let ring = |second| match doorbell.decide(ringers, true, Seq(second), Timestamp(0) + Span::seconds(second)) {
            Decision::Ring { bell, ringer, .. } => {
                doorbell.rang(bell, outcome(ringer));
                Some((second, ringer))
            }
            _ => None,
        };
        (0..seconds).filter_map(ring).collect()
    }

    #[test]
    fn a_swallowed_doorbell_tries_the_other_way_and_backs_off() {
        assert_eq!(rings(2, |_| Ringing::Rang, 1300), [(0, 0), (15, 1), (75, 0), (315, 1), (1275, 0)]);
    }

    #[test]
    fn a_way_that_fails_is_left_at_once_but_not_for_ever() {
        assert_eq!(rings(2, |_| Ringing::Failed("no".into()), 100), [(0, 0), (1, 1), (61, 0)]);
    }

    #[test]
    fn the_persons_refusal_is_not_worked_around() {
        assert!(rings(2, |_| Ringing::Barred("no".into()), 1000).iter().all(|(_, ringer)| *ringer == 0));
    }

    #[test]
    fn a_doorbell_that_was_heard_rings_again_only_for_new_mail() {
        let (mut doorbell, now) = (Doorbell::new(Timestamp(0)), Timestamp(0));
        doorbell.decide(1, true, Seq(1), now);
        doorbell.heard();
        assert!(matches!(doorbell.decide(1, false, Seq(1), now), Decision::Wait(_)));
        assert!(matches!(doorbell.decide(1, true, Seq(2), now), Decision::Ring { bell: 2, .. }));
    }

    proptest! {
        #[test]
        fn a_doorbell_neither_nags_nor_falls_silent(
            ringers in 1..4usize,
            steps in vec((prop_oneof![0..20i64, 0..5000i64], any::<bool>(), 0..8), 1..100),
        ) {
            let (mut doorbell, mut now) = (Doorbell::new(Timestamp(0)), Timestamp(0));
            // The last ring, and whether anything since then calls for another at once.
            let (mut last, mut last_at, mut has_cause) = (0, now, true);
            for (seconds, has_new, event) in steps {
                now = now + Span::seconds(seconds);
                match doorbell.decide(ringers, has_new, Seq(1), now) {
                    Decision::Ring { bell, ringer, .. } => {
                        prop_assert!(bell > last && ringer < ringers);
                        prop_assert!(has_cause || now - last_at >= limits::FIRST_RETRY);
                        (last, last_at, has_cause) = (bell, now, false);
                    }
                    Decision::Wait(until) => prop_assert!(now < until && until <= last_at + limits::LAST_RETRY),
                    Decision::Cannot => prop_assert!(false, "it has a way to ring"),
                }
                has_cause |= event < 3;
                match event {
                    0 => doorbell.answered(),
                    1 => doorbell.heard(),
                    2 => drop(doorbell.rang(last, Ringing::Failed("no".into()))),
                    3 if !has_cause => prop_assert_eq!(doorbell.rang(last, Ringing::Rang), Some(Seq(1))),
                    4 => drop(doorbell.rang(last, Ringing::Barred("no".into()))),
                    5 => prop_assert_eq!(doorbell.rang(last - 1, Ringing::Rang), None),
                    _ => doorbell.unblocked(),
                }
            }
        }
    }
}
