//! Selects a source's rows as they are now, with their joins: by key, or page by page.
//!
//! No statement runs for long or leaves a transaction open, so a scan never holds up a legacy
//! application's writes or its schema changes.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use jiff::tz::TimeZone;
use onefold_model::{Fault, Grid, Result, TableSource, key};

use crate::links::Links;
use crate::mapping::{self, Rejected, Rows};
use crate::plan::Plan;
use crate::predicate::{self, keys_per_statement};
use crate::server::{self, Access, Server};
use crate::shape::Column;
use crate::stamp;

/// A statement's rows are held in memory, so their number follows their size.
const PAGE_BYTES: usize = 4 << 20;
/// Where rows are suddenly wider, a page is given up at this size, and asked for again in smaller ones.
const MOST_PAGE_BYTES: usize = 4 * PAGE_BYTES;
const FEWEST_PAGE_ROWS: usize = 8;
const FIRST_PAGE_ROWS: usize = 128;
const PAGE_ROWS: usize = 10_000;

pub struct Reader {
    source: TableSource,
    server: Box<dyn Server>,
    plan: Plan,
    /// The side table, once it exists.
    links: Option<Links>,
    zone: TimeZone,
    /// The statement around its condition, and its number of columns.
    select: (String, String, usize),
    page_rows: usize,
}

/// How far a scan has come.
#[derive(Default)]
pub struct Scan {
    after: Option<Vec<String>>,
    is_done: bool,
    /// How many rows had an entry in the side table.
    linked: usize,
    /// The last of that table's keys that was checked for a row.
    last_entry: Option<String>,
}

impl Reader {
    /// Fails if a table, a column or a piece of SQL in the config is wrong.
    pub async fn open(source: &TableSource) -> Result<Self> {
        let mut server = server::connect(source, Access::Read).await?;
        let plan = Plan::make(server.as_mut(), source).await?;
        let zone = match &source.origin.timezone {
            Some(zone) => zone.clone(),
            None => server.zone().await?,
        };
        let (select, links) = (select(&plan), Links::find(server.as_mut(), source).await?);
        let mut reader =
            Self { source: source.clone(), server, plan, links, zone, select, page_rows: FIRST_PAGE_ROWS };
        let remedy =
            "Check the source's `where` and `sql` settings, and this user's right to read its tables";
        reader.select("1 = 0", |_| true).await.map_err(|fault| fault.advise(remedy))?;
        Ok(reader)
    }

    /// Takes as many keys from the front as one statement should. Gives them, with the rows that the database
    /// finds by them. It may spell those rows' keys differently.
    pub async fn read<'a>(&mut self, keys: &mut &'a [String]) -> Result<(&'a [String], Vec<Rows>)> {
        let most = keys_per_statement(self.plan.dialect, self.plan.main().key.len());
        loop {
            let (asked, rest) = keys.split_at(keys.len().min(self.page_rows).min(most));
            let batches = match self.range_of(asked) {
                None => self.select(&self.among(0, &self.plan.main().key, asked), |_| true).await?,
                Some(range) => {
                    let asked: HashSet<&str> = asked.iter().map(String::as_str).collect();
                    self.select(&range, |key| asked.contains(key)).await?
                }
            };
            if let Some(batches) = batches {
                *keys = rest;
                return Ok((asked, batches));
            }
        }
    }

    /// A condition for many integers that lie close together. One range costs a fraction of as many lookups.
    fn range_of(&self, keys: &[String]) -> Option<String> {
        let key = &self.plan.main().key;
        let (low, high) = predicate::close_range(key, keys.iter().map(String::as_str))?;
        Some(format!("{} BETWEEN {low} AND {high}", self.plan.name(0, &key[0])))
    }

    /// The keys of the rows that reach a joined table's rows, given that table's side of the join.
    pub async fn owners(&mut self, join: usize, values: &[String]) -> Result<Vec<String>> {
        let Some((parent, columns)) = &self.plan.tables[join + 1].parent else { return Ok(Vec::new()) };
        let head =
            format!("SELECT {} FROM {}", self.plan.key_texts(0).join(", "), self.plan.path_to(*parent));
        let mut owners = Vec::new();
        for values in values.chunks(keys_per_statement(self.plan.dialect, columns.len())) {
            let sql = format!("{head} WHERE {}", self.among(*parent, columns, values));
            let grid = self.server.run(&sql).await?;
            owners.extend(
                (0..grid.len()).filter_map(|row| key_at(&grid, row, grid.width()).map(Cow::into_owned)),
            );
        }
        Ok(owners)
    }

    /// The next page of the whole table, or `None` at its end. Pages are ranges in the database's own
    /// order of keys, so together they cover every row once, whatever the collation.
    pub async fn scan(&mut self, scan: &mut Scan) -> Result<Option<Vec<Rows>>> {
        if scan.is_done {
            return Ok(None);
        }
        let (dialect, names) = (self.plan.dialect, self.plan.names(0, &self.plan.main().key));
        let mut rest: Vec<String> = names.iter().map(|name| format!("{name} IS NOT NULL")).collect();
        rest.extend(scan.after.iter().map(|after| predicate::beyond(dialect, &names, ">", after)));
        let mut page = loop {
            scan.after = self.page_end(&rest.join(" AND ")).await?;
            let end = scan.after.iter().map(|end| predicate::beyond(dialect, &names, "<=", end));
            if let Some(page) = self.select(&rest.iter().cloned().chain(end).join(" AND "), |_| true).await? {
                break page;
            }
        };
        scan.linked += page.iter().flat_map(|rows| &rows.backrefs).filter(|&&id| id != 0).count();
        if scan.after.is_none() {
            scan.is_done = true;
            page.extend(self.keyless().await?);
        }
        Ok(Some(page))
    }

    /// After a scan: the next few keys that have an entry in the side table but no row. `None` at the end.
    pub async fn strays(&mut self, scan: &mut Scan) -> Result<Option<Vec<String>>> {
        let (Some(links), server) = (&self.links, self.server.as_mut()) else { return Ok(None) };
        if scan.last_entry.is_none() && links.count(server).await? == scan.linked {
            return Ok(None);
        }
        let keys = links.keys_after(server, scan.last_entry.as_deref()).await?;
        if keys.last().is_none_or(|last| scan.last_entry.as_ref() == Some(last)) {
            return Ok(None);
        }
        scan.last_entry = keys.last().cloned();
        let (mut strays, mut rest) = (Vec::new(), &keys[..]);
        while !rest.is_empty() {
            let (keys, batches) = self.read(&mut rest).await?;
            let found: HashSet<&str> = batches.iter().flat_map(Rows::keys).collect();
            strays.extend(keys.iter().filter(|key| !found.contains(key.as_str())).cloned());
        }
        Ok(Some(strays))
    }

    async fn page_end(&mut self, range: &str) -> Result<Option<Vec<String>>> {
        let (plan, key) = (&self.plan, &self.plan.main().key);
        let names = plan.names(0, key);
        let exact: Option<Vec<String>> = names.iter().map(|name| plan.dialect.exact_literal(name)).collect();
        let selected = exact.clone().unwrap_or_else(|| plan.key_texts(0)).join(", ");
        let (table, order, skip) = (plan.unfiltered(0), names.join(", "), self.page_rows - 1);
        let sql = plan.dialect.nth(skip, &format!("{selected} FROM {table} WHERE {range} ORDER BY {order}"));
        let grid = self.server.run(&sql).await?;
        if grid.is_empty() {
            return Ok(None);
        }
        let literal = |(at, column)| match exact {
            Some(_) => Some(grid.text(0, at).to_owned()),
            None => plan.dialect.literals(column, grid.text(0, at)).pop(),
        };
        let bound: Option<Vec<String>> = key.iter().enumerate().map(literal).collect();
        let changed =
            || Fault::outage("the key's type changed during a scan").at(server::place(&self.source));
        bound.map(Some).ok_or_else(changed)
    }

    /// Rows with no key cannot be followed. They are reported together.
    async fn keyless(&mut self) -> Result<Option<Rows>> {
        let nullable = self.plan.main().key.iter().filter(|column| column.nullable);
        let missing = nullable.map(|column| format!("{} IS NULL", self.plan.name(0, column))).join(" OR ");
        if missing.is_empty() {
            return Ok(None);
        }
        let count = self
            .server
            .run(&format!("SELECT count(*) FROM {} WHERE {missing}", self.plan.unfiltered(0)))
            .await?;
        let rejected = Rejected {
            key: String::new(),
            reason: format!("{} rows have NULL in their key", count.text(0, 0)),
            remedy: "Give each of them a key".to_owned(),
            raw: Vec::new(),
        };
        Ok((count.text(0, 0) != "0").then(|| Rows { rejected: vec![rejected], ..Rows::new(&self.source) }))
    }

    fn among(&self, table: usize, columns: &[Column], keys: &[String]) -> String {
        let literals = keys.iter().flat_map(|key| predicate::literals(self.plan.dialect, columns, key));
        predicate::among(&self.plan.names(table, columns), literals)
    }

    /// `None` if the rows are too wide for so many, of which `page_rows` then takes note.
    async fn select(
        &mut self,
        condition: &str,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Option<Vec<Rows>>> {
        let most = if self.page_rows > FEWEST_PAGE_ROWS { MOST_PAGE_BYTES } else { usize::MAX };
        let grid = self
            .server
            .page(&[&self.select.0, condition, &self.select.1].concat(), self.select.2, most)
            .await?;
        let is_cut = grid.bytes() >= most;
        if let Some(row_bytes) = grid.bytes().checked_div(grid.len()) {
            let most_rows = if is_cut { self.page_rows / 4 } else { self.page_rows * 8 };
            self.page_rows = (PAGE_BYTES / row_bytes).min(most_rows).clamp(FEWEST_PAGE_ROWS, PAGE_ROWS);
        }
        if is_cut {
            return Ok(None);
        }
        let mut batches = self.mapped(&grid, &is_wanted);
        if self.source.origin.link_table.is_some() {
            self.look_up_links(&mut batches).await?;
        }
        Ok(Some(batches))
    }

    /// Until the subscriber has made the side table, no row has an id.
    async fn look_up_links(&mut self, batches: &mut [Rows]) -> Result<()> {
        if self.links.is_none() {
            self.links = Links::find(self.server.as_mut(), &self.source).await?;
        }
        for rows in batches {
            let keys: Vec<&str> = rows.keys().take(rows.grid.len()).collect();
            let ids = match &self.links {
                Some(links) => links.read(self.server.as_mut(), &keys).await?,
                None => HashMap::default(),
            };
            rows.backrefs = keys.iter().map(|&key| ids.get(key).copied().unwrap_or(0)).collect();
        }
        Ok(())
    }

    fn mapped(&self, grid: &Grid, is_wanted: &dyn Fn(&str) -> bool) -> Vec<Rows> {
        let (source, key_width) = (&self.source, self.plan.main().key.len());
        let (mut batches, mut batch) = (Vec::new(), Rows::new(source));
        let (mut values, mut previous) = (Vec::new(), None);
        for row in 0..grid.len() {
            // Where a join gives several rows, the preferred one comes first.
            let Some(key) =
                key_at(grid, row, key_width).filter(|key| previous.as_ref() != Some(key) && is_wanted(key))
            else {
                continue;
            };
            let mut cells = grid.row(row).skip(key_width);
            let backref = self.plan.backref.as_ref().map(|_| mapping::backref(cells.next().flatten()));
            let stamp =
                self.plan.main().audit.as_ref().map(|_| {
                    cells.next().flatten().and_then(|text| stamp::parse(text, &self.zone)).unwrap_or(0)
                });
            values.clear();
            for field in &source.fields {
                // The transformer must know what a written column really holds, to put it back.
                let nulls = if source.origin.writes.contains(&field.field) { &[] } else { &source.nulls[..] };
                values.push(mapping::value(field, nulls, cells.by_ref().take(field.inputs.len())));
            }
            if batch.push(source, &key, &values) {
                batch.backrefs.extend(backref);
                batch.stamps.extend(stamp);
            }
            if batch.is_full() {
                batches.push(std::mem::replace(&mut batch, Rows::new(source)));
            }
            previous = Some(key);
        }
        if batch.keys().next().is_some() {
            batches.push(batch);
        }
        batches
    }
}

/// Selects the key, the back-reference, the audit column, and then each field's inputs.
fn select(plan: &Plan) -> (String, String, usize) {
    let (dialect, mut selected) = (plan.dialect, plan.key_texts(0));
    selected
        .extend(plan.backref.iter().map(|column| dialect.value_text(&plan.name(0, column), Some(column))));
    selected.extend(plan.main().audit.iter().map(|column| dialect.stamp_text(&plan.name(0, column), column)));
    selected.extend(plan.inputs.iter().cloned());
    let mut tail = plan.outer_filter.as_ref().map(|filter| format!(" AND ({filter}\n)")).unwrap_or_default();
    let preference = plan.preference();
    if !preference.is_empty() {
        tail +=
            &format!(" ORDER BY {}, {}", plan.names(0, &plan.main().key).join(", "), preference.join(", "));
    }
    (
        format!("SELECT {} FROM {} WHERE ", selected.join(", "), plan.from()),
        tail + dialect.uncached(),
        selected.len(),
    )
}

/// The key in a row's first columns, or `None` if part of it is NULL.
pub(crate) fn key_at(grid: &Grid, row: usize, columns: usize) -> Option<Cow<'_, str>> {
    if columns == 1 {
        return grid.get(row, 0).map(Cow::Borrowed);
    }
    let parts: Vec<&str> = grid.row(row).take(columns).collect::<Option<_>>()?;
    Some(Cow::Owned(key::join(&parts).into_owned()))
}
