#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::fs;

use clap::Parser;
use onefold_dedupe::{CleanArgs, DedupeArgs, ProfileArgs};
use serde_json::{Value, json};
use tempfile::TempDir;

const PEOPLE: &str = "id,First Name,Surname,DOB,E-mail,Phone,Joined
1,Robert,Quillon,1962-11-07,rq@example.com,(312) 555-0142,2020-01-05
2,Bob,QUILLON,1962-11-07,RQ@example.com,312.555.0142,2021-03-09
3,Orla,Vintner,1985-03-24,orla@example.com,,2020-02-11
4,Orla,Vintnre,1985-03-24,orla@example.com,000000000,2022-07-30
5,Tilda,Renwick,1971-08-02,unknown,212 555 0199,2019-12-01
6,Ivo,Lantry,1990-05-19,unknown,415 555 0111,2023-04-17
";

#[derive(Parser)]
enum Command {
    Clean(CleanArgs),
    Profile(ProfileArgs),
    Dedupe(DedupeArgs),
}

fn run(args: impl IntoIterator<Item = String>) -> Result<String, String> {
    let mut out = Vec::new();
    let result = match Command::try_parse_from(["onefold".to_owned()].into_iter().chain(args))
        .map_err(|error| error.to_string())?
    {
        Command::Clean(args) => args.run_to(&mut out),
        Command::Profile(args) => args.run_to(&mut out),
        Command::Dedupe(args) => args.run_to(&mut out),
    };
    result.map(|()| String::from_utf8(out).unwrap()).map_err(|error| format!("{error:#}"))
}

/// A folder of files. In a command, `@name` is the path of one.
struct Files(TempDir);

impl Files {
    fn new(files: &[(&str, &str)]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| fs::write(dir.path().join(name), text).unwrap());
        Self(dir)
    }

    fn run(&self, command: &str) -> Result<String, String> {
        let path = |name| self.0.path().join(name).display().to_string();
        run(command.split(' ').map(|word| word.strip_prefix('@').map_or(word.to_owned(), path)))
    }

    fn json(&self, command: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{command} --json")).unwrap()).unwrap()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// The keys of each cluster in links.csv.
    fn clusters(&self) -> Vec<String> {
        let mut clusters = BTreeMap::<String, Vec<String>>::new();
        let links = self.read("out/links.csv");
        assert!(links.starts_with("source,key,id\n"));
        for row in csv::Reader::from_reader(links.as_bytes()).records().map(Result::unwrap) {
            clusters.entry(row[2].to_owned()).or_default().push(row[1].to_owned());
        }
        let mut clusters: Vec<_> = clusters.into_values().map(|keys| keys.join(" ")).collect();
        clusters.sort();
        clusters
    }
}

const DEDUPE: &str = "dedupe @people.csv --key id --region US --out @out";

#[test]
fn clean_prints_json_and_succeeds_on_an_invalid_value() {
    let clean = |args: &[&str]| {
        serde_json::from_str::<Value>(&run(args.iter().map(|arg| arg.to_string())).unwrap()).unwrap()
    };
    let street =
        json!({"value": "Hauptstraße 7b", "valid": true, "parts": {"street": "Hauptstraße", "number": "7b"}});
    assert_eq!(clean(&["clean", "--region", "de", "street", "Hauptstr. 7 B"]), street);
    assert_eq!(clean(&["clean", "number", "-1.50", "--json"])["value"], "-1.5");
    let invalid = clean(&["clean", "email", "orla"]);
    assert_eq!((&invalid["valid"], &invalid["reason"]), (&json!(false), &json!("has no @")));
    assert!(Files::new(&[]).run("clean emial x").unwrap_err().contains("did you mean `email`"));
}

#[test]
fn dedupe_infers_types_and_writes_its_files() {
    let files = Files::new(&[("people.csv", PEOPLE)]);
    let printed = files.run(DEDUPE).unwrap();
    for expected in ["--field 'First Name=given_name'", "--field DOB=birth_date", "not matched on: Joined"] {
        assert!(printed.contains(expected), "{printed}");
    }
    assert_eq!(files.clusters(), ["1 2", "3 4", "5", "6"]);
    let golden = files.read("out/golden.csv");
    assert!(golden.starts_with("id,First Name,Surname,DOB,E-mail,Phone,Joined,records\n"), "{golden}");
    assert!(
        golden.contains(",Quillon,1962-11-07,rq@example.com,+13125550142,") && !golden.contains("unknown"),
        "{golden}"
    );
    assert!(files.read("out/review.csv").starts_with("probability,source_a,source_b,key_a,key_b,id_a,id_b,"));
    let report = files.read("out/report.html");
    assert!(
        ["Quality of each column", "merge 0.9", "Cluster sizes", "QUILLON"]
            .iter()
            .all(|part| report.contains(part))
    );
    assert!(!report.contains("http://") && !report.contains("https://"));
}

#[test]
fn files_of_other_formats_and_headers_are_matched_together() {
    let web = r#"{"uid": "w1", "forename": "tilda", "last_name": "renwick", "born": "2 Aug 1971", "mobile": "+1 212 555 0199"}"#;
    let files = Files::new(&[("people.csv", PEOPLE), ("web.jsonl", web)]);
    let summary = files.json("dedupe @people.csv @web.jsonl --key id --key uid --region US --out @out");
    assert_eq!(summary["fields"].as_array().unwrap().len(), 6);
    assert_eq!(files.clusters(), ["1 2", "3 4", "5 w1", "6"]);
    assert!(files.read("out/links.csv").contains("\nweb,w1,"));
}

#[test]
fn other_peoples_names_and_copies_are_not_matched_on() {
    let text = "id,spouse_surname,surname,first_name,full_name,adviser\n1,Korl,Vintner,Orla,Orla Vintner,John Reeve\n";
    let summary = Files::new(&[("people.csv", text)]).json(DEDUPE);
    let matched = summary["fields"].as_array().unwrap().iter().filter(|field| field["matched"] == true);
    assert_eq!(matched.map(|field| &field["column"]).collect::<Vec<_>>(), ["surname", "first_name"]);
}

#[test]
fn a_margin_is_no_column() {
    let files = Files::new(&[("people.csv", ",id,surname\n,1,Korl\n")]);
    files.run(DEDUPE).unwrap();
    assert_eq!(files.read("out/golden.csv"), "id,surname,records\n1,Korl,1\n");
}

#[test]
fn truth_gives_pairwise_scores() {
    let files =
        Files::new(&[("people.csv", PEOPLE), ("truth.csv", "id,entity\n1,a\n2,a\n3,b\n4,c\n5,a\n6,d\n")]);
    let summary = files.json(&format!("{DEDUPE} --truth @truth.csv"));
    assert_eq!([&summary["precision"], &summary["recall"], &summary["f1"]], [0.5, 1.0 / 3.0, 0.4]);
}

#[test]
fn output_cannot_run_as_a_formula_or_as_markup() {
    let row = "<script>x</script>,=cmd|' /C calc'!A0,Orla Vintner,1985-03-24,orla@example.com";
    let files = Files::new(&[(
        "people.csv",
        &format!("id,<b>,@note,name,dob,email\n=1+1,{row}\n-7,{row}\n'=2,{row}\n"),
    )]);
    assert!(files.run(DEDUPE).unwrap().contains("2 keys would run as a formula"));
    let links = files.read("out/links.csv");
    assert!([",'=1+1,", ",-7,", ",''=2,"].iter().all(|key| links.contains(key)), "{links}");
    let golden = files.read("out/golden.csv");
    assert!(golden.contains(",'@note,") && golden.contains(",'=cmd"), "{golden}");
    let report = files.read("out/report.html");
    assert!(!report.contains("<script") && report.contains("&lt;script") && report.contains("&lt;b&gt;"));
}

#[test]
fn a_bad_row_stops_the_run_unless_it_is_set_aside() {
    let files = Files::new(&[("people.csv", &format!("{PEOPLE}7,Korl, Edda,,,,,\n,Piet,Korl,,,,\n"))]);
    let error = files.run(DEDUPE).unwrap_err();
    assert!(
        ["people.csv", "line 8: has 8 values", "line 9: has no key", "--skip-bad-rows"]
            .iter()
            .all(|part| error.contains(part)),
        "{error}"
    );
    assert_eq!(files.json(&format!("{DEDUPE} --skip-bad-rows"))["rejected_rows"], 2);
    assert!(files.read("out/rejected.csv").contains("7,Korl, Edda"));
    assert_eq!(files.clusters().len(), 4);
}

#[test]
fn mistakes_get_a_message_that_names_the_cause() {
    let clash = format!("{PEOPLE}6,Edda,Korl,,,,\n");
    let files = Files::new(&[
        ("people.csv", PEOPLE),
        ("golden.csv", PEOPLE),
        ("clash.csv", &clash),
        ("bare.csv", "id,surname\n"),
        ("web.jsonl", "{\"id\":1,\"surname\":\"Korl\"}\n"),
        ("codes.csv", "id,x\n1,q7\n"),
    ]);
    for (command, cause) in [
        ("@people.csv --key nr --out @out", "unknown column `nr`"),
        ("@people.csv --key id --field surnme=family_name --out @out", "did you mean `Surname`"),
        ("@web.jsonl --key id --field surnme=family_name --out @out", "no row has a value called `surnme`"),
        ("@web.jsonl --key nr --out @out", "unknown column `nr`"),
        ("@clash.csv --key id --out @out", "line 8: an earlier row has the key `6`"),
        ("@bare.csv --key id --out @out", "no rows below the header"),
        ("@codes.csv --key id --out @out", "no column was recognised"),
        ("@golden.csv --key id --out @", "would overwrite"),
        ("@gone.csv --key id --out @out", "gone.csv"),
    ] {
        let error = files.run(&format!("dedupe {command}")).unwrap_err();
        assert!(error.contains(cause), "{command}: {error}");
    }
    assert_eq!(files.read("golden.csv"), PEOPLE);
}

#[test]
fn a_column_settles_the_order_of_its_dates_or_is_refused() {
    let people = |first: &str| format!("id,surname,dob\n1,Korl,{first}\n2,Lantry,3/2/1980\n");
    let files = Files::new(&[("people.csv", &people("25/12/1962")), ("unsure.csv", &people("7/11/1962"))]);
    assert!(files.run(DEDUPE).unwrap().contains("read day first"));
    assert!(files.read("out/golden.csv").contains("1980-02-03"));
    let error = files.run("dedupe @unsure.csv --key id --out @out").unwrap_err();
    assert!(["`dob`", "line 2", "7/11/1962", "--region"].iter().all(|part| error.contains(part)), "{error}");
}

#[test]
fn profile_counts_each_kind_of_value() {
    let files = Files::new(&[("people.csv", &format!("{PEOPLE}7,Edda,Korl,1974-13-45,,,\nbroken\n"))]);
    let profile = files.json("profile @people.csv --region US");
    assert_eq!((&profile["rows"], &profile["malformed"]["count"]), (&json!(7), &json!(1)));
    let (born, email) = (&profile["columns"][3], &profile["columns"][4]);
    assert_eq!(born["invalid_reasons"][0]["examples"][0]["value"], "1974-13-45");
    assert_eq!(born["patterns"], json!([{"value": "9999-99-99", "count": 7}]));
    assert_eq!([&email["valid"], &email["nulls"], &email["fillers"], &email["distinct"]], [4, 1, 2, 4]);
    let text = files.run("profile @people.csv --field phone=number").unwrap();
    assert!(text.contains("Phone: number") && text.contains("unknown (2)"), "{text}");
}

#[test]
fn profile_keeps_its_counts_over_many_distinct_values() {
    let rows: String =
        (0..60_000).map(|n| if n % 10 == 0 { "n/a\n".to_owned() } else { format!("c{n}\n") }).collect();
    let profile = Files::new(&[("codes.csv", &format!("code\n{rows}"))]).json("profile @codes.csv");
    let code = &profile["columns"][0];
    assert_eq!([&code["valid"], &code["fillers"], &code["top_values"][0]["count"]], [54_000, 6000, 6000]);
    assert!(code["distinct"].as_u64().unwrap().abs_diff(54_001) < 3000, "{code}");
}
