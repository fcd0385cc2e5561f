//! Same rows, same answer: whatever the order, the batches, the threads and the restarts.

use std::collections::{BTreeMap, BTreeSet};

use onefold_model::{FieldType, GoldenId, Region};
use rand::prelude::*;

use super::fixture::{Store, entity, locate, misspell, person, values};
use crate::block::keys::rules;
use crate::cluster::cluster;
use crate::compare::compare;
use crate::search::{Edge, Neighbourhood};
use crate::{Ghost, Link, Model, Outcome, Retired};

/// Random changes to rows of a few related people. One of them has enough rows for blocks to cross the cap.
struct Traffic {
    random: StdRng,
    people: Vec<[String; 6]>,
    rows: BTreeMap<String, String>,
}

impl Traffic {
    fn new(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let mut people: Vec<_> = (0..24).map(|_| person(&mut random)).collect();
        for relative in (1..people.len()).step_by(2) {
            let kin = people[relative - 1].clone();
            let given = people[relative][0].split(' ').next().unwrap().to_owned();
            people[relative][0] = format!("{given} {}", kin[0].split(' ').nth(1).unwrap());
            people[relative][2..5].clone_from_slice(&kin[2..5]);
        }
        Self { random, people, rows: BTreeMap::new() }
    }

    /// A row's name, and its new values unless it is deleted.
    fn change(&mut self) -> (String, Option<String>) {
        let random = &mut self.random;
        let name = format!("{}{}", ["a", "b"][random.random_range(0..2)], random.random_range(0..80));
        if random.random_bool(0.2) {
            self.rows.remove(&name);
            return (name, None);
        }
        let mut row =
            self.people[if random.random_bool(0.33) { 0 } else { random.random_range(0..24) }].clone();
        if let Some(held) = self.rows.get(&name).filter(|_| random.random_bool(0.3)) {
            let kept = row.iter_mut().zip(held.split('|')).filter(|_| random.random_bool(0.8));
            kept.for_each(|(value, held)| *value = held.to_owned());
        }
        for value in row.iter_mut().filter(|value| !value.is_empty()) {
            match random.random_range(0..10) {
                0 | 1 => value.clear(),
                2 => *value = misspell(value, random),
                _ => {}
            }
        }
        self.rows.insert(name.clone(), row.join("|"));
        (name, Some(row.join("|")))
    }

    fn batch(&mut self) -> Vec<(String, Option<String>)> {
        let size = *[1, 1, 2, 5, 20, 100].choose(&mut self.random).unwrap();
        let mut batch: Vec<_> = (0..size).map(|_| self.change()).collect();
        if self.random.random_bool(0.2) {
            batch.extend_from_within(..);
        }
        batch
    }

    fn fresh_build(&mut self, model: &Model) -> Store {
        let mut rows: Vec<_> = self.rows.iter().collect();
        rows.shuffle(&mut self.random);
        let mut store = Store::people();
        rows.into_iter().for_each(|(name, row)| store.stage(name, row));
        store.resolver.set_model(model.clone());
        store.resolver.resolve();
        store
    }
}

fn stage(store: &mut Store, batch: &[(String, Option<String>)]) {
    for (name, row) in batch {
        match row {
            Some(row) => store.stage(name, row),
            None => store.stage_delete(name),
        }
    }
}

/// The clusters by the definition: every pair is looked at, with no index and no search.
fn all_pairs(store: &Store) -> BTreeSet<BTreeSet<String>> {
    let corpus = &store.resolver.corpus;
    let mut records: Vec<_> = store.resolver.records().collect();
    records.sort_by_key(|&record| corpus.records.order(record));
    let mut blocks = BTreeMap::<_, Vec<_>>::new();
    for (position, rule) in rules(&corpus.schema).iter().enumerate().take(corpus.breadth()) {
        for &record in &records {
            let keys = rule.keys(&corpus.schema, corpus.profile(record));
            keys.into_iter()
                .for_each(|key| blocks.entry((position, key, rule.cap())).or_default().push(record));
        }
    }
    let mut compared = BTreeSet::new();
    for (&(.., cap), block) in &blocks {
        let hub = block.iter().min_by(|&&a, &&b| corpus.records.by_lot(a, b));
        let pairs = block.iter().flat_map(|a| block.iter().map(move |b| (a, b)));
        compared.extend(pairs.filter(|&(a, b)| block.len() <= cap || hub == Some(a) || hub == Some(b)));
    }
    let (merge, _, floor) = store.resolver.thresholds();
    let mut edges = Vec::new();
    for (b, second) in records.iter().enumerate() {
        for (a, first) in
            records[..b].iter().enumerate().filter(|(_, first)| compared.contains(&(*first, second)))
        {
            let weight = corpus.score(corpus.profile(*first), corpus.profile(*second));
            assert_eq!(weight, corpus.score(corpus.profile(*second), corpus.profile(*first)));
            edges.extend((weight >= floor).then_some(Edge { a: a as u32, b: b as u32, weight }));
        }
    }
    let mut hood = Neighbourhood { records, edges };
    let mut clusters = BTreeMap::<_, BTreeSet<_>>::new();
    for (leader, &record) in cluster(corpus, &mut hood, merge).into_iter().zip(&hood.records) {
        clusters.entry(leader).or_default().insert(store.name(record));
    }
    clusters.into_values().collect()
}

/// Which of two records comes first depends on when each arrived.
#[test]
fn a_pair_compares_the_same_from_either_side() {
    const WORDS: &str = "orange 0range oranges range ever 4ever anna ana a o lee 15 15a 1511 1971 03 09 ltd \
        road roads 19710309 19710903 4156001234 6001234 lee@mail.org lee4@mail.org 94107";
    let (words, mut random): (Vec<_>, _) = (WORDS.split(' ').collect(), StdRng::seed_from_u64(1));
    let mixed = ["given_name middle_name family_name org_name", "address street house_number postcode"];
    for types in FieldType::ALL.iter().map(|kind| kind.name()).chain(mixed) {
        let mut store = Store::new(&entity(Region::Us, types));
        let mut value = || {
            let count = random.random_range(1..4);
            (0..count).map(|_| *words.choose(&mut random).unwrap()).collect::<Vec<_>>().join(" ")
        };
        store.stage_all(0, (0..120).map(|_| types.split(' ').map(|_| value()).collect::<Vec<_>>().join("|")));
        store.train();
        let corpus = &store.resolver.corpus;
        let seen = |a, b| {
            let pattern = compare(&corpus.schema, corpus.profile(a), corpus.profile(b));
            (pattern.agreements, pattern.swapped, pattern.people, pattern.vetoed)
        };
        for a in store.resolver.records() {
            for b in store.resolver.records().take_while(|&b| b != a) {
                let text = |record| store.resolver.record(record).value(0);
                assert_eq!(seen(a, b), seen(b, a), "{types}: {:?} and {:?}", text(a), text(b));
            }
        }
    }
}

#[test]
fn any_order_and_batching_gives_the_clusters_of_a_fresh_build() {
    let (mut capped, mut merged) = (0, 0);
    for seed in 0..3 {
        let (mut traffic, mut store) = (Traffic::new(seed), Store::people());
        for step in 0..36 {
            stage(&mut store, &traffic.batch());
            if step % 16 == 15 {
                let model = store.resolver.train();
                assert_eq!(model, traffic.fresh_build(&model).resolver.train(), "seed {seed}, step {step}");
                stage(&mut store, &traffic.batch());
                if step > 16 {
                    store.resolver.set_model(model);
                }
            }
            capped += store.resolver.resolve().capped;
            let fresh = traffic.fresh_build(store.resolver.model());
            assert_eq!(store.clusters(), all_pairs(&fresh), "seed {seed}, step {step}");
            assert_eq!(store.clusters(), fresh.clusters(), "seed {seed}, step {step}");
            assert_eq!(store.doubts(), fresh.doubts(), "seed {seed}, step {step}");
            traffic.rows.keys().for_each(|name| assert_eq!(store.golden(name), fresh.golden(name)));
            merged += traffic.rows.len() - store.clusters().len();
        }
    }
    assert!(capped > 10 && merged > 2000, "the traffic is too tame: {capped} capped, {merged} merged");
}

#[test]
fn the_same_rows_under_other_keys_give_the_same_model_and_clusters() {
    let mut rows = Vec::new();
    for seed in 0..4 {
        let mut traffic = Traffic::new(seed);
        (0..400).for_each(|_| _ = traffic.change());
        rows.extend(traffic.rows.into_values());
    }
    let build = |seed| {
        let mut rows = rows.clone();
        rows.shuffle(&mut StdRng::seed_from_u64(seed));
        let mut store = Store::people();
        store.stage_all(0, &rows);
        store.train();
        let said = |names: BTreeSet<String>| -> BTreeSet<String> {
            names.iter().map(|name| rows[name[1..].parse::<usize>().unwrap()].clone()).collect()
        };
        (store.resolver.model().clone(), store.clusters().into_iter().map(said).collect::<BTreeSet<_>>())
    };
    assert!(build(1) == build(2));
}

#[test]
fn the_number_of_threads_changes_nothing() {
    let build = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| {
            let mut store = Store::people();
            for seed in 0..5 {
                let mut traffic = Traffic::new(seed);
                (0..400).for_each(|_| _ = traffic.change());
                store.stage_all(seed as usize * 1000, traffic.rows.values());
            }
            let outcome = store.train();
            (outcome, store.resolver.model().clone(), store.clusters())
        })
    };
    assert!(build(1) == build(5));
}

/// What a caller that stores each outcome would hold.
#[derive(Default, Debug, PartialEq)]
struct Saved {
    links: BTreeMap<String, Link>,
    goldens: BTreeMap<GoldenId, String>,
    retired: BTreeMap<GoldenId, Option<GoldenId>>,
    ghosts: BTreeMap<i64, Ghost>,
}

impl Saved {
    fn apply(&mut self, store: &Store, rows: &BTreeMap<String, String>, outcome: Outcome) {
        self.links.retain(|name, _| rows.contains_key(name));
        for record in outcome.relinked {
            self.links.insert(store.name(record), store.resolver.record(record).link().unwrap());
        }
        for id in outcome.touched {
            let first = store.resolver.golden(id).unwrap().members().next().unwrap();
            self.goldens.insert(id, store.golden(&store.name(first)));
            self.retired.remove(&id);
        }
        for Retired { id, into } in outcome.retired {
            self.goldens.remove(&id);
            self.retired.insert(id, into);
        }
        outcome.ghosts_dropped.iter().for_each(|number| assert!(self.ghosts.remove(number).is_some()));
        outcome
            .ghosts_added
            .into_iter()
            .for_each(|ghost| assert!(self.ghosts.insert(ghost.number, ghost).is_none()));
    }

    fn assert_mirrors(&self, store: &Store) {
        for record in store.resolver.records() {
            let (name, link) = (store.name(record), store.resolver.record(record).link().unwrap());
            assert_eq!(self.goldens[&link.id], store.golden(&name));
            assert_eq!(self.links[&name], link);
        }
        assert!(self.goldens.keys().copied().eq(store.resolver.golden_ids()));
        assert_eq!(self.goldens.len() + self.retired.len() + 1, store.resolver.next_id() as usize);
        assert!(self.retired.values().flatten().all(|into| self.goldens.contains_key(into)));
    }

    fn restore(&self, traffic: &mut Traffic, saved: &Store) -> Store {
        let mut rows: Vec<_> = traffic.rows.iter().collect();
        rows.shuffle(&mut traffic.random);
        let mut store = Store::people();
        self.ghosts.values().rev().for_each(|ghost| store.resolver.restore_ghost(ghost));
        for (name, row) in rows {
            let (source, key) = locate(name);
            let interned = store.resolver.intern(1, |_, field| Some((source, values(row)[field]?)));
            store.resolver.restore_record(
                source,
                key,
                (&interned, 0),
                &[None; 6],
                self.links.get(name).cloned(),
            );
        }
        self.retired.iter().for_each(|(&id, &into)| store.resolver.restore_retired(Retired { id, into }));
        let model = serde_json::from_str(&serde_json::to_string(saved.resolver.model()).unwrap()).unwrap();
        store.resolver.restored(Some(model), saved.resolver.next_id());
        store
    }
}

#[test]
fn a_restored_resolver_goes_on_exactly_as_the_saved_one() {
    for seed in 10..13 {
        let mut traffic = Traffic::new(seed);
        let mut runs = [(Store::people(), Saved::default()), (Store::people(), Saved::default())];
        for step in 0..45 {
            let batch = traffic.batch();
            for (store, saved) in &mut runs {
                stage(store, &batch);
                let outcome = if step == 30 { store.train() } else { store.resolver.resolve() };
                saved.apply(store, &traffic.rows, outcome);
                saved.assert_mirrors(store);
            }
            assert_eq!(runs[0].1, runs[1].1, "seed {seed}, step {step}");
            if step % 3 == 0 {
                runs[1].0 = runs[1].1.restore(&mut traffic, &runs[1].0);
            }
            runs[1].0.resolver.search_on(if step % 3 == 2 { usize::MAX } else { 7 });
            if step % 3 == 2 {
                assert_eq!(runs[0].0.doubts(), runs[1].0.doubts());
            }
        }
    }
}
