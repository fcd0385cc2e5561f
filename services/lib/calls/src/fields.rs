//! A record's values, by field name.

use std::collections::BTreeMap;

use onefold_model::{Entity, UnknownName};
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::{Ground, Reply};

/// Values as a caller gives them.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub struct Fields(pub BTreeMap<String, Option<String>>);

/// Every field of a record, null where it has no value.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Values(pub BTreeMap<String, Option<String>>);

/// A number is kept as it was written, since a float would round a long one.
impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = |(name, raw): (String, Box<RawValue>)| match raw.get().as_bytes() {
            [b'"' | b'n', ..] => Ok((name, serde_json::from_str(raw.get()).map_err(D::Error::custom)?)),
            [b'[' | b'{', ..] => {
                Err(D::Error::custom(format!("`{name}` must be text, a number, a boolean or null")))
            }
            _ => Ok((name, Some(raw.get().to_owned()))),
        };
        BTreeMap::deserialize(deserializer)?.into_iter().map(text).collect::<Result<_, _>>().map(Self)
    }
}

impl Fields {
    /// Each given field's position, with its value. Blank text is no value.
    pub fn placed(&self, entity: &Entity) -> Reply<Vec<(usize, Option<&str>)>> {
        if self.0.is_empty() {
            return Err(Ground::Invalid.because("`fields` is empty. Give at least one"));
        }
        let names = || entity.fields.iter().map(|field| field.name.as_str());
        let mut placed = Vec::new();
        for (name, value) in &self.0 {
            let unknown = || Ground::Invalid.because(UnknownName::new("field", name, names()));
            let field = names().position(|known| known == name).ok_or_else(unknown)?;
            placed.push((field, value.as_deref().filter(|value| !value.trim().is_empty())));
        }
        placed.sort_unstable();
        Ok(placed)
    }

    /// A value for each of the entity's fields.
    pub fn row(&self, entity: &Entity) -> Reply<Vec<Option<&str>>> {
        let mut row = vec![None; entity.fields.len()];
        self.placed(entity)?.into_iter().for_each(|(field, value)| row[field] = value);
        Ok(row)
    }
}

impl Values {
    /// `values` follow the entity's fields.
    pub fn new<T: Into<String>>(entity: &Entity, values: impl IntoIterator<Item = Option<T>>) -> Self {
        let names = entity.fields.iter().map(|field| field.name.clone());
        Self(names.zip(values.into_iter().map(|value| value.map(T::into))).collect())
    }

    pub fn get(&self, field: &str) -> Option<&str> {
        self.0.get(field)?.as_deref()
    }
}
