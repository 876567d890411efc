//! All that the daemon holds in memory. It mirrors what is committed, plus who is connected.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use agentmoot_host::{Home, Program};
use agentmoot_hub::{Entry, Event, MemberId, Mesh, Roster, Store, members};
use agentmoot_protocol::catalogue::Operation;
use agentmoot_protocol::ops::daemon::DaemonStop;
use agentmoot_protocol::wire::{Build, Origin, Response, Ticket, Wake};
use agentmoot_protocol::{Address, Error, Id, Kind, Name, Result, Seq, Timestamp};

use crate::agents::Agent;
use crate::approvals::Attention;
use crate::approvals::prompts::Prompts;
use crate::audit::Audit;
use crate::calls::{Caller, Parked};
use crate::chores::{Chore, Chores};
use crate::far::Far;
use crate::guards::Guards;
use crate::reader::Reader;
use crate::sessions::Sessions;
use crate::settings::{self, Settings};
use crate::socket::{FrontId, Outlet};
use crate::teams::Teams;

pub struct State {
    pub home: Home,
    pub build: Build,
    /// The time of the step under way. Decisions take it from here, never from the clock.
    pub now: Timestamp,
    pub started: Timestamp,
    pub mesh: Mesh,
    pub head: Seq,
    pub roster: Roster,
    pub person: MemberId,
    /// moot itself, as the sender of notices.
    pub herald: MemberId,
    /// Every member with a mailbox here, the person too.
    pub agents: BTreeMap<MemberId, Agent>,
    pub fronts: BTreeMap<FrontId, Front>,
    pub parked: Vec<Parked>,
    /// Calls that wait for one thing, such as a hub's answer, each with its deadline.
    pub awaiting: HashMap<Id, Vec<(Timestamp, Parked)>>,
    pub prompts: Prompts,
    pub teams: Teams,
    pub sessions: Sessions,
    pub far: Far,
    pub audit: Audit,
    pub attention: Attention,
    /// Those in force, with the preset applied.
    pub settings: Settings,
    pub settings_file: settings::Watch,
    pub guards: Guards,
    pub chores: Chores,
    pub reader: Reader,
    /// Set by a job whose effect the next job must see.
    pub outdated: Cell<bool>,
    /// Set by a change to the record of an agent other than its caller.
    pub rewritten: Cell<Option<MemberId>>,
    pub stopping: bool,
    /// When the calls of `overview` were last looked at.
    pub overviewed_at: Timestamp,
    /// Something happened in this round that a parked call may be waiting for.
    pub stirred: bool,
    /// Members whose mail or status changed in this round.
    pub touched: BTreeSet<MemberId>,
    /// Fronts to be told when the marks have been saved.
    pub awaiting_save: Vec<(FrontId, Ticket)>,
    unflushed: BTreeSet<FrontId>,
}

pub struct Front {
    pub outlet: Arc<Outlet>,
    /// Who it speaks for, or why for nobody.
    pub caller: Result<Rc<Caller>>,
    /// For a hook: whose client runs it.
    pub origin: Option<Origin>,
    pub wake: Option<Wake>,
    /// The latest ping that it has answered.
    pub pong: u64,
}

impl Front {
    pub fn new(outlet: Arc<Outlet>, caller: Result<Rc<Caller>>, origin: Option<Origin>) -> Self {
        Self { outlet, caller, origin, wake: None, pong: 0 }
    }
}

impl State {
    pub fn load(store: &mut Store, home: Home, Program { path, build }: Program) -> Result<Self> {
        let now = Timestamp::now();
        if store.head() == Seq::START {
            store.change(now, |tx| {
                let user = agentmoot_host::user_name();
                let herald = Name::known("moot").and_numbered().find(|name| *name != user).into_iter();
                let founders = herald.map(|name| (name, Kind::Notice)).chain([(user.clone(), Kind::Person)]);
                founders
                    .into_iter()
                    .try_for_each(|(name, kind)| members::add(tx, Address::person(name), kind, None).map(drop))
            })?;
        }
        let mesh = store.mesh().clone();
        let roster = Roster::load(&mesh)?;
        let first = |kind| {
            roster
                .members()
                .find(|member| member.kind == kind)
                .map(|member| member.id)
                .ok_or_else(|| Error::internal("the store has no person"))
        };
        let (person, herald) = (first(Kind::Person)?, first(Kind::Notice)?);
        let with_mailbox = roster.members().filter(|member| member.id != herald);
        let agents =
            with_mailbox.map(|member| Ok((member.id, Agent::load(&mesh, member.id, now)?))).collect::<Result<_>>()?;
        let mut chores = Chores::default();
        chores.plan(Chore::Expire, now);
        chores.plan(Chore::Prune, now);
        chores.plan(Chore::NoteDeaths, now);
        chores.plan(Chore::SweepPrompts, now);
        chores.plan(Chore::Audit, now);
        chores.plan(Chore::PruneAudit, now);
        let teams = store.change(now, |tx| Teams::open(tx))?;
        let mut state = Self {
            reader: Reader::spawn(&home)?,
            head: store.head(),
            started: now,
            fronts: BTreeMap::new(),
            parked: Vec::new(),
            awaiting: HashMap::new(),
            prompts: Prompts::load(&mesh)?,
            sessions: Sessions::load(&mesh, path, now)?,
            far: Far::load(&mesh)?,
            audit: Audit::open(&mesh, &home, teams.salt)?,
            attention: Attention::default(),
            teams,
            settings: Settings::default(),
            settings_file: settings::Watch::new(&home),
            guards: Guards::load(&mesh)?,
            outdated: Cell::new(false),
            rewritten: Cell::new(None),
            stopping: false,
            overviewed_at: Timestamp::default(),
            stirred: false,
            touched: BTreeSet::new(),
            awaiting_save: Vec::new(),
            unflushed: BTreeSet::new(),
            home,
            build,
            now,
            mesh,
            roster,
            person,
            herald,
            agents,
            chores,
        };
        state.reload_teams();
        state.refresh_settings();
        // A damaged entry must not keep the daemon from starting, or `doctor` could not name it.
        if let Err(error) = state.redo_marks().and(state.recall_rates()) {
            tracing::error!(%error, "cannot read the end of the log");
        }
        Ok(state)
    }

    /// Brings memory up to date with entries that were just committed.
    pub fn follow(&mut self, entries: Vec<Entry>) {
        let (mut changed, mut has_new_room) = (BTreeSet::new(), false);
        for Entry { seq, event, .. } in entries {
            self.head = seq;
            self.stirred = true;
            match event {
                Event::Posted(post) => self.arrive(seq, post),
                Event::Retracted { post } => {
                    self.drop_unread(post);
                    self.reader.tidy_index();
                }
                Event::Opened { .. } | Event::Retitled { .. } | Event::Closed { .. } => has_new_room = true,
                Event::Added { .. } => changed.extend([MemberId(seq)]),
                Event::Renamed { member, .. }
                | Event::Moved { member, .. }
                | Event::Removed { member }
                | Event::Joined { member, .. }
                | Event::Recast { member, .. }
                | Event::Left { member, .. } => changed.extend([member]),
            }
        }
        if has_new_room || !changed.is_empty() {
            self.roster = vital(Roster::load(&self.mesh));
            changed.into_iter().for_each(|member| self.reload(member));
            self.agents_changed();
        }
        // Pushes go out ahead of the senders' answers.
        self.flush();
    }

    /// Reads again what the store says of one member.
    pub fn reload(&mut self, member: MemberId) {
        if self.roster.member(member).is_none() {
            self.agents.remove(&member);
        } else if let Some(agent) = self.agents.get_mut(&member) {
            vital(agent.reload(&self.mesh));
            self.touched.insert(member);
        } else {
            self.agents.insert(member, vital(Agent::load(&self.mesh, member, self.now)));
        }
    }

    /// The member that a front speaks for, with its agent.
    pub fn agent_of(&mut self, front: FrontId) -> Option<(MemberId, &mut Agent)> {
        let member = self.fronts.get(&front)?.caller.as_ref().ok()?.member;
        self.agents.get_mut(&member).map(|agent| (member, agent))
    }

    /// What waits for a length of time must not wait longer because the clock was set back.
    pub fn read_clock(&mut self) {
        let now = Timestamp::now();
        let back = std::mem::replace(&mut self.now, now) - now;
        if back > agentmoot_protocol::Span::ZERO {
            let parked = self.parked.iter_mut().map(|parked| &mut parked.call.until);
            let awaiting = self.awaiting.values_mut().flatten().flat_map(|(end, parked)| [end, &mut parked.call.until]);
            let timers = parked.chain(awaiting).chain(self.chores.timers()).chain(self.teams.timers());
            timers.chain(self.far.timers()).for_each(|timer| *timer = *timer - back);
        }
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.parked.iter().map(|parked| parked.call.until).chain(self.chores.next()).min()
    }

    pub fn finish_round(&mut self) {
        self.settle_rates();
        self.resume_parked();
        while let Some(member) = self.touched.pop_first() {
            vital(self.attend(member));
            self.follow_into_session(member);
        }
        self.settle_far();
        self.settle_viewers();
        self.transmit();
        self.plan_attention();
        self.flush();
        // It comes last, so that no mail waits for it.
        self.refresh_overviews();
        self.flush();
    }

    /// The way to a front, which is flushed at the end of the round.
    pub fn outlet(&mut self, front: FrontId) -> Option<&Outlet> {
        self.unflushed.insert(front);
        self.fronts.get(&front).map(|front| &*front.outlet)
    }

    pub fn respond(&mut self, front: FrontId, response: &Response) {
        if let Some(outlet) = self.outlet(front) {
            outlet.send(response);
        }
    }

    fn flush(&mut self) {
        let fronts = std::mem::take(&mut self.unflushed);
        fronts.iter().filter_map(|front| self.fronts.get(front)).for_each(|front| front.outlet.flush());
    }

    pub fn stop(&mut self, front: FrontId, ticket: Ticket) {
        let permitted = self.caller(front).and_then(|caller| caller.may(&DaemonStop::SPEC));
        self.stopping |= permitted.is_ok();
        self.answer(front, ticket, permitted.map(|()| Vec::new()), Vec::new());
    }

    pub fn say_bye(&self) {
        for front in self.fronts.values() {
            front.outlet.send(&Response::Bye);
            front.outlet.flush();
        }
    }
}

/// A read without which memory would no longer mirror the store. If it fails the daemon exits, and
/// the next one loads everything afresh: that loses nothing, where going on might.
pub fn vital<T>(read: Result<T>) -> T {
    read.unwrap_or_else(|error| {
        tracing::error!(%error, "cannot read the store");
        std::process::exit(1)
    })
}
