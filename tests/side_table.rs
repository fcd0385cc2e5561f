//! Back-references in a side table, where the legacy table can take no new column.

use url::Url;

use crate::harness::people::*;
use crate::harness::{Db, Dialect, World, until};
use crate::mistakes::Account;

run_on!([embedded, mariadb_log, postgres_audit, sqlserver_trigger]: the_side_table_follows_the_links);
run_on!([mariadb_audit, postgres_audit]: a_user_who_may_only_read_is_told_what_to_run);

/// The bank's table is read twice, the second time by a composite key, and both share one side table.
fn config(world: &World) -> String {
    let (entity, url, backref) = (&world.entity, &world.bank.url, "backref = { table = 'onefold_links' }");
    let config = world.config().replacen("backref = 'golden_id'", backref, 1);
    format!(
        "{config}\n[sources.named]\nentity = '{entity}'\nurl = '{url}'\ntable = 'client'\nkey = ['id', 'name']\n\
         capture = 'sweep'\nsweep_every = '2s'\n{backref}\nfields = {{ name = 'name', birth_number = 'birth_number' }}\n"
    )
}

fn sorted(db: &Db, sql: &str) -> Vec<Vec<Option<String>>> {
    let mut rows = db.try_rows(sql).unwrap_or_default();
    rows.sort();
    rows
}

fn the_side_table_follows_the_links(world: World) {
    let (bank, config) = (&world.bank, config(&world));
    bank.insert_all(1, &[olga(), bohumil(), cecilie()]);
    bank.set(2, "name", "Bohumil O'Ž|\\");
    let before = bank.application_data();
    let entries = || sorted(&bank.db, "SELECT source, source_key, golden_id FROM onefold_links");
    let links = || sorted(&world.store, &format!("SELECT source, key, id FROM {}_links", world.entity));
    let agree = |count| {
        let entries = entries();
        entries.len() == count && entries == links()
    };

    let _service = world.onefold_with(&config, &["run"]);
    until("every row has its entry", || agree(6));
    assert_eq!((bank.application_data(), bank.written()), (before, 0));

    bank.delete(3);
    until("the deleted row's entries are gone", || agree(4));

    bank.db.run(
        "DELETE FROM onefold_links WHERE source_key = '1';
         UPDATE onefold_links SET golden_id = 987654 WHERE source = 'named';
         INSERT INTO onefold_links VALUES ('bank', '77', 5), ('named', 'no key', 5)",
    );
    world.onefold_with(&config, &["resync"]).succeeds();
    until("wiped, wrong and stray entries are repaired", || agree(4));
}

fn a_user_who_may_only_read_is_told_what_to_run(world: World) {
    let (bank, account) = (&world.bank, Account::new(&world.bank.db));
    let (user, mut url) = (&account.1, Url::parse(&bank.url).unwrap());
    url.set_username(user).unwrap();
    url.set_password(Some("right-secret")).unwrap();
    let config = config(&world).replace(&bank.url, url.as_str());
    bank.db.run(&format!("GRANT SELECT ON client TO {user}; GRANT SELECT ON address TO {user}"));
    bank.insert(1, &olga());

    let error = world.onefold_with(&config, &["run", "--once"]).fails();
    let (_, statements) = error.rsplit_once("Run: ").expect(&error);
    bank.db.run(&statements.trim().replace("<user>", user));

    world.onefold_with(&config, &["run", "--once"]).succeeds();
    assert_eq!(bank.db.column("SELECT source FROM onefold_links ORDER BY source"), ["bank", "named"]);
    if bank.db.dialect == Dialect::Postgres {
        bank.db.run(&format!("DROP OWNED BY {user}"));
    }
}
