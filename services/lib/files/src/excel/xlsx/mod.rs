//! Finds the parts of an xlsx file (ECMA-376). The library would hold all of its texts in memory.

mod part;
mod sheet;
mod styles;
mod texts;

use std::io::{Read, Seek};

use part::{Part, attribute};
use styles::Styles;
use texts::Texts;
use zip::ZipArchive;

use super::book::Sheet;
use super::cell::Cell;
use super::damaged;
use crate::Error;

pub struct Xlsx<R> {
    archive: ZipArchive<R>,
    sheet_paths: Vec<String>,
    styles: Styles,
    texts: Texts,
}

struct Relation {
    id: String,
    kind: String,
    path: String,
}

impl<R: Read + Seek> Xlsx<R> {
    /// `None` for a file of another format.
    pub fn open(mut input: R) -> Result<Option<(Self, Vec<Sheet>)>, Error> {
        // An xls file may hold a package too, such as its theme.
        let mut start = [0; 2];
        input.rewind()?;
        if input.read_exact(&mut start).is_err() || start != *b"PK" {
            return Ok(None);
        }
        let Ok(mut archive) = ZipArchive::new(input) else { return Ok(None) };
        let main = relations(&mut archive, "")?.into_iter().find(|main| main.kind == "officeDocument");
        let Some(main) = main.filter(|main| !main.path.ends_with(".bin")) else { return Ok(None) };
        let parts = relations(&mut archive, &main.path)?;

        let (mut sheets, mut sheet_paths, mut is_from_1904) = (Vec::new(), Vec::new(), false);
        let workbook = Part::open(&mut archive, &main.path)?.ok_or_else(|| damaged("it lists no sheets"))?;
        workbook.each_element(|name, _, tag| {
            match name {
                "workbookPr" => {
                    is_from_1904 |= matches!(attribute(tag, "date1904")?.as_deref(), Some("1" | "true"));
                }
                "sheet" => {
                    let id = attribute(tag, "id")?;
                    let part = parts.iter().find(|part| Some(&part.id) == id.as_ref());
                    let is_visible = attribute(tag, "state")?.is_none_or(|state| state == "visible");
                    let is_shown = is_visible && part.is_none_or(|part| part.kind == "worksheet");
                    sheets.push(Sheet { name: attribute(tag, "name")?.unwrap_or_default(), is_shown });
                    sheet_paths.push(part.map(|part| part.path.clone()).unwrap_or_default());
                }
                _ => {}
            }
            Ok(())
        })?;

        let path_of = |kind: &str| match parts.iter().find(|part| part.kind == kind) {
            Some(part) => part.path.clone(),
            None => beside(&main.path, &format!("{kind}.xml")),
        };
        let styles = Styles::read(Part::open(&mut archive, &path_of("styles"))?, is_from_1904)?;
        let texts = Texts::read(Part::open(&mut archive, &path_of("sharedStrings"))?)?;
        Ok(Some((Self { archive, sheet_paths, styles, texts }, sheets)))
    }

    pub fn each_cell(
        &mut self,
        sheet: usize,
        take: impl FnMut(Cell) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let part = Part::open(&mut self.archive, &self.sheet_paths[sheet])?;
        sheet::each_cell(
            part.ok_or_else(|| damaged("a sheet is missing"))?,
            &self.styles,
            &mut self.texts,
            take,
        )
    }
}

/// What a part refers to. The empty path is the package itself.
fn relations(archive: &mut ZipArchive<impl Read + Seek>, path: &str) -> Result<Vec<Relation>, Error> {
    let (list, mut relations) = (format!("_rels/{}.rels", last_step(path)), Vec::new());
    let Some(part) = Part::open(archive, &beside(path, &list))? else { return Ok(relations) };
    part.each_element(|name, _, tag| {
        if name == "Relationship" {
            let [id, kind, target] = ["Id", "Type", "Target"].map(|name| attribute(tag, name));
            relations.push(Relation {
                id: id?.unwrap_or_default(),
                kind: last_step(&kind?.unwrap_or_default()).to_owned(),
                path: beside(path, &target?.unwrap_or_default()),
            });
        }
        Ok(())
    })?;
    Ok(relations)
}

fn last_step(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Where a reference from a part leads.
fn beside(path: &str, target: &str) -> String {
    let mut steps: Vec<&str> = if target.starts_with('/') { Vec::new() } else { path.split('/').collect() };
    steps.pop();
    for step in target.split(['/', '\\']) {
        match step {
            "" | "." => {}
            ".." => drop(steps.pop()),
            _ => steps.push(step),
        }
    }
    steps.join("/")
}
