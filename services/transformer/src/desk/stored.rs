//! Rulings and anchors in the store. They name fields and sources, and so outlast a changed config.

use std::collections::BTreeMap;

use onefold_model::{Fault, GoldenId, Micros, Result};
use onefold_resolve::{Anchor, Ruling, Verdict};
use onefold_store::{RulingPart, Session, parse_stored};
use serde::{Deserialize, Serialize};

use crate::memory::Memory;

type Named = BTreeMap<String, Option<String>>;

#[derive(Serialize, Deserialize)]
struct StoredRuling {
    verdict: Verdict,
    at: Micros,
    sides: [Vec<i64>; 2],
    values: Named,
}

#[derive(Serialize, Deserialize)]
struct StoredAnchor {
    source: String,
    key: String,
    departed: Option<(GoldenId, Named)>,
}

/// After the records.
pub async fn restore(memory: &mut Memory, session: &mut Session) -> Result<()> {
    let (settings, api) = (memory.settings.clone(), memory.api_source());
    let (entity, names) = (&settings.entity.name, &settings.field_names);
    for (number, body) in session.ruling_parts(entity, RulingPart::Anchors).await? {
        let StoredAnchor { source, key, departed } = parse_stored(&body)?;
        let departed = departed
            .map(|(id, mut values)| (id, names.iter().map(|name| values.remove(name).flatten()).collect()));
        if let Some(source) = memory.sources.iter().position(|name| *name == source) {
            memory.resolver.restore_anchor(Anchor { number, source, key, departed });
        }
    }
    for (number, body) in session.ruling_parts(entity, RulingPart::Rulings).await? {
        let StoredRuling { verdict, at, sides, mut values } = parse_stored(&body)?;
        let values = names
            .iter()
            .enumerate()
            .filter_map(|(field, name)| Some((field, values.remove(name)?)))
            .collect();
        memory.resolver.restore_ruling(Ruling { number, verdict, at, sides, values }, api);
    }
    Ok(())
}

/// Inside a commit, after it has resolved.
pub async fn save(memory: &mut Memory, session: &mut Session) -> Result<()> {
    let changes = memory.resolver.take_ruling_changes();
    let (entity, names) = (memory.settings.entity.name.as_str(), &memory.settings.field_names);
    for (number, ruling) in changes.rulings {
        let body = ruling.map(|Ruling { verdict, at, sides, values, .. }| {
            let values = values.into_iter().map(|(field, value)| (names[field].clone(), value)).collect();
            serde_json::to_string(&StoredRuling { verdict, at, sides, values })
        });
        session
            .save_ruling_part((entity, RulingPart::Rulings), number, body.transpose().map_err(Fault::setup)?)
            .await?;
    }
    for (number, anchor) in changes.anchors {
        let body = anchor.map(|Anchor { source, key, departed, .. }| {
            let departed = departed.map(|(id, values)| (id, names.iter().cloned().zip(values).collect()));
            serde_json::to_string(&StoredAnchor { source: memory.sources[source].clone(), key, departed })
        });
        session
            .save_ruling_part((entity, RulingPart::Anchors), number, body.transpose().map_err(Fault::setup)?)
            .await?;
    }
    Ok(())
}
