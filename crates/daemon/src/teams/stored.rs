//! What the store has of teams, and bringing memory and links into line with it.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use agentmoot_crypto::{Fingerprint, SecretKey, Signed};
use agentmoot_host::{Home, file};
use agentmoot_hub::{Mesh, Tx, rooms};
use agentmoot_protocol::ops::audit::{AuditKind, Note};
use agentmoot_protocol::wire::{self, Project};
use agentmoot_protocol::{Code, Id, Name, Result, Seq, Span, Timestamp, limits};
use agentmoot_team::link::Cursor;
use agentmoot_team::{Allowance, Deed, HubAddress, Invitation, Machine, Roster, UserId};
use serde::{Deserialize, Serialize};

use super::{Following, Team, TeamId, Teams};
use crate::jobs::{Job, Jobs};
use crate::link::{Link, LinkId};
use crate::state::{State, vital};

/// What the person has settled about one team.
#[derive(Clone, Serialize, Deserialize)]
pub struct Membership {
    /// On this machine: the hub's name for it, with a number if that was taken.
    pub name: Name,
    pub mesh: Name,
    pub hub: HubAddress,
    pub root: Fingerprint,
    pub since: Timestamp,
    pub projects: Vec<Project>,
    /// Users whose safety numbers the person has compared.
    pub accepted: BTreeSet<UserId>,
    /// The user whose further machine this is, as its link said. `None` for a user's first.
    pub machine_of: Option<Name>,
    /// That holds only if they signed it in by this entry. [`Seq::END`] stands for the hub's head until
    /// that is known.
    pub vouched: Seq,
}

impl Membership {
    /// The machine with this key, if it is whose its link said. Any member can sign any key in
    /// as their own next machine, and their mail would then pass for the person's.
    pub(super) fn machine_in<'a>(&self, roster: &'a Roster, key: &SecretKey) -> Option<&'a Machine> {
        roster.machine_of(key.public()).filter(|machine| {
            let is_first = machine.id.0 == machine.user.0;
            let is_theirs =
                |user: &Name| !is_first && roster.user_of(machine).name == *user && machine.id.0 <= self.vouched;
            self.machine_of.as_ref().map_or(is_first, is_theirs)
        })
    }

    /// The link to the mesh, with no invite in it.
    pub fn address(&self) -> Invitation {
        Invitation::to(self.hub.clone(), self.mesh.clone(), Some(self.root))
    }
}

/// This machine's key, which is made on first use.
pub fn machine_key(home: &Home) -> Result<SecretKey> {
    let path = home.key();
    home.create()?;
    file::create(&path, &SecretKey::generate().reveal())?;
    SecretKey::read(&file::read(&path)?.unwrap_or_default()).ok_or_else(|| {
        Code::InvalidConfig.error(format!("{} holds no key", path.display()), "Restore it with `moot key --restore`.")
    })
}

impl Teams {
    /// It has no teams until [`State::reload_teams`].
    pub fn open(tx: &Tx) -> Result<Self> {
        let fresh = || {
            let salt = Id::derived(&format!("{:?}", agentmoot_crypto::random::<16>()));
            tx.db.run("INSERT INTO machine (salt) VALUES (?1)", &[&salt]).map(|_| salt)
        };
        Ok(Self {
            salt: tx.db.one("SELECT salt FROM machine", &[])?.map_or_else(fresh, Ok)?,
            all: BTreeMap::new(),
            levels: Arc::default(),
            rewritten: Cell::new(true),
            mailed: Cell::new(true),
            loaded: 0,
            handles: HashMap::new(),
            links: HashMap::new(),
            links_made: 0,
            jobs: None,
            surveys: Default::default(),
            whispers: Default::default(),
            branches: Default::default(),
        })
    }

    pub(super) fn save(&self, tx: &Tx, team: TeamId, membership: &Membership) -> Result<()> {
        self.rewritten.set(true);
        tx.db.run("UPDATE teams SET membership = ?2 WHERE id = ?1", &[&team, &wire::encode(membership)]).map(drop)
    }

    pub(super) fn insert(&self, tx: &Tx, membership: &Membership) -> Result<TeamId> {
        self.rewritten.set(true);
        let sql = "INSERT INTO teams (membership, cursor, acked) VALUES (?1, ?2, 0) RETURNING id";
        tx.db.exactly_one(sql, &[&wire::encode(membership), &wire::encode(&Cursor::default())])
    }

    /// Starts the links, which report to the writer through `jobs`.
    pub fn connect(&mut self, jobs: Jobs) {
        self.jobs = Some(jobs);
        self.relink(Duration::ZERO);
    }

    /// Has the writer do, in a round to come, what another machine has asked for.
    pub fn queue(&self, job: Job) {
        self.jobs.as_ref().inspect(|jobs| jobs.push(job));
    }

    /// Ends the links that no team needs as they are, and starts those that are missing after `delay`.
    pub(super) fn relink(&mut self, delay: Duration) {
        let Some(jobs) = &self.jobs else { return };
        let wanted: HashMap<_, _> = self.all.values().map(|team| (team.membership.hub.identity, team)).collect();
        self.links.retain(|hub, link| wanted.get(hub).is_some_and(|team| team.membership.hub == link.address));
        let mut fresh = Vec::new();
        for (hub, team) in wanted {
            self.links.entry(hub).or_insert_with(|| {
                self.links_made += 1;
                fresh.push(hub);
                Link::spawn(LinkId(self.links_made), team.membership.hub.clone(), team.key.clone(), jobs, delay)
            });
        }
        self.all.values_mut().filter(|team| fresh.contains(&team.membership.hub.identity)).for_each(Team::lose_link);
    }
}

impl Team {
    fn load(mesh: &Mesh, id: TeamId, membership: Membership, key: SecretKey) -> Result<Self> {
        let mut roster = Roster::new(membership.root);
        let mut me = None;
        let sql = "SELECT seq, at, deed FROM deeds WHERE team = ?1 ORDER BY seq";
        for (seq, at, bytes) in mesh.db.all::<(Seq, Timestamp, Vec<u8>)>(sql, &[&id])? {
            let signed: Signed<Deed> = wire::decode(&bytes)?;
            roster.apply(seq, at, &signed, signed.unverified()?)?;
            me = membership.machine_in(&roster, &key).cloned().or(me);
        }
        let mut team = Self {
            cursor: Cell::new(Some(cursor(mesh, id)?)),
            applied: cursor(mesh, id)?.seq,
            roster: Arc::default(),
            spare: Cell::new(None),
            changed: BTreeSet::new(),
            unfiled: None,
            following: Following::No,
            attempt: 0,
            outbox: Default::default(),
            unsendable: Vec::new(),
            errands: Vec::new(),
            told: Default::default(),
            cards: BTreeMap::new(),
            gone: BTreeMap::new(),
            news: Allowance::new(1, Span::seconds(1), limits::NEWS).into(),
            proposed: None,
            id,
            membership,
            key,
            me,
        };
        team.adopt(roster);
        Ok(team)
    }
}

pub(super) fn cursor(mesh: &Mesh, team: TeamId) -> Result<Cursor> {
    wire::decode(&mesh.db.exactly_one::<Vec<u8>>("SELECT cursor FROM teams WHERE id = ?1", &[&team])?)
}

impl State {
    /// Takes up what the last commit changed of memberships, levels and the outbox.
    pub fn reload_teams(&mut self) {
        if self.teams.rewritten.take() {
            vital(self.load_memberships());
            vital(self.load_levels());
            vital(self.load_machine_grants());
        }
        if self.teams.mailed.take() {
            vital(self.load_outbox());
        }
    }

    fn load_memberships(&mut self) -> Result<()> {
        let mut old = std::mem::take(&mut self.teams.all);
        for (id, bytes) in self.mesh.db.all::<(TeamId, Vec<u8>)>("SELECT id, membership FROM teams", &[])? {
            let membership = wire::decode(&bytes)?;
            let mut team = match old.remove(&id) {
                Some(team) => Team { membership, ..team },
                None => {
                    // Without its key the team cannot be followed, which `doctor` says, but `local` goes on.
                    let key = machine_key(&self.home).unwrap_or_else(|_| SecretKey::generate());
                    Team::load(&self.mesh, id, membership, key)?
                }
            };
            team.note_changed_keys();
            self.teams.all.insert(id, team);
        }
        for team in old.into_values() {
            // The hub would go on sending it.
            self.teams.links.remove(&team.membership.hub.identity);
            team.outbox.ids().for_each(|id| self.fail(id, &super::left()));
        }
        self.teams.relink(Duration::ZERO);
        self.agents_changed();
        Ok(())
    }

    /// Deletes all that is stored of a team but its posts.
    pub(super) fn forget(&self, tx: &mut Tx, team: TeamId) -> Result<()> {
        for sql in [
            "DELETE FROM teams WHERE id = ?1",
            "DELETE FROM deeds WHERE team = ?1",
            "DELETE FROM outbox WHERE team = ?1",
            "DELETE FROM unaccepted WHERE team = ?1",
            "DELETE FROM contacts WHERE team = ?1",
            "DELETE FROM alarms WHERE team = ?1",
            "DELETE FROM levels WHERE team = ?1",
            "DELETE FROM machine_grants WHERE team = ?1",
            "DELETE FROM session_hosts WHERE team = ?1",
        ] {
            tx.db.run(sql, &[&team])?;
        }
        for seat in rooms::held_seats(tx)? {
            if TeamId::unpack(seat.room.0).is_some_and(|(of, _)| of == team) {
                rooms::leave(tx, seat.member, seat.room)?;
            }
        }
        self.teams.rewritten.set(true);
        let note = Note::new(AuditKind::Member, self.actor(self.person), "this machine", "left the mesh");
        self.audit(tx, note.within(self.teams.all.get(&team).map(Team::name)))
    }
}
