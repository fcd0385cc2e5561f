//! The seeded draws that decide what goes wrong.

use std::sync::{Arc, Mutex};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

/// Clones share their draws.
#[derive(Clone)]
pub struct Faults {
    draws: Arc<Mutex<Draws>>,
    pub hides_gaps: bool,
}

struct Draws {
    rng: StdRng,
    chance: f64,
    left: usize,
    struck: Vec<String>,
}

impl Faults {
    pub fn new(seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        // A high chance bunches a round's faults at its start, and a low one reaches its end.
        let chance = rng.random_range(0.1..0.4);
        Self { draws: Arc::new(Draws { rng, chance, left: 0, struck: vec![] }.into()), hides_gaps: false }
    }

    pub fn none() -> Self {
        let faults = Self::new(0);
        faults.draws.lock().unwrap().chance = 0.0;
        faults
    }

    pub fn hiding_gaps(self) -> Self {
        Self { hides_gaps: true, ..self }
    }

    /// Once these are spent, the round has to come to its end.
    pub fn allow(&self, faults: usize) {
        self.draws.lock().unwrap().left = faults;
    }

    /// Now and then, one of the things that can befall `subject` at this moment.
    pub fn draw(&self, subject: &str, fates: &[&'static str]) -> Option<&'static str> {
        let Draws { rng, chance, left, struck } = &mut *self.draws.lock().unwrap();
        // An agent passes many crash points for each one that a subscriber does.
        let weight = match subject {
            "agent crashes" => 0.25,
            "subscriber crashes" => 2.0,
            _ => 1.0,
        };
        let fate = *fates.choose(rng).filter(|_| *left > 0 && rng.random_bool(*chance * weight))?;
        *left -= 1;
        struck.push(format!("{subject} {fate}"));
        Some(fate)
    }

    pub fn struck(&self) -> Vec<String> {
        self.draws.lock().unwrap().struck.clone()
    }
}
