//! Finds the header among a table's first rows, and a column in the header.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use onefold_model::UnknownName;

use crate::{Error, Row};

/// How many rows are looked at to learn a table's layout.
pub(crate) const SAMPLE_ROWS: usize = 100;

/// The form in which columns' names are compared: lower-case letters and digits, without accents.
pub fn loose_name(name: &str) -> String {
    onefold_resolve::clean::fold(name).replace(' ', "")
}

/// Finds a column whatever its letter case, spacing and punctuation.
pub fn position(header: &[String], name: &str) -> Result<usize, Error> {
    let loose = loose_name(name);
    let tests: [&dyn Fn(&str) -> bool; 3] = [
        &|known| known == name.trim(),
        &|known| known.to_lowercase() == name.trim().to_lowercase(),
        &|known| !loose.is_empty() && loose_name(known) == loose,
    ];
    for test in tests {
        let mut found = (0..header.len()).filter(|&column| test(&header[column]));
        match (found.next(), found.next()) {
            (Some(column), None) => return Ok(column),
            (Some(_), Some(_)) => return Err(Error::RepeatedColumn(name.to_owned())),
            (None, _) => {}
        }
    }
    Err(UnknownName::new("column", name, header.iter().map(String::as_str)).into())
}

/// How many of the `expected` columns are among `names`.
pub(crate) fn count_expected<'a>(names: impl Iterator<Item = &'a str>, expected: &[String]) -> usize {
    if expected.is_empty() {
        return 0;
    }
    let names: HashSet<String> = names.map(loose_name).collect();
    expected.iter().filter(|name| names.contains(&loose_name(name))).count()
}

/// The commonest number and how often it occurs. A tie goes to the larger.
pub(crate) fn commonest(numbers: impl Iterator<Item = usize>) -> Option<(usize, usize)> {
    let mut counts = HashMap::<usize, usize>::default();
    numbers.for_each(|number| *counts.entry(number).or_default() += 1);
    counts.into_iter().max_by_key(|&(number, count)| (count, number))
}

/// Which of a table's first rows, none of them blank, is the header.
pub(crate) fn find(rows: &[Row], expected: &[String]) -> Option<usize> {
    let filled = |row: &Row| row.cells().filter(|cell| !cell.trim().is_empty()).count();
    let matches: Vec<usize> = rows.iter().map(|row| count_expected(row.cells(), expected)).collect();
    let most = *matches.iter().max()?;
    if most > 0 {
        return (0..rows.len())
            .filter(|&at| matches[at] == most)
            .max_by_key(|&at| (filled(&rows[at]), Reverse(at)));
    }
    let (usual_width, _) = commonest(rows.iter().map(Row::width))?;
    let fullest = rows.iter().filter(|row| row.width() <= usual_width).map(filled).max()?;
    let is_preamble = |pair: &[Row]| {
        let (row, next) = (&pair[0], &pair[1]);
        let distinct = row.cells().filter(|cell| !cell.is_empty()).collect::<HashSet<_>>().len();
        // A table saved with its row numbers has no name above them.
        let lacks_only_first = row.get(0).is_none() && filled(row) + 1 >= fullest;
        let stands_apart = next.line() > row.line() + 1 && filled(row) < fullest;
        !lacks_only_first && (distinct * 2 <= fullest || stands_apart)
    };
    Some(rows.windows(2).position(|pair| !is_preamble(pair)).unwrap_or(rows.len() - 1))
}

/// The columns' names. One that has values but no name is called by its number, as "column 3".
pub(crate) fn names(header: &Row, below: &[Row]) -> Vec<String> {
    let width = below.iter().map(Row::extent).fold(header.extent(), usize::max).min(header.width());
    let name = |(cell, number): (&str, usize)| match cell.split_whitespace().collect::<Vec<_>>() {
        words if words.is_empty() => format!("column {number}"),
        words => words.join(" "),
    };
    header.cells().zip(1..=width).map(name).collect()
}
