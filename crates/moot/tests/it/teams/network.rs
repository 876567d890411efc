//! Three machines of two people and their hub, each in a network namespace of its own.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use agentmoot_hub::Location;
use agentmoot_testbed::Postgres;
use serde_json::json;

use super::stage::{Lan, Store, holds, settle};
use crate::harness::{Agent, Machine, Running, wait_until};

const NAMES: [&str; 3] = ["web", "docs", "api"];
/// The number of bob's machine on the network.
const BOB: usize = 4;

#[test]
fn sealed_mail_outlasts_a_partition_and_crashes_with_the_hub_on_sqlite() {
    let mut lan = Lan::new();
    let hub = lan.machine();
    check(&mut lan, &hub, "");
    check_secrecy(&Store(Location::File(hub.home.join("data/hub.db"))), &[&hub.folder("")]);
}

#[test]
fn sealed_mail_outlasts_a_partition_and_crashes_with_the_hub_on_postgresql() {
    let (mut lan, postgres) = (Lan::new(), Postgres::launch());
    let (hub, url) = (lan.machine(), postgres.url());
    // In its user namespace the hub may not enter another user's folder, so the socket gets a second name.
    let (server, folder) = url.split_once("host=").unwrap();
    fs::hard_link(Path::new(folder).join(".s.PGSQL.5432"), hub.home.join(".s.PGSQL.5432")).unwrap();
    check(&mut lan, &hub, &format!("--database-url {server}host={}", hub.home.display()));
    check_secrecy(&Store(Location::Postgres(url.clone())), &[&hub.folder(""), Path::new(folder)]);
}

fn check(lan: &mut Lan, host: &Machine, flags: &str) {
    let mut hub = serve(host, flags);
    let [desk, laptop, bob] = [(); 3].map(|()| lan.machine());
    let invite = fs::read_to_string(host.home.join("invite")).unwrap();
    desk.moot("join --user alice --machine desk").arg(invite).text();
    laptop.moot("join --machine laptop").arg(desk.link("machine invite")).text();
    bob.moot("join --user bob --machine box").arg(desk.link("invite create")).text();
    desk.catch_up();
    desk.moot("channel create plans --visibility private").text();
    desk.moot("acl add --channel plans bob").text();
    let machines = [&desk, &laptop, &bob];
    for (machine, name) in machines.into_iter().zip(NAMES) {
        machine.staff(&[name]);
        machine.catch_up();
        ["#plans", "@crew"].iter().for_each(|room| drop(machine.moot("channel join --as").arg(name).arg(room).text()));
    }
    settle(&machines);
    let agents = machines.into_iter().zip(NAMES);
    let agents = agents.map(|(machine, name)| machine.agent("home").with("--wake off --as").with(name).start());
    let mut traffic = Traffic { agents: agents.collect(), sent: 0, due: BTreeMap::new() };

    traffic.round(|| {});
    traffic.round(|| lan.cut(BOB));
    assert!(traffic.round(|| {})[2].iter().all(|answer| answer.contains("queued")));
    traffic.round(|| bob.crash());
    traffic.round(|| lan.mend(BOB));
    settle(&machines);
    traffic.round(|| drop(hub));
    traffic.round(|| desk.crash());
    hub = serve(host, flags);
    settle(&machines);
    for machine in machines {
        traffic.round(|| machine.crash());
    }
    desk.moot("channel create news").text();
    desk.moot("send '#news' common-knowledge").text();
    settle(&machines);

    for (reader, agent) in NAMES.into_iter().zip(&mut traffic.agents) {
        let mail: Vec<_> =
            std::iter::repeat_with(|| agent.inbox()).take_while(|mail| !mail.is_empty()).flatten().collect();
        let from = |sender: &str| Vec::from_iter(mail.iter().filter(|text| text.contains(sender)).cloned());
        for sender in NAMES.into_iter().filter(|sender| *sender != reader) {
            assert_eq!(from(sender), traffic.due[&(sender, reader)], "from {sender} to {reader}");
        }
        assert!(from(reader).is_empty());
    }
    machines.iter().for_each(|machine| drop(machine.moot("doctor").text()));
    drop(hub);
}

fn check_secrecy(store: &Store, folders: &[&Path]) {
    let is_kept = |text| folders.iter().any(|folder| holds(folder, text));
    assert!(is_kept("common-knowledge") && !is_kept("hush-hush"));
    assert!(store.letters().len() > 100 && store.opened_by(&store.hub_key()).is_empty());
}

fn serve(host: &Machine, flags: &str) -> Running {
    let line = format!("serve --bind 192.0.2.1:7411 --data-dir data --invite-file invite --guard-preset bulk {flags}");
    let hub = host.moot(&line).spawn();
    wait_until("the hub to serve", || !hub.printed().is_empty());
    hub
}

struct Traffic<'a> {
    agents: Vec<Agent<'a>>,
    sent: usize,
    /// By sender and reader.
    due: BTreeMap<(&'static str, &'static str), Vec<String>>,
}

impl Traffic<'_> {
    /// Each agent sends to every kind of address, and `mishap` strikes meanwhile. Returns each one's answers.
    fn round(&mut self, mishap: impl FnOnce()) -> Vec<Vec<String>> {
        let mut calls = [(); 3].map(|()| Vec::new());
        for to in [&NAMES[..], &["@crew", "#plans", "*"]].concat().repeat(2) {
            for (index, sender) in NAMES.into_iter().enumerate().filter(|(_, sender)| *sender != to) {
                self.sent += 1;
                let text = format!("hush-hush {} from {sender}", self.sent);
                calls[index].push(self.agents[index].begin("send", json!({ "to": to, "text": text })));
                let readers = NAMES.into_iter().filter(|reader| *reader == to || !NAMES.contains(&to));
                readers.for_each(|reader| self.due.entry((sender, reader)).or_default().push(text.clone()));
            }
        }
        // The first answer shows that the rest is under way.
        self.agents[0].result(calls[0].remove(0)).unwrap();
        mishap();
        let answers = |(agent, calls): (&mut Agent, Vec<u64>)| {
            calls.into_iter().map(|call| agent.result(call).unwrap()).collect()
        };
        self.agents.iter_mut().zip(calls).map(answers).collect()
    }
}
