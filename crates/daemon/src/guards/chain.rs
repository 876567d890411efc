//! Decides through which agents a message has come. It goes by the mail that its sender was shown,
//! so leaving out `reply_to` changes nothing.

use agentmoot_hub::{Post, RoomId};
use agentmoot_protocol::{Relay, Timestamp, limits};

use crate::settings::Guard;

/// The mail that an agent is taken to be acting on.
#[derive(Clone)]
pub struct Heard {
    at: Timestamp,
    chain: Vec<Relay>,
    /// Its sender's room, and the rooms that it was posted to.
    sender: RoomId,
    rooms: Vec<RoomId>,
    /// The agent has written since, so its next mail starts other work.
    pub is_acted_on: bool,
}

impl Heard {
    pub fn of(post: &Post, at: Timestamp) -> Self {
        Self {
            at,
            chain: post.chain.clone(),
            sender: post.sender.room(),
            rooms: post.rooms.clone(),
            is_acted_on: false,
        }
    }

    /// Of all that an agent reads before it writes, the longest chain counts.
    pub fn yields_to(&self, post: &Post, rules: &Guard, now: Timestamp) -> bool {
        self.is_acted_on || post.chain.len() >= self.chain.len() || !self.is_fresh(rules, now)
    }

    pub fn is_fresh(&self, rules: &Guard, now: Timestamp) -> bool {
        now - self.at < rules.chain_window
    }

    /// The chain of a message from `me` to the agents in `rooms`, or `None` if that would be too long.
    pub fn extend(&self, rules: &Guard, me: Relay, rooms: &[RoomId]) -> Option<Vec<Relay>> {
        // What comes back to an agent has not been relayed any further than to it.
        let mut chain: Vec<_> = self.chain.iter().copied().take_while(|relay| *relay != me).collect();
        let is_onward = rooms.iter().any(|room| *room != self.sender && !self.rooms.contains(room));
        if is_onward && rules.chain.excess(chain.len() + 1) > 0 {
            return None;
        }
        // Those who talk in one channel stand side by side, not one behind the other.
        if !is_onward && chain.len() == self.chain.len() && rooms.iter().any(|room| *room != self.sender) {
            chain.pop();
        }
        chain.truncate(limits::CHAIN - 1);
        chain.push(me);
        Some(chain)
    }
}

#[cfg(test)]
mod tests {
    use agentmoot_protocol::Seq;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    /// The chain's length after each `(sender, room)` in turn, until one is refused. Agent `n` has room `n`.
    fn lengths(hops: impl IntoIterator<Item = (u32, u32)>) -> Vec<usize> {
        let room = |number: u32| RoomId(Seq(number.into()));
        let mut heard = Heard { at: Timestamp(0), chain: vec![], sender: room(0), rooms: vec![], is_acted_on: false };
        let hop = |(sender, to)| {
            heard.chain = heard.extend(&Guard::default(), Relay(sender), &[room(to)])?;
            (heard.sender, heard.rooms) = (room(sender), vec![room(to)]);
            Some(heard.chain.len())
        };
        hops.into_iter().map_while(hop).collect()
    }

    #[test]
    fn the_ninth_agent_may_answer_but_not_pass_it_on() {
        assert_eq!(lengths((1..20).map(|n| (n, n + 1))), [1, 2, 3, 4, 5, 6, 7, 8]);
        assert_eq!(lengths((1..9).map(|n| (n, n + 1)).chain([(9, 8), (8, 7), (7, 30)]))[8..], [9, 8, 7]);
    }

    #[test]
    fn a_lead_that_asks_many_in_turn_makes_no_chain() {
        assert_eq!(lengths((2..22).flat_map(|worker| [(1, worker), (worker, 1)])), [1, 2].repeat(20));
    }

    #[test]
    fn many_who_talk_in_one_channel_make_no_chain() {
        assert_eq!(lengths((1..21).map(|n| (n, 100))), [1; 20]);
    }

    proptest! {
        #[test]
        fn a_chain_names_each_agent_once_and_never_stops_an_answer(most in 1..6usize, hops in vec(0..9u32, 1..60)) {
            let rules = Guard { chain: crate::settings::Limit::of(most), ..Guard::default() };
            let room = |number: u32| RoomId(Seq(number.into()));
            let mut heard = Heard { at: Timestamp(0), chain: vec![], sender: room(9), rooms: vec![], is_acted_on: false };
            let mut me = 0;
            for to in hops {
                prop_assert!(heard.extend(&rules, Relay(me), &[heard.sender]).is_some());
                let Some(chain) = heard.extend(&rules, Relay(me), &[room(to)]) else {
                    prop_assert!(heard.chain.len() >= most);
                    continue;
                };
                prop_assert_eq!(chain.iter().position(|relay| *relay == Relay(me)), Some(chain.len() - 1));
                prop_assert!(chain.len() <= most + 1);
                (heard.chain, heard.sender, heard.rooms, me) = (chain, room(me), vec![room(to)], to);
            }
        }
    }
}
