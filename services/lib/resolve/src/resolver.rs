//! The resolver: stage changes, resolve them, and read the result.

use std::ops::Range;

use onefold_model::{Entity, GoldenId, Micros, Region};
use smallvec::SmallVec;

use crate::block::keys::breadth;
use crate::clean::Dictionaries;
use crate::cluster::cluster;
use crate::corpus::Corpus;
use crate::identity::{Ghost, Ghosts, Link, Links, Relinking, Retired};
use crate::model::Model;
use crate::model::weight::{BIT, Weight, from_probability};
use crate::parallel::FEW;
use crate::review::{Doubt, Doubts};
use crate::rulings::Rulings;
use crate::schema::Schema;
use crate::search::Search;
use crate::staging::{Edits, Staged};
use crate::storage::{Cleaners, Interned, RecordId, Records, State, ValueView};
use crate::survive::{Golden, Survivorship};
use crate::train;

/// A pair below the merge threshold is still a link down to these odds, since the evidence of
/// its clusters together may pass.
const WEAKEST_LINK: Weight = -4 * BIT;

/// A source is named by its position among the resolver's sources. Ties go to the earlier one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Source {
    pub name: String,
    pub region: Region,
}

/// What one `resolve` changed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Outcome {
    /// Live records whose link is new or changed.
    pub relinked: Vec<RecordId>,
    /// Live ids whose members or values may have changed, new and revived ones too. Ascending.
    pub touched: Vec<GoldenId>,
    /// Those of them whose members have changed. Ascending.
    pub regrouped: Vec<GoldenId>,
    /// Ids just retired, and retired ids that now lead elsewhere.
    pub retired: Vec<Retired>,
    /// The id that a record has left and the one that it has joined, unless the two have merged.
    pub parted: Vec<(GoldenId, GoldenId)>,
    /// Records that have returned, and taken their old change times back.
    pub redated: Vec<RecordId>,
    pub ghosts_added: Vec<Ghost>,
    pub ghosts_dropped: Vec<i64>,
    /// Blocks that went over the cap.
    pub capped: usize,
}

/// Decides which records of one entity type are one party. The clusters depend on the current records
/// and the model alone, and a change costs by its neighbourhood.
pub struct Resolver {
    pub(crate) entity: Entity,
    pub(crate) sources: Vec<Source>,
    pub(crate) corpus: Corpus,
    pub(crate) links: Links,
    pub(crate) survivorship: Survivorship,
    pub(crate) ghosts: Ghosts,
    pub(crate) rulings: Rulings,
    doubts: Doubts,
    /// The indexes of the restored records that `search_on` has yet to reach.
    unsearched: Range<usize>,
    search: Search,
    staged: Staged,
    edits: Edits,
    /// Where the next resolve starts, apart from what is staged.
    seeds: Vec<RecordId>,
    capped: usize,
    new_model: bool,
}

#[derive(Clone, Copy)]
pub struct RecordView<'a> {
    resolver: &'a Resolver,
    record: RecordId,
}

impl<'a> RecordView<'a> {
    pub fn source(&self) -> usize {
        self.resolver.corpus.records.source(self.record)
    }

    pub fn key(&self) -> &'a str {
        self.resolver.corpus.records.key(self.record)
    }

    /// Exactly as it was put.
    pub fn value(&self, field: usize) -> Option<&'a str> {
        self.resolver.corpus.records.raw(self.record, field)
    }

    pub fn changed_at(&self, field: usize) -> Option<Micros> {
        self.resolver.corpus.records.changed_at(self.record, field)
    }

    /// `None` for a null, and for a new value until it is resolved or trained on.
    pub fn cleaned(&self, field: usize) -> Option<ValueView<'a>> {
        self.resolver.corpus.records.cleaned(self.record, field)
    }

    /// `None` until first resolved.
    pub fn link(&self) -> Option<Link> {
        self.resolver.links.link(self.record)
    }

    /// The id in `link`.
    pub fn id(&self) -> Option<GoldenId> {
        self.resolver.links.id(self.record)
    }
}

impl Resolver {
    /// An empty resolver, with the model of the priors alone.
    pub fn new(entity: &Entity, sources: &[Source], dictionaries: &Dictionaries) -> Self {
        let regions: Vec<Region> = sources.iter().map(|source| source.region).collect();
        let records = Records::new(&entity.fields, Cleaners::new(&regions, dictionaries));
        let schema = Schema::new(entity);
        Self {
            entity: entity.clone(),
            sources: sources.to_vec(),
            survivorship: Survivorship::new(entity, sources, &schema),
            rulings: Rulings::new(&schema),
            ghosts: Ghosts::new(&schema),
            corpus: Corpus::new(schema, records),
            links: Links::default(),
            doubts: Doubts::default(),
            unsearched: 0..0,
            search: Search::default(),
            staged: Staged::default(),
            edits: Edits::default(),
            seeds: Vec::new(),
            capped: 0,
            new_model: false,
        }
    }

    /// Stages a record's raw values, in the entity's field order, and says whether anything changed.
    /// `at` becomes the change time of each field whose value differs from the one held.
    pub fn put(
        &mut self,
        source: usize,
        key: &str,
        values: &[Option<&str>],
        at: Option<Micros>,
    ) -> (RecordId, bool) {
        assert_eq!(values.len(), self.entity.fields.len(), "a record has one value for each field");
        let values = self.intern(1, |_, field| Some((source, values[field]?)));
        self.put_interned(source, key, (&values, 0), at)
    }

    /// Looks up many rows' values at once, on all cores. `cell` gives a row's source and its value in a field.
    pub fn intern<'a>(
        &mut self,
        rows: usize,
        cell: impl Fn(usize, usize) -> Option<(usize, &'a str)> + Sync,
    ) -> Interned {
        self.corpus.records.intern(rows, cell)
    }

    /// `put`, for one of those rows.
    pub fn put_interned(
        &mut self,
        source: usize,
        key: &str,
        (values, row): (&Interned, usize),
        at: Option<Micros>,
    ) -> (RecordId, bool) {
        let (record, cells) = (self.corpus.records.row(source, key), values.row(row));
        let state = self.corpus.records.state(record);
        if state == State::Live && self.corpus.records.cells(record) == &cells[..] {
            return (record, false);
        }
        self.stage(record, State::Live);
        let records = &mut self.corpus.records;
        if state == State::Free {
            records.set_times(record, &[at]);
        } else {
            let is_same = |field: usize| records.cells(record)[field] == cells[field];
            let time = |field| if is_same(field) { records.changed_at(record, field) } else { at };
            let times: SmallVec<[_; 16]> = (0..cells.len()).map(time).collect();
            records.set_times(record, &times);
        }
        records.copy_cells(record, &cells);
        (record, true)
    }

    /// Stages a delete, and says whether the record existed. A `put` before the next resolve makes it an edit.
    pub fn remove(&mut self, source: usize, key: &str) -> bool {
        self.find(source, key).inspect(|&record| self.stage(record, State::Removed)).is_some()
    }

    fn stage(&mut self, record: RecordId, state: State) {
        if self.links.id(record).is_some() {
            self.edits.remember(&self.corpus, record);
        }
        self.staged.insert(record);
        self.corpus.records.set_state(record, state);
    }

    /// Resolves all that was staged.
    pub fn resolve(&mut self) -> Outcome {
        self.absorb();
        self.capped += self.corpus.widen(self.corpus.breadth());
        let mut seeds = std::mem::take(&mut self.seeds);
        let mut removed = seeds.clone();
        removed.retain(|&record| self.corpus.records.state(record) == State::Removed);
        removed.sort_unstable();
        removed.dedup();
        let (merge, review, floor) = self.thresholds();
        self.rulings.carry(&mut self.corpus, (&self.links, &self.edits), &seeds, merge);
        let ruled = self.rulings.take_stirred();
        seeds.extend(&ruled);
        if self.new_model {
            seeds = self.records().collect();
            seeds.extend(&removed);
            (self.doubts, self.unsearched) = Default::default();
        }
        let mut hood = self.search.around(&self.corpus, &self.links, seeds, floor);
        while let bound @ [_, ..] = &self.rulings.bound_to(&hood.records)[..] {
            hood = self.search.around(&self.corpus, &self.links, [&hood.records[..], bound].concat(), floor);
        }
        let mut leaders = cluster(&self.corpus, &mut hood, merge);
        self.rulings.constrain(&hood, &mut leaders, merge);
        let relinking = Relinking {
            corpus: &mut self.corpus,
            links: &mut self.links,
            ghosts: &mut self.ghosts,
            edits: &std::mem::take(&mut self.edits),
            threshold: merge,
            touch_all: std::mem::take(&mut self.new_model),
        };
        let mut outcome = relinking.run(&hood.records, &leaders);
        self.rulings.unpin_parted(&mut self.corpus, &self.links, &outcome.relinked);
        if !ruled.is_empty() {
            outcome.touched.extend(ruled.iter().filter_map(|&record| self.links.id(record)));
            outcome.touched.sort_unstable();
            outcome.touched.dedup();
        }
        self.doubts.forget(&removed);
        self.doubts.renew(&hood, &self.links, review);
        removed.into_iter().for_each(|record| self.corpus.records.free(record));
        self.corpus.records.sweep();
        Outcome { capped: std::mem::take(&mut self.capped), ..outcome }
    }

    /// The weights from which clusters merge, a pair goes to review, and a pair is a link at all.
    pub(crate) fn thresholds(&self) -> (Weight, Weight, Weight) {
        let [merge, review] =
            [self.entity.thresholds.merge, self.entity.thresholds.review].map(from_probability);
        (merge, review, WEAKEST_LINK.min(merge).min(review))
    }

    /// Takes the staged records into the index, and notes all that they may have affected.
    fn absorb(&mut self) {
        if !self.new_model {
            self.seed_old_neighbours();
        }
        let staged = self.staged.take();
        let upheaval = self.corpus.refresh(&staged);
        for record in staged.into_iter().chain(upheaval.stirred) {
            self.search.forget(record);
            self.seeds.push(record);
        }
        self.capped += upheaval.capped;
    }

    /// A record that a staged one was linked to may now cluster otherwise.
    fn seed_old_neighbours(&mut self) {
        let mut unknown = Vec::new();
        for &record in self.staged.records().iter().filter(|&&record| self.corpus.has_profile(record)) {
            match self.search.neighbours(record) {
                Some(neighbours) => self.seeds.extend(neighbours.map(|(neighbour, _)| neighbour)),
                None => unknown.push(record),
            }
        }
        let leads_out = |a, b| self.staged.contains(a) != self.staged.contains(b);
        for (pair, _) in self.corpus.links(&unknown, self.thresholds().2, leads_out) {
            let (a, b) = pair.records();
            self.seeds.push(if self.staged.contains(a) { b } else { a });
        }
    }

    /// The number of live records, staged ones included.
    pub fn len(&self) -> usize {
        self.corpus.records.live()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn find(&self, source: usize, key: &str) -> Option<RecordId> {
        self.corpus.records.find(source, key)
    }

    pub fn records(&self) -> impl Iterator<Item = RecordId> {
        self.corpus.records.in_state(State::Live)
    }

    pub fn record(&self, record: RecordId) -> RecordView<'_> {
        RecordView { resolver: self, record }
    }

    /// `None` for an id that is not live.
    pub fn golden(&self, id: GoldenId) -> Option<Golden<'_>> {
        self.links.is_live(id).then(|| {
            let mut golden = self.survivorship.golden(&self.corpus, self.links.members(id).collect());
            self.rulings.overrule(&self.corpus, &self.survivorship, &mut golden);
            golden
        })
    }

    /// Starts to fetch the values of a few records, which are then read sooner than one by one.
    pub fn warm(&self, records: impl IntoIterator<Item = RecordId>) {
        self.corpus.records.warm(&records.into_iter().collect::<SmallVec<[_; FEW]>>());
    }

    /// The same, for the keys of rows that are about to be put or found.
    pub fn warm_keys<'a>(&self, keys: impl Iterator<Item = (usize, &'a str)>) {
        keys.for_each(|(source, key)| self.corpus.records.warm_key(source, key));
    }

    /// The same, for golden records.
    pub fn warm_parties(&self, ids: impl IntoIterator<Item = GoldenId>) {
        let members = ids.into_iter().flat_map(|id| self.links.members(id).take(FEW));
        let members: SmallVec<[_; 2 * FEW]> =
            members.inspect(|member| self.corpus.profiles.locate(member.0)).collect();
        self.corpus.records.warm(&members);
        members.iter().for_each(|member| self.corpus.profiles.warm(member.0));
    }

    /// Ascending.
    pub fn golden_ids(&self) -> impl Iterator<Item = GoldenId> {
        self.links.live_ids()
    }

    /// The live id that a merged one leads to.
    pub fn redirect(&self, id: GoldenId) -> Option<GoldenId> {
        self.links.redirect(id)
    }

    /// The records that have a live id, in no particular order.
    pub fn members(&self, id: GoldenId) -> impl Iterator<Item = RecordId> {
        self.links.members(id)
    }

    pub fn next_id(&self) -> GoldenId {
        self.links.last_id + 1
    }

    /// No id up to this one will be given to a new party.
    pub fn skip_ids_to(&mut self, id: GoldenId) {
        self.links.last_id = self.links.last_id.max(id);
    }

    /// Whether every restored record has been compared again.
    pub fn is_searched(&self) -> bool {
        self.unsearched.is_empty()
    }

    /// Compares up to this many more of the restored records, with nothing staged. That finds their doubts, and
    /// halves the cost of their next change.
    pub fn search_on(&mut self, count: usize) {
        let next = self.unsearched.by_ref().take(count).map(|index| RecordId(index as u32));
        let seeds = next.filter(|&record| self.search.neighbours(record).is_none()).collect();
        let (_, review, floor) = self.thresholds();
        let hood = self.search.around(&self.corpus, &self.links, seeds, floor);
        self.doubts.renew(&hood, &self.links, review);
    }

    /// The review band, likeliest first. It is complete only if `is_searched`.
    pub fn doubts(&self) -> Vec<Doubt> {
        let (mut doubts, apart) =
            (self.doubts.list(&self.corpus.records), self.rulings.apart_ids(&self.links));
        doubts.retain(|doubt| {
            let ids = self.links.id(doubt.a).zip(self.links.id(doubt.b));
            ids.is_some_and(|(a, b)| !apart.contains(&(a.min(b), a.max(b))))
        });
        doubts
    }

    /// Learns a model from the live records, staged ones included, and does not install it.
    /// The same records give the same model, in any order.
    pub fn train(&mut self) -> Model {
        self.absorb();
        self.capped += self.corpus.widen(breadth(self.len()));
        train::train(&self.corpus)
    }

    /// The next `resolve` resolves everything again, and keeps the ids.
    pub fn set_model(&mut self, model: Model) {
        self.corpus.set_model(model);
        self.edits.restamp(&self.corpus);
        self.search = Search::default();
        self.new_model = true;
    }

    pub fn model(&self) -> &Model {
        &self.corpus.model
    }

    /// Restores a stored record into a new resolver. One with no link is staged.
    pub fn restore_record(
        &mut self,
        source: usize,
        key: &str,
        values: (&Interned, usize),
        changed_at: &[Option<Micros>],
        link: Option<Link>,
    ) {
        let (record, _) = self.put_interned(source, key, values, None);
        self.corpus.records.set_times(record, changed_at);
        if let Some(Link { id, former }) = link {
            self.links.join(record, id, &former);
        }
    }

    pub fn restore_ghost(&mut self, ghost: &Ghost) {
        let row = self.corpus.records.ghost_row(ghost.number);
        self.corpus.records.restore_values(row, ghost.source, &ghost.values);
        self.corpus.records.set_times(row, &ghost.changed_at);
        self.ghosts.hold(row, ghost.number, ghost.source, ghost.link.clone());
    }

    pub fn restore_retired(&mut self, retired: Retired) {
        self.links.set_redirect(retired);
    }

    /// Ends a restore. It trusts the stored links and compares nothing.
    pub fn restored(&mut self, model: Option<Model>, next_id: GoldenId) {
        if let Some(model) = model {
            self.corpus.set_model(model);
        }
        self.links.last_id = (next_id - 1).max(0);
        let (linked, unlinked): (Vec<_>, Vec<_>) =
            self.staged.take().into_iter().partition(|&record| self.links.id(record).is_some());
        unlinked.into_iter().for_each(|record| self.staged.insert(record));
        self.corpus.refresh(&linked);
        self.ghosts.index(&mut self.corpus);
        self.rulings.index(&mut self.corpus);
        if !linked.is_empty() {
            self.corpus.widen(self.corpus.breadth());
            self.unsearched = 0..self.corpus.records.bound();
        }
    }
}
