//! A place in the binary log.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Position {
    pub file: String,
    pub offset: u64,
    /// The file's server and time of creation, once seen. After a failover or `RESET MASTER`, another
    /// file may have the same name.
    pub origin: Option<(u32, u32)>,
}

impl Position {
    /// Orders positions. The number at the end of a file's name can outgrow its six digits.
    pub fn rank(&self) -> (u64, u64) {
        let number = self.file.rsplit('.').next().and_then(|number| number.parse().ok());
        (number.unwrap_or(0), self.offset)
    }
}
