//! The stored records as SQL, for jobs that import a source.

use itertools::Itertools;
use onefold_sql::quoted;

/// A query for an entity's linked source rows: `_source`, `_key`, `_id`, and these fields as they were read.
/// Each field's place is looked up as the query runs, since a change of the config moves it.
pub fn records_query(entity: &str, fields: &[&str], on_postgres: bool) -> String {
    let [records, links] = ["records", "links"].map(|part| crate::table(entity, part));
    let (list, place, values, once) = match on_postgres {
        // `jsonb` refuses a NUL, and the offset has each row parsed only once.
        true => (
            "jsonb_array_elements_text(e.fields::jsonb) WITH ORDINALITY f",
            "f.ordinality::integer - 1",
            r"replace(r.fields, '\u0000', '\ufffd')::jsonb",
            " OFFSET 0",
        ),
        false => ("json_each(e.fields) f", "f.key", "r.fields", ""),
    };
    let field = |name: &&str| {
        let found = format!("e.name = '{entity}' AND f.value = '{name}'");
        format!(
            "_values ->> (SELECT {place} FROM onefold_entities e, {list} WHERE {found}) AS {}",
            quoted(name)
        )
    };
    format!(
        "SELECT _source, _key, _id,\n    {}\n  FROM (SELECT r.source AS _source, r.key AS _key, l.id AS _id, \
         {values} AS _values\n    FROM {records} r JOIN {links} l ON l.key = r.key AND l.source = r.source{once}) AS r",
        fields.iter().map(field).join(",\n    ")
    )
}
