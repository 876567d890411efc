//! Every query of the hub, on both databases.

use agentmoot_protocol::wire::Project;
use agentmoot_protocol::{Code, Id, Message, Priority};

use super::*;
use crate::posts::Stretch;
use crate::{Post, RoomId, RoomKind, Roster, posts, retention, rooms};

/// Runs a test as one change, on each database.
fn in_a_change(test: impl Fn(&mut Tx) -> Result<()>) {
    on_both(|mut store| {
        store.change(Timestamp(1), &test).unwrap();
        log::verify(store.mesh()).unwrap();
    });
}

fn say(tx: &mut Tx, sender: MemberId, room: RoomId, text: &str, reply_to: Option<Id>) -> Result<Seq> {
    let blank = Message::blank(Id::derived(text), "ann".parse()?, Kind::Person, "#dev".parse()?, tx.now);
    let message = Message { text: text.into(), reply_to, priority: Priority::ALL[0], ..blank };
    posts::post(tx, Post::new(sender, vec![room], message))
}

#[test]
fn a_member_is_renamed_moved_and_removed() {
    in_a_change(|tx| {
        let id = members::add(tx, "ann".parse()?, Kind::Agent, Some(Project("/api".into())))?;
        assert_eq!(add(tx, "ann").unwrap_err().code, Code::NameTaken);
        let (member, web) = (members::get(tx, id)?, Project("/web".into()));
        members::rename(tx, &member, Name::known("bob"))?;
        members::place(tx, &member, &web, true)?;
        assert_eq!(members::all(tx)?, [crate::Member { address: "bob".parse()?, project: Some(web), ..member }]);
        assert_eq!((members::removed_at(tx, id)?, rooms::held_seats(tx)?.len()), (None, 2));
        members::remove(tx, id)?;
        assert_eq!((members::removed_at(tx, id)?, rooms::held_seats(tx)?.len()), (Some(tx.now), 0));
        add(tx, "bob").map(drop)
    });
}

#[test]
fn a_seat_lasts_from_joining_to_leaving() {
    in_a_change(|tx| {
        let (ann, room) = (add(tx, "ann")?, rooms::find_or_open(tx, RoomKind::Group, "dev")?.id);
        let seat = rooms::join(tx, ann, room, None)?;
        assert_eq!(rooms::join(tx, ann, room, Some("lead".into()))?, seat);
        let during = tx.head();
        assert!(rooms::leave(tx, ann, room)?);
        assert_eq!(rooms::seats_at(tx, room, during)?[0].role.as_deref(), Some("lead"));
        assert_eq!(rooms::seats_at(tx, room, Seq(tx.head().0 + 1))?, []);
        assert_eq!((rooms::seat(tx, ann, room)?, rooms::seats_of(tx, ann)?.len()), (None, 2));
        Ok(())
    });
}

#[test]
fn rooms_sort_by_their_bytes_so_that_the_roster_finds_them() {
    in_a_change(|tx| {
        let names = ["/B", "/_", "/a", "/z", "/é"];
        for name in names.iter().rev() {
            rooms::find_or_open(tx, RoomKind::Project, name)?;
        }
        assert_eq!(Roster::load(tx)?.rooms().iter().map(|room| &room.name).collect::<Vec<_>>(), names);
        Ok(())
    });
}

#[test]
fn posts_are_found_by_id_room_sender_and_what_they_answer() {
    in_a_change(|tx| {
        let (ann, bob) = (add(tx, "ann")?, add(tx, "bob")?);
        let (room, id) = (rooms::find_or_open(tx, RoomKind::Channel, "dev")?.id, Id::derived("why?"));
        let (question, answer) = (say(tx, ann, room, "why?", None)?, say(tx, bob, room, "so", Some(id))?);
        assert_eq!(posts::find(tx, id)?.unwrap().0, question);
        assert!(posts::size(tx, question)? > 0);
        assert_eq!(posts::replies(tx, id)?.map(|reply| reply.unwrap().0).collect::<Vec<_>>(), [answer]);
        assert_eq!(posts::oldest(tx, &[room], Seq::START, usize::MAX)?, [question, answer]);
        assert_eq!(posts::newest(tx, &[room], Seq::END, 1)?, [answer]);
        assert_eq!(Stretch::whole(room, Priority::ALL[0]).newest_by(tx, ann, 9)?, [question]);
        assert_eq!(posts::sent_by(tx, bob, Seq::START, Seq::END)?, [answer]);
        assert_eq!(log::before(tx, answer).next().unwrap()?.seq, question);
        Ok(())
    });
}

#[test]
fn a_post_keeps_any_text_until_it_is_retracted() {
    in_a_change(|tx| {
        let (ann, room) = (add(tx, "ann")?, rooms::find_or_open(tx, RoomKind::Channel, "dev")?.id);
        let odd = say(tx, ann, room, "a\0'?1'", None)?;
        let oops = say(tx, ann, room, "oops", None)?;
        posts::retract(tx, oops, posts::at(tx, oops)?.unwrap())?;
        let text = |seq| posts::at(tx, seq).unwrap().unwrap().message.text;
        assert_eq!([odd, oops].map(text), ["a\0'?1'", ""]);
        Ok(())
    });
}

#[test]
fn a_retry_gets_the_first_answer_until_that_is_pruned_with_the_posts() {
    in_a_change(|tx| {
        let (ann, key) = (add(tx, "ann")?, Id::derived("key"));
        say(tx, ann, ann.room(), "old", None)?;
        assert_eq!(tx.once(ann, key, &[b"x"], |_| Ok(vec![1]))?, [1]);
        assert_eq!(tx.once(ann, key, &[b"x"], |_| Ok(vec![2]))?, [1]);
        assert_eq!(tx.once(ann, key, &[b"y"], |_| Ok(vec![3])).unwrap_err().code, Code::Conflict);
        tx.now = Timestamp(1 << 40);
        while retention::prune(tx, Seq::START, tx.now, |_, _| false)?.is_some() {}
        assert_eq!(posts::oldest(tx, &[ann.room()], Seq::START, 9)?, []);
        assert_eq!(tx.once(ann, key, &[b"y"], |_| Ok(vec![4]))?, [4]);
        Ok(())
    });
}

#[test]
fn text_with_nul_is_kept_whole_or_refused_by_name() {
    locations(|location| {
        let mut store = open(location, "test");
        let opened = store.change(Timestamp(1), |tx| rooms::find_or_open(tx, RoomKind::Project, "a\0b"));
        match location {
            Location::File(_) => assert_eq!(rooms::all(store.mesh()).unwrap(), [opened.unwrap()]),
            Location::Postgres(_) => assert!(opened.unwrap_err().message.contains("NUL")),
        }
        assert_eq!(store.mesh().db.exactly_one("SELECT '?1' || ?1", &[&"?"]), Ok("?1?".to_owned()));
    });
}
