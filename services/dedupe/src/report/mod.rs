//! `report.html`: one file, with no script and nothing to fetch.

mod examples;
mod quality;
mod weights;

use std::fmt::{self, Display, Formatter};

use onefold_resolve::{RecordId, Resolver};

use crate::dedupe::{Resolved, Summary};
use crate::terminal::{Count, percent, shown};

pub(crate) fn html(resolved: &Resolved, summary: &Summary) -> String {
    let names: Vec<_> = resolved.sources.iter().map(|source| source.name.as_str()).collect();
    let names = names.join(", ");
    let body = fmt::from_fn(|f| {
        headline(f, summary)?;
        quality::write(f, resolved)?;
        f.write_str("<div class=pair>")?;
        weights::write(f, resolved)?;
        cluster_sizes(f, summary)?;
        f.write_str("</div>")?;
        examples::write(f, resolved, summary)
    });
    format!(
        "<!doctype html><html lang=en><meta charset=utf-8>\
         <meta name=viewport content='width=device-width,initial-scale=1'>\
         <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\
         <title>Duplicates in {names}</title><style>{style}</style>\
         <main><header><p>Onefold · region {region}</p><h1>Duplicates in {names}</h1></header>{body}</main></html>\n",
        names = Text(&names),
        style = include_str!("style.css"),
        region = summary.region,
    )
}

/// A user's text, shortened and escaped.
struct Text<'a>(&'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&escaped(&shown(self.0)))
    }
}

fn escaped(text: &str) -> String {
    maud::html! { (text) }.into_string()
}

/// At most `most` records, spread evenly over the files.
fn sample(resolver: &Resolver, most: usize) -> Vec<RecordId> {
    resolver.records().step_by(resolver.len().div_ceil(most).max(1)).collect()
}

/// Says so if `sample` is not all the records.
fn sample_note(sample: &[RecordId], resolver: &Resolver) -> String {
    if sample.len() < resolver.len() {
        format!(" From a sample of {} records.", Count(sample.len()))
    } else {
        String::new()
    }
}

fn headline(f: &mut Formatter<'_>, summary: &Summary) -> fmt::Result {
    let mut figures = vec![
        (Count(summary.records).to_string(), "records read".to_owned()),
        (Count(summary.golden_records).to_string(), "golden records".to_owned()),
        (
            Count(summary.duplicates).to_string(),
            format!("duplicates merged ({})", percent(summary.duplicates, summary.records)),
        ),
        (Count(summary.review_pairs).to_string(), "pairs to review".to_owned()),
    ];
    if let Some(score) = summary.score {
        figures.push((
            format!("F1 {:.3}", score.f1),
            format!("precision {:.3}, recall {:.3}", score.precision, score.recall),
        ));
    }
    f.write_str("<div class=figures>")?;
    figures.iter().try_for_each(|(figure, label)| write!(f, "<div><b>{figure}</b>{label}</div>"))?;
    f.write_str("</div>")?;
    summary.notes.iter().try_for_each(|note| write!(f, "<p class=note>{}</p>", escaped(note)))
}

fn cluster_sizes(f: &mut Formatter<'_>, summary: &Summary) -> fmt::Result {
    const BANDS: [(usize, usize); 8] =
        [(1, 1), (2, 2), (3, 3), (4, 4), (5, 5), (6, 10), (11, 50), (51, usize::MAX)];
    let count = |(least, most)| {
        summary
            .cluster_sizes
            .iter()
            .filter(|size| (least..=most).contains(&size.records))
            .map(|size| size.clusters)
            .sum()
    };
    let (counts, largest): ([usize; 8], _) =
        (BANDS.map(count), summary.cluster_sizes.last().map_or(0, |size| size.records));
    let tallest = counts.into_iter().max().unwrap_or(0).max(1);
    write!(
        f,
        "<section><h2>Cluster sizes</h2><p>Golden records, by how many records they stand for. The largest has {}.</p><table class=sizes>",
        Count(largest)
    )?;
    for ((least, most), count) in BANDS.into_iter().zip(counts).filter(|((least, _), _)| *least <= largest) {
        let label = match most {
            usize::MAX => format!("{least}+"),
            _ if least == most => least.to_string(),
            _ => format!("{least}–{most}"),
        };
        let width = if count == 0 { 0.0 } else { (100.0 * count as f64 / tallest as f64).max(0.5) };
        write!(
            f,
            "<tr><th>{label}<td class=wide><div class=bar><i class=merged style='width:{width:.1}%'></i></div><td class=number>{}",
            Count(count)
        )?;
    }
    f.write_str("</table></section>")
}
