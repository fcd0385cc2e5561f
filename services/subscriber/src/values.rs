//! The golden values and the new rows that are due to a source.

use std::collections::{BTreeMap, HashMap};

use onefold_legacy::ValueWriter;
use onefold_model::{Capture, Fault, GoldenId, Result, TableSource};
use onefold_proto::{CellWrite, Creation, RowWrite};
use onefold_store::{Lease, Parked, Session, Stage};

const KEYS_PER_REQUEST: usize = 10_000;

pub struct Values<'a> {
    source: &'a TableSource,
    /// `None` if the config asks for neither. What an earlier config asked for is then dropped.
    writer: Option<ValueWriter>,
    writes: HashMap<String, RowWrite>,
    creations: BTreeMap<GoldenId, Creation>,
}

impl<'a> Values<'a> {
    pub async fn open(source: &'a TableSource) -> Result<Self> {
        let is_needed = source.origin.creates || !source.origin.writes.is_empty();
        let writer = if is_needed { Some(ValueWriter::open(source).await?) } else { None };
        Ok(Self { source, writer, writes: HashMap::new(), creations: BTreeMap::new() })
    }

    pub fn waiting(&self) -> usize {
        self.writes.len() + self.creations.len()
    }

    pub fn take_on(&mut self, writes: Vec<RowWrite>, creations: Vec<Creation>) {
        let table = &self.source.origin;
        let is_allowed = |row: &RowWrite| row.cells.iter().all(|cell| table.writes.contains(&cell.field));
        self.writes.extend(writes.into_iter().filter(is_allowed).map(|row| (row.key.clone(), row)));
        self.creations.extend(creations.into_iter().filter(|_| table.creates).map(|row| (row.id, row)));
    }

    /// What is locked stays.
    pub async fn write(&mut self, lease: &Lease, store: &mut Session) -> Result<()> {
        let is_due = self.waiting() > 0;
        let Some(writer) = self.writer.as_mut().filter(|_| is_due) else { return Ok(()) };
        let writes = std::mem::take(&mut self.writes).into_values().collect();
        let creations = std::mem::take(&mut self.creations).into_values().collect();
        let both = async { Ok((writer.write(writes).await?, writer.create(creations).await?)) };
        let (written, created) = lease.while_held(store, both).await?;
        self.take_on(written.locked, created.locked);
        for (row, fault) in written.refused {
            let remedy = "Widen the column or its character set, or correct the value where it came from";
            store.park(&self.parked(Stage::Value, row.key, &row.cells, &fault, remedy)).await?;
        }
        for (row, fault) in created.refused {
            let remedy =
                "Give the key and each unmapped column a default, and let the others hold these values";
            store
                .park(&self.parked(Stage::Create, Parked::key_of_party(row.id), &row.cells, &fault, remedy))
                .await?;
        }
        if matches!(self.source.origin.capture, Capture::Audit | Capture::Sweep) {
            for keys in [written.done, created.done].concat().chunks(KEYS_PER_REQUEST) {
                store.ask_to_reread(&self.source.name, keys).await?;
            }
        }
        Ok(())
    }

    fn parked(&self, stage: Stage, key: String, cells: &[CellWrite], fault: &Fault, remedy: &str) -> Parked {
        let raw: serde_json::Value =
            cells.iter().map(|cell| (cell.field.clone(), cell.value.clone())).collect();
        let (source, raw) = (self.source.name.clone(), raw.to_string().into_bytes());
        Parked { source, stage, key, reason: fault.in_full(), remedy: remedy.to_owned(), raw }
    }
}
