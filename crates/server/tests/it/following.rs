use agentmoot_crypto::SecretKey;
use agentmoot_protocol::ops::config::Preset;
use agentmoot_protocol::{Code, Error, Name, Seq, Span, limits};
use agentmoot_team::link::{Cursor, Down, Up};
use agentmoot_team::{Act, Grant};

use crate::hub::{Hub, TEAM, on_both, wait_until};
use crate::machine::{Machine, id, team};
use crate::wire::Wire;

fn ending(hub: &Hub, key: &SecretKey, mesh: Name, after: Cursor) -> Option<Error> {
    let mut wire = Wire::logged_in(hub, key);
    wire.send(&Up::Follow { mesh, after });
    if let Down::Ended { error, .. } = wire.next() { Some(error) } else { None }
}

#[test]
fn a_cursor_must_be_of_this_log_and_a_stranger_cannot_tell_a_mesh_from_none() {
    on_both(|hub| {
        let ([ann], _) = team(hub);
        let Cursor { seq, hash } = ann.cursor;
        for (seq, hash) in [(seq.0, [1; 32]), (seq.0 + 1, hash), (0, hash), (-1, [0; 32]), (i64::MAX, hash)] {
            assert_eq!(ending(hub, &ann.key, TEAM, Cursor { seq: Seq(seq), hash }).unwrap().code, Code::Conflict);
        }
        let stranger = SecretKey::generate();
        let missing = ending(hub, &stranger, Name::known("none"), ann.cursor).unwrap();
        assert_eq!(missing.code, Code::Forbidden);
        for cursor in [ann.cursor, Cursor { seq, hash: [1; 32] }] {
            assert_eq!(ending(hub, &stranger, TEAM, cursor), Some(missing.clone()));
        }
    });
}

#[test]
fn a_request_that_comes_late_on_an_old_connection_does_not_end_the_new_following() {
    on_both(|hub| {
        let ([ann], channel) = team(hub);
        let mut old = Wire::logged_in(hub, &ann.key);
        old.send(&Up::Knock { mesh: TEAM });
        assert!(matches!(old.next(), Down::Door { .. }));
        let mut new = Machine::following(hub, &ann.key, ann.roster.root);
        old.send(&Up::Follow { mesh: TEAM, after: ann.cursor });
        assert!(matches!(old.next(), Down::Ended { error, .. } if error.code == Code::NameTaken));
        new.say(channel, "still here");
    });
}

#[test]
fn a_new_following_ends_the_old_and_the_others_hear_nothing_of_it() {
    on_both(|hub| {
        let ([mut ann, mut old], channel) = team(hub);
        let mut new = Machine::following(hub, &old.key, old.roster.root);
        assert!(matches!(old.next(), Down::Ended { error, .. } if error.code == Code::NameTaken));
        old.offer(&old.letter(channel, "from the old"));
        old.wire.send(&Up::Knock { mesh: TEAM });
        assert!(matches!(old.next(), Down::Door { enrolled: true, .. }));
        drop(old);
        new.say(channel, "from the new");
        new.relay(ann.id());
        assert!(matches!(ann.next(), Down::Note { .. }));
        assert_eq!(ann.texts, ["from the new"]);
        let bob = new.id();
        drop(new);
        assert!(matches!(ann.next(), Down::Gone { machine, .. } if machine == bob));
    });
}

#[test]
fn notes_come_after_the_entries_before_them() {
    on_both(|hub| {
        let ([mut ann, mut bob, cat], _) = team(hub);
        let (key, root, away) = (cat.key.clone(), cat.roster.root, cat.id());
        let mut latest = None;
        for _ in 0..2 {
            // Bob gets only this letter's digest, which the hub may otherwise hold back.
            let (letter, note) = (ann.letter(cat.person(), "hush"), ann.note(id()));
            ann.offer(&letter);
            ann.wire.send(&Up::Announce { mesh: TEAM, note: note.clone() });
            assert!(matches!(bob.next(), Down::Note { note: got, .. } if got.payload == note.payload));
            assert_eq!(ann.outcome(letter.0).unwrap(), bob.cursor.seq);
            latest = Some(note.payload);
        }
        let mut cat = Machine::following(hub, &key, root);
        assert!(matches!(cat.next(), Down::Note { note, .. } if Some(&note.payload) == latest.as_ref()));
        cat.ack();
        cat.sync();
        let has = cat.cursor.seq;
        drop(cat);
        assert!(matches!(bob.next(), Down::Gone { machine, .. } if machine == away));
        let sent = bob.relay(away);
        assert!(
            matches!(bob.next(), Down::Absent { machine, id, has: at, .. } if (machine, id, at) == (away, sent, has))
        );
    });
}

#[test]
fn a_note_of_another_key_or_past_the_limit_ends_the_link() {
    on_both(|hub| {
        let ([mut ann, mut bob], _) = team(hub);
        bob.wire.send(&Up::Announce { mesh: TEAM, note: ann.note(id()) });
        let mut note = ann.note(id());
        note.payload.resize(limits::NOTE + 1, 0);
        assert_eq!(bob.wire.refusal().code, Code::Forbidden);
        assert!(matches!(ann.next(), Down::Gone { .. }));
        ann.wire.send(&Up::Relay { mesh: TEAM, to: ann.id(), id: id(), note });
        assert_eq!(ann.wire.refusal().code, Code::TooLarge);
    });
}

#[test]
fn a_removed_machine_reads_through_its_removal_and_no_further() {
    on_both(|hub| {
        let ([mut ann, mut bob, mut cat], _) = team(hub);
        let second = bob.bring(hub, "bob", Grant::Machine);
        cat.sync();
        // Deeds are shown to all, and need not be made anew after a removal, so these can share a commit.
        let acts = [Act::RemoveUser(bob.user()), Act::RemoveMachine(cat.id()), Act::Agree(Default::default())];
        let deeds = acts.map(|act| ann.deed(act));
        deeds.iter().for_each(|deed| ann.offer(deed));
        let [user, machine, _] = deeds.map(|deed| ann.outcome(deed.0).unwrap());
        for (mut removed, at) in [(bob, user), (second, user), (cat, machine)] {
            assert!(matches!(removed.answer(), Down::Ended { error, .. } if error.code == Code::Forbidden));
            assert_eq!(removed.cursor.seq, at);
            removed.offer(&removed.deed(Act::Retire { handle: id() }));
            removed.wire.send(&Up::Follow { mesh: TEAM, after: removed.cursor });
            assert!(matches!(removed.wire.next(), Down::Ended { error, .. } if error.code == Code::Forbidden));
        }
    });
}

#[test]
fn a_reader_that_stalls_holds_nobody_up_and_then_gets_everything() {
    on_both(|hub| {
        hub.restart(|op| op.guard_preset = Preset::Bulk);
        let ([mut ann, mut slow], channel) = team(hub);
        // Far more than the hub's memory and the system's buffers hold, and then more rows than a page has.
        for number in 0..5 * limits::FEED / limits::TEXT {
            ann.say(channel, &format!("{number:02}").repeat(limits::TEXT / 2));
            slow.wire.ping();
        }
        let small: Vec<_> = (0..1500).map(|number| ann.letter(channel, &number.to_string())).collect();
        small.iter().for_each(|letter| ann.offer(letter));
        for letter in small {
            ann.outcome(letter.0).unwrap();
            slow.wire.ping();
        }
        slow.sync();
        assert!(slow.texts == ann.texts);
        hub.restart(|_| {});
        assert!(Machine::following(hub, &slow.key, slow.roster.root).texts == ann.texts);
    });
}

#[test]
fn others_cannot_get_a_stalled_reader_cut_off_with_notes() {
    on_both(|hub| {
        let ([mut ann, mut slow], channel) = team(hub);
        let mut note = ann.note(id());
        note.payload.resize(limits::NOTE, 0);
        for _ in 0..5 * limits::LINK_BACKLOG / limits::NOTE {
            ann.wire.send(&Up::Announce { mesh: TEAM, note: note.clone() });
            ann.wire.send(&Up::Relay { mesh: TEAM, to: slow.id(), id: id(), note: note.clone() });
            slow.wire.ping();
        }
        assert!(matches!(ann.next(), Down::Absent { machine, .. } if machine == slow.id()));
        let letter = slow.letter(channel, "still linked");
        slow.offer(&letter);
        while let Err(frame) = slow.outcome(letter.0) {
            assert!(matches!(*frame, Down::Note { .. }));
        }
    });
}

#[test]
fn a_machine_that_leaves_its_own_answers_unread_is_cut_off() {
    on_both(|hub| {
        let admin = |number| format!("admin-{number}={}", SecretKey::generate().public());
        hub.restart(|op| op.admin = (0..400).map(admin).collect());
        let ([mut ann, mut deaf], _) = team(hub);
        (0..1500).for_each(|_| deaf.wire.send(&Up::Knock { mesh: TEAM }));
        assert!(matches!(ann.next(), Down::Gone { machine, .. } if machine == deaf.id()));
        deaf.reconnect(hub);
    });
}

#[test]
fn old_letters_are_pruned_once_those_who_need_them_have_them() {
    on_both(|hub| {
        let ([mut ann, mut bob, cat], channel) = team(hub);
        let (root, deeds) = (ann.roster.root, ann.entries.len());
        let letters = |hub: &Hub| hub.count("SELECT count(*) FROM log WHERE is_deed = 0");
        bob.say(channel, "unacked by its sender");
        ann.say(bob.person(), "for bob");
        ann.say(cat.person(), "for cat");
        let inside = ann.cursor;
        (0..300).for_each(|_| _ = ann.say(channel, "open"));
        ann.ack();
        ann.sync();
        hub.restart(|op| op.keep = Span::ZERO);
        wait_until("the open letters to go", || letters(hub) == 3);

        bob.reconnect(hub);
        assert_eq!(bob.texts, ["unacked by its sender", "for bob"]);
        assert!(bob.saw_pruning && bob.cursor == ann.cursor);
        bob.ack();
        wait_until("bob's letters to go", || letters(hub) == 1);
        ann.reconnect(hub);
        ann.act(Act::RemoveUser(cat.user()));
        wait_until("the letter for a removed machine to go", || letters(hub) == 0);
        assert_eq!(ending(hub, &bob.key, TEAM, inside), None);
        let fresh = Machine::following(hub, &bob.key, root);
        assert_eq!((fresh.entries.len(), fresh.cursor), (deeds + 1, ann.cursor));
    });
}
