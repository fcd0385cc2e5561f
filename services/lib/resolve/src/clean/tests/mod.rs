use onefold_model::{FieldType, Region};

use super::lexicon::List;
use super::*;

fn cleaner(region: Region) -> Cleaner {
    Cleaner::new(region, &Dictionaries::default())
}

/// Each case's type, region, input and expected description.
fn cases() -> impl Iterator<Item = (FieldType, Region, &'static str, &'static str)> {
    let mut heading = (FieldType::Text, Region::Neutral);
    include_str!("cases.txt").lines().filter(|line| !line.is_empty() && !line.starts_with("# ")).filter_map(
        move |line| {
            if let Some(names) = line.strip_prefix('[') {
                let (kind, region) = names.trim_end_matches(']').split_once(' ').unwrap();
                heading = (kind.parse().unwrap(), region.parse().unwrap());
                return None;
            }
            let (input, expected) = line.split_once(" => ").unwrap();
            Some((heading.0, heading.1, input, expected))
        },
    )
}

fn describe(cleaned: &Cleaned, with_parts: bool) -> String {
    let parts = cleaned.parts().filter(|_| with_parts).map(|(name, text)| format!(" | {name}={text}"));
    match cleaned.status {
        Status::Valid => format!("{}{}", cleaned.value, parts.collect::<String>()),
        Status::Empty => "empty".to_owned(),
        Status::Filler => "filler".to_owned(),
        Status::Invalid(_) => format!("! {}", cleaned.value).trim_end().to_owned(),
    }
}

#[test]
fn each_case_cleans_as_listed() {
    let wrong = cases().filter_map(|(kind, region, input, expected)| {
        let found = describe(&cleaner(region).clean(kind, input), expected.contains(" | "));
        (found != expected).then(|| format!("{kind} {region} {input:?}: {found:?}, not {expected:?}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

/// A golden value that is written back and read again must not change.
#[test]
fn a_clean_value_stays_as_it_is() {
    let changed = cases().filter_map(|(kind, region, input, _)| {
        let once = cleaner(region).clean(kind, input);
        let twice = cleaner(region).clean(kind, &once.value);
        (once.is_valid() && (twice.value != once.value || !twice.is_valid()))
            .then(|| format!("{kind} {once:?} {twice:?}\n"))
    });
    let changed: String = changed.collect();
    assert!(changed.is_empty(), "{changed}");
}

#[test]
fn spliced_text_never_panics_or_leaves_control_characters() {
    let inputs: Vec<Vec<char>> = cases().map(|(_, _, input, _)| input.chars().collect()).collect();
    let odd: Vec<char> = "\0\u{1f}\n\t ,.-/#'\"()İßǅ\u{301}快٣😀+@:eE0".chars().collect();
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % limit
    };
    for _ in 0..4000 {
        let mut text = Vec::<char>::new();
        for _ in 0..=below(3) {
            let input = &inputs[below(inputs.len())];
            let start = below(input.len()) * below(2);
            text.extend(&input[start..input.len() - below(input.len() - start) * below(2)]);
        }
        (0..below(3)).for_each(|_| text.insert(below(text.len() + 1), odd[below(odd.len())]));
        let (text, cleaner) = (String::from_iter(text), cleaner(Region::ALL[below(Region::ALL.len())]));
        for &kind in FieldType::ALL {
            let cleaned = cleaner.clean(kind, &text);
            let allowed =
                |letter: char| !letter.is_control() || (kind == FieldType::Text && "\n\t".contains(letter));
            assert!(cleaned.value.chars().all(allowed), "{kind} {text:?}");
            assert!(!cleaned.is_valid() || !cleaned.value.is_empty(), "{kind} {text:?}");
        }
    }
}

#[test]
fn spacing_and_invisible_characters_are_tidied() {
    let cleaner = cleaner(Region::Cz);
    assert_eq!(cleaner.clean(FieldType::FamilyName, "\u{feff} Nova\u{301}\0k\u{a0}").value, "Novák");
    assert_eq!(cleaner.clean(FieldType::Text, " a\r\n\tb  c\0 ").value, "a\n\tb  c");
    assert_eq!(cleaner.clean(FieldType::Address, "Dlouhá 5\r\nZlín").part("city"), Some("Zlín"));
    assert_eq!(cleaner.clean(FieldType::City, " \t\0").status, Status::Empty);
    assert!(matches!(cleaner.clean(FieldType::City, &"a ".repeat(600)).status, Status::Invalid(_)));
    assert_eq!(fold("  O’Brien-Groß, Łukáš! "), "obrien gross lukas");
    assert_eq!(fold("  O'Brien--Gross, Lukas! "), "obrien gross lukas");
}

#[test]
fn only_real_checksums_count_as_checksums() {
    let checksummed = |region, id| cleaner(region).clean(FieldType::NationalId, id).checksummed;
    assert!(checksummed(Region::Cz, "690615/1230") && checksummed(Region::Fi, "131052-308T"));
    assert!(!checksummed(Region::Cz, "480229/456") && !checksummed(Region::Us, "590-10-4972"));
    assert!(!checksummed(Region::Cz, "690615/1231"));
}

#[test]
fn a_regions_own_names_come_before_foreign_ones() {
    let (czech, american) = (cleaner(Region::Cz), cleaner(Region::Us));
    assert_eq!(czech.given_name_roots("honza"), ["jan"]);
    assert_eq!(czech.given_name_roots("bob"), ["robert"]);
    assert!(american.given_name_roots("al").len() > 2 && american.given_name_roots("zorba").is_empty());
}

#[test]
fn the_built_in_lists_pass_the_checks_on_users_lists() {
    for list in List::ALL {
        Dictionaries::default().add(list.file_name(), list.built_in()).unwrap();
    }
}

#[test]
fn users_extend_the_lists() {
    let mut dictionaries = Dictionaries::default();
    dictionaries.add("fillers.txt", "walk-in customer\n[DE]\nLaufkunde").unwrap();
    dictionaries.add("street_types.txt", "Crest = Cr").unwrap();
    let cleaner = Cleaner::new(Region::Gb, &dictionaries);
    assert_eq!(cleaner.clean(FieldType::PersonName, "Walk In Customer").status, Status::Filler);
    assert!(cleaner.clean(FieldType::PersonName, "Laufkunde").is_valid());
    assert_eq!(cleaner.clean(FieldType::Street, "4 Mill Cr").value, "4 Mill Crest");
    let error = dictionaries.add("booleans.txt", "# ours\nsure = aye").unwrap_err();
    assert!(error.to_string().starts_with("booleans.txt, line 2: "), "{error}");
}

#[test]
fn the_reference_fills_in_a_postcode_only_when_it_is_sure() {
    let mut dictionaries = Dictionaries::default();
    for (street, city, postcode) in [
        ("Dlouhá", "Praha", "110 00"),
        ("Vinohradská", "Praha", "12000"),
        ("Vinohradská", "Praha", "13055"),
        ("", "Telč", "58856"),
    ] {
        dictionaries.add_place(street, city, postcode);
    }
    let cleaner = Cleaner::new(Region::Cz, &dictionaries);
    let find = |street, city, postcode| {
        let (street, postcode) =
            (cleaner.clean(FieldType::Street, street), cleaner.clean(FieldType::Postcode, postcode));
        cleaner.postcode_for(Some(&street), &cleaner.clean(FieldType::City, city), Some(&postcode))
    };
    assert_eq!(find("ul. Dlouha 5", "Praha 1", ""), Some("11000"));
    assert_eq!(find("Dlouhá 5", "Praha", "60200"), Some("11000"));
    assert_eq!(find("Dlouhá 5", "Praha", "11000"), None);
    assert_eq!(find("Krátká 5", "Praha", "16000"), None);
    assert_eq!(find("Vinohradská 5", "Praha", ""), None);
    assert_eq!(find("Vinohradská 5", "Praha", "21000"), Some("12000"));
    assert_eq!(find("Krátká 5", "Telč", ""), Some("58856"));
}
