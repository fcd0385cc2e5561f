//! The forms that decide something, and where each leads.

use axum::Extension;
use axum::response::Redirect;
use itertools::Itertools;
use onefold_calls::{Change, Done, Pair, RecordName, Split, Undo};
use onefold_model::GoldenId;

use super::session::{Fields, Form, Visit};
use crate::input::Path;
use crate::problem::{Answer, Problem};

/// Back to the list that the form was on, or else to the party.
pub fn onward(visit: &Visit, form: &Fields, Done { decision, ids }: Done) -> Redirect {
    let (desk, done) = (&visit.desk, decision.unwrap_or_default());
    Redirect::to(&match (form.get("back"), ids.first()) {
        (Some("review"), _) => {
            desk.page(format_args!("/review?skip={}&done={done}", form.number("skip").unwrap_or(0).max(0)))
        }
        (Some("audit"), _) => desk.page(format_args!("/audit?done={done}")),
        (_, Some(id)) => desk.page(format_args!("/{id}?done={done}")),
        (_, None) => desk.page("/search"),
    })
}

async fn make(visit: &Visit, form: &Fields, change: Change) -> Answer<Redirect> {
    Ok(onward(visit, form, visit.desk.change(&visit.caller, change).await?))
}

pub async fn decide(Extension(visit): Extension<Visit>, Form(form): Form) -> Answer<Redirect> {
    let pair = Pair {
        ids: [form.number("id")?, form.number("other")?],
        seen: form.text("seen"),
        note: form.text("note"),
    };
    match form.get("verdict") {
        Some("merge") => make(&visit, &form, Change::Merge(pair)).await,
        Some("apart") => make(&visit, &form, Change::KeepApart(pair)).await,
        _ => Err(Problem::bad_request("choose to merge, or to keep apart")),
    }
}

pub async fn split(
    Extension(visit): Extension<Visit>,
    Path(id): Path<GoldenId>,
    Form(form): Form,
) -> Answer<Redirect> {
    let records: Vec<RecordName> =
        form.all("record").map(serde_json::from_str).try_collect().map_err(Problem::bad_request)?;
    make(
        &visit,
        &form,
        Change::Split(Split { id, records, seen: form.text("seen"), note: form.text("note") }),
    )
    .await
}

pub async fn undo(Extension(visit): Extension<Visit>, Form(form): Form) -> Answer<Redirect> {
    make(&visit, &form, Change::Undo(Undo { decision: form.number("decision")?, note: None })).await
}

pub async fn delete(
    Extension(visit): Extension<Visit>,
    Path(id): Path<GoldenId>,
    Form(form): Form,
) -> Answer<Redirect> {
    make(&visit, &form, Change::Delete { id, versions: Some(vec![form.number("version")?]) }).await
}

pub async fn erase(
    Extension(visit): Extension<Visit>,
    Path(id): Path<GoldenId>,
    Form(form): Form,
) -> Answer<Redirect> {
    if form.number("confirm")? != id {
        return Err(Problem::bad_request(format!("type {id} to confirm")));
    }
    let done = visit.desk.erase(&visit.caller, id).await?;
    Ok(Redirect::to(&visit.desk.page(format_args!("/audit?done={done}"))))
}
