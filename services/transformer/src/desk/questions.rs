//! The calls that change nothing.

use onefold_calls::{
    Bond, Doubt, Evidence, FieldEvidence, Ground, Match, Matches, Origin, Party, Quality, Question, Queue,
    RecordName, Reply, Sample, SourceName, SourceQuality, SourceRecord, Trial, Values, Weights, encode,
};
use onefold_model::{GoldenId, UnknownName};
use onefold_resolve::clean::Status;
use onefold_resolve::{Level, RecordId};
use tokio::task::block_in_place;
use xxhash_rust::xxh3::xxh3_64;

use crate::memory::Memory;

const MATCHES: usize = 20;
const RECORDS: usize = 200;
const THRESHOLDS: [f64; 7] = [0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999];

pub fn answer(memory: &mut Memory, question: Question) -> Vec<u8> {
    match question {
        // It takes less time than handing the thread over would.
        Question::Match(sample) => encode(&matches(memory, &sample)),
        Question::Describe(id) => block_in_place(|| encode(&party(memory, id))),
        Question::Review { skip, limit } => block_in_place(|| {
            // A count alone is not worth holding up the commits for.
            if limit > 0 {
                memory.resolver.search_on(usize::MAX);
            }
            encode(&Reply::Ok(queue(memory, skip, limit)))
        }),
        Question::Quality => block_in_place(|| encode(&Reply::Ok(quality(memory)))),
        Question::Weights => block_in_place(|| encode(&Reply::Ok(weights(memory)))),
    }
}

/// By default, the API's own.
pub fn source_named(memory: &Memory, name: &Option<SourceName>) -> Reply<usize> {
    let Some(SourceName(name)) = name else { return Ok(memory.api_source()) };
    let known = &memory.sources[..=memory.api_source()];
    let unknown =
        || Ground::Invalid.because(UnknownName::new("source", name, known.iter().map(String::as_str)));
    known.iter().position(|source| source == name).ok_or_else(unknown)
}

/// A stamp of all that a steward is shown of these parties, in any order.
pub fn seen(memory: &Memory, ids: &[GoldenId]) -> String {
    let (resolver, fields) = (&memory.resolver, || 0..memory.settings.field_names.len());
    let mut stamp = 0_u64;
    for &id in ids {
        let version = memory.versions.get(id).map(|version| version.number);
        for view in resolver.members(id).map(|member| resolver.record(member)) {
            let values: Vec<_> = fields().map(|field| view.value(field)).collect();
            let record = (id, version, &memory.sources[view.source()], view.key(), values);
            stamp = stamp.wrapping_add(xxh3_64(&encode(&record)));
        }
    }
    format!("{stamp:016x}")
}

fn evidence(found: onefold_resolve::Evidence) -> Evidence {
    let compared = found.fields.into_iter().filter(|field| field.level != Level::Missing);
    let fields = compared
        .map(|field| FieldEvidence {
            field: field.field,
            level: field.level.name().into(),
            weight: field.weight,
        })
        .collect();
    Evidence {
        probability: found.probability,
        weight: found.weight,
        otherwise: found.otherwise.into(),
        fields,
    }
}

fn matches(memory: &Memory, Sample { fields, source }: &Sample) -> Reply<Matches> {
    let found =
        memory.resolver.candidates(source_named(memory, source)?, &fields.row(&memory.settings.entity)?);
    let best = found.into_iter().take(MATCHES);
    let matches =
        best.map(|(id, found)| Match { id, probability: found.probability, evidence: evidence(found) });
    Ok(Matches { matches: matches.collect() })
}

fn source_record(memory: &Memory, record: RecordId) -> SourceRecord {
    let (entity, view) = (&memory.settings.entity, memory.resolver.record(record));
    let fields = || 0..entity.fields.len();
    let valid =
        |field| view.cleaned(field).filter(|value| value.status() == Status::Valid).map(|value| value.text());
    let flaw = |field: usize| {
        let status =
            view.cleaned(field).map(|value| value.status()).filter(|&status| status != Status::Empty)?;
        Some((entity.fields[field].name.clone(), status.reason()?.to_owned()))
    };
    SourceRecord {
        source: memory.sources[view.source()].clone(),
        key: view.key().to_owned(),
        fields: Values::new(entity, fields().map(|field| view.value(field))),
        cleaned: Values::new(entity, fields().map(valid)),
        flaws: fields().filter_map(flaw).collect(),
    }
}

fn party(memory: &Memory, id: GoldenId) -> Reply<Party> {
    let (entity, resolver) = (&memory.settings.entity, &memory.resolver);
    let unknown = || Ground::Unknown.because(format!("no {} has the id {id}", entity.name));
    let (golden, explained) = resolver.golden(id).zip(resolver.explain(id)).ok_or_else(unknown)?;
    let members: Vec<RecordId> = golden.members().collect();
    let name = |name: &onefold_resolve::RecordName| RecordName {
        source: name.source.clone(),
        key: name.key.clone(),
    };
    let origin = |(position, field): (usize, &onefold_model::Field)| {
        let (decision, found) =
            (golden.ruling(position), explained.values.iter().find(|value| value.field == field.name));
        let emptied =
            || decision.and_then(|number| resolver.ruling(number)).map(|ruling| ruling.verdict.rule());
        Some(Origin {
            field: field.name.clone(),
            value: found.map(|value| value.value.clone()),
            record: found.filter(|_| decision.is_none()).map(|value| name(&value.origin)),
            rule: found.map(|value| value.rule).or_else(emptied)?.to_owned(),
            decision,
        })
    };
    let bond = |link: &onefold_resolve::ExplainedLink| Bond {
        a: name(&link.a),
        b: name(&link.b),
        decision: link.decision,
        evidence: evidence(link.evidence.clone()),
    };
    Ok(Party {
        id,
        seen: seen(memory, &[id]),
        fields: Values::new(
            entity,
            (0..entity.fields.len()).map(|field| golden.value(field).map(|value| value.text())),
        ),
        values: entity.fields.iter().enumerate().filter_map(origin).collect(),
        record_count: members.len(),
        records: members.iter().take(RECORDS).map(|&member| source_record(memory, member)).collect(),
        links: explained.links.iter().take(RECORDS).map(bond).collect(),
        decisions: resolver.rulings_on(&members).iter().map(|ruling| ruling.number).collect(),
    })
}

fn queue(memory: &Memory, skip: usize, limit: usize) -> Queue {
    let resolver = &memory.resolver;
    let sized = |doubt: onefold_resolve::Doubt| {
        let ids = [resolver.record(doubt.a).id()?, resolver.record(doubt.b).id()?];
        let counts = ids.map(|id| resolver.members(id).count());
        Some((doubt.probability * (counts[0] + counts[1]) as f64, doubt, ids, counts))
    };
    let mut doubts: Vec<_> = resolver.doubts().into_iter().filter_map(sized).collect();
    doubts.sort_by(|a, b| b.0.total_cmp(&a.0));
    let item =
        |&(_, doubt, ids, record_counts): &(f64, onefold_resolve::Doubt, [GoldenId; 2], [usize; 2])| Doubt {
            ids,
            seen: seen(memory, &ids),
            probability: doubt.probability,
            record_counts,
            records: [doubt.a, doubt.b].map(|record| source_record(memory, record)),
            evidence: evidence(resolver.compare(doubt.a, doubt.b)),
        };
    Queue { total: doubts.len(), items: doubts.iter().skip(skip).take(limit).map(item).collect() }
}

fn quality(memory: &Memory) -> Quality {
    let surveys = memory.sources.iter().zip(memory.resolver.survey_sources());
    let sources = surveys.map(|(source, onefold_resolve::SourceSurvey { rows, sampled, linked, fields })| {
        SourceQuality { source: source.clone(), rows, sampled, linked, fields }
    });
    Quality { sources: sources.collect() }
}

fn weights(memory: &Memory) -> Weights {
    let mut thresholds = [&THRESHOLDS[..], &[memory.settings.entity.thresholds.merge]].concat();
    thresholds.sort_by(f64::total_cmp);
    thresholds.dedup();
    let survey = memory.resolver.survey_weights(&thresholds);
    let trial = |(threshold, trial): (f64, onefold_resolve::Trial)| Trial {
        threshold,
        change: trial.change.round() as i64,
        joined: trial.joined.round() as i64,
        parted: trial.parted.round() as i64,
        merges: trial.merges.into_iter().collect(),
        splits: trial.splits.into_iter().collect(),
    };
    Weights {
        records: memory.resolver.len(),
        golden_records: memory.goldens,
        trained_on: memory.resolver.model().trained_on(),
        sampled: survey.sampled,
        bins: survey.bins.into_iter().map(|(bits, (one, two))| (bits, one, two)).collect(),
        trials: thresholds.into_iter().zip(survey.trials).map(trial).collect(),
    }
}
