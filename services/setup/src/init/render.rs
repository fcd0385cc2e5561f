//! Writes the proposal as a commented config.

use std::path::Path;

use itertools::Itertools;
use onefold_model::{Capture, FieldType, Region};

use super::Draft;
use super::columns::Matched;
use super::fields::{self, Field, Mapping};
use super::schema::Party;
use super::settings::{self, Backref, NEW_BACKREF};
use super::urls::Secrets;

const HEAD: &str = r#"# Proposed by `onefold init`, from the tables' definitions and a sample of their rows.
# Read it through, then run `onefold doctor`.

# With these two left out, the golden store is onefold.db beside this file, and one process runs it all.
# store  = "postgres://onefold:${STORE_PASSWORD}@HOST/golden"
# broker = "amqp://onefold:${BROKER_PASSWORD}@HOST:5672/%2f"
"#;

pub fn quoted(text: &str) -> String {
    toml_writer::ToTomlValue::to_toml_value(text)
}

pub fn strings(texts: &[String]) -> String {
    match texts {
        [only] => quoted(only),
        _ => format!("[{}]", texts.iter().map(|text| quoted(text)).join(", ")),
    }
}

fn key(name: &str) -> String {
    toml_writer::ToTomlKey::to_toml_key(name)
}

#[derive(Default)]
struct Page(Vec<String>);

impl Page {
    fn section(&mut self, path: String) {
        self.0.push(format!("\n[{path}]"));
    }

    fn set(&mut self, key: &str, value: impl std::fmt::Display) {
        self.0.push(format!("{key:12} = {value}"));
    }

    /// A database's names may hold line breaks, which would end the comment.
    fn comment(&mut self, text: impl AsRef<str>) {
        self.0.push(format!("# {}", text.as_ref().replace(char::is_control, " ")));
    }
}

pub fn config(entity: &str, drafts: &[Draft], secrets: &Secrets) -> String {
    let (fields, mappings) = fields::line_up(drafts);
    let mut page = Page(vec![HEAD.trim_end().to_owned()]);
    if secrets.names().next().is_some() {
        page.0.push(String::new());
        page.comment(format!("Passwords come from the environment: {}.", secrets.names().join(", ")));
    }
    let region = drafts.iter().map(|draft| draft.region).find(|&region| region != Region::Neutral);
    let region = region.unwrap_or(Region::Neutral);
    page.section(format!("entities.{}", key(entity)));
    page.comment(format!(
        "How phones, ids, dates and addresses are read: {}.",
        Region::ALL.iter().join(", ")
    ));
    page.set("region", quoted(region.name()));
    page.section(format!("entities.{}.fields", key(entity)));
    page.comment("Each field's type brings its cleaning, matching and survivorship.");
    let has_groups = fields.iter().any(|field| field.address > 1);
    fields.iter().for_each(|field| page.set(&field.name, field_type(field, has_groups)));
    for (draft, mappings) in drafts.iter().zip(&mappings) {
        page.section(format!("sources.{}", draft.name));
        page.set("entity", quoted(entity));
        if ![region, Region::Neutral].contains(&draft.region) {
            page.set("region", quoted(draft.region.name()));
        }
        table(&mut page, draft);
        joins(&mut page, draft, mappings);
        columns(&mut page, draft, mappings);
    }
    page.0.join("\n") + "\n"
}

fn field_type(field: &Field, has_groups: bool) -> String {
    match field.kind {
        kind if has_groups && field.address > 0 => {
            format!(r#"{{ type = "{kind}", group = "place{}" }}"#, field.address)
        }
        // A state or an occupation is shared by too many to count without a user's say.
        FieldType::Category => r#"{ type = "category", match = false }"#.to_owned(),
        kind => quoted(kind.name()),
    }
}

fn table(page: &mut Page, draft: &Draft) {
    let Draft { party, settings, .. } = draft;
    page.set("url", quoted(&draft.url));
    if !party.rivals.is_empty() {
        page.comment(format!("These hold parties too, and --table picks one: {}.", party.rivals.join(", ")));
    }
    page.set("table", quoted(&party.table.name));
    if party.table.shape.unique.is_empty() {
        page.comment(
            "A guess: the table has no unique index. `onefold doctor` gives the statement that adds one.",
        );
    }
    page.set("key", strings(&settings.key));
    for (mode, why) in &settings.obstacles {
        page.comment(format!("Not \"{mode}\", because {why}"));
    }
    page.comment(match settings.capture {
        Capture::Log => "Follows the server's own log of changes.",
        Capture::Audit => "Polls the audit column, which every change must stamp. Sweeps find the deletes.",
        Capture::Trigger => "Installs triggers, which note each changed key in a table of Onefold's own.",
        Capture::Sweep => "Compares the whole table with the store, time after time.",
    });
    page.set("capture", quoted(settings.capture.name()));
    if let Some(column) = &settings.audit {
        page.set("audit_column", quoted(column));
    }
    match &settings.backref {
        Backref::Free(column) => {
            page.comment(
                "Receives the golden id, and is the only column that Onefold writes. It is empty now.",
            );
            page.set("backref", quoted(column));
        }
        Backref::InUse(column) => {
            page.comment("This column holds values. If golden ids may replace them, remove the # below.");
            page.comment(format!("backref    = {}", quoted(column)));
        }
        Backref::Missing(statement) => {
            page.comment(format!(
                "To have golden ids written back, remove the # below, and run: {statement}"
            ));
            page.comment(format!("backref    = {}", quoted(NEW_BACKREF)));
            page.comment("Or, to leave the table as it is, have them kept in a side table:");
            page.comment("backref    = { table = \"onefold_links\" }");
        }
    }
    if let Some(column) = &settings.tombstone {
        page.comment(format!(
            "`{column}` seems to mark deleted rows. To leave them out, adapt the line below."
        ));
        page.comment(format!("where      = {}", quoted(&format!("{column} IS NULL"))));
    }
}

/// Whether a mapped column is in this join, or in one that starts from it.
fn is_used(party: &Party, join: usize, mappings: &[Mapping]) -> bool {
    let leads_here = |column: &&Matched| {
        std::iter::successors(column.join, |&at| party.joins[at].from).any(|at| at == join)
    };
    mappings.iter().flat_map(|(_, columns)| columns).any(leads_here)
}

fn joins(page: &mut Page, draft: &Draft, mappings: &[Mapping]) {
    let party = &draft.party;
    for (_, join) in party.joins.iter().enumerate().filter(|(at, _)| is_used(party, *at, mappings)) {
        page.section(format!("sources.{}.joins.{}", draft.name, join.name));
        if !join.is_declared {
            page.comment("No foreign key says so, but the names and the values agree.");
        }
        if join.name != join.table.name {
            page.set("table", quoted(&join.table.name));
        }
        if let Some(from) = join.from {
            page.set("from", quoted(&party.joins[from].name));
        }
        let pairs = join.on.iter().map(|(there, here)| format!("{} = {}", key(there), quoted(here)));
        page.set("on", format!("{{ {} }}", pairs.format(", ")));
        let stamp = settings::stamp(&join.table);
        if join.gives_many {
            let latest = settings::latest(&join.table);
            page.comment(match latest {
                Some(_) => "Of several rows, the newest is read. A `where` here would choose among them.",
                None => "Of several rows, the one with the highest key is read. `latest` or `where` would choose another.",
            });
            latest.iter().for_each(|column| page.set("latest", quoted(column)));
        }
        if draft.settings.capture == Capture::Audit {
            stamp.iter().for_each(|column| page.set("audit_column", quoted(column)));
        }
    }
}

fn columns(page: &mut Page, draft: &Draft, mappings: &[Mapping]) {
    page.section(format!("sources.{}.fields", draft.name));
    let path = |matched: &&Matched| match matched.join {
        Some(join) => format!("{}.{}", draft.party.joins[join].name, matched.column.name),
        None => matched.column.name.clone(),
    };
    for (field, columns) in mappings {
        page.set(field, strings(&columns.iter().map(path).collect_vec()));
    }
    let is_setting = |name: &&String| {
        draft.settings.audit.as_ref() == Some(name)
            || matches!(&draft.settings.backref, Backref::Free(column) | Backref::InUse(column) if column == *name)
    };
    let left_out = draft.columns.left_out.iter().filter(|name| !is_setting(name)).join(", ");
    if !left_out.is_empty() {
        page.comment(format!("Not mapped: {left_out}."));
    }
    let unused = draft.party.joins.iter().enumerate().filter(|(at, _)| !is_used(&draft.party, *at, mappings));
    let unused = unused.map(|(_, join)| &join.table.name).unique().join(", ");
    if !unused.is_empty() {
        page.comment(format!("Not joined, since no column there is clearly a field: {unused}."));
        page.comment("A table of kinds and values takes a join for each kind, with a `where`.");
    }
}

pub fn summary(file: &Path, drafts: &[Draft], secrets: &Secrets) -> String {
    let line = |Draft { name, party, region, columns, settings, .. }: &Draft| {
        let backref = match &settings.backref {
            Backref::Free(column) => format!("golden ids go to {column}"),
            _ => "no golden ids are written back".to_owned(),
        };
        let (table, count, capture) = (&party.table.name, columns.matched.len(), settings.capture);
        format!("  {name}: table {table}, {count} columns, region {region}, capture {capture}, {backref}\n")
    };
    let exports: String = secrets.names().map(|name| format!("  export {name}=...\n")).collect();
    let sources: String = drafts.iter().map(line).collect();
    format!("Wrote {}\n{sources}Read it through, then run:\n{exports}  onefold doctor\n", file.display())
}
