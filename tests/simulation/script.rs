//! The applications' edits.
//!
//! A round touches each party once. Otherwise the outcome would rightly depend on which of two
//! sources was heard first, and no two runs need agree.

use std::sync::LazyLock;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::harness::World;
use crate::harness::people::{Person, crowd, phone};

const KEYS: usize = 8;
const PARTIES: usize = 14;

/// As the bank and as the lender spell them.
static PEOPLE: LazyLock<[Vec<Person>; 2]> = LazyLock::new(|| crowd(PARTIES).into());

pub struct Script<'a> {
    world: &'a World,
    rng: StdRng,
    /// For the bank and the lender, the party under each key.
    rows: [[Option<usize>; KEYS]; 2],
    touched_parties: Vec<usize>,
    touched_rows: Vec<(usize, usize)>,
}

impl<'a> Script<'a> {
    /// Fills the sources, so that some parties are in one and some in both.
    pub fn begin(world: &'a World, seed: u64) -> Self {
        world.bank.insert_all(0, &PEOPLE[0][..6]);
        world.lender.insert_all(0, &PEOPLE[1][3..9]);
        let rows = [0, 3].map(|first| std::array::from_fn(|key| (key < 6).then_some(first + key)));
        Self { world, rng: StdRng::seed_from_u64(seed), rows, touched_parties: vec![], touched_rows: vec![] }
    }

    /// Calls `pause` after each commit.
    pub fn play_round(&mut self, pause: impl Fn()) {
        (self.touched_parties, self.touched_rows) = (vec![], vec![]);
        while self.touched_rows.len() < 5 {
            let (side, key) = (self.rng.random_range(0..2), self.rng.random_range(0..KEYS));
            let other = self.rng.random_range(0..PARTIES);
            let parties = [self.rows[side][key].unwrap_or(other), other];
            if !self.touched_rows.contains(&(side, key))
                && parties.iter().all(|party| !self.touched_parties.contains(party))
            {
                self.touched_rows.push((side, key));
                self.edit(side, key, other, &pause);
                self.touched_parties.extend([Some(parties[0]), self.rows[side][key]].into_iter().flatten());
                pause();
            }
        }
    }

    fn edit(&mut self, side: usize, key: usize, other: usize, pause: impl Fn()) {
        let (source, row) = ([&self.world.bank, &self.world.lender][side], &mut self.rows[side][key]);
        match (*row, self.rng.random_range(0..6)) {
            (None, _) => {
                source.insert(key, &PEOPLE[side][other]);
                *row = Some(other);
            }
            (_, 0) => {
                source.overwrite(key, &PEOPLE[side][other]);
                *row = Some(other);
            }
            (_, 1) => {
                source.delete(key);
                *row = None;
            }
            (_, 2) => source.update(key, "golden_id = NULL"),
            (Some(party), 3) if side == 0 => {
                let street = format!("Nová {}", self.rng.random_range(1..900));
                source.move_address_row(key, &PEOPLE[side][party].clone().with("street", &street));
            }
            _ => {
                source.set(key, "phone", &phone(self.rng.random_range(0..10_000)));
                pause();
                source.set(key, "phone", &phone(self.rng.random_range(10_000..20_000)));
            }
        }
    }
}
