//! Where a database's driver, left to itself, would hang or misread.

use onefold_legacy::{Reader, detector};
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
            assert_eq!(reader.read(&keys).await.unwrap().len(), 1);
            proxy.fall_silent();
            let outcome = tokio::time::timeout(TIMEOUT, async {
                // The proxy may pass on one more statement before it hears of the silence.
                reader.read(&keys).await?;
                reader.read(&keys).await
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
    let read = async { Reader::open(&source).await?.read(&["1".to_owned()]).await };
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
