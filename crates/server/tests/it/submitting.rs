use agentmoot_protocol::ops::config::Preset;
use agentmoot_protocol::{Code, Name, Span, Visibility, limits, wire};
use agentmoot_team::link::{Down, Shown, Up};
use agentmoot_team::{Act, Author, Content, Joining, PlaceId, Record, Terms};

use crate::hub::on_both;
use crate::machine::{Draft, MEMBER, Machine, enrolling, id, team};

#[test]
fn an_entry_is_the_submitted_bytes_for_its_audience_and_a_digest_for_the_rest() {
    on_both(|hub| {
        let ([mut ann, mut bob, mut cat], channel) = team(hub);
        let (letter, private) = (bob.letter(ann.person(), "for ann"), bob.open("secret", Visibility::Private));
        bob.store(&letter);
        bob.say(private, "for bob");
        let last = bob.say(channel, "for all");
        ann.read_through(last);
        cat.read_through(last);
        assert_eq!(ann.texts, ["for ann", "for all"]);
        assert_eq!(cat.texts, ["for all"]);
        assert_eq!(ann.entries[ann.entries.len() - 3].body, Shown::Record(letter.1));
        assert_eq!([&ann, &cat].map(|it| it.roster.rooms.contains_key(&private)), [true, false]);

        hub.restart(|_| {});
        for live in [ann, bob, cat] {
            assert_eq!(Machine::following(hub, &live.key, live.roster.root).entries, live.entries, "from the store");
        }
    });
}

#[test]
fn a_repeat_is_recognised_and_another_machine_cannot_take_the_id() {
    on_both(|hub| {
        let ([mut ann, mut bob], channel) = team(hub);
        for draft in [ann.letter(channel, "once"), ann.deed(Act::Agree(Terms::default()))] {
            ann.offer(&draft);
            ann.offer(&draft);
            assert!(matches!(ann.next(), Down::Repeated { id, seq, .. } if id == draft.0 && seq == ann.cursor.seq));
            assert_eq!(bob.rejection(&draft), Code::Conflict);
        }
        assert_eq!(bob.texts, ["once"]);
    });
}

#[test]
fn a_bad_record_is_rejected_and_spares_those_around_it() {
    on_both(|hub| {
        let ([ann, mut bob], channel) = team(hub);
        let Up::Enter { deed, .. } = enrolling(&bob.key, bob.roster.root, "bob2", None) else { panic!() };
        let enrolment = Draft(deed.unverified().unwrap().id, wire::encode(&Record::Deed(deed)));
        let topic = Some("x".repeat(limits::DEED));
        let huge = Act::Open { name: Name::known("x"), topic, visibility: Visibility::Public, by: Author::Person };
        let mut forged = bob.deed(Act::Join { who: Author::Person, room: Joining::Channel(channel), role: None });
        *forged.1.last_mut().unwrap() ^= 1;
        let nested = [&b"\x81\xa4deed\x81\xa1x"[..], &[0x91; 100_000]].concat();
        for (draft, code) in [
            (Draft(id(), nested), Code::InvalidInput),
            (Draft(id(), vec![]), Code::InvalidInput),
            (Draft(id(), vec![0; limits::RECORD + 1]), Code::TooLarge),
            (Draft(id(), bob.letter(channel, "other id").1), Code::InvalidInput),
            (ann.letter(channel, "not bob's"), Code::Forbidden),
            (ann.deed(Act::Agree(Terms::default())), Code::Forbidden),
            (bob.deed(Act::Agree(Terms::default())), Code::Forbidden),
            (bob.letter(channel, &"x".repeat(limits::TEXT + 1)), Code::TooLarge),
            (bob.deed(huge), Code::TooLarge),
            (forged, Code::Untrusted),
            (enrolment, Code::InvalidInput),
        ] {
            bob.offer(&bob.letter(channel, "sound"));
            assert_eq!(bob.rejection(&draft), code);
        }
        assert_eq!(bob.texts, ["sound"; 11]);
    });
}

#[test]
fn a_stale_letter_voids_the_rest_of_its_attempt_so_that_order_is_kept() {
    on_both(|hub| {
        let ([mut ann, mut bob], channel) = team(hub);
        let stale = bob.letter(channel, "first");
        let _cat = ann.bring(hub, "cat", MEMBER);
        bob.sync();
        bob.attempt = 3;
        bob.offer(&stale);
        bob.offer(&bob.letter(channel, "second"));
        let Down::Again { attempt: 3, id, head, pause: Span::ZERO, error, .. } = bob.next() else { panic!() };
        assert_eq!((id, head, error.code), (stale.0, bob.cursor.seq, Code::Stale));
        for attempt in [3, 2] {
            bob.attempt = attempt;
            bob.offer(&bob.letter(channel, "late"));
        }
        bob.attempt = 4;
        ["first", "second"].into_iter().for_each(|text| _ = bob.say(channel, text));
        bob.attempt = 0;
        bob.reconnect(hub);
        bob.say(channel, "third");
        assert_eq!(bob.texts, ["first", "second", "third"]);
    });
}

#[test]
fn a_ban_that_races_a_join_holds() {
    on_both(|hub| {
        let ([mut ann, mut bob], _) = team(hub);
        for round in 0..16 {
            let channel = ann.open(&format!("c{round}"), Visibility::Public);
            let ban = |ann: &Machine, user| {
                let room = &ann.roster.rooms[&channel];
                let charter = agentmoot_team::Charter { banned: [user].into(), ..room.charter.clone() };
                ann.deed(Act::Amend { channel, after: room.revision, version: ann.roster.version, charter })
            };
            let join = bob.deed(Act::Join { who: Author::Person, room: Joining::Channel(channel), role: None });
            let first = ban(&ann, bob.user());
            let mut racers = [(&mut ann, &first), (&mut bob, &join)];
            racers.rotate_left(round % 2);
            racers.into_iter().for_each(|(machine, draft)| machine.offer(draft));
            match (ann.outcome(first.0).map_err(|it| *it), bob.outcome(join.0).map_err(|it| *it)) {
                (Ok(_), Err(Down::Rejected { error, .. })) => assert_eq!(error.code, Code::Forbidden),
                (Err(Down::Again { .. }), Ok(_)) => {
                    ann.attempt += 1;
                    ann.store(&ban(&ann, bob.user()));
                }
                other => panic!("{other:?}"),
            }
            assert!(ann.roster.rooms[&channel].charter.seats.is_empty());
        }
    });
}

#[test]
fn a_retraction_erases_its_authors_letter_and_goes_to_those_who_got_it() {
    on_both(|hub| {
        let ([mut ann, mut bob, mut cat], channel) = team(hub);
        let (handle, name) = (id(), Name::known("api"));
        let agent = ann.deed(Act::Agent { handle, name, hidden: false });
        let (sealed, open) = (ann.letter(bob.person(), "oops"), ann.letter(channel, "oops"));
        [&agent, &sealed, &open].into_iter().for_each(|draft| _ = ann.store(draft));
        let retraction = |by: &Machine, from, id| by.write(from, PlaceId::EVERYONE, &Content::Retraction(id));
        assert_eq!(bob.rejection(&retraction(&bob, Author::Person, open.0)), Code::NotFound);
        // This leaves a page with the letters in the hub's memory, for the next follower.
        let _bob = Machine::following(hub, &bob.key, bob.roster.root);
        let done = [sealed.0, open.0].map(|id| retraction(&ann, Author::Person, id));
        assert_eq!(ann.rejection(&retraction(&ann, Author::Agent(handle), open.0)), Code::NotFound);
        done.iter().for_each(|draft| _ = ann.store(draft));
        for earlier in [agent.0, done[0].0, id()] {
            ann.sync();
            assert_eq!(ann.rejection(&retraction(&ann, Author::Person, earlier)), Code::NotFound);
        }
        cat.sync();
        assert_eq!(cat.texts, ["oops", "(retraction)"]);
        for _ in ["from memory", "from the store"] {
            assert_eq!(Machine::following(hub, &bob.key, bob.roster.root).texts, ["(retraction)"; 2]);
            hub.restart(|_| {});
        }
        assert_eq!(hub.count("SELECT count(*) FROM log WHERE length(body) = 0"), 2);
    });
}

#[test]
fn a_machine_past_its_rate_is_asked_to_pause_unless_the_preset_is_bulk() {
    on_both(|hub| {
        let ([mut ann, mut bob], channel) = team(hub);
        let repeat = bob.letter(channel, "again and again");
        bob.store(&repeat);
        // A slow hub earns tokens back as it works, so this goes on until the burst is used up.
        let flood = |bob: &mut Machine| {
            (0..limits::HUB_BURST).for_each(|_| bob.offer(&repeat));
            (0..limits::HUB_BURST).map(|_| bob.next()).find(|frame| !matches!(frame, Down::Repeated { .. }))
        };
        let answer = (0..20).find_map(|_| flood(&mut bob));
        assert!(matches!(answer, Some(Down::Again { pause: limits::HUB_PAUSE, .. })), "{answer:?}");
        ann.say(channel, "another machine has its own rate");

        hub.restart(|op| op.guard_preset = Preset::Bulk);
        bob.reconnect(hub);
        assert!((0..3).all(|_| flood(&mut bob).is_none()));
    });
}

#[test]
fn a_user_past_the_days_deeds_can_still_write_and_remove() {
    let hub = crate::hub::Hub::new(None);
    let ([mut ann, mut bob], channel) = team(&hub);
    // What is refused for another reason counts too, and fills no store.
    let topic = Some("x".repeat(limits::DEED - 1024));
    let visibility = agentmoot_protocol::Visibility::Public;
    let large = Act::Open { name: Name::known("large"), topic, visibility, by: Author::Person };
    let taken = (0..200).take_while(|_| bob.rejection(&bob.deed(large.clone())) != Code::Limited).count();
    assert_eq!(taken, limits::DEEDS_A_DAY as usize / limits::DEED);
    let small = Act::Revoke(agentmoot_team::InviteId(agentmoot_protocol::Seq::END));
    assert!((0..5000).any(|_| {
        bob.attempt += 1;
        bob.offer(&bob.deed(small.clone()));
        matches!(bob.answer(), Down::Rejected { error, .. } if error.code == Code::Limited)
    }));
    ann.open("others-go-on", visibility);
    bob.say(channel, "mail goes on");
    bob.act(Act::RemoveMachine(bob.id()));
}

#[test]
fn notes_past_the_rate_are_dropped_but_the_last_announcement_comes() {
    let hub = crate::hub::Hub::new(None);
    let ([mut ann, mut bob], _) = team(&hub);
    // A hub reads no note, and this one costs as much as sixteen.
    let mut large = bob.note(id());
    large.payload.resize(limits::NOTE - 1, 0);
    let (mesh, to, last) = (crate::hub::TEAM, ann.id(), bob.note(id()));
    let is_dropped = (0..5000).any(|_| {
        bob.wire.send(&Up::Relay { mesh: mesh.clone(), to, id: id(), note: large.clone() });
        bob.sync();
        ann.relay(agentmoot_team::MachineId(agentmoot_protocol::Seq::START));
        let is_dropped = matches!(ann.answer(), Down::Absent { .. });
        if !is_dropped {
            ann.answer();
        }
        is_dropped
    });
    assert!(is_dropped);
    for note in std::iter::repeat_n(large, 100).chain(std::iter::repeat_n(bob.note(id()), 100)).chain([last.clone()]) {
        bob.wire.send(&Up::Announce { mesh: mesh.clone(), note });
    }
    while !matches!(ann.answer(), Down::Note { note, .. } if note.payload == last.payload) {}
}
