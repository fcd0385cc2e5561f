//! Organisations' names: legal forms, abbreviations and dotted acronyms.

use compact_str::CompactString;
use onefold_model::FieldType;

use super::Cleaned;
use super::lexicon::{Lexicon, List};
use super::text::{self, Words, push_proper, push_word};

pub(super) fn clean(lexicon: &Lexicon, text: &str) -> Cleaned {
    let mut words: Words =
        text.split_inclusive([' ', ',']).map(str::trim).filter(|word| !word.is_empty()).collect();
    let legal_form = take_legal_form(lexicon, &mut words);
    let name = standard_name(lexicon, &words, text::is_mixed_case(text));
    if name.is_empty() {
        return Cleaned::invalid(text, "holds no name");
    }
    Cleaned::valid(text::join(&[&name, &legal_form])).with_parts(FieldType::OrgName, &[&name, &legal_form])
}

/// Takes the legal form off the end ("Acme Co., Ltd.") or, failing that, the start ("Oy Acme").
fn take_legal_form(lexicon: &Lexicon, words: &mut Words) -> CompactString {
    let forms = lexicon.list(List::LegalForms);
    let mut found = CompactString::default();
    while let Some((entry, length)) = forms.trailing(words.get(1..).unwrap_or_default(), 6) {
        let start = words.len() - length;
        let marked = words[start - 1].ends_with(',') || words[start].contains('.');
        // "Smith & Co" is a name, and "Day Spa" is no Italian company.
        if matches!(text::key(words[start - 1]).as_str(), "and" | "the")
            || words[start - 1] == "&"
            || (entry.doubtful && entry.is_foreign() && !marked)
        {
            break;
        }
        found = text::join(&[entry.standard(), &found]);
        words.truncate(start);
    }
    if let [first, _, ..] = words[..]
        && let Some(entry) = forms.get(first)
        && !entry.is_foreign()
        && matches!(entry.standard(), "Oy" | "Ab" | "Ky" | "Tmi")
    {
        words.remove(0);
        found = text::join(&[entry.standard(), &found]);
    }
    found
}

fn standard_name(lexicon: &Lexicon, words: &[&str], cased: bool) -> CompactString {
    let is_initial =
        |word: &&str| word.trim_end_matches([',', '.']).chars().count() == 1 && text::has_letter(word);
    let spelt_out = words.len() > 1 && words.iter().all(is_initial);
    let mut name = CompactString::default();
    for (at, word) in words.iter().enumerate() {
        let bare = word.trim_matches([',', '"', '„', '“', '”']);
        let dotted = bare.matches('.').count() > usize::from(bare.ends_with('.'))
            && bare.split('.').all(|piece| piece.chars().count() <= 1 && !text::has_digit(piece));
        let listed = lexicon.list(List::OrgWords).standard(bare).filter(|_| words.len() > 1);
        if spelt_out || dotted {
            if !spelt_out {
                text::space(&mut name);
            }
            name.extend(bare.chars().filter(|letter| *letter != '.').flat_map(char::to_uppercase));
        } else if let Some(standard) = listed.filter(|standard| text::is_capitalised(standard) || !cased) {
            if at == 0 { push_proper(&mut name, standard) } else { push_word(&mut name, standard) }
        } else if cased {
            push_word(&mut name, bare);
        } else if is_acronym(bare, words.len()) {
            push_word(&mut name, &bare.to_uppercase());
        } else if !bare.is_empty() {
            push_proper(&mut name, bare);
        }
    }
    name.trim_end_matches([' ', '-']).into()
}

/// For a name typed in one case: "IBM" and "KPMG" are acronyms, "ACME" is a word.
fn is_acronym(word: &str, words_in_name: usize) -> bool {
    let key = text::key(word);
    let unpronounceable =
        key.len() <= 5 && !key.contains(['a', 'e', 'i', 'o', 'u', 'y']) && !word.ends_with('.');
    (unpronounceable && !text::starts_with_digit(word)) || (words_in_name == 1 && key.len() <= 3)
}
