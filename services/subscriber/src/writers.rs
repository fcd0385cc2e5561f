//! Shares a backlog of ids between two connections. A server spends only one core on each.

use onefold_legacy::{Unwritten, Writer};
use onefold_model::{Database, GoldenId, Result, TableSource, key};

/// Fewer are not worth a second connection.
const BACKLOG: usize = 4_000;

pub struct Writers<'a> {
    source: &'a TableSource,
    first: Writer,
    /// Open only while there is a backlog.
    second: Option<Writer>,
    may_share: bool,
}

impl<'a> Writers<'a> {
    pub async fn open(source: &'a TableSource) -> Result<Self> {
        let may_share =
            !matches!(source.origin.database, Database::Sqlite(_)) && source.origin.backref.is_some();
        Ok(Self { source, first: Writer::open(source).await?, second: None, may_share })
    }

    pub async fn write(&mut self, mut writes: Vec<(String, GoldenId)>) -> Result<Unwritten> {
        writes.sort_unstable_by(|(a, _), (b, _)| key::order(a, b));
        if writes.len() < BACKLOG || !self.may_share {
            self.second = None;
        } else if self.second.is_none() {
            // A login may be limited in its connections.
            self.second = Writer::open(self.source).await.ok();
            self.may_share = self.second.is_some();
        }
        let Some(second) = &mut self.second else { return self.first.write(&writes).await };
        let (low, high) = writes.split_at(writes.len() / 2);
        let (mut unwritten, more) = tokio::try_join!(self.first.write(low), second.write(high))?;
        unwritten.locked.extend(more.locked);
        unwritten.refused.extend(more.refused);
        // A trigger that updates a shared row would have the two give way to each other.
        self.may_share = unwritten.locked.len() < writes.len() / 10;
        Ok(unwritten)
    }
}
