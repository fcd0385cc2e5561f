//! How the console writes names, numbers and times.

use itertools::Itertools;
use maud::{Markup, html};
use onefold_calls::Values;
use onefold_model::{Entity, FieldType};
use onefold_store::Act;

use crate::desk::Desk;

/// Of a longer value, a table shows this many characters.
const SHOWN_CHARS: usize = 200;

fn capitalised(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}

/// `birth_date` becomes "Birth date", and `name.family` "Name, family".
pub fn label(name: &str) -> String {
    capitalised(&name.replace('_', " ").replace('.', ", "))
}

pub fn sentence(text: &str) -> String {
    format!("{}.", capitalised(text.trim_end_matches('.')))
}

pub fn shortened(text: &str) -> String {
    text.char_indices()
        .nth(SHOWN_CHARS)
        .map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

pub fn count(number: impl TryInto<i64>) -> String {
    let number = number.try_into().unwrap_or(i64::MAX);
    let digits = number.unsigned_abs().to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",");
    format!("{}{groups}", if number < 0 { "−" } else { "" })
}

pub fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

pub fn share(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

/// It never rounds a doubt away.
pub fn likelihood(probability: f64) -> String {
    match 100.0 * probability {
        99.9.. => ">99.9%".to_owned(),
        percent @ 99.0.. => format!("{percent:.1}%"),
        ..1.0 => "<1%".to_owned(),
        percent => format!("{percent:.0}%"),
    }
}

pub fn moment(rfc_3339: &str) -> Markup {
    let at: jiff::Timestamp = rfc_3339.parse().unwrap_or_default();
    html! { time datetime=(format!("{at:.0}")) { (at.strftime("%-d %b %Y, %H:%M:%S UTC")) } }
}

pub fn is_name(kind: FieldType) -> bool {
    matches!(kind, FieldType::PersonName | FieldType::GivenName | FieldType::FamilyName | FieldType::OrgName)
}

/// Its name, or else its first value.
pub fn title(entity: &Entity, values: &Values) -> String {
    let value = |field: &onefold_model::Field| values.get(&field.name);
    let name = entity.fields.iter().filter(|field| is_name(field.kind)).filter_map(value).take(2).join(" ");
    shortened(if name.is_empty() {
        entity.fields.iter().find_map(value).unwrap_or("No valid values")
    } else {
        &name
    })
}

/// What an entry of the audit trail says was done.
pub fn act(desk: &Desk, Act { action, ids, detail, .. }: &Act) -> Markup {
    let ids = html! {
        @for (place, &id) in ids.iter().enumerate() { @if place > 0 { " and " } a href=(desk.party_page(id)) { "#" (id) } }
    };
    html! {
        @match action.as_str() {
            "merge" => { "Merged " (ids) }
            "keep_apart" => { "Kept " (ids) " apart" }
            "split" => { "Split off " (detail) ", giving " (ids) }
            "set" => { "Set " (detail) " of " (ids) }
            "edit" => { "Edited " (detail) " of " (ids) }
            "undo" => { "Undid " (detail) @if !ids.0.is_empty() { ", giving " (ids) } }
            "create" => { "Added " (detail) " to " (ids) }
            "delete" => { "Deleted what the API had given to " (ids) }
            "erase" => { "Erased " (ids) }
            "replay" => { "Replayed " (detail) }
            "discard" => { "Discarded " (detail) }
            other => { (label(other)) " " (ids) " " (detail) }
        }
    }
}
