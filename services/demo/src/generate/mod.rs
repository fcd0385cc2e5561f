//! Seeded, made-up Czech clients, as two companies' clerks would have typed them in.

mod clerk;
mod people;
mod words;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use self::people::People;
pub use self::words::{CITIES, City};

/// Entries wait in a pool of this size and leave it at random, so that a person's rows are not
/// next to each other.
const POOL: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Company {
    Bank,
    Lender,
}

/// One client row.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Who it really is.
    pub person: u32,
    pub company: Company,
    pub name: String,
    pub birth_number: Option<String>,
    /// ISO at the bank, which has a date column; text as typed at the lender.
    pub birth_date: Option<String>,
    pub phone: Option<String>,
    pub email: Option<String>,
    pub street: String,
    /// An index into [`CITIES`].
    pub city: usize,
    pub postcode: String,
}

/// An endless stream of dirty, overlapping client rows.
pub struct Generator {
    rng: StdRng,
    people: People,
    pool: Vec<Entry>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { rng: StdRng::seed_from_u64(seed), people: People::default(), pool: vec![] }
    }

    /// A person with no relatives and no other rows: as the bank would enter them without a fault,
    /// and as the lender would with the name misspelt.
    pub fn newcomer(&mut self) -> [Entry; 2] {
        let person = self.people.stranger(&mut self.rng);
        let mut misspelt = clerk::careful(&person, Company::Lender);
        misspelt.name = clerk::misspelt_name(&person, &mut self.rng);
        [clerk::careful(&person, Company::Bank), misspelt]
    }

    fn add_household(&mut self) {
        use Company::{Bank, Lender};
        for mut person in self.people.household(&mut self.rng) {
            let companies: &[Company] = match self.rng.random_range(0..100) {
                0..38 => &[Bank],
                38..60 => &[Lender],
                60..91 => &[Bank, Lender],
                91..94 => &[Bank, Bank],
                94..96 => &[Lender, Lender],
                _ => &[Bank, Lender, Lender],
            };
            for &company in companies {
                self.pool.push(clerk::hurried(&person, company, &mut self.rng));
                person.live_on(&mut self.rng);
            }
        }
    }
}

impl Iterator for Generator {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        while self.pool.len() < POOL {
            self.add_household();
        }
        Some(self.pool.swap_remove(self.rng.random_range(0..self.pool.len())))
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn a_seed_decides_the_clients() {
        let clients = |seed| Generator::new(seed).take(300).collect_vec();
        assert_eq!(clients(7), clients(7));
        assert_ne!(clients(7), clients(8));
    }

    #[test]
    fn most_birth_numbers_pass_their_checksum_and_some_do_not() {
        let digits = |entry: Entry| entry.birth_number.map(|number| number.replace('/', ""));
        let long = Generator::new(1).take(5000).filter_map(digits).filter(|number| number.len() == 10);
        let (valid, invalid): (Vec<_>, Vec<_>) =
            long.partition(|number| number.parse::<u64>().unwrap() % 11 == 0);
        assert!(valid.len() > 10 * invalid.len() && !invalid.is_empty());
    }

    #[test]
    fn many_people_are_clients_of_both_companies_under_different_spellings() {
        let people = Generator::new(1).take(5000).into_group_map_by(|entry| entry.person);
        let of_both = people.values().filter(|rows| !rows.iter().map(|row| row.company).all_equal());
        let respelt = of_both.filter(|rows| !rows.iter().map(|row| &row.name).all_equal());
        assert!(respelt.count() > people.len() / 5);
    }
}
