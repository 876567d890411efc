use agentmoot_protocol::Code;

use super::*;

const NOW: Timestamp = Timestamp(1);

#[test]
fn a_failed_change_leaves_no_gap_and_spares_its_group() {
    on_both(|mut store| {
        let mut group = store.group(NOW);
        group.change(|tx| add(tx, "first").and(Err::<(), _>(Code::Conflict.error("no", "")))).unwrap_err();
        group.change(|tx| add(tx, "a")).unwrap();
        group.change(|tx| add(tx, "b").and(Err::<(), _>(Code::Conflict.error("no", "")))).unwrap_err();
        group.change(|tx| tx.db.run("UPDATE members SET kind = NULL", &[])).unwrap_err();
        group.change(|tx| add(tx, "c")).unwrap();
        let numbers: Vec<_> = group.commit().unwrap().iter().map(|entry| entry.seq.0).collect();
        assert_eq!(numbers, [1, 2]);
        assert_eq!(members::all(store.mesh()).unwrap().len(), 2);
        assert_eq!(log::verify(store.mesh()), Ok(2));
    });
}

#[test]
fn a_group_that_is_dropped_changes_nothing() {
    on_both(|mut store| {
        store.group(NOW).change(|tx| add(tx, "a")).unwrap();
        assert_eq!(store.change(NOW, |tx| add(tx, "a")).unwrap().0, Seq(1));
    });
}

#[test]
fn a_group_whose_last_change_fails_changes_nothing() {
    on_both(|mut store| {
        let mut group = store.group(NOW);
        group.change(|tx| add(tx, "a")).unwrap();
        group.commit_with(|_| Err(Code::Conflict.error("no", ""))).unwrap_err();
        assert_eq!(log::verify(store.mesh()), Ok(0));
    });
}

#[test]
fn only_a_group_that_was_hastened_before_it_began_skips_its_fsync() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = open(&Location::File(folder.path().join("hub.db")), "test");
    let mut commit = |hasten_first| {
        let mut group = store.group(NOW);
        if hasten_first {
            group.hasten();
        }
        assert!(!group.is_hasty());
        let level: i64 = group.change(|tx| tx.db.exactly_one("SELECT * FROM pragma_synchronous", &[])).unwrap();
        group.hasten();
        let hasty = group.is_hasty();
        group.commit().unwrap();
        ((hasty, level), folder.path().join("hub.db-wal").metadata().unwrap().len())
    };
    let [first, hasty, next, last] = [false, true, false, false].map(&mut commit);
    assert_eq!([first.0, hasty.0, next.0, last.0], [(false, 2), (true, 1), (false, 2), (false, 2)]);
    // The commit after a hasty one writes, and so syncs, although it changes nothing.
    assert!(hasty.1 < next.1 && next.1 == last.1);
}

#[test]
fn a_store_from_a_newer_moot_is_refused() {
    locations(|location| {
        Db::open(location, &[SCHEMA]).unwrap();
        Db::open(location, &[SCHEMA, "CREATE TABLE later (x INTEGER) STRICT"]).unwrap();
        let error = Db::open(location, &[SCHEMA]).err().unwrap();
        assert!(error.message.contains("newer moot"), "{error}");
    });
}

#[test]
fn writers_that_start_together_make_one_whole_log() {
    locations(|location| {
        let start = std::sync::Barrier::new(4);
        let write = |writer| {
            start.wait();
            let mut store = open(location, "test");
            for member in 0..5 {
                store.change(NOW, |tx| add(tx, &format!("m{writer}-{member}"))).unwrap();
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|writer| drop(scope.spawn(move || write(writer)))));
        assert_eq!(log::verify(open(location, "test").mesh()), Ok(20));
    });
}

#[test]
fn a_group_says_that_the_log_moved_until_one_commits() {
    locations(|location| {
        let (mut ours, mut theirs) = (open(location, "test"), open(location, "test"));
        ours.change(NOW, |tx| add(tx, "a")).unwrap();
        theirs.change(NOW, |tx| add(tx, "b")).unwrap();
        assert_eq!(ours.group(NOW).begin(), Ok(Some(Seq(1))));
        let mut group = ours.group(NOW);
        assert_eq!(group.change(|tx| add(tx, "c")).unwrap().0, Seq(3));
        assert_eq!(group.begin(), Ok(Some(Seq(1))));
        group.commit().unwrap();
        assert_eq!(ours.group(NOW).begin(), Ok(None));
    });
}

#[test]
fn meshes_share_a_connection_and_nothing_else() {
    on_both(|mut one| {
        let db = one.mesh().db.clone();
        let mut other = Store::open(db.clone(), &Name::known("other")).unwrap();
        let mut group = one.group(NOW);
        group.change(|tx| add(tx, "a")).unwrap();
        assert_eq!(other.change(NOW, |tx| add(tx, "a")).unwrap_err().code, Code::Internal);
        group.commit().unwrap();
        assert_eq!(other.change(NOW, |tx| add(tx, "a")).unwrap().0, Seq(1));
        assert_eq!([log::verify(one.mesh()), log::verify(other.mesh())], [Ok(1), Ok(1)]);
        assert_eq!(Mesh::names(&db).unwrap(), [Name::known("other"), Name::known("test")]);
    });
}

#[test]
fn a_reader_sees_one_state_in_a_snapshot_and_cannot_write() {
    locations(|location| {
        let mut store = open(location, "test");
        let reader = Mesh::find(&Db::open_reader(location).unwrap().into(), &Name::known("test")).unwrap().unwrap();
        let lengths = reader.db.snapshot(|| {
            let before = log::verify(&reader)?;
            store.change(NOW, |tx| add(tx, "a"))?;
            Ok((before, log::verify(&reader)?))
        });
        assert_eq!((lengths, log::verify(&reader), reader.db.check()), (Ok((0, 0)), Ok(1), Ok(())));
        reader.db.run("DELETE FROM log", &[]).unwrap_err();
    });
}

#[test]
fn losing_postgres_fails_the_group_under_way_and_not_the_next() {
    let mut postgres = Postgres::launch();
    let mut store = open(&Location::Postgres(postgres.url()), "test");
    store.change(NOW, |tx| add(tx, "kept")).unwrap();

    let (reader, mut group) = (store.mesh().clone(), store.group(NOW));
    group.change(|tx| add(tx, "a")).unwrap();
    postgres.stop();
    postgres.start();
    assert_eq!(group.change(|tx| add(tx, "b")).unwrap_err().code, Code::Unavailable);
    assert_eq!(group.commit().unwrap_err().code, Code::Unavailable);

    let mut group = store.group(NOW);
    group.change(|tx| add(tx, "a")).unwrap();
    postgres.stop();
    assert!(group.commit().unwrap_err().message.contains("may or may not"));
    assert_eq!(store.change(NOW, |tx| add(tx, "a")).unwrap_err().code, Code::Unavailable);
    postgres.start();
    assert_eq!(log::verify(&reader), Ok(1));

    // A restart between groups goes unnoticed.
    postgres.stop();
    postgres.start();
    assert_eq!(store.change(NOW, |tx| add(tx, "a")).unwrap().0, Seq(2));
}

#[test]
fn a_transaction_that_postgres_gave_up_does_not_seem_to_commit() {
    let postgres = Postgres::launch();
    let mut store = open(&Location::Postgres(postgres.url()), "test");
    let (db, mut group) = (store.mesh().db.clone(), store.group(NOW));
    group.change(|tx| add(tx, "a")).unwrap();
    db.run("SELECT 1 / 0", &[]).unwrap_err();
    group.commit().unwrap_err();
    assert_eq!(store.change(NOW, |tx| add(tx, "a")).unwrap().0, Seq(1));
}

#[test]
fn no_error_shows_the_password() {
    let postgres = Postgres::launch();
    let url = postgres.url();
    for (url, code) in [
        (format!("{url}/nowhere"), Code::Unavailable),
        (format!("{url}&dbname=missing"), Code::Unavailable),
        (format!("{url}&sslmode=verify-full"), Code::Unavailable),
        (format!("{url}&password=a&hunter2=b"), Code::InvalidInput),
    ] {
        let error = Db::open(&Location::Postgres(url), &[]).err().unwrap();
        assert!(error.code == code && !format!("{error:?}").contains("hunter2"), "{error:?}");
    }
}
