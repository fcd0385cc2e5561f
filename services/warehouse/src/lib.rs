//! Warehouse loads: one job runner, and generators that only write DDL and job files.

mod command;
mod connection;
mod ddl;
mod generate;
mod job;
mod kind;
mod run;
mod schedule;
mod template;

use std::path::{Path, PathBuf};

pub use command::JobCommand;
pub use generate::GenerateCommand;
use onefold_model::{Config, Database};
use onefold_store::Store;
pub use schedule::schedule;

/// The config, and the folder that holds it and its jobs.
pub struct Project {
    pub config: Config,
    folder: PathBuf,
    store: Store,
}

impl Project {
    pub fn new(config: Config, file: &Path) -> std::io::Result<Self> {
        let folder = std::path::absolute(file)?.parent().map(Path::to_owned).unwrap_or_default();
        Ok(Self { store: Store::new(config.store.clone()), config, folder })
    }

    fn is_on_postgres(&self) -> bool {
        matches!(self.config.store, Database::Postgres(_))
    }

    fn job_file(&self, name: &str) -> PathBuf {
        self.folder.join("jobs").join(format!("{name}.toml"))
    }

    fn job_names(&self) -> Vec<String> {
        let name =
            |entry: std::fs::DirEntry| Some(entry.file_name().to_str()?.strip_suffix(".toml")?.to_owned());
        let entries = std::fs::read_dir(self.folder.join("jobs")).into_iter().flatten().flatten();
        let mut names: Vec<String> = entries.filter_map(name).filter(|name| !name.starts_with('.')).collect();
        names.sort();
        names
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// For the fuzz targets.
#[doc(hidden)]
pub mod decoders {
    pub use crate::ddl::Defined;
    pub use crate::generate::read_workbook;
    pub use crate::job::Plan;
    pub use crate::kind::Kind;
    pub use crate::template::Template;
}
