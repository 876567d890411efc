//! An agent's host operations: each needs its person's word, unless its whole family is granted.

use std::collections::{BTreeMap, BTreeSet};

use agentmoot_host::Process;
use agentmoot_hub::{Group, MemberId, Mesh, Tx};
use agentmoot_protocol::catalogue::{self, Operation, Spec};
use agentmoot_protocol::ops::approvals::Verdict;
use agentmoot_protocol::ops::audit::{AuditKind, Note};
use agentmoot_protocol::ops::grants::{Grant, GrantAdd, GrantList, GrantRemove, Grantee, Grants};
use agentmoot_protocol::ops::sessions::Spawn;
use agentmoot_protocol::{Code, Kind, Result, Seq, Span, Target, wire};

use super::{Request, credentials, latest};
use crate::calls::Call;
use crate::far;
use crate::state::State;

/// In place of one agent.
const EVERY_AGENT: MemberId = MemberId(Seq::START);
/// How long an approval that has not been used holds.
const APPROVED_FOR: Span = Span::seconds(3600);

/// Lets a call pass, using up its approval if it has one, or else raises one and refuses it for now.
pub fn admit(state: &State, group: &mut Group, call: &Call, input: &[u8]) -> Result<()> {
    let (spec, member) = (call.spec, call.caller.member);
    if call.caller.kind != Kind::Agent || !spec.needs_grant() {
        return Ok(());
    }
    far::calls::check_stays_here(call, input)?;
    // The same words mean another command in another folder.
    let folder = call.caller.process.and_then(Process::folder).map(|folder| folder.to_string_lossy().into_owned());
    let key =
        state.keyed_id(member, &format!("run {} {:?} {folder:?} {}", spec.name, call.mesh, as_json(spec, input)?));
    let request = Request::Operation { name: spec.name.into(), folder, arguments: without_secrets(spec, input)? };
    let waiting = group.change(|tx| {
        let note = |how| Note::new(AuditKind::Grant, state.actor(member), spec.name, how);
        let sql = "SELECT member FROM grants WHERE family = ?1 AND member IN (?2, ?3)";
        if tx.db.one::<MemberId>(sql, &[&spec.family(), &member, &EVERY_AGENT])?.is_some() {
            return state.audit(tx, note("ran under a grant")).map(|()| None);
        }
        let is_approved = |end: &super::End| end.verdict == Some(Verdict::Approved) && tx.now - end.at < APPROVED_FOR;
        if let Some(approval) = latest(tx, key)?.filter(|approval| approval.end.as_ref().is_some_and(is_approved)) {
            tx.db.run("UPDATE approvals SET key = NULL WHERE key = ?1", &[&key])?;
            return state.audit(tx, note("ran once, as approved").about(approval.id)).map(|()| None);
        }
        state.raise_once(tx, key, member, &request).map(Some)
    })?;
    waiting.map_or(Ok(()), |id| {
        Err(Code::Held.error(
            format!("`{}` changes this machine, so it waits for your person's approval, as {id}", spec.name),
            "Their answer comes as mail. After a yes, run it again just as now.",
        ))
    })
}

fn as_json(spec: &Spec, input: &[u8]) -> Result<String> {
    (catalogue::entry(spec.name)?.arguments_to_json)(input)
}

/// A call's arguments as they are stored and shown.
fn without_secrets(spec: &Spec, input: &[u8]) -> Result<String> {
    let mut input = input.to_vec();
    if spec.name == Spawn::SPEC.name {
        let spawn: Spawn = catalogue::open(&input)?;
        let env = spawn.env.iter().map(|pair| credentials::mask_assignment(pair)).collect();
        input = wire::encode(&Spawn { env, ..spawn });
    }
    as_json(spec, &input).map(|json| credentials::mask_variables(&json))
}

pub fn add(state: &State, tx: &mut Tx, call: &Call, op: GrantAdd) -> Result<Grants> {
    if op.to.is_machines() {
        return far::grants::add(state, tx, call, &op.to).and_then(|()| all(state, tx));
    }
    let (count, Grantee { family, agent, .. }) = (op.helpers().map(i64::from), op.to);
    let specs = catalogue::entries().iter().map(|entry| entry.spec);
    let families: BTreeSet<_> = specs.filter(|spec| spec.needs_grant()).map(|spec| spec.family()).collect();
    if !families.contains(family.as_str()) {
        let hint = format!("Choose from: {}.", Vec::from_iter(families).join(", "));
        return Err(Code::NotFound.error("no host operation that an agent may call is of that family", hint));
    }
    let member = grantee(state, call, agent.as_ref())?;
    tx.db.run(
        "INSERT OR REPLACE INTO grants (family, member, count) VALUES (?1, ?2, ?3)",
        &[&family, &member, &count],
    )?;
    let limit = count.map(|count| format!(", up to {count} at once")).unwrap_or_default();
    noted(state, tx, member, format!("granted {family}{limit}"))
}

pub fn remove(state: &State, tx: &mut Tx, call: &Call, GrantRemove { from }: GrantRemove) -> Result<Grants> {
    let missing = || Code::NotFound.error("there is no such grant", "`moot grant list` shows them.");
    if from.is_machines() {
        return far::grants::remove(state, tx, call, &from)?.ok_or_else(missing).and_then(|()| all(state, tx));
    }
    let Grantee { family, agent, .. } = from;
    let member = grantee(state, call, agent.as_ref())?;
    if tx.db.run("DELETE FROM grants WHERE family = ?1 AND member = ?2", &[&family, &member])? == 0 {
        return Err(missing());
    }
    noted(state, tx, member, format!("no longer granted {family}"))
}

pub fn list(state: &mut State, _: &mut Call, _: &GrantList) -> Result<Grants> {
    all(state, &state.mesh)
}

/// The counts of a family's grants, by agent. `None` stands for every agent.
pub fn counts(mesh: &Mesh, family: &str) -> Result<BTreeMap<Option<MemberId>, usize>> {
    let rows = mesh.db.all::<(MemberId, i64)>("SELECT member, count FROM grants WHERE family = ?1", &[&family])?;
    Ok(rows.into_iter().map(|(member, count)| ((member != EVERY_AGENT).then_some(member), count as usize)).collect())
}

fn grantee(state: &State, call: &Call, agent: Option<&Target>) -> Result<MemberId> {
    agent.map_or(Ok(EVERY_AGENT), |agent| state.resolve_agent(call, agent).map(|member| member.id))
}

fn noted(state: &State, tx: &Tx, member: MemberId, change: String) -> Result<Grants> {
    let target = if member == EVERY_AGENT { "every agent".into() } else { state.actor(member) };
    state.audit(tx, Note::new(AuditKind::Grant, state.actor(state.person), target, change))?;
    all(state, tx)
}

fn all(state: &State, mesh: &Mesh) -> Result<Grants> {
    let rows = mesh.db.all("SELECT family, member, count FROM grants ORDER BY family, member", &[])?.into_iter();
    let grant = |(family, member, count): (_, _, Option<i64>)| Grant {
        family,
        agent: state.address_of(member),
        count: count.and_then(|count| count.try_into().ok()),
    };
    Ok(Grants { grants: rows.map(grant).collect(), machines: far::grants::list(state, mesh)? })
}
