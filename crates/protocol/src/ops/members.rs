//! A team's users, their machines, and the invites that bring them in.

use std::num::NonZeroU32;

use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::teams::join;
use crate::catalogue::{Effect, Entry, Operation, Site, Spec};
use crate::render::{Page, Render, count};
use crate::{Address, Code, Id, Name, Result, Span, Target, Timestamp, UserRole};

pub(super) const ALL: &[Entry] = &[
    Entry::of::<InviteCreate>(),
    Entry::of::<InviteList>(),
    Entry::of::<InviteRevoke>(),
    Entry::of::<MachineInvite>(),
    Entry::of::<MachineAdd>(),
    Entry::of::<MachineList>(),
    Entry::of::<MachineRemove>(),
    Entry::of::<UserList>(),
    Entry::of::<UserRemove>(),
    Entry::of::<Verify>(),
];

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct InviteCreate {
    /// How many people it lets in
    #[arg(long, value_name = "N", default_value = "1")]
    pub uses: NonZeroU32,
    /// How long it holds
    #[arg(long, value_name = "T", default_value = "7d")]
    pub expires: Span,
    /// What they become; only the owner invites an admin
    #[arg(long, value_enum, default_value_t)]
    pub role: UserRole,
    /// A channel that they may read, even while it is private
    #[arg(long)]
    pub channel: Option<Target>,
    /// Also draw it as a QR code
    #[arg(long)]
    pub qr: bool,
}

impl Operation for InviteCreate {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "invite.create",
        "Make a link that lets someone into the team",
        "invite create --uses 3",
    )
    .for_admins()
    .changes(Effect::Mesh);
    type Output = Invited;

    fn check(&self) -> Result<()> {
        match self.expires {
            Span::ZERO => Err(Code::InvalidInput.error("the invite would expire at once", "Give a time, such as 7d.")),
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct MachineInvite {
    /// Put your levels for this team in the link; on a terminal you are asked
    #[arg(long, num_args = 0..=1, default_missing_value = "true", value_name = "BOOL")]
    pub levels: Option<bool>,
    /// Also draw it as a QR code
    #[arg(long)]
    pub qr: bool,
}

impl Operation for MachineInvite {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "machine.invite",
        "Make a line to paste on your own next machine, within an hour",
        "machine invite --levels",
    )
    .changes(Effect::Mesh);
    type Output = Invited;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Invited {
    /// It holds the invite's secret, and is not shown again.
    pub url: String,
    #[serde(flatten)]
    pub invite: InviteRow,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub qr: Option<String>,
}

impl Render for Invited {
    fn render(&self, page: &mut Page) {
        let InviteRow { id, mesh, by, uses, expires_at, role, .. } = &self.invite;
        self.qr.iter().for_each(|code| page.line(code));
        page.line(format_args!("moot join '{}'", self.url));
        let who = role.map_or_else(|| format!("a machine of {by}"), |role| role.to_string());
        let (uses, until) = (count(*uses as usize, "use"), expires_at.local("%F %R"));
        page.aside(format_args!("Whoever runs this joins {mesh} as {who}: {uses}, until {until}."));
        page.aside(format_args!("Pass it on privately. `moot invite revoke {id}` takes it back."));
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct InviteRow {
    pub id: Id,
    pub mesh: Name,
    pub by: Name,
    /// `None` for a machine of the user who made it.
    pub role: Option<UserRole>,
    pub channels: Vec<Target>,
    pub uses: u32,
    pub used: u32,
    pub expires_at: Timestamp,
    /// `open`, `used up`, `expired` or `revoked`.
    pub state: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct InviteList {
    /// Also those that can no longer be used
    #[arg(long)]
    #[serde(default)]
    pub all: bool,
}

impl Operation for InviteList {
    const SPEC: Spec =
        Spec::new(Site::Daemon, "invite.list", "List your open invites, or for an admin everyone's", "invite list");
    type Output = Invites;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Invites {
    pub invites: Vec<InviteRow>,
}

impl Render for Invites {
    fn render(&self, page: &mut Page) {
        if self.invites.is_empty() {
            page.aside("No open invites. `moot invite create` makes one.");
        }
        page.table(self.invites.iter().map(|invite| {
            [
                invite.id.to_string(),
                invite.state.clone(),
                invite.role.map_or("machine".into(), |role| role.to_string()),
                format!("by {}", invite.by),
                format!("{} of {} used", invite.used, invite.uses),
                format!("until {}", invite.expires_at.local("%F %R")),
                join(&invite.channels),
            ]
        }));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct InviteRevoke {
    /// Its id, from invite list
    pub invite: String,
}

impl Operation for InviteRevoke {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "invite.revoke",
        "Take back an invite of yours, or as an admin anyone's",
        "invite revoke d2k4mz8q0w7c1xhb",
    )
    .changes(Effect::Mesh)
    .destructive();
    type Output = Invites;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct MachineAdd {
    /// Its name in the team
    pub name: Name,
    /// What `moot key` prints on it
    pub key: String,
}

impl Operation for MachineAdd {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "machine.add",
        "Add a machine of your own by its public key, with no secret to pass on",
        "machine add desktop KEY",
    )
    .changes(Effect::Mesh);
    type Output = MachineAdded;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MachineAdded {
    pub machine: Address,
    /// It names the user, and lets in no other key.
    pub url: String,
}

impl Render for MachineAdded {
    fn render(&self, page: &mut Page) {
        page.line(format_args!("added {}. On that machine, run:\nmoot join '{}'", self.machine, self.url));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct MachineList {}

impl Operation for MachineList {
    const SPEC: Spec =
        Spec::new(Site::Daemon, "machine.list", "List the team's machines and their keys", "machine list");
    type Output = Machines;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Machines {
    pub mesh: Name,
    /// The link by which this machine's key comes back to the mesh. It holds no invite.
    pub url: String,
    pub machines: Vec<MachineRow>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MachineRow {
    pub user: Name,
    pub name: Name,
    pub key: String,
    pub online: bool,
    pub this: bool,
    pub since: Timestamp,
}

impl Render for Machines {
    fn render(&self, page: &mut Page) {
        page.table(self.machines.iter().map(|machine| {
            let state = match machine {
                MachineRow { this: true, .. } => "this machine",
                MachineRow { online: true, .. } => "online",
                _ => "offline",
            };
            let since = format!("since {}", machine.since.local("%F"));
            [format!("{}/{}", machine.user, machine.name), state.into(), since, machine.key.clone()]
        }));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct MachineRemove {
    /// A machine of yours, or for an admin USER/MACHINE
    pub machine: Address,
}

impl Operation for MachineRemove {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "machine.remove",
        "Cut a machine off at once; a user goes with their last one",
        "machine remove old-laptop",
    )
    .changes(Effect::Mesh)
    .destructive();
    type Output = CutOff;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CutOff {
    pub mesh: Name,
    pub removed: Address,
    /// The invite that the user came by, which could still have been used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_invite: Option<Id>,
}

impl Render for CutOff {
    fn render(&self, page: &mut Page) {
        page.line(format_args!("removed {} from {}: nothing sent from now on reaches it", self.removed, self.mesh));
        if let Some(invite) = self.ended_invite {
            page.line(format_args!("The invite {invite} that they came by has ended too. Others need a new one."));
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct UserList {}

impl Operation for UserList {
    const SPEC: Spec =
        Spec::new(Site::Daemon, "user.list", "List the team's people and their roles", "user list").for_agents();
    type Output = Users;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Users {
    pub mesh: Name,
    pub users: Vec<UserRow>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UserRow {
    pub name: Name,
    pub role: UserRole,
    pub machines: Vec<Name>,
    pub since: Timestamp,
}

impl Render for Users {
    fn render(&self, page: &mut Page) {
        page.table(self.users.iter().map(|user| [user.name.to_string(), user.role.to_string(), join(&user.machines)]));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct UserRemove {
    /// A user of a lower role than yours
    pub user: Name,
}

impl Operation for UserRemove {
    const SPEC: Spec =
        Spec::new(Site::Daemon, "user.remove", "Cut a user off at once, with all their machines", "user remove sam")
            .for_admins()
            .changes(Effect::Mesh)
            .destructive();
    type Output = CutOff;
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, Args)]
pub struct Verify {
    /// One user; without it, all the others
    pub user: Option<Name>,
    /// Note that you have compared the numbers, which also accepts a changed key
    #[arg(long, requires = "user")]
    #[serde(default)]
    pub accept: bool,
}

impl Operation for Verify {
    const SPEC: Spec = Spec::new(
        Site::Daemon,
        "verify",
        "Show the safety numbers to compare with your teammates, or accept one",
        "verify sam --accept",
    )
    .changes(Effect::Mesh);
    type Output = SafetyNumbers;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SafetyNumbers {
    pub mesh: Name,
    pub users: Vec<SafetyNumber>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SafetyNumber {
    pub user: Name,
    pub number: String,
    pub accepted: bool,
    /// An earlier user of this name had another key. Their mail waits, and none is sealed for them.
    pub changed: bool,
}

impl Render for SafetyNumbers {
    fn render(&self, page: &mut Page) {
        page.table(self.users.iter().map(|one| {
            let state = match one {
                SafetyNumber { accepted: true, .. } => "accepted",
                SafetyNumber { changed: true, .. } => "CHANGED",
                _ => "not compared",
            };
            [one.user.to_string(), state.into(), one.number.clone()]
        }));
        if self.users.is_empty() {
            page.aside("Nobody else is in the team yet.");
        } else if self.users.iter().any(|one| !one.accepted) {
            page.aside("Compare in person or on a call. If they see the same number: `moot verify USER --accept`.");
        }
    }
}
