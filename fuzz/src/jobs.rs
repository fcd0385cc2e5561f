//! What a warehouse job is written in.

use std::fs;
use std::sync::LazyLock;

use onefold_model::Region;
use onefold_resolve::clean::{Cleaner, Dictionaries};
use onefold_warehouse::Project;
use onefold_warehouse::decoders::{Defined, Kind, Plan, Template, read_workbook};

const CONFIG: &str = "entities.client.fields.name = 'person_name'
    [sources.bank]\nentity = 'client'\nurl = 'sqlite:bank.db'\ntable = 'client'\nkey = 'id'\ncapture = 'sweep'
    fields.name = 'name'";

static CLEANER: LazyLock<Cleaner> = LazyLock::new(|| Cleaner::new(Region::Cz, &Dictionaries::default()));

/// The same text as a job's file, a mapping workbook, SQL with holes, DDL, and a value of each type.
pub fn jobs(input: &[u8]) -> Option<()> {
    let (text, folder) = (str::from_utf8(input).ok()?, tempfile::tempdir().ok()?);
    let project = Project::new(crate::texts::parse(CONFIG)?, &folder.path().join("onefold.toml")).ok()?;
    let (job, workbook) = (folder.path().join("jobs/job.toml"), folder.path().join("mapping.csv"));
    fs::create_dir(folder.path().join("jobs"))
        .and(fs::write(job, text))
        .and(fs::write(&workbook, text))
        .ok()?;

    assert_eq!(Template::path(text).to_string(), text.trim());
    let statements = [false, true].map(|is_mysql| Template::statements(text, is_mysql)).concat();
    let tables = statements.iter().filter(|sql| Defined::parse(&sql.to_string()).is_some()).count();
    let kinds = [Kind::Integer, Kind::Decimal, Kind::Float, Kind::Boolean, Kind::Date, Kind::Instant];
    let values = kinds.iter().filter(|kind| kind.read(text, &CLEANER).is_ok()).count();
    let files = [Plan::load(&project, "job").is_ok(), read_workbook(&project, &workbook).is_ok()];
    (tables + values > 0 || files.contains(&true)).then_some(())
}
