//! Who did what.

use axum::Extension;
use maud::html;
use onefold_store::AuditFilter;
use serde::Deserialize;

use super::layout::{Page, Section, empty};
use super::session::Visit;
use super::words::{act, moment};
use crate::input::Query;
use crate::problem::Answer;

const ENTRIES: usize = 50;

#[derive(Deserialize)]
pub struct Place {
    after: Option<i64>,
    done: Option<i64>,
}

pub async fn page(
    Extension(visit): Extension<Visit>,
    Query(Place { after, done }): Query<Place>,
) -> Answer<Page> {
    let (desk, filter) = (&visit.desk, AuditFilter { before: after, ..AuditFilter::default() });
    let entries = stored!(desk.app, audit_trail(&desk.entity.name, filter, ENTRIES + 1));
    let page = crate::v1::Page::of(entries, ENTRIES, |entry| entry.number);
    let body = html! {
        (visit.outcome(done, "audit").await?)
        header { div { h1 { "Audit trail" } p { "Every change that a person or an application has asked for, newest first" } } }
        @if page.items.is_empty() {
            (empty("Nothing yet", "Decisions, and changes made through the API, appear here."))
        } @else {
            section.card.flush { div.scroll { table {
                thead { tr { th { "No." } th { "What" } th { "Who" } th { "When" } th {} } }
                tbody {
                    @for entry in &page.items {
                        tr {
                            td.quiet { (entry.number) }
                            td.prose { (act(desk, &entry.act)) @if !entry.act.note.is_empty() { q { (entry.act.note) } } }
                            td { (entry.act.actor) }
                            td.quiet { (moment(&onefold_model::time_text(entry.act.at))) }
                            td.end { @if entry.stands { (visit.undo_button(entry.number, "audit", None)) } }
                        }
                    }
                }
            } } }
        }
        @if let Some(next) = page.next { p.more { a.button href={ "?after=" (next) } { "Older" } } }
    };
    Ok(visit.render(Section::Audit, "Audit trail", body))
}
