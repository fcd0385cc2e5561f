//! Finds the table of parties in a database, and the tables that hold more about them.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::rc::Rc;

use itertools::Itertools;
use onefold_infer::type_by_name;
use onefold_legacy::inspect::{Catalog, Class, Column, ForeignKey, Shape};
use onefold_model::{FaultKind, FieldType, Grid, Region, Result};

use super::{columns, words};

/// How many tables are sampled, after ranking by their names alone.
const CANDIDATES: usize = 12;
/// Far enough for customer, address, city, country.
const DEPTH: usize = 3;
const JOINS: usize = 12;

pub struct Table {
    pub name: String,
    pub shape: Shape,
    pub sample: Grid,
}

impl Table {
    pub fn values(&self, column: &Column) -> Vec<&str> {
        let at = self.shape.columns.iter().position(|known| known == column).unwrap_or(usize::MAX);
        (0..self.sample.len())
            .filter_map(|row| self.sample.get(row, at))
            .filter(|text| !text.is_empty())
            .collect()
    }
}

pub struct Party {
    pub table: Rc<Table>,
    pub joins: Vec<Join>,
    /// Other tables that could have been meant, best first.
    pub rivals: Vec<String>,
}

impl Party {
    /// The party's own table for `None`.
    pub fn table_of(&self, join: Option<usize>) -> &Rc<Table> {
        join.map_or(&self.table, |join| &self.joins[join].table)
    }
}

pub struct Join {
    pub name: String,
    pub table: Rc<Table>,
    pub from: Option<usize>,
    /// A column there, and a column here.
    pub on: Vec<(String, String)>,
    /// False if only names and values suggest it.
    pub is_declared: bool,
    pub gives_many: bool,
}

pub struct Schema<'a> {
    catalog: &'a mut Catalog,
    shapes: Vec<(String, Shape)>,
    keys: Vec<ForeignKey>,
    sampled: HashMap<usize, Rc<Table>>,
}

/// A table that this user may not read, or a broken view, is passed over.
fn if_readable<T: Default>(outcome: Result<T>) -> Result<T> {
    outcome.or_else(|fault| if fault.kind == FaultKind::Outage { Err(fault) } else { Ok(T::default()) })
}

impl<'a> Schema<'a> {
    pub async fn read(catalog: &'a mut Catalog) -> Result<Self> {
        let mut shapes = Vec::new();
        for name in catalog.tables().await?.into_iter().filter(|name| !name.contains("onefold_")).sorted() {
            let shape = if_readable(catalog.describe(&name).await)?;
            shapes.extend(shape.filter(|shape| !shape.columns.is_empty()).map(|shape| (name, shape)));
        }
        Ok(Self { keys: catalog.foreign_keys().await?, catalog, shapes, sampled: HashMap::new() })
    }

    pub fn names(&self) -> Vec<String> {
        self.shapes.iter().map(|(name, _)| name.clone()).collect()
    }

    fn position(&self, name: &str) -> Option<usize> {
        let exact = self.shapes.iter().position(|(known, _)| known == name);
        exact.or_else(|| self.shapes.iter().position(|(known, _)| known.eq_ignore_ascii_case(name)))
    }

    /// The wanted tables that are here. Failing that, the likeliest one.
    pub async fn parties(&mut self, wanted: &[String]) -> Result<Vec<Party>> {
        let mut parties = Vec::new();
        for at in wanted.iter().filter_map(|name| self.position(name)).unique().collect_vec() {
            parties.push(self.party(at).await?);
        }
        if !parties.is_empty() {
            return Ok(parties);
        }
        let by_names = |&at: &usize| {
            let (name, shape) = &self.shapes[at];
            let kinds = shape.columns.iter().filter_map(|column| type_by_name(&column.name));
            let texts = shape.columns.iter().filter(|column| column.class == Class::Text).count();
            Reverse((worth(kinds) + standing(name, shape), texts))
        };
        let mut ranked = Vec::new();
        for at in (0..self.shapes.len()).sorted_by_cached_key(by_names).take(CANDIDATES).collect_vec() {
            let party = self.party(at).await?;
            ranked.extend(score(&party).map(|score| (score, party)));
        }
        ranked.sort_by_key(|(score, party)| (Reverse(*score), party.table.name.len()));
        let mut ranked = ranked.into_iter().map(|(_, party)| party);
        let Some(mut best) = ranked.next() else { return Ok(Vec::new()) };
        let is_joined = |name: &String| best.joins.iter().any(|join| join.table.name == *name);
        let is_rival = |name: &String| !is_joined(name) && !words::has_word(words::BYSTANDERS, name);
        best.rivals = ranked.map(|party| party.table.name.clone()).filter(is_rival).collect();
        Ok(vec![best])
    }

    async fn table(&mut self, at: usize) -> Result<Rc<Table>> {
        if !self.sampled.contains_key(&at) {
            let (name, shape) = self.shapes[at].clone();
            let sample = if_readable(self.catalog.sample(&shape).await)?;
            self.sampled.insert(at, Rc::new(Table { name, shape, sample }));
        }
        Ok(self.sampled[&at].clone())
    }

    /// Follows links breadth first, so that each join comes after the one that it starts from.
    async fn party(&mut self, root: usize) -> Result<Party> {
        let mut party = Party { table: self.table(root).await?, joins: Vec::new(), rivals: Vec::new() };
        let mut waiting = std::collections::VecDeque::from([(None, vec![root])]);
        while let Some((from, path)) = waiting.pop_front() {
            for other in (0..self.shapes.len()).filter(|other| !path.contains(other)) {
                for mut join in self.joins(&path, other).await?.into_iter().take(JOINS - party.joins.len()) {
                    let is_taken = |name: &str| {
                        party.table.shape.name.eq_ignore_ascii_case(name)
                            || party.joins.iter().any(|join| join.name == name)
                    };
                    (join.name, join.from) = (words::unused(&join.name, is_taken), from);
                    if path.len() < DEPTH {
                        waiting.push_back((Some(party.joins.len()), [&path[..], &[other]].concat()));
                    }
                    party.joins.push(join);
                }
            }
        }
        Ok(party)
    }

    /// The ways in which `other` says more about the last table of a path.
    async fn joins(&mut self, path: &[usize], other: usize) -> Result<Vec<Join>> {
        let (here, name) = (path[path.len() - 1], self.shapes[other].0.clone());
        let (is_detail, mut found) = (words::is_detail(&name), Vec::new());
        if is_detail {
            found.extend(self.links(here, other).await?);
        }
        // Many rows may refer to a shared row, such as an address, and those are other parties'.
        let is_own = path.len() == 1 || words::has_word("person party", &self.shapes[here].0);
        if is_own && found.is_empty() && !words::has_word(words::BYSTANDERS, &name) {
            for (pairs, is_declared) in self.links(other, here).await? {
                let pairs = pairs.into_iter().map(|(there, here)| (here, there)).collect_vec();
                // A company's contacts are people of their own.
                let names_people = self.shapes[other]
                    .1
                    .columns
                    .iter()
                    .any(|column| type_by_name(&column.name).is_some_and(columns::is_name))
                    && words::has_word(
                        words::PARTIES,
                        words::singular(&name).rsplit(' ').next().unwrap_or_default(),
                    );
                if is_unique(&self.shapes[other].1, &pairs) || is_detail && !names_people {
                    found.push((pairs, is_declared));
                }
            }
        }
        let mut joins = Vec::new();
        for (on, is_declared) in found {
            let table = self.table(other).await?;
            let (name, gives_many) = (words::plain(&table.shape.name), !is_unique(&table.shape, &on));
            joins.push(Join { name, table, from: None, on, is_declared, gives_many });
        }
        Ok(joins)
    }

    /// References from one table to another, each with whether it is declared.
    async fn links(&mut self, from: usize, to: usize) -> Result<Vec<(Vec<(String, String)>, bool)>> {
        let ((from_name, shape), (to_name, target)) = (&self.shapes[from], &self.shapes[to]);
        let own = self.keys.iter().filter(|key| key.from == *from_name).collect_vec();
        let declared = own.iter().filter(|key| key.to.eq_ignore_ascii_case(to_name));
        let mut links = declared.map(|key| (key.pairs.clone(), true)).collect_vec();
        let Some([key]) = target.unique.first().map(Vec::as_slice) else { return Ok(links) };
        let Ok(key) = target.column(key, "") else { return Ok(links) };
        let is_free =
            |column: &Column| own.iter().flat_map(|key| &key.pairs).all(|(name, _)| *name != column.name);
        let is_namesake = |column: &Column| {
            column.name.eq_ignore_ascii_case(&key.name) && !words::is_generic(&key.name) && key.name.len() > 2
        };
        let suspects = shape.columns.iter().filter(|column| {
            column.class == key.class
                && is_free(column)
                && (is_namesake(column) || words::points_at(&column.name, to_name))
        });
        let (suspects, target) = (suspects.cloned().collect_vec(), target.clone());
        for column in suspects {
            let table = self.table(from).await?;
            let values = table.values(&column).into_iter().unique().take(50).collect_vec();
            if 2 * if_readable(self.catalog.count_among(&target, &key, &values).await)? >= values.len() {
                links.push((vec![(column.name, key.name.clone())], false));
            }
        }
        Ok(links)
    }
}

fn is_unique(shape: &Shape, on: &[(String, String)]) -> bool {
    shape.is_unique_on(&on.iter().filter_map(|(_, name)| shape.column(name, "").ok()).collect_vec())
}

/// How well fields of these types tell parties apart.
fn worth(kinds: impl Iterator<Item = FieldType>) -> i32 {
    use FieldType::*;
    let one = |kind| match kind {
        PersonName | OrgName | NationalId | CompanyId => 3,
        GivenName | FamilyName | BirthDate | Email | Phone => 2,
        _ => 1,
    };
    kinds.unique().map(one).sum()
}

/// What a table's own name and key say for it.
fn standing(name: &str, shape: &Shape) -> i32 {
    let is_party =
        words::has_word(words::PARTIES, words::singular(name).rsplit(' ').next().unwrap_or_default());
    let is_customer = is_party && words::has_word("customer client member patient klient kunde", name);
    6 * i32::from(is_party) + 4 * i32::from(is_customer)
        - 12 * i32::from(words::has_word(words::BYSTANDERS, name))
        - 8 * i32::from(shape.unique.is_empty())
}

/// `None` for a table with too little to match on.
fn score(party: &Party) -> Option<i32> {
    let typed = columns::typed(party, Region::Neutral).matched;
    let own = worth(typed.iter().filter(|column| column.join.is_none()).map(|column| column.kind));
    let all = worth(typed.iter().map(|column| column.kind));
    let size = 2 * (party.table.sample.len() + 1).ilog(4) as i32;
    (all > 3).then(|| own / 2 + all + size + standing(&party.table.name, &party.table.shape))
}
