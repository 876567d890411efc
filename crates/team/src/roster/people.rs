//! The rules for users, machines, agents and invites.

use std::collections::BTreeSet;

use agentmoot_crypto::{PublicKey, Signed};
use agentmoot_protocol::{Address, Code, Error, Id, Name, Result, Seq, Timestamp, UserRole, limits};

use super::{Agent, Machine, Offer, Roster, User, ensure, ensure_room};
use crate::{Admission, Deed, Enrolment, Grant, Invite, InviteId, MachineId, PeerId, Terms, UserId};

impl Roster {
    pub(super) fn found(
        &mut self,
        seq: Seq,
        at: Timestamp,
        signed: &Signed<Deed>,
        owner: Enrolment,
        terms: Terms,
    ) -> Result<()> {
        ensure(self.users.is_empty() && Deed::root_of(signed) == self.root, || {
            Code::Untrusted.error("the mesh has another owner", "Ask the owner for a new invite.")
        })?;
        check_name(&terms, &owner.user, signed.signer)?;
        self.check_new_key(signed.signer)?;
        self.add_user(seq, at, signed.signer, owner, UserRole::Owner, None)?;
        self.terms = terms;
        Ok(())
    }

    pub(super) fn agree(&mut self, by: &Machine, terms: Terms) -> Result<()> {
        self.user_of(by).must_be(UserRole::Owner, "say who enrols without an invite")?;
        self.terms = terms;
        Ok(())
    }

    pub(super) fn invite(&mut self, seq: Seq, at: Timestamp, name: Id, by: &Machine, invite: Invite) -> Result<()> {
        let user = self.user_of(by);
        match invite.grant {
            Grant::Machine => {}
            Grant::User { role: UserRole::Member } => user.must_be(UserRole::Admin, "invite")?,
            Grant::User { role: UserRole::Admin } => user.must_be(UserRole::Owner, "invite an admin")?,
            Grant::User { role: UserRole::Owner } => {
                return Err(Code::Forbidden.error("a mesh has one owner", "Invite an admin."));
            }
        }
        ensure(self.invites.values().all(|offer| offer.invite.key != invite.key), || {
            Code::Conflict.error("another invite has this key", "Make a new one.")
        })?;
        let open = self.invites.values().filter(|offer| user.machines.contains(&offer.by));
        ensure_room(open.filter(|offer| self.void(offer, at).is_none()).count(), limits::INVITES, "open invites")?;
        self.invites.insert(InviteId(seq), Offer { invite, name, by: by.id, used: 0, revoked: false });
        Ok(())
    }

    /// Why an invite can no longer be used, if it cannot.
    pub fn void(&self, offer: &Offer, now: Timestamp) -> Option<&'static str> {
        match offer {
            Offer { revoked: true, .. } => Some("revoked"),
            Offer { used, invite, .. } if *used >= invite.uses => Some("used up"),
            Offer { invite, .. } if invite.expires_at <= now => Some("expired"),
            // It goes with the machine that made it.
            Offer { by, .. } if !self.user_of(&self.machines[by]).machines.contains(by) => Some("revoked"),
            _ => None,
        }
    }

    pub(super) fn revoke(&mut self, by: &Machine, id: InviteId) -> Result<()> {
        let offer = self.invites.get(&id).ok_or_else(|| missing("invite", "invite list"))?;
        if self.machines[&offer.by].user != by.user {
            self.user_of(by).must_be(UserRole::Admin, "revoke another's invite")?;
        }
        self.invites.entry(id).and_modify(|offer| offer.revoked = true);
        Ok(())
    }

    pub(super) fn enrol(
        &mut self,
        seq: Seq,
        at: Timestamp,
        key: PublicKey,
        who: Enrolment,
        admission: Option<Signed<Admission>>,
    ) -> Result<()> {
        let (grant, invite) = self.way_in(at, key, &who, admission.as_ref())?;
        match (grant, invite) {
            (Grant::User { role }, _) => self.add_user(seq, at, key, who, role, invite)?,
            (Grant::Machine, Some(id)) => {
                self.add_machine(seq, at, self.machines[&self.invites[&id].by].user, who.machine, key)?
            }
            (Grant::Machine, None) => unreachable!("only an invite grants a machine"),
        }
        if let Some(offer) = invite.and_then(|id| self.invites.get_mut(&id)) {
            offer.used += 1;
        }
        Ok(())
    }

    /// As what a key may enrol, and by which invite. It changes nothing, so a hub asks it first of a stranger.
    pub fn way_in(
        &self,
        at: Timestamp,
        key: PublicKey,
        who: &Enrolment,
        admission: Option<&Signed<Admission>>,
    ) -> Result<(Grant, Option<InviteId>)> {
        let refused = |problem: String| Code::Forbidden.error(problem, "Ask an admin for a new invite.");
        let pinned = (self.terms.admins.get(&who.user) == Some(&key)).then_some(UserRole::Admin);
        let as_user = |role, invite| self.check_new_user(&who.user, key).map(|()| (Grant::User { role }, invite));
        let Some(admission) = admission else {
            let role = pinned.or(self.terms.open.then_some(UserRole::Member));
            return as_user(role.ok_or_else(|| refused("this mesh is by invite only".into()))?, None);
        };
        let is_for_it = admission.verify(self.root)?.machine == key;
        let found = self.invites.iter().find(|(_, offer)| is_for_it && offer.invite.key == admission.signer);
        let (&id, offer) = found.ok_or_else(|| refused("the mesh has no such invite".into()))?;
        match (self.void(offer, at), offer.invite.grant) {
            (Some(why), _) => Err(refused(format!("the invite is {why}"))),
            (None, Grant::Machine) => Ok((Grant::Machine, Some(id))),
            (None, Grant::User { role }) => as_user(pinned.unwrap_or(role), Some(id)),
        }
    }

    fn check_new_user(&self, name: &Name, key: PublicKey) -> Result<()> {
        check_name(&self.terms, name, key)?;
        ensure(self.user_named(name).is_none(), || {
            Code::NameTaken.error(
                format!("the mesh has a user named {name} already"),
                "Choose another with --user. If that is you, run `moot machine invite` on your other machine.",
            )
        })?;
        self.check_new_key(key)
    }

    fn add_user(
        &mut self,
        seq: Seq,
        since: Timestamp,
        key: PublicKey,
        Enrolment { user: name, machine }: Enrolment,
        role: UserRole,
        invite: Option<InviteId>,
    ) -> Result<()> {
        let id = UserId(seq);
        self.users.insert(id, User { id, name, role, key, invite, since, machines: BTreeSet::new() });
        self.add_machine(seq, since, id, machine, key)
    }

    fn check_new_key(&self, key: PublicKey) -> Result<()> {
        key.check()?;
        ensure(self.machine_of(key).is_none(), || {
            Code::Conflict.error("a machine with that key is in the mesh already", "`moot machine list` shows it.")
        })
    }

    pub(super) fn add_machine(
        &mut self,
        seq: Seq,
        since: Timestamp,
        user: UserId,
        name: Name,
        key: PublicKey,
    ) -> Result<()> {
        self.check_new_key(key)?;
        let owner = &self.users[&user];
        ensure_room(owner.machines.len(), limits::MACHINES, "machines for one user")?;
        ensure(owner.machines.iter().all(|machine| self.machines[machine].name != name), || {
            Code::NameTaken
                .error(format!("{} has a machine named {name} already", owner.name), "Give this one another name.")
        })?;
        let id = MachineId(seq);
        self.machines.insert(id, Machine { id, user, name, key, since });
        self.keys.insert(key, id);
        self.users.entry(user).and_modify(|user| user.machines.extend([id]));
        Ok(())
    }

    pub(super) fn remove_machine(&mut self, at: Timestamp, by: &Machine, id: MachineId) -> Result<()> {
        let user = self.machines.get(&id).map(|machine| self.user_of(machine));
        let user = user.filter(|user| user.machines.contains(&id)).ok_or_else(|| missing("machine", "machine list"))?;
        self.check_removal(by, user, user.machines.len() == 1)?;
        let user = user.id;
        self.drop_machine(id);
        self.bar_return(at, by, user);
        Ok(())
    }

    pub(super) fn remove_user(&mut self, at: Timestamp, by: &Machine, id: UserId) -> Result<()> {
        let user = self.users.get(&id).filter(|user| user.is_present()).ok_or_else(|| missing("user", "user list"))?;
        self.check_removal(by, user, true)?;
        user.machines.clone().into_iter().for_each(|machine| self.drop_machine(machine));
        self.bar_return(at, by, id);
        Ok(())
    }

    /// The invite that a user came by, if it can still be used.
    pub fn way_back(&self, user: &User, now: Timestamp) -> Option<InviteId> {
        user.invite.filter(|invite| self.void(&self.invites[invite], now).is_none())
    }

    /// Someone who was put out still has their link, and could come straight back by it.
    fn bar_return(&mut self, at: Timestamp, by: &Machine, user: UserId) {
        let user = &self.users[&user];
        if let Some(invite) = self.way_back(user, at).filter(|_| !user.is_present() && user.id != by.user) {
            self.invites.entry(invite).and_modify(|offer| offer.revoked = true);
        }
    }

    /// Anyone may remove what is their own, and what is of a lower role.
    fn check_removal(&self, by: &Machine, user: &User, wholly: bool) -> Result<()> {
        let stays =
            || Code::Forbidden.error("the owner cannot be removed while others are in the mesh", "Remove them first.");
        match user.role {
            UserRole::Owner if user.id != by.user => {
                self.user_of(by).must_be(UserRole::Owner, "remove what is the owner's")
            }
            UserRole::Owner => ensure(!wholly || self.present_users().count() == 1, stays),
            _ if user.id == by.user => Ok(()),
            UserRole::Admin => self.user_of(by).must_be(UserRole::Owner, "remove an admin or their machine"),
            UserRole::Member => self.user_of(by).must_be(UserRole::Admin, "remove another user or their machine"),
        }
    }

    fn drop_machine(&mut self, id: MachineId) {
        let agents: Vec<_> = self.agents_on(id).map(|agent| agent.id).collect();
        agents.into_iter().for_each(|agent| self.retire(agent));
        let Machine { user, key, .. } = self.machines[&id];
        self.keys.remove(&key);
        self.users.entry(user).and_modify(|user| user.machines.retain(|machine| *machine != id));
        // Or the terms would let a pinned key straight back in.
        self.terms.admins.retain(|_, pinned| *pinned != key);
        if !self.users[&user].is_present() {
            self.unseat(user.person());
        }
    }

    pub(super) fn place_agent(
        &mut self,
        seq: Seq,
        at: Timestamp,
        on: &Machine,
        handle: Id,
        name: Name,
        hidden: bool,
    ) -> Result<()> {
        let others = || self.agents_on(on.id).filter(|agent| agent.handle != handle);
        ensure_room(others().count(), limits::AGENTS, "agents of one machine in a mesh")?;
        ensure(others().all(|agent| *agent.address.name() != name), || {
            Code::NameTaken.error(format!("the machine has an agent named {name} already"), "Choose another name.")
        })?;
        let address = Address::agent(self.user_of(on).name.clone(), on.name.clone(), name);
        let id = *self.handles.entry((on.id, handle)).or_insert(PeerId(seq));
        let since = self.agents.get(&id).map_or(at, |agent| agent.since);
        self.agents.insert(id, Agent { id, machine: on.id, handle, address, hidden, since });
        Ok(())
    }

    pub(super) fn retire(&mut self, id: PeerId) {
        self.handles.remove(&(self.agents[&id].machine, self.agents[&id].handle));
        self.unseat(id);
    }
}

fn check_name(terms: &Terms, name: &Name, key: PublicKey) -> Result<()> {
    ensure(name.as_str() != "moot" && terms.admins.get(name).is_none_or(|pinned| *pinned == key), || {
        Code::NameTaken.error(format!("the name {name} is reserved"), "Choose another with --user.")
    })
}

fn missing(what: &str, listing: &str) -> Error {
    Code::NotFound.error(format!("the mesh has no such {what}"), format!("`moot {listing}` shows them."))
}
