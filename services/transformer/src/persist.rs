//! Resolves what was staged, and turns the result into the store's rows and the outbox's messages.

use std::time::Instant;

use foldhash::HashSet;
use onefold_model::GoldenId;
use onefold_resolve::{Ghost, IdMap, Link, Outcome, RecordId, Resolver, Retired, warming};
use onefold_store::{Delta, FeedChange, Filled, StoredGhost, StoredLink, StoredRecord, Version};
use rayon::prelude::*;

use crate::journal::{Journal, Plan};
use crate::memory::Memory;
use crate::messages::Messages;
use crate::settings::Settings;
use crate::staged::Staged;

/// Rows go to the store in pieces of about this many bytes.
const DELTA_BYTES: usize = 512 << 10;
const RECORDS_PER_DELTA: usize = 4_096;

/// Gives whether the entity's state must be saved too: its model or its config is new.
pub fn changes(
    memory: &mut Memory,
    staged: &Staged,
    may_resolve: bool,
    delta: Delta,
    sink: &mut dyn FnMut(Delta),
) -> bool {
    let trains = may_resolve && is_due_to_train(memory);
    memory.must_train = false;
    let (had_links, outdated) = (memory.is_resolved, memory.outdated.take());
    let Memory { settings, resolver, sources, versions, goldens, numbering, journal, .. } = memory;
    let messages = Messages::new(settings, numbering);
    let mut out = Output { settings, sources, versions, goldens, messages, delta, sink };

    out.removals(resolver, staged);
    if let Some(ghosts) = outdated.as_ref().and_then(|outdated| outdated.refielded.as_ref()) {
        out.records(resolver, journal, &resolver.records().map(|record| (record, false)).collect::<Vec<_>>());
        out.ghosts(&ghosts.iter().map(|ghost| ghost.number).collect::<Vec<_>>(), ghosts);
        out.send();
    } else {
        let mut written: Vec<(RecordId, bool)> =
            staged.written.iter().map(|(&record, &is_new)| (record, is_new)).collect();
        written.sort_unstable();
        out.records(resolver, journal, &written);
    }
    let mut outcome = Outcome::default();
    if may_resolve {
        out.delta.fills = (!had_links).then_some(Filled::Records);
        if trains || staged.written.len() > 1_000 {
            // The store can take those while the resolver works.
            out.send();
        }
        outcome = resolve(resolver, trains);
        if !outcome.redated.is_empty() {
            // A delta removes before it adds, and this one may hold the same records.
            out.send();
            out.records(
                resolver,
                journal,
                &outcome.redated.iter().map(|&record| (record, false)).collect::<Vec<_>>(),
            );
        }
        out.ghosts(&outcome.ghosts_dropped, &outcome.ghosts_added);
        match outdated {
            Some(_) => out.goldens(resolver, &resolver.golden_ids().collect::<Vec<_>>(), &outcome.regrouped),
            None => out.goldens(resolver, &outcome.touched, &outcome.regrouped),
        }
        out.links(resolver, staged, &outcome.relinked, had_links);
        out.retirements(&outcome.retired);
        out.unfounded(resolver, &staged.doubtful);
        outcome.parted.iter().for_each(|&(from, to)| out.delta.add_parting(from, to));
        out.messages.erasure(&staged.erased);
        staged.erased.iter().for_each(|&erased| out.delta.announce(FeedChange::Erased { erased }));
    }
    out.values(Plan { journal, settings, sources, resolver }, &outcome);
    out.messages.close(&mut out.delta, true);
    out.delta.fills = (may_resolve && !had_links).then_some(Filled::Everything);
    out.send();
    memory.is_resolved |= may_resolve;
    trains || outdated.is_some()
}

fn is_due_to_train(memory: &Memory) -> bool {
    let trained_on = memory.resolver.model().trained_on();
    let has_doubled = memory.resolver.len() >= (2 * trained_on).max(1)
        && (trained_on == 0 || !memory.settings.entity.pin_model);
    memory.must_train || !memory.is_resolved || memory.outdated.is_some() || has_doubled
}

fn resolve(resolver: &mut Resolver, trains: bool) -> Outcome {
    let start = Instant::now();
    if trains {
        let model = resolver.train();
        resolver.set_model(model);
    }
    let outcome = resolver.resolve();
    if trains {
        tracing::info!(records = resolver.len(), took = ?start.elapsed(), "trained a model, and resolved every record");
    }
    if outcome.capped > 0 {
        tracing::info!(blocks = outcome.capped, "some values are too common to find duplicates by");
    }
    outcome
}

fn stored(link: &Link) -> StoredLink<'_> {
    StoredLink { id: link.id, former: &link.former }
}

struct Output<'a> {
    settings: &'a Settings,
    sources: &'a [String],
    versions: &'a mut IdMap<Version>,
    goldens: &'a mut i64,
    messages: Messages<'a>,
    delta: Delta,
    sink: &'a mut dyn FnMut(Delta),
}

impl Output<'_> {
    fn send(&mut self) {
        (self.sink)(self.delta.take());
    }

    /// Between two items, where a delta may end.
    fn pause(&mut self) {
        self.messages.close(&mut self.delta, false);
        if self.delta.size() >= DELTA_BYTES {
            self.send();
        }
    }

    fn removals(&mut self, resolver: &Resolver, staged: &Staged) {
        for (source, key) in
            staged.unlinked.iter().filter(|(source, key)| resolver.find(*source, key).is_none())
        {
            self.messages.backref(*source, key, 0);
            self.pause();
        }
        for (source, key) in &staged.removed {
            let name = &self.sources[*source];
            self.delta.remove_record(name, key);
            // A key that came back is the same record, and keeps its link.
            if resolver.find(*source, key).is_none_or(|record| resolver.record(record).id().is_none()) {
                self.delta.remove_link(name, key);
                self.messages.link(name, key, None);
            }
            self.pause();
        }
    }

    /// Each with whether it is new.
    fn records(&mut self, resolver: &Resolver, journal: &Journal, records: &[(RecordId, bool)]) {
        let (settings, names, sources) = (self.settings, &self.settings.field_names, self.sources);
        // Gives the deltas that it fills.
        let encode = |delta: &mut Delta, records: &[(RecordId, bool)]| {
            let (mut values, mut changed_at, mut full) = (Vec::new(), Vec::new(), Vec::new());
            for &(record, is_new) in warming(records, |few| resolver.warm(few.iter().map(|one| one.0))) {
                let view = resolver.record(record);
                let (source, key) = (&sources[view.source()], view.key());
                values.clear();
                values.extend((0..names.len()).map(|field| view.value(field)));
                changed_at.clear();
                changed_at.extend((0..names.len()).map(|field| view.changed_at(field)));
                if !is_new {
                    delta.remove_record(source, key);
                }
                let hash = journal.row_hash(settings, resolver, record);
                delta.add_record(
                    &StoredRecord { source, key, values: &values, changed_at: &changed_at },
                    hash,
                );
                if delta.size() >= DELTA_BYTES {
                    full.push(delta.take());
                }
            }
            full
        };
        if records.len() <= RECORDS_PER_DELTA {
            return encode(&mut self.delta, records).into_iter().for_each(&mut self.sink);
        }
        self.send();
        for wave in records.chunks(4 * RECORDS_PER_DELTA) {
            let blank = &self.delta;
            let deltas = wave.par_chunks(RECORDS_PER_DELTA).flat_map_iter(|records| {
                let mut delta = blank.another(blank.at());
                encode(&mut delta, records).into_iter().chain([delta])
            });
            deltas.collect::<Vec<_>>().into_iter().for_each(&mut self.sink);
        }
    }

    fn ghosts(&mut self, dropped: &[i64], added: &[Ghost]) {
        dropped.iter().for_each(|&number| self.delta.remove_ghost(number));
        for Ghost { number, source, link, values, changed_at } in added {
            self.delta.add_ghost(&StoredGhost {
                number: *number,
                source: &self.sources[*source],
                link: stored(link),
                values,
                changed_at,
            });
            self.pause();
        }
    }

    fn goldens(&mut self, resolver: &Resolver, ids: &[GoldenId], regrouped: &[GoldenId]) {
        let (columns, mut cells) = (&self.settings.columns, Vec::new());
        for &id in warming(ids, |few| resolver.warm_parties(few.iter().copied())) {
            let Some(golden) = resolver.golden(id) else { continue };
            let digest = columns.fill(&golden, &mut cells);
            let version = self.versions.slot(id).get_or_insert(Version { number: 0, digest: None });
            if version.digest != Some(digest) || regrouped.binary_search(&id).is_ok() {
                self.delta.announce(FeedChange::Touched(id));
            }
            match version.digest.replace(digest) {
                Some(earlier) if earlier == digest => continue,
                Some(_) => self.delta.remove_golden(id),
                None => {
                    *self.goldens += 1;
                    if version.number > 0 {
                        self.delta.remove_retired(id);
                    }
                }
            }
            version.number += 1;
            self.delta.add_golden(id, version.number, digest, &cells);
            self.messages.record(id, version.number, columns.values(&cells));
            self.pause();
        }
    }

    /// A changed link is always written back, since an earlier id may still be on its way to the row.
    fn links(&mut self, resolver: &Resolver, staged: &Staged, relinked: &[RecordId], had_links: bool) {
        let mut relinked = relinked.to_vec();
        relinked.sort_unstable();
        let returned: HashSet<RecordId> =
            staged.removed.iter().filter_map(|(source, key)| resolver.find(*source, key)).collect();
        for &record in &relinked {
            let view = resolver.record(record);
            let Some(link) = view.link() else { continue };
            let (source, key) = (&self.sources[view.source()], view.key());
            if had_links && (staged.written.get(&record) != Some(&true) || returned.contains(&record)) {
                self.delta.remove_link(source, key);
            }
            self.delta.add_link(source, key, stored(&link));
            self.messages.link(source, key, Some(link.id));
            self.messages.backref(view.source(), key, link.id);
            self.pause();
        }
        for (&record, &seen) in &staged.backrefs {
            let view = resolver.record(record);
            if let Some(id) = view.id().filter(|&id| id != seen && relinked.binary_search(&record).is_err()) {
                self.messages.backref(view.source(), view.key(), id);
                self.pause();
            }
        }
    }

    fn values(&mut self, mut plan: Plan, outcome: &Outcome) {
        let (ids, resolver) = (plan.begin(outcome, &mut self.delta), plan.resolver);
        for &id in warming(&ids, |few| resolver.warm_parties(few.iter().copied())) {
            plan.party(id, &mut self.delta, &mut self.messages);
            self.pause();
        }
        plan.end(&mut self.delta);
    }

    fn unfounded(&mut self, resolver: &Resolver, doubtful: &[GoldenId]) {
        let has_row = |id: &GoldenId| self.versions.get(*id).is_some_and(|version| version.digest.is_some());
        let ids = doubtful.iter().copied().filter(|id| has_row(id) && resolver.golden(*id).is_none());
        self.retirements(&ids.map(|id| Retired { id, into: None }).collect::<Vec<_>>());
    }

    fn retirements(&mut self, retired: &[Retired]) {
        for &Retired { id, into } in retired {
            let version = self.versions.slot(id).get_or_insert(Version { number: 1, digest: None });
            if version.digest.take().is_some() {
                self.delta.remove_golden(id);
                *self.goldens -= 1;
            } else {
                self.delta.remove_retired(id);
            }
            self.delta.add_retired(id, into, version.number);
            self.delta.announce(FeedChange::Retired(id, into));
            self.messages.retirement(id, into);
            self.pause();
        }
    }
}
