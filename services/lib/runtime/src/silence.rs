//! Tells a slow statement from a connection that will never answer.
//!
//! A failover or a firewall can end a connection without a word to its client. TCP keepalives would miss
//! that behind a proxy, and sqlx sends none. A time limit would cut off honest work. So the server is asked.

use std::time::Duration;

use onefold_model::{Fault, Result};

use crate::paced;

const ASK_EVERY: Duration = Duration::from_secs(15);

/// Waits for a statement while `is_at_work`, which asks the server by another connection, says that it
/// is running. One denial is not enough, since the answer may be on its way.
pub async fn unless_silent<T, F: Future<Output = bool>>(
    statement: impl Future<Output = Result<T>>,
    is_at_work: impl Fn() -> F,
) -> Result<T> {
    let silence = async move {
        let mut denials = 0;
        while denials < 2 {
            tokio::time::sleep(paced(ASK_EVERY)).await;
            denials = if Box::pin(is_at_work()).await { 0 } else { denials + 1 };
        }
    };
    tokio::select! {
        biased;
        outcome = statement => outcome,
        () = silence => Err(Fault::outage("the connection has fallen silent")),
    }
}
