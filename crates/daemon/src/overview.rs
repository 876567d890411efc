//! `info`, `stats` and `overview`: the mesh at a glance. None reads the log, so each costs the same at any size.

use std::collections::BTreeMap;

use agentmoot_hub::{Group, Member, RoomKind};
use agentmoot_protocol::ops::agents::{Peers, Roll, Whoami};
use agentmoot_protocol::ops::channels::{ChannelList, Channels};
use agentmoot_protocol::ops::status::{Info, MeshInfo, Stats, Tally, Traffic};
use agentmoot_protocol::ops::tui::{Overview, Snapshot};
use agentmoot_protocol::{Id, Kind, LOCAL, Result, Timestamp, catalogue, limits, wire};

use crate::calls::{Call, Progress, Step};
use crate::chores::Chore;
use crate::state::State;
use crate::{agents, channels};

/// What the calls of `overview` await. No message or approval has this id.
const ANY_CHANGE: Id = Id::LEAST;

pub fn info(state: &mut State, _: &mut Call, _: &Info) -> Result<MeshInfo> {
    let mut agents = BTreeMap::new();
    listed(state)
        .filter(|member| member.kind == Kind::Agent)
        .for_each(|member| *agents.entry(state.standing(member.id).status).or_default() += 1);
    let rooms = |kind| state.roster.rooms().iter().filter(move |room| room.kind == kind);
    Ok(MeshInfo {
        mesh: LOCAL,
        person: state.member(state.person)?.address.clone(),
        version: state.build.version.to_string(),
        started_at: state.started,
        agents,
        channels: rooms(RoomKind::Channel).count(),
        groups: rooms(RoomKind::Group).filter(|group| !state.roster.seats(group.id).is_empty()).count(),
        log_entries: state.head,
    })
}

pub fn stats(state: &mut State, _: &mut Call, _: &Stats) -> Result<Traffic> {
    let tally = |member: &Member| {
        let mailbox = &state.agent(member.id)?.mailbox;
        let unread = mailbox.count(&state.mesh)?;
        Ok(Tally {
            address: member.address.clone(),
            sent: mailbox.counters.sent,
            received: mailbox.counters.received,
            unread,
        })
    };
    let mut members = listed(state).map(tally).collect::<Result<Vec<_>>>()?;
    members.sort_by_key(|tally| std::cmp::Reverse(tally.sent + tally.received));
    let total = |of: fn(&Tally) -> usize| members.iter().map(of).sum();
    Ok(Traffic {
        mesh: LOCAL,
        sent: total(|one| one.sent),
        received: total(|one| one.received),
        unread: total(|one| one.unread),
        members,
    })
}

fn listed(state: &State) -> impl Iterator<Item = &Member> {
    state.roster.members().filter(|member| state.agent(member.id).is_ok_and(|agent| !agent.record.profile.hidden))
}

/// It compares whole snapshots, so nothing that changes a part of one has to say so.
pub fn overview(_: &State, _: &mut Group, _: &Call, op: Overview) -> Result<Step> {
    Ok(Box::new(move |state, call| {
        let snapshot = snapshot(state, call)?;
        if op.after != Some(snapshot.cursor) || state.now >= call.until {
            return Ok(Progress::Done(wire::encode(&snapshot)));
        }
        let fading = state.agents.keys().filter_map(|member| state.standing(*member).changes_at);
        Ok(Progress::Await(ANY_CHANGE, fading.filter(|at| *at > state.now).fold(call.until, Timestamp::min)))
    }))
}

fn snapshot(state: &mut State, call: &mut Call) -> Result<Snapshot> {
    let Roll { person, peers, people, .. } = agents::peers(state, call, &Peers::default())?;
    let Channels { channels, groups } = channels::list(state, call, &ChannelList {})?;
    let me = agents::whoami(state, call, &Whoami {})?;
    let snapshot = Snapshot {
        cursor: Id::LEAST,
        person,
        peers,
        people,
        rooms: channels.into_iter().chain(groups).collect(),
        unread: me.unread,
        received: me.received,
        approvals_revision: state.approvals_revision(),
    };
    Ok(Snapshot { cursor: Id::derived(&catalogue::to_json(&snapshot)), ..snapshot })
}

impl State {
    /// At the end of a round, in which anything may have changed.
    pub fn refresh_overviews(&mut self) {
        if !self.is_awaited(ANY_CHANGE) {
            return;
        }
        let next = self.overviewed_at + limits::OVERVIEW_PAUSE;
        if (self.overviewed_at..next).contains(&self.now) {
            return self.chores.plan(Chore::Overview, next);
        }
        self.overviewed_at = self.now;
        self.resume(ANY_CHANGE);
    }
}
