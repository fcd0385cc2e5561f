//! Reads a mapping workbook, which has a row for each column of each table.

use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;
use onefold_files::loose_name;
use onefold_model::{Encoding, UnknownName};

use super::cells::{self, Cell, HEADER, Mistakes};
use super::{Field, Layer, Lookup, Role, Table};
use crate::Project;
use crate::generate::script::Column;
use crate::kind::{Kind, plain_name};

type Row = [Cell; HEADER.len()];

/// A cell, and what is wrong with it.
type Checked<T> = Result<T, (Cell, String)>;

fn wrong<T>(cell: &Cell, problem: impl ToString) -> Checked<T> {
    Err((cell.clone(), problem.to_string()))
}

fn choice<T: Copy>(cell: &Cell, what: &str, choices: &[(&str, T)]) -> Checked<T> {
    let found = choices.iter().find(|(name, _)| loose_name(name) == loose_name(&cell.text));
    let names = || choices.iter().map(|choice| choice.0).filter(|name| !name.is_empty());
    match found {
        Some(found) => Ok(found.1),
        None if cell.is_empty() => wrong(cell, format!("give the {what}: {}", names().join(", "))),
        None => wrong(cell, UnknownName::new(what, &cell.text, names())),
    }
}

pub fn read(project: &Project, file: &Path, tables: &mut Vec<Table>) -> Result<()> {
    let rows = cells::rows(file).with_context(|| format!("cannot read {}", file.display()))?;
    let (mut mistakes, mut groups) = (Mistakes::default(), Vec::<(String, Vec<Row>)>::new());
    let mut name = String::new();
    for row in rows.into_iter().filter(|row| !row.iter().all(Cell::is_empty)) {
        // An empty cell is how a sheet says "as above".
        name = if row[0].is_empty() { name } else { plain_name(&row[0].text) };
        match groups.iter_mut().find(|group| group.0 == name) {
            Some(group) => group.1.push(row),
            None if name.is_empty() => mistakes.add(&row[0], "name the table"),
            None => groups.push((name.clone(), vec![row])),
        }
    }
    let names = groups.iter().map(|group| group.0.clone()).collect_vec();
    for (name, rows) in groups {
        let is_taken = tables.iter().any(|table| table.name == name || table.entity.as_ref() == Some(&name));
        match table(project, name, &rows, &mut mistakes) {
            Ok(_) if is_taken => {
                mistakes.add(&rows[0][0], "Onefold makes a table of this name; choose another")
            }
            Ok(table) => tables.push(table),
            Err((cell, problem)) => mistakes.add(&cell, problem),
        }
    }
    // A table that could not be read has had its mistake told.
    let is_broken = |name: &String| names.contains(name) && tables.iter().all(|table| table.name != *name);
    for lookup in
        tables.iter().flat_map(|table| &table.lookups).filter(|lookup| !is_broken(&lookup.dimension))
    {
        if let Err((cell, problem)) = check_lookup(project, lookup, tables) {
            mistakes.add(&cell, problem);
        }
    }
    mistakes.into_result()
}

fn table(project: &Project, name: String, rows: &[Row], mistakes: &mut Mistakes) -> Checked<Table> {
    let [kind, from, encoding] = [1, 2, 10].map(|at| {
        let mut given = rows.iter().map(|row| &row[at]).filter(|cell| !cell.is_empty());
        let first = given.next().unwrap_or(&rows[0][at]);
        if let Some(other) = given.find(|cell| cell.text != first.text) {
            mistakes.add(other, format!("{name} has `{}` above; a table has one {}", first.text, HEADER[at]));
        }
        first
    });
    let layer = choice(
        kind,
        "kind",
        &[("staging", Layer::Staging), ("dimension", Layer::Dimension), ("fact", Layer::Fact)],
    )?;
    let source =
        from.text.split_once(':').filter(|_| layer == Layer::Staging).map(|(source, _)| source.trim());
    match source.map(|source| project.config.source(source)) {
        _ if from.is_empty() => return wrong(from, "say where its rows come from"),
        Some(Err(unknown)) => return wrong(from, unknown),
        Some(Ok(source)) if source.as_table().is_none() => {
            return wrong(from, "this source is no database; name its file");
        }
        _ => {}
    }
    let is_file = layer == Layer::Staging && source.is_none();
    match encoding.text.parse::<Encoding>() {
        _ if encoding.is_empty() => {}
        Err(unknown) => return wrong(encoding, unknown),
        Ok(_) if !is_file => return wrong(encoding, "only a file has an encoding"),
        Ok(_) => {}
    }
    let (from, encoding) = (from.clone(), encoding.text.clone());
    let mut table =
        Table { name, layer, from, encoding, fields: Vec::new(), lookups: Vec::new(), entity: None };
    let is_fixed = is_file && rows.iter().any(|row| !row[8].is_empty() || !row[9].is_empty());
    let mut is_whole = true;
    // A table's first row may hold nothing but the table.
    for row in rows.iter().filter(|row| !row[3..10].iter().all(Cell::is_empty)) {
        if let Err((cell, problem)) = add_field(&mut table, row, is_fixed, project.is_on_postgres()) {
            mistakes.add(&cell, problem);
            is_whole = false;
        }
    }
    if is_whole && table.fields.is_empty() {
        return wrong(&rows[0][3], "give it a column");
    }
    if is_whole && layer != Layer::Staging && table.key().is_empty() {
        return wrong(
            &rows[0][6],
            format!("give the role `key` to the columns that tell the rows of {} apart", table.name),
        );
    }
    Ok(table)
}

fn add_field(table: &mut Table, row: &Row, is_fixed: bool, on_postgres: bool) -> Checked<()> {
    let [_, _, _, title, kind, value, role, lookup, start, length, _] = row;
    let name = plain_name(&title.text);
    if name.is_empty() {
        return wrong(title, "name the column");
    }
    let is_own = table.layer == Layer::Dimension
        && ["valid_from", "valid_to", "is_current", &table.surrogate()].contains(&&*name);
    if is_own || table.fields.iter().any(|field| field.column.name == name) {
        return wrong(title, format!("{} has a column `{name}` already", table.name));
    }
    let kind = if kind.is_empty() {
        Kind::Text
    } else {
        kind.text.parse().or_else(|unknown| wrong(kind, unknown))?
    };
    let roles: &[_] = match table.layer {
        Layer::Staging => &[("", Role::Plain), ("key", Role::Key), ("required", Role::Required)],
        Layer::Dimension => &[
            ("", Role::Type2),
            ("key", Role::Key),
            ("type 1", Role::Type1),
            ("type 2", Role::Type2),
            ("1", Role::Type1),
            ("2", Role::Type2),
        ],
        Layer::Fact => &[("", Role::Plain), ("key", Role::Key), ("as of", Role::AsOf)],
    };
    let chosen = choice(role, "role", roles)?;
    let is_time = matches!(kind, Kind::Date | Kind::Timestamp | Kind::Instant);
    if chosen == Role::AsOf && (!is_time || table.fields.iter().any(|field| field.role == Role::AsOf)) {
        return wrong(role, "a fact has one `as of`, which is a date or a timestamp");
    }
    let span = match is_fixed {
        true => Some((count(start)?, count(start)? + count(length)? - 1)),
        false if start.is_empty() && length.is_empty() => None,
        false => {
            return wrong(
                if start.is_empty() { length } else { start },
                "only a staged file has fixed widths",
            );
        }
    };
    let sql = match table.layer {
        Layer::Staging => if value.is_empty() { &title.text } else { &value.text }.clone(),
        _ if !value.is_empty() => kind.cast(&value.text, on_postgres),
        // SQLite would take an unknown name in double quotes for text.
        _ => kind.cast(&if on_postgres { format!("\"{name}\"") } else { format!("`{name}`") }, on_postgres),
    };
    if !lookup.is_empty() {
        add_lookup(table, lookup, &name)?;
    }
    let value = if value.is_empty() { title } else { value }.clone();
    table.fields.push(Field { column: Column { name, kind, sql }, role: chosen, span, value });
    Ok(())
}

/// A sheet may show 12 as 12.0.
fn count(cell: &Cell) -> Checked<usize> {
    match cell.text.replace(',', ".").parse::<f64>() {
        Ok(count @ 1.0..=65_535.0) if count.fract() == 0.0 => Ok(count as usize),
        _ => wrong(cell, "write a number of characters from 1 to 65535"),
    }
}

fn add_lookup(table: &mut Table, cell: &Cell, column: &str) -> Checked<()> {
    if table.layer != Layer::Fact {
        return wrong(cell, "only a fact looks up a dimension");
    }
    let mut words = cell.text.split_whitespace();
    let dimension = plain_name(words.next().unwrap_or_default());
    let (mut name, mut source) = (dimension.strip_prefix("dim_").unwrap_or(&dimension).to_owned(), None);
    while let Some(word) = words.next() {
        match (&*word.to_lowercase(), words.next()) {
            ("via", Some(given)) => source = Some(given.to_owned()),
            ("as", Some(given)) => name = plain_name(given),
            _ => {
                return wrong(
                    cell,
                    "write DIMENSION, then `via SOURCE` for a legacy key, then `as NAME` to rename it",
                );
            }
        }
    }
    let name = format!("{name}_sk");
    match table.lookups.iter_mut().find(|lookup| lookup.name == name) {
        Some(same) if (&same.dimension, &same.source) == (&dimension, &source) => {
            same.key.push(column.into())
        }
        Some(_) => return wrong(cell, format!("another lookup fills `{name}`; add `as NAME`")),
        None => table.lookups.push(Lookup {
            name,
            dimension,
            source,
            key: vec![column.into()],
            cell: cell.clone(),
        }),
    }
    Ok(())
}

fn check_lookup(project: &Project, lookup: &Lookup, tables: &[Table]) -> Checked<()> {
    let Lookup { dimension, source, key, cell, .. } = lookup;
    let dimensions = tables.iter().filter(|table| table.layer == Layer::Dimension);
    let Some(found) = dimensions.clone().find(|table| table.name.to_lowercase() == *dimension) else {
        return wrong(
            cell,
            UnknownName::new("dimension", dimension, dimensions.map(|table| table.name.as_str())),
        );
    };
    let width = match source.as_ref().map(|name| project.config.source(name)) {
        None => found.key().len(),
        Some(Err(unknown)) => return wrong(cell, unknown),
        Some(Ok(source)) if found.entity.as_ref() != Some(&source.entity) => {
            return wrong(cell, format!("the keys of {} lead to dim_{}", source.name, source.entity));
        }
        Some(Ok(source)) => source.key().len(),
    };
    match width > 0 && width != key.len() {
        true => wrong(
            cell,
            format!(
                "give this lookup to one column for each in the key, which has {width}; or add `as NAME`"
            ),
        ),
        false => Ok(()),
    }
}
