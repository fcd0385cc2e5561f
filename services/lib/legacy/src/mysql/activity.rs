//! Lists the work that is under way on a MySQL or MariaDB server.
//!
//! InnoDB's list of transactions is a cache, refreshed only after 100 ms in which nobody has read it.
//! So the list is read from inside a transaction, and believed only if it shows that very statement.

use onefold_model::{FaultKind, Micros, Result};

use super::Mysql;
use crate::server::{Activity, Open, OpenWork, Server};

const SECOND: Micros = 1_000_000;

pub async fn look(server: &mut Mysql) -> Result<Activity> {
    let now =
        server.run("SELECT ROUND(1000000 * UNIX_TIMESTAMP(NOW(6)))").await?.text(0, 0).parse().unwrap_or(0);
    let open = match server.polls_to_skip {
        None => Open::Hidden,
        Some(0) => open_work(server, now).await?,
        Some(polls) => {
            server.polls_to_skip = Some(polls - 1);
            Open::Stale
        }
    };
    Ok(Activity { now, commits: None, open })
}

/// Running statements are listed too: one that waits for a table is stamped already, but has no
/// transaction yet.
async fn open_work(server: &mut Mysql, now: Micros) -> Result<Open> {
    let sql = format!(
        "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION WITH CONSISTENT SNAPSHOT; \
         SELECT trx_query LIKE '%{now}%' AND trx_mysql_thread_id = CONNECTION_ID(), trx_mysql_thread_id, \
             TO_SECONDS(trx_started), NULL FROM information_schema.innodb_trx \
         UNION ALL SELECT 0, id, NULL, time FROM information_schema.processlist \
             WHERE id <> CONNECTION_ID() AND command IN ('Query', 'Execute'); COMMIT"
    );
    let grid = match server.run(&sql).await {
        Err(fault) if fault.kind == FaultKind::Setup => {
            server.polls_to_skip = None;
            return server.run("ROLLBACK").await.map(|_| Open::Hidden);
        }
        outcome => outcome?,
    };
    let number = |row, column| grid.text(row, column).parse::<i64>().ok();
    let Some(own) = (0..grid.len()).find(|&row| grid.text(row, 0) == "1") else {
        // If every reader stands back for a while, the cache gets its quiet moment.
        server.polls_to_skip = Some(rand::random_range(0..4));
        return Ok(Open::Stale);
    };
    let mut open: Vec<OpenWork> = Vec::new();
    for row in (0..grid.len()).filter(|&row| row != own) {
        // Against the own transaction's start, so that the list's time zone does not matter.
        let age = number(own, 2).zip(number(row, 2)).map(|(own, other)| own - other).or(number(row, 3));
        let (session, transaction) = (grid.text(row, 1).to_owned(), grid.get(row, 2).map(str::to_owned));
        if transaction.is_some() || open.iter().all(|work| work.session != session) {
            open.push(OpenWork { session, transaction, started: age.map(|age| now - (age + 1) * SECOND) });
        }
    }
    Ok(Open::Seen(open))
}
