//! What the caller states about a file.

use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use encoding_rs_io::DecodeReaderBytesBuilder;
use onefold_model::UnknownName;

#[derive(Debug, Clone, Default)]
pub struct Options {
    pub format: Option<Format>,
    pub encoding: Encoding,
    /// By default, the first visible sheet that has the expected columns.
    pub sheet: Option<String>,
    /// The columns that the caller will ask for. They tell the header from titles above it, and pick the
    /// sheet of a workbook and the element that is a row in XML.
    pub expected: Vec<String>,
}

impl Options {
    /// The stated format, or the one that the extension names, or CSV.
    pub fn format_of(&self, path: &Path) -> Format {
        let by_extension = || path.extension()?.to_str()?.parse().ok();
        self.format.clone().or_else(by_extension).unwrap_or(Format::Delimited)
    }
}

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
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Encoding(Option<&'static encoding_rs::Encoding>);

impl Encoding {
    /// UTF-8 passes through unchecked, so that a bad byte spoils only its own row.
    pub(crate) fn decode(self, input: impl Read + Send + 'static) -> Box<dyn Read + Send> {
        let mut builder = DecodeReaderBytesBuilder::new();
        Box::new(builder.encoding(self.0).bom_override(true).strip_bom(true).utf8_passthru(true).build(input))
    }
}

impl FromStr for Encoding {
    type Err = UnknownName;

    fn from_str(label: &str) -> Result<Self, UnknownName> {
        let common = ["utf-8", "utf-16le", "windows-1250", "windows-1252", "iso-8859-2", "iso-8859-15"];
        let encoding = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes())
            .ok_or_else(|| UnknownName::new("encoding", label, common))?;
        Ok(Self(Some(encoding).filter(|encoding| *encoding != encoding_rs::UTF_8)))
    }
}
