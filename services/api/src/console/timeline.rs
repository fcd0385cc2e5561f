//! A party's versions, with the decisions on it for those who may see them.

use maud::{Markup, html};
use onefold_calls::Party;
use onefold_model::Entity;
use onefold_store::{AuditFilter, GoldenRow};

use super::session::Visit;
use super::words::{act, label, moment, shortened};
use crate::problem::Answer;
use crate::tokens::Role;

const VERSIONS: usize = 20;
const ACTS: usize = 100;

fn version(entity: &Entity, now: &GoldenRow, before: Option<&GoldenRow>) -> Markup {
    let pairs =
        before.into_iter().flat_map(|before| entity.fields.iter().zip(before.values.iter().zip(&now.values)));
    html! {
        li {
            div { @if now.version == 1 { "First seen" } @else { "Version " (now.version) } }
            @for (field, (old, new)) in pairs.filter(|(_, (old, new))| old != new) {
                div.change {
                    span.quiet { (label(&field.name)) } " "
                    @if let Some(old) = old { del { (shortened(old)) } " " }
                    @if let Some(new) = new { ins { (shortened(new)) } }
                }
            }
            small { (moment(&now.valid_from)) }
        }
    }
}

pub async fn section(visit: &Visit, party: &Party) -> Answer<Markup> {
    let (desk, mut events) = (&visit.desk, Vec::new());
    let versions = stored!(desk.app, versions(&desk.entity, party.id, i64::MAX, VERSIONS + 1));
    for (place, now) in versions.iter().enumerate().take(VERSIONS) {
        events.push((now.valid_from.clone(), version(&desk.entity, now, versions.get(place + 1))));
    }
    if visit.may(Role::Steward) {
        let filter = AuditFilter { ids: &[party.id], numbers: &party.decisions, before: None };
        for entry in stored!(desk.app, audit_trail(&desk.entity.name, filter, ACTS)) {
            let at = onefold_model::time_text(entry.act.at);
            let event = html! {
                li.act {
                    div.heading { span { (act(desk, &entry.act)) } @if entry.stands { (visit.undo_button(entry.number, "", None)) } }
                    @if !entry.act.note.is_empty() { q { (entry.act.note) } }
                    small { (moment(&at)) " · " (entry.act.actor) " · no. " (entry.number) }
                }
            };
            events.push((at, event));
        }
    }
    events.sort_by(|a, b| b.0.cmp(&a.0));
    Ok(html! { section.card { h2 { "Timeline" } ol.timeline { @for (_, event) in events { (event) } } } })
}
