//! Erases parties, in one commit. Their records are deleted and resolved like any others, and then all
//! that a delete leaves behind is cleared.

use foldhash::HashSet;
use onefold_model::{Fault, GoldenId, Micros, Result};
use onefold_proto::{BackrefBatch, GoldenBatch, Message};
use onefold_resolve::Mark;
use onefold_store::{ErasedRow, Session};
use regex::bytes::RegexSetBuilder;
use tokio::task::block_in_place;

use crate::intake::Intake;
use crate::memory::Memory;

/// A shorter value would be found in anyone's data, and a longer one is no name or code.
const MARK_BYTES: std::ops::RangeInclusive<usize> = 5..=300;

/// Searched for together, which bounds the size of a pattern.
const MARKS_AT_ONCE: usize = 50;

#[derive(Default)]
pub struct Erasure {
    ids: Vec<GoldenId>,
    /// The stewards' decisions on them.
    decisions: Vec<i64>,
    rows: Vec<ErasedRow>,
}

impl Erasure {
    pub fn stage(parties: &[GoldenId], memory: &mut Memory, intake: &mut Intake) -> Self {
        let mut erasure = Self::default();
        let parties: Vec<_> = parties.iter().map(|&id| memory.resolver.party(id)).collect();
        for party in parties {
            if erasure.ids.contains(&party.id) {
                continue;
            }
            erasure.decisions.extend(memory.resolver.forget_rulings(&party.records, &party.ids));
            for &record in &party.records {
                let view = memory.resolver.record(record);
                let (source, key) = (view.source(), view.key().to_owned());
                let hash = memory.journal.row_hash(&memory.settings, &memory.resolver, record);
                intake.erase(memory, source, &key);
                erasure.rows.push(ErasedRow {
                    source: memory.sources[source].clone(),
                    key,
                    id: party.id,
                    hash,
                });
            }
            erasure.ids.extend(party.ids);
        }
        intake.staged.erased.clone_from(&erasure.ids);
        erasure
    }

    /// Call it once the deletes are written. Gives whether the model may have changed.
    pub async fn finish(self, memory: &mut Memory, session: &mut Session, at: Micros) -> Result<bool> {
        if self.ids.is_empty() {
            return Ok(false);
        }
        let entity = &memory.settings.entity.name.clone();
        let (ghosts, marks) = block_in_place(|| memory.resolver.forget(&self.ids));
        let parted = session.erase(entity, &self.ids, &ghosts, at).await?;
        let left = memory.journal.erase(&memory.resolver, &self.ids, &parted);
        session.forget_departures(entity, &left).await?;
        session.redact_acts(entity, &self.ids, &self.decisions).await?;
        session.end_calls(entity).await?;
        for row in &self.rows {
            session.suppress(&mut memory.suppressed, entity, row).await?;
        }
        self.clear_outbox(entity, session).await?;
        for marks in marks.chunks(MARKS_AT_ONCE) {
            clear_parked(marks, memory, session).await?;
        }
        Ok(true)
    }

    /// A message that is left empty stays, since its readers count on the numbering.
    async fn clear_outbox(&self, entity: &str, session: &mut Session) -> Result<()> {
        let ids: HashSet<GoldenId> = self.ids.iter().copied().collect();
        let rows: HashSet<(&str, &str)> =
            self.rows.iter().map(|row| (&row.source[..], &row.key[..])).collect();
        let stays =
            |source: &str, key: &str, id: GoldenId| !ids.contains(&id) && !rows.contains(&(source, key));
        let mut last = 0;
        while let envelopes = session.outbox(entity, None, last).await?
            && !envelopes.is_empty()
        {
            for envelope in envelopes {
                last = envelope.sequence;
                let body = if let Some(source) = &envelope.source {
                    let mut batch = BackrefBatch::decode(&envelope.body[..]).map_err(Fault::setup)?;
                    let writes =
                        std::mem::take(&mut batch.keys).into_iter().zip(std::mem::take(&mut batch.ids));
                    // The id 0 takes a key out of a side table.
                    (batch.keys, batch.ids) =
                        writes.filter(|(key, id)| *id == 0 || stays(source, key, *id)).unzip();
                    batch.writes.retain(|write| !rows.contains(&(source, &write.key)));
                    batch.creations.retain(|creation| !ids.contains(&creation.id));
                    batch.encode_to_vec()
                } else {
                    let mut batch = GoldenBatch::decode(&envelope.body[..]).map_err(Fault::setup)?;
                    batch.records.retain(|record| !ids.contains(&record.id));
                    batch.links.retain(|link| stays(&link.source, &link.key, link.id));
                    batch.encode_to_vec()
                };
                if body.len() != envelope.body.len() {
                    session.replace_body(entity, last, &body).await?;
                }
            }
        }
        Ok(())
    }
}

/// Bytes that could not be read have no key to go by. They count as a party's if they hold one of its
/// identifying values that no other record has.
async fn clear_parked(marks: &[Mark], memory: &Memory, session: &mut Session) -> Result<()> {
    let marks: Vec<&Mark> = marks.iter().filter(|mark| spellings(mark).next().is_some()).collect();
    let pattern = |mark: &&Mark| {
        let spellings: Vec<String> = spellings(mark).map(|text| regex::escape(&text)).collect();
        format!("(?:^|(?-u:[^0-9A-Za-z]))(?i:{})(?:$|(?-u:[^0-9A-Za-z]))", spellings.join("|"))
    };
    // The library's error would quote the values.
    let too_many = |_| Fault::setup("an erased party's values are too long to search for");
    let patterns =
        RegexSetBuilder::new(marks.iter().map(pattern)).size_limit(1 << 28).build().map_err(too_many)?;
    let (mut is_own, mut items) = (vec![None; marks.len()], Vec::new());
    let check = |id, parts: [&[u8]; 3]| {
        let mut found = parts.into_iter().flat_map(|bytes| patterns.matches(bytes));
        if found.any(|mark| *is_own[mark].get_or_insert_with(|| !memory.resolver.holds(marks[mark]))) {
            items.push(id);
        }
    };
    session.each_parked(check).await?;
    for id in items {
        session.erase_parked(id).await?;
    }
    Ok(())
}

/// As it was read and as it was cleaned, and each also as JSON in ASCII.
fn spellings(mark: &Mark) -> impl Iterator<Item = String> {
    let ascii = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    let texts = [&mark.raw, &mark.cleaned].into_iter().filter(|text| MARK_BYTES.contains(&text.len()));
    texts.flat_map(move |text| [text.clone(), text.encode_utf16().map(ascii).collect()])
}
