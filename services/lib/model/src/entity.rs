//! An entity type: its fields, and how they are matched and survive.

use std::path::PathBuf;

use serde::Serialize;

use crate::named;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Entity {
    pub name: String,
    pub region: Region,
    /// In the config's order. A record's values come in this order too.
    pub fields: Vec<Field>,
    /// Positions in `fields`. If there are any, records link on these exact values alone.
    pub match_on: Vec<usize>,
    pub thresholds: Thresholds,
    /// Keeps the first trained model, however much the store grows.
    pub pin_model: bool,
    /// A folder of word lists that extend the built-in ones.
    pub dictionaries: Option<PathBuf>,
}

impl Entity {
    /// An entity with every setting at its default.
    pub fn new(name: impl Into<String>, region: Region, fields: Vec<Field>) -> Self {
        Self {
            name: name.into(),
            region,
            fields,
            match_on: Vec::new(),
            thresholds: Thresholds::default(),
            pin_model: false,
            dictionaries: None,
        }
    }
}

/// The names that an entity takes in the store, besides those that start with `onefold_`.
pub fn views(entity: &str) -> impl Iterator<Item = String> {
    let suffixes = ["", "_links", "_redirects", "_history", "_addresses", "_erasures"];
    suffixes.into_iter().map(move |suffix| format!("{entity}{suffix}"))
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Field {
    pub name: String,
    pub kind: FieldType,
    /// False for a field that is carried without being evidence.
    pub matched: bool,
    /// Address fields of one group form one address.
    pub group: Option<String>,
    /// `None` leaves the rule to the field's type.
    pub survive: Option<Survive>,
}

impl Field {
    pub fn new(name: impl Into<String>, kind: FieldType) -> Self {
        Self { name: name.into(), kind, matched: true, group: None, survive: None }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Survive {
    pub rule: Rule,
    /// For `Rule::Priority`: source names, most trusted first.
    pub sources: Vec<String>,
}

/// Match probabilities from which records merge, and from which a pair goes to review.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Thresholds {
    pub merge: f64,
    pub review: f64,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self { merge: 0.9, review: 0.5 }
    }
}

named! {
    /// What a field holds. The type brings its cleaning, comparison, blocking and survivorship.
    FieldType, "field type" {
        PersonName = "person_name",
        GivenName = "given_name",
        MiddleName = "middle_name",
        FamilyName = "family_name",
        OrgName = "org_name",
        BirthDate = "birth_date",
        Date = "date",
        Sex = "sex",
        NationalId = "national_id",
        CompanyId = "company_id",
        Id = "id",
        Email = "email",
        Phone = "phone",
        Address = "address",
        Street = "street",
        HouseNumber = "house_number",
        City = "city",
        Postcode = "postcode",
        Country = "country",
        Category = "category",
        Number = "number",
        Boolean = "boolean",
        Text = "text",
    }
}

named! {
    /// How to read phones, ids, dates and addresses.
    Region, "region" {
        Neutral = "neutral",
        Cz = "CZ",
        Sk = "SK",
        Fi = "FI",
        De = "DE",
        Gb = "GB",
        Us = "US",
        Au = "AU",
    }
}

named! {
    /// Which of a cluster's valid values becomes the golden one.
    Rule, "survivorship rule" {
        MostRecent = "most_recent",
        MostFrequent = "most_frequent",
        MostComplete = "most_complete",
        BestRecord = "best_record",
        Max = "max",
        Min = "min",
        Priority = "priority",
    }
}

impl FieldType {
    /// Whether it is an address, or a part of one.
    pub fn is_address(self) -> bool {
        use FieldType::{Address, City, Country, HouseNumber, Postcode, Street};
        matches!(self, Address | Street | HouseNumber | City | Postcode | Country)
    }
}
