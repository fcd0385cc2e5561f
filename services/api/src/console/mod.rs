//! The console: pages rendered here, whose templates escape all text, and forms that work without script.

mod actions;
mod audit;
mod charts;
mod difference;
mod edit;
mod jobs;
mod layout;
mod model;
mod overview;
mod parked;
mod party;
mod review;
mod search;
mod session;
mod timeline;
mod words;

use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::from_fn_with_state;
use axum::response::Redirect;
use axum::routing::{get, post};
pub use overview::Survey;

use crate::App;
use crate::desk::Desk;
use crate::tokens::Role::{Admin, Reader, Steward, Writer};

fn entity_router(desk: &Arc<Desk>) -> Router {
    let routes = [
        ("", Reader, get(overview::page)),
        ("/search", Reader, get(search::page)),
        ("/model", Reader, get(model::page)),
        ("/{id}", Reader, get(party::page)),
        ("/{id}/edit", Writer, get(edit::page).post(edit::save)),
        ("/{id}/delete", Writer, post(actions::delete)),
        ("/{id}/erase", Admin, post(actions::erase)),
        ("/{id}/split", Steward, post(actions::split)),
        ("/review", Steward, get(review::page)),
        ("/decide", Steward, post(actions::decide)),
        ("/undo", Steward, post(actions::undo)),
        ("/audit", Steward, get(audit::page)),
        ("/parked", Admin, get(parked::page).post(parked::act)),
    ];
    let router = routes.into_iter().fold(Router::new(), |router, (path, role, handler)| {
        router.route(
            &desk.page(path),
            handler.route_layer(from_fn_with_state((desk.clone(), role), session::guard)),
        )
    });
    router.with_state(desk.clone())
}

pub fn router(app: &Arc<App>, desks: &[Arc<Desk>]) -> Router {
    let asset = |kind: &'static str, text: &'static str| get(([(CONTENT_TYPE, kind)], text));
    let home = Redirect::to(&desks.first().map(|desk| desk.page("")).unwrap_or_default());
    let router = Router::new()
        .route("/", get(home))
        .route("/sign-in", get(session::follow_link).post(session::submit))
        .route("/sign-out", post(session::sign_out))
        .route("/assets/style.css", asset("text/css", include_str!("assets/style.css")))
        .route("/assets/console.js", asset("text/javascript", include_str!("assets/console.js")))
        .route("/assets/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")));
    desks.iter().map(entity_router).fold(router.with_state(app.clone()), Router::merge)
}

impl Desk {
    /// The address of one of the entity's pages.
    fn page(&self, path: impl std::fmt::Display) -> String {
        format!("/console/{}{path}", self.slug)
    }

    fn party_page(&self, id: onefold_model::GoldenId) -> String {
        self.page(format_args!("/{id}"))
    }
}
