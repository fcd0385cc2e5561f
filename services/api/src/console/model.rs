//! How the model weighs pairs, and what other thresholds would do.

use axum::Extension;
use maud::{Markup, html};
use onefold_calls::{Question, Trial, Weights};

use super::charts::{column, percent};
use super::layout::{Page, Section};
use super::session::Visit;
use super::words::{count, counted};
use crate::desk::Desk;
use crate::problem::Answer;

pub async fn page(Extension(visit): Extension<Visit>) -> Answer<Page> {
    let (desk, weights) = (&visit.desk, visit.desk.ask::<Weights>(Question::Weights).await?);
    let is_sampled = weights.sampled < weights.records;
    let body = html! {
        header { div { h1 { "Model" } p { "Trained without labels on " (counted(weights.trained_on, "row")) } } }
        section.card {
            div.heading { h2 { "Weights of the compared pairs" } span.legend { i.muted {} "Two parties" i.accent {} "One party" } }
            (histogram(desk, &weights))
            p.footnote {
                "In bits: each doubles the odds that a pair is one party. Heights are by square root, so that the doubtful pairs show."
                @if is_sampled { " From a sample of " (counted(weights.sampled, "row")) "." }
            }
        }
        section.card.flush {
            div.top { h2 { "What another merge threshold would change" } }
            div.scroll { table {
                thead { tr {
                    th { "Threshold" } th.end { "Golden records" } th.end { "Change" } th.end { "Rows joined" } th.end { "Rows parted" }
                    th { "For example" }
                } }
                tbody { @for trial in &weights.trials { (trial_row(desk, weights.golden_records, trial)) } }
            } }
            div.foot { span.quiet {
                @if is_sampled { "Estimated from the sample. " }
                "To apply one, set " code { "thresholds = { merge = 0.95 }" } " for the entity, and restart its transformer."
            } }
        }
    };
    Ok(visit.render(Section::Model, "Model", body))
}

fn histogram(desk: &Desk, Weights { bins, .. }: &Weights) -> Markup {
    let [low, second, last] =
        [bins.first(), bins.get(1), bins.last()].map(|bin| f64::from(bin.map_or(0, |bin| bin.0)));
    let across = |bits: f64| percent(((bits - low) / (last + second - 2.0 * low)).clamp(0.0, 1.0));
    // The first bin holds all the plain strangers, and would flatten the others.
    let tallest = bins.iter().skip(1).map(|bin| bin.1 + bin.2).max().unwrap_or(0).max(1) as f64;
    let thresholds = desk.entity.thresholds;
    html! {
        svg.histogram role="img" aria-label="A histogram of the pairs' weights" {
            @for (place, &(bits, one, two)) in bins.iter().enumerate() {
                @let all = (one + two).max(1) as f64;
                @let [lower, upper] = [two, one].map(|pairs| 0.9 * (all / tallest).min(1.0).sqrt() * pairs as f64 / all);
                @let hint = format!("From {bits} bits: {one} pairs of one party, {two} of two");
                (column("muted", (place, bins.len()), (0.0, lower), &hint))
                (column("accent", (place, bins.len()), (lower, upper), &hint))
                @if bits % 8 == 0 && place > 0 { text x=(across(bits.into())) y="100%" dy="18" text-anchor="middle" { (count(bits)) } }
            }
            @for (name, probability, side, gap) in [("Review", thresholds.review, "end", -6), ("Merge", thresholds.merge, "start", 6)] {
                @let x = across((probability / (1.0 - probability)).log2());
                line x1=(x) x2=(x) y2="100%" {}
                text.named x=(x) dx=(gap) y="12" text-anchor=(side) { (name) " from " (probability) }
            }
        }
    }
}

fn trial_row(desk: &Desk, goldens: i64, trial: &Trial) -> Markup {
    let is_current = trial.threshold == desk.entity.thresholds.merge;
    let link = |id| html! { a href=(desk.party_page(id)) { "#" (id) } };
    html! {
        tr.current[is_current] {
            td { b { (trial.threshold) } @if is_current { " " span.badge.accent { "In use" } } }
            td.end { (count(goldens + trial.change)) }
            td.end { @if trial.change > 0 { "+" } (count(trial.change)) }
            td.end { (count(trial.joined)) }
            td.end { (count(trial.parted)) }
            td.examples {
                @for &(a, b) in trial.merges.iter().take(2) { span { (link(a)) " joins " (link(b)) } }
                @for &id in trial.splits.iter().take(3) { span { (link(id)) " splits" } }
            }
        }
    }
}
