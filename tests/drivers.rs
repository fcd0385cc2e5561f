//! Where a database's driver, left to itself, would hang or misread.

use onefold_legacy::{Reader, Scan, detector};
use onefold_model::{Capture, Config, FaultKind, TableSource};
use onefold_runtime::Simulation;
use tokio::runtime::Runtime;

use crate::harness::{Db, Proxy, Scratch, TIMEOUT, admin_url};

fn source(url: &str, settings: &str) -> TableSource {
    let text = format!(
        "entities.party.fields.name = 'text'\n[sources.bank]\nentity = 'party'\nurl = '{url}'\n\
         table = 'client'\nkey = 'id'\ncapture = 'sweep'\n{settings}"
    );
    Config::parse(&text, "/onefold.toml".as_ref(), &|_| None).unwrap().sources[0].as_table().unwrap()
}

#[test]
fn a_slow_statement_is_waited_for_and_a_silent_connection_is_not() {
    for (server, slow) in [("postgres", "pg_sleep(id / 2.0)"), ("mariadb", "SLEEP(id / 2)")] {
        let scratch = Scratch::new(&admin_url(server));
        Db::new(&scratch.url).run("CREATE TABLE client (id INT PRIMARY KEY); INSERT INTO client VALUES (1)");
        // The shared MariaDB has no TLS, so there this also takes the way round it.
        let mut url = format!("{}?sslmode=prefer", scratch.url);
        let proxy = Proxy::intercept(&mut url);
        let source = source(&url, &format!("fields.name.sql = '{slow}'"));
        let quickly = Simulation { speed: 300, crashes_at: Box::new(|_| false) };
        Runtime::new().unwrap().block_on(quickly.run(async {
            let (mut reader, keys) = (Reader::open(&source).await.unwrap(), ["1".to_owned()]);
            assert_eq!(reader.read(&mut &keys[..]).await.unwrap().1.len(), 1);
            proxy.fall_silent();
            let outcome = tokio::time::timeout(TIMEOUT, async {
                // The proxy may pass on one more statement before it hears of the silence.
                reader.read(&mut &keys[..]).await?;
                reader.read(&mut &keys[..]).await
            });
            let fault = outcome.await.unwrap().err().unwrap();
            assert!(fault.kind == FaultKind::Outage && fault.message().contains("silent"), "{fault}");
        }));
    }
}

#[test]
fn postgres_is_read_with_no_encoding_and_in_a_nameless_zone() {
    let scratch = Scratch::new(&admin_url("postgres"));
    let (admin, name) = (Db::new(&admin_url("postgres")), scratch.url.rsplit('/').next().unwrap());
    admin.run(&format!("DROP DATABASE {name}"));
    admin.run(&format!("CREATE DATABASE {name} ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0"));
    admin.run(&format!("ALTER DATABASE {name} SET timezone = '<-05>+05'"));
    Db::new(&scratch.url).run(
        r"CREATE TABLE client (id INT PRIMARY KEY, name TEXT, at TIMESTAMP);
          INSERT INTO client VALUES (1, E'Žofie M\xfcller', '2024-06-01 05:00')",
    );
    let source = source(&scratch.url, "audit_column = 'at'\nfields.name = 'name'");
    let read =
        async { Reader::open(&source).await?.read(&mut &["1".to_owned()][..]).await.map(|read| read.1) };
    let rows = Runtime::new().unwrap().block_on(read).unwrap().remove(0);
    assert!(rows.grid.row(0).any(|value| value == Some("Žofie M\u{fffd}ller")));
    assert_eq!(rows.stamps, ["2024-06-01T10:00Z".parse::<jiff::Timestamp>().unwrap().as_microsecond()]);

    // The server cannot send such a row through its log, so the slot must be given up for a sweep.
    let mut source = source;
    source.origin.capture = Capture::Log;
    let position = Runtime::new().unwrap().block_on(async { detector(&source, "").await?.take().await });
    Db::new(&scratch.url).run("UPDATE client SET at = now()");
    let position = position.unwrap().position;
    let resume = || async {
        let mut log = detector(&source, &position).await?;
        log.ready().await?;
        log.take().await
    };
    assert!(Runtime::new().unwrap().block_on(resume()).unwrap_err().message().contains("not valid"));
    assert!(Runtime::new().unwrap().block_on(resume()).unwrap().sweep.is_some());
}

#[test]
fn rows_that_a_policy_hides_do_not_pass_for_deleted() {
    let scratch = Scratch::new(&admin_url("postgres"));
    let db = Db::new(&scratch.url);
    db.run("CREATE TABLE client (id INT PRIMARY KEY, name TEXT); INSERT INTO client VALUES (1, 'Olga')");
    let user = crate::harness::User::new(&scratch.url, "GRANT SELECT ON client TO {}");
    let (runtime, keys) = (Runtime::new().unwrap(), ["1".to_owned()]);
    let mut reader = runtime.block_on(Reader::open(&source(&user.url, "fields.name = 'name'"))).unwrap();
    assert_eq!(runtime.block_on(reader.read(&mut &keys[..])).unwrap().1.len(), 1);

    db.run("ALTER TABLE client ENABLE ROW LEVEL SECURITY");

    let fault = runtime.block_on(reader.read(&mut &keys[..])).err().unwrap();
    assert!(fault.kind == FaultKind::Setup && fault.message().ends_with("BYPASSRLS"), "{fault}");
}

#[test]
fn rows_that_are_suddenly_wide_come_in_small_pages() {
    let (folder, scratches) =
        (tempfile::tempdir().unwrap(), ["postgres", "mariadb"].map(|kind| Scratch::new(&admin_url(kind))));
    let file = format!("sqlite:{}", folder.path().join("bank.db").display());
    for url in scratches.iter().map(|scratch| &scratch.url).chain([&file]) {
        let (db, wide) = (Db::new(url), "x".repeat(60_000));
        db.run("CREATE TABLE client (id INT PRIMARY KEY, note TEXT)");
        db.run(
            &db.dialect
                .insert("client (id)", &(0..2_000).map(|id| vec![Some(id.to_string())]).collect::<Vec<_>>()),
        );
        db.run(&format!("UPDATE client SET note = '{wide}' WHERE id >= 1200"));
        let (mut scan, mut pages) = (Scan::default(), Vec::new());
        Runtime::new().unwrap().block_on(async {
            let mut reader = Reader::open(&source(url, "fields.name = 'note'")).await.unwrap();
            while let Some(page) = reader.scan(&mut scan).await.unwrap() {
                pages.push(page.iter().fold((0, 0), |(rows, bytes), batch| {
                    (rows + batch.grid.len(), bytes + batch.grid.bytes())
                }));
            }
        });
        assert_eq!(pages.iter().map(|page| page.0).sum::<usize>(), 2_000);
        assert!(pages.iter().all(|page| page.1 < 17 << 20), "{pages:?}");
    }
}
