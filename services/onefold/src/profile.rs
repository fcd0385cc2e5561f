//! `onefold profile SOURCE`: the profile of a file, over a source's mapped fields.

use std::path::Path;

use anyhow::{Context, Result};
use onefold_dedupe::{ProfileArgs, Profiler};
use onefold_legacy::{Reader, Scan};
use onefold_model::Config;
use onefold_resolve::clean::Cleaner;

/// With no config, a name that is no file is still reported as a missing file.
pub fn is_file(args: &ProfileArgs, config: &Path) -> bool {
    Path::new(&args.target).is_file() || !config.exists()
}

pub async fn source(config: &Config, args: &ProfileArgs) -> Result<()> {
    let name = Path::new(&args.target).to_string_lossy();
    let source = config.source(&name).context("there is no such file")?;
    let source = &source.as_table().context("this source is no table: give the path of one of its files")?;
    let entity = config.entity(&source.entity)?;
    let dictionaries = entity.dictionaries.as_deref().map(onefold_files::read_dictionaries).transpose()?;
    let kind = |name: &str| entity.fields.iter().find(|field| field.name == name).map(|field| field.kind);
    let columns = source.fields.iter().map(|mapping| (mapping.field.clone(), kind(&mapping.field)));
    let mut profiler = Profiler::new(Cleaner::new(source.region, &dictionaries.unwrap_or_default()), columns);
    let (mut reader, mut scan) = (Reader::open(source).await?, Scan::default());
    while let Some(page) = reader.scan(&mut scan).await? {
        for grid in page.iter().map(|rows| &rows.grid) {
            (0..grid.len()).for_each(|row| profiler.add_row(grid.row(row).skip(1)));
        }
    }
    profiler.finish().print(&mut std::io::stdout(), args.json)
}
