//! One finding of `verify`, in words. It names rows and columns, and never quotes a value.

use std::fmt;

use onefold_agent::Mismatch;
use onefold_model::{GoldenId, Source};
use onefold_transformer::Flaw;
use serde::Serialize;

use crate::shown::printable;

#[derive(Serialize)]
pub struct Difference {
    pub entity: String,
    pub kind: &'static str,
    pub source: Option<String>,
    key: Option<String>,
    id: Option<GoldenId>,
    detail: String,
    /// Whether the store disagrees with itself, rather than with a source.
    #[serde(skip)]
    pub is_internal: bool,
}

impl Difference {
    pub fn in_source(source: &Source, key: String, mismatch: Mismatch) -> Self {
        let (kind, detail) = match mismatch {
            Mismatch::Missing => ("missing_row", "the store lacks this row".to_owned()),
            Mismatch::Changed => ("changed_row", "the store holds other values".to_owned()),
            Mismatch::Gone => ("deleted_row", "the row is gone, and the store still holds it".to_owned()),
            Mismatch::Backref { held: 0, wanted } => {
                ("backref", format!("the row holds no id, and should hold {wanted}"))
            }
            Mismatch::Backref { held, wanted } => {
                ("backref", format!("the row holds the id {held}, and should hold {wanted}"))
            }
            Mismatch::StrayEntry => {
                ("backref", "the row is gone, and the side table still has its id".to_owned())
            }
        };
        let id = if let Mismatch::Backref { wanted, .. } = mismatch { Some(wanted) } else { None };
        let (entity, source) = (source.entity.clone(), Some(source.name.clone()));
        Self { entity, kind, source, key: Some(key), id, detail, is_internal: false }
    }

    pub fn in_store(entity: &str, flaw: Flaw) -> Self {
        let (kind, row, id, detail) = match flaw {
            Flaw::Unresolved => ("unresolved", None, None, "the first load has not been resolved".to_owned()),
            Flaw::Outdated => ("unresolved", None, None, "the store follows an earlier config".to_owned()),
            Flaw::Record { source, key } => {
                ("record", Some((source, key)), None, "its stored values do not fit their hash".to_owned())
            }
            Flaw::Link { source, key, stored, wanted } => {
                let now = stored.map_or("it has no link".to_owned(), |id| format!("it is linked to {id}"));
                let fresh = wanted.map_or("a new id".to_owned(), |id| id.to_string());
                ("link", Some((source, key)), stored, format!("{now}, and a fresh resolve gives {fresh}"))
            }
            Flaw::StrayLink { source, key } => {
                ("link", Some((source, key)), None, "it has a link, but no record".to_owned())
            }
            Flaw::Values { id, columns } => {
                ("golden", None, Some(id), format!("its records give other values of {}", columns.join(", ")))
            }
            Flaw::MissingGolden(id) => {
                ("golden", None, Some(id), "it has links, but no golden record".to_owned())
            }
            Flaw::StrayGolden(id) => ("golden", None, Some(id), "no record is linked to it".to_owned()),
            Flaw::Redirect(id) => {
                ("redirect", None, Some(id), "it is both live and retired, or leads to no live id".to_owned())
            }
            Flaw::Count(name) => ("count", None, None, format!("the store's note of {name} is wrong")),
        };
        let (source, key) = row.unzip();
        Self { entity: entity.to_owned(), kind, source, key, id, detail, is_internal: true }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.source.as_ref().zip(self.key.as_ref()), self.id) {
            (Some((source, key)), _) => write!(f, "{source} row {}: {}", printable(key), self.detail),
            (None, Some(id)) => write!(f, "{} {id}: {}", self.entity, self.detail),
            (None, None) => write!(f, "{}: {}", self.entity, self.detail),
        }
    }
}
