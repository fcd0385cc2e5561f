//! Runs DDL again and again, as the tables that it defines grow.

use std::sync::LazyLock;

use onefold_model::{Fault, Result};
use onefold_sql::quoted;
use regex::Regex;

use crate::connection::Connection;
use crate::kind::Kind;

const CONSTRAINTS: [&str; 7] = ["constraint", "primary", "unique", "check", "foreign", "exclude", "like"];

/// A table, as `CREATE TABLE IF NOT EXISTS` states it.
pub struct Defined<'a> {
    pub name: String,
    /// Each name, and what follows it.
    pub columns: Vec<(String, &'a str)>,
}

impl<'a> Defined<'a> {
    pub fn parse(statement: &'a str) -> Option<Self> {
        const PATTERN: &str = r"(?is)^\s*CREATE\s+TABLE\s+IF\s+NOT\s+EXISTS\s+([^(]+)\((.*)";
        static CREATE: LazyLock<Regex> = LazyLock::new(|| Regex::new(PATTERN).expect("the pattern is fixed"));
        let (_, [table, body]) = CREATE.captures(statement)?.extract();
        let (mut depth, mut is_quoted) = (0, false);
        let parts = body.split(|letter| {
            is_quoted ^= letter == '\'';
            depth += if is_quoted { 0 } else { i32::from(letter == '(') - i32::from(letter == ')') };
            !is_quoted && (depth < 0 || letter == ',' && depth == 0)
        });
        let is_column = |part: &&str| {
            let word = part.trim().split([' ', '(', '\n']).next().unwrap_or_default().to_lowercase();
            !word.is_empty() && !CONSTRAINTS.contains(&&*word)
        };
        let columns = parts.take_while(is_column).map(first_name).collect();
        Some(Self { name: first_name(table).0, columns })
    }
}

/// The name that some SQL starts with, and the rest.
fn first_name(sql: &str) -> (String, &str) {
    let sql = sql.trim();
    match sql.strip_prefix('"').and_then(|rest| rest.split_once('"')) {
        Some((name, rest)) => (name.into(), rest.trim()),
        None => sql
            .split_once(char::is_whitespace)
            .map_or((sql.to_lowercase(), ""), |(name, rest)| (name.to_lowercase(), rest.trim())),
    }
}

/// A table that is there already gains the columns that it lacks, and loses none.
pub async fn define(working: &mut Connection, statements: &[String]) -> Result<()> {
    for statement in statements {
        working.run(statement).await?;
        let Some(Defined { name: table, columns }) = Defined::parse(statement) else { continue };
        let present = working.columns(&table).await?;
        for (name, definition) in columns {
            let Some((_, found)) = present.iter().find(|column| column.0.eq_ignore_ascii_case(&name)) else {
                let (table, name) = (working.table(&table), quoted(&name));
                working.run(&format!("ALTER TABLE {table} ADD COLUMN {name} {definition}")).await?;
                continue;
            };
            let wanted =
                definition.split_whitespace().next().and_then(|word| word.parse().ok()).unwrap_or(*found);
            if wanted != *found && (wanted, *found) != (Kind::Timestamp, Kind::Instant) {
                let (found, wanted) = (found.name(), wanted.name());
                return Err(Fault::setup(format!(
                    "{table}.{name} is {found}, not {wanted}; alter, rename or drop it"
                )));
            }
        }
    }
    Ok(())
}
