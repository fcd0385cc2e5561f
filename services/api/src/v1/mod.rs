//! The handlers of `/v1`, and the shapes that they share.

pub mod feed;
pub mod operations;
pub mod reads;
pub mod stewards;
pub mod writes;

use axum::Json;
use axum::http::{HeaderName, header};
use onefold_calls::{RecordName, Values};
use onefold_model::GoldenId;
use onefold_store::GoldenRow;
use schemars::JsonSchema;
use serde::Serialize;

use crate::desk::Desk;

#[derive(Serialize, JsonSchema)]
pub struct Golden {
    pub id: GoldenId,
    /// Rises whenever a value changes. It is also the `ETag`.
    pub version: i64,
    #[schemars(extend("format" = "date-time"))]
    pub updated_at: String,
    pub fields: Values,
    /// The rows that it was made from. Empty for a record as of a time.
    pub links: Vec<RecordName>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass it as `after` for the next page. Null on the last.
    pub next: Option<i64>,
}

impl<T> Page<T> {
    /// `items` were read with one more than the limit, which tells whether there is a next page.
    pub fn of(mut items: Vec<T>, limit: usize, cursor: impl Fn(&T) -> i64) -> Self {
        let has_more = items.len() > limit;
        items.truncate(limit);
        Self { next: items.last().filter(|_| has_more).map(cursor), items }
    }
}

pub type Tagged = ([(HeaderName, String); 1], Json<Golden>);

impl Desk {
    pub fn shown(&self, row: GoldenRow) -> Golden {
        let links = row.links.into_iter().map(|(source, key)| RecordName { source, key }).collect();
        let fields = Values::new(&self.entity, row.values);
        Golden { id: row.id, version: row.version, updated_at: row.valid_from, fields, links }
    }

    pub fn tagged(&self, row: GoldenRow) -> Tagged {
        ([(header::ETAG, format!("\"{}\"", row.version))], Json(self.shown(row)))
    }
}
