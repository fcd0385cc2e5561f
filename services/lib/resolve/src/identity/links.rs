//! Which golden id each record has, and where retired ids lead.

use std::collections::BTreeSet;

use foldhash::HashMap;
use onefold_model::GoldenId;
use smallvec::SmallVec;

use crate::storage::{IdMap, RecordId};

pub(crate) type Former = SmallVec<[GoldenId; 2]>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Link {
    pub id: GoldenId,
    /// The ids that the record held when merges came, earliest first, for taking back in a split.
    /// `id` is among them if the record held it already.
    pub former: Vec<GoldenId>,
}

/// An id that is not live.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Retired {
    pub id: GoldenId,
    /// The live id that it leads to, or `None` if the party is gone.
    pub into: Option<GoldenId>,
}

const NO_ID: GoldenId = 0;

#[derive(Default)]
pub(crate) struct Links {
    ids: Vec<GoldenId>,
    /// The members of an id form a ring.
    next: Vec<RecordId>,
    /// One member of each live id.
    heads: IdMap<RecordId>,
    former: HashMap<RecordId, Former>,
    redirects: HashMap<GoldenId, GoldenId>,
    /// The same, by target.
    redirected: BTreeSet<(GoldenId, GoldenId)>,
    pub last_id: GoldenId,
}

impl Links {
    pub fn id(&self, record: RecordId) -> Option<GoldenId> {
        self.ids.get(record.index()).copied().filter(|&id| id != NO_ID)
    }

    pub fn former(&self, record: RecordId) -> &[GoldenId] {
        self.former.get(&record).map_or(&[], |former| former)
    }

    pub fn link(&self, record: RecordId) -> Option<Link> {
        Some(Link { id: self.id(record)?, former: self.former(record).to_vec() })
    }

    pub fn is_live(&self, id: GoldenId) -> bool {
        self.heads.get(id).is_some()
    }

    /// Ascending.
    pub fn live_ids(&self) -> impl Iterator<Item = GoldenId> {
        self.heads.ids()
    }

    /// Whether a linked record is its id's only member.
    pub fn is_alone(&self, record: RecordId) -> bool {
        self.next[record.index()] == record
    }

    /// In no particular order.
    pub fn members(&self, id: GoldenId) -> impl Iterator<Item = RecordId> {
        let head = self.heads.get(id);
        std::iter::successors(head, move |record| {
            Some(self.next[record.index()]).filter(|&next| Some(next) != head)
        })
    }

    /// Makes the id not live, and counts its members. Each must then `join` an id or `leave`.
    pub fn dissolve(&mut self, id: GoldenId) -> usize {
        let size = self.members(id).count();
        *self.heads.slot(id) = None;
        size
    }

    pub fn join(&mut self, record: RecordId, id: GoldenId, former: &[GoldenId]) {
        if self.ids.len() <= record.index() {
            self.ids.resize(record.index() + 1, NO_ID);
            self.next.resize(record.index() + 1, record);
        }
        let head = *self.heads.slot(id).get_or_insert(record);
        self.ids[record.index()] = id;
        self.next[record.index()] = record;
        self.next.swap(record.index(), head.index());
        if former.is_empty() {
            self.former.remove(&record);
        } else {
            self.former.insert(record, former.into());
        }
    }

    pub fn leave(&mut self, record: RecordId) {
        if let Some(id) = self.ids.get_mut(record.index()) {
            *id = NO_ID;
            self.former.remove(&record);
        }
    }

    pub fn redirect(&self, id: GoldenId) -> Option<GoldenId> {
        self.redirects.get(&id).copied()
    }

    pub fn leading_to(&self, id: GoldenId) -> impl Iterator<Item = GoldenId> {
        self.redirected.range((id, GoldenId::MIN)..=(id, GoldenId::MAX)).map(|&(_, from)| from)
    }

    /// An id that leads nowhere takes no memory.
    pub fn set_redirect(&mut self, Retired { id, into }: Retired) {
        if let Some(old) = self.redirects.remove(&id) {
            self.redirected.remove(&(old, id));
        }
        if let Some(into) = into {
            self.redirects.insert(id, into);
            self.redirected.insert((into, id));
        }
    }
}
