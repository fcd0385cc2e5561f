//! Reads `jobs/NAME.toml`.

use std::num::NonZeroUsize;

use anyhow::{Context, ensure};
use itertools::Itertools;
use jiff::tz::TimeZone;
use onefold_model::{
    ConfigError, Database, Document, FixedColumn, Format, Item, Region, Section, UnknownName,
};
use onefold_sql::literal;
use onefold_store::records_query;

use super::{Action, BUILT_IN, Checks, Column, Import, Job, Mode, Origin, Parameter, Step, Target};
use crate::Project;
use crate::kind::Kind;
use crate::template::{Piece, Template};

type Parsed<T> = Result<T, ConfigError>;

/// The key that says what a step does, and the other keys that go with it. `export` takes `file` too.
const ACTIONS: [(&str, &[&str]); 7] = [
    ("export", &["file", "to", "table", "mode", "key", "keep"]),
    ("from", &["table", "query", "columns", "reject", "max_rejects", "unique"]),
    ("file", &["format", "encoding", "sheet", "columns", "reject", "max_rejects", "unique"]),
    ("select", &["hash", "reject", "max_rejects", "unique"]),
    ("run", &[]),
    ("ddl", &[]),
    ("call", &["with"]),
];

impl Job {
    pub fn load(project: &Project, name: &str) -> anyhow::Result<Self> {
        let known = project.job_names();
        let hint = UnknownName::new("job", name, known.iter().map(String::as_str));
        ensure!(
            known.iter().any(|known| known == name),
            "{hint} (a job is jobs/NAME.toml, beside the config)"
        );
        let file = project.job_file(name);
        let text =
            std::fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
        let document = Document::parse(&text, &file, &crate::variable)?;
        let keys = ["database", "schedule", "timezone", "region", "parallel", "parameters", "steps"];
        let root = document.root().section(&keys)?;
        let mut reader = Reader { project, working: project.config.store.clone() };
        if let Some(item) = root.get("database") {
            reader.working = reader.database(item)?;
            let is_own = matches!(reader.working, Database::Postgres(_) | Database::Sqlite(_));
            ensure!(is_own, item.error("a working database is PostgreSQL or SQLite; export to any other"));
        }
        let zone = |item: &Item| TimeZone::get(&item.text()?).map_err(|why| item.error(why));
        let regions = project.config.entities.iter().map(|entity| entity.region).all_equal_value();
        let parameters = root.map("parameters", |item| item.entries()?.iter().map(parameter).collect())?;
        let steps = root.require("steps", "add a [steps.NAME] table")?.entries()?;
        Ok(Self {
            name: name.to_owned(),
            schedule: root.map("schedule", Item::parsed)?,
            timezone: root.map("timezone", zone)?.unwrap_or(TimeZone::UTC),
            region: root.map("region", Item::parsed)?.or(regions.ok()).unwrap_or(Region::Neutral),
            parallel: root.map("parallel", Item::parsed)?.map_or(4, NonZeroUsize::get),
            parameters: parameters.unwrap_or_default(),
            steps: steps.iter().map(|item| reader.step(item)).collect::<Parsed<_>>()?,
            database: reader.working,
        })
    }
}

fn name(item: &Item) -> Parsed<String> {
    let name = item.key();
    let is_plain = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-');
    match is_plain && BUILT_IN.iter().all(|known| known.0 != name) {
        true => Ok(name.to_owned()),
        false => {
            Err(item.error("rename it: use letters, digits, `_` and `-`, and no built-in parameter's name"))
        }
    }
}

fn parameter(item: &Item) -> Parsed<Parameter> {
    if !item.is_table() {
        let (value, written) = (item.scalar()?, item.type_name());
        let kind = match written {
            "datetime" if value.len() == "2026-01-31".len() => Kind::Date,
            "float" => Kind::Decimal,
            _ => Kind::of(written),
        };
        return Ok(Parameter { name: name(item)?, kind, fixed: Some(value), computed: None });
    }
    let section = item.section(&["type", "value", "sql"])?;
    let computed = |item: &Item| one_statement(item, &format!("SELECT ({}\n) AS value", item.text()?), false);
    Ok(Parameter {
        name: name(item)?,
        kind: section.map("type", Item::parsed)?.unwrap_or(Kind::Text),
        fixed: section.map("value", Item::scalar)?,
        computed: section.map("sql", computed)?,
    })
}

fn one_statement(item: &Item, sql: &str, is_mysql: bool) -> Parsed<Template> {
    let statement = Template::statements(sql, is_mysql).into_iter().exactly_one();
    statement.map_err(|_| item.error("write exactly one statement"))
}

fn script(item: &Item, sql: &str) -> Parsed<Vec<Template>> {
    let statements = Template::statements(sql, false);
    for statement in &statements {
        let verb = statement.to_string().split_whitespace().next().unwrap_or_default().to_uppercase();
        if ["BEGIN", "START", "COMMIT", "END", "ROLLBACK", "ABORT"].contains(&&*verb) {
            return Err(item.error(format!("remove {verb}: a job makes all its changes in one transaction")));
        }
    }
    Ok(statements)
}

fn path(item: &Item) -> Parsed<Template> {
    Ok(Template::path(&item.scalar()?))
}

/// Reads each entry of a table that may be absent.
fn entries<T>(section: &Section, key: &str, read: impl Fn(&Item) -> Parsed<T>) -> Parsed<Vec<(String, T)>> {
    let entry = |item: &Item| Ok((item.key().to_owned(), read(item)?));
    Ok(section.map(key, |item| item.entries()?.iter().map(entry).collect())?.unwrap_or_default())
}

fn checks(step: &Section) -> Parsed<Checks> {
    Ok(Checks {
        reject: entries(step, "reject", |item| one_statement(item, &item.text()?, false))?,
        max_rejects: step.map("max_rejects", Item::parsed)?,
        unique: step.map("unique", Item::texts)?.unwrap_or_default(),
    })
}

/// A column, and its place if the file has fixed widths.
fn column(item: &Item) -> Parsed<(Column, Option<FixedColumn>)> {
    let name = item.key().to_owned();
    if !item.is_table() {
        return Ok((Column { from: name.clone(), name, kind: item.parsed()?, required: false }, None));
    }
    let section = item.section(&["type", "from", "at", "required"])?;
    let from = section.map("from", Item::text)?.unwrap_or_else(|| name.clone());
    let place = section.map("at", |at| FixedColumn::parse(&from, at))?;
    let kind = section.map("type", Item::parsed)?.unwrap_or(Kind::Text);
    Ok((Column { name, from, kind, required: section.map("required", Item::flag)?.unwrap_or(false) }, place))
}

struct Reader<'a> {
    project: &'a Project,
    working: Database,
}

impl Reader<'_> {
    fn step(&self, item: &Item) -> Parsed<Step> {
        let any_key = ACTIONS.iter().flat_map(|(verb, keys)| [verb].into_iter().chain(*keys));
        let step = item.section(&any_key.copied().chain(["after"]).collect_vec())?;
        let found = ACTIONS.iter().find_map(|&(verb, keys)| Some((step.get(verb)?, keys)));
        let verbs = ACTIONS.map(|(verb, _)| verb).join(", ");
        let (verb, keys) =
            found.ok_or_else(|| item.error(format!("say what it does, with one of: {verbs}")))?;
        let belongs = |key| key == verb.key() || key == "after" || keys.contains(&key);
        if let Some(stray) = step.entries().iter().find(|entry| !belongs(entry.key())) {
            return Err(stray.error(format!("this key does not go with `{}`; remove it", verb.key())));
        }
        let action = match verb.key() {
            "export" => Action::Export { input: verb.text()?, target: self.target(&step)? },
            "select" => Action::Select {
                query: one_statement(verb, &verb.text()?, false)?,
                hash: step.map("hash", Item::texts)?.unwrap_or_default(),
                checks: checks(&step)?,
            },
            "run" => Action::Run(script(verb, &verb.text()?)?),
            "ddl" => {
                let file = self.project.folder.join(verb.text()?);
                let unreadable = |why| verb.error(format!("cannot read {}: {why}", file.display()));
                Action::Define(script(verb, &std::fs::read_to_string(&file).map_err(unreadable)?)?)
            }
            "call" => Action::Call { job: verb.text()?, arguments: entries(&step, "with", path)? },
            _ => Action::Import(self.import(&step, verb)?, checks(&step)?),
        };
        Ok(Step { name: name(item)?, after: step.map("after", Item::texts)?.unwrap_or_default(), action })
    }

    /// A URL, a source's name, or `store`.
    fn database(&self, item: &Item) -> Parsed<Database> {
        let (config, text) = (&self.project.config, item.url()?);
        if text.contains(':') {
            return Database::parse(&text, &self.project.folder).map_err(|why| item.error(why));
        }
        match config.source(&text).map(|source| source.as_table()) {
            Ok(Some(source)) => Ok(source.origin.database),
            Ok(None) => Err(item.error("this source is no database; `from` alone imports its rows")),
            Err(_) if text == "store" => Ok(config.store.clone()),
            Err(unknown) => Err(item.error(unknown)),
        }
    }

    fn import(&self, step: &Section, verb: &Item) -> Parsed<Import> {
        let (columns, places): (Vec<_>, Vec<_>) =
            entries(step, "columns", column)?.into_iter().map(|it| it.1).unzip();
        let places = places.into_iter().flatten().collect_vec();
        let is_fixed =
            !places.is_empty() || step.map("format", Item::text)?.is_some_and(|name| name == "fixed");
        if is_fixed && (verb.key() != "file" || places.len() < columns.len().max(1)) {
            return Err(
                verb.error("a fixed-width import needs `file`, and `at = [FIRST, LAST]` in every column")
            );
        }
        let origin = match (verb.key(), step.get("table"), step.get("query")) {
            ("file", ..) => Origin::File {
                path: path(verb)?,
                format: if is_fixed {
                    Some(Format::Fixed(places))
                } else {
                    step.map("format", Item::parsed)?
                },
                encoding: step.map("encoding", Item::parsed)?.unwrap_or_default(),
                sheet: step.map("sheet", Item::text)?,
            },
            (_, Some(_), Some(query)) => return Err(query.error("give `table` or `query`, not both")),
            (_, Some(table), None) => Origin::Table(self.database(verb)?, path(table)?),
            (_, None, Some(query)) => {
                let database = self.database(verb)?;
                let query = one_statement(query, &query.text()?, matches!(database, Database::Mysql(_)))?;
                Origin::Query(database, query)
            }
            (_, None, None) => self.stored_rows(verb)?,
        };
        // Without the store's write-ahead log, the reader would hold up the writer.
        if let Origin::Table(file @ Database::Sqlite(_), _) | Origin::Query(file @ Database::Sqlite(_), _) =
            &origin
            && *file == self.working
            && *file != self.project.config.store
        {
            return Err(verb.error("this is the working database; read it with `select`"));
        }
        Ok(Import { origin, columns })
    }

    /// A source of any kind, as the store holds it.
    fn stored_rows(&self, from: &Item) -> Parsed<Origin> {
        let config = &self.project.config;
        if from.text()?.contains(':') {
            return Err(from.error("add `table` or `query`"));
        }
        let source = config.source(&from.text()?).map_err(|unknown| from.error(unknown))?;
        let fields = source.fields.iter().map(|mapping| mapping.field.as_str()).collect_vec();
        let query = format!(
            "SELECT _key AS source_key, _id AS id, {} FROM ({}) AS q WHERE _source = {}",
            fields.iter().map(|field| onefold_sql::quoted(field)).join(", "),
            records_query(&source.entity, &fields, self.project.is_on_postgres()),
            literal(&source.name),
        );
        Ok(Origin::Query(config.store.clone(), Template(vec![Piece::Text(query)])))
    }

    fn target(&self, step: &Section) -> Parsed<Target> {
        let refuse = |keys: &[&str], with: &str| match keys.iter().find_map(|key| step.get(key)) {
            Some(stray) => Err(stray.error(format!("this key does not go with {with}; remove it"))),
            None => Ok(()),
        };
        if let Some(file) = step.get("file") {
            refuse(&["to", "table", "mode", "key", "keep"], "an export to a file")?;
            return Ok(Target::File(path(file)?));
        }
        let name = path(&step.require("table", "name the table to fill, or a CSV `file`")?)?;
        let modes = ["append", "replace", "truncate", "upsert", "versions"];
        let chosen = step.require("mode", &format!("choose one of: {}", modes.join(", ")))?;
        let mode = match modes[chosen.one_of("mode", modes.into_iter())?] {
            "append" => Mode::Append,
            "replace" => Mode::Replace,
            "truncate" => Mode::Truncate,
            "upsert" => {
                let key = step.require("key", "name the columns that find a row")?;
                let columns = Some(key.texts()?).filter(|columns| !columns.is_empty());
                Mode::Upsert(columns.ok_or_else(|| key.error("name at least one column"))?)
            }
            _ => Mode::Versions(step.map("keep", Item::parsed)?.map_or(usize::MAX, NonZeroUsize::get)),
        };
        let strays: &[&str] = match mode {
            Mode::Upsert(_) => &["keep"],
            Mode::Versions(_) => &["key"],
            _ => &["key", "keep"],
        };
        refuse(strays, "this mode")?;
        let database = step.map("to", |item| self.database(item))?.unwrap_or_else(|| self.working.clone());
        Ok(Target::Table { database, name, mode })
    }
}
