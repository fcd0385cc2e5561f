//! Faults that end the reading of a file. None names the file: the caller knows it.

use onefold_model::UnknownName;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("the file is empty; export it again")]
    Empty,
    #[error("the file breaks off at line {line}, {how}; copy or export it again")]
    Truncated { line: u64, how: &'static str },
    #[error("line {line}: {problem}")]
    Unreadable { line: u64, problem: String },
    #[error("the workbook is damaged, half copied or locked with a password ({0}); save it again")]
    Workbook(String),
    /// A column or a sheet.
    #[error(transparent)]
    Unknown(#[from] UnknownName),
    #[error("more than one column is called `{0}`; rename all but one")]
    RepeatedColumn(String),
    #[error("column `{0}` needs its first and last character, counted from 1, as in [1, 9]")]
    BadSpan(String),
}

pub(crate) const NOT_TEXT: &str =
    "not text in the file's encoding (UTF-8 by default); state the encoding, such as windows-1250";

impl Error {
    pub(crate) fn too_long(line: u64) -> Self {
        let problem =
            format!("a row is longer than {} MB; check the file's format", crate::LONGEST_ROW >> 20);
        Self::Unreadable { line, problem }
    }
}
