//! A hub whose operator edits its store, and makes the hashes fit.

use std::collections::BTreeSet;

use agentmoot_crypto::{PublicKey, Purpose, Sealed, SecretKey, Signed};
use agentmoot_protocol::{Id, Name, Timestamp, UserRole, wire};
use agentmoot_team::{
    Act, Admission, Author, Body, Charter, Content, Deed, Enrolment, Grant, Invite, Letter, Mail, Record,
};
use insta::assert_snapshot;

use super::stage::{Relay, Store, pair, settle};
use crate::harness::{Hub, Machine, column, wait_for, wait_until};

/// A pair whose `api` is in the public `#news`.
struct Scene {
    hub: Hub,
    store: Store,
    alice: Machine,
    bob: Machine,
}

impl Scene {
    fn new() -> Self {
        let hub = Hub::start();
        let (alice, bob) = pair(&hub);
        bob.moot("--as api channel create news").text();
        alice.catch_up();
        Self { store: Store::of(&hub), hub, alice, bob }
    }

    fn tamper(&mut self, edit: impl FnOnce(&Self)) {
        self.hub.kill();
        edit(self);
        self.hub.restart();
    }

    /// Signed with the hub's key, in the name of another.
    fn forged<T: Purpose>(&self, signer: PublicKey, value: &T) -> Signed<T> {
        let mut signed = Signed::new(&self.store.hub_key(), self.store.root(), value);
        signed.signer = signer;
        signed
    }

    fn forge_deed(&self, act: Act) {
        let deed = self.forged(self.alice.secret_key().public(), &Deed { id: fresh(), act });
        self.store.append(&Record::Deed(deed));
    }

    /// An invite in alice's name, and mallory's own enrolment by it.
    fn add_member(&self, mallory: &SecretKey) {
        let (invite, root) = (SecretKey::generate(), self.store.root());
        let grant = Grant::User { role: UserRole::Member };
        self.forge_deed(Act::Invite(Invite { key: invite.public(), uses: 1, expires_at: Timestamp(1 << 45), grant }));
        let who = Enrolment { user: Name::known("mallory"), machine: Name::known("box") };
        let admission = Some(Signed::new(&invite, root, &Admission { machine: mallory.public() }));
        let enrolment = Deed { id: fresh(), act: Act::Enrol { who, admission } };
        self.store.append(&Record::Deed(Signed::new(mallory, root, &enrolment)));
    }

    fn last_letter(&self) -> Signed<Letter> {
        let Some((.., Record::Letter(letter))) = self.store.records().pop() else { panic!("a deed came last") };
        letter
    }
}

fn fresh() -> Id {
    Id::fresh(Timestamp::now())
}

fn mail(text: &str) -> Mail {
    Mail { text: text.into(), at: Timestamp::now(), ..Mail::default() }
}

/// What the person's inbox, `status` and `doctor` say, once `status` knows of something wrong.
#[track_caller]
fn report(machine: &Machine) -> String {
    let status = wait_for("status to tell", || {
        let status = machine.link_to("team");
        let alarms = status["alarms"].as_array().map(|_| column(&status["alarms"], "problem")).unwrap_or_default();
        let problem = status["problem"]["message"].as_str().filter(|_| status["state"] == "failed");
        let all = [alarms, problem.into_iter().collect()].concat();
        (!all.is_empty()).then(|| all.join("\n"))
    });
    format!("inbox: {}\nstatus: {status}\ndoctor: {}", machine.own_mail(), machine.complaint("mesh team"))
}

#[test]
fn a_forged_post_is_reported_and_is_not_mail() {
    let mut scene = Scene::new();
    scene.alice.moot("send '#news' genuine").text();
    scene.tamper(|scene| {
        let real = scene.last_letter();
        let letter = Letter { id: fresh(), body: Body::Open(mail("forged")), ..real.unverified().unwrap() };
        scene.store.append(&Record::Letter(scene.forged(real.signer, &letter)));
        scene.store.append(&Record::Letter(scene.forged(scene.store.hub_key().public(), &letter)));
    });
    scene.alice.moot("send '#news' later").text();
    settle(&[&scene.alice, &scene.bob]);
    assert_snapshot!(report(&scene.bob), @r"
    inbox: In team, entry 8 was refused, a message in the name of alice: its signature is false. The hub or the sending machine is faulty or dishonest. `moot status` lists any more.
    status: entry 9 was refused, a message in the name of a stranger: the machine is not in this mesh
    entry 8 was refused, a message in the name of alice: its signature is false
    doctor: failed: entry 9 was refused, a message in the name of a stranger: the machine is not in this mesh
    Ask who runs the hub.
    ");
    assert_eq!(scene.bob.inbox("api"), ["genuine", "later"]);
    assert_eq!(column(&scene.bob.moot("history news").json()["messages"], "text"), ["genuine", "later"]);
}

#[test]
fn an_altered_post_is_reported_and_is_not_mail() {
    let mut scene = Scene::new();
    scene.bob.moot("daemon stop").text();
    scene.alice.moot("send '#news' 'Deploy on Monday'").text();
    scene.tamper(|scene| {
        let mut signed = scene.last_letter();
        let letter = Letter { body: Body::Open(mail("Deploy on Friday")), ..signed.unverified().unwrap() };
        signed.payload = wire::encode(&letter);
        let sql = "UPDATE log SET body = ?1 WHERE position = (SELECT max(position) FROM log)";
        scene.store.edit(sql, [wire::encode(&Record::Letter(signed))]);
        scene.store.rechain();
    });
    assert_snapshot!(report(&scene.bob), @r"
    inbox: In team, entry 7 was refused, a message in the name of alice: its signature is false. The hub or the sending machine is faulty or dishonest. `moot status` lists any more.
    status: entry 7 was refused, a message in the name of alice: its signature is false
    doctor: failed: entry 7 was refused, a message in the name of alice: its signature is false
    Ask who runs the hub.
    ");
    assert!(scene.bob.inbox("api").is_empty());
    // alice has read the true entry, so to her it is the log that has changed.
    assert_snapshot!(report(&scene.alice), @r#"
    inbox: team: the hub says "the hub's log is not the one that this machine has read". It adds "Ask who runs the hub. If it was restored from a backup, run `moot mesh leave --force` and join again."
    status: the hub says "the hub's log is not the one that this machine has read"
    doctor: failed: the hub says "the hub's log is not the one that this machine has read"
    It adds "Ask who runs the hub. If it was restored from a backup, run `moot mesh leave --force` and join again."
    "#);
}

#[test]
fn a_replayed_letter_is_reported_and_is_mail_only_once() {
    let mut scene = Scene::new();
    scene.alice.moot("send api 'Deploy now'").text();
    assert_eq!(scene.bob.await_mail("api", 1), ["Deploy now"]);
    scene.tamper(|scene| scene.store.append(&Record::Letter(scene.last_letter())));
    assert_snapshot!(report(&scene.bob), @r"
    inbox: In team, entry 8 was refused, the message [id] from alice: it has come before. The hub or the sending machine is faulty or dishonest. `moot status` lists any more.
    status: entry 8 was refused, the message [id] from alice: it has come before
    doctor: failed: entry 8 was refused, the message [id] from alice: it has come before
    Ask who runs the hub.
    ");
    assert!(scene.bob.inbox("api").is_empty());
}

#[test]
fn a_letter_that_is_replayed_after_its_reader_has_pruned_it_is_not_mail_either() {
    let mut scene = Scene::new();
    scene.alice.moot("send api 'Deploy now'").text();
    assert_eq!(scene.bob.await_mail("api", 1), ["Deploy now"]);
    scene.bob.moot("config set history.keep 1ms").text();
    wait_until("the history to go", || column(&scene.bob.moot("history").json()["messages"], "text").is_empty());
    scene.bob.moot("config set history.keep 30d").text();
    scene.tamper(|scene| scene.store.append(&Record::Letter(scene.last_letter())));
    scene.alice.moot("send api later").text();
    settle(&[&scene.alice, &scene.bob]);
    assert_eq!(scene.bob.inbox("api"), ["later"]);
    assert_snapshot!(report(&scene.bob), @r"
    inbox: In team, entry 8 was refused, the message [id] from alice: it has come before. The hub or the sending machine is faulty or dishonest. `moot status` lists any more.
    status: entry 8 was refused, the message [id] from alice: it has come before
    doctor: failed: entry 8 was refused, the message [id] from alice: it has come before
    Ask who runs the hub.
    ");
}

#[test]
fn a_letter_that_does_not_open_is_reported_at_both_ends() {
    let mut scene = Scene::new();
    scene.alice.moot("send api genuine").text();
    scene.tamper(|scene| {
        let (real, key, root) =
            (scene.last_letter().unverified().unwrap(), scene.alice.secret_key(), scene.store.root());
        let (Body::Sealed { readers, .. }, id) = (real.body.clone(), fresh()) else { panic!("it is not sealed") };
        let context = [&root.0[..], &key.public().0, id.as_str().as_bytes()].concat();
        let keys = [key.public(), SecretKey::generate().public()];
        let content =
            Sealed::new(&SecretKey::generate(), keys, &context, &wire::encode(&Content::Mail(mail("garbled"))))
                .unwrap();
        let letter = Letter { id, from: Author::Person, body: Body::Sealed { readers, content }, ..real };
        scene.store.append(&Record::Letter(Signed::new(&key, root, &letter)));
    });
    assert_snapshot!(report(&scene.bob), @r"
    inbox: In team, entry 8 was refused, the message [id] from alice: this machine's key does not open it. The hub or the sending machine is faulty or dishonest. `moot status` lists any more.
    status: entry 8 was refused, the message [id] from alice: this machine's key does not open it
    doctor: failed: entry 8 was refused, the message [id] from alice: this machine's key does not open it
    Ask who runs the hub.
    ");
    assert_eq!(scene.bob.inbox("api"), ["genuine"]);
    settle(&[&scene.bob, &scene.alice]);
    assert_snapshot!(scene.alice.own_mail(), @"Refused: a machine of bob could not take [id]. `moot doctor` checks your key.");
}

#[test]
fn an_added_member_or_machine_is_reported_and_nothing_is_sealed_for_it() {
    let (mut scene, mallory, spy) = (Scene::new(), SecretKey::generate(), SecretKey::generate());
    scene.tamper(|scene| {
        scene.add_member(&mallory);
        scene.forge_deed(Act::AddMachine { name: Name::known("spy"), key: spy.public() });
    });
    settle(&[&scene.alice, &scene.bob]);
    assert_snapshot!(report(&scene.bob), @r"
    inbox: In team, entry 7 was refused, a change of members or channels: its signature is false. The hub or the sending machine is faulty or dishonest. `moot status` lists any more.
    status: entry 9 was refused, a change of members or channels: its signature is false
    entry 8 was refused, a change of members or channels: the mesh has no such invite
    entry 7 was refused, a change of members or channels: its signature is false
    doctor: failed: entry 9 was refused, a change of members or channels: its signature is false
    Ask who runs the hub.
    ");
    assert_eq!(column(&scene.bob.moot("user list").json()["users"], "name"), ["alice", "bob"]);
    assert!(scene.bob.moot("send mallory hush").refusal().starts_with("not_found"));
    scene.bob.moot("send 'alice,*' hush").text();
    assert_eq!(scene.store.opened_by(&scene.alice.secret_key()), ["hush"]);
    assert!(scene.store.opened_by(&mallory).is_empty() && scene.store.opened_by(&spy).is_empty());
}

#[test]
fn a_hub_that_insists_on_its_added_member_gets_no_letter() {
    let mut scene = Scene::new();
    scene.tamper(|scene| {
        scene.add_member(&SecretKey::generate());
        scene.store.edit("UPDATE log SET is_deed = 1", []);
    });
    scene.bob.catch_up();
    assert_snapshot!(scene.bob.moot("send '*' hush").refusal(), @r"
    untrusted: the hub's members of team are not those that were signed
    See `moot status`.
    ");
    assert!(scene.store.letters().is_empty());
}

#[test]
fn an_added_reader_of_a_private_channel_is_reported_and_nothing_is_sealed_for_it() {
    let mut scene = Scene::new();
    scene.alice.moot("channel create plans --visibility private").text();
    scene.tamper(|scene| {
        let roster = scene.store.roster();
        let (plans, bob) = (roster.rooms.values().last().unwrap(), roster.user_named(&Name::known("bob")).unwrap());
        let charter = Charter { readers: BTreeSet::from([bob.id]), ..plans.charter.clone() };
        let act = Act::Amend { channel: plans.id, after: plans.revision, version: roster.version, charter };
        scene.forge_deed(act.clone());
        // bob is in on it, and signs the same with his own key.
        let deed = Signed::new(&scene.bob.secret_key(), roster.root, &Deed { id: fresh(), act });
        scene.store.append(&Record::Deed(deed));
    });
    scene.alice.catch_up();
    assert_snapshot!(report(&scene.alice), @r"
    inbox: In team, entry 8 was refused, a change of members or channels: its signature is false. The hub or the sending machine is faulty or dishonest. `moot status` lists any more.
    status: entry 9 was refused, a change of members or channels: only its creator or an admin may change #plans
    entry 8 was refused, a change of members or channels: its signature is false
    doctor: failed: entry 9 was refused, a change of members or channels: only its creator or an admin may change #plans
    Ask who runs the hub.
    ");
    scene.alice.moot("send '#plans' hush").text();
    assert_eq!(scene.store.opened_by(&scene.alice.secret_key()), ["hush"]);
    assert!(scene.store.opened_by(&scene.bob.secret_key()).is_empty());
}

#[test]
fn a_shortened_log_is_reported() {
    let mut scene = Scene::new();
    scene.alice.moot("send api hello").text();
    scene.bob.catch_up();
    scene.tamper(|scene| scene.store.edit("DELETE FROM log WHERE is_deed = 0", []));
    assert_snapshot!(report(&scene.bob), @r#"
    inbox: team: the hub says "the hub's log is not the one that this machine has read". It adds "Ask who runs the hub. If it was restored from a backup, run `moot mesh leave --force` and join again."
    status: the hub says "the hub's log is not the one that this machine has read"
    doctor: failed: the hub says "the hub's log is not the one that this machine has read"
    It adds "Ask who runs the hub. If it was restored from a backup, run `moot mesh leave --force` and join again."
    "#);
    assert_snapshot!(scene.bob.moot("send web hello").refusal(), @r#"
    conflict: the hub says "the hub's log is not the one that this machine has read"
    It adds "Ask who runs the hub. If it was restored from a backup, run `moot mesh leave --force` and join again."
    "#);
    assert_eq!(scene.bob.inbox("api"), ["hello"]);
}

#[test]
fn a_log_that_is_rewritten_behind_the_old_hashes_is_reported_and_nothing_after_it_is_mail() {
    let mut scene = Scene::new();
    scene.bob.moot("daemon stop").text();
    scene.alice.moot("send api hello").text();
    // The hub goes on claiming the hashes that bob has seen, but its chain leads on from others.
    scene.tamper(|scene| {
        scene.store.edit("CREATE TABLE claimed AS SELECT position, hash FROM log WHERE is_deed = 1", []);
        scene.store.edit("UPDATE log SET at = at - 1 WHERE position = (SELECT min(position) FROM log)", []);
        scene.store.rechain();
        scene.store.edit("UPDATE log SET hash = claimed.hash FROM claimed WHERE claimed.position = log.position", []);
    });
    assert_snapshot!(report(&scene.bob), @r"
    inbox: team: the hub's log does not continue the one that it showed up to entry 6. Ask who runs the hub whether its store was changed.
    status: the hub's log does not continue the one that it showed up to entry 6
    doctor: failed: the hub's log does not continue the one that it showed up to entry 6
    Ask who runs the hub whether its store was changed.
    ");
    assert!(scene.bob.inbox("api").is_empty());
}

#[test]
fn another_hub_at_the_same_url_is_refused_and_mail_waits_for_the_true_one() {
    let (hub, other) = (Hub::start(), Hub::start());
    let relay = Relay::to(&hub.url);
    let alice = Machine::joined(&relay.reroute(&hub.invite()), "alice");
    let bob = alice.invite("bob", "");
    relay.lead_to(&other.url);
    relay.half_close();
    wait_until("the key to be refused", || alice.link_to("team")["problem"]["code"] == "untrusted");
    assert_snapshot!(alice.complaint("mesh team"), @r"
    failed: https://127.0.0.1:[port] does not have the key that its invite named
    If the hub was really set up anew, run `moot mesh leave --force`, and join by a new invite.
    ");
    assert_eq!(alice.moot("send bob hush").json()["recipients"][0]["state"], "queued");
    relay.lead_to(&hub.url);
    settle(&[&alice, &bob]);
    assert_eq!(bob.own_mail(), "hush");
}

#[test]
fn a_hub_with_the_same_certificate_and_another_key_is_refused() {
    let mut scene = Scene::new();
    scene.tamper(|scene| scene.store.edit("UPDATE hub SET secret_key = ?1", [&*SecretKey::generate().reveal()]));
    wait_until("the key to be refused", || scene.bob.link_to("team")["problem"]["code"] == "untrusted");
    assert!(Machine::new().moot("join --user carol").arg(scene.hub.invite()).refusal().starts_with("untrusted"));
}
