//! The quality of each column.

use std::collections::BTreeMap;
use std::fmt::{self, Formatter};

use onefold_resolve::clean::Status;
use onefold_resolve::{RecordId, Resolver};
use rayon::prelude::*;

use super::{Text, escaped, sample, sample_note};
use crate::dedupe::Resolved;
use crate::terminal::percent;

const SAMPLE: usize = 100_000;
const CLASSES: [&str; 4] = ["valid", "empty", "filler", "invalid"];

#[derive(Default)]
struct Quality<'a> {
    /// In the order of `CLASSES`.
    counts: [usize; 4],
    /// How often each problem occurs, with its first value.
    problems: BTreeMap<&'static str, (usize, &'a str)>,
}

fn measure<'a>(resolver: &'a Resolver, records: &[RecordId], field: usize) -> Quality<'a> {
    let mut quality = Quality::default();
    for record in records.iter().map(|&record| resolver.record(record)) {
        let (class, problem) = match record.cleaned(field).map_or(Status::Empty, |value| value.status()) {
            Status::Valid => (0, None),
            Status::Empty => (1, None),
            Status::Filler => (2, Some("a filler")),
            Status::Invalid(why) => (3, Some(why)),
        };
        quality.counts[class] += 1;
        if let Some(problem) = problem {
            quality.problems.entry(problem).or_insert((0, record.value(field).unwrap_or_default())).0 += 1;
        }
    }
    quality
}

pub(super) fn write(f: &mut Formatter<'_>, Resolved { entity, resolver, .. }: &Resolved) -> fmt::Result {
    let records = sample(resolver, SAMPLE);
    let qualities: Vec<_> =
        (0..entity.fields.len()).into_par_iter().map(|field| measure(resolver, &records, field)).collect();
    write!(
        f,
        "<section><h2>Quality of each column</h2><p>Fillers and invalid values never reach a golden record.{}</p>",
        sample_note(&records, resolver)
    )?;
    f.write_str("<div class=scroll><table><tr><th>Column<th>Type<th>")?;
    CLASSES
        .iter()
        .try_for_each(|class| write!(f, "<th class='number legend'><i class={class}></i>{class}"))?;
    f.write_str("<th>Commonest problem")?;
    for (field, quality) in entity.fields.iter().zip(qualities) {
        let carried = if field.matched { "" } else { ", not matched on" };
        write!(
            f,
            "<tr><td><b>{}</b><td class=quiet>{}{carried}<td class=share><div class=bar>",
            Text(&field.name),
            field.kind
        )?;
        for (class, count) in CLASSES.iter().zip(quality.counts) {
            write!(
                f,
                "<i class={class} style='width:{:.2}%'></i>",
                100.0 * count as f64 / records.len() as f64
            )?;
        }
        f.write_str("</div>")?;
        quality.counts.iter().try_for_each(|&count| {
            write!(
                f,
                "<td class='number{}'>{}",
                if count == 0 { " quiet" } else { "" },
                percent(count, records.len())
            )
        })?;
        f.write_str("<td>")?;
        if let Some((problem, (_, value))) = quality.problems.into_iter().max_by_key(|(_, (count, _))| *count)
        {
            write!(f, "<code>{}</code> <span class=quiet>{}</span>", Text(value), escaped(problem))?;
        }
    }
    f.write_str("</table></div></section>")
}
