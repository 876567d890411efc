//! What a hub can make of the requests that it carries.

use agentmoot_crypto::{Sealed, Signed};
use agentmoot_protocol::{Id, Timestamp};
use agentmoot_team::link::{Down, Note};
use insta::assert_snapshot;

use super::machines_by;
use crate::harness::{Hub, Machine, catch_up_all};
use crate::teams::stage::{Store, Turncoat};

fn scene(hub: &Hub) -> (Machine, Machine, Turncoat) {
    let turncoat = Turncoat::before(hub);
    let (laptop, desk) = machines_by(hub, |link| turncoat.reroute(link));
    desk.grant("watch,type,spawn --machine box");
    (laptop, desk, turncoat)
}

/// What `api` has been typed, once all that was played before has been dealt with.
#[track_caller]
fn typed(desk: &Machine) -> String {
    desk.catch_up();
    desk.moot("type api").arg("end\n").text();
    desk.await_output("api", "end").replace('\n', " ")
}

#[test]
fn a_hub_reads_nothing_and_plays_nothing_again_even_after_a_restart() {
    let hub = Hub::start();
    let (laptop, desk, turncoat) = scene(&hub);
    laptop.moot("type desk/api").arg("hunter2\n").text();
    laptop.await_output("desk/api", "hunter2");
    laptop.moot("spawn --machine desk --name hunter2 --env KEY=hunter2 -- cat").text();
    desk.moot("kill hunter2").text();
    // tmux remembers the latest strokes itself, which must not be what saves it.
    desk.moot("kill api").text();
    desk.spawn("api", super::ECHO);
    desk.await_output("api", "ready");

    let notes = turncoat.books().notes.clone();
    let requests = turncoat.books().requests.clone();
    assert!(requests.len() >= 3 && notes.len() > requests.len());
    for restarts in [false, true] {
        if restarts {
            desk.crash();
            desk.catch_up();
        }
        requests.iter().chain(&notes).for_each(|frame| turncoat.play(frame));
        desk.catch_up();
    }
    assert_eq!((typed(&desk), desk.fleet()), ("ready end ".into(), vec!["api".into()]));
    assert!(!turncoat.books().overheard.concat().windows(7).any(|bytes| bytes == b"hunter2"));
}

#[test]
fn a_hub_cannot_reorder_what_is_typed() {
    let hub = Hub::start();
    let (laptop, desk, turncoat) = scene(&hub);
    turncoat.books().withholds_requests = true;
    let (first, _waiting) = turncoat.catch(|| laptop.moot("type desk/api").arg("first\n").spawn());
    let (second, typing) = turncoat.catch(|| laptop.moot("type desk/api").arg("second\n").spawn());
    [&second, &first, &second].into_iter().for_each(|frame| turncoat.play(frame));
    // On a slow machine the second has a pass of its own, which voids the first.
    match typing.finish() {
        outcome if outcome.code == Some(0) => assert_eq!(typed(&desk), "ready second end "),
        outcome => {
            assert!(outcome.stderr.contains("late or out of turn"), "{outcome:?}");
            assert_eq!(typed(&desk), "ready end ");
        }
    }
}

#[test]
fn a_hub_can_neither_alter_a_request_nor_sign_one() {
    let hub = Hub::start();
    let (laptop, desk, turncoat) = scene(&hub);
    turncoat.books().withholds_requests = true;
    let (request, typing) = turncoat.catch(|| laptop.moot("type desk/api").arg("true\n").spawn());
    let (Down::Note { mesh, note }, store) = (request.clone(), Store::of(&hub)) else { unreachable!() };
    let Ok(Note::Sealed { id, content }) = note.unverified() else { unreachable!() };

    // Even one that had learnt the pass, as here with the desk's key, lacks the asker's signature.
    let context = |id: Id| [&store.root().0[..], &note.signer.0, id.as_str().as_bytes()].concat();
    let mut words = content.open(0, &desk.secret_key(), &context(id)).unwrap();
    let place = words.windows(5).position(|bytes| bytes == b"true\n").unwrap();
    words[place..][..4].copy_from_slice(b"fake");
    let id = Id::fresh(Timestamp::now());
    let content = Sealed::new(&store.hub_key(), [desk.secret_key().public()], &context(id), &words).unwrap();
    let own = Signed::new(&store.hub_key(), store.root(), &Note::Sealed { id, content });
    let (mut borrowed, mut altered) = (own.clone(), note.clone());
    (borrowed.signer, altered.payload) = (note.signer, own.payload.clone());
    for note in [own, borrowed, altered] {
        turncoat.play(&Down::Note { mesh: mesh.clone(), note });
    }
    turncoat.play(&request);
    typing.finish().success();
    assert_eq!(typed(&desk), "ready true end ");
}

#[test]
fn a_request_whose_answer_is_lost_is_said_to_be_in_doubt_and_is_not_sent_again() {
    let hub = Hub::start();
    let (laptop, desk, turncoat) = scene(&hub);
    turncoat.books().swallows_answers = true;
    let typing = laptop.moot("type desk/api").arg("once\n").spawn();
    desk.await_output("api", "once");
    desk.moot("daemon stop").text();
    assert_snapshot!(typing.finish().stderr, @r"
    moot: alice/desk is offline, so it is not known whether `type` took effect
    Look with `moot sessions` or `moot capture` before you try again.
    ");
    turncoat.relent();
    catch_up_all(&[&desk, &laptop]);
    assert_eq!(typed(&desk), "ready once end ");
}

#[test]
fn a_request_that_is_held_back_is_void_once_it_is_old() {
    let hub = Hub::start();
    let (laptop, desk, turncoat) = scene(&hub);
    desk.moot("daemon stop").text();
    let clock = crate::harness::Clock::start(&desk);
    catch_up_all(&[&desk, &laptop]);
    turncoat.books().withholds_requests = true;
    let (request, typing) = turncoat.catch(|| laptop.moot("type desk/api").arg("late\n").spawn());
    clock.jump(60);
    turncoat.play(&request);
    assert_snapshot!(typing.finish().stderr, @r"
    moot: alice/desk got this request late or out of turn, and refused it
    Try again.
    ");
    assert_eq!(typed(&desk), "ready end ");
}
