//! Reads the newest delivery as the agent would, for `doctor`, and publishes nothing.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use onefold_legacy::inspect::Review;
use onefold_model::{DeliverySource, Fault, Program, Result, Supply};
use onefold_store::Suppressed;
use tokio::task::block_in_place;

use super::difference::Difference;
use super::folder::Folder;
use super::{Refusal, command, contents};
use crate::ledger::{Ledger, no_room};

/// How long a command is waited for.
const PATIENCE: Duration = Duration::from_secs(60);

pub async fn rehearse(source: DeliverySource) -> Review {
    let mut review = Review::default();
    let outcome = match &source.origin.supply {
        Supply::Files { pattern, settle } => {
            block_in_place(|| newest_file(&source, Folder::new(pattern.clone(), *settle), &mut review))
        }
        Supply::Command(program) => output(&source, program, &mut review).await,
    };
    review.faults.extend(outcome.err());
    review
}

fn fault(name: &str, refusal: Refusal) -> Fault {
    Fault::setup(format!("{name}: {}", refusal.reason)).advise(refusal.remedy)
}

fn newest_file(source: &DeliverySource, mut folder: Folder, review: &mut Review) -> Result<()> {
    // The folder's name is in the fault's place, which `doctor` does not print.
    folder.look(true).map_err(Fault::setup)?;
    let Some(newest) = folder.files.first() else {
        review.warnings.push("no file matches `file` yet, so its columns are unchecked".to_owned());
        return Ok(());
    };
    let unreadable = |cause| fault(&newest.name(), Refusal::new(cause, "Let Onefold's user read it"));
    examine(source, File::open(&newest.path).map_err(unreadable)?, &newest.path, &newest.name(), review)
}

async fn output(source: &DeliverySource, program: &Program, review: &mut Review) -> Result<()> {
    let name = program.path.display().to_string();
    let Ok(output) = tokio::time::timeout(PATIENCE, command::output(program)).await else {
        review.warnings.push(format!("{name} was stopped after a minute, so its output is unchecked"));
        return Ok(());
    };
    let output = output?.map_err(|refusal| match refusal.blames_the_config {
        true => fault(&name, refusal),
        false => fault(&name, Refusal::new(refusal.reason, "Start it by hand to see why")),
    })?;
    block_in_place(|| examine(source, output, Path::new(""), &format!("the output of {name}"), review))
}

fn examine(source: &DeliverySource, file: File, path: &Path, name: &str, review: &mut Review) -> Result<()> {
    let unknown = contents::unknown_columns(source, &file, path);
    if !unknown.is_empty() {
        review.faults.extend(unknown.into_iter().map(|refusal| fault(name, refusal)));
        return Ok(());
    }
    let contents = contents::read(source, file, path)?.map_err(|refusal| fault(name, refusal))?;
    let size = contents.rows.rows;
    let difference = Difference::find(&source.name, contents, Ledger::new(size), Suppressed::default(), size)
        .map_err(no_room)?;
    if let Some(refusal) = difference.refusal(source, 0, None) {
        return Err(fault(name, refusal));
    }
    let rejected = &difference.contents.rejected;
    if let Some(first) = rejected.first() {
        let count = rejected.len();
        review.warnings.push(format!("{name}: {count} of its rows will be parked, such as {}", first.reason));
    } else if size == 0 {
        review.warnings.push(format!("{name} has no rows"));
    }
    Ok(())
}
