//! Whether a server's log can be followed, and what it would leave out.

use itertools::Itertools;
use onefold_model::{Result, TableSource};

use super::visibility::{NEEDS_PROCESS, log_status};
use super::{GRANT, Mysql, connect, keys};
use crate::detect::Findings;
use crate::plan::Plan;
use crate::server::{Server, if_allowed};

pub async fn check_log(source: &TableSource) -> Result<Findings> {
    let mut server = connect(source).await?;
    let plan = Plan::make(&mut server, source).await?;
    check(&mut server, &plan).await
}

pub async fn check(server: &mut Mysql, plan: &Plan) -> Result<Findings> {
    let (mut faults, mut gaps) = (Vec::new(), Vec::new());
    let settings = server
        .run("SELECT @@log_bin, @@global.binlog_format, @@read_only AND NOT @@log_slave_updates")
        .await?;
    if settings.text(0, 0) != "1" {
        faults.push("its binary log is off. Start it with --log-bin --binlog-format=ROW, or use capture = \"trigger\"".into());
    } else if settings.text(0, 1) != "ROW" {
        faults.push(
            "it logs statements. Run SET GLOBAL binlog_format = 'ROW', and put that in its config file"
                .into(),
        );
    }
    if settings.text(0, 2) == "1" {
        gaps.push(
            "it is read-only, and logs nothing that it replicates. Start it with --log-slave-updates".into(),
        );
    }
    if !server.is_mariadb
        && server.run("SELECT @@global.gtid_mode").await?.text(0, 0) != "ON"
        && if_allowed(server, NEEDS_PROCESS).await?.is_none()
    {
        faults.push("it has no GTIDs, so this user must see other sessions commit. Run: GRANT PROCESS ON *.* TO <user>".into());
    }
    let status = log_status(server);
    match if_allowed(server, status).await? {
        None if server.is_mariadb => gaps.push(format!("the log's filters cannot be seen. {GRANT}")),
        None => faults.push(format!("the log's position cannot be seen. {GRANT}")),
        Some(status) => {
            let lists = |column, schema: &str| status.text(0, column).split(',').any(|name| name == schema);
            let is_left_out =
                |schema: &&str| lists(3, schema) || !status.text(0, 2).is_empty() && !lists(2, schema);
            for schema in
                plan.tables.iter().map(|table| table.shape.schema.as_str()).filter(is_left_out).unique()
            {
                faults
                    .push(format!("its log leaves out `{schema}`. Change binlog_do_db or binlog_ignore_db"));
            }
        }
    }
    for table in &plan.tables {
        let name = &table.shape.name;
        if table.shape.changes_unlogged {
            gaps.push(format!(
                "`{name}` is a view, or a foreign key cascades into it, and the log shows neither"
            ));
        }
        for column in table.key.iter().filter(|column| !keys::is_readable(column)) {
            gaps.push(format!(
                "`{name}.{}` is a {}, which cannot be read from the log",
                column.name, column.sql_type
            ));
        }
    }
    Ok(Findings { faults, gaps })
}
