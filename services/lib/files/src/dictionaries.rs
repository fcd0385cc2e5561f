//! Reads the folder that an entity's `dictionaries` names.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use onefold_resolve::clean::Dictionaries;

use crate::{Entry, Options, Reader};

type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
#[error("dictionaries: {}: {cause}", path.display())]
pub struct DictionariesError {
    path: PathBuf,
    cause: Cause,
}

/// Reads the word lists and the postcode reference in `dir`. Any other `.txt` or `.csv` file is an error,
/// since a misspelt name would otherwise be ignored in silence.
pub fn read_dictionaries(dir: &Path) -> Result<Dictionaries, DictionariesError> {
    let listing = fs::read_dir(dir).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> =
        listing.map_err(|error| DictionariesError { path: dir.to_owned(), cause: error.into() })?;
    paths.sort();
    let mut dictionaries = Dictionaries::default();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let read = if name == Dictionaries::REFERENCE_FILE {
            read_reference(&path, &mut dictionaries)
        } else if (name.ends_with(".txt") || name.ends_with(".csv"))
            && !name.starts_with(['.', '~'])
            && name != "readme.txt"
        {
            read_list(&path, &name, &mut dictionaries)
        } else {
            Ok(())
        };
        read.map_err(|cause| DictionariesError { path, cause })?;
    }
    Ok(dictionaries)
}

fn read_list(path: &Path, name: &str, dictionaries: &mut Dictionaries) -> Result<(), Cause> {
    let mut text = String::new();
    Options::default().decode(fs::File::open(path)?).read_to_string(&mut text)?;
    Ok(dictionaries.add(name, &text)?)
}

fn read_reference(path: &Path, dictionaries: &mut Dictionaries) -> Result<(), Cause> {
    let expected = ["street", "city", "postcode"].map(String::from).to_vec();
    let mut reader = Reader::open(path, &Options { expected, ..Options::default() })?;
    let (street, city, postcode) =
        (reader.column("street").ok(), reader.column("city")?, reader.column("postcode")?);
    while let Some(entry) = reader.next_row()? {
        let row = match entry {
            Entry::Row(row) => row,
            Entry::Malformed(malformed) => return Err(malformed.into()),
        };
        let (Some(city), Some(postcode)) = (row.get(city), row.get(postcode)) else {
            return Err(format!("line {}: each row needs a city and a postcode", row.line()).into());
        };
        dictionaries.add_place(street.and_then(|street| row.get(street)).unwrap_or(""), city, postcode);
    }
    Ok(())
}
