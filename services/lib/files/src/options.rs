//! What the caller states about a file.

use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use onefold_model::{Encoding, Format};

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

    /// UTF-8 passes through unchecked, so that a bad byte spoils only its own row.
    pub(crate) fn decode(&self, input: impl Read + Send + 'static) -> Box<dyn Read + Send> {
        let mut builder = DecodeReaderBytesBuilder::new();
        builder.encoding(self.encoding.0).bom_override(true).strip_bom(true).utf8_passthru(true);
        Box::new(builder.build(input))
    }
}
