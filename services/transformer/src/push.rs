//! Rows that applications publish as JSON.
//!
//! They cannot be read again, and no agent numbers them. So each carries a version, and the store
//! keeps each key's highest, in the commit that applies it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use foldhash::HashMap;
use onefold_bus::Delivery;
use onefold_legacy::{Rejected, mapping};
use onefold_model::{Micros, PushSource, Result, content_hash, limits};
use onefold_runtime::now;
use onefold_store::{Parked, Pushed, Session, Stage, Suppressed};
use serde_json::value::RawValue;
use tokio::task::block_in_place;

const DELETED: &str = "_deleted";

pub struct Change<'a> {
    pub key: String,
    /// In the order of the source's fields. `None` deletes the row.
    pub values: Option<Vec<Option<String>>>,
    pub at: Micros,
    pushed: Pushed,
    raw: &'a [u8],
}

/// A reason and a remedy. Neither quotes the row.
type Refusal = (String, String);

/// Each key's newest change, unless the store has a later one. The versions are saved in the session's
/// open transaction.
pub async fn newest<'a>(
    source: &PushSource,
    messages: &'a [Delivery],
    suppressed: &Suppressed,
    session: &mut Session,
    parked: &mut Vec<Parked>,
) -> Result<Vec<Change<'a>>> {
    let mut park = |raw: &[u8], key: String, (reason, remedy): Refusal| {
        let (source, raw) = (source.name.clone(), raw.to_vec());
        parked.push(Parked { source, stage: Stage::Message, key, reason, remedy, raw });
    };
    let mut changes = Vec::new();
    block_in_place(|| {
        for raw in messages.iter().flat_map(|message| rows(&message.body)) {
            match read(source, raw) {
                Ok(mut change) => {
                    // Even a hash of an erased party's row is not kept.
                    if suppressed.find(&source.name, &change.key).is_some() {
                        change.pushed.digest = 0;
                    }
                    changes.push(change);
                }
                Err(refusal) => park(raw, key_of(source, raw).unwrap_or_default(), refusal),
            }
        }
    });
    let keys: Vec<&str> = changes.iter().map(|change| change.key.as_str()).collect();
    let stored: HashMap<String, Pushed> = session.pushed(&source.name, &keys).await?.into_iter().collect();
    let mut newest = BTreeMap::<String, Change>::new();
    for change in changes {
        match newest.get(&change.key).map(|earlier| &earlier.pushed).or(stored.get(&change.key)) {
            Some(known) if known.version > change.pushed.version => {}
            Some(known) if known.version == change.pushed.version && *known != change.pushed => {
                let reason = "another row was pushed with this key and version".to_owned();
                let remedy = format!("Publish it again with a higher `{}`", source.origin.version_column);
                park(change.raw, change.key, (reason, remedy));
            }
            // A repeat is applied again, which changes nothing unless the mapping has changed.
            _ => drop(newest.insert(change.key.clone(), change)),
        }
    }
    let versions: Vec<_> = newest.iter().map(|(key, change)| (key.as_str(), change.pushed)).collect();
    session.save_pushed(&source.name, &versions).await?;
    Ok(newest.into_values().collect())
}

/// A message is a list of rows, or else one row.
pub fn rows(body: &[u8]) -> Vec<&[u8]> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    match serde_json::from_slice::<Vec<&RawValue>>(body) {
        Ok(rows) => rows.into_iter().map(|row| row.get().as_bytes()).collect(),
        Err(_) => vec![body],
    }
}

/// The key of a row that may be unfit in other ways.
pub fn key_of(source: &PushSource, raw: &[u8]) -> Option<String> {
    let cells = onefold_files::json_cells(raw)?;
    let find = |name: &String| cells.iter().rev().find(|cell| cell.0 == *name).map(|cell| cell.1.as_str());
    mapping::key(source.origin.key.iter().map(find)).filter(|key| key.len() <= limits::KEY_BYTES)
}

pub fn read<'a>(source: &PushSource, raw: &'a [u8]) -> Result<Change<'a>, Refusal> {
    let refusal = |reason: String, remedy: &str| (reason, remedy.to_owned());
    let cells = onefold_files::json_cells(raw).ok_or_else(|| {
        refusal("it is not a JSON object".into(), "Publish an object, or a list of them, in UTF-8")
    })?;
    let find = |name: &str| cells.iter().rev().find(|cell| cell.0 == name).map(|cell| cell.1.as_str());
    let cell = |name: &String| find(name).filter(|text| !text.is_empty());

    let (key_columns, version_column) = (&source.origin.key, &source.origin.version_column);
    let key = mapping::key(key_columns.iter().map(cell))
        .filter(|_| key_columns.iter().all(|name| find(name).is_some()))
        .ok_or_else(|| {
            refusal(format!("it lacks its key, `{}`", key_columns.join("`, `")), "Publish it with its key")
        })?;
    let (version, at) = cell(version_column).and_then(version).ok_or_else(|| {
        let remedy =
            "Give it a whole number, or a time such as 2026-03-01T12:00:00.125Z, that rises with each change";
        refusal(format!("its `{version_column}` is missing or unreadable"), remedy)
    })?;
    let is_deleted = match find(DELETED) {
        None | Some("" | "false") => false,
        Some("true") => true,
        Some(_) => return Err(refusal(format!("its `{DELETED}` is unclear"), "Write true or false")),
    };
    // Misspelt names would otherwise empty the row.
    let mut own_columns = source.mapped_columns().filter(|name| !key_columns.contains(name)).peekable();
    if !is_deleted && own_columns.peek().is_some() && own_columns.all(|name| find(name).is_none()) {
        let remedy = "Publish the whole row, with its names spelt as in the source's `fields`";
        return Err(refusal("it has none of the mapped columns".into(), remedy));
    }
    let values =
        if is_deleted { Vec::new() } else { mapping::values(source, source.mapped_columns().map(cell)) };
    if let Some(rejected) = Rejected::if_past_a_limit(source, &key, &values) {
        return Err((rejected.reason, rejected.remedy));
    }
    let content =
        cells.iter().filter(|(name, text)| !text.is_empty() && name != DELETED && name != version_column);
    let digest =
        if is_deleted { 0 } else { content_hash(content.map(|(name, text)| (&name[..], Some(&text[..])))) };
    let values = (!is_deleted).then(|| values.into_iter().map(|value| value.map(Cow::into_owned)).collect());
    Ok(Change { key, values, at, pushed: Pushed { version, digest }, raw })
}

/// The version, and when the row changed. A time from the future would win for ever.
fn version(text: &str) -> Option<(i64, Micros)> {
    match text.parse() {
        Ok(number) => Some((number, now())),
        Err(_) => text
            .parse::<jiff::Timestamp>()
            .ok()
            .map(|time| (time.as_microsecond(), time.as_microsecond().min(now()))),
    }
}
