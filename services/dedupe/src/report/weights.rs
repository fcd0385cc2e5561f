//! A histogram of match weights, with the thresholds.

use std::fmt::{self, Formatter};

use onefold_resolve::{RecordId, Resolver};
use rayon::prelude::*;

use super::{sample, sample_note};
use crate::dedupe::Resolved;

const SAMPLE: usize = 2000;
/// A record is compared with this many others of its cluster.
const MATES: usize = 3;
/// Weights beyond the chart's ends count in the end bars.
const LOWEST: f64 = -10.0;
const BARS: usize = 40;
const BAR_WIDTH: f64 = 14.0;
const LEFT: f64 = 44.0;
const TOP: f64 = 24.0;
const BASE: f64 = 190.0;

/// The weights of a record's best match inside its cluster, and outside it.
fn best_matches(resolver: &Resolver, fields: usize, id: RecordId) -> [Option<f64>; 2] {
    let record = resolver.record(id);
    let cluster = record.id().and_then(|cluster| resolver.golden(cluster));
    let mates = cluster.iter().flat_map(|cluster| cluster.members()).filter(|&mate| mate != id).take(MATES);
    let inside = mates.map(|mate| resolver.compare(id, mate).weight).reduce(f64::max);
    let values: Vec<_> = (0..fields).map(|field| record.value(field)).collect();
    let outside = resolver
        .candidates(record.source(), &values)
        .into_iter()
        .find(|(cluster, _)| Some(*cluster) != record.id());
    [inside, outside.map(|(_, evidence)| evidence.weight)]
}

/// How many bits a bar spans, and each bar's count of matches inside and outside.
fn histogram(resolver: &Resolver, fields: usize, records: &[RecordId]) -> (f64, [[usize; 2]; BARS]) {
    let matches: Vec<_> = records.par_iter().map(|&record| best_matches(resolver, fields, record)).collect();
    let highest = matches.iter().flatten().flatten().fold(0.0, |highest: f64, &weight| highest.max(weight));
    let (bits, mut bars) = (((highest - LOWEST) / BARS as f64).ceil().clamp(1.0, 3.0), [[0; 2]; BARS]);
    for (series, weight) in matches.into_iter().flat_map(|weights| weights.into_iter().enumerate()) {
        weight
            .into_iter()
            .for_each(|weight| bars[(((weight - LOWEST) / bits) as usize).min(BARS - 1)][series] += 1);
    }
    (bits, bars)
}

pub(super) fn write(f: &mut Formatter<'_>, Resolved { entity, resolver, .. }: &Resolved) -> fmt::Result {
    let records = sample(resolver, SAMPLE);
    let (bits, bars) = histogram(resolver, entity.fields.len(), &records);
    let x_of = |weight: f64| LEFT + (weight - LOWEST) / bits * BAR_WIDTH;
    write!(
        f,
        "<section><h2>Match weights</h2><p>Each record's best match <span class=legend><i class=merged></i>in its cluster</span> and \
         <span class=legend><i class=apart></i>outside it</span>, if it has one. Each bit doubles the odds.{}</p>\
         <svg viewBox='0 0 620 228' role=img aria-label='Histogram of match weights'>",
        sample_note(&records, resolver)
    )?;
    let tallest =
        bars.iter().map(|[inside, outside]| inside + outside).max().unwrap_or(0).max(1).next_multiple_of(2);
    let height = |count: usize| (BASE - TOP) * count as f64 / tallest as f64;
    for count in [0, tallest / 2, tallest] {
        let y = BASE - height(count);
        write!(
            f,
            "<path class=grid d='M{LEFT} {y:.1}H610'/><text x={} y={:.1} text-anchor=end>{count}</text>",
            LEFT - 6.0,
            y + 4.0
        )?;
    }
    for (bar, [inside, outside]) in bars.into_iter().enumerate() {
        for (class, below, count) in
            [("merged", 0, inside), ("apart", inside, outside)].into_iter().filter(|part| part.2 > 0)
        {
            let (x, y) = (LEFT + bar as f64 * BAR_WIDTH + 1.0, BASE - height(below + count));
            write!(
                f,
                "<rect class={class} x={x} y={y:.1} width={} height={:.1}><title>{count}</title></rect>",
                BAR_WIDTH - 2.0,
                height(count)
            )?;
        }
    }
    for weight in (0..=BARS).step_by(5).map(|bar| LOWEST + bar as f64 * bits) {
        write!(f, "<text x={:.1} y=206 text-anchor=middle>{weight}</text>", x_of(weight))?;
    }
    for (name, probability, anchor) in
        [("review", entity.thresholds.review, "end"), ("merge", entity.thresholds.merge, "start")]
    {
        let x = x_of((probability / (1.0 - probability)).log2());
        write!(
            f,
            "<path class=threshold d='M{x:.1} 18V{BASE}'/><text class=strong x={x:.1} y=12 text-anchor={anchor}>{name} {probability}</text>"
        )?;
    }
    f.write_str("<text x=324 y=224 text-anchor=middle>match weight, in bits</text></svg></section>")
}
