//! Each warehouse job's latest run.

use maud::{Markup, html};
use onefold_store::jobs::{JobRun, RunState};

use super::words::{count, label, moment};

pub fn card(runs: &[JobRun]) -> Markup {
    html! {
        @if !runs.is_empty() {
            section.card.flush { div.scroll { table {
                thead { tr { th { "Job" } th { "Latest run" } th { "Started" } th.end { "Time" } th.end { "Steps done" } th.end { "Rejected rows" } } }
                tbody {
                    @for run in runs {
                        @let tone = match run.state { RunState::Succeeded => "good", RunState::Running => "warn", _ => "bad" };
                        tr {
                            td { b { (run.job) } }
                            td.prose { span.badge.(tone) { (label(run.state.name())) } @if let Some(error) = &run.error { small { (error) } } }
                            td.quiet { (moment(&onefold_model::time_text(run.started_at))) }
                            td.end { @if let Some(seconds) = run.seconds() { (format!("{seconds:.1} s")) } }
                            td.end { (count(run.steps.len())) }
                            td.end { (count(run.rejected())) }
                        }
                    }
                }
            } } }
        }
    }
}
