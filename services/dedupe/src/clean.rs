//! `onefold clean`.

use std::collections::BTreeMap;
use std::io::Write;

use onefold_model::FieldType;
use serde::Serialize;

use crate::input::CleaningArgs;

/// Prints one value's standard form and parts, as JSON.
#[derive(Debug, clap::Args)]
pub struct CleanArgs {
    /// A field type, such as person_name, phone or street
    #[arg(value_name = "TYPE")]
    kind: FieldType,
    /// The value, as it was typed
    #[arg(allow_hyphen_values = true)]
    value: String,
    #[command(flatten)]
    cleaning: CleaningArgs,
    /// Print JSON, as this command always does
    #[arg(long = "json")]
    _json: bool,
}

#[derive(Serialize)]
struct Answer<'a> {
    value: &'a str,
    valid: bool,
    parts: BTreeMap<&'static str, &'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
}

impl CleanArgs {
    pub fn run(self) -> anyhow::Result<()> {
        self.run_to(&mut std::io::stdout())
    }

    pub fn run_to(self, out: &mut dyn Write) -> anyhow::Result<()> {
        let cleaned = self.cleaning.cleaner()?.clean(self.kind, &self.value);
        let answer = Answer {
            value: &cleaned.value,
            valid: cleaned.is_valid(),
            parts: cleaned.parts().collect(),
            reason: cleaned.status.reason(),
        };
        Ok(writeln!(out, "{}", serde_json::to_string(&answer)?)?)
    }
}
