//! How a person is typed in: each company's habits, and the faults of a hurried clerk.

use rand::Rng;
use rand::rngs::StdRng;

use super::people::Person;
use super::words::{pick, unaccented};
use super::{Company, Entry};

/// A company's usual spelling, with no fault.
pub fn careful(person: &Person, company: Company) -> Entry {
    let Person { given, family, born, birth_number, phone, home, .. } = person;
    let at_bank = Entry {
        person: person.id,
        company,
        name: match person.title {
            Some(title) => format!("{title} {given} {family}"),
            None => format!("{given} {family}"),
        },
        birth_number: Some(format!("{}/{}", &birth_number[..6], &birth_number[6..])),
        birth_date: Some(born.to_string()),
        phone: Some(format!("+420 {} {:03} {:03}", phone / 1_000_000, phone / 1000 % 1000, phone % 1000)),
        email: None,
        street: format!("{} {}", home.street, home.number),
        city: home.city,
        postcode: format!("{} {:02}", home.postcode / 100, home.postcode % 100),
    };
    match company {
        Company::Bank => at_bank,
        Company::Lender => Entry {
            name: format!("{given} {family}"),
            birth_number: Some(birth_number.clone()),
            birth_date: Some(format!("{}.{}.{}", born.day(), born.month(), born.year())),
            phone: Some(phone.to_string()),
            email: Some(person.email.clone()),
            postcode: home.postcode.to_string(),
            ..at_bank
        },
    }
}

pub fn hurried(person: &Person, company: Company, rng: &mut StdRng) -> Entry {
    let mut entry = careful(person, company);
    let Person { given, family, .. } = person;
    match rng.random_range(0..100) {
        0..15 => entry.name = format!("{family} {given}"),
        15..20 => entry.name = format!("{} {given}", family.to_uppercase()),
        20..23 => entry.name = format!("{family}, {given}"),
        23..31 => entry.name = format!("{given} {}", typo(family, rng)),
        31..34 => entry.name = format!("{} {family}", typo(given, rng)),
        _ => {}
    }
    if rng.random_bool(0.04) {
        entry.street = format!("{} {}", typo(person.home.street, rng), person.home.number);
    }
    if rng.random_bool(0.15) {
        entry.street = entry.street.replace("náměstí", "nám.");
    }
    if rng.random_bool(if company == Company::Lender { 0.35 } else { 0.05 }) {
        (entry.name, entry.street) = (unaccented(&entry.name), unaccented(&entry.street));
    }
    if rng.random_bool(0.03) {
        entry.birth_number = entry.birth_number.map(|number| wrong_last_digit(number, rng));
    }
    let no_birthday = if company == Company::Bank { "1900-01-01" } else { "1.1.1900" };
    skip(&mut entry.birth_number, 0.15, &["9999999999", "000000/0000"], rng);
    skip(&mut entry.birth_date, 0.08, &[no_birthday], rng);
    skip(&mut entry.phone, 0.25, &["000000000", "123456789", "-"], rng);
    skip(&mut entry.email, 0.25, &["nema@example.com", "neuvedeno"], rng);
    entry
}

pub fn misspelt_name(person: &Person, rng: &mut StdRng) -> String {
    unaccented(&format!("{} {}", typo(&person.family, rng), person.given))
}

/// Sometimes leaves a value out, or types a filler to get past a required field.
fn skip(value: &mut Option<String>, chance: f64, fillers: &[&str], rng: &mut StdRng) {
    if value.is_some() && rng.random_bool(chance) {
        *value = rng.random_bool(0.25).then(|| pick(rng, fillers).to_string());
    }
}

/// One letter dropped, doubled or swapped with the one before it.
fn typo(word: &str, rng: &mut StdRng) -> String {
    let mut letters: Vec<char> = word.chars().collect();
    let at = rng.random_range(2..letters.len());
    match rng.random_range(0..3) {
        0 => drop(letters.remove(at)),
        1 if letters[at - 1] != letters[at] => letters.swap(at - 1, at),
        _ => letters.insert(at, letters[at]),
    }
    letters.into_iter().collect()
}

fn wrong_last_digit(mut number: String, rng: &mut StdRng) -> String {
    let right = number.pop().and_then(|digit| digit.to_digit(10)).unwrap_or(0);
    format!("{number}{}", (right + rng.random_range(1..10)) % 10)
}
