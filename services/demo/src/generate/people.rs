//! People and their households, as they really are.

use foldhash::HashSet;
use jiff::ToSpan;
use jiff::civil::{Date, date};
use rand::Rng;
use rand::rngs::StdRng;

use super::words::{self, CITIES, common, pick, unaccented};

#[derive(Clone)]
pub struct Person {
    pub id: u32,
    pub title: Option<&'static str>,
    pub given: &'static str,
    pub family: String,
    pub born: Date,
    /// Nine or ten digits.
    pub birth_number: String,
    pub phone: u32,
    pub email: String,
    pub home: Home,
}

#[derive(Clone)]
pub struct Home {
    pub street: &'static str,
    pub number: String,
    pub city: usize,
    pub postcode: u32,
}

impl Person {
    /// Between two visits, some people move or change their phone.
    pub fn live_on(&mut self, rng: &mut StdRng) {
        if rng.random_bool(0.12) {
            self.home = home(rng);
        }
        if rng.random_bool(0.15) {
            self.phone = phone(rng);
        }
    }
}

#[derive(Default)]
pub struct People {
    /// No two people share one.
    birth_numbers: HashSet<u64>,
}

impl People {
    pub fn stranger(&mut self, rng: &mut StdRng) -> Person {
        let (female, family, born, home) = (rng.random(), words::family_name(rng), birthday(rng), home(rng));
        self.person(rng, female, &family, born, &home)
    }

    /// One person, often with a spouse or a grown child: the hard cases for matching.
    pub fn household(&mut self, rng: &mut StdRng) -> Vec<Person> {
        let (female, family, born, home) = (rng.random(), words::family_name(rng), birthday(rng), home(rng));
        let head = self.person(rng, female, &family, born, &home);
        let mut members = vec![];
        if rng.random_bool(0.25) {
            let born = born.saturating_add(rng.random_range(-1500..1500).days());
            let mut spouse = self.person(rng, !female, &family, born, &home);
            if rng.random_bool(0.3) {
                (spouse.phone, spouse.email) = (head.phone, head.email.clone());
            }
            members.push(spouse);
        }
        if born.year() < 1972 && rng.random_bool(0.2) {
            let (daughter, born) = (rng.random(), born.saturating_add(rng.random_range(7500..12000).days()));
            let mut child = self.person(rng, daughter, &family, born, &home);
            if daughter == female && rng.random_bool(0.3) {
                child.given = head.given;
            }
            members.push(child);
        }
        members.push(head);
        members
    }

    fn person(&mut self, rng: &mut StdRng, female: bool, family: &str, born: Date, home: &Home) -> Person {
        let given = *common(rng, if female { &words::WOMEN } else { &words::MEN });
        let family = if female { words::feminine(family) } else { family.to_owned() };
        let mailbox = unaccented(&format!("{given}.{family}")).to_lowercase();
        Person {
            birth_number: self.birth_number(rng, female, born),
            id: self.birth_numbers.len() as u32,
            title: rng.random_bool(0.18).then(|| *common(rng, &words::TITLES)),
            email: format!("{mailbox}{}@{}", rng.random_range(1..1000), pick(rng, &words::MAIL_DOMAINS)),
            phone: phone(rng),
            home: home.clone(),
            given,
            family,
            born,
        }
    }

    /// The date, with 50 added to a woman's month, and a serial. Since 1954 the whole divides by 11.
    fn birth_number(&mut self, rng: &mut StdRng, female: bool, born: Date) -> String {
        let month = born.month() as u64 + if female { 50 } else { 0 };
        let day = born.year() as u64 % 100 * 10_000 + month * 100 + born.day() as u64;
        loop {
            let nine = day * 1000 + rng.random_range(1..1000);
            if nine % 11 < 10 && self.birth_numbers.insert(nine) {
                return if born.year() < 1954 {
                    format!("{nine:09}")
                } else {
                    format!("{nine:09}{}", nine % 11)
                };
            }
        }
    }
}

fn birthday(rng: &mut StdRng) -> Date {
    date(1944, 1, 1).saturating_add(rng.random_range(0..21_000).days())
}

fn phone(rng: &mut StdRng) -> u32 {
    pick(rng, &words::MOBILE_PREFIXES) * 1_000_000 + rng.random_range(0..1_000_000)
}

fn home(rng: &mut StdRng) -> Home {
    let city = words::skewed(rng, CITIES.len());
    let number = match (rng.random_range(1..2500), rng.random_range(1..60)) {
        (plot, door) if rng.random() => format!("{plot}/{door}"),
        (plot, _) => plot.to_string(),
    };
    Home {
        street: common::<&str>(rng, &words::STREETS),
        number,
        city,
        postcode: *pick(rng, CITIES[city].postcodes),
    }
}
