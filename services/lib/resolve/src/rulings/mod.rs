//! What stewards and applications have ruled, which outranks the model and the survivorship rules.
//!
//! A ruling names anchors, and not keys or ids. An anchor stays with its record through edits, leaves it
//! when the row is deleted or comes to describe someone else, and waits for the party to return.

mod carry;
mod constrain;
mod pins;

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use onefold_model::{GoldenId, Micros};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use self::pins::Pin;
use crate::clean::Cleaner;
use crate::corpus::Corpus;
use crate::identity::{Ghosts, Link, Links};
use crate::resolver::Resolver;
use crate::schema::Schema;
use crate::storage::RecordId;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// All the records are one party.
    Same,
    /// No record of one side is the same party as a record of the other.
    Apart,
    /// A steward's values, which stand until they are withdrawn.
    Set,
    /// An application's values. Where the latest change wins, a source's later one replaces them.
    Edit,
}

impl Verdict {
    /// What an explanation gives as the rule for its values.
    pub fn rule(self) -> &'static str {
        if self == Self::Edit { "edit" } else { "steward" }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ruling {
    /// A later ruling has a higher one.
    pub number: i64,
    pub verdict: Verdict,
    pub at: Micros,
    /// Anchors' numbers. Values go with the first anchor that has a record.
    pub sides: [Vec<i64>; 2],
    /// Fields' positions, with raw values. `None` empties the field.
    pub values: Vec<(usize, Option<String>)>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Anchor {
    pub number: i64,
    pub source: usize,
    pub key: String,
    /// While it has no record: the id and the values that its last one had.
    pub departed: Option<(GoldenId, Vec<Option<String>>)>,
}

/// By number. `None` stands for one that is gone.
#[derive(Debug, Default)]
pub struct RulingChanges {
    pub rulings: Vec<(i64, Option<Ruling>)>,
    pub anchors: Vec<(i64, Option<Anchor>)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Live(RecordId),
    /// A ghost's row.
    Departed(RecordId),
    /// Its record was left out of a partial restore.
    Unread,
}

struct Holder {
    place: Place,
    source: usize,
    key: String,
    /// Each ruling's number, and the side of it.
    rulings: SmallVec<[(i64, usize); 2]>,
}

pub(crate) struct Rulings {
    rulings: BTreeMap<i64, (Ruling, Vec<Pin>)>,
    anchors: HashMap<i64, Holder>,
    /// The anchors of live records, and of ghosts' rows.
    by_row: HashMap<RecordId, i64>,
    /// Apart from the ghosts that hold ids, which are thinned out, and raised only after clustering.
    departed: Ghosts,
    departures: usize,
    last_anchor: i64,
    /// Records that the next resolve must look at, although they have not changed.
    stirred: Vec<RecordId>,
    changed_rulings: BTreeSet<i64>,
    changed_anchors: BTreeSet<i64>,
}

impl Rulings {
    pub fn new(schema: &Schema) -> Self {
        let (rulings, anchors, by_row, stirred, changed_rulings, changed_anchors) = Default::default();
        let (departed, departures, last_anchor) = (Ghosts::new(schema), 0, 0);
        Self {
            rulings,
            anchors,
            by_row,
            departed,
            departures,
            last_anchor,
            stirred,
            changed_rulings,
            changed_anchors,
        }
    }

    /// The rulings on a record, each with the side that the record is on.
    fn on(&self, record: RecordId) -> impl Iterator<Item = (&Ruling, usize)> {
        let held = self.by_row.get(&record).into_iter().flat_map(|anchor| &self.anchors[anchor].rulings);
        held.map(|&(number, side)| (&self.rulings[&number].0, side))
    }

    fn records_at(&self, anchors: &[i64]) -> impl Iterator<Item = RecordId> {
        anchors.iter().filter_map(|anchor| match self.anchors.get(anchor)?.place {
            Place::Live(record) => Some(record),
            _ => None,
        })
    }

    fn records_of(&self, ruling: &Ruling) -> impl Iterator<Item = RecordId> {
        ruling.sides.iter().flat_map(|side| self.records_at(side))
    }

    fn stir(&mut self, number: i64) {
        let records: Vec<RecordId> = self.records_of(&self.rulings[&number].0).collect();
        self.stirred.extend(records);
    }

    pub fn take_stirred(&mut self) -> Vec<RecordId> {
        std::mem::take(&mut self.stirred)
    }

    /// The pairs of ids that are ruled apart, the lower first.
    pub fn apart_ids(&self, links: &Links) -> HashSet<(GoldenId, GoldenId)> {
        let mut pairs = HashSet::default();
        for (ruling, _) in self.rulings.values().filter(|(ruling, _)| ruling.verdict == Verdict::Apart) {
            let ids = |side: &Vec<i64>| -> BTreeSet<GoldenId> {
                self.records_at(side).filter_map(|record| links.id(record)).collect()
            };
            let [ours, theirs] = ruling.sides.each_ref().map(ids);
            pairs.extend(ours.iter().flat_map(|&a| theirs.iter().map(move |&b| (a.min(b), a.max(b)))));
        }
        pairs
    }

    fn anchor(&mut self, corpus: &Corpus, record: RecordId) -> i64 {
        *self.by_row.entry(record).or_insert_with(|| {
            self.last_anchor += 1;
            let (source, key) = (corpus.records.source(record), corpus.records.key(record).to_owned());
            let holder = Holder { place: Place::Live(record), source, key, rulings: SmallVec::new() };
            self.anchors.insert(self.last_anchor, holder);
            self.changed_anchors.insert(self.last_anchor);
            self.last_anchor
        })
    }

    /// Gives a ghost's row to an anchor. The row's values are set by the caller.
    fn depart(&mut self, corpus: &mut Corpus, anchor: i64, source: usize, id: GoldenId) -> RecordId {
        // Negative, since the ghosts that hold ids number their rows from 1. Even, as for a delete.
        let row = corpus.records.ghost_row(-2 * anchor);
        self.departed.hold(row, -2 * anchor, source, Link { id, former: Vec::new() });
        self.by_row.insert(row, anchor);
        self.departures += 1;
        row
    }

    fn vacate(&mut self, corpus: &mut Corpus, place: Place) {
        if let Place::Live(row) | Place::Departed(row) = place {
            self.by_row.remove(&row);
        }
        if let Place::Departed(row) = place {
            self.departed.drop(corpus, [row].into_iter());
            self.departures -= 1;
        }
    }

    /// An anchor lasts as long as any ruling names it.
    fn release(&mut self, corpus: &mut Corpus, anchor: i64, ruling: i64) {
        let Some(holder) = self.anchors.get_mut(&anchor) else { return };
        holder.rulings.retain(|held| held.0 != ruling);
        if holder.rulings.is_empty() {
            self.drop_anchor(corpus, anchor);
        }
    }

    fn drop_anchor(&mut self, corpus: &mut Corpus, anchor: i64) {
        if let Some(holder) = self.anchors.remove(&anchor) {
            self.vacate(corpus, holder.place);
            self.changed_anchors.insert(anchor);
        }
    }

    /// Ends a restore.
    pub fn index(&mut self, corpus: &mut Corpus) {
        self.departed.index(corpus);
    }
}

impl Resolver {
    /// Stages a ruling on resolved records. Its values are read as `source` would write them.
    pub fn rule(
        &mut self,
        (number, at): (i64, Micros),
        verdict: Verdict,
        sides: [&[RecordId]; 2],
        (source, values): (usize, Vec<(usize, Option<String>)>),
    ) {
        let sides = sides.map(|side| {
            // Values follow the first anchor, and an id follows the records that had it first.
            let mut side = side.to_vec();
            let has_moved = |record| self.links.former(record).first().copied().ne(&self.links.id(record));
            side.sort_by_key(|&record| !self.links.former(record).is_empty() && has_moved(record));
            side.into_iter().map(|record| self.rulings.anchor(&self.corpus, record)).collect()
        });
        self.restore_ruling(Ruling { number, verdict, at, sides, values }, source);
        self.rulings.changed_rulings.insert(number);
        self.rulings.stir(number);
    }

    /// Stages the end of a ruling.
    pub fn withdraw(&mut self, number: i64) {
        let Self { rulings, corpus, .. } = self;
        if !rulings.rulings.contains_key(&number) {
            return;
        }
        rulings.stir(number);
        rulings.changed_rulings.insert(number);
        for anchor in rulings.rulings.remove(&number).into_iter().flat_map(|held| held.0.sides.concat()) {
            rulings.release(corpus, anchor, number);
        }
    }

    /// Takes an erased party out of the rulings on it, and gives their numbers. One stays only if it
    /// still has other records on both its sides.
    pub fn forget_rulings(&mut self, records: &[RecordId], ids: &[GoldenId]) -> Vec<i64> {
        let rulings = &self.rulings;
        let rows: Vec<RecordId> = rulings.departed.having(ids).chain(records.iter().copied()).collect();
        let numbers: Vec<i64> = self.rulings_on(&rows).iter().map(|ruling| ruling.number).collect();
        let anchors: HashSet<i64> = rows.iter().filter_map(|row| rulings.by_row.get(row).copied()).collect();
        anchors.iter().for_each(|&anchor| self.rulings.drop_anchor(&mut self.corpus, anchor));
        for &number in &numbers {
            let Some((ruling, _)) = self.rulings.rulings.get_mut(&number) else { continue };
            ruling.sides.iter_mut().for_each(|side| side.retain(|anchor| !anchors.contains(anchor)));
            self.rulings.changed_rulings.insert(number);
            if ruling.sides.iter().any(Vec::is_empty) {
                self.withdraw(number);
            }
        }
        numbers
    }

    pub fn ruling(&self, number: i64) -> Option<&Ruling> {
        self.rulings.rulings.get(&number).map(|held| &held.0)
    }

    /// The live records on each side of a ruling.
    pub fn ruled_records(&self, ruling: &Ruling) -> [Vec<RecordId>; 2] {
        ruling.sides.each_ref().map(|side| self.rulings.records_at(side).collect())
    }

    pub fn cleaner(&self, source: usize) -> &Cleaner {
        self.corpus.records.cleaners.of(source)
    }

    /// Oldest first.
    pub fn rulings_on(&self, records: &[RecordId]) -> Vec<&Ruling> {
        let all = records.iter().flat_map(|&record| self.rulings.on(record));
        all.map(|(ruling, _)| (ruling.number, ruling)).collect::<BTreeMap<_, _>>().into_values().collect()
    }

    /// A ruling of this verdict, `Same` or `Apart`, that binds a record of `a` to one of `b`.
    pub fn ruling_between(&self, verdict: Verdict, a: &[RecordId], b: &[RecordId]) -> Option<i64> {
        let marks = |records: &[RecordId]| -> BTreeSet<(i64, usize)> {
            let all = records.iter().flat_map(|&record| self.rulings.on(record));
            let binding = all.filter(|(ruling, _)| ruling.verdict == verdict);
            binding.map(|(ruling, side)| (ruling.number, side)).collect()
        };
        let theirs = marks(b);
        let binds = |&(number, side): &(i64, usize)| {
            theirs.contains(&(number, 1 - side))
                || verdict == Verdict::Same && theirs.contains(&(number, side))
        };
        marks(a).into_iter().find(binds).map(|(number, _)| number)
    }

    /// What must be stored after a resolve.
    pub fn take_ruling_changes(&mut self) -> RulingChanges {
        let numbers = std::mem::take(&mut self.rulings.changed_rulings).into_iter();
        let anchors = std::mem::take(&mut self.rulings.changed_anchors).into_iter();
        let anchor = |number: i64| {
            let Holder { place, source, key, .. } = self.rulings.anchors.get(&number)?;
            let departed = match *place {
                Place::Departed(row) => Some(self.rulings.departed.export(&self.corpus, row)),
                _ => None,
            };
            let departed = departed.map(|ghost| (ghost.link.id, ghost.values));
            Some(Anchor { number, source: *source, key: key.clone(), departed })
        };
        RulingChanges {
            rulings: numbers.map(|number| (number, self.ruling(number).cloned())).collect(),
            anchors: anchors.map(|number| (number, anchor(number))).collect(),
        }
    }

    /// After the records, and before the rulings.
    pub fn restore_anchor(&mut self, Anchor { number, source, key, departed }: Anchor) {
        let Self { rulings, corpus, .. } = self;
        let place = match (departed, corpus.records.find(source, &key)) {
            (Some((id, values)), _) => {
                let row = rulings.depart(corpus, number, source, id);
                corpus.records.restore_values(row, source, &values);
                Place::Departed(row)
            }
            (None, Some(record)) => {
                rulings.by_row.insert(record, number);
                Place::Live(record)
            }
            (None, None) => Place::Unread,
        };
        rulings.last_anchor = rulings.last_anchor.max(number);
        rulings.anchors.insert(number, Holder { place, source, key, rulings: SmallVec::new() });
    }

    pub fn restore_ruling(&mut self, ruling: Ruling, source: usize) {
        for (side, anchors) in ruling.sides.iter().enumerate() {
            for anchor in anchors {
                if let Some(holder) = self.rulings.anchors.get_mut(anchor) {
                    holder.rulings.push((ruling.number, side));
                }
            }
        }
        let cleaner = self.corpus.records.cleaners.of(source);
        let pin = |(field, raw): &(usize, Option<String>)| {
            Pin::new(*field, self.entity.fields[*field].kind, raw.as_deref(), cleaner)
        };
        let pins = ruling.values.iter().map(pin).collect();
        self.rulings.rulings.insert(ruling.number, (ruling, pins));
    }
}
