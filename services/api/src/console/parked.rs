//! The parked items of an entity's sources.

use axum::Extension;
use axum::response::Redirect;
use maud::{Markup, html};
use onefold_store::ParkedItem;
use serde::Deserialize;

use super::layout::{Page, Section, empty};
use super::session::{Form, Visit};
use super::words::{count, counted, label, moment, sentence, shortened};
use crate::desk::Desk;
use crate::input::Query;
use crate::problem::Answer;

const ITEMS: usize = 50;

#[derive(Deserialize)]
pub struct Place {
    #[serde(default)]
    after: i64,
    /// After a replay: how many went through, and how many did not.
    through: Option<usize>,
    stay: Option<usize>,
}

async fn items(desk: &Desk, after: i64, limit: usize) -> Answer<Vec<ParkedItem>> {
    let sources: Vec<&str> =
        desk.app.config.sources_of(&desk.entity.name).map(|source| &source.name[..]).collect();
    Ok(stored!(desk.app, parked_after(Some(&sources), after, limit)))
}

pub async fn page(Extension(visit): Extension<Visit>, Query(place): Query<Place>) -> Answer<Page> {
    let page = crate::v1::Page::of(items(&visit.desk, place.after, ITEMS + 1).await?, ITEMS, |item| item.id);
    let body = html! {
        @if let Some((through, stay)) = place.through.zip(place.stay) {
            p.notice.warn[stay > 0] role="status" { (count(through)) " went through, and " (count(stay)) " failed again." }
        }
        header {
            div { h1 { "Parked" } p { "What could not be applied. Everything else keeps flowing." } }
            @if !page.items.is_empty() { form method="post" { (visit.proof()) button.primary name="replay" value="all" { "Replay all" } } }
        }
        @if page.items.is_empty() {
            (empty("Nothing is parked", "A row past a limit, an unreadable message or a refused write would wait here."))
        } @else {
            form.card.flush method="post" {
                (visit.proof())
                div.scroll { table {
                    thead { tr { th { "Item" } th { "Reason and remedy" } th { "Last failed" } th {} } }
                    tbody { @for item in &page.items { (row(item)) } }
                } }
            }
        }
        @if let Some(next) = page.next { p.more { a.button href={ "?after=" (next) } { "Next page" } } }
    };
    Ok(visit.render(Section::Parked, "Parked", body))
}

fn row(item: &ParkedItem) -> Markup {
    html! {
        tr {
            td { b { (item.source) } " " (shortened(&item.key)) br; small { (label(&item.stage)) " · no. " (item.id) } }
            td.prose { (sentence(&item.reason)) small { (sentence(&item.remedy)) } }
            td { (moment(&onefold_model::time_text(item.last_at))) br; small { (counted(item.attempts as usize, "attempt")) } }
            td.end {
                button.small name="replay" value=(item.id) { "Replay" } " "
                button.small type="button" popovertarget={ "discard-" (item.id) } { "Discard…" }
                div.card.dialog id={ "discard-" (item.id) } popover {
                    h2 { "Discard item " (item.id) }
                    p { "Its bytes are deleted, and it is not applied." }
                    div.buttons { button.danger name="discard" value=(item.id) { "Discard" } }
                }
            }
        }
    }
}

pub async fn act(Extension(visit): Extension<Visit>, Form(form): Form) -> Answer<Redirect> {
    let (desk, app) = (&visit.desk, &visit.desk.app);
    let items = match form.get("replay") {
        Some("all") => items(desk, 0, i32::MAX as usize).await?,
        Some(_) => vec![app.parked_item(form.number("replay")?).await?],
        None => {
            app.discard(&visit.caller, app.parked_item(form.number("discard")?).await?).await?;
            return Ok(Redirect::to(&desk.page("/parked")));
        }
    };
    let (tried, stay) = (items.len(), app.replay(&visit.caller, items).await?);
    Ok(Redirect::to(&desk.page(format_args!("/parked?through={}&stay={stay}", tried - stay))))
}
