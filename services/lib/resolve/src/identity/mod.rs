//! Golden ids that last: through merges, splits, deletes and returns.

mod edit;
mod ghosts;
mod grant;
mod links;

use foldhash::{HashMap, HashSet};
use onefold_model::GoldenId;

pub(crate) use self::edit::is_another_party;
use self::ghosts::Departure;
pub use self::ghosts::Ghost;
pub(crate) use self::ghosts::Ghosts;
use self::grant::{Grants, Past};
use self::links::Former;
pub(crate) use self::links::Links;
pub use self::links::{Link, Retired};
use crate::corpus::Corpus;
use crate::model::weight::Weight;
use crate::parallel::gather;
use crate::resolver::Outcome;
use crate::staging::Edits;
use crate::storage::RecordId;

/// One run of giving ids to the clusters of a neighbourhood.
pub(crate) struct Relinking<'a> {
    pub corpus: &'a mut Corpus,
    pub links: &'a mut Links,
    pub ghosts: &'a mut Ghosts,
    pub edits: &'a Edits,
    pub threshold: Weight,
    /// Whether a new model may have changed every golden record.
    pub touch_all: bool,
}

/// The records, cluster by cluster, and each cluster's size.
fn by_cluster(records: &[RecordId], leaders: &[u32]) -> (Vec<RecordId>, Vec<u32>) {
    let mut order: Vec<u32> = (0..records.len() as u32).collect();
    order.sort_by_key(|&position| leaders[position as usize]);
    let clusters = order.chunk_by(|&a, &b| leaders[a as usize] == leaders[b as usize]);
    let sizes = clusters.map(|cluster| cluster.len() as u32).collect();
    (order.into_iter().map(|position| records[position as usize]).collect(), sizes)
}

impl Relinking<'_> {
    /// `records` are in the order of source and key, and `leaders` gives the first of each one's cluster.
    pub fn run(mut self, records: &[RecordId], leaders: &[u32]) -> Outcome {
        let old_sizes = self.dissolve(records);
        let raised = self.raise_ghosts();
        let arrivals = records.iter().copied().filter(|&record| self.links.id(record).is_none());
        let returning = self.ghosts.recognise(self.corpus, &arrivals.collect::<Vec<_>>(), self.threshold);

        let (members, sizes) = by_cluster(records, leaders);
        let clusters = || sizes.iter().scan(&members[..], |rest, &size| rest.split_off(..size as usize));

        let mut claims = Vec::new();
        for (cluster, members) in (0..).zip(clusters()) {
            let pasts = members.iter().filter_map(|&member| self.past(member, &returning));
            claims.extend(pasts.flat_map(|past| past.claims(cluster)));
        }
        let Grants { ids, merged } = grant::grant(claims, sizes.len(), |id| !self.links.is_live(id));
        let ids: Vec<GoldenId> = ids.into_iter().map(|id| id.unwrap_or_else(|| self.mint())).collect();
        let merged: HashMap<_, _> =
            merged.into_iter().map(|(id, cluster)| (id, ids[cluster as usize])).collect();

        let mut outcome = Outcome::default();
        for (members, &id) in clusters().zip(&ids) {
            let left = members.iter().filter_map(|&member| self.links.id(member));
            outcome
                .parted
                .extend(left.filter(|old| *old != id && merged.get(old) != Some(&id)).map(|old| (old, id)));
            let regrouped = self.seat(members, id, &merged, &returning, &mut outcome.relinked)
                || old_sizes.get(&id) != Some(&members.len());
            outcome.regrouped.extend(regrouped.then_some(id));
            let edited = || members.iter().any(|&member| self.edits.contains(member));
            if self.touch_all || regrouped || edited() {
                self.links.set_redirect(Retired { id, into: None });
                outcome.touched.push(id);
            }
        }
        outcome.touched.sort_unstable();
        outcome.parted.dedup();
        outcome.regrouped.sort_unstable();
        outcome.retired = self.retire(&old_sizes, &merged);
        outcome.redated = self.redate(&returning);
        self.settle_ghosts(raised, &returning, &mut outcome);
        outcome
    }

    fn mint(&mut self) -> GoldenId {
        self.links.last_id += 1;
        self.links.last_id
    }

    /// Frees the ids that are at stake, and gives the size that each had.
    fn dissolve(&mut self, records: &[RecordId]) -> HashMap<GoldenId, usize> {
        let mut sizes = HashMap::default();
        for &record in records.iter().chain(self.edits.records()) {
            if let Some(id) = self.links.id(record) {
                sizes.entry(id).or_insert_with(|| self.links.dissolve(id));
            }
        }
        sizes
    }

    /// Unlinks the records that were deleted or overwritten by another party, and leaves a ghost for each.
    fn raise_ghosts(&mut self) -> Vec<RecordId> {
        let (corpus, edits) = (&*self.corpus, self.edits);
        let mut departed = gather(edits.records(), |&record, departed| {
            if !corpus.records.is_live(record) {
                departed.push((record, Departure::Deleted));
            } else if is_another_party(corpus, edits.profile_before(record), corpus.profile(record)) {
                departed.push((record, Departure::Overwritten));
            }
        });
        departed.sort_unstable_by_key(|&(record, _)| corpus.records.order(record));
        let (mut raised, mut seen) = (Vec::new(), HashSet::default());
        for (record, departure) in departed {
            let (source, cells) = (self.corpus.records.source(record), edits.cells_before(record));
            if let Some(link) = self.links.link(record).filter(|link| seen.insert((link.id, source, cells))) {
                let number = self.ghosts.next_number(departure);
                let row = self.corpus.records.ghost_row(number);
                self.corpus.records.copy_cells(row, cells);
                self.corpus.records.copy_times(row, edits.times_before(record));
                self.ghosts.hold(row, number, source, link);
                raised.push(row);
            }
            self.links.leave(record);
        }
        self.ghosts.index(self.corpus);
        raised
    }

    fn past(&self, record: RecordId, returning: &HashMap<RecordId, RecordId>) -> Option<Past<'_>> {
        if let Some(id) = self.links.id(record) {
            let edited = self.edits.contains(record);
            return Some(Past { id, former: self.links.former(record), returning: false, edited });
        }
        let Link { id, former } = self.ghosts.link(*returning.get(&record)?);
        Some(Past { id: *id, former, returning: true, edited: false })
    }

    /// Links a cluster's members to `id`, and says whether any of them had another id, or none.
    fn seat(
        &mut self,
        members: &[RecordId],
        id: GoldenId,
        merged: &HashMap<GoldenId, GoldenId>,
        returning: &HashMap<RecordId, RecordId>,
        relinked: &mut Vec<RecordId>,
    ) -> bool {
        let leads_here = |other: &GoldenId| merged.get(other) == Some(&id);
        let pasts = || members.iter().filter_map(|&member| self.past(member, returning));
        let merges_now = pasts().any(|past| leads_here(&past.id));
        let is_merger = merges_now || pasts().any(|past| past.former.iter().any(leads_here));
        let mut regrouped = false;
        for &member in members {
            let mut former = Former::new();
            if let Some(past) = self.past(member, returning).filter(|_| is_merger) {
                former.extend(past.former.iter().copied().filter(|other| *other == id || leads_here(other)));
                if (leads_here(&past.id) || merges_now && past.id == id) && !former.contains(&past.id) {
                    former.push(past.id);
                }
            }
            let moved = self.links.id(member) != Some(id);
            if moved || self.links.former(member) != &former[..] {
                relinked.push(member);
            }
            regrouped |= moved;
            self.links.join(member, id, &former);
        }
        regrouped
    }

    /// Points each id that is no longer live, and each that led to one, at its party's live id.
    fn retire(
        &mut self,
        were_live: &HashMap<GoldenId, usize>,
        merged: &HashMap<GoldenId, GoldenId>,
    ) -> Vec<Retired> {
        let mut retired = Vec::new();
        for &id in were_live.keys().filter(|&&id| !self.links.is_live(id)) {
            let into = merged.get(&id).copied();
            let followers = self.links.leading_to(id).filter(|follower| !merged.contains_key(follower));
            retired.extend(followers.chain([id]).map(|id| Retired { id, into }));
        }
        let turned = merged
            .iter()
            .filter(|&(id, &into)| !were_live.contains_key(id) && self.links.redirect(*id) != Some(into));
        retired.extend(turned.map(|(&id, &into)| Retired { id, into: Some(into) }));
        retired.sort_unstable();
        retired.iter().for_each(|&retired| self.links.set_redirect(retired));
        retired
    }

    /// A row that returns to its source, as when a table is loaded again, has not changed the values that it had.
    fn redate(&mut self, returning: &HashMap<RecordId, RecordId>) -> Vec<RecordId> {
        let (records, mut redated) = (&mut self.corpus.records, Vec::new());
        for (&record, &ghost) in returning {
            if records.source(record) == self.ghosts.source(ghost) && records.date_from(record, ghost) {
                redated.push(record);
            }
        }
        redated.sort_unstable();
        redated
    }

    /// Drops the ghosts whose parties came back. One that came and went in this run is not reported.
    fn settle_ghosts(
        &mut self,
        raised: Vec<RecordId>,
        returning: &HashMap<RecordId, RecordId>,
        outcome: &mut Outcome,
    ) {
        let mut dropped: HashMap<_, _> =
            self.ghosts.drop(self.corpus, returning.values().copied()).into_iter().collect();
        let kept = raised.into_iter().filter(|row| dropped.remove(row).is_none());
        outcome.ghosts_added = kept.map(|row| self.ghosts.export(self.corpus, row)).collect();
        outcome.ghosts_dropped = dropped.into_values().collect();
        outcome.ghosts_dropped.sort_unstable();
    }
}
