//! Gives a mailbox to the processes of an agent, and stores that.

use agentmoot_host::Process;
use agentmoot_hub::{MemberId, Tx, members};
use agentmoot_protocol::ops::audit::{AuditKind, Note};
use agentmoot_protocol::wire::{Origin, Project};
use agentmoot_protocol::{Address, Code, Kind, Name, Result, Seq, quote};

use super::claim::{Applicant, Claim, claim};
use super::greet::impersonation;
use super::{Holder, Record};
use crate::state::State;

/// The holder that an MCP server makes.
pub fn server(client: &str, lineage: &[Process], origin: Option<Origin>) -> Result<Holder> {
    let server = *lineage.first().ok_or_else(|| {
        Code::Unavailable
            .error("the daemon cannot see this process", "Run `moot daemon stop`, and start it outside any sandbox.")
    })?;
    let Origin { process, conversation } = origin.unwrap_or_default();
    // Everything descends from process 1, so it is nobody's host.
    let host = lineage.get(1).copied().filter(|host| host.pid > 1);
    Ok(Holder {
        client: quote::start(client, 40).into(),
        server,
        host,
        sole: process.is_some() && host.is_some(),
        conversation,
        folder: server.folder().map(|folder| folder.to_string_lossy().into()),
        launcher: None,
        has_left: false,
    })
}

/// The holder that a launcher makes, until the server of the client that it becomes takes over.
pub fn launcher(client: &str, lineage: &[Process]) -> Result<Holder> {
    server(client, lineage, None).map(|holder| Holder {
        host: Some(holder.server),
        launcher: Some(holder.server),
        ..holder
    })
}

/// The agent that a session is about to run.
pub struct Reservation<'a> {
    pub name: &'a Name,
    pub client: &'a str,
    pub process: Process,
    pub folder: &'a str,
    /// moot chose the name, so any mail that waits under it was for another conversation.
    pub is_newcomer: bool,
    pub spawner: Option<MemberId>,
}

/// Does for a session's first process what a launcher does for itself.
pub fn reserve(state: &State, tx: &mut Tx, wanted: Reservation) -> Result<MemberId> {
    let (lineage, project) = ([wanted.process], agentmoot_host::project_of(wanted.folder.as_ref()));
    let holder = Holder { folder: Some(wanted.folder.into()), ..launcher(wanted.client, &lineage)? };
    let member = attach(state, tx, Some(wanted.name.clone()), &project, holder, &lineage)?;
    let mut record = Record::load(tx, member)?;
    if wanted.is_newcomer {
        (record.inherited, record.profile, record.manual) = (tx.head(), Default::default(), None);
    }
    let spawner = wanted.spawner.and_then(|spawner| state.agents.get(&spawner));
    record.posture = record.posture.max(spawner.map_or(record.posture, |spawner| spawner.record.posture));
    record.save(tx, member).map(|()| member)
}

pub fn attach(
    state: &State,
    tx: &mut Tx,
    name: Option<Name>,
    project: &Project,
    holder: Holder,
    lineage: &[Process],
) -> Result<MemberId> {
    let blank = Record::default();
    let known: Vec<_> = state
        .roster
        .members()
        .map(|member| (member, state.agents.get(&member.id).map_or(&blank, |agent| &agent.record)))
        .collect();
    let resumed = holder.conversation.as_ref().map(|id| conversation_owner(tx, id)).transpose()?.flatten();
    let claim = claim(
        &Applicant { name: name.as_ref(), project, holder: &holder, lineage, resumed },
        &known,
        Process::is_alive,
    )?;
    // A server that an agent's shell starts may be a new agent, but not one that exists.
    let outer = &lineage[lineage.len().min(if holder.sole { 2 } else { 1 })..];
    let is_inside = |(_, record): &(_, &Record)| {
        record.holder.as_ref().is_some_and(|old| old.sole && old.host.is_some_and(|host| outer.contains(&host)))
    };
    let starters = state.starters(lineage);
    if name.is_some()
        && matches!(claim, Claim::Return(_))
        && (state.is_agents_doing(lineage) || known.iter().any(is_inside))
    {
        return Err(impersonation());
    }
    let old = |member| state.agents[&member].record.clone();
    let (member, mut record) = match claim {
        Claim::Keep(member) => (member, old(member)),
        // The profile and the status were the earlier conversation's.
        Claim::Inherit(member) => (
            member,
            Record { automatic: true, inherited: tx.head(), posture: old(member).posture, ..Record::default() },
        ),
        Claim::Return(member) => {
            let old = old(member);
            let was_last =
                name.is_none() && old.holder.as_ref().is_some_and(|last| last.conversation == holder.conversation);
            (
                member,
                Record {
                    inherited: if was_last { old.inherited } else { Seq::START },
                    automatic: old.automatic && name.is_none(),
                    mode: old.mode.filter(|_| old.holder.as_ref().is_some_and(|last| last.client == holder.client)),
                    ..old
                },
            )
        }
        Claim::New(ref new) => {
            (add(state, tx, new.clone(), project)?, Record { automatic: name.is_none(), ..Record::default() })
        }
    };
    // Nor is a new name a way out of a posture.
    let strictest = starters.iter().map(|starter| state.agents[starter].record.posture).max();
    if let Some(posture) = strictest.filter(|posture| *posture > record.posture && !matches!(claim, Claim::Keep(_))) {
        record.posture = posture;
        let detail = format!("{posture}, like the agent that started it");
        state.audit(tx, Note::new(AuditKind::Posture, "moot", members::get(tx, member)?.address, detail))?;
    }
    if let Claim::Return(member) | Claim::Inherit(member) = claim {
        members::place(tx, state.member(member)?, project, !record.profile.hidden)?;
    }
    let holder = match (&claim, record.holder.clone()) {
        // Hooks have followed the conversation since the server's environment named it.
        (Claim::Keep(_), Some(last)) => {
            let conversation = last.conversation.filter(|_| holder.sole).or(holder.conversation);
            Holder { conversation, launcher: last.launcher, ..holder }
        }
        _ => holder,
    };
    leave_former(state, tx, member, &holder)?;
    hold(tx, member, record, holder).map(|()| member)
}

/// Parts a client from the mailbox of its last server, so that its hooks lead to `member` alone.
fn leave_former(state: &State, tx: &Tx, member: MemberId, holder: &Holder) -> Result<()> {
    let former = state.holders().find(|(other, old)| *other != member && holder.succeeds(old, Process::is_alive));
    let Some((former, old)) = former else { return Ok(()) };
    state.rewritten.set(Some(former));
    let holder = Some(Holder { host: None, ..old.clone() });
    Record { holder, ..state.agent(former)?.record.clone() }.save(tx, former)
}

fn hold(tx: &Tx, member: MemberId, record: Record, holder: Holder) -> Result<()> {
    if let Some(conversation) = &holder.conversation {
        let sql = "INSERT INTO conversations (id, member) VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET member = ?2";
        tx.db.run(sql, &[conversation, &member])?;
    }
    Record { holder: Some(holder), seen_at: tx.now, online: true, ..record }.save(tx, member)
}

fn conversation_owner(tx: &Tx, conversation: &String) -> Result<Option<MemberId>> {
    tx.db.one("SELECT member FROM conversations WHERE id = ?1", &[conversation])
}

/// Follows a client into another conversation, and returns the mailbox that it has from now on.
///
/// That is the same one, unless the conversation is a resumed one with a free mailbox of its own.
pub fn note_conversation(state: &State, tx: &Tx, member: MemberId, conversation: &String) -> Result<MemberId> {
    let record = state.agent(member)?.record.clone();
    let Some(holder) =
        record.holder.clone().map(|holder| Holder { conversation: Some(conversation.clone()), ..holder })
    else {
        return Ok(member);
    };
    let owner = conversation_owner(tx, conversation)?;
    // The name was taken as a newcomer's, but the mail that waited was this conversation's after all.
    let record = if owner == Some(member) { Record { inherited: Seq::START, ..record } } else { record };
    let former = owner.filter(|former| *former != member && record.automatic);
    let former = former.and_then(|former| Some((former, &state.agents.get(&former)?.record)));
    match former.filter(|(_, former)| !former.holder.as_ref().is_some_and(|last| last.is_live(Process::is_alive))) {
        Some((former, its)) => {
            Record { holder: None, seen_at: tx.now, ..record }.save(tx, member)?;
            hold(tx, former, Record { inherited: Seq::START, ..its.clone() }, holder).map(|()| former)
        }
        None => hold(tx, member, record, holder).map(|()| member),
    }
}

pub fn add(state: &State, tx: &mut Tx, name: Name, project: &Project) -> Result<MemberId> {
    let user = members::get(tx, state.person)?.address.name().clone();
    members::add(tx, Address::agent(user, state.machine_name(), name), Kind::Agent, Some(project.clone()))
}

impl State {
    /// A laptop's host name changes with its network, and an address must not.
    pub fn machine_name(&self) -> Name {
        let known = self.roster.members().find_map(|member| member.address.machine().cloned());
        known.unwrap_or_else(agentmoot_host::machine_name)
    }
}
