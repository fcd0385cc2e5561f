//! What the newest delivery would change, if it were taken now.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use onefold_model::{DeliverySource, Result, Supply};
use onefold_store::Session;

use super::folder::Folder;
use super::{Applied, command, compare};
use crate::bookmark::Bookmark;
use crate::ledger::no_room;
use crate::survey::{Survey, Suspects};

pub async fn suspects(
    source: &Arc<DeliverySource>,
    store: &mut Session,
    survey: &mut Survey,
) -> Result<Suspects> {
    let progress = store.progress_of(source).await?;
    let bookmark = Bookmark::of_delivery(&progress.position, source);
    let last: Option<Applied> = serde_json::from_str(&bookmark.detector).ok();
    let difference = match newest(source, last.as_ref()).await? {
        Ok((file, path)) => compare(source, store, file, &path, progress.records as usize, last.as_ref())
            .await?
            .map_err(|refusal| format!("the newest delivery is refused: {}", refusal.reason)),
        Err(obstacle) => Err(obstacle),
    };
    match difference {
        Ok(mut difference) => {
            (survey.rows, survey.unusable) =
                (difference.contents.rows.rows, difference.contents.rejected.len());
            survey.erased = difference.erased.sighted();
            difference.withhold_deletes(last.as_ref());
            difference.suspects_of_change().map_err(no_room)
        }
        Err(obstacle) => {
            survey.obstacle = Some(obstacle);
            Ok(Suspects::new())
        }
    }
}

async fn newest(source: &DeliverySource, last: Option<&Applied>) -> Result<Result<(File, PathBuf), String>> {
    Ok(match &source.origin.supply {
        Supply::Files { pattern, settle } => {
            let mut folder = Folder::new(pattern.clone(), *settle);
            folder.look(true)?;
            match folder.files.into_iter().find(|file| !last.is_some_and(|last| last.supersedes(file))) {
                Some(file) => File::open(&file.path)
                    .map_err(|cause| format!("{}: {cause}", file.name()))
                    .map(|opened| (opened, file.path)),
                None => Err("its newest delivery is not in the folder".to_owned()),
            }
        }
        Supply::Command(program) => command::output(program)
            .await?
            .map(|output| (output, PathBuf::new()))
            .map_err(|refusal| format!("its command failed: {}", refusal.reason)),
    })
}
