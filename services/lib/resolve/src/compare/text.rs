//! Likeness of short folded texts.

use crate::profile::words;

/// The insertions, deletions, substitutions and transpositions between two texts, or `limit + 1`.
pub(crate) fn edits(a: &[u8], b: &[u8], limit: usize) -> usize {
    if a.len().abs_diff(b.len()) > limit {
        return limit + 1;
    }
    // Each byte that the other text lacks takes an edit, which rules out most pairs at once.
    let (in_a, in_b) = (byte_set(a), byte_set(b));
    let fewest = (in_a & !in_b).count_ones().max((in_b & !in_a).count_ones()) as usize;
    (fewest..=limit).find(|&allowed| within(a, b, allowed)).unwrap_or(limit + 1)
}

fn byte_set(text: &[u8]) -> u64 {
    text.iter().fold(0, |set, &byte| set | 1 << ((byte ^ (byte >> 1 & 32)) & 63))
}

pub(crate) fn within(a: &[u8], b: &[u8], allowed: usize) -> bool {
    if a.len().abs_diff(b.len()) > allowed {
        return false;
    }
    let shared = common_prefix(a, b);
    let (a, b) = (&a[shared..], &b[shared..]);
    if a.is_empty() || b.is_empty() {
        return true;
    }
    let Some(left) = allowed.checked_sub(1) else { return false };
    let transposed = a.len() > 1 && b.len() > 1 && a[0] == b[1] && a[1] == b[0];
    within(&a[1..], &b[1..], left)
        || within(&a[1..], b, left)
        || within(a, &b[1..], left)
        || transposed && within(&a[2..], &b[2..], left)
}

pub(crate) fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// Whether the shorter text starts the longer one, and has at least `least` bytes.
pub(crate) fn is_prefix(a: &[u8], b: &[u8], least: usize) -> bool {
    let shorter = a.len().min(b.len());
    shorter >= least && common_prefix(a, b) == shorter
}

pub(crate) fn share_a_word(a: &[u8], b: &[u8], least: usize) -> bool {
    (a.contains(&b' ') || b.contains(&b' '))
        && words(a).any(|word| word.len() >= least && words(b).any(|other| other == word))
}

pub(crate) fn same_but_for_spaces(a: &[u8], b: &[u8]) -> bool {
    let letter = |byte: &&u8| **byte != b' ';
    a.iter().filter(letter).eq(b.iter().filter(letter))
}

/// The first letter and the classes of the next consonants, so that texts that sound alike agree.
pub(crate) fn sound(text: &[u8]) -> u64 {
    const CLASSES: &[u8; 26] = b".bkt.bk..kklmm.bkrkt.b.k.k";
    let class = |byte: u8| match byte {
        b'a'..=b'z' => CLASSES[usize::from(byte - b'a')],
        b' ' => b'.',
        _ => byte,
    };
    let Some((&first, rest)) = text.split_first() else { return 0 };
    let (mut code, mut last) = (u64::from(first), class(first));
    for class in rest.iter().map(|&byte| class(byte)).filter(|&class| class != b'.') {
        if class != last && code >> 56 == 0 {
            code = code << 8 | u64::from(class);
        }
        last = class;
    }
    code
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn edits_agree_with_a_full_table() {
        let mut random = StdRng::seed_from_u64(1);
        let mut text = || -> String {
            (0..random.random_range(0..7)).map(|_| ['a', 'b', 'p', '0'][random.random_range(0..4)]).collect()
        };
        for _ in 0..20_000 {
            let (a, b) = (text(), text());
            assert_eq!(edits(a.as_bytes(), b.as_bytes(), 3), strsim::osa_distance(&a, &b).min(4), "{a} {b}");
        }
    }
}
