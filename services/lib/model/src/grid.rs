//! Many rows of text in two allocations.

use std::borrow::Cow;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Grid {
    width: usize,
    text: String,
    /// Where each cell ends in `text`, with `NULL` set for a missing value.
    ends: Vec<usize>,
}

const NULL: usize = 1 << (usize::BITS - 1);

impl Grid {
    /// The rows in each grid of a long stream.
    pub const BATCH_ROWS: usize = 1_000;

    pub fn new(width: usize) -> Self {
        Self { width, ..Self::default() }
    }

    /// From the form that travels: each cell's length plus one, or 0 for a missing value.
    /// `None` if the lengths do not cut the text into whole rows.
    pub fn from_lengths(width: usize, text: String, lengths: &[u32]) -> Option<Self> {
        let mut end = 0;
        let cut = |&length: &u32| {
            end += length.saturating_sub(1) as usize;
            text.is_char_boundary(end).then_some(if length == 0 { end | NULL } else { end })
        };
        let ends = lengths.iter().map(cut).collect::<Option<Vec<_>>>()?;
        (width > 0 && end == text.len() && ends.len() % width == 0).then_some(Self { width, text, ends })
    }

    pub fn into_lengths(self) -> (String, Vec<u32>) {
        let length = |cell| self.at(cell).map_or(0, |value| value.len() as u32 + 1);
        let lengths = (0..self.ends.len()).map(length).collect();
        (self.text, lengths)
    }

    /// Adds the next cell, row by row.
    #[inline]
    pub fn push(&mut self, value: Option<&str>) {
        self.text.push_str(value.unwrap_or_default());
        self.ends.push(self.text.len() | if value.is_none() { NULL } else { 0 });
    }

    #[inline]
    pub fn push_bytes(&mut self, value: Option<&[u8]>) {
        // The strict check is several times faster.
        let text =
            |bytes| str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
        self.push(value.map(text).as_deref());
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn len(&self) -> usize {
        self.ends.len().checked_div(self.width).unwrap_or(0)
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + self.ends.len()
    }

    /// `None` for a missing value, and outside the grid.
    #[inline]
    pub fn get(&self, row: usize, column: usize) -> Option<&str> {
        (column < self.width).then(|| self.at(row * self.width + column))?
    }

    /// A missing value reads as empty.
    #[inline]
    pub fn text(&self, row: usize, column: usize) -> &str {
        self.get(row, column).unwrap_or_default()
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = Option<&str>> + Clone {
        (0..self.width).map(move |column| self.get(row, column))
    }

    #[inline]
    fn at(&self, cell: usize) -> Option<&str> {
        let end = *self.ends.get(cell)?;
        let start = cell.checked_sub(1).map_or(0, |before| self.ends[before] & !NULL);
        (end & NULL == 0).then(|| &self.text[start..end])
    }
}

/// What a sweep compares. It ignores the fields' order and missing values, so that only a real
/// difference in the data makes it differ.
pub fn content_hash<'a>(fields: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> i64 {
    let hash = |(name, value): (&str, Option<&str>)| {
        value.map_or(0, |value| xxh3_64_with_seed(value.as_bytes(), xxh3_64(name.as_bytes())))
    };
    fields.into_iter().map(hash).fold(0, u64::wrapping_add).cast_signed()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_and_missing_stay_distinct_on_the_wire() {
        let mut grid = Grid::new(2);
        [Some("Žofie"), None, Some(""), Some("b")].into_iter().for_each(|cell| grid.push(cell));
        let (text, lengths) = grid.clone().into_lengths();
        assert_eq!(Grid::from_lengths(2, text, &lengths).as_ref(), Some(&grid));
        assert_eq!(grid.row(0).collect::<Vec<_>>(), [Some("Žofie"), None]);
        assert_eq!(grid.row(1).collect::<Vec<_>>(), [Some(""), Some("b")]);
    }

    #[test]
    fn lengths_that_do_not_fit_are_refused() {
        assert_eq!(Grid::from_lengths(1, "Ž".into(), &[2, 2]), None);
        assert_eq!(Grid::from_lengths(1, "ab".into(), &[9]), None);
        assert_eq!(Grid::from_lengths(2, "ab".into(), &[3]), None);
    }

    #[test]
    fn the_hash_sees_values_and_their_fields_but_not_their_order() {
        let hash = content_hash([("a", Some("1")), ("b", Some("2"))]);
        assert_eq!(hash, content_hash([("b", Some("2")), ("c", None), ("a", Some("1"))]));
        assert_ne!(hash, content_hash([("a", Some("2")), ("b", Some("1"))]));
    }
}
