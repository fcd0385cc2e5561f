//! Puts a source's triggers and change table in place, and takes them away again.
//!
//! The triggers' names hold a digest of their text, so a listing shows whether they are the ones wanted.

use std::time::Duration;

use itertools::Itertools;
use onefold_model::{Fault, FaultKind, Result, TableSource};
use xxhash_rust::xxh3::xxh3_64;

use super::{Object, Target, Triggers, dialect};
use crate::detect::{Findings, own_name};
use crate::plan::Plan;
use crate::server::{self, Access, Server};
use crate::shape::{self, Shape};

/// A statement that meets the application's locks gives way, and is tried this many times.
const ATTEMPTS: u32 = 20;
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(500);

pub struct Installation {
    pub triggers: &'static dyn Triggers,
    /// The change table, quoted.
    pub changes: String,
    /// Its text columns.
    pub keys: Vec<String>,
    /// The positions in the plan of the tables that take triggers.
    tables: Vec<usize>,
    listing: Listing,
    wanted: Vec<Object>,
}

struct Listing {
    prefix: String,
    sql: String,
}

struct Installed {
    kind: String,
    name: String,
    on: String,
    drop: String,
    version: Option<String>,
}

impl Listing {
    fn new(source: &TableSource) -> Self {
        let tables =
            [&source.origin.name].into_iter().chain(source.origin.joins.iter().map(|join| &join.table));
        let schemas = tables.filter_map(|table| shape::split_name(table).0).unique().collect_vec();
        Self { prefix: own_name(source) + "_", sql: dialect(&source.origin.database).list(&schemas) }
    }

    /// Another source's name may start with this one's, and so may a table of the user's.
    async fn read(&self, server: &mut dyn Server) -> Result<Vec<Installed>> {
        let grid = server.run(&self.sql).await?;
        let is_own = |row: &usize| match (grid.text(*row, 0), grid.text(*row, 1).strip_prefix(&self.prefix)) {
            ("table", rest) => rest == Some("changes"),
            (_, rest) => rest.is_some_and(|rest| {
                !rest.contains('_') && rest.bytes().take_while(u8::is_ascii_hexdigit).count() > 8
            }),
        };
        let installed = |row| {
            let [kind, name, on, drop] = [0, 1, 2, 3].map(|column| grid.text(row, column).to_owned());
            Installed { kind, name, on, drop, version: grid.get(row, 4).map(str::to_owned) }
        };
        Ok((0..grid.len()).filter(is_own).map(installed).collect())
    }
}

impl Installation {
    /// Only reads.
    pub async fn plan(
        server: &mut dyn Server,
        source: &TableSource,
        plan: &Plan,
    ) -> Result<(Self, Findings)> {
        let (triggers, listing) = (dialect(&source.origin.database), Listing::new(source));
        let name = format!("{}changes", listing.prefix);
        let changes = plan.dialect.table(&Shape { name: name.clone(), ..plan.main().shape.clone() });
        let width = plan.tables.iter().map(|table| table.key.len()).max().unwrap_or(1);
        let keys = (0..width).map(|at| format!("k{at}")).collect_vec();
        let (mut findings, mut tables) = (Findings::default(), Vec::new());
        for (table, planned) in plan.tables.iter().enumerate() {
            let gap = match server.run(&triggers.takes_triggers(plan, table)).await?.is_empty() {
                true => Some("it is not a plain table, and takes no triggers"),
                false => triggers.gap(plan, *tables.push_mut(table)),
            };
            findings.gaps.extend(gap.map(|gap| format!("table `{}`: {gap}", planned.shape.name)));
        }
        for &table in &tables {
            let target = Target { plan, table, name: own_name(source), changes: &changes };
            let harm = triggers.harm(server, source, &target).await?;
            findings.faults.extend(harm.filter(|harm| !findings.faults.contains(harm)));
        }
        let objects = |digest: u32| {
            let name = |table| format!("{}{digest:08x}{table}", listing.prefix);
            let target = |&table: &usize| Target { plan, table, name: name(table), changes: &changes };
            tables.iter().flat_map(|table| triggers.create_triggers(&target(table))).collect_vec()
        };
        let mut wanted =
            vec![Object { name, on: String::new(), create: triggers.create_table(&changes, &keys) }];
        let text = wanted.iter().chain(&objects(0)).map(|object| &object.create).join(";");
        wanted.extend(objects(xxh3_64(text.as_bytes()) as u32));
        Ok((Self { triggers, changes, keys, tables, listing, wanted }, findings))
    }

    /// `None` unless exactly the wanted objects are there, and at work.
    pub async fn digest(&self, server: &mut dyn Server) -> Result<Option<u64>> {
        let mut installed = self.listing.read(server).await?;
        installed.sort_by(|a, b| (&a.name, &a.on).cmp(&(&b.name, &b.on)));
        let wanted = self.wanted.iter().map(|object| (&object.name, &object.on)).sorted();
        let is_whole = wanted.eq(installed.iter().map(|object| (&object.name, &object.on)));
        let versions: Option<String> = installed.into_iter().map(|object| object.version).collect();
        Ok(versions.filter(|_| is_whole).map(|versions| xxh3_64(versions.as_bytes())))
    }

    /// The triggers go first and come last, so that none ever lacks its table. Gives the digest.
    pub async fn install(&self, reader: &mut dyn Server, writer: &mut dyn Server) -> Result<u64> {
        if let Some(digest) = self.digest(reader).await? {
            return Ok(digest);
        }
        tracing::info!("installing triggers, and the change table {}", self.changes);
        let advise = |fault: Fault| fault.advise(self.triggers.remedy());
        remove(writer, self.listing.read(reader).await?, &mut Vec::new()).await.map_err(advise)?;
        for object in &self.wanted {
            if let Err(fault) = between_locks(writer, &object.create).await {
                // Half of the triggers would only fill a table that nobody empties.
                if fault.kind == FaultKind::Setup {
                    remove(writer, self.listing.read(reader).await?, &mut Vec::new())
                        .await
                        .map_err(advise)?;
                }
                return Err(advise(fault));
            }
        }
        self.digest(reader)
            .await?
            .ok_or_else(|| Fault::outage("the triggers changed while they were installed"))
    }
}

pub async fn connect(source: &TableSource) -> Result<Box<dyn Server>> {
    let mut server = server::connect(source, Access::Write).await?;
    server.run(dialect(&source.origin.database).session()).await?;
    Ok(server)
}

async fn between_locks(server: &mut dyn Server, sql: &str) -> Result<()> {
    for _ in 1..ATTEMPTS {
        match server.run(sql).await {
            Err(fault) if fault.kind == FaultKind::Busy => tokio::time::sleep(BETWEEN_ATTEMPTS).await,
            outcome => return outcome.map(drop),
        }
    }
    server.run(sql).await.map(drop)
}

async fn remove(server: &mut dyn Server, objects: Vec<Installed>, removed: &mut Vec<String>) -> Result<()> {
    for Installed { kind, name, drop, .. } in objects {
        between_locks(server, &drop).await?;
        removed.push(format!("{kind} {name}"));
    }
    Ok(())
}

/// Triggers that are in place need no right to install them.
pub async fn check(server: &mut dyn Server, source: &TableSource, plan: &Plan) -> Result<Findings> {
    let (installation, mut findings) = Installation::plan(server, source, plan).await?;
    if installation.digest(server).await?.is_none() {
        for &table in &installation.tables {
            let target = Target { plan, table, name: own_name(source), changes: &installation.changes };
            findings.faults.extend(installation.triggers.lacking(server, &target).await?);
        }
    }
    Ok(findings)
}

/// Needs no plan, since the tables may be gone. Names each object in `removed`.
pub async fn detach(source: &TableSource, removed: &mut Vec<String>) -> Result<()> {
    let objects = Listing::new(source).read(server::connect(source, Access::Read).await?.as_mut()).await?;
    let remedy = dialect(&source.origin.database).remedy();
    remove(connect(source).await?.as_mut(), objects, removed).await.map_err(|fault| fault.advise(remedy))
}
