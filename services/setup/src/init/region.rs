//! Judges which country's way of writing a source follows.

use std::ops::RangeInclusive;

use itertools::Itertools;
use onefold_model::{FieldType, Region};
use onefold_resolve::clean::{Cleaner, Dictionaries, fold};

use super::columns;
use super::schema::Party;

const VALUES: usize = 60;

/// Each region's calling code, the lengths of its phone numbers with that code, and its mail domain.
const REGIONS: [(Region, &str, RangeInclusive<usize>, &str); 7] = [
    (Region::Cz, "+420", 13..=13, ".cz"),
    (Region::Sk, "+421", 13..=13, ".sk"),
    (Region::Fi, "+358", 10..=14, ".fi"),
    (Region::De, "+49", 10..=14, ".de"),
    (Region::Gb, "+44", 12..=13, ".uk"),
    (Region::Us, "+1", 12..=12, ".us"),
    (Region::Au, "+61", 12..=12, ".au"),
];

/// Neutral unless one region stands out, since a wrong one would reject good values.
pub fn judge(party: &Party) -> Region {
    let columns::Typed { matched: mut typed, left_out } = columns::typed(party, Region::Neutral);
    // Phones under a name that says nothing are recognised only once the region is known.
    let is_dialled =
        |raw: &&str| raw.contains(['(', ' ']) && !raw.contains(|c: char| c == ':' || c.is_alphabetic());
    for column in left_out.iter().filter_map(|name| party.table.shape.column(name, "").ok()) {
        if party.table.values(&column).iter().all(is_dialled) {
            typed.push(columns::Matched { join: None, column, kind: FieldType::Phone });
        }
    }
    let score = |(region, code, lengths, domain): (Region, &str, RangeInclusive<usize>, &str)| {
        let has_zero = !matches!(region, Region::Cz | Region::Us);
        let cleaner = Cleaner::new(region, &Dictionaries::default());
        let weight = |kind, raw: &str| match kind {
            FieldType::Phone => {
                let starts_with_zero = raw.trim_start_matches(['(', ' ']).starts_with('0');
                let is_own_style =
                    raw.starts_with('+') || raw.starts_with("00") || starts_with_zero == has_zero;
                let phone = cleaner.clean(kind, raw);
                let fits = phone.value.starts_with(code) && lengths.contains(&phone.value.len());
                usize::from(is_own_style && phone.is_valid() && fits) * 2
            }
            FieldType::NationalId | FieldType::CompanyId | FieldType::Id => {
                let passes = |kind| cleaner.clean(kind, raw).checksummed;
                usize::from(passes(FieldType::NationalId) || passes(FieldType::CompanyId)) * 3
            }
            FieldType::Postcode => usize::from(cleaner.clean(kind, raw).is_valid()),
            FieldType::Email => usize::from(raw.to_lowercase().ends_with(domain)) * 2,
            FieldType::Country => usize::from(cleaner.clean(kind, raw).value == region.name()) * 2,
            FieldType::Street | FieldType::Address => {
                let endings: &[&str] = match region {
                    Region::De => &["strasse", "str", "weg", "platz"],
                    Region::Fi => &["katu", "tie", "kuja"],
                    _ => &[],
                };
                usize::from(fold(raw).split(' ').any(|word| endings.iter().any(|end| word.ends_with(end))))
            }
            _ => 0,
        };
        let column = |column: &columns::Matched| {
            let values = party.table_of(column.join).values(&column.column);
            let spread = values.iter().step_by(values.len().div_ceil(VALUES).max(1)).collect_vec();
            100 * spread.iter().map(|raw| weight(column.kind, raw)).sum::<usize>() / spread.len().max(1)
        };
        (region, typed.iter().map(column).sum::<usize>())
    };
    let ranked =
        REGIONS.into_iter().map(score).sorted_by_key(|(_, score)| std::cmp::Reverse(*score)).collect_vec();
    let (best, points) = ranked[0];
    // These two write ids and postcodes alike, so a near tie between them does no harm.
    let are_twins = |other| [best, other].iter().all(|region| matches!(region, Region::Cz | Region::Sk));
    let is_clear = ranked[1..].iter().all(|&(other, rival)| are_twins(other) || points >= rival + 30);
    if points >= 80 && is_clear { best } else { Region::Neutral }
}
