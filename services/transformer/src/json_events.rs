//! A batch of golden events, as JSON.

use onefold_model::{Fault, Result};
use onefold_proto::{GoldenBatch, GoldenRecord, Message};
use serde_json::{Map, Value, json};

/// RabbitMQ takes 16 MiB. Names and escapes could take a batch past that, and stop the relay.
const MOST_BYTES: usize = 15 << 20;

pub fn encode(protobuf: &[u8]) -> Result<Vec<u8>> {
    let batch = GoldenBatch::decode(protobuf).map_err(Fault::setup)?;
    let whole = render(&batch, true);
    Ok(if whole.len() <= MOST_BYTES { whole } else { render(&batch, false) })
}

fn render(batch: &GoldenBatch, with_values: bool) -> Vec<u8> {
    let record = |record: &GoldenRecord| {
        let values = batch.fields.iter().zip(&record.values);
        let values =
            values.map(|(name, value)| (name.clone(), json!(Some(value).filter(|value| !value.is_empty()))));
        let fields = (with_values && !record.too_large).then(|| values.collect::<Map<_, _>>());
        json!({"id": record.id, "version": record.version, "fields": fields})
    };
    let some = |id: i64| (id != 0).then_some(id);
    let links =
        batch.links.iter().map(|link| json!({"source": link.source, "key": link.key, "id": some(link.id)}));
    let retirements =
        batch.retirements.iter().map(|gone| json!({"id": gone.id, "merged_into": some(gone.merged_into)}));
    let batch = json!({
        "entity": batch.entity,
        "sequence": batch.sequence,
        "committed_at": format!("{:.6}", jiff::Timestamp::from_microsecond(batch.committed_at).unwrap_or_default()),
        "records": batch.records.iter().map(record).collect::<Value>(),
        "links": links.collect::<Value>(),
        "retirements": retirements.collect::<Value>(),
        "erased": batch.erased,
    });
    batch.to_string().into_bytes()
}
