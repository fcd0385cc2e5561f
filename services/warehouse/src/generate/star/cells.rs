//! A workbook's cells, each of which knows its place.

use std::fmt::Display;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use onefold_files::{Entry, Error, Format, Options, Reader, sheet_names};

pub const HEADER: [&str; 11] =
    ["Table", "Kind", "From", "Column", "Type", "Value", "Role", "Lookup", "Start", "Length", "Encoding"];

/// The places in `HEADER` of the columns that a sheet must have.
const NEEDED: [usize; 5] = [0, 1, 2, 3, 4];

#[derive(Clone, Default)]
pub struct Cell {
    pub text: String,
    place: String,
}

impl Cell {
    pub fn of(text: String) -> Self {
        Self { text, place: String::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }
}

/// All of them are told at once.
#[derive(Default)]
pub struct Mistakes(Vec<String>);

impl Mistakes {
    pub fn add(&mut self, cell: &Cell, problem: impl Display) {
        self.0.push(format!("{}: {problem}", cell.place));
    }

    pub fn into_result(self) -> Result<()> {
        ensure!(self.0.is_empty(), "mend the workbook:\n  {}", self.0.join("\n  "));
        Ok(())
    }
}

/// "A" for 0, and "AA" for 26.
pub fn letters(column: usize) -> String {
    let before = (column / 26).checked_sub(1).map(letters).unwrap_or_default();
    format!("{before}{}", char::from(b'A' + (column % 26) as u8))
}

/// The rows of every sheet that has the header. A CSV file is one sheet.
pub fn rows(file: &Path) -> Result<Vec<[Cell; HEADER.len()]>> {
    let mut options = Options { expected: HEADER.map(String::from).into(), ..Options::default() };
    let sheets = match options.format_of(file) {
        Format::Excel => sheet_names(file)?,
        _ => vec![file.file_name().unwrap_or_default().display().to_string()],
    };
    let (mut rows, mut has_header) = (Vec::new(), false);
    for sheet in sheets {
        options.sheet = Some(sheet.clone());
        let mut reader = match Reader::open(file, &options) {
            Err(Error::Empty) => continue,
            opened => opened?,
        };
        let found = HEADER.map(|name| reader.column(name));
        // A sheet of notes has few of these words in one row.
        if found.iter().flatten().count() < 3 {
            continue;
        }
        for (at, found) in found.iter().enumerate() {
            match found {
                Err(Error::Unknown(_)) if !NEEDED.contains(&at) => {}
                Err(why) => bail!("sheet {sheet}: {why}"),
                Ok(_) => has_header = true,
            }
        }
        let is_stray = |(at, name): &(usize, &String)| {
            !found.iter().flatten().any(|known| known == at) && is_misspelt(name)
        };
        if let Some((at, name)) = reader.header().iter().enumerate().find(is_stray) {
            bail!(
                "sheet {sheet}, column {}: {}",
                letters(at),
                onefold_model::UnknownName::new("heading", name, HEADER)
            );
        }
        while let Some(entry) = reader.next_row()? {
            let row = match entry {
                Entry::Row(row) => row,
                Entry::Malformed(row) => return Err(row).context(format!("sheet {sheet}")),
            };
            rows.push(std::array::from_fn(|at| match found[at] {
                Ok(column) => Cell {
                    text: row.get(column).unwrap_or_default().trim().replace('\u{a0}', " "),
                    place: format!("sheet {sheet}, cell {}{}", letters(column), row.line()),
                },
                Err(_) => Cell {
                    text: String::new(),
                    place: format!("sheet {sheet}, row {} ({})", row.line(), HEADER[at]),
                },
            }));
        }
    }
    ensure!(
        has_header,
        "no sheet has the headings {}; start from `onefold generate star --template`",
        HEADER.join(", ")
    );
    Ok(rows)
}

/// Other headings are the user's own notes.
fn is_misspelt(heading: &str) -> bool {
    let heading = onefold_files::loose_name(heading);
    !heading.starts_with("column")
        && HEADER.iter().any(|known| strsim::damerau_levenshtein(&heading, &known.to_lowercase()) == 1)
}
