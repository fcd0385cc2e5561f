//! Judges a change against the records as they are, and plans it.

use itertools::Itertools;
use onefold_calls::Ground::{Changed, Conflict, Invalid, Unknown};
use onefold_calls::{Change, Fields, NOTE_CHARS, NewRecord, Pair, Reply, Set, Split, Undo};
use onefold_model::{API_SOURCE, GoldenId, limits};
use onefold_resolve::{RecordId, Verdict};
use onefold_store::Act;

use super::plan::{Name, NewRuling, Plan};
use super::questions::{seen, source_named};
use crate::memory::Memory;

pub fn plan(memory: &Memory, actor: &str, change: &Change) -> Reply<Plan> {
    let judge = Judge { memory, actor };
    match change {
        Change::Create { record, own_key, is_idempotent } => judge.create(record, own_key, *is_idempotent),
        Change::Edit { id, versions, fields } => judge.edit(*id, versions, fields),
        Change::Delete { id, versions } => judge.delete(*id, versions),
        Change::Merge(pair) => judge.pair(pair, Verdict::Same),
        Change::KeepApart(pair) => judge.pair(pair, Verdict::Apart),
        Change::Split(split) => judge.split(split),
        Change::Set(set) => judge.set(set),
        Change::Undo(undo) => judge.undo(undo),
    }
}

struct Judge<'a> {
    memory: &'a Memory,
    actor: &'a str,
}

impl Judge<'_> {
    fn act(
        &self,
        action: &str,
        ids: &[GoldenId],
        detail: String,
        note: &Option<String>,
    ) -> Reply<Option<Act>> {
        let note = note.clone().unwrap_or_default();
        if note.chars().count() > NOTE_CHARS {
            return Err(Invalid.because(format!("a note has at most {NOTE_CHARS} characters. Shorten it")));
        }
        Ok(Some(Act { detail, note, ..Act::now(self.actor.into(), action, ids) }))
    }

    fn name(&self, record: RecordId) -> Name {
        let view = self.memory.resolver.record(record);
        (view.source(), view.key().to_owned())
    }

    /// The first few, for a message.
    fn listed(&self, records: &[RecordId]) -> String {
        let names = records.iter().take(5).map(|&record| self.name(record));
        let names = names.map(|(source, key)| format!("{} {key}", self.memory.sources[source])).join(", ");
        if records.len() > 5 { format!("{names} and {} more", records.len() - 5) } else { names }
    }

    fn members(&self, id: GoldenId) -> Reply<Vec<RecordId>> {
        let (entity, resolver) = (&self.memory.settings.entity.name, &self.memory.resolver);
        match (resolver.golden(id), resolver.redirect(id)) {
            (Some(golden), _) => Ok(golden.members().collect()),
            (None, Some(live)) => {
                Err(Conflict
                    .because(format!("{entity} {id} has been merged into {live}. Look at {live} first")))
            }
            (None, None) => Err(Unknown.because(format!("no {entity} has the id {id}"))),
        }
    }

    fn check_seen(&self, ids: &[GoldenId], stamp: &Option<String>) -> Reply<()> {
        if stamp.as_ref().is_some_and(|stamp| *stamp != seen(self.memory, ids)) {
            let (entity, ids) = (&self.memory.settings.entity.name, ids.iter().join(" or "));
            return Err(Conflict
                .because(format!("{entity} {ids} has changed since you saw it. Look again, then decide")));
        }
        Ok(())
    }

    fn check_version(&self, id: GoldenId, versions: &Option<Vec<i64>>) -> Reply<()> {
        let current = self.memory.versions.get(id).map_or(0, |version| version.number);
        if versions.as_ref().is_some_and(|versions| !versions.contains(&current)) {
            return Err(Changed.because(format!("the record is now at version {current}. Read it again")));
        }
        Ok(())
    }

    /// A golden value is always valid, so one that is not is refused rather than dropped.
    fn values(&self, fields: &Fields) -> Reply<Vec<(usize, Option<String>)>> {
        let (entity, cleaner) =
            (&self.memory.settings.entity, self.memory.resolver.cleaner(self.memory.api_source()));
        let checked = |(field, value): (usize, Option<&str>)| {
            let definition = &entity.fields[field];
            match value.and_then(|value| cleaner.clean(definition.kind, value).status.reason()) {
                Some(reason) => Err(Invalid.because(format!(
                    "`{}` is not a valid {}: {reason}. Correct it, or leave it empty",
                    definition.name, definition.kind
                ))),
                None => Ok((field, value.map(str::to_owned))),
            }
        };
        fields.placed(entity)?.into_iter().map(checked).collect()
    }

    fn create(
        &self,
        NewRecord { fields, source, key }: &NewRecord,
        own_key: &str,
        is_idempotent: bool,
    ) -> Reply<Plan> {
        let (memory, values) = (self.memory, fields.row(&self.memory.settings.entity)?);
        let source = source_named(memory, source)?;
        let is_own = source == memory.api_source();
        if values.iter().all(Option::is_none) {
            return Err(Invalid.because("every field is empty. Give at least one value"));
        }
        if !is_own && key.is_none() {
            return Err(Invalid.because("`source` needs `key`, the key of the row in that source"));
        }
        let is_key = |key: &String| (1..=limits::KEY_BYTES).contains(&key.len()) && !key.contains('\0');
        if !key.as_ref().is_none_or(is_key) {
            return Err(Invalid.because(format!("a key has 1 to {} bytes, and no NUL", limits::KEY_BYTES)));
        }
        let name = (source, key.as_deref().unwrap_or(own_key).to_owned());
        if memory.suppressed.would_keep_out(&memory.sources[source], &name.1, || {
            memory.settings.row_hash(|field| values[field])
        }) {
            return Err(Conflict.because("the record with this key has been erased. Use another key"));
        }
        let unchanged = Plan { watched: vec![name.clone()], ..Plan::default() };
        if let Some(record) = memory.resolver.find(source, &name.1) {
            let held = memory.resolver.record(record);
            // A source's row is the truth about its own record.
            if !is_own || values.iter().enumerate().all(|(field, value)| held.value(field) == *value) {
                return Ok(unchanged);
            }
            if is_idempotent && key.is_none() {
                return Err(
                    Invalid.because("this Idempotency-Key came with other fields before. Use a new one")
                );
            }
        }
        let act = self.act("create", &[], format!("{} {}", memory.sources[source], name.1), &None)?;
        let values = values.into_iter().map(|value| value.map(str::to_owned)).collect();
        Ok(Plan { act, put: Some((name, values)), ..unchanged })
    }

    fn edit(&self, id: GoldenId, versions: &Option<Vec<i64>>, fields: &Fields) -> Reply<Plan> {
        let (members, values) = (self.members(id)?, self.values(fields)?);
        self.check_version(id, versions)?;
        let (resolver, names) = (&self.memory.resolver, &self.memory.settings.field_names);
        for (field, _) in &values {
            let ruling = resolver.golden(id).and_then(|golden| resolver.ruling(golden.ruling(*field)?));
            if let Some(ruling) = ruling.filter(|ruling| ruling.verdict == Verdict::Set) {
                return Err(Conflict.because(format!(
                    "a steward has set `{}`, in decision {}. Only a steward can change it",
                    names[*field], ruling.number
                )));
            }
        }
        // Or a record that is edited every day would gather edits without end.
        let is_replaced = |old: &[(usize, _)]| old.iter().all(|old| values.iter().any(|new| new.0 == old.0));
        let mut edits = resolver.rulings_on(&members);
        edits.retain(|ruling| ruling.verdict == Verdict::Edit && is_replaced(&ruling.values));
        let withdraw = edits.iter().map(|ruling| ruling.number).collect();
        Ok(Plan { withdraw, ..self.pin("edit", Verdict::Edit, (id, members), values, &None)? })
    }

    fn set(&self, Set { id, fields, seen, note }: &Set) -> Reply<Plan> {
        let (members, values) = (self.members(*id)?, self.values(fields)?);
        self.check_seen(&[*id], seen)?;
        self.pin("set", Verdict::Set, (*id, members), values, note)
    }

    fn pin(
        &self,
        action: &str,
        verdict: Verdict,
        (id, members): (GoldenId, Vec<RecordId>),
        values: Vec<(usize, Option<String>)>,
        note: &Option<String>,
    ) -> Reply<Plan> {
        let names = values.iter().map(|(field, _)| &self.memory.settings.field_names[*field]).join(", ");
        Ok(Plan {
            act: self.act(action, &[id], names, note)?,
            watched: vec![self.name(members[0])],
            rule: Some(NewRuling { verdict, sides: [members, Vec::new()], values }),
            ..Plan::default()
        })
    }

    fn delete(&self, id: GoldenId, versions: &Option<Vec<i64>>) -> Reply<Plan> {
        let (resolver, members) = (&self.memory.resolver, self.members(id)?);
        self.check_version(id, versions)?;
        let mut edits = resolver.rulings_on(&members);
        edits.retain(|ruling| ruling.verdict == Verdict::Edit);
        let (own, rows): (Vec<_>, Vec<_>) =
            members.iter().partition(|&&member| resolver.record(member).source() == self.memory.api_source());
        if own.is_empty() && edits.is_empty() {
            return Err(Conflict.because(format!(
                "nothing in this record came through the API. It lasts as long as its rows do: {}. \
                 Delete them in their sources, or have an admin erase the record",
                self.listed(&rows)
            )));
        }
        Ok(Plan {
            act: self.act(
                "delete",
                &[id],
                format!("{API_SOURCE} records: {}, edits: {}", own.len(), edits.len()),
                &None,
            )?,
            remove: own.into_iter().map(|record| self.name(record)).collect(),
            withdraw: edits.iter().map(|ruling| ruling.number).collect(),
            watched: rows.into_iter().map(|record| self.name(record)).collect(),
            ..Plan::default()
        })
    }

    fn pair(&self, Pair { ids, seen, note }: &Pair, verdict: Verdict) -> Reply<Plan> {
        if ids[0] == ids[1] {
            return Err(
                Invalid.because("the two ids are the same. To take records out of one party, split it")
            );
        }
        let sides = [self.members(ids[0])?, self.members(ids[1])?];
        let apart = self.memory.resolver.ruling_between(Verdict::Apart, &sides[0], &sides[1]);
        if let Some(number) = apart {
            let [a, b] = ids;
            let remedy = if verdict == Verdict::Same { ". Undo it first" } else { " already" };
            return Err(Conflict.because(format!("decision {number} keeps {a} and {b} apart{remedy}")));
        }
        self.check_seen(ids, seen)?;
        let action = if verdict == Verdict::Same { "merge" } else { "keep_apart" };
        Ok(self.bind(self.act(action, ids, String::new(), note)?, verdict, sides))
    }

    fn bind(&self, act: Option<Act>, verdict: Verdict, sides: [Vec<RecordId>; 2]) -> Plan {
        let watched = sides.iter().map(|side| self.name(side[0])).collect();
        Plan { act, watched, rule: Some(NewRuling { verdict, sides, values: Vec::new() }), ..Plan::default() }
    }

    fn split(&self, Split { id, records, seen, note }: &Split) -> Reply<Plan> {
        let (Memory { resolver, sources, .. }, mut rest) = (self.memory, self.members(*id)?);
        self.check_seen(&[*id], seen)?;
        let mut named = foldhash::HashSet::default();
        for name in records {
            let source = sources.iter().position(|source| *source == name.source);
            let record = source.and_then(|source| resolver.find(source, &name.key));
            let elsewhere = || {
                Conflict.because(format!("{name} is not among the records of {id}: {}", self.listed(&rest)))
            };
            named.insert(
                record.filter(|&record| resolver.record(record).id() == Some(*id)).ok_or_else(elsewhere)?,
            );
        }
        let taken: Vec<RecordId> = rest.extract_if(.., |record| named.contains(record)).collect();
        if taken.is_empty() || rest.is_empty() {
            return Err(Invalid.because("name at least one record to take out, and leave at least one"));
        }
        if let Some(number) = resolver.ruling_between(Verdict::Same, &rest, &taken) {
            return Err(Conflict.because(format!("decision {number} merged these records. Undo it first")));
        }
        Ok(self.bind(self.act("split", &[], self.listed(&taken), note)?, Verdict::Apart, [rest, taken]))
    }

    fn undo(&self, Undo { decision, note }: &Undo) -> Reply<Plan> {
        let resolver = &self.memory.resolver;
        let ruling = resolver.ruling(*decision).ok_or_else(|| {
            Conflict.because(format!("no decision {decision} is in force. The audit trail shows which are"))
        })?;
        let [ours, theirs] = resolver.ruled_records(ruling);
        let theirs_too = resolver.rulings_on(&theirs);
        let builds_on = |later: &&onefold_resolve::Ruling| {
            [ruling.verdict, later.verdict] == [Verdict::Same; 2]
                && later.number > *decision
                && theirs_too.contains(later)
        };
        if let Some(later) = resolver.rulings_on(&ours).into_iter().rfind(builds_on) {
            return Err(
                Conflict.because(format!("decision {} builds on this merge. Undo it first", later.number))
            );
        }
        Ok(Plan {
            act: self.act("undo", &[], format!("decision {decision}"), note)?,
            withdraw: vec![*decision],
            watched: ours.into_iter().chain(theirs).map(|record| self.name(record)).collect(),
            ..Plan::default()
        })
    }
}
