//! Messages, keys, the config, word lists and single values.

use std::path::Path;
use std::sync::LazyLock;

use jiff::tz::TimeZone;
use onefold_calls::{Call, decode, encode};
use onefold_model::{Config, FieldType, Origin, PushSource, Region, key};
use onefold_resolve::clean::{Cleaner, Dictionaries, fold};
use onefold_transformer::decoders;

const PUSHED: &str = r#"
    broker = "amqp://nowhere"

    [entities.client.fields]
    name = "person_name"
    city = "city"
    flat = "text"

    [sources.web]
    entity = "client"
    capture = "push"
    key = ["shop", "id"]
    nulls = ["-"]

    [sources.web.fields]
    name = ["first", "last"]
    city = "address.city"
    flat = { column = "address.street", extract = '/(\d+)' }
"#;

static SOURCE: LazyLock<PushSource> = LazyLock::new(|| {
    let source = parse(PUSHED).expect("the config is sound").sources.remove(0);
    let Origin::Push(origin) = &source.origin else { panic!("the source is not pushed") };
    source.with_origin(origin.clone())
});

static CLEANERS: LazyLock<Vec<Cleaner>> = LazyLock::new(|| {
    Region::ALL.iter().map(|&region| Cleaner::new(region, &Dictionaries::default())).collect()
});

/// A body on `onefold.changes`: an agent's batch, or else pushed JSON.
pub fn messages(input: &[u8]) -> Option<()> {
    if let Some((_, rows, grid)) = decoders::change_batch(input) {
        assert_eq!(grid.into_lengths().1, rows.lengths);
        return Some(());
    }
    decoders::pushed_rows(input)
        .into_iter()
        .map(|row| decoders::pushed_row(&SOURCE, row).ok().map(drop))
        .max()?
}

/// What the API asks of a transformer, which must mean the same when it is passed on.
pub fn calls(input: &[u8]) -> Option<()> {
    let written = encode(&decode::<Call>(input).ok()?);
    assert_eq!(decode::<Call>(&written).map(|call| encode(&call)).ok(), Some(written));
    Some(())
}

/// Any parts survive being joined into a key, and any key that splits has that many parts. The
/// text is also read as an audit stamp, which comes with each key.
pub fn keys(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    onefold_legacy::decoders::parse_stamp(text, &TimeZone::UTC);
    let parts: Vec<&str> = text.split(',').collect();
    assert!(key::split(&key::join(&parts), parts.len()).is_some_and(|split| split == parts));
    for columns in 1..4 {
        assert!(key::split(text, columns).is_none_or(|parts| parts.len() == columns));
    }
    Some(())
}

pub fn config(input: &[u8]) -> Option<()> {
    let config = parse(str::from_utf8(input).ok()?)?;
    config.sources.iter().filter_map(|source| source.as_table()).for_each(|source| _ = source.fingerprint());
    Some(())
}

pub fn parse(text: &str) -> Option<Config> {
    let variable = |name: &str| name.ends_with("PASSWORD").then(|| "p@ss/w:rd".to_owned());
    Config::parse(text, Path::new("/nowhere/onefold.toml"), &variable).ok()
}

/// One value as every type. Its length chooses the region.
pub fn cleaning(input: &[u8]) -> Option<()> {
    let (text, cleaner) = (str::from_utf8(input).ok()?, &CLEANERS[input.len() % CLEANERS.len()]);
    for &kind in FieldType::ALL {
        let cleaned = cleaner.clean(kind, text);
        // The store's columns of dates take nothing else.
        let is_date = matches!(kind, FieldType::Date | FieldType::BirthDate);
        assert!(!is_date || !cleaned.is_valid() || cleaned.value.parse::<jiff::civil::Date>().is_ok());
        cleaned.parts().for_each(|(_, part)| _ = fold(part));
    }
    Some(())
}

/// A word list's name on the first line, and then its text. Its words are also places, and values to clean.
pub fn dictionaries(input: &[u8]) -> Option<()> {
    let (name, text) = str::from_utf8(input).ok()?.split_once('\n')?;
    let mut dictionaries = Dictionaries::default();
    dictionaries.add(&format!("{name}.txt"), text).ok()?;
    let words: Vec<&str> = text.split(['=', ',', '\n']).take(6).collect();
    words
        .as_chunks()
        .0
        .iter()
        .for_each(|[street, city, postcode]| dictionaries.add_place(street, city, postcode));
    let cleaner = Cleaner::new(Region::ALL[input.len() % Region::ALL.len()], &dictionaries);
    for &kind in FieldType::ALL {
        cleaner.clean(kind, &words.join(" "));
    }
    Some(())
}
