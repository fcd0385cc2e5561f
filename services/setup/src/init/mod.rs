//! `onefold init`: reads the databases, and proposes a config.
//!
//! `schema` finds the table of parties and what joins it, `columns` types their columns, `fields` lines
//! those up across the sources, `settings` picks the rest, and `render` writes it all down.

mod columns;
mod fields;
mod region;
mod render;
mod schema;
mod settings;
mod urls;
mod words;

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use onefold_legacy::inspect::Catalog;
use onefold_model::{Config, Region, UnknownName};
use schema::{Party, Schema};
use settings::Settings;
use urls::{Address, Secrets};

#[derive(clap::Args)]
pub struct InitArgs {
    /// A database: postgres://, mysql://, sqlserver:// or sqlite:
    #[arg(value_name = "URL", required = true)]
    urls: Vec<String>,
    /// Use this table in each database that has it [default: the one most like a list of parties]
    #[arg(long = "table", value_name = "TABLE")]
    tables: Vec<String>,
    /// What a row is [default: after the first table]
    #[arg(long, value_name = "NAME")]
    entity: Option<String>,
    /// How to read phones, ids, dates and addresses [default: judged from the values]
    #[arg(long)]
    region: Option<Region>,
}

/// One proposed source.
struct Draft {
    name: String,
    url: String,
    party: Party,
    region: Region,
    columns: columns::Typed,
    settings: Settings,
}

impl InitArgs {
    pub async fn run(self, file: &Path) -> Result<()> {
        let taken =
            || format!("{} exists, and is left alone. To write another, pass --config FILE", file.display());
        ensure!(!file.exists(), taken());
        let file = &std::path::absolute(file)?;
        let (mut drafts, mut secrets, mut known) = (Vec::new(), Secrets::default(), Vec::new());
        for url in self.urls.iter().unique() {
            let address = Address::parse(url, file, &mut secrets)?;
            known.extend(self.read(&address, &mut drafts).await?);
        }
        let is_unknown = |table: &&String| !known.iter().any(|name| name.eq_ignore_ascii_case(table));
        if let Some(table) = self.tables.iter().find(is_unknown) {
            bail!("--table: {}", UnknownName::new("table", table, known.iter().map(String::as_str)));
        }
        let entity = self.entity.unwrap_or_else(|| words::entity_name(&drafts[0].party.table.name));
        let text = render::config(&entity, &drafts, &secrets);
        Config::parse(&text, file, &|name| secrets.get(name)).context("the proposal is no valid config")?;
        let written = std::fs::File::create_new(file).and_then(|mut new| new.write_all(text.as_bytes()));
        written.with_context(|| format!("cannot write {}", file.display()))?;
        Ok(std::io::stdout().write_all(render::summary(file, &drafts, &secrets).as_bytes())?)
    }

    /// Adds a draft for each chosen table of one database, and gives the names of all its tables.
    async fn read(&self, address: &Address, drafts: &mut Vec<Draft>) -> Result<Vec<String>> {
        let mut catalog = Catalog::open(&address.database).await?;
        let mut schema = Schema::read(&mut catalog).await?;
        let parties = schema.parties(&self.tables).await?;
        let known = schema.names();
        ensure!(
            !parties.is_empty(),
            "{}: no table that this user may read looks like a list of people or companies. \
             Name one with --table, out of: {}",
            address.database,
            if known.is_empty() { "none".to_owned() } else { known.join(", ") }
        );
        let is_alone = parties.len() == 1;
        for party in parties {
            let region = self.region.unwrap_or_else(|| region::judge(&party));
            let columns = columns::typed(&party, region);
            let name = if is_alone { &address.name } else { &party.table.name };
            let name =
                words::unused(&words::plain(name), |name| drafts.iter().any(|draft| draft.name == name));
            let settings = settings::propose(&mut catalog, address, &name, &party).await?;
            drafts.push(Draft { name, url: address.written.clone(), party, region, columns, settings });
        }
        Ok(known)
    }
}
