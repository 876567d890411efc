//! `peers` and `whoami`.

use agentmoot_hub::{Member, RoomKind, members};
use agentmoot_protocol::ops::agents::{Membership, Peer, Peers, Roll, Whoami};
use agentmoot_protocol::render::count;
use agentmoot_protocol::wire::Wake;
use agentmoot_protocol::{Address, Kind, Name, Place, Result, Status, quote, rank};

use crate::calls::Call;
use crate::state::State;

pub fn peers(state: &mut State, call: &mut Call, op: &Peers) -> Result<Roll> {
    let listed_for = state.settings.agents.listed_for;
    let meshes = state.meshes(call, None)?;
    let is_here = |member: &Member| meshes.local || meshes.teams().any(|team| state.peer_in(team, member.id).is_some());
    let others = state
        .roster
        .members()
        .filter(|member| member.kind == Kind::Agent && member.id != call.caller.member && is_here(member));
    let shows_hidden = op.all && call.caller.kind == Kind::Person;
    let others =
        others.filter(|member| shows_hidden || state.agent(member.id).is_ok_and(|agent| !agent.record.profile.hidden));
    let (listed, gone): (Vec<_>, Vec<_>) = others.partition(|member| {
        let standing = state.standing(member.id);
        op.all || standing.status != Status::Offline || state.now - standing.since <= listed_for
    });
    let mut peers = listed.iter().map(|member| state.peer(member)).collect::<Result<Vec<_>>>()?;
    // An agent of another project is not told of a team's channels.
    let is_known = |mesh: &Name| meshes.teams().any(|team| team.name() == mesh);
    peers.iter_mut().for_each(|peer| peer.channels.retain(|one| one.address.mesh.as_ref().is_none_or(is_known)));
    let elsewhere = meshes.teams().flat_map(|team| state.peers_in(team));
    peers.extend(
        elsewhere.filter(|peer| op.all || peer.status != Status::Offline || state.now - peer.since <= listed_for),
    );
    peers.sort_by_cached_key(|peer| (peer.status == Status::Offline, peer.mesh.clone(), peer.address.clone()));
    let listed = peers.len();
    if let Some(query) = op.query.as_deref().filter(|query| !query.trim().is_empty()) {
        peers = rank::by_words(query, peers, searched);
    }
    let note = peers.is_empty().then(|| match (listed, gone.len()) {
        (0, 0) => "No other agent has connected yet. Each appears when it starts, after `moot install`.".into(),
        (0, gone) => format!("No other agent has run lately. `moot peers --all` lists {}.", count(gone, "older one")),
        (listed, _) => format!("Nothing matches among {}. Leave the query out to list them.", count(listed, "agent")),
    });
    let address = |member| members::get(&state.mesh, member).map(|member| member.address);
    let people = meshes.teams().flat_map(|team| {
        let others = team.roster.present_users().filter(|user| team.me().is_ok_and(|(_, me)| me.id != user.id));
        others.map(|user| team.target(Place::Member(Address::person(user.name.clone()))))
    });
    Ok(Roll {
        caller: address(call.caller.member)?,
        person: address(state.person)?,
        peers,
        people: people.collect(),
        note,
    })
}

/// What a query is matched against, with weights.
fn searched(peer: &Peer) -> Vec<(u32, String)> {
    let roles =
        peer.channels.iter().map(|one| (2, format!("{} {}", one.address, one.role.as_deref().unwrap_or_default())));
    let said = peer
        .title
        .iter()
        .chain(&peer.capabilities)
        .map(|text| (3, text.clone()))
        .chain(peer.summary.clone().map(|text| (2, text)));
    let folder = peer.project.as_deref().and_then(|path| path.rsplit('/').next()).map(String::from);
    let facts = [&peer.client, &peer.model, &folder, &peer.branch].into_iter().flatten().map(|text| (1, text.clone()));
    [(4, peer.name.to_string()), (1, peer.status.to_string())]
        .into_iter()
        .chain(roles)
        .chain(said)
        .chain(facts)
        .collect()
}

pub fn whoami(state: &mut State, call: &mut Call, _: &Whoami) -> Result<Peer> {
    state.peer(&members::get(&state.mesh, call.caller.member)?)
}

impl State {
    pub(super) fn peer(&self, member: &Member) -> Result<Peer> {
        let mailbox = &self.agent(member.id)?.mailbox;
        let shared = self.roster.rooms().iter().filter(|room| room.kind != RoomKind::Project);
        let channels = shared.filter_map(|room| {
            let seat = self.roster.seats(room.id).iter().find(|seat| seat.member == member.id)?;
            Some(Membership { address: room.target(), role: seat.role.clone() })
        });
        let teams =
            self.teams.all.values().filter_map(|team| Some(team.channels_of(self.peer_in(team, member.id)?, true)));
        Ok(Peer {
            posture: Some(self.agent(member.id)?.record.posture).filter(|posture| *posture != Default::default()),
            session: self.session_of(member.id).and_then(|id| self.name_of_session(id)),
            sent: mailbox.counters.sent,
            received: mailbox.counters.received,
            channels: channels.chain(teams.flatten()).collect(),
            unread: mailbox.count(&self.mesh)?,
            ..self.card(member, |folder| agentmoot_host::branch_of(folder.as_ref()))?
        })
    }

    /// What a member is and does, with nothing of its mail.
    pub fn card(&self, member: &Member, branch_of: impl FnOnce(&str) -> Option<String>) -> Result<Peer> {
        let (agent, standing) = (self.agent(member.id)?, self.standing(member.id));
        let (holder, profile) = (agent.record.holder.as_ref(), agent.record.profile.clone());
        let folder =
            holder.and_then(|holder| holder.folder.as_ref()).or(member.project.as_ref().map(|project| &project.0));
        Ok(Peer {
            status: standing.status,
            unsure: standing.unsure,
            blocked_on: standing.obstacle,
            wakeable: self.is_wakeable(member.id) && self.halt_of(member.id).is_none(),
            held_back: self.halt_of(member.id),
            wake: self.wake_of(member.id).unwrap_or(Wake::Off),
            client: holder.map(|holder| holder.client.clone()),
            model: profile.model,
            branch: folder.and_then(|folder| branch_of(folder)),
            title: profile.title,
            summary: profile.summary,
            capabilities: profile.capabilities,
            hidden: profile.hidden,
            project: member.project.as_ref().map(|project| project.0.clone()),
            ..Peer::offline(member.address.clone(), member.kind, standing.since)
        })
    }

    /// A few words on a member, for a suggestion.
    pub fn describe(&self, member: &Member) -> String {
        match &member.project {
            Some(project) => format!("{}, in {}", self.standing(member.id).status, quote::label(project.folder())),
            None => member.kind.to_string(),
        }
    }
}
