//! One golden record, beside the rows that it was made from.

use axum::Extension;
use axum::response::{IntoResponse, Redirect, Response};
use itertools::Itertools;
use maud::{Markup, html};
use onefold_calls::{Origin, Party, Question, SourceRecord, Values};
use onefold_model::{API_SOURCE, GoldenId};
use onefold_store::GoldenRow;
use serde::Deserialize;

use super::layout::Section;
use super::session::Visit;
use super::words::{count, counted, label, likelihood, moment, shortened, title};
use super::{charts, timeline};
use crate::desk::{Desk, Found};
use crate::input::{Path, Query};
use crate::problem::Answer;
use crate::tokens::Role;

const NEIGHBOURS: usize = 8;

#[derive(Deserialize)]
pub struct Arrival {
    pub done: Option<i64>,
}

pub async fn page(
    Extension(visit): Extension<Visit>,
    Path(id): Path<GoldenId>,
    Query(arrival): Query<Arrival>,
) -> Answer<Response> {
    let desk = &visit.desk;
    let golden = match desk.find(id).await? {
        Found::Live(golden) => golden,
        Found::MergedInto(live) => return Ok(Redirect::to(&desk.party_page(live)).into_response()),
    };
    let party: Party = desk.ask(Question::Describe(id)).await?;
    let others = desk.neighbours(id).await?;
    let neighbours = desk.goldens(&others[..others.len().min(NEIGHBOURS)]).await?;
    let body = html! {
        (visit.outcome(arrival.done, "").await?)
        header {
            div {
                h1 { (title(&desk.entity, &party.fields)) }
                p {
                    (label(&desk.entity.name)) " #" (id) " · " (counted(party.record_count, "row"))
                    " · version " (golden.version) ", " (moment(&golden.valid_from))
                }
            }
            (actions(&visit, &party, &golden))
        }
        (records(&visit, &party))
        div.columns {
            div.stack { (links(&party)) (shared_address(desk, &neighbours, others.len())) }
            (timeline::section(&visit, &party).await?)
        }
    };
    Ok(visit.render(Section::Search, &format!("{} {id}", label(&desk.entity.name)), body).into_response())
}

fn dialog(visit: &Visit, (name, action): (&str, String), heading: &str, content: Markup) -> Markup {
    let (id, is_grave) = (name.to_lowercase(), name != "Merge");
    html! {
        button type="button" popovertarget=(id) id={ "open-" (id) } { (name) "…" }
        form.card.dialog id=(id) popover method="post" action=(action) {
            (visit.proof())
            h2 { (heading) }
            (content)
            div.buttons {
                button type="button" popovertarget=(id) popovertargetaction="hide" { "Cancel" }
                button.danger[is_grave].primary[!is_grave] type="submit" { (name) }
            }
        }
    }
}

fn actions(visit: &Visit, party: &Party, golden: &GoldenRow) -> Markup {
    let (desk, id) = (&visit.desk, party.id);
    let own = |action: &str| desk.page(format_args!("/{id}/{action}"));
    let has_own = party.records.iter().any(|record| record.source == API_SOURCE)
        || party.values.iter().any(|origin| origin.rule == "edit");
    html! {
        div.buttons {
            @if visit.may(Role::Steward) {
                (dialog(visit, ("Merge", desk.page("/decide")), "Merge with another record", html! {
                    input type="hidden" name="verdict" value="merge";
                    input type="hidden" name="id" value=(id);
                    label { "Its golden id" input name="other" inputmode="numeric" pattern="[0-9]+" required; }
                    label { "Note" input name="note" placeholder="Why, for the audit trail"; }
                }))
            }
            @if visit.may(Role::Writer) && has_own {
                (dialog(visit, ("Delete", own("delete")), "Delete what came through the API", html! {
                    input type="hidden" name="version" value=(golden.version);
                    p { "This removes the records and edits that applications have made. The sources' rows stay, and so do the values that they give." }
                }))
            }
            @if visit.may(Role::Admin) {
                (dialog(visit, ("Erase", own("erase")), "Erase this party for good", html! {
                    p { "This removes its values, history and decisions from Onefold, and cannot be undone. Its rows stay in the sources, and are ignored from now on." }
                    label { "Type " (id) " to confirm" input name="confirm" pattern=(id) required autocomplete="off"; }
                }))
            }
            @if visit.may(Role::Writer) { a.button.primary href=(own("edit")) data-key="e" { "Edit" } }
        }
    }
}

fn reason(origin: &Origin) -> String {
    match (origin.rule.as_str(), origin.decision) {
        ("steward", Some(number)) => format!("Set by decision {number}"),
        (_, Some(_)) => "Edited".to_owned(),
        ("national_id", _) => "From the national id".to_owned(),
        (rule, _) => label(rule),
    }
}

fn cell(record: &SourceRecord, field: &str, origin: Option<&Origin>) -> Markup {
    let (value, cleaned) = (origin.and_then(|origin| origin.value.as_deref()), record.cleaned.get(field));
    let from = origin.and_then(|origin| origin.record.as_ref());
    let has_won =
        cleaned == value && from.is_some_and(|from| from.source == record.source && from.key == record.key);
    html! {
        td.won[has_won].lost[cleaned != value || cleaned.is_none()] title=[has_won.then_some("The golden value comes from here")] {
            (record.fields.get(field).map_or("–".to_owned(), shortened))
            @if let Some(flaw) = record.flaws.get(field) { small.flaw { (label(flaw)) } }
        }
    }
}

fn records(visit: &Visit, party: &Party) -> Markup {
    let may_split = visit.may(Role::Steward) && party.record_count > 1;
    html! {
        form.card.flush method="post" action=(visit.desk.page(format_args!("/{}/split", party.id))) {
            (visit.proof())
            input type="hidden" name="seen" value=(party.seen);
            div.scroll { table.party {
                thead { tr {
                    th { "Field" }
                    th.golden { "Golden record" }
                    @for record in &party.records {
                        th { label {
                            // A form would change the line ends in a key.
                            @if may_split { input type="checkbox" name="record" value=(serde_json::json!([record.source, record.key])); }
                            (record.source) " " small { (shortened(&record.key)) }
                        } }
                    }
                } }
                tbody {
                    @for field in &visit.desk.entity.fields {
                        @let origin = party.values.iter().find(|origin| origin.field == field.name);
                        tr {
                            th scope="row" { (label(&field.name)) }
                            td.golden {
                                b { (party.fields.get(&field.name).map_or("–".to_owned(), shortened)) }
                                @if let Some(origin) = origin.filter(|origin| party.record_count > 1 || origin.decision.is_some()) { small { (reason(origin)) } }
                            }
                            @for record in &party.records { (cell(record, &field.name, origin)) }
                        }
                    }
                }
            } }
            div.foot {
                span.quiet {
                    "A tick marks the row that each golden value comes from."
                    @if party.record_count > party.records.len() { " The first " (party.records.len()) " rows are shown." }
                }
                @if may_split { div.buttons { input name="note" placeholder="Note" aria-label="Note"; button #split { "Split off the chosen rows" } } }
            }
        }
    }
}

fn links(party: &Party) -> Markup {
    html! {
        section.card {
            h2 { "Why they are linked" }
            @if party.links.is_empty() { p.quiet { "No other row matches this one." } }
            @for (place, link) in party.links.iter().enumerate() {
                details open[place == 0] {
                    summary {
                        span { b { (link.a) } " and " b { (link.b) } }
                        @match link.decision {
                            Some(number) => span.badge.accent { "Merged by decision " (number) },
                            None => span.badge.good { (likelihood(link.evidence.probability)) },
                        }
                    }
                    (charts::evidence(&link.evidence))
                }
            }
        }
    }
}

fn shared_address(desk: &Desk, neighbours: &[GoldenRow], total: usize) -> Markup {
    let neighbours =
        neighbours.iter().map(|row| (row.id, Values::new(&desk.entity, row.values.clone()))).collect_vec();
    html! {
        @if !neighbours.is_empty() {
            section.card {
                h2 { "At the same address" }
                ul.plain {
                    @for (id, values) in &neighbours { li { a href=(desk.party_page(*id)) { (title(&desk.entity, values)) } small { "#" (id) } } }
                }
                @if total > neighbours.len() { p.footnote { "And " (count(total - neighbours.len())) " more." } }
            }
        }
    }
}
