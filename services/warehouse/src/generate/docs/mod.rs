//! One static page about a project. It holds no row of data and no password.

mod entities;
mod graph;
mod jobs;

use anyhow::Result;
use maud::{DOCTYPE, PreEscaped, html};
use onefold_model::Database;
use onefold_store::jobs::JobRun;

use crate::Project;
use crate::job::Plan;

/// Tells a page that may be replaced.
pub const MARK: &str = "onefold generate docs";

pub async fn page(project: &Project) -> Result<String> {
    let load = |name: &String| Plan::load(project, name).map(Plan::into_job);
    let jobs = project.job_names().iter().map(load).collect::<Result<Vec<_>>>()?;
    let runs = runs(project).await.unwrap_or_else(|fault| {
        tracing::warn!("the page lacks the columns that only a run shows: {fault}");
        Vec::new()
    });
    let (entities, tables) = (&project.config.entities, jobs::defined_tables(&jobs));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="generator" content=(MARK);
                title { "Onefold: sources, rules and jobs" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { "Sources, rules and jobs" }
                nav {
                    @for entity in entities { a href={ "#entity-" (entity.name) } { "Entity " (entity.name) } " " }
                    @for job in &jobs { a href={ "#job-" (job.name) } { "Job " (job.name) } " " }
                }
                @for entity in entities { (entities::section(&project.config, entity, &tables)) }
                @for job in &jobs { (jobs::section(job, &jobs, &runs, &tables)) }
            }
        }
    };
    Ok(page.into_string())
}

async fn runs(project: &Project) -> onefold_model::Result<Vec<JobRun>> {
    match &project.config.store {
        Database::Sqlite(file) if !file.exists() => Ok(Vec::new()),
        _ => project.store.latest_job_runs(&mut project.store.connect().await?).await,
    }
}
