//! Forgetting a party.

use super::fixture::{Store, strangers};
use crate::model::fingerprint;

#[test]
fn a_frequency_goes_with_the_last_party_that_held_the_value() {
    let mut rows = strangers(3, 200);
    for row in &mut rows[..4] {
        let (name, rest) = row.split_once('|').unwrap();
        *row = format!("{} Quillfeather|{rest}", name.split(' ').next().unwrap());
    }
    let mut store = Store::people();
    rows.iter().enumerate().for_each(|(key, row)| store.stage(&format!("a{key}"), row));
    store.train();
    let is_listed = |store: &Store| {
        let lists = store.resolver.model().attributes.iter().flat_map(|model| [&model.values, &model.words]);
        lists.flatten().any(|&(hash, _)| hash == fingerprint(b"quillfeather"))
    };

    for name in ["a0", "a1", "a2", "a3"] {
        assert!(is_listed(&store));
        let party = store.resolver.party(store.id(name));
        store.delete(name);
        assert_eq!(store.resolver.forget(&party.ids).0.len(), 1);
    }
    assert!(!is_listed(&store));
}
