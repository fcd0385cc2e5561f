//! `/healthz`, `/readyz` and `/metrics`.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;

use crate::harness::people::*;
use crate::harness::setups::{Setup, servers};
use crate::harness::{Dialect, Proxy, World};

/// The status code and the body.
fn get(address: &str, path: &str) -> (u16, String) {
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
}

fn metric(address: &str, series: &str) -> Option<f64> {
    let body = get(address, "/metrics").1;
    body.lines().find_map(|line| line.strip_prefix(&format!("onefold_{series} "))?.parse().ok())
}

fn the_deployment_and_the_manual_name_real_metrics(served: &str) {
    let real: BTreeSet<&str> =
        served.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()).collect();
    let (alerts, dashboard) =
        (include_str!("../deploy/prometheus/alerts.yml"), include_str!("../deploy/grafana/dashboard.json"));
    let words = |text: &'static str| text.split(|c: char| !c.is_alphanumeric() && c != '_');
    let names = |text| words(text).filter(|word| word.starts_with("onefold_")).collect::<BTreeSet<_>>();
    assert!(names(alerts).len() > 3 && names(alerts).is_subset(&real), "{:?}", names(alerts));
    assert_eq!(names(dashboard), real);
    for name in real {
        let cell = format!("`{}`", name.trim_start_matches("onefold_"));
        assert!(include_str!("../docs/monitoring.md").contains(&cell), "the manual lacks {name}");
    }
}

#[test]
fn each_service_shows_its_work_and_what_it_waits_for() {
    let mut world = World::new(Setup { bank: (Dialect::Postgres, "log"), ..servers() });
    let (mut store, mut lender) =
        (Proxy::intercept(&mut world.store_url), Proxy::intercept(&mut world.lender.url));
    world.bank.insert_all(1, &[olga(), bohumil(), cecilie()]);
    world.lender.db.run("CREATE UNIQUE INDEX one_each ON client (golden_id)");
    world.lender.insert_all(1, &[olga(), olga()]);
    let [agent, transformer, subscriber] = ["agent", "transformer", "subscriber"].map(|name| {
        let service = world.onefold(&[name, "--monitor", "127.0.0.1:0"]);
        let address = || Some(service.log().split_once("/metrics on ")?.1.split_once('\n')?.0.to_owned());
        world.until("it listens", || address().is_some());
        let address = address().unwrap();
        world.services.push(service);
        address
    });
    world.wait();
    assert!(world.onefold(&["agent", "--monitor", &agent]).fails().contains("cannot listen"));

    assert_eq!(["/healthz?from=probe", "/", "no path"].map(|path| get(&agent, path).0), [200, 404, 400]);

    for (address, series, least) in [
        (&agent, "rows_published_total{source=\"bank\"}", 3.0),
        (&agent, "retained_wal_bytes{source=\"bank\"}", 1.0),
        (&transformer, "rows_stored_total{source=\"lender\"}", 2.0),
        (&transformer, "parked_items{source=\"lender\"}", 1.0),
        (&subscriber, "ids_written_total{source=\"bank\"}", 3.0),
    ] {
        world.until(series, || metric(address, series) >= Some(least));
        world.until("it is ready", || get(address, "/readyz").0 == 200);
    }

    the_deployment_and_the_manual_name_real_metrics(&get(&agent, "/metrics").1);

    world.kill_service("subscriber --monitor 127.0.0.1:0");
    world.bank.insert(4, &ivo());
    let lag = |stage| metric(&agent, &format!("lag_seconds{{stage=\"{stage}\",source=\"bank\"}}"));
    world.until("only the write-back lags", || lag("write_back") > Some(0.5) && lag("ingest") == Some(0.0));

    lender.cut();
    world.until("the agent is not ready", || get(&agent, "/readyz").1.contains("agent.lender is waiting"));
    assert_eq!(
        [get(&agent, "/readyz").0, get(&agent, "/healthz").0, get(&transformer, "/readyz").0],
        [503, 200, 200]
    );
    let status = world.onefold(&["status"]).succeeds();
    assert!(
        status.contains(&lender.address().to_string()) && status.contains("subscriber bank to be"),
        "{status}"
    );

    store.cut();
    world.until("the store is missed", || metric(&transformer, "store_up") == Some(0.0));
    assert_eq!([get(&transformer, "/readyz").0, get(&transformer, "/healthz").0], [503, 200]);
}
