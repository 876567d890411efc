//! The faults: which one strikes next, whom, and for how long.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::cast::{Cast, Front};
use super::fronts::Control;
use super::world::{HUB, World};
use crate::harness::PATIENCE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillHub,
    KillDaemon,
    KillServer,
    StopHub,
    StopDaemon,
    StopServer,
    CutLink,
    StallLink,
    OneWayLink,
    FillHubsDisk,
    FillDaemonsDisk,
    HubsClockForward,
    HubsClockBack,
    DaemonsClockForward,
    DaemonsClockBack,
    DeafReader,
}

use Fault::*;

impl Fault {
    pub const LOCAL_KILLS: [Self; 2] = [KillDaemon, KillServer];
    pub const ALL: [Self; 16] = [
        KillHub,
        KillDaemon,
        KillServer,
        StopHub,
        StopDaemon,
        StopServer,
        CutLink,
        StallLink,
        OneWayLink,
        FillHubsDisk,
        FillDaemonsDisk,
        HubsClockForward,
        HubsClockBack,
        DaemonsClockForward,
        DaemonsClockBack,
        DeafReader,
    ];
}

/// Each has one lasting fault at a time. Those of different victims overlap.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Victim {
    Service(usize),
    Link(usize),
    Server(usize),
}

pub struct Mischief<'a> {
    world: &'a mut World,
    cast: &'a Cast,
    controls: &'a [Control],
    deck: &'a [Fault],
    /// What is left of the shuffled deck, so that even a short run has every kind.
    hand: Vec<Fault>,
    random: fastrand::Rng,
    ends: BTreeMap<Victim, Instant>,
    /// Services whose fault ends with a kill.
    doomed: BTreeSet<usize>,
    struck: BTreeMap<Fault, usize>,
}

impl<'a> Mischief<'a> {
    pub fn new(world: &'a mut World, cast: &'a Cast, controls: &'a [Control], deck: &'a [Fault], seed: u64) -> Self {
        let (random, (hand, ends, doomed, struck)) = (fastrand::Rng::with_seed(seed), Default::default());
        Self { world, cast, controls, deck, hand, random, ends, doomed, struck }
    }

    pub fn strike(&mut self) {
        if self.hand.is_empty() {
            self.hand.extend(self.deck);
            self.random.shuffle(&mut self.hand);
        }
        let fault = self.hand.pop().unwrap();
        *self.struck.entry(fault).or_default() += 1;
        let has_server = |place: &usize| matches!(self.cast.0[*place].front, Front::Pushed | Front::Fetching);
        let agent = self.random.choice(Vec::from_iter((0..self.cast.0.len()).filter(has_server))).unwrap();
        let (machine, control) = (self.cast.0[agent].machine, &self.controls[agent]);
        let is_hubs = matches!(fault, KillHub | StopHub | FillHubsDisk | HubsClockForward | HubsClockBack);
        let service = if is_hubs { HUB } else { machine };
        let victim = match fault {
            // A clock stays where it has jumped to, by a second or by days.
            HubsClockForward | DaemonsClockForward | HubsClockBack | DaemonsClockBack => {
                let seconds = 1 << self.random.u32(..18);
                let is_back = matches!(fault, HubsClockBack | DaemonsClockBack);
                return self.world.services[service].jump(if is_back { -seconds } else { seconds });
            }
            KillServer | StopServer | DeafReader => Victim::Server(agent),
            CutLink | StallLink | OneWayLink => Victim::Link(machine),
            _ => Victim::Service(service),
        };
        // A kill or a cut falls on top of what its victim suffers already.
        if !matches!(fault, KillHub | KillDaemon | KillServer | CutLink) {
            self.heal(victim);
        }
        match fault {
            KillHub | KillDaemon => self.world.services[service].kill(),
            StopHub | StopDaemon => self.world.services[service].signal(Signal::STOP),
            FillHubsDisk | FillDaemonsDisk => {
                self.world.services[service].limit_files(Some(self.random.u64(..1 << 16)))
            }
            KillServer => control.signal(Signal::KILL),
            StopServer => control.signal(Signal::STOP),
            DeafReader => control.is_deaf.store(true, SeqCst),
            CutLink => self.world.relays[machine].cut(),
            StallLink => self.world.relays[machine].stall(),
            _ => self.world.relays[machine].stall_one_way(self.random.bool()),
        }
        // A few outlast the 3 seconds after which mail is queued, and the 10 after which a front gives up.
        let millis = match self.random.u32(..200) {
            0 if !matches!(fault, KillHub | KillDaemon) => 11_000,
            0..5 => 3500,
            5..20 => self.random.u64(200..800),
            _ => self.random.u64(10..200),
        };
        // What a process could not save is lost only if it dies before there is room.
        if matches!(fault, FillHubsDisk | FillDaemonsDisk) && self.random.bool() {
            self.doomed.insert(service);
        }
        self.ends.insert(victim, Instant::now() + Duration::from_millis(millis));
    }

    /// Ends faults as they fall due, until the traffic has come so far.
    pub fn until(&mut self, is_reached: impl Fn() -> bool) {
        let began = Instant::now();
        loop {
            let due = Vec::from_iter(self.ends.extract_if(.., |_, end| *end <= Instant::now()));
            due.into_iter().for_each(|(victim, _)| self.heal(victim));
            self.world.services.iter_mut().for_each(|service| service.check_alive());
            if is_reached() {
                return;
            }
            assert!(began.elapsed() < PATIENCE, "no send is answered any more");
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// Ends every fault, and returns how many there were of each kind.
    pub fn end(mut self) -> BTreeMap<Fault, usize> {
        std::mem::take(&mut self.ends).into_keys().for_each(|victim| self.heal(victim));
        self.controls.iter().for_each(|control| control.is_deaf.store(false, SeqCst));
        self.struck
    }

    fn heal(&mut self, victim: Victim) {
        match victim {
            Victim::Service(service) => {
                if self.doomed.remove(&service) {
                    self.world.services[service].kill();
                }
                self.world.heal(service);
            }
            Victim::Link(machine) => self.world.relays[machine].release(),
            Victim::Server(agent) => {
                self.controls[agent].is_deaf.store(false, SeqCst);
                self.controls[agent].signal(Signal::CONT);
            }
        }
    }
}
