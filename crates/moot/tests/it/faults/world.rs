//! A hub and three machines of two people, each machine behind a relay of its own.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use agentmoot_host::{Home, file};
use agentmoot_hub::{Db, Location, Mesh, log};
use rustix::process::{Resource, Rlimit, Signal, prlimit};
use serde_json::Value;

use super::cast::{CHANNELS, Cast};
use crate::harness::{Machine, Running, wait_for};
use crate::teams::stage::{Relay, settle};

/// The hub's place among the machines and the services.
pub const HUB: usize = 3;
/// No two readings of a clock are as far apart as history is kept.
const FARTHEST_JUMP: i64 = 10 * 86_400;

pub struct World {
    /// The three daemons, and the hub.
    pub services: Vec<Service>,
    pub relays: [Relay; 3],
    /// While these are held, no front starts a daemon, which would have the true time.
    _start_locks: Vec<File>,
    pub machines: [Machine; 3],
    hub: Machine,
}

#[derive(Default)]
pub struct Service {
    running: Option<Running>,
    clock: PathBuf,
    seconds_ahead: i64,
}

impl World {
    pub fn new(cast: &Cast) -> Self {
        let (hub, machines) = (Machine::new(), [(); 3].map(|()| Machine::bulk()));
        let lock = |machine: &Machine| {
            let lock = file::open_lock(&Home::at(&machine.moot_home).start_lock()).unwrap();
            lock.lock().map(|()| lock).unwrap()
        };
        let service =
            |machine: &Machine| Service { clock: machine.folder("clock").join("offset"), ..Service::default() };
        let mut world = Self {
            services: machines.iter().chain([&hub]).map(service).collect(),
            relays: [(); 3].map(|()| Relay::start(None)),
            _start_locks: machines.iter().map(lock).collect(),
            machines,
            hub,
        };
        for service in 0..=HUB {
            world.services[service].jump(0);
            world.heal(service);
        }
        world.enrol(cast);
        world
    }

    fn enrol(&self, cast: &Cast) {
        let [desk, laptop, bob] = &self.machines;
        let first = fs::read_to_string(self.hub.home.join("invite")).unwrap();
        desk.moot("join --user alice --machine desk").arg(self.relays[0].reroute(&first)).text();
        laptop.moot("join --machine laptop").arg(self.relays[1].reroute(&desk.link("machine invite"))).text();
        bob.moot("join --user bob --machine box").arg(self.relays[2].reroute(&desk.link("invite create"))).text();
        desk.catch_up();
        let [(open, _), (private, _)] = CHANNELS;
        desk.moot("channel create").arg(open).text();
        desk.moot("channel create --visibility private").arg(private).text();
        desk.moot("acl add bob --channel").arg(private).text();
        for machine in &self.machines {
            machine.catch_up();
            machine.moot("perm set converse").text();
            machine.moot("channel create local:#here").text();
        }
        for role in &cast.0 {
            let machine = &self.machines[role.machine];
            machine.mailboxes(&[&role.name]);
            for channel in &role.channels {
                machine.moot("channel join --as").arg(&role.name).arg(channel).text();
            }
        }
        self.settle();
    }

    /// Starts a service that is not running, and frees one that is from whatever ails it.
    pub fn heal(&mut self, place: usize) {
        let service = &mut self.services[place];
        if service.running.is_some() {
            service.limit_files(None);
            return service.signal(Signal::CONT);
        }
        let run = match self.machines.get(place) {
            Some(machine) => machine.moot("daemon run --json"),
            None => {
                self.hub.moot("serve --json --bind 127.0.0.1:0 --data-dir . --invite-file invite --guard-preset bulk")
            }
        };
        // Reading the offset at every look at the clock would take most of the time.
        service.running = Some(run.clock_from(&service.clock).env("FAKETIME_CACHE_DURATION", "1").spawn());
        let started: Value = wait_for("a service to start", || {
            service.check_alive();
            serde_json::from_str(&service.running.as_ref()?.printed()).ok()
        });
        if place == HUB {
            self.relays.iter().for_each(|relay| relay.lead_to(started["url"].as_str().unwrap()));
        }
    }

    pub fn settle(&self) {
        settle(&self.machines.each_ref());
    }

    pub fn links(&self) -> usize {
        self.relays.iter().map(Relay::accepted).sum()
    }

    pub fn check_stores(&mut self) {
        self.machines.iter().for_each(|machine| drop(machine.moot("audit verify").text()));
        self.services.iter_mut().for_each(Service::kill);
        let stores = self.machines.iter().map(|machine| machine.moot_home.join("moot.db"));
        std::thread::scope(|scope| {
            for store in stores.chain([self.hub.home.join("hub.db")]) {
                scope.spawn(move || check_store(&store));
            }
        });
    }
}

fn check_store(path: &Path) {
    let db = Db::open_reader(&Location::File(path.into())).unwrap();
    assert_eq!(db.all::<String>("PRAGMA integrity_check", &[]).unwrap(), ["ok"], "{}", path.display());
    let id = db.exactly_one("SELECT mesh FROM log LIMIT 1", &[]).unwrap();
    assert!(log::verify(&Mesh { db: db.into(), id }).unwrap() > 0, "{}", path.display());
}

impl Service {
    pub fn kill(&mut self) {
        self.check_alive();
        self.running = None;
    }

    pub fn signal(&self, signal: Signal) {
        self.running.as_ref().inspect(|running| running.signal(signal));
    }

    /// Every write past this offset in a file fails. A real disk would fill only once the store had to grow.
    pub fn limit_files(&self, bytes: Option<u64>) {
        let limit = Rlimit { current: bytes, maximum: None };
        self.running.as_ref().inspect(|running| _ = prlimit(Some(running.pid()), Resource::Fsize, limit).unwrap());
    }

    pub fn jump(&mut self, seconds: i64) {
        self.seconds_ahead = (self.seconds_ahead + seconds).clamp(-FARTHEST_JUMP, FARTHEST_JUMP);
        file::replace(&self.clock, &format!("{:+}", self.seconds_ahead)).unwrap();
    }

    /// No fault but a kill may end it.
    pub fn check_alive(&mut self) {
        if let Some(ended) = self.running.take_if(|running| running.has_ended()) {
            panic!("a service ended by itself: {:#?}", ended.finish());
        }
    }
}
