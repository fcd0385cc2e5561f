//! A job, as its file states it.

mod parse;
mod plan;

use jiff::tz::TimeZone;
use onefold_model::{Database, Encoding, Format, MaxDeletes, Region};
pub use plan::{Node, Plan};

use crate::kind::Kind;
use crate::template::Template;

/// The parameters that every job has.
pub const BUILT_IN: [(&str, Kind); 3] =
    [("run_date", Kind::Date), ("run_time", Kind::Instant), ("run_id", Kind::Integer)];

#[derive(Debug)]
pub struct Job {
    pub name: String,
    pub database: Database,
    pub schedule: Option<croner::Cron>,
    pub timezone: TimeZone,
    pub region: Region,
    /// How many steps may run at once.
    pub parallel: usize,
    pub parameters: Vec<Parameter>,
    pub steps: Vec<Step>,
}

#[derive(Debug)]
pub struct Parameter {
    pub name: String,
    pub kind: Kind,
    pub fixed: Option<String>,
    pub computed: Option<Template>,
}

#[derive(Debug, Clone)]
pub struct Step {
    pub name: String,
    pub after: Vec<String>,
    pub action: Action,
}

#[derive(Debug, Clone)]
pub enum Action {
    Import(Import, Checks),
    /// The columns in `hash` are replaced by their hashes.
    Select {
        query: Template,
        hash: Vec<String>,
        checks: Checks,
    },
    Run(Vec<Template>),
    /// Like `Run`, and adds to each table the columns that it lacks.
    Define(Vec<Template>),
    Call {
        job: String,
        arguments: Vec<(String, Template)>,
    },
    Export {
        input: String,
        target: Target,
    },
}

#[derive(Debug, Clone)]
pub struct Import {
    pub origin: Origin,
    /// Empty for all of them.
    pub columns: Vec<Column>,
}

#[derive(Debug, Clone)]
pub enum Origin {
    Table(Database, Template),
    Query(Database, Template),
    File { path: Template, format: Option<Format>, encoding: Encoding, sheet: Option<String> },
}

#[derive(Debug, Clone)]
pub struct Column {
    pub name: String,
    pub from: String,
    pub kind: Kind,
    pub required: bool,
}

/// What the rows of a step's table must pass.
#[derive(Debug, Clone)]
pub struct Checks {
    /// Each reason, and the condition under which it rejects a row.
    pub reject: Vec<(String, Template)>,
    pub max_rejects: Option<MaxDeletes>,
    pub unique: Vec<String>,
}

#[derive(Debug, Clone)]
pub enum Target {
    File(Template),
    Table { database: Database, name: Template, mode: Mode },
}

#[derive(Debug, Clone, PartialEq)]
pub enum Mode {
    Append,
    Upsert(Vec<String>),
    Replace,
    Truncate,
    /// Appends a numbered delivery, and keeps this many.
    Versions(usize),
}

impl Action {
    pub fn checks(&self) -> Option<&Checks> {
        match self {
            Self::Import(_, checks) | Self::Select { checks, .. } => Some(checks),
            _ => None,
        }
    }

    pub fn makes_table(&self) -> bool {
        self.checks().is_some()
    }

    pub fn templates(&self) -> Vec<&Template> {
        let own = match self {
            Self::Import(Import { origin, .. }, _) => match origin {
                Origin::Table(_, text) | Origin::Query(_, text) | Origin::File { path: text, .. } => {
                    vec![text]
                }
            },
            Self::Select { query, .. } => vec![query],
            Self::Run(statements) | Self::Define(statements) => statements.iter().collect(),
            Self::Call { arguments, .. } => arguments.iter().map(|(_, value)| value).collect(),
            Self::Export { target: Target::File(name) | Target::Table { name, .. }, .. } => vec![name],
        };
        let rules = self.checks().into_iter().flat_map(|checks| &checks.reject);
        own.into_iter().chain(rules.map(|(_, condition)| condition)).collect()
    }

    /// In a few words, with no secret.
    pub fn summary(&self) -> String {
        match self {
            Self::Import(Import { origin, .. }, _) => match origin {
                Origin::Table(database, table) => format!("import {table} from {database}"),
                Origin::Query(database, _) => format!("import a query from {database}"),
                Origin::File { path, .. } => format!("import {path}"),
            },
            Self::Select { .. } => "select".into(),
            Self::Run(_) => "run SQL".into(),
            Self::Define(_) => "define tables".into(),
            Self::Call { job, .. } => format!("call {job}"),
            Self::Export { input, target: Target::File(path) } => format!("export {input} to {path}"),
            Self::Export { input, target: Target::Table { database, name, mode } } => {
                let mode = match mode {
                    Mode::Append => "append",
                    Mode::Upsert(_) => "upsert",
                    Mode::Replace => "replace",
                    Mode::Truncate => "truncate",
                    Mode::Versions(_) => "versions",
                };
                format!("export {input} to {name} ({mode}) in {database}")
            }
        }
    }
}
