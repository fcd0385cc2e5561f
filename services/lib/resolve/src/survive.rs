//! Survivorship: which of a cluster's valid values become the golden ones.

use std::cmp::{Ordering, Reverse};

use onefold_model::{Entity, FieldType, Micros, Rule};
use smallvec::{SmallVec, smallvec};

use crate::clean::{Cleaned, fold};
use crate::corpus::Corpus;
use crate::echo::ECHO;
use crate::resolver::Source;
use crate::rulings::Verdict;
use crate::schema::{Schema, gather_fields};
use crate::storage::{RecordId, ValueView};

/// A party's golden values, with the record that each came from.
pub struct Golden<'a> {
    members: SmallVec<[RecordId; 4]>,
    values: SmallVec<[Option<(ValueView<'a>, RecordId)>; 12]>,
    /// For the fields that no rule decided.
    supplied: SmallVec<[(usize, Supplier); 2]>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Supplier {
    NationalId,
    Reference,
    /// With the ruling's number.
    Ruling(i64, Verdict),
}

impl<'a> Golden<'a> {
    /// In the order of source and key.
    pub fn members(&self) -> impl ExactSizeIterator<Item = RecordId> {
        self.members.iter().copied()
    }

    /// Always valid.
    pub fn value(&self, field: usize) -> Option<ValueView<'a>> {
        self.values[field].map(|(value, _)| value)
    }

    pub fn origin(&self, field: usize) -> Option<RecordId> {
        self.values[field].map(|(_, origin)| origin)
    }

    /// The number of the ruling that gave the field its value, or emptied it.
    pub fn ruling(&self, field: usize) -> Option<i64> {
        match self.supplied.iter().find(|supplied| supplied.0 == field)?.1 {
            Supplier::Ruling(number, _) => Some(number),
            Supplier::NationalId | Supplier::Reference => None,
        }
    }

    pub(crate) fn supply(&mut self, field: usize, value: Option<(ValueView<'a>, RecordId)>, by: Supplier) {
        self.values[field] = value;
        self.supplied.retain(|supplied| supplied.0 != field);
        self.supplied.push((field, by));
    }
}

/// Fields that survive together, from one record: an address, a name, or a single field.
struct Whole {
    fields: Vec<usize>,
    rule: Rule,
    /// For `Rule::Priority`, each source's place.
    places: Vec<usize>,
    /// Whether a record with a fuller name or address goes before the rule.
    prefers_full: bool,
}

pub(crate) struct Survivorship {
    kinds: Vec<FieldType>,
    /// For each field, the slot whose stamp says that its value is a filler.
    slots: Vec<Option<usize>>,
    wholes: Vec<Whole>,
}

fn is_name_part(kind: FieldType) -> bool {
    matches!(kind, FieldType::GivenName | FieldType::MiddleName | FieldType::FamilyName)
}

/// What a party is does not change, so the majority corrects slips. How to reach it does.
pub fn default_rule(kind: FieldType) -> Rule {
    use FieldType::*;
    match kind {
        PersonName | GivenName | MiddleName | FamilyName | OrgName => Rule::MostFrequent,
        BirthDate | Sex | NationalId | CompanyId | Id => Rule::MostFrequent,
        _ => Rule::MostRecent,
    }
}

impl Survivorship {
    pub fn new(entity: &Entity, sources: &[Source], schema: &Schema) -> Self {
        let kinds: Vec<FieldType> = entity.fields.iter().map(|field| field.kind).collect();
        let single =
            (0..kinds.len()).filter(|&field| !kinds[field].is_address() && !is_name_part(kinds[field]));
        let groups = single.map(|field| vec![field]).chain(gather_fields(entity, is_name_part));
        let whole = |fields: Vec<usize>| {
            let chosen = fields.iter().find_map(|&field| entity.fields[field].survive.as_ref());
            let trusted = chosen.map_or(&[][..], |survive| &survive.sources);
            let place =
                |source: &Source| trusted.iter().position(|name| *name == source.name).unwrap_or(usize::MAX);
            Whole {
                rule: chosen.map_or(default_rule(kinds[fields[0]]), |survive| survive.rule),
                places: sources.iter().map(place).collect(),
                prefers_full: chosen.is_none(),
                fields,
            }
        };
        let wholes = groups.chain(gather_fields(entity, FieldType::is_address)).map(whole).collect();
        Self { slots: (0..kinds.len()).map(|field| schema.slot_of_field(field)).collect(), kinds, wholes }
    }

    /// The name of the rule that gave a golden value.
    pub fn rule(&self, golden: &Golden, field: usize) -> &'static str {
        match golden.supplied.iter().find(|supplied| supplied.0 == field) {
            Some((_, Supplier::NationalId)) => "national_id",
            Some((_, Supplier::Reference)) => "postcode_reference",
            Some((_, Supplier::Ruling(_, verdict))) => verdict.rule(),
            None => self
                .wholes
                .iter()
                .find(|whole| whole.fields.contains(&field))
                .map_or("", |whole| whole.rule.name()),
        }
    }

    pub fn golden<'a>(&self, corpus: &'a Corpus, mut members: SmallVec<[RecordId; 4]>) -> Golden<'a> {
        members.sort_unstable_by_key(|&member| corpus.records.order(member));
        let fields = self.kinds.len();
        let valid = |member, field: usize| {
            let filler = self.slots[field].is_some_and(|slot| corpus.profile(member).is_filler(slot));
            corpus.records.cleaned(member, field).filter(|value| value.is_valid() && !filler)
        };
        let mut golden = Golden { values: smallvec![None; fields], supplied: SmallVec::new(), members };
        if let [member] = golden.members[..] {
            (0..fields)
                .for_each(|field| golden.values[field] = valid(member, field).map(|value| (value, member)));
        } else {
            let cells = golden
                .members()
                .flat_map(|member| (0..fields).map(move |field| valid(member, field)))
                .collect();
            let mut ballot = Ballot { corpus, kinds: &self.kinds, members: &golden.members, cells };
            self.wholes.iter().for_each(|whole| ballot.drop_echoes(whole));
            self.wholes.iter().for_each(|whole| ballot.decide(whole, &mut golden.values));
        }
        self.supply_from_national_id(&mut golden);
        if corpus.records.cleaners.have_reference() {
            self.supply_postcodes(corpus, &mut golden);
        }
        golden
    }

    /// The fields for a house number in the address that this field is part of.
    pub fn house_numbers_beside(&self, field: usize) -> impl Iterator<Item = usize> {
        let fields = self
            .wholes
            .iter()
            .filter(move |whole| whole.fields.contains(&field))
            .flat_map(|whole| &whole.fields);
        fields.copied().filter(|&field| self.kinds[field] == FieldType::HouseNumber)
    }

    /// Whether the latest change wins this field, and a member has changed it, or what survives with it, since.
    pub fn is_overtaken(&self, corpus: &Corpus, golden: &Golden, field: usize, since: Micros) -> bool {
        let is_later = |member, field| {
            corpus.records.changed_at(member, field) > Some(since)
                && corpus.records.cleaned(member, field).is_some_and(|value| value.is_valid())
        };
        self.wholes
            .iter()
            .filter(|whole| whole.rule == Rule::MostRecent && whole.fields.contains(&field))
            .any(|whole| {
                golden.members().any(|member| whole.fields.iter().any(|&field| is_later(member, field)))
            })
    }

    pub fn supply_from_national_id(&self, golden: &mut Golden) {
        let Some(id) = self.kinds.iter().position(|&kind| kind == FieldType::NationalId) else { return };
        let Some((id, origin)) = golden.values[id] else { return };
        for (kind, part) in [(FieldType::BirthDate, "birth_date"), (FieldType::Sex, "sex")] {
            if let (Some(field), Some(text)) =
                (self.kinds.iter().position(|&other| other == kind), id.part(part))
                && golden.value(field).is_none_or(|stated| stated.text() != text)
            {
                golden.supply(field, Some((ValueView::supplied(kind, text), origin)), Supplier::NationalId);
            }
        }
    }

    fn supply_postcodes<'a>(&self, corpus: &'a Corpus, golden: &mut Golden<'a>) {
        for whole in &self.wholes {
            let field = |kind| whole.fields.iter().copied().find(|&field| self.kinds[field] == kind);
            let Some(postcode) = field(FieldType::Postcode) else { continue };
            let Some(origin) = field(FieldType::City).and_then(|city| golden.origin(city)) else { continue };
            let cleaner = corpus.records.cleaners.of(corpus.records.source(origin));
            let cleaned =
                |kind| -> Option<Cleaned> { Some(cleaner.clean(kind, golden.value(field(kind)?)?.text())) };
            let (street, stated) = (cleaned(FieldType::Street), cleaned(FieldType::Postcode));
            let found = cleaned(FieldType::City)
                .and_then(|city| cleaner.postcode_for(street.as_ref(), &city, stated.as_ref()));
            if let Some(found) = found {
                golden.values[postcode] = Some((ValueView::supplied(FieldType::Postcode, found), origin));
                golden.supplied.push((postcode, Supplier::Reference));
            }
        }
    }
}

/// The valid values of a cluster's members, which are named here by their positions.
struct Ballot<'a, 'b> {
    corpus: &'a Corpus,
    kinds: &'b [FieldType],
    members: &'b [RecordId],
    cells: SmallVec<[Option<ValueView<'a>>; 32]>,
}

impl<'a> Ballot<'a, '_> {
    fn value(&self, member: usize, field: usize) -> Option<ValueView<'a>> {
        self.cells[member * self.kinds.len() + field]
    }

    fn texts(&self, member: usize, whole: &Whole) -> impl Iterator<Item = Option<&'a str>> {
        whole.fields.iter().map(move |&field| self.value(member, field).map(|value| value.text()))
    }

    /// A member's say is an echo if all of it is.
    fn drop_echoes(&mut self, whole: &Whole) {
        let held = |member| {
            whole
                .fields
                .iter()
                .copied()
                .filter(|&field| self.value(member, field).is_some())
                .collect::<SmallVec<[_; 8]>>()
        };
        let is_copied =
            |member: usize, field| self.corpus.records.changed_at(self.members[member], field) == Some(ECHO);
        let members = 0..self.members.len();
        if !members.clone().any(|member| whole.fields.iter().any(|&field| is_copied(member, field))) {
            return;
        }
        let (echoes, own): (Vec<_>, Vec<_>) =
            members.partition(|&member| held(member).into_iter().all(|field| is_copied(member, field)));
        for member in echoes.into_iter().filter(|_| !own.is_empty()) {
            whole.fields.iter().for_each(|field| self.cells[member * self.kinds.len() + field] = None);
        }
    }

    fn decide(&self, whole: &Whole, values: &mut [Option<(ValueView<'a>, RecordId)>]) {
        let ranking = self.rank(whole);
        let Some(&winner) = ranking.first() else { return };
        // A record that gives the same address, or the same name, may fill the winner's gaps.
        for &member in &ranking {
            if whole.fields.iter().all(|&field| values[field].is_some()) {
                break;
            }
            let pairs = || {
                whole
                    .fields
                    .iter()
                    .filter_map(|&field| Some((field, values[field]?.0, self.value(member, field)?)))
            };
            let anchored = |(field, ..): (usize, _, _)| {
                !self.kinds[field].is_address()
                    || matches!(self.kinds[field], FieldType::Street | FieldType::Address)
            };
            let same = || {
                pairs().any(anchored)
                    && pairs().all(|(_, a, b)| a.text() == b.text() || fold(a.text()) == fold(b.text()))
            };
            if member == winner || same() {
                for &field in &whole.fields {
                    values[field] = values[field]
                        .or(self.value(member, field).map(|value| (value, self.members[member])));
                }
            }
        }
    }

    /// The members that have any of the fields, best first.
    fn rank(&self, whole: &Whole) -> SmallVec<[usize; 8]> {
        let mut ranking: SmallVec<[usize; 8]> = (0..self.members.len())
            .filter(|&member| self.texts(member, whole).any(|text| text.is_some()))
            .collect();
        if ranking.len() < 2 {
            return ranking;
        }
        let mut votes: SmallVec<[usize; 8]> = smallvec![0; self.members.len()];
        ranking.sort_by(|&a, &b| self.texts(a, whole).cmp(self.texts(b, whole)));
        for alike in ranking.chunk_by(|&a, &b| self.texts(a, whole).eq(self.texts(b, whole))) {
            alike.iter().for_each(|&member| votes[member] = alike.len());
        }
        ranking.sort_unstable_by(|&a, &b| {
            let fullness = |member| if whole.prefers_full { self.fullness(member, whole) } else { 0 };
            let tie = |member: usize| (Reverse(votes[member]), member);
            fullness(b).cmp(&fullness(a)).then_with(|| self.by_rule(whole, a, b)).then(tie(a).cmp(&tie(b)))
        });
        ranking
    }

    /// How many of the things that make a name or an address usable the member has.
    fn fullness(&self, member: usize, whole: &Whole) -> usize {
        let spelt_out = |text: Option<&str>| {
            usize::from(text.is_some_and(|text| text.trim_end_matches('.').chars().nth(1).is_some()))
        };
        let worth = |&field: &usize| match (self.kinds[field], self.value(member, field)) {
            (FieldType::PersonName, Some(name)) => {
                spelt_out(name.part("given")) + spelt_out(name.part("family"))
            }
            (FieldType::GivenName | FieldType::FamilyName, Some(name)) => spelt_out(Some(name.text())),
            (FieldType::Street | FieldType::Address, Some(_)) => 1,
            _ => 0,
        };
        whole.fields.iter().map(worth).sum()
    }

    /// `Less` if the rule prefers `a`.
    fn by_rule(&self, whole: &Whole, a: usize, b: usize) -> Ordering {
        let records = &self.corpus.records;
        let held =
            |member| whole.fields.iter().copied().filter(move |&field| self.value(member, field).is_some());
        let changed =
            |member: usize| held(member).map(|field| records.changed_at(self.members[member], field)).max();
        let length =
            |member| self.texts(member, whole).flatten().map(|text| text.chars().count()).sum::<usize>();
        let filled =
            |member| (0..self.kinds.len()).filter(|&field| self.value(member, field).is_some()).count();
        let place = |member: usize| whole.places[records.source(self.members[member])];
        let by_value = || {
            let order = |&field: &usize| {
                Some(order(self.kinds[field], self.value(a, field)?.text(), self.value(b, field)?.text()))
            };
            whole.fields.iter().filter_map(order).find(|order| order.is_ne())
        };
        match whole.rule {
            Rule::MostFrequent => Ordering::Equal,
            Rule::MostRecent => changed(b).cmp(&changed(a)),
            Rule::MostComplete => (held(b).count(), length(b)).cmp(&(held(a).count(), length(a))),
            Rule::BestRecord => filled(b).cmp(&filled(a)),
            Rule::Priority => place(a).cmp(&place(b)),
            // Values are ordered only among members that have the same fields, which keeps the order total.
            Rule::Max => held(a)
                .chain([usize::MAX])
                .cmp(held(b).chain([usize::MAX]))
                .then_with(|| by_value().map_or(Ordering::Equal, Ordering::reverse)),
            Rule::Min => held(a)
                .chain([usize::MAX])
                .cmp(held(b).chain([usize::MAX]))
                .then_with(|| by_value().unwrap_or(Ordering::Equal)),
        }
    }
}

/// Numbers by size, and all else as text, which suits dates too.
fn order(kind: FieldType, a: &str, b: &str) -> Ordering {
    if kind != FieldType::Number {
        return a.cmp(b);
    }
    // Plain decimals are compared digit by digit, since a float would round a long one.
    let size = |number: &str| number.find('.').unwrap_or(number.len());
    match (a.strip_prefix('-'), b.strip_prefix('-')) {
        (None, None) => (size(a), a).cmp(&(size(b), b)),
        (Some(a), Some(b)) => (size(b), b).cmp(&(size(a), a)),
        (a, b) => b.is_some().cmp(&a.is_some()),
    }
}
