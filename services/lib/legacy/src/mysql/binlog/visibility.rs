//! Tells when what is in the log can be seen by other connections, without locking any row.
//!
//! MariaDB says how much of its log is visible. MySQL does not, but it shows the commits that are under
//! way: by the GTIDs that they own, or else by their sessions' states. Whatever is in the log and not
//! yet visible is among them, so it is enough to outlast them.

use onefold_model::{Fault, Grid, Result};

use super::position::Position;
use crate::detect::{outlast, wait_until};
use crate::mysql::Mysql;
use crate::server::Server;

const SNAPSHOT_POSITION: &str = "SHOW STATUS LIKE 'binlog_snapshot_%'";

/// Without PROCESS the list of sessions is silently short, while this is refused.
pub const NEEDS_PROCESS: &str = "SELECT 1 FROM information_schema.innodb_cmp";

const COMMITTING: &str = "SELECT id FROM information_schema.processlist WHERE id <> CONNECTION_ID() \
    AND (state IN ('waiting for handler commit', 'query end') OR state LIKE '%semi-sync ACK%')";

/// The log's file and offset, then its filters.
pub fn log_status(server: &Mysql) -> &'static str {
    let is_renamed = !server.is_mariadb && server.connection.server_version() >= (8, 2, 0);
    if is_renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" }
}

/// A position after every commit that is visible now.
pub async fn end_of_commits(server: &mut Mysql) -> Result<Position> {
    let status = server.run(if server.is_mariadb { SNAPSHOT_POSITION } else { log_status(server) }).await?;
    position(&status, server.is_mariadb)
        .ok_or_else(|| Fault::outage("it gave no log position").at(&server.place))
}

fn position(status: &Grid, is_mariadb: bool) -> Option<Position> {
    let (file, offset) = if is_mariadb { ((0, 1), (1, 1)) } else { ((0, 0), (0, 1)) };
    let offset = status.text(offset.0, offset.1).parse().ok()?;
    Some(Position { file: status.text(file.0, file.1).to_owned(), offset, origin: None })
}

/// A position before which everything is visible.
pub async fn visible_position(server: &mut Mysql) -> Result<Position> {
    let position = end_of_commits(server).await?;
    if !server.is_mariadb {
        outlast_commits(server).await?;
    }
    Ok(position)
}

/// Waits for the transaction that follows this place. MariaDB's visible position only stops between
/// transactions, so one byte past is all the way past.
pub async fn wait_until_visible(server: &mut Mysql, after: (u64, u64)) -> Result<()> {
    if !server.is_mariadb {
        return outlast_commits(server).await;
    }
    let is_past = |status: &Grid| position(status, true).is_some_and(|position| position.rank() > after);
    wait_until(server, SNAPSHOT_POSITION, is_past).await
}

async fn outlast_commits(server: &mut Mysql) -> Result<()> {
    let facts = server.run("SELECT @@global.gtid_owned, @@global.gtid_mode").await?;
    if facts.text(0, 1) != "ON" {
        server.run(NEEDS_PROCESS).await?;
        return outlast(server, COMMITTING).await;
    }
    let owned = owners(facts.text(0, 0));
    if owned.is_empty() {
        return Ok(());
    }
    let have_ended = |grid: &Grid| !owners(grid.text(0, 0)).iter().any(|owner| owned.contains(owner));
    wait_until(server, "SELECT @@global.gtid_owned", have_ended).await
}

/// Each `number#session` of `uuid:number#session:number#session,uuid:...`.
fn owners(owned: &str) -> Vec<&str> {
    owned.split([':', ',']).filter(|part| part.contains('#')).collect()
}
