//! What a delivery would change, and whether to believe it.

use std::collections::BTreeMap;
use std::io;

use onefold_legacy::{Rejected, Rows};
use onefold_model::{DeliverySource, Result, limits};
use onefold_proto::ChangeBatch;
use onefold_store::Suppressed;

use super::contents::{Contents, bad_row};
use super::spool::Spool;
use super::{Applied, MOST_BAD_ROWS, Refusal};
use crate::feed::Feed;
use crate::ledger::{self, ANY, Entry, Ledger, Verdict, no_room};
use crate::survey::Suspects;

pub struct Difference {
    pub contents: Contents,
    /// A bit for each of the delivery's rows.
    changed: Vec<u64>,
    /// The stored keys that the delivery lacks.
    pub dropped: Spool,
    pub erased: Suppressed,
}

impl Difference {
    /// `stored` was made for `size` keys.
    pub fn find(
        source: &str,
        mut contents: Contents,
        stored: Ledger,
        mut erased: Suppressed,
        size: usize,
    ) -> io::Result<Self> {
        let (mut found, mut rows, mut number) = (Ledger::new(size), contents.rows.replay()?, 0);
        while let Some(row) = rows.next_row()? {
            let hash = if erased.sight(source, row.key()) { ANY } else { row.hash };
            found.add(row.key(), Entry { hash, id: number })?;
            number += 1;
        }
        let (mut changed, mut dropped) = (vec![0; contents.rows.rows.div_ceil(64)], Spool::new(1));
        let mut repeats = BTreeMap::new();
        ledger::tally(stored, found, |key, verdict| {
            match verdict {
                Verdict::Changed(Entry { id, .. }) => changed[id as usize / 64] |= 1 << (id % 64),
                Verdict::Missing => dropped.add(0, 0, [str::from_utf8(key).ok()].into_iter())?,
                Verdict::Repeated { .. } if repeats.len() > MOST_BAD_ROWS => {}
                Verdict::Repeated { first, again } => drop(repeats.insert(again.id, first.id)),
            }
            Ok(())
        })?;
        if !repeats.is_empty() {
            reject_repeats(&mut contents, &repeats)?;
        }
        Ok(Self { contents, changed, dropped, erased })
    }

    /// Sends the changed rows and the deletes, and gives the number of the former.
    pub async fn publish(
        mut self,
        source: &DeliverySource,
        feed: &mut Feed,
        first_load: bool,
    ) -> Result<usize> {
        let mut left = self.changed.iter().map(|bits| bits.count_ones() as usize).sum();
        let (count, mut batch, mut number) = (left, Rows::new(source), 0);
        let mut rows = self.contents.rows.replay().map_err(no_room)?;
        while left > 0
            && let Some(row) = rows.next_row().map_err(no_room)?
        {
            if is_set(&self.changed, number) {
                row.cells().for_each(|cell| batch.grid.push(cell));
                left -= 1;
                if left == 0 || batch.is_full() {
                    feed.add_rows(std::mem::replace(&mut batch, Rows::new(source)), first_load).await?;
                }
            }
            number += 1;
        }
        let (mut keys, mut deleted) = (self.dropped.replay().map_err(no_room)?, Vec::new());
        while let Some(row) = keys.next_row().map_err(no_room)? {
            deleted.push(row.key().to_owned());
            if deleted.len() == limits::BATCH_BYTES / limits::KEY_BYTES {
                feed.add(ChangeBatch { deleted: std::mem::take(&mut deleted), ..ChangeBatch::default() })
                    .await?;
            }
        }
        if !deleted.is_empty() {
            feed.add(ChangeBatch { deleted, ..ChangeBatch::default() }).await?;
        }
        for digests in self.erased.unsighted().chunks(10_000) {
            feed.add(ChangeBatch { erased_and_gone: digests.to_vec(), ..ChangeBatch::default() }).await?;
        }
        Ok(count)
    }

    /// The rows and the deletes that `publish` would send.
    pub fn suspects_of_change(mut self) -> io::Result<Suspects> {
        let (mut suspects, mut rows, mut number) = (Suspects::new(), self.contents.rows.replay()?, 0);
        while let Some(row) = rows.next_row()? {
            if is_set(&self.changed, number) {
                suspects.push((row.key().to_owned(), Some(Entry { hash: row.hash, id: ANY })));
            }
            number += 1;
        }
        let mut keys = self.dropped.replay()?;
        while let Some(row) = keys.next_row()? {
            suspects.push((row.key().to_owned(), None));
        }
        Ok(suspects)
    }

    /// Why none of it may be applied.
    pub fn refusal(&self, source: &DeliverySource, stored: usize, last: Option<&Applied>) -> Option<Refusal> {
        let (Contents { rows, rejected, .. }, dropped) = (&self.contents, self.dropped.rows);
        let limit = source.origin.max_deletes;
        if rejected.len() > MOST_BAD_ROWS {
            Some(Refusal::for_bad_rows(&rejected[0]))
        } else if dropped == 0 {
            None
        } else if rows.rows == 0 {
            Some(Refusal::new("it has no rows that can be read", "Deliver it again"))
        } else if self.seems_cut_short(last) {
            let reason = format!("it seems cut short: it stops without a line end, and lacks {dropped} rows");
            Some(Refusal::new(reason, "Deliver it again. If it is whole, end its last line"))
        } else if !limit.allows(self.certainly_dropped(last), stored) {
            let reason = format!("it drops {dropped} of {stored} rows, and max_deletes is {limit}");
            Some(Refusal::new(
                reason,
                "Deliver it whole. If those rows are gone, raise max_deletes and restart the agent",
            ))
        } else {
            None
        }
    }

    fn seems_cut_short(&self, last: Option<&Applied>) -> bool {
        self.contents.ends_its_line == Some(false) && last.is_some_and(|last| last.ends_its_line)
    }

    fn certainly_dropped(&self, last: Option<&Applied>) -> usize {
        self.dropped.rows.saturating_sub(self.suspects(last))
    }

    /// The rows with no readable key that may be stored rows.
    fn suspects(&self, last: Option<&Applied>) -> usize {
        let is_harmless = |hash: &u64| last.is_some_and(|last| last.harmless.contains(hash));
        self.contents.nameless.iter().filter(|hash| !is_harmless(hash)).count()
    }

    /// A row with no readable key may be any of those that seem to be gone, so they all stay.
    /// Gives whether there were any.
    pub fn withhold_deletes(&mut self, last: Option<&Applied>) -> bool {
        let dropped = self.dropped.rows;
        let withholds = (dropped > 0 || !self.erased.unsighted().is_empty()) && self.suspects(last) > 0;
        // A delivery that lacks only erased rows is not refused, however doubtful it is.
        if withholds || self.contents.rows.rows == 0 || self.seems_cut_short(last) {
            self.erased = Suppressed::default();
        }
        if withholds && self.certainly_dropped(last) > 0 {
            self.contents.rejected.push(Rejected {
                key: "deletes".to_owned(),
                reason: format!(
                    "{dropped} missing rows were not deleted, since a malformed row may be any of them"
                ),
                remedy: "Correct the malformed rows, and deliver the file again".to_owned(),
                raw: Vec::new(),
            });
        }
        if withholds {
            self.dropped = Spool::new(1);
        }
        withholds
    }
}

fn is_set(bits: &[u64], number: usize) -> bool {
    bits[number / 64] >> (number % 64) & 1 == 1
}

/// `repeats` leads from a row's number to that of the first row with its key.
fn reject_repeats(contents: &mut Contents, repeats: &BTreeMap<i64, i64>) -> io::Result<()> {
    let mut lines: BTreeMap<i64, u64> = repeats.values().map(|&first| (first, 0)).collect();
    let (mut rows, mut number) = (contents.rows.replay()?, 0);
    while let Some(row) = rows.next_row()? {
        lines.entry(number).and_modify(|line| *line = row.line);
        if let Some(first) = repeats.get(&number) {
            let problem = format!("has the same key as line {}, with other values", lines[first]);
            let raw = serde_json::Value::from_iter(row.cells()).to_string();
            contents.rejected.push(bad_row(row.line, &problem, raw.as_bytes()));
        }
        number += 1;
    }
    Ok(())
}
