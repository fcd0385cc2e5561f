//! The manual's config examples load, and its links lead somewhere.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use onefold_model::Config;
use toml::de::DeTable;

/// Each value's path of keys, and its text.
type Settings = BTreeMap<Vec<String>, String>;

fn files(folder: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(folder);
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|found| found == extension));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn pages() -> Vec<(PathBuf, String)> {
    [".", "docs", "examples/vehicles"].map(|folder| files(folder, "md")).concat()
}

fn flatten(text: &str, table: &DeTable, path: &[String], settings: &mut Settings) {
    for (key, value) in table {
        let path = [path, &[key.get_ref().to_string()]].concat();
        match value.get_ref().as_table() {
            Some(table) => flatten(text, table, &path, settings),
            None => drop(settings.insert(path, text[value.span()].to_owned())),
        }
    }
}

/// An example shows only its own subject. This adds the required keys that it leaves out, and changes none.
fn completed(example: &str) -> String {
    let mut settings = Settings::new();
    flatten(example, DeTable::parse(example).unwrap().get_ref(), &[], &mut settings);
    let under = |settings: &Settings, start: &str| {
        let start = start.split('.').map(str::to_owned).collect_vec();
        let rests = settings.keys().filter_map(|path| path.strip_prefix(&start[..]));
        rests.map(|rest| rest.first().cloned().unwrap_or_default()).dedup().collect_vec()
    };
    let add = |settings: &mut Settings, path: &str, value: &str| {
        if under(settings, path).is_empty() {
            settings.insert(path.split('.').map(str::to_owned).collect(), format!("'{value}'"));
        }
    };
    let sources = under(&settings, "sources");
    for source in if sources.is_empty() { vec!["bank".to_owned()] } else { sources } {
        let key = |key: &str| format!("sources.{source}.{key}");
        let keys = under(&settings, &format!("sources.{source}"));
        let is_pushed =
            settings.iter().any(|(path, value)| path.join(".") == key("capture") && value.contains("push"));
        if !is_pushed && !keys.iter().any(|key| key == "file" || key == "command") {
            for (name, value) in [("url", "postgres://db/legacy"), ("table", "client"), ("capture", "sweep")]
            {
                add(&mut settings, &key(name), value);
            }
        }
        add(&mut settings, &key("entity"), "client");
        add(&mut settings, &key("key"), "id");
        if !keys.iter().any(|key| key == "fields") {
            add(&mut settings, &key("fields.name"), "name");
        }
        if keys.iter().any(|key| key == "write" || key == "create") {
            add(&mut settings, &key("backref"), "golden_id");
        }
        for field in [under(&settings, &key("fields")), under(&settings, &key("write"))].concat() {
            add(&mut settings, &format!("entities.client.fields.{field}"), "text");
        }
    }
    let quoted = |path: &Vec<String>| path.iter().map(|key| format!("{key:?}")).join(".");
    settings.iter().map(|(path, value)| format!("{} = {value}\n", quoted(path))).collect()
}

#[test]
fn every_config_example_loads() {
    let mut examples =
        ["deploy/kubernetes", "examples/vehicles"].map(|folder| files(folder, "toml")).concat();
    // That page shows jobs, which are no config.
    for (page, text) in pages().into_iter().filter(|(page, _)| !page.ends_with("warehouse.md")) {
        let blocks = text.split("```toml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
        examples.extend(blocks.map(|block| (page.clone(), completed(block))));
    }
    assert!(examples.len() > 10);
    let load = |(file, text): &(PathBuf, String)| Config::parse(text, file, &|_| Some("secret".into())).err();
    assert_eq!(examples.iter().filter_map(load).join("\n"), "");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = heading.chars().filter(|&c| c.is_alphanumeric() || " -_".contains(c));
        kept.collect::<String>().trim().to_lowercase().replace(' ', "-")
    };
    let mut broken = Vec::new();
    for (page, text) in pages() {
        let links = text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_heading = |line: &str| line.starts_with('#') && anchor(line) == heading;
            if !target.exists()
                || !heading.is_empty() && !fs::read_to_string(target).unwrap().lines().any(is_heading)
            {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken.join("\n"), "");
}
