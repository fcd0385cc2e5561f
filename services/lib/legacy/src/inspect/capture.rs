//! What a capture mode needs from its server, and what it cannot see there.

use onefold_model::{Capture, Database, Result, TableSource};

use super::{Catalog, Review};
use crate::detect::Findings;
use crate::pgoutput::{self, Slot};
use crate::plan::Plan;
use crate::server::Open;
use crate::shape::Column;
use crate::sqlserver::tracking;
use crate::{audit, mysql, trigger};

/// There is no plan if the source's table or key is wrong.
pub async fn check(
    catalog: &mut Catalog,
    source: &TableSource,
    plan: Option<&Plan>,
    review: &mut Review,
) -> Result<()> {
    match (source.origin.capture, plan) {
        (Capture::Sweep, _) => {
            review
                .warnings
                .push("every change waits for the next sweep, which `sweep_every` spaces".to_owned());
        }
        (Capture::Audit, _) => audit(catalog, source, plan, review).await?,
        (Capture::Log, Some(plan)) => log(catalog, source, plan, review).await?,
        (Capture::Trigger, Some(plan)) => {
            if catalog.is_read_only().await? {
                review.fault("it is read-only, and takes no triggers. Use the primary, or another `capture`");
            }
            note(review, trigger::check(catalog.server.as_mut(), source, plan).await)?;
        }
        (Capture::Log | Capture::Trigger, None) => {}
    }
    if matches!(catalog.database, Database::Postgres(_)) {
        wal(catalog, source, review).await?;
    }
    if catalog.server.waits_to_read() {
        let database = catalog.value("SELECT DB_NAME()").await?;
        review.warnings.push(format!(
            "its reads wait for the application's open transactions. To let them pass, at some cost in tempdb, \
             run: ALTER DATABASE {} SET ALLOW_SNAPSHOT_ISOLATION ON",
            catalog.quote(&database)
        ));
    }
    Ok(())
}

/// Gives whether the mode is accepted.
fn note(review: &mut Review, findings: Result<Findings>) -> Result<bool> {
    let Some(Findings { faults, gaps }) = review.note(findings)? else { return Ok(false) };
    review.warnings.extend(gaps.iter().map(|gap| format!("some changes wait for a sweep: {gap}")));
    faults.iter().for_each(|fault| review.fault(fault));
    Ok(faults.is_empty())
}

async fn log(catalog: &mut Catalog, source: &TableSource, plan: &Plan, review: &mut Review) -> Result<()> {
    match catalog.database {
        Database::Postgres(_) => {
            _ = note(review, pgoutput::check(catalog.server.as_mut(), source, plan).await)?
        }
        // Only an attempt shows whether this user may follow the binlog.
        Database::Mysql(_) if note(review, mysql::check_log(source).await)? => {
            review.note(mysql::Binlog::open(source, "").await)?;
        }
        Database::SqlServer(_) => {
            if let Some((findings, costs)) =
                review.note(tracking::check(catalog.server.as_mut(), plan).await)?
            {
                note(review, Ok(findings))?;
                review.warnings.extend(costs);
            }
        }
        Database::Mysql(_) | Database::Sqlite(_) => {}
    }
    Ok(())
}

async fn wal(catalog: &mut Catalog, source: &TableSource, review: &mut Review) -> Result<()> {
    if source.origin.capture != Capture::Log {
        let slot = Slot::of(catalog.server.as_mut(), source).await?;
        if slot.exists(catalog.server.as_mut()).await? {
            review.warnings.push(format!(
                "the slot {} is left over from `log` capture, and keeps WAL. With the services stopped, \
                 `onefold detach {}` removes it",
                slot.name, source.name
            ));
        }
    } else if catalog.value("SHOW max_slot_wal_keep_size").await? == "-1" {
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
    let is_timed = !plan.and_then(|plan| plan.main().audit.as_ref()).is_some_and(Column::is_rowversion);
    if is_timed && matches!(catalog.server.activity().await?.open, Open::Hidden) {
        warn(&audit::blindness(&catalog.database));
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
    review.note(audit::open(source, "").await).map(drop)
}
