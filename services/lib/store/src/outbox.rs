//! Messages written with the commit that caused them. An event is deleted once the broker has it,
//! and a batch of back-references once its subscriber has written it.

use bytes::Bytes;
use onefold_model::{Micros, Result};
use onefold_sql::{Param, Row};

use crate::Session;

/// Enough to keep a reader busy, and little enough to hold in memory.
const PAGE: usize = 4;

#[derive(Debug, Clone)]
pub struct Envelope {
    /// Rises through all of an entity's messages.
    pub sequence: i64,
    /// The source to write ids back to, or `None` for golden events.
    pub source: Option<String>,
    pub items: usize,
    pub body: Bytes,
}

/// What waits in the outbox for one reader.
#[derive(Debug, Clone)]
pub struct Backlog {
    pub source: Option<String>,
    pub items: i64,
    pub since: Micros,
}

/// Whom a message is for.
#[derive(Clone, Copy)]
pub enum Addressee<'a> {
    Anyone,
    Events,
    Source(&'a str),
}

/// The messages that waited in the outbox at one moment.
pub struct Unsent<'a> {
    entity: &'a str,
    addressee: Addressee<'a>,
    /// The last one's sequence number, or 0.
    pub end: i64,
}

impl Unsent<'_> {
    /// The first that is left.
    pub async fn first(&self, session: &mut Session) -> Result<Option<i64>> {
        Ok(self.bound("min", session).await?.filter(|&first| first <= self.end))
    }

    async fn bound(&self, which: &str, session: &mut Session) -> Result<Option<i64>> {
        let source = match self.addressee {
            Addressee::Anyone => None,
            Addressee::Events => Some(""),
            Addressee::Source(name) => Some(name),
        };
        let sql = format!(
            "SELECT {which}(sequence) FROM onefold_outbox WHERE entity = $1 AND source = coalesce($2, source)"
        );
        let row = session.db.first(&sql, &[self.entity.into(), Param::Text(source)]).await?;
        row.map_or(Ok(None), |row| row.get(0))
    }
}

fn source(row: &Row) -> Result<Option<String>> {
    Ok(Some(row.get::<String>(0)?).filter(|source| !source.is_empty()))
}

impl Session {
    pub(crate) async fn enqueue(&mut self, entity: &str, envelope: &Envelope, at: Micros) -> Result<()> {
        let sql = "INSERT INTO onefold_outbox (entity, sequence, source, items, created_at, body) \
                   VALUES ($1, $2, $3, $4, $5, $6)";
        let Envelope { sequence, source, items, body } = envelope;
        let source = source.as_deref().unwrap_or_default();
        let params = [
            entity.into(),
            (*sequence).into(),
            source.into(),
            (*items as i64).into(),
            at.into(),
            Param::Bytes(body),
        ];
        self.db.defer(sql, &params).await
    }

    /// The next few messages after a sequence number: one source's back-references, or all messages.
    pub async fn outbox(&mut self, entity: &str, only: Option<&str>, after: i64) -> Result<Vec<Envelope>> {
        let sql = format!(
            "SELECT source, sequence, items, body FROM onefold_outbox \
             WHERE entity = $1 AND sequence > $2 AND source = coalesce($3, source) ORDER BY sequence LIMIT {PAGE}"
        );
        let rows = self.db.rows(&sql, &[entity.into(), after.into(), Param::Text(only)]).await?;
        let envelope = |row: &Row| {
            let (items, body): (i64, Vec<u8>) = (row.get(2)?, row.get(3)?);
            Ok(Envelope {
                source: source(row)?,
                sequence: row.get(1)?,
                items: items as usize,
                body: body.into(),
            })
        };
        rows.iter().map(envelope).collect()
    }

    pub async fn replace_body(&mut self, entity: &str, sequence: i64, body: &[u8]) -> Result<()> {
        let sql = "UPDATE onefold_outbox SET body = $3 WHERE entity = $1 AND sequence = $2";
        self.db.execute(sql, &[entity.into(), sequence.into(), Param::Bytes(body)]).await.map(drop)
    }

    pub async fn delivered(&mut self, entity: &str, sequences: &[i64]) -> Result<()> {
        if !sequences.is_empty() {
            let sql =
                format!("DELETE FROM onefold_outbox WHERE entity = $1 AND sequence {}", self.db.among(2));
            self.db.execute(&sql, &[entity.into(), Param::Ints(sequences)]).await?;
        }
        Ok(())
    }

    /// Drops the back-references of every source but these.
    pub async fn keep_backrefs_for(&mut self, entity: &str, sources: &[&str]) -> Result<()> {
        let among = self.db.among(2);
        let sql =
            format!("DELETE FROM onefold_outbox WHERE entity = $1 AND source <> '' AND NOT (source {among})");
        self.db.execute(&sql, &[entity.into(), Param::Texts(sources)]).await.map(drop)
    }

    pub async fn unsent<'a>(&mut self, entity: &'a str, addressee: Addressee<'a>) -> Result<Unsent<'a>> {
        let unsent = Unsent { entity, addressee, end: 0 };
        Ok(Unsent { end: unsent.bound("max", self).await?.unwrap_or(0), ..unsent })
    }

    pub async fn backlogs(&mut self, entity: &str) -> Result<Vec<Backlog>> {
        let sql = "SELECT source, CAST(sum(items) AS BIGINT), min(created_at) \
                   FROM onefold_outbox WHERE entity = $1 GROUP BY source";
        let backlog =
            |row: &Row| Ok(Backlog { source: source(row)?, items: row.get(1)?, since: row.get(2)? });
        self.db.rows(sql, &[entity.into()]).await?.iter().map(backlog).collect()
    }
}
