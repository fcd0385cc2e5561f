//! Which of a source's tables can be published without harm, and the publication that holds them.

use itertools::Itertools;
use onefold_model::{Result, TableSource};
use onefold_sql::postgres_literal;

use crate::detect::{Findings, own_name};
use crate::plan::{Plan, Planned};
use crate::server::Server;

/// A standby that matches this setting is waited for by every commit, and Onefold waits for commits.
pub const IS_TAKEN_FOR_STANDBY: &str =
    r#"current_setting('synchronous_standby_names') ~* '\*|(^|[\s,("])onefold($|[\s,)"])'"#;

pub struct Published {
    /// Its position in the plan.
    pub table: usize,
    pub oid: u32,
    /// The columns that the log gives of a row as it was. `None` means all of them.
    pub identity: Option<Vec<String>>,
}

pub struct Publication {
    pub name: String,
    pub tables: Vec<Published>,
    pub findings: Findings,
    /// Whether a table would refuse its application's updates while it is published.
    pub would_harm: bool,
    create: String,
    /// Selects what `State` holds.
    pub state: String,
}

impl Publication {
    /// Only reads.
    pub async fn plan(server: &mut dyn Server, source: &TableSource, plan: &Plan) -> Result<Self> {
        let mut findings = Findings { faults: server_faults(server).await?, gaps: Vec::new() };
        let before = findings.faults.len();
        let mut tables = Vec::new();
        for (table, planned) in plan.tables.iter().enumerate() {
            let name = plan.dialect.table(&planned.shape);
            tables.extend(examine(server, &name, planned, table, &mut findings).await?);
        }
        let names = tables.iter().map(|table| plan.dialect.table(&plan.tables[table.table].shape));
        let (names, name) = (names.unique().collect_vec(), own_name(source));
        let list = names.iter().map(|name| format!("ONLY {name}")).join(", ");
        let list = if names.is_empty() { list } else { format!(" FOR TABLE {list}") };
        let create = format!("CREATE PUBLICATION {name}{list} WITH (publish_via_partition_root = true)");
        let oids = names.iter().map(|name| format!("to_regclass({})", postgres_literal(name))).join(", ");
        let oids = format!("ARRAY[{oids}]::oid[]");
        let would_harm = findings.faults.len() > before;
        let mut publication = Self { state: state(&name, &oids), name, tables, findings, would_harm, create };
        let may_create = format!(
            "SELECT has_database_privilege(current_database(), 'CREATE') AND NOT EXISTS (\
                 SELECT FROM pg_class WHERE oid = ANY({oids}) AND NOT pg_has_role(relowner, 'USAGE'))"
        );
        if publication.state(server).await?.publication.is_none()
            && server.run(&may_create).await?.text(0, 0) != "t"
        {
            let fault = format!("this user may not publish its tables. {}", publication.remedy());
            publication.findings.faults.push(fault);
        }
        Ok(publication)
    }

    fn replace(&self) -> String {
        format!("DROP PUBLICATION IF EXISTS {}; {}", self.name, self.create)
    }

    fn remedy(&self) -> String {
        format!("As their owner, run: {}", self.replace())
    }

    /// Leaves one alone that is right already, since the tables' owner may have made it.
    pub async fn install(&self, server: &mut dyn Server) -> Result<State> {
        if self.state(server).await?.publication.is_none() {
            server.run(&self.replace()).await.map_err(|fault| fault.advise(self.remedy()))?;
        }
        self.state(server).await
    }

    pub async fn state(&self, server: &mut dyn Server) -> Result<State> {
        let grid = server.run(&self.state).await?;
        Ok(State { publication: grid.get(0, 0).map(str::to_owned), tables: grid.text(0, 1).to_owned() })
    }
}

/// Digests of whatever can change without a trace in the stream.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct State {
    /// `None` unless it publishes every change of exactly these tables.
    pub publication: Option<String>,
    /// Their columns, identities and partitions.
    pub tables: String,
}

/// Selects a digest of the tables in an array of oids. A partition that is truncated gets a new file.
pub fn tables_digest(oids: &str) -> String {
    format!(
        "SELECT md5(string_agg(concat_ws(' ', c.oid, c.relreplident, c.relpersistence, c.relhassubclass, \
             CASE WHEN c.relispartition THEN c.relfilenode END, \
             ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = c.oid AND (indisprimary OR indisreplident) ORDER BY 1), \
             ARRAY(SELECT (attname, atttypid, atttypmod) FROM pg_attribute \
                 WHERE attrelid = c.oid AND attnum > 0 AND c.oid = ANY({oids}) ORDER BY attnum)), ',' ORDER BY c.oid)) \
         FROM pg_class c WHERE c.oid = ANY({oids} || \
             ARRAY(SELECT relid::oid FROM unnest({oids}) root, pg_partition_tree(root)))"
    )
}

/// Row filters and column lists are looked for by name, since older servers have neither.
fn state(name: &str, oids: &str) -> String {
    format!(
        "SELECT (SELECT md5(concat(p.oid, ' ', p.xmin, members)) FROM pg_publication p, LATERAL (\
                 SELECT array_agg(r.oid ORDER BY r.oid) members, coalesce(array_agg(prrelid), '{{}}') tables \
                 FROM pg_publication_rel r WHERE prpubid = p.oid \
                   AND coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NULL) m \
             WHERE pubname = '{name}' AND pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot \
               AND tables @> {oids} AND tables <@ {oids}), ({})",
        tables_digest(oids)
    )
}

async fn server_faults(server: &mut dyn Server) -> Result<Vec<String>> {
    let sql = format!(
        "SELECT current_setting('wal_level') <> 'logical', pg_is_in_recovery(), \
             NOT (rolsuper OR rolreplication OR EXISTS (\
                 SELECT FROM pg_roles r WHERE r.rolname = 'rds_replication' AND pg_has_role(r.oid, 'USAGE'))), \
             {IS_TAKEN_FOR_STANDBY}, current_setting('server_version_num')::int < 140000, quote_ident(current_user) \
         FROM pg_roles WHERE rolname = current_user"
    );
    let facts = server.run(&sql).await?;
    let faults = [
        "its WAL cannot be decoded. Use capture = \"trigger\", or restart it after you run: \
         ALTER SYSTEM SET wal_level = logical"
            .to_owned(),
        "it is a standby. Name the primary in `url`, or use capture = \"audit\"".to_owned(),
        format!("this user may not follow the WAL. Run: ALTER ROLE {} REPLICATION", facts.text(0, 5)),
        "it would take Onefold for a synchronous standby, and hold every commit for it. To name the real \
         standbys, run: ALTER SYSTEM SET synchronous_standby_names = '<names>'"
            .to_owned(),
        "it is older than PostgreSQL 14. Use capture = \"trigger\"".to_owned(),
    ];
    Ok(faults
        .into_iter()
        .zip(facts.row(0))
        .filter(|(_, is)| *is == Some("t"))
        .map(|(text, _)| text)
        .collect())
}

/// PostgreSQL refuses UPDATE and DELETE on a published table that has no replica identity. A future
/// partition inherits only a primary key, so nothing else will do for a partitioned table.
async fn examine(
    server: &mut dyn Server,
    name: &str,
    planned: &Planned,
    table: usize,
    findings: &mut Findings,
) -> Result<Option<Published>> {
    let sql = format!(
        "SELECT c.oid, c.relkind, c.relpersistence = 'p', c.relreplident, \
             (SELECT json_agg(a.attname ORDER BY a.attnum) FROM pg_index i \
                 JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = ANY((i.indkey::int2[])[0:i.indnkeyatts - 1]) \
                 WHERE i.indrelid = c.oid AND i.indisvalid AND i.indimmediate AND CASE \
                     WHEN c.relkind = 'p' OR c.relreplident = 'd' THEN i.indisprimary ELSE i.indisreplident END), \
             (SELECT min(relid::text) FROM pg_partition_tree(c.oid) JOIN pg_class p ON p.oid = relid \
                 WHERE isleaf AND level > 0 AND p.relreplident NOT IN ('d', 'f')), \
             c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid) OR EXISTS (\
                 SELECT FROM pg_partition_tree(c.oid) JOIN pg_class p ON p.oid = relid WHERE p.relpersistence <> 'p') \
         FROM pg_class c WHERE c.oid = to_regclass({})",
        postgres_literal(name)
    );
    let facts = server.run(&sql).await?;
    let (kind, is_logged) = (facts.text(0, 1), facts.text(0, 2) == "t");
    if !is_logged || !matches!(kind, "r" | "p") {
        findings.gaps.push(format!("{name} is a view, or a foreign or unlogged table, and so has no WAL"));
        return Ok(None);
    }
    if facts.text(0, 6) == "t" {
        findings
            .gaps
            .push(format!("{name} has child tables or unlogged partitions, which are not published"));
    }
    let is_full = kind == "r" && facts.text(0, 3) == "f";
    let identity: Option<Vec<String>> = serde_json::from_str(facts.text(0, 4)).ok().filter(|_| !is_full);
    let remedy = match facts.get(0, 5) {
        _ if is_full => None,
        _ if identity.is_none() && kind == "p" => {
            Some(format!("ALTER TABLE {name} ADD PRIMARY KEY (<columns>)"))
        }
        _ if identity.is_none() => Some(format!("ALTER TABLE {name} REPLICA IDENTITY FULL")),
        partition => partition.map(|partition| format!("ALTER TABLE {partition} REPLICA IDENTITY DEFAULT")),
    };
    findings.faults.extend(remedy.map(|remedy| {
        format!(
            "table `{}` has no replica identity that is safe to publish, so its application's updates and \
             deletes could fail. Use capture = \"trigger\", or run: {remedy}",
            planned.shape.name
        )
    }));
    Ok(Some(Published { table, oid: facts.text(0, 0).parse().unwrap_or(0), identity }))
}
