//! Decides whether a sender has sent too much or the same thing twice, and how long its refusal takes.

use std::collections::{HashMap, VecDeque};

use agentmoot_hub::{MemberId, RoomId};
use agentmoot_protocol::{Id, Span, Timestamp, limits};

use crate::settings::Guard;

const MINUTE: Span = Span::seconds(60);

#[derive(Default)]
pub struct Rates {
    /// Oldest first.
    recent: VecDeque<Spent>,
    /// How many of the newest are not yet known to have been accepted.
    unsettled: usize,
    /// For each sender: its refusals with less than a minute between them, and the time of the last.
    refusals: HashMap<MemberId, (usize, Timestamp)>,
}

/// One message's use of the budget.
pub struct Spent {
    pub id: Id,
    pub at: Timestamp,
    pub sender: MemberId,
    pub rooms: Vec<RoomId>,
    /// Equal for two messages that say the same.
    pub digest: u64,
}

/// `room` is an index into the message's destinations, and `wait` how long until it would pass.
#[derive(Debug, PartialEq)]
pub enum Excess {
    Duplicate { room: usize, of: Id },
    Pair { room: usize, wait: Span },
    Sender { wait: Span },
    Machine { wait: Span },
}

impl Rates {
    /// With these messages sent already, oldest first.
    pub fn after(sent: Vec<Spent>) -> Self {
        Self { recent: sent.into(), ..Self::default() }
    }

    /// How far back any of these rules looks.
    pub fn memory(rules: &Guard) -> Span {
        let has_rate = [rules.pair_rate, rules.sender_rate, rules.machine_rate].iter().any(|rate| rate.is_on());
        rules.duplicate_window.max(if has_rate { MINUTE } else { Span::ZERO })
    }

    pub fn check(&mut self, rules: &Guard, new: &Spent, may_repeat: bool) -> Result<(), Excess> {
        let now = new.at;
        // A clock that was set back must not keep a budget spent until it has caught up.
        self.recent.iter_mut().rev().take_while(|old| old.at > now).for_each(|old| old.at = now);
        while self.recent.len() > self.unsettled
            && (self.recent.len() > limits::GUARDED || now - self.recent[0].at >= Self::memory(rules))
        {
            self.recent.pop_front();
        }
        let within =
            |span| self.recent.iter().rev().take_while(move |old| now - old.at < span).filter(|old| old.id != new.id);
        let its = |span| within(span).filter(|old| old.sender == new.sender);
        let wait = |oldest: &Spent| (oldest.at + MINUTE) - now;
        for (room, id) in new.rooms.iter().enumerate() {
            let there = |span| its(span).filter(|old| old.rooms.contains(id));
            if let Some(old) = there(rules.duplicate_window).find(|old| old.digest == new.digest && !may_repeat) {
                return Err(Excess::Duplicate { room, of: old.id });
            }
            if let Some(oldest) = rules.pair_rate.last_allowed(there(MINUTE)) {
                return Err(Excess::Pair { room, wait: wait(oldest) });
            }
        }
        if let Some(oldest) = rules.sender_rate.last_allowed(its(MINUTE)) {
            return Err(Excess::Sender { wait: wait(oldest) });
        }
        rules
            .machine_rate
            .last_allowed(within(MINUTE))
            .map_or(Ok(()), |oldest| Err(Excess::Machine { wait: wait(oldest) }))
    }

    /// Counts a message from now on, unless it is given back.
    pub fn spend(&mut self, spent: Spent) {
        if self.recent.iter().rev().take(self.unsettled).all(|old| old.id != spent.id) {
            self.recent.push_back(spent);
            self.unsettled += 1;
        }
    }

    /// Keeps those of the messages since the last call that were accepted.
    pub fn settle(&mut self, is_accepted: impl Fn(Id) -> bool) {
        let unsettled: Vec<_> = self.recent.drain(self.recent.len() - std::mem::take(&mut self.unsettled)..).collect();
        self.recent.extend(unsettled.into_iter().filter(|spent| is_accepted(spent.id)));
    }

    pub fn give_back(&mut self, id: Id) {
        if let Some(place) = self.recent.iter().rposition(|spent| spent.id == id) {
            self.unsettled -= usize::from(place >= self.recent.len() - self.unsettled);
            self.recent.remove(place);
        }
    }

    /// Notes a refusal, and returns how long its answer is held back.
    pub fn refuse(&mut self, rules: &Guard, sender: MemberId, now: Timestamp) -> Span {
        self.refusals.retain(|_, (_, last)| now - *last < MINUTE);
        let (count, last) = self.refusals.entry(sender).or_default();
        (*count, *last) = (*count + 1, now);
        match rules.slow_after.excess(*count) {
            0 => Span::ZERO,
            excess => limits::REFUSAL_STEP.times(excess as i64).min(limits::SLOWEST_REFUSAL),
        }
    }
}

#[cfg(test)]
mod tests {
    use agentmoot_protocol::Seq;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn message(second: i64, sender: i64, room: i64, text: u64) -> Spent {
        let (id, at) = (Id::derived(&format!("{second} {sender} {room} {text}")), Timestamp(second * 1000));
        Spent { id, at, sender: MemberId(Seq(sender)), rooms: vec![RoomId(Seq(room))], digest: text }
    }

    fn send(rates: &mut Rates, message: Spent) -> Result<(), Excess> {
        rates.check(&Guard::default(), &message, false).map(|()| rates.spend(message))
    }

    /// How many of a thousand messages pass within one second.
    fn passed(rates: &mut Rates, second: i64, route: impl Fn(i64) -> (i64, i64)) -> usize {
        (0..1000).filter(|n| send(rates, message(second, route(*n).0, route(*n).1, *n as u64)).is_ok()).count()
    }

    #[test]
    fn rotating_recipients_or_names_meets_the_next_total() {
        assert_eq!(passed(&mut Rates::default(), 0, |_| (1, 2)), 60);
        assert_eq!(passed(&mut Rates::default(), 0, |n| (1, n)), 180);
        assert_eq!(passed(&mut Rates::default(), 0, |n| (n, 2)), 600);
    }

    #[test]
    fn refusals_use_no_budget_and_say_when_it_is_back() {
        let mut rates = Rates::default();
        passed(&mut rates, 0, |_| (1, 2));
        assert_eq!(send(&mut rates, message(45, 1, 2, 0)), Err(Excess::Pair { room: 0, wait: Span::seconds(15) }));
        assert_eq!(passed(&mut rates, 59, |_| (1, 2)), 0);
        assert_eq!(passed(&mut rates, 60, |_| (1, 2)), 60);
    }

    #[test]
    fn a_clock_that_is_set_back_costs_a_minute_at_most() {
        let mut rates = Rates::default();
        passed(&mut rates, 90_000, |_| (1, 2));
        assert_eq!([0, 60].map(|second| passed(&mut rates, second, |_| (1, 2))), [0, 60]);
    }

    #[test]
    fn a_duplicate_has_the_same_sender_recipient_and_text_within_ten_seconds() {
        let mut rates = Rates::default();
        send(&mut rates, message(0, 1, 2, 7)).unwrap();
        let of = message(0, 1, 2, 7).id;
        assert_eq!(send(&mut rates, message(9, 1, 2, 7)), Err(Excess::Duplicate { room: 0, of }));
        assert_eq!(rates.check(&Guard::default(), &message(9, 1, 2, 7), true), Ok(()));
        for other in [message(0, 1, 2, 7), message(9, 3, 2, 7), message(9, 1, 3, 7), message(10, 1, 2, 7)] {
            assert_eq!(send(&mut rates, other), Ok(()));
        }
    }

    #[test]
    fn a_message_that_was_not_accepted_after_all_is_forgotten() {
        let mut rates = Rates::default();
        send(&mut rates, message(0, 1, 2, 7)).unwrap();
        rates.settle(|_| false);
        send(&mut rates, message(1, 1, 2, 7)).unwrap();
        rates.settle(|_| true);
        rates.give_back(message(1, 1, 2, 7).id);
        assert_eq!(send(&mut rates, message(2, 1, 2, 7)), Ok(()));
    }

    #[test]
    fn refusals_come_slower_and_slower_until_a_quiet_minute() {
        let mut rates = Rates::default();
        let mut refuse = |second: i64| rates.refuse(&Guard::default(), MemberId(Seq(1)), Timestamp(second * 1000));
        let delays: Vec<_> = (0..100).map(|_| refuse(0).to_string()).collect();
        assert_eq!([9, 10, 11, 99].map(|nth| &*delays[nth]), ["0s", "50ms", "100ms", "2s"]);
        assert_eq!(refuse(60), Span::ZERO);
    }

    proptest! {
        #[test]
        fn a_message_passes_exactly_when_counting_all_earlier_ones_allows_it(
            (pair, own, all) in (1..5usize, 1..9usize, 1..15usize),
            steps in vec((0..8i64, 0..3i64, 0..3i64, 0..3u64, 0..8), 1..150),
        ) {
            let [pair_rate, sender_rate, machine_rate] = [pair, own, all].map(crate::settings::Limit::of);
            let rules = Guard { pair_rate, sender_rate, machine_rate, ..Guard::default() };
            let (mut rates, mut accepted, mut now) = (Rates::default(), Vec::<(i64, i64, i64, u64)>::new(), 0);
            for (number, (seconds, sender, room, text, outcome)) in steps.into_iter().enumerate() {
                now += seconds;
                accepted.retain(|(at, ..)| now - at < 60);
                let its = || accepted.iter().filter(|(_, by, ..)| *by == sender);
                let there = || its().filter(|(_, _, to, _)| *to == room);
                let is_repeat = there().any(|(at, _, _, said)| *said == text && now - at < 10);
                let is_allowed = !is_repeat && there().count() < pair && its().count() < own && accepted.len() < all;

                let id = Id::derived(&number.to_string());
                let new = Spent { id, ..message(now, sender, room, text) };
                prop_assert_eq!(rates.check(&rules, &new, false).is_ok(), is_allowed);
                if is_allowed {
                    rates.spend(new);
                    // Its commit may fail, or its hub may reject it.
                    rates.settle(|_| outcome != 0);
                    match outcome {
                        0 | 1 => rates.give_back(id),
                        _ => accepted.push((now, sender, room, text)),
                    }
                }
            }
        }
    }
}
