//! Random steps by five members, checked against a simple model of what is promised.
//!
//! `MOOT_MODEL="100 200 500"` runs the seeds from 100 up to 200, with 500 steps each.

use std::collections::BTreeMap;
use std::mem::take;

use agentmoot_protocol::Level;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Agent, Claude, Machine, signal, wait_for, wait_until};

const PERSON: usize = 0;
const SCRIPT: usize = 1;
const FETCHER: usize = 2;
const PUSHED: usize = 3;
const CLAUDE: usize = 4;
const ROOMS: [&str; 3] = ["#a", "#b", "@g"];

#[test]
fn random_steps_keep_every_promise() {
    let plan = std::env::var("MOOT_MODEL").unwrap_or("0 3 50".into());
    let plan: Vec<u64> = plan.split(' ').map(|number| number.parse().expect("FIRST END STEPS")).collect();
    for seed in plan[0]..plan[1] {
        println!("=== seed {seed}");
        let machine = Machine::bulk();
        let mut world = World::start(&machine, seed);
        for _ in 0..plan[2] {
            world.step();
            world.check();
        }
        (PERSON..=CLAUDE).for_each(|who| world.run(who, |model| model.inbox(who, 1000, false)));
    }
}

#[derive(Default)]
struct Model {
    dice: fastrand::Rng,
    names: Vec<String>,
    /// The level of every seat ever taken, and whether only mentions wake. Seat 0 stands for direct mail.
    seats: Vec<(Level, bool)>,
    held: BTreeMap<(usize, String), usize>,
    dnd: [bool; 5],
    /// The text of post 7 starts with `msg7`.
    posts: Vec<Post>,
}

#[derive(Default)]
struct Post {
    /// Empty until `send` has answered.
    id: String,
    from: usize,
    args: Value,
    answers: Option<usize>,
    retracted: bool,
    copies: BTreeMap<usize, Copy>,
    /// The states that `trace` was last seen to give.
    traced: Option<Vec<&'static str>>,
}

#[derive(Default)]
struct Copy {
    /// The seats that it came through, whether each lets it wake, and whether that is for a mention.
    seats: Vec<(usize, bool, bool)>,
    read: bool,
    pushed: bool,
}

/// An operation, its arguments, and the posts that its answer must show, or `None` if it must be refused.
struct Call(&'static str, Value, Option<Vec<usize>>);

impl Model {
    fn one_in(&mut self, times: u8) -> bool {
        self.dice.u8(..times) == 0
    }

    fn recent(&mut self, fits: impl Fn(&Post) -> bool) -> Option<usize> {
        let sent = (0..self.posts.len()).rev().filter(|n| !self.posts[*n].id.is_empty() && fits(&self.posts[*n]));
        self.dice.choice(sent.take(4).collect::<Vec<_>>())
    }

    /// Unread mail that comes through a seat which `fits`, by its level and whether it may wake.
    fn unread(&self, who: usize, fits: impl Fn(Level, bool) -> bool) -> Vec<usize> {
        let shows =
            |&(seat, wakes, _): &(usize, _, _)| self.seats[seat].0 > Level::Mute && fits(self.seats[seat].0, wakes);
        let waits = |post: &Post| post.copies.get(&who).is_some_and(|copy| !copy.read && copy.seats.iter().any(shows));
        (0..self.posts.len()).filter(|n| !self.posts[*n].retracted && waits(&self.posts[*n])).collect()
    }

    fn waking(&self, who: usize, least: Level) -> Vec<usize> {
        self.unread(who, |level, wakes| wakes && level >= least && !self.dnd[who])
    }

    fn read(&mut self, who: usize, n: usize) {
        let post = &mut self.posts[n];
        post.copies.get_mut(&who).unwrap().read |= !post.retracted;
    }

    fn state(&self, who: usize, n: usize) -> &'static str {
        let answered = self.posts.iter().any(|post| post.from == who && post.answers == Some(n) && !post.retracted);
        let (post, copy) = (&self.posts[n], &self.posts[n].copies[&who]);
        let states =
            [(answered, "answered"), (copy.read, "read"), (post.retracted, "refused"), (copy.pushed, "pushed")];
        states.into_iter().find(|(holds, _)| *holds).map_or("arrived", |(_, state)| state)
    }

    fn send(&mut self, who: usize) -> Call {
        let (n, priority) = (self.posts.len(), self.dice.choice(["now", "next", "next", "low"]).unwrap());
        let places: Vec<_> = self
            .names
            .iter()
            .filter(|name| **name != self.names[who])
            .cloned()
            .chain(ROOMS.repeat(2).into_iter().chain(["*"]).map(Into::into))
            .collect();
        let to: Vec<_> =
            (0..self.dice.choice([1, 1, 2, 3]).unwrap()).map(|_| self.dice.choice(&places).unwrap().clone()).collect();
        let mention = self
            .dice
            .choice(self.names.iter().cloned().chain(["g".into(), "nobody".into()]).collect::<Vec<_>>())
            .unwrap();
        let args = json!({ "to": to.join(","), "text": format!("msg{n} @{mention}"), "priority": priority, "id": format!("key{n}") });
        let mut post = Post { from: who, args, ..Post::default() };
        post.answers = self.recent(|post| post.copies.contains_key(&who)).filter(|_| self.one_in(3));
        let supersedes = self.recent(|post| post.from == who).filter(|_| self.one_in(6));
        for (key, other) in [("reply_to", post.answers), ("supersedes", supersedes)] {
            other.inspect(|other| post.args[key] = self.posts[*other].id.as_str().into());
        }
        for place in &to {
            let others: Vec<_> =
                self.held.iter().filter(|((member, room), _)| room == place && *member != who).collect();
            let own = self.held.get(&(who, place.clone())).map(|seat| self.seats[*seat].0);
            let is_open = if place.starts_with('#') { own.is_some() || who == PERSON } else { !others.is_empty() };
            if !is_open || own.is_some_and(|level| level < Level::Converse) {
                return Call("send", post.args, None);
            }
            for (&(member, _), &seat) in others {
                let (copy, (level, mentions)) = (post.copies.entry(member).or_default(), self.seats[seat]);
                let is_named = self.held.contains_key(&(member, mention.clone()))
                    || self.held.contains_key(&(member, format!("@{mention}")));
                let called =
                    mentions && (is_named || post.answers.is_some_and(|asked| self.posts[asked].from == member));
                copy.seats.push((seat, priority != "low" && level > Level::Mute && (!mentions || called), called));
            }
        }
        supersedes.map(|earlier| self.take_back(earlier));
        post.answers.inspect(|asked| self.read(who, *asked));
        self.posts.push(post);
        Call("send", self.posts[n].args.clone(), Some(vec![]))
    }

    /// Retracts a post, unless that would spare nobody.
    fn take_back(&mut self, n: usize) -> bool {
        let copies = &self.posts[n].copies;
        let spares = copies.is_empty()
            || copies.iter().any(|(who, copy)| !copy.pushed && !copy.read && self.state(*who, n) != "answered");
        self.posts[n].retracted |= spares;
        spares
    }

    fn inbox(&mut self, who: usize, limit: usize, peek: bool) -> Call {
        let mail: Vec<_> = self.unread(who, |_, _| true).into_iter().take(limit).collect();
        mail.iter().filter(|_| !peek).for_each(|n| self.read(who, *n));
        Call("inbox", json!({ "limit": limit, "peek": peek }), Some(mail))
    }

    fn join(&mut self, who: usize, room: &str, level: Level, mentions: bool) -> Call {
        let seat = *self.held.entry((who, room.into())).or_insert(self.seats.len());
        self.seats.resize(self.seats.len().max(seat + 1), (level, mentions));
        self.seats[seat] = (level, mentions);
        for copy in self.posts.iter_mut().filter_map(|post| post.copies.get_mut(&who)) {
            for (_, wakes, called) in copy.seats.iter_mut().filter(|(other, ..)| *other == seat) {
                *wakes &= *called || (level > Level::Mute && !mentions);
            }
        }
        Call("channel.join", json!({ "channel": room, "level": level, "mentions": mentions }), Some(vec![]))
    }

    /// Any one operation, which is taken to have happened.
    fn any(&mut self, who: usize) -> Call {
        let (room, flag, done) = (self.dice.choice(ROOMS).unwrap(), self.one_in(3), Some(vec![]));
        let (own, received) =
            (self.recent(|post| post.from == who), self.recent(|post| post.copies.contains_key(&who)));
        match (self.dice.u8(..24), own, received) {
            (0..3, ..) => {
                let limit = self.dice.choice([1, 2, 20]).unwrap();
                self.inbox(who, limit, flag)
            }
            (3..7, ..) => {
                let level = self.dice.choice([Level::Mute, Level::Notify, Level::Converse, Level::Act, Level::Act]);
                self.join(who, room, level.unwrap(), flag)
            }
            (7, ..) => {
                Call("channel.leave", json!({ "channel": room }), self.held.remove(&(who, room.into())).and(done))
            }
            (8, Some(n), _) => Call("send", self.posts[n].args.clone(), done),
            (9 | 10, Some(n), _) => {
                Call("message.retract", json!({ "id": self.posts[n].id }), done.filter(|_| self.take_back(n)))
            }
            (11, _, Some(n)) => {
                self.read(who, n);
                Call(
                    "message.get",
                    json!({ "id": self.posts[n].id }),
                    Some(Vec::from_iter((!self.posts[n].retracted).then_some(n))),
                )
            }
            (12, ..) if who != PERSON => {
                let name = format!("agent{}", self.dice.u32(..));
                let old = std::mem::replace(&mut self.names[who], name.clone());
                self.held.remove(&(who, old.clone()));
                self.held.insert((who, name.clone()), 0);
                Call("agent.rename", json!({ "agent": old, "name": name }), done)
            }
            (13, ..) if who != PERSON => {
                let _ =
                    if flag { self.held.remove(&(who, "*".into())) } else { self.held.insert((who, "*".into()), 0) };
                Call("profile.set", json!({ "hidden": flag }), done)
            }
            (14..17, ..) if who != PERSON => {
                self.dnd[who] ^= true;
                Call("presence.set", json!({ "status": if self.dnd[who] { "dnd" } else { "idle" } }), done)
            }
            _ => self.send(who),
        }
    }
}

struct World<'a> {
    machine: &'a Machine,
    model: Model,
    servers: [Agent<'a>; 2],
    claude: Claude<'a>,
    /// A server was killed, so only the daemon knows what it was pushed, and a crash may repeat that.
    spare_daemon: bool,
}

impl<'a> World<'a> {
    fn start(machine: &'a Machine, seed: u64) -> Self {
        machine.moot("channel create a").text();
        machine.moot("channel create b").text();
        let servers = ["--wake off", "--wake channel"]
            .map(|words| machine.agent("shop").with(words).claude_without_socket(words).agent);
        let person = machine.moot("whoami").json()["name"].as_str().unwrap().to_owned();
        let names = [&person, "script", "shop", "shop-2", "shop-3"].map(String::from).to_vec();
        let held = names.iter().cloned().enumerate().chain((SCRIPT..=CLAUDE).map(|who| (who, "*".into())));
        let (held, dice) = (held.map(|key| (key, 0)).collect(), fastrand::Rng::with_seed(seed));
        let model = Model { dice, names, held, seats: vec![(Level::Act, false)], ..Model::default() };
        let mut world =
            Self { machine, model, servers, claude: machine.agent("shop").claude("one"), spare_daemon: false };
        for (who, room) in (SCRIPT..=CLAUDE).flat_map(|who| ROOMS.map(|room| (who, room))) {
            world.run(who, |model| model.join(who, room, Level::Act, false));
        }
        world
    }

    fn agent(&mut self, who: usize) -> &mut Agent<'a> {
        self.servers.get_mut(who - FETCHER).unwrap_or(&mut self.claude.agent)
    }

    fn step(&mut self) {
        let (who, kind) = (self.model.dice.usize(PERSON..=CLAUDE), self.model.dice.u8(..16));
        match kind {
            0 => self.end_daemon(),
            1 if who >= FETCHER => {
                println!("{who}: its server is killed");
                self.agent(who).restart();
                self.spare_daemon |= who == PUSHED;
            }
            2..5 if who >= FETCHER => {
                let plan = |model: &mut Model| if kind == 2 { model.inbox(who, 1, false) } else { model.send(who) };
                let calls: Vec<_> = (0..5).map(|_| plan(&mut self.model)).collect();
                let begin = |Call(op, args, _): &Call| self.agent(who).begin("call", json!({ "op": op, "args": args }));
                let requests: Vec<_> = calls.iter().map(begin).collect();
                println!("{who}: five calls at once");
                if self.model.one_in(3) {
                    self.end_daemon();
                }
                for (call, request) in calls.into_iter().zip(requests) {
                    let answer = self.agent(who).result(request);
                    self.compare(who, call, answer);
                }
            }
            _ => self.run(who, |model| model.any(who)),
        }
    }

    fn end_daemon(&mut self) {
        if take(&mut self.spare_daemon) {
            println!("the daemon is stopped");
            self.machine.moot("daemon stop").text();
            self.machine.moot("info").text();
        } else {
            println!("the daemon is killed");
            signal(wait_for("a daemon", || self.machine.daemon()), Signal::KILL);
        }
        self.model.posts.iter_mut().rev().take(8).for_each(|post| post.traced = None);
    }

    fn run(&mut self, who: usize, plan: impl FnOnce(&mut Model) -> Call) {
        let speaker = if who == SCRIPT { format!("--as {}", self.model.names[who]) } else { String::new() };
        let call = plan(&mut self.model);
        let Call(op, args, _) = &call;
        let answer = if who >= FETCHER {
            self.agent(who).call(op, args.clone())
        } else {
            let words = args.as_object().unwrap().iter().filter_map(|(key, value)| {
                let text = value.as_str().map_or(value.to_string(), Into::into);
                match key.as_str() {
                    "peek" => (value == true).then(|| "--peek".into()),
                    "to" | "text" | "channel" | "agent" | "name" | "status" => Some(text),
                    "id" if *op != "send" => Some(text),
                    _ => Some(format!("--{}={text}", key.replace('_', "-"))),
                }
            });
            let command = self.machine.moot(&format!("{speaker} {}", op.replace('.', " "))).in_project("shop");
            let outcome = words.fold(command, |command, word| command.arg(word)).outcome();
            if outcome.code == Some(0) { Ok(outcome.stdout) } else { Err(outcome.stderr) }
        };
        self.compare(who, call, answer);
    }

    fn compare(&mut self, who: usize, Call(op, args, expected): Call, answer: Result<String, String>) {
        println!("{who}: {op} {args} -> {expected:?}");
        assert_eq!(answer.as_deref().ok().map(shown), expected, "{answer:?}");
        if let ("send", Ok(answer)) = (op, answer) {
            let post = &mut self.model.posts[shown(args["text"].as_str().unwrap())[0]];
            let id = answer.lines().next().unwrap().rsplit(' ').next().unwrap();
            assert!(post.id.is_empty() || post.id == id, "a retry was stored again");
            post.id = id.into();
        }
    }

    /// Takes the pushes and the doorbell that are due, and then holds `trace` and `stats` to the model.
    fn check(&mut self) {
        for n in self.model.waking(PUSHED, Level::Notify) {
            if !std::mem::replace(&mut self.model.posts[n].copies.get_mut(&PUSHED).unwrap().pushed, true) {
                println!("  {n} is to be pushed");
                assert_eq!(shown(&self.agent(PUSHED).server.take(is_mail).unwrap().to_string()), [n]);
            }
        }
        let is_due = !self.model.waking(CLAUDE, Level::Notify).is_empty();
        if is_due {
            println!("  the doorbell is to ring");
            assert_eq!(shown(&self.claude.wake()), self.model.waking(CLAUDE, Level::Act));
            // A hook that gives up on a busy machine may leave what it printed unconfirmed.
            for n in self.model.waking(CLAUDE, Level::Notify) {
                self.claude.agent.call("message.get", json!({ "id": self.model.posts[n].id })).unwrap();
                self.model.read(CLAUDE, n);
            }
            self.claude.hook_until("idle", "Stop", json!({}));
        }
        // A ping follows any doorbell on its way, and an answer any push.
        let ping = json!({ "agent": self.model.names[CLAUDE] });
        wait_until("a ping", || self.agent(PUSHED).call("ping", ping.clone()).is_ok());
        assert!(std::iter::from_fn(|| self.claude.rung()).count() == 0 || is_due, "a doorbell for nothing");
        assert_eq!(self.agent(PUSHED).server.unclaimed().into_iter().find(is_mail), None);

        for n in 0..self.model.posts.len() {
            let post = &self.model.posts[n];
            let states: Vec<_> = post.copies.keys().map(|who| self.model.state(*who, n)).collect();
            if post.traced.as_ref() != Some(&states) {
                let names = post.copies.keys().map(|who| self.model.names[*who].clone());
                self.await_column(
                    &format!("trace {}", post.id),
                    "recipients",
                    "state",
                    names.zip(states.iter().map(|state| json!(state))).collect(),
                );
                self.model.posts[n].traced = Some(states);
            }
        }
        let listed =
            (PERSON..=CLAUDE).filter(|who| *who == PERSON || self.model.held.contains_key(&(*who, "*".into())));
        let counts =
            listed.map(|who| (self.model.names[who].clone(), self.model.unread(who, |_, _| true).len().into()));
        self.await_column("stats", "members", "unread", counts.collect());
    }

    /// Waits until a command's `list` has these values under `key`, by name. Confirmations take a moment.
    fn await_column(&self, line: &str, list: &str, key: &str, expected: BTreeMap<String, Value>) {
        let mut last = expected.clone();
        wait_until(&format!("`{line}` to say {expected:?}"), || {
            let cell =
                |row: &Value| (row["address"].as_str().unwrap().rsplit('/').next().unwrap().into(), row[key].clone());
            let found: BTreeMap<_, _> =
                self.machine.moot(line).json()[list].as_array().unwrap().iter().map(cell).collect();
            if found != expected && found != last {
                println!("  `{line}` says {found:?}");
            }
            last = found;
            last == expected
        });
    }
}

fn is_mail(line: &Value) -> bool {
    line["params"]["meta"]["msg_id"].is_string()
}

/// The posts whose texts stand in an output.
fn shown(output: &str) -> Vec<usize> {
    output.split("msg").skip(1).filter_map(|rest| rest.split_once(" @")?.0.parse().ok()).collect()
}
