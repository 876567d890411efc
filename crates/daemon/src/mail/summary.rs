//! What `send` says of each destination: a line for each member that was named, and counts for the rest.

use std::collections::BTreeMap;

use agentmoot_hub::{MemberId, Post, RoomId};
use agentmoot_protocol::ops::mail::Recipient;
use agentmoot_protocol::{Halt, Kind, Place, Result, Seq, State as Reached, Status, Target};
use agentmoot_team::PeerId;

use crate::state::State;
use crate::teams::Survey;

/// Each destination of a post: its room, its address, and its recipients on other machines.
fn destinations(post: &Post) -> impl Iterator<Item = (RoomId, &Target, &[MemberId])> {
    let elsewhere =
        |index| post.origin.as_ref().and_then(|origin| origin.elsewhere.get(index)).map_or(&[][..], Vec::as_slice);
    post.rooms.iter().zip(&post.message.to.0).enumerate().map(move |(index, (room, to))| (*room, to, elsewhere(index)))
}

impl State {
    /// Where a post stands in the moment after its commit: it has arrived here, and is stored for the others.
    pub(super) fn arrivals(&self, seq: Seq, post: &Post) -> Vec<Recipient> {
        let recipient = |(room, address, elsewhere): (RoomId, &Target, &[MemberId])| {
            let address = address.clone();
            let mut here =
                self.roster.seats(room).iter().map(|seat| seat.member).filter(|member| *member != post.sender);
            if matches!(address.place, Place::Member(_)) {
                return match elsewhere.first() {
                    Some(other) => Recipient::one(address, Reached::Stored, self.outlook(*other, post)),
                    None => Recipient::one(
                        address,
                        Reached::Arrived,
                        here.next().and_then(|member| self.why_waiting(member, seq, post)),
                    ),
                };
            }
            let here = here.map(|member| (Reached::Arrived, self.standing(member).status == Status::Offline));
            let elsewhere = elsewhere.iter().map(|other| {
                (Reached::Stored, self.status_elsewhere(*other).is_none_or(|status| status == Status::Offline))
            });
            let (mut counts, mut offline) = (BTreeMap::new(), 0);
            for (state, is_offline) in here.chain(elsewhere) {
                *counts.entry(state).or_default() += 1;
                offline += usize::from(is_offline);
            }
            let counted = Recipient::counted(address, counts);
            Recipient { reason: counted.reason.or((offline > 0).then(|| format!("{offline} offline"))), ..counted }
        };
        destinations(post).map(recipient).collect()
    }

    fn status_elsewhere(&self, peer: MemberId) -> Option<Status> {
        self.teams.unpack(peer.0).and_then(|(team, peer)| team.status_of(PeerId(peer)))
    }

    fn outlook(&self, peer: MemberId, post: &Post) -> Option<String> {
        let card = self.teams.unpack(peer.0).and_then(|(team, peer)| team.card(team.roster.agents.get(&PeerId(peer))?));
        // A person's mail may be that of its own person, which only a pause stops.
        let halt = card.and_then(|card| card.held_back);
        if let Some(halt) = halt.filter(|halt| *halt == Halt::Paused || post.message.from_kind == Kind::Agent) {
            return Some(halt.reason());
        }
        let outlook = match self.status_elsewhere(peer) {
            None => Some("its machine is offline; it waits at the hub"),
            Some(Status::Offline) => Some("offline; it waits in the mailbox"),
            Some(Status::Dnd) => Some("do not disturb; it waits until that is lifted"),
            Some(Status::Blocked) => Some("blocked; it waits until that is over"),
            Some(Status::Idle | Status::Working) => None,
        };
        outlook.map(Into::into)
    }

    /// Where it stands now.
    pub(super) fn summary(&self, seq: Seq, post: &Post, survey: &Survey) -> Result<Vec<Recipient>> {
        let (local, remote) = (self.progress(seq, post)?, self.progress_elsewhere(post, survey)?);
        let recipients = destinations(post).map(|(room, address, elsewhere)| {
            let here = local.iter().filter(|(seats, _)| seats.iter().any(|seat| seat.room == room)).map(|(_, way)| way);
            let mut all = here.chain(elsewhere.iter().filter_map(|other| remote.get(other)));
            if matches!(address.place, Place::Member(_))
                && let Some(one) = all.next()
            {
                return Recipient::one(address.clone(), one.state, one.reason.clone());
            }
            let mut counts = BTreeMap::new();
            all.for_each(|progress| *counts.entry(progress.state).or_default() += 1);
            Recipient::counted(address.clone(), counts)
        });
        Ok(recipients.collect())
    }
}
