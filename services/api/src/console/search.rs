//! Finding a record.

use axum::Extension;
use itertools::Itertools;
use maud::{Markup, html};

use super::layout::{Page, Section, empty};
use super::session::Visit;
use super::words::{count, counted, is_name, label, shortened, title};
use crate::desk::{Desk, escaped};
use crate::input::Query;
use crate::problem::Answer;
use crate::v1::Golden;
use crate::v1::reads::Search;

const COLUMNS: usize = 5;

pub async fn page(Extension(visit): Extension<Visit>, Query(search): Query<Search>) -> Answer<Page> {
    let (results, total) = visit.desk.results(&search).await?;
    let body = html! {
        header { div { h1 { "Records" } p { @match total {
            Some(total) => { (counted(total, "result")) ", best first" }
            None => "Every golden record, by id. A search allows for accents and typing errors.",
        } } } }
        (visit.search_box(&search.q, true))
        @if results.items.is_empty() {
            (empty("Nothing was found", "Every word must match. Try fewer words, or the start of one."))
        } @else {
            section.card.flush { (table(&visit.desk, &results.items)) }
        }
        @if let Some(next) = results.next {
            p.more { a.button href={ "?q=" (escaped(&search.q)) "&after=" (next) } { "Next page" } }
        }
    };
    Ok(visit.render(Section::Search, "Records", body))
}

fn table(desk: &Desk, goldens: &[Golden]) -> Markup {
    let fields = desk.entity.fields.iter().filter(|field| !is_name(field.kind)).take(COLUMNS).collect_vec();
    html! {
        div.scroll { table.results {
            thead { tr { th { (label(&desk.entity.name)) } @for field in &fields { th { (label(&field.name)) } } th { "Sources" } } }
            tbody {
                @for golden in goldens {
                    tr {
                        td { a href=(desk.party_page(golden.id)) { b { (title(&desk.entity, &golden.fields)) } } " " small { "#" (golden.id) } }
                        @for field in &fields { td { (shortened(golden.fields.get(&field.name).unwrap_or_default())) } }
                        td {
                            @for (rows, source) in golden.links.iter().map(|link| &link.source).dedup_with_count() {
                                span.badge { (source) @if rows > 1 { " ×" (count(rows)) } } " "
                            }
                        }
                    }
                }
            }
        } }
    }
}
