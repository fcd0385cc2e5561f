//! Made-up clients. The named ones are strangers to each other.

use onefold_demo::generate::{CITIES, Entry, Generator};

/// Each field's name and type. The last three are the address.
pub const FIELDS: [(&str, &str); 8] = [
    ("name", "person_name"),
    ("birth_number", "national_id"),
    ("birth_date", "birth_date"),
    ("phone", "phone"),
    ("email", "email"),
    ("street", "street"),
    ("city", "city"),
    ("postcode", "postcode"),
];

pub fn is_address(field: &str) -> bool {
    matches!(field, "street" | "city" | "postcode")
}

/// A value for each of [`FIELDS`].
#[derive(Clone)]
pub struct Person(pub [Option<String>; 8]);

impl Person {
    fn parse(line: &str) -> Self {
        let mut values = line.split('|');
        Self(FIELDS.map(|_| values.next().map(Into::into)))
    }

    fn position(field: &str) -> usize {
        FIELDS.iter().position(|(name, _)| *name == field).unwrap()
    }

    pub fn get(&self, field: &str) -> &str {
        self.0[Self::position(field)].as_deref().unwrap()
    }

    pub fn with(mut self, field: &str, value: &str) -> Self {
        self.0[Self::position(field)] = Some(value.into());
        self
    }

    pub fn without(mut self, fields: &[&str]) -> Self {
        for field in fields {
            self.0[Self::position(field)] = None;
        }
        self
    }

    pub fn living_with(mut self, host: &Self) -> Self {
        self.0[5..].clone_from_slice(&host.0[5..]);
        self
    }
}

impl From<Entry> for Person {
    fn from(entry: Entry) -> Self {
        let Entry { name, birth_number, birth_date, phone, email, street, city, postcode, .. } = entry;
        let city = CITIES[city].name.into();
        Self([Some(name), birth_number, birth_date, phone, email, Some(street), Some(city), Some(postcode)])
    }
}

/// Strangers, each as the bank knows them and as the lender misspelt them.
pub fn crowd(size: usize) -> (Vec<Person>, Vec<Person>) {
    let mut generator = Generator::new(11);
    (0..size).map(|_| generator.newcomer().map(Person::from).into()).unzip()
}

/// The `n`th of many valid phone numbers, in the form that cleaning keeps.
pub fn phone(n: usize) -> String {
    format!("+420{}", 724_358_061 + n)
}

pub fn olga() -> Person {
    Person::parse(
        "Olga Vinařová|8453176160|1984-03-17|+420602481937|\
        olga.vinarova@posta.cz|Zahradní 12|Brno|60200",
    )
}

pub fn bohumil() -> Person {
    Person::parse(
        "Bohumil Kvasnička|6111027087|1961-11-02|+420731905264|\
        b.kvasnicka@posta.cz|Mlýnská 408|Olomouc|77900",
    )
}

pub fn cecilie() -> Person {
    Person::parse(
        "Cecílie Drozdová|9257256855|1992-07-25|+420775316820|\
        cecilie92@posta.cz|Polní 73|Liberec|46001",
    )
}

pub fn tereza() -> Person {
    Person::parse(
        "Tereza Rambousková|7551097312|1975-01-09|+420608742159|\
        rambouskova@posta.cz|Husova 1951|Tábor|39001",
    )
}

pub fn ivo() -> Person {
    Person::parse(
        "Ivo Lanštják|9905305938|1999-05-30|+420723164078|\
        ivo.lanstjak@posta.cz|Sokolská 26|Zlín|76001",
    )
}
