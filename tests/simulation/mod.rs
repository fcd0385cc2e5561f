//! The real services in one process, on SQLite and the in-process bus, under seeded faults.
//!
//! A seed decides the applications' edits and the draws that pick the faults. Threads and timers are
//! real, so a seed that fails does so often, but not always. `ONEFOLD_SEEDS=FIRST..END` runs others.

mod bus;
mod faults;
mod run;
mod script;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use faults::Faults;
use itertools::Itertools;
use run::{State, simulate};

/// Seeds share scripts, so that few undisturbed runs are needed.
const SCRIPTS: u64 = 12;

/// A run mostly waits for its timers.
const RUNS_AT_ONCE: usize = 4;

const EVERY_FAULT: [&str; 15] = [
    "agent crashes after_new_epoch",
    "agent crashes after_send",
    "agent crashes before_commit",
    "agent crashes before_send",
    "message is late",
    "message is lost",
    "message is refused",
    "message is repeated",
    "message is unacknowledged",
    "message is unconfirmed",
    "subscriber crashes after_write",
    "subscriber crashes before_acknowledge",
    "subscriber crashes before_write",
    "transformer crashes before_acknowledge",
    "transformer crashes before_commit",
];

fn undisturbed(script: u64) -> &'static [State] {
    static RUNS: [OnceLock<Vec<State>>; SCRIPTS as usize] = [const { OnceLock::new() }; SCRIPTS as usize];
    RUNS[script as usize].get_or_init(|| simulate(script, &Faults::none()).unwrap())
}

/// How a run under these faults first differs from an undisturbed one.
fn difference(seed: u64, faults: &Faults) -> Option<String> {
    let script = seed % SCRIPTS;
    let states = match simulate(script, faults) {
        Ok(states) => states,
        Err(failure) => return Some(failure),
    };
    let mut rounds = states.iter().zip_eq(undisturbed(script)).enumerate();
    let (round, (found, expected)) = rounds.find(|(_, (found, expected))| found != expected)?;
    let (extra, missing) = (found.difference(expected).join("\n  "), expected.difference(found).join("\n  "));
    Some(format!("round {round} ends with\n  {extra}\nin place of\n  {missing}"))
}

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("ONEFOLD_SEEDS") else { return 0..200 };
    let (first, end) = range.split_once("..").expect("ONEFOLD_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn every_seed_ends_as_an_undisturbed_run_does() {
    let seeds = seeds();
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let mut struck = vec![];
        while let seed = next.fetch_add(1, Ordering::Relaxed)
            && seed < seeds.end
        {
            let faults = Faults::new(seed);
            if let Some(difference) = difference(seed, &faults) {
                next.store(seeds.end, Ordering::Relaxed);
                panic!("seed {seed}: {difference}\nafter: {}", faults.struck().join(", "));
            }
            struck.extend(faults.struck());
        }
        struck
    };
    let struck = std::thread::scope(|scope| {
        [work; RUNS_AT_ONCE].map(|work| scope.spawn(work)).map(|thread| thread.join().unwrap()).concat()
    });

    println!("{} faults: {:#?}", struck.len(), BTreeMap::from_iter(struck.iter().counts()));
    if seeds.count() >= 200 {
        assert_eq!(struck.iter().map(String::as_str).collect::<BTreeSet<_>>(), EVERY_FAULT.into());
    }
}

/// The transformer knows of a lost batch by the gap in the numbers. Here the bus closes the gaps.
#[test]
fn the_simulation_fails_once_a_loss_leaves_no_gap() {
    let found = (0..200).find_map(|seed| difference(seed, &Faults::new(seed).hiding_gaps()));
    assert!(found.as_ref().is_some_and(|difference| difference.contains("in place of")), "{found:?}");
}
