//! Faults on real servers, while two applications write. `scripts/chaos` makes a long run of it.

mod application;
mod audit;
mod faults;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use application::{Application, PAUSE};
use faults::{Site, await_flow, deal};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::harness::World;
use crate::harness::people::crowd;

const PARTIES: usize = 1_500;
const FAULTS_PER_CHECK: usize = 9;

fn setting<T: std::str::FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} cannot be `{text}`")))
}

/// Stops the applications, also when the test fails.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn no_fault_loses_an_edit() {
    let (seed, start) = (setting("ONEFOLD_CHAOS_SEED").unwrap_or(1), Instant::now());
    let mut rng = StdRng::seed_from_u64(seed);
    let faults = deal(setting("ONEFOLD_CHAOS_FAULTS"), &mut rng);
    let mut site = Site::new(setting::<String>("ONEFOLD_CHAOS_CAPTURE").map_or("log", |mode| mode.leak()));
    let (at_bank, at_lender) = crowd(PARTIES);
    let applications = [(&site.world.bank, at_bank), (&site.world.lender, at_lender)]
        .map(|(source, people)| Mutex::new(Application::new(source, people, rng.random())));
    site.world.load();

    let (edits, stops) = (AtomicUsize::new(0), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let _stop = StopOnDrop(&stops);
        for application in &applications {
            scope.spawn(|| {
                while !stops.load(Relaxed) {
                    _ = application.lock().map(|mut application| application.edit(&stops));
                    edits.fetch_add(1, Relaxed);
                    std::thread::sleep(PAUSE);
                }
            });
        }
        for faults in faults.chunks(FAULTS_PER_CHECK) {
            for &fault in faults {
                println!("{:6.1} s  {fault:?}", start.elapsed().as_secs_f64());
                let lasts = rng.random_range(1..25);
                site.inflict(fault, |world| {
                    let end = edits.load(Relaxed) + lasts;
                    world.until("the applications have written on", || edits.load(Relaxed) >= end);
                });
                // The other faults strike while the loop is still recovering.
                if rng.random_bool(0.6) {
                    await_flow(&site.world);
                }
            }
            let [mut bank, mut lender] =
                applications.each_ref().map(|application| application.lock().unwrap());
            site.world.wait();
            assert_eq!(judge(&site.world, [&bank, &lender]), [""; 0], "seed {seed}");
            bank.begin_period();
            lender.begin_period();
        }
    });

    // Both judges must also see a loss where there is one.
    let [bank, lender] = applications.map(|application| application.into_inner().unwrap());
    site.world.wait();
    assert_eq!(judge(&site.world, [&bank, &lender]), [""; 0], "seed {seed}");
    site.world.stop();
    let key = bank.rows.keys().next().unwrap();
    site.world.bank.db.run(&format!("UPDATE client SET golden_id = golden_id + 1 WHERE id = {key}"));
    assert_eq!(judge(&site.world, [&bank, &lender]).len(), 1);

    let (edits, checks) = (bank.edits + lender.edits, faults.len().div_ceil(FAULTS_PER_CHECK) + 1);
    println!("seed {seed}: {} faults, {edits} edits, {checks} checks, nothing lost or parked", faults.len());
}

/// The test's own findings, once `onefold verify` has come to the same verdict.
fn judge(world: &World, applications: [&Application; 2]) -> Vec<String> {
    let differences = audit::differences(world, applications);
    let verify = world.onefold(&["verify"]);
    world.until("`onefold verify` ends", || verify.status().is_some());
    let (code, output) = (verify.status().unwrap().code(), verify.output());
    assert_eq!(code, Some((!differences.is_empty()).into()), "{output}\nThe test finds: {differences:#?}");
    differences
}
