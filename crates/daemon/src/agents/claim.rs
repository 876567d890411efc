//! Decides which mailbox a starting agent gets.

use agentmoot_host::Process;
use agentmoot_hub::{Member, MemberId};
use agentmoot_protocol::wire::Project;
use agentmoot_protocol::{Code, Kind, Name, Result};

use super::{Holder, Record};

pub struct Applicant<'a> {
    pub name: Option<&'a Name>,
    pub project: &'a Project,
    pub holder: &'a Holder,
    pub lineage: &'a [Process],
    /// The mailbox that its conversation had before.
    pub resumed: Option<MemberId>,
}

#[derive(Debug, PartialEq)]
pub enum Claim {
    /// The same agent as before, on a new connection.
    Keep(MemberId),
    /// A new process for a mailbox that is its by name or by conversation.
    Return(MemberId),
    /// A new conversation under a name that another one left.
    Inherit(MemberId),
    New(Name),
}

pub fn claim(
    applicant: &Applicant,
    members: &[(&Member, &Record)],
    is_alive: impl Fn(Process) -> bool,
) -> Result<Claim> {
    let new = applicant.holder;
    let held = |by: &dyn Fn(&Holder) -> bool| members.iter().find(|(_, record)| record.holder.as_ref().is_some_and(by));
    let named = |name: &Name| members.iter().find(|(member, _)| member.address.name() == name);
    let same_host = |old: &Holder| new.succeeds(old, &is_alive);
    let is_free = |record: &Record| record.holder.as_ref().is_none_or(|old| same_host(old) || !old.is_live(&is_alive));

    if let Some((member, _)) =
        held(&|old| old.server == new.server && (old.sole || old.conversation == new.conversation))
    {
        return Ok(Claim::Keep(member.id));
    }
    let is_kept_for_it = |old: &Holder| {
        old.launcher.is_some_and(|launcher| {
            applicant.lineage.contains(&launcher) && (old.server == launcher || !is_alive(old.server))
        })
    };
    if let Some((member, _)) = held(&is_kept_for_it) {
        return Ok(Claim::Keep(member.id));
    }
    if let Some(name) = applicant.name {
        return match named(name) {
            None => Ok(Claim::New(name.clone())),
            Some((member, record)) if member.kind == Kind::Agent && is_free(record) => Ok(Claim::Return(member.id)),
            Some((member, _)) => Err(Code::NameTaken.error(
                format!(
                    "the name \"{name}\" is in use by {}",
                    if member.kind == Kind::Agent { "a running agent" } else { "a person or by moot" }
                ),
                "Choose another with --as, or leave --as out to get a free one.",
            )),
        };
    }
    if let Some((member, _)) = held(&same_host) {
        return Ok(Claim::Keep(member.id));
    }
    if let Some((member, _)) =
        members.iter().find(|(member, record)| Some(member.id) == applicant.resumed && is_free(record))
    {
        return Ok(Claim::Return(member.id));
    }
    let stem = Name::like(applicant.project.folder()).unwrap_or(Name::known("agent"));
    let mut claims = stem.and_numbered().filter_map(|name| match named(&name) {
        None => Some(Claim::New(name)),
        Some((member, record)) => {
            let reusable = record.automatic && member.project.as_ref() == Some(applicant.project) && is_free(record);
            reusable.then_some(Claim::Inherit(member.id))
        }
    });
    Ok(claims.next().expect("numbers outlast members"))
}

#[cfg(test)]
mod tests {
    use agentmoot_protocol::Seq;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    const API: MemberId = MemberId(Seq(7));

    fn holder(host: u32, server: u32) -> Holder {
        let process = |pid| Process { pid, started: 1 };
        Holder {
            client: "c".into(),
            server: process(server),
            host: Some(process(host)),
            sole: true,
            conversation: None,
            folder: None,
            launcher: None,
            has_left: false,
        }
    }

    /// What `new` gets where `api`, of /src/api, was last held by host 10 and server 11.
    fn check(
        alive: &[u32],
        name: Option<&str>,
        project: &str,
        new: Holder,
        resumed: Option<MemberId>,
    ) -> Result<Claim> {
        let member = Member {
            id: API,
            address: "u/m/api".parse().unwrap(),
            kind: Kind::Agent,
            project: Some(Project("/src/api".into())),
        };
        let record = Record { automatic: true, holder: Some(holder(10, 11)), ..Record::default() };
        let name = name.map(|name| name.parse().unwrap());
        let applicant =
            Applicant { name: name.as_ref(), project: &Project(project.into()), holder: &new, lineage: &[], resumed };
        claim(&applicant, &[(&member, &record)], |process| process.started == 1 && alive.contains(&process.pid))
    }

    #[test]
    fn a_free_name_is_inherited_only_within_its_project() {
        assert_eq!(check(&[], None, "/src/api", holder(20, 21), None), Ok(Claim::Inherit(API)));
        assert_eq!(check(&[], None, "/old/api", holder(20, 21), None), Ok(Claim::New(Name::known("api-2"))));
    }

    #[test]
    fn a_client_keeps_its_name_while_its_server_restarts() {
        assert_eq!(check(&[10], None, "/src/api", holder(20, 21), None), Ok(Claim::New(Name::known("api-2"))));
        assert_eq!(check(&[10], None, "/src/api", holder(10, 12), None), Ok(Claim::Keep(API)));
    }

    #[test]
    fn a_resumed_conversation_returns_unless_it_would_evict() {
        assert_eq!(check(&[], None, "/elsewhere", holder(20, 21), Some(API)), Ok(Claim::Return(API)));
        assert_eq!(check(&[10, 11], None, "/src/api", holder(20, 21), Some(API)), Ok(Claim::New(Name::known("api-2"))));
    }

    #[test]
    fn a_live_name_is_refused() {
        assert_eq!(check(&[10, 11], Some("api"), "/src/api", holder(20, 21), None).unwrap_err().code, Code::NameTaken);
        assert_eq!(check(&[], Some("api"), "/src/api", holder(20, 21), None), Ok(Claim::Return(API)));
    }

    #[test]
    fn a_reused_process_id_is_a_new_agent() {
        let mut reborn = holder(10, 11);
        (reborn.server.started, reborn.host) = (2, Some(Process { pid: 10, started: 2 }));
        assert_eq!(check(&[], None, "/src/api", reborn, None), Ok(Claim::Inherit(API)));
    }

    proptest! {
        #[test]
        fn no_agent_gets_the_mailbox_of_another_that_runs(
            steps in vec((0..4u32, 0..4usize, 0..2usize, any::<bool>(), 0..8i64, vec(0..40u32, 0..4)), 1..30),
        ) {
            let (mut members, mut dead) = (Vec::<(Member, Record)>::new(), Vec::new());
            for (server, (host, name, project, sole, resumed, deaths)) in (10..).zip(steps) {
                dead.extend(deaths.into_iter().filter(|pid| *pid < server));
                let is_alive = |process: Process| !dead.contains(&process.pid);
                let name: Option<Name> = ["api", "api-2", "web"].get(name).map(|name| name.parse().unwrap());
                let (project, new) = (Project(["/a/api", "/b/api"][project].into()), Holder { sole, ..holder(host, server) });
                let resumed = Some(MemberId(Seq(resumed)));
                let applicant = Applicant { name: name.as_ref(), project: &project, holder: &new, lineage: &[], resumed };
                let known = Vec::from_iter(members.iter().map(|(member, record)| (member, record)));
                let place = match claim(&applicant, &known, is_alive) {
                    Err(error) => {
                        prop_assert!(name.is_some() && error.code == Code::NameTaken);
                        continue;
                    }
                    Ok(Claim::New(free)) => {
                        prop_assert!(members.iter().all(|(member, _)| *member.address.name() != free));
                        let (id, address) = (MemberId(Seq(members.len() as i64)), format!("u/m/{free}").parse().unwrap());
                        let member = Member { id, address, kind: Kind::Agent, project: Some(project) };
                        members.push((member, Record { automatic: name.is_none(), ..Record::default() }));
                        members.len() - 1
                    }
                    Ok(Claim::Inherit(id)) => {
                        let (member, record) = &members[id.0.0 as usize];
                        prop_assert!(record.automatic && member.project == Some(project));
                        id.0.0 as usize
                    }
                    Ok(Claim::Keep(id) | Claim::Return(id)) => id.0.0 as usize,
                };
                let (member, record) = &mut members[place];
                prop_assert!(name.is_none_or(|name| name == *member.address.name()));
                if let Some(old) = record.holder.replace(new) {
                    let is_between_servers = old.sole && old.host.is_some_and(|old| is_alive(old) && old.pid != host);
                    prop_assert!(!is_alive(old.server) && !is_between_servers);
                }
            }
        }
    }
}
