//! The values of a job's parameters in one run, and how they enter SQL and paths.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use onefold_model::{Fault, Result};
use onefold_resolve::clean::{Cleaner, Dictionaries};
use onefold_sql::{Db, Param};
use onefold_store::jobs::JobRun;
use xxhash_rust::xxh3::xxh3_64;

use crate::connection::Connection;
use crate::job::{BUILT_IN, Plan};
use crate::kind::Kind;
use crate::template::{Piece, Template};

pub struct Scope {
    pub cleaner: Cleaner,
    values: BTreeMap<String, (Kind, String)>,
    /// What its steps' names and their tables' names start with.
    steps: String,
    tables: String,
}

/// No two runs start in the same microsecond, whichever store numbers them.
pub fn table_prefix(run: &JobRun) -> String {
    format!("onefold_work_{:x}_", run.started_at)
}

impl Scope {
    /// One for each of the plan's frames.
    pub async fn all(plan: &Plan, run: &JobRun, working: &mut Connection) -> Result<Vec<Self>> {
        let (now, mut scopes) = (jiff::Timestamp::now(), Vec::<Self>::new());
        for frame in &plan.frames {
            let mut given = run.arguments.clone();
            if let Some(caller) = scopes.get(frame.caller) {
                given = BTreeMap::from([("run_date".into(), caller.text("run_date"))]);
                given.extend(frame.arguments.iter().map(|(name, value)| (name.clone(), caller.path(value))));
            }
            let cleaner = Cleaner::new(frame.job.region, &Dictionaries::default());
            let (steps, tables) = (frame.prefix.clone(), table_prefix(run));
            let mut scope = Self { cleaner, values: BTreeMap::new(), steps, tables };
            let values = [given["run_date"].clone(), format!("{now:.6}"), run.run.to_string()];
            BUILT_IN
                .iter()
                .zip(values)
                .try_for_each(|(&(name, kind), value)| scope.set(name, kind, &value))?;
            for parameter in &frame.job.parameters {
                let value = match (given.get(&parameter.name), &parameter.computed) {
                    (None, Some(query)) => {
                        let query = scope.written(query, working);
                        let grid = working.read(&query).await?.1.try_next().await?.unwrap_or_default();
                        let null =
                            || Fault::setup(format!("parameter {} is NULL; use coalesce()", parameter.name));
                        grid.get(0, 0).ok_or_else(null)?.to_owned()
                    }
                    (given, _) => given.or(parameter.fixed.as_ref()).cloned().unwrap_or_default(),
                };
                scope.set(&parameter.name, parameter.kind, &value)?;
            }
            scopes.push(scope);
        }
        Ok(scopes)
    }

    fn set(&mut self, name: &str, kind: Kind, text: &str) -> Result<()> {
        let value = kind.read(text, &self.cleaner).and_then(|value| value.ok_or("empty"));
        let value =
            value.map_err(|why| Fault::setup(format!("parameter {name} is no {}: {why}", kind.name())))?;
        self.values.insert(name.into(), (kind, value.into()));
        Ok(())
    }

    /// The working table of a step of this job.
    pub fn table(&self, step: &str) -> String {
        self.table_of(&format!("{}{step}", self.steps))
    }

    /// The same by the step's whole name.
    pub fn table_of(&self, node: &str) -> String {
        format!("{}{:016x}", self.tables, xxh3_64(node.as_bytes()))
    }

    /// A parameter's value, or else the table of the step with that name.
    pub fn text(&self, name: &str) -> String {
        self.values.get(name).map_or_else(|| self.table(name), |(_, value)| value.clone())
    }

    fn kind(&self, name: &str) -> Kind {
        self.values.get(name).map_or(Kind::Text, |value| value.0)
    }

    pub fn path(&self, template: &Template) -> String {
        template.fill(|hole| self.text(hole.text()))
    }

    /// With its values as literals, for a stream of rows, which takes no parameters.
    pub fn written(&self, template: &Template, to: &Connection) -> String {
        template.fill(|hole| match (hole, self.kind(hole.text()), self.text(hole.text())) {
            (Piece::Name(_), _, name) => to.quote(&name),
            (_, Kind::Integer | Kind::Decimal, number) => format!(" {number}"),
            (_, kind, text) if matches!(to, Connection::Own(_)) => {
                kind.cast(&to.literal(&text), to.is_postgres())
            }
            (_, _, text) => to.literal(&text),
        })
    }

    pub fn bound(&self, template: &Template, on_postgres: bool) -> Bound {
        let mut values = Vec::new();
        let sql = template.fill(|hole| match hole {
            Piece::Name(name) => onefold_sql::quoted(&self.text(name)),
            _ => {
                values.push(self.text(hole.text()));
                // As a subquery, the cast is made once and not for each row.
                format!(
                    "(SELECT {})",
                    self.kind(hole.text()).cast(&format!("${}", values.len()), on_postgres)
                )
            }
        });
        Bound { sql, values }
    }
}

pub struct Bound {
    pub sql: String,
    values: Vec<String>,
}

impl Bound {
    /// Runs a statement that holds this SQL, and gives the number of rows that it changed.
    pub async fn execute(&self, db: &mut Db, statement: &str) -> Result<u64> {
        db.execute(statement, &self.values.iter().map(Param::from).collect::<Vec<_>>()).await
    }
}
