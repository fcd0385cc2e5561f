//! The keys that shape a database's rows, and a config that changes between runs.

use std::fs;

use crate::deliveries::Site;
use crate::harness::{Dialect, World};

run_on!([
    mariadb_log, mariadb_trigger, postgres_log, postgres_trigger, postgres_audit, sqlite_trigger, sqlite_audit,
    sqlserver_log, sqlserver_trigger, sqlserver_audit
]: every_key_shapes_the_rows_of_two_entities);
run_on!([mariadb_log, sqlite_audit]: a_changed_config_is_picked_up_with_ids_kept);

const SHOP: &str = "
    CREATE TABLE party (id INTEGER PRIMARY KEY, kind VARCHAR(1), gone INTEGER, code VARCHAR(9), given VARCHAR(20),
        family VARCHAR(20), note VARCHAR(40), tier VARCHAR(2), spent INTEGER,
        updated_at TIMESTAMP NULL DEFAULT CURRENT_TIMESTAMP, golden_id BIGINT);
    CREATE TABLE place (id INTEGER PRIMARY KEY, party_id INTEGER, kind VARCHAR(9), since INTEGER, town_id INTEGER);
    CREATE INDEX place_party ON place (party_id);
    CREATE TABLE town (id INTEGER PRIMARY KEY, name VARCHAR(20));
    INSERT INTO party (id, kind, gone, code, given, family, note, tier, spent) VALUES
        (1, 'P', NULL, 'C1', 'Olga', 'Vinařová', 'has 3 cats', 'G', 900),
        (2, 'P', NULL, 'C2', 'NULL', 'Korl', 'no pets', 'X', 5),
        (3, 'P', 1, 'C3', 'Ivo', 'Lantry', NULL, NULL, 0),
        (4, 'F', NULL, 'C4', '-', 'Korl Mills', NULL, NULL, 0);
    INSERT INTO place VALUES (1, 1, 'billing', 2020, 1), (2, 1, 'billing', 2024, 2), (3, 1, 'shipping', 2025, 3),
        (4, 2, 'shipping', 2025, 3);
    INSERT INTO town VALUES (1, 'Brno'), (2, 'Olomouc'), (3, 'Zlín')";

const CONFIG: &str = r#"
    [entities.ENTITY]
    match_on = ['code']
    fields = { code = 'id', name = 'text', cats = 'number', tier = 'category', segment = 'category', town = 'text' }

    [entities.firm]
    match_on = ['code']
    fields = { code = 'id', name = 'text' }

    [maps.tiers]
    G = 'gold'
    else = 'plain'

    [sources.people]
    entity = 'ENTITY'
    DATABASE
    where = "gone IS NULL AND kind = 'P'"
    joins.billing = { table = 'place', on = { id = 'party_id' }, where = "kind = 'billing'", latest = 'since' }
    joins.town = { from = 'billing', on = { town_id = 'id' } }

    [sources.people.fields]
    code = 'code'
    name = ['given', 'family']
    cats = { column = 'note', extract = '(\d+) cats' }
    tier = { column = 'tier', map = 'tiers' }
    segment = { sql = "CASE WHEN spent > 100 THEN 'vip' END" }
    town = 'town.name'

    [sources.firms]
    entity = 'firm'
    DATABASE
    where = "kind = 'F'"
    fields = { code = 'code', name = ['given', 'family'] }
"#;

fn shop(world: World) -> Site {
    let bank = &world.bank;
    bank.db.run(&match bank.db.dialect {
        Dialect::SqlServer => {
            SHOP.replace("TIMESTAMP NULL", "DATETIME2").replace("VARCHAR", "NVARCHAR").replace(", '", ", N'")
        }
        _ => SHOP.into(),
    });
    let keys = bank.capture_keys();
    let database = format!(
        "url = '{}'\ntable = 'party'\nkey = 'id'\ncapture = '{}'\n{keys}backref = 'golden_id'\nnulls = ['NULL', '-']",
        bank.url, bank.capture
    );
    Site { world, config: CONFIG.replace("DATABASE", &database) }
}

fn every_key_shapes_the_rows_of_two_entities(world: World) {
    let mut site = shop(world);
    site.start();
    site.wait();
    let people = || site.select("SELECT code, name, cats, tier, segment, town FROM ENTITY ORDER BY code");
    let firms = || site.select("SELECT code, name FROM firm ORDER BY code");
    assert_eq!(people(), ["C1|Olga Vinařová|3|gold|vip|Olomouc", "C2|Korl||plain||"]);
    assert_eq!(firms(), ["C4|Korl Mills"]);
    let db = &site.world.bank.db;
    assert_eq!(db.column("SELECT id FROM party WHERE golden_id IS NOT NULL ORDER BY id"), ["1", "2", "4"]);

    for (sql, expected) in [
        ("UPDATE town SET name = 'Opava' WHERE id = 2", "C1|Olga Vinařová|3|gold|vip|Opava"),
        ("DELETE FROM place WHERE id = 2", "C1|Olga Vinařová|3|gold|vip|Brno"),
        ("UPDATE place SET kind = 'billing' WHERE id = 3", "C1|Olga Vinařová|3|gold|vip|Zlín"),
        ("UPDATE party SET spent = 1 WHERE id = 1", "C1|Olga Vinařová|3|gold||Zlín"),
    ] {
        db.run(sql);
        site.wait();
        assert_eq!(people()[0], expected, "{sql}");
    }

    db.run("UPDATE party SET gone = 1 WHERE id = 1; UPDATE party SET gone = NULL WHERE id = 3");
    db.run("UPDATE party SET kind = 'F' WHERE id = 2");
    site.wait();
    assert_eq!(people(), ["C3|Ivo Lantry||||"]);
    assert_eq!(firms(), ["C2|Korl", "C4|Korl Mills"]);
    let held = db.column("SELECT golden_id FROM party WHERE kind = 'F' ORDER BY id");
    assert_eq!(held, site.select("SELECT id FROM firm ORDER BY code"));
}

fn a_changed_config_is_picked_up_with_ids_kept(world: World) {
    let mut site = shop(world);
    site.run_once();
    let ids = site.select("SELECT id FROM ENTITY ORDER BY code");
    let mut restart = |from: &str, to: &str, columns: &str| {
        assert!(site.config.contains(from));
        site.config = site.config.replace(from, to);
        fs::write(site.world.dir().join("club.csv"), "code,hobby\nC2,chess\nC9,golf\n").unwrap();
        site.run_once();
        assert_eq!(site.select("SELECT id FROM ENTITY WHERE code <> 'C9' ORDER BY code"), ids, "{to}");
        site.select(&format!("SELECT {columns} FROM ENTITY ORDER BY code"))
    };
    assert_eq!(restart("G = 'gold'", "G = 'top'", "tier"), ["top", "plain"]);
    assert_eq!(restart("town = 'text'", "town = 'text', hobby = 'text'", "hobby"), ["", ""]);
    assert_eq!(restart("town = 'town.name'", "hobby = 'note'", "town, hobby"), ["|has 3 cats", "|no pets"]);
    let club = "[sources.club]\nentity = 'ENTITY'\nfile = 'club.csv'\nsettle = '1ms'\nkey = 'code'
                fields = { code = 'code', town = 'hobby' }\n[sources.firms]";
    assert_eq!(restart("[sources.firms]", club, "code, town"), ["C1|", "C2|chess", "C9|golf"]);
    assert_eq!(restart("town = 'hobby'", "town = 'code'", "town"), ["", "C2", "C9"]);
}
