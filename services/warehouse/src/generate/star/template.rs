//! An empty mapping workbook.

use std::io::{Cursor, Write};
use std::path::Path;

use anyhow::{Result, bail};
use maud::{PreEscaped, html};
use zip::write::SimpleFileOptions;

use super::cells::{HEADER, letters};

const HELP: [&str; HEADER.len()] = [
    "Table: its name. Empty means as above. Each row is one column of it.",
    "Kind: staging, dimension or fact. Once for each table.",
    "From: for staging, a file or SOURCE:TABLE. Otherwise SQL, as it follows FROM, with any joins.",
    "Column: its name.",
    "Type: text (the default), integer, decimal, float, boolean, date, timestamp or timestamptz.",
    "Value: for staging, the input's name for the column. Otherwise any SQL expression. Empty means the same name.",
    "Role: key; required (staging); type 1, or by default type 2 (dimension); as of (a fact's date).",
    "Lookup: the dimension that a fact's column is the key of, as in dim_product, or dim_client via bank.",
    "Start: in a fixed-width file, the column's first character, counted from 1.",
    "Length: and its number of characters.",
    "Encoding: a staged file's, such as windows-1250. The default is UTF-8.",
];

const SCHEMAS: &str = "http://schemas.openxmlformats.org";

pub fn template(file: &Path) -> Result<Vec<u8>> {
    match file.extension().map(|extension| extension.to_ascii_lowercase()) {
        Some(extension) if extension == "csv" => Ok(format!("{}\n", HEADER.join(",")).into()),
        Some(extension) if extension == "xlsx" => workbook(),
        _ => bail!("name a file that ends in .xlsx or .csv"),
    }
}

fn workbook() -> Result<Vec<u8>> {
    let (main, relations) = (
        format!("{SCHEMAS}/spreadsheetml/2006/main"),
        format!("{SCHEMAS}/officeDocument/2006/relationships"),
    );
    let sheets = [("Mapping", vec![HEADER.to_vec()]), ("Help", HELP.map(|line| vec![line]).into())];
    let content_type =
        |part: &str| format!("application/vnd.openxmlformats-officedocument.spreadsheetml.{part}+xml");
    let related = |kind: &str, targets: &[String]| {
        html! { Relationships xmlns={ (SCHEMAS) "/package/2006/relationships" } {
            @for (at, target) in targets.iter().enumerate() { Relationship Id={ "r" (at) } Type={ (relations) "/" (kind) } Target=(target) {} }
        } }
    };
    let files = sheets.each_ref().map(|(name, _)| format!("worksheets/{name}.xml"));
    let types = html! { Types xmlns={ (SCHEMAS) "/package/2006/content-types" } {
        Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml" {}
        Override PartName="/xl/workbook.xml" ContentType=(content_type("sheet.main")) {}
        @for file in &files { Override PartName={ "/xl/" (file) } ContentType=(content_type("worksheet")) {} }
    } };
    let book = html! { workbook xmlns=(main) xmlns:r=(relations) { sheets {
        @for (at, (name, _)) in sheets.iter().enumerate() { sheet name=(name) sheetId=(at + 1) r:id={ "r" (at) } {} }
    } } };
    let mut parts = vec![
        ("[Content_Types].xml".to_owned(), types),
        ("_rels/.rels".into(), related("officeDocument", &["xl/workbook.xml".into()])),
        ("xl/workbook.xml".into(), book),
        ("xl/_rels/workbook.xml.rels".into(), related("worksheet", &files)),
    ];
    for (file, (_, rows)) in files.iter().zip(&sheets) {
        let sheet = html! { worksheet xmlns=(main) {
            sheetFormatPr defaultColWidth="20" defaultRowHeight="15" {}
            sheetData { @for (line, cells) in (1..).zip(rows) { row r=(line) {
                @for (at, text) in cells.iter().enumerate() { c r={ (letters(at)) (line) } t="inlineStr" { is { t { (text) } } } }
            } } }
        } };
        parts.push((format!("xl/{file}"), sheet));
    }
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, PreEscaped(xml)) in parts {
        archive.start_file(name, SimpleFileOptions::default())?;
        write!(archive, r#"<?xml version="1.0" encoding="UTF-8"?>{xml}"#)?;
    }
    Ok(archive.finish()?.into_inner())
}
