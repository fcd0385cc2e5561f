//! Detectors say which keys may have changed.

use async_trait::async_trait;
use onefold_model::{Capture, GoldenId, Micros, Result, TableSource};

use crate::audit::AuditPoll;
use crate::mysql::Binlog;

/// Every change committed after a detector's position leads either to its key, or to a call for a
/// sweep, and only once other connections can see it. Naming a key needlessly is harmless.
#[async_trait]
pub trait Detector: Send {
    /// False if some changes leave no trace here, so that only a sweep finds them.
    fn sees_everything(&self) -> bool;

    /// Waits until `take` has something to give. Safe to cancel.
    async fn ready(&mut self) -> Result<()>;

    /// What was found since the last call. It may be nothing, with a later position.
    async fn take(&mut self) -> Result<Detected>;

    /// Aims at everything that is committed by now. See `Detected::reached_goal`.
    async fn set_goal(&mut self) -> Result<()>;
}

#[derive(Debug, Default)]
pub struct Detected {
    pub keys: Vec<String>,
    /// Changed rows of joined tables: the join's position, and that table's side of it.
    pub joined: Vec<(usize, String)>,
    /// Rows in which only the back-reference changed, and what it became. They need not be read.
    pub backrefs: Vec<(String, GoldenId)>,
    /// Why a sweep is due.
    pub sweep: Option<&'static str>,
    /// Where to resume once all of this is stored. Empty if resuming needs a sweep.
    pub position: String,
    pub reached_goal: bool,
    /// When the newest of these changes was made, if more are known to follow.
    pub behind_since: Option<Micros>,
}

/// Resumes from a position. With none, or a lost one, the detector starts from now and calls for a sweep.
pub async fn detector(source: &TableSource, position: &str) -> Result<Box<dyn Detector>> {
    Ok(match source.origin.capture {
        Capture::Log => Box::new(Binlog::open(source, position).await?),
        Capture::Audit => Box::new(AuditPoll::open(source, position).await?),
        Capture::Sweep => Box::new(Blind { has_started: false }),
    })
}

pub(crate) const NO_POSITION: &str = "there is no position to resume from";

/// Leaves everything to the sweeps.
struct Blind {
    has_started: bool,
}

#[async_trait]
impl Detector for Blind {
    fn sees_everything(&self) -> bool {
        false
    }

    async fn ready(&mut self) -> Result<()> {
        std::future::pending().await
    }

    async fn take(&mut self) -> Result<Detected> {
        let sweep = (!std::mem::replace(&mut self.has_started, true)).then_some(NO_POSITION);
        Ok(Detected { sweep, reached_goal: true, ..Detected::default() })
    }

    async fn set_goal(&mut self) -> Result<()> {
        Ok(())
    }
}
