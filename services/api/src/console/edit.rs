//! Changing golden values.

use axum::Extension;
use axum::response::{IntoResponse, Response};
use maud::html;
use onefold_calls::{Change, Fields, Party, Question, Set};
use onefold_model::{FieldType, GoldenId};

use super::actions::onward;
use super::layout::{Page, Section};
use super::session::{self, Form, Visit};
use super::words::{label, sentence, title};
use crate::input::Path;
use crate::problem::{Answer, Problem};
use crate::tokens::Role;

/// The value that the person typed over this one, if they changed it. A form alters line ends.
fn typed<'a>(form: &'a session::Fields, field: &str) -> Option<&'a str> {
    let [new, old] = ["new", "old"].map(|age| form.get(&format!("{age}.{field}")));
    new.filter(|new| !new.lines().eq(old.unwrap_or_default().lines()))
}

/// After a refusal it shows today's values, with what was typed over them.
async fn render(visit: &Visit, id: GoldenId, refused: Option<(&session::Fields, &Problem)>) -> Answer<Page> {
    let desk = &visit.desk;
    let golden = desk.follow(id).await?;
    let party: Party = desk.ask(Question::Describe(golden.id)).await?;
    let body = html! {
        header { div { h1 { "Edit " (title(&desk.entity, &party.fields)) } p { "Only what you change is saved. An empty field removes the value." } } }
        @if let Some((_, problem)) = refused { p.notice.bad role="alert" { (sentence(&problem.detail)) } }
        form.card.editor method="post" action=(desk.page(format_args!("/{}/edit", party.id))) {
            (visit.proof())
            input type="hidden" name="seen" value=(party.seen);
            input type="hidden" name="version" value=(golden.version);
            @for field in &desk.entity.fields {
                @let old = party.fields.get(&field.name).unwrap_or_default();
                @let new = refused.and_then(|(form, _)| typed(form, &field.name)).unwrap_or(old);
                label.whole[field.kind == FieldType::Text] {
                    (label(&field.name))
                    input type="hidden" name={ "old." (field.name) } value=(old);
                    @if field.kind == FieldType::Text { textarea name={ "new." (field.name) } rows="3" { (new) } }
                    @else { input name={ "new." (field.name) } value=(new) autocomplete="off"; }
                }
            }
            @if visit.may(Role::Steward) {
                label.whole { "Note" input name="note" placeholder="Why, for the audit trail" value=[refused.and_then(|(form, _)| form.get("note"))]; }
                p.whole.quiet { "Your values stand, whatever the sources say, until a steward undoes this." }
            }
            div.buttons.whole { a.button href=(desk.party_page(party.id)) { "Cancel" } button.primary #save { "Save" } }
        }
    };
    Ok(visit.render(Section::Search, "Edit", body))
}

pub async fn page(Extension(visit): Extension<Visit>, Path(id): Path<GoldenId>) -> Answer<Page> {
    render(&visit, id, None).await
}

pub async fn save(
    Extension(visit): Extension<Visit>,
    Path(id): Path<GoldenId>,
    Form(form): Form,
) -> Answer<Response> {
    let names = visit.desk.entity.fields.iter().map(|field| &field.name);
    let changed = names.filter_map(|name| Some((name.clone(), Some(typed(&form, name)?.to_owned()))));
    let fields = Fields(changed.collect());
    if fields.0.is_empty() {
        return Ok(axum::response::Redirect::to(&visit.desk.party_page(id)).into_response());
    }
    let change = match visit.may(Role::Steward) {
        true => Change::Set(Set { id, fields, seen: form.text("seen"), note: form.text("note") }),
        false => Change::Edit { id, versions: Some(vec![form.number("version")?]), fields },
    };
    Ok(match visit.desk.change(&visit.caller, change).await {
        Ok(done) => onward(&visit, &form, done).into_response(),
        Err(problem) => (problem.code(), render(&visit, id, Some((&form, &problem))).await?).into_response(),
    })
}
