//! An entity's sources, rules and lineage.

use itertools::Itertools;
use maud::{Markup, html};
use onefold_model::{Config, Entity, Field, Input, Mapping, Origin, Source, Supply};

use super::graph::Graph;
use super::jobs::Tables;

pub fn section(config: &Config, entity: &Entity, tables: &Tables) -> Markup {
    let (name, sources) = (&entity.name, config.sources_of(&entity.name).collect_vec());
    let mut graph = Graph::default();
    let inputs = sources
        .iter()
        .map(|source| graph.add("input", [source.name.clone()].into_iter().chain(facts(source)), vec![]));
    let (inputs, fields) =
        (inputs.collect(), entity.fields.iter().map(|field| format!("{} {}", field.name, field.kind)));
    graph.add("golden", [name.clone()].into_iter().chain(fields), inputs);
    let exact = entity.match_on.iter().map(|&field| &entity.fields[field].name).join(", ");
    html! {
        h2 #{ "entity-" (name) } { "Entity " (name) }
        (graph.draw("Sources"))
        h3 { "Sources" }
        table { @for source in &sources { tr { th { (source.name) } td { @for fact in facts(source) { (fact) br; } } } } }
        h3 { "Rules and mappings" }
        p {
            "Values are read as in the region " (entity.region) ". "
            @if exact.is_empty() {
                "Records merge from a probability of " (entity.thresholds.merge) ", and go to review from " (entity.thresholds.review) "."
            } @else { "Records merge when they agree on " (exact) "." }
        }
        table {
            tr { th { "Field" } th { "Type" } th { "Evidence" } th { "Survivor" } @for source in &sources { th { (source.name) } } }
            @for field in &entity.fields { tr {
                th { (field.name) } td { (field.kind) } td { @if field.matched { "yes" } @else { "no" } } td { (rule(field)) }
                @for source in &sources { td { @for line in mapping(source, field) { code { (line) } br; } } }
            } }
        }
        h3 { "Lineage" }
        @for field in &entity.fields { (lineage(entity, field, &sources, tables)) }
    }
}

fn facts(source: &Source) -> Vec<String> {
    let mut facts = match &source.origin {
        Origin::Table(table) => {
            let mut facts = vec![
                format!("table {}, captured by {}", table.name, table.capture),
                table.database.to_string(),
            ];
            facts.extend(table.filter.iter().map(|filter| format!("where {filter}")));
            for join in &table.joins {
                let on = join
                    .on
                    .iter()
                    .map(|(there, here)| format!("{there} = {}.{here}", join.name))
                    .join(" and ");
                facts.push(format!("join {} on {on}", join.table));
            }
            facts.extend(
                table
                    .backref
                    .iter()
                    .chain(&table.link_table)
                    .map(|target| format!("ids go back to {target}")),
            );
            facts
        }
        Origin::Delivery(delivery) => match &delivery.supply {
            Supply::Files { pattern, .. } => vec![format!("files {pattern}")],
            Supply::Command(program) => vec![format!("command {}", program.path.display())],
        },
        Origin::Push(_) => vec!["rows that applications push".into()],
    };
    facts.push(format!("key {}", source.key().join(", ")));
    facts
}

fn rule(field: &Field) -> String {
    let stated =
        field.survive.as_ref().map(|survive| format!("{} {}", survive.rule, survive.sources.join(", ")));
    stated.unwrap_or_else(|| onefold_resolve::default_rule(field.kind).to_string())
}

/// How a source makes a field. Empty if it does not.
fn mapping(source: &Source, field: &Field) -> Vec<String> {
    let input = |input: &Input| match (input, &source.origin) {
        (Input::Column(column), Origin::Table(table)) => {
            format!("{}.{}", column.join.map_or(&table.name, |join| &table.joins[join].name), column.name)
        }
        (Input::Column(column), _) => column.name.clone(),
        (Input::Sql(sql), _) => sql.clone(),
    };
    let lines = |Mapping { inputs, extract, map, .. }: &Mapping| {
        let mut lines = vec![inputs.iter().map(input).join(" + ")];
        lines.extend(extract.iter().map(|pattern| format!("extract {pattern}")));
        lines.extend(map.iter().map(|map| format!("map of {} codes", map.values.len())));
        lines
    };
    source.fields.iter().find(|mapping| mapping.field == field.name).map(lines).unwrap_or_default()
}

/// A generated table is known by its name, which ends in the entity's, or in the entity's and a source's.
fn lineage(entity: &Entity, field: &Field, sources: &[&Source], tables: &Tables) -> Markup {
    let (mut graph, name) = (Graph::default(), &field.name);
    let mapped =
        sources.iter().map(|source| (source, mapping(source, field))).filter(|(_, lines)| !lines.is_empty());
    let input = |(source, lines): (&&Source, Vec<String>)| {
        (
            format!("{}_{}", entity.name, source.name),
            graph.add("input", [vec![source.name.clone()], lines].concat(), vec![]),
        )
    };
    let mut feeds = mapped.map(input).collect_vec();
    let lines = [
        format!("{}.{name}", entity.name),
        format!("cleaned as {}", field.kind),
        format!("survivor: {}", rule(field)),
    ];
    feeds.push((entity.name.clone(), graph.add("golden", lines, feeds.iter().map(|feed| feed.1).collect())));
    for (table, _) in tables.iter().filter(|(_, columns)| columns.iter().any(|column| column.0 == *name)) {
        if let Some((_, feed)) = feeds.iter().find(|(ending, _)| table.ends_with(ending)) {
            graph.add("output", [format!("{table}.{name}")], vec![*feed]);
        }
    }
    graph.draw(&format!("Lineage of {name}"))
}
