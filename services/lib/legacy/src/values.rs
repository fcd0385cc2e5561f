//! Writes golden values into a source's rows, and inserts the rows that it lacks.
//!
//! A row is locked, compared byte for byte with what was expected, written, and read back before the
//! commit. So a newer edit stays, and a value that its column would cut, round or garble is refused.

use std::time::Instant;

use foldhash::HashMap;
use itertools::Itertools;
use onefold_model::{Database, Fault, FaultKind, GoldenId, Result, TableSource, alike};
use onefold_proto::{CellWrite, Creation, RowWrite};

use crate::mapping;
use crate::plan::Plan;
use crate::predicate;
use crate::reader::key_at;
use crate::server::{self, Access, Server};
use crate::shape::{Class, Column};

/// A row's key, and its cells in the order of `ValueWriter::columns`.
type Found = (String, Vec<Option<String>>);

pub struct ValueWriter {
    source: TableSource,
    server: Box<dyn Server>,
    plan: Plan,
    /// Each field that is read from a column as it stands, with that column.
    columns: Vec<(String, Column)>,
}

pub struct Applied<T> {
    /// The keys of the rows that now hold the values.
    pub done: Vec<String>,
    /// An application holds these. Try them again later.
    pub locked: Vec<T>,
    pub refused: Vec<(T, Fault)>,
}

fn refusal(reason: String) -> Fault {
    Fault::new(FaultKind::Refused, reason)
}

impl ValueWriter {
    /// Fails if this user may not write what the config names.
    pub async fn open(source: &TableSource) -> Result<Self> {
        let mut server = server::connect(source, Access::Write).await?;
        let plan = Plan::make(server.as_mut(), source).await?;
        let mut columns = Vec::new();
        for mapping in &source.fields {
            if let Some(name) = mapping.plain_column() {
                columns.push((mapping.field.clone(), plan.main().shape.column(name, "fields")?));
            }
        }
        let mut writer = Self { source: source.clone(), server, plan, columns };
        writer.rehearse().await?;
        Ok(writer)
    }

    async fn rehearse(&mut self) -> Result<()> {
        let (table, quote) = (self.table(), |column: &Column| self.plan.dialect.quote(&column.name));
        let written = self.columns.iter().filter(|(field, _)| self.source.origin.writes.contains(field));
        let written = written.map(|(_, column)| quote(column)).collect_vec();
        let mut trials = Vec::new();
        if !written.is_empty() {
            let set = written.iter().map(|name| format!("{name} = {name}")).join(", ");
            trials.push((
                format!("UPDATE {table} SET {set} WHERE 1 = 0"),
                format!("UPDATE ({})", written.join(", ")),
            ));
        }
        if self.source.origin.creates {
            let names = self
                .columns
                .iter()
                .map(|(_, column)| column)
                .chain(&self.plan.backref)
                .map(quote)
                .unique()
                .join(", ");
            trials.push((
                format!("INSERT INTO {table} ({names}) SELECT {names} FROM {table} WHERE 1 = 0"),
                "INSERT".to_owned(),
            ));
        }
        for (sql, right) in trials {
            match self.server.run(&sql).await {
                Err(fault) if matches!(fault.kind, FaultKind::Outage | FaultKind::Setup) => {
                    return Err(fault.advise(format!("Run: GRANT {right} ON {table} TO <user>")));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A row that is gone, or holds something unexpected, is left alone.
    pub async fn write(&mut self, mut rows: Vec<RowWrite>) -> Result<Applied<RowWrite>> {
        rows.sort_unstable_by(|a, b| onefold_model::key::order(&a.key, &b.key));
        self.in_transactions(&rows).await
    }

    /// Nothing is inserted for an id that a row holds.
    pub async fn create(&mut self, rows: Vec<Creation>) -> Result<Applied<Creation>> {
        self.in_transactions(&rows).await
    }

    /// Halves a refused batch until each bad row stands alone.
    async fn in_transactions<T: Change>(&mut self, rows: &[T]) -> Result<Applied<T>> {
        let is_sqlite = matches!(self.source.origin.database, Database::Sqlite(_));
        let [begin, after] = self.plan.dialect.brief();
        let mut applied = Applied { done: Vec::new(), locked: Vec::new(), refused: Vec::new() };
        let mut waiting: Vec<&[T]> = rows.chunks(T::PER_TRANSACTION).rev().collect();
        while let Some(rows) = waiting.pop() {
            let start = Instant::now();
            let attempt = async {
                self.server.run(begin).await?;
                let outcome = T::apply(self, rows).await?;
                self.server.run(&format!("COMMIT{after}")).await.map(|_| outcome)
            };
            match attempt.await {
                Ok((done, locked)) => {
                    applied.done.extend(done);
                    applied.locked.extend(locked);
                }
                Err(fault) if matches!(fault.kind, FaultKind::Outage | FaultKind::Setup) => {
                    return Err(fault);
                }
                Err(fault) => {
                    // It fails if the transaction never began, or has ended already.
                    let _ = self.server.run(&format!("ROLLBACK{after}")).await;
                    match (fault.kind, rows) {
                        (FaultKind::Busy, _) => applied.locked.extend_from_slice(rows),
                        (_, [only]) => applied.refused.push((only.clone(), fault)),
                        _ => waiting.extend(rows.rchunks(rows.len().div_ceil(2))),
                    }
                }
            }
            if is_sqlite {
                // The file has one lock, which applications get only between these transactions.
                tokio::time::sleep(start.elapsed() / 4).await;
            }
        }
        Ok(applied)
    }

    fn table(&self) -> String {
        self.plan.dialect.table(&self.plan.main().shape)
    }

    fn place_of(&self, cell: &CellWrite) -> Result<usize> {
        let place = self.columns.iter().position(|(field, _)| *field == cell.field);
        place.ok_or_else(|| refusal(format!("the config no longer maps `{}` to a plain column", cell.field)))
    }

    /// The cell's quoted column, and its value as a literal.
    fn assignment(&self, cell: &CellWrite) -> Result<(String, String)> {
        let (column, dialect) = (&self.columns[self.place_of(cell)?].1, self.plan.dialect);
        let is_numeric = matches!(column.class, Class::Integer | Class::Decimal);
        let literal = match cell.value.as_deref() {
            None => Some("NULL".to_owned()),
            Some(flag @ ("true" | "false")) if is_numeric => Some(u8::from(flag == "true").to_string()),
            Some(text) => dialect.literals(column, text).into_iter().next(),
        };
        let unfit =
            || refusal(format!("column `{}`, a {}, cannot hold the value", column.name, column.sql_type));
        Ok((dialect.quote(&column.name), literal.ok_or_else(unfit)?))
    }

    fn among(&self, keys: &[&str]) -> String {
        let key = &self.plan.main().key;
        let literals = keys.iter().flat_map(|text| predicate::literals(self.plan.dialect, key, text));
        predicate::among(&self.plan.names(0, key), literals)
    }

    /// The rows that `rest`, which follows FROM, gives: each with its back-reference, or 0.
    async fn select(&mut self, before: &str, rest: &str) -> Result<Vec<(Found, i64)>> {
        let (plan, width) = (&self.plan, self.plan.main().key.len());
        let columns = self.columns.iter().map(|(_, column)| column).chain(&plan.backref);
        let texts = columns.map(|column| plan.dialect.value_text(&plan.name(0, column), Some(column)));
        let sql =
            format!("{before}SELECT {} FROM {rest}", plan.key_texts(0).into_iter().chain(texts).join(", "));
        let (grid, count) = (self.server.run(&sql).await?, self.columns.len());
        let found = |row| {
            let cells = grid.row(row).skip(width).take(count).map(|cell| cell.map(str::to_owned)).collect();
            Some((
                (key_at(&grid, row, width)?.into_owned(), cells),
                mapping::backref(grid.get(row, width + count)),
            ))
        };
        Ok((0..grid.len()).filter_map(found).collect())
    }

    /// With `locks`, it locks the rows, and passes over those that an application holds.
    async fn by_key(&mut self, keys: &[&str], locks: bool) -> Result<HashMap<String, Vec<Option<String>>>> {
        let (table, among) = (self.plan.unfiltered(0), self.among(keys));
        let hint = if self.server.waits_to_read() { " WITH (NOLOCK)" } else { "" };
        let rest = self.plan.dialect.unlocked(&table, &among).filter(|_| locks);
        let rest = rest.unwrap_or_else(|| format!("{table}{hint} WHERE {among}"));
        let before = if locks { self.plan.dialect.before_unlocked() } else { "" };
        let rows = if keys.is_empty() { Vec::new() } else { self.select(before, &rest).await? };
        Ok(rows.into_iter().map(|(found, _)| found).collect())
    }

    /// The rows that hold these ids, where `rest` follows FROM.
    async fn by_id(&mut self, rest: &str) -> Result<HashMap<GoldenId, Found>> {
        Ok(self.select("", rest).await?.into_iter().map(|(found, id)| (id, found)).collect())
    }

    fn check(&self, cells: &[CellWrite], held: &[Option<String>]) -> Result<()> {
        for cell in cells {
            let place = self.place_of(cell)?;
            if !alike(cell.value.as_deref(), held[place].as_deref()) {
                return Err(refusal(format!(
                    "column `{}` would change the value",
                    self.columns[place].1.name
                )));
            }
        }
        Ok(())
    }
}

trait Change: Clone + Sync {
    const PER_TRANSACTION: usize;

    /// Inside a transaction. Gives the keys that are done, and the rows that are locked.
    fn apply(
        writer: &mut ValueWriter,
        rows: &[Self],
    ) -> impl Future<Output = Result<(Vec<String>, Vec<Self>)>> + Send;
}

impl Change for RowWrite {
    const PER_TRANSACTION: usize = 200;

    async fn apply(writer: &mut ValueWriter, rows: &[Self]) -> Result<(Vec<String>, Vec<Self>)> {
        let mut keys = rows.iter().map(|row| row.key.as_str()).collect_vec();
        let free = writer.by_key(&keys, true).await?;
        keys.retain(|key| !free.contains_key(*key));
        let locked = writer.by_key(&keys, false).await?;

        let unstamped = writer.plan.unstamped();
        let (mut sql, mut done) = (String::new(), Vec::new());
        for row in rows {
            let Some(held) = free.get(&row.key) else { continue };
            let (mut due, mut is_expected) = (Vec::new(), true);
            for cell in &row.cells {
                let held = held[writer.place_of(cell)?].as_deref();
                if !alike(held, cell.value.as_deref()) {
                    is_expected &= cell.expects_null && held.is_none()
                        || cell.expected.iter().any(|text| alike(held, Some(text)));
                    due.push(cell);
                }
            }
            if is_expected && !due.is_empty() {
                let set: Vec<_> = due.into_iter().map(|cell| writer.assignment(cell)).try_collect()?;
                let set = set.iter().map(|(name, value)| format!("{name} = {value}")).join(", ");
                let key = predicate::literals(writer.plan.dialect, &writer.plan.main().key, &row.key);
                let among = predicate::among(&writer.plan.bare_key(), key);
                sql += &format!(
                    "UPDATE {}{} SET {set}{unstamped} WHERE {among};",
                    or_abort(writer),
                    writer.table()
                );
            }
            done.extend(is_expected.then_some(row));
        }
        let keys = done.iter().map(|row| row.key.as_str()).collect_vec();
        if !sql.is_empty() {
            writer.server.run(&sql).await?;
            let written = writer.by_key(&keys, false).await?;
            for row in &done {
                written.get(&row.key).map_or(Ok(()), |held| writer.check(&row.cells, held))?;
            }
        }
        let locked = rows.iter().filter(|row| locked.contains_key(&row.key)).cloned().collect();
        Ok((keys.into_iter().map(str::to_owned).collect(), locked))
    }
}

impl Change for Creation {
    /// No application waits for a new row.
    const PER_TRANSACTION: usize = 1_000;

    async fn apply(writer: &mut ValueWriter, rows: &[Self]) -> Result<(Vec<String>, Vec<Self>)> {
        let (plan, dialect) = (&writer.plan, writer.plan.dialect);
        let backref =
            plan.backref.clone().ok_or_else(|| refusal("the source has no `backref` column".to_owned()))?;
        let literal = |row: &Self| dialect.literals(&backref, &row.id.to_string()).pop().unwrap_or_default();
        let filter =
            plan.outer_filter.as_ref().map(|filter| format!(" AND ({filter}\n)")).unwrap_or_default();
        let ids = rows.iter().map(literal).join(", ");
        let holders = format!("{} WHERE {} IN ({ids}){filter}", plan.from(), plan.name(0, &backref));

        let mut found = writer.by_id(&holders).await?;
        let due = rows.iter().filter(|row| !found.contains_key(&row.id)).collect_vec();
        let mut sql = String::new();
        for row in &due {
            let mut cells: Vec<_> = row.cells.iter().map(|cell| writer.assignment(cell)).try_collect()?;
            cells.push((dialect.quote(&backref.name), literal(row)));
            let (names, values): (Vec<_>, Vec<_>) =
                cells.into_iter().unique_by(|(name, _)| name.clone()).unzip();
            let (names, values) = (names.join(", "), values.join(", "));
            sql +=
                &format!("INSERT {}INTO {} ({names}) VALUES ({values});", or_abort(writer), writer.table());
        }
        if !due.is_empty() {
            writer.server.run(&sql).await?;
            found = writer.by_id(&holders).await?;
        }
        for row in due {
            let unseen =
                || refusal("the new row would have no key, or fall outside the source's `where`".to_owned());
            let (_, held) = found.get(&row.id).ok_or_else(unseen)?;
            writer.check(&row.cells, held)?;
        }
        Ok((found.into_values().map(|(key, _)| key).collect(), Vec::new()))
    }
}

/// It overrides a SQLite column's own ON CONFLICT REPLACE, which would delete rows.
fn or_abort(writer: &ValueWriter) -> &'static str {
    if matches!(writer.source.origin.database, Database::Sqlite(_)) { "OR ABORT " } else { "" }
}
