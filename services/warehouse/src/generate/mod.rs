//! `onefold generate`.

mod docs;
mod script;
mod star;
mod vault;

use std::fs;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xxhash_rust::xxh3::xxh3_64;

use self::script::Script;
pub use self::star::read_workbook;
use crate::Project;

#[derive(clap::Subcommand)]
pub enum GenerateCommand {
    /// Write the DDL and the job `vault`, from the entities and vault.toml
    Vault {
        /// Write only this theme, which may be an entity
        #[arg(long, value_name = "NAME")]
        theme: Option<String>,
        #[command(flatten)]
        output: Output,
    },
    /// Write the DDL and the job `star`, from the entities and a mapping workbook
    Star {
        /// Excel or CSV [default: mapping.xlsx or mapping.csv beside the config, if there is one]
        workbook: Option<PathBuf>,
        /// Only write an empty workbook
        #[arg(long, conflicts_with_all = ["ddl_only", "jobs_only", "dry_run", "force"])]
        template: bool,
        #[command(flatten)]
        output: Output,
    },
    /// Write a static page of sources, mappings, rules, lineage and jobs
    Docs {
        /// [default: docs/index.html beside the config]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
pub struct Output {
    /// Write no jobs
    #[arg(long, conflicts_with = "jobs_only")]
    ddl_only: bool,
    /// Write no DDL, and jobs that expect their tables to be there
    #[arg(long)]
    jobs_only: bool,
    /// Print the files, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Replace files that were edited, or written by hand
    #[arg(long)]
    force: bool,
}

impl GenerateCommand {
    pub async fn run(self, project: Project) -> Result<()> {
        match self {
            Self::Vault { theme, output } => {
                output.write(&project, vault::scripts(&project, theme.as_deref()).await?)
            }
            Self::Star { workbook, template: true, .. } => {
                let file = workbook.unwrap_or_else(|| project.folder.join("mapping.xlsx"));
                ensure!(!file.exists(), "{} is there already; name another file", file.display());
                save(&file, star::template(&file)?)
            }
            Self::Star { workbook, output, .. } => {
                output.write(&project, vec![star::script(&project, workbook).await?])
            }
            Self::Docs { out } => {
                let file = out.unwrap_or_else(|| project.folder.join("docs/index.html"));
                let is_ours =
                    fs::read_to_string(&file).map_or(!file.exists(), |page| page.contains(docs::MARK));
                ensure!(is_ours, "{} is someone else's; name another file with --out", file.display());
                save(&file, docs::page(&project).await?)
            }
        }
    }
}

impl Output {
    /// Writes all the files, or none.
    fn write(&self, project: &Project, scripts: Vec<Script>) -> Result<()> {
        let mut files = Vec::new();
        for script in scripts {
            if !self.jobs_only && !script.ddl.is_empty() {
                files.push((project.folder.join(script.ddl_file()), signed("--", &script.ddl_text())));
            }
            if !self.ddl_only {
                files.push((project.job_file(&script.name), signed("#", &script.job_text(!self.jobs_only))));
            }
        }
        if self.dry_run {
            return Ok(files.iter().try_for_each(|(_, text)| writeln!(stdout(), "{text}"))?);
        }
        for (file, _) in files.iter().filter(|(file, _)| !self.force && file.exists()) {
            let text = fs::read_to_string(file).unwrap_or_default().replace("\r\n", "\n");
            let is_untouched =
                text.split_once('\n').is_some_and(|(first, rest)| first.ends_with(&signature(rest)));
            ensure!(
                is_untouched,
                "{} holds someone's own work. Move it away, or replace it with --force",
                file.display()
            );
        }
        files.into_iter().try_for_each(|(file, text)| save(&file, text))
    }
}

fn signature(text: &str) -> String {
    format!("{:016x}", xxh3_64(text.as_bytes()))
}

fn signed(comment: &str, text: &str) -> String {
    format!(
        "{comment} Written by `onefold generate`, which replaces it unless it was edited. {}\n{text}",
        signature(text)
    )
}

fn save(file: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let written = file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(file, content));
    written.with_context(|| format!("cannot write {}", file.display()))?;
    Ok(writeln!(stdout(), "Wrote {}", file.display())?)
}
