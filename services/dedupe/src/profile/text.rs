//! A profile for the terminal.

use std::fmt;

use super::Profile;
use super::column::{ColumnProfile, Counted};
use crate::terminal::{Count, counted, percent, shown};

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}, {}", counted(self.rows, "row"), counted(self.columns.len(), "column"))?;
        if self.malformed.count > 0 {
            writeln!(f, "{} could not be read:", counted(self.malformed.count, "more row"))?;
            self.malformed.first.iter().try_for_each(|problem| writeln!(f, "  {problem}"))?;
        }
        self.columns.iter().try_for_each(|column| write_column(f, column, self.rows))
    }
}

fn write_column(f: &mut fmt::Formatter<'_>, column: &ColumnProfile, rows: usize) -> fmt::Result {
    let share = |count| format!("{} ({})", Count(count), percent(count, rows));
    let about = if column.approximate { "about " } else { "" };
    writeln!(f, "\n{}: {}", shown(&column.name), column.kind)?;
    writeln!(f, "  valid       {}, {about}{} distinct in all", share(column.valid), Count(column.distinct))?;
    writeln!(f, "  nulls       {}", share(column.nulls))?;
    if column.fillers > 0 {
        writeln!(f, "  fillers     {}: {}", share(column.fillers), list(&column.top_fillers))?;
    }
    for reason in &column.invalid_reasons {
        writeln!(f, "  invalid     {}, {}: {}", share(reason.count), reason.reason, list(&reason.examples))?;
    }
    if column.nulls < rows {
        writeln!(f, "  patterns    {}", list(&column.patterns))?;
        writeln!(f, "  top values  {}", list(&column.top_values))?;
    }
    Ok(())
}

fn list(values: &[Counted]) -> String {
    let item = |counted: &Counted| format!("{} ({})", shown(&counted.value), Count(counted.count));
    values.iter().map(item).collect::<Vec<_>>().join(", ")
}
