//! Connections to the store. One goes back only after a success, so none is ever left mid-statement.

use std::sync::{Mutex, MutexGuard, PoisonError};

use onefold_model::{Fault, Result};
use onefold_store::{Session, Store};
use tokio::sync::{Semaphore, SemaphorePermit};

const CONNECTIONS: usize = 8;

/// Runs one of `Session`'s methods on a pooled connection.
macro_rules! stored {
    ($app:expr, $($method:tt)+) => {{
        let mut lent = $app.pool.lend().await?;
        let outcome = lent.session.$($method)+.await;
        lent.give_back(outcome)?
    }};
}

pub struct Pool {
    store: Store,
    idle: Mutex<Vec<Session>>,
    room: Semaphore,
}

pub struct Lent<'a> {
    pub session: Session,
    pool: &'a Pool,
    _permit: SemaphorePermit<'a>,
}

impl Pool {
    pub fn new(store: Store) -> Self {
        Self { store, idle: Mutex::default(), room: Semaphore::new(CONNECTIONS) }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Session>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn lend(&self) -> Result<Lent<'_>> {
        let _permit = self.room.acquire().await.map_err(Fault::outage)?;
        let idle = self.idle().pop();
        let session = match idle {
            Some(session) => session,
            None => {
                let mut session = self.store.connect().await?;
                session.plan_for_changes().await?;
                session
            }
        };
        Ok(Lent { session, pool: self, _permit })
    }
}

impl Lent<'_> {
    /// After a fault the idle connections go too, since a restart of the server has ended them all.
    pub fn give_back<T>(self, outcome: Result<T>) -> Result<T> {
        match outcome {
            Ok(_) => self.pool.idle().push(self.session),
            Err(_) => self.pool.idle().clear(),
        }
        outcome
    }
}
