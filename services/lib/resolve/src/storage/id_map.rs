//! A value for each golden id. Ids come in runs, so pages of them take half the memory of a hash table, and
//! a pass in their order reads memory in order.

use foldhash::HashMap;
use onefold_model::GoldenId;

const PAGE: GoldenId = 256;

pub struct IdMap<T> {
    pages: HashMap<GoldenId, Box<[Option<T>; PAGE as usize]>>,
}

impl<T> Default for IdMap<T> {
    fn default() -> Self {
        Self { pages: HashMap::default() }
    }
}

impl<T: Copy> IdMap<T> {
    pub fn get(&self, id: GoldenId) -> Option<T> {
        self.pages.get(&id.div_euclid(PAGE))?[id.rem_euclid(PAGE) as usize]
    }

    pub fn slot(&mut self, id: GoldenId) -> &mut Option<T> {
        let page = self.pages.entry(id.div_euclid(PAGE)).or_insert_with(|| Box::new([None; _]));
        &mut page[id.rem_euclid(PAGE) as usize]
    }

    /// Ascending.
    pub fn ids(&self) -> impl Iterator<Item = GoldenId> {
        let mut pages: Vec<_> = self.pages.iter().collect();
        pages.sort_unstable_by_key(|&(number, _)| number);
        pages.into_iter().flat_map(|(number, page)| {
            (number * PAGE..).zip(page.iter()).filter(|(_, slot)| slot.is_some()).map(|(id, _)| id)
        })
    }
}
