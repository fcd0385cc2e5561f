use std::path::Path;

use super::Config;
use crate::{Database, Input, Rule};

const EXAMPLE: &str = r#"
store = "postgres://onefold:${PASSWORD}@golden-db/golden"

[entities.client]
region = "CZ"

[entities.client.fields]
name  = "person_name"
phone = { type = "phone", survive = "priority", sources = ["bank"] }
city  = "city"

[sources.bank]
entity  = "client"
url     = "sqlite:bank.db"
table   = "client"
key     = "id"
capture = "sweep"
backref = "final_id"

[sources.bank.joins.town]
from = "address"
on   = { town_id = "id" }

[sources.bank.joins.address]
on = { address_id = "id" }

[sources.bank.fields]
name = ["first", "last"]
city = "town.name"
"#;

fn parse(text: &str) -> Result<Config, String> {
    let variable = |name: &str| (name == "PASSWORD").then(|| "p@ss/w:rd".to_owned());
    Config::parse(text, Path::new("/etc/onefold/onefold.toml"), &variable).map_err(|error| error.to_string())
}

#[test]
fn reads_entities_sources_and_chained_joins() {
    let config = parse(EXAMPLE).unwrap();
    assert_eq!(config.entities[0].fields[1].survive.as_ref().unwrap().rule, Rule::Priority);
    let bank = config.sources[0].as_table().unwrap();
    assert_eq!(bank.origin.database, Database::Sqlite("/etc/onefold/bank.db".into()));
    let joins: Vec<_> = bank.origin.joins.iter().map(|join| (join.name.as_str(), join.from)).collect();
    assert_eq!(joins, [("address", None), ("town", Some(0))]);
    assert!(matches!(&bank.fields[1].inputs[..], [Input::Column(column)] if column.join == Some(1)));
}

#[test]
fn a_password_is_taken_literally_and_never_printed() {
    let config = parse(EXAMPLE).unwrap();
    let Database::Postgres(url) = &config.store else { panic!("not PostgreSQL") };
    assert_eq!(url.expose().password(), Some("p%40ss%2Fw%3Ard"));
    assert_eq!(config.store.to_string(), "postgres://onefold@golden-db/golden");
    assert!(!format!("{config:?}").contains("%40ss"));
}

#[test]
fn errors_name_the_line_and_the_remedy() {
    for (from, to, expected) in [
        (
            "backref =",
            "bakref =",
            "line 18: sources.bank.bakref: unknown key `bakref`; did you mean `backref`?",
        ),
        ("\"person_name\"", "\"persn_name\"", "line 8: entities.client.fields.name: unknown field type"),
        ("${PASSWORD}", "${SECRET}", "line 2: store: the environment variable SECRET is not set"),
        (
            "db/golden",
            "db/golden?currentSchema=crm",
            "line 2: store: the parameter `currentSchema` would have no",
        ),
        ("\"sweep\"", "\"audit\"", "line 12: sources.bank: `audit_column` is missing"),
        ("[\"bank\"]", "[\"bnak\"]", "line 9: entities.client.fields.phone.sources: unknown source `bnak`"),
        (
            "city = \"town",
            "cty = \"town",
            "line 29: sources.bank.fields.cty: unknown field of `client` `cty`",
        ),
        ("\"final_id\"", "\"ID\"", "line 18: sources.bank.backref: Onefold overwrites this column"),
        ("\"last\"", "\"final_id\"", "line 28: sources.bank.fields.name: this is the backref column"),
        (
            "from = \"address\"",
            "from = \"town\"",
            "line 20: sources.bank.joins.town: `from` leads in a circle",
        ),
        ("city  =", "version =", "line 10: entities.client.fields.version: the golden tables already have"),
        ("region = \"CZ\"", "region = CZ", "line 5: this is not valid TOML"),
        (
            "region = \"CZ\"",
            "thresholds.merge = 90",
            "line 5: entities.client.thresholds: these are probabil",
        ),
        ("region = \"CZ\"", "thresholds = { merge = 0.6, review = 0.7 }", "keep 0 < review <= merge < 1"),
    ] {
        let error = parse(&EXAMPLE.replacen(from, to, 1)).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
