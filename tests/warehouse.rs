//! Jobs, and the generators that write them.

use std::fs;
use std::path::Path;

use tempfile::{TempDir, tempdir};

use crate::harness::{Db, Process, Scratch, World, admin_url, until};

run_on!([embedded, servers, sqlserver_sweep]: a_job_moves_rows_all_or_nothing);
run_on!([embedded]: mistakes_are_named_before_anything_runs);
run_on!([sqlite_audit, servers]: a_scheduled_job_never_overlaps_and_a_crash_leaves_no_tables);
run_on!([sqlite_audit]: a_crash_repeats_no_export_unasked);

fn write(dir: &Path, file: &str, text: &str) {
    fs::create_dir_all(dir.join("jobs")).unwrap();
    fs::write(dir.join(file), text).unwrap();
}

fn working_tables(store: &Db) -> usize {
    let catalog = if store.url.starts_with("sqlite:") {
        "sqlite_schema WHERE name"
    } else {
        "pg_tables WHERE tablename"
    };
    store.count(&format!("{catalog} LIKE 'onefold_work_%'"))
}

#[track_caller]
fn assert_says(text: &str, expected: &[&str]) {
    expected.iter().for_each(|words| assert!(text.contains(words), "no `{words}` in: {text}"));
}

/// `examples/warehouse`, on the demo.
struct Example {
    dir: TempDir,
    bank: Db,
    store: Db,
}

impl Example {
    fn new(servers: &[Scratch]) -> Self {
        let dir = tempdir().unwrap();
        let file = |name: &str| format!("sqlite:{}", dir.path().join(name).display());
        let store = servers.first().map_or(file("onefold.db"), |store| store.url.clone());
        Process::spawn(dir.path(), &["demo", "--once", "--clients", "60", "--dir", ".", "--store", &store])
            .succeeds();
        let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/warehouse");
        let read = |name: &str| fs::read_to_string(example.join(name)).unwrap();
        for name in ["mapping.csv", "branches.txt", "vault.toml", "jobs/nightly.toml"] {
            write(dir.path(), name, &read(name));
        }
        let bank = Db::new(&file("bank.db"));
        bank.run(&read("bank.sql"));
        Db::new(&file("mortgage.db")).run(&read("mortgage.sql"));
        Self { dir, bank, store: Db::new(&store) }
    }

    #[track_caller]
    fn onefold(&self, command: &str) -> String {
        Process::spawn(self.dir.path(), &command.split(' ').collect::<Vec<_>>()).succeeds()
    }

    fn counts<const N: usize>(&self, tables: [&str; N]) -> [usize; N] {
        tables.map(|table| self.store.count(table))
    }

    /// Loads, and compares each client's total with one that is worked out from the links alone.
    #[track_caller]
    fn load(&self) {
        self.onefold("job run nightly");
        let expected = self.store.rows(
            "SELECT l.id, sum(amount) FROM (SELECT 'bank' AS source, client_id, balance AS amount FROM stg_account \
             UNION ALL SELECT 'mortgage', client_id, amount FROM stg_payment) f \
             LEFT JOIN client_links l ON l.source = f.source AND l.key = CAST(client_id AS text) GROUP BY l.id ORDER BY l.id",
        );
        let expected: String = expected
            .iter()
            .map(|row| format!("{},{}\n", row[0].as_deref().unwrap_or(""), row[1].as_ref().unwrap()))
            .collect();
        assert_eq!(
            fs::read_to_string(self.dir.path().join("totals.csv")).unwrap(),
            format!("id,total\n{expected}")
        );
        let same_as = "link_client_same_as s JOIN hub_client h USING (client_hk) JOIN hub_client_key k USING (client_key_hk) \
                       LEFT JOIN client_links l ON (l.source, l.key, l.id) = (k.source, k.key, h.id) WHERE s.load_end_date IS NULL";
        assert_eq!(self.counts([same_as, &format!("{same_as} AND l.id IS NULL")]), [60, 0]);
        let current =
            ["sat_client WHERE load_end_date IS NULL", "dim_client WHERE is_current AND id IS NOT NULL"];
        assert_eq!(self.counts(current), self.counts(["client"; 2]));
    }
}

fn the_example_follows_edits_merges_and_erasures(servers: &[Scratch]) {
    let example = Example::new(servers);
    let Example { bank, store, dir } = &example;
    ["generate star", "job run star", "generate vault"]
        .iter()
        .for_each(|command| drop(example.onefold(command)));
    example.load();
    // The first 16 bytes of the SHA-256 of "client|1".
    assert_eq!(
        store.value("SELECT client_hk FROM hub_client WHERE id = 1").unwrap(),
        "98cf2d22-3b47-9ac8-51b8-4f7eab0800ef"
    );
    assert_eq!(
        example.counts([
            "fact_account WHERE client_sk = -1 AND product_sk = -1",
            "dim_product WHERE run_from = 'Plzeň'"
        ]),
        [1, 1]
    );
    let name = "SELECT name FROM sat_client_bank JOIN hub_client_key USING (client_key_hk) WHERE key = '7'";
    assert_eq!(store.column(name), bank.column("SELECT name FROM client WHERE id = 7"));

    let tables = [
        "sat_client",
        "dim_client",
        "sat_client_bank",
        "dim_product",
        "link_holder",
        "sat_account_balance",
        "sat_account_terms",
        "sat_payments",
        "hub_client",
        "fact_account",
    ];
    let before = example.counts(tables);
    example.load();
    assert_eq!(example.counts(tables), before);

    bank.run(
        "UPDATE client SET phone = '602 481 937', updated_at = CURRENT_TIMESTAMP WHERE id = 1;
         UPDATE product SET title = 'Savings', rate = 3 WHERE code = 'SAV'; UPDATE product SET title = 'Current' WHERE code = 'CUR';
         UPDATE account SET client_id = 2, balance = 75 WHERE number = 1",
    );
    example.onefold("run --once");
    example.load();
    let grown: Vec<usize> =
        example.counts(tables).iter().zip(before).map(|(now, before)| now - before).collect();
    assert_eq!(grown, [1, 1, 1, 1, 1, 1, 0, 0, 0, 0]);
    assert_eq!(
        example
            .counts(["dim_product WHERE title = 'Savings'", "link_holder WHERE load_end_date IS NOT NULL"]),
        [2, 1]
    );

    example.onefold("merge client 1 2");
    example.load();
    assert_eq!(store.count("dim_client WHERE id IN (1, 2) AND is_current"), 1);
    let record = "SELECT id || ' ' || min(source || ':' || key) FROM client_links WHERE id > 2 GROUP BY id HAVING count(*) > 1";
    example.onefold(&format!("split client {}", store.value(record).unwrap()));
    example.load();

    let owner = "SELECT d.id FROM fact_account f JOIN dim_client d USING (client_sk) WHERE f.number = 1";
    let first_owner = store.value(owner);
    bank.run(
        "UPDATE client SET name = 'Kvido Zapletálek', birth_number = NULL, birth_date = '1931-05-06', phone = NULL,
         updated_at = CURRENT_TIMESTAMP WHERE id = 2",
    );
    example.onefold("run --once");
    example.onefold("job run nightly");
    assert_ne!(store.value("SELECT id FROM client_links WHERE source = 'bank' AND key = '2'"), first_owner);
    assert_eq!(store.value(owner), first_owner, "a reused key inherits no facts");

    let of_party = "sat_client_bank JOIN hub_client_key USING (client_key_hk) WHERE key = '9'";
    let id = store.value("SELECT id FROM client_links WHERE source = 'bank' AND key = '9'").unwrap();
    let traces = [
        of_party,
        &format!("sat_client JOIN hub_client USING (client_hk) WHERE id = {id}"),
        &format!("dim_client WHERE id = {id} AND name IS NOT NULL"),
    ];
    assert_eq!(example.counts(traces), [1; 3]);
    example.onefold(&format!("erase client {id}"));
    example.onefold("job run nightly");
    assert_eq!(
        (example.counts(traces), store.count("fact_account"), working_tables(store)),
        ([0; 3], before[9], 0)
    );

    example.onefold("generate docs");
    let page = fs::read_to_string(dir.path().join("docs/index.html")).unwrap();
    assert_says(
        &page,
        &[
            "address.zip",
            "dim_client.postcode",
            "sat_client_bank.postcode",
            "Job nightly",
            "· total decimal",
            "into fact_payment",
        ],
    );
}

#[test]
fn the_example_works_on_sqlite() {
    the_example_follows_edits_merges_and_erasures(&[]);
}

#[test]
fn the_example_works_on_postgres() {
    the_example_follows_edits_merges_and_erasures(&[Scratch::new(&admin_url("postgres"))]);
}

const PAY: &str = r#"
[parameters]
note   = "none"
ledger = "ledger"
since  = { type = "date", sql = "SELECT '2026-01-01'" }

[steps.paid]
file = "pay*.csv"
max_rejects = 4
reject = { "too early" = "day < :since" }
columns = { id = "integer", who = { from = "Full Name" }, amount = "decimal", day = "date", seen = "timestamptz", ok = "boolean" }

[steps.copy]
export = "paid"
to = "bank"
table = "paid"
mode = "upsert"
key = "id"

[steps.kept]
export = "paid"
to = "lender"
table = "paid"
mode = "versions"
keep = 2

[steps.own]
export = "paid"
table = "paid"
mode = "replace"

[steps.sheet]
export = "paid"
file = "out/paid.csv"

[steps.book]
after = ["copy", "kept", "own", "sheet"]
call = "book"
with = { rows = "{paid}", ledger = "{ledger}", note = "{note}" }
"#;

const BOOK: &str = r#"
parameters = { rows = {}, ledger = {}, note = {} }
steps.insert.run = "INSERT INTO {ledger} SELECT :note, sum(amount) FROM {rows}"
"#;

const BACK: &str = r#"
steps.all = { from = "bank", query = "SELECT id, who, amount, day FROM paid WHERE day <= :run_date" }
steps.own = { export = "all", table = "back", mode = "upsert", key = "id" }
"#;

fn a_job_moves_rows_all_or_nothing(world: World) {
    let (dir, store, bank, lender) = (world.dir(), &world.store, &world.bank.db, &world.lender.db);
    [("pay", PAY), ("book", BOOK), ("back", BACK)]
        .iter()
        .for_each(|(job, text)| write(dir, &format!("jobs/{job}.toml"), text));
    let deliver = |amount: &str| {
        let rows = format!(
            "Payments\n\nID;Full name;Amount;Day;Seen;OK\n1;=O'Žák\\;{amount};31.1.2026;2026-01-31T10:00:00+01:00;yes\n\
             2;;7;2026-02-01;;0\n3;Bad;much;2026-02-01;;1\n4;Short\n5;Early;1;2025-12-31;;1\n6.000;Which;1;2026-02-01;;1\n"
        );
        write(dir, "payments.csv", &rows);
    };
    deliver("1 200,50");
    let log =
        world.onefold(&["job", "run", "pay", "--set", "note='); --", "--set", "ledger=my \"ledger"]).fails();
    assert_says(&log, &["step book.insert", "--resume"]);
    assert_says(&world.onefold(&["status"]).succeeds(), &["job pay, run 1", "failed"]);
    let rows = |db: &Db| db.try_rows("SELECT * FROM paid").map_or(0, |rows| rows.len());
    assert_eq!([store, bank, lender].map(rows), [0; 3]);
    assert_eq!(fs::read_dir(dir.join("out")).unwrap().count(), 0);

    // The resumed run has the rows already.
    fs::remove_file(dir.join("payments.csv")).unwrap();
    store.run(r#"CREATE TABLE "my ""ledger" (note text, total numeric); CREATE TABLE ledger (note text, total numeric)"#);
    world.onefold(&["job", "run", "pay", "--resume"]).succeeds();
    assert_eq!(store.count(r#""my ""ledger" WHERE note = '''); --' AND total = 1207.5"#), 1);
    let reasons = store.column("SELECT reason FROM onefold_job_errors WHERE step = 'paid' ORDER BY reason");
    assert_says(
        &reasons.join("|"),
        &["amount: not a number|has only 2 of", "|id: its point could", "|too early"],
    );
    assert_says(
        &fs::read_to_string(dir.join("out/paid.csv")).unwrap(),
        &["1,'=O'Žák\\,1200.5,2026-01-31,2026-01-31 09:00:00"],
    );

    for amount in ["2", "3,25"] {
        deliver(amount);
        world.onefold(&["job", "run", "pay"]).succeeds();
        world.onefold(&["job", "run", "back", "--set", "run_date=2026-01-31"]).succeeds();
    }
    assert_eq!([store, bank, lender].map(rows), [2, 2, 4]);
    assert_eq!(lender.column("SELECT DISTINCT delivery FROM paid ORDER BY 1"), ["2", "3"]);
    assert_eq!(store.column("SELECT who FROM back WHERE amount = 3.25 AND day = '2026-01-31'"), ["=O'Žák\\"]);
    assert_eq!((store.count("back"), working_tables(store)), (1, 0));

    write(dir, "jobs/strays.toml", "steps.all = { file = 'strays.csv', columns = { n = 'integer' } }");
    let run_with = |bad: usize| {
        write(dir, "strays.csv", &format!("n\n{}{}", "1\n".repeat(200), "x\n".repeat(bad)));
        world.onefold(&["job", "run", "strays"])
    };
    run_with(10).succeeds();
    assert_says(&run_with(11).fails(), &["rejected 11 of 211 rows, and `max_rejects` is 10"]);
}

fn mistakes_are_named_before_anything_runs(world: World) {
    let dir = world.dir();
    for (steps, expected) in [
        (
            "a.select = 'SELECT * FROM {b}'\nb.select = 'SELECT * FROM {a}'",
            "wait for each other: a -> b -> a",
        ),
        ("paid.select = 'SELECT 1'\nb.select = 'SELECT * FROM {payd}'", "did you mean `paid`?"),
        ("a.call = 'bad'", "call each other: bad -> bad"),
        ("a.run = 'SELECT :when'", "unknown parameter `when`"),
        ("a.run = 'SELECT 1; COMMIT'", "line 2: steps.a.run: remove COMMIT"),
    ] {
        write(dir, "jobs/bad.toml", &format!("[steps]\n{steps}"));
        assert_says(&world.onefold(&["job", "run", "bad"]).fails(), &[expected]);
    }
    assert!(!dir.join("onefold.db").exists());

    let header = "Our mapping\n\nNote,Table,Kind,From,Column,Type,Value,Role,Lookup\n";
    write(
        dir,
        "mapping.csv",
        &format!("{header},f,fact,s,a,intger,,key\n,,,,b,,,,dim_nobody\n").replace("key\n", "key,\n"),
    );
    assert_says(
        &world.onefold(&["generate", "star"]).fails(),
        &["mapping.csv, cell F4: unknown type", "cell I5: unknown dimension"],
    );
    write(
        dir,
        "mapping.csv",
        &format!("{header},s,staging,s.csv,a,,,,\n,d,dimension,s,a,,,key,\n,,,,b,,upper(c),,\n"),
    );
    assert_says(&world.onefold(&["generate", "star"]).fails(), &["cell G6: no such column: c"]);
    assert!(!dir.join("jobs/star.toml").exists());

    world.onefold(&["generate", "star", "--template", "empty.xlsx"]).succeeds();
    world.onefold(&["generate", "star", "empty.xlsx"]).succeeds();
    write(dir, "jobs/star.toml", &(fs::read_to_string(dir.join("jobs/star.toml")).unwrap() + "# Mine\n"));
    assert_says(&world.onefold(&["generate", "star", "empty.xlsx"]).fails(), &["--force"]);
}

fn a_scheduled_job_never_overlaps_and_a_crash_leaves_no_tables(mut world: World) {
    let job =
        "steps.a.select = 'SELECT 1 AS n'\nsteps.b = { export = 'a', table = 'ticks', mode = 'append' }";
    write(world.dir(), "jobs/tick.toml", &format!("schedule = '* * * * * *'\n{job}"));
    let holder = Db::new(&world.store.url);
    holder.run("CREATE TABLE ticks (n integer)");
    holder.run("BEGIN; LOCK TABLE ticks IN EXCLUSIVE MODE");
    world.start();
    world.until("a run is left out", || {
        world.services.iter().any(|service| service.log().contains("leaving out a run"))
    });
    assert_says(&world.onefold(&["job", "run", "tick"]).fails(), &["running already"]);
    world.until("its table is made", || working_tables(&world.store) == 1);
    assert_eq!(world.store.count("onefold_job_runs"), 1);

    world.kill();
    holder.run("ROLLBACK");
    write(world.dir(), "jobs/tick.toml", job);
    until("the crash shows", || world.onefold(&["job", "runs", "tick"]).succeeds().contains("interrupted"));
    world.start();
    world.until("its table is dropped", || working_tables(&world.store) == 0);
    assert_eq!(world.store.count("ticks"), 0);
}

fn a_crash_repeats_no_export_unasked(mut world: World) {
    let job = "steps.a.select = 'SELECT 1 AS n'
        steps.out = { export = 'a', to = 'bank', table = 'ticks', mode = 'append' }
        steps.own = { export = 'a', table = 'ticks', mode = 'append', after = 'out' }";
    write(world.dir(), "jobs/tick.toml", job);
    let holder = Db::new(&world.store.url);
    holder.run("CREATE TABLE ticks (n integer)");
    for (arrived, own) in [(&["--arrived"][..], 1), (&["--arrived", "out"], 2)] {
        holder.run("BEGIN; LOCK TABLE ticks IN EXCLUSIVE MODE");
        world.services.push(world.onefold(&["job", "run", "tick"]));
        let waiting = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
        world.until("the last step waits", || world.store.count(waiting) == 1);
        world.kill();
        holder.run("ROLLBACK");
        until("the crash shows", || world.onefold(&["job", "runs"]).succeeds().contains("interrupted"));

        let resume = |more: &[&str]| world.onefold(&[&["job", "run", "tick", "--resume"], more].concat());
        assert_says(&resume(&[]).fails(), &["committed: out. ", "--arrived"]);
        resume(arrived).succeeds();
        assert_eq!((world.bank.db.count("ticks"), world.store.count("ticks")), (1, own));
    }
}
