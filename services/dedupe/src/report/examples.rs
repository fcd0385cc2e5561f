//! Clusters and doubtful pairs, record by record.

use std::fmt::{self, Formatter};

use onefold_model::GoldenId;
use onefold_resolve::RecordId;
use onefold_resolve::clean::fold;

use super::{Text, sample};
use crate::dedupe::{Resolved, Summary};
use crate::terminal::counted;

const EXAMPLES: usize = 5;
const MEMBERS_SHOWN: usize = 8;

pub(super) fn write(f: &mut Formatter<'_>, resolved: &Resolved, summary: &Summary) -> fmt::Result {
    let resolver = &resolved.resolver;
    let is_merged = |id: &GoldenId| resolver.golden(*id).is_some_and(|golden| golden.members().len() > 1);
    let mut clusters: Vec<_> =
        summary.cluster_sizes.last().map(|largest| largest.example).into_iter().collect();
    let others = sample(resolver, 200).into_iter().filter_map(|record| resolver.record(record).id());
    for id in others.chain(summary.cluster_sizes.iter().map(|size| size.example)) {
        clusters.extend(Some(id).filter(|id| !clusters.contains(id)));
    }
    clusters.retain(is_merged);
    if !clusters.is_empty() {
        let about =
            "The largest cluster, and some others. A value that differs from the golden one is marked.";
        open_table(f, resolved, "Examples of merges", about)?;
        clusters.into_iter().take(EXAMPLES).try_for_each(|id| write_cluster(f, resolved, id))?;
        f.write_str("</table></div></section>")?;
    }
    if !resolved.doubts.is_empty() {
        open_table(
            f,
            resolved,
            "Examples to review",
            "These may be one party, but were kept apart. All such pairs are in review.csv.",
        )?;
        for doubt in resolved.doubts.iter().step_by(resolved.doubts.len().div_ceil(EXAMPLES)) {
            let columns = resolved.entity.fields.len() + 1;
            write!(f, "<tbody><tr class=doubt><td colspan={columns}>Probability {:.2}", doubt.probability)?;
            for (record, other) in [(doubt.a, doubt.b), (doubt.b, doubt.a)] {
                write_record(f, resolved, record, |field| {
                    Some(resolver.record(other).cleaned(field)?.text())
                })?;
            }
        }
        f.write_str("</table></div></section>")?;
    }
    Ok(())
}

fn open_table(f: &mut Formatter<'_>, resolved: &Resolved, title: &str, about: &str) -> fmt::Result {
    write!(f, "<section><h2>{title}</h2><p>{about}</p><div class=scroll><table class=records><tr><th>Key")?;
    resolved.entity.fields.iter().try_for_each(|field| write!(f, "<th>{}", Text(&field.name)))
}

fn write_cluster(f: &mut Formatter<'_>, resolved: &Resolved, id: GoldenId) -> fmt::Result {
    let Some(golden) = resolved.resolver.golden(id) else { return Ok(()) };
    let (fields, value) = (resolved.entity.fields.len(), |field| Some(golden.value(field)?.text()));
    write!(f, "<tbody><tr class=golden><td>Golden {id}")?;
    (0..fields).try_for_each(|field| write!(f, "<td>{}", Text(value(field).unwrap_or(""))))?;
    golden.members().take(MEMBERS_SHOWN).try_for_each(|record| write_record(f, resolved, record, value))?;
    match golden.members().len().saturating_sub(MEMBERS_SHOWN) {
        0 => Ok(()),
        more => write!(f, "<tr><td class=quiet colspan={}>and {}", fields + 1, counted(more, "more record")),
    }
}

fn write_record<'a>(
    f: &mut Formatter<'_>,
    resolved: &Resolved,
    record: RecordId,
    other: impl Fn(usize) -> Option<&'a str>,
) -> fmt::Result {
    let record = resolved.resolver.record(record);
    f.write_str("<tr><td class=quiet>")?;
    if resolved.sources.len() > 1 {
        write!(f, "{} · ", Text(&resolved.sources[record.source()].name))?;
    }
    write!(f, "{}", Text(record.key()))?;
    (0..resolved.entity.fields.len()).try_for_each(|field| {
        let raw = Text(record.value(field).unwrap_or(""));
        match record.cleaned(field).zip(other(field)) {
            Some((own, other)) if fold(own.text()) != fold(other) => write!(f, "<td><mark>{raw}</mark>"),
            _ => write!(f, "<td>{raw}"),
        }
    })
}
