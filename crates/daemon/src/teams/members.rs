//! Invites, machines, users and safety numbers.

use agentmoot_crypto::{SecretKey, safety_number};
use agentmoot_hub::{Group, Tx};
use agentmoot_protocol::ops::audit::{AuditKind, Note};
use agentmoot_protocol::ops::members::{
    CutOff, InviteCreate, InviteList, InviteRevoke, InviteRow, Invited, Invites, MachineAdd, MachineAdded,
    MachineInvite, MachineList, MachineRemove, MachineRow, Machines, SafetyNumber, SafetyNumbers, UserList, UserRemove,
    UserRow, Users, Verify,
};
use agentmoot_protocol::{Address, Code, Error, Id, Level, Name, Result, Span, Timestamp, UserRole, nearest};
use agentmoot_team::{Act, Grant, Invitation, Invite, InviteId, Offer, PlaceId, Scope, User};
use qrcode::render::unicode::Dense1x2;
use qrcode::{EcLevel, QrCode};

use super::Team;
use super::errands::Plan;
use super::scope::only;
use crate::calls::{Call, Step};
use crate::state::State;

/// The line is pasted within minutes, and whoever has it becomes its maker.
const MACHINE_INVITE: Span = Span::seconds(3600);

/// An invite that is to be made.
struct Draft {
    uses: u32,
    expires: Span,
    grant: Grant,
    channel: Option<PlaceId>,
    levels: Vec<(Scope, Level)>,
    qr: bool,
}

pub fn invite(state: &State, group: &mut Group, call: &Call, op: InviteCreate) -> Result<Step> {
    let channel = op.channel.as_ref().map(|channel| super::channels::shared(state, call, channel)).transpose()?;
    let team = channel.map_or_else(|| state.team_for(call, None), |(team, _)| Ok(team))?;
    let (uses, grant, channel) = (op.uses.get(), Grant::User { role: op.role }, channel.map(|(_, room)| room.id));
    let draft = Draft { uses, expires: op.expires, grant, channel, levels: Vec::new(), qr: op.qr };
    offer(state, group, team, Plan::new(state, call, team, &op), draft)
}

pub fn invite_machine(state: &State, group: &mut Group, call: &Call, op: MachineInvite) -> Result<Step> {
    let team = state.team_for(call, None)?;
    let levels = if op.levels == Some(true) { state.teams.levels.for_team(team.id) } else { Vec::new() };
    let draft = Draft { uses: 1, expires: MACHINE_INVITE, grant: Grant::Machine, channel: None, levels, qr: op.qr };
    offer(state, group, team, Plan::new(state, call, team, &op), draft)
}

fn offer(state: &State, group: &mut Group, team: &Team, plan: Plan, draft: Draft) -> Result<Step> {
    let Draft { uses, expires, grant, channel, levels, qr } = draft;
    // The secret is stored nowhere, and a retry gets the same one.
    let (id, name, secret) = (team.id, plan.id, team.key.secret_for(plan.id.as_str().as_bytes()));
    let key = SecretKey::from_secret(&secret).public();
    let mut plan = plan.act(Act::Invite(Invite { key, uses, expires_at: state.now + expires, grant }));
    if let Some(channel) = channel {
        plan = plan.deed(move |team| {
            let (invite, _) = team.offer(name)?;
            team.amend(channel, |charter| {
                charter.invites.insert(invite);
                Ok(())
            })
        });
    }
    let machine_of = (grant == Grant::Machine).then_some(team.me()?.1.name.clone());
    let url = Invitation { secret: Some(secret), machine_of, levels, ..team.membership.address() }.to_string();
    let qr = qr.then(|| draw(&url)).transpose()?;
    plan.run(state, group, move |state, _| {
        let team = state.teams.get(id)?;
        Ok(Invited { url: url.clone(), invite: team.invite_row(team.offer(name)?, state.now), qr: qr.clone() })
    })
}

/// Light on dark, as most terminals are. Scanners read either.
fn draw(url: &str) -> Result<String> {
    let code = QrCode::with_error_correction_level(url, EcLevel::L)
        .map_err(|_| Code::TooLarge.error("the link is too long for a QR code", "Leave out --qr or --levels."))?;
    Ok(code.render().dark_color(Dense1x2::Light).light_color(Dense1x2::Dark).build())
}

pub fn invites(state: &mut State, call: &mut Call, op: &InviteList) -> Result<Invites> {
    let team = state.team_for(call, None)?;
    let (_, me) = team.me()?;
    let offers = team.roster.invites.iter().filter(|(_, offer)| {
        (me.role >= UserRole::Admin || team.roster.machines[&offer.by].user == me.id)
            && (op.all || team.roster.void(offer, state.now).is_none())
    });
    Ok(Invites { invites: offers.map(|(id, offer)| team.invite_row((*id, offer), state.now)).collect() })
}

pub fn revoke(state: &State, group: &mut Group, call: &Call, op: InviteRevoke) -> Result<Step> {
    let team = state.team_for(call, None)?;
    let (id, name) = (team.id, op.invite.parse().map_err(|_| no_invite())?);
    Plan::new(state, call, team, &op).act(Act::Revoke(team.offer(name)?.0)).run(state, group, move |state, _| {
        let team = state.teams.get(id)?;
        Ok(Invites { invites: vec![team.invite_row(team.offer(name)?, state.now)] })
    })
}

fn no_invite() -> Error {
    Code::NotFound.error("no invite has that id", "`moot invite list` shows the ids.")
}

pub fn add_machine(state: &State, group: &mut Group, call: &Call, op: MachineAdd) -> Result<Step> {
    let team = state.team_for(call, None)?;
    let user = team.me()?.1.name.clone();
    let machine = Address::machine_of(user.clone(), op.name.clone());
    let url = Invitation { machine_of: Some(user), ..team.membership.address() }.to_string();
    let plan = Plan::new(state, call, team, &op).act(Act::AddMachine { name: op.name, key: op.key.parse()? });
    plan.run(state, group, move |_, _| Ok(MachineAdded { machine: machine.clone(), url: url.clone() }))
}

pub fn machines(state: &mut State, call: &mut Call, _: &MachineList) -> Result<Machines> {
    let team = state.team_for(call, None)?;
    team.me()?;
    let ids = team.roster.present_users().flat_map(|user| &user.machines);
    let rows = ids.map(|id| &team.roster.machines[id]).map(|machine| MachineRow {
        user: team.roster.user_of(machine).name.clone(),
        name: machine.name.clone(),
        key: machine.key.to_string(),
        online: team.cards.contains_key(&machine.id) || (team.is_me(machine.id) && team.is_live()),
        this: team.is_me(machine.id),
        since: machine.since,
    });
    let url = Invitation { machine_of: team.membership.machine_of.clone(), ..team.membership.address() }.to_string();
    Ok(Machines { mesh: team.name().clone(), url, machines: rows.collect() })
}

pub fn remove_machine(state: &State, group: &mut Group, call: &Call, op: MachineRemove) -> Result<Step> {
    let team = state.team_for(call, None)?;
    let (this, me) = team.me()?;
    let users = team.roster.present_users().filter(|user| user.id == me.id || op.machine.machine().is_some());
    let mut machines = users.flat_map(|user| user.machines.iter().map(move |id| (user, &team.roster.machines[id])));
    let found = machines.find_map(|(user, machine)| {
        let address = Address::machine_of(user.name.clone(), machine.name.clone());
        address.ends_with(&op.machine).then_some((machine.id, address))
    });
    let (machine, removed) = found.ok_or_else(|| {
        Code::NotFound
            .error(format!("no machine named \"{}\"", op.machine), "`moot machine list` shows each as USER/MACHINE.")
    })?;
    if machine == this.id {
        return Err(Code::InvalidInput
            .error(format!("{removed} is this machine"), format!("Run `moot mesh leave {}`.", team.name())));
    }
    let plan = Plan::new(state, call, team, &op).act(Act::RemoveMachine(machine));
    cut_off(state, group, team, plan, team.roster.user_of(&team.roster.machines[&machine]), removed)
}

/// Runs the removal of a user, or of a machine of theirs.
fn cut_off(state: &State, group: &mut Group, team: &Team, plan: Plan, user: &User, removed: Address) -> Result<Step> {
    let (id, invite) = (team.id, team.roster.way_back(user, state.now));
    plan.run(state, group, move |state, _| {
        let team = state.teams.get(id)?;
        let ended = invite.map(|invite| &team.roster.invites[&invite]).filter(|offer| offer.revoked);
        Ok(CutOff { mesh: team.name().clone(), removed: removed.clone(), ended_invite: ended.map(|offer| offer.name) })
    })
}

pub fn users(state: &mut State, call: &mut Call, _: &UserList) -> Result<Users> {
    let team = state.team_for(call, None)?;
    team.me()?;
    let rows = team.roster.present_users().map(|user| UserRow {
        name: user.name.clone(),
        role: user.role,
        machines: user.machines.iter().map(|machine| team.roster.machines[machine].name.clone()).collect(),
        since: user.since,
    });
    Ok(Users { mesh: team.name().clone(), users: rows.collect() })
}

pub fn remove_user(state: &State, group: &mut Group, call: &Call, op: UserRemove) -> Result<Step> {
    let team = state.team_for(call, None)?;
    let (user, mesh) = (team.user(&op.user)?, team.name().clone());
    if user.id == team.me()?.1.id {
        return Err(Code::InvalidInput
            .error(format!("{} is you", user.name), format!("Run `moot mesh leave {mesh}` on each machine.")));
    }
    let (plan, removed) = (Plan::new(state, call, team, &op).act(Act::RemoveUser(user.id)), Address::person(op.user));
    cut_off(state, group, team, plan, user, removed)
}

pub fn verify(state: &State, tx: &mut Tx, call: &Call, op: Verify) -> Result<SafetyNumbers> {
    let chosen = op.user.as_ref().map(|user| state.find_user(call, user)).transpose()?;
    let team = chosen.map_or_else(|| state.team_for(call, None), |(team, _)| Ok(team))?;
    let (me, mut membership) = (team.me()?.1, team.membership.clone());
    if let Some((_, user)) = chosen.filter(|_| op.accept) {
        membership.accepted.insert(user.id);
        state.teams.save(tx, team.id, &membership)?;
        let note = Note::new(
            AuditKind::Member,
            state.actor(state.person),
            &user.name,
            format!("accepted the key {}", user.key),
        );
        state.audit(tx, note.within(Some(team.name())))?;
        state.release_mail(tx, team, user.id)?;
    }
    let others =
        team.roster.present_users().filter(|user| chosen.map_or(user.id != me.id, |(_, one)| one.id == user.id));
    let numbers = others.map(|user| SafetyNumber {
        user: user.name.clone(),
        number: safety_number(team.roster.root, [me.key, user.key]),
        accepted: membership.accepted.contains(&user.id),
        changed: team.changed.contains(&user.id),
    });
    Ok(SafetyNumbers { mesh: team.name().clone(), users: numbers.collect() })
}

impl State {
    /// The user of this name, in the call's team or in the only one that has such a user.
    pub fn find_user(&self, call: &Call, name: &Name) -> Result<(&Team, &User)> {
        let meshes = self.meshes(call, None)?;
        for teams in [&meshes.near, &meshes.far] {
            let found = teams.iter().filter_map(|team| Some((*team, team.roster.user_named(name)?)));
            if let Some(found) = only(name, found.collect())? {
                return Ok(found);
            }
        }
        let team = meshes.teams().next().ok_or_else(super::scope::no_team)?;
        team.user(name).map(|user| (team, user))
    }
}

impl Team {
    pub(super) fn user(&self, name: &Name) -> Result<&User> {
        self.roster.user_named(name).ok_or_else(|| {
            let close = nearest(name.as_str(), self.roster.present_users(), |user| user.name.as_str());
            let hint =
                close.map_or("`moot user list` shows them.".into(), |user| format!("Did you mean {}?", user.name));
            Code::NotFound.error(format!("{} has no user named \"{name}\"", self.name()), hint)
        })
    }

    fn offer(&self, name: Id) -> Result<(InviteId, &Offer)> {
        self.roster
            .invites
            .iter()
            .find(|(_, offer)| offer.name == name)
            .map(|(id, offer)| (*id, offer))
            .ok_or_else(no_invite)
    }

    fn invite_row(&self, (id, offer): (InviteId, &Offer), now: Timestamp) -> InviteRow {
        let rooms = self.me().into_iter().flat_map(|(_, me)| self.roster.rooms_known_to(me));
        InviteRow {
            id: offer.name,
            mesh: self.name().clone(),
            by: self.roster.user_of(&self.roster.machines[&offer.by]).name.clone(),
            role: if let Grant::User { role } = offer.invite.grant { Some(role) } else { None },
            channels: rooms.filter(|room| room.charter.invites.contains(&id)).map(|room| room.place().into()).collect(),
            uses: offer.invite.uses,
            used: offer.used,
            expires_at: offer.invite.expires_at.clamped(),
            state: self.roster.void(offer, now).unwrap_or("open").into(),
        }
    }

    /// Refuses to seal anything for a key that has changed and has not been accepted.
    pub fn check_keys(&self, from: agentmoot_team::Author, outgoing: &super::Outgoing) -> Result<()> {
        if self.changed.is_empty() || !matches!(outgoing.content, agentmoot_team::Content::Mail(_)) {
            return Ok(());
        }
        let agentmoot_team::Audience::Machines(readers) = self.roster.readers(self.me()?.0, from, &outgoing.to)? else {
            return Ok(());
        };
        let mut users = readers.iter().map(|reader| self.roster.user_of(&self.roster.machines[reader]));
        users.find(|user| self.is_unaccepted(user.id)).map_or(Ok(()), |User { name, .. }| {
            Err(Code::Untrusted.error(
                format!("{name} has another key than the {name} before"),
                format!("A person must compare and accept it: `moot verify {name} --mesh {}`.", self.name()),
            ))
        })
    }
}
