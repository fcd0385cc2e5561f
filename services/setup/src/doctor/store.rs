//! Checks the golden store without creating it.

use std::path::Path;

use onefold_legacy::inspect::{Catalog, Review};
use onefold_model::{Config, Database, Fault, Result, SecretUrl};
use onefold_sql::Db;

const FACTS: &str = "\
    SELECT pg_is_in_recovery() OR current_setting('transaction_read_only')::bool, \
        has_schema_privilege(current_schema(), 'CREATE'), current_setting('server_encoding'), \
        quote_ident(current_schema()), quote_ident(current_user), current_setting('fsync')";

pub async fn review(config: &Config) -> Review {
    let mut review = Review::default();
    let outcome = async {
        match &config.store {
            Database::Sqlite(path) => {
                file(path)?;
                if !path.exists() {
                    return Ok(());
                }
            }
            Database::Postgres(url) => postgres(url, &mut review).await?,
            _ => {}
        }
        names(config, &mut review).await
    };
    let failure = outcome.await.err();
    review.faults.extend(failure);
    review
}

fn file(path: &Path) -> Result<()> {
    match path.parent().filter(|folder| !folder.is_dir()) {
        Some(folder) => {
            Err(Fault::setup(format!("its folder is missing. Run: mkdir -p '{}'", folder.display())))
        }
        None if onefold_sql::is_write_protected(path) => {
            Err(Fault::setup("this user may not write it. Change the permissions of the file and its folder"))
        }
        None => Ok(()),
    }
}

async fn postgres(url: &SecretUrl, review: &mut Review) -> Result<()> {
    let facts = Db::postgres(url, String::new()).await?.run(FACTS).await?;
    let [read_only, may_create, encoding, schema, user, fsync] = std::array::from_fn(|at| facts.text(0, at));
    let mut fault = |message: String| review.faults.push(Fault::setup(message));
    if read_only == "t" {
        fault("it is read-only. Name the primary in `store`".to_owned());
    }
    if schema.is_empty() {
        fault(format!("this user has no schema for its tables. Run: CREATE SCHEMA AUTHORIZATION {user}"));
    } else if may_create != "t" {
        fault(format!("this user may not create tables. Run: GRANT CREATE ON SCHEMA {schema} TO {user}"));
    }
    if !["UTF8", "SQL_ASCII"].contains(&encoding) {
        fault(format!(
            "its encoding, {encoding}, cannot hold every name. For a store that can, run: \
             CREATE DATABASE golden OWNER {user} ENCODING 'UTF8' LOCALE 'C' TEMPLATE template0"
        ));
    }
    if fsync != "on" {
        review.warnings.push("a power cut can corrupt it. Run: ALTER SYSTEM SET fsync = on".to_owned());
    }
    Ok(())
}

/// Before the first run, nothing may have the name of one of the entity's views.
async fn names(config: &Config, review: &mut Review) -> Result<()> {
    let mut catalog = Catalog::open(&config.store).await?;
    for entity in &config.entities {
        if catalog.describe(&onefold_store::table_name(&entity.name, "golden")).await?.is_some() {
            continue;
        }
        for view in onefold_model::views(&entity.name) {
            if catalog.describe(&view).await?.is_some() {
                review.faults.push(Fault::setup(format!(
                    "it holds a table `{view}`, and Onefold keeps a view of that name. \
                     Rename the entity, or give the store a database of its own"
                )));
            }
        }
    }
    Ok(())
}
