//! Checks one source against its database, and goes on past each fault.
//!
//! The services stop at the first fault. So each name is checked alone here, with their checks, and
//! their reader is then opened on what is left.

use itertools::Itertools;
use onefold_model::{Capture, Fault, FaultKind, Input, Mapping, Result, TableSource};

use super::{Catalog, capture};
use crate::ValueWriter;
use crate::links::Links;
use crate::plan::{self, Plan};
use crate::reader::Reader;
use crate::server::{self, Access};
use crate::shape::{Column, Shape};

#[derive(Default)]
pub struct Review {
    pub faults: Vec<Fault>,
    /// Where a guarantee is weaker.
    pub warnings: Vec<String>,
}

impl Review {
    /// Notes a mistake in the set-up. Any other fault ends the review.
    pub(super) fn note<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(fault) if matches!(fault.kind, FaultKind::Setup | FaultKind::Refused) => {
                self.faults.push(fault);
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    pub(super) fn fault(&mut self, message: impl std::fmt::Display) {
        self.faults.push(Fault::setup(message));
    }

    /// Says each thing once, with the login's name in the statements.
    fn addressed_to(self, account: &str) -> Self {
        let named = |text: &str| text.replace("<user>", account);
        let faults = self.faults.iter().unique_by(|fault| fault.message());
        Self {
            faults: faults.map(|fault| Fault::new(fault.kind, named(fault.message()))).collect(),
            warnings: self.warnings.iter().unique().map(|warning| named(warning)).collect(),
        }
    }

    fn column(&mut self, shape: Option<&Shape>, name: &str, setting: &str) -> Option<Column> {
        shape?.column(name, setting).map_err(|fault| self.faults.push(fault)).ok()
    }
}

pub async fn review(source: &TableSource) -> Review {
    let (mut review, mut account) = (Review::default(), String::new());
    let outcome = async {
        let mut catalog = Catalog::open(&source.origin.database).await?;
        account = catalog.account().await?;
        Reviewer { catalog, source, review: &mut review, shapes: Vec::new() }.run().await
    };
    let failure = outcome.await.err();
    review.faults.extend(failure);
    review.addressed_to(&account)
}

/// Only what the source's capture mode needs.
pub async fn review_capture(catalog: &mut Catalog, source: &TableSource) -> Result<Review> {
    let mut review = Review::default();
    let plan = review.note(Plan::make(catalog.server.as_mut(), source).await)?;
    capture::check(catalog, source, plan.as_ref(), &mut review).await?;
    Ok(review.addressed_to(&catalog.account().await?))
}

struct Reviewer<'a> {
    catalog: Catalog,
    source: &'a TableSource,
    review: &'a mut Review,
    /// The source's table, then each join's. `None` for one that is missing.
    shapes: Vec<Option<Shape>>,
}

impl Reviewer<'_> {
    async fn run(&mut self) -> Result<()> {
        let table = &self.source.origin;
        for name in [&table.name].into_iter().chain(table.joins.iter().map(|join| &join.table)) {
            let shape = plan::describe(self.catalog.server.as_mut(), name).await;
            self.shapes.push(self.review.note(shape)?);
        }
        let mut sound = self.source.clone();
        (sound.origin.backref, sound.origin.link_table) = (None, None);
        let has_key = self.key(&mut sound)?;
        self.audit(&mut sound).await?;
        let has_joins = self.joins().await?;
        self.fields();
        if self.source.origin.takes_backrefs() && self.catalog.is_read_only().await? {
            self.review.fault(
                "it is read-only, so no golden id can be written. Remove `backref`, or use the primary",
            );
        } else {
            self.side_table().await?;
        }
        self.backref().await?;
        self.values().await?;
        if !has_joins {
            sound.origin.joins.clear();
        }
        sound.fields.clear();
        let mut plan = None;
        if has_key {
            self.statements(&sound, has_joins).await?;
            plan = self.review.note(Plan::make(self.catalog.server.as_mut(), &sound).await)?;
        }
        capture::check(&mut self.catalog, &sound, plan.as_ref(), self.review).await
    }

    /// The table's own key stands in for a wrong one, so that the checks can go on.
    fn key(&mut self, sound: &mut TableSource) -> Result<bool> {
        let (Some(shape), names) = (&self.shapes[0], &self.source.origin.key) else { return Ok(false) };
        let found = names.iter().filter_map(|name| self.review.column(Some(shape), name, "key")).count();
        let dialect = self.catalog.server.dialect();
        if found == names.len() && self.review.note(plan::key(dialect, shape, names))?.is_some() {
            return Ok(true);
        }
        sound.origin.key = shape.unique.first().cloned().unwrap_or_default();
        Ok(!sound.origin.key.is_empty())
    }

    async fn audit(&mut self, sound: &mut TableSource) -> Result<()> {
        let Some(name) = &self.source.origin.audit_column else { return Ok(()) };
        match self.review.column(self.shapes[0].as_ref(), name, "audit_column") {
            None => sound.origin.audit_column = None,
            Some(column) if sound.origin.capture == Capture::Audit => {
                self.wants_index(0, &[column], "each poll").await?;
            }
            Some(_) => {}
        }
        Ok(())
    }

    async fn joins(&mut self) -> Result<bool> {
        let before = self.review.faults.len();
        let capture = self.source.origin.capture;
        for (at, join) in (1..).zip(&self.source.origin.joins) {
            let parent = join.from.map_or(0, |from| from + 1);
            let mut column = |table: usize, name: &str, key: &str| {
                self.review.column(self.shapes[table].as_ref(), name, &format!("joins.{}.{key}", join.name))
            };
            let there = join.on.iter().filter_map(|(name, _)| column(parent, name, "on")).collect_vec();
            let here = join.on.iter().filter_map(|(_, name)| column(at, name, "on")).collect_vec();
            join.latest.as_ref().and_then(|name| column(at, name, "latest"));
            let stamp = join.audit_column.as_ref().and_then(|name| column(at, name, "audit_column"));
            let main = || self.shapes[0].as_ref()?.column(self.source.origin.audit_column.as_ref()?, "").ok();
            let inherited = || self.shapes[at].as_ref()?.counterpart(&main()?);
            let stamp = stamp.or_else(inherited).filter(|_| capture == Capture::Audit);
            self.wants_index(at, &here, "each read of a row").await?;
            if stamp.is_some() || !matches!(capture, Capture::Audit | Capture::Sweep) {
                self.wants_index(parent, &there, &format!("each change in `{}`", join.table)).await?;
            }
            self.wants_index(at, stamp.as_slice(), "each poll").await?;
        }
        Ok(self.review.faults.len() == before && self.shapes.iter().all(Option::is_some))
    }

    fn fields(&mut self) {
        for mapping in &self.source.fields {
            for input in &mapping.inputs {
                if let Input::Column(named) = input {
                    let shape = self.shapes[named.join.map_or(0, |join| join + 1)].as_ref();
                    self.review.column(shape, &named.name, &format!("fields.{}", mapping.field));
                }
            }
        }
    }

    /// Has the server judge each piece of SQL alone. With a broken join, only what cannot name it.
    async fn statements(&mut self, sound: &TableSource, has_joins: bool) -> Result<()> {
        let mut bare = sound.clone();
        bare.origin.filter = None;
        bare.origin.joins.iter_mut().for_each(|join| join.filter = None);
        if self.review.note(Reader::open(&bare).await)?.is_none() {
            return Ok(());
        }
        let joins = &self.source.origin.joins;
        let can_try = |sql: &str| has_joins || !joins.iter().any(|join| plan::qualifies(sql, &join.name));
        let mut trials = Vec::new();
        let mut trial = |setting: String, change: &dyn Fn(&mut TableSource)| {
            let mut source = bare.clone();
            change(&mut source);
            trials.push((setting, source));
        };
        if sound.origin.filter.as_deref().is_some_and(can_try) {
            trial("where".to_owned(), &|source| source.origin.filter = sound.origin.filter.clone());
        }
        for (at, join) in sound.origin.joins.iter().enumerate().filter(|(_, join)| join.filter.is_some()) {
            trial(format!("joins.{}.where", join.name), &|source| source.origin.joins[at] = join.clone());
        }
        let is_sql = |mapping: &&Mapping| matches!(&mapping.inputs[..], [Input::Sql(sql)] if can_try(sql));
        for mapping in self.source.fields.iter().filter(is_sql) {
            trial(format!("fields.{}", mapping.field), &|source| source.fields = vec![mapping.clone()]);
        }
        for (setting, source) in trials {
            let named = |fault: Fault| Fault::new(fault.kind, format!("`{setting}`: {}", fault.message()));
            self.review.note(Reader::open(&source).await.map_err(named))?;
        }
        Ok(())
    }

    async fn side_table(&mut self) -> Result<()> {
        let (source, Some(name)) = (self.source, &self.source.origin.link_table) else { return Ok(()) };
        let Some(found) = self.review.note(Links::find(self.catalog.server.as_mut(), source).await)? else {
            return Ok(());
        };
        let remedy = Links::new(self.catalog.server.dialect(), source, name).remedy(source);
        if let Some(links) = found {
            let outcome = links.rehearse(server::connect(source, Access::Write).await?.as_mut()).await;
            // A lock is met only by one who has the right.
            let outcome =
                outcome.or_else(|fault| if fault.kind == FaultKind::Busy { Ok(()) } else { Err(fault) });
            self.review.note(outcome.map_err(|fault| fault.advise(remedy)))?;
        } else if self.catalog.describe(name).await?.is_some() || !self.catalog.may_keep_table(name).await? {
            self.review.fault(format!("this user may not keep the side table `{name}`. {remedy}"));
        }
        Ok(())
    }

    /// Only once all else is right, since the writer would name those faults again.
    async fn values(&mut self) -> Result<()> {
        let table = &self.source.origin;
        if self.review.faults.is_empty() && (table.creates || !table.writes.is_empty()) {
            self.review.note(ValueWriter::open(self.source).await)?;
            let backref = self.shapes[0].as_ref().zip(table.backref.as_ref()).filter(|_| table.creates);
            if let Some(column) = backref.and_then(|(shape, name)| shape.column(name, "backref").ok()) {
                self.wants_index(0, &[column], "each batch of new rows").await?;
            }
        }
        Ok(())
    }

    async fn backref(&mut self) -> Result<()> {
        let Some(name) = &self.source.origin.backref else { return Ok(()) };
        let Some(shape) = &self.shapes[0] else { return Ok(()) };
        let column = match shape.column(name, "backref") {
            Ok(_) => plan::backref(self.catalog.server.dialect(), shape, name),
            Err(fault) => {
                let add = self.catalog.add_backref(shape, name);
                Err(fault.advise(format!(
                    "Where no column can be added, write backref = {{ table = \"onefold_links\" }}. \
                     To add it, run: {add}"
                )))
            }
        };
        let column = self.review.note(column)?;
        // A column that is yet to be added gets the rights that the whole table has.
        let written = (name, column.as_ref().unwrap_or(&shape.columns[0]));
        let stamping = shape.columns.iter().filter(|column| column.stamps_updates);
        let mut denied = Vec::new();
        for (name, column) in stamping.map(|column| (&column.name, column)).chain([written]) {
            if !self.catalog.may_update(shape, column).await? {
                denied.push(self.catalog.quote(name));
            }
        }
        if !denied.is_empty() {
            let (columns, table) = (denied.join(", "), self.catalog.table(shape));
            self.review.fault(format!(
                "this user may not write golden ids. Run: GRANT UPDATE ({columns}) ON {table} TO <user>"
            ));
        }
        let Some(column) = column else { return Ok(()) };
        if shape.is_unique_on(std::slice::from_ref(&column)) {
            self.review.fault(format!(
                "`{name}` is unique, but duplicates share a golden id. Drop its unique index"
            ));
        }
        if shape.columns.iter().any(Column::is_rowversion) {
            self.review.warnings.push(format!(
                "writing `{name}` moves the row's rowversion, which an application may take for another user's \
                 edit. A side table avoids that"
            ));
        }
        if self.catalog.is_visible(shape, &column).await? {
            self.review.warnings.push(format!(
                "`{}.{name}` is visible to applications, so an INSERT that lists no columns must count it",
                shape.name
            ));
        }
        Ok(())
    }

    async fn wants_index(&mut self, table: usize, columns: &[Column], reader: &str) -> Result<()> {
        let (Some(shape), Some(first)) = (&self.shapes[table], columns.first()) else { return Ok(()) };
        let indexed = self.catalog.indexed(shape).await?;
        if !columns.iter().any(|column| indexed.contains(&column.name)) {
            let index = self.catalog.quote(&format!("{}_{}", shape.name, first.name));
            let list = columns.iter().map(|column| self.catalog.quote(&column.name)).join(", ");
            self.review.warnings.push(format!(
                "`{}.{}` has no index, so {reader} scans the table. Run: CREATE INDEX {index} ON {} ({list})",
                shape.name,
                first.name,
                self.catalog.table(shape)
            ));
        }
        Ok(())
    }
}
