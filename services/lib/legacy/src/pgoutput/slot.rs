//! The replication slot: made when there is nothing to resume from, and dropped before it fills the disk.

use std::convert::Infallible;
use std::time::Duration;

use onefold_model::{Capture, Database, FaultKind, Result, TableSource};
use onefold_runtime::metrics::RETAINED_WAL;

use crate::detect::{own_name, wait_until};
use crate::server::{self, Access, Server};

const CHECK_WAL_EVERY: Duration = Duration::from_secs(5);

/// Making a slot waits for open transactions. Onefold's own commits never wait for a standby.
const SESSION: &str = "SET lock_timeout = 0; SET statement_timeout = 0; SET synchronous_commit = local";

/// A transaction holds the lock on its own id until others can see its work.
const WRITERS: &str = "SELECT l.transactionid FROM pg_locks l LEFT JOIN pg_stat_activity a USING (pid) \
    WHERE l.locktype = 'transactionid' AND l.mode = 'ExclusiveLock' AND l.granted \
      AND (l.pid IS NULL OR a.datname = current_database())";

pub struct Slot {
    /// Slots belong to the whole server, so the name ends in the database's number.
    pub name: String,
    /// Selects from its row.
    from: String,
}

pub async fn connect(source: &TableSource) -> Result<(Box<dyn Server>, Slot)> {
    let mut server = server::connect(source, Access::Write).await?;
    server.run(SESSION).await?;
    let slot = Slot::of(server.as_mut(), source).await?;
    Ok((server, slot))
}

impl Slot {
    pub async fn of(server: &mut dyn Server, source: &TableSource) -> Result<Self> {
        let database = server.run("SELECT oid FROM pg_database WHERE datname = current_database()").await?;
        let name = format!("{}_{}", own_name(source), database.text(0, 0));
        Ok(Self { from: format!("FROM pg_replication_slots WHERE slot_name = '{name}'"), name })
    }

    pub async fn exists(&self, server: &mut dyn Server) -> Result<bool> {
        Ok(!server.run(&format!("SELECT 1 {}", self.from)).await?.is_empty())
    }

    /// A fault for each of the server's limits that leaves no room for this slot, or for its stream.
    pub async fn shortages(&self, server: &mut dyn Server) -> Result<Vec<String>> {
        let sql = format!(
            "SELECT name, used + 4 FROM pg_settings JOIN (VALUES \
                 ('max_replication_slots', (SELECT count(*) FROM pg_replication_slots), EXISTS (SELECT {from})), \
                 ('max_wal_senders', (SELECT count(*) FROM pg_stat_replication), EXISTS (SELECT {from} AND active)) \
             ) limits (name, used, has_one) USING (name) WHERE NOT has_one AND used >= setting::int",
            from = self.from
        );
        let full = server.run(&sql).await?;
        let fault = |row| {
            let (setting, enough) = (full.text(row, 0), full.text(row, 1));
            format!("`{setting}` is used up. Restart it after you run: ALTER SYSTEM SET {setting} = {enough}")
        };
        Ok((0..full.len()).map(fault).collect())
    }

    /// Whether it still holds everything after this position. One that was made anew starts later.
    pub async fn covers(&self, server: &mut dyn Server, lsn: u64) -> Result<bool> {
        let sql = format!(
            "SELECT 1 {} AND plugin = 'pgoutput' AND wal_status <> 'lost' \
               AND {lsn} BETWEEN confirmed_flush_lsn - '0/0' AND pg_current_wal_lsn() - '0/0'",
            self.from
        );
        Ok(!server.run(&sql).await?.is_empty())
    }

    /// Gives its first position, once all that was committed before that position is visible.
    pub async fn renew(&self, server: &mut dyn Server) -> Result<u64> {
        self.remove(server).await?;
        tracing::info!("making the slot {}, which waits for the server's open transactions", self.name);
        let sql = format!(
            "SELECT lsn - '0/0' FROM pg_create_logical_replication_slot('{}', 'pgoutput')",
            self.name
        );
        let lsn = server.run(&sql).await?.text(0, 0).parse().unwrap_or(0);
        crate::detect::outlast(server, WRITERS).await?;
        Ok(lsn)
    }

    /// Ends the stream of an earlier agent, which may be frozen.
    pub async fn free(&self, server: &mut dyn Server) -> Result<()> {
        let end = format!("SELECT pg_terminate_backend(active_pid) {} AND active", self.from);
        wait_until(server, &end, |grid| grid.is_empty()).await
    }

    pub async fn is_followed(&self, server: &mut dyn Server) -> Result<bool> {
        Ok(!server.run(&format!("SELECT 1 {} AND active", self.from)).await?.is_empty())
    }

    /// Gives whether there was one.
    pub async fn remove(&self, server: &mut dyn Server) -> Result<bool> {
        self.free(server).await?;
        Ok(!server
            .run(&format!("SELECT pg_drop_replication_slot(slot_name) {}", self.from))
            .await?
            .is_empty())
    }
}

/// Removes the slot and then the publication, and names each in `removed`.
pub async fn detach(source: &TableSource, removed: &mut Vec<String>) -> Result<()> {
    let (mut server, slot) = connect(source).await?;
    if slot.remove(server.as_mut()).await? {
        removed.push(format!("replication slot {}", slot.name));
    }
    let name = own_name(source);
    if !server.run(&format!("SELECT 1 FROM pg_publication WHERE pubname = '{name}'")).await?.is_empty() {
        let drop = format!("DROP PUBLICATION {name}");
        server.run(&drop).await.map_err(|fault| fault.advise(format!("As its owner, run: {drop}")))?;
        removed.push(format!("publication {name}"));
    }
    Ok(())
}

/// Drops a source's slot whenever it holds more than `max_wal`, since a full disk would stop the
/// application. It needs neither the store nor the broker: their outages are what makes WAL pile up.
pub async fn limit_wal(source: &TableSource) -> Infallible {
    if let (Database::Postgres(_), Some(limit)) = (&source.origin.database, source.origin.max_wal) {
        while let Err(fault) = watch_wal(source, limit).await {
            // The agent reports an outage itself.
            if fault.kind != FaultKind::Outage {
                tracing::warn!("cannot limit the WAL that the slot holds: {fault}");
            }
            tokio::time::sleep(CHECK_WAL_EVERY).await;
        }
    }
    std::future::pending().await
}

/// Under another capture mode there may be a slot left over, which nobody moves.
async fn watch_wal(source: &TableSource, limit: u64) -> Result<()> {
    let (mut server, slot) = connect(source).await?;
    let held = format!("SELECT pg_current_wal_lsn() - restart_lsn {}", slot.from);
    loop {
        let bytes = server.run(&held).await?.get(0, 0).and_then(|bytes| bytes.parse::<u64>().ok());
        RETAINED_WAL.set(&source.name, bytes.map(|bytes| bytes as f64));
        match bytes {
            None if source.origin.capture != Capture::Log => return Ok(()),
            Some(bytes) if bytes > limit => {
                slot.remove(server.as_mut()).await?;
                tracing::warn!("dropped the slot {}, which held more than `max_wal`", slot.name);
            }
            _ => {}
        }
        tokio::time::sleep(CHECK_WAL_EVERY).await;
    }
}
