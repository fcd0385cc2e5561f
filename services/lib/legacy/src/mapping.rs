//! Turns selected columns into an entity's fields.

use std::borrow::Cow;

use onefold_model::{GoldenId, Grid, Mapping, Micros, Source, limits};

/// As many rows as one message takes.
#[derive(Debug, Default)]
pub struct Rows {
    /// The key, then the source's fields in the config's order.
    pub grid: Grid,
    /// For each row, the id that it holds, or 0. Empty if the source has no back-reference.
    pub backrefs: Vec<GoldenId>,
    /// For each row, its audit column's time, or 0. Empty if the source has no audit column.
    pub stamps: Vec<Micros>,
    pub rejected: Vec<Rejected>,
}

/// A row that is past a limit.
#[derive(Debug)]
pub struct Rejected {
    pub key: String,
    pub reason: String,
    pub remedy: String,
    /// The row's start, as JSON.
    pub raw: Vec<u8>,
}

impl Rows {
    pub fn new<O>(source: &Source<O>) -> Self {
        Self { grid: Grid::new(1 + source.fields.len()), ..Self::default() }
    }

    pub fn is_full(&self) -> bool {
        self.grid.bytes() + self.rejected.iter().map(|row| row.raw.len()).sum::<usize>()
            >= limits::BATCH_BYTES
    }

    /// Gives whether the row was taken. If not, it is among the rejected.
    pub fn push<O>(&mut self, source: &Source<O>, key: &str, values: &[Option<Cow<str>>]) -> bool {
        if let Some(rejected) = Rejected::if_past_a_limit(source, key, values) {
            self.rejected.push(rejected);
            return false;
        }
        self.grid.push(Some(key));
        values.iter().for_each(|value| self.grid.push(value.as_deref()));
        true
    }

    pub fn hash<O>(&self, source: &Source<O>, row: usize) -> i64 {
        let names = source.fields.iter().map(|mapping| mapping.field.as_str());
        onefold_model::content_hash(names.zip(self.grid.row(row).skip(1)))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let taken = (0..self.grid.len()).map(|row| self.grid.text(row, 0));
        taken.chain(self.rejected.iter().map(|row| row.key.as_str()))
    }
}

impl Rejected {
    pub fn if_past_a_limit<O>(source: &Source<O>, key: &str, values: &[Option<Cow<str>>]) -> Option<Self> {
        let (reason, remedy) = past_a_limit(key, values)?;
        let start = |text: &str| text.chars().take(200).collect::<String>();
        let fields = source.fields.iter().zip(values);
        let raw = fields.map(|(mapping, value)| (mapping.field.clone(), value.as_deref().map(start).into()));
        let raw = serde_json::Value::Object(raw.collect()).to_string().into_bytes();
        let key = key[..key.floor_char_boundary(4 * limits::KEY_BYTES)].to_owned();
        Some(Self { key, reason, remedy: remedy.to_owned(), raw })
    }
}

fn past_a_limit(key: &str, values: &[Option<Cow<str>>]) -> Option<(String, &'static str)> {
    let bytes: usize = values.iter().flatten().map(|value| value.len()).sum();
    if bytes > limits::ROW_BYTES {
        let reason = format!("its mapped values take {bytes} bytes, and the limit is {}", limits::ROW_BYTES);
        Some((reason, "Shorten the value in the source, or map only its start with `extract` or `sql`"))
    } else if key.len() > limits::KEY_BYTES {
        let reason = format!("its key takes {} bytes, and the limit is {}", key.len(), limits::KEY_BYTES);
        Some((reason, "Give the row a shorter key"))
    } else if key.contains(['\0', char::REPLACEMENT_CHARACTER]) {
        Some(("its key holds NUL, or is not valid text".to_owned(), "Give the row another key"))
    } else {
        None
    }
}

/// Every field's value, from the cells of [`Source::mapped_columns`].
pub fn values<'a, O>(
    source: &'a Source<O>,
    mut cells: impl Iterator<Item = Option<&'a str>>,
) -> Vec<Option<Cow<'a, str>>> {
    let field =
        |mapping: &'a Mapping| value(mapping, &source.nulls, cells.by_ref().take(mapping.inputs.len()));
    source.fields.iter().map(field).collect()
}

/// A key from its columns' cells, unless all are blank.
pub fn key<'a>(cells: impl Iterator<Item = Option<&'a str>>) -> Option<String> {
    let parts: Vec<&str> = cells.map(|cell| cell.unwrap_or_default().trim()).collect();
    parts.iter().any(|part| !part.is_empty()).then(|| onefold_model::key::join(&parts).into_owned())
}

/// One field's value, from its inputs.
pub fn value<'a>(
    mapping: &'a Mapping,
    nulls: &[String],
    inputs: impl Iterator<Item = Option<&'a str>>,
) -> Option<Cow<'a, str>> {
    let present = inputs.flatten().filter(|text| !nulls.iter().any(|null| null == text.trim()));
    let join = |all: Cow<'a, str>, next: Cow<'a, str>| match (all.trim(), next.trim()) {
        (_, "") => all,
        ("", _) => next,
        (left, right) => Cow::Owned(format!("{left} {right}")),
    };
    let mut value = present.map(Cow::Borrowed).reduce(join)?;
    if let Some(pattern) = &mapping.extract {
        let groups = pattern.captures(&value)?;
        value = Cow::Owned(groups.iter().skip(1).flatten().next().or(groups.get(0))?.as_str().to_owned());
    }
    if let Some(map) = mapping.map.as_ref().filter(|_| !value.trim().is_empty())
        && let Some(mapped) = map.values.get(value.trim()).or(map.otherwise.as_ref())
    {
        value = Cow::Borrowed(mapped);
    }
    Some(value)
}

/// The id in a back-reference column, which may be text or a decimal. 0 for anything else.
pub fn backref(text: Option<&str>) -> GoldenId {
    let text = text.unwrap_or_default().trim();
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if fraction.bytes().all(|digit| digit == b'0') { whole.parse().unwrap_or(0) } else { 0 }
}

#[cfg(test)]
mod tests {
    use onefold_model::ValueMap;

    use super::*;

    fn plain() -> Mapping {
        Mapping { field: "field".into(), inputs: Vec::new(), extract: None, map: None }
    }

    fn mapped(mapping: &Mapping, inputs: &[Option<&str>]) -> Option<String> {
        value(mapping, &["-".to_owned()], inputs.iter().copied()).map(Cow::into_owned)
    }

    #[test]
    fn columns_join_with_one_space_and_skip_gaps() {
        assert_eq!(
            mapped(&plain(), &[Some("Orla "), Some(" - "), None, Some(""), Some("Vintner")]).unwrap(),
            "Orla Vintner"
        );
        assert_eq!(mapped(&plain(), &[Some("-"), None]), None);
    }

    #[test]
    fn a_pattern_keeps_its_first_group() {
        let power = Mapping { extract: Some(r"(\d+) kW".parse().unwrap()), ..plain() };
        assert_eq!(mapped(&power, &[Some("2.0 TDI 110 kW")]).unwrap(), "110");
        assert_eq!(mapped(&power, &[Some("electric")]), None);
    }

    #[test]
    fn a_map_falls_back_to_else_but_invents_nothing_for_a_blank() {
        let map =
            ValueMap { values: [("H".into(), "HYDRAULIC".into())].into(), otherwise: Some("OTHER".into()) };
        let brakes = Mapping { map: Some(map), ..plain() };
        let results = ["H ", "X", ""].map(|code| mapped(&brakes, &[Some(code)]).unwrap());
        assert_eq!(results, ["HYDRAULIC", "OTHER", ""]);
    }
}
