//! The fuzz targets, on their seeds and on some damaged copies of each.

#[path = "../../../../fuzz/src/targets.rs"]
mod targets;

use self::targets::*;
use crate::harness::{Machine, Run};

const COPIES: usize = 200;

#[test]
fn frames_records_addresses_and_invites_survive_damage() {
    [FRONT_FRAMES, LINK_FRAMES, RECORDS, ADDRESSES, INVITES].into_iter().for_each(check);
}

#[test]
fn hook_input_survives_damage() {
    // An adapter reads its client's settings, so the test starts itself again in a scratch home.
    if std::env::var_os("MOOT_TEST_IS_INSIDE").is_some() {
        return check(HOOK_INPUT);
    }
    let machine = Machine::new();
    let again = Run::new(&machine, machine.command(std::env::current_exe().unwrap())).env("MOOT_TEST_IS_INSIDE", "1");
    assert!(again.arg("--exact").arg("fuzz::hook_input_survives_damage").text().contains("1 passed"));
}

fn check(Target { run, seeds }: Target) {
    let mut random = fastrand::Rng::with_seed(1);
    for seed in seeds() {
        assert!(run(&seed), "this seed means nothing any more: {}", seed.escape_ascii());
        for _ in 0..COPIES {
            let (mut copy, start) = (seed.clone(), random.usize(..seed.len()));
            let length = random.usize(..3).min(seed.len() - start);
            copy.splice(start..start + length, Vec::from_iter((0..random.u8(..3)).map(|_| random.u8(..))));
            assert!(std::panic::catch_unwind(|| run(&copy)).is_ok(), "{}", copy.escape_ascii());
        }
    }
}
