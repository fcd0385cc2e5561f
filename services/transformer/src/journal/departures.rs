//! The cells of rows that are gone. A row that has only left its source's `where` still holds what was
//! written, so they are needed if it returns, and for the way back.

use foldhash::HashMap;
use onefold_model::GoldenId;
use onefold_store::{Delta, Departure, WrittenCell};

/// A source and a key.
type Place = (usize, String);

#[derive(Default)]
pub struct Departures {
    rows: HashMap<Place, (Vec<WrittenCell>, Departure)>,
    /// Rows that have left or returned since the last commit, each with the id that it left.
    moved: HashMap<Place, Option<GoldenId>>,
}

impl Departures {
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn restore(&mut self, (source, key): (usize, &str), cells: Vec<WrittenCell>, departure: Departure) {
        self.rows.insert((source, key.to_owned()), (cells, departure));
    }

    /// A row that has only just returned has no `id` yet.
    pub fn leave(
        &mut self,
        (source, key): (usize, &str),
        cells: Vec<WrittenCell>,
        id: Option<GoldenId>,
        hash: i64,
    ) {
        let left = self.moved.entry((source, key.to_owned())).or_default();
        *left = id.or(*left);
        if let Some(id) = left.filter(|_| cells.iter().any(WrittenCell::is_written)) {
            self.restore((source, key), cells, Departure { id, hash });
        }
    }

    /// The cells of a row that has returned. `held` is its back-reference.
    pub fn arrive(
        &mut self,
        (source, key): (usize, &str),
        held: GoldenId,
        hash: impl FnOnce() -> i64,
    ) -> Vec<WrittenCell> {
        let found = (!self.is_empty()).then(|| self.rows.remove_entry(&(source, key.to_owned()))).flatten();
        let Some((place, (cells, left))) = found else { return Vec::new() };
        self.moved.insert(place, Some(left.id));
        if left.is_of(held, hash()) { cells } else { Vec::new() }
    }

    /// It only clears the entry of a row that has returned, so call it before those are written.
    pub fn save(&mut self, sources: &[String], delta: &mut Delta) {
        for place in std::mem::take(&mut self.moved).into_keys() {
            let (cells, left) =
                self.rows.get(&place).map_or((&[][..], None), |(cells, left)| (cells, Some(*left)));
            delta.set_written(&sources[place.0], &place.1, cells, left);
        }
    }

    /// Gives the ids that they had left.
    pub fn forget(&mut self, is_due: impl Fn(GoldenId) -> bool) -> Vec<GoldenId> {
        self.rows.extract_if(|_, (_, left)| is_due(left.id)).map(|(_, (_, left))| left.id).collect()
    }
}
