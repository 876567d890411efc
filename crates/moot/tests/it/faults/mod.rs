//! The fault suite: steady traffic, faults at random, and a check of what was read against what was accepted.
//!
//! `scripts/faults` runs the first test with larger numbers, by way of `MOOT_FAULTS="SEED FAULTS MESSAGES"`.

mod cast;
mod check;
mod fronts;
mod ledger;
mod mischief;
mod world;

use std::thread;
use std::time::Instant;

use self::cast::Cast;
use self::check::Tally;
use self::ledger::Ledger;
use self::mischief::{Fault, Mischief};
use self::world::World;

#[test]
fn mail_keeps_its_promises_through_every_kind_of_fault() {
    let plan = std::env::var("MOOT_FAULTS").unwrap_or("1 64 8000".into());
    let numbers: Result<Vec<usize>, _> = plan.split_whitespace().map(str::parse).collect();
    let Ok(&[seed, faults, messages]) = numbers.as_deref() else { panic!("MOOT_FAULTS is SEED FAULTS MESSAGES") };
    let tally = run(Cast::team(), &Fault::ALL, seed as u64, faults, messages);
    assert!(tally.queued > 0 && tally.traced > 0 && 2 * tally.accepted > messages, "the run proves little");
}

#[test]
fn every_acknowledged_write_of_thirty_writers_survives_random_kills() {
    let tally = run(Cast::writers(30), &Fault::LOCAL_KILLS, 1, 24, 6000);
    assert!(2 * tally.accepted > 6000, "the run proves little");
}

fn run(cast: Cast, deck: &[Fault], seed: u64, faults: usize, messages: usize) -> Tally {
    let (mut world, ledger, began) = (World::new(&cast), Ledger::new(&cast, seed), Instant::now());
    let controls = Vec::from_iter(cast.0.iter().map(fronts::Control::new));
    thread::scope(|scope| {
        // It also ends the threads when this one panics.
        let _curtain = fronts::start(scope, &world, &cast, &ledger, &controls);
        let mut mischief = Mischief::new(&mut world, &cast, &controls, deck, seed);
        for fault in 0..faults {
            // Each fault falls in the middle of its share of the messages.
            ledger.allow(((fault + 2) * messages / faults).min(messages));
            mischief.until(|| ledger.book().letters.len() >= (2 * fault + 1) * messages / (2 * faults));
            mischief.strike();
        }
        mischief.until(|| ledger.book().letters.len() == messages);
        println!("seed {seed}, {faults} faults in {:.0?}: {:#?}", began.elapsed(), mischief.end());
        // Nothing prods the daemons here: what they accepted has to arrive by itself.
        if ledger.await_deliveries() {
            world.settle();
            fronts::await_final_states(&world, &cast, &ledger);
        }
    });
    let (tally, broken) = check::check(&cast, &ledger.book());
    println!(
        "{messages} messages in {:.0?}, over {} connections to the hub: {tally:#?}",
        began.elapsed(),
        world.links()
    );
    assert!(broken.is_empty(), "seed {seed}: {broken}");
    world.check_stores();
    println!("every store is whole after {:.0?}", began.elapsed());
    tally
}
