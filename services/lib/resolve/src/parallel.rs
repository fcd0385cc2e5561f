//! Keeps the cores and their caches busy. A small job runs on the calling thread, since waking another costs more.

use rayon::prelude::*;

/// Items whose results are held at once, before they are stored.
pub(crate) const WAVE: usize = 1 << 16;

/// Items whose memory is fetched together.
pub(crate) const AHEAD: usize = 32;

/// Records or parties whose values fit in the cache together.
pub(crate) const FEW: usize = 16;

const CHUNK: usize = 128;

/// The fewest items worth a thread, where each costs about `cost` records' work.
pub(crate) fn grain(cost: usize) -> usize {
    CHUNK.div_ceil(cost.max(1))
}

pub(crate) fn chunks<T: Sync>(items: &[T]) -> impl IndexedParallelIterator<Item = &[T]> {
    items.par_chunks((items.len() / 256).max(CHUNK))
}

/// For results that are kept as each chunk made them.
pub(crate) fn large_chunks<T: Sync>(items: &[T]) -> impl IndexedParallelIterator<Item = &[T]> {
    items.par_chunks((items.len() / (4 * rayon::current_num_threads())).max(CHUNK))
}

/// Gathers what `each` pushes for every item, in the items' order.
pub(crate) fn gather<T: Sync, R: Send>(items: &[T], each: impl Fn(&T, &mut Vec<R>) + Sync) -> Vec<R> {
    gather_warm(items, |_| {}, each)
}

pub(crate) fn join<R>(parts: Vec<Vec<R>>) -> Vec<R> {
    let mut all = Vec::with_capacity(parts.iter().map(Vec::len).sum());
    parts.into_iter().for_each(|part| all.extend(part));
    all
}

/// Asks for a value that will soon be needed. Nothing waits for it, so the cache misses of a run of these
/// overlap, where the work itself would take them one at a time.
#[inline]
pub(crate) fn warm<T>(value: Option<&T>) {
    if let Some(value) = value {
        prefetch_index::prefetch_index(std::slice::from_ref(value), 0);
    }
}

/// The items, a few of which at a time are first given to `warm`.
pub fn warming<T>(items: &[T], warm: impl Fn(&[T])) -> impl Iterator<Item = &T> {
    items.chunks(FEW).inspect(move |few| warm(few)).flatten()
}

/// Calls `each` on every item, and `prepare` on it a few items earlier.
#[inline]
fn each_warm<T>(items: &[T], ahead: usize, prepare: impl Fn(&T), mut each: impl FnMut(&T)) {
    let mut groups = items.chunks(ahead);
    groups.next().into_iter().flatten().for_each(&prepare);
    for few in items.chunks(ahead) {
        groups.next().into_iter().flatten().for_each(&prepare);
        few.iter().for_each(&mut each);
    }
}

/// Like `gather`, but calls `prepare` on a few items at a time before `each`, to `warm` what they need.
pub(crate) fn gather_warm<T: Sync, R: Send>(
    items: &[T],
    prepare: impl Fn(&T) + Sync,
    each: impl Fn(&T, &mut Vec<R>) + Sync,
) -> Vec<R> {
    let run = |chunk: &[T]| {
        let mut found = Vec::new();
        each_warm(chunk, AHEAD / 2, &prepare, |item| each(item, &mut found));
        found
    };
    join(chunks(items).map(run).collect())
}
