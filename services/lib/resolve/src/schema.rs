//! What an entity's fields say about a party, whichever way the fields divide it up.
//!
//! An *attribute* is one piece of evidence, such as the family name. A *slot* holds one record's text
//! for it. An attribute with several slots (a home and a mobile phone) counts once, by its best pair.

use onefold_model::{Entity, FieldType};
use serde::{Deserialize, Serialize};

use crate::clean::part_names;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Given,
    Middle,
    Family,
    Suffix,
    Org,
    BirthDate,
    Date,
    Sex,
    NationalId,
    CompanyId,
    Id,
    Email,
    Phone,
    Postcode,
    City,
    Street,
    HouseNumber,
    Unit,
    Country,
    Category,
    Text,
    /// All the `match_on` fields together.
    ExactKey,
}

impl Kind {
    pub fn is_address(self) -> bool {
        use Kind::*;
        matches!(self, Postcode | City | Street | HouseNumber | Unit | Country)
    }

    /// Whether the type does not say what the value means, so that each such field is evidence of its own.
    pub fn stands_alone(self) -> bool {
        matches!(self, Kind::Date | Kind::Id | Kind::Category | Kind::Text)
    }

    /// Whether it is compared word by word, with rare words counting for more.
    pub fn has_words(self) -> bool {
        matches!(self, Kind::Org | Kind::Text | Kind::Street)
    }

    /// Whether the next slot holds notes on this one: a name's roots, or each word's rarity.
    pub fn has_notes(self) -> bool {
        self == Kind::Given || self.has_words()
    }

    /// Strangers who agree on all of these agree on this more often than other strangers do.
    fn parents(self) -> &'static [Kind] {
        match self {
            Kind::Sex => &[Kind::Given],
            // Many countries' ids hold the birth date, or are issued in order of birth.
            Kind::NationalId => &[Kind::BirthDate],
            Kind::Email => &[Kind::Given, Kind::Family],
            Kind::City | Kind::Street | Kind::Country => &[Kind::Postcode],
            Kind::Postcode => &[Kind::City],
            Kind::HouseNumber => &[Kind::Street],
            Kind::Unit => &[Kind::HouseNumber],
            _ => &[],
        }
    }
}

/// The attributes that a field feeds, and from which of its parts.
fn readings(kind: FieldType) -> &'static [(Kind, Option<&'static str>)] {
    use Kind::*;
    match kind {
        FieldType::PersonName => &[
            (Given, Some("given")),
            (Middle, Some("middle")),
            (Family, Some("family")),
            (Suffix, Some("suffix")),
        ],
        FieldType::GivenName => &[(Given, None)],
        FieldType::MiddleName => &[(Middle, None)],
        FieldType::FamilyName => &[(Family, None)],
        FieldType::OrgName => &[(Org, Some("name"))],
        FieldType::BirthDate => &[(BirthDate, None)],
        FieldType::Date => &[(Date, None)],
        FieldType::Sex => &[(Sex, None)],
        FieldType::NationalId => &[(NationalId, None), (BirthDate, Some("birth_date")), (Sex, Some("sex"))],
        FieldType::CompanyId => &[(CompanyId, None)],
        FieldType::Id => &[(Id, None)],
        FieldType::Email => &[(Email, None)],
        FieldType::Phone => &[(Phone, None)],
        FieldType::Address => &[
            (Street, Some("street")),
            (HouseNumber, Some("number")),
            (Unit, Some("unit")),
            (City, Some("city")),
            (Postcode, Some("postcode")),
        ],
        FieldType::Street => &[(Street, Some("street")), (HouseNumber, Some("number")), (Unit, Some("unit"))],
        FieldType::HouseNumber => &[(HouseNumber, None)],
        FieldType::City => &[(City, Some("city"))],
        FieldType::Postcode => &[(Postcode, None)],
        FieldType::Country => &[(Country, None)],
        FieldType::Category | FieldType::Number | FieldType::Boolean => &[(Category, None)],
        FieldType::Text => &[(Text, None)],
    }
}

/// The fields of each address. A type that repeats within a group starts another address.
pub(crate) fn gather_fields(entity: &Entity, wanted: impl Fn(FieldType) -> bool) -> Vec<Vec<usize>> {
    let mut wholes: Vec<Vec<usize>> = Vec::new();
    for (position, field) in entity.fields.iter().enumerate().filter(|(_, field)| wanted(field.kind)) {
        let fits = |&other: &usize| {
            entity.fields[other].group == field.group && entity.fields[other].kind != field.kind
        };
        match wholes.iter_mut().find(|whole| whole.iter().all(fits)) {
            Some(whole) => whole.push(position),
            None => wholes.push(vec![position]),
        }
    }
    wholes
}

#[derive(Debug)]
pub(crate) struct Attribute {
    /// The first field that feeds it, with the part: `name.family`.
    pub name: String,
    pub kind: Kind,
    /// For a part of an address, one for each address, in the same order for all parts.
    pub slots: Vec<usize>,
    pub parents: Vec<usize>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Input {
    pub field: usize,
    pub part: Option<usize>,
    /// Whether a value that could not be split into parts stands for this part.
    pub or_whole: bool,
}

#[derive(Debug)]
pub(crate) struct Slot {
    pub attribute: usize,
    /// The first that has a value fills the slot. None, for a slot of notes.
    pub inputs: Vec<Input>,
}

#[derive(Debug, Default)]
pub(crate) struct Schema {
    pub attributes: Vec<Attribute>,
    pub slots: Vec<Slot>,
    pub addresses: usize,
    pub given: Option<usize>,
    pub family: Option<usize>,
    pub org: Option<usize>,
    /// Whether the only attribute is `Kind::ExactKey`.
    pub exact: bool,
}

impl Schema {
    pub fn new(entity: &Entity) -> Self {
        let mut schema = Self { exact: !entity.match_on.is_empty(), ..Self::default() };
        if schema.exact {
            let names: Vec<&str> = entity.match_on.iter().map(|&field| &*entity.fields[field].name).collect();
            let attribute = schema.add_attribute(names.join(" + "), Kind::ExactKey);
            let inputs = entity.match_on.iter().map(|&field| Input { field, part: None, or_whole: false });
            schema.add_slot(attribute, inputs.collect());
            return schema;
        }
        schema.add_own_fields(entity);
        schema.add_addresses(entity);
        for position in 0..schema.attributes.len() {
            let parents = schema.attributes[position].kind.parents().iter().map(|&kind| schema.find(kind));
            schema.attributes[position].parents = parents.collect::<Option<_>>().unwrap_or_default();
        }
        (schema.given, schema.family, schema.org) =
            (schema.find(Kind::Given), schema.find(Kind::Family), schema.find(Kind::Org));
        schema
    }

    pub fn find(&self, kind: Kind) -> Option<usize> {
        self.attributes.iter().position(|attribute| attribute.kind == kind)
    }

    pub fn slots_of(&self, attribute: Option<usize>) -> &[usize] {
        attribute.map_or(&[], |attribute| &self.attributes[attribute].slots)
    }

    /// The slot that holds this field's whole value.
    pub fn slot_of_field(&self, field: usize) -> Option<usize> {
        let whole = |input: &Input| input.field == field && input.part.is_none();
        self.slots.iter().position(|slot| slot.inputs.iter().any(whole))
    }

    fn add_own_fields(&mut self, entity: &Entity) {
        use FieldType::*;
        let matched = || entity.fields.iter().enumerate().filter(|(_, field)| field.matched);
        let named =
            matched().any(|(_, field)| matches!(field.kind, PersonName | GivenName | FamilyName | OrgName));
        for (field, definition) in matched().filter(|(_, field)| !field.kind.is_address()) {
            for &(kind, part) in readings(definition.kind) {
                // A thing with no name field, such as a product, is named by its first text.
                let names_it = kind == Kind::Text && !named && self.find(Kind::Org).is_none();
                let kind = if names_it { Kind::Org } else { kind };
                let attribute = match self.find(kind) {
                    Some(attribute) if !kind.stands_alone() => attribute,
                    _ => self.add_attribute(label(&definition.name, definition.kind, part), kind),
                };
                self.add_slot(attribute, vec![input(field, definition.kind, part)]);
            }
        }
    }

    fn add_addresses(&mut self, entity: &Entity) {
        let addresses = gather_fields(entity, FieldType::is_address);
        self.addresses = addresses.len();
        let feeding = |fields: &[usize], kind: Kind| -> Vec<(String, Input)> {
            let read = |&field: &usize| {
                let definition = Some(&entity.fields[field]).filter(|definition| definition.matched)?;
                let &(_, part) = readings(definition.kind).iter().find(|reading| reading.0 == kind)?;
                Some((label(&definition.name, definition.kind, part), input(field, definition.kind, part)))
            };
            let mut found: Vec<_> = fields.iter().filter_map(read).collect();
            found.sort_by_key(|(_, input)| input.part.is_some() && !input.or_whole);
            found
        };
        for kind in [Kind::Street, Kind::HouseNumber, Kind::Unit, Kind::City, Kind::Postcode, Kind::Country] {
            let Some((name, _)) = addresses.iter().flat_map(|fields| feeding(fields, kind)).next() else {
                continue;
            };
            let attribute = self.add_attribute(name, kind);
            for fields in &addresses {
                self.add_slot(attribute, feeding(fields, kind).into_iter().map(|(_, input)| input).collect());
            }
        }
    }

    fn add_attribute(&mut self, name: String, kind: Kind) -> usize {
        self.attributes.push(Attribute { name, kind, slots: Vec::new(), parents: Vec::new() });
        self.attributes.len() - 1
    }

    fn add_slot(&mut self, attribute: usize, inputs: Vec<Input>) {
        self.attributes[attribute].slots.push(self.slots.len());
        self.slots.push(Slot { attribute, inputs });
        if self.attributes[attribute].kind.has_notes() {
            self.slots.push(Slot { attribute, inputs: Vec::new() });
        }
    }
}

/// Whether the part is the field's main content, as a street's name is.
fn is_main(kind: FieldType, part: Option<&str>) -> bool {
    matches!(kind, FieldType::OrgName | FieldType::City | FieldType::Street) && readings(kind)[0].1 == part
}

fn label(field: &str, kind: FieldType, part: Option<&str>) -> String {
    match part {
        Some(part) if !is_main(kind, Some(part)) => format!("{field}.{part}"),
        _ => field.to_owned(),
    }
}

fn input(field: usize, kind: FieldType, part: Option<&str>) -> Input {
    let position = part.and_then(|part| part_names(kind).iter().position(|name| *name == part));
    Input { field, part: position, or_whole: is_main(kind, part) }
}
