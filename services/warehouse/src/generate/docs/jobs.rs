//! A job's graph, with its tables' columns.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use maud::{Markup, html};
use onefold_store::jobs::JobRun;

use super::graph::Graph;
use crate::ddl::Defined;
use crate::job::{Action, Job, Step, Target};
use crate::template::Piece;

/// Each table's columns, by name and type.
pub type Tables = BTreeMap<String, Vec<(String, String)>>;

pub fn defined_tables(jobs: &[std::rc::Rc<Job>]) -> Tables {
    let ddl = jobs.iter().flat_map(|job| &job.steps).filter(|step| matches!(step.action, Action::Define(_)));
    let table = |statement: String| {
        let Defined { name, columns } = Defined::parse(&statement)?;
        let typed = |(name, definition): (String, &str)| {
            (name, definition.split(' ').next().unwrap_or_default().into())
        };
        Some((name, columns.into_iter().map(typed).collect()))
    };
    ddl.flat_map(|step| step.action.templates()).map(ToString::to_string).filter_map(table).collect()
}

/// The defined tables that a step writes to.
fn written<'a>(action: &Action, tables: &'a Tables) -> Vec<&'a String> {
    let sql = action.templates().iter().join(" ");
    let words =
        sql.split(|c: char| c.is_whitespace() || c == '"' || c == '(').filter(|word| !word.is_empty());
    let names = match action {
        Action::Export { target: Target::Table { .. }, .. } => words.collect_vec(),
        Action::Run(_) => {
            let is_verb = |word: &str| ["into", "update"].iter().any(|verb| word.eq_ignore_ascii_case(verb));
            words.tuple_windows().filter(|(verb, _)| is_verb(verb)).map(|(_, table)| table).collect()
        }
        _ => Vec::new(),
    };
    tables.keys().filter(|table| names.contains(&table.as_str())).collect()
}

/// As its latest run found them, on its own or in a call. Before any run, those that it states.
fn columns(job: &Job, step: &Step, jobs: &[std::rc::Rc<Job>], runs: &[JobRun]) -> Vec<(String, String)> {
    let calls = jobs.iter().flat_map(|caller| caller.steps.iter().map(move |call| (caller, call)));
    let calls = calls
        .filter(|(_, call)| matches!(&call.action, Action::Call { job: callee, .. } if *callee == job.name));
    let names = calls.map(|(caller, call)| (&caller.name, format!("{}.{}", call.name, step.name)));
    let names = names.chain([(&job.name, step.name.clone())]).collect_vec();
    let done = runs.iter().flat_map(|run| run.steps.iter().map(move |done| (run, done)));
    let latest = done
        .filter(|(run, done)| names.contains(&(&run.job, done.step.clone())))
        .max_by_key(|(run, _)| run.run);
    match (latest, &step.action) {
        (Some((_, done)), _) => done.columns.clone(),
        (None, Action::Import(import, _)) => {
            import.columns.iter().map(|it| (it.name.clone(), it.kind.name().into())).collect()
        }
        (None, _) => Vec::new(),
    }
}

/// The steps of its own job that a step waits for.
fn inputs<'a>(job: &Job, step: &'a Step) -> Vec<&'a str> {
    let holes = step.action.templates().into_iter().flat_map(|template| &template.0);
    let read = holes.filter(|piece| matches!(piece, Piece::Name(_))).map(Piece::text);
    let exported = if let Action::Export { input, .. } = &step.action { Some(input.as_str()) } else { None };
    let all = read
        .chain(exported)
        .chain(step.after.iter().map(String::as_str))
        .filter_map(|name| name.split('.').next());
    all.filter(|name| job.steps.iter().any(|step| step.name == *name)).unique().collect()
}

pub fn section(job: &Job, jobs: &[std::rc::Rc<Job>], runs: &[JobRun], tables: &Tables) -> Markup {
    let (mut graph, mut drawn) = (Graph::default(), HashMap::new());
    let listed = |columns: &[(String, String)]| {
        columns.iter().map(|(name, kind)| format!("· {name} {kind}")).collect_vec()
    };
    let is_next = |step: &&Step, drawn: &HashMap<&str, usize>| {
        !drawn.contains_key(&*step.name) && inputs(job, step).iter().all(|input| drawn.contains_key(input))
    };
    while let Some(step) = job.steps.iter().find(|step| is_next(step, &drawn)) {
        let mut lines =
            [vec![step.name.clone(), step.action.summary()], listed(&columns(job, step, jobs, runs))]
                .concat();
        for table in written(&step.action, tables) {
            lines.extend([format!("into {table}")].into_iter().chain(listed(&tables[table])));
        }
        let class = match step.action {
            Action::Import(..) => "input",
            Action::Run(_) | Action::Export { .. } => "output",
            _ => "work",
        };
        let card = graph.add(class, lines, inputs(job, step).iter().map(|input| drawn[input]).collect());
        drawn.insert(&step.name, card);
    }
    html! {
        h2 #{ "job-" (job.name) } { "Job " (job.name) }
        p {
            "Works in " code { (job.database) } ". "
            @if let Some(cron) = &job.schedule { "Runs at " code { (cron) } ", " (job.timezone.iana_name().unwrap_or("UTC")) ". " }
            @if !job.parameters.is_empty() { "Takes " (job.parameters.iter().map(|it| &it.name).join(", ")) "." }
        }
        (graph.draw(&format!("Steps of {}", job.name)))
        @for step in &job.steps {
            details {
                summary { b { (step.name) } ": " (step.action.summary()) }
                pre { (step.action.templates().iter().join(";\n")) }
            }
        }
    }
}
