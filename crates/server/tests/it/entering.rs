use agentmoot_crypto::{SecretKey, Signed};
use agentmoot_protocol::{Code, Name, UserRole, limits};
use agentmoot_team::link::{Cursor, Down, Up};
use agentmoot_team::{Act, Deed, Grant, Terms};

use crate::hub::{Hub, TEAM, on_both};
use crate::machine::{MEMBER, Machine, door, enrolling, enter, founding, id, team};
use crate::wire::Wire;

/// Sixteen new keys send a frame each before any reads its answer. Returns the refusals.
fn race(hub: &Hub, frame: impl Fn(&SecretKey, &str) -> Up) -> Vec<Code> {
    let racer = |number| {
        let key = SecretKey::generate();
        (Wire::logged_in(hub, &key), frame(&key, &format!("user-{number}")))
    };
    let mut racers: Vec<_> = (0..16).map(racer).collect();
    racers.iter_mut().for_each(|(wire, frame)| wire.send(frame));
    racers.iter_mut().filter_map(|(wire, _)| door(wire).err()).collect()
}

fn found(hub: &Hub, key: &SecretKey, mesh: &str) -> Result<(), Code> {
    enter(hub, key, &founding(key, mesh, "founder", Terms::default(), None)).map(drop)
}

#[test]
fn of_sixteen_that_found_at_once_one_wins() {
    on_both(|hub| {
        let secret = hub.link().secret;
        assert_eq!(race(hub, |key, user| founding(key, "team", user, Terms::default(), secret)), [Code::NameTaken; 15]);
        assert_eq!(hub.count("SELECT count(*) FROM log"), 1);
    });
}

#[test]
fn of_sixteen_that_redeem_one_invite_at_once_one_wins() {
    on_both(|hub| {
        let ([mut ann], _) = team(hub);
        let (secret, root) = (ann.invite(MEMBER), ann.roster.root);
        assert_eq!(race(hub, |key, user| enrolling(key, root, user, Some(secret))), [Code::Forbidden; 15]);
        ann.sync();
        assert_eq!(ann.roster.users.len(), 2);
    });
}

#[test]
fn the_first_mesh_is_founded_only_by_its_invite_for_that_key_and_deed() {
    on_both(|hub| {
        let (before, key, other) = (hub.link(), SecretKey::generate(), SecretKey::generate());
        hub.restart(|_| {});
        let link = hub.link();
        assert!((link.root, link.secret, link.hub.certificate) == (None, before.secret, before.hub.certificate));
        let with = |key, mesh, secret| founding(key, mesh, "ann", Terms::default(), secret);
        let parts = |frame| if let Up::Enter { deed, admission, .. } = frame { (deed, admission) } else { panic!() };
        let (deed, admission) = (parts(with(&key, "team", None)).0, parts(with(&key, "team", link.secret)).1);
        let (misnamed, its_admission) = parts(with(&key, "other", link.secret));
        for (frame, code) in [
            (with(&key, "team", None), Code::Forbidden),
            (with(&key, "team", Some([7; 16])), Code::Forbidden),
            (with(&key, "other", link.secret), Code::Forbidden),
            (with(&other, "team", link.secret), Code::Forbidden),
            (Up::Enter { mesh: TEAM, deed, admission }, Code::Forbidden),
            (Up::Enter { mesh: TEAM, deed: misnamed, admission: its_admission }, Code::InvalidInput),
            (enrolling(&key, Default::default(), "ann", link.secret), Code::Forbidden),
        ] {
            assert_eq!(enter(hub, &key, &frame), Err(code), "{frame:?}");
        }
        let root = enter(hub, &key, &with(&key, "team", link.secret)).unwrap();
        assert_eq!(enter(hub, &key, &with(&key, "team", None)), Ok(root), "an enrolled key is just answered");
        hub.restart(|_| {});
        assert_eq!((hub.serving().invite.as_ref(), hub.link().root, hub.link().secret), (None, Some(root), None));
        assert_eq!(hub.count("SELECT count(*) FROM meshes"), 1);
    });
}

#[test]
fn further_meshes_are_for_owners_admins_and_pinned_keys() {
    on_both(|hub| {
        let pinned = SecretKey::generate();
        hub.restart(|op| op.admin = vec![format!("pat={}", pinned.public())]);
        let ([mut ann, bob], _) = team(hub);
        let cat = ann.bring(hub, "cat", Grant::User { role: UserRole::Admin });
        assert_eq!(found(hub, &bob.key, "b"), Err(Code::Forbidden));
        assert_eq!(
            [(&ann.key, "a"), (&cat.key, "c"), (&pinned, "p")].map(|(key, mesh)| found(hub, key, mesh)),
            [Ok(()); 3]
        );
        assert_eq!(["c", "local"].map(|mesh| found(hub, &ann.key, mesh)), [Err(Code::NameTaken); 2]);

        // One link carries them all.
        let other = Name::known("a");
        ann.wire.send(&Up::Follow { mesh: other.clone(), after: Cursor::default() });
        assert!(matches!(ann.wire.next(), Down::Following { mesh, head, .. } if mesh == other && head.0 == 1));
        assert!(matches!(ann.wire.next(), Down::Page { mesh, .. } if mesh == other));
        ann.invite(MEMBER);

        let admins = (0..limits::DEED / 32).map(|number| (format!("u{number}").parse().unwrap(), pinned.public()));
        ann.wire.send(&founding(&ann.key, "huge", "ann", Terms { open: false, admins: admins.collect() }, None));
        assert_eq!(door(&mut ann.wire), Err(Code::TooLarge));
    });
}

#[test]
fn a_hub_holds_only_so_many_meshes() {
    on_both(|hub| {
        let key = team::<1>(hub).0[0].key.clone();
        let sql = "WITH RECURSIVE n (i) AS (SELECT 3 UNION ALL SELECT i + 1 FROM n WHERE i < CAST(?1 AS BIGINT))
                   INSERT INTO meshes (name, checkpoint, checkpoint_hash) SELECT 'm' || i, 0, ?2 FROM n";
        hub.db().run(sql, &[&limits::MESHES, &[0; 32]]).unwrap();
        hub.restart(|_| {});
        assert_eq!(["last", "more"].map(|mesh| found(hub, &key, mesh)), [Ok(()), Err(Code::TooLarge)]);
    });
}

#[test]
fn enrolling_with_no_invite_needs_both_the_owners_terms_and_the_operators_flags() {
    on_both(|hub| {
        let (pat, pam) = (SecretKey::generate(), SecretKey::generate());
        let mut ann = Machine::owner(hub, Terms::default());
        let root = ann.roster.root;
        let enrol = |hub: &Hub, key: &SecretKey, user| enter(hub, key, &enrolling(key, root, user, None)).map(drop);
        let anyone = |hub: &Hub, user| enrol(hub, &SecretKey::generate(), user);
        let flags = |open, admins: &[(&str, &SecretKey)]| {
            let admins: Vec<_> = admins.iter().map(|(user, key)| format!("{user}={}", key.public())).collect();
            move |op: &mut agentmoot_protocol::ops::serve::Serve| (op.open_registration, op.admin) = (open, admins)
        };

        hub.restart(flags(true, &[("pat", &pat)]));
        assert_eq!([anyone(hub, "bob"), enrol(hub, &pat, "pat")], [Err(Code::Forbidden); 2]);
        ann.reconnect(hub);
        let (key, secret) = (SecretKey::generate(), Some(ann.invite(MEMBER)));
        assert_eq!(enter(hub, &key, &enrolling(&key, root, "pat", secret)), Err(Code::NameTaken));
        assert_eq!(enter(hub, &key, &enrolling(&key, root, "cat", secret)), Ok(root), "a refusal uses nothing up");

        let admins = [("pat", &pat), ("pam", &pam)].map(|(user, key)| (Name::known(user), key.public())).into();
        ann.act(Act::Agree(Terms { open: true, admins }));
        let outcomes = [anyone(hub, "bob"), enrol(hub, &pat, "pat"), enrol(hub, &pam, "pam")];
        assert_eq!(outcomes, [Ok(()), Ok(()), Err(Code::Forbidden)]);
        Machine::following(hub, &pat, root).bring(hub, "pat", Grant::Machine);

        hub.restart(flags(false, &[]));
        assert_eq!(anyone(hub, "dan"), Err(Code::Forbidden));
    });
}

#[test]
fn a_pinned_key_founds_the_first_mesh_and_a_door_tells_the_terms() {
    on_both(|hub| {
        let pat = SecretKey::generate();
        hub.restart(|op| op.admin = vec![format!("pat={}", pat.public())]);
        let (other, secret) = (SecretKey::generate(), hub.link().secret);
        assert_eq!(
            enter(hub, &other, &founding(&other, "team", "pat", Terms::default(), secret)),
            Err(Code::NameTaken)
        );
        let root = enter(hub, &pat, &founding(&pat, "team", "pat", Terms::default(), None)).unwrap();
        let mut wire = Wire::logged_in(hub, &other);
        wire.send(&Up::Knock { mesh: TEAM });
        let Down::Door { root: told, enrolled: false, terms } = wire.next() else { panic!() };
        assert_eq!((told, terms.admins[&Name::known("pat")]), (Some(root), pat.public()));
        let deed = Signed::new(&other, root, &Deed { id: id(), act: Act::Agree(Terms::default()) });
        wire.send(&Up::Enter { mesh: TEAM, deed, admission: None });
        assert_eq!(wire.refusal().code, Code::InvalidInput);
    });
}
