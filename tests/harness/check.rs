//! The one check that ends most tests.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::fs;

use itertools::Itertools;
use tempfile::TempDir;

use super::people::is_address;
use super::{Db, Process, World};

/// A source's name and a key.
type Member = (String, String);
type Values = BTreeMap<&'static str, String>;

impl World {
    /// Waits for quiet, then checks.
    #[track_caller]
    pub fn settle(&self) {
        self.wait();
        self.check();
    }

    /// Every legacy row carries its golden id, and the store equals a fresh build from the sources,
    /// ids aside.
    #[track_caller]
    pub fn check(&self) {
        let (backrefs, rows) = self.legacy_rows();
        let links = self.links(&self.store).into_iter().map(|(member, id)| (member, Some(id))).collect();
        assert_same(("the legacy rows", &backrefs), ("the links", &links));
        self.check_tables();

        let dir = TempDir::new().unwrap();
        fs::write(dir.path().join("onefold.toml"), self.entity_and_sources(false)).unwrap();
        Process::spawn(dir.path(), &["run", "--once"]).succeeds();
        let fresh = Db::new(&format!("sqlite:{}", dir.path().join("onefold.db").display()));
        assert_same(
            ("the store", &self.clusters(&self.store, &rows)),
            ("a fresh build", &self.clusters(&fresh, &rows)),
        );
    }

    #[track_caller]
    fn check_tables(&self) {
        let entity = &self.entity;
        let live = format!("(SELECT id FROM {entity})");
        let current = format!("(SELECT id, version FROM {entity}_history WHERE valid_to IS NULL)");
        for (fault, rows) in [
            ("golden records with no link", format!(" WHERE id NOT IN (SELECT id FROM {entity}_links)")),
            ("links to no golden record", format!("_links WHERE id NOT IN {live}")),
            ("redirects from a live id", format!("_redirects WHERE old_id IN {live}")),
            ("redirects to a dead id", format!("_redirects WHERE id NOT IN {live}")),
            ("versions that the history lacks", format!(" WHERE (id, version) NOT IN {current}")),
        ] {
            assert_eq!(self.count(&rows), 0, "{fault}");
        }
        assert_eq!(
            self.count("_history WHERE valid_to IS NULL"),
            self.count(""),
            "open versions in the history"
        );
    }

    fn legacy_rows(&self) -> (BTreeMap<Member, Option<String>>, BTreeMap<Member, Values>) {
        let (mut backrefs, mut rows) = (BTreeMap::new(), BTreeMap::new());
        for source in [&self.bank, &self.lender] {
            for row in source.rows() {
                let member = member(source.name, row[0].as_ref().unwrap());
                backrefs.insert(member.clone(), row[1].clone());
                rows.insert(member, values(&source.fields, &row[2..]));
            }
        }
        (backrefs, rows)
    }

    fn links(&self, store: &Db) -> Vec<(Member, String)> {
        let rows = store.rows(&format!("SELECT source, key, id FROM {}_links", self.entity));
        let links = rows.into_iter().flatten().flatten().tuples();
        links.map(|(source, key, id)| (member(&source, &key), id)).collect()
    }

    /// Each cluster's members and golden values. Where the members disagree, the winner depends on
    /// when each value changed, which a fresh build cannot know, so such fields are left out.
    fn clusters(&self, store: &Db, rows: &BTreeMap<Member, Values>) -> BTreeMap<BTreeSet<Member>, Values> {
        let links = self.links(store).into_iter().map(|(member, id)| (id, member));
        let mut members = links.into_grouping_map().collect::<BTreeSet<_>>();
        let columns = self.fields.iter().map(|(field, _)| field).join(", ");
        let cluster = |row: Vec<Option<String>>| {
            let members = members.remove(row[0].as_ref().unwrap()).unwrap();
            let agree = |field: &str| members.iter().filter_map(|member| rows[member].get(field)).all_equal();
            let address_agrees = ["street", "city", "postcode"].into_iter().all(agree);
            let mut golden = values(&self.fields, &row[1..]);
            golden.retain(|field, _| if is_address(field) { address_agrees } else { agree(field) });
            (members, golden)
        };
        store.rows(&format!("SELECT id, {columns} FROM {}", self.entity)).into_iter().map(cluster).collect()
    }
}

/// The padding of a CHAR key is no part of it.
fn member(source: &str, key: &str) -> Member {
    (source.into(), key.trim_end().into())
}

fn values(fields: &[(&'static str, String)], row: &[Option<String>]) -> Values {
    fields.iter().zip(row).filter_map(|((field, _), value)| Some((*field, value.clone()?))).collect()
}

/// Shows only the first differences, since the maps may be large.
#[track_caller]
fn assert_same<K: Ord + Debug, V: PartialEq + Debug>(
    left: (&str, &BTreeMap<K, V>),
    right: (&str, &BTreeMap<K, V>),
) {
    let keys = left.1.keys().merge(right.1.keys()).dedup();
    let differences = keys
        .filter(|key| left.1.get(key) != right.1.get(key))
        .map(|key| {
            format!("{key:?}\n  {}: {:?}\n  {}: {:?}", left.0, left.1.get(key), right.0, right.1.get(key))
        })
        .collect_vec();
    assert!(
        differences.is_empty(),
        "{} differences:\n{}",
        differences.len(),
        differences.iter().take(5).join("\n")
    );
}
