//! Sources that arrive whole: files, and a command's output.

use std::fs;
use std::io::{Cursor, Write};
use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

use crate::harness::setups::{Bus, Setup, embedded};
use crate::harness::{Dialect, World};

/// A config of the test's own, on a world's store and bus. `ENTITY` stands for the entity's name.
pub struct Site {
    pub world: World,
    pub config: String,
}

impl Site {
    pub fn new(setup: Setup, config: &str) -> Self {
        Self { world: World::new(setup), config: config.into() }
    }

    pub fn onefold(&self, args: &[&str]) -> crate::harness::Process {
        let World { store_url, broker_url, entity, .. } = &self.world;
        let broker = broker_url.as_ref().map_or(String::new(), |url| format!("broker = '{url}'\n"));
        let config = format!("store = '{store_url}'\n{broker}{}", self.config.replace("ENTITY", entity));
        self.world.onefold_with(&config, args)
    }

    pub fn start(&mut self) {
        self.world.services.push(self.onefold(&["run"]));
    }

    #[track_caller]
    pub fn wait(&self) {
        self.onefold(&["wait", "--timeout", "55s"]).succeeds();
    }

    #[track_caller]
    pub fn run_once(&self) {
        self.onefold(&["run", "--once"]).succeeds();
    }

    /// Each row as its cells with bars between them.
    #[track_caller]
    pub fn select(&self, sql: &str) -> Vec<String> {
        let rows = self.world.store.rows(&sql.replace("ENTITY", &self.world.entity)).into_iter();
        rows.map(|row| row.into_iter().map(Option::unwrap_or_default).collect::<Vec<_>>().join("|")).collect()
    }

    /// The reasons for what was parked since the last call.
    pub fn take_parked(&self) -> Vec<String> {
        let reasons = self.select("SELECT reason FROM onefold_parked ORDER BY id");
        self.world.store.run("DELETE FROM onefold_parked");
        reasons
    }

    pub fn status(&self) -> serde_json::Value {
        let status: serde_json::Value = self.onefold(&["status", "--json"]).succeeds().parse().unwrap();
        status["sources"][0].clone()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        // A stall in the middle of a write would look like a settled, empty file.
        let draft = self.world.dir().join(".draft");
        fs::write(&draft, content).unwrap();
        fs::rename(draft, self.world.dir().join(name)).unwrap();
    }

    #[track_caller]
    fn deliver(&self, name: &str, content: impl AsRef<[u8]>) {
        self.write(name, content);
        self.wait();
    }

    fn keys(&self) -> Vec<u32> {
        let keys = self.select("SELECT key FROM ENTITY_links ORDER BY length(key), key");
        keys.iter().map(|key| key.parse().unwrap()).collect()
    }

    fn label(&self, code: u32) -> String {
        self.select(&format!("SELECT label FROM ENTITY WHERE code = 'P{code}'")).concat()
    }
}

pub const PARTS: &str = "
    [entities.ENTITY]
    match_on = ['code']
    fields = { code = 'id', label = 'text' }
";

pub fn with_servers() -> Setup {
    Setup { store: Dialect::Postgres, bus: Bus::RabbitMq, ..embedded() }
}

fn erp(setup: Setup, settings: &str) -> Site {
    let source = "[sources.erp]\nentity = 'ENTITY'\nkey = 'no'\nfields = { code = 'code', label = 'label' }";
    Site::new(setup, &format!("{PARTS}{source}\n{settings}\n"))
}

const FILES: &str = "file = 'erp-*'\nsettle = '50ms'";

fn csv(keys: RangeInclusive<u32>) -> String {
    keys.fold("No.,Code,Label\n".into(), |text, n| format!("{text}{n},P{n},part {n}\n"))
}

fn range(keys: RangeInclusive<u32>) -> Vec<u32> {
    keys.collect()
}

#[test]
fn the_newest_complete_delivery_is_the_truth() {
    let mut site = erp(with_servers(), FILES);
    site.start();
    site.wait();
    site.deliver("erp-1.csv", csv(1..=10));
    assert_eq!(site.keys(), range(1..=10));
    let ids = || site.select("SELECT id, version FROM ENTITY WHERE code IN ('P3', 'P4') ORDER BY code");
    let before = ids();

    site.write("erp-2.csv", csv(2..=11).replace("part 5", "bolt"));
    site.world.until("a new file is taken unasked", || site.label(5) == "bolt");
    site.write("erp-3.csv.part", csv(1..=12));
    site.wait();
    assert_eq!((site.keys(), ids()), (range(2..=11), before));

    fs::remove_file(site.world.dir().join("erp-2.csv")).unwrap();
    site.world.kill();
    site.start();
    site.onefold(&["resync", "erp"]).succeeds();
    site.wait();
    assert_eq!(site.keys(), range(2..=11), "an archived delivery does not bring back an older one");
    let status = site.status();
    assert_eq!((&status["rows"], &status["parked"]), (&10.into(), &0.into()));
}

#[test]
fn a_damaged_delivery_is_parked_and_changes_nothing() {
    let mut site = erp(embedded(), FILES);
    site.write("erp-1.csv", csv(1..=10));
    site.write("erp-2.csv", "");
    site.start();
    site.wait();
    assert_eq!(site.keys(), range(1..=10), "the newest is empty, so the one before it counts");
    assert!(site.take_parked().concat().contains("erp-2.csv: the file is empty"));

    let edited = |keys| csv(keys).replace("part 1\n", "bolt\n");
    for (content, reason) in [
        ("No.,Code,Label\n".to_owned(), "it has no rows"),
        (edited(1..=9) + "10,P1", "breaks off at line 11"),
        (edited(1..=8) + "9,P9,pa", "it seems cut short"),
        (edited(1..=7), "it drops 3 of 10 rows, and max_deletes is 20%"),
        (edited(1..=10).replace("Label", "Title"), "unknown column `label`"),
        (edited(1..=10) + &"a,b,c,d\n".repeat(1_001), "more than 1000 bad rows"),
    ] {
        site.deliver("erp-2.csv", content);
        let parked = site.take_parked();
        assert!(parked.len() == 1 && parked[0].contains(reason), "{parked:?}");
        assert_eq!((site.keys(), &site.label(1)[..]), (range(1..=10), "part 1"), "{reason}");
    }

    site.deliver("erp-2.csv", edited(1..=7));
    site.world.stop();
    site.config += "max_deletes = 3";
    site.run_once();
    assert_eq!((site.keys(), &site.label(1)[..]), (range(1..=7), "bolt"));
}

#[test]
fn a_bad_row_is_parked_with_its_line_and_deletes_nobody() {
    let mut site = erp(embedded(), FILES);
    let closed = |text: String| text + "End of report\n";
    site.write("erp-1.csv", closed(csv(1..=10)));
    site.start();
    site.wait();
    assert!(site.take_parked().concat().starts_with("erp-1.csv: line 12: has only 1"));

    let huge = "x".repeat(5 << 20);
    let damaged = csv(1..=9).replace("3,P3,", "#,P,3,").replace("4,P4,", ",P4,").replace("part 5", "bolt");
    site.deliver("erp-1.csv", closed(damaged.replace("part 6", &huge) + "2,P2,nut\n7,P7,part 7\n"));
    assert_eq!(site.keys(), range(1..=10));
    assert_eq!([2, 5, 6].map(|code| site.label(code)), ["part 2", "bolt", "part 6"]);
    let parked = site.take_parked();
    let expected = [
        "line 4: has 4 values",
        "line 5: has no key",
        "line 7: its mapped values take",
        "line 13: has only 1",
        "line 11: has the same key as line 3",
        "3 missing rows were not deleted",
    ];
    assert_eq!(parked.len(), expected.len(), "{parked:?}");
    assert!(parked.iter().zip(expected).all(|(reason, part)| reason.contains(part)), "{parked:?}");

    site.deliver("erp-1.csv", closed(csv(1..=9)));
    assert_eq!(site.keys(), range(1..=9), "a closing line that was always there holds up no delete");
}

#[test]
fn a_reports_total_is_no_record_and_its_points_part_thousands() {
    let config = "[entities.ENTITY]\nregion = 'DE'\nmatch_on = ['code']
        fields = { code = 'id', kg = 'number', litres = 'number' }
        [sources.erp]\nentity = 'ENTITY'\nkey = 'no'\nfields = { code = 'code', kg = 'kg', litres = 'litres' }\n";
    let site = Site::new(embedded(), &format!("{config}{FILES}"));
    site.write("erp-1.csv", "no;code;kg;litres\n1;P1;15.000;1.598\nTOTAL;P2;1.250,5;2.5\nTotal;;16.250,5;\n");

    site.run_once();

    assert_eq!(
        site.select("SELECT code, kg, litres FROM ENTITY ORDER BY code"),
        ["P1|15000|1.598", "P2|1250.5|2.5"]
    );
    assert!(site.take_parked().concat().contains("line 4: seems to be a total"));

    let row = |(no, kg)| format!(r#"{{"no": "{no}", "code": "Q{no}", "kg": {kg}, "litres": 1}}"#) + "\n";
    site.write("erp-2.jsonl", [("1", "\"15.000\""), ("TOTAL", "\"0,5\""), ("3", "15.125")].map(row).concat());
    site.run_once();
    assert_eq!(site.select("SELECT kg FROM ENTITY ORDER BY kg"), ["0.5", "15.125", "15000"]);
}

#[test]
fn a_file_that_is_still_growing_is_not_read() {
    let mut site = erp(embedded(), "file = 'erp.csv'\nsettle = '1h'");
    site.write("erp.csv", csv(1..=10));
    site.start();
    assert!(site.onefold(&["wait", "--timeout", "2s"]).fails().contains("erp is"));
    assert_eq!(site.status()["rows"], 0);
}

#[test]
fn a_command_that_fails_deletes_nobody() {
    let mut site = erp(embedded(), "command = ['sh', 'export.sh']\nsweep_every = '1h'\ntimeout = '3s'");
    site.write("export.sh", "cat rows");
    site.write("rows", csv(1..=10));
    site.start();
    site.wait();
    site.write("rows", csv(1..=9));
    for (script, reason) in [
        ("cat rows; echo 'connection lost' >&2; exit 3", "it ended with exit status: 3"),
        ("true", "the file is empty"),
        ("cat rows; exec sleep 50", "it ran past its `timeout` of 3s"),
    ] {
        site.deliver("export.sh", script);
        let complained =
            site.world.store.count("onefold_parked WHERE CAST(raw AS TEXT) LIKE 'connection lost%'");
        assert_eq!(complained == 1, script.contains("lost"));
        assert_eq!(site.keys(), range(1..=10));
        assert!(site.take_parked().concat().contains(reason), "{reason}");
    }
    site.deliver("export.sh", "cat rows");
    assert_eq!(site.keys(), range(1..=9));
}

#[test]
fn a_mistake_in_the_config_stops_the_start() {
    for (settings, message) in [
        ("file = 'nowhere/*.csv'", "nowhere: No such file or directory"),
        ("file = 'other.csv'\nsettle = '1ms'", "other.csv: unknown column `label`; did you mean `Lable`?"),
        ("file = 'other.jsonl'\nsettle = '1ms'", "other.jsonl: no row has `label`"),
        ("command = ['./missing']", "it cannot be started"),
        ("command = 'cat other.csv'", "list the program and each argument apart"),
        ("file = 'a.csv'\nbackref = 'id'", "sources.erp.backref: this key does not go with `file`"),
        ("file = 'a.csv'\nencoding = 'windows-125'", "unknown encoding"),
        ("file = 'a.csv'\nmax_deletes = 0.2", "write a share"),
        ("file = 'a.txt'\nformat = 'fixed'", "`columns` is missing"),
        ("file = 'a.txt'\ncolumns = { no = [1, 2], code = [3, 5] }", "unknown column `label`"),
        ("file = 'a.txt'\ncolumns = { no = [0, 2] }", "counted from 1"),
        ("capture = 'push'", "add broker"),
    ] {
        let site = erp(embedded(), settings);
        site.write("other.csv", csv(1..=2).replace("Label", "Lable"));
        site.write("other.jsonl", "{\"no\": 1, \"code\": \"P1\", \"lable\": \"bolt\"}\n");
        let error = site.onefold(&["run", "--once"]).fails();
        assert!(error.contains(message), "{error}");
    }
}

fn workbook(rows: &[[&str; 5]]) -> Vec<u8> {
    let cell = |text: &&str| format!("<c t='inlineStr'><is><t>{text}</t></is></c>");
    let rows: String =
        rows.iter().map(|row| format!("<row>{}</row>", row.iter().map(cell).collect::<String>())).collect();
    let relation = |kind: &str, target: &str| {
        let kind = format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
        format!("<Relationships><Relationship Id='r' Type='{kind}' Target='{target}'/></Relationships>")
    };
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in [
        ("_rels/.rels", relation("officeDocument", "xl/workbook.xml")),
        ("xl/workbook.xml", "<workbook><sheets><sheet name='Parts' r:id='r'/></sheets></workbook>".into()),
        ("xl/_rels/workbook.xml.rels", relation("worksheet", "worksheets/1.xml")),
        ("xl/worksheets/1.xml", format!("<worksheet><sheetData>{rows}</sheetData></worksheet>")),
    ] {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn every_format_is_mapped_alike_and_half_of_one_is_refused() {
    let header = ["site", "no", "first", "second", "kind"];
    let rows =
        [["a", "1", "Šroub", "M8", "k=H"], ["a", "2", "Matice", "-", "k=X"], ["b", "1", "-", "", "none"]];
    let lines = |line: &dyn Fn([&str; 5]) -> String| rows.map(|row| line(row) + "\n").concat();
    let named = |row: [&str; 5], form: fn(&str, &str) -> String| {
        header.iter().zip(row).map(|(name, text)| form(name, text)).collect::<Vec<_>>()
    };
    let json =
        lines(&|row| format!("{{{}}}", named(row, |name, text| format!("{name:?}:{text:?}")).join(",")));
    let xml = lines(&|row| {
        format!("<p>{}</p>", named(row, |name, text| format!("<{name}>{text}</{name}>")).concat())
    });
    let fixed = lines(&|row| row.map(|text| format!("{text:8}")).concat());
    let columns =
        "columns = { site = [1, 8], no = [9, 16], first = [17, 24], second = [25, 32], kind = [33, 40] }";
    let files: [(&str, Vec<u8>, String); 5] = [
        ("tsv", (header.join("\t") + "\n" + &lines(&|row| row.join("\t"))).into(), String::new()),
        ("jsonl", json.into(), String::new()),
        ("xml", format!("<parts>{xml}</parts>").into(), String::new()),
        ("xlsx", workbook(&[&[header], &rows[..]].concat()), "sheet = 'Parts'".into()),
        (
            "txt",
            fixed.replace('Š', "\0").bytes().map(|b| if b == 0 { 0x8a } else { b }).collect(),
            format!("encoding = 'windows-1250'\n{columns}"),
        ),
    ];
    let mut config = String::from("[maps.kinds]\nH = 'hex'\nelse = 'other'\n");
    for (name, _, settings) in &files {
        config += &format!(
            "[entities.{name}_part]\nmatch_on = ['label']\nfields = {{ label = 'text', kind = 'category', site = 'text' }}
             [sources.{name}]\nentity = '{name}_part'\nfile = 'parts.{name}'\nsettle = '1ms'\nkey = ['site', 'no']
             nulls = ['-']\nmax_deletes = '100%'\n{settings}
             [sources.{name}.fields]\nlabel = ['first', 'second']\nsite = 'site'
             kind = {{ column = 'kind', extract = 'k=(.)', map = 'kinds' }}\n"
        );
    }
    let site = Site::new(embedded(), &config);
    for is_cut in [false, true] {
        for (name, content, _) in &files {
            site.write(&format!("parts.{name}"), &content[..content.len() - if is_cut { 10 } else { 0 }]);
        }
        site.run_once();
        for (name, ..) in &files {
            let sql = format!(
                "SELECT key, label, kind FROM {name}_part JOIN {name}_part_links USING (id) ORDER BY key"
            );
            assert_eq!(site.select(&sql), ["a|1|Šroub M8|hex", "a|2|Matice|other", "b|1||"], "{name}");
        }
        assert_eq!(site.take_parked().len(), if is_cut { files.len() } else { 0 });
    }
}

#[test]
fn an_older_file_that_is_put_back_under_the_same_name_is_taken() {
    let site = erp(embedded(), FILES);
    site.write("erp-1.csv", csv(1..=10));
    site.run_once();
    site.write("erp-1.csv", csv(1..=11));
    let file = fs::File::open(site.world.dir().join("erp-1.csv")).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(86_400)).unwrap();
    site.run_once();
    assert_eq!(site.keys(), range(1..=11));
}
