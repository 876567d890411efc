//! `info` and `stats`: the mesh at a glance. Neither reads the log, so both cost the same at any size.

use std::collections::BTreeMap;

use agentmoot_hub::{Member, RoomKind};
use agentmoot_protocol::ops::status::{Info, MeshInfo, Stats, Tally, Traffic};
use agentmoot_protocol::{Kind, LOCAL, Result};

use crate::calls::Call;
use crate::state::State;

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
