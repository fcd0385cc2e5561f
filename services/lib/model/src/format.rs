//! How a file is written.

use std::str::FromStr;

use crate::UnknownName;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Format {
    /// CSV or TSV. The separator is found from the file.
    Delimited,
    Excel,
    JsonLines,
    Xml,
    Fixed(Vec<FixedColumn>),
}

/// Parses a format's name or a file's extension. `Fixed` needs its columns, so it has no name here.
impl FromStr for Format {
    type Err = UnknownName;

    fn from_str(name: &str) -> Result<Self, UnknownName> {
        match name.to_ascii_lowercase().as_str() {
            "csv" | "tsv" => Ok(Self::Delimited),
            "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => Ok(Self::Excel),
            "jsonl" | "ndjson" | "json" => Ok(Self::JsonLines),
            "xml" => Ok(Self::Xml),
            _ => Err(UnknownName::new("format", name, ["csv", "tsv", "xlsx", "jsonl", "xml"])),
        }
    }
}

/// From the `first` to the `last` character of a line, both included and counted from 1.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FixedColumn {
    pub name: String,
    pub first: usize,
    pub last: usize,
}

/// A text encoding, by its WHATWG label. The default is UTF-8, and a byte-order mark overrules it.
/// UTF-8 is held as `None`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Encoding(pub Option<&'static encoding_rs::Encoding>);

impl FromStr for Encoding {
    type Err = UnknownName;

    fn from_str(label: &str) -> Result<Self, UnknownName> {
        let common = ["utf-8", "utf-16le", "windows-1250", "windows-1252", "iso-8859-2", "iso-8859-15"];
        let encoding = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes())
            .ok_or_else(|| UnknownName::new("encoding", label, common))?;
        Ok(Self(Some(encoding).filter(|encoding| *encoding != encoding_rs::UTF_8)))
    }
}
