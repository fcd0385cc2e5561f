//! Work sizes for rayon. A small job runs on the calling thread, since waking another costs more.

use rayon::prelude::*;

/// Items whose results are held at once, before they are stored.
pub(crate) const WAVE: usize = 1 << 16;

const CHUNK: usize = 128;

/// The fewest items worth a thread, where each costs about `cost` records' work.
pub(crate) fn grain(cost: usize) -> usize {
    CHUNK.div_ceil(cost.max(1))
}

pub(crate) fn chunks<T: Sync>(items: &[T]) -> impl IndexedParallelIterator<Item = &[T]> {
    items.par_chunks((items.len() / 256).max(CHUNK))
}

/// Gathers what `each` pushes for every item, in the items' order.
pub(crate) fn gather<T: Sync, R: Send>(items: &[T], each: impl Fn(&T, &mut Vec<R>) + Sync) -> Vec<R> {
    let run = |chunk: &[T]| {
        let mut found = Vec::new();
        chunk.iter().for_each(|item| each(item, &mut found));
        found
    };
    join(chunks(items).map(run).collect())
}

pub(crate) fn join<R>(parts: Vec<Vec<R>>) -> Vec<R> {
    let mut all = Vec::with_capacity(parts.iter().map(Vec::len).sum());
    parts.into_iter().for_each(|part| all.extend(part));
    all
}
