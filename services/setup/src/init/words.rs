//! What the names of tables and columns say. The lists are model-written.

use onefold_infer::{type_by_name, words_of};
use onefold_model::FieldType;
use onefold_resolve::clean::fold;

pub const PARTIES: &str = "customer cust client person people party member patient contact subscriber user \
    supplier vendor company organisation organization partner guest donor student borrower policyholder lead \
    klient zakaznik osoba kunde asiakas";
/// Tables that look like the parties', and seldom are the ones meant.
pub const BYSTANDERS: &str = "employee staff admin agent rep operator store branch office warehouse shipper order \
    invoice log history hist audit archive backup bak old copy tmp temp import staging mitarbeiter zamestnanec";
/// Tables that hold more of a party, besides those named for a type of field.
const DETAILS: &str = "contact kontakt person osoba party profile detail info location entity adresy";
pub const CHANGES: &str = "update modif change chg edit mtime upd zmen aender geander muutettu rowversion";
pub const STARTS: &str =
    "from since start begin effective gueltigab gultigab gueltigvon gultigvon seit platnostod platiod alkaen";
pub const CREATIONS: &str = "creat insert added erstellt angelegt vytvor luotu";
pub const BACKREFS: [&str; 9] = [
    "goldenid",
    "onefoldid",
    "finalid",
    "newid",
    "masterid",
    "mdmid",
    "globalid",
    "unifiedid",
    "consolidatedid",
];
/// Columns whose meaning is their table's: `city.name`.
const GENERIC: &str = "name nazev nazov nimi bezeichnung title label value number code text description";
const PREFIXES: &str = "tbl tb t dim";

pub fn has_word(list: &str, name: &str) -> bool {
    singular(name).split(' ').any(|word| list.split(' ').any(|known| word == known))
}

/// A table's words, in the singular: "sales.tblCustomerAddresses" gives "customer address".
pub fn singular(table: &str) -> String {
    let words = words_of(table.rsplit('.').next().unwrap_or(table));
    let one = |word: &str| match word {
        _ if word.len() > 4 && word.ends_with("ies") => format!("{}y", &word[..word.len() - 3]),
        _ if ["sses", "ches", "xes"].iter().any(|end| word.ends_with(end)) => {
            word[..word.len() - 2].to_owned()
        }
        "kunden" | "adressen" => word[..word.len() - 1].to_owned(),
        "klienten" | "personen" => word[..word.len() - 2].to_owned(),
        _ if word.len() < 4 || word.ends_with("ss") || word.ends_with("us") => word.to_owned(),
        _ => word.strip_suffix('s').unwrap_or(word).to_owned(),
    };
    let is_prefix = |word: &&str| words.contains(' ') && PREFIXES.split(' ').any(|prefix| prefix == *word);
    words.split(' ').skip_while(is_prefix).map(one).collect::<Vec<_>>().join(" ")
}

/// A name's letters and digits alone.
pub fn squashed(name: &str) -> String {
    words_of(name).replace(' ', "")
}

pub fn is_generic(column: &str) -> bool {
    GENERIC.split(' ').any(|word| squashed(column) == word)
}

pub fn is_detail(table: &str) -> bool {
    use FieldType::*;
    let kind = type_by_name(&singular(table));
    let is_typed = matches!(kind, Some(Address | Street | City | Postcode | Country | Phone | Email | Sex));
    (is_typed || has_word(DETAILS, table)) && !has_word(BYSTANDERS, table)
}

/// Whether a column's name points at a table: `billing_address_id` and `id_address` at `addresses`.
pub fn points_at(column: &str, table: &str) -> bool {
    let column = squashed(column);
    let stems = ["id", "fk", "key", "code", "ref", "no", "nr"]
        .into_iter()
        .flat_map(|mark| [column.strip_suffix(mark), column.strip_prefix(mark)]);
    let (table, last) = (singular(table).replace(' ', ""), singular(table));
    let last = last.rsplit(' ').next().unwrap_or_default();
    let is_short_for = |stem: &str| stem.len() >= 4 && last.starts_with(stem);
    stems.flatten().any(|stem| stem.ends_with(&table) || is_short_for(stem)) || column == table
}

/// A name that the config accepts, and that suits an environment variable.
pub fn plain(name: &str) -> String {
    let letter = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
    let plain: String = fold(name).chars().map(letter).take(30).collect();
    if plain.starts_with(|c: char| c.is_ascii_alphabetic()) { plain } else { format!("db_{plain}") }
}

/// Users will select from it, so it should need no quotes.
pub fn entity_name(table: &str) -> String {
    match plain(&singular(table)) {
        name if ["user", "people", "order", "group", "table"].contains(&name.as_str()) => "party".to_owned(),
        name => name,
    }
}

/// The name, or else the name with the first free number.
pub fn unused(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut candidate = name.to_owned();
    for number in 2.. {
        if !is_taken(&candidate) {
            break;
        }
        candidate = format!("{name}_{number}");
    }
    candidate
}
