//! The review queue, a pair at a time.

use axum::Extension;
use maud::{Markup, html};
use onefold_calls::{Doubt, Question, Queue, SourceRecord};
use onefold_resolve::clean::Status;
use serde::Deserialize;

use super::charts::{alternative, evidence, meter};
use super::difference::marked;
use super::layout::{Page, Section, empty};
use super::session::Visit;
use super::words::{count, counted, label, likelihood, shortened};
use crate::input::Query;
use crate::problem::Answer;

#[derive(Deserialize)]
pub struct Place {
    #[serde(default)]
    skip: usize,
    done: Option<i64>,
}

pub async fn page(
    Extension(visit): Extension<Visit>,
    Query(Place { mut skip, done }): Query<Place>,
) -> Answer<Page> {
    let mut queue: Queue = visit.desk.ask(Question::Review { skip, limit: 1 }).await?;
    if queue.items.is_empty() && queue.total > 0 {
        skip = 0;
        queue = visit.desk.ask(Question::Review { skip, limit: 1 }).await?;
    }
    let body = html! {
        header {
            div { h1 { "Review" } p { @if queue.total > 0 { "Pair " (count(skip + 1)) " of " (count(queue.total)) ", most valuable first" } } }
            @if queue.total > 1 {
                div.buttons {
                    a.button href={ "?skip=" ((skip + queue.total - 1) % queue.total) } data-key="p" { "Previous" kbd { "p" } }
                    a.button href={ "?skip=" ((skip + 1) % queue.total) } data-key="n" { "Next" kbd { "n" } }
                }
            }
        }
        @match queue.items.first() {
            Some(doubt) => (pair(&visit, doubt, skip)),
            None => (empty("Nothing to review", "Pairs that may be one party, but are too doubtful to merge, appear here.")),
        }
        (visit.outcome(done, "review").await?)
    };
    Ok(visit.render(Section::Review, "Review", body))
}

fn row(field: &str, records: &[SourceRecord; 2]) -> Markup {
    let raw = records.each_ref().map(|record| record.fields.get(field).map(shortened));
    let cleaned = records.each_ref().map(|record| record.cleaned.get(field).map(shortened));
    let is_filler =
        |record: &SourceRecord| record.flaws.get(field).map(String::as_str) == Status::Filler.reason();
    let is_compared = raw.iter().all(Option::is_some) && !records.iter().any(is_filler);
    let differs = is_compared && raw[0] != raw[1] && (cleaned[0].is_none() || cleaned[0] != cleaned[1]);
    // Two ways of writing a date or a phone would hide the digit that differs.
    let shown = if differs && cleaned.iter().all(Option::is_some) { &cleaned } else { &raw };
    html! {
        tr {
            th scope="row" { (label(field)) }
            @for (side, record) in records.iter().enumerate() {
                td.lost[raw[side].is_none()] title=[&raw[side]] {
                    @match (&shown[side], &shown[1 - side]) {
                        (Some(value), Some(other)) if differs => (marked(value, other)),
                        (value, _) => (value.as_deref().unwrap_or("–")),
                    }
                    @if let Some(flaw) = record.flaws.get(field) { small.flaw { (label(flaw)) } }
                }
            }
            td.verdict { @if differs { span.badge.warn { "Differs" } } @else if is_compared { span.badge.good { "Same" } } }
        }
    }
}

fn pair(visit: &Visit, doubt: &Doubt, skip: usize) -> Markup {
    let desk = &visit.desk;
    html! {
        div.columns.review {
            form.card.flush method="post" action=(desk.page("/decide")) {
                // Enter in the note would otherwise press the first button.
                button hidden disabled {}
                (visit.proof())
                @for (name, value) in [("id", doubt.ids[0]), ("other", doubt.ids[1]), ("skip", skip as i64)] {
                    input type="hidden" name=(name) value=(value);
                }
                input type="hidden" name="seen" value=(doubt.seen);
                input type="hidden" name="back" value="review";
                div.scroll { table.pair {
                    thead { tr {
                        th { "Field" }
                        @for ((id, record), &rows) in doubt.ids.iter().zip(&doubt.records).zip(&doubt.record_counts) {
                            th { a href=(desk.party_page(*id)) { "#" (id) } " " small { (record.source) " " (shortened(&record.key)) @if rows > 1 { ", of " (counted(rows, "row")) } } }
                        }
                        th.verdict {}
                    } }
                    tbody { @for field in &desk.entity.fields { (row(&field.name, &doubt.records)) } }
                } }
                div.foot {
                    input name="note" placeholder="Note" aria-label="Note";
                    div.buttons {
                        button name="verdict" value="apart" data-key="a" { "Keep apart" kbd { "a" } }
                        button.primary name="verdict" value="merge" data-key="m" { "Merge" kbd { "m" } }
                    }
                }
            }
            section.card {
                div.likelihood { strong { (likelihood(doubt.probability)) } " likely to be one" }
                (meter(&[("accent", doubt.probability)]))
                p.quiet { (alternative(&doubt.evidence)) }
                div.heading { h2 { "Evidence" } small { "In bits, against and for" } }
                (evidence(&doubt.evidence))
            }
        }
    }
}
