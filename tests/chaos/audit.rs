//! Compares the store with the applications' own accounts, by plain SQL and none of Onefold's code.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::application::Application;
use crate::harness::World;

/// Every row is linked and carries its id, each party is one golden record, and each edit is in it.
pub fn differences(world: &World, applications: [&Application; 2]) -> Vec<String> {
    let (entity, mut found, mut parties) = (&world.entity, vec![], vec![]);
    world.store.disconnect();
    for (source, application) in [&world.bank, &world.lender].into_iter().zip(applications) {
        let name = source.name;
        source.db.disconnect();
        let by_key = |rows: Vec<Vec<Option<String>>>| -> BTreeMap<usize, _> {
            rows.into_iter()
                .map(|row| (row[0].as_ref().unwrap().parse().unwrap(), row[1..].to_vec()))
                .collect()
        };
        let legacy = by_key(source.db.rows(&format!("SELECT id, golden_id, {name}_note FROM client")));
        let stored = by_key(world.store.rows(&format!(
            "SELECT key, id, {name}_note FROM {entity}_links LEFT JOIN {entity} USING (id) WHERE source = '{name}'"
        )));
        for key in application.rows.keys().merge(legacy.keys()).merge(stored.keys()).dedup() {
            let (row, legacy, stored) = (application.rows.get(key), legacy.get(key), stored.get(key));
            let note = row.map(|row| &row.note);
            assert_eq!(legacy.map(|row| &row[1]), note, "the {name} itself lost an edit of row {key}");
            if legacy != stored {
                found.push(format!("{name} {key} has {legacy:?}, and the store {stored:?}"));
            }
            parties.extend(row.zip(stored).map(|(row, stored)| (row.party, stored[0].clone())));
        }
    }
    let pairs = parties.into_iter().unique().collect_vec();
    found.extend(
        pairs.iter().map(|(party, _)| party).duplicates().map(|party| format!("party {party} is split")),
    );
    found.extend(pairs.iter().map(|(_, id)| id).duplicates().map(|id| format!("{id:?} is several parties")));
    if world.count("") != pairs.len() {
        found.push(format!("{} golden records for {} parties", world.count(""), pairs.len()));
    }
    found.extend(world.store.column("SELECT 'parked: ' || reason FROM onefold_parked"));
    found
}
