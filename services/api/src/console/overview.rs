//! The loop at a glance.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Extension;
use maud::{Markup, html};
use onefold_calls::{Quality, Question, Queue, SourceQuality};
use onefold_model::{API_SOURCE, Micros};
use onefold_operate::status::{self, SourceStatus};

use super::charts::{column, meter};
use super::layout::{Page, Section};
use super::session::Visit;
use super::words::{count, counted, label, sentence, share};
use crate::desk::Desk;
use crate::problem::Answer;
use crate::tokens::Role;

const STEP_SECONDS: i64 = 5;
const STEPS: usize = 60;

/// What only the transformer knows.
pub struct Survey {
    quality: Quality,
    doubts: usize,
    stale_at: Instant,
}

impl Desk {
    /// However many pages are open, they take about a hundredth of the transformer's time.
    async fn survey(&self) -> Answer<Arc<Survey>> {
        let (mut held, start) = (self.survey.lock().await, Instant::now());
        if let Some(survey) = held.as_ref().filter(|survey| survey.stale_at > start) {
            return Ok(survey.clone());
        }
        let quality = self.ask(Question::Quality).await?;
        let Queue { total, .. } = self.ask(Question::Review { skip: 0, limit: 0 }).await?;
        let stale_at = Instant::now() + (100 * start.elapsed()).min(Duration::from_secs(10));
        Ok(held.insert(Arc::new(Survey { quality, doubts: total, stale_at })).clone())
    }

    /// The changes in each of the last steps, oldest first.
    async fn throughput(&self) -> Answer<[i64; STEPS]> {
        let step: Micros = STEP_SECONDS * 1_000_000;
        let (since, mut steps) = ((onefold_runtime::now() / step + 1 - STEPS as i64) * step, [0; STEPS]);
        for (number, changes) in stored!(self.app, feed_rate(&self.entity.name, since, step)) {
            steps[(number as usize).min(STEPS - 1)] += changes;
        }
        Ok(steps)
    }
}

pub async fn page(Extension(visit): Extension<Visit>) -> Answer<Page> {
    let (desk, name) = (&visit.desk, &visit.desk.entity.name);
    let status = async {
        let mut lent = desk.app.pool.lend().await?;
        let status = status::read(&desk.app.config, &desk.app.store, &mut lent.session).await;
        lent.give_back(status)
    };
    let (status, survey, steps) = tokio::join!(status, desk.survey(), desk.throughput());
    let (status, steps) = (status?, steps?);
    let sources: Vec<&SourceStatus> = status.sources.iter().filter(|source| source.entity == *name).collect();
    let goldens =
        status.entities.iter().find(|entity| entity.entity == *name).and_then(|entity| entity.golden_records);
    let body = html! {
        header { div { h1 { "Overview" } p { (label(name)) " records from " (counted(sources.len(), "source")) } } (visit.search_box("", false)) }
        div.stack data-live {
            @if let Err(problem) = &survey { p.notice.warn { (sentence(&problem.detail)) } }
            (figures(&visit, &sources, goldens, survey.as_deref().ok()))
            (the_loop(&sources, goldens, &steps, survey.is_ok()))
            (super::jobs::card(&status.jobs))
            @if let Ok(survey) = &survey { (quality(desk, &survey.quality)) }
        }
    };
    Ok(visit.render(Section::Overview, "Overview", body))
}

fn figures(
    visit: &Visit,
    sources: &[&SourceStatus],
    goldens: Option<i64>,
    survey: Option<&Survey>,
) -> Markup {
    let own =
        survey.and_then(|survey| survey.quality.sources.iter().find(|source| source.source == API_SOURCE));
    let rows =
        sources.iter().map(|source| source.rows as usize).sum::<usize>() + own.map_or(0, |own| own.rows);
    let duplicates = goldens.map(|goldens| rows.saturating_sub(goldens as usize));
    let parked: i64 = sources.iter().map(|source| source.parked).sum();
    let figure = |name: &str, value: Option<String>, note: String, path: &str, role| {
        html! {
            a.card.figure href=[visit.may(role).then(|| visit.desk.page(path))] {
                span { (name) } b { (value.as_deref().unwrap_or("–")) } small { (note) }
            }
        }
    };
    let duplicated = format!("{:.1}% of all rows", 100.0 * share(duplicates.unwrap_or(0), rows));
    let stuck = if parked == 0 { "Everything has gone through" } else { "Items that need an operator" };
    html! {
        div.figures {
            (figure("Golden records", goldens.map(count), format!("From {}", counted(rows, "row")), "/search", Role::Reader))
            (figure("Duplicates found", duplicates.map(count), duplicated, "/model", Role::Reader))
            (figure("To review", survey.map(|survey| count(survey.doubts)), "Pairs that may be one".into(), "/review", Role::Steward))
            (figure("Parked", Some(count(parked)), stuck.into(), "/parked", Role::Admin))
        }
    }
}

fn the_loop(
    sources: &[&SourceStatus],
    goldens: Option<i64>,
    steps: &[i64; STEPS],
    is_resolving: bool,
) -> Markup {
    let unwritten: i64 = sources.iter().map(|source| source.unwritten).sum();
    let last_minute: i64 = steps[STEPS - (60 / STEP_SECONDS) as usize..].iter().sum();
    let peak = steps.iter().copied().max().unwrap_or(0).max(4);
    html! {
        section.card {
            div.heading { h2 { "The loop" } span.badge.good.live { "Live" } }
            div.loop {
                div.sources {
                    @for source in sources {
                        @let tone = match source.state { "following" => "good", "stopped" => "bad", _ => "warn" };
                        div.node {
                            div.heading { b { (source.source) } span.badge.(tone) { (label(source.state)) } }
                            small {
                                (counted(source.rows as usize, "row"))
                                @if let Some(lag) = source.lag_seconds { (format!(" · {lag:.1} s behind")) }
                            }
                            @for cause in &source.waiting_for { small { "Waiting for " (cause) } }
                        }
                    }
                }
                div.arrow { "changes" }
                div.node.engine {
                    div.heading {
                        b { "Transformer" }
                        @if is_resolving { span.badge.good { "Matching" } } @else { span.badge.warn { "Not ready" } }
                    }
                    svg.chart role="img" aria-label="Golden changes in the last five minutes" {
                        @for (place, &changes) in steps.iter().enumerate() {
                            @let (class, height) = if changes == 0 { ("track", 0.03) } else { ("accent", (changes as f64 / peak as f64).max(0.06)) };
                            (column(class, (place, STEPS), (0.0, height), &format!("{changes} in {STEP_SECONDS} s")))
                        }
                    }
                    small { (counted(last_minute as usize, "golden change")) " in the last minute" }
                }
                div.arrow { "commits" }
                div.node.golden {
                    b { "Golden store" }
                    strong { (goldens.map_or("–".to_owned(), count)) }
                    small { "records, for SQL, HTTP and events" }
                }
                div.return { span { "golden ids written back · " (count(unwritten)) " waiting" } }
            }
        }
    }
}

fn quality(desk: &Desk, quality: &Quality) -> Markup {
    let sources: Vec<&SourceQuality> = quality.sources.iter().filter(|source| source.rows > 0).collect();
    let is_mapped = |source: &str, field: &str| {
        let source = desk.app.config.source(source).ok();
        source.is_none_or(|source| source.fields.iter().any(|mapping| mapping.field == field))
    };
    html! {
        section.card {
            div.heading {
                h2 { "Data quality" }
                span.legend { i.good {} "Valid" i.bad {} "Invalid" i.track {} "Missing" }
            }
            div.quality {
                @for source in &sources {
                    div {
                        div.heading {
                            b { (source.source) }
                            small { (format!("{:.0}% of rows have a duplicate", 100.0 * share(source.linked, source.sampled))) }
                        }
                        div.meters {
                            @for (field, &(valid, invalid)) in desk.entity.fields.iter().zip(&source.fields) {
                                @let [valid, invalid] = [valid, invalid].map(|values| share(values, source.sampled));
                                span { (label(&field.name)) }
                                @if is_mapped(&source.source, &field.name) {
                                    span title=(format!("{:.1}% valid, {:.1}% invalid", 100.0 * valid, 100.0 * invalid)) {
                                        (meter(&[("good", valid), ("bad", invalid)]))
                                    }
                                    span.number { ((100.0 * valid).floor()) "%" }
                                } @else { small { "Not in this source" } span {} }
                            }
                        }
                    }
                }
            }
            @if sources.iter().any(|source| source.sampled < source.rows) { p.footnote { "From a sample of about 2,000 rows of each large source." } }
        }
    }
}
