//! What surrounds every page.

use axum::response::Html;
use maud::{DOCTYPE, Markup, html};
use onefold_store::AuditFilter;

use super::session::Visit;
use super::words::{act, label};
use crate::desk::escaped;
use crate::problem::Answer;
use crate::tokens::Role;

pub type Page = Html<String>;

#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    Overview,
    Search,
    Review,
    Parked,
    Model,
    Audit,
}

/// Each section's path, name, least role, and icon.
const SECTIONS: [(Section, &str, &str, Role, &str); 6] = [
    (
        Section::Overview,
        "",
        "Overview",
        Role::Reader,
        "M3 10a7 7 0 0 1 12-5l2 2M17 3v4h-4M17 10a7 7 0 0 1-12 5l-2-2M3 17v-4h4",
    ),
    (
        Section::Search,
        "/search",
        "Records",
        Role::Reader,
        "M10 9a3 3 0 1 0 0-6 3 3 0 0 0 0 6M4 17c0-7 12-7 12 0",
    ),
    (Section::Review, "/review", "Review", Role::Steward, "M3 4h5v12H3zM12 4h5v12h-5z"),
    (Section::Parked, "/parked", "Parked", Role::Admin, "M3 11l2-7h10l2 7v5H3zM3 11h4l1 2h4l1-2h4"),
    (Section::Model, "/model", "Model", Role::Reader, "M4 16v-5M8 16V4M12 16v-3M16 16V7"),
    (
        Section::Audit,
        "/audit",
        "Audit trail",
        Role::Steward,
        "M10 17a7 7 0 1 0 0-14 7 7 0 0 0 0 14M10 6v4l3 2",
    ),
];

pub fn document(title: &str, body: Markup) -> Page {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Onefold" }
                link rel="icon" href="/assets/icon.svg";
                link rel="stylesheet" href="/assets/style.css";
                script type="module" src="/assets/console.js" {}
            }
            body { (body) }
        }
    };
    Html(page.into_string())
}

pub fn brand() -> Markup {
    html! { a.brand href="/" { img src="/assets/icon.svg" alt="" width="26" height="26"; "Onefold" } }
}

pub fn empty(title: &str, text: &str) -> Markup {
    html! { section.card.empty { h2 { (title) } p { (text) } } }
}

impl Visit {
    /// A browser's history keeps titles, so they name no one.
    pub fn render(&self, current: Section, title: &str, main: Markup) -> Page {
        let (desk, entities) = (&self.desk, &self.desk.app.config.entities);
        let body = html! {
            aside {
                (brand())
                nav aria-label="Sections" {
                    @for (section, path, name, _, icon) in SECTIONS.into_iter().filter(|section| self.may(section.3)) {
                        a href=(desk.page(path)) aria-current=[(section == current).then_some("page")] {
                            svg viewBox="0 0 20 20" aria-hidden="true" { path d=(icon) {} }
                            (name)
                        }
                    }
                }
                @if entities.len() > 1 {
                    nav.entities aria-label="Entities" {
                        @for entity in entities {
                            a href={ "/console/" (escaped(&entity.name)) }
                                aria-current=[(entity.name == desk.entity.name).then_some("true")] { (label(&entity.name)) }
                        }
                    }
                }
                form.who method="post" action="/sign-out" {
                    (self.proof())
                    span { b { (self.caller.name) } small { (label(self.caller.role.name())) } }
                    button.plain { "Sign out" }
                }
            }
            main { (main) }
        };
        document(title, body)
    }

    pub fn search_box(&self, query: &str, is_main: bool) -> Markup {
        html! {
            form.search.wide[is_main] role="search" action=(self.desk.page("/search")) {
                input type="search" name="q" value=(query) maxlength=(crate::search::QUERY_CHARS) data-key="/"
                    autofocus[is_main && query.is_empty()] aria-label="Search" placeholder="Search by any value, id or key";
                kbd { "/" }
            }
        }
    }

    pub fn undo_button(&self, decision: i64, back: &str, key: Option<&str>) -> Markup {
        html! {
            @if self.may(Role::Steward) {
                form method="post" action=(self.desk.page("/undo")) {
                    (self.proof())
                    input type="hidden" name="back" value=(back);
                    button.small name="decision" value=(decision) data-key=[key] {
                        "Undo" @if let Some(key) = key { kbd { (key) } }
                    }
                }
            }
        }
    }

    /// Says what the form that led here has done, by its number in the audit trail.
    pub async fn outcome(&self, done: Option<i64>, back: &str) -> Answer<Markup> {
        let Some(number) = done else { return Ok(html! {}) };
        let filter = AuditFilter { numbers: &[number], ..AuditFilter::default() };
        let entries = stored!(self.desk.app, audit_trail(&self.desk.entity.name, filter, 1));
        Ok(html! {
            @for entry in entries {
                div.notice role="status" {
                    span { (act(&self.desk, &entry.act)) }
                    @if entry.stands { (self.undo_button(entry.number, back, Some("u"))) }
                }
            }
        })
    }
}
