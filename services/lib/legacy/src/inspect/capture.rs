//! What a capture mode needs from its server, and what it cannot see there.

use onefold_model::{Capture, Database, Result, TableSource};

use super::{Catalog, Review};
use crate::audit::AuditPoll;
use crate::plan::Plan;
use crate::server::Open;

/// There is no plan if the source's table or key is wrong.
pub async fn check(
    catalog: &mut Catalog,
    source: &TableSource,
    plan: Option<&Plan>,
    review: &mut Review,
) -> Result<()> {
    match source.origin.capture {
        Capture::Sweep => {
            review
                .warnings
                .push("every change waits for the next sweep, which `sweep_every` spaces".to_owned());
        }
        Capture::Audit => audit(catalog, source, plan, review).await?,
        Capture::Log if plan.is_some() && matches!(catalog.database, Database::Mysql(_)) => {
            review.note(crate::mysql::Binlog::open(source, "").await)?;
        }
        _ => {}
    }
    if source.origin.capture == Capture::Log
        && matches!(catalog.database, Database::Postgres(_))
        && catalog.value("SHOW max_slot_wal_keep_size").await? == "-1"
    {
        review.warnings.push(
            "while the agent is down, its slot keeps WAL until the disk is full. With a size that the disk has \
             room for, run: ALTER SYSTEM SET max_slot_wal_keep_size = '16GB'; SELECT pg_reload_conf()"
                .to_owned(),
        );
    }
    Ok(())
}

async fn audit(
    catalog: &mut Catalog,
    source: &TableSource,
    plan: Option<&Plan>,
    review: &mut Review,
) -> Result<()> {
    let mut warn = |warning: &str| review.warnings.push(warning.to_owned());
    warn("a deleted row leaves no stamp, so it waits for the next sweep, which `sweep_every` spaces");
    if !matches!(catalog.database, Database::Sqlite(_)) && catalog.is_read_only().await? {
        warn("a replica does not show the primary's open transactions, so a late commit waits for a sweep");
    }
    if matches!(catalog.server.activity().await?.open, Open::Hidden) {
        warn(
            "open transactions cannot be seen, so a late commit waits for a sweep. Run: GRANT PROCESS ON *.* TO <user>",
        );
    }
    let Some(plan) = plan else { return Ok(()) };
    for table in &plan.tables {
        let name = &table.shape.name;
        if table.audit.is_none() && plan.main().audit.is_some() {
            warn(&format!("`{name}` has no audit column, so a change there waits for a sweep"));
        }
        if table.shape.changes_unlogged {
            warn(&format!(
                "a foreign key cascades into `{name}`, which stamps no row, so that waits for a sweep"
            ));
        }
    }
    review.note(AuditPoll::open(source, "").await).map(drop)
}
