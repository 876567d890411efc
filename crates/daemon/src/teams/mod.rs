//! The teams that this machine is in.
//!
//! For each, the daemon follows the hub's log. It folds the deeds into a roster of its own, and files
//! every letter that it can read as a post in the local log. So a mailbox has one order and one set of
//! marks, whichever mesh its mail came through. A team's peers and rooms stand in such posts under
//! packed ids: the team in the high bits, and their own number in the low.

mod agents;
mod alarms;
pub mod channels;
pub mod enrol;
mod errands;
mod file;
mod follow;
pub mod levels;
pub mod members;
mod outbox;
mod poll;
pub mod replays;
mod scope;
mod siblings;
pub mod status;
mod stored;
mod survey;
mod transmit;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use agentmoot_crypto::{Fingerprint, SecretKey};
use agentmoot_hub::{MemberId, RoomId};
use agentmoot_protocol::ops::agents::Peer;
use agentmoot_protocol::{Address, Code, Error, Id, Name, Place, Result, Seq, Target, Timestamp};
use agentmoot_team::link::{Cursor, Up};
use agentmoot_team::{Allowance, Author, Machine, MachineId, PeerId, PlaceId, Roster, Terms, User, UserId};
use serde::{Deserialize, Serialize};

pub use self::agents::announce;
pub use self::follow::{acknowledge, hear};
pub use self::levels::Levels;
pub use self::outbox::{Outgoing, spill};
pub use self::poll::Poll;
pub use self::scope::only;
pub use self::siblings::{Asked, Whisper};
pub use self::stored::{Membership, machine_key};
pub use self::survey::Survey;
pub use self::transmit::refuse_unsendable;
use crate::jobs::Jobs;
use crate::link::{Line, Link};
use crate::state::State;

/// A team's number on this machine. It is never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TeamId(i64);

agentmoot_hub::sql_integer!(TeamId, |team| team.0, |number| Some(TeamId(number)));

impl TeamId {
    const STRIDE: i64 = Seq::END.0 + 1;

    pub fn pack(self, number: Seq) -> Seq {
        Seq(self.0 * Self::STRIDE + number.0)
    }

    /// `None` for an id of the local mesh.
    pub fn unpack(packed: Seq) -> Option<(Self, Seq)> {
        (packed > Seq::END).then_some((Self(packed.0 / Self::STRIDE), Seq(packed.0 % Self::STRIDE)))
    }
}

pub struct Teams {
    pub all: BTreeMap<TeamId, Team>,
    pub levels: Arc<Levels>,
    /// Set by a change to a membership or a level, which are then read again.
    pub rewritten: Cell<bool>,
    /// Set by a change that put a letter in the stored outbox.
    mailed: Cell<bool>,
    /// The last row of the stored outbox that has been taken up.
    loaded: i64,
    /// Makes this store's handles and keyed ids unlike any other's.
    pub salt: Id,
    handles: HashMap<Id, MemberId>,
    /// By the hub's identity, so that one hub under two URLs has one link.
    links: HashMap<Fingerprint, Link>,
    links_made: u64,
    jobs: Option<Jobs>,
    surveys: poll::Polls<Vec<agentmoot_protocol::ops::mail::Progress>>,
    pub whispers: poll::Polls<crate::approvals::Word>,
    branches: agents::Branches,
}

pub struct Team {
    pub id: TeamId,
    pub membership: Membership,
    pub roster: Arc<Roster>,
    /// A second roster, kept level during a catch-up. The next deeds go into it, which saves a copy of the
    /// whole for each run of them.
    spare: Cell<Option<Roster>>,
    key: SecretKey,
    /// This machine, from its enrolment on, and even after its removal.
    me: Option<Machine>,
    /// Users who have an earlier user's name with another key.
    changed: BTreeSet<UserId>,
    /// How far the log is filed, counting the round under way. `None` once filing has failed.
    cursor: Cell<Option<Cursor>>,
    /// How far the roster reflects the log, which it does only once a round has been committed.
    applied: Seq,
    /// Why the last of it could not be filed, as on a full disk.
    unfiled: Option<Error>,
    following: Following,
    /// Counts the times that everything unanswered was made again.
    attempt: u32,
    pub outbox: outbox::Outbox,
    /// Letters that could not be made, until their senders have been told.
    unsendable: Vec<(Id, Error)>,
    errands: Vec<errands::Errand>,
    told: agents::Told,
    /// What each machine that is online says of its agents.
    cards: BTreeMap<MachineId, BTreeMap<Address, Peer>>,
    /// When others were seen to go offline.
    gone: BTreeMap<MachineId, Timestamp>,
    /// The news that each user's mail may still make this machine send.
    news: RefCell<Allowance<UserId>>,
    /// The terms that the hub's operator has set.
    proposed: Option<Terms>,
}

enum Following {
    No,
    Asked,
    /// Records may be submitted once the log is read through `head`, and from `pause_ends` on.
    Yes {
        head: Seq,
        pause_ends: Timestamp,
    },
    Ended(Error),
}

impl Team {
    pub fn name(&self) -> &Name {
        &self.membership.name
    }

    /// A place as it is written from outside this team.
    pub fn target(&self, place: Place) -> Target {
        Target { mesh: Some(self.name().clone()), place }
    }

    /// This machine and its user, for as long as they are in the team.
    pub fn me(&self) -> Result<(&Machine, &User)> {
        let name = self.name();
        let claimant = || self.roster.machine_of(self.key.public()).map(|machine| &self.roster.user_of(machine).name);
        match (self.membership.machine_in(&self.roster, &self.key), &self.me) {
            (None, None) if let Some(user) = claimant() => Err(Code::Untrusted.error(
                format!("{name} has this as a machine of {user}, which is not what its link said, so it takes no part"),
                format!(
                    "If you are {user}, join by a link from `moot machine invite` on your other machine. If not, run \
                     `moot mesh leave {name} --force` and tell an admin."
                ),
            )),
            (Some(machine), _) => Ok((machine, self.roster.user_of(machine))),
            (None, Some(_)) => Err(Code::Forbidden.error(
                format!("this machine was removed from {name}"),
                format!("`moot mesh leave {name}` forgets the team, and a new invite joins it again."),
            )),
            (None, None) => Err(Code::Unavailable
                .error(format!("the signed members of {name} do not include this machine yet"), "See `moot status`.")),
        }
    }

    pub fn is_me(&self, machine: MachineId) -> bool {
        self.me.as_ref().is_some_and(|me| me.id == machine)
    }

    /// Counts one piece of news for a peer. Without a bound, a member could fill this machine's outbox, and
    /// use up its rate at the hub.
    pub fn may_tell(&self, peer: PeerId) -> bool {
        let other = self.roster.owner_of(peer).filter(|user| self.me.as_ref().is_none_or(|me| me.user != user.id));
        other.is_none_or(|user| self.news.borrow_mut().spend(user.id, 1, Instant::now()))
    }

    fn seq(&self) -> Seq {
        self.cursor.get().unwrap_or_default().seq
    }

    /// Whether this machine has read all that the hub had when it was last asked.
    pub fn is_live(&self) -> bool {
        matches!(self.following, Following::Yes { head, .. } if head <= self.applied)
    }

    /// Refuses what needs a hub that has turned this machine away.
    pub fn check_standing(&self) -> Result<()> {
        match &self.following {
            Following::Ended(error) => self.me().and(Err(error.clone())),
            _ => self.me().map(drop),
        }
    }

    pub fn is_unaccepted(&self, user: UserId) -> bool {
        self.changed.contains(&user) && !self.membership.accepted.contains(&user)
    }

    /// Takes a newer roster.
    fn adopt(&mut self, roster: Roster) {
        self.me = self.membership.machine_in(&roster, &self.key).cloned().or(self.me.take());
        self.roster = Arc::new(roster);
        self.note_changed_keys();
    }

    fn note_changed_keys(&mut self) {
        self.changed.clear();
        let Some(me) = &self.me else { return };
        let mut bearers = HashMap::<&Name, Vec<UserId>>::new();
        for user in self.roster.users.values() {
            let earlier = bearers.entry(&user.name).or_default();
            let had_key = |machine: &Machine| {
                machine.key == user.key && earlier.contains(&machine.user) && !self.is_unaccepted(machine.user)
            };
            // Whoever was there before this machine came is taken as found.
            if user.id.0 > me.id.0 && !earlier.is_empty() && !self.roster.machines.values().any(had_key) {
                self.changed.insert(user.id);
            }
            earlier.push(user.id);
        }
    }
}

impl Teams {
    /// The moments that a letter's going or being queued is counted from.
    pub fn timers(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        self.all.values_mut().flat_map(|team| {
            let pause =
                if let Following::Yes { pause_ends, .. } = &mut team.following { Some(pause_ends) } else { None };
            team.outbox.timers().chain(pause)
        })
    }

    pub fn get(&self, id: TeamId) -> Result<&Team> {
        self.all.get(&id).ok_or_else(left)
    }

    fn get_mut(&mut self, id: TeamId) -> Result<&mut Team> {
        self.all.get_mut(&id).ok_or_else(left)
    }

    /// The team that a packed id is of, and its number there.
    pub fn unpack(&self, packed: Seq) -> Option<(&Team, Seq)> {
        TeamId::unpack(packed).and_then(|(team, number)| Some((self.all.get(&team)?, number)))
    }

    /// The team that a post came through.
    pub fn of(&self, origin: &agentmoot_hub::Origin) -> Result<&Team> {
        self.unpack(origin.entry).map(|(team, _)| team).ok_or_else(left)
    }

    fn link(&self, team: &Team) -> Option<&Link> {
        self.links.get(&team.membership.hub.identity)
    }

    fn send(&self, team: &Team, frame: impl FnOnce(Name) -> Up) {
        self.link(team).inspect(|link| link.send(frame(team.membership.mesh.clone())));
    }

    /// Why a team's log cannot be followed, if that is known.
    pub fn trouble<'a>(&'a self, team: &'a Team) -> Option<&'a Error> {
        match (&team.following, self.link(team).map(|link| &link.line)) {
            (Following::Ended(error), _) | (_, Some(Line::Down { error, .. })) => Some(error),
            _ => team.unfiled.as_ref(),
        }
    }

    /// Whether some team has neither caught up nor failed to.
    pub fn is_connecting(&self) -> bool {
        self.all.values().any(|team| !team.is_live() && self.trouble(team).is_none())
    }

    /// What a local agent is called in a team's records. Unlike its name, that never changes.
    fn handle(&self, member: MemberId) -> Id {
        Id::derived(&format!("{} {}", self.salt, member.0.0))
    }
}

fn left() -> Error {
    Code::NotFound.error("this machine has left that team", "`moot mesh list` shows its meshes.")
}

impl State {
    pub fn author(&self, member: MemberId) -> Author {
        match member {
            _ if member == self.person => Author::Person,
            _ if member == self.herald => Author::Moot,
            _ => Author::Agent(self.teams.handle(member)),
        }
    }

    /// What a local member is in a team, once the hub has it.
    pub fn peer_in(&self, team: &Team, member: MemberId) -> Option<PeerId> {
        team.roster.peer_of(team.me.as_ref()?, self.author(member)).ok()
    }

    /// The mailbox that a team's peer has on this machine.
    pub fn mailbox_of(&self, team: &Team, peer: PeerId) -> Option<MemberId> {
        let me = team.me.as_ref()?;
        let agent = team.roster.agents.get(&peer).filter(|agent| agent.machine == me.id);
        let agent = agent.and_then(|agent| self.teams.handles.get(&agent.handle).copied());
        agent.or((peer == me.user.person()).then_some(self.person))
    }

    /// The room in which the local log has a team's place.
    pub fn room_of(&self, team: &Team, place: PlaceId) -> RoomId {
        self.mailbox_of(team, PeerId(place.0)).map_or(RoomId(team.id.pack(place.0)), MemberId::room)
    }
}
