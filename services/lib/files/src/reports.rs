//! What a file that was made for reading has besides its data: sums, and points between thousands.

const TOTALS: [&str; 9] =
    ["total", "totals", "grand total", "subtotal", "sum", "celkem", "spolu", "summe", "gesamt"];

/// Whether a row is only a word such as "Total", then numbers and at least one gap.
pub fn is_total<'a>(mut cells: impl Iterator<Item = &'a str> + Clone) -> bool {
    let mut filled = cells.clone().map(str::trim).filter(|cell| !cell.is_empty());
    let is_label =
        |cell: &str| TOTALS.iter().any(|word| cell.trim_end_matches(':').eq_ignore_ascii_case(word));
    filled.next().is_some_and(is_label)
        && filled.all(|cell| !cell.contains(char::is_alphabetic))
        && cells.any(|cell| cell.trim().is_empty())
}

/// How one column writes its numbers. Alone, `15.000` could be fifteen.
#[derive(Debug, Clone, Default)]
pub struct Marks {
    has_decimal_comma: bool,
    has_decimal_point: bool,
    has_doubtful_point: bool,
}

impl Marks {
    pub fn note(&mut self, number: &str) {
        match last_mark(number) {
            Some((',', false)) => self.has_decimal_comma = true,
            Some(('.', false)) => self.has_decimal_point = true,
            Some(('.', true)) => self.has_doubtful_point = true,
            _ => {}
        }
    }

    /// Whether it has numbers like `15.000`, and its others show that a point parts thousands.
    pub fn has_thousands_points(&self) -> bool {
        self.has_doubtful_point && self.has_decimal_comma && !self.has_decimal_point
    }
}

/// Whether it has a point that could part thousands or decimals.
pub fn has_doubtful_point(number: &str) -> bool {
    last_mark(number) == Some(('.', true))
}

/// The last point or comma that a digit follows, and whether it could part thousands.
fn last_mark(number: &str) -> Option<(char, bool)> {
    let number = number.trim_matches(|c: char| !c.is_ascii_digit());
    let (before, after) = number.split_at(number.rfind(['.', ','])?);
    let mark = after.chars().next()?;
    let is_group = |group: &str| (1..=3).contains(&group.len());
    Some((mark, after.len() == 4 && !before.starts_with('0') && before.split(mark).all(is_group)))
}
