use agentmoot_crypto::SecretKey;
use agentmoot_protocol::{Code, Visibility, limits};
use agentmoot_team::link::{Cursor, Down, Up};
use agentmoot_team::{Act, Author, Terms};
use agentmoot_testbed::Postgres;

use crate::hub::{Hub, TEAM, on_both, wait_until};
use crate::machine::{MEMBER, Machine, enrolling, enter, team};
use crate::wire::Wire;

#[test]
fn a_restarted_hub_is_the_same_hub_with_the_same_roster() {
    on_both(|hub| {
        let ([mut ann, bob], channel) = team(hub);
        let (secret, letter, before) = (ann.invite(MEMBER), ann.letter(channel, "before"), hub.link().hub);
        ann.store(&letter);
        ann.act(Act::RemoveUser(bob.user()));
        let (gone, root) = ({ bob }.key, ann.roster.root);
        hub.restart(|_| {});
        assert_eq!((hub.link().hub.identity, hub.link().hub.certificate), (before.identity, before.certificate));
        ann.reconnect(hub);
        ann.offer(&letter);
        assert!(matches!(ann.next(), Down::Repeated { .. }));
        assert_eq!(enter(hub, &gone, &enrolling(&gone, root, "bob", None)), Err(Code::Forbidden));
        let key = SecretKey::generate();
        assert_eq!(enter(hub, &key, &enrolling(&key, root, "cat", Some(secret))), Ok(root));
        ann.sync();
        ann.say(channel, "after");
        assert_eq!(ann.texts, ["before", "after"]);
    });
}

#[test]
fn a_hub_that_drains_says_so_and_delivers_all_that_it_stored() {
    on_both(|hub| {
        let ([mut ann, mut bob], channel) = team(hub);
        assert_eq!(["/health", "/ready"].map(|path| hub.get(path)), [200, 200]);
        let letters: Vec<_> = (0..200).map(|number| ann.letter(channel, &number.to_string())).collect();
        letters.iter().for_each(|letter| ann.offer(letter));
        ann.outcome(letters[0].0).unwrap();
        let thread = hub.signal().unwrap();
        // The links that are still open keep the hub from ending.
        wait_until("the drain", || hub.get("/ready") == 503);
        assert_eq!(["/health", "/link"].map(|path| hub.get(path)), [200, 503]);
        for machine in [&mut ann, &mut bob] {
            assert!(matches!(machine.next(), Down::Refused(error) if error.code == Code::Unavailable));
        }
        thread.join().unwrap();
        let stored = hub.count("SELECT count(*) FROM log WHERE is_deed = 0");
        assert_eq!([ann.texts.len(), bob.texts.len()], [stored; 2]);
    });
}

#[test]
fn a_failed_commit_changes_nothing_and_is_made_again() {
    on_both(|hub| {
        let ([mut ann], channel) = team(hub);
        let (name, visibility) = ("new".parse().unwrap(), Visibility::Public);
        let open = ann.deed(Act::Open { name, topic: None, visibility, by: Author::Person });
        // The roster admits the deed, and then its row is refused, like any second row of a deed by ann.
        let db = hub.db();
        db.run("CREATE UNIQUE INDEX obstacle ON log (machine) WHERE position % 1024 > 1", &[]).unwrap();
        ann.offer(&open);
        ann.offer(&ann.letter(channel, "too early"));
        let Down::Again { id, pause: limits::HUB_PAUSE, error, .. } = ann.next() else { panic!() };
        assert_eq!((id, error.code), (open.0, Code::Unavailable));
        db.run("DROP INDEX obstacle", &[]).unwrap();
        ann.attempt += 1;
        ann.store(&open);
        assert_eq!((ann.roster.rooms.len(), ann.texts.len()), (2, 0));
    });
}

#[test]
fn a_hub_catches_up_with_what_was_stored_without_it() {
    on_both(|hub| {
        let ([mut ann, mut bob, mut cat], channel) = team(hub);
        let mut twin = Hub::new(None);
        twin.stop();
        let (own, shared) = (twin.folder.path().join("hub.db"), hub.folder.path().join("hub.db"));
        std::fs::remove_file(&own).and_then(|()| std::os::unix::fs::symlink(shared, own)).unwrap();
        twin.restart(|op| op.database_url = hub.op.database_url.clone());
        let mut elsewhere = Machine::following(&twin, &ann.key, ann.roster.root);
        let removal = elsewhere.act(Act::RemoveUser(cat.user()));
        elsewhere.say(channel, "by the twin");

        bob.offer(&bob.letter(channel, "stale"));
        assert!(matches!(bob.answer(), Down::Again { .. }));
        assert!(matches!(cat.next(), Down::Ended { .. }) && cat.cursor.seq == removal);
        ann.sync();
        ann.say(channel, "by the first");
        assert_eq!(ann.texts, ["by the twin", "by the first"]);
    });
}

#[test]
fn a_store_that_goes_back_under_a_running_hub_is_noticed() {
    on_both(|hub| {
        let ([mut ann], _) = team(hub);
        hub.db().run("DELETE FROM log WHERE position % 1024 > 1", &[]).unwrap();
        ann.offer(&ann.deed(Act::Agree(Terms::default())));
        assert_eq!(ann.wire.refusal().code, Code::Unavailable);
        let mut wire = Wire::logged_in(hub, &ann.key);
        wire.send(&Up::Follow { mesh: TEAM, after: ann.cursor });
        assert!(matches!(wire.next(), Down::Ended { error, .. } if error.code == Code::Conflict));
        let rewound = Machine::following(hub, &ann.key, ann.roster.root);
        assert_eq!(rewound.entries, ann.entries[..1]);
    });
}

#[test]
fn while_postgresql_is_away_the_hub_is_not_ready_and_loses_nothing() {
    let hub = &mut Hub::new(Some(Postgres::launch()));
    let ([mut ann, mut bob], channel) = team(hub);
    ann.say(channel, "before");
    hub.postgres.as_mut().unwrap().stop();
    let letter = ann.letter(channel, "during");
    ann.offer(&letter);
    assert!(matches!(ann.next(), Down::Again { error, .. } if error.code == Code::Unavailable));
    wait_until("the hub to notice", || hub.get("/ready") == 503);
    assert_eq!(hub.get("/health"), 200);
    let mut wire = Wire::logged_in(hub, &bob.key);
    wire.send(&Up::Follow { mesh: TEAM, after: Cursor::default() });
    assert_eq!(wire.refusal().code, Code::Unavailable);

    hub.postgres.as_mut().unwrap().start();
    wait_until("the hub to be ready", || hub.get("/ready") == 200);
    ann.attempt += 1;
    let seq = ann.store(&letter);
    bob.read_through(seq);
    assert_eq!(bob.texts, ["before", "during"]);
    drop(ann);
    hub.restart(|_| {});
    assert_eq!(Machine::following(hub, &bob.key, bob.roster.root).entries, bob.entries);
}
