//! Tabular files.

use std::io::{Cursor, Write};

use onefold_files::{Entry, FixedColumn, Format, LONGEST_ROW, Options, Reader};

/// The same bytes as CSV, JSON Lines, XML and fixed-width text.
pub fn files(input: &[u8]) -> Option<()> {
    let column = |(name, first, last): (&str, _, _)| FixedColumn { name: name.into(), first, last };
    let fixed = Format::Fixed([("id", 1, 3), ("name", 4, 12)].map(column).into());
    let formats = [Format::Delimited, Format::JsonLines, Format::Xml, fixed];
    formats.map(|format| read(input.to_vec(), format)).into_iter().max()?
}

/// A sheet's cells, the shared texts and the styles, a line each. They are packed here, since a mutated
/// archive would only fail its checksums.
pub fn workbook(input: &[u8]) -> Option<()> {
    let mut lines = input.splitn(3, |&byte| byte == b'\n');
    let mut part = |open: &str, close: &str| {
        [open.as_bytes(), lines.next().unwrap_or_default(), close.as_bytes()].concat()
    };
    const OFFICE: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let link = |kind, target| {
        let link = format!(r#"<Relationship Id="r" Type="{OFFICE}/{kind}" Target="{target}"/>"#);
        format!("<Relationships>{link}</Relationships>").into_bytes()
    };
    let sheets = r#"<sheets><sheet name="Clients" sheetId="1" r:id="r"/></sheets>"#;
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in [
        ("_rels/.rels", link("officeDocument", "xl/workbook.xml")),
        ("xl/_rels/workbook.xml.rels", link("worksheet", "worksheets/1.xml")),
        ("xl/workbook.xml", format!(r#"<workbook xmlns:r="{OFFICE}">{sheets}</workbook>"#).into()),
        ("xl/worksheets/1.xml", part("<worksheet><sheetData>", "</sheetData></worksheet>")),
        ("xl/sharedStrings.xml", part("<sst>", "</sst>")),
        ("xl/styles.xml", part("<styleSheet>", "</styleSheet>")),
    ] {
        let stored =
            zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        archive.start_file(name, stored).ok()?;
        archive.write_all(&bytes).ok()?;
    }
    read(archive.finish().ok()?.into_inner(), Format::Excel)
}

/// Half of the inputs are read with columns to expect, which changes how a header is found.
fn read(bytes: Vec<u8>, format: Format) -> Option<()> {
    let expected = if bytes.len().is_multiple_of(2) { vec!["id".into(), "name".into()] } else { Vec::new() };
    let options = Options { format: Some(format), expected, ..Options::default() };
    let mut reader = Reader::new(Cursor::new(bytes), &options).ok()?;
    let (width, mut understood) = (reader.header().len(), None);
    while let Some(entry) = reader.next_row().ok()? {
        if let Entry::Row(row) = entry {
            assert_eq!(row.cells().filter(|cell| cell.len() <= LONGEST_ROW).count(), width);
            understood = Some(());
        }
    }
    understood
}
