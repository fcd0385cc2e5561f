//! Charts, as SVG in shares of whatever size the style sheet gives them.

use maud::{Markup, html};
use onefold_calls::Evidence;

use super::words::label;

pub fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

/// One bar of consecutive parts, each with its class and its share.
pub fn meter(parts: &[(&str, f64)]) -> Markup {
    let starts = parts.iter().scan(0.0, |end, part| Some(std::mem::replace(end, *end + part.1)));
    html! {
        svg.meter aria-hidden="true" {
            @for ((class, share), start) in parts.iter().zip(starts) {
                rect class=(class) x=(percent(start)) width=(percent(*share)) height="100%" {}
            }
        }
    }
}

/// The column at `place` of `count`, from `base` up by `height`, both as shares.
pub fn column(class: &str, (place, count): (usize, usize), (base, height): (f64, f64), hint: &str) -> Markup {
    let width = 1.0 / count as f64;
    html! {
        rect class=(class) x=(percent((place as f64 + 0.12) * width)) width=(percent(0.76 * width))
            y=(percent(1.0 - base - height)) height=(percent(height)) rx="1.5" { title { (hint) } }
    }
}

/// Each field's weight, for one party to the right and against it to the left.
pub fn evidence(evidence: &Evidence) -> Markup {
    let longest = evidence.fields.iter().map(|field| field.weight.abs()).fold(10.0, f64::max);
    html! {
        div.evidence {
            @for field in &evidence.fields {
                @let length = 0.5 * field.weight.abs() / longest;
                @let (class, start) = if field.weight < 0.0 { ("bad", 0.5 - length) } else { ("good", 0.5) };
                span { (label(&field.field)) }
                span.quiet { (field.level) }
                svg aria-hidden="true" {
                    rect class=(class) x=(percent(start)) width=(percent(length)) y="20%" height="60%" rx="2" {}
                    line x1="50%" x2="50%" y2="100%" {}
                }
                span.number { (format!("{:+.1}", field.weight).replace('-', "−")) }
            }
        }
    }
}

/// What else two records may be.
pub fn alternative(evidence: &Evidence) -> &'static str {
    match evidence.otherwise.as_str() {
        "household" => "If not, they are most likely members of one household.",
        "twins" => "If not, they are most likely twins.",
        "branches" => "If not, they are most likely branches of one organisation.",
        "neighbours" => "If not, they most likely just share an address.",
        "vetoed" => "They hold different ids that both pass a checksum.",
        _ => "If not, they are most likely unrelated.",
    }
}
