//! Decides when agents have been woken enough: by each other in a loop, in an hour, or in a day.

use std::collections::{BTreeMap, VecDeque};

use agentmoot_hub::MemberId;
use agentmoot_protocol::{Halt, Span, Timestamp, limits};
use serde::{Deserialize, Serialize};

use crate::settings::Wakes;

const HOUR: Span = Span::seconds(3600);
const DAY: Span = Span::days(1);

/// The last day's wakes, oldest first.
#[derive(Default, Serialize, Deserialize)]
pub struct Budgets(VecDeque<Wake>);

#[derive(Serialize, Deserialize)]
struct Wake {
    at: Timestamp,
    /// `None` once that agent's own budget has been renewed.
    agent: Option<MemberId>,
    /// The agent whose mail it was, if it is part of an exchange that no person has joined since.
    partner: Option<MemberId>,
}

/// Why an agent may not be woken once more.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Overrun {
    Loop { partner: MemberId },
    Hourly,
    Daily,
}

impl Overrun {
    pub fn halt(self) -> Halt {
        match self {
            Self::Loop { .. } => Halt::Loop,
            Self::Hourly => Halt::Hourly,
            Self::Daily => Halt::Daily,
        }
    }
}

impl Budgets {
    pub fn are_on(rules: &Wakes) -> bool {
        rules.loop_exchanges.is_on() || rules.hourly.is_on() || rules.daily.is_on()
    }

    pub fn check(&self, rules: &Wakes, agent: MemberId, now: Timestamp) -> Option<Overrun> {
        let within = |span| self.0.iter().rev().take_while(move |wake| now - wake.at < span);
        let its = |span| within(span).filter(move |wake| wake.agent == Some(agent));
        if rules.loop_exchanges.is_on() {
            let mut exchanges = BTreeMap::new();
            for partner in its(rules.loop_window).filter_map(|wake| wake.partner) {
                let count = exchanges.entry(partner).or_insert(0);
                *count += 1;
                if rules.loop_exchanges.excess(*count + 1) > 0 {
                    return Some(Overrun::Loop { partner });
                }
            }
        }
        let hourly = rules.hourly.last_allowed(its(HOUR)).map(|_| Overrun::Hourly);
        hourly.or_else(|| rules.daily.last_allowed(within(DAY)).map(|_| Overrun::Daily))
    }

    /// `partner` is the agent that wakes it, if it has itself written since it was last woken.
    pub fn spend(&mut self, agent: MemberId, partner: Option<MemberId>, now: Timestamp) {
        // A clock that was set back must not keep a budget spent until it has caught up.
        self.0.iter_mut().rev().take_while(|wake| wake.at > now).for_each(|wake| wake.at = now);
        while self.0.len() >= limits::GUARDED || self.0.front().is_some_and(|wake| now - wake.at >= DAY) {
            self.0.pop_front();
        }
        self.0.push_back(Wake { at: now, agent: Some(agent), partner });
    }

    /// The person spoke to an agent, so its exchanges so far are no loop. Returns whether it had any.
    pub fn attended(&mut self, agent: MemberId) -> bool {
        let its = self.0.iter_mut().filter(|wake| wake.agent == Some(agent) || wake.partner == Some(agent));
        its.filter_map(|wake| wake.partner.take()).count() > 0
    }

    /// Renews one agent's budgets, or every budget.
    pub fn renew(&mut self, agent: Option<MemberId>) {
        let Some(agent) = agent else { return self.0.clear() };
        self.attended(agent);
        self.0.iter_mut().filter(|wake| wake.agent == Some(agent)).for_each(|wake| wake.agent = None);
    }
}

#[cfg(test)]
mod tests {
    use agentmoot_protocol::Seq;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    const A: MemberId = MemberId(Seq(1));
    const B: MemberId = MemberId(Seq(2));

    /// Wakes an agent every so many seconds, and returns after how many wakes it is stopped, and by what.
    fn run(
        budgets: &mut Budgets,
        pause: i64,
        mut step: impl FnMut(&mut Budgets, i64) -> (MemberId, Option<MemberId>),
    ) -> Option<(i64, Overrun)> {
        (0..2000).find_map(|nth| {
            let ((agent, partner), now) = (step(budgets, nth), Timestamp(nth * pause * 1000));
            let overrun = budgets.check(&Wakes::default(), agent, now);
            if overrun.is_none() {
                budgets.spend(agent, partner, now);
            }
            overrun.map(|overrun| (nth, overrun))
        })
    }

    fn echo(_: &mut Budgets, nth: i64) -> (MemberId, Option<MemberId>) {
        if nth % 2 == 0 { (A, Some(B)) } else { (B, Some(A)) }
    }

    #[test]
    fn a_loop_is_caught_at_any_pace_up_to_minutes() {
        let stop = |pause| run(&mut Budgets::default(), pause, echo);
        assert_eq!(stop(1), Some((60, Overrun::Loop { partner: B })));
        assert_eq!(stop(20), Some((120, Overrun::Hourly)));
        assert_eq!(stop(90), Some((400, Overrun::Daily)));
        assert_eq!(stop(300), None);
    }

    #[test]
    fn one_end_of_a_slow_loop_between_two_machines_is_caught() {
        assert_eq!(run(&mut Budgets::default(), 180, |_, _| (A, Some(B))), Some((400, Overrun::Daily)));
    }

    #[test]
    fn mail_that_is_not_answered_or_comes_from_many_is_no_loop() {
        assert_eq!(run(&mut Budgets::default(), 1, |_, _| (A, None)), Some((60, Overrun::Hourly)));
        let from_many = |_: &mut _, nth| (A, Some(MemberId(Seq(10 + nth % 5))));
        assert_eq!(run(&mut Budgets::default(), 1, from_many), Some((60, Overrun::Hourly)));
    }

    #[test]
    fn a_prompt_to_either_agent_ends_the_count_of_exchanges_but_not_of_wakes() {
        let prompted = |budgets: &mut Budgets, nth| {
            if nth % 20 == 0 {
                budgets.attended(B);
            }
            echo(budgets, nth)
        };
        assert_eq!(run(&mut Budgets::default(), 1, prompted), Some((120, Overrun::Hourly)));
    }

    #[test]
    fn renewing_one_agent_leaves_the_machines_budget_as_it_is() {
        let renewed = |budgets: &mut Budgets, _| {
            budgets.renew(Some(A));
            (A, Some(B))
        };
        let mut budgets = Budgets::default();
        assert_eq!(run(&mut budgets, 1, renewed), Some((400, Overrun::Daily)));
        budgets.renew(None);
        assert_eq!(budgets.check(&Wakes::default(), A, Timestamp(400_000)), None);
    }

    proptest! {
        #[test]
        fn a_wake_passes_exactly_when_counting_all_earlier_ones_allows_it(
            (exchanges, hourly, daily) in (1..4usize, 1..8usize, 1..40usize),
            steps in vec((prop_oneof![9 => 0..200i64, 1 => 0..40_000i64], 0..3i64, proptest::option::of(3..5i64)), 1..200),
        ) {
            let limit = crate::settings::Limit::of;
            let rules =
                Wakes { loop_exchanges: limit(exchanges), hourly: limit(hourly), daily: limit(daily), ..Wakes::default() };
            let (mut budgets, mut woken, mut now) = (Budgets::default(), Vec::<(i64, i64, _)>::new(), 0);
            for (seconds, agent, partner) in steps {
                now += seconds;
                woken.retain(|(at, ..)| now - at < 86_400);
                let its = |span| woken.iter().filter(move |(at, who, _)| *who == agent && now - at < span);
                let loops = |other| its(600).filter(|(.., by)| *by == Some(other)).count() >= exchanges;
                let is_allowed = !(3..5).any(loops) && its(3600).count() < hourly && woken.len() < daily;

                let (member, at) = (|number| MemberId(Seq(number)), Timestamp(now * 1000));
                prop_assert_eq!(budgets.check(&rules, member(agent), at).is_none(), is_allowed);
                if is_allowed {
                    budgets.spend(member(agent), partner.map(member), at);
                    woken.push((now, agent, partner));
                }
            }
        }
    }
}
