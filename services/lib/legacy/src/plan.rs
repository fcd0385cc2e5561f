//! A source's config, checked against its database.

use itertools::Itertools;
use onefold_model::{Fault, Input, Join, Result, TableSource, UnknownName};

use crate::server::{Dialect, Server, place};
use crate::shape::{Class, Column, Shape};

pub struct Plan {
    pub dialect: &'static dyn Dialect,
    /// The source's table, then each join.
    pub tables: Vec<Planned>,
    pub backref: Option<Column>,
    /// An expression for each input of each field.
    pub inputs: Vec<String>,
    /// The source's filter, if it needs the joined tables in scope.
    pub outer_filter: Option<String>,
}

pub struct Planned {
    pub shape: Shape,
    alias: String,
    filter: Option<String>,
    /// What tells whom a change here concerns: the key, or this side of the join.
    pub key: Vec<Column>,
    /// For a join: the position of the table that it starts from, and the columns there.
    pub parent: Option<(usize, Vec<Column>)>,
    latest: Option<Column>,
    pub audit: Option<Column>,
}

impl Plan {
    pub async fn make(server: &mut dyn Server, source: &TableSource) -> Result<Self> {
        Self::check(server, source).await.map_err(|fault| fault.at(place(source)))
    }

    async fn check(server: &mut dyn Server, source: &TableSource) -> Result<Self> {
        let (table, dialect) = (&source.origin, server.dialect());
        let shape = describe(server, &table.name).await?;
        let key = key(dialect, &shape, &table.key)?;
        let backref = table.backref.as_deref().map(|name| backref(dialect, &shape, name)).transpose()?;
        let audit =
            table.audit_column.as_deref().map(|name| shape.column(name, "audit_column")).transpose()?;
        let names_a_join = |filter: &String| table.joins.iter().any(|join| qualifies(filter, &join.name));
        let outer_filter = table.filter.clone().filter(names_a_join);
        let filter = table.filter.clone().filter(|_| outer_filter.is_none());
        let alias = dialect.quote(&shape.name);
        let mut tables = vec![Planned { shape, alias, filter, key, parent: None, latest: None, audit }];
        for join in &table.joins {
            let shape = describe(server, &join.table).await?;
            tables.push(joined(dialect, &tables, join, shape)?);
        }
        let mut plan = Self { dialect, tables, backref, inputs: Vec::new(), outer_filter };
        for mapping in &source.fields {
            for input in &mapping.inputs {
                plan.inputs.push(plan.input(input, &mapping.field)?);
            }
        }
        Ok(plan)
    }

    fn input(&self, input: &Input, field: &str) -> Result<String> {
        match input {
            Input::Sql(sql) => Ok(self.dialect.value_text(&format!("({sql}\n)"), None)),
            Input::Column(named) => {
                let table = named.join.map_or(0, |join| join + 1);
                let column = self.tables[table].shape.column(&named.name, &format!("fields.{field}"))?;
                Ok(self.dialect.value_text(&self.name(table, &column), Some(&column)))
            }
        }
    }

    pub fn main(&self) -> &Planned {
        &self.tables[0]
    }

    /// A column, qualified by its table's alias.
    pub fn name(&self, table: usize, column: &Column) -> String {
        format!("{}.{}", self.tables[table].alias, self.dialect.quote(&column.name))
    }

    pub fn names(&self, table: usize, columns: &[Column]) -> Vec<String> {
        columns.iter().map(|column| self.name(table, column)).collect()
    }

    /// What follows an UPDATE's assignments. A column that is assigned, even to itself, is not stamped.
    pub fn unstamped(&self) -> String {
        let stamping = self.main().shape.columns.iter().filter(|column| column.stamps_updates);
        stamping.map(|column| format!(", {0} = {0}", self.dialect.quote(&column.name))).collect()
    }

    /// The source's key columns, with no alias.
    pub fn bare_key(&self) -> Vec<String> {
        self.main().key.iter().map(|column| self.dialect.quote(&column.name)).collect()
    }

    pub fn key_texts(&self, table: usize) -> Vec<String> {
        let text = |column| self.dialect.key_text(&self.name(table, column), column);
        self.tables[table].key.iter().map(text).collect()
    }

    /// One table under its alias, with no filter.
    pub fn unfiltered(&self, table: usize) -> String {
        format!("{} {}", self.dialect.table(&self.tables[table].shape), self.tables[table].alias)
    }

    /// A filter is applied in a subquery, where its column names cannot clash with another table's.
    fn filtered(&self, table: usize) -> String {
        let Planned { shape, alias, filter: Some(filter), .. } = &self.tables[table] else {
            return self.unfiltered(table);
        };
        let columns = shape.columns.iter().map(|column| self.dialect.quote(&column.name)).join(", ");
        format!("(SELECT {columns} FROM {} WHERE ({filter}\n)) {alias}", self.unfiltered(table))
    }

    fn join_condition(&self, table: usize) -> String {
        let Some((parent, there)) = &self.tables[table].parent else { return String::new() };
        let pairs = self.names(*parent, there).into_iter().zip(self.names(table, &self.tables[table].key));
        pairs.map(|(there, here)| format!("{there} = {here}")).join(" AND ")
    }

    /// The source's table with all of its joins.
    pub fn from(&self) -> String {
        let join = |table| format!(" LEFT JOIN {} ON {}", self.filtered(table), self.join_condition(table));
        self.filtered(0) + &(1..self.tables.len()).map(join).join("")
    }

    /// The source's table with only the joins that lead to this one.
    pub fn path_to(&self, table: usize) -> String {
        match &self.tables[table].parent {
            None => self.unfiltered(0),
            Some((parent, _)) => {
                format!(
                    "{} JOIN {} ON {}",
                    self.path_to(*parent),
                    self.unfiltered(table),
                    self.join_condition(table)
                )
            }
        }
    }

    /// Where a join can give several rows, an order that puts the one to read first. Empty otherwise.
    pub fn preference(&self) -> Vec<String> {
        let mut order = Vec::new();
        for (table, planned) in self.tables.iter().enumerate() {
            if planned.shape.is_unique_on(&planned.key) {
                continue;
            }
            let unique = planned.shape.unique.first().into_iter().flatten();
            let unique =
                unique.filter_map(|name| planned.shape.columns.iter().find(|column| column.name == *name));
            for name in planned.latest.iter().chain(unique).map(|column| self.name(table, column)) {
                order.extend([format!("CASE WHEN {name} IS NULL THEN 1 ELSE 0 END"), format!("{name} DESC")]);
            }
            if planned.shape.unique.is_empty() {
                order.extend(self.inputs.iter().filter(|input| input.contains(&planned.alias)).cloned());
            }
        }
        // SQL Server refuses an order that names something twice.
        order.into_iter().unique().collect()
    }
}

pub fn qualifies(sql: &str, alias: &str) -> bool {
    let (sql, alias) = (sql.to_lowercase().replace(['"', '`', '[', ']'], ""), alias.to_lowercase() + ".");
    let starts_a_word = |at: usize| !sql[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_');
    sql.match_indices(&alias).any(|(at, _)| starts_a_word(at))
}

pub async fn describe(server: &mut dyn Server, table: &str) -> Result<Shape> {
    match server.describe(table).await? {
        Some(shape) if !shape.columns.is_empty() => Ok(shape),
        Some(_) => Err(Fault::setup(format!(
            "this user may not read `{table}`. Run: GRANT SELECT ON {table} TO <user>"
        ))),
        None => {
            let known = server.table_names().await?;
            let hint = UnknownName::new("table", table, (0..known.len()).map(|row| known.text(row, 0)));
            Err(Fault::setup(format!("{hint} (of the tables that this user may see)")))
        }
    }
}

pub fn key(dialect: &dyn Dialect, shape: &Shape, names: &[String]) -> Result<Vec<Column>> {
    let key: Vec<Column> = names.iter().map(|name| shape.column(name, "key")).try_collect()?;
    if shape.is_unique_on(&key) {
        return Ok(key);
    }
    let columns = key.iter().map(|column| dialect.quote(&column.name)).join(", ");
    Err(Fault::setup(format!(
        "nothing keeps `key` unique in table `{}`, so two rows could pass for one. Name the primary key, or run: \
         CREATE UNIQUE INDEX {} ON {} ({columns})",
        shape.name,
        dialect.quote(&format!("{}_onefold_key", shape.name)),
        dialect.table(shape),
    )))
}

pub fn backref(dialect: &dyn Dialect, shape: &Shape, name: &str) -> Result<Column> {
    let add = dialect.add_backref(shape, name);
    let remedy = format!(
        "Where none can be added, write backref = {{ table = \"onefold_links\" }}. To add it, run: {add}"
    );
    let column = shape.column(name, "backref").map_err(|fault| fault.advise(remedy))?;
    if matches!(column.class, Class::Date | Class::LocalTime | Class::Instant | Class::Binary) {
        let found = &column.sql_type;
        return Err(Fault::setup(format!(
            "`backref` names `{name}`, which is a {found}. Give it a BIGINT column"
        )));
    }
    Ok(column)
}

fn joined(dialect: &dyn Dialect, earlier: &[Planned], join: &Join, shape: Shape) -> Result<Planned> {
    let setting = |key: &str| format!("joins.{}.{key}", join.name);
    let parent = join.from.map_or(0, |from| from + 1);
    let there =
        join.on.iter().map(|(there, _)| earlier[parent].shape.column(there, &setting("on"))).try_collect()?;
    let audit = match (&join.audit_column, &earlier[0].audit) {
        (Some(name), _) => Some(shape.column(name, &setting("audit_column"))?),
        (None, main) => main.as_ref().and_then(|main| shape.counterpart(main)),
    };
    if let Some((here, main)) = audit.as_ref().zip(earlier[0].audit.as_ref())
        && here.is_rowversion() != main.is_rowversion()
    {
        let setting = setting("audit_column");
        return Err(Fault::setup(format!(
            "`{setting}` and `audit_column` must both be rowversions, or both times"
        )));
    }
    Ok(Planned {
        alias: dialect.quote(&join.name),
        filter: join.filter.clone(),
        key: join.on.iter().map(|(_, here)| shape.column(here, &setting("on"))).try_collect()?,
        parent: Some((parent, there)),
        latest: join.latest.as_deref().map(|name| shape.column(name, &setting("latest"))).transpose()?,
        audit,
        shape,
    })
}
